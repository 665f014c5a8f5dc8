"""The lines of a file that grows."""

import codecs
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pointgit.adapters.interface import Bookmark
from pointgit.model.errors import PointError
from pointgit.model.events import MAX_EVENT_BYTES

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_FINGERPRINT_BYTES = 4096
_BLOCK_BYTES = 1 << 16


class LogLine(NamedTuple):
    number: int
    data: bytes
    """UTF-8, without the line end. A line over the limit is cut short, but is still over the limit."""
    terminated: bool


class LogFile:
    """Iterates over the lines after a bookmark, blank ones aside, and at the end moves the bookmark.

    A last line with no line end comes again next time, unless `consume` is called on seeing it.
    The cursor's keys `offset`, `line` and `fingerprint` are used here. A caller may keep others in
    it once iteration has begun; they are dropped when reading starts again at the top.
    """

    def __init__(self, path: Path, bookmark: Bookmark, limit: int = MAX_EVENT_BYTES) -> None:
        self._path = path
        self._bookmark = bookmark
        self._limit = limit
        self._consumed = False

    def consume(self) -> None:
        """Count the unterminated line just given as read."""
        self._consumed = True

    def __iter__(self) -> Iterator[LogLine]:
        with open_binary(self._path) as file:
            start, encoding = _encoding(file)
            offset, number = self._position(file) or (start, 1)
            file.seek(offset)
            newline = "\n".encode(encoding)
            # Room for a CRLF, and for one more character to show that a line is too long.
            size = (self._limit + 3) * len(newline)
            while raw := _read_line(file, newline, size):
                whole = _ends_line(raw, newline) or len(raw) < size
                data = _utf8(raw, encoding)
                terminated = _ends_line(raw, newline)
                if data and not data.isspace():
                    yield LogLine(number, data, terminated)
                while not whole and not terminated and (rest := _read_line(file, newline, size)):
                    terminated = _ends_line(rest, newline)
                if terminated or self._consumed:
                    offset, number = file.tell(), number + terminated
                if not terminated:
                    break
            self._bookmark.cursor.update(offset=offset, line=number, fingerprint=_fingerprint(file, offset))

    def _position(self, file: BinaryIO) -> tuple[int, int] | None:
        # A copy, so that the caller's cursor stays good if this read comes to nothing.
        cursor = self._bookmark.cursor = json.loads(json.dumps(self._bookmark.cursor))
        if not cursor.get("offset"):
            return None
        if cursor["fingerprint"] == _fingerprint(file, cursor["offset"]):
            return cursor["offset"], cursor["line"]
        cursor.clear()
        self._bookmark.restarted = True
        return None


def backwards(path: Path) -> Iterator[bytes]:
    """The lines of a UTF-8 file, last first, reading no more than is asked for."""
    with open_binary(path) as file:
        end = file.seek(0, 2)
        partial = b""
        while end:
            # Blocks grow with the line, or a very long one would be copied over and over.
            start = max(0, end - max(_BLOCK_BYTES, len(partial)))
            file.seek(start)
            partial, *lines = (file.read(end - start) + partial).split(b"\n")
            yield from reversed(lines)
            end = start
        yield partial.removeprefix(codecs.BOM_UTF8)


def open_binary(path: Path) -> BinaryIO:
    try:
        return open(path, "rb", buffering=_BLOCK_BYTES)
    except OSError as error:
        raise PointError("io", f"cannot read {path}: {error.strerror}", "check the path") from None


def _encoding(file: BinaryIO) -> tuple[int, str]:
    head = file.read(3)
    return next(((len(mark), name) for mark, name in _MARKS.items() if head.startswith(mark)), (0, "utf-8"))


def _read_line(file: BinaryIO, newline: bytes, size: int) -> bytes:
    if len(newline) == 1:
        return file.readline(size)
    # In UTF-16 the byte 0A is also half of other characters.
    line = bytearray()
    while not line.endswith(newline) and (piece := file.readline(size - len(line))):
        line += piece + file.read(len(piece) % 2)
        if len(line) % 2:
            break
    return bytes(line)


def _ends_line(raw: bytes, newline: bytes) -> bool:
    """Half of a UTF-16 character that is still being written may complete the bytes of a line end."""
    return raw.endswith(newline) and len(raw) % len(newline) == 0


def _utf8(raw: bytes, encoding: str) -> bytes:
    if encoding != "utf-8":
        raw = raw[: len(raw) // 2 * 2].decode(encoding, "surrogatepass").encode("utf-8", "surrogatepass")
    return raw.removesuffix(b"\n").removesuffix(b"\r")


def _fingerprint(file: BinaryIO, offset: int) -> str:
    """A digest of both ends of the first `offset` bytes."""
    size = min(offset, _FINGERPRINT_BYTES)
    file.seek(0)
    head = file.read(size)
    file.seek(offset - size)
    return f"{zlib.crc32(head):08x}{zlib.crc32(file.read(size)):08x}"
