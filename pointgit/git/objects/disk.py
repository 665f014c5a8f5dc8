"""Write loose objects and packs through dulwich, and keep them from `git gc` until a ref reaches them.

A loose object can be deleted at any moment, so `Fresh` holds a copy. A pack is left alone while a `.keep`
file lies beside it. A command that only reads never loads this module.
"""

from __future__ import annotations

import os
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from dulwich import pack
from dulwich.object_format import ObjectFormat
from dulwich.object_store import DiskObjectStore
from dulwich.objects import Blob, ObjectID, ShaFile

from pointgit.git.files import (
    DetourPath,
    Files,
    aborting_on_failure,
    attempts,
    remove_temporary_files,
    sync_directory,
)
from pointgit.git.objects.reading import KIND_NUMBERS
from pointgit.model.errors import PointError
from pointgit.system import patiently

IndexEntry = tuple[bytes, int, int | None]
"""An object's raw id, its offset, and the CRC of its entry."""

# Higher levels take twice as long on transcripts, for a few percent. Git uses this level too.
_COMPRESSION = 1
_PATIENCE_SECONDS = 10.0
MERGEABLE = "pack-" + b"point".hex()
"""How the names of some packs start. Some tools accept only a name of the usual length and digits."""
_MARK = b"point: in transit\n"
_MEMORY_BYTES = 2**24


class DiskStore(DiskObjectStore):
    """Mend dulwich's object store, so that neither a kill nor a `git gc` loses or blocks a write."""

    PACK_GONE = (pack.PackFileDisappeared, FileNotFoundError)
    """What a read raises when `git gc` has replaced a pack under it."""

    def __init__(self, path: Path, format: ObjectFormat, files: Files, alternates: list[str]) -> None:
        super().__init__(
            path,
            object_format=format,
            alternates=alternates,
            shared_perm=files.shared,
            fsync_object_files=True,
            loose_compression_level=_COMPRESSION,
        )
        self.fresh = Fresh(path)
        self._packs_dir, self._files = path / "pack", files

    def add_object(self, obj: ShaFile) -> None:
        """Write a loose object, and start again if `git gc` removes the temporary file or directory."""
        for _ in attempts(_PATIENCE_SECONDS):
            try:
                with aborting_on_failure():
                    return patiently(partial(super().add_object, obj))
            except FileNotFoundError:
                continue
        raise PointError("busy", f"{self.path} keeps losing files", "try again when `git gc` has ended")

    def unparsed(self, id: str, kind: str, content: bytes | bytearray, *, compress: bool = True) -> Unparsed:
        return Unparsed(id, kind, content, _COMPRESSION * compress)

    @contextmanager
    def kept_pack(self, *, mergeable: bool = False) -> Iterator[KeptPack]:
        """Yield a pack yet to be written, which is kept until the block ends.

        The packer may later merge a `mergeable` one into another.
        """
        self.sweep()
        # A name of its own, since two commands may write the same pack and each removes its copy.
        start, digits = MERGEABLE if mergeable else "pack-", os.urandom(self.object_format.oid_length).hex()
        keep = self._packs_dir / f"{start}{digits[len(start) - len('pack-') :]}.keep"
        try:
            with self._files.lock(keep) as mark:
                mark.write(_MARK)
                mark.flush()
                yield KeptPack(keep, self._files)
        finally:
            _release(keep)

    def sweep(self) -> None:
        """Clear up after commands that were killed. A living one holds the lock on its `.keep` file."""
        for keep in self._packs_dir.glob("pack-*.keep"):
            with suppress(FileNotFoundError, PermissionError):  # gone, or another user's
                if keep.read_bytes() == _MARK and not self._files.is_locked(keep):
                    _release(keep)

    def _get_shafile_path(self, sha: ObjectID) -> str:
        """Give each writer a temporary file of its own, under a name that `git gc` clears after a crash."""
        path = super()._get_shafile_path(sha)
        return DetourPath(path, os.path.join(os.path.dirname(path), f"tmp_obj_{os.urandom(4).hex()}"))


class Unparsed(Blob):
    """Hold an object of any kind as bytes, since a malformed one that was fetched is not ours to judge."""

    def __init__(self, id: str, kind: str, content: bytes | bytearray, level: int) -> None:
        super().__init__()
        self.type_num = KIND_NUMBERS[kind]
        self.chunked = [bytes(content)]
        self._level = level
        self._id = ObjectID(id.encode())

    @cached_property
    def deflated(self) -> bytes:
        """Return the content of the object's loose file."""
        return super().as_legacy_object(self._level)

    def as_legacy_object(self, compression_level: int = -1) -> bytes:
        return self.deflated

    def get_id(self, object_format: ObjectFormat | None = None) -> ObjectID:
        return self._id


class KeptPack:
    """Write the pack that a `.keep` file shields from `git gc`."""

    def __init__(self, keep: Path, files: Files) -> None:
        self.keep = keep
        # `git gc --prune=now` would delete a name that starts with `tmp_`.
        self.temporary = keep.with_suffix(".tmp")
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
        self,
        format: ObjectFormat,
        count: int,
        objects: Iterable[tuple[str, str, bytes]],
        level: int = _COMPRESSION,
    ) -> None:
        """Make the pack of some objects, each an id, a kind and content, at a level of compression."""
        entries = (
            pack.UnpackedObject(KIND_NUMBERS[kind], sha=bytes.fromhex(id), decomp_chunks=[content])
            for id, kind, content in objects
        )
        self._write(format, count, entries, level)

    def fill_from_packs(self, format: ObjectFormat, paths: list[Path]) -> None:
        """Make the pack of all that some others hold. `fill` made those, so none has a delta."""
        entries = list(_copied_entries(format, paths))
        self._write(format, len(entries), entries)

    def _write(
        self,
        format: ObjectFormat,
        count: int,
        entries: Iterable[pack.UnpackedObject],
        level: int = _COMPRESSION,
    ) -> None:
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
        id, checksum, deflater, crc = format.new_hash(), format.new_hash(), zlib.compressobj(_COMPRESSION), 0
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


def _copied_entries(format: ObjectFormat, paths: list[Path]) -> Iterator[pack.UnpackedObject]:
    """Yield each object of some packs once, still compressed."""
    seen = set()
    for path in paths:
        with closing(pack.load_pack_index(path.with_suffix(".idx"), format)) as index:
            listed = {offset: (id, crc) for id, offset, crc in index.iterentries()}
        data, starts = path.read_bytes(), sorted(listed)
        for start, end in zip(starts, [*starts[1:], len(data) - format.oid_length], strict=True):
            id, crc = listed[start]
            if zlib.crc32(entry := data[start:end]) != crc:
                raise PointError("damaged", f"{path} is corrupt", "point doctor")
            if id not in seen:
                seen.add(id)
                copy = pack.UnpackedObject(entry[0] >> 4 & 7, sha=id)
                copy.comp_chunks = [entry]
                yield copy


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
