"""Import this repository's past Sessions: catch up with each transcript that a runtime has kept."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Transcript
from pointgit.adapters.records import DAMAGED
from pointgit.git.repository import tops
from pointgit.model.errors import Incomplete, PointError, Progress
from pointgit.operations.project import Project
from pointgit.operations.save.clean import Message, clean
from pointgit.operations.save.drafts import caller_for, describe_drafts, read_turns, save_drafts
from pointgit.operations.save.identity import Identity, PathLike, identify_if_possible
from pointgit.operations.save.new_events import NewEvents
from pointgit.operations.save.session import OpenSession, all_slots, cursor_name, holding, looking
from pointgit.operations.save.write import plan_contents
from pointgit.sessions import captures
from pointgit.sessions.ledger import key_for
from pointgit.sessions.state import all_records
from pointgit.store.points import Walk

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


def import_sessions(
    project: Project,
    author: str | None = None,
    *,
    moved_from: Sequence[PathLike] = (),
    dry_run: bool = False,
    progress: Progress = lambda _: None,
) -> Imported:
    """Save each past Session as a line of drafts. `moved_from` are places where the repository used to be.

    Raises `Incomplete` if a transcript cannot be read, once the others are imported.
    """
    places = [*tops(project.git), *((project.git.start / path).resolve() for path in moved_from)]
    found = detect.past(project.env, places)
    busy, saved = _busy_sessions(project, found), _saved_keys(project) if found else set()
    points, unreadable, unknown = list[ImportedPoint](), dict[str, str](), Counter[str]()
    for number, transcript in enumerate(found, 1):
        progress(f"Importing Session {number} of {len(found)}")
        if transcript.session in busy:
            continue
        caller = caller_for(project, transcript, author)
        try:
            with nullcontext(looking(project, caller)) if dry_run else holding(project, caller) as session:
                new = _read(session, transcript, saved)
                points += (_planned if dry_run else _imported)(session, transcript, new)
        except PointError as error:
            if error.kind in ("config", "usage"):  # it would be the same for every Session
                raise
            unreadable[str(transcript.path)] = "; ".join(filter(None, (error.message, error.hint)))
            continue
        saved.update(new.keys())
        unknown.update(new.unknown if new.runs else {})
    result = Imported(
        dry_run, len(found), points, busy, unreadable, dict(unknown), detect.vanished(project.env, places)
    )
    if unreadable:
        message = "\n".join(f"skipped {path}: {cause}" for path, cause in unreadable.items())
        raise Incomplete("input", message, "mend or move those files, then: point import", result)
    return result


def _read(session: OpenSession, transcript: Transcript, saved: set[str]) -> NewEvents:
    new = read_turns(session, elsewhere=saved)
    is_suspect = not new.lines and (new.unknown.get(DAMAGED) or not transcript.session)
    if is_suspect and not any(detect.read(transcript, Bookmark())):
        raise PointError("input", "it is damaged, or not a transcript")
    return new


def _imported(session: OpenSession, transcript: Transcript, new: NewEvents) -> Iterator[ImportedPoint]:
    project, saved = session.project, save_drafts(session, new, imported=True)
    for point in map(project.load, saved.points if saved else ()):
        created, redactions = project.git.objects.commit(point.id).author.time, point.manifest["redactions"]
        yield ImportedPoint(point.id, point.title, *transcript[:2], created, point.event_count, redactions)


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
