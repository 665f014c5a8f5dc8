"""Keep digests, so that a resume within a budget need not read old events."""

from __future__ import annotations

import marshal
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from zlib import crc32

from pointgit.cache.database import Database
from pointgit.git.files import Files
from pointgit.model.dag import Point
from pointgit.model.errors import Progress
from pointgit.model.recall.digest import Digest, Note, digest, pack

_SCHEMA = """
-- Change this number when the digest of a Point would change: 12
CREATE TABLE IF NOT EXISTS digests (id TEXT PRIMARY KEY, record BLOB, checksum INTEGER)
"""
_SELECT = "SELECT id, CAST(record AS BLOB), checksum FROM digests WHERE id IN ({})"
_IDS_A_QUERY = 900
_POINTS_IN_MEMORY = 32


class DigestCache:
    """Give the digests of Points. Those that it has to make are written on closing."""

    def __init__(self, directory: Path, files: Files, progress: Progress | None) -> None:
        self._database = Database(directory / "digests.sqlite", _SCHEMA, files)
        self._progress = progress
        self._known: dict[str, Digest] = {}
        self._made: list[str] = []
        self.events = lru_cache(_POINTS_IN_MEMORY)(lambda point: point.events)

    def get(self, points: Sequence[Point]) -> dict[str, Digest]:
        ids = [point.id for point in points if point.id not in self._known]
        for start in range(0, len(ids), _IDS_A_QUERY):
            self._known |= self._read(ids[start : start + _IDS_A_QUERY])
        for point in points:
            if point.id not in self._known:
                self._known[point.id] = digest(point, self.events(point))
                self._made.append(point.id)
                if self._progress:
                    self._progress(f"Reading Points for the first time: {len(self._made):,}")
        return {point.id: self._known[point.id] for point in points}

    def close(self) -> None:
        if rows := [_row(id, self._known[id]) for id in self._made]:
            self._database.run(lambda c: c.executemany("REPLACE INTO digests VALUES (?, ?, ?)", rows))
        self._database.close()

    def _read(self, ids: Sequence[str]) -> dict[str, Digest]:
        def select(connection: sqlite3.Connection) -> dict[str, Digest]:
            rows = connection.execute(_SELECT.format(",".join("?" * len(ids))), ids)
            return {id: _digest(id, record, checksum) for id, record, checksum in rows}

        return self._database.run(select)


def _row(id: str, found: Digest) -> tuple[str, bytes, int]:
    record = pack([[*map(tuple, found.notes)], found.files])
    return id, record, _checksum(id, record)


def _digest(id: str, record: bytes | None, checksum: int) -> Digest:
    if record is None or _checksum(id, record) != checksum:
        raise sqlite3.DatabaseError("a record is corrupt")
    notes, files = marshal.loads(record)
    return Digest([*map(Note._make, notes)], files)


def _checksum(id: str, record: bytes) -> int:
    return crc32(record, crc32(id.encode()))
