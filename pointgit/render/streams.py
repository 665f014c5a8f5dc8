"""Points with their events, for programs. Stored lines pass through unchanged."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from pointgit.model.point import Point


def jsonl(points: Iterable[Point]) -> Iterator[bytes]:
    """For each Point, a header line and then its `events` stored lines."""
    for point in points:
        segment = point.segment
        yield b'{"type":"point","id":"%s","manifest":%s}\n' % (point.id.encode(), _manifest(point))
        yield segment if segment[-1:] in b"\n" else segment + b"\n"


def json_point(point: Point, more: Mapping[str, object] = {}) -> bytes:
    """One JSON object, with an event a line."""
    head = json.dumps({"id": point.id, "title": point.title, "summary": point.summary, **more}).encode()
    return b'%s, "manifest": %s, "events": [\n%s\n]}' % (
        head[:-1],
        _manifest(point),
        b",\n".join(point.lines),
    )


def json_history(points: Iterable[Point], more: Mapping[str, object]) -> Iterator[bytes]:
    yield json.dumps(more).encode()[:-1] + b', "points": [\n'
    for index, point in enumerate(points):
        yield b",\n" * bool(index) + json_point(point)
    yield b"\n]}\n"


def _manifest(point: Point) -> bytes:
    """JSON has line ends only between its tokens."""
    return point.manifest_json.replace(b"\n", b"").replace(b"\r", b"")
