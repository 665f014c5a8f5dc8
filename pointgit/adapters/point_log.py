"""Read a growing log of Point JSONL, from any agent. Its lines are stored as they are."""

from __future__ import annotations

import hashlib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.adapters.records import LogFile, LogLine
from pointgit.model.events import MAX_EVENT_BYTES
from pointgit.model.validation import parse_event

_MAX_ROTATED = 10


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    """Read the log's new events. They need no id and may repeat, so a key is a digest of the log up to it."""
    seed = bookmark.cursor.get("seed", transcript.session)  # its first name, which outlives a rename
    log, before = LogFile(transcript.path, bookmark), dict(bookmark.cursor)
    for line in log:
        key = bookmark.cursor.get("key", seed)
        records, whole = _records(line)
        for data in records:
            event = parse_event(data, f"{transcript.path.name}, line {line.number}")
            key = _digest(key, data)
            # After the log is rewritten, an event with an id is still known by its own bytes.
            yield Entry(key, event, data, _digest(seed, data) if "id" in event else None)
        if whole:
            bookmark.cursor["key"] = key
            if not line.terminated:
                log.consume()
    bookmark.cursor.update(seed=seed, path=str(transcript.path))
    if bookmark.restarted:  # The earlier log may have been rotated, and turn up under another name.
        bookmark.cursor["rotated"] = [*before.pop("rotated", ()), before][-_MAX_ROTATED:]


def cursor_for(
    transcript: Transcript, own: Mapping[str, Any], others: Iterable[Mapping[str, Any]]
) -> Mapping[str, Any]:
    """Return the cursor from which to read a log: its own, or the one that it had under another name.

    Two logs may begin alike. So the other must have been moved away, or its events must have ids.
    """
    if _fits(transcript.path, own):
        return own
    known = (each for cursor in others for each in (cursor, *cursor.get("rotated", ())))
    fitting = (cursor for cursor in known if "key" in cursor and _fits(transcript.path, cursor))
    for cursor in sorted(fitting, key=lambda cursor: -cursor["offset"]):
        if not _fits(Path(cursor.get("path", "")), cursor) or next(read(transcript, Bookmark())).alias:
            return cursor
    return own


def _fits(path: Path, cursor: Mapping[str, Any]) -> bool:
    """Tell whether a file begins with what a cursor has read."""
    if not cursor.get("offset") or not path.is_file():
        return False
    bookmark = Bookmark(dict(cursor))
    next(iter(LogFile(path, bookmark)), None)
    return not bookmark.restarted


def _records(line: LogLine) -> tuple[list[bytes], bool]:
    """Return the records on a line, and False if more of it is still being written."""
    data = line.data.removeprefix(BOM_UTF8)  # files joined with `cat` have one wherever each began
    if (line.terminated and not re.search(rb"\}\s*\{|\r", data)) or len(data) > MAX_EVENT_BYTES:
        return [data] if data.strip() else [], True
    text, records, start = data.decode("utf-8", "surrogateescape"), [], 0
    decoder, ended = json.JSONDecoder(), line.terminated
    while start < len(text):
        try:
            end = decoder.raw_decode(text, start + _spaces(text, start))[1]
        except (ValueError, RecursionError) as error:
            ended = ended or not _may_be_cut_short(text[start:], error)
            break
        end += _spaces(text, end)
        records.append(text[start:end].strip("\r").encode("utf-8", "surrogateescape"))
        start = end
    if start < len(text) and ended:
        records.append(text[start:].encode("utf-8", "surrogateescape"))  # for `parse_event` to refuse
    return records, ended or start == len(text)


def _may_be_cut_short(text: str, error: Exception) -> bool:
    """Tell whether more text could mend it. Only an open string can hold a brace past the error."""
    if not isinstance(error, json.JSONDecodeError) or text.lstrip()[:1] not in "{":
        return False
    return error.msg.startswith("Unterminated string") or "}" not in error.doc[error.pos :]


def _spaces(text: str, start: int) -> int:
    end = start
    while text[end : end + 1] in (" ", "\t", "\r"):
        end += 1
    return end - start


def _digest(before: str, data: bytes) -> str:
    return hashlib.sha256(before.encode("utf-8", "backslashreplace") + b"\n" + data).hexdigest()
