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
from dulwich.object_format import ObjectFormat
from dulwich.objects import ObjectID, RawObjectID

from pointgit.git import sizes
from pointgit.git.keeping import IndexEntry, kept_pack, pack_entry
from pointgit.git.objects import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from pointgit.model.events import MAX_OBJECT_BYTES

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
# Past this much content, compressing each object again costs more than one more pack does.
_UNPACK_BYTES = 2**23


def build(
    objects: Objects, ids: Sequence[str], progress: Callable[[str], None] | None, *, limited: bool = False
) -> Iterator[bytes]:
    """A pack of `ids`, one object at a time. `limited` refuses an object that is too big to fetch."""
    checksum = objects.format.new_hash()
    header = b"".join(pack.pack_header_chunks(len(ids)))
    checksum.update(header)
    yield header
    for number, entry in enumerate(_entries(objects, ids, limited), 1):
        checksum.update(entry)
        yield entry
        if progress and (number % 64 == 0 or number == len(ids)):
            progress(f"Packing objects: {number}/{len(ids)}")
    yield checksum.digest()


def _entries(objects: Objects, ids: Sequence[str], limited: bool) -> Iterator[bytes]:
    """What is packed already is copied as it is, and so is a delta whose base goes along."""
    rest = dict.fromkeys(ids)
    for source in objects.store.packs:
        try:
            index, data = source.index, source.data
            file = open(data.path, "rb")  # noqa: SIM115
        except (pack.PackFileDisappeared, FileNotFoundError, *_CORRUPT):
            continue  # `git gc` may have moved its objects, which are looked for again below
        with file:
            here: dict[int, str] = {}
            for id in rest:
                with suppress(KeyError):
                    here[index.object_offset(ObjectID(id.encode()))] = id
            for id, entry in _copies(objects.format, data, file, here, limited):
                del rest[id]
                yield entry
    for id in rest:
        if limited:
            _check_size(objects.size(id), f"object {id}")
        yield pack_entry(objects.format, *objects.read(id))


def _copies(
    format: ObjectFormat, data: pack.PackData, file: BinaryIO, here: dict[int, str], limited: bool
) -> Iterator[tuple[str, bytes]]:
    """The entries of those objects in one pack, given by offset, that can go as they are."""
    going = set(here.values())
    for offset, id in sorted(here.items()):
        try:
            if limited:
                _check_size(sizes.of_packed(file, offset, format.oid_length), f"object {id}")
            stored = data.get_unpacked_object_at(offset, include_comp=True)
        except _CORRUPT:
            continue  # there may be a sound copy, and if not, reading it names the damage
        kind, base, raw = stored.pack_type_num, stored.delta_base, None
        if base is not None:
            base_id = here.get(offset - base) if isinstance(base, int) else base.hex()
            if base_id is None or base_id not in going:
                continue
            kind, raw = pack.REF_DELTA, bytes.fromhex(base_id)
        size = sum(map(len, stored.decomp_chunks))
        yield id, b"".join([pack.pack_object_header(kind, raw, size, format), *(stored.comp_chunks or ())])


def _check_size(size: int, what: str) -> None:
    if size > MAX_OBJECT_BYTES:
        raise PointError(
            "input",
            f"{what} takes {size:,} bytes, and Point fetches none over {MAX_OBJECT_BYTES // 10**6} MB",
            "name only the branches that do not hold it",
        )


class Inbox:
    """Takes packs into a repository, and shields them from `git gc` until it is closed.

    dulwich inflates each object three times, syncs nothing, and leaves the pack open to pruning.
    """

    def __init__(self, git: GitRepository, *, limited: bool = True) -> None:
        """Only the user's own push is not `limited` in the size of an object."""
        self._git = git
        self._limited = limited
        self._held = ExitStack()
        self._small: dict[Path, list[str]] = {}

    def receive(self, chunks: Iterable[bytes]) -> None:
        objects, config = self._git.objects, self._git.config
        kept = self._held.enter_context(kept_pack(objects.path / "pack", objects.format, self._git.files))
        with kept.draft.open("x+b") as file:
            file.writelines(chunks)
            file.flush()
            with kept.draft.open("rb") as ahead:
                entries, checksum, size = self._index(file, ahead)
            if not entries:
                return
            kept.install(file, entries, checksum)
        limit = config.integer("fetch.unpackLimit", config.integer("transfer.unpackLimit", 100))
        if len(entries) < limit and size < _UNPACK_BYTES:
            self._small[kept.keep] = [id.hex() for id, _, _ in entries]

    def sweep(self) -> None:
        """Clear up after commands that were killed."""
        self._git.objects.sweep()
        self._git.refs.recover()

    def close(self) -> None:
        self._held.close()
        while self._small:
            with suppress(MissingObject):  # no ref came to name it, and `git gc` has pruned it already
                self._unpack(*self._small.popitem())

    def _index(self, file: BinaryIO, ahead: BinaryIO) -> tuple[list[IndexEntry], bytes, int]:
        """Check a pack and add the bases that a thin one lacks. Returns its entries, checksum and full size.

        `ahead` is the same file, in which each object is measured before it is inflated.
        """
        format, store = self._git.objects.format, self._git.objects.store

        def stored(id: bytes) -> tuple[int, list[bytes]]:
            kind, content = store.get_raw(RawObjectID(id))
            return kind, [content]

        deltas = pack.PackIndexer(file, format.hash_func, resolve_ext_ref=stored, object_format=format)
        entries: dict[int, IndexEntry] = {}
        whole: list[tuple[bytes, int, int]] = []
        bases: set[bytes | int] = set()

        def measure(offset: int) -> int:
            size = sizes.of_packed(ahead, offset, format.oid_length)
            if self._limited:
                _check_size(size, "unless the pack that arrived is corrupt, an object in it")
            return size

        try:
            _, count = pack.read_pack_header(ahead.read)
            size = measure(ahead.tell()) if count else 0
            file.seek(0)
            reader = pack.PackStreamReader(format.hash_func, file.read, zlib_bufsize=2**14)
            for number, item in enumerate(reader.read_objects(compute_crc32=True), 1):
                size += measure(reader.offset) if number < count else 0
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
            return [*found, *added], checksum, size
        file.seek(-format.oid_length, os.SEEK_END)
        return found, file.read(), size

    def _unpack(self, keep: Path, ids: list[str]) -> None:
        """Turn a small pack into loose objects. Not earlier, since nothing shields those from pruning."""
        objects = self._git.objects
        for id in ids:
            objects.loosen(id)
        objects.sync()
        # A `git gc` that began while the pack was kept counts on it, and drops the loose copies.
        if not objects.gc_is_running() and all(map(objects.is_loose, ids)):
            objects.close_packs()
            for suffix in (".idx", ".pack"):
                keep.with_suffix(suffix).unlink(missing_ok=True)
