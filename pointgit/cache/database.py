"""An SQLite file that may be missing, corrupt, locked or unwritable without changing any answer.

The table in which an index notes whose history it holds.

Checking a cache file without changing it.
"""

from __future__ import annotations

import sqlite3
import threading
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from pointgit.git.files import Files

T = TypeVar("T")

_PATIENCE_SECONDS = 5.0


class Database:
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
            target, timeout=self._patience, check_same_thread=False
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
        try:
            self.path.unlink(missing_ok=True)
            self.path.with_name(self.path.name + "-journal").unlink(missing_ok=True)
        except OSError:
            return False
        return True


TIPS_TABLE = "CREATE TABLE IF NOT EXISTS tips (id TEXT PRIMARY KEY) WITHOUT ROWID"


def read_tips(connection: sqlite3.Connection) -> set[str]:
    return {id for (id,) in connection.execute("SELECT id FROM tips")}


def write_tips(connection: sqlite3.Connection, tips: set[str]) -> None:
    connection.execute("DELETE FROM tips")
    connection.executemany("INSERT INTO tips VALUES (?)", [(tip,) for tip in tips])


def is_corrupt(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        return "locked" not in str(error)
