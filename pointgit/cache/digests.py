"""Keep digests, so that a resume within a budget need not read old events."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

from pointgit.cache.database import Database
from pointgit.git.files import Files
from pointgit.model.recall.digest import Digest, Note

_SCHEMA = """
-- Change this number when the digest of a Point would change: 6
CREATE TABLE IF NOT EXISTS digests (id TEXT PRIMARY KEY, record BLOB, checksum INTEGER)
"""
_SELECT = "SELECT id, CAST(record AS BLOB), checksum FROM digests WHERE id IN ({})"
_IDS_A_QUERY = 900


class DigestCache:
    def __init__(self, directory: Path, files: Files) -> None:
        self._database = Database(directory / "digests.sqlite", _SCHEMA, files)
        self._new: list[tuple[str, bytes, int]] = []

    def get(self, ids: Sequence[str]) -> dict[str, Digest]:
        """Return the digests of those Points that the cache has."""

        def select(connection: sqlite3.Connection) -> dict[str, Digest]:
            found = {}
            for start in range(0, len(ids), _IDS_A_QUERY):
                some = ids[start : start + _IDS_A_QUERY]
                for id, record, checksum in connection.execute(
                    _SELECT.format(",".join("?" * len(some))), some
                ):
                    if record is None or crc32(id.encode() + record) != checksum:
                        raise sqlite3.DatabaseError("a record is corrupt")
                    head, *texts = record.split(b"\n")
                    notes, *rest = json.loads(head)
                    found[id] = Digest(
                        [Note._make([*n, t]) for n, t in zip(notes, texts, strict=True)], *rest
                    )
            return found

        return self._database.run(select)

    def add(self, id: str, digest: Digest) -> None:
        """Note a digest, to be written with the others on closing."""
        head = json.dumps([[note[:-1] for note in digest.notes], *digest[1:]]).encode()
        record = b"\n".join([head, *(note.packed for note in digest.notes)])
        self._new.append((id, record, crc32(id.encode() + record)))

    def close(self) -> None:
        if self._new:
            self._database.run(lambda c: c.executemany("REPLACE INTO digests VALUES (?, ?, ?)", self._new))
        self._database.close()
