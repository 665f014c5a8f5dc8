"""What matters most in a Point: requests, conclusions, failures and the files that changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pointgit.model.clipping import clip
from pointgit.model.edits import changed_files
from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.model.talk import is_reply, is_request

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
