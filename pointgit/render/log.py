"""Print a list of Points, one a line, with or without the graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import one_line
from pointgit.model.point import short
from pointgit.render import lanes
from pointgit.render.conversation import day_and_agent, listed_facts
from pointgit.render.style import Style, count, published_or_local

if TYPE_CHECKING:
    from pointgit.operations.query.log import Listed


def lines(listing: Iterable[Listed], style: Style, graph: bool = False) -> Iterator[str]:
    waiting: list[str] = []
    for listed in listing:
        if graph:
            row, turn = lanes.in_text(waiting, listed.point)
            yield f"{row} {_line(listed, style)}\n{turn}"
        else:
            yield _line(listed, style) + "\n"


def _line(listed: Listed, style: Style) -> str:
    point, manifest = listed.point, listed.point.manifest
    commit = manifest["git"].get("commit")
    facts = (
        *day_and_agent(manifest),
        count(point.event_count, "event"),
        commit and f"commit {short(str(commit))}",
        published_or_local(listed.published),
    )
    parts = (
        style("id", short(point.id)),
        style("ref", one_line(f"({', '.join(listed.refs)})")) if listed.refs else "",
        one_line(point.title),
        style("faint", one_line(f"[{listed_facts(facts, ', ')}]")),
    )
    return " ".join(filter(None, parts))


def as_json(listed: Listed) -> dict[str, Any]:
    point, manifest = listed.point, listed.point.manifest
    return {
        "id": point.id,
        "type": manifest.get("type"),
        "title": point.title,
        "summary": point.summary,
        "author": point.author,
        "parents": point.parents,
        "commit": manifest["git"].get("commit"),
        "published": listed.published,
        "refs": listed.refs,
        "manifest": manifest,
    }
