"""Checking a cache file without changing it."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path


def is_corrupt(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as connection:
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        return "locked" not in str(error)
