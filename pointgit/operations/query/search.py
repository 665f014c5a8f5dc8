"""Finding text in all the Points that a ref reaches."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from pointgit.cache.search import Filters, Index, Reader, using_index
from pointgit.model.errors import PointError, Progress
from pointgit.model.events import Event
from pointgit.model.point import Point, damaged
from pointgit.model.recall import query
from pointgit.operations.project import Project

if TYPE_CHECKING:
    from pointgit.model.recall.budget import Focus

T = TypeVar("T")

_MAX_QUERY = 10_000
_MAX_HITS = 10**9
_FOCUS_HITS = 2000
_FOCUS_POINTS = 300
_FOCUS_HITS_A_POINT = 3


class Hit(NamedTuple):
    point: Point
    number: int | None
    """The event's place in the Point, from 1. None for the title and summary."""
    event: Event | None
    snippet: str
    score: float


@dataclass(frozen=True)
class Found:
    """The outcome of a search. Iterating over it gives the hits, best first."""

    hits: Sequence[Hit]
    more: bool
    """Whether there are hits past the limit."""
    damaged: Sequence[str]
    """What is wrong with each Point that could not be searched."""
    pattern: re.Pattern[str]
    """Finds the query's terms in a snippet."""
    choices: Mapping[str, Sequence[str]]
    """For each filter that names something no Point has, the values that there are, commonest first."""

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def __len__(self) -> int:
        return len(self.hits)


def search(
    project: Project,
    text: str = "",
    *,
    role: str | None = None,
    tool: str | None = None,
    agent: str | None = None,
    file: str | None = None,
    branch: str | None = None,
    git_branch: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = 20,
    progress: Progress | None = None,
) -> Found:
    """Events, titles and summaries that hold all the terms of `text`, and pass all the filters."""
    file = file and file.replace("\\", "/").removeprefix("./").strip("/")
    filters = Filters(role, tool, agent, file, git_branch, _time(since), _time(until))
    wanted, within = _parse(text), None if branch is None else [project.resolve(branch).id]
    if not wanted.terms and not any(filters) and not within:
        raise PointError("usage", "there is nothing to search for", "point search TEXT")

    def work(index: Index) -> Found:
        finder = _Finder(project, index)
        matches = list(islice(finder.matches(wanted, filters, within), min(limit, _MAX_HITS) + 1))
        hits = [_hit(match, wanted.pattern) for match in matches[:limit]]
        choices = {} if matches else index.choices(filters)
        return Found(hits, len(matches) > limit, list(finder.damaged.values()), wanted.pattern, choices)

    return _searching(project, within or [], progress, work)


def focus_on(
    project: Project, text: str, tips: Sequence[str], only: Sequence[Point] | None, progress: Progress | None
) -> Focus:
    """The Points in the history of `tips` that match all of `text`, or failing that some of it."""
    from pointgit.model.recall.budget import Focus

    offered = None if only is None else {point.id for point in only}

    def work(index: Index) -> Focus:
        finder = _Finder(project, index)
        for wanted in (_parse(text), query.loosened(text)):
            matches: dict[str, list[int]] = {}
            for id, number in islice(finder.places(wanted, tips) if wanted.terms else (), _FOCUS_HITS):
                if offered is None or id in offered:
                    matches.setdefault(id, []).extend([number] if number else [])
            if matches:
                break
        best = islice(matches.items(), _FOCUS_POINTS)
        return Focus(
            [(project.load(id), numbers[:_FOCUS_HITS_A_POINT]) for id, numbers in best], wanted.pattern
        )

    return _searching(project, tips, progress, work)


def _hit(match: _Match, pattern: re.Pattern[str]) -> Hit:
    point, number, event, score = match
    text = point.message if event is None else query.quotable(event)
    return Hit(point, number or None, event, query.snippet(text, pattern), score)


def _parse(text: str) -> query.Query:
    if len(text) > _MAX_QUERY or len((parsed := query.parse(text)).terms) > query.MAX_TERMS:
        message = f"a query may have {query.MAX_TERMS} terms and {_MAX_QUERY:,} characters"
        raise PointError("usage", message, "search for a part of it")
    return parsed


def _time(text: str | None) -> str | None:
    if text is None:
        return None
    day = r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01])([T ]\d\d(:\d\d){0,2}Z?)?)?)?"
    if not re.fullmatch(day, text, re.ASCII):
        raise PointError(
            "usage", f"{text!r} is not a date", "write it as 2027-01-02 or 2027-01-02T09:06, in UTC"
        )
    return text.replace(" ", "T").removesuffix("Z")


def _searching(
    project: Project, also: Sequence[str], progress: Progress | None, work: Callable[[Index], T]
) -> T:
    """`also` names Points that were asked for by id, which no ref need reach."""

    def parents(id: str) -> Sequence[str]:
        try:
            return project.git.objects.commit(id).parents
        except PointError:
            return ()  # the Point itself is reported as damaged

    def caught_up(index: Index) -> T:
        index.catch_up(set(project.branches.everything().values()), also)
        return work(index)

    reader = Reader(project.points.read, parents, progress or (lambda _: None))
    return using_index(project.points.cache_dir, project.git.files, reader, caught_up)


class _Match(NamedTuple):
    point: Point
    number: int
    """0 for the title and summary."""
    event: Event | None
    score: float


class _Finder:
    """Checks what the index proposes against the Points themselves."""

    def __init__(self, project: Project, index: Index) -> None:
        self._project, self._index = project, index
        self._read = lru_cache(maxsize=64)(self._point_and_lines)
        self.damaged = index.damaged()

    def matches(
        self, wanted: query.Query, filters: Filters, within: Sequence[str] | None
    ) -> Iterator[_Match]:
        is_about_points = not (wanted.terms or filters.role or filters.tool)
        for id, number, score in self._index.candidates(wanted.expression, filters, within, is_about_points):
            try:
                point, lines = self._read(id)
                event = json.loads(lines[number - 1]) if number else None
            except (ValueError, IndexError):
                self.damaged[id] = damaged(id, "its events are not those that were indexed").message
                continue
            except PointError as error:
                self.damaged[id] = error.message
                continue
            if wanted.confirms(point.message if event is None else query.searchable(event)):
                yield _Match(point, number, event, score)

    def places(self, wanted: query.Query, within: Sequence[str]) -> Iterator[tuple[str, int]]:
        """Point ids and event numbers, for which the index is enough unless the query has punctuation."""
        if any(term.literal for term in wanted.terms):
            return ((match.point.id, match.number) for match in self.matches(wanted, Filters(), within))
        return (found[:2] for found in self._index.candidates(wanted.expression, Filters(), within))

    def _point_and_lines(self, id: str) -> tuple[Point, list[bytes]]:
        point = self._project.points.read(id)
        return point, point.lines
