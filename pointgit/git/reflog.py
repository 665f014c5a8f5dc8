"""Read what HEAD's reflog has gained since an earlier moment."""

import os
import time
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from pointgit.git.repository import GitRepository

if TYPE_CHECKING:
    from pointgit.git.reftable import LogEntry

# Enough of the last line to tell it from any other: it starts with the old and the new id.
_MARK_BYTES = 512
_LATEST_BYTES, _LATEST_ENTRIES = 2**16, 400


class ReflogEntry(NamedTuple):
    old: str | None
    """None when HEAD was unborn."""
    new: str
    time: int
    message: str


def position(git: GitRepository) -> str | None:
    """Return a token for the present end of HEAD's reflog, or None if there is no reflog.

    `git gc` drops entries from a file, so besides the size the token holds the last line and the time.
    """
    if (log := _in_tables(git.git_dir)) is not None:
        return next((f"{entry.update} 0 " for entry in log), None)
    try:
        with _path(git).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            mark = _before(file, size, _MARK_BYTES)
    except FileNotFoundError:
        return None
    last_line = mark[mark.rfind(b"\n", 0, -1) + 1 :]
    return f"{size} {int(time.time())} {last_line.hex()}"


def entries_since(git: GitRepository, position: str | None) -> list[ReflogEntry]:
    """Return the entries after a position, oldest first. None stands for a time with no reflog."""
    size, taken, last_line = (position or "0 0 ").split(" ")
    end, mark = int(size), bytes.fromhex(last_line)
    if (logged := _in_tables(git.git_dir)) is not None:
        return _oldest_first(takewhile(lambda entry: entry.update > end, logged))
    try:
        with _path(git).open("rb") as file:
            if _before(file, end, len(mark)) == mark:
                return _parse(file.read())
            file.seek(0)
            log = file.read()
    except FileNotFoundError:
        return []
    moved = log.rfind(mark, 0, end)  # a rewrite only takes entries away
    if moved >= 0:
        return _parse(log[moved + len(mark) :])
    return [entry for entry in _parse(log) if entry.time >= int(taken)]


def latest(git_dir: Path) -> list[ReflogEntry]:
    """Return the last few hundred entries of one worktree's HEAD, oldest first."""
    if (log := _in_tables(git_dir)) is not None:
        return _oldest_first(islice(log, _LATEST_ENTRIES))
    try:
        with (git_dir / "logs" / "HEAD").open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            tail = _before(file, size, _LATEST_BYTES)
    except FileNotFoundError:
        return []
    return _parse(tail if size == len(tail) else tail.partition(b"\n")[2])


def _in_tables(git_dir: Path) -> Iterator["LogEntry"] | None:
    """Return HEAD's log, newest first, if the repository keeps it in reftables."""
    if not (git_dir / "reftable" / "tables.list").exists():
        return None
    from pointgit.git.reftable_refs import Stack

    return Stack(git_dir).log(b"HEAD")


def _oldest_first(log: Iterable["LogEntry"]) -> list[ReflogEntry]:
    return [
        ReflogEntry(old if old.strip("0") else None, new, time, message.decode("utf-8", "replace"))
        for _, old, new, time, message in reversed(list(log))
        if new.strip("0")
    ]


def _path(git: GitRepository) -> Path:
    return git.git_dir / "logs" / "HEAD"


def _before(file: BinaryIO, end: int, length: int) -> bytes:
    return file.read(end - file.seek(max(end - length, 0)))


def _parse(log: bytes) -> list[ReflogEntry]:
    entries = []
    for line in log.decode("utf-8", "replace").split("\n")[:-1]:
        head, _, message = line.partition("\t")
        fields = head.split(" ")
        if len(fields) >= 5 and fields[-2].isdecimal():  # Git passes over a torn line too
            old = fields[0] if fields[0].strip("0") else None
            entries.append(ReflogEntry(old, fields[1], int(fields[-2]), message))
    return entries
