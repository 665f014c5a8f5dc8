"""Define a Point and the graph that Points form: their order, their ancestry, and where a new tip goes.

Order is (generation, id). It needs no clock, and a walk in that order meets every child before
its parents, so it can stop as soon as its answer is known.
"""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple

from pointgit.model.errors import PointError
from pointgit.model.events import Event

Manifest = dict[str, Any]

VERSION = 1
MANIFEST_FILE = "manifest.json"
SEGMENT_FILE = "session.jsonl"
MAX_MANIFEST_BYTES = 1_000_000
DEFAULT_BRANCH = "master"
NO_AUTHOR = "Point", "point@point.invalid"
"""The name and address on a Point that was saved with no Git identity."""

# `json.loads` first guesses the encoding, which adds nearly half to the cost of a short line.
_parse_json = json.JSONDecoder().decode
_WANTED, _MARKED = 1, 2


class Point(NamedTuple):
    """Describe an immutable commit with the new events of a Session. The events are read on demand."""

    id: str
    parents: tuple[str, ...]
    generation: int
    event_count: int
    author: str
    message: str
    manifest_json: bytes
    segment_id: str
    read_blob: Callable[[str], bytes]

    def __repr__(self) -> str:
        return f"<Point {short(self.id)} {self.title!r}>"

    @property
    def title(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def summary(self) -> str:
        return self.message.partition("\n")[2].strip("\n")

    @property
    def manifest(self) -> Manifest:
        """Parse the manifest, anew on each use."""
        manifest: Manifest = _parse_json(self.manifest_json.decode())
        return manifest

    @property
    def session(self) -> str | None:
        """Return the id of the Session that it came from, or None if that was anonymous."""
        id = self.manifest["source"].get("session")
        return id if isinstance(id, str) else None

    @property
    def is_draft(self) -> bool:
        """Tell whether it was saved without being asked for. It may have been accepted since."""
        source = self.manifest["source"]
        return bool(source.get("automatic") or source.get("imported"))

    @property
    def segment(self) -> bytes:
        """Read the stored bytes of `session.jsonl`."""
        segment = self.read_blob(self.segment_id)
        # `replace` finds line ends three times as quickly as `count`.
        lines = len(segment) - len(segment.replace(b"\n", b"")) + (segment[-1:] not in b"\n")
        # Readers of a JSONL stream count lines to tell a Point's header from an event.
        if lines != self.event_count:
            raise damaged(self.id, f"it holds {lines} events, but its manifest says {self.event_count}")
        return segment

    @property
    def lines(self) -> list[bytes]:
        return self.segment.split(b"\n")[: self.event_count]

    @property
    def events(self) -> list[Event]:
        try:
            events: list[Event] = list(map(_parse_json, map(bytes.decode, self.lines)))
        except (ValueError, RecursionError) as error:
            raise damaged(self.id, f"an event is not valid JSON: {error}") from None
        if not {dict}.issuperset(map(type, events)):
            raise damaged(self.id, "an event is not an object")
        return events


def parse_manifest(id: str, content: bytes, commit_parents: Sequence[str]) -> Manifest:
    """Check what a walk and a reader rely on. The full schema is for Points that come from outside."""
    if len(content) > MAX_MANIFEST_BYTES:
        raise damaged(id, f"its manifest is over {MAX_MANIFEST_BYTES // 10**6} MB")
    try:
        manifest = _parse_json(content.decode())
    except (ValueError, RecursionError) as error:
        raise damaged(id, f"its manifest is not valid JSON: {error}") from None
    if not isinstance(manifest, dict) or type(manifest.get("version")) is not int or manifest["version"] < 1:
        raise damaged(id, "its manifest has no version")
    if manifest["version"] > VERSION:
        raise PointError(
            "unsupported",
            f"Point {short(id)} has format version {manifest['version']}, and this Point reads {VERSION}",
            "upgrade pointgit",
        )
    if manifest.get("parents") != list(commit_parents):
        raise damaged(id, "the parents in its manifest differ from its commit's parents")
    for key, kind in (("generation", int), ("events", int), ("source", dict), ("git", dict)):
        if type(manifest.get(key)) is not kind:
            raise damaged(id, f"its manifest has no valid {key}")
    return manifest


def damaged(id: str, cause: str) -> PointError:
    return PointError("damaged", f"Point {id} is damaged: {cause}", "point doctor")


def short(id: str) -> str:
    return id[:12]


Load = Callable[[str], Point]


def marked_history(load: Load, tips: Iterable[str], marks: Iterable[str]) -> Iterator[tuple[Point, bool]]:
    """Walk the history of `tips`, newest first, and tell of each Point whether `marks` reach it too."""
    return _walk(load, tips, marks, sought=(_WANTED, _WANTED | _MARKED))


def newest_first(load: Load, tips: Iterable[str], without: Iterable[str] = ()) -> Iterator[Point]:
    """Walk the history of `tips`, less the history of `without`."""
    return (point for point, _ in _walk(load, tips, without, sought=(_WANTED,)))


def oldest_first(load: Load, tips: Iterable[str], without: Iterable[str] = ()) -> list[Point]:
    return list(newest_first(load, tips, without))[::-1]


def readable_history(load: Load, tips: Iterable[str]) -> Iterator[Point]:
    """Walk the Points that `tips` reach without passing damage, newest first."""
    queue: list[tuple[int, str, Point]] = []
    seen: set[str] = set()

    def reach(ids: Iterable[str]) -> None:
        for id in sorted(set(ids) - seen):
            seen.add(id)
            if is_readable(load, id):
                point = load(id)
                heappush(queue, (-point.generation, id, point))

    reach(tips)
    while queue:
        yield (point := heappop(queue)[2])
        reach(point.parents)


def contains(load: Load, tips: Iterable[str], id: str) -> bool:
    """Tell whether the history of `tips` includes `id`."""
    tips = list(tips)
    if id in tips or not tips:
        return id in tips
    return any(id in parents for parents in _parents_above(load, tips, load(id).generation))


def contained(load: Load, tips: Iterable[str], ids: Iterable[str]) -> set[str]:
    """Return those of the readable `ids` that the history of `tips` includes, in one walk."""
    tips, sought = list(tips), {id for id in ids if is_readable(load, id)}
    lacking = sought.difference(tips)
    if lacking:
        for parents in _parents_above(load, tips, min(load(id).generation for id in lacking)):
            lacking.difference_update(parents)
            if not lacking:
                break
    return sought - lacking


def independent(load: Load, tips: Iterable[str]) -> list[str]:
    """Return `tips` in the order given, less those that another contains."""
    unique = list(dict.fromkeys(tips))
    if len(unique) < 2:
        return unique
    below = [parent for tip in unique for parent in load(tip).parents]
    kept = {point.id for point in newest_first(load, unique, without=below)}
    return [tip for tip in unique if tip in kept]


def destination(load: Load, tip: str, branch: str, refs: Mapping[str, str], spare: str) -> str:
    """Apply the divergence rule, and name the ref that keeps `tip`.

    `refs` holds the branch, if it exists, and its diverged refs. `spare` is the name wanted for a new one.
    The ref that is named either contains the tip already, or may be moved to it.
    """
    if branch not in refs or contains(load, [refs[branch]], tip) or contains(load, [tip], refs[branch]):
        return branch
    return diverged_destination(load, tip, {name: id for name, id in refs.items() if name != branch}, spare)


def diverged_destination(load: Load, tip: str, diverged: Mapping[str, str], spare: str) -> str:
    """Name the diverged ref that contains `tip`, else one that it descends from, else a new one."""
    if contains(load, diverged.values(), tip):
        return next(name for name, id in diverged.items() if contains(load, [id], tip))
    below = contained(load, [tip], diverged.values())
    return next((name for name, id in diverged.items() if id in below), unused_name(spare, tip, diverged))


def unused_name(name: str, tip: str, taken: Container[str]) -> str:
    """Return `name`, or a diverged name like it if that is taken by a ref whose tip has moved on."""
    digits = short(tip)
    while name in taken:
        name = f"{name.rpartition('/')[0]}/{digits}"
        digits = f"{int(digits, 16) + 1:012x}"[-len(digits) :]
    return name


def is_readable(load: Load, id: str) -> bool:
    """Tell whether a Point loads. Commands skip stray unreadable tips, which `point doctor` reports."""
    try:
        load(id)
    except PointError:
        return False
    return True


def _parents_above(load: Load, tips: Iterable[str], generation: int) -> Iterator[Sequence[str]]:
    """Give the parents of each Point above a generation that `tips` reach without passing damage."""
    pending = list(dict.fromkeys(tips))
    seen = set(pending)
    for id in pending:
        if is_readable(load, id) and (point := load(id)).generation > generation:
            yield point.parents
            pending += [parent for parent in point.parents if parent not in seen]
            seen.update(point.parents)


def _walk(
    load: Load, tips: Iterable[str], marks: Iterable[str], sought: tuple[int, ...]
) -> Iterator[tuple[Point, bool]]:
    queue: list[tuple[int, int, Point]] = []
    flags: dict[str, int] = {}
    remaining = 0

    def reach(id: str, flag: int, child: Point | None) -> None:
        nonlocal remaining
        # Damage that only the marks lead to must not stop work on other history.
        if flag == _MARKED and not is_readable(load, id):
            return
        point = load(id)
        if child and point.generation >= child.generation:
            if flag == _MARKED:
                return
            raise damaged(child.id, "its generation is not above its parents'")
        before = flags.get(id, 0)
        flags[id] = before | flag
        remaining += (before | flag in sought) - (before in sought)
        if not before:
            heappush(queue, (-point.generation, -int(id, 16), point))

    for id in tips:
        reach(id, _WANTED, None)
    for id in marks:
        reach(id, _MARKED, None)
    while remaining:
        point = heappop(queue)[2]
        flag = flags.pop(point.id)
        if flag in sought:
            remaining -= 1
            yield point, flag != _WANTED
        for parent in point.parents:
            reach(parent, flag, point)
