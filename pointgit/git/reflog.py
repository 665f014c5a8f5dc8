"""Reflogs: appending to one, and reading what HEAD's has gained."""

import os
import time
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pointgit.git.config import parse_boolean
from pointgit.git.repository import GitRepository

# Enough of the last line to tell it from any other: it starts with the old and the new id.
_MARK_BYTES = 512


class ReflogEntry(NamedTuple):
    old: str | None
    """None when HEAD was unborn."""
    new: str
    time: int
    message: str


def position(git: GitRepository) -> str | None:
    """A token for the present end of HEAD's reflog, or None if there is no reflog.

    `git gc` drops entries, so besides the size it holds the last line and the time.
    """
    try:
        with _path(git, "HEAD").open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            mark = _before(file, size, _MARK_BYTES)
    except FileNotFoundError:
        return None
    last_line = mark[mark.rfind(b"\n", 0, -1) + 1 :]
    return f"{size} {int(time.time())} {last_line.hex()}"


def entries_since(git: GitRepository, position: str | None) -> list[ReflogEntry]:
    """Oldest first. None stands for a time when there was no reflog, so every entry is new."""
    size, taken, last_line = (position or "0 0 ").split(" ")
    end, mark = int(size), bytes.fromhex(last_line)
    try:
        with _path(git, "HEAD").open("rb") as file:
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


def append(git: GitRepository, ref: str, old: str | None, new: str, committer: str, message: str) -> None:
    """Log a move of HEAD or a branch, if Git would. `committer` ends with the time, as in a commit."""
    path = _path(git, ref)
    setting = git.config.get("core.logAllRefUpdates") or "true"
    if setting.lower() == "always" or parse_boolean(setting, "core.logAllRefUpdates") or path.is_file():
        words = b" ".join(os.fsencode(message).split())
        with git.files.open(path) as file:
            file.write(os.fsencode(f"{old or '0' * len(new)} {new} {committer}\t") + words + b"\n")


def _path(git: GitRepository, ref: str) -> Path:
    return (git.git_dir if ref == "HEAD" else git.common_dir) / "logs" / ref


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
