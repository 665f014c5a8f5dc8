"""Copies of the objects that no ref reaches yet, since `git gc --prune=now` may delete the originals."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import BinaryIO

_MEMORY_BYTES = 2**24


class Fresh:
    """Loose objects' bytes by id: in memory, and past a budget in a file that has no name."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._held: dict[str, bytes] = {}
        self._held_bytes = 0
        self._spilled: dict[str, tuple[int, int]] = {}
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def __contains__(self, id: str) -> bool:
        return id in self._held or id in self._spilled

    def add(self, id: str, data: bytes) -> None:
        with self._lock:
            if id in self:
                return
            if self._held_bytes + len(data) <= _MEMORY_BYTES:
                self._held[id] = data
                self._held_bytes += len(data)
                return
            if self._file is None:
                import tempfile

                self._file = tempfile.TemporaryFile(prefix="tmp_", dir=self._directory)  # noqa: SIM115
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
            self._spilled[id] = offset, len(data)

    def get(self, id: str) -> bytes | None:
        with self._lock:
            if self._file and id in self._spilled:
                offset, length = self._spilled[id]
                self._file.seek(offset)
                return self._file.read(length)
            return self._held.get(id)

    def forget(self, ids: list[str] | None = None) -> None:
        """By default, all."""
        with self._lock:
            for id in [*self._held, *self._spilled] if ids is None else ids:
                self._held_bytes -= len(self._held.pop(id, b""))
                self._spilled.pop(id, None)
            if self._file and not self._spilled:
                file, self._file = self._file, None
                file.close()
