"""Keep Points that have been read and checked, so that a long walk need not open three objects for each."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path
from zlib import crc32

from pointgit.cache.database import Database
from pointgit.git.files import Files
from pointgit.model.dag import Point

_SCHEMA = """
CREATE TABLE IF NOT EXISTS points (id TEXT PRIMARY KEY, generation INTEGER, record BLOB, checksum INTEGER);
CREATE INDEX IF NOT EXISTS by_generation ON points (generation)
"""
_NEARBY = """
SELECT CAST(record AS BLOB), checksum FROM points
WHERE generation <= (SELECT generation FROM points WHERE id = ?) ORDER BY generation DESC LIMIT 1000
"""
_MISSES_BEFORE_SKIPPING = 32


class GraphCache:
    def __init__(self, directory: Path, files: Files) -> None:
        self._database = Database(directory / "graph.sqlite", _SCHEMA, files)
        self._misses = 0

    def nearby(self, id: str, read_blob: Callable[[str], bytes]) -> list[Point]:
        """Return the Point, if it is cached, with those that a walk is likely to want next.

        A miss adds a fifth to the cost of reading a Point, so a long run of them asks only now and then.
        """

        def select(connection: sqlite3.Connection) -> list[Point]:
            rows = connection.execute(_NEARBY, (id,))
            return [_unpack(record, checksum, read_blob) for record, checksum in rows]

        is_due = self._misses < _MISSES_BEFORE_SKIPPING or self._misses % _MISSES_BEFORE_SKIPPING == 0
        found = self._database.run(select) if is_due else []
        self._misses = 0 if found else self._misses + 1
        return found

    def add(self, points: Iterable[Point]) -> None:
        rows = [(point.id, point.generation, record := _pack(point), crc32(record)) for point in points]
        self._database.run(lambda c: c.executemany("INSERT OR IGNORE INTO points VALUES (?, ?, ?, ?)", rows))

    def close(self) -> None:
        self._database.close()


def _pack(point: Point) -> bytes:
    """Join a Point's fields with NULs. Only the message can hold one, so it goes last."""
    head = f"{point.id} {point.generation} {point.event_count} {point.segment_id} {' '.join(point.parents)}"
    text = "\0".join((head, point.author.replace("\0", ""), point.message))
    return point.manifest_json + b"\0" + text.encode("utf-8", "surrogateescape")


def _unpack(record: bytes | None, checksum: int, read_blob: Callable[[str], bytes]) -> Point:
    if record is None or crc32(record) != checksum:
        raise sqlite3.DatabaseError("a record is corrupt")
    manifest, _, text = record.partition(b"\0")
    head, author, message = text.decode("utf-8", "surrogateescape").split("\0", 2)
    id, generation, events, segment, *parents = head.split()
    return Point(
        id, tuple(parents), int(generation), int(events), author, message, manifest, segment, read_blob
    )
