"""Read a transcript's file as lines or JSON records, from a bookmark on and past any damage in it."""

import codecs
import json
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from pointgit.model.errors import PointError
from pointgit.model.events import MAX_EVENT_BYTES

if TYPE_CHECKING:
    import sqlite3

Record = dict[str, Any]
"""One JSON object as a runtime wrote it."""

POINT_JSONL = "point-jsonl"
"""Stands for the agent of a growing log that is in Point's own format."""

DAMAGED = "damaged record"
MISSHAPEN = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
"""What reading a record raises when it lacks the shape that its type promises."""

# A record can be several times the size of its event: it repeats the output and holds images.
MAX_RECORD_BYTES = 4 * MAX_EVENT_BYTES
_OPENING_BYTES = 200
_HEAD_LINES = 50
_TAIL_LINES = 200
_SALVAGE_TRIES = 16
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_COMPRESSED = {b"\x28\xb5\x2f": "zstd", b"\x1f\x8b\x08": "gzip"}
_FINGERPRINT_BYTES = 4096
_BLOCK_BYTES = 1 << 16


class Transcript(NamedTuple):
    """Say which file holds a Session, and which runtime wrote it. A sub-agent has a `session` of its own."""

    agent: str
    session: str
    path: Path

    @property
    def is_native(self) -> bool:
        """Tell a runtime's own transcript from a log in Point's format."""
        return self.agent != POINT_JSONL


class Bookmark:
    """Remember how far a transcript has been read, and count the records that were left out."""

    def __init__(self, cursor: dict[str, Any] | None = None) -> None:
        self.cursor = cursor or {}
        """JSON, stored unredacted. Once a read is exhausted, it says where the next one goes on."""
        self.unknown: Counter[str] = Counter()
        """The kinds of record that were left out because they are unknown or damaged."""
        self.restarted = False
        """The cursor no longer fitted, so reading began again at the top."""


class LogLine(NamedTuple):
    """Hold one line of a file."""

    number: int
    data: bytes
    """UTF-8, without the line end. A line over the limit is cut short, but is still over the limit."""
    terminated: bool
    """It has its line end, so no more of it is to come."""


def read(path: Path, bookmark: Bookmark, opening: str) -> Iterator[Record]:
    """Give the records after the bookmark. After damage, the next is found by its `opening` characters."""
    log = LogFile(path, bookmark, MAX_RECORD_BYTES)
    if not bookmark.cursor.get("offset") and _is_indented(path, LogFile(path, Bookmark(), _OPENING_BYTES)):
        bookmark.cursor = dict(bookmark.cursor)
        yield from _indented(path)
        return
    for line in log:
        records, rest = split(line.data.decode("utf-8", "replace"))
        yield from records
        if not rest:
            if not line.terminated:
                log.consume()
        elif line.terminated or len(line.data) > MAX_RECORD_BYTES:
            bookmark.unknown[DAMAGED] += 1
            yield from _salvage(rest, opening)


def first(path: Path) -> Iterator[Record]:
    """Give the first few records, which say whose transcript this is."""
    opening, lines = tee(islice(LogFile(path, Bookmark(), MAX_RECORD_BYTES), _HEAD_LINES))
    if _is_indented(path, opening):
        yield from _indented(path)
        return
    for line in lines:
        yield from split(line.data.decode("utf-8", "replace"))[0]


def latest(path: Path) -> Iterator[Record]:
    """Give the last few whole records, last first, which say what is running."""
    for line in islice(backwards(path), _TAIL_LINES):
        yield from reversed(split(line.decode("utf-8", "replace"))[0])


def is_database(path: Path) -> bool:
    with open_binary(path) as file:
        return file.read(16) == b"SQLite format 3\0"


@contextmanager
def open_database(path: Path, hint: str = "") -> "Iterator[sqlite3.Connection]":
    """Open a runtime's SQLite database for reading. Any failure while it is open becomes a `PointError`."""
    import sqlite3  # Slow to load, and few runtimes have a database.

    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode("utf-8", "replace")
            connection.execute("BEGIN")  # One snapshot, while the runtime goes on writing.
            yield connection
    except sqlite3.Error as error:
        raise PointError("input", f"cannot read {path} as a runtime's database: {error}", hint) from None


def split(text: str) -> tuple[list[Record], str]:
    """Return the records that `text` starts with, and the rest of it."""
    records = []
    position = 0
    while True:
        while text[position : position + 1].isspace():
            position += 1
        if not text.startswith("{", position):
            break
        try:
            record, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError):
            break
        records.append(record)
    return records, text[position:]


def as_object(text: str) -> Record:
    """Return the JSON object that `text` is, or an empty one."""
    found, rest = split(text)
    return found[0] if len(found) == 1 and not rest else {}


def _is_indented(path: Path, lines: Iterable[LogLine]) -> bool:
    """Tell whether the first brace ends its line. A command's banner may come before it."""
    opening = (line.data for line in islice(lines, 3))
    line = next((line for line in opening if b"{" in line or line.startswith(b"[")), b"[")
    if line.startswith(b"[") or line.partition(b"{")[2].strip():
        return False
    return path.stat().st_size > len(line)  # Or else it is the first byte of a line being written.


def _indented(path: Path) -> list[Record]:
    """Return the records of a file that spreads them over many lines, and so has to be read whole."""
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise PointError("input", f"{path} is one JSON document of over {MAX_RECORD_BYTES // 10**6} MB")
    data = b"".join(line.data for line in LogFile(path, Bookmark(), MAX_RECORD_BYTES))
    records, rest = split(data[data.find(b"{") :].decode("utf-8", "replace"))
    if rest.startswith("{"):
        hint = "export it again, straight into a file: a pipe can cut it"
        raise PointError("input", f"{path} is a JSON document that is cut short or damaged", hint)
    return records


def _salvage(text: str, opening: str) -> list[Record]:
    """Return the records that were appended to one which a crash had cut short."""
    start = len(text)
    for _ in range(_SALVAGE_TRIES):
        start = text.rfind(opening, 0, start)
        if start < 0:
            break
        records, rest = split(text[start:])
        if not rest:
            return records
    return []


def _number(text: str) -> float | str:
    """Keep NaN and infinity as text, since JSON has neither."""
    value = float(text)
    return value if math.isfinite(value) else text


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=str, strict=False)


class LogFile:
    """Iterate over the lines after a bookmark, blank ones aside, and at the end move the bookmark.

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
        """Return the offset and the line number to go on from, or None to start at the top."""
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
    """Give the lines of a UTF-8 file, last first, reading no more than is asked for."""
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
    """Return the length of the file's byte-order mark, and the encoding that it names."""
    head = file.read(3)
    if program := _COMPRESSED.get(head):
        message = f"{file.name} is compressed, and was not read"
        raise PointError("input", message, f"unpack it first: {program} -d {file.name}")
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
    """Tell a line end from the same bytes in a UTF-16 character that is only half written."""
    return raw.endswith(newline) and len(raw) % len(newline) == 0


def _utf8(raw: bytes, encoding: str) -> bytes:
    if encoding != "utf-8":
        raw = raw[: len(raw) // 2 * 2].decode(encoding, "surrogatepass").encode("utf-8", "surrogatepass")
    return raw.removesuffix(b"\n").removesuffix(b"\r")


def _fingerprint(file: BinaryIO, offset: int) -> str:
    """Return a digest of both ends of the first `offset` bytes."""
    size = min(offset, _FINGERPRINT_BYTES)
    file.seek(0)
    head = file.read(size)
    file.seek(offset - size)
    return f"{zlib.crc32(head):08x}{zlib.crc32(file.read(size)):08x}"
