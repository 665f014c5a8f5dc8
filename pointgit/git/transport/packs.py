"""Making a pack to send, and taking one in."""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from dulwich import errors, pack
from dulwich.objects import Blob, ObjectID, RawObjectID

from pointgit.git.files import sync_directory
from pointgit.git.objects import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_TYPES = {"commit": 1, "tree": 2, "blob": 3, "tag": 4}
_CORRUPT = (
    struct.error,
    zlib.error,
    AssertionError,
    IndexError,
    KeyError,
    TypeError,
    ValueError,
    errors.ApplyDeltaError,
    errors.ChecksumMismatch,
    errors.FileFormatException,
    pack.UnresolvedDeltas,
)
_KEEP_MARK = b"point: in transit\n"
# Past this size, compressing each object again costs more than one more pack does.
_UNPACK_BYTES = 2**21


def build(objects: Objects, ids: Sequence[str], progress: Callable[[str], None] | None) -> Iterator[bytes]:
    """A pack of `ids`, one object at a time."""
    checksum = objects.format.new_hash()
    header = b"".join(pack.pack_header_chunks(len(ids)))
    checksum.update(header)
    yield header
    for number, entry in enumerate(_entries(objects, ids), 1):
        checksum.update(entry)
        yield entry
        if progress and (number % 64 == 0 or number == len(ids)):
            progress(f"Packing objects: {number}/{len(ids)}")
    yield checksum.digest()


def _entries(objects: Objects, ids: Sequence[str]) -> Iterator[bytes]:
    """What is packed already is copied as it is, and so is a delta whose base goes along."""
    rest = dict.fromkeys(ids)
    for source in objects.store.packs:
        try:
            index, data = source.index, source.data
        except (pack.PackFileDisappeared, FileNotFoundError, *_CORRUPT):
            continue  # `git gc` may have moved its objects, which are looked for again below
        here: dict[int, str] = {}
        for id in rest:
            with suppress(KeyError):
                here[index.object_offset(ObjectID(id.encode()))] = id
        going = set(here.values())
        for offset in sorted(here):
            try:
                stored = data.get_unpacked_object_at(offset, include_comp=True)
            except _CORRUPT:
                continue  # there may be a sound copy, and if not, reading it below names the damage
            kind, base, raw = stored.pack_type_num, stored.delta_base, None
            if base is not None:
                base_id = here.get(offset - base) if isinstance(base, int) else base.hex()
                if base_id is None or base_id not in going:
                    continue
                kind, raw = pack.REF_DELTA, bytes.fromhex(base_id)
            size = sum(map(len, stored.decomp_chunks))
            del rest[here[offset]]
            yield b"".join(
                [pack.pack_object_header(kind, raw, size, objects.format), *(stored.comp_chunks or ())]
            )
    for id in rest:
        name, content = objects.read(id)
        yield b"".join(pack.pack_object_chunks(_TYPES[name], [content], objects.format, compression_level=1))


class Inbox:
    """Takes packs into a repository, and shields them from `git gc` until it is closed.

    dulwich inflates each object three times, syncs nothing, and leaves the pack open to pruning.
    """

    def __init__(self, git: GitRepository) -> None:
        self._git = git
        self._directory = git.objects.path / "pack"
        self._held = ExitStack()
        self._small: dict[Path, list[bytes]] = {}

    def receive(self, chunks: Iterable[bytes]) -> None:
        self.sweep()
        # A name of its own, since two commands may receive the same pack and each removes its copy.
        keep = self._directory / f"pack-{os.urandom(self._git.objects.format.oid_length).hex()}.keep"
        self._held.callback(_release, keep)
        mark = self._held.enter_context(self._git.files.lock(keep))
        mark.write(_KEEP_MARK)
        mark.flush()
        draft = keep.with_suffix(".tmp")  # `git gc --prune=now` would delete a name that starts with `tmp_`
        with draft.open("x+b") as file:
            file.writelines(chunks)
            entries, checksum = self._index(file)
            if not entries:
                return
            size = file.seek(0, os.SEEK_END)
            file.flush()
            os.fsync(file.fileno())
        self._git.files.share(draft)
        draft.replace(keep.with_suffix(".pack"))
        with self._git.files.replacing(keep.with_suffix(".idx")) as index:
            pack.write_pack_index(index, sorted(entries), checksum, version=2)
        sync_directory(self._directory)
        config = self._git.config
        limit = config.integer("fetch.unpackLimit", config.integer("transfer.unpackLimit", 100))
        if len(entries) < limit and size < _UNPACK_BYTES:
            self._small[keep] = [id for id, _, _ in entries]

    def sweep(self) -> None:
        """Clear up after commands that were killed. A living one holds the lock on its `.keep` file."""
        for keep in self._directory.glob("pack-*.keep"):
            with suppress(FileNotFoundError, PermissionError, PointError):  # gone, not ours, or in use
                if keep.read_bytes() == _KEEP_MARK:
                    with self._git.files.lock(keep, patience=0):
                        _release(keep)

    def close(self) -> None:
        self._held.close()
        while self._small:
            with suppress(MissingObject):  # no ref came to name it, and `git gc` has pruned it already
                self._unpack(*self._small.popitem())

    def _index(self, file: BinaryIO) -> tuple[list[tuple[bytes, int, int | None]], bytes]:
        """Check a pack, add the bases that a thin one lacks, and return its index entries and checksum."""
        format, store = self._git.objects.format, self._git.objects.store

        def stored(id: bytes) -> tuple[int, list[bytes]]:
            kind, content = store.get_raw(RawObjectID(id))
            return kind, [content]

        deltas = pack.PackIndexer(file, format.hash_func, resolve_ext_ref=stored, object_format=format)
        entries: dict[int, tuple[bytes, int, int | None]] = {}
        whole: list[tuple[bytes, int, int]] = []
        bases: set[bytes | int] = set()
        try:
            file.seek(0)
            reader = pack.PackStreamReader(format.hash_func, file.read, zlib_bufsize=2**14)
            for item in reader.read_objects(compute_crc32=True):
                offset, base = item.offset or 0, item.delta_base
                if base is None:
                    entries[offset] = item.sha(), offset, item.crc32
                    whole.append((item.sha(), offset, item.pack_type_num))
                else:
                    deltas.record(item)
                    bases.add(offset - base if isinstance(base, int) else base)
            for id, offset, kind in whole:
                if id in bases or offset in bases:  # the others need not be inflated again
                    base_object = pack.UnpackedObject(kind, decomp_len=0)
                    base_object.offset = offset
                    deltas.record(base_object)
            entries.update((entry[1], entry) for entry in deltas)
        except _CORRUPT as error:
            raise PointError(
                "transport",
                f"the pack that arrived is corrupt: {error}",
                "try again; if it stays so, check the remote",
            ) from None
        found = list(entries.values())
        if outside := set(deltas.ext_refs()) - {id for id, _, _ in found}:
            checksum, added = pack.extend_pack(file, outside, store.get_raw, format)
            return [*found, *added], checksum
        file.seek(-format.oid_length, os.SEEK_END)
        return found, file.read()

    def _unpack(self, keep: Path, ids: list[bytes]) -> None:
        """Turn a small pack into loose objects. Not earlier, since nothing shields those from pruning."""
        objects = self._git.objects
        for id in ids:
            kind, content = objects.read(id.hex())
            objects.write(_verbatim(kind, content))
        objects.sync()
        # A `git gc` that began while the pack was kept counts on it, and drops the loose copies.
        if (self._git.common_dir / "gc.pid").exists():
            return
        if all((objects.path / id[:1].hex() / id[1:].hex()).exists() for id in ids):
            objects.close()
            for suffix in (".idx", ".pack"):
                keep.with_suffix(suffix).unlink(missing_ok=True)


def _verbatim(kind: str, content: bytes) -> Blob:
    """An object that dulwich writes unparsed: it would refuse a malformed one, which is not ours to judge."""
    names = {"type_name": kind.encode(), "type_num": _TYPES[kind]}
    item: Blob = type("Verbatim", (Blob,), names)()
    item.data = content
    return item


def _release(keep: Path) -> None:
    """Give up the claim on a pack, and remove it if it was never finished."""
    for draft in keep.parent.glob(f"{keep.stem}*.tmp"):
        draft.unlink(missing_ok=True)
    if not keep.with_suffix(".idx").exists():
        keep.with_suffix(".pack").unlink(missing_ok=True)
    keep.unlink(missing_ok=True)
