"""How the room on a page is shared out, when the events do not all fit."""

from __future__ import annotations

from collections.abc import Sequence

from pointgit.model.events import Event

TALK = ("message", "task", "report")

# A browser lays out a Point when it is opened, and these keep that quick.
MAX_EVENTS = 3000
MAX_TEXT = 200_000
_MIN_EVENTS = 20
_MIN_TEXT = 240
_MARKUP_PER_EVENT = 120
# Of the room that is left, the part that talk, then calls, then results may take from those after them.
_SHARES = (0.7, 0.6, 1.0)


def level(sizes: Sequence[int], room: int) -> int:
    """The largest size to which `sizes` can be cut so that they fit `room`. Small ones stay whole."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def allowances(events: Sequence[Event], sizes: Sequence[int], room: int) -> dict[int, int]:
    """By index, how many characters each event may show. An event that is absent is left out."""
    ranks = [0 if e.get("type") in TALK else 1 if e.get("type") == "tool_call" else 2 for e in events]
    most = MAX_EVENTS if sum(sizes) <= room else min(max(room // _MARKUP_PER_EVENT, _MIN_EVENTS), MAX_EVENTS)
    kept = sorted(range(len(events)), key=lambda index: (ranks[index] > 0, -index))[:most]
    allowed = {}
    for rank, share in enumerate(_SHARES):
        own = [index for index in kept if ranks[index] == rank]
        later = sum(sizes[index] for index in kept if ranks[index] > rank)
        limit = level([sizes[index] for index in own], max(int(room * share), room - later))
        limit = min(max(limit, _MIN_TEXT), MAX_TEXT)
        allowed.update(dict.fromkeys(own, limit))
        room = max(room - sum(min(sizes[index], limit) for index in own), 0)
    return allowed


def ends(text: str, limit: int) -> tuple[str, str]:
    """The start and the end of a long text, `limit` characters in all, cut at a near line end."""
    head, tail = text[: limit * 2 // 3], text[len(text) - limit // 3 :]
    start, end = head.rpartition("\n")[0], tail.partition("\n")[2]
    return start if len(start) > len(head) // 2 else head, end if len(end) > len(tail) // 2 else tail
