"""The hits of a search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model import frames, query
from pointgit.render import conversation, events
from pointgit.render.conversation import Layout, day_and_agent, listed_facts
from pointgit.render.style import Style, count

if TYPE_CHECKING:
    from pointgit.operations.search import Found, Hit


def text(found: Found, style: Style) -> Iterator[str]:
    """Each Point once, in the order of its best hit."""
    layout = Layout(style=style)
    by_point: dict[str, list[Hit]] = {}
    for hit in found:
        by_point.setdefault(hit.point.id, []).append(hit)

    def parts(hits: list[Hit]) -> Iterator[str]:
        point, manifest = hits[0].point, hits[0].point.manifest
        facts = listed_facts((*day_and_agent(manifest), manifest.get("branch")))
        message = next((hit.snippet for hit in hits if hit.event is None), point.title)
        yield layout.heading(point.id, facts, message)
        for hit in hits:
            if hit.number and hit.event:
                yield layout.event(point.id, hit.number, events.label(hit.event), "")
                quoted = frames.quote(hit.snippet)
                yield quoted[0] + found.pattern.sub(lambda match: style("bad", match[0]), quoted[1:]) + "\n"

    if found.hits:
        yield from conversation.framed((part for hits in by_point.values() for part in parts(hits)), layout)


def notes(found: Found) -> Iterator[str]:
    for message in found.damaged[:3]:
        yield f"not searched: {message}"
    if found.damaged:
        yield f"{count(len(found.damaged), 'Point')} could not be searched; run point doctor"
    if found.more:
        yield f"there are more than {count(len(found), 'hit')}; -n N shows more"
    if not found.hits and not found.more:
        yield "no hits; a hit has all the words in one event, and word* finds a prefix"
    elif best := next((hit for hit in found if hit.number), None):
        yield f"to open a hit with the events around it: point show {best.point.id[:7]}:{best.number}"


def as_json(found: Found) -> dict[str, Any]:
    return {"hits": [_hit(hit) for hit in found], "more": found.more, "damaged": found.damaged}


def _hit(hit: Hit) -> dict[str, Any]:
    manifest, (role, tool) = hit.point.manifest, query.speaker(hit.event)
    return {
        "point": hit.point.id,
        "event": hit.number,
        "role": role,
        "tool": tool,
        "snippet": hit.snippet,
        "title": hit.point.title,
        "created": manifest.get("created"),
        "agent": manifest["source"].get("agent"),
        "score": round(hit.score, 3),
    }
