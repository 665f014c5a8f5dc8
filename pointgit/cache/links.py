"""Commit Points, filed under the keys by which a code commit can find them."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TypeVar

from pointgit.cache.database import Database
from pointgit.git.files import LOCK_PATIENCE, Files

T = TypeVar("T")

_SCHEMA = """
-- Change this number when the keys of a Point would change: 1
CREATE TABLE IF NOT EXISTS tips (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS filed (key BLOB, point TEXT, PRIMARY KEY (key, point)) WITHOUT ROWID
"""
_KEYS_A_QUERY = 900


class LinkIndex:
    """Holds the history of its `tips`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def tips(self) -> set[str]:
        return {id for (id,) in self._connection.execute("SELECT id FROM tips")}

    def set_tips(self, tips: Collection[str]) -> None:
        self._connection.execute("DELETE FROM tips")
        self._connection.executemany("INSERT INTO tips VALUES (?)", [(tip,) for tip in tips])

    def clear(self) -> None:
        self._connection.execute("DELETE FROM filed")

    def file(self, point: str, keys: Iterable[str]) -> None:
        rows = [(_stored(key), point) for key in keys]
        self._connection.executemany("INSERT OR IGNORE INTO filed VALUES (?, ?)", rows)

    def under(self, keys: Iterable[str]) -> set[str]:
        wanted, found = list(map(_stored, keys)), set[str]()
        for start in range(0, len(wanted), _KEYS_A_QUERY):
            some = wanted[start : start + _KEYS_A_QUERY]
            select = f"SELECT point FROM filed WHERE key IN ({','.join('?' * len(some))})"
            found.update(id for (id,) in self._connection.execute(select, some))
        return found


def using_link_index(directory: Path, files: Files, work: Callable[[LinkIndex], T]) -> T:
    database = Database(directory / "links.sqlite", _SCHEMA, files, patience=LOCK_PATIENCE)
    try:
        return database.run(lambda connection: work(LinkIndex(connection)))
    finally:
        database.close()


def _stored(key: str) -> bytes:
    return key.encode("utf-8", "backslashreplace")
