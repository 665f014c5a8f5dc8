"""The full-text index. It holds exactly the Points that the refs reach, and none of their text.

A text's row id is its Point's generation and then a serial number, so the newest matches can be read
without the rest, and their order does not depend on when the index was built.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from pointgit.cache.database import Database
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model import query
from pointgit.model.edits import changed_files
from pointgit.model.errors import PointError
from pointgit.model.events import Event
from pointgit.model.point import Point

T = TypeVar("T")

_SCHEMA = """
-- Change this number when the indexed text of a Point would change: 2
CREATE TABLE IF NOT EXISTS tips (id TEXT PRIMARY KEY) WITHOUT ROWID;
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
_SERIAL_BITS = 26
_HIGHEST_GENERATION = 2**36
_BATCH = 1000
_WEIGHT = "CASE role WHEN 'title' THEN 2 WHEN 'user' THEN 1.6 WHEN 'assistant' THEN 1.3 ELSE 1 END"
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


class Candidate(NamedTuple):
    point: str
    number: int
    score: float


class Reader(NamedTuple):
    """How the index gets at Points."""

    point: Callable[[str], Point]
    parents: Callable[[str], Sequence[str]]
    """As far as they can be told, even of a damaged Point."""
    progress: Callable[[str], None]


def using_index(directory: Path, files: Files, reader: Reader, work: Callable[[Index], T]) -> T:
    # Waiting for another process to fill the index is quicker than filling one's own.
    database = Database(directory / "search.sqlite", _SCHEMA, files, patience=LOCK_PATIENCE)
    try:
        return database.run(lambda connection: work(Index(connection, reader)))
    except sqlite3.OperationalError as error:
        if "fts5" not in str(error):
            raise
        message = f"search needs FTS5, which this Python's SQLite lacks: {error}"
        raise PointError("unsupported", message, "install Point with another Python") from None
    finally:
        database.close()


class Index:
    def __init__(self, connection: sqlite3.Connection, reader: Reader) -> None:
        self._connection = connection
        self._run = connection.execute
        self._reader = reader

    def catch_up(self, tips: Collection[str]) -> None:
        """Make the index hold the history of `tips`, and keep it so until the work ends."""
        self._connection.commit()
        self._run("BEGIN")
        if self._tips() == set(tips) and not self._mended():
            return
        self._connection.commit()
        self._run("BEGIN IMMEDIATE")
        before = self._tips()
        if self._mended():
            raise sqlite3.DatabaseError("a Point was indexed while it was damaged")
        self._add(tips)
        self._remove_unreached(before - set(tips), set(tips))
        self._run("DELETE FROM tips")
        self._connection.executemany("INSERT INTO tips VALUES (?)", [(tip,) for tip in set(tips)])

    def __contains__(self, id: str) -> bool:
        return self._number(id) is not None

    def damaged(self) -> dict[str, str]:
        """What is wrong with each Point that could not be indexed."""
        return dict(self._run("SELECT id, damage FROM points WHERE damage IS NOT NULL ORDER BY id"))

    def candidates(
        self, expression: str, filters: Filters, within: Collection[str] | None
    ) -> Iterator[Candidate]:
        """Matches in the history of `within`. They are ranked in batches, the newest batch first."""
        given = {name: _storable(value) for name, value in filters._asdict().items() if value is not None}
        conditions = [_CONDITIONS[name] for name in given]
        if within is not None and set(within) != self._tips():
            self._run("CREATE TEMP TABLE IF NOT EXISTS scope (n INTEGER PRIMARY KEY)")
            self._run("DELETE FROM temp.scope")
            self._connection.executemany(_ANCESTORS, [(tip,) for tip in within])
            conditions.append("+point IN temp.scope")
        if expression:
            row, score, tables = (
                "words.rowid",
                f"-bm25(words) * {_WEIGHT}",
                "words CROSS JOIN texts ON row = words.rowid",
            )
            conditions.append("words MATCH :expression")
        else:
            row, score, tables = "row", "0.0", "texts"
        select = (
            f"SELECT {row} >> {_SERIAL_BITS}, id, number, {score} "
            f"FROM {tables} CROSS JOIN points ON n = point "
            f"WHERE {' AND '.join(conditions) or 1} ORDER BY {row} DESC"
        )
        batch: list[tuple[int, str, int, float]] = []
        for found in self._run(select, {**given, "expression": expression}):
            if len(batch) >= _BATCH and found[0] != batch[-1][0]:
                yield from _ranked(batch)
                batch = []
            batch.append(found)
        yield from _ranked(batch)

    def _tips(self) -> set[str]:
        return {id for (id,) in self._run("SELECT id FROM tips")}

    def _number(self, id: str) -> int | None:
        found = self._run("SELECT n FROM points WHERE id = ?", (id,)).fetchone()
        return found[0] if found else None

    def _mended(self) -> bool:
        return any(self._damage(id) is None for id in self.damaged())

    def _damage(self, id: str) -> str | None:
        try:
            self._reader.point(id).events  # noqa: B018
        except PointError as error:
            return error.message
        return None

    def _add(self, tips: Collection[str]) -> None:
        parents: dict[str, Sequence[str]] = {}
        sound: list[Point] = []
        damage: dict[str, str] = {}
        pending = list(tips)
        while pending:
            id = pending.pop()
            if id in parents or id in self:
                continue
            try:
                sound.append(self._reader.point(id))
                parents[id] = sound[-1].parents
            except PointError as error:
                parents[id], damage[id] = self._reader.parents(id), error.message
            pending += parents[id]
            self._reader.progress(f"Indexing: found {len(parents):,} Points")
        # FTS5 writes out what it holds in memory whenever a row id goes down.
        for done, point in enumerate(sorted(sound, key=lambda point: point.generation)):
            self._reader.progress(f"Indexing: {done:,} of {len(sound):,} Points")
            try:
                self._add_point(point, point.events)
            except PointError as error:
                damage[point.id] = error.message
        rows = [(id, _storable(message)) for id, message in damage.items()]
        self._connection.executemany("INSERT INTO points (id, damage) VALUES (?, ?)", rows)
        self._connection.executemany(
            "INSERT OR IGNORE INTO edges SELECT a.n, b.n FROM points a, points b WHERE a.id = ? AND b.id = ?",
            [(id, parent) for id in parents for parent in parents[id]],
        )

    def _add_point(self, point: Point, events: Sequence[Event]) -> None:
        lowest = max(0, min(point.generation, _HIGHEST_GENERATION)) << _SERIAL_BITS
        last = self._run(
            "SELECT max(row) FROM texts WHERE row < ?", (lowest + (1 << _SERIAL_BITS),)
        ).fetchone()[0]
        first, manifest = max(lowest, (last or 0) + 1), point.manifest
        files = "".join(f"/{path}/\n" for path in changed_files(manifest, events))
        facts = manifest.get("created"), manifest["source"].get("agent"), manifest["git"].get("branch"), files
        n = self._run(
            "INSERT INTO points (id, first, created, agent, git_branch, files) VALUES (?, ?, ?, ?, ?, ?)",
            (point.id, first, *map(_storable, facts)),
        ).lastrowid
        texts = list(query.texts(point, events))
        self._connection.executemany(
            "INSERT INTO texts VALUES (?, ?, ?, ?, ?)",
            [
                (first + k, n, k, *map(_storable, query.speaker(events[k - 1] if k else None)))
                for k, _ in texts
            ],
        )
        self._connection.executemany(
            "INSERT INTO words (rowid, text) VALUES (?, ?)", [(first + k, query.indexed(t)) for k, t in texts]
        )

    def _remove_unreached(self, former_tips: set[str], tips: set[str]) -> None:
        """A Point goes when it is no tip and has no child left."""
        pending = list(former_tips)
        while pending:
            id = pending.pop()
            n = self._number(id)
            if not n or id in tips or self._run("SELECT 1 FROM edges WHERE parent = ?", (n,)).fetchone():
                continue
            pending += (
                p
                for (p,) in self._run("SELECT id FROM edges JOIN points ON n = parent WHERE child = ?", (n,))
            )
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
        self._connection.executemany("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", rows)
        self._run("DELETE FROM texts WHERE row BETWEEN ? AND ?", (first, first + point.event_count))


def _ranked(batch: list[tuple[int, str, int, float]]) -> Iterator[Candidate]:
    """Among equals, the newest first."""
    batch.sort(key=lambda found: (found[3], found), reverse=True)
    return (Candidate(id, number, score) for _, id, number, score in batch)


def _storable(value: object) -> str | None:
    """SQLite takes no lone surrogate."""
    return None if value is None else str(value).encode("utf-8", "backslashreplace").decode()
