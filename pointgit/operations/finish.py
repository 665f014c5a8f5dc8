"""The last step of the commit handshake: finish, or cancel.

Mostly the hook has made the Point already, so what it takes to make one loads only when it has not.
"""

from pathlib import Path
from typing import NamedTuple

from pointgit.model.errors import PointError
from pointgit.operations.caller import Identity, PathLike, caller_of, identify
from pointgit.operations.project import Project
from pointgit.operations.standing import Saved, Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import record_for


class Cancelled(NamedTuple):
    cancelled: bool
    """False if there was no capture."""
    kept: Path | None
    """Where its events are, if no transcript holds them."""


def finish(project: Project, identity: Identity, transcript: PathLike | None = None) -> Saved:
    """The Commit Point of the Session's capture. If no commit matches, cancel it and say why."""
    slot = _slot_of(project, identity, transcript)
    if capture := slot.read():
        with holding(project, caller_of(capture)) as standing:
            _link_or_cancel(standing)
    receipt = slot.receipt()
    if not receipt or (receipt["reported"] and receipt["saved"]["commit"] != project.git.refs.head().commit):
        raise PointError("capture", "this Session has no capture to finish", "point stash --commit HEAD")
    slot.write_receipt({**receipt, "reported": True})
    saved = Saved(**receipt["saved"])
    return saved._replace(published=project.is_published(saved.point))


def cancel(project: Project, identity: Identity, transcript: PathLike | None = None) -> Cancelled:
    slot = _slot_of(project, identity, transcript)
    if (capture := slot.read()) is None:
        return Cancelled(False, None)
    with holding(project, caller_of(capture)) as standing:
        return _drop(standing)


def _link_or_cancel(standing: Standing) -> None:
    from pointgit.operations.linking import link
    from pointgit.operations.matching import claim

    if (capture := standing.slot.read()) is None:
        return  # the hook got the lock first
    if reason := claim(standing.project.git, standing.slot, capture):
        raise PointError("capture", f"no Commit Point: {reason}", _next_step(capture, _drop(standing)))
    link(standing, capture)


def _drop(standing: Standing) -> Cancelled:
    from pointgit.operations.capture import keep_given

    cancelled = Cancelled(standing.slot.path is not None, keep_given(standing))
    standing.slot.remove()
    return cancelled


def _next_step(capture: Capture, cancelled: Cancelled) -> str:
    import shlex

    words = ["point", "stash"]
    if cancelled.kept:
        words += [str(cancelled.kept)]
    elif capture.transcript:
        words += ["--transcript", capture.transcript]
    return (
        f"the capture is cancelled, and no event is lost: {shlex.join(words)}\n"
        "if HEAD is your commit, add --commit HEAD"
    )


def _slot_of(project: Project, identity: Identity, transcript: PathLike | None) -> Slot:
    """The Session's own slot, or one that this shell filled for the Session of a `--transcript`."""
    git, session = project.git, identify(project, identity, transcript).session
    own = captures.slot_for(git, record_for(git, session).key)
    if own.path or transcript is not None:
        return own
    head, waiting, done = git.refs.head().commit, [], []
    for slot in captures.slots(git):
        if capture := slot.read():
            if capture.preparer == session:
                waiting.append(slot)
        elif (receipt := slot.receipt()) and (slot.key == own.key or receipt["preparer"] == session):
            done.append((receipt["saved"]["commit"] == head, not receipt["reported"], slot))
    at_head, unreported, best = max(done, key=lambda found: found[:2], default=(False, False, own))
    if (at_head and unreported) or not waiting:
        return best
    if len(waiting) > 1:
        raise PointError(
            "session", "several Sessions have a capture waiting", "name yours with --transcript FILE"
        )
    return waiting[0]
