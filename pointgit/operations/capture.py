"""The commit handshake: prepare, then `git commit`, then finish or cancel."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pointgit.git import reflog
from pointgit.model.errors import PointError
from pointgit.model.segment import Line
from pointgit.operations.caller import Identity, PathLike, identify, session_if_known, shell_sessions
from pointgit.operations.intake import Intake, continues_saves, identify_source, require_source
from pointgit.operations.linking import caller_of, claim, link
from pointgit.operations.project import Project
from pointgit.operations.save import clean_message, git_relation, nothing_new
from pointgit.operations.standing import Saved, Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import record_for

if TYPE_CHECKING:
    from pointgit.adapters.given import Given

_RECEIPT_SECONDS = 24 * 3600
_REPLAY_STATES = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class Prepared(NamedTuple):
    base: str | None
    """HEAD at the capture. None when unborn."""
    tree: str
    events: int
    redactions: int


class Cancelled(NamedTuple):
    cancelled: bool
    """False if there was no capture."""
    kept: Path | None
    """Where its events are, if no transcript holds them."""


def prepare(
    project: Project,
    identity: Identity,
    events: "Given | None" = None,
    transcript: PathLike | None = None,
    message: str | None = None,
) -> Prepared:
    from pointgit.git.worktree.index import staged_tree
    from pointgit.hooks.launcher import write_launcher

    if project.git.worktree is None:
        raise PointError("capture", "there is no worktree to commit from", "point stash --commit REV")
    caller = identify_source(project, identity, events, transcript)
    preparer = caller.session if transcript is None else session_if_known(project, identity)
    with holding(project, caller) as standing:
        settle(standing)
        write_launcher(project.git.files, captures.directory_of(project.git.git_dir))
        return record(standing, events, message, staged_tree(project.git), preparer, transcript)


def record(
    standing: Standing,
    events: "Given | None",
    message: str | None,
    tree: str,
    preparer: str | None,
    transcript: PathLike | None = None,
) -> Prepared:
    """Put the Session's new events into a capture, after those of any capture that it replaces."""
    project, caller = standing.project, standing.caller
    require_source(standing, events)
    id, intake = os.urandom(8).hex(), Intake(standing)
    count = redactions = 0
    text, relation, position = (
        clean_message(project, message),
        git_relation(project),
        reflog.position(project.git),
    )

    def keyed() -> Iterator[Line]:
        nonlocal count, redactions
        for count, line in enumerate(intake.lines(events), 1):
            redactions += line.redactions
            yield line if line.keys else line._replace(keys=(f"{captures.GIVEN}{id}-{count}",))
        if not count and not continues_saves(standing, events):
            raise nothing_new(standing)

    def describe() -> Capture:
        return Capture(
            id=id,
            session=caller.session,
            agent=caller.agent,
            author=caller.author,
            preparer=preparer,
            shells=shell_sessions(project, caller),
            transcript=None if transcript is None else str(project.git.start / transcript),
            replaying=any((project.git.git_dir / name).exists() for name in _REPLAY_STATES),
            created=time.time(),
            tree=tree,
            reflog=position,
            git=relation,
            message=text.text,
            message_redactions=text.redactions,
            given=intake.given,
            cursors=intake.cursors,
            unknown=intake.unknown,
            passed=intake.passed,
        )

    slot = captures.slot_for(project.git, standing.record.key)
    slot.write(keyed(), describe)
    slot.remove_receipt()
    for other in captures.slots(project.git):
        other.remove_receipt(older_than=_RECEIPT_SECONDS)
    return Prepared(relation["head"], tree, count, redactions + text.redactions)


def settle(standing: Standing) -> Saved | None:
    """Make the Commit Point of an earlier capture whose commit was made, if no hook has."""
    slot = captures.slot_for(standing.project.git, standing.record.key)
    capture = slot.read()
    return link(standing, slot, capture) if capture and not claim(standing.project, slot, capture) else None


def finish(project: Project, identity: Identity, transcript: PathLike | None = None) -> Saved:
    """The Commit Point of the Session's capture. If no commit matches, cancel it and say why."""
    slot = _slot_of(project, identity, transcript)
    if capture := slot.read():
        with holding(project, caller_of(capture)) as standing:
            if (capture := slot.read()) and (reason := claim(project, slot, capture)):
                raise PointError(
                    "capture", f"no Commit Point: {reason}", _next_step(capture, _drop(standing, slot))
                )
            if capture:
                link(standing, slot, capture)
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
        return _drop(standing, slot)


def _drop(standing: Standing, slot: Slot) -> Cancelled:
    def given() -> Iterator[Line]:
        return (line for line in Intake(standing).captured() if line.keys[0].startswith(captures.GIVEN))

    capture = slot.read()
    kept = slot.keep(capture, given()) if capture and capture.given and any(given()) else None
    slot.remove()
    return Cancelled(capture is not None, kept)


def _next_step(capture: Capture, cancelled: Cancelled) -> str:
    import shlex

    source = [str(cancelled.kept)] if cancelled.kept else ["--transcript", capture.transcript or ""]
    stash = shlex.join(["point", "stash", *(source if all(source) else [])])
    return (
        f"the capture is cancelled, and no event is lost: {stash}\nif HEAD is your commit, add --commit HEAD"
    )


def _slot_of(project: Project, identity: Identity, transcript: PathLike | None) -> Slot:
    """The Session's own slot, or one that this shell filled for the Session of a `--transcript`."""
    git, session = project.git, identify(project, identity, transcript).session
    own = captures.slot_for(git, record_for(git, session).key)
    if own.path or transcript is not None:
        return own
    head, waiting, receipts = git.refs.head().commit, [], []
    for slot in captures.slots(git):
        if capture := slot.read():
            waiting += [slot] * (capture.preparer == session)
        elif (receipt := slot.receipt()) and (slot.key == own.key or receipt["preparer"] == session):
            receipts.append((receipt["saved"]["commit"] == head, not receipt["reported"], slot))
    at_head, unreported, best = max(receipts, key=lambda found: found[:2], default=(False, False, own))
    if (at_head and unreported) or not waiting:
        return best
    if len(waiting) > 1:
        raise PointError(
            "session", "several Sessions have a capture waiting", "name yours with --transcript FILE"
        )
    return waiting[0]
