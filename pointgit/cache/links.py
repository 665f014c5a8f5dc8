"""Index what leads from code to Points: Commit Points, edits, and calls that made a commit.

A Point is read once, when a ref first reaches it. Text is kept only as fingerprints.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from posixpath import basename
from typing import Any, TypeVar
from zlib import crc32

from pointgit.cache.database import TIPS_TABLE, Database, read_tips, write_tips
from pointgit.git.files import LOCK_PATIENCE, Files
from pointgit.model import dag
from pointgit.model.dag import Manifest, Point
from pointgit.model.errors import PointError, Progress
from pointgit.model.events import Event
from pointgit.model.links import rewrites
from pointgit.model.links.actions import Action, Place, read_actions, session_of
from pointgit.model.links.shell import ANY_FILE, CommitCall
from pointgit.store.points import Points

T = TypeVar("T")

_SCHEMA = f"""
-- Change this number when what is read from a Point would change: 6
{TIPS_TABLE};
CREATE TABLE IF NOT EXISTS damaged (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS points (n INTEGER PRIMARY KEY, id TEXT UNIQUE, session, generation, start);
CREATE INDEX IF NOT EXISTS by_session ON points (session);
CREATE TABLE IF NOT EXISTS filed (key BLOB, point INTEGER, PRIMARY KEY (key, point)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS edits (
    row INTEGER PRIMARY KEY, point INTEGER, number, time, name, kind, path, precedes, lines
);
CREATE INDEX IF NOT EXISTS by_name ON edits (name);
CREATE INDEX IF NOT EXISTS by_point ON edits (point, kind);
CREATE TABLE IF NOT EXISTS samples (line INTEGER, edit INTEGER, PRIMARY KEY (line, edit)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS calls (point INTEGER, number, time, result, began, ended, ids, text, direct);
CREATE INDEX IF NOT EXISTS calls_by_point ON calls (point);
CREATE INDEX IF NOT EXISTS calls_by_time ON calls (began)
"""
_PLACE = "time, generation, number, id, session"
_JOINED = "edits JOIN points ON n = point"
_EDITS = f"SELECT {_PLACE}, kind, path, precedes, lines FROM {_JOINED} WHERE {{}} ORDER BY row"
_CALLS = (
    f"SELECT {_PLACE}, result, began, ended, ids, text, direct FROM calls JOIN points ON n = point WHERE "
)
_KEYS_A_QUERY = 900
_PROGRESS_STEP = 10
# Ids and keys arrive in no order, so with SQLite's usual 2 MB a long history's are written many times over.
_WORKING_KIB = 32_000
# An edit is also filed under its longest lines, to be found after its file was renamed.
_SAMPLES, _SAMPLE_WEIGHT = 6, 5
_LONGEST_CALL = 3600
# A file is read shortly before it is written anew, if not in the same turn.
_POINTS_LOOKED_BACK = 3


def using_link_index(points: Points, files: Files, work: Callable[[LinkIndex], T]) -> T:
    """Run `work` on the index. It runs again if the file proves to be damaged."""
    with closing(Database(points.cache_dir / "links.sqlite", _SCHEMA, files, LOCK_PATIENCE)) as database:
        return database.run(lambda connection: work(LinkIndex(connection, points)))


class LinkIndex:
    """Answer questions after one `catch_up`. Answers are remembered, so do not change them."""

    def __init__(self, connection: sqlite3.Connection, points: Points) -> None:
        # `load` would keep all of a long history in memory, where indexing needs each Point once.
        self._connection, self._load, self._read = connection, points.load, points.read_with_manifest
        self._run, self._run_many = connection.execute, connection.executemany
        self._edits, self._calls = cache(self._read_edits), cache(self._read_calls)
        self.first_edit_time = cache(self._first_edit_time)

    def catch_up(self, tips: set[str], progress: Progress | None) -> list[str]:
        """Hold exactly the history of `tips`. Return what is wrong with any of it that was left out."""
        if read_tips(self._connection) == tips and not self._damaged():
            return []
        self._run(f"PRAGMA cache_size = -{_WORKING_KIB}")
        self._run("BEGIN IMMEDIATE")
        done, damaged = read_tips(self._connection), self._damaged()
        if damaged and done - tips:
            self._forget(None)  # What lies behind damage cannot be told from what was deleted.
            done, damaged = set(), []
        reached, damage = self._add_history([*(tips - done), *damaged], progress)
        if gone := done - tips - reached:
            if not all(dag.is_readable(self._load, tip) for tip in gone):
                raise sqlite3.DatabaseError("an indexed Point has been pruned")
            self._forget([point.id for point in dag.newest_first(self._load, gone, without=tips)])
        self._run("DELETE FROM damaged")
        self._run_many("INSERT INTO damaged VALUES (?)", [(id,) for id in damage])
        write_tips(self._connection, tips)
        self._connection.commit()
        return list(damage.values())

    def commit_points(self, keys: Iterable[str]) -> Iterator[rewrites.Candidate]:
        """Yield the Commit Points that are filed under any of the keys."""
        select = "SELECT id FROM filed JOIN points ON n = point WHERE key IN ({})"
        ids = sorted({id for (id,) in self._among(select, map(_stored, keys))})
        readable = (self._load(id) for id in ids if dag.is_readable(self._load, id))
        return filter(None, map(rewrites.candidate, readable))

    def has_commit_points(self) -> bool:
        select = "SELECT 1 FROM filed WHERE key BETWEEN ? AND ? LIMIT 1"
        return bool(self._run(select, (b"commit ", b"commit~")).fetchone())

    def first_time(self, points: Iterable[str]) -> float | None:
        """Return the time of the first event in any of these Points."""
        starts = self._among("SELECT min(start) FROM points WHERE id IN ({})", points)
        return min((start for (start,) in starts if start is not None), default=None)

    def _first_edit_time(self) -> float | None:
        """Return the time before which no commit can have been made by an edit. None if there are none."""
        if not self._run("SELECT 1 FROM edits LIMIT 1").fetchone():
            return None
        (time,) = self._run("SELECT min(start) FROM points").fetchone()
        return float(time)

    def edits_named(self, name: str) -> list[Action]:
        """Return the edits of files with this name, in any directory."""
        return self._edits("name = ?", _stored(name))

    def edits_in(self, point: str) -> list[Action]:
        return self._edits("id = ?", point)

    def undoings(self, session: str) -> list[Action]:
        """Return the calls by which a Session deleted files, or discarded their changes."""
        return self._edits("session = ? AND kind IN ('delete', 'discard')", _stored(session))

    def files_with(self, lines: Iterable[str]) -> set[tuple[str, str]]:
        """Return the Session and path of edits that are filed under any of these lines."""
        select = f"SELECT session, path FROM {_JOINED} JOIN samples ON row = edit WHERE line IN ({{}})"
        keys = {_sample(line) for line in lines if len(line) >= _SAMPLE_WEIGHT}
        return {(_text(session), _text(path)) for session, path in self._among(select, keys)}

    def commits_of(self, session: str) -> list[Place]:
        """Return the places at which a Session committed, oldest first."""
        return sorted(
            place for place, _ in self._calls("session = ? AND (direct OR ids = '')", _stored(session))
        )

    def calls_for(self, commit: str, author_time: int) -> list[tuple[Place, CommitCall]]:
        """Return the calls that printed a commit's id, or may have been running when it was authored."""
        printed = "point IN (SELECT point FROM filed WHERE key = ?)"
        times = author_time - _LONGEST_CALL, author_time + 1
        return [*self._calls(printed, _printed(commit)), *self._calls("began BETWEEN ? AND ?", *times)]

    def calls_in(self, point: str) -> list[tuple[Place, CommitCall]]:
        return self._calls("id = ?", point)

    def points_of(self, session: str) -> list[tuple[float, str]]:
        """Return the time of the first event and the id of each of a Session's Points, parents first."""
        select = "SELECT start, id FROM points WHERE session = ? ORDER BY generation, id"
        return self._run(select, (_stored(session),)).fetchall()

    def _damaged(self) -> list[str]:
        return [id for (id,) in self._run("SELECT id FROM damaged")]

    def _add_history(self, pending: list[str], progress: Progress | None) -> tuple[set[str], dict[str, str]]:
        """Add Points and their ancestors, back to those that are held. Return all ids met, and the damage."""
        reached, damage = set(), {}
        while pending:
            if (id := pending.pop()) in reached:
                continue
            reached.add(id)
            if self._run("SELECT 1 FROM points WHERE id = ?", (id,)).fetchone():
                continue
            try:
                point, manifest = self._read(id)
                pending += point.parents
                self._add(point, manifest)
            except PointError as error:
                damage[id] = error.message
            if progress and len(reached) % _PROGRESS_STEP == 0:
                progress(f"Indexing: {len(reached):,} Points")
        return reached, damage

    def _add(self, point: Point, manifest: Manifest) -> None:
        start, session, edits, commits = read_actions(point, lambda: self._events_before(point), manifest)
        row = point.id, _stored(session), point.generation, start
        n = self._run("INSERT INTO points VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
        found = rewrites.candidate(point) if manifest["git"].get("commit") else None
        keys = [*map(_stored, rewrites.keys(found.commit, found.change))] if found else []
        for place, call in commits:
            keys += map(_printed, call.ids)
            facts = call.result, call.start, call.end, " ".join(call.ids), call.text, call.is_direct
            values = n, place.number, place.time, *facts
            self._run("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        if keys:
            self._run_many("INSERT OR IGNORE INTO filed VALUES (?, ?)", [(key, n) for key in keys])
        for edit in edits:
            self._add_edit(n, edit)

    def _add_edit(self, point: int | None, edit: Action) -> None:
        parts = edit.before, edit.after, edit.written, edit.removed
        lines = "\t".join("".join(f"{line}\n" for line in part) for part in parts)
        name = ANY_FILE if ANY_FILE in edit.path else basename(edit.path)
        about = _stored(name), edit.kind, _stored(edit.path), _stored(edit.precedes or "")
        values = point, edit.place.number, edit.place.time, *about, lines
        row = self._run("INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid
        if edit.kind != "script":
            longest = sorted(dict.fromkeys(edit.written), key=len)[-_SAMPLES:]
            samples = [(_sample(line), row) for line in longest if len(line) >= _SAMPLE_WEIGHT]
            self._run_many("INSERT OR IGNORE INTO samples VALUES (?, ?)", samples)

    def _events_before(self, point: Point) -> list[Event]:
        """Return the Session's events in the last few Points before this one."""
        events: list[Event] = []
        for each in islice(dag.readable_history(self._load, point.parents), _POINTS_LOOKED_BACK):
            if session_of(each) == session_of(point):
                events[:0] = each.events
        return events

    def _forget(self, ids: Sequence[str] | None) -> None:
        """Take out these Points, or with None all of them."""
        if ids is None:
            self._run("DELETE FROM points")
        elif not ids:
            return
        self._run_many("DELETE FROM points WHERE id = ?", [(id,) for id in ids or ()])
        for table in ("filed", "edits", "calls"):
            self._run(f"DELETE FROM {table} WHERE point NOT IN (SELECT n FROM points)")
        self._run("DELETE FROM samples WHERE edit NOT IN (SELECT row FROM edits)")

    def _read_edits(self, condition: str, *values: object) -> list[Action]:
        edits = []
        for *place, session, kind, path, precedes, lines in self._run(_EDITS.format(condition), values):
            before, after, written, removed = (part.split("\n")[:-1] for part in lines.split("\t"))
            where = Place._make([*place, _text(session)])
            edits.append(Action(where, kind, _text(path), before, after, written, removed, _text(precedes)))
        return sorted(edits, key=lambda edit: edit.place)

    def _read_calls(self, condition: str, *values: object) -> list[tuple[Place, CommitCall]]:
        calls = []
        for *place, session, result, began, ended, ids, text, direct in self._run(_CALLS + condition, values):
            where = Place._make([*place, _text(session)])
            calls.append((where, CommitCall(where.number, result, began, ended, ids.split(), text, direct)))
        return calls

    def _among(self, select: str, keys: Iterable[object]) -> Iterator[Any]:
        """Run a query whose `{}` takes a list of keys, however many there are."""
        remaining = iter(keys)
        while some := list(islice(remaining, _KEYS_A_QUERY)):
            yield from self._run(select.format(",".join("?" * len(some))), some)


def _printed(commit: str) -> bytes:
    """Return the key of a call that printed a commit's id. Git may cut one to four digits."""
    return f"printed {commit[:4]}".encode()


def _sample(line: str) -> int:
    return crc32(line.encode())


def _stored(text: str) -> bytes:
    """Encode text for SQLite, which takes no lone surrogate."""
    return text.encode("utf-8", "surrogatepass")


def _text(stored: bytes) -> str:
    return stored.decode("utf-8", "surrogatepass")
