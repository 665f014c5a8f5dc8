"""Commit Points, filed under the keys by which a code commit can find them."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from pointgit.cache.database import TIPS_TABLE, Database, read_tips, write_tips
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model import dag
from pointgit.model.errors import PointError, Progress
from pointgit.model.links import links

T = TypeVar("T")

_SCHEMA = f"""
-- Change this number when the keys of a Point would change: 1
{TIPS_TABLE};
CREATE TABLE IF NOT EXISTS filed (key BLOB, point TEXT, PRIMARY KEY (key, point)) WITHOUT ROWID
"""
_KEYS_A_QUERY = 900


def using_link_index(directory: Path, files: Files, load: dag.Load, work: Callable[[LinkIndex], T]) -> T:
    with closing(Database(directory / "links.sqlite", _SCHEMA, files, patience=LOCK_PATIENCE)) as database:
        return database.run(lambda connection: work(LinkIndex(connection, load)))


class LinkIndex:
    def __init__(self, connection: sqlite3.Connection, load: dag.Load) -> None:
        self._connection, self._load = connection, load

    def catch_up(self, tips: set[str], progress: Progress | None) -> list[str]:
        """Hold the history of `tips`. Returns what is wrong with any of it that was left out."""
        load, done = self._load, read_tips(self._connection)
        if done == tips:
            return []
        if not all(dag.is_readable(load, tip) and dag.contains(load, tips, tip) for tip in done - tips):
            self._connection.execute("DELETE FROM filed")  # a branch was deleted, or Points were replaced
            done = set()
        rows, damage = [], []
        for tip in sorted(tips - done):
            try:
                for number, point in enumerate(dag.newest_first(load, [tip], without=done), 1):
                    if found := links.candidate(point):
                        rows += [(_stored(key), point.id) for key in links.keys(found.commit, found.change)]
                    if progress:
                        progress(f"Indexing: {number:,} Points")
                done.add(tip)
            except PointError as error:
                damage.append(error.message)
        # In order, each page of the table is written once.
        self._connection.executemany("INSERT OR IGNORE INTO filed VALUES (?, ?)", sorted(rows))
        write_tips(self._connection, done & tips)
        return damage

    def lookup(self, keys: Iterable[str]) -> Iterator[links.Candidate]:
        wanted, ids = list(map(_stored, keys)), set[str]()
        for start in range(0, len(wanted), _KEYS_A_QUERY):
            some = wanted[start : start + _KEYS_A_QUERY]
            select = f"SELECT point FROM filed WHERE key IN ({','.join('?' * len(some))})"
            ids.update(id for (id,) in self._connection.execute(select, some))
        readable = (self._load(id) for id in sorted(ids) if dag.is_readable(self._load, id))
        return filter(None, map(links.candidate, readable))


def _stored(key: str) -> bytes:
    return key.encode("utf-8", "backslashreplace")
