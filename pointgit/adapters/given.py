"""Read a segment that the caller hands over: JSONL in a file or a stream, or events as Python objects."""

from __future__ import annotations

import io
import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import IO, Any, cast

from pointgit.adapters import detect
from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.events import MAX_EVENT_BYTES, Event
from pointgit.model.validation import as_event

Given = Iterable[Event] | IO[bytes] | str | os.PathLike[str]
"""Events, a binary stream of JSONL, or the path of a JSONL file."""

_LONGEST_ROW = len(BOM_UTF8) + MAX_EVENT_BYTES + 2
_NATIVE_SAMPLE = 50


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
    value = events.decode(line, where)
    if number <= _NATIVE_SAMPLE and isinstance(value, dict):
        detect.refuse_native(value)
    if isinstance(value, dict) and _is_model_message(value):
        message = f"{where}: this is a model API's own message, which can hold hidden reasoning"
        raise PointError(
            "input", message, "give the list to the Python API as messages=..., which leaves that out"
        )
    as_event(value, where)


def _is_model_message(value: Event) -> bool:
    blocks = value["content"] if isinstance(value.get("content"), list) else []
    return (value.get("type") == "reasoning" and isinstance(value.get("summary"), list)) or any(
        isinstance(block, dict) and block.keys() >= {"thinking", "signature"} for block in blocks
    )
