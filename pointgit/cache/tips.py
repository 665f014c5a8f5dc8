"""The table in which an index notes whose history it holds."""

from __future__ import annotations

import sqlite3

TIPS_TABLE = "CREATE TABLE IF NOT EXISTS tips (id TEXT PRIMARY KEY) WITHOUT ROWID"


def read_tips(connection: sqlite3.Connection) -> set[str]:
    return {id for (id,) in connection.execute("SELECT id FROM tips")}


def write_tips(connection: sqlite3.Connection, tips: set[str]) -> None:
    connection.execute("DELETE FROM tips")
    connection.executemany("INSERT INTO tips VALUES (?)", [(tip,) for tip in tips])
