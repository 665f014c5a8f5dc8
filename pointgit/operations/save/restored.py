"""Keep restored text out of a new Point. Its parents hold that text, so a child never stores it again."""

import json
from array import array
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property

from pointgit.model import dag, events, frames
from pointgit.model.events import Event
from pointgit.model.restored.references import Json, without_restored
from pointgit.model.segment import Line
from pointgit.operations.project import Project
from pointgit.operations.save.session import OpenSession
from pointgit.store.lookup import Lookup, ReplacedLog

_MAX_FILES = 100
_MAX_ENDS = 1000
_TELLING_BYTES = 200
"""A shorter exchange, such as "go on" and "Done.", may well happen twice."""


class RestoredText:
    """Replaces what Point printed, inside the events of one save. It must see them in order."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._asking: set[str] = set()
        """The calls whose result may be Point's JSON."""
        self._files: deque[bytes] = deque(maxlen=_MAX_FILES)
        """Parts of the paths that such output has lately gone to."""

    def strip(self, data: bytes, event: Event | None = None) -> bytes:
        """Return the line to store for the line `data`. Pass its `event` if that is parsed already."""
        if event is None:
            if not (self._files or frames.json_destinations(data) or frames.may_hold_restored(data, False)):
                return data
            event = json.loads(data)
        kind = self._follow(event, data)
        if not frames.may_hold_restored(data, asked=kind == "asked"):
            return data
        stripped = without_restored(event, self._lookup, kind)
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
        project = self._project
        return Lookup(project.points, project.branches, ReplacedLog(project.git))


def replayed(session: OpenSession, lines: Iterable[Line]) -> Container[int]:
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
    is_telling = (length > 1 and size >= _TELLING_BYTES) or (is_whole and (length > 1 or start == 0))
    return range(start, ends[0] + 1) if is_telling else range(0)


def _digest(event: Event) -> int:
    """Hash an event, however its JSON was laid out."""
    return hash(json.dumps(event, sort_keys=True))
