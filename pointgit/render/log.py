"""Print a list of Points, and lay out their lineage in lanes, for the terminal and for the page.

Rows go newest first. A lane holds the id of the Point that it is waiting for, or "" when it is free.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pointgit.model.dag import Point, short
from pointgit.render.conversation import day_and_agent, listed_facts
from pointgit.render.reports import Style, count, one_line, published_or_local

if TYPE_CHECKING:
    from pointgit.operations.query.log import Listed


def lines(listing: Iterable[Listed], style: Style, graph: bool = False) -> Iterator[str]:
    waiting: list[str] = []
    for listed in listing:
        if graph:
            row, turn = in_text(waiting, listed.point)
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


_PAGE_LANES = 10


def in_text(lanes: list[str], point: Point) -> tuple[str, str]:
    """Draw a Point's row and, if a lane turns, the line on to its parents. This moves `lanes` past it."""
    column = _lane_for(lanes, point.id)
    row = " ".join("●" if lane == point.id else "│" if lane else " " for lane in lanes)
    above = list(lanes)
    targets = _hand_over(lanes, column, point.parents)
    turn = _turn(above, lanes, column, targets) if set(targets) - {column} else ""
    while lanes and not lanes[-1]:
        lanes.pop()
    return row, turn


def on_a_page(points: Sequence[Point]) -> Iterator[tuple[int, str]]:
    """Yield each Point's lane, and the lines down to the next row as pairs of digits: from and to.

    The last lane stands for all beyond it.
    """
    lanes: list[str] = []
    for point in points:
        column = _lane_for(lanes, point.id)
        lines = {(lane, lane) for lane, id in enumerate(lanes[: _PAGE_LANES + 1]) if id and lane != column}
        targets = _hand_over(lanes, column, point.parents)
        if targets and targets[0] > column and not lanes[column]:
            # A fork ends in the leftmost of its lanes, or the main line would drift to the right.
            lanes[column], lanes[targets[0]] = lanes[targets[0]], ""
            lines = lines - {(targets[0], targets[0])} | {(targets[0], column)}
            targets[0] = column
        lines |= {(column, target) for target in targets}
        pairs = {"".join(str(min(lane, _PAGE_LANES - 1)) for lane in line) for line in lines}
        yield min(column, _PAGE_LANES - 1), "".join(sorted(pairs))


def _lane_for(lanes: list[str], id: str) -> int:
    if id not in lanes:
        if "" not in lanes:
            lanes.append("")
        lanes[lanes.index("")] = id
    return lanes.index(id)


def _hand_over(lanes: list[str], column: int, parents: Sequence[str]) -> list[int]:
    """Free a Point's lane, and return the lanes that now wait for its parents."""
    lanes[column] = ""
    targets = []
    for parent in parents:
        if parent not in lanes and not lanes[column]:
            lanes[column] = parent
        targets.append(_lane_for(lanes, parent))
    return targets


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
