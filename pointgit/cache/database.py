"""Open SQLite files that may be missing, corrupt, locked or unwritable without changing any answer."""

from __future__ import annotations

import sqlite3
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TypeVar

from pointgit.git.files import Files

T = TypeVar("T")
_Rows = dict[str, list[Sequence[object]]]

TIPS_TABLE = "CREATE TABLE IF NOT EXISTS tips (id TEXT PRIMARY KEY) WITHOUT ROWID"
"""The Points whose history an index holds."""

_PATIENCE_SECONDS = 5.0
_MAX_VALUES = 32_766 if sqlite3.sqlite_version_info >= (3, 32) else 999
# A prepared bulk insert takes megabytes, so few are kept.
_CACHED_STATEMENTS = 12
_BULK_CHARACTERS = 3_000_000
_ROW_CHARACTERS = 50
"""What a row counts for, beside its text."""


class Database:
    """Hold one cache file, which is made anew whenever its schema's text changes."""

    def __init__(self, path: Path, schema: str, files: Files, patience: float = _PATIENCE_SECONDS) -> None:
        self.path = path
        self._schema = schema
        self._files = files
        self._patience = patience
        self._connection: sqlite3.Connection | None = None
        self._in_memory = self._copying = False
        self._lock = threading.RLock()

    def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as a transaction. It must fill in whatever it needs and finds absent.

        If the file fails, `work` runs again on a new one, or on a copy in memory of one that cannot be
        written, and last on an empty database in memory.
        `work` reports rows that make no sense by raising `sqlite3.DatabaseError`.
        """
        with self._lock:
            for _ in range(2):
                try:
                    return self._run(work)
                except (sqlite3.DatabaseError, OSError) as error:
                    self.close()
                    # A file that another process is using is sound, and stays.
                    self._in_memory = "locked" in str(error) or not self._remove()
                    self._copying = self._in_memory and "readonly" in str(error)
            self._in_memory, self._copying = True, False
            return self._run(work)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        connection = self._connection or self._connect()
        with connection:
            return work(connection)

    def _connect(self) -> sqlite3.Connection:
        if not self._in_memory and not self.path.exists():
            self._files.open(self.path).close()
        target = ":memory:" if self._in_memory else self.path
        self._connection = connection = sqlite3.connect(
            target, timeout=self._patience, check_same_thread=False, cached_statements=_CACHED_STATEMENTS
        )
        if self._copying:
            with closing(sqlite3.connect(self.path, timeout=self._patience)) as file:
                file.backup(connection)
        connection.execute("PRAGMA synchronous = OFF")
        wanted = zlib.crc32(self._schema.encode()) >> 1
        found = connection.execute("PRAGMA user_version").fetchone()[0]
        if found == 0:
            connection.executescript(
                f"BEGIN IMMEDIATE; {self._schema}; PRAGMA user_version = {wanted}; COMMIT"
            )
        elif found != wanted:
            raise sqlite3.DatabaseError("the schema is another version's")
        return connection

    def _remove(self) -> bool:
        """Delete the file, and tell whether that worked."""
        try:
            self.path.unlink(missing_ok=True)
            self.path.with_name(self.path.name + "-journal").unlink(missing_ok=True)
        except OSError:
            return False
        return True


class BulkWriter:
    """Insert many rows on another thread, while the caller makes more. Call `wait` to use the connection.

    SQLite frees the interpreter while a statement runs, so each statement takes as many rows as it can.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.rows: _Rows = defaultdict(list)
        """By table, with its columns if they are not all. Add to it, then call `count`."""
        self._size = 0
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def count(self, sizes: Sequence[int]) -> None:
        """Count the characters of each text that was added, and hand the rows over once there are enough."""
        self._size += sum(sizes) + _ROW_CHARACTERS * len(sizes)
        if self._size > _BULK_CHARACTERS:
            self.wait()
            self._thread = threading.Thread(target=self._insert_all, args=(self.rows,))
            self._thread.start()
            self.rows, self._size = defaultdict(list), 0

    def wait(self) -> None:
        """Return once the rows that were handed over are in, or raise what went wrong with them."""
        if self._thread:
            self._thread.join()
        if self._failure:
            raise self._failure

    def __enter__(self) -> BulkWriter:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.wait()
        if not error_type:
            self._insert_all(self.rows)
            self.wait()

    def _insert_all(self, tables: _Rows) -> None:
        try:
            for table, rows in tables.items():
                if rows:
                    self._insert(table, rows)
        except Exception as error:  # noqa: BLE001 (`wait` raises it, on the caller's thread)
            self._failure = error

    def _insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        marks, most = f"({','.join('?' * len(rows[0]))})", _MAX_VALUES // len(rows[0])
        for start in range(0, len(rows), most):
            some = rows[start : start + most]
            insert, values = f"INSERT INTO {table} VALUES {','.join([marks] * len(some))}", [*chain(*some)]
            try:
                self._connection.execute(insert, values)
            except (UnicodeError, OverflowError, sqlite3.InterfaceError, sqlite3.ProgrammingError):
                self._connection.execute(insert, list(map(storable, values)))  # nothing had been written


def storable(value: object) -> str | int | None:
    """Make text of what SQLite refuses: lists, objects, huge numbers and lone surrogates."""
    if value is None or (isinstance(value, int) and value.bit_length() < 64):
        return value
    return str(value).encode("utf-8", "backslashreplace").decode()


def read_tips(connection: sqlite3.Connection) -> set[str]:
    return {id for (id,) in connection.execute("SELECT id FROM tips")}


def write_tips(connection: sqlite3.Connection, tips: set[str]) -> None:
    connection.execute("DELETE FROM tips")
    connection.executemany("INSERT INTO tips VALUES (?)", [(tip,) for tip in tips])


def is_corrupt(path: Path) -> bool:
    """Check a cache file without changing it."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        return "locked" not in str(error)
