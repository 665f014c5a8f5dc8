"""Gathering a Session's new events, from a capture, a transcript or the caller, with secrets removed.

Taking restored text out of a transcript's events: parents keep it, so a child never stores it again.
"""

from __future__ import annotations

import hashlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.model import events, frames
from pointgit.model.errors import PointError
from pointgit.model.events import Event
from pointgit.model.segment import Line, batches, joined
from pointgit.operations.project import Project
from pointgit.operations.save import forks
from pointgit.operations.save.identity import Caller, Identity, PathLike, identify
from pointgit.operations.save.imported import imported_keys
from pointgit.operations.save.session import Standing
from pointgit.sessions import captures
from pointgit.sessions.ledger import key_for

if TYPE_CHECKING:
    from pointgit.adapters.given import Given
    from pointgit.model.restored.references import Json
    from pointgit.model.secrets.redactor import Redactor
    from pointgit.store.lookup import Lookup


_MAX_FILES = 100


class Stripper:
    """Sees the events of one save, in order."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._asking: set[str] = set()
        """The calls whose result may be Point's JSON."""
        self._files: deque[bytes] = deque(maxlen=_MAX_FILES)
        """Parts of the paths that such output has lately gone to."""

    def strip(self, event: Event, data: bytes) -> bytes:
        """The line to store for an event whose own line is `data`."""
        json = self._follow(event, data)
        if not frames.may_hold_restored(data, asked=json == "asked"):
            return data
        from pointgit.model.restored.references import without_restored

        stripped = without_restored(event, self._lookup, json)
        return data if stripped == event else events.encode(stripped)

    def _follow(self, event: Event, data: bytes) -> Json:
        """Tie each result to its call. One with no id answers the call just before it."""
        kind, call = event.get("type"), str(event.get("call_id", ""))
        if kind == "tool_call":
            files = frames.json_destinations(data)
            self._files.extend(sorted(files))
            if files or any(name in data for name in self._files):
                self._asking |= {call, ""}
            else:
                self._asking -= {call, ""}
            return "never"
        if kind != "tool_result" or call not in self._asking:
            return "possible"
        self._asking.discard("")
        return "asked"

    @cached_property
    def _lookup(self) -> Lookup:
        from pointgit.store.lookup import Lookup, ReplacedLog

        project = self._project
        return Lookup(project.points, project.branches, ReplacedLog(project.git))


_SCAN_BYTES = 2**20


class Intake:
    """One pass over the new events. Its attributes are whole once `lines` is exhausted."""

    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._digest = hashlib.sha256()
        self.cursors: dict[str, Mapping[str, Any]] = {}
        self.unknown: Counter[str] = Counter()
        self.passed: list[str] = []
        """Keys of events that go behind the boundary without a line of their own."""
        self.given = False
        """Whether any event came from the caller, now or through the capture."""

    @property
    def digest(self) -> str:
        """Of the caller's own events, so it is the same for every read of a transcript."""
        return self._digest.hexdigest()

    def lines(self, given: Given | None, afresh: bool = False) -> Iterator[Line]:
        """What the Session's capture still holds, then `given` or else the transcript's new events.

        `afresh` leaves out the events that the caller gave to that capture.
        """
        transcript = self._standing.caller.transcript
        taken: set[str] = set()
        captured: list[int] = []
        for line in self.captured():
            if afresh and captures.is_given(line):
                continue
            taken.add(line.keys[0])
            if self.given or given is not None:
                captured.append(hash(line.data))
            yield line
        new: Iterable[Line] = ()
        if given is not None:
            new = self._given(given)
        elif transcript:
            new = self._from_transcript(transcript, taken)
        yield from self._unrepeated(_redacted(self._standing.project.redactor, new), captured)

    def _unrepeated(self, lines: Iterator[Line], captured: list[int]) -> Iterator[Line]:
        """Given events have no keys, so their second copy is known by its bytes.

        That is input which starts the capture again, or is its end once more, or an event with an id.
        """
        opening = list(islice(lines, len(captured)))
        hashes, known = [hash(line.data) for line in opening], set(captured)
        repeats = hashes in (captured[: len(hashes)], captured[-len(hashes) :])
        for line in opening:
            if repeats or (hash(line.data) in known and b'"id"' in line.data):
                self.passed += line.keys
            else:
                yield line
        yield from lines

    def captured(self) -> Iterator[Line]:
        """The events of the Session's capture that no save has absorbed."""
        standing = self._standing
        if capture := standing.slot.read():
            ledger = standing.record.ledger(standing.state)
            imported = [imported_keys(standing.project, cursor)[0] for cursor in capture.cursors.values()]
            for line in standing.slot.lines():
                if any(line.keys[0] in keys for keys in imported):
                    self.passed += line.keys
                elif line.keys[0] not in ledger:
                    self.given = capture.given
                    self.cursors, self.unknown = dict(capture.cursors), Counter(capture.unknown)
                    yield line
            self.passed += capture.passed

    def entries(self, transcript: Transcript, taken: Iterable[str] = ()) -> Iterator[Entry]:
        """The transcript's entries past the boundary, less those with a key in `taken`."""
        standing, seen = self._standing, set(taken)
        name = cursor_name(transcript)
        bookmark = Bookmark(cursor=dict(self.cursors.get(name) or standing.state.cursors.get(name, {})))
        entries = detect.read(transcript, bookmark)
        if not bookmark.cursor:
            opening = list(islice(entries, forks.SAMPLE))
            forks.adopt_origin(standing, transcript, opening)
            entries = chain(opening, entries)
        ledger = standing.record.ledger(standing.state)
        for entry in self._unimported(entries, bookmark):
            key = key_for(entry.key)
            if (
                key in seen
                or key in ledger
                or (bookmark.restarted and entry.alias and key_for(entry.alias) in ledger)
            ):
                continue
            if entry.line is None:  # only a native transcript repeats itself
                seen.add(key)
            yield entry
        self.cursors[name] = bookmark.cursor
        self.unknown += bookmark.unknown

    def _unimported(self, entries: Iterable[Entry], bookmark: Bookmark) -> Iterator[Entry]:
        """The others are in a Point already, so they go behind the boundary at once."""
        standing, passed = self._standing, list[str]()
        imported, note = imported_keys(standing.project, bookmark.cursor)
        for entry in entries:
            if imported and key_for(entry.key) in imported:
                passed += keys_of(entry)
            else:
                yield entry
        ledger = standing.record.ledger(standing.state)
        ledger.add(key for key in passed if key not in ledger)  # until a save, each read meets them again
        if bookmark.cursor:
            bookmark.cursor.update(note)

    def _given(self, given: Given) -> Iterator[Line]:
        from pointgit.adapters.given import read

        for data in read(given):
            self.given = True
            self._digest.update(data + b"\n")
            yield Line(data)

    def _from_transcript(self, transcript: Transcript, taken: set[str]) -> Iterator[Line]:
        stripper = Stripper(self._standing.project)
        for entry in self.entries(transcript, taken):
            data = entry.line or events.encode(entry.event)
            where = f"{transcript.path.name}, event {entry.event.get('id', entry.key)}"
            events.check_depth(entry.event, data, where)
            data = stripper.strip(entry.event, data)
            if len(data) > events.MAX_EVENT_BYTES:
                raise events.too_large(where)
            yield Line(data, keys_of(entry))


def identify_source(
    project: Project, identity: Identity, events: Given | None, transcript: PathLike | None
) -> Caller:
    """The caller of a save, with its transcript unless it gives its events."""
    if events is not None and transcript is not None:
        raise PointError("usage", "both a segment and a transcript were given", "give one of them")
    return identify(project, identity, transcript, reading=events is None)


def require_source(standing: Standing, events: Given | None) -> None:
    if events is None and not (standing.caller.transcript or standing.slot.path):
        raise standing.caller.doubt or PointError(
            "session",
            "no events were given, and no supported agent runtime is running this command",
            "name a JSONL file of new events (- for stdin), or a growing log with --transcript FILE",
        )


def continues_saves(standing: Standing, events: Given | None) -> bool:
    """Whether a commit may have a Point with no events: its Session's are all in the Point's parents."""
    return events is None and bool(standing.caller.transcript) and standing.record.saves().path.exists()


def nothing_new(standing: Standing) -> PointError:
    if standing.caller.transcript:
        return PointError("empty", "the transcript has no new events since the last boundary", "point log")
    return PointError("empty", "the segment is empty: it holds no events", "give at least one JSON line")


def cursor_name(transcript: Transcript) -> str:
    return key_for(f"{transcript.agent} {transcript.session}")


def keys_of(entry: Entry) -> tuple[str, ...]:
    """The entry's own key, then any by which a rewritten log or a fork can recognise it."""
    return (key_for(entry.key), *([key_for(entry.alias)] if entry.alias else forks.marks([entry])))


def _redacted(redactor: Redactor, lines: Iterable[Line]) -> Iterator[Line]:
    for batch in batches(lines, _SCAN_BYTES):
        cleaned, finds = redactor.lines(joined(batch))
        if not finds:
            yield from batch
            continue
        for line, data in zip(batch, cleaned.split(b"\n"), strict=False):
            if len(data) > events.MAX_EVENT_BYTES:
                raise events.too_large("an event, once its secrets are marked")
            yield line if data == line.data else Line(data, line.keys, len(redactor.lines(line.data)[1]))
