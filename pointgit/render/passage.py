"""Print a Point, or some of its events with those around them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import chain

from pointgit.model.errors import PointError
from pointgit.model.point import Point, short
from pointgit.model.recall.digest import clip
from pointgit.render import conversation, streams
from pointgit.render.conversation import Layout
from pointgit.render.style import count

_NEIGHBOUR_WIDTH = 1500


def parse(revision: str, around: int | None) -> tuple[str, range | None, int]:
    """Split `REV`, `REV:N` or `REV:N-M` into the revision, the events wanted, and how many to show around."""
    place = re.fullmatch(r"(.*):([0-9]{1,18})(?:-([0-9]{1,18}))?", revision)
    if not place and around is not None:
        raise PointError("usage", "--around needs an event", "point show ID:N --around 5")
    if not place:
        return revision, None, 0
    reach = around if around is not None else 0 if place[3] else 3
    return place[1], range(int(place[2]), int(place[3] or place[2]) + 1), reach


def around(point: Point, wanted: range, reach: int) -> range:
    """Return the numbers of the events to show."""
    if not wanted:
        first, last = wanted.start, wanted.stop - 1
        raise PointError(
            "usage", f"{first}-{last} runs backwards", f"point show {short(point.id)}:{last}-{first}"
        )
    if not 1 <= wanted.start <= point.event_count:
        message = f"{short(point.id)} has {count(point.event_count, 'event')}, numbered from 1"
        raise PointError("revision", message, f"point show {short(point.id)}")
    return range(max(1, wanted.start - reach), min(point.event_count + 1, wanted.stop + reach))


def text(point: Point, published: bool, wanted: range | None, reach: int, layout: Layout) -> Iterator[str]:
    """Print all of a Point, or the wanted events whole and those around them perhaps shortened."""
    if wanted is None:
        return conversation.framed([conversation.whole(point, layout, published)], layout)
    shown, events = around(point, wanted, reach), point.events
    top = [
        layout.heading(point.id, conversation.facts(point, published), point.message),
        layout.remark(f"Events {shown[0]} to {shown[-1]} of {point.event_count}."),
    ]
    kept = ((n, events[n - 1] if n in wanted else clip(events[n - 1], _NEIGHBOUR_WIDTH)) for n in shown)
    return conversation.framed(
        chain(top, (conversation.event(point.id, *each, layout) for each in kept)), layout
    )


def jsonl(point: Point, shown: range) -> Iterator[bytes]:
    return (line + b"\n" for line in _lines(point, shown))


def as_json(point: Point, facts: dict[str, object], shown: range) -> bytes:
    head = json.dumps({"id": point.id, "title": point.title, **facts, "numbers": list(shown)}).encode()
    return streams.with_events(head, _lines(point, shown)) + b"\n"


def _lines(point: Point, shown: range) -> list[bytes]:
    return point.lines[shown.start - 1 : shown.stop - 1]
