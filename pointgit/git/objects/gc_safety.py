"""Keep new objects from `git gc --prune=now` until a ref reaches them.

A loose object can be deleted at any moment, so `Fresh` holds a copy. A pack is left alone while a `.keep`
file lies beside it.
"""

from __future__ import annotations

import os
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dulwich import pack
from dulwich.object_format import ObjectFormat

from pointgit.git.files import Files, remove_temporary_files, sync_directory
from pointgit.git.objects.packs import KIND_NUMBERS
from pointgit.model.errors import PointError

IndexEntry = tuple[bytes, int, int | None]
"""An object's raw id, its offset, and the CRC of its entry."""

MERGEABLE = "pack-" + b"point".hex()
"""How the names of some packs start. Some tools accept only a name of the usual length and digits."""

_MARK = b"point: in transit\n"
_MEMORY_BYTES = 2**24


class KeptPack:
    def __init__(self, keep: Path, files: Files) -> None:
        self.keep = keep
        self.temporary = keep.with_suffix(
            ".tmp"
        )  # `git gc --prune=now` deletes a name that starts with `tmp_`
        self._files = files

    def install(self, file: BinaryIO, entries: Iterable[IndexEntry], checksum: bytes) -> None:
        """Close the temporary file, and make it a durable pack. Git sees it once the index is there."""
        file.flush()
        os.fsync(file.fileno())
        file.close()
        self._files.share(self.temporary)
        self.temporary.replace(self.keep.with_suffix(".pack"))
        with self._files.replacing(self.keep.with_suffix(".idx")) as index:
            pack.write_pack_index(index, sorted(entries), checksum, version=2)
        sync_directory(self.keep.parent)

    def fill(
        self, format: ObjectFormat, count: int, entries: Iterable[pack.UnpackedObject], level: int = 1
    ) -> None:
        """Have dulwich write the pack, at a level of compression."""
        with self.temporary.open("xb") as file:
            written, checksum = pack.write_pack_data(
                file.write, iter(entries), format, num_records=count, compression_level=level
            )
            if len(written) != count:  # Git would refuse the pack, and the caller may delete the originals
                raise PointError("damaged", "an object would be packed twice", "point doctor")
            self.install(file, [(id, offset, crc) for id, (offset, crc) in written.items()], checksum)

    def fill_with_blob(self, format: ObjectFormat, size: int, blocks: Iterable[bytes]) -> str:
        """Make a pack of one blob, a block at a time, and return its id. dulwich would hold all of it twice.

        Raise ValueError if the blocks do not add up to `size`.
        """
        id, checksum, deflater, crc = format.new_hash(), format.new_hash(), zlib.compressobj(1), 0
        id.update(b"blob %d\0" % size)

        def entry(left: int) -> Iterator[bytes]:
            yield bytes(pack.pack_object_header(KIND_NUMBERS["blob"], None, size, format))
            for block in blocks:
                id.update(block)
                left -= len(block)
                yield deflater.compress(block)
            if left:
                raise ValueError("its size changed")
            yield deflater.flush()

        with self.temporary.open("xb") as file:
            checksum.update(header := b"".join(pack.pack_header_chunks(1)))
            file.write(header)
            for chunk in entry(size):
                checksum.update(chunk)
                crc = zlib.crc32(chunk, crc)
                file.write(chunk)
            file.write(checksum.digest())
            self.install(file, [(id.digest(), len(header), crc)], checksum.digest())
        return id.hexdigest()


@contextmanager
def kept_pack(
    directory: Path, format: ObjectFormat, files: Files, *, mergeable: bool = False
) -> Iterator[KeptPack]:
    """Yield a pack yet to be written, which is kept until the block ends.

    The packer may later merge a `mergeable` one into another.
    """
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


def whole_entry(id: str, kind: str, content: bytes) -> pack.UnpackedObject:
    """Describe an object for `KeptPack.fill`."""
    return pack.UnpackedObject(KIND_NUMBERS[kind], sha=bytes.fromhex(id), decomp_chunks=[content])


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
