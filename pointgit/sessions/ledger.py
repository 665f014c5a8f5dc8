"""Keep an append-only set of keys in a file.

A Session's ledger holds the key of each event that is behind its boundary. That, and not a position
in the transcript, is what stores each event once through rewrites, forks and crashes.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from pointgit.git.files import Files

# Searching the file's bytes is quicker than building a set, up to about this many questions.
_FEW_QUESTIONS = 200


class Ledger:
    def __init__(self, path: Path, files: Files) -> None:
        self.path = path
        self._files = files
        self._questions = 0

    def __contains__(self, key: object) -> bool:
        """Look a key up in the file as it was at the first question."""
        self._questions += 1
        if self._questions > _FEW_QUESTIONS:
            return key in self._keys
        return f"\n{key}\n".encode() in self._content

    def __iter__(self) -> Iterator[str]:
        """List the keys. A torn write may show as a part of a key."""
        return iter(self._content.decode(errors="replace").split())

    def add(self, keys: Iterable[str]) -> None:
        """Add keys durably. Adding a key twice is harmless."""
        if text := "\n".join(keys):
            with self._files.open(self.path) as file:
                file.write(f"\n{text}\n".encode())  # the first line end closes any torn write
                file.flush()
                os.fsync(file.fileno())

    @cached_property
    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    @cached_property
    def _keys(self) -> set[str]:
        return set(self)


def key_for(name: str) -> str:
    """Return a short, fixed-length stand-in for any name, safe in a ledger, a file name and a ref."""
    return hashlib.sha256(name.encode("utf-8", "backslashreplace")).hexdigest()[:20]


_IN_MEMORY = 20_000


class AnyOf:
    """Hold whatever one of several sets of keys holds."""

    def __init__(self, *sets: Container[str]) -> None:
        self._sets = sets

    def __contains__(self, key: object) -> bool:
        return any(key in each for each in self._sets)


class StagedKeys:
    """Hold the keys of a long save until it lands. A short save's fit in its intent."""

    def __init__(self, directory: Path, files: Files) -> None:
        self._file = Ledger(directory / "passing", files)

    def replace(self, keys: Iterable[str]) -> list[str]:
        """Stage `keys` in place of any earlier save's, and return the last few, which are not in the file."""
        self._file.path.unlink(missing_ok=True)
        rest = iter(keys)
        while len(batch := list(islice(rest, _IN_MEMORY + 1))) > _IN_MEMORY:
            self._file.add(batch)
        return batch

    def move_to(self, ledger: Ledger) -> None:
        """Empty the file into the Session's ledger, once the save has landed."""
        if self._file.path.exists():
            with self._file.path.open() as file:
                while rows := file.readlines(2**22):
                    ledger.add("".join(rows).split())
            self._file.path.unlink()
