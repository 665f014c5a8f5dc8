"""Choose what of a history fits a number of tokens.

The choice is a list of passes, in `_Plan.choose`. Each adds or lengthens pieces of one kind until its share
of the budget is spent. Every piece is priced as it will be printed, before it is taken.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.events import Event
from pointgit.model.recall.digest import WIDTH, Note
from pointgit.model.recall.outline import Outline, Piece, ReadDigests, outlines
from pointgit.model.recall.selection import Excerpt, Full, Prices, Selection
from pointgit.model.recall.tokens import estimate

# Widths are in characters of English. A request gets two thirds of an answer's, and absent work half.
_SHORTEST, _BRIEF, _USUAL, _UNCUT = 100, 240, 420, 10**9
_LAST_TURN_WIDTHS = (400, 1200, 4000, 12_000)
_FILLING_WIDTHS = (560, 1200, WIDTH, 6000, 20_000, _UNCUT)
_LAST_TURN_TOKENS, _LAST_TURN_POINTS = 1500, 1000
_LAST_STEPS_TOKENS, _LAST_STEPS = 150, 6
_TOKENS_A_SESSION = 440
# How far back a budget looks at first, and at most while the Points are of too few Sessions.
_FEWEST_POINTS, _TOKENS_A_POINT, _LEAST_TOKENS_A_POINT = 200, 40, 8
# No text has more characters than this for each token.
_DENSEST = 40


class Source(NamedTuple):
    """Give a history, which is read only as far as it is wanted."""

    points: Iterator[Point]
    """Newest first."""
    tips: Sequence[Point]
    """Newest first."""
    ancestry: Callable[[Point], Iterator[Point]]
    """Gives a tip and the Points before it, newest first."""
    events: Callable[[Point], Sequence[Event]]
    digests: ReadDigests
    present: Callable[[Iterable[Point]], Mapping[str, bool]]
    """Tells, of those Points where it is known, whether their code is in this checkout."""
    locate: Callable[[str], str]
    """Gives a file's path in this checkout for a path from any machine, where that is known."""
    partial: bool
    """Whether some ancestors are not on offer, so that generations do not count the Points."""


class Focus(NamedTuple):
    matches: Sequence[tuple[Point, Sequence[int]]]
    """Best first, each with the numbers of its matching events."""
    pattern: re.Pattern[str]


class Fitted(NamedTuple):
    points: list[Point]
    """Oldest first."""
    excerpts: list[Excerpt] | None = None
    """None if the whole history fits."""
    focused: int | None = None
    """How many Points matched the focus, if one was used."""
    spare: float = 0
    """The tokens that are left for labels and headings."""
    absent: Collection[str] = ()
    """If the whole history fits, the ids of the Points whose code is not in this checkout."""


def fit(source: Source, budget: int, prices: Prices, find_focus: Callable[[], Focus | None]) -> Fitted:
    """Return the whole history if it fits the budget, and otherwise excerpts of it."""
    room, walk = prices.room(budget), _Walk(source.points)
    walk.extend(max(_FEWEST_POINTS, room // _TOKENS_A_POINT))
    if whole := _whole(walk, source, prices, room):
        return whole
    while walk.has_few_sessions(room) and len(walk.sessions) < room // _LEAST_TOKENS_A_POINT:
        walk.extend(_FEWEST_POINTS)
    focus = find_focus()
    while True:
        plan = _Plan(source, prices, budget, walk, focus if focus and focus.matches else None)
        if plan.choose() or not walk.extend(3 * len(walk.sessions)):
            break
    if source.partial:
        walk.extend(None)
    excerpts = _with_gaps(plan.selection.excerpts(), walk)
    focused = len(focus.matches) if focus else None
    return Fitted([excerpt.point for excerpt in excerpts], excerpts, focused, plan.selection.spare)


class _Walk:
    """Hold the newest Points of a history, each with its Session."""

    def __init__(self, points: Iterator[Point]) -> None:
        self._points = points
        self.sessions: dict[Point, str | None] = {}
        self.ended = False

    def extend(self, count: int | None) -> list[Point]:
        """Take more Points, or with None all, and return them."""
        more = list(islice(self._points, count))
        self.sessions.update((point, point.session) for point in more)
        self.ended = count is None or len(more) < count
        return more

    def has_few_sessions(self, room: int) -> bool:
        """Tell whether there are more Points, and the budget could show more Sessions."""
        seen = {session or point.id for point, session in self.sessions.items()}
        return not self.ended and len(seen) < room / _TOKENS_A_SESSION


def _whole(walk: _Walk, source: Source, prices: Prices, room: int) -> Fitted | None:
    """Return the complete history if it fits. Cheap lower bounds settle that early for a long one."""
    # No format prints a Point and its events in fewer tokens than these.
    if not walk.ended or sum(30 + 5 * point.event_count for point in walk.sessions) > room:
        return None
    least = 0.0
    for point in walk.sessions:
        for text in prices.whole(point, source.events(point), False):
            spaces = text.count(b" ") if isinstance(text, bytes) else text.count(" ")
            least += max(spaces, len(text) / _DENSEST)
            if least > room:
                return None
    sessions = outlines(walk.sessions, source.tips, source.present(walk.sessions), source.digests)
    absent = {point.id for session in sessions if session.absent for point in session.points}
    points = list(walk.sessions)[::-1]
    texts = (
        text for point in points for text in prices.whole(point, source.events(point), point.id in absent)
    )
    return Fitted(points, absent=absent) if prices.frame + sum(map(estimate, texts)) <= room else None


def _with_gaps(excerpts: Iterable[Excerpt], walk: _Walk) -> list[Excerpt]:
    """Count the Points left out before each excerpt. Generations give a bound where the walk did not go."""
    places = {point.id: place for place, point in enumerate(walk.sessions)}
    counted, generation, below = [], 0, len(places) if walk.ended else None
    for excerpt in excerpts:
        place = places.get(excerpt.id)
        if place is None or below is None:
            skipped = max(0, excerpt.point.generation - generation - 1)
            counted.append(excerpt._replace(skipped=skipped, counted=False))
        else:
            counted.append(excerpt._replace(skipped=below - place - 1))
        generation, below = excerpt.point.generation, place
    return counted


class _Plan:
    """Spend a budget on the Points of a walk, the tips' last turns and the matches of a focus."""

    def __init__(self, source: Source, prices: Prices, budget: int, walk: _Walk, focus: Focus | None) -> None:
        self._source, self._prices, self._budget, self._focus = source, prices, budget, focus
        self._room = prices.room(budget)
        self._last_turns = {tip: list(_last_turn(source, tip)) for tip in source.tips}
        others = chain(
            (point for tip in source.tips for point in islice(source.ancestry(tip), 4)),
            (point for turn in self._last_turns.values() for point, _ in turn),
            (point for point, _ in (focus.matches if focus else ())),
        )
        points = {**{point: point.session for point in others}, **walk.sessions}
        sessions = outlines(points, source.tips, source.present(points), source.digests)
        self.selection = Selection(prices, self._room, sessions, source.events, source.locate)
        self._sessions = sorted(sessions, key=lambda session: session.points[-1] not in self._last_turns)

    def choose(self) -> bool:
        """Make the passes, and tell whether they filled the budget."""
        self._keep_last_turns()
        if self._focus:
            self._keep_matches(self._focus)
        last_steps = _by_turns(islice(self._events([tip]), _LAST_STEPS) for tip in self._source.tips)
        self._spend(self._share(_LAST_STEPS_TOKENS, 0.02, 0.1), last_steps)

        free = self._room - (self.selection.spent if self._focus else 0)
        count = max(3, int(free) // _TOKENS_A_SESSION)
        newer, older = self._sessions[:count], self._sessions[count:]
        here = [session for session in newer if not session.absent]
        old_rules = _all(lambda session: () if session.absent else session.weighing("lasting"), older)
        old_work = _all(lambda each: chain(each.gist(), each.first_outcome(), each.essentials()), older)
        self._spend(0.55, _all(Outline.gist, newer))
        self._spend(0.2, _by_turns(session.essentials() for session in newer))
        self._spend(0.2, _all(Outline.first_outcome, newer))
        self._spend(0.07, old_rules)
        self._spend(0.08, _turns(here[:3]), _USUAL)
        self._spend(0.15, _by_turns(session.weighing("reason", "open") for session in here))
        self._spend(0.2, _all(lambda session: session.gist() + session.first_outcome(), here), _USUAL)
        self._spend(1, self._until_crowded(old_work))

        # Absent work grows only once there is nothing else.
        with self._spending(1):
            self._fill([session for session in self._sessions if not session.absent], here)
            self._fill(self._sessions, newer)
            return False
        return True

    def _keep_last_turns(self) -> None:
        """Keep each tip's last turn, and lengthen them while there is room. The newest tip's must fit."""
        tips = self._source.tips
        self._keep_last_turn(tips[0], _SHORTEST)
        if self.selection.spent > self._room:
            total = self.selection.total
            least = math.ceil(math.ceil(total.text + total.most_framing) / (1 - self._prices.reserve))
            message = f"a budget of {self._budget} tokens is too small to hold even the newest turn"
            raise PointError("usage", message, f"give --budget {least} or more")
        with self._spending(1):
            for tip in tips:
                self._keep_last_turn(tip, _SHORTEST)
        share = self._share(_LAST_TURN_TOKENS, 0.08, 0.5)
        with self._spending(share / 2 if self._focus else share):
            for width in _LAST_TURN_WIDTHS:
                for tip in tips:
                    self._keep_last_turn(tip, width)

    def _keep_last_turn(self, tip: Point, width: int) -> None:
        self.selection.keep_point(tip)
        for point, number in self._last_turns[tip]:
            self._keep(self._piece(point, number)._replace(verbatim=True), width)
        if (message := self._piece(tip, tip.event_count + 1)).note.kind == "summary":
            self._keep(message, width)

    def _keep_matches(self, focus: Focus) -> None:
        """Keep the events that match with their turns, and then more of their Sessions."""
        for share, width in ((0.4, _USUAL), (0.2, 1200)):
            with self._spending(share):
                for point, numbers in focus.matches:
                    self._keep_match(point, numbers, width, f"(?i){focus.pattern.pattern}")
        sessions = list(dict.fromkeys(self.selection.session_of(point) for point, _ in focus.matches))
        for share, width in ((0.1, _USUAL), (0.05, WIDTH)):
            self._spend(share, _turns(sessions), width)

    def _keep_match(self, point: Point, numbers: Sequence[int], width: int, wanted: str) -> None:
        """Keep a Point's matching events and the turn of the first. With none, its message matched."""
        for number in numbers:
            piece = self._piece(point, number)
            # A note holds only part of a long text or a failure, perhaps not the part that matches.
            note = piece.note if 0 < piece.note.length <= WIDTH else Note(number)
            self._keep(piece._replace(note=note, wanted=wanted, verbatim=True), width)
        place = self._piece(point, numbers[0] if numbers else point.event_count + 1).place
        turns = self.selection.session_of(point).turns
        begun = [turn for turn in turns if turn.requests and turn.requests[0].place <= place]
        for piece in (begun or turns[:1])[-1].pieces():
            self._keep(piece, self._narrowed(piece, width))

    def _fill(self, sessions: Sequence[Outline], newer: Sequence[Outline]) -> None:
        """Add ever more of these Sessions: talk, then other events. Raise `Full` once the budget is spent."""
        for width in _FILLING_WIDTHS:
            talk = chain(_turns(newer), _all(Outline.gist, sessions), _turns(sessions))
            for piece in chain(_all(self.selection.trimmed, sessions), self._until_crowded(talk)):
                self._keep(piece, self._narrowed(piece, width), squeeze=True)
        for width in (WIDTH, 10_000, _UNCUT):
            for piece in _all(lambda session: self._events(session.points), sessions):
                self._keep(piece, width, squeeze=True)

    def _until_crowded(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """Yield pieces until their marks have used up the budget's share for framing."""
        while not self.selection.is_crowded and (piece := next(pieces, None)):
            yield piece

    def _events(self, points: Sequence[Point]) -> Iterator[Piece]:
        """Yield every event of some Points, the last first."""
        return (self._piece(point, n) for point in reversed(points) for n in range(point.event_count, 0, -1))

    def _piece(self, point: Point, number: int) -> Piece:
        return self.selection.session_of(point).piece(point, number)

    def _spend(self, share: float, pieces: Iterable[Piece], width: int = _BRIEF) -> None:
        with self._spending(share):
            for piece in pieces:
                self._keep(piece, self._narrowed(piece, width))

    @contextmanager
    def _spending(self, share: float) -> Iterator[None]:
        """Run a pass until it has spent a share of the budget."""
        self.selection.limit = min(self._room, self.selection.spent + share * self._room)
        with suppress(Full):
            yield

    def _share(self, tokens: int, least: float, most: float) -> float:
        """Return the share of the budget that some tokens are, within bounds."""
        return max(least, min(most, tokens / self._room))

    def _narrowed(self, piece: Piece, width: int) -> int:
        width = width * 2 // 3 if piece.note.kind == "request" else width
        return width // 2 if self.selection.session_of(piece.point).absent else width

    def _keep(self, piece: Piece, width: int, squeeze: bool = False) -> None:
        """Keep a piece with what it replies to. A prompt that means nothing alone is kept only so."""
        before = piece.replies_to
        if before and piece.note.kind == "request":
            self._keep(before._replace(replies_to=None) if piece.verbatim else before, width, squeeze)
        elif before and not piece.verbatim:  # a last turn or a match brings its own request
            self._keep(before, min(width, _SHORTEST))
        if before or not piece.note.leans:
            self.selection.keep(piece, width, squeeze)


def _last_turn(source: Source, tip: Point) -> Iterator[tuple[Point, int]]:
    """Find the newest request and answer up to a tip, that answer's request, and what last steered it."""
    awaited, is_steered = {"request", "answer"}, False
    for point in islice(source.ancestry(tip), _LAST_TURN_POINTS):
        for note in reversed(source.digests([point])[point.id].notes):
            if note.steers:
                yield from [(point, note.number)] * (not is_steered)
                is_steered = True
            elif note.kind in awaited:
                yield point, note.number
                if awaited == {"request"}:
                    return
                awaited = {"request"} if note.kind == "answer" else {"answer"}


def _turns(sessions: Sequence[Outline]) -> Iterator[Piece]:
    """Yield whole turns. The nearer a turn is to its Session's end and to the present, the sooner."""
    turns = {
        (age * back, age): turn
        for age, session in enumerate(sessions, 2)
        for back, turn in enumerate(reversed(session.turns), 1)
    }
    for place in sorted(turns):
        yield from turns[place].pieces()


def _all(pieces: Callable[[Outline], Iterable[Piece]], sessions: Iterable[Outline]) -> Iterator[Piece]:
    """Yield the pieces of one Session after another."""
    return chain.from_iterable(map(pieces, sessions))


def _by_turns(lists: Iterable[Iterable[Piece]]) -> Iterator[Piece]:
    """Yield the first of each list, then the second of each, and so on."""
    return (piece for row in zip_longest(*lists) for piece in row if piece)
