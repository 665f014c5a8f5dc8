"""Check the packs that arrive, and store them.

dulwich's indexer inflates an entry of any size, syncs nothing, and leaves the pack open to pruning.
"""

from __future__ import annotations

import mmap
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from dulwich import errors, pack
from dulwich.objects import RawObjectID

from pointgit.git.objects.disk import IndexEntry, KeptPack
from pointgit.git.objects.reading import KINDS, LONGEST_HEADER, delta_size, entry_header
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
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
_SMALL_DELTA = 256
_SHORTEST_DELTA = 4  # that Git can read
# Past this much content, compressing each object again costs more than one more pack does.
_UNPACK_BYTES = 2**23
# This much of what arrives stays in memory, since its checks are about to read it.
_REMEMBERED_BYTES = 2**25


class BadObjects(PointError):
    """Report that what was asked of a remote is damaged or too big. Its other tips may be sound."""


class Inbox:
    """Take packs into a repository, and shield them from `git gc` until closed."""

    def __init__(self, git: GitRepository, *, limited: bool = True) -> None:
        """Start empty. Only the user's own push is not `limited` in the size of an object."""
        self.arrived: set[str] = set()
        """The ids of all objects that came in."""
        self._git = git
        self._limited = limited
        self._held = ExitStack()
        self._small_packs: dict[Path, list[str]] = {}

    def receive(self, chunks: Iterable[bytes]) -> None:
        """Check and store the pack that `chunks` make up."""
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
                kept = self._held.enter_context(objects.store.kept_pack())
                return kept, stack.enter_context(kept.temporary.open("x+b"))

            yield lambda chunk: begin()[1].write(chunk)
            if begin.cache_info().currsize:
                self._store(*begin())

    def close(self) -> None:
        """Let `git gc` have the packs, and turn the small ones into loose objects."""
        self._git.objects.just_received = {}
        self._held.close()
        while self._small_packs:
            with suppress(MissingObject):  # no ref came to name it, and `git gc` has pruned it already
                self._unpack(*self._small_packs.popitem())

    def _store(self, kept: KeptPack, file: BinaryIO) -> None:
        objects, config = self._git.objects, self._git.config
        file.flush()
        try:
            with closing(_PackFile(file, objects.format.oid_length, self._limited)) as entries:
                indexer = _Indexer(objects, entries)
                index, checksum = indexer.run()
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
        objects.just_received = indexer.contents
        limit = config.integer("fetch.unpackLimit", config.integer("transfer.unpackLimit", 100))
        if len(ids) < limit and indexer.size < _UNPACK_BYTES:
            self._small_packs[kept.keep] = ids

    def _unpack(self, keep: Path, ids: list[str]) -> None:
        """Turn a small pack into loose objects. Nothing shields those from pruning, so refs come first."""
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
        self.size = 0
        """The total size of the objects, once inflated."""
        self.contents: dict[str, tuple[str, bytes]] = {}
        """The kinds and contents of the first objects."""
        self._objects = objects
        self._entries = entries
        self._ids: dict[int, bytes] = {}
        self._deltas: dict[int | bytes, list[int]] = {}
        """The offsets of the deltas that are yet to be applied, by the offset or id of their base."""
        self._small_deltas: dict[int, bytes] = {}
        """The contents of small deltas by offset, which saves inflating them again."""

    def run(self) -> tuple[list[IndexEntry], bytes]:
        """Return the index and the checksum."""
        checksum = self._checksum()
        crcs = self._scan()
        for offset, id in list(self._ids.items()):
            if offset in self._deltas or id in self._deltas:  # the others need not be inflated again
                type, _, content, _ = self._entries.at(offset)
                self._apply(self._deltas_on(offset, id), KINDS[type], content)
        self._borrow()
        if self._deltas:
            raise ValueError("a delta has no base")
        # One of the two could be a delta on the other, which Git and Point would follow in a circle.
        if len(set(self._ids.values())) < len(self._ids):
            raise ValueError("it holds an object twice")
        return [(id, offset, crcs[offset]) for offset, id in self._ids.items()], checksum

    def _checksum(self) -> bytes:
        data, format = self._entries.data, self._objects.format
        digest = format.new_hash()
        with memoryview(data) as view:
            digest.update(view[: -format.oid_length])
        if digest.digest() != data[-format.oid_length :]:
            raise ValueError("its checksum is wrong")
        return digest.digest()

    def _scan(self) -> dict[int, int]:
        """Hash each whole object and note each delta. Return the CRCs by offset."""
        data, crcs = self._entries.data, {}
        _, count = pack.read_pack_header(data.read)
        offset = data.tell()
        for _ in range(count):
            type, base, content, end = self._entries.at(offset)
            if base is None:
                self._add(offset, KINDS[type], content)
            else:
                self._deltas.setdefault(base, []).append(offset)
                if len(content) < _SMALL_DELTA:
                    self._small_deltas[offset] = content
            crcs[offset] = zlib.crc32(data[offset:end])
            offset = end
        if offset != len(data) - self._objects.format.oid_length:
            raise ValueError("its number of objects is wrong")
        return crcs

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
        """Apply these deltas to `base`, then all that build on their results. Return the ids made."""
        pending, ids = [(offset, base) for offset in offsets], []
        while pending:
            offset, base = pending.pop()
            delta = self._small_deltas.pop(offset, None) or self._entries.at(offset)[2]
            content = b"".join(pack.apply_delta(base, delta))
            ids.append(self._add(offset, kind, content))
            pending += [(child, content) for child in self._deltas_on(offset, ids[-1])]
        return ids

    def _deltas_on(self, offset: int, id: bytes) -> list[int]:
        return self._deltas.pop(offset, []) + self._deltas.pop(id, [])

    def _add(self, offset: int, kind: str, content: bytes) -> bytes:
        """Record the object at an offset, and return its raw id."""
        name = self._objects.hash(kind, content)
        id = self._ids[offset] = bytes.fromhex(name)
        self.size += len(content)
        if self.size < _REMEMBERED_BYTES:
            self.contents[name] = kind, content
        return id


class _PackFile:
    """Read a pack that may be damaged or hostile, by offset. Damage raises one of `_CORRUPT`."""

    def __init__(self, file: BinaryIO, id_length: int, limited: bool) -> None:
        """Map the file. `limited` refuses an object that is too big to fetch, before it is inflated."""
        self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._id_length = id_length
        self._limited = limited

    def at(self, offset: int) -> tuple[int, int | bytes | None, bytes, int]:
        """Return an entry's type, a delta's base by offset or raw id, the content, and the entry's end."""
        data = self.data
        type, size, base, at = entry_header(data[offset : offset + LONGEST_HEADER], 0, self._id_length)
        if base is None and type not in KINDS:
            raise ValueError("an object is of no known type")
        if size > MAX_OBJECT_BYTES:
            self._check(size)
        # No more is inflated than the header has announced.
        inflater, start = zlib.decompressobj(), offset + at
        end = start + (size + 64 if size < _CHUNK else _CHUNK)
        content = inflater.decompress(data[start:end], size + 1)
        if not inflater.eof:
            parts, left = [content], size - len(content)
            while left >= 0 and not inflater.eof and end < len(data):
                parts.append(inflater.decompress(data[end : (end := end + _CHUNK)], left + 1))
                left -= len(parts[-1])
            content = b"".join(parts)
        if len(content) != size or not inflater.eof:
            raise ValueError("an object's size is wrong")
        end = min(end, len(data)) - len(inflater.unused_data)
        if base is not None:
            if len(content) < _SHORTEST_DELTA:
                raise ValueError("a delta is too short")
            self._check(delta_size(content))
        return type, offset + base if isinstance(base, int) else base, content, end

    def close(self) -> None:
        self.data.close()

    def _check(self, size: int) -> None:
        if size > MAX_OBJECT_BYTES and self._limited:
            raise too_big("unless the pack that arrived is corrupt, an object in it", size)


def too_big(what: str, size: int) -> BadObjects:
    """Make the error for an object that is over the limit of a fetch."""
    return BadObjects(
        "input",
        f"{what} takes {size:,} bytes, and Point fetches none over {MAX_OBJECT_BYTES // 10**6} MB",
        "name only the branches that do not hold it",
    )
