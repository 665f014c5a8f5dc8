"""Some events of a Point, with those around them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from pointgit.model.errors import PointError
from pointgit.model.point import Point, short
from pointgit.model.recall.digest import clip
from pointgit.render import conversation, streams
from pointgit.render.conversation import Layout
from pointgit.render.style import count

_NEIGHBOUR_WIDTH = 1500


def around(point: Point, wanted: range, reach: int) -> range:
    """The numbers of the events to show."""
    if not wanted:
        first, last = wanted.start, wanted.stop - 1
        raise PointError(
            "usage", f"{first}-{last} runs backwards", f"point show {short(point.id)}:{last}-{first}"
        )
    if not 1 <= wanted.start <= point.event_count:
        message = f"{short(point.id)} has {count(point.event_count, 'event')}, numbered from 1"
        raise PointError("revision", message, f"point show {short(point.id)}")
    return range(max(1, wanted.start - reach), min(point.event_count + 1, wanted.stop + reach))


def text(point: Point, published: bool, wanted: range, shown: range, layout: Layout) -> Iterator[str]:
    """The events that were asked for are whole. Those around them may be shortened."""
    yield layout.heading(point.id, conversation.facts(point, published), point.message)
    yield layout.remark(f"Events {shown[0]} to {shown[-1]} of {point.event_count}.")
    events = point.events
    for number in shown:
        event = events[number - 1]
        yield conversation.event(
            point.id, number, event if number in wanted else clip(event, _NEIGHBOUR_WIDTH), layout
        )


def jsonl(point: Point, shown: range) -> Iterator[bytes]:
    return (line + b"\n" for line in _lines(point, shown))


def as_json(point: Point, facts: dict[str, object], shown: range) -> bytes:
    head = json.dumps({"id": point.id, "title": point.title, **facts, "numbers": list(shown)}).encode()
    return streams.with_events(head, _lines(point, shown)) + b"\n"


def _lines(point: Point, shown: range) -> list[bytes]:
    return point.lines[shown.start - 1 : shown.stop - 1]
