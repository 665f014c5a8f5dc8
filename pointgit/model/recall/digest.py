"""Shortening a text or an event, so that the cut shows.

What matters most in a Point: requests, conclusions, failures and the files that changed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from pointgit.model.events import Event, is_reply, is_request
from pointgit.model.links.edits import changed_files
from pointgit.model.point import Point
from pointgit.model.segment import text_of

_CUT = " […] "
_MAX_FIELDS = 16
_NAMING_FIELDS = {"type", "role", "name", "id", "call_id", "timestamp"}
_NAME_WIDTH = 100
# A cut moves this far at most, to fall between words.
_WORD_WIDTH = 12


def shorten(text: str, width: int, near: re.Pattern[str] | None = None) -> str:
    """The start and the end of a text, where requests and errors come to the point, or else a match."""
    if len(text) <= width:
        return text
    room = width - len(_CUT)
    head = room * 2 // 3
    found = near and near.search(text)
    if found and found.end() > head:
        start = max(0, min(found.start() - room // 3, len(text) - room))
        end = start + room
        return _CUT.lstrip() * (start > 0) + text[start:end] + _CUT.rstrip() * (end < len(text))
    first, last = text[:head], text[head - room :]
    first = first[:-_WORD_WIDTH] + first[-_WORD_WIDTH:].rsplit(" ", 1)[0]
    last = last[:_WORD_WIDTH].split(" ", 1)[-1] + last[_WORD_WIDTH:]
    return first + _CUT + last


def clip(event: Event, width: int, near: re.Pattern[str] | None = None) -> Event:
    """The event with each long value shortened and `trimmed` set, or itself if it has none."""
    clipped = _clip_fields(event, width, near, nested="arguments")
    clipped.setdefault("type", str(event.get("type"))[:width])  # it may be among the fields that were cut
    return event if clipped == event else {**clipped, "trimmed": True}


def _clip_fields(
    fields: Mapping[str, Any], width: int, near: re.Pattern[str] | None, nested: str | None = None
) -> dict[str, Any]:
    clipped: dict[str, Any] = {}
    for key, value in islice(fields.items(), _MAX_FIELDS + width // 100):
        if key == nested and isinstance(value, dict):
            value = _clip_fields(value, width, near)
        elif value is not None:
            text = value if isinstance(value, str) else _as_text(key, value)
            room = _NAME_WIDTH if key in _NAMING_FIELDS else width
            # A number such as 1e999 was read as infinity, which JSON cannot hold.
            if len(text) > room or "Infinity" in text:
                value = shorten(text, room, near)
        clipped[key[:_NAME_WIDTH]] = value
    return clipped


def _as_text(key: str, value: object) -> str:
    return text_of({key: value}) if key == "content" else json.dumps(value, ensure_ascii=False)


Kind = Literal["request", "answer", "failure"]

WIDTH = 1200
"""The characters that a digest keeps of a text."""


class Note(NamedTuple):
    number: int
    """The event's place in its Point, from 1."""
    kind: Kind
    event: Event
    """Clipped to WIDTH."""


class Digest(NamedTuple):
    notes: Sequence[Note]
    files: Sequence[str]


def digest(point: Point, events: Sequence[Event]) -> Digest:
    """A turn's answer is the last thing that the assistant said before the next request."""
    kinds: dict[int, Kind] = {}
    answer = 0
    for number, event in enumerate(events, 1):
        if event.get("is_error") is True:
            kinds[number] = "failure"
        elif is_request(event):
            kinds[number], answer = "request", 0
        elif is_reply(event):
            kinds.pop(answer, None)
            kinds[number], answer = "answer", number
    notes = [Note(number, kind, clip(events[number - 1], WIDTH)) for number, kind in kinds.items()]
    return Digest(notes, changed_files(point.manifest, events))
