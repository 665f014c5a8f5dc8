"""Hold the pieces of a history that a budget keeps, and add up what they cost to print."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event
from pointgit.model.recall.tokens import shorten

if TYPE_CHECKING:
    from pointgit.model.recall.outline import Outline, Piece

# Shares of the budget. Framing is every token that is not stored text: labels, marks, headings and notices.
_FRAMING, _VERBATIM_FRAMING, _NOT_WORTH_FILLING = 0.11, 0.035, 0.005
# Talk leaves framing for one heading in so many tokens, except in the first tokens of a budget.
_HEADING, _TOKENS_A_HEADING, _TOO_FEW_FOR_HEADINGS = 28, 400, 4000

_FILES, _FILES_OF_ABSENT_WORK, _PATH_WIDTH = 5, 2, 200
_NARROWEST, _MOST_CHARACTERS_A_TOKEN = 60, 10


class Heading(NamedTuple):
    """Describe the Session that some excerpts are from."""

    age: int
    """The Session's place among the others, from 0 for the newest."""
    point: Point
    day: str
    """Empty if it is that of the Session before."""
    files: Sequence[str]
    more_files: int
    absent: bool
    """Whether its code is not in this checkout."""


class Excerpt(NamedTuple):
    """Hold what a budget kept of one Point."""

    point: Point
    message: str
    """The title and summary, perhaps shortened. Empty if they were left out, or only repeat a request."""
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
    heading: Heading | None = None
    verbatim: Sequence[int] = ()
    """The numbers of the events that text prints with their own lines and number."""

    @property
    def id(self) -> str:
        return self.point.id

    @property
    def absent(self) -> bool:
        """Tell whether this is work whose code is not in the checkout."""
        return bool(self.heading and self.heading.absent)


class Cost(NamedTuple):
    """Count the tokens of something that can be printed with much framing or with little."""

    text: float = 0
    least_framing: float = 0
    most_framing: float = 0

    def plus(self, other: Cost) -> Cost:
        return Cost(self[0] + other[0], self[1] + other[1], self[2] + other[2])

    def minus(self, other: Cost) -> Cost:
        return Cost(self[0] - other[0], self[1] - other[1], self[2] - other[2])


_FREE = Cost()


class Prices(NamedTuple):
    """Give the most tokens that each part of an output takes in one format."""

    frame: float
    """Around a complete history."""
    whole: Callable[[Point, Sequence[Event], bool], Iterable[str | bytes]]
    """Gives the text of a whole Point. Takes its events, and whether its code is not in the checkout."""
    trimmed_frame: Cost
    heading: Callable[[Heading], Cost]
    point: Callable[[Excerpt], Cost]
    """All of an excerpt but its events and its message."""
    event: Callable[[str, int, Event, bool], Cost]
    """Takes the id of its Point, its number, the event, and whether it is printed verbatim."""
    opening: Callable[[Event], Cost]
    """What an event costs more for being the first of its Session."""
    reserve: float = 0
    """The share of a budget that the caller keeps for lines of its own."""

    def room(self, budget: int) -> int:
        return budget - int(budget * self.reserve)


class Full(Exception):
    """Say that the next piece would pass the limit."""


class _Kept(NamedTuple):
    piece: Piece
    width: int
    event: Event
    cost: Cost


class Selection:
    """Keep pieces while they fit `limit`, and otherwise raise `Full`.

    Framing is charged at its fullest until that reaches its share of the room. From then on the output drops
    labels to stay within that share, so a piece is charged for its text alone.
    """

    def __init__(
        self,
        prices: Prices,
        room: int,
        sessions: list[Outline],
        events: Callable[[Point], Sequence[Event]],
        locate: Callable[[str], str],
    ) -> None:
        self._prices, self._room, self._sessions, self._events = prices, room, sessions, events
        self._locate = locate
        self._ages = {point.id: age for age, session in enumerate(sessions) for point in session.points}
        # The caller's own lines are framing too, and usually take a third of what it reserves.
        self._allowance = (_FRAMING - prices.reserve / 3) * room
        headings = min(len(sessions), max(0, room - _TOO_FEW_FOR_HEADINGS) // _TOKENS_A_HEADING)
        self._for_headings = _HEADING * headings
        self._headings: dict[int, Heading] = {}
        self._excerpts: dict[str, Excerpt] = {}
        self._kept: dict[str, dict[int, _Kept]] = defaultdict(dict)
        self._openings: dict[int, tuple[tuple[int, str, int], Cost]] = {}
        """For each Session, the place of its first piece and what being first costs."""
        self.total = prices.trimmed_frame
        self.limit = math.inf

    @property
    def spent(self) -> float:
        return self._charge(self.total)

    @property
    def spare(self) -> float:
        """Return the tokens that the output may spend on more than the least framing."""
        return self.spent - self.total.text - self.total.least_framing

    @property
    def is_crowded(self) -> bool:
        """Tell whether marks have used up the share for framing, less what is set aside for headings."""
        return self.total.least_framing > self._allowance - self._for_headings

    def session_of(self, point: Point) -> Outline:
        return self._sessions[self._ages[point.id]]

    def trimmed(self, session: Outline) -> list[Piece]:
        """List the pieces of a Session that are kept only in part, newest first."""
        kept = (each for point in session.points for each in self._kept[point.id].values())
        pieces = [each.piece for each in kept if "trimmed" in each.event]
        return sorted(pieces, key=lambda piece: piece.place, reverse=True)

    def keep_point(self, point: Point, more: Cost = _FREE) -> None:
        """Keep a Point and its Session's heading, and pay for `more` too: all of these or none."""
        if point.id in self._excerpts:
            self._pay(more)
            return
        age = self._ages[point.id]
        if not (heading := self._headings.get(age)):
            heading = self._heading(age, point)
            more = more.plus(self._prices.heading(heading))
        files = _first_few(self._sessions[age].digests[point.id].files, _FILES)
        excerpt = Excerpt(point, "", *files, heading=heading)
        self._pay(more.plus(self._prices.point(excerpt)))
        self._headings[age], self._excerpts[point.id] = heading, excerpt

    def keep(self, piece: Piece, width: int, squeeze: bool = False) -> None:
        """Keep a piece at a width, or widen it. With `squeeze`, keep what fits before raising `Full`."""
        had = 0
        if before := self._kept[piece.point.id].get(piece.note.number):
            if before.width >= width or "trimmed" not in before.event:
                return
            piece, had = before.piece, before.width
        # Pricing megabytes that cannot fit would take seconds.
        width = min(width, had + _MOST_CHARACTERS_A_TOKEN * max(self._room, _NARROWEST))
        try:
            self._take(piece, width)
        except Full:
            if squeeze:
                self._squeeze(piece, max(had, _NARROWEST), width)
            raise

    def excerpts(self) -> list[Excerpt]:
        """Return the excerpts, oldest first."""
        oldest_first = sorted(self._excerpts.values(), key=lambda each: (each.point.generation, each.id))
        return list(map(self._with_events, oldest_first))

    def _with_events(self, excerpt: Excerpt) -> Excerpt:
        kept = dict(sorted(self._kept[excerpt.id].items()))
        message = kept.pop(excerpt.point.event_count + 1, None)
        return excerpt._replace(
            message=message.event["content"] if message else "",
            numbers=list(kept),
            events=[each.event for each in kept.values()],
            verbatim=[number for number, each in kept.items() if each.piece.verbatim],
        )

    def _squeeze(self, piece: Piece, fits: int, too_wide: int) -> None:
        """Search by halves for the greatest width that fits."""
        while too_wide - fits > 20 and self.limit - self.spent > _NOT_WORTH_FILLING * self._room:
            width = (fits + too_wide) // 2
            try:
                self._take(piece, width)
                fits = width
            except Full:
                too_wide = width

    def _take(self, piece: Piece, width: int) -> None:
        _, id, number = place = piece.place
        before, event = self._kept[id].get(number), piece.shortened(width, self._events)
        if before and before.event == event:
            self._kept[id][number] = before._replace(width=width)
            return
        cost, old = self._prices.event(id, number, event, piece.verbatim), before.cost if before else _FREE
        if piece.verbatim and self.total.plus(cost.minus(old)).least_framing > _VERBATIM_FRAMING * self._room:
            piece, cost = piece._replace(verbatim=False), self._prices.event(id, number, event, False)
        more, opening = cost.minus(old) if before else cost, self._openings.get(self._ages[id])
        if not opening or place < opening[0]:
            refund, opening = opening[1] if opening else _FREE, (place, self._prices.opening(event))
            more = more.plus(opening[1].minus(refund))
        self.keep_point(piece.point, more)
        self._kept[id][number], self._openings[self._ages[id]] = _Kept(piece, width, event, cost), opening

    def _heading(self, age: int, point: Point) -> Heading:
        session = self._sessions[age]
        is_new_day = age == 0 or all(older.day != session.day for older in self._sessions[age + 1 : age + 2])
        files = _first_few(session.files, _FILES_OF_ABSENT_WORK if session.absent else _FILES, self._locate)
        return Heading(age, point, session.day if is_new_day else "", *files, session.absent)

    def _pay(self, cost: Cost) -> None:
        total = self.total.plus(cost)
        if self._charge(total) > self.limit:
            raise Full
        self.total = total

    def _charge(self, total: Cost) -> float:
        return total.text + max(total.least_framing, min(total.most_framing, self._allowance))


def _first_few(files: Sequence[str], count: int, locate: Callable[[str], str] = str) -> tuple[list[str], int]:
    """Return the first files, and how many more there are."""
    listed = [shorten(locate(path), _PATH_WIDTH) for path in files[:count]]
    return listed, len(files) - len(listed)
