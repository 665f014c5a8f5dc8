"""Read objects quickly: find them in packs, tell their size without inflating them, and parse them.

dulwich takes several times as long for each object (benchmarks/plain_dulwich.py), which a walk over thousands
of commits cannot afford. Whatever this reader does not find (alternates, old index formats, a delta on
another pack) is left to dulwich. As in Git's own reads, zlib's checksum is verified and the id is not.
A malformed object raises ValueError.
"""

import mmap
import os
import re
import struct
import zlib
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

DIRECTORY, FILE, EXECUTABLE, SYMLINK, GITLINK = 0o040000, 0o100644, 0o100755, 0o120000, 0o160000
KINDS = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
KIND_NUMBERS = {kind: number for number, kind in KINDS.items()}
LONGEST_HEADER = 64
"""Of a pack's entry. A number in a damaged one could go on for megabytes."""

# Enough for the code tables that come before the first bytes of a zlib stream.
_HEAD_BYTES = 1024
_OFFSET_DELTA, _ID_DELTA = 6, 7
_INDEX_HEADER = b"\xfftOc\0\0\0\2"
_IDS_START = len(_INDEX_HEADER) + 256 * 4
_LARGE_OFFSET = 1 << 31
_CACHE_BYTES = 8 * 2**20
_CACHE_ENTRY_BYTES = 200
_SCANNED_IDS = 128
# Listing this many entries of an index takes about as long as compressing one object again.
_LISTED_PER_OBJECT = 100
_CHUNK = 2**20
# A copy command's bits say which bytes follow it: four of the start, then three of the length.
_COPY_SHIFTS = [[8 * bit for bit in range(7) if bits >> bit & 1] for bits in range(128)]
_uint32 = struct.Struct(">I").unpack_from


def canonical_mode(mode: int) -> int:
    """Reduce a file's mode to what Git keeps: its type, and whether its owner may run it."""
    kind = mode & 0o170000
    return kind if kind != 0o100000 else EXECUTABLE if mode & 0o100 else FILE


class Signature(NamedTuple):
    person: str
    """`Name <address>`."""
    time: int
    offset: int
    """Seconds east of UTC."""

    @property
    def date(self) -> str:
        """Format the date as Git stores it: `1798880826 +0100`."""
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        return f"{self.time} {'-' if self.offset < 0 else '+'}{hours:02}{minutes:02}"

    @property
    def line(self) -> str:
        return f"{self.person} {self.date}"


class CommitRecord(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    author: Signature
    message: str


class TreeEntry(NamedTuple):
    name: bytes
    mode: int
    id: str


def parse_links(content: bytes, id_length: int) -> tuple[str, list[str], bytes]:
    """Return a commit's tree and parents, and all that follows `author `."""
    if not (found := _links_pattern(id_length).match(content)):
        raise ValueError("it does not start with a tree, parents and an author")
    words = found[0].decode().split()
    return words[1], words[3::2], content[found.end() :]


@cache
def _links_pattern(id_length: int) -> re.Pattern[bytes]:
    # Ids become file names, so nothing but their digits may pass.
    return re.compile(rb"tree [0-9a-f]{%d}\n(?:parent [0-9a-f]{%d}\n)*author " % (id_length, id_length))


def parse_commit(id: str, content: bytes) -> CommitRecord:
    tree, parents, rest = parse_links(content, len(id))
    headers, _, message = rest.decode("utf-8", "surrogateescape").partition("\n\n")
    return CommitRecord(id, tree, tuple(parents), parse_signature(headers.partition("\n")[0]), message)


def parse_tree(content: bytes, id_bytes: int) -> list[TreeEntry]:
    entries, size = [], 0
    for mode, name, id in re.findall(rb"(?s)([0-7]+) ([^\0]+)\0(.{%d})" % id_bytes, content):
        entries.append(TreeEntry(name, int(mode, 8), id.hex()))
        size += len(mode) + len(name) + id_bytes + 2
    if size != len(content):
        raise ValueError("an entry is cut short or garbled")
    return entries


def parse_signature(line: str) -> Signature:
    """Parse an author or committer line. Like Git, take a missing or garbled date for the start of 1970."""
    person, bracket, date = line.rpartition(">")
    time, _, zone = date.strip().partition(" ")
    if not (time.isdecimal() and zone[1:].isdecimal()):
        return Signature(person + bracket, 0, 0)
    hours, minutes = divmod(int(zone[1:]), 100)
    return Signature(person + bracket, int(time), (hours * 60 + minutes) * (-60 if zone[0] == "-" else 60))


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return Git's variable-length number, in which each further byte also adds one, and its end."""
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def pack_varint(value: int) -> bytes:
    encoded = [value & 0x7F]
    while value := value >> 7:
        value -= 1
        encoded.append(0x80 | value & 0x7F)
    return bytes(reversed(encoded))


class Packs:
    """Read from packs, also after `git gc` has deleted them. Damage raises ValueError or zlib.error.

    Threads may read at once, and beside one `scan` or `close`.
    """

    def __init__(self, objects_dir: Path, oid_length: int) -> None:
        self._directory = objects_dir / "pack"
        self._oid_length = oid_length
        self._open: dict[str, _Pack] = {}
        self._cache = _Cache()

    def read(self, id: str) -> tuple[str, bytes] | None:
        """Return an object's kind and content, if a pack that the last `scan` saw has it."""
        binary = bytes.fromhex(id)
        for pack in self._open.values():
            if offset := pack.find(binary):
                return pack.read(offset)
        return None

    def size(self, id: str) -> int | None:
        """Return the bytes that reading an object would take, if a pack that the last `scan` saw has it."""
        binary = bytes.fromhex(id)
        return next((pack.size(at) for pack in self._open.values() if (at := pack.find(binary))), None)

    def holding(self, id: str) -> list[str]:
        """Return the paths of the indexes that list an object."""
        binary = bytes.fromhex(id)
        return [path for path, pack in self._open.items() if pack.find(binary)]

    def entries(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield those of `ids` that can go into another pack without being inflated, each with its entry."""
        rest = set(ids)
        for pack in self._open.values():
            if pack.count <= _LISTED_PER_OBJECT * len(rest):
                # What damage keeps from being copied is read later, and that names the fault.
                with suppress(IndexError, struct.error):
                    for id, entry in pack.entries(rest):
                        rest.remove(id)
                        yield id, entry

    def scan(self) -> bool:
        """Open new packs and let go of deleted ones. True if any is new."""
        known, found = self._open, {}
        for path in _indexes(self._directory):
            try:
                found[path] = known.get(path) or _Pack(path, self._oid_length, self._cache)
            except (OSError, ValueError):
                continue  # Being written, being deleted or in another format: dulwich has the last word.
        self._open = dict(sorted(found.items(), key=lambda item: -item[1].count))
        return not found.keys() <= known.keys()

    def close(self) -> None:
        """Let go of the packs. Each is unmapped once the last thread that is reading it has finished."""
        self._open = {}


class _Cache:
    """Hold recent delta bases in two generations: when the young one is full, the old one goes."""

    def __init__(self) -> None:
        self.young: dict[int, tuple[str, bytes]] = {}
        self.old: dict[int, tuple[str, bytes]] = {}
        self._size = 0
        self._reserved = 0

    def reserve(self, size: int) -> int:
        """Return the start of a range of keys that no other pack has."""
        self._reserved += size
        return self._reserved - size

    def add(self, key: int, found: tuple[str, bytes]) -> None:
        size = len(found[1]) + _CACHE_ENTRY_BYTES
        if size > _CACHE_BYTES:
            return
        self._size += size
        if self._size > _CACHE_BYTES:
            self.old, self.young, self._size = self.young, {}, size
        self.young[key] = found


class _Pack:
    def __init__(self, index_path: str, oid_length: int, cache: _Cache) -> None:
        self._index = index = _map(index_path)
        if index[: len(_INDEX_HEADER)] != _INDEX_HEADER or len(index) < _IDS_START:
            raise ValueError("not a version 2 index")
        self._fanout = (0, *struct.unpack_from(">256I", index, len(_INDEX_HEADER)))
        self.count: int = self._fanout[-1]
        self._offsets = _IDS_START + self.count * (oid_length + 4)
        self._data = _map(index_path.removesuffix("idx") + "pack")
        if self._data[-oid_length:] != index[-2 * oid_length : -oid_length]:
            raise ValueError("the index is not this pack's")
        self._oid_length = oid_length
        self._cache = cache
        self._key = cache.reserve(len(self._data))

    def find(self, id: bytes) -> int:
        """Return an object's offset, or 0."""
        index, length = self._index, self._oid_length
        low, high = self._fanout[id[0]], self._fanout[id[0] + 1]
        while high - low > _SCANNED_IDS:
            middle = (low + high) // 2
            start = _IDS_START + middle * length
            low, high = (low, middle) if id < index[start : start + length] else (middle, high)
        at = index.find(id, _IDS_START + low * length, _IDS_START + high * length)
        position, misaligned = divmod(at - _IDS_START, length)
        if at < 0 or misaligned or len(id) != length:
            return 0
        offset: int = _uint32(index, self._offsets + 4 * position)[0]
        return offset if offset < _LARGE_OFFSET else self._large_offset(offset)

    def entries(self, wanted: Container[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the wanted entries whose CRCs match. A delta needs a wanted base, and names it by id."""
        index, data, length, count = self._index, self._data, self._oid_length, self.count
        ids = index[_IDS_START : _IDS_START + count * length].hex(" ", length).split()
        crcs, offsets = (struct.unpack_from(f">{count}I", index, self._offsets - n) for n in (4 * count, 0))
        starts = [each if each < _LARGE_OFFSET else self._large_offset(each) for each in offsets]
        going = {start: (id, crc) for start, id, crc in zip(starts, ids, crcs, strict=False) if id in wanted}
        bases = {id for id, _ in going.values()}
        for start, end in pairwise([*sorted(starts), len(data) - length]):
            if start not in going or zlib.crc32(entry := data[start:end]) != going[start][1]:
                continue
            if entry[0] >> 4 & 7 not in KINDS:
                _, _, base, body = entry_header(data, start, length)
                base_id = base.hex() if isinstance(base, bytes) else going.get(base or 0, [""])[0]
                if base_id not in bases:
                    continue
                size = entry[1 : next(at for at, byte in enumerate(entry, 1) if byte < 128)]
                entry = bytes([entry[0] | _ID_DELTA << 4]) + size + bytes.fromhex(base_id) + data[body:end]
            yield going[start][0], entry

    def read(self, offset: int) -> tuple[str, bytes] | None:
        cache, key = self._cache, self._key
        deltas: dict[int, bytes] = {}
        try:
            while not (found := cache.young.get(key + offset) or cache.old.get(key + offset)):
                kind, base, content = self._entry(offset)
                if kind in KINDS:
                    found = KINDS[kind], content
                    if deltas:
                        cache.add(key + offset, found)
                    break
                if base is None:
                    return None
                deltas[offset] = content
                if base in deltas or base <= 0:
                    raise ValueError("its delta has no base")
                offset = base
            while deltas:
                offset, delta = deltas.popitem()
                found = found[0], _apply_delta(found[1], delta)
                cache.add(key + offset, found)
        except IndexError:
            raise ValueError("it is cut short") from None
        return found

    def size(self, offset: int) -> int:
        """Return an entry's size: for a delta, the largest of itself, its base and its result."""
        _, size, base, length = entry_header(
            self._data[offset : offset + LONGEST_HEADER], 0, self._oid_length
        )
        if base is None:
            return size
        starts = range(offset + length, len(self._data), _HEAD_BYTES)
        return max(size, delta_size(_inflated_start(self._data[at : at + _HEAD_BYTES] for at in starts)))

    def _large_offset(self, listed: int) -> int:
        at = self._offsets + 4 * self.count + 8 * (listed - _LARGE_OFFSET)
        return int.from_bytes(self._index[at : at + 8], "big")

    def _entry(self, offset: int) -> tuple[int, int | None, bytes]:
        """Return an entry's type, the offset of a delta's base if this pack has it, and the content."""
        data = self._data
        kind, size, base, at = entry_header(data, offset, self._oid_length)
        if isinstance(base, bytes):
            base = self.find(base) or None
        if size < _CHUNK:
            # One call into a buffer of the right size is a fifth quicker. An odd stream takes the long way.
            with suppress(zlib.error):
                content = zlib.decompress(memoryview(data)[at : at + size + 64], bufsize=size + 1)
                if len(content) == size:
                    return kind, base, content
        inflater = zlib.decompressobj()
        step = size + 64 if size < _CHUNK else _CHUNK
        content = inflater.decompress(data[at : at + step])
        if not inflater.eof:
            parts = [content]
            while not inflater.eof and (at := at + step) < len(data):
                parts.append(inflater.decompress(data[at : at + step]))
            content = b"".join(parts)
        if len(content) != size or not inflater.eof:
            raise ValueError("its size is wrong")
        return kind, base, content


def entry_header(
    data: bytes | mmap.mmap, offset: int, id_length: int
) -> tuple[int, int, int | bytes | None, int]:
    """Return an entry's type, its inflated size, a delta's base by offset or id, and the header's end."""
    byte = data[offset]
    kind, size, shift, at = byte >> 4 & 7, byte & 15, 4, offset + 1
    while byte > 127:
        byte = data[at]
        size, shift, at = size | (byte & 127) << shift, shift + 7, at + 1
    if kind == _OFFSET_DELTA:
        distance, byte = -1, 128
        while byte > 127:
            byte = data[at]
            distance, at = (distance + 1) << 7 | byte & 127, at + 1
        return kind, size, offset - distance, at
    if kind == _ID_DELTA:
        return kind, size, data[at : at + id_length], at + id_length
    return kind, size, None, at


def _apply_delta(base: bytes, delta: bytes) -> bytes:
    at = 0
    while delta[at] > 127:  # the base's size
        at += 1
    at, size, shift, byte = at + 1, 0, 0, 128
    while byte > 127:
        byte = delta[at]
        size, shift, at = size | (byte & 127) << shift, shift + 7, at + 1
    parts, end = [], len(delta)
    while at < end:
        command = delta[at]
        at += 1
        if command > 127:
            copy = 0
            for shift in _COPY_SHIFTS[command & 127]:
                copy |= delta[at] << shift
                at += 1
            start = copy & 0xFFFFFFFF
            parts.append(base[start : start + (copy >> 32 or 0x10000)])
        else:
            parts.append(delta[at : at + command])
            at += command
    result = b"".join(parts)
    if len(result) != size:
        raise ValueError("its delta does not fit its base")
    return result


def _indexes(directory: Path) -> list[str]:
    names = os.listdir(directory) if directory.is_dir() else []
    return [f"{directory}/{name}" for name in names if name.endswith(".idx")]


def _map(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def loose_size(file: BinaryIO) -> int:
    header = _inflated_start(iter(lambda: file.read(_HEAD_BYTES), b"")).partition(b"\0")[0]
    return int(header.partition(b" ")[2])


def delta_size(delta: bytes) -> int:
    """Return the larger of the sizes of a delta's base and its result."""
    stream = iter(delta)
    return max(_number(stream), _number(stream))


def _inflated_start(blocks: Iterator[bytes]) -> bytes:
    inflater, start = zlib.decompressobj(), b""
    while len(start) < 32 and not inflater.eof and (more := next(blocks, b"")):
        start += inflater.decompress(more, 32)
    return start


def _number(stream: Iterator[int]) -> int:
    value = shift = 0
    for byte in stream:
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        if (shift := shift + 7) > 64:
            break
    raise ValueError("a size has no end")


def mismatched(objects_dir: Path, length: int) -> Iterator[Path]:
    """Yield the packs that do not end in the checksum which their index gives. dulwich does not name them."""
    for index in sorted(objects_dir.glob("pack/*.idx")):
        pack = index.with_suffix(".pack")
        with suppress(FileNotFoundError):  # `git gc` is replacing it
            if not (expected := _tail(index, 2 * length)[:length]) or _tail(pack, length) != expected:
                yield pack


def _tail(path: Path, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - length))
        return file.read()
