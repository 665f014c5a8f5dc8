"""Print the hits of a search."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.events import as_spoken, repeats
from pointgit.model.recall import query
from pointgit.render import conversation, frames
from pointgit.render.conversation import Layout, day_and_agent, label, listed_facts
from pointgit.render.reports import Style, count, one_line

if TYPE_CHECKING:
    from pointgit.operations.query.search import Found, Hit

_CHOICES, _CHOICE_WIDTH = 12, 60


def text(found: Found, style: Style) -> Iterator[str]:
    """Print each Point once, in the order of its best hit."""
    layout = Layout(style=style)
    by_point: dict[str, list[Hit]] = {}
    for hit in found:
        by_point.setdefault(hit.point.id, []).append(hit)
    if by_point:
        parts = (part for hits in by_point.values() for part in _point(hits, found.pattern, layout))
        yield from conversation.framed(parts, layout)


def notes(found: Found, limit: str = "-n N", show: str = "point show") -> Iterator[str]:
    """Say what was left out, and what to do next. `limit` and `show` are the reader's names for those."""
    for message in found.damaged[:3]:
        yield f"not searched: {message}"
    if found.damaged:
        yield f"{count(len(found.damaged), 'Point')} could not be searched; run point doctor"
    if found.more:
        yield f"there are more hits; {limit} shows N of them"
    if not found.hits and not found.more:
        yield from _no_hits(found)
    elif best := next((hit for hit in found if hit.number), None):
        yield f"to open a hit with the events around it: {show} {best.point.id[:7]}:{best.number}"


def as_json(found: Found) -> dict[str, Any]:
    return {"hits": [_hit(hit) for hit in found], "more": found.more, "damaged": found.damaged}


def _point(hits: list[Hit], pattern: re.Pattern[str], layout: Layout) -> Iterator[str]:
    """Print a Point's hits in the order in which they were said."""
    hits = sorted(hits, key=lambda hit: hit.number or 0)
    point, manifest, first = hits[0].point, hits[0].point.manifest, hits[0]
    title = "" if repeats(point.title, first.snippet) else point.title
    # A draft names the branch that it may go on, which would read as if it were there.
    branch = not point.is_draft and manifest.get("branch")
    facts = listed_facts((*day_and_agent(manifest), branch, not first.number and _mark(first)))
    yield layout.heading(point.id, facts, title if first.number else first.snippet)
    for hit in hits:
        if hit.number and hit.event:
            said_by = listed_facts((label(as_spoken(hit.event)), _mark(hit)))
            yield layout.event(point.id, hit.number, said_by, "")
            quoted = frames.quote(hit.snippet).removeprefix(frames.GUTTER)
            yield frames.GUTTER + pattern.sub(lambda match: layout.style("bad", match[0]), quoted) + "\n"


def _mark(hit: Hit) -> str:
    return "lacks some terms" if hit.partial else ""


def _no_hits(found: Found) -> Iterator[str]:
    for name, values in found.choices.items():
        listed = ", ".join(one_line(value[:_CHOICE_WIDTH]) for value in values[:_CHOICES])
        known = f"; there are {listed}{', …' * (len(values) > _CHOICES)}" if values else ""
        yield f"no hits, as no Point has that --{name.replace('_', '-')}{known}"
    if not found.choices:
        yield "no hits; phrases, paths and identifiers are found as written, and word* finds a prefix"


def _hit(hit: Hit) -> dict[str, Any]:
    manifest, tool = hit.point.manifest, query.speaker(hit.event)[1]
    return {
        "point": hit.point.id,
        "event": hit.number,
        "role": query.speaker(hit.event and as_spoken(hit.event))[0],
        "tool": tool,
        "snippet": hit.snippet,
        "title": hit.point.title,
        "created": manifest.get("created"),
        "agent": manifest["source"].get("agent"),
        "score": round(hit.score, 3),
        **({"partial": True} if hit.partial else {}),
    }
