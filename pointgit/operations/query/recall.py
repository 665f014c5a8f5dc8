"""Read as much of a history as a budget needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice

from pointgit.cache.digests import DigestCache
from pointgit.model import dag
from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.model.recall import budget
from pointgit.model.recall.digest import Digest, digest
from pointgit.model.recall.selection import Prices
from pointgit.operations.project import Project
from pointgit.operations.query.checkout import code_in_checkout

# A line of history is searched this far for Points that are on offer.
_DEPTH = 2000


def recall(
    project: Project,
    tips: Sequence[str],
    only: Sequence[Point] | None,
    tokens: int,
    prices: Prices,
    focus: Callable[[], budget.Focus | None],
) -> budget.Fitted:
    """Fit the history of `tips` into `tokens`, or if `only` is given, those of its Points, oldest first."""
    offered = {point.id for point in only or ()}
    known: dict[str, Digest] = {}

    def line(tip: Point) -> Iterator[Point]:
        history = dag.newest_first(project.load, [tip.id])
        return history if only is None else (p for p in islice(history, _DEPTH) if p.id in offered)

    @lru_cache(maxsize=32)
    def events(point: Point) -> Sequence[Event]:
        return point.events

    def read_ahead(points: Sequence[Point]) -> None:
        known.update(digests.get([point.id for point in points if point.id not in known]))
        for point in points:
            if point.id not in known:
                known[point.id] = digest(point, events(point))
                digests.add(point.id, known[point.id])

    def digest_of(point: Point) -> Digest:
        if point.id not in known:
            read_ahead([point])
        return known[point.id]

    present = partial(code_in_checkout, project)
    points = dag.newest_first(project.load, tips) if only is None else reversed(only)
    # The newest Point on offer leads, even where its tip is not on offer.
    heads = {*map(project.load, tips)} if only is None else {*only[-1:], *(p for p in only if p.id in tips)}
    lines = [line(tip) for tip in sorted(heads, key=lambda tip: (tip.generation, tip.id), reverse=True)]
    with closing(DigestCache(project.points.cache_dir, project.git.files)) as digests:
        source = budget.Source(
            points, lines, events, digest_of, read_ahead, present, partial=only is not None
        )
        return budget.fit(source, tokens, prices, focus)
