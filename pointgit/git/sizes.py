"""How large an object is, told from its first bytes. dulwich finds out only by inflating all of it."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import BinaryIO

_OFFSET_DELTA, _ID_DELTA = 6, 7
# Enough for a header, and for the code tables that come before the first bytes of a zlib stream.
_HEAD_BYTES = 1024


def of_loose(file: BinaryIO) -> int:
    header = _inflated_start(file).partition(b"\0")[0]
    return int(header.partition(b" ")[2])


def of_packed(file: BinaryIO, offset: int, id_length: int) -> int:
    """For a delta, the largest of itself, its base and its result, since reading it takes all three."""
    file.seek(offset)
    stream = iter(lambda: file.read(1)[0], None)
    first = next(stream)
    kind, size = first >> 4 & 7, first & 15 | (_number(stream) << 4 if first & 0x80 else 0)
    if kind == _OFFSET_DELTA:
        _number(stream)
    elif kind == _ID_DELTA:
        file.read(id_length)
    else:
        return size
    delta = iter(_inflated_start(file))
    return max(size, _number(delta), _number(delta))


def _inflated_start(file: BinaryIO) -> bytes:
    inflater, start = zlib.decompressobj(), b""
    while len(start) < 32 and not inflater.eof and (more := file.read(_HEAD_BYTES)):
        start += inflater.decompress(more, 32)
    return start


def _number(stream: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 70, 7), stream, strict=False):
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("a size has no end")
