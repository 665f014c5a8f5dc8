"""Make the packs that leave, and check and store those that arrive.

dulwich writes the packs. It does not read the ones that arrive, because it inflates an entry of any size,
inflates each three times, syncs nothing, and leaves the pack open to pruning.
"""

from __future__ import annotations

import mmap
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from dulwich import errors, pack
from dulwich.object_format import ObjectFormat
from dulwich.objects import RawObjectID

from pointgit.git.objects.gc_safety import IndexEntry, KeptPack, kept_pack
from pointgit.git.objects.packs import KINDS, LONGEST_HEADER, entry_header, of_delta
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError, Progress
from pointgit.model.events import MAX_OBJECT_BYTES

RETRY_OR_CHECK = "try again; if it stays so, check the remote"

_CORRUPT = (
    struct.error,
    zlib.error,
    AssertionError,
    IndexError,
    KeyError,
    OverflowError,
    TypeError,
    ValueError,
    errors.ApplyDeltaError,
    errors.ChecksumMismatch,
    errors.FileFormatException,
)
_CHUNK = 2**20
_SHORTEST_DELTA = 4  # that Git can read
_TYPES = {kind: number for number, kind in KINDS.items()}
# A socket's time-out covers one whole write, however well the data flows.
_LONGEST_WRITE = 2**16
# Past this much content, compressing each object again costs more than one more pack does.
_UNPACK_BYTES = 2**23


class BadObjects(PointError):
    """Report that what was asked of a remote is damaged or too big. Its other tips may be sound."""


def build(
    objects: Objects, ids: Sequence[str], progress: Progress | None, *, limited: bool = False
) -> Iterator[bytes]:
    """Yield a pack of `ids`, piece by piece."""
    return iter(pack.PackChunkGenerator(objects.format, len(ids), records(objects, ids, progress, limited)))


def records(
    objects: Objects, ids: Sequence[str], progress: Progress | None, limited: bool = False
) -> Iterator[pack.UnpackedObject]:
    """Yield `ids` for dulwich's pack writer. `limited` refuses an object that is too big to fetch."""
    for number, (id, entry) in enumerate(_entries(objects, ids, limited), 1):
        # dulwich writes these chunks as the whole entry, so they include its header.
        record = pack.UnpackedObject(entry[0] >> 4 & 7, sha=bytes.fromhex(id))
        record.comp_chunks = [entry[at : at + _LONGEST_WRITE] for at in range(0, len(entry), _LONGEST_WRITE)]
        yield record
        if progress and (number % 64 == 0 or number == len(ids)):
            progress(f"Packing objects: {number}/{len(ids)}")


class Inbox:
    """Take packs into a repository, and shield them from `git gc` until closed."""

    def __init__(self, git: GitRepository, *, limited: bool = True) -> None:
        """Start empty. Only the user's own push is not `limited` in the size of an object."""
        self.arrived: set[str] = set()
        self._git = git
        self._limited = limited
        self._held = ExitStack()
        self._small: dict[Path, list[str]] = {}

    def receive(self, chunks: Iterable[bytes]) -> None:
        with self.receiving() as write:
            for chunk in chunks:
                write(chunk)

    @contextmanager
    def receiving(self) -> Iterator[Callable[[bytes], int]]:
        """Give a function that takes a pack piece by piece. If it is called, store the pack at the end."""
        objects = self._git.objects
        with ExitStack() as stack:

            @cache
            def begin() -> tuple[KeptPack, BinaryIO]:
                kept = self._held.enter_context(
                    kept_pack(objects.path / "pack", objects.format, self._git.files)
                )
                return kept, stack.enter_context(kept.temporary.open("x+b"))

            yield lambda chunk: begin()[1].write(chunk)
            if begin.cache_info().currsize:
                self._store(*begin())

    def close(self) -> None:
        self._held.close()
        while self._small:
            with suppress(MissingObject):  # no ref came to name it, and `git gc` has pruned it already
                self._unpack(*self._small.popitem())

    def _store(self, kept: KeptPack, file: BinaryIO) -> None:
        objects, config = self._git.objects, self._git.config
        file.flush()
        try:
            with closing(_PackFile(file, objects.format.oid_length, self._limited)) as entries:
                indexer = _Indexer(objects, entries)
                index, checksum, size = indexer.run()
        except _CORRUPT as error:
            message = f"the pack that arrived is corrupt: {error}"
            raise BadObjects("transport", message, RETRY_OR_CHECK) from None
        if indexer.borrowed:  # a thin pack gains the bases that it lacks
            checksum, added = pack.extend_pack(file, indexer.borrowed, objects.store.get_raw, objects.format)
            index += added
        if not index:
            return
        kept.install(file, index, checksum)
        ids = [id.hex() for id, _, _ in index]
        self.arrived.update(ids)
        limit = config.integer("fetch.unpackLimit", config.integer("transfer.unpackLimit", 100))
        if len(ids) < limit and size < _UNPACK_BYTES:
            self._small[kept.keep] = ids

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


class _Indexer:
    """Check a pack and find the id of each object in it, as `git index-pack` does."""

    def __init__(self, objects: Objects, entries: _PackFile) -> None:
        self.borrowed: set[RawObjectID] = set()
        """The bases that are not in the pack."""
        self._objects = objects
        self._entries = entries
        self._ids: dict[int, bytes] = {}
        self._deltas: dict[int | bytes, list[int]] = {}
        """The offsets of those that are yet to be applied, by their base."""

    def run(self) -> tuple[list[IndexEntry], bytes, int]:
        """Return the index, the checksum, and the size of all the objects once inflated."""
        checksum = self._checksum()
        crcs, size = self._scan()
        for offset, id in list(self._ids.items()):
            if offset in self._deltas or id in self._deltas:  # the others need not be inflated again
                base = self._entries.at(offset)
                self._apply(self._deltas_on(offset, id), KINDS[base.type], base.content)
        self._borrow()
        if self._deltas:
            raise ValueError("a delta has no base")
        # One of the two could be a delta on the other, which Git and Point would follow in a circle.
        if len(set(self._ids.values())) < len(self._ids):
            raise ValueError("it holds an object twice")
        return [(id, offset, crcs[offset]) for offset, id in self._ids.items()], checksum, size

    def _checksum(self) -> bytes:
        data, format = self._entries.data, self._objects.format
        digest = format.new_hash()
        with memoryview(data) as view:
            digest.update(view[: -format.oid_length])
        if digest.digest() != data[-format.oid_length :]:
            raise ValueError("its checksum is wrong")
        return digest.digest()

    def _scan(self) -> tuple[dict[int, int], int]:
        """Name each whole object and note each delta. Returns the CRCs by offset, and the full size."""
        data, crcs, size = self._entries.data, {}, 0
        _, count = pack.read_pack_header(data.read)
        offset = data.tell()
        for _ in range(count):
            entry = self._entries.at(offset)
            if entry.base is None:
                self._name(offset, KINDS[entry.type], entry.content)
            else:
                self._deltas.setdefault(entry.base, []).append(offset)
            crcs[offset] = zlib.crc32(data[offset : entry.end])
            offset, size = entry.end, size + entry.size
        if offset != len(data) - self._objects.format.oid_length:
            raise ValueError("its number of objects is wrong")
        return crcs, size

    def _borrow(self) -> None:
        """Apply the deltas on objects that the repository has."""
        for id in [base for base in self._deltas if isinstance(base, bytes)]:
            if id in self._deltas and id.hex() in self._objects:
                # Stored, such a circle would hide the sound copy from every reader.
                if id in self._apply(self._deltas.pop(id), *self._objects.read(id.hex())):
                    raise ValueError("an object is a delta on itself")
                self.borrowed.add(RawObjectID(id))
        self.borrowed.difference_update(self._ids.values())

    def _apply(self, offsets: list[int], kind: str, base: bytes) -> list[bytes]:
        """Name the results of these deltas, and of all that rest on them. Returns their ids."""
        pending, ids = [(offset, base) for offset in offsets], []
        while pending:
            offset, base = pending.pop()
            content = b"".join(pack.apply_delta(base, self._entries.at(offset).content))
            ids.append(self._name(offset, kind, content))
            pending += [(child, content) for child in self._deltas_on(offset, ids[-1])]
        return ids

    def _deltas_on(self, offset: int, id: bytes) -> list[int]:
        return self._deltas.pop(offset, []) + self._deltas.pop(id, [])

    def _name(self, offset: int, kind: str, content: bytes) -> bytes:
        id = self._ids[offset] = bytes.fromhex(self._objects.hash(kind, content))
        return id


class _Entry(NamedTuple):
    """Hold one entry of a pack, inflated."""

    type: int
    base: int | bytes | None
    """For a delta, the offset or the raw id of what it applies to."""
    content: bytes
    size: int
    """The most that reading the object takes, which for a delta may be its base or its result."""
    body: int
    """The offset at which the header ends."""
    end: int


class _PackFile:
    """Read a pack that may be damaged or hostile, by offset. Damage raises one of `_CORRUPT`."""

    def __init__(self, file: BinaryIO, id_length: int, limited: bool) -> None:
        """Map the file. `limited` refuses an object that is too big to fetch, before it is inflated."""
        self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._id_length = id_length
        self._limited = limited

    def at(self, offset: int) -> _Entry:
        header = self.data[offset : offset + LONGEST_HEADER]
        type, size, base, length = entry_header(header, 0, self._id_length)
        if base is None and type not in KINDS:
            raise ValueError("an object is of no known type")
        content, end = self._inflate(offset + length, self._allowed(size))
        if base is not None:
            if size < _SHORTEST_DELTA:
                raise ValueError("a delta is too short")
            size = self._allowed(max(size, of_delta(content)))
        return _Entry(
            type, offset + base if isinstance(base, int) else base, content, size, offset + length, end
        )

    def close(self) -> None:
        self.data.close()

    def _allowed(self, size: int) -> int:
        if self._limited and size > MAX_OBJECT_BYTES:
            raise _too_big("unless the pack that arrived is corrupt, an object in it", size)
        return size

    def _inflate(self, at: int, size: int) -> tuple[bytes, int]:
        """Return the content and its end. No more is inflated than the header has announced."""
        inflater, parts, step = zlib.decompressobj(), [], min(size + 64, _CHUNK)
        while size >= 0 and not inflater.eof and (chunk := self.data[at : at + step]):
            parts.append(inflater.decompress(chunk, size + 1))
            at, size = at + len(chunk), size - len(parts[-1])
        if size or not inflater.eof:
            raise ValueError("an object's size is wrong")
        return b"".join(parts), at - len(inflater.unused_data)


def _too_big(what: str, size: int) -> BadObjects:
    return BadObjects(
        "input",
        f"{what} takes {size:,} bytes, and Point fetches none over {MAX_OBJECT_BYTES // 10**6} MB",
        "name only the branches that do not hold it",
    )


def _entries(objects: Objects, ids: Sequence[str], limited: bool) -> Iterator[tuple[str, bytes]]:
    """Yield each id and its entry. Copy what is packed already, even a delta if its base goes along."""
    rest = dict.fromkeys(ids)
    for source in objects.store.packs:
        try:
            if not (here := _offsets(source.index, rest)):
                continue
            with open(source.data.path, "rb") as file:
                entries = _PackFile(file, objects.format.oid_length, limited)
        except (pack.PackFileDisappeared, FileNotFoundError, *_CORRUPT):
            continue  # `git gc` may have moved its objects, which are looked for again below
        with closing(entries):
            for id, entry in _copies(objects.format, entries, here):
                del rest[id]
                yield id, entry
    for id in rest:
        if limited and (size := objects.size(id)) > MAX_OBJECT_BYTES:
            raise _too_big(f"object {id}", size)
        kind, content = objects.read(id)
        yield (
            id,
            b"".join(pack.pack_object_chunks(_TYPES[kind], [content], objects.format, compression_level=1)),
        )


def _offsets(index: pack.PackIndex, ids: Iterable[str]) -> dict[int, str]:
    found = {}
    for id in ids:
        try:
            found[index.object_offset(RawObjectID(bytes.fromhex(id)))] = id
        except KeyError:
            continue
    return found


def _copies(format: ObjectFormat, entries: _PackFile, here: dict[int, str]) -> Iterator[tuple[str, bytes]]:
    """Yield the entries of those objects in one pack, given by offset, that can go as they are."""
    going = set(here.values())
    for offset, id in sorted(here.items()):
        try:
            entry = entries.at(offset)
        except (BadObjects, *_CORRUPT):
            continue  # there may be a sound copy, and if not, reading it names the fault
        if entry.base is None:
            yield id, entries.data[offset : entry.end]
        elif (base := here.get(entry.base, "") if isinstance(entry.base, int) else entry.base.hex()) in going:
            header = pack.pack_object_header(pack.REF_DELTA, bytes.fromhex(base), len(entry.content), format)
            yield id, bytes(header) + entries.data[entry.body : entry.end]
