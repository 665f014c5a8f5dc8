"""Choosing what of a history fits a number of tokens.

The choice is a list of passes. Each raises Points to a level of detail, newest first, until its share of
the budget is spent. Every piece is priced as it will be printed, before it is taken.

A cautious estimate of the tokens in a text, for any model, without a tokenizer.

A byte counts as a token, which no byte-level tokenizer exceeds, except where all of them do better:
small letters, and the space before a word. Letters cost more the less they look like English.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from pointgit.model.errors import PointError
from pointgit.model.events import Event, repeats
from pointgit.model.point import Point
from pointgit.model.recall.digest import WIDTH, Digest, Note, clip, shorten
from pointgit.model.segment import text_of


def _table(classes: dict[bytes, bytes]) -> bytes:
    known = {byte: name[0] for members, name in classes.items() for byte in members}
    return bytes(known.get(byte, ord(".")) for byte in range(256))


_SMALL = b"abcdefghijklmnopqrstuvwxyz"
_SHAPE = _table({_SMALL: b"a", _SMALL.upper(): b"A", b" ": b" "})
_CONSONANTS = _table({_SMALL.translate(None, b"aeiou"): b"c"})


def estimate(text: str | bytes) -> float:
    """A multiple of 1/8, so that the estimates of lines add up to exactly that of their text."""
    data = text.encode("utf-8", "backslashreplace") if isinstance(text, str) else text
    shape = b"." + data.translate(_SHAPE)
    letters, words = shape.count(b"a"), shape.count(b" a")
    other_bytes = len(data) - letters - words - shape.count(b" A")
    rare = len(data) - len(data.translate(None, b"jkqvxz"))
    clusters = data.translate(_CONSONANTS).count(b"ccc")
    unusual = shape.count(b".a") + rare + clusters + 2 * shape.count(b"a" * 10)
    return other_bytes + (letters + words) / 4 + unusual * 0.75


WIDEST_GAP = 999_999_999
"""A gap is priced before its size is known."""


class Excerpt(NamedTuple):
    """What a budget kept of one Point."""

    point: Point
    message: str
    """The title and summary, perhaps shortened. Empty where the first request stands for them."""
    files: Sequence[str] = ()
    """Files that changed."""
    more_files: int = 0
    numbers: Sequence[int] = ()
    """The place of each of `events` in the Point, from 1."""
    events: Sequence[Event] = ()
    """One that was shortened has `"trimmed": true`."""
    skipped: int = 0
    """The Points left out between the excerpt before and this one."""
    counted: bool = True
    """False if `skipped` is only a lower bound."""
    terse: bool = False
    """Whether it is so far back that text leaves out its date and commit."""

    @property
    def id(self) -> str:
        return self.point.id


class Prices(NamedTuple):
    """The most tokens that each piece of an output takes."""

    frame: float
    """Around a complete history."""
    whole: Callable[[Point, Sequence[Event]], Iterable[float]]
    trimmed_frame: float
    head: Callable[[Excerpt], float]
    """All of an excerpt but its events and the gap before it."""
    event: Callable[[Point, int, Event], float]
    gap: float
    reserve: float = 0
    """The share of a budget that the caller keeps for lines of its own."""

    def room(self, budget: int) -> int:
        return budget - int(budget * self.reserve)


class Source(NamedTuple):
    """A history, read only as far as it is wanted."""

    points: Iterator[Point]
    """Newest first."""
    lines: Sequence[Iterator[Point]]
    """The history of each tip, newest first, and the newest tip first."""
    events: Callable[[Point], Sequence[Event]]
    digest: Callable[[Point], Digest]
    partial: bool
    """Whether some ancestors are not on offer, so that generations do not count the Points."""


class Focus(NamedTuple):
    matches: Sequence[tuple[Point, Sequence[int]]]
    """Best first, each with the numbers of its matching events."""
    pattern: re.Pattern[str]


class Fitted(NamedTuple):
    points: list[Point]
    """Oldest first."""
    excerpts: list[Excerpt] | None
    """None if the whole history fits."""
    focused: int | None
    """How many Points matched the focus, if one was used."""


class _Detail(NamedTuple):
    """The characters kept of each kind of text, and the number of files listed. Less compares lower."""

    message: int
    request: int = 0
    answer: int = 0
    failure: int = 0
    files: int = 0
    other: int = 0
    always_titled: bool = True
    """If not, the request of a one-turn stash stands for its title."""


_UNCUT = 10**9
_TITLES = _Detail(80)
_REQUESTS = _Detail(160, 160, files=2)
_GIST = _REQUESTS._replace(always_titled=False)
_BRIEF = _Detail(400, 300, 240, 120, 5)
_RICH = _Detail(1200, WIDTH, 700, 300, 15)
# For what is left once every Point is in.
_FULLER = (
    _BRIEF,
    _RICH,
    _Detail(4000, 6000, 6000, 600, 40),
    _Detail(4000, 6000, 6000, 600, 40, 200),
    _Detail(4000, 20_000, 20_000, 2000, 100, 1000),
    _Detail(_UNCUT, _UNCUT, _UNCUT, 8000, _UNCUT, 5000),
    _Detail(_UNCUT, _UNCUT, _UNCUT, _UNCUT, _UNCUT, _UNCUT),
)
_TURN_WIDTHS = (100, 400, WIDTH, 4000, 12_000)
_TURN_SEARCH = 1000
_ROOM_FOR_A_TURN = 1500
_LAST_STEPS, _STEP_WIDTH = 8, 240
_MATCH_WIDTH = 400
_PATH_WIDTH = 200
# A shorter request, such as "go on" or "save this session", says less than a title.
_TELLING_REQUEST = 30
_NEAR_A_TIP = 4


def fit(source: Source, budget: int, prices: Prices, find_focus: Callable[[], Focus | None]) -> Fitted:
    walk = _Walk(source.points)
    costs = (cost for point in walk for cost in prices.whole(point, source.events(point)))
    if _within(chain([prices.frame], costs), prices.room(budget)):
        return Fitted(walk.seen[::-1], None, None)
    plan, focus = _Plan(source, prices, walk), find_focus()
    plan.choose(budget, focus if focus and focus.matches else None)
    excerpts = plan.excerpts()
    return Fitted([excerpt.point for excerpt in excerpts], excerpts, len(focus.matches) if focus else None)


def _within(costs: Iterable[float], budget: float) -> bool:
    for cost in costs:
        budget -= cost
        if budget < 0:
            return False
    return True


class _Walk:
    """Points that can be gone through more than once, and are loaded when first reached."""

    def __init__(self, points: Iterator[Point]) -> None:
        self._points = points
        self.seen: list[Point] = []
        self.ended = False

    def __iter__(self) -> Iterator[Point]:
        yield from self.seen
        for point in self._points:
            self.seen.append(point)
            yield point
        self.ended = True


class _Full(Exception):
    """The next piece would pass the limit, which ends a pass."""


class _Head(NamedTuple):
    detail: _Detail
    cost: float
    excerpt: Excerpt


class _Piece(NamedTuple):
    width: int
    cost: float
    event: Event


class _Plan:
    def __init__(self, source: Source, prices: Prices, walk: _Walk) -> None:
        self._source, self._prices, self._walk = source, prices, walk
        self._heads: dict[str, _Head] = {}
        self._pieces: dict[str, dict[int, _Piece]] = {}
        self._matching: Mapping[str, Sequence[int]] = {}
        self._pattern: re.Pattern[str] | None = None
        self._spent = prices.trimmed_frame
        self._limit = math.inf

    def choose(self, budget: int, focus: Focus | None) -> None:
        lines = [_Walk(line) for line in self._source.lines]
        tips = [tip for line in lines for tip in islice(line, 1)]
        turns = [self._last_turn(line) for line in lines]
        self._keep_turns(tips[:1], turns[:1], _TURN_WIDTHS[0])
        room = self._prices.room(budget)
        if self._spent > room:
            message = f"a budget of {budget} tokens is too small to hold even the newest turn"
            least = math.ceil(math.ceil(self._spent) / (1 - self._prices.reserve))
            raise PointError("usage", message, f"give --budget {least} or more")

        def spend(share: float, work: Callable[[], None]) -> None:
            self._limit = min(room, self._spent + share * room)
            with suppress(_Full):
                work()

        spend(1, lambda: self._keep_turns(tips, turns, _TURN_WIDTHS[0]))
        share = max(0.2, min(0.6, _ROOM_FOR_A_TURN / room))
        spend(share / 3 if focus else share, lambda: self._widen_turns(turns))
        if focus:
            self._matching = {point.id: numbers for point, numbers in focus.matches}
            self._pattern = focus.pattern
            spend(0.45, lambda: self._keep_matches(focus, _MATCH_WIDTH))
            spend(0.35, lambda: self._deepen_matches(focus))
        near = [p for row in zip_longest(*(islice(line, _NEAR_A_TIP) for line in lines)) for p in row if p]
        spend(0.06, lambda: self._keep_last_steps(tips))
        spend(0.08, lambda: self._raise(near, _BRIEF))
        spend(0.1, lambda: self._raise(near, _RICH))
        spend(0.06, lambda: self._raise(self._walk, _RICH))
        spend(0.14, lambda: self._raise(self._walk, _BRIEF))
        spend(0.06, lambda: self._raise(self._walk, _REQUESTS))
        spend(0.9 * (1 - self._spent / room), lambda: self._raise(self._walk, _GIST))
        spend(1, lambda: self._raise(self._walk, _TITLES, _GIST, _REQUESTS, *_FULLER))

    def excerpts(self) -> list[Excerpt]:
        """Every generation below a Point's has an ancestor of it, which bounds a gap that was not walked."""
        if self._source.partial:
            list(self._walk)
        places = {point.id: place for place, point in enumerate(self._walk.seen)}
        heads = sorted(
            (head.excerpt for head in self._heads.values()), key=lambda h: (h.point.generation, h.id)
        )
        excerpts, generation, below = [], 0, len(places) if self._walk.ended else None
        for head in heads:
            place, pieces = places.get(head.id), sorted(self._pieces[head.id].items())
            if place is None or below is None:
                skipped, counted = max(0, head.point.generation - generation - 1), False
            else:
                skipped, counted = below - place - 1, True
            numbers, events = [number for number, _ in pieces], [piece.event for _, piece in pieces]
            excerpts.append(head._replace(numbers=numbers, events=events, skipped=skipped, counted=counted))
            generation, below = head.point.generation, place
        return excerpts

    def _last_turn(self, line: Iterable[Point]) -> list[tuple[Point, Note]]:
        """The newest request and answer, and the request for that answer. A turn may span many saves."""
        turn: list[tuple[Point, Note]] = []
        answered = False
        for point in islice(line, _TURN_SEARCH):
            for note in reversed(self._source.digest(point).notes):
                if note.kind == "answer" and not answered:
                    turn.append((point, note))
                    answered = True
                elif note.kind == "request" and answered:
                    return [*turn, (point, note)]
                elif note.kind == "request" and not turn:
                    turn.append((point, note))
        return turn

    def _keep_turns(self, tips: list[Point], turns: list[list[tuple[Point, Note]]], width: int) -> None:
        for tip in tips:
            self._keep_head(tip, _TITLES)
        for point, note in chain.from_iterable(turns):
            self._keep_head(point, _TITLES)
            self._keep(point, note.number, width, note)

    def _widen_turns(self, turns: list[list[tuple[Point, Note]]]) -> None:
        for width in _TURN_WIDTHS:
            self._keep_turns([], turns, width)

    def _keep_last_steps(self, tips: list[Point]) -> None:
        """What each tip's Session was doing when it saved."""
        for back in range(_LAST_STEPS):
            for tip in tips:
                if back < tip.event_count and tip.id in self._heads:
                    self._keep(tip, tip.event_count - back, _STEP_WIDTH)

    def _keep_matches(self, focus: Focus, width: int) -> None:
        for point, numbers in focus.matches:
            self._keep_head(point, _BRIEF)
            notes = self._source.digest(point).notes
            for number in numbers:
                self._keep(point, number, width)
            for note in _turn_around(notes, numbers[0] if numbers else point.event_count):
                self._keep(point, note.number, width, note)

    def _deepen_matches(self, focus: Focus) -> None:
        self._keep_matches(focus, WIDTH)
        self._raise([point for point, _ in focus.matches], *_FULLER)

    def _raise(self, points: Iterable[Point], *details: _Detail) -> None:
        for detail in details:
            for point in points:
                self._keep_head(point, detail, adjoins=points is self._walk)
                for note in reversed(self._source.digest(point).notes):
                    self._keep(point, note.number, getattr(detail, note.kind), note)
                for number in range(point.event_count if detail.other else 0, 0, -1):
                    self._keep(point, number, detail.other)
                head = self._heads[point.id]
                if head.excerpt.message and self._request_is_title(point, head.detail):
                    self._set_head(head.excerpt._replace(message=""), head.detail)

    def _keep_head(self, point: Point, detail: _Detail, adjoins: bool = False) -> None:
        """A Point that adjoins one already kept only moves a gap. Any other may make a new one."""
        before = self._heads.get(point.id)
        if before and before.detail >= detail:
            return
        files = self._source.digest(point).files
        message = shorten(point.message.strip("\n") if detail.request else point.title, detail.message)
        message = "" if self._request_is_title(point, detail) else message
        listed = [shorten(path, _PATH_WIDTH) for path in files[: detail.files]]
        head = Excerpt(
            point, message, listed, len(files) - len(listed) if listed else 0, terse=detail < _BRIEF
        )
        self._set_head(head, detail, 0 if before or adjoins else self._prices.gap)
        self._pieces.setdefault(point.id, {})

    def _set_head(self, head: Excerpt, detail: _Detail, extra: float = 0) -> None:
        cost, before = self._prices.head(head), self._heads.get(head.id)
        self._pay(cost + extra - (before.cost if before else 0))
        self._heads[head.id] = _Head(detail, cost, head)

    def _request_is_title(self, point: Point, detail: _Detail) -> bool:
        """Whether the first request is kept, and the message can be spared for it."""
        if point.summary or not self._pieces.get(point.id):
            return False
        requests = [note for note in self._source.digest(point).notes if note.kind == "request"]
        if not (kept := requests and self._pieces[point.id].get(requests[0].number)):
            return False
        text = text_of(kept.event)
        if repeats(point.title, text):
            return True
        is_lone = not detail.always_titled and len(requests) == 1 and len(text) >= _TELLING_REQUEST
        return is_lone and not point.manifest["git"].get("commit")

    def _keep(self, point: Point, number: int, width: int, note: Note | None = None) -> None:
        before = self._pieces[point.id].get(number)
        if not width or (before and (before.width >= width or "trimmed" not in before.event)):
            return
        matches = number in self._matching.get(point.id, ())
        if note and ("trimmed" not in note.event or (width <= WIDTH and not matches)):
            stored = note.event
        else:
            stored = self._source.events(point)[number - 1]
        event = clip(stored, width, self._pattern if matches else None)
        cost = self._prices.event(point, number, event)
        self._pay(cost - before.cost if before else cost)
        self._pieces[point.id][number] = _Piece(width, cost, event)

    def _pay(self, cost: float) -> None:
        if self._spent + cost > self._limit:
            raise _Full
        self._spent += cost


def _turn_around(notes: Sequence[Note], number: int) -> list[Note]:
    """The request before an event, and the answer after it."""
    requests = [note for note in notes if note.kind == "request" and note.number <= number]
    answers = [note for note in notes if note.kind == "answer" and note.number >= number]
    return requests[-1:] + answers[:1]
