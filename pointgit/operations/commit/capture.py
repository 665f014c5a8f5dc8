"""Prepare, finish or cancel the handshake that links a Session to a commit that git makes.

`finish` mostly reports what the hook did, so the code that reads and cleans events loads where it is used.
"""

import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pointgit.git import reflog
from pointgit.git.worktree.index import staged_tree
from pointgit.hooks import launcher
from pointgit.model.errors import PointError
from pointgit.model.segment import Line
from pointgit.operations.commit.link import claim, link, settle
from pointgit.operations.project import Project
from pointgit.operations.save.session import (
    Identity,
    OpenSession,
    PathLike,
    Saved,
    caller_of,
    holding,
    identify,
    identify_if_possible,
    identify_source,
    shell_sessions,
)
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import record_for

if TYPE_CHECKING:
    from pointgit.adapters.given import Given


_RECEIPT_SECONDS = 24 * 3600


class Prepared(NamedTuple):
    """Report a capture that waits for its commit."""

    base: str | None
    """HEAD at the capture. None when unborn."""
    tree: str
    events: int
    redactions: int
    kept: Path | None = None
    """Where the given events of an earlier capture are, if this one replaced it and lacks some of them."""


def prepare(
    project: Project,
    identity: Identity,
    events: "Given | None" = None,
    transcript: PathLike | None = None,
    message: str | None = None,
) -> Prepared:
    """Record the Session's new events, with HEAD and the staged tree, for the commit that comes next."""
    if project.git.worktree is None:
        raise PointError("capture", "there is no worktree to commit from", "point stash --commit REV")
    caller = identify_source(project, identity, events, transcript)
    preparer = caller.session if transcript is None else identify_if_possible(project, identity).session
    with holding(project, caller) as session:
        settle(session)
        tree = staged_tree(project.git)
        kept = keep_given(session) if events is not None else None
        try:
            prepared = record(session, events, message, tree, preparer, transcript, afresh=bool(kept))
        finally:
            if kept and _holds_all(session.slot, kept):
                kept.unlink()
        captures.put_launcher(project.git, launcher.for_post_commit())
        return prepared._replace(kept=kept if kept and kept.exists() else None)


def record(
    session: OpenSession,
    events: "Given | None",
    message: str | None,
    tree: str,
    preparer: str | None,
    transcript: PathLike | None = None,
    afresh: bool = False,
) -> Prepared:
    """Put the Session's new events into a capture, after those of any capture that it replaces."""
    from pointgit.operations.save.clean import Message, clean
    from pointgit.operations.save.new_events import fingerprint, read_new_events
    from pointgit.operations.save.save import continues_saves, git_relation, nothing_new

    project, caller = session.project, session.caller
    id, new = os.urandom(8).hex(), read_new_events(session, events, afresh)
    if not new.lines and not continues_saves(session, events):
        raise nothing_new(session, new)
    cleaned = clean(project, session.record, new.lines, Message(message))
    text, relation, position = cleaned.message, git_relation(project, tree), reflog.position(project.git)
    count, redactions = len(new.lines), 0

    def keyed() -> Iterator[Line]:
        nonlocal redactions
        for number, (line, raw) in enumerate(zip(cleaned.lines, new.lines, strict=True), 1):
            redactions += line.redactions
            yield line._replace(keys=line.keys or (captures.given_key(id, number), fingerprint(raw.data)))

    def describe() -> Capture:
        return Capture(
            id=id,
            session=caller.session,
            agent=caller.agent,
            author=caller.author,
            preparer=preparer,
            shells=shell_sessions(project, caller),
            transcript=None if transcript is None else str(project.git.start / transcript),
            replaying=project.git.is_replaying(),
            created=time.time(),
            tree=tree,
            reflog=position,
            git=relation,
            message=text.text,
            message_redactions=text.redactions,
            given=new.given,
            cursors=new.cursors,
            unknown=new.unknown,
            passed=new.passed,
            models=new.whole.models,
            usage=new.whole.usage,
        )

    session.slot.write(keyed(), describe)
    session.slot.remove_receipt()
    for other in captures.slots(project.git, stage="receipt"):
        other.remove_receipt(older_than=_RECEIPT_SECONDS)
    return Prepared(relation["head"], tree, count, redactions + text.redactions)


def keep_given(session: OpenSession) -> Path | None:
    """Copy the unsaved events of the Session's capture to a file, if no transcript holds them."""
    from pointgit.operations.save.new_events import read_capture

    def given() -> Iterator[Line]:
        return filter(captures.is_given, read_capture(session).lines)

    capture = session.slot.read()
    return session.slot.keep(capture, given()) if capture and capture.given and any(given()) else None


def _holds_all(slot: Slot, kept: Path) -> bool:
    with kept.open("rb") as file:
        lacking = {hash(row.removesuffix(b"\n")) for row in file}
    lacking.difference_update(hash(line.data) for line in slot.lines())
    return not lacking


class Cancelled(NamedTuple):
    """Report a capture that was given up."""

    cancelled: bool
    """False if there was no capture."""
    kept: Path | None
    """Where its events are, if no transcript holds them."""


def finish(project: Project, identity: Identity, transcript: PathLike | None = None) -> Saved:
    """Return the Commit Point of the Session's capture. If no commit matches, cancel it and say why."""
    slot = _slot_of(project, identity, transcript)
    if capture := slot.read():
        with holding(project, caller_of(capture)) as session:
            _link_or_cancel(session)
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
    with holding(project, caller_of(capture)) as session:
        return _drop(session)


def _link_or_cancel(session: OpenSession) -> None:
    if (capture := session.slot.read()) is None:
        return  # the hook got the lock first
    if reason := claim(session.project.git, session.slot, capture):
        raise PointError("capture", f"no Commit Point: {reason}", _next_step(capture, _drop(session)))
    link(session, capture)


def _drop(session: OpenSession) -> Cancelled:
    cancelled = Cancelled(session.slot.path is not None, keep_given(session))
    session.slot.remove()
    return cancelled


def _next_step(capture: Capture, cancelled: Cancelled) -> str:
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
    """Find the Session's own slot, or one that this shell filled for the Session of a `--transcript`."""
    git, name = project.git, identify(project, identity, transcript).session
    own = captures.slot_for(git, record_for(git, name).key)
    head, receipt = git.refs.head().commit, own.receipt()
    just_linked = receipt and receipt["saved"]["commit"] == head and not receipt["reported"]
    if own.path or just_linked or transcript is not None:
        return own
    waiting, done = [], []
    for slot in captures.slots(git):
        if capture := slot.read():
            if capture.preparer == name:
                waiting.append(slot)
        elif (receipt := slot.receipt()) and (slot.key == own.key or receipt["preparer"] == name):
            done.append((receipt["saved"]["commit"] == head, not receipt["reported"], slot))
    at_head, unreported, best = max(done, key=lambda found: found[:2], default=(False, False, own))
    if (at_head and unreported) or not waiting:
        return best
    if len(waiting) > 1:
        raise PointError(
            "session", "several Sessions have a capture waiting", "name yours with --transcript FILE"
        )
    return waiting[0]
