"""Keep a full-text index of exactly the Points that the refs reach, and ask it. It holds none of their text.

`words` has each event as written, for exact searches. `turns` has each turn, stemmed, for sentences.
A text's row id is made of its Point's generation, the highest first, and a serial number. So the newest
matches can be read without the rest, and their order does not depend on when the index was built. It is also
the order of a walk, which FTS5 needs: it writes out what it holds in memory whenever a row id goes down.
A turn has its first text's row id.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from heapq import heappop, heappush
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

from pointgit.cache.database import TIPS_TABLE, BulkWriter, Database, read_tips, storable, write_tips
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model.dag import Manifest, Point
from pointgit.model.errors import PointError, Progress
from pointgit.model.links.edits import changed_files
from pointgit.model.recall import ranking
from pointgit.model.recall.ranking import Candidate, Clause

T = TypeVar("T")

_SCHEMA = f"""
-- Change this number when the indexed text of a Point would change: 4
{TIPS_TABLE};
CREATE TABLE IF NOT EXISTS points (
    n INTEGER PRIMARY KEY, id TEXT UNIQUE, first INTEGER, created, agent, session, git_branch, files, damage
);
CREATE INDEX IF NOT EXISTS damaged ON points (id) WHERE damage IS NOT NULL;
CREATE TABLE IF NOT EXISTS edges (child INTEGER, parent INTEGER, PRIMARY KEY (child, parent)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_parent ON edges (parent);
CREATE TABLE IF NOT EXISTS texts (
    row INTEGER PRIMARY KEY, point INTEGER, number INTEGER, role, stored_role, tool, turn INTEGER, edited
);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    text, content = '', tokenize = 'unicode61 remove_diacritics 2'
);
CREATE VIRTUAL TABLE IF NOT EXISTS turns USING fts5 (
    talk, calls, content = '', tokenize = 'porter unicode61 remove_diacritics 2'
);
-- With FTS5's usual 1 MB of memory, a long history's words are merged many times over.
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000);
INSERT INTO turns (turns, rank) VALUES ('hashsize', 16000000)
"""
_SERIAL_BITS = 26
_HIGHEST_GENERATION = 2**29
# Ids arrive in no order, so with SQLite's usual 2 MB a long history's are written many times over.
_WORKING_KIB = 32_000
_BATCH = 1000

_WEIGHT = "CASE role WHEN 'title' THEN 2 WHEN 'user' THEN 1.6 WHEN 'assistant' THEN 1.3 ELSE 1 END"
_CANDIDATE = f"-(row >> {_SERIAL_BITS}), id, number, coalesce(session, id), row"
_TEXTS = "texts CROSS JOIN points ON n = point"
_MATCHING = f"""
SELECT -bm25(words) * {_WEIGHT}, {_CANDIDATE} FROM words CROSS JOIN {_TEXTS}
WHERE {{}} AND row = words.rowid AND words MATCH :expression ORDER BY words.rowid
"""
_EVERY = f"SELECT 0.0, {_CANDIDATE} FROM {_TEXTS} WHERE {{}} ORDER BY row"
_TURNS = f"""
SELECT rowid, -bm25(turns, {ranking.TALK_WEIGHT}, {ranking.CALL_WEIGHT}) FROM turns WHERE turns MATCH ?
"""
_PARENTS = "SELECT id FROM edges JOIN points ON n = parent WHERE child = ?"
_ANCESTORS = """
WITH RECURSIVE reached (n) AS (
    SELECT n FROM points WHERE id = ? UNION SELECT parent FROM edges JOIN reached ON child = n
)
INSERT OR IGNORE INTO temp.scope SELECT n FROM reached
"""
_CONDITIONS = {
    "role": "lower(:role) IN (role, stored_role)",
    "tool": "lower(tool) = lower(:tool)",
    "agent": "lower(agent) = lower(:agent)",
    "session": "session = :session",
    "file": "instr(files, '/' || :file || '/')",
    "git_branch": "git_branch = :git_branch",
    "since": "created >= :since",
    "until": "substr(created, 1, length(:until)) <= :until",
}
_TABLES = {"role": "texts", "tool": "texts", "agent": "points", "git_branch": "points"}

FIRST_OF_A_POINT = "row = (SELECT min(row) FROM texts WHERE row >= first)"
IN_NO_TURN = "turn IS NULL"


class Filters(NamedTuple):
    role: str | None = None
    tool: str | None = None
    agent: str | None = None
    session: str | None = None
    file: str | None = None
    git_branch: str | None = None
    since: str | None = None
    until: str | None = None
    """Like `since`, the start of a time in UTC, such as 2027-01-02. Both ends are included."""


class Reader(NamedTuple):
    """Give the index its Points."""

    point: Callable[[str], tuple[Point, Manifest]]
    parents: Callable[[str], Sequence[str]]
    """As far as they can be told, even of a damaged Point."""
    progress: Progress


def using_index(directory: Path, files: Files, reader: Reader, work: Callable[[SearchIndex], T]) -> T:
    # Waiting for another process to fill the index is quicker than filling one's own.
    database = Database(directory / "search.sqlite", _SCHEMA, files, patience=LOCK_PATIENCE)
    try:
        with closing(database):
            return database.run(lambda connection: work(SearchIndex(connection, reader)))
    except sqlite3.OperationalError as error:
        if "fts5" not in str(error):
            raise
        message = f"search needs FTS5, which this Python's SQLite lacks: {error}"
        raise PointError("unsupported", message, "install Point with another Python") from None


class SearchIndex:
    def __init__(self, connection: sqlite3.Connection, reader: Reader) -> None:
        self._connection, self._run = connection, connection.execute
        self._upkeep = _Upkeep(connection, reader)
        self._where = "1"
        self._given: dict[str, object] = {}
        self.damaged = self._upkeep.damaged

    def catch_up(self, tips: set[str], also: Collection[str]) -> None:
        """Hold the history of `tips`, and of the Points `also`, which they need not reach."""
        self._upkeep.catch_up(tips)
        if unknown := [id for id in also if not self._upkeep.number(id)]:
            self._upkeep.catch_up({*tips, *unknown})

    def restrict(self, filters: Filters, within: Collection[str] | None) -> None:
        """Limit later hits to those that pass the filters and are in the history of `within`."""
        self._given = {
            name: storable(value) for name, value in filters._asdict().items() if value is not None
        }
        conditions = [_CONDITIONS[name] for name in self._given]
        if within is not None and set(within) != read_tips(self._connection):
            self._run("CREATE TEMP TABLE IF NOT EXISTS scope (n INTEGER PRIMARY KEY)")
            self._run("DELETE FROM temp.scope")
            self._connection.executemany(_ANCESTORS, [(tip,) for tip in within])
            conditions.append("+point IN temp.scope")
        self._where = " AND ".join(conditions) or "1"

    def events(self, expression: str, condition: str = "1") -> Iterator[list[Candidate]]:
        """Yield the matching events in batches to be ranked, the newest batch first."""
        select = (_MATCHING if expression else _EVERY).format(f"{self._where} AND {condition}")
        batch: list[Candidate] = []
        for found in map(Candidate._make, self._run(select, {**self._given, "expression": expression})):
            if len(batch) >= _BATCH and found.generation != batch[-1].generation:
                yield batch
                batch = []
            batch.append(found)
        yield batch

    def scores(self, clauses: Sequence[Clause]) -> list[dict[int, float]]:
        """Score the turns, by row, for each clause."""
        (turns,) = self._run("SELECT count(*) FROM turns_docsize").fetchone()
        return [ranking.weigh(c, self._run(_TURNS, (c.expression,)).fetchall(), turns) for c in clauses]

    def turns(self, scores: Sequence[dict[int, float]]) -> Iterator[list[tuple[Candidate, bool]]]:
        """Yield the scored turns, each with whether it edited a file, in batches, the best batch first."""
        totals: dict[int, float] = defaultdict(float)
        for row, score in chain.from_iterable(each.items() for each in scores):
            totals[row] += score
        rows = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
        batch: list[tuple[Candidate, bool]] = []
        for start in range(0, len(rows), _BATCH):
            listed = ",".join(map(str, rows[start : start + _BATCH]))
            select = f"SELECT edited, {_CANDIDATE} FROM {_TEXTS} WHERE row IN ({listed}) AND {self._where}"
            for edited, *found in self._run(select, self._given):
                batch.append((Candidate(totals[found[-1]], *found), edited))
            if len(batch) >= _BATCH:
                yield batch
                batch = []
        yield batch

    def numbers(self, turn: Candidate, last: int) -> list[int]:
        """List the events in a turn's document. `last` is the number of its Point's last event."""
        select = "SELECT number FROM texts WHERE row BETWEEN ? AND ? AND turn = ?"
        return [n for (n,) in self._run(select, (turn.row, turn.row - turn.number + last, turn.number))]

    def sessions(self, prefix: str) -> list[str]:
        select = (
            "SELECT DISTINCT session FROM points WHERE instr(session, ?) = 1 AND typeof(session) = 'text'"
        )
        return [id for (id,) in self._run(select, (storable(prefix),))]

    def choices(self) -> dict[str, list[str]]:
        """List the values that exist, for each filter that names something that no Point has."""
        found = {}
        for name, table in _TABLES.items():
            exists = f"SELECT 1 FROM {table} WHERE {_CONDITIONS[name]}"
            if name in self._given and not self._run(exists, self._given).fetchone():
                known = f"SELECT {name} FROM {table} WHERE {name} > '' GROUP BY 1 ORDER BY count(*) DESC, 1"
                found[name] = [value for (value,) in self._run(known)]
        return found


class _Upkeep:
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
        before = read_tips(self._connection)
        with BulkWriter(self._connection) as writer:
            _Addition(self._connection, self._reader, writer).add(tips - before)
        self._remove_unreached(before - tips, tips)
        write_tips(self._connection, tips)

    def number(self, id: str) -> int | None:
        """Return the index's own name for a Point that it holds."""
        found = self._run("SELECT n FROM points WHERE id = ?", (id,)).fetchone()
        return found[0] if found else None

    def damaged(self) -> dict[str, str]:
        """Say what is wrong with each Point that could not be indexed."""
        return dict(self._run("SELECT id, damage FROM points WHERE damage IS NOT NULL ORDER BY id"))

    def _mended(self) -> bool:
        return any(map(self._is_sound, self.damaged()))

    def _is_sound(self, id: str) -> bool:
        try:
            self._reader.point(id)[0].events  # noqa: B018
        except PointError:
            return False
        return True

    def _remove_unreached(self, former_tips: set[str], tips: set[str]) -> None:
        """Remove each Point that is no tip and has no child left."""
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
        """Show a Point's texts to the index again, since one that keeps no text forgets only in this way."""
        try:
            point, manifest = self._reader.point(id)
            events = point.events
        except PointError as error:
            raise sqlite3.DatabaseError("an indexed Point has been pruned") from error
        texts, turns = ranking.split(point, events, changed_files(manifest, events))
        self._run_many(
            "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)",
            [(first + number, words) for number, words, *_ in texts],
        )
        self._run_many(
            "INSERT INTO turns (turns, rowid, talk, calls) VALUES ('delete', ?, ?, ?)",
            [(first + number, talk, calls) for number, talk, calls, _ in turns],
        )
        self._run("DELETE FROM texts WHERE row BETWEEN ? AND ?", (first, first + point.event_count))


class _Addition:
    """Walk the history that the index lacks, newest first, and write each Point as it is passed."""

    def __init__(self, connection: sqlite3.Connection, reader: Reader, writer: BulkWriter) -> None:
        self._run, self._reader, self._writer = connection.execute, reader, writer
        self._last_number: int = self._run("SELECT coalesce(max(n), 0) FROM points").fetchone()[0]
        (lowest_row,) = self._run("SELECT min(row) FROM texts").fetchone()
        self._newest_held = 0 if lowest_row is None else _HIGHEST_GENERATION - (lowest_row >> _SERIAL_BITS)
        # A damaged Point has no rows, so `_newest_held` does not count it.
        self._numbers: dict[str, int] = dict(self._run("SELECT id, n FROM points WHERE damage IS NOT NULL"))
        self._free_rows: dict[int, int] = {}
        self._queue: list[tuple[int, str, tuple[Point, Manifest] | PointError]] = []

    def add(self, tips: set[str]) -> None:
        for tip in sorted(tips):
            self._reach(tip)
        done = 0
        while self._queue:
            if done % 10 == 0:
                left = max(len(self._queue), -self._queue[0][0] - self._newest_held)
                self._reader.progress(f"Indexing: {done:,} of at least {done + left:,} Points")
            negated_generation, id, found = heappop(self._queue)
            n, done = self._numbers[id], done + 1
            try:
                if isinstance(found, PointError):
                    raise found
                self._write(*found, n, -negated_generation)
                parents: Sequence[str] = found[0].parents
            except PointError as error:
                self._writer.rows["points (n, id, damage)"].append((n, id, error.message))
                parents = self._reader.parents(id)
            for parent in dict.fromkeys(parents):
                self._writer.rows["edges"].append((n, self._reach(parent)))

    def _reach(self, id: str) -> int:
        """Return a Point's number in the index, and queue the Point if it is new to it."""
        if n := self._numbers.get(id):
            return n
        found: tuple[Point, Manifest] | PointError
        try:
            found = self._reader.point(id)
            generation = max(1, min(found[0].generation, _HIGHEST_GENERATION))
        except PointError as error:
            found, generation = error, 0
        if generation > self._newest_held or not (n := self._ask("SELECT n FROM points WHERE id = ?", id)):
            n = self._last_number = self._last_number + 1
            heappush(self._queue, (-generation, id, found))
        self._numbers[id] = n
        return n

    def _write(self, point: Point, manifest: Manifest, n: int, generation: int) -> None:
        events, source, rows = point.events, manifest["source"], self._writer.rows
        files = changed_files(manifest, events)
        texts, turns = ranking.split(point, events, files)
        first = self._free_rows.get(generation) or self._free_row(generation)
        self._free_rows[generation] = first + len(events) + 1
        facts = (
            manifest.get("created"),
            source.get("agent"),
            source.get("session"),
            manifest["git"].get("branch"),
        )
        listed = "".join([f"/{path}/\n" for path in files])
        edited = {turn[0] for turn in turns if turn[3]} if files else ()
        rows["points"].append((n, point.id, first, *facts, listed, None))
        stored, indexed, size = rows["texts"], rows["words (rowid, text)"], 0
        for number, words, role, stored_role, tool, turn in texts:
            stored.append((first + number, n, number, role, stored_role, tool, turn, int(number in edited)))
            indexed.append((first + number, words))
            size += len(words)
        rows["turns (rowid, talk, calls)"] += [(first + at, talk, calls) for at, talk, calls, _ in turns]
        self._writer.count(size)

    def _free_row(self, generation: int) -> int:
        """Find the first row of a generation that no text in the index has."""
        lowest = (_HIGHEST_GENERATION - generation) << _SERIAL_BITS
        if generation > self._newest_held:
            return lowest
        used = self._ask("SELECT max(row) FROM texts WHERE row < ?", lowest + (1 << _SERIAL_BITS))
        return max(lowest, used + 1)

    def _ask(self, select: str, value: object) -> int:
        """Return the number that a query gives, or 0."""
        self._writer.wait()
        (found,) = self._run(select, (value,)).fetchone() or (0,)
        return found or 0
