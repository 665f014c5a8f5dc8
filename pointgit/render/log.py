"""A list of Points, one a line, with or without the graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import one_line
from pointgit.model.point import short
from pointgit.render.style import Style, count, published_or_local

if TYPE_CHECKING:
    from pointgit.operations.history import Listed


def lines(listing: Iterable[Listed], style: Style, graph: bool = False) -> Iterator[str]:
    lanes: list[str] = []
    for listed in listing:
        if not graph:
            yield line(listed, style) + "\n"
            continue
        row, turn, lanes = _draw(lanes, listed.point.id, listed.point.parents)
        yield f"{row} {line(listed, style)}\n{turn}"


def line(listed: Listed, style: Style) -> str:
    point, manifest = listed.point, listed.point.manifest
    commit = manifest["git"].get("commit")
    facts = (
        str(manifest.get("created"))[:10],
        manifest["source"].get("agent"),
        count(point.event_count, "event"),
        commit and f"commit {short(str(commit))}",
        published_or_local(listed.published),
    )
    parts = (
        style("id", short(point.id)),
        style("ref", one_line(f"({', '.join(listed.refs)})")) if listed.refs else "",
        one_line(point.title),
        style("faint", one_line(f"[{', '.join(str(fact) for fact in facts if fact)}]")),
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


def lane_for(lanes: list[str], id: str) -> int:
    """The lane that waits for `id`. A lane holds the id that it is waiting for, or "" when it is free."""
    if id not in lanes:
        if "" not in lanes:
            lanes.append("")
        lanes[lanes.index("")] = id
    return lanes.index(id)


def hand_over(lanes: list[str], column: int, parents: Sequence[str]) -> list[int]:
    """Free a Point's lane, and return the lanes that now wait for its parents."""
    lanes[column] = ""
    targets = []
    for parent in parents:
        if parent not in lanes and not lanes[column]:
            lanes[column] = parent
        targets.append(lane_for(lanes, parent))
    return targets


def _draw(lanes: list[str], id: str, parents: Sequence[str]) -> tuple[str, str, list[str]]:
    """A Point's row, the row that leads on to its parents if any lane turns, and the lanes below."""
    lanes = list(lanes)
    column = lane_for(lanes, id)
    row = " ".join("●" if lane == id else "│" if lane else " " for lane in lanes)
    above = list(lanes)
    targets = hand_over(lanes, column, parents)
    turn = _turn(above, lanes, column, targets) if set(targets) - {column} else ""
    while lanes and not lanes[-1]:
        lanes.pop()
    return row, turn, lanes


def _turn(above: list[str], below: list[str], column: int, targets: list[int]) -> str:
    left, right = min(column, *targets), max(column, *targets)
    cells = []
    for index, lane in enumerate(below):
        up = index < len(above) and bool(above[index])
        if index == column or index in targets:
            shapes = "├┼┤" if up and lane else "╰┴╯" if up else "╭┬╮"
            cell = shapes[0 if index == left else 2 if index == right else 1]
        else:
            cell = "│" if lane else "─" if left < index < right else " "
        cells.append(cell + ("─" if left <= index < right else " "))
    return "".join(cells).rstrip() + "\n"
