"""Making a pack to send."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from dulwich import pack
from dulwich.object_format import ObjectFormat
from dulwich.objects import RawObjectID

from pointgit.git.objects.gc_safety import pack_entry
from pointgit.git.objects.store import Objects
from pointgit.git.transport.entries import CORRUPT, Entries, too_big
from pointgit.git.transport.exchange import BadObjects
from pointgit.model.errors import Progress
from pointgit.model.events import MAX_OBJECT_BYTES


def build(
    objects: Objects, ids: Sequence[str], progress: Progress | None, *, limited: bool = False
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
            if not (here := _offsets(source.index, rest)):
                continue
            with open(source.data.path, "rb") as file:
                entries = Entries(file, objects.format.oid_length, limited)
        except (pack.PackFileDisappeared, FileNotFoundError, *CORRUPT):
            continue  # `git gc` may have moved its objects, which are looked for again below
        with closing(entries):
            for id, entry in _copies(objects.format, entries, here):
                del rest[id]
                yield entry
    for id in rest:
        if limited and (size := objects.size(id)) > MAX_OBJECT_BYTES:
            raise too_big(f"object {id}", size)
        yield pack_entry(objects.format, *objects.read(id))


def _offsets(index: pack.PackIndex, ids: Iterable[str]) -> dict[int, str]:
    found = {}
    for id in ids:
        try:
            found[index.object_offset(RawObjectID(bytes.fromhex(id)))] = id
        except KeyError:
            continue
    return found


def _copies(format: ObjectFormat, entries: Entries, here: dict[int, str]) -> Iterator[tuple[str, bytes]]:
    """The entries of those objects in one pack, given by offset, that can go as they are."""
    going = set(here.values())
    for offset, id in sorted(here.items()):
        try:
            entry = entries.at(offset)
        except (BadObjects, *CORRUPT):
            continue  # there may be a sound copy, and if not, reading it names the fault
        if entry.base is None:
            yield id, entries.data[offset : entry.end]
        elif (base := here.get(entry.base, "") if isinstance(entry.base, int) else entry.base.hex()) in going:
            header = pack.pack_object_header(pack.REF_DELTA, bytes.fromhex(base), len(entry.content), format)
            yield id, bytes(header) + entries.data[entry.body : entry.end]
