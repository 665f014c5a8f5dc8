"""The keys of the events that a save is about to put behind the boundary.

They travel in the save's intent. A long save's would not fit in memory, so those wait in a file beside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from pointgit.git.files import Files
from pointgit.model.segment import Line
from pointgit.sessions.ledger import Ledger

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
