"""Keep new objects from `git gc --prune=now` until a ref reaches them.

A loose object can be deleted at any moment, so `Fresh` holds a copy. A pack is left alone while a `.keep`
file lies beside it.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from dulwich.object_format import ObjectFormat

from pointgit.git.files import Files, remove_temporary_files

if TYPE_CHECKING:
    from pointgit.git.objects.disk import KeptPack

MERGEABLE = "pack-" + b"point".hex()
"""How the names of some packs start. Some tools accept only a name of the usual length and digits."""

_MARK = b"point: in transit\n"
_MEMORY_BYTES = 2**24


@contextmanager
def kept_pack(
    directory: Path, format: ObjectFormat, files: Files, *, mergeable: bool = False
) -> Iterator[KeptPack]:
    """Yield a pack yet to be written, which is kept until the block ends.

    The packer may later merge a `mergeable` one into another.
    """
    from pointgit.git.objects.disk import KeptPack  # dulwich's pack code is slow to load

    sweep(directory, files)
    # A name of its own, since two commands may write the same pack and each removes its copy.
    start = MERGEABLE if mergeable else "pack-"
    keep = directory / f"{start}{os.urandom(format.oid_length).hex()[len(start) - len('pack-') :]}.keep"
    try:
        with files.lock(keep) as mark:
            mark.write(_MARK)
            mark.flush()
            yield KeptPack(keep, files)
    finally:
        _release(keep)


def sweep(directory: Path, files: Files) -> None:
    """Clear up after commands that were killed. A living one holds the lock on its `.keep` file."""
    for keep in directory.glob("pack-*.keep"):
        with suppress(FileNotFoundError, PermissionError):  # gone, or another user's
            if keep.read_bytes() == _MARK and not files.is_locked(keep):
                _release(keep)


def _release(keep: Path) -> None:
    """Give up the claim on a pack, and remove it if it was never finished."""
    remove_temporary_files(keep.parent, keep.stem)
    if not keep.with_suffix(".idx").exists():
        keep.with_suffix(".pack").unlink(missing_ok=True)
    keep.unlink(missing_ok=True)


class Fresh:
    """Hold loose objects' bytes by id: in memory, and past a budget in a file that has no name."""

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
        """Drop the copies of some objects, by default all."""
        with self._lock:
            for id in [*self._held, *self._spilled] if ids is None else ids:
                self._held_bytes -= len(self._held.pop(id, b""))
                self._spilled.pop(id, None)
            if self._file and not self._spilled:
                file, self._file = self._file, None
                file.close()
