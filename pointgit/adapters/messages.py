"""Turn the messages that a Python agent holds into events, and find those that no save has had."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import accumulate
from operator import or_
from pathlib import Path
from typing import Any

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, as_text, digest, openai_arguments
from pointgit.adapters.interface import Bookmark, Entry, Record, Transcript
from pointgit.model.errors import PointError
from pointgit.model.events import Event

CURSOR = "messages"
"""The name of the Session's cursor, which holds a short digest of each event that it was given."""

# Fewer events than these may match by chance: a person says "yes" twice.
_SAME_START = 2
_SAME_END = 3
_MAX_LISTS = 100


class Messages(list[Event]):
    """Hold the visible events of OpenAI, Anthropic or pydantic-ai messages, given as dicts or as objects."""

    def __init__(self, messages: Iterable[Any]) -> None:
        if isinstance(messages, (str, bytes, Mapping)):
            raise PointError("input", "messages is not a list of messages", "pass [message]")
        reader = _Reader(Transcript("", "", Path()), Bookmark())
        for number, message in enumerate(messages, 1):
            try:
                found = [each.event for each in reader.entries(_plain(message)) if isinstance(each, Entry)]
            except records.MISSHAPEN as error:
                cause = f"message {number} is no OpenAI, Anthropic or pydantic-ai message: {error!r}"
                raise PointError(
                    "input", cause, "for LangChain, pass convert_to_openai_messages(messages)"
                ) from None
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
    """Return how many events of `now` the last list accounts for, and the list to compare the next with."""
    for start in range(max(0, len(had) - len(now)), len(had)):
        if had[start] == now[0] and had[start:] == now[: len(had) - start]:
            return len(had) - start, had[:start] + now
    same = [old == new for old, new in zip(had, now, strict=False)]
    if had and all(same):  # An earlier, shorter list once more.
        return len(now), had
    shared = same.index(False) if had else 0
    if shared >= _SAME_START and len(same) == len(had) and same[-1] and all(map(or_, same, is_result)):
        return len(had), now  # Old results were shortened in place.
    ends = (at for at in range(_SAME_END, len(now) + 1) if now[at - _SAME_END : at] == had[-_SAME_END:])
    return max(next(ends, 0), shared if shared >= _SAME_START else 0), now


def _short(*parts: str) -> str:
    return digest(*parts)[:10]


class _Reader(Reader):
    injected = ()

    def entries(self, message: Record) -> Found:
        stamp = Stamp("", "")
        if "parts" in message and "kind" in message:
            for part in message["parts"]:
                yield from self._pydantic(stamp, part)
        elif "parts" in message and "role" in message:
            yield from self.gemini(stamp, message["role"], message["parts"])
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
                yield from (
                    self.said(stamp, item)
                    if isinstance(item, str)
                    else [stamp.attachment(item.get("media_type"))]
                )
        elif kind == "text":
            yield from self.replied(stamp, part["content"])
        elif kind not in ("system-prompt", "instruction", "thinking", "retry-prompt", "compaction"):
            self.skip(f"part/{kind}")


def _plain(value: Any) -> Any:
    """Turn an SDK's objects into JSON values, at any depth."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    if fields := getattr(value, "__dataclass_fields__", None):
        value = {name: getattr(value, name, None) for name in fields}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value
