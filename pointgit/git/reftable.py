"""Read and write one reftable: a sorted, immutable file of refs and reflog entries.

dulwich's reader misses refs past the first block, rejects SHA-256 and knows no reflog. The format is in Git's
Documentation/technical/reftable.adoc.
"""

from __future__ import annotations

import mmap
import os
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pointgit.git.objects.reading import Signature, pack_varint, read_varint
from pointgit.model.errors import PointError

REFS, LOGS, _INDEX = b"r", b"g", b"i"
DELETED, ID, _PEELED, SYMBOLIC = range(4)
"""The types of a ref's record. A log's has only the first two."""

_BLOCK_BYTES, _RESTART_INTERVAL = 4096, 16
_BLOCK_OVERHEAD = 64
"""At most this much of a block with one record is headers and lengths."""
_STRING_OVERHEAD = 5
_MAPPED_BYTES = 2**20
_LAST_UPDATE = 2**64 - 1
_POSITIONS = struct.Struct(">5Q")


class Record(NamedTuple):
    key: bytes
    """A ref's name. For a log, `log_key` makes it."""
    type: int
    value: bytes = b""
    """As stored, so that a merge need not understand it."""
    number: int = 0
    """The update that wrote a ref. In an index, the position of the block that ends with this key."""

    def room_left(self, block_bytes: int) -> int:
        """Measure what Git's block has left beside this record. Below 0, Git can change no ref at all."""
        return (block_bytes or _BLOCK_BYTES) - len(self.key) - len(self.value) - _BLOCK_OVERHEAD


class LogEntry(NamedTuple):
    update: int
    old: str
    new: str
    time: int
    message: bytes


class Table:
    """Read the records of one file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.size = os.fstat(file.fileno()).st_size
            is_large = self.size > _MAPPED_BYTES
            self._data = data = (
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read()
            )
        self._path = path
        self._header_bytes = 24 if data[4:5] == b"\1" else 28
        footer = data[-(self._header_bytes + _POSITIONS.size + 4) :]
        if (
            data[:5] not in (b"REFT\1", b"REFT\2")
            or zlib.crc32(footer[:-4]).to_bytes(4, "big") != footer[-4:]
        ):
            raise self._damaged()
        self._block_bytes = int.from_bytes(data[5:8], "big")
        self.first_update, self.last_update = map(int, struct.unpack_from(">QQ", footer, 8))
        self.id_bytes = 32 if footer[24 : self._header_bytes] == b"s256" else 20
        ref_index, _, _, logs, log_index = _POSITIONS.unpack_from(footer, self._header_bytes)
        self._roots = {REFS: ref_index, LOGS: log_index or logs}

    def records(self, section: bytes, start: bytes = b"") -> Iterator[Record]:
        """Yield the records of REFS or LOGS in order, from the first whose key is not before `start`."""
        try:
            position = self._roots[section]
            while self._kind(position) == _INDEX:
                if (found := next(self._scan(_INDEX, position, start), None)) is None:
                    return
                if found.number >= position:
                    raise ValueError("an index points ahead")
                position = found.number
            yield from self._scan(section, position, start)
        except (ValueError, IndexError, struct.error, zlib.error):
            raise self._damaged() from None

    def find(self, section: bytes, key: bytes) -> Record | None:
        record = next(self.records(section, key), None)
        return record if record and record.key == key else None

    def _kind(self, position: int) -> bytes:
        at = position or self._header_bytes  # the first block includes the file's header
        return self._data[at : at + 1]

    def _scan(self, kind: bytes, position: int, start: bytes) -> Iterator[Record]:
        while self._kind(position) == kind:
            block, position = self._block(kind, position)
            yield from (record for record in self._decode(kind, block, start) if record.key >= start)

    def _block(self, kind: bytes, position: int) -> tuple[bytes, int]:
        """Return a block's inflated bytes, and the position of the next."""
        body = (position or self._header_bytes) + 4
        end = position + int.from_bytes(self._data[body - 3 : body], "big")
        if end <= body:
            raise ValueError("a block is empty")
        if kind != LOGS:
            is_padded = not self._data[end]
            return self._data[position:end], max(end, position + self._block_bytes * is_padded)
        inflater, deflated = zlib.decompressobj(), self._data[body : end + (end - body) // 8 + 64]
        block = self._data[position:body] + inflater.decompress(deflated, end - body + 1)
        if not inflater.eof:
            raise ValueError("a block is cut short")
        return block, body + len(deflated) - len(inflater.unused_data)

    def _decode(self, kind: bytes, block: bytes, start: bytes) -> Iterator[Record]:
        """Yield a block's records, from the last whole key that is not after `start`."""
        end = len(block) - 2 - 3 * int.from_bytes(block[-2:], "big")
        restarts = [int.from_bytes(block[at : at + 3], "big") for at in range(end, len(block) - 2, 3)]
        skipped = bisect_right(restarts, start, key=lambda at: _read_key(block, at, b"")[0])
        at, key = restarts[max(skipped - 1, 0)], b""
        while at < end:
            key, type, at = _read_key(block, at, key)
            number, at = (0, at) if kind == LOGS else read_varint(block, at)
            value, at = at, self._value_end(kind, type, block, at)
            yield Record(key, type, block[value:at], number + self.first_update * (kind == REFS))

    def _value_end(self, kind: bytes, type: int, block: bytes, at: int) -> int:
        if type == DELETED:  # an index has no value either
            return at
        if kind == LOGS:
            return _read_log(block, at, self.id_bytes)[-1]
        if type > SYMBOLIC:
            raise ValueError("a ref has an unknown type")
        return _read_string(block, at)[1] if type == SYMBOLIC else at + self.id_bytes * type

    def _damaged(self) -> PointError:
        return PointError("damaged", f"{self._path} is corrupt", "restore it from a backup, or clone again")


def serialize(refs: list[Record], logs: list[Record], updates: tuple[int, int], id_bytes: int) -> bytes:
    """Return a table of sorted records, which covers a range of updates."""
    longest = max((len(record.key) + len(record.value) for record in refs + logs), default=0)
    # An index gets smaller only with two keys to a block.
    block_bytes = max(_BLOCK_BYTES, 2 * (longest + _BLOCK_OVERHEAD))
    version, hash_name = (b"\2", b"s256") if id_bytes == 32 else (b"\1", b"")
    header = b"REFT" + version + block_bytes.to_bytes(3, "big") + struct.pack(">QQ", *updates) + hash_name
    writer = _Writer(header, block_bytes)
    _, ref_index = writer.section(REFS, [ref._replace(number=ref.number - updates[0]) for ref in refs])
    footer = header + _POSITIONS.pack(ref_index, 0, 0, *writer.section(LOGS, logs))
    return bytes(writer.output or header) + footer + zlib.crc32(footer).to_bytes(4, "big")


class _Writer:
    """Lay records out in blocks, each section followed by its index."""

    def __init__(self, header: bytes, block_bytes: int) -> None:
        self.output = bytearray()
        self._header, self._block_bytes = header, block_bytes
        self._padding = 0

    def section(self, kind: bytes, records: list[Record]) -> tuple[int, int]:
        """Write some records and their index. Return where each starts, or 0 if there is none."""
        blocks = list(self._blocks(kind, records))
        start, index = blocks[0].number if blocks else 0, 0
        while len(blocks) > 1:
            blocks = list(self._blocks(_INDEX, blocks))
            index = blocks[0].number
        return start, index

    def _blocks(self, kind: bytes, records: Iterable[Record]) -> Iterator[Record]:
        """Write records into blocks, and yield an index record for each block."""
        body, restarts, count, last = bytearray(), list[int](), 0, b""
        for record in records:
            entry = _encode(kind, record, last if count % _RESTART_INTERVAL else b"")
            if len(self._header) + 4 + len(body) + len(entry) + 3 * len(restarts) + 5 > self._block_bytes:
                yield Record(last, 0, number=self._flush(kind, body, restarts))
                body, restarts, count, entry = bytearray(), [], 0, _encode(kind, record, b"")
            if not count % _RESTART_INTERVAL:
                restarts.append(len(body))
            body += entry
            count, last = count + 1, record.key
        if body:
            yield Record(last, 0, number=self._flush(kind, body, restarts))

    def _flush(self, kind: bytes, body: bytearray, restarts: list[int]) -> int:
        """Write one block, and return its position. A log block has no padding on either side."""
        self.output += bytes(self._padding * (kind != LOGS))
        position, header = len(self.output), b"" if self.output else self._header
        body += b"".join((len(header) + 4 + at).to_bytes(3, "big") for at in restarts)
        body += len(restarts).to_bytes(2, "big")
        length = len(header) + 4 + len(body)
        self.output += (
            header + kind + length.to_bytes(3, "big") + (zlib.compress(body) if kind == LOGS else body)
        )
        self._padding = (self._block_bytes - length) * (kind != LOGS)
        return position


def symbolic_record(name: bytes, target: bytes, update: int) -> Record:
    return Record(name, SYMBOLIC, _pack_string(target), update)


def symbolic_target(record: Record) -> bytes:
    return _read_string(record.value, 0)[0]


def log_key(name: bytes, update: int) -> bytes:
    """Return the key of a log entry, which sorts a ref's newest first."""
    return name + b"\0" + (_LAST_UPDATE - update).to_bytes(8, "big")


def log_record(
    name: bytes, update: int, ids: bytes, who: Signature, message: bytes, block_bytes: int = 0
) -> Record:
    """Make a log entry. `ids` are the old and the new one, raw. As in Git, a long message is cut."""
    person, _, address = os.fsencode(who.person).removesuffix(b">").partition(b" <")
    zone = int(who.date.split()[1])  # Git stores +0530 as 530, though its documentation says minutes
    when = pack_varint(who.time) + zone.to_bytes(2, "big", signed=True)
    start = Record(log_key(name, update), ID, ids + _pack_string(person) + _pack_string(address) + when)
    longest = min((block_bytes or _BLOCK_BYTES) // 2, start.room_left(block_bytes) - _STRING_OVERHEAD)
    return start._replace(value=start.value + _pack_string(message[: max(longest, 0)] + b"\n"))


def log_entry(record: Record, id_bytes: int) -> LogEntry:
    time, message, _ = _read_log(record.value, 0, id_bytes)
    old, new = record.value[:id_bytes].hex(), record.value[id_bytes : 2 * id_bytes].hex()
    return LogEntry(
        _LAST_UPDATE - int.from_bytes(record.key[-8:], "big"), old, new, time, message.rstrip(b"\n")
    )


def _encode(kind: bytes, record: Record, last: bytes) -> bytes:
    """Encode a record, without the start that its key shares with the last."""
    key, length = record.key, min(len(record.key), len(last))
    differing = int.from_bytes(key[:length], "big") ^ int.from_bytes(last[:length], "big")
    shared = length - (differing.bit_length() + 7) // 8
    start = pack_varint(shared) + pack_varint((len(key) - shared) << 3 | record.type) + key[shared:]
    return start + (b"" if kind == LOGS else pack_varint(record.number)) + record.value


def _read_key(block: bytes, at: int, last: bytes) -> tuple[bytes, int, int]:
    """Return a record's key, its type, and where its value starts."""
    shared, at = read_varint(block, at)
    length_and_type, at = read_varint(block, at)
    end = at + (length_and_type >> 3)
    return last[:shared] + block[at:end], length_and_type & 7, end


def _read_log(data: bytes, at: int, id_bytes: int) -> tuple[int, bytes, int]:
    """Return a log entry's time, its message, and its end."""
    _, at = _read_string(data, at + 2 * id_bytes)
    _, at = _read_string(data, at)
    time, at = read_varint(data, at)
    return time, *_read_string(data, at + 2)


def _read_string(data: bytes, at: int) -> tuple[bytes, int]:
    length, at = read_varint(data, at)
    return data[at : at + length], at + length


def _pack_string(text: bytes) -> bytes:
    return pack_varint(len(text)) + text
