"""Digests that have been made before, so that a resume within a budget need not read old events."""

from __future__ import annotations

import json
import sqlite3
from pathlib import Path
from zlib import crc32

from pointgit.cache.database import Database
from pointgit.git.files import Files
from pointgit.model.recall.digest import Digest, Note

_SCHEMA = """
-- Change this number when the digest of a Point would change: 2
CREATE TABLE IF NOT EXISTS digests (id TEXT PRIMARY KEY, record BLOB, checksum INTEGER)
"""
_SELECT = "SELECT CAST(record AS BLOB), checksum FROM digests WHERE id = ?"


class DigestCache:
    def __init__(self, directory: Path, files: Files) -> None:
        self._database = Database(directory / "digests.sqlite", _SCHEMA, files)
        self._new: list[tuple[str, bytes, int]] = []

    def get(self, id: str) -> Digest | None:
        def select(connection: sqlite3.Connection) -> Digest | None:
            for record, checksum in connection.execute(_SELECT, (id,)).fetchall():
                if record is None or crc32(id.encode() + record) != checksum:
                    raise sqlite3.DatabaseError("a record is corrupt")
                notes, files = json.loads(record)
                return Digest([Note(*note) for note in notes], files)
            return None

        return self._database.run(select)

    def add(self, id: str, digest: Digest) -> None:
        """Written on closing, in one transaction."""
        record = json.dumps(digest).encode()
        self._new.append((id, record, crc32(id.encode() + record)))

    def close(self) -> None:
        if self._new:
            self._database.run(lambda c: c.executemany("REPLACE INTO digests VALUES (?, ?, ?)", self._new))
        self._database.close()
