"""Find text in all the Points that a ref reaches."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pointgit.cache.search import (
    FIRST_OF_A_POINT,
    IN_NO_TURN,
    Filters,
    Reader,
    SearchIndex,
    SplitGroup,
    using_index,
)
from pointgit.model.dag import Point, damaged
from pointgit.model.errors import PointError, Progress
from pointgit.model.events import Event
from pointgit.model.recall import query, ranking
from pointgit.model.recall.query import Query
from pointgit.model.recall.ranking import Candidate, Split, split_points
from pointgit.operations.project import Project

if TYPE_CHECKING:
    from pointgit.model.recall.budget import Focus

T = TypeVar("T")

_MAX_QUERY = 10_000
_MAX_HITS = 10**9
# `git log` repeats every title word for word, so output that has all the terms waits behind these turns.
_LEADING_TURNS = 5
# Each is a search of its own.
_MAX_NAMES = 5
# The other forms of a shorter word are too often other words.
_SHORTEST_STEMMED = 5
_FOCUS_HITS = 80
_FOCUS_HITS_A_POINT = 3
# A hit that lacks terms and scores less than this share of the best is not what a focus is about.
_FOCUS_SHARE = 0.2


class Hit(NamedTuple):
    point: Point
    number: int | None
    """The event's place in the Point, from 1. None for the title and summary."""
    event: Event | None
    snippet: str
    score: float
    partial: bool = False
    """Whether its turn lacks some of the terms."""


@dataclass(frozen=True)
class Found:
    """Hold the outcome of a search. Iterating over it gives the hits, best first."""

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
    all_terms: bool = False,
    role: str | None = None,
    tool: str | None = None,
    agent: str | None = None,
    session: str | None = None,
    file: str | None = None,
    branch: str | None = None,
    git_branch: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = 20,
    progress: Progress | None = None,
    workers: int = 1,
) -> Found:
    """Find what best matches `text` and passes all the filters. With `all_terms`, one event must hold all.

    `workers` lets the indexing of a long history fork, unless the program has other threads.
    """
    file = file and file.replace("\\", "/").removeprefix("./").strip("/")
    filters = Filters(role, tool, agent, session, file, git_branch, _time(since), _time(until))
    wanted, within = _parse(text), None if branch is None else [project.resolve(branch).id]
    if not wanted.terms and not any(filters) and not within:
        raise PointError("usage", "there is nothing to search for", "point search TEXT")

    def work(index: SearchIndex) -> Found:
        chosen = None if session is None else _session_named(session, index)
        index.restrict(filters._replace(session=chosen), within)
        finder = _Finder(project, index)
        matches = finder.matches(wanted, all_terms, by_speaker=bool(role or tool))
        best = list(islice(matches, min(limit, _MAX_HITS) + 1))
        hits, choices = list(_hits(best[:limit], finder.pattern)), {} if best else index.choices()
        return Found(hits, len(best) > limit, list(finder.damaged.values()), finder.pattern, choices)

    return _searching(project, within or [], progress, work, workers)


def focus_on(
    project: Project, text: str, tips: Sequence[str], only: Sequence[Point] | None, progress: Progress | None
) -> Focus:
    """Find the Points in the history of `tips`, or among `only`, that a search for `text` would."""
    from pointgit.model.recall.budget import Focus  # A plain search has no use for the budget's modules.

    wanted = _parse(text)

    def work(index: SearchIndex) -> Focus:
        index.restrict(Filters(), tips)
        finder = _Finder(project, index, None if only is None else {point.id for point in only})
        best = list(islice(finder.matches(wanted) if wanted.terms else (), _FOCUS_HITS))
        numbers: dict[Point, list[int]] = {}
        for match in best:
            if not match.lacks or match.score >= _FOCUS_SHARE * best[0].score:
                numbers.setdefault(match.point, []).extend([match.number] if match.number else [])
        return Focus(
            [(point, found[:_FOCUS_HITS_A_POINT]) for point, found in numbers.items()], finder.pattern
        )

    return _searching(project, tips, progress, work)


def _session_named(prefix: str, index: SearchIndex) -> str:
    # That module loads the whole save path, which takes as long as a search.
    from pointgit.operations.sessions import choose_session

    return choose_session(prefix, index.sessions(prefix))


def _hits(matches: Iterable[_Match], pattern: re.Pattern[str]) -> Iterator[Hit]:
    """Give each match its snippet. Turns and events score on different scales, so make the scores fall."""
    lowest = float("inf")
    for point, number, event, score, lacks in matches:
        text, lowest = point.message if event is None else query.quotable(event), min(lowest, score)
        yield Hit(point, number or None, event, query.snippet(text, pattern), lowest, bool(lacks))


def _parse(text: str) -> query.Query:
    if len(text) > _MAX_QUERY or len((parsed := query.parse(text)).terms) > query.MAX_TERMS:
        message = f"a query may have {query.MAX_TERMS} terms and {_MAX_QUERY:,} characters"
        raise PointError("usage", message, "search for a part of it")
    return parsed


def _time(text: str | None) -> str | None:
    """Check a date or a time, and write it as the start of a manifest's."""
    if text is None:
        return None
    day = r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01])([T ]\d\d(:\d\d){0,2}Z?)?)?)?"
    if not re.fullmatch(day, text, re.ASCII):
        raise PointError(
            "usage", f"{text!r} is not a date", "write it as 2027-01-02 or 2027-01-02T09:06, in UTC"
        )
    return text.replace(" ", "T").removesuffix("Z")


def _searching(
    project: Project,
    also: Sequence[str],
    progress: Progress | None,
    work: Callable[[SearchIndex], T],
    workers: int = 1,
) -> T:
    """Run `work` on the up-to-date index. `also` names Points that no ref need reach."""

    def parents(id: str) -> Sequence[str]:
        try:
            return project.git.objects.commit(id).parents
        except PointError:
            return ()  # the Point itself is reported as damaged

    def caught_up(index: SearchIndex) -> T:
        index.catch_up(set(project.branches.everything().values()), also)
        return work(index)

    share = partial(_split_in_workers, project, workers) if workers > 1 else None
    reader = Reader(project.points.read, parents, progress or (lambda _: None), share)
    return using_index(project.points.cache_dir, project.git.files, reader, caught_up)


def _split_in_workers(
    project: Project, workers: int, groups: Iterable[list[Point]]
) -> Generator[SplitGroup, None, None]:
    from pointgit.operations.workers import Claim, share_out  # multiprocessing takes 10 ms to load

    # A Point's last field reads its blobs, and cannot be sent to another process.
    def rebuilt(group: list[tuple[Any, ...]]) -> list[Point]:
        return [Point._make((*fields, read_blob)) for fields in group]

    def work(group: list[tuple[Any, ...]], claim: Claim) -> list[Split | str]:
        claim(())
        return split_points(rebuilt(group))

    read_blob, sendable = project.git.objects.blob, ([point[:-1] for point in group] for group in groups)
    project.git.objects.close_packs()  # a worker must not share the position in an open pack
    with closing(share_out(sendable, work, workers)) as results:
        yield from ((rebuilt(group), splits) for group, splits in results)


class _Match(NamedTuple):
    point: Point
    number: int
    """0 for the title and summary."""
    event: Event | None
    score: float
    lacks: int
    """How many of the terms."""


def _alternating(*matches: Iterable[_Match]) -> Iterator[_Match]:
    return filter(None, chain.from_iterable(zip_longest(*matches)))


def _once(matches: Iterable[_Match]) -> Iterator[_Match]:
    """Leave out each match whose event has been given already."""
    seen = set()
    for match in matches:
        if (place := (match.point.id, match.number)) not in seen:
            seen.add(place)
            yield match


class _Finder:
    """Check what the index proposes against the Points themselves."""

    def __init__(self, project: Project, index: SearchIndex, offered: Container[str] | None = None) -> None:
        self._project, self._index, self._offered = project, index, offered
        self._read = lru_cache(maxsize=64)(self._point_and_lines)
        self.pattern = Query([]).pattern
        """Finds the terms in the matches."""
        self.damaged = index.damaged()

    def matches(self, wanted: Query, all_terms: bool = False, by_speaker: bool = False) -> Iterator[_Match]:
        """Try each kind of search in turn, and yield the matches of the first that has any, best first."""
        for used, matches in self._searches(wanted, all_terms, by_speaker):
            if first := next(matches, None):
                self.pattern = used.pattern
                yield first
                yield from matches
                return

    def _searches(
        self, wanted: Query, all_terms: bool, by_speaker: bool
    ) -> Iterator[tuple[Query, Iterator[_Match]]]:
        """Yield the kinds of search that suit a query, the strictest first, each with its form of it."""
        loose = wanted.loosened()
        if not all_terms and not wanted.has_words and 0 < len(loose.terms) < len(wanted.terms):
            # "What is retry.py for" asks about what it names.
            named = Query(loose.terms)
            yield named, self._events(named)
            if len(named.terms) > 1:
                yield loose, self._events(loose)
            return
        if all_terms or not wanted.has_words:
            condition = "1" if wanted.terms or by_speaker else FIRST_OF_A_POINT
            yield wanted, self._events(wanted, condition, spread=False)
            return
        if len(wanted.terms) == 1:  # it may well be an identifier
            yield wanted, self._events(wanted)
            if len(wanted.terms[0].text) < _SHORTEST_STEMMED:
                return
        # Only an event has a speaker, and only the events' index can find a phrase as written.
        if not by_speaker and not any(term.quoted for term in wanted.terms):
            yield loose, _once(self._turns_and_events(wanted))
        if len(wanted.terms) > 1:
            yield loose, _once(_alternating(self._naming(loose), self._events(loose)))

    def _events(self, wanted: Query, condition: str = "1", spread: bool = True) -> Iterator[_Match]:
        """Yield the single events that match. With `spread`, no Session fills a page."""
        for batch in self._index.events(wanted.expression, condition):
            for each in ranking.spread(batch) if spread else sorted(batch, reverse=True):
                if not (found := self._open(each)):
                    continue
                point, event = found[0], found[1].get(each.number)
                text = point.message if event is None else query.searchable(event)
                if wanted.confirms(text):
                    folded = query.fold(text) if wanted.loose else ""
                    lacks = sum(not term.is_in(folded) for term in wanted.terms) if wanted.loose else 0
                    yield _Match(point, each.number, event, each.score, lacks)

    def _naming(self, loose: Query) -> Iterator[_Match]:
        """Yield the events that hold an identifier or a path of a sentence, for each of those in turn."""
        yield from _alternating(*map(self._events, loose.for_each_name()[:_MAX_NAMES]))

    def _turns_and_events(self, wanted: Query) -> Iterator[_Match]:
        """Yield the best turns, and then alternate between single events and more turns.

        The events are tool output that has all the terms, and any that hold what the sentence names.
        A turn with only one of several terms is too weak to come before them.
        """
        loose = wanted.loosened()
        turns, events = self._turns(loose), chain(self._events(wanted, IN_NO_TURN), self._naming(loose))
        for match in islice(turns, _LEADING_TURNS):
            if match.lacks and len(loose.terms) - match.lacks < 2:
                turns = chain([match], turns)
                break
            yield match
        yield from _alternating(events, turns)

    def _turns(self, wanted: Query) -> Iterator[_Match]:
        """Yield the best event of each turn that matches."""
        clauses = ranking.clauses(wanted)
        scores = self._index.scores(clauses)
        by_term = {clause.term: found for clause, found in zip(clauses, scores, strict=True) if clause.term}
        for batch in self._index.turns(scores):
            for each in ranking.spread(ranking.by_session(batch, scores)):
                if not (found := self._open(each, whole_turn=True)):
                    continue
                point, events = found
                weights = {term: rows[each.row] for term, rows in by_term.items() if each.row in rows}
                number, held = ranking.best_event(events, wanted, weights, point.message)
                yield _Match(point, number, events.get(number), each.score, len(wanted.terms) - held)

    def _open(self, candidate: Candidate, whole_turn: bool = False) -> tuple[Point, dict[int, Event]] | None:
        """Read a candidate's Point, and by number its event or those of its turn."""
        id = candidate.point
        if self._offered is not None and id not in self._offered:
            return None
        try:
            point, lines = self._read(id)
            numbers = self._index.numbers(candidate, len(lines)) if whole_turn else [candidate.number]
            return point, {number: json.loads(lines[number - 1]) for number in numbers if number}
        except (ValueError, IndexError):
            self.damaged[id] = damaged(id, "its events are not those that were indexed").message
        except PointError as error:
            self.damaged[id] = error.message
        return None

    def _point_and_lines(self, id: str) -> tuple[Point, list[bytes]]:
        point = self._project.points.read(id)
        return point, point.lines
