"""Read the events of an agent that has no adapter, which hands them to Point itself.

They come in one of three ways, in this order below: as a segment of new events, as the list of messages that
a Python agent holds, or in a log of Point JSONL that keeps growing.
"""

import hashlib
import io
import json
import os
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import accumulate
from operator import or_
from pathlib import Path
from typing import IO, Any, cast

from pointgit.adapters import detect, records
from pointgit.adapters.dialects import (
    Found,
    Reader,
    Stamp,
    as_parts,
    as_text,
    digest,
    openai_arguments,
    skip_over,
)
from pointgit.adapters.interface import Bookmark, Entry, Record, Transcript
from pointgit.adapters.records import LogFile, LogLine
from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.events import MAX_EVENT_BYTES, Event, as_event, parse_event

Given = Iterable[Event] | IO[bytes] | str | os.PathLike[str]
"""Events, a binary stream of JSONL, or the path of a JSONL file."""

CURSOR = "messages"
"""The name of the Session's cursor that holds a short digest of each event from a list of messages."""

_LONGEST_ROW = len(BOM_UTF8) + MAX_EVENT_BYTES + 2
_NATIVE_SAMPLE = 50  # So many events are checked for being a runtime's own records.
# Fewer events than these may match an earlier list's by chance: a person says "yes" twice.
_SAME_START, _SAME_END = 2, 3
_MAX_LISTS = 100
_MAX_ROTATED = 10


# A segment, all of whose events are new.


def read(given: Given) -> Iterator[bytes]:
    """Give each event's line, validated, with no line end."""
    if isinstance(given, (str, os.PathLike)):
        try:
            file = open(given, "rb")  # noqa: SIM115
        except OSError as error:
            raise PointError("input", f"cannot read {given}: {error.strerror}", "check the path") from None
        with file:
            yield from _read_stream(file, os.fspath(given))
    elif isinstance(given, io.TextIOBase):
        raise PointError("input", "events is a text stream", 'open the file with "rb", or pass its path')
    elif hasattr(given, "readinto"):
        yield from _read_stream(given, "input")
    elif isinstance(given, dict):
        raise PointError("input", "events is one event, not a list of them", "pass [event]")
    else:
        for number, event in enumerate(given, 1):
            line = _encode(cast(Event, event), f"event {number}")
            _check(line, f"event {number}", number)
            yield line


def _read_stream(stream: Any, name: str) -> Iterator[bytes]:
    buffer = io.BufferedReader(stream)
    encoding = json.detect_encoding(buffer.peek(4))
    # Latin-1 carries UTF-8 through unchanged. As real text, one emoji makes a line four times its size.
    reading, writing = ("latin-1", "latin-1") if encoding.startswith("utf-8") else (encoding, "utf-8")
    text = io.TextIOWrapper(buffer, reading, "surrogateescape")
    number = 0
    try:
        while line := text.readline(_LONGEST_ROW).encode(writing, "surrogateescape"):
            number += 1
            # Files joined with `cat` have a byte-order mark wherever one of them began.
            line = line.removeprefix(BOM_UTF8).removesuffix(b"\n")
            if line and not line.isspace():
                _check(line, f"{name}, line {number}", number)
                yield line
    except UnicodeError:
        message = f"{name}, line {number + 1} or later: the bytes are not valid {text.encoding}"
        raise PointError("input", message, "save the file as UTF-8") from None
    finally:
        if not stream.closed:
            text.detach().detach()  # the stream stays the caller's to close


def _encode(event: Event, where: str) -> bytes:
    try:
        return events.encode(event)
    except RecursionError:
        raise events.too_deep(where) from None
    except (TypeError, ValueError) as error:
        raise PointError("input", f"{where}: not JSON: {error}", "pass only JSON values") from None


def _check(line: bytes, where: str, number: int) -> None:
    """Refuse a line that is no event, or that comes from a source which holds hidden content too."""
    value = events.decode(line, where)
    if number <= _NATIVE_SAMPLE and isinstance(value, dict):
        detect.refuse_native(value)
    if isinstance(value, dict) and _holds_reasoning(value):
        message = f"{where}: this is a model API's own message, which can hold hidden reasoning"
        hint = "give the list to the Python API as messages=..., which leaves that out"
        raise PointError("input", message, hint)
    as_event(value, where)


def _holds_reasoning(value: Event) -> bool:
    """Recognise OpenAI's reasoning item, and a message with one of Anthropic's thinking blocks."""
    blocks = value["content"] if isinstance(value.get("content"), list) else []
    return (value.get("type") == "reasoning" and isinstance(value.get("summary"), list)) or any(
        isinstance(block, dict) and block.keys() >= {"thinking", "signature"} for block in blocks
    )


# A list of messages, which may hold events that an earlier save had.


class Messages(list[Event]):
    """Hold the visible events of OpenAI, Anthropic or pydantic-ai messages, given as dicts or as objects."""

    def __init__(self, messages: Iterable[Any]) -> None:
        if isinstance(messages, (str, bytes, Mapping)):
            raise PointError("input", "messages is not a list of messages", "pass [message]")
        reader = _MessageReader(Transcript("", "", Path()), Bookmark())
        for number, message in enumerate(messages, 1):
            try:
                found = [each.event for each in reader.entries(_plain(message)) if isinstance(each, Entry)]
            except records.MISSHAPEN as error:
                cause = f"message {number} is no OpenAI, Anthropic or pydantic-ai message: {error!r}"
                hint = "for LangChain, pass convert_to_openai_messages(messages)"
                raise PointError("input", cause, hint) from None
            self += ({key: value for key, value in event.items() if key != "id"} for event in found)
        self.unknown: Counter[str] = reader.bookmark.unknown

    def first_new(self, cursor: Mapping[str, Any]) -> tuple[int, Record]:
        """Return the position of the first event that the Session has not had, and its next cursor.

        The list may be the whole conversation, a window on its end, only its new messages, or one whose
        earlier part was summarised or whose last turns were taken back.
        """
        now = [_short(json.dumps(event, sort_keys=True, default=str)) for event in self]
        start, had = _align(cursor.get("had", []), now, [event["type"] == "tool_result" for event in self])
        # It may also go on from a list before the last, or from all the pieces that were given one by one.
        lists, whole = cursor.get("lists", []), cursor.get("whole", "")
        known, openings = {*lists, whole}, list(accumulate(now, _short, initial=""))
        start = max([start, *(at for at in range(_SAME_START, len(now)) if openings[at] in known)])
        lists = [*(each for each in lists if each != openings[-1]), openings[-1]][-_MAX_LISTS:]
        return start, {"had": had, "lists": lists, "whole": reduce(_short, now[start:], whole)}


def _align(had: list[str], now: list[str], is_result: list[bool]) -> tuple[int, list[str]]:
    """Return how many events at the start of `now` were in the last list, and the list to compare next."""
    for start in range(max(0, len(had) - len(now)), len(had)):
        if had[start] == now[0] and had[start:] == now[: len(had) - start]:
            return len(had) - start, had[:start] + now  # It starts with the last list, or with its end.
    same = [old == new for old, new in zip(had, now, strict=False)]
    if had and all(same):  # An earlier, shorter list once more.
        return len(now), had
    shared = same.index(False) if had else 0
    if shared >= _SAME_START and len(same) == len(had) and same[-1] and all(map(or_, same, is_result)):
        return len(had), now  # Old results were shortened in place.
    # Its start was summarised or its end taken back, so it goes on after the last list's end or their start.
    ends = (at for at in range(_SAME_END, len(now) + 1) if now[at - _SAME_END : at] == had[-_SAME_END:])
    return max(next(ends, 0), shared if shared >= _SAME_START else 0), now


def _short(*parts: str) -> str:
    return digest(*parts)[:10]


class _MessageReader(Reader):
    """Tell each message's dialect by its keys."""

    injected = ()

    def entries(self, message: Record) -> Found:
        stamp = Stamp("", "")
        if "parts" in message and "kind" in message:
            for part in message["parts"]:
                yield from self._pydantic(stamp, part)
        elif "parts" in message and "role" in message:
            yield from self.gemini(stamp, message["role"], list(map(_camel_case, as_parts(message["parts"]))))
        elif message.get("type") in ("human", "ai", "tool") or not message.keys() & {"role", "type"}:
            raise LookupError("role")
        elif message.get("type") in ("tool_call", "tool_result"):  # Restored events are in Point's own form.
            yield Entry("", message)
        else:
            yield from self.openai(stamp, message)

    def _pydantic(self, stamp: Stamp, part: Record) -> Found:
        kind, content = part["part_kind"], part.get("content")
        if kind.endswith("tool-call"):
            arguments = openai_arguments({"arguments": part["args"]})
            yield self.called(stamp, part["tool_call_id"], part["tool_name"], arguments)
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            yield stamp.result(part["tool_call_id"], part["tool_name"], as_text(content), failed=failed)
        elif kind == "user-prompt":
            for item in [content] if isinstance(content, str) else part["content"]:
                if isinstance(item, str):
                    yield from self.said(stamp, item)
                else:
                    yield stamp.attachment(item.get("media_type"))
        elif kind == "text":
            yield from self.replied(stamp, part["content"])
        elif kind not in ("system-prompt", "instruction", "thinking", "retry-prompt", "compaction"):
            self.skip(f"part/{kind}")


def _camel_case(part: Record) -> Record:
    """Give a Gemini part the keys of its JSON form, since the Python SDK spells them with underscores."""
    return {re.sub("_(.)", lambda found: found[1].upper(), key): value for key, value in part.items()}


def _plain(value: Any) -> Any:
    """Turn an SDK's objects into JSON values, at any depth."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if fields := getattr(value, "__dataclass_fields__", None):
        value = {name: getattr(value, name, None) for name in fields}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value


# A growing log, whose lines are stored as they are.


def read_log(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    """Read the log's new events. They need no id and may repeat, so a key is a digest of the log up to it."""
    seed = bookmark.cursor.get("seed", transcript.session)  # its first name, which outlives a rename
    log, before = LogFile(transcript.path, bookmark), dict(bookmark.cursor)
    for line in log:
        key = bookmark.cursor.get("key", seed)
        pieces, whole = _split(line)
        for data in pieces:
            event = parse_event(data, f"{transcript.path.name}, line {line.number}")
            key = _chained_key(key, data)
            # After the log is rewritten, an event with an id is still known by its own bytes.
            yield Entry(key, event, data, _chained_key(seed, data) if "id" in event else None)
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
        if not _fits(Path(cursor.get("path", "")), cursor) or next(read_log(transcript, Bookmark())).alias:
            return cursor
    return own


def _fits(path: Path, cursor: Mapping[str, Any]) -> bool:
    """Tell whether a file begins with what a cursor has read."""
    if not cursor.get("offset") or not path.is_file():
        return False
    bookmark = Bookmark(dict(cursor))
    next(iter(LogFile(path, bookmark)), None)
    return not bookmark.restarted


def _split(line: LogLine) -> tuple[list[bytes], bool]:
    """Return the bytes of each event on a line, and False if more of the line is still being written."""
    data = line.data.removeprefix(BOM_UTF8)  # files joined with `cat` have one wherever each began
    if (line.terminated and not re.search(rb"\}\s*\{|\r", data)) or len(data) > MAX_EVENT_BYTES:
        return [data] if data.strip() else [], True
    text, pieces, start = data.decode("utf-8", "surrogateescape"), [], 0
    decoder, ended = json.JSONDecoder(), line.terminated
    while start < len(text):
        try:
            end = decoder.raw_decode(text, skip_over(" \t\r", text, start, len(text)))[1]
        except (ValueError, RecursionError) as error:
            ended = ended or not _may_be_cut_short(text[start:], error)
            break
        end = skip_over(" \t\r", text, end, len(text))
        pieces.append(text[start:end].strip("\r"))
        start = end
    if start < len(text) and ended:
        pieces.append(text[start:])  # for `parse_event` to refuse
    return [piece.encode("utf-8", "surrogateescape") for piece in pieces], ended or start == len(text)


def _may_be_cut_short(text: str, error: Exception) -> bool:
    """Tell whether more text could make this valid JSON. Only an open string holds a brace past the error."""
    if not isinstance(error, json.JSONDecodeError) or text.lstrip()[:1] not in "{":
        return False
    return error.msg.startswith("Unterminated string") or "}" not in error.doc[error.pos :]


def _chained_key(before: str, data: bytes) -> str:
    return hashlib.sha256(before.encode("utf-8", "backslashreplace") + b"\n" + data).hexdigest()
