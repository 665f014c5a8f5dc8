"""How large an object is, told from its first bytes. dulwich finds out only by inflating all of it."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import BinaryIO

from pointgit.git.packs import entry_header

LONGEST_HEADER = 64
"""Of a pack's entry. A number in a damaged one could go on for megabytes."""

# Enough for the code tables that come before the first bytes of a zlib stream.
_HEAD_BYTES = 1024


def of_loose(file: BinaryIO) -> int:
    header = _inflated_start(file).partition(b"\0")[0]
    return int(header.partition(b" ")[2])


def of_packed(file: BinaryIO, offset: int, id_length: int) -> int:
    """For a delta, the largest of itself, its base and its result, since reading it takes all three."""
    file.seek(offset)
    _, size, base, length = entry_header(file.read(LONGEST_HEADER), 0, id_length)
    if base is None:
        return size
    file.seek(offset + length)
    return max(size, of_delta(_inflated_start(file)))


def of_delta(delta: bytes) -> int:
    """The larger of its base and its result."""
    stream = iter(delta)
    return max(_number(stream), _number(stream))


def _inflated_start(file: BinaryIO) -> bytes:
    inflater, start = zlib.decompressobj(), b""
    while len(start) < 32 and not inflater.eof and (more := file.read(_HEAD_BYTES)):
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
