"""Import this repository's past Sessions: catch up with each transcript that a runtime has kept."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Transcript
from pointgit.adapters.records import DAMAGED
from pointgit.git.objects.packer import pack_if_due
from pointgit.git.repository import tops
from pointgit.model.errors import Incomplete, PointError, Progress
from pointgit.operations.automatic import save_missed
from pointgit.operations.project import Project
from pointgit.operations.save.clean import Message, clean
from pointgit.operations.save.drafts import caller_for, describe_drafts, read_turns, save_drafts
from pointgit.operations.save.new_events import NewEvents
from pointgit.operations.save.save import plan_contents
from pointgit.operations.save.session import (
    Caller,
    Identity,
    OpenSession,
    PathLike,
    Saved,
    cursor_name,
    holding,
    identify_if_possible,
    looking,
)
from pointgit.operations.workers import Claim, share_out
from pointgit.sessions import captures
from pointgit.sessions.captures import all_slots
from pointgit.sessions.state import all_records, key_for, record_for
from pointgit.store.branches import ROOT
from pointgit.store.points import Walk

_WORTH_SHARING = 16
_EVENT_ID = re.compile(rb'(?m)^\{"type": ?"[^"]*", ?"id": ?"([^"\\]*)"')
"""An adapter gives each event its key as its id."""


class ImportedPoint(NamedTuple):
    id: str | None
    """None in a dry run."""
    title: str
    agent: str
    session: str
    created: int
    """When its first event happened, in seconds since 1970."""
    events: int
    redactions: int


class Imported(NamedTuple):
    dry_run: bool
    found: int
    """Sessions, whether or not they had anything new."""
    points: Sequence[ImportedPoint]
    """The new drafts, Session by Session, oldest first."""
    busy: Sequence[str]
    """Sessions that were left out: the one that runs the import, and any in the middle of a commit."""
    unreadable: Mapping[str, str]
    """The cause and any remedy, for each transcript's path."""
    unknown: Mapping[str, int]
    """Types of transcript record that the adapters did not know and left out, with counts."""
    vanished: Mapping[str, int]
    """Directories that are gone and so may have been this repository, with how many Sessions ran in each."""


class _Outcome(NamedTuple):
    points: Sequence[ImportedPoint]
    unreadable: Mapping[str, str]
    unknown: Mapping[str, int]


def import_sessions(
    project: Project,
    author: str | None = None,
    *,
    moved_from: Sequence[PathLike] = (),
    dry_run: bool = False,
    progress: Progress = lambda _: None,
    workers: int = 1,
) -> Imported:
    """Save each past Session as a line of drafts. `moved_from` are places where the repository used to be.

    Raises `Incomplete` if a transcript cannot be read, once the others are imported. More than one of
    `workers` lets a long import fork, unless the program has other threads.
    """
    places = [*tops(project.git), *((project.git.start / path).resolve() for path in moved_from)]
    found = detect.past(project.env, places)
    busy = _busy_sessions(project, found)
    # A turn that the hooks missed is theirs. Marked `imported`, it would keep all its Session's work private.
    missed = [] if dry_run else save_missed(project, without=busy)
    callers = [caller_for(project, each, author) for each in found if each.session not in busy]
    outcomes: dict[Caller, _Outcome] = {}
    for caller, outcome in _import_all(project, callers, dry_run, workers):
        outcomes[caller] = outcome
        progress(f"Importing Session {len(outcomes)} of {len(callers)}")
    points = [point for saved in missed for point in _listed(project, saved)]
    unreadable, unknown = dict[str, str](), Counter[str]()
    for outcome in map(outcomes.__getitem__, dict.fromkeys(callers)):
        points += outcome.points
        unreadable.update(outcome.unreadable)
        unknown.update(outcome.unknown)
    own, vanished = sum(bool(each.session) for each in found), detect.vanished(project.env, places)
    result = Imported(dry_run, own, points, busy, unreadable, dict(unknown), vanished)
    if unreadable:
        message = "\n".join(
            f"skipped: {cause}" if path in cause else f"skipped {path}: {cause}"
            for path, cause in unreadable.items()
        )
        raise Incomplete("input", message, "mend or move those files, then: point import", result)
    return result


def _import_all(
    project: Project, callers: Sequence[Caller], dry_run: bool, workers: int
) -> Iterator[tuple[Caller, _Outcome]]:
    """Import the Sessions that workers can take side by side, and then the rest in order."""
    left, saved = dict.fromkeys(callers), _saved_keys(project) if callers else set()
    # Two workers that wanted one Session's lock would wait for each other.
    names = Counter(caller.session for caller in left)
    shared = [each for each in left if names[each.session] == 1 and not _has_record(project, each)]
    if workers > 1 and len(shared) >= _WORTH_SHARING and not dry_run:
        project.close()  # a worker must not share the position in an open pack, or a cache's connection

        def work(at: int, claim: Claim) -> _Outcome | None:
            return _import_one(project, saved, False, shared[at], claim)

        for at, outcome in share_out(range(len(shared)), work, workers):
            if outcome:
                del left[shared[at]]
                yield shared[at], outcome
        saved = _saved_keys(project) if left else saved
    for caller in left:
        last = _import_one(project, saved, dry_run, caller, lambda _: True)
        assert last
        yield caller, last


def _import_one(
    project: Project, saved: set[str], dry_run: bool, caller: Caller, claim: Claim
) -> _Outcome | None:
    """Import the events of one Session that are not in `saved`, and add them to it. None if `claim` fails.

    A forked Session and its origin hold the same events, and only the one that claims them may store them.
    """
    transcript = caller.transcript
    assert transcript
    try:
        lock = nullcontext(looking(project, caller)) if dry_run else holding(project, caller, saved=saved)
        with lock as session:
            new = _read(session, transcript, saved)
            if not claim([line.keys[0] for line in new.lines]):
                return None
            with project.git.objects.in_bulk():
                saving = None if dry_run else save_drafts(session, new, imported=True)
                points = list(_planned(session, transcript, new) if dry_run else _listed(project, saving))
    except PointError as error:
        if error.kind in ("config", "usage"):  # it would be the same for every Session
            raise
        return _Outcome([], {str(transcript.path): "; ".join(filter(None, (error.message, error.hint)))}, {})
    if points and not dry_run:
        pack_if_due(project.git, ROOT)
    saved.update(new.keys())
    # Where nothing at all is known, a runtime has changed its format, and that must not pass in silence.
    is_news = new.runs or (new.unknown and not any(detect.read(transcript, Bookmark())))
    return _Outcome(points, {}, new.unknown if is_news else {})


def _has_record(project: Project, caller: Caller) -> bool:
    return record_for(project.git, caller.session).saves().path.exists()


def _read(session: OpenSession, transcript: Transcript, saved: set[str]) -> NewEvents:
    new = read_turns(session, elsewhere=saved)
    if not new.lines and new.unknown.get(DAMAGED) and not any(detect.read(transcript, Bookmark())):
        raise PointError("input", "it is damaged, or not a transcript")
    return new


def _listed(project: Project, saved: Saved | None) -> Iterator[ImportedPoint]:
    for point in map(project.load, saved.points if saved else ()):
        created, redactions = project.git.objects.commit(point.id).author.time, point.manifest["redactions"]
        agent, session = point.manifest["source"]["agent"], str(point.session)
        yield ImportedPoint(point.id, point.title, agent, session, created, point.event_count, redactions)


def _planned(session: OpenSession, transcript: Transcript, new: NewEvents) -> Iterator[ImportedPoint]:
    cleaned = clean(session.project, None, new.lines, Message(None))
    details = describe_drafts(session, new, cleaned, imported=True) if new.runs else []
    for each in plan_contents(cleaned, details, store=lambda _: ""):
        yield ImportedPoint(
            None, each.message, *transcript[:2], each.created or 0, each.events, each.redactions
        )


def _saved_keys(project: Project) -> set[str]:
    """Collect the keys behind any Session's boundary, and those in Points from other clones."""
    records = list(all_records(project.git))
    keys = {key for record in records for key in record.own_ledger()}
    own = {id for record in records for id in record.saves()}
    for id in Walk(project.git.objects).parents_first(project.branches.everything().values()):
        with suppress(PointError):  # what cannot be read is not saved, so importing it again is right
            names = [] if id in own else _EVENT_ID.findall(project.points.read(id).segment)
            keys.update(key_for(name.decode(errors="replace")) for name in names)
    return keys


def _busy_sessions(project: Project, transcripts: Sequence[Transcript]) -> list[str]:
    """List the Sessions whose unsaved events belong in a Point that they are about to make."""
    found = (slot.read() for _, slot in all_slots(project.git))
    waiting = [capture for capture in found if capture and not captures.is_expired(capture)]
    # A running Session that is in doubt is imported like any other, and its next save goes on from there.
    running = identify_if_possible(project, Identity(), reading=True).transcript
    sessions = {running and running.session, *(capture.session for capture in waiting)}
    captured = {name for capture in waiting for name in capture.cursors}
    return [each.session for each in transcripts if each.session in sessions or cursor_name(each) in captured]
