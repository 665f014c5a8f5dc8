"""What an import would save. Finding that out changes nothing in the repository."""

from __future__ import annotations

import marshal
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.adapters.records import DAMAGED
from pointgit.model.errors import PointError
from pointgit.model.segment import Line, suggested_title
from pointgit.model.stretches import stretches
from pointgit.operations.caller import Caller
from pointgit.operations.imported import import_record, keys_in
from pointgit.operations.intake import Intake, keys_of
from pointgit.operations.project import Project
from pointgit.operations.standing import Standing
from pointgit.sessions.ledger import key_for
from pointgit.sessions.state import State, all_records
from pointgit.store.walk import Walk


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
