"""What an import would save. Finding that out changes nothing in the repository.

Cutting a past Session into stretches of work, each of a size that suits one Point.

Turning this repository's past Sessions into Points on the branch `imported`.

Every transcript is read before anything is saved, because Sessions overlap in time and the branch is in
order of time. The import saves as a Session of its own, and changes nothing of the Sessions that it reads.
"""

from __future__ import annotations

import json
import marshal
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import datetime
from typing import IO, NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.adapters.records import DAMAGED
from pointgit.git import repository
from pointgit.model.errors import Incomplete, PointError, Progress
from pointgit.model.segment import Line, suggested_title
from pointgit.operations.project import Project
from pointgit.operations.save import session
from pointgit.operations.save.identity import Caller, Identity, identify_if_possible
from pointgit.operations.save.imported import import_record, keys_in
from pointgit.operations.save.new_events import Intake, cursor_name, keys_of
from pointgit.operations.save.save import Draft, Message, save
from pointgit.operations.save.session import Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.ledger import key_for
from pointgit.sessions.state import State, all_records, record_for
from pointgit.store.branches import IMPORTED
from pointgit.store.points import Walk

# About what a Session adds between two commits.
_ENOUGH_BYTES = 100_000
_PAUSE_SECONDS = 3600


def stretches(lines: Iterable[Line]) -> Iterator[tuple[int | None, list[Line]]]:
    """Runs of whole turns, each with the time at which it began, if its events say.

    A prompt starts a new run once the last is large enough, or after a pause. Times never go backwards.
    """
    run: list[Line] = []
    began = latest = None
    size, after_prompt = 0, True
    for line in lines:
        event = json.loads(line.data)
        when, is_prompt = _seconds(event.get("timestamp")), event.get("role") == "user"
        paused = when and latest and when - latest > _PAUSE_SECONDS
        if is_prompt and not after_prompt and (size >= _ENOUGH_BYTES or paused):
            yield began or latest, run
            run, began, size = [], None, 0
        if when:
            latest = max(when, latest or when)
            began = began or latest
        run.append(line)
        size, after_prompt = size + len(line.data), is_prompt
    if run:
        yield began or latest, run


def _seconds(timestamp: object) -> int | None:
    try:
        seconds = int(datetime.fromisoformat(str(timestamp).replace("Z", "+00:00")).timestamp())
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None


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


class Stretch(NamedTuple):
    """A Point to be."""

    point: ImportedPoint
    offset: int
    """Where its lines wait in the spool."""
    unknown: Counter[str]


class Plan:
    def __init__(self, project: Project, spool: IO[bytes]) -> None:
        self._project, self._spool = project, spool
        self._stored = _StoredKeys(project)
        ledgers = {record.key: set(record.ledger(State())) for record in all_records(project.git)}
        imported = ledgers.pop(import_record(project).key, set())
        self._in_ledgers = imported.union(*ledgers.values())
        # What only an import put behind a boundary is wanted, so `imported` can be deleted and made again.
        self._unwanted = self._stored.current() | (self._in_ledgers - imported)
        self._stretches: list[Stretch] = []
        self.fetched: list[str] = []
        """The keys of events that are in a Point, although no Session here has saved them."""
        self.unreadable: dict[str, str] = {}

    @property
    def stretches(self) -> list[Stretch]:
        """Oldest first."""
        return sorted(self._stretches, key=lambda stretch: stretch.point.created)

    def add(self, transcript: Transcript) -> None:
        """The Session's new events, or none of them if it cannot be read to its end."""
        reader = _Reader(self._project, transcript, self._unwanted)
        try:
            found = [self._spooled(transcript, *stretch) for stretch in stretches(reader.lines(None))]
        except (PointError, OSError) as error:
            self.unreadable[str(transcript.path)] = str(error)
            return
        if found:
            found[-1].unknown.update(reader.unknown)
        self._stretches += found
        self._unwanted.update(reader.keys)
        stored = self._stored.current()
        for own, keys in reader.keys.items():
            if own in stored and own not in self._in_ledgers:
                self.fetched += keys

    def unsaved_lines(self, stretch: Stretch) -> list[Line]:
        """Its lines, less any that a Session has saved since they were read."""
        stored = self._stored.current()
        self._spool.seek(stretch.offset)
        lines = (Line(*fields) for fields in marshal.load(self._spool))
        return [line for line in lines if line.keys[0] not in stored]

    def _spooled(self, transcript: Transcript, began: int | None, lines: list[Line]) -> Stretch:
        offset = self._spool.tell()
        marshal.dump(list(map(tuple, lines)), self._spool)
        point = ImportedPoint(
            id=None,
            title=suggested_title(lines),
            agent=transcript.agent,
            session=transcript.session,
            created=began or int(transcript.path.stat().st_mtime),
            events=len(lines),
            redactions=sum(line.redactions for line in lines),
        )
        return Stretch(point, offset, Counter())


class _Reader(Intake):
    """Takes in a whole transcript as a save would, whatever the boundary of its Session."""

    def __init__(self, project: Project, transcript: Transcript, unwanted: set[str]) -> None:
        super().__init__(Standing(project, Caller(None, None, None, transcript), import_record(project)))
        self._unwanted = unwanted
        self.keys: dict[str, tuple[str, ...]] = {}
        """All the keys of each entry, wanted or not, by its own."""

    def entries(self, transcript: Transcript, taken: Iterable[str] = ()) -> Iterator[Entry]:
        bookmark = Bookmark()
        for entry in detect.read(transcript, bookmark):
            if (key := key_for(entry.key)) not in self.keys:
                self.keys[key] = keys_of(entry)
                if key not in self._unwanted:
                    yield entry
        self.unknown = bookmark.unknown
        if not self.keys and (self.unknown[DAMAGED] or not transcript.session):
            raise PointError("input", "it is damaged, or not a transcript")


class _StoredKeys:
    """The keys of the events in every local or fetched Point."""

    def __init__(self, project: Project) -> None:
        self._project, self._walk = project, Walk(project.git.objects)
        self._keys: set[str] = set()

    def current(self) -> set[str]:
        for id in self._walk.parents_first(self._project.branches.everything().values()):
            with suppress(PointError):  # what cannot be read is not saved, so importing it again is right
                self._keys.update(keys_in(self._project.points.read(id)))
        return self._keys


_NO_GIT_RELATION = {"branch": None, "head": None, "dirty": False, "commit": None}


class Imported(NamedTuple):
    branch: str
    dry_run: bool
    found: int
    """Sessions, whether or not they had anything new."""
    points: Sequence[ImportedPoint]
    """Oldest first."""
    busy: Sequence[str]
    """Sessions that were left out: the one that runs the import, and any in the middle of a commit."""
    unreadable: Mapping[str, str]
    """The cause, for each transcript's path."""
    unknown: Mapping[str, int]
    """Types of transcript record that the adapters did not know and left out, with counts."""


def import_sessions(
    project: Project,
    author: str | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = lambda _: None,
) -> Imported:
    """Raises `Incomplete` if a transcript cannot be read, once the others are imported."""
    project.branches.check_free(IMPORTED)
    found = detect.past(project.env, repository.tops(project.git))
    busy = _busy_sessions(project, found)
    lock = (
        nullcontext()
        if dry_run
        else holding(project, Caller(None, None, author, None), import_record(project))
    )
    with lock as importer, tempfile.TemporaryFile() as spool:
        plan = Plan(project, spool)
        for number, transcript in enumerate(found, 1):
            progress(f"Reading Session {number} of {len(found)}")
            if transcript.session not in busy:
                plan.add(transcript)
        points = list(_carry_out(plan, importer, progress)) if importer else [s.point for s in plan.stretches]
    unknown = sum((stretch.unknown for stretch in plan.stretches), Counter[str]())
    result = Imported(IMPORTED, dry_run, len(found), points, busy, plan.unreadable, dict(unknown))
    if result.unreadable:
        message = "\n".join(f"skipped {path}: {cause}" for path, cause in result.unreadable.items())
        raise Incomplete("input", message, "mend or move those files, then: point import", result)
    return result


def _carry_out(plan: Plan, importer: Standing, progress: Progress) -> Iterator[ImportedPoint]:
    importer.record.ledger(importer.state).add(plan.fetched)
    importer.state = importer.state._replace(branch=IMPORTED)
    stretches = plan.stretches
    for number, stretch in enumerate(stretches, 1):
        progress(f"Saving Point {number} of {len(stretches)}")
        point = stretch.point
        importer.caller = importer.caller._replace(session=point.session, agent=point.agent)
        # The Session may be saving the same events at this moment.
        with record_for(importer.project.git, point.session).lock():
            if not (lines := plan.unsaved_lines(stretch)):
                continue
            intake = Intake(importer)
            intake.unknown = stretch.unknown
            draft = Draft(Message(None), _NO_GIT_RELATION, created=point.created)
            saved = save(importer, intake, lines, draft)
        yield point._replace(
            id=saved.point, title=saved.title, events=saved.events, redactions=saved.redactions
        )


def _busy_sessions(project: Project, transcripts: Sequence[Transcript]) -> list[str]:
    """Those whose unsaved events belong in a Point that they are about to make."""
    found = (slot.read() for _, slot in session.all_slots(project.git))
    waiting = [capture for capture in found if capture and not captures.is_expired(capture)]
    sessions = {_running_session(project), *(capture.session for capture in waiting)}
    captured = {name for capture in waiting for name in capture.cursors}
    return [each.session for each in transcripts if each.session in sessions or cursor_name(each) in captured]


def _running_session(project: Project) -> str | None:
    """The runtime's own name for it, whatever POINT_SESSION says.

    One that is in doubt is imported like any other, and its next save goes on from there.
    """
    transcript = identify_if_possible(project, Identity(), reading=True).transcript
    return transcript.session if transcript else None
