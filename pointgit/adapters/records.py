"""The records in a runtime's JSONL, which crashes and racing writers leave untidy."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from pointgit.adapters.interface import Bookmark, Entry, Record
from pointgit.adapters.logfile import LogFile, backwards, open_binary
from pointgit.model.errors import PointError
from pointgit.model.events import MAX_EVENT_BYTES

DAMAGED = "damaged record"
MISSHAPEN = (AttributeError, LookupError, OverflowError, TypeError, ValueError)
"""What reading a record raises when it lacks the shape that its type promises."""

# A record can be several times the size of its event: it repeats the output and holds images.
MAX_RECORD_BYTES = 4 * MAX_EVENT_BYTES
_HEAD_LINES = 50
_TAIL_LINES = 200
_SALVAGE_TRIES = 16


def read(path: Path, bookmark: Bookmark, opening: str) -> Iterator[Record]:
    """The records after the bookmark. `opening` is how those that matter begin, to find one after damage."""
    log = LogFile(path, bookmark, MAX_RECORD_BYTES)
    for index, line in enumerate(log):
        if not index and not bookmark.cursor.get("offset") and line.data.strip() == b"{":
            yield from _indented(path)
            return
        records, rest = split(line.data.decode("utf-8", "replace"))
        yield from records
        if not rest:
            if not line.terminated:
                log.consume()
        elif line.terminated or len(line.data) > MAX_RECORD_BYTES:
            bookmark.unknown[DAMAGED] += 1
            yield from _salvage(rest, opening)


def convert(
    records: Iterable[Record], bookmark: Bookmark, entries: Callable[[Record], Iterable[Entry]]
) -> Iterator[Entry]:
    """The entries of each record. A misshapen one is counted, so that it cannot stop every later save."""
    for record in records:
        try:
            yield from entries(record)
        except MISSHAPEN:
            bookmark.unknown[DAMAGED] += 1


def first(path: Path) -> Iterator[Record]:
    """The first few records, which say whose transcript this is."""
    for index, line in enumerate(islice(LogFile(path, Bookmark(), MAX_RECORD_BYTES), _HEAD_LINES)):
        if not index and line.data.strip() == b"{":
            yield from _indented(path)
            return
        yield from split(line.data.decode("utf-8", "replace"))[0]


def latest(path: Path) -> Iterator[Record]:
    """The last few whole records, last first, which say what is running."""
    for line in islice(backwards(path), _TAIL_LINES):
        yield from reversed(split(line.decode("utf-8", "replace"))[0])


def is_database(path: Path) -> bool:
    with open_binary(path) as file:
        return file.read(16) == b"SQLite format 3\0"


def split(text: str) -> tuple[list[Record], str]:
    """The records that `text` starts with, and the rest of it."""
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


def _indented(path: Path) -> list[Record]:
    """The records of a file that spreads them over many lines, and so has to be read whole."""
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise PointError("input", f"{path} is one JSON document of over {MAX_RECORD_BYTES // 10**6} MB")
    data = b"".join(line.data for line in LogFile(path, Bookmark(), MAX_RECORD_BYTES))
    return split(data.decode("utf-8", "replace"))[0]


def _salvage(text: str, opening: str) -> list[Record]:
    """The records that were appended to one which a crash had cut short."""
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
    """JSON has no NaN or infinity, so they are kept as text."""
    value = float(text)
    return value if math.isfinite(value) else text


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=str, strict=False)
