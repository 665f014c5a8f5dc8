"""Print Points with their events, for programs. Stored lines pass through unchanged."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from pointgit.model.errors import PointError
from pointgit.model.point import Point

_LARGE_SEGMENT = 16_000


def jsonl(points: Iterable[Point]) -> Iterator[bytes]:
    """Yield for each Point a header line and then its `events` stored lines."""
    for point, segment in _with_segments(points):
        yield b'{"type":"point","id":"%s","manifest":%s}\n' % (point.id.encode(), _manifest(point))
        yield segment if segment[-1:] in b"\n" else segment + b"\n"


def json_point(point: Point, more: Mapping[str, object] | None = None) -> bytes:
    head = json.dumps({"id": point.id, "title": point.title, "summary": point.summary, **(more or {})})
    return with_events(b'%s, "manifest": %s}' % (head[:-1].encode(), _manifest(point)), point.lines)


def with_events(head: bytes, events: Iterable[bytes]) -> bytes:
    """Add events, one a line, to the JSON object `head`."""
    return b'%s, "events": [\n%s\n]}' % (head[:-1], b",\n".join(events))


def json_history(points: Iterable[Point], facts: Mapping[str, object]) -> Iterator[bytes]:
    return with_points(facts, map(json_point, points))


def with_points(facts: Mapping[str, object], points: Iterable[bytes]) -> Iterator[bytes]:
    yield json.dumps(facts).encode()[:-1] + b', "points": [\n'
    for index, point in enumerate(points):
        yield b",\n" * bool(index) + point
    yield b"\n]}\n"


def _with_segments(points: Iterable[Point]) -> Iterator[tuple[Point, bytes]]:
    """Read segments, large ones two at a time: inflating is most of the work, and frees the interpreter."""
    remaining, large = iter(points), False
    for point in remaining:
        following = next(remaining, None) if large else None
        if following is None:
            yield point, (segment := point.segment)
        else:
            ahead: list[bytes] = []
            reader = threading.Thread(target=_read_into, args=(following, ahead))
            reader.start()
            yield point, point.segment
            reader.join()
            yield following, (segment := ahead[0] if ahead else following.segment)
        large = len(segment) > _LARGE_SEGMENT


def _read_into(point: Point, result: list[bytes]) -> None:
    with suppress(PointError, OSError):  # the main thread then reads it again, and raises in order
        result.append(point.segment)


def _manifest(point: Point) -> bytes:
    """Put a manifest on one line. JSON has line ends only between its tokens."""
    return point.manifest_json.replace(b"\n", b"").replace(b"\r", b"")
