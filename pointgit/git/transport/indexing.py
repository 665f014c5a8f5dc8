"""Checking a pack that has arrived, and finding the id of each object in it, as `git index-pack` does.

dulwich inflates each object three times, and several times as slowly.
"""

from __future__ import annotations

import zlib
from contextlib import closing
from typing import BinaryIO, NamedTuple

from dulwich import pack
from dulwich.objects import RawObjectID

from pointgit.git.objects.gc_safety import IndexEntry
from pointgit.git.objects.packs import KINDS
from pointgit.git.objects.store import Objects
from pointgit.git.transport.entries import CORRUPT, Entries
from pointgit.git.transport.exchange import RETRY_OR_CHECK, BadObjects


class Index(NamedTuple):
    entries: list[IndexEntry]
    checksum: bytes
    size: int
    """Of all the objects, once inflated."""


def index_pack(objects: Objects, file: BinaryIO, limited: bool) -> Index:
    """A thin pack gains the bases that it lacks, from `objects`."""
    try:
        with closing(Entries(file, objects.format.oid_length, limited)) as entries:
            indexer = _Indexer(objects, entries)
            index = indexer.run()
    except CORRUPT as error:
        raise BadObjects("transport", f"the pack that arrived is corrupt: {error}", RETRY_OR_CHECK) from None
    if not indexer.borrowed:
        return index
    checksum, added = pack.extend_pack(file, indexer.borrowed, objects.store.get_raw, objects.format)
    return Index([*index.entries, *added], checksum, index.size)


class _Indexer:
    def __init__(self, objects: Objects, entries: Entries) -> None:
        self.borrowed: set[RawObjectID] = set()
        """The bases that are not in the pack."""
        self._objects = objects
        self._entries = entries
        self._ids: dict[int, bytes] = {}
        self._deltas: dict[int | bytes, list[int]] = {}
        """The offsets of those that are yet to be applied, by their base."""

    def run(self) -> Index:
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
        return Index([(id, offset, crcs[offset]) for offset, id in self._ids.items()], checksum, size)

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
