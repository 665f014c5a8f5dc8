"""Packs that `git gc` leaves alone, because a `.keep` file lies beside them until a ref has moved.

Copies of the objects that no ref reaches yet, since `git gc --prune=now` may delete the originals.
"""

from __future__ import annotations

import os
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dulwich import pack
from dulwich.object_format import ObjectFormat

from pointgit.git.files import Files, remove_drafts, sync_directory
from pointgit.git.objects.packs import KINDS
from pointgit.model.errors import PointError

IndexEntry = tuple[bytes, int, int | None]
"""An object's raw id, its offset, and the CRC of its entry."""

_TYPES = {kind: number for number, kind in KINDS.items()}
_MARK = b"point: in transit\n"


class KeptPack:
    def __init__(self, keep: Path, files: Files) -> None:
        self.keep = keep
        self.draft = keep.with_suffix(".tmp")  # `git gc --prune=now` deletes a name that starts with `tmp_`
        self._files = files

    def install(self, file: BinaryIO, entries: Iterable[IndexEntry], checksum: bytes) -> None:
        """Close the draft, and make it a durable pack. Git sees it once the index is there."""
        file.flush()
        os.fsync(file.fileno())
        file.close()
        self._files.share(self.draft)
        self.draft.replace(self.keep.with_suffix(".pack"))
        with self._files.replacing(self.keep.with_suffix(".idx")) as index:
            pack.write_pack_index(index, sorted(entries), checksum, version=2)
        sync_directory(self.keep.parent)

    def fill(self, format: ObjectFormat, ids: list[str], objects: Iterable[tuple[str, bytes]]) -> None:
        """Make the pack of `objects`, the kinds and contents of `ids`."""
        header, entries = b"".join(pack.pack_header_chunks(len(ids))), []
        checksum = format.new_hash()
        checksum.update(header)
        with self.draft.open("xb") as file:
            file.write(header)
            for id, (kind, content) in zip(ids, objects, strict=True):
                entry = pack_entry(format, kind, content)
                entries.append((bytes.fromhex(id), file.tell(), zlib.crc32(entry)))
                checksum.update(entry)
                file.write(entry)
            file.write(checksum.digest())
            self.install(file, entries, checksum.digest())


@contextmanager
def kept_pack(directory: Path, format: ObjectFormat, files: Files) -> Iterator[KeptPack]:
    """A pack yet to be written, which is kept until the block ends."""
    sweep(directory, files)
    # A name of its own, since two commands may write the same pack and each removes its copy.
    keep = directory / f"pack-{os.urandom(format.oid_length).hex()}.keep"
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
        with suppress(FileNotFoundError, PermissionError, PointError):  # gone, not ours, or in use
            if keep.read_bytes() == _MARK:
                with files.lock(keep, patience=0):
                    _release(keep)


def pack_entry(format: ObjectFormat, kind: str, content: bytes) -> bytes:
    return b"".join(pack.pack_object_chunks(_TYPES[kind], [content], format, compression_level=1))


def _release(keep: Path) -> None:
    """Give up the claim on a pack, and remove it if it was never finished."""
    remove_drafts(keep.parent, keep.stem)
    if not keep.with_suffix(".idx").exists():
        keep.with_suffix(".pack").unlink(missing_ok=True)
    keep.unlink(missing_ok=True)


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
