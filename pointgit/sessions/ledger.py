"""An append-only set of keys, in a file.

A Session's ledger holds the key of each event that is behind its boundary. That, and not a position
in the transcript, is what stores each event once through rewrites, forks and crashes.

The keys of the events that a save is about to put behind the boundary.

They travel in the save's intent. A long save's would not fit in memory, so those wait in a file beside it.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from pointgit.git.files import Files
from pointgit.model.segment import Line

# Searching the file's bytes is quicker than building a set, up to about this many questions.
_FEW_QUESTIONS = 200


class Ledger:
    def __init__(self, path: Path, files: Files) -> None:
        self.path = path
        self._files = files
        self._questions = 0

    def __contains__(self, key: str) -> bool:
        """As the file was at the first question."""
        self._questions += 1
        if self._questions > _FEW_QUESTIONS:
            return key.encode() in self._keys
        return f"\n{key}\n".encode() in self._content

    def __iter__(self) -> Iterator[str]:
        """A torn write may show as a part of a key."""
        return iter(self._content.decode(errors="replace").split())

    def add(self, keys: Iterable[str]) -> None:
        """Durable on return. Adding a key twice is harmless."""
        if text := "\n".join(keys):
            with self._files.open(self.path) as file:
                file.write(f"\n{text}\n".encode())  # the first line end closes any torn write
                file.flush()
                os.fsync(file.fileno())

    @cached_property
    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    @cached_property
    def _keys(self) -> set[bytes]:
        return set(self._content.split())


def key_for(name: str) -> str:
    """A short, fixed-length stand-in for any name, safe in a ledger, a file name and a ref."""
    return hashlib.sha256(name.encode("utf-8", "backslashreplace")).hexdigest()[:20]


_IN_MEMORY = 20_000


class Passing:
    def __init__(self, directory: Path, files: Files) -> None:
        self._overflow = Ledger(directory / "passing", files)
        self.keys: list[str] = []
        """Those that are not in the file."""

    def noting(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Pass `lines` on, and gather their keys in place of any earlier save's."""
        self.discard()
        for line in lines:
            self.keys += line.keys
            if len(self.keys) > _IN_MEMORY:
                self._overflow.add(self.keys)
                self.keys = []
            yield line

    def move_to(self, ledger: Ledger) -> None:
        """Empty the file into the Session's ledger, once the save has landed."""
        if self._overflow.path.exists():
            with self._overflow.path.open() as file:
                while rows := file.readlines(2**22):
                    ledger.add("".join(rows).split())
            self.discard()

    def discard(self) -> None:
        self.keys = []
        self._overflow.path.unlink(missing_ok=True)
