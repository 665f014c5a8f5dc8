"""Read the events that no Point holds yet: from the Session's capture, and from the caller or a transcript.

Restored text is left out, since the Point's parents hold it. Nothing here changes a Session: events go behind
its boundary only when the save that has them lands.
"""

import hashlib
import json
import marshal
import os
import weakref
from array import array
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from pointgit.adapters import detect, given
from pointgit.adapters.given import CURSOR, Given, Messages, cursor_for
from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.model import dag, events
from pointgit.model.errors import PointError
from pointgit.model.events import Event
from pointgit.model.restored.output import RestoredText
from pointgit.model.segment import Cutter, Line, Run, merged
from pointgit.operations.project import Project
from pointgit.operations.save.session import OpenSession, cursor_name, imported_by_first_release
from pointgit.sessions import captures
from pointgit.sessions.state import fork_marks, key_for

if TYPE_CHECKING:
    from pointgit.store.lookup import Lookup

_MEMORY_BYTES = 2**23
_BYTES_PER_LINE = 300  # what Python adds to each
_MAX_ENDS = 1000
_TELLING_BYTES = 200
"""A shorter exchange, such as "go on" and "Done.", may well happen twice."""


class Spool:
    """Hold lines that can be read again and again: in memory, and past a budget in a file with no name."""

    def __init__(self, directory: Path, lines: Iterable[Line] = ()) -> None:
        self._directory = directory
        self._file: IO[bytes] | None = None
        self._offsets: list[int] = []
        self._held: list[Line] = []
        self._held_bytes = self._count = 0
        self.extend(lines)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Line]:
        for offset in self._offsets:
            assert self._file
            self._file.seek(offset)
            yield from map(Line._make, marshal.loads(marshal.load(self._file)))
        yield from self._held

    def extend(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._held.append(line)
            self._held_bytes += len(line.data) + _BYTES_PER_LINE
            self._count += 1
            if self._held_bytes > _MEMORY_BYTES:
                self._spill()

    def _spill(self) -> None:
        if self._file is None:
            import tempfile

            directory = self._directory if self._directory.is_dir() else None
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._offsets.append(self._file.seek(0, os.SEEK_END))
        data, self._held, self._held_bytes = marshal.dumps(list(map(tuple, self._held))), [], 0
        marshal.dump(data, self._file)


class NewEvents(NamedTuple):
    lines: Spool
    runs: Sequence[Run]
    """The transcript's events, as they were cut."""
    cursors: Mapping[str, Mapping[str, Any]]
    """Where reading goes on, once these events are saved."""
    unknown: Mapping[str, int]
    passed: Sequence[str]
    """Keys of events that go behind the boundary without a line of their own."""
    given: bool = False
    """Whether any event came from the caller, now or through the capture."""
    digest: str = hashlib.sha256().hexdigest()
    """Of the caller's own events, so it is the same for every read of a transcript."""

    @property
    def whole(self) -> Run:
        """Return all the events as one run."""
        return merged(self.runs)._replace(events=len(self.lines))

    def keys(self) -> Iterator[str]:
        yield from self.passed
        for line in self.lines:
            yield from line.keys


class Unsaved(NamedTuple):
    """Hold one read of a transcript. `bookmark` and `passed` are complete once `entries` is exhausted."""

    entries: Iterable[Entry]
    bookmark: Bookmark
    passed: list[str]


def read_new_events(session: OpenSession, segment: Given | None, afresh: bool = False) -> NewEvents:
    """Return what the Session's capture still holds, followed by `segment` or the transcript's new events.

    `afresh` leaves out the events that the caller gave to that capture.
    """
    if segment is None and not (session.caller.transcript or session.slot.path):
        raise session.caller.doubt or PointError(
            "session",
            "no events were given, and no supported agent runtime is running this command",
            "name a JSONL file of new events (- for stdin), or a growing log with --transcript FILE",
        )
    captured = read_capture(session, afresh)
    if segment is not None:
        return _with_given(session, captured, segment)
    if session.caller.transcript is None:
        return captured
    unsaved = unsaved_entries(session, captured.cursors, {line.keys[0] for line in captured.lines})
    new = read_transcript(session, unsaved, lines=captured.lines)
    return captured._replace(
        runs=[*captured.runs, *new.runs],
        cursors={**captured.cursors, **new.cursors},
        unknown=Counter(captured.unknown) + Counter(new.unknown),
        passed=[*captured.passed, *new.passed],
    )


def read_capture(session: OpenSession, afresh: bool = False) -> NewEvents:
    """Return the events of the Session's capture that no save has absorbed."""
    lines, capture = Spool(session.project.git.state_dir), session.slot.read()
    if capture is None:
        return NewEvents(lines, [], {}, {}, [])
    behind, imported = session.boundary(), imported_by_first_release(session.project)
    unsaved = (line for line in session.slot.lines() if line.keys[0] not in behind)
    lines.extend(
        line for line in unsaved if line.keys[0] not in imported and not (afresh and captures.is_given(line))
    )
    if not lines:
        return NewEvents(lines, [], {}, {}, capture.passed)
    run = Run(len(lines), models=capture.models, usage=capture.usage)
    given = capture.given and not afresh
    return NewEvents(lines, [run], capture.cursors, capture.unknown, capture.passed, given)


def unsaved_entries(
    session: OpenSession,
    cursors: Mapping[str, Mapping[str, Any]] = {},
    taken: Iterable[str] = (),
    elsewhere: Container[str] = (),
) -> Unsaved:
    """Start to read the transcript's entries that are past the boundary.

    `cursors` and the keys in `taken` are a capture's. `elsewhere` has keys that other Sessions have saved.
    """
    transcript = session.caller.transcript
    assert transcript
    bookmark = Bookmark(_cursor(transcript, {**session.state.cursors, **cursors}))
    behind, seen, passed = session.boundary(), set(taken), list[str]()
    # Nothing that comes after a whole read by this release can be in 0.1.0's imports.
    imported = () if bookmark.cursor.get("imported") is True else imported_by_first_release(session.project)

    def entries() -> Iterator[Entry]:
        for entry in detect.read(transcript, bookmark):
            # A log may repeat an event on purpose, so there an alias counts only after a rewrite.
            alias = entry.alias if transcript.is_native or bookmark.restarted else None
            key = key_for(entry.key)
            other = key_for(alias) if alias else None
            if key in seen or key in behind or (other and other in behind):
                continue
            if entry.line is None:  # only a native transcript repeats itself
                seen.add(key)
            if key in imported or key in elsewhere or (other and (other in imported or other in elsewhere)):
                passed.extend(keys_of(entry))
            else:
                yield entry
        if bookmark.cursor:
            bookmark.cursor["imported"] = True

    return Unsaved(entries(), bookmark, passed)


def read_transcript(
    session: OpenSession,
    unsaved: Unsaved,
    *,
    lines: Spool | None = None,
    cuts: Container[str] | None = None,
    limit: int | None = None,
) -> NewEvents:
    """Encode the unsaved entries, or the first `limit` of them, and add them to `lines`.

    With `cuts`, a run ends with each turn and after each event that has one of those keys.
    """
    transcript, restored = session.caller.transcript, RestoredText(partial(_stored_text, session.project))
    assert transcript
    lines = Spool(session.project.git.state_dir) if lines is None else lines
    cutter = Cutter(cuts)

    def encoded(entry: Entry) -> Line:
        data = entry.line or events.encode(entry.event)
        where = f"{transcript.path.name}, event {entry.event.get('id', entry.key)}"
        events.check_depth(entry.event, data, where)
        data = restored.strip(data, entry.event)
        if len(data) > events.MAX_EVENT_BYTES:
            raise events.too_large(where)
        cutter.add(entry.key, entry.event, len(data), entry.model, entry.usage)
        return Line(data, keys_of(entry))

    lines.extend(map(encoded, islice(unsaved.entries, limit)))
    if limit is not None:  # the rest is read again, and its unknown records are counted then
        return NewEvents(lines, cutter.finish(), {}, {}, unsaved.passed)
    cursors = {cursor_name(transcript): unsaved.bookmark.cursor}
    return NewEvents(lines, cutter.finish(), cursors, unsaved.bookmark.unknown, unsaved.passed)


def keys_of(entry: Entry) -> tuple[str, ...]:
    """Return the entry's own key, then those by which a rewritten log or a fork can recognise it."""
    return (key_for(entry.key), *([key_for(entry.alias)] if entry.alias else ()), *fork_marks([entry]))


def fingerprint(data: bytes) -> str:
    """Return the key by which a given event is recognised when it is given again."""
    return hashlib.sha256(data).hexdigest()[:20]


def _cursor(transcript: Transcript, cursors: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    own = cursors.get(cursor_name(transcript), {})
    return dict(own if transcript.is_native else cursor_for(transcript, own, cursors.values()))


def _with_given(session: OpenSession, captured: NewEvents, segment: Given) -> NewEvents:
    """Add the caller's events to the captured ones, less what is restored history or in a capture already."""
    digest = hashlib.sha256()

    def read() -> Iterator[Line]:
        for data in given.read(segment):
            digest.update(data + b"\n")
            yield Line(data)

    lines = Spool(session.project.git.state_dir, read())
    history, start = _replayed(session, lines), 0
    if isinstance(segment, Messages):  # they may hold the whole conversation again
        cursors = {**session.state.cursors, **captured.cursors}
        start, cursor = segment.first_new(cursors.get(CURSOR, {}))
        history = history if session.state.delivered else ()
        captured = captured._replace(cursors={**captured.cursors, CURSOR: cursor}, unknown=segment.unknown)

    def new() -> Iterator[Line]:
        restored = RestoredText(partial(_stored_text, session.project))
        fresh = (line for at, line in enumerate(lines) if at >= start and at not in history)
        return (Line(restored.strip(line.data)) for line in fresh)

    passed = [*captured.passed]
    # This save stores what another worktree has captured, so that capture must not.
    for slot in session.other_slots():
        passed += _repeats(new(), slot.lines()).values()
    repeats = _repeats(new(), captured.lines)
    captured.lines.extend(line for at, line in enumerate(new()) if at not in repeats)
    return captured._replace(passed=passed, given=captured.given or bool(lines), digest=digest.hexdigest())


def _fingerprint_of(captured: Line) -> str:
    """Return the fingerprint of a captured event, from before its secrets were removed if that is known."""
    return (
        captured.keys[-1] if captures.is_given(captured) and captured.keys[1:] else fingerprint(captured.data)
    )


def _repeats(lines: Iterable[Line], capture: Iterable[Line]) -> dict[int, str]:
    """Find the given lines that repeat captured events, and return those events' keys by position.

    A repeat is input that starts the capture again, or is its end once more, or an event with an id.
    """
    captured = [(line.keys[0], _fingerprint_of(line)) for line in capture]
    opening = [(fingerprint(line.data), b'"id"' in line.data) for line in islice(lines, len(captured))]
    prints = [each for each, _ in opening]
    for part in (captured[: len(prints)], captured[len(captured) - len(prints) :]):
        if prints == [keys[-1] for keys in part]:
            return {at: keys[0] for at, keys in enumerate(part)}
    by_print = {keys[-1]: keys[0] for keys in captured}
    return {at: by_print[each] for at, (each, has_id) in enumerate(opening) if has_id and each in by_print}


def _stored_text(project: Project) -> "Lookup":
    from pointgit.store.lookup import Lookup, ReplacedLog  # which few saves need

    return Lookup(project.points, project.branches, ReplacedLog(project.git))


def _replayed(session: OpenSession, lines: Iterable[Line]) -> Container[int]:
    """Return the positions of the given events that are restored history, handed back whole.

    They are either Point's JSONL with its headers, or the events that a resume gave, followed by new ones.
    """
    if printed := set(_under_headers(session.project, lines)):
        return printed
    state = session.state
    tips = [tip for tip in state.delivered or state.tips or () if dag.is_readable(session.project.load, tip)]
    digests = array("q", (_digest(json.loads(line.data)) for line in (lines if tips else ())))
    # A program may hand back only the messages.
    found = (_end_of_history(session.project, tips, digests, kind) for kind in (None, "message") if digests)
    return max(found, key=len, default=())


def _under_headers(project: Project, lines: Iterable[Line]) -> Iterator[int]:
    """Find each header of a stored Point, and those of the events after it that are that Point's."""
    stored: set[int] = set()
    left = 0
    for at, line in enumerate(lines):
        if not left and b'"manifest"' not in line.data:
            continue
        event = json.loads(line.data)
        id, manifest = event.get("id"), event.get("manifest")
        is_header = event["type"] == "point" and isinstance(id, str) and isinstance(manifest, dict)
        if (
            is_header
            and len(id) >= 40
            and not id.strip("0123456789abcdef")
            and dag.is_readable(project.load, id)
        ):
            stored = set(map(_digest, project.load(id).events))
            left = manifest["events"] if isinstance(manifest.get("events"), int) else 0
            yield at
        elif left > 0 and (event.get("trimmed") is True or _digest(event) in stored):
            left -= 1
            yield at
        else:
            left = 0


def _end_of_history(project: Project, tips: Sequence[str], digests: Sequence[int], kind: str | None) -> range:
    """Find the run of given events that ends as the history does. Only as much history is read as matches."""
    history = (
        event
        for point in dag.newest_first(project.load, tips)
        for event in reversed(point.events)
        if kind in (None, event.get("type"))
    )
    if (newest := next(history, None)) is None:
        return range(0)
    # Input with nothing after the history is a repeat on purpose.
    wanted = _digest(newest)
    ends = [at for at, each in enumerate(digests[:-1]) if each == wanted][:_MAX_ENDS]
    length, size, is_whole = 1, len(events.encode(newest)), True
    for event in history if ends else ():
        wanted = _digest(event)
        if not (longer := [at for at in ends if at >= length and digests[at - length] == wanted]):
            is_whole = False
            break
        ends, length, size = longer, length + 1, size + len(events.encode(event))
    if not ends:
        return range(0)
    start = ends[0] - length + 1
    # One event is never enough, since a Session may well open with the words that the last one did.
    is_telling = length > 1 and (is_whole or size >= _TELLING_BYTES)
    return range(start, ends[0] + 1) if is_telling else range(0)


def _digest(event: Event) -> int:
    """Hash an event, however its JSON was laid out."""
    return hash(json.dumps(event, sort_keys=True))
