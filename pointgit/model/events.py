"""Events, and the lines that hold them.

Who speaks in an event, and what text it holds, whatever its shape.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NoReturn

from pointgit.model.errors import PointError

Event = dict[str, Any]

MAX_EVENT_BYTES = 32_000_000
MAX_EVENT_DEPTH = 200
MAX_SEGMENT_BYTES = 48_000_000
MAX_OBJECT_BYTES = 100_000_000
"""Of anything that is fetched or pushed. Hosts refuse more."""

_SHRINK = "shorten that event or leave it out, then save again"


def encode(event: Event) -> bytes:
    """The line for an event, without its line end."""
    text = json.dumps(event, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    # A lone surrogate has no UTF-8 form, and its backslash form is also its JSON escape.
    return text.encode("utf-8", "backslashreplace")


def decode(line: bytes, where: str) -> Any:
    """The JSON value on a line. `where` names the line in errors: "events.jsonl, line 3"."""
    if len(line) > MAX_EVENT_BYTES:
        raise too_large(where)
    try:
        value = _DECODER.decode(line.decode("utf-8"))
    except UnicodeDecodeError as error:
        raise PointError(
            "input", f"{where}: byte {error.start + 1} is not UTF-8", "save the file as UTF-8"
        ) from None
    except RecursionError:
        raise too_deep(where) from None
    except ValueError as error:
        cause = f"{error.msg} (column {error.colno})" if isinstance(error, json.JSONDecodeError) else error
        raise PointError("input", f"{where}: invalid JSON: {cause}", "write one JSON object a line") from None
    check_depth(value, line, where)
    return value


def check_depth(value: object, line: bytes, where: str) -> None:
    """Refuse a value, whose encoding is `line`, that is nested too deeply."""
    if line.count(b"[") + line.count(b"{") <= MAX_EVENT_DEPTH:
        return
    level = [value]
    for _ in range(MAX_EVENT_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, (dict, list))
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise too_deep(where)


def too_large(where: str) -> PointError:
    return PointError("input", f"{where}: the event is over {MAX_EVENT_BYTES // 10**6} MB", _SHRINK)


def too_deep(where: str) -> PointError:
    return PointError("input", f"{where}: the event is over {MAX_EVENT_DEPTH} levels deep", _SHRINK)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def is_request(event: Event) -> bool:
    """From the user, or to a sub-agent."""
    return _role(event) in ("user", "task")


def is_reply(event: Event) -> bool:
    return _role(event) == "assistant"


def strings(value: object) -> Iterator[str]:
    """The strings and numbers in a JSON value, as text."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, (dict, list)):
            pending.extend(reversed(value.values() if isinstance(value, dict) else value))
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def repeats(title: str, text: str) -> bool:
    """Whether a title is only the start of the text, as it is when a save was given no message."""
    return " ".join(text[:1000].split()).startswith(title.removesuffix("…"))


def _role(event: Event) -> object:
    """Model APIs carry tool calls and results in messages that say nothing."""
    content = event.get("content")
    if isinstance(content, list):
        content = [b for b in content if not (isinstance(b, dict) and str(b.get("type")).startswith("tool_"))]
    silent = "content" in event and not content
    return None if silent else event.get("role") or event.get("type")
