"""Keep a full-text index of exactly the Points that the refs reach, and ask it. It holds none of their text.

`words` has each event as written, for exact searches. `talk` and `calls` have each turn, stemmed, for
sentences. `texts` says whose each row is, and `edges` links each Point to its parents.

A text's row id is made of its Point's generation, the highest first, and a serial number. So the newest
matches can be read without the rest, and their order does not depend on when the index was built. It is also
the order of a walk, which FTS5 needs: it writes out what it holds in memory whenever a row id goes down.
A turn has its first text's row id.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from heapq import heappop, heappush
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

from pointgit.cache.database import TIPS_TABLE, BulkWriter, Database, read_tips, storable, write_tips
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model.dag import Point
from pointgit.model.errors import PointError, Progress
from pointgit.model.recall import ranking
from pointgit.model.recall.ranking import Candidate, Clause, Split, split_points

T = TypeVar("T")

_FULL_TEXT = """
CREATE VIRTUAL TABLE IF NOT EXISTS {0} USING fts5 (
    text, content = '', tokenize = '{1}unicode61 remove_diacritics 2'
);
-- With FTS5's usual settings, a long history's words are merged many times over.
INSERT INTO {0} ({0}, rank) VALUES ('hashsize', 16000000), ('automerge', 16), ('crisismerge', 32)
"""
_SCHEMA = f"""
-- Change this number when the indexed text of a Point would change: 7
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
{_FULL_TEXT.format("words", "")};
{_FULL_TEXT.format("talk", "porter ")};
{_FULL_TEXT.format("calls", "porter ")}
"""
_SERIAL_BITS = 26
_HIGHEST_GENERATION = 2**29
# Ids arrive in no order, so with SQLite's usual 2 MB a long history's are written many times over.
_WORKING_KIB = 32_000
_TEXTS_A_GROUP = 2000
_MANY_MATCHES = 1000
_POINTS_WORTH_WORKERS = 2000
_EVENTS_A_BATCH, _TURNS_A_BATCH = 1000, 300
# A batch of turns grows until it has a page of Sessions, so that one long Session cannot hide the others.
_SESSIONS_A_BATCH, _MOST_TURNS_A_BATCH = 20, 3000

_WEIGHT = "CASE role WHEN 'title' THEN 2 WHEN 'user' THEN 1.6 WHEN 'assistant' THEN 1.3 ELSE 1 END"
_CANDIDATE = f"-(row >> {_SERIAL_BITS}), id, number, coalesce(session, id), row"
_TEXTS = "texts CROSS JOIN points ON n = point"
_MATCHING = f"""
SELECT -bm25(words) * {_WEIGHT}, {_CANDIDATE} FROM words CROSS JOIN {_TEXTS}
WHERE {{}} AND row = words.rowid AND words MATCH :expression ORDER BY words.rowid
"""
_EVERY = f"SELECT 0.0, {_CANDIDATE} FROM {_TEXTS} WHERE {{}} ORDER BY row"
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
_TABLES_WITH_CHOICES = {"role": "texts", "tool": "texts", "agent": "points", "git_branch": "points"}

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


SplitGroup = tuple[list[Point], list[Split | str] | None]
"""Some Points, and what `split_points` makes of them, or None if that is still to be done."""


class Reader(NamedTuple):
    """Give the index its Points."""

    point: Callable[[str], Point]
    parents: Callable[[str], Sequence[str]]
    """As far as they can be told, even of a damaged Point."""
    progress: Progress
    split_in_workers: Callable[[Iterable[list[Point]]], Generator[SplitGroup, None, None]] | None
    """Runs `split_points` on each group in other processes, if there may be any."""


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
    """Propose events and turns for a query. The caller checks them against the Points."""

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
            if len(batch) >= _EVENTS_A_BATCH and found.generation != batch[-1].generation:
                yield batch
                batch = []
            batch.append(found)
        yield batch

    def scores(self, clauses: Sequence[Clause]) -> list[dict[int, float]]:
        """Score the turns, by row, for each clause."""
        tables = ranking.DOCUMENT_WEIGHTS
        sizes = {table: self._run(f"SELECT count(*) FROM {table}_docsize").fetchone()[0] for table in tables}

        def matches(clause: Clause) -> dict[str, dict[int, float]]:
            return {table: self._bm25(table, clause.expression, size) for table, size in sizes.items()}

        return [ranking.weigh(clause, matches(clause), sizes) for clause in clauses]

    def _bm25(self, table: str, expression: str, size: int) -> dict[int, float]:
        """Score the rows that match, in a table of that size."""
        source, given = f"FROM {table} WHERE {table} MATCH ?", (expression,)
        # How often a row has a word that most have says little, and working it out would be most of a search.
        beyond_half = f"SELECT 1 {source} LIMIT 1 OFFSET {max(size // 2, _MANY_MATCHES)}"
        is_common = " " not in expression and self._run(beyond_half, given).fetchone()
        score = ranking.LEAST_RARITY if is_common else f"-bm25({table}, {ranking.COUNT_WEIGHT})"
        return dict(self._run(f"SELECT rowid, {score} {source}", given))

    def turns(self, scores: Sequence[dict[int, float]]) -> Iterator[list[tuple[Candidate, bool]]]:
        """Yield the scored turns, each with whether it edited a file, in batches, the best batch first."""
        totals: dict[int, float] = defaultdict(float)
        for row, score in chain.from_iterable(each.items() for each in scores):
            totals[row] += score
        rows = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
        batch: list[tuple[Candidate, bool]] = []
        for start in range(0, len(rows), _TURNS_A_BATCH):
            listed = ",".join(map(str, rows[start : start + _TURNS_A_BATCH]))
            select = f"SELECT edited, {_CANDIDATE} FROM {_TEXTS} WHERE row IN ({listed}) AND {self._where}"
            for edited, *found in self._run(select, self._given):
                batch.append((Candidate(totals[found[-1]], *found), edited))
            is_varied = len({turn.session for turn, _ in batch}) >= _SESSIONS_A_BATCH
            if len(batch) >= (_TURNS_A_BATCH if is_varied else _MOST_TURNS_A_BATCH):
                yield batch
                batch = []
        yield batch

    def numbers(self, turn: Candidate, last: int) -> list[int]:
        """List the events in a turn's document. `last` is the number of its Point's last event."""
        select = "SELECT number FROM texts WHERE row BETWEEN ? AND ? AND turn = ?"
        return [n for (n,) in self._run(select, (turn.row, turn.row - turn.number + last, turn.number))]

    def sessions(self, prefix: str) -> list[str]:
        """List the Session ids that start with a prefix."""
        select = (
            "SELECT DISTINCT session FROM points WHERE instr(session, ?) = 1 AND typeof(session) = 'text'"
        )
        return [id for (id,) in self._run(select, (storable(prefix),))]

    def choices(self) -> dict[str, list[str]]:
        """List the values that exist, for each filter that names something that no Point has."""
        found = {}
        for name, table in _TABLES_WITH_CHOICES.items():
            exists = f"SELECT 1 FROM {table} WHERE {_CONDITIONS[name]}"
            if name in self._given and not self._run(exists, self._given).fetchone():
                known = f"SELECT {name} FROM {table} WHERE {name} > '' GROUP BY 1 ORDER BY count(*) DESC, 1"
                found[name] = [value for (value,) in self._run(known)]
        return found


class _Upkeep:
    """Add and remove Points as the refs move."""

    def __init__(self, connection: sqlite3.Connection, reader: Reader) -> None:
        self._connection = connection
        self._run = connection.execute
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
        """Tell whether a Point that was indexed as damaged can now be read, as after a fetch."""
        return any(map(self._is_sound, self.damaged()))

    def _is_sound(self, id: str) -> bool:
        try:
            self._reader.point(id).events  # noqa: B018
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
        """Remove a Point's rows. FTS5 keeps no copy of a text, so it must be given the text to delete it."""
        try:
            point = self._reader.point(id)
        except PointError as error:
            raise sqlite3.DatabaseError("an indexed Point has been pruned") from error
        if isinstance(split := split_points([point])[0], str):
            raise sqlite3.DatabaseError("an indexed Point's events have been pruned")
        for table, documents in _documents(first, split):
            delete = f"INSERT INTO {table} ({table}, rowid, text) VALUES ('delete', ?, ?)"
            self._connection.executemany(delete, documents)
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
        self._done = 0
        self._free_rows: dict[int, int] = {}
        self._queue: list[tuple[int, str, Point | PointError]] = []

    def add(self, tips: set[str]) -> None:
        for tip in sorted(tips):
            self._reach(tip)
        if (share := self._reader.split_in_workers) and self._left() >= _POINTS_WORTH_WORKERS:
            with closing(share(self._groups())) as groups:
                for points, splits in groups:
                    self._write(points, splits or split_points(points))
        for points in self._groups():
            self._write(points, split_points(points))

    def _left(self) -> int:
        """Count the Points that are sure to be left: each generation that the index lacks has one."""
        return max(len(self._queue), -self._queue[0][0] - self._newest_held) if self._queue else 0

    def _groups(self) -> Iterator[list[Point]]:
        """Take the Points from the queue, and put their parents in it."""
        while self._queue:
            total = self._done + self._left()
            self._reader.progress(f"Indexing: {self._done:,} of at least {total:,} Points")
            group, texts = [], 0
            while self._queue and texts < _TEXTS_A_GROUP:
                _, id, found = heappop(self._queue)
                if isinstance(found, PointError):
                    self._write_damage(id, found.message)
                    parents = self._reader.parents(id)
                else:
                    group.append(found)
                    parents, texts = found.parents, texts + 1 + abs(found.event_count)
                for parent in dict.fromkeys(parents):
                    self._writer.rows["edges"].append((self._numbers[id], self._reach(parent)))
                self._done += 1
            yield group

    def _reach(self, id: str) -> int:
        """Return a Point's number in the index, and queue the Point if it is new to it."""
        if n := self._numbers.get(id):
            return n
        found: Point | PointError
        try:
            generation = _generation(found := self._reader.point(id))
        except PointError as error:
            found, generation = error, 0
        if generation > self._newest_held or not (n := self._ask("SELECT n FROM points WHERE id = ?", id)):
            n = self._last_number = self._last_number + 1
            heappush(self._queue, (-generation, id, found))
        self._numbers[id] = n
        return n

    def _write(self, points: Sequence[Point], splits: Sequence[Split | str]) -> None:
        rows, sizes = self._writer.rows, []
        for point, split in zip(points, splits, strict=True):
            if isinstance(split, str):
                self._write_damage(point.id, split)
                continue
            n, first = self._numbers[point.id], self._take_rows(point)
            edited = {number for number, _, _, has_edits in split.turns if has_edits}
            rows["points"].append((n, point.id, first, *split.facts, None))
            rows["texts"] += [
                (first + number, n, number, role, stored_role, tool, turn, 1 if number in edited else 0)
                for number, _, role, stored_role, tool, turn in split.texts
            ]
            for table, documents in _documents(first, split):
                rows[table + " (rowid, text)"] += documents
            sizes += [len(text[1]) for text in split.texts]
        self._writer.count(sizes)

    def _write_damage(self, id: str, message: str) -> None:
        self._writer.rows["points (n, id, damage)"].append((self._numbers[id], id, message))

    def _take_rows(self, point: Point) -> int:
        """Reserve a row for a Point's message and each of its events, and return the first."""
        generation = _generation(point)
        if not (first := self._free_rows.get(generation)):
            first = (_HIGHEST_GENERATION - generation) << _SERIAL_BITS
            if generation <= self._newest_held:
                used = self._ask("SELECT max(row) FROM texts WHERE row < ?", first + (1 << _SERIAL_BITS))
                first = max(first, used + 1)
        self._free_rows[generation] = first + point.event_count + 1
        return first

    def _ask(self, select: str, value: object) -> int:
        """Return the number that a query gives, or 0."""
        self._writer.wait()
        (found,) = self._run(select, (value,)).fetchone() or (0,)
        return found or 0


def _generation(point: Point) -> int:
    """Return a generation that fits a row id. A Point that plain git has fetched may claim any."""
    return max(1, min(point.generation, _HIGHEST_GENERATION))


def _documents(first: int, split: Split) -> list[tuple[str, list[tuple[int, str]]]]:
    """Return each full-text table with its rows for a Point, whose texts start at row `first`."""
    return [
        ("words", [(first + text[0], text[1]) for text in split.texts]),
        ("talk", [(first + number, talk) for number, talk, _, _ in split.turns if talk]),
        ("calls", [(first + number, calls) for number, _, calls, _ in split.turns if calls]),
    ]
