"""Asking the full-text index.

Keeping the full-text index to exactly the Points that the refs reach. It holds none of their text.

A text's row id is its Point's generation and then a serial number, so the newest matches can be read
without the rest, and their order does not depend on when the index was built.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from pointgit.cache.database import TIPS_TABLE, Database, read_tips, write_tips
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model.errors import PointError, Progress
from pointgit.model.links.edits import changed_files
from pointgit.model.point import Point
from pointgit.model.recall import query

SCHEMA = f"""
-- Change this number when the indexed text of a Point would change: 2
{TIPS_TABLE};
CREATE TABLE IF NOT EXISTS points (
    n INTEGER PRIMARY KEY, id TEXT UNIQUE, first INTEGER, created, agent, git_branch, files, damage
);
CREATE INDEX IF NOT EXISTS damaged ON points (id) WHERE damage IS NOT NULL;
CREATE TABLE IF NOT EXISTS edges (child INTEGER, parent INTEGER, PRIMARY KEY (child, parent)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_parent ON edges (parent);
CREATE TABLE IF NOT EXISTS texts (row INTEGER PRIMARY KEY, point INTEGER, number INTEGER, role, tool);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    text, content = '', tokenize = 'unicode61 remove_diacritics 2'
)
"""
SERIAL_BITS = 26

_HIGHEST_GENERATION = 2**36
_PARENTS = "SELECT id FROM edges JOIN points ON n = parent WHERE child = ?"
# Ids arrive in no order, so with SQLite's usual 2 MB a long history's are written many times over.
_WORKING_KIB = 32_000


class Reader(NamedTuple):
    """How the index gets at Points."""

    point: Callable[[str], Point]
    parents: Callable[[str], Sequence[str]]
    """As far as they can be told, even of a damaged Point."""
    progress: Progress


class Upkeep:
    def __init__(self, connection: sqlite3.Connection, reader: Reader) -> None:
        self._connection = connection
        self._run, self._run_many = connection.execute, connection.executemany
        self._reader = reader

    def catch_up(self, tips: set[str]) -> None:
        """Make the index hold the history of `tips`, and keep it so until the transaction ends."""
        self._connection.commit()
        self._run("BEGIN")
        if read_tips(self._connection) == tips and not self._mended():
            return
        self._connection.commit()
        self._run(f"PRAGMA cache_size = -{_WORKING_KIB}")
        self._run("BEGIN IMMEDIATE")
        if self._mended():
            raise sqlite3.DatabaseError("a Point was indexed while it was damaged")
        self._add(tips)
        self._remove_unreached(read_tips(self._connection) - tips, tips)
        write_tips(self._connection, tips)

    def number(self, id: str) -> int | None:
        """The index's own name for a Point that it holds."""
        found = self._run("SELECT n FROM points WHERE id = ?", (id,)).fetchone()
        return found[0] if found else None

    def damaged(self) -> dict[str, str]:
        """What is wrong with each Point that could not be indexed."""
        return dict(self._run("SELECT id, damage FROM points WHERE damage IS NOT NULL ORDER BY id"))

    def _mended(self) -> bool:
        return any(map(self._is_sound, self.damaged()))

    def _is_sound(self, id: str) -> bool:
        try:
            self._reader.point(id).events  # noqa: B018
        except PointError:
            return False
        return True

    def _add(self, tips: set[str]) -> None:
        sound, parents, damage = self._missing(tips)
        # FTS5 writes out what it holds in memory whenever a row id goes down.
        for done, point in enumerate(sorted(sound, key=lambda point: point.generation)):
            self._reader.progress(f"Indexing: {done:,} of {len(sound):,} Points")
            try:
                self._add_point(point)
            except PointError as error:
                damage[point.id] = error.message
        rows = [(id, storable(message)) for id, message in damage.items()]
        self._run_many("INSERT INTO points (id, damage) VALUES (?, ?)", rows)
        self._run_many(
            "INSERT OR IGNORE INTO edges SELECT a.n, b.n FROM points a, points b WHERE a.id = ? AND b.id = ?",
            [(id, parent) for id in parents for parent in parents[id]],
        )

    def _missing(self, tips: set[str]) -> tuple[list[Point], dict[str, Sequence[str]], dict[str, str]]:
        """Of the history that the index lacks: the sound Points, everyone's parents, and the damage."""
        parents: dict[str, Sequence[str]] = {}
        sound: list[Point] = []
        damage: dict[str, str] = {}
        pending = list(tips)
        while pending:
            id = pending.pop()
            if id in parents or self.number(id):
                continue
            try:
                sound.append(self._reader.point(id))
                parents[id] = sound[-1].parents
            except PointError as error:
                parents[id], damage[id] = self._reader.parents(id), error.message
            pending += parents[id]
            self._reader.progress(f"Indexing: found {len(parents):,} Points")
        return sound, parents, damage

    def _add_point(self, point: Point) -> None:
        events, manifest, first = point.events, point.manifest, self._free_row(point.generation)
        files = "".join(f"/{path}/\n" for path in changed_files(manifest, events))
        facts = manifest.get("created"), manifest["source"].get("agent"), manifest["git"].get("branch"), files
        n = self._run(
            "INSERT INTO points (id, first, created, agent, git_branch, files) VALUES (?, ?, ?, ?, ?, ?)",
            (point.id, first, *map(storable, facts)),
        ).lastrowid
        texts, words = [], []
        for number, text in query.texts(point, events):
            role, tool = query.speaker(events[number - 1] if number else None)
            texts.append((first + number, n, number, storable(role), storable(tool)))
            words.append((first + number, query.indexed(text)))
        self._run_many("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", texts)
        self._run_many("INSERT INTO words (rowid, text) VALUES (?, ?)", words)

    def _free_row(self, generation: int) -> int:
        lowest = max(0, min(generation, _HIGHEST_GENERATION)) << SERIAL_BITS
        beyond = lowest + (1 << SERIAL_BITS)
        last: int | None = self._run("SELECT max(row) FROM texts WHERE row < ?", (beyond,)).fetchone()[0]
        return max(lowest, (last or 0) + 1)

    def _remove_unreached(self, former_tips: set[str], tips: set[str]) -> None:
        """A Point goes when it is no tip and has no child left."""
        pending = list(former_tips)
        while pending:
            id = pending.pop()
            n = self.number(id)
            if not n or id in tips or self._run("SELECT 1 FROM edges WHERE parent = ?", (n,)).fetchone():
                continue
            pending += [parent for (parent,) in self._run(_PARENTS, (n,))]
            (first,) = self._run("SELECT first FROM points WHERE n = ?", (n,)).fetchone()
            if first is not None:
                self._remove_texts(id, first)
            self._run("DELETE FROM edges WHERE child = ?", (n,))
            self._run("DELETE FROM points WHERE n = ?", (n,))

    def _remove_texts(self, id: str, first: int) -> None:
        """An index that keeps no text can forget only what it is shown again."""
        try:
            point = self._reader.point(id)
            rows = [(first + k, query.indexed(text)) for k, text in query.texts(point, point.events)]
        except PointError as error:
            raise sqlite3.DatabaseError("an indexed Point has been pruned") from error
        self._run_many("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", rows)
        self._run("DELETE FROM texts WHERE row BETWEEN ? AND ?", (first, first + point.event_count))


def storable(value: object) -> str | None:
    """SQLite takes no lone surrogate."""
    return None if value is None else str(value).encode("utf-8", "backslashreplace").decode()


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
