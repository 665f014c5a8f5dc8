"""The entries of a pack that may be damaged or hostile.

dulwich inflates an entry of any size, and takes several times as long for a small one.
"""

from __future__ import annotations

import mmap
import struct
import zlib
from typing import BinaryIO, NamedTuple

from dulwich import errors

from pointgit.git.objects import packs
from pointgit.git.objects.packs import KINDS, entry_header
from pointgit.git.transport.exchange import BadObjects
from pointgit.model.events import MAX_OBJECT_BYTES

CORRUPT = (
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


class Entry(NamedTuple):
    type: int
    base: int | bytes | None
    """For a delta, the offset or the raw id of what it applies to."""
    content: bytes
    size: int
    """The most that reading the object takes, which for a delta may be its base or its result."""
    body: int
    """The offset at which the header ends."""
    end: int


class Entries:
    """A pack, by offset. Damage raises one of `CORRUPT`."""

    def __init__(self, file: BinaryIO, id_length: int, limited: bool) -> None:
        """`limited` refuses an object that is too big to fetch, before it is inflated."""
        self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._id_length = id_length
        self._limited = limited

    def at(self, offset: int) -> Entry:
        header = self.data[offset : offset + packs.LONGEST_HEADER]
        type, size, base, length = entry_header(header, 0, self._id_length)
        if base is None and type not in KINDS:
            raise ValueError("an object is of no known type")
        content, end = self._inflate(offset + length, self._allowed(size))
        if base is not None:
            if size < _SHORTEST_DELTA:
                raise ValueError("a delta is too short")
            size = self._allowed(max(size, packs.of_delta(content)))
        return Entry(
            type, offset + base if isinstance(base, int) else base, content, size, offset + length, end
        )

    def close(self) -> None:
        self.data.close()

    def _allowed(self, size: int) -> int:
        if self._limited and size > MAX_OBJECT_BYTES:
            raise too_big("unless the pack that arrived is corrupt, an object in it", size)
        return size

    def _inflate(self, at: int, size: int) -> tuple[bytes, int]:
        """The content and its end. No more is inflated than the header has announced."""
        inflater, parts, step = zlib.decompressobj(), [], min(size + 64, _CHUNK)
        while size >= 0 and not inflater.eof and (chunk := self.data[at : at + step]):
            parts.append(inflater.decompress(chunk, size + 1))
            at, size = at + len(chunk), size - len(parts[-1])
        if size or not inflater.eof:
            raise ValueError("an object's size is wrong")
        return b"".join(parts), at - len(inflater.unused_data)


def too_big(what: str, size: int) -> BadObjects:
    return BadObjects(
        "input",
        f"{what} takes {size:,} bytes, and Point fetches none over {MAX_OBJECT_BYTES // 10**6} MB",
        "name only the branches that do not hold it",
    )
