"""Asking the full-text index."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from pointgit.cache.database import Database
from pointgit.cache.search_upkeep import SCHEMA, SERIAL_BITS, Reader, Upkeep, storable
from pointgit.cache.tips import read_tips
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model.errors import PointError

T = TypeVar("T")

_BATCH = 1000
_WEIGHT = "CASE role WHEN 'title' THEN 2 WHEN 'user' THEN 1.6 WHEN 'assistant' THEN 1.3 ELSE 1 END"
# Each gives a generation, a Point, an event's number and a score, newest first.
_MATCHING = f"""
SELECT words.rowid >> {SERIAL_BITS}, id, number, -bm25(words) * {_WEIGHT}
FROM words CROSS JOIN texts ON row = words.rowid CROSS JOIN points ON n = point
WHERE {{}} AND words MATCH :expression ORDER BY words.rowid DESC
"""
_EVERY = f"""
SELECT row >> {SERIAL_BITS}, id, number, 0.0 FROM texts CROSS JOIN points ON n = point
WHERE {{}} ORDER BY row DESC
"""
_ANCESTORS = """
WITH RECURSIVE reached (n) AS (
    SELECT n FROM points WHERE id = ? UNION SELECT parent FROM edges JOIN reached ON child = n
)
INSERT OR IGNORE INTO temp.scope SELECT n FROM reached
"""


class Filters(NamedTuple):
    role: str | None = None
    tool: str | None = None
    agent: str | None = None
    file: str | None = None
    git_branch: str | None = None
    since: str | None = None
    until: str | None = None
    """Like `since`, the start of a time in UTC, such as 2027-01-02. Both ends are included."""


_CONDITIONS = {
    "role": "role = lower(:role)",
    "tool": "lower(tool) = lower(:tool)",
    "agent": "lower(agent) = lower(:agent)",
    "file": "instr(files, '/' || :file || '/')",
    "git_branch": "git_branch = :git_branch",
    "since": "created >= :since",
    "until": "substr(created, 1, length(:until)) <= :until",
}
_TABLES = {"role": "texts", "tool": "texts", "agent": "points", "git_branch": "points"}


class Candidate(NamedTuple):
    point: str
    number: int
    score: float


def using_index(directory: Path, files: Files, reader: Reader, work: Callable[[Index], T]) -> T:
    # Waiting for another process to fill the index is quicker than filling one's own.
    database = Database(directory / "search.sqlite", SCHEMA, files, patience=LOCK_PATIENCE)
    try:
        with closing(database):
            return database.run(lambda connection: work(Index(connection, reader)))
    except sqlite3.OperationalError as error:
        if "fts5" not in str(error):
            raise
        message = f"search needs FTS5, which this Python's SQLite lacks: {error}"
        raise PointError("unsupported", message, "install Point with another Python") from None


class Index:
    def __init__(self, connection: sqlite3.Connection, reader: Reader) -> None:
        self._connection = connection
        self._upkeep = Upkeep(connection, reader)
        self.damaged = self._upkeep.damaged

    def catch_up(self, tips: set[str], also: Collection[str]) -> None:
        """Hold the history of `tips`, and of the Points `also`, which they need not reach."""
        self._upkeep.catch_up(tips)
        if unknown := [id for id in also if not self._upkeep.number(id)]:
            self._upkeep.catch_up({*tips, *unknown})

    def candidates(
        self, expression: str, filters: Filters, within: Collection[str] | None, one_each: bool = False
    ) -> Iterator[Candidate]:
        """Matches in the history of `within`. They are ranked in batches, the newest batch first.

        With `one_each`, only the first text of each Point counts.
        """
        given = {name: storable(value) for name, value in filters._asdict().items() if value is not None}
        conditions = [_CONDITIONS[name] for name in given]
        if one_each:
            conditions.append("row = (SELECT min(row) FROM texts WHERE row >= first)")
        if within is not None and set(within) != read_tips(self._connection):
            self._set_scope(within)
            conditions.append("+point IN temp.scope")
        select = (_MATCHING if expression else _EVERY).format(" AND ".join(conditions) or 1)
        batch: list[tuple[int, str, int, float]] = []
        for found in self._connection.execute(select, {**given, "expression": expression}):
            if len(batch) >= _BATCH and found[0] != batch[-1][0]:
                yield from _ranked(batch)
                batch = []
            batch.append(found)
        yield from _ranked(batch)

    def choices(self, filters: Filters) -> dict[str, list[str]]:
        """For each filter that names something no Point has, the values that there are."""
        found = {}
        for name, table in _TABLES.items():
            given = {name: storable(getattr(filters, name))}
            exists = f"SELECT 1 FROM {table} WHERE {_CONDITIONS[name]}"
            if given[name] is not None and not self._connection.execute(exists, given).fetchone():
                known = f"SELECT {name} FROM {table} WHERE {name} > '' GROUP BY 1 ORDER BY count(*) DESC, 1"
                found[name] = [value for (value,) in self._connection.execute(known)]
        return found

    def _set_scope(self, tips: Collection[str]) -> None:
        self._connection.execute("CREATE TEMP TABLE IF NOT EXISTS scope (n INTEGER PRIMARY KEY)")
        self._connection.execute("DELETE FROM temp.scope")
        self._connection.executemany(_ANCESTORS, [(tip,) for tip in tips])


def _ranked(batch: list[tuple[int, str, int, float]]) -> Iterator[Candidate]:
    """Among equals, the newest first."""
    batch.sort(key=lambda found: (found[3], found), reverse=True)
    return (Candidate(id, number, score) for _, id, number, score in batch)
