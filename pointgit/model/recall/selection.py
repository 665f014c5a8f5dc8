"""Divide a history into Sessions, turns and pieces, and hold the pieces that fit a budget."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event
from pointgit.model.recall.digest import Digest, Kind, Note, Weight, condense, message_of, picks, spoken
from pointgit.model.recall.tokens import clip, shorten

# A shorter answer, such as "Committed.", is no outcome if the Session has a longer one.
_TELLING_ANSWER = 160
# What a very long Session was first asked has nothing to do with its end.
_RELATED_TURNS = 30
# Shares of the budget. Framing is every token that is not stored text: labels, marks, headings and notices.
_FRAMING = 0.11
_VERBATIM_FRAMING = 0.035
_NOT_WORTH_FILLING = 0.005
# Talk may take this share of the framing before other events get their turn.
_MARKS_OF_TALK = 0.6

_FILES, _FILES_OF_ABSENT_WORK, _PATH_WIDTH = 5, 2, 200
_NARROWEST = 60
_MOST_CHARACTERS_A_TOKEN = 10


class Piece(NamedTuple):
    """Name an event that a budget may keep, or a Point's message."""

    point: Point
    number: int
    note: Note | None = None
    replies_to: Piece | None = None
    """For a prompt that leans, the answer before it."""
    wanted: str | None = None
    """A pattern for the text to keep above all: a focus, or the items that the next prompt picks."""
    verbatim: bool = False
    """Whether text should print it with its own lines and number, if there is room for them."""

    @property
    def place(self) -> tuple[int, str, int]:
        return self.point.generation, self.point.id, self.number

    @property
    def kind(self) -> Kind | None:
        return self.note.kind if self.note else None

    @property
    def length(self) -> int:
        return self.note.length if self.note else 0

    def weighs(self, *weights: Weight) -> bool:
        return bool(self.note and self.note.weight in weights)

    def shortened(self, width: int, events: Callable[[Point], Sequence[Event]]) -> Event:
        """Cut the event to the tokens of `width` English characters, by whole sentences if its note can."""
        if self.note and (event := condense(self.note, width := int(width / self.note.bulk), self.wanted)):
            return event
        stored = message_of(self.point) if self.kind == "summary" else events(self.point)[self.number - 1]
        return clip(spoken(stored), width, re.compile(self.wanted) if self.wanted else None)


class Turn(NamedTuple):
    requests: list[Piece]
    answers: list[Piece]
    """A turn that spans Points has one in each."""
    others: list[Piece]
    """Failures, and the messages of its saves."""

    def pieces(self) -> list[Piece]:
        """List the turn's answer, requests and summaries, and how it failed if it has no answer."""
        summaries = [piece for piece in self.others if piece.kind == "summary"]
        failures = [piece for piece in self.others if piece.kind == "failure" and not self.answers]
        return [*_last_telling(self.answers), *reversed(self.requests), *summaries, *failures[-2:]]


class Outline:
    """Hold the Points of one Session, oldest first, whose code is all in this checkout or all absent.

    Their digests are read when they are first needed.
    """

    def __init__(
        self, points: Sequence[Point], absent: bool, read: Callable[[Sequence[Point]], Mapping[str, Digest]]
    ) -> None:
        self.points, self.absent, self._read = points, absent, read

    @cached_property
    def digests(self) -> Mapping[str, Digest]:
        return self._read(self.points)

    @cached_property
    def day(self) -> str:
        return str(self.points[-1].manifest.get("created"))[:10]

    @property
    def files(self) -> list[str]:
        """List the files that changed, the last Point's first."""
        return list(
            dict.fromkeys(path for point in self.points[::-1] for path in self.digests[point.id].files)
        )

    @cached_property
    def turns(self) -> list[Turn]:
        turns, answers = [turn := Turn([], [], [])], list[Piece]()
        for point in self.points:
            for note in self.digests[point.id].notes:
                piece = Piece(point, note.number, note)
                if note.kind != "request":
                    (turn.answers if note.kind == "answer" else turn.others).append(piece)
                    continue
                if turn.answers:
                    answers = turn.answers
                    turns.append(turn := Turn([], [], []))
                if note.leans and answers:
                    answers[-1] = answers[-1]._replace(wanted=picks(note.text) or answers[-1].wanted)
                    piece = piece._replace(replies_to=answers[-1])
                turn.requests.append(piece)
        return turns

    def piece(self, point: Point, number: int) -> Piece:
        """Return the piece for any event."""
        return self._noted.get((point.id, number)) or Piece(point, number)

    @cached_property
    def _noted(self) -> dict[tuple[str, int], Piece]:
        return {(each.point.id, each.number): each for turn in self.turns for part in turn for each in part}

    def gist(self) -> list[Piece]:
        """List what came of the Session in the end, and what it was first asked."""
        turns = self.turns[-_RELATED_TURNS:]
        outcome = _last_telling([answer for turn in turns for answer in _last_telling(turn.answers)])
        asked = [max(_standing(task[0]), key=lambda piece: piece.length) for task in self._tasks[:1]]
        return [*outcome, *asked] or turns[-1].pieces()

    def first_outcome(self) -> list[Piece]:
        """List what came of the first request itself."""
        turns = (turn for task in self._tasks[:1] for turn in task)
        return _last_telling([answer for turn in turns for answer in _last_telling(turn.answers)])

    @cached_property
    def _tasks(self) -> list[list[Turn]]:
        """Group the last turns: a request that stands alone, and those such as "yes" that carry it on."""
        tasks: list[list[Turn]] = []
        for turn in self.turns[-_RELATED_TURNS:]:
            if _standing(turn):
                tasks.append([turn])
            elif tasks:
                tasks[-1].append(turn)
        return tasks

    def essentials(self) -> Iterator[Piece]:
        """Yield what was left open, then lasting rules, summaries and corrections, the newest first."""
        if not self.turns[-1].answers:
            yield from self.turns[-1].requests[-1:]
        last_answers = [answer for turn in self.turns[-2:] for answer in turn.answers][-1:]
        yield from (answer for answer in last_answers if answer.weighs("open"))
        yield from self.weighing("lasting")
        others = (piece for turn in reversed(self.turns) for piece in reversed(turn.others))
        yield from (piece for piece in others if piece.kind == "summary" and piece.point.summary)
        yield from self.weighing("rule", "choice")

    def weighing(self, *weights: Weight) -> Iterator[Piece]:
        """Yield the requests and answers that have one of these weights, the newest first."""
        for turn in reversed(self.turns):
            for piece in (*_last_telling(turn.answers), *reversed(turn.requests)):
                if piece.weighs(*weights):
                    yield piece


def outlines(
    sessions: Mapping[Point, str | None],
    tips: Iterable[Point],
    present: Mapping[str, bool],
    read: Callable[[Sequence[Point]], Mapping[str, Digest]],
) -> list[Outline]:
    """Group Points by their Sessions, the newest Session first.

    `present` tells of some whether their code is in the checkout. The others go with their Session's next
    Point that has code, or else its last. Points that name no Session are grouped in unbroken lines.
    """
    groups: dict[tuple[str | None, str], list[Point]] = {}
    lines = {(tip.id, tip.author): tip.id for tip in tips}
    for point in sorted(sessions, key=lambda point: (point.generation, point.id), reverse=True):
        line = "" if sessions[point] else lines.get((point.id, point.author), point.id)
        if line and point.parents:
            lines.setdefault((point.parents[0], point.author), line)
        groups.setdefault((sessions[point], line), []).append(point)
    found = []
    for own in groups.values():
        parts: dict[bool, list[Point]] = {}
        is_present = next((present[point.id] for point in own if point.id in present), True)
        for point in own:
            is_present = present.get(point.id, is_present)
            parts.setdefault(is_present, []).append(point)
        found += [Outline(part[::-1], not is_here, read) for is_here, part in parts.items()]
    return sorted(found, key=lambda each: (each.points[-1].generation, each.points[-1].id), reverse=True)


def _standing(turn: Turn) -> list[Piece]:
    """List the requests of a turn that make sense alone."""
    return [piece for piece in turn.requests if not piece.weighs("vague", "choice")]


def _last_telling(answers: Sequence[Piece]) -> list[Piece]:
    """List the last answer that says something, or else the last of all, if there is one."""
    return [*([answer for answer in answers if answer.length >= _TELLING_ANSWER] or answers)[-1:]]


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

    def plus(self, other: Cost, times: int = 1) -> Cost:
        return Cost(self[0] + times * other[0], self[1] + times * other[1], self[2] + times * other[2])


_FREE = Cost()


class Prices(NamedTuple):
    """Give the most tokens that each part of an output takes in one format."""

    frame: float
    """Around a complete history."""
    whole: Callable[[Point, Sequence[Event]], Iterable[str | bytes]]
    """Gives the text of a whole Point."""
    trimmed_frame: Cost
    heading: Callable[[Heading], Cost]
    point: Callable[[Excerpt], Cost]
    """All of an excerpt but its events and its message."""
    event: Callable[[Piece, Event], Cost]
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
        sessions: Sequence[Outline],
        events: Callable[[Point], Sequence[Event]],
    ) -> None:
        self._prices, self._room, self._sessions, self._events = prices, room, sessions, events
        self._ages = {point.id: age for age, session in enumerate(sessions) for point in session.points}
        # The caller's own lines are framing too, and usually take a third of what it reserves.
        self._allowance = (_FRAMING - prices.reserve / 3) * room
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
        """Tell whether short pieces have taken so much framing that headings would soon have none."""
        fixed = self._prices.trimmed_frame.least_framing
        return self.total.least_framing - fixed > _MARKS_OF_TALK * (self._allowance - fixed)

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
        if before := self._kept[piece.point.id].get(piece.number):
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
        kept, age = self._kept[piece.point.id], self._ages[piece.point.id]
        before, event = kept.get(piece.number), piece.shortened(width, self._events)
        if before and before.event == event:
            kept[piece.number] = before._replace(width=width)
            return
        cost, old = self._prices.event(piece, event), before.cost if before else _FREE
        framing = self.total.least_framing + cost.least_framing - old.least_framing
        if piece.verbatim and framing > _VERBATIM_FRAMING * self._room:
            piece = piece._replace(verbatim=False)
            cost = self._prices.event(piece, event)
        opening = was = self._openings.get(age)
        more = cost.plus(old, -1) if before else cost
        if not opening or piece.place < opening[0]:
            opening = piece.place, self._prices.opening(event)
            more = more.plus(opening[1]).plus(was[1] if was else _FREE, -1)
        self.keep_point(piece.point, more)
        kept[piece.number], self._openings[age] = _Kept(piece, width, event, cost), opening

    def _heading(self, age: int, point: Point) -> Heading:
        session = self._sessions[age]
        is_new_day = age == 0 or all(older.day != session.day for older in self._sessions[age + 1 : age + 2])
        files = _first_few(session.files, _FILES_OF_ABSENT_WORK if session.absent else _FILES)
        return Heading(age, point, session.day if is_new_day else "", *files, session.absent)

    def _pay(self, cost: Cost) -> None:
        total = self.total.plus(cost)
        if self._charge(total) > self.limit:
            raise Full
        self.total = total

    def _charge(self, total: Cost) -> float:
        return total.text + max(total.least_framing, min(total.most_framing, self._allowance))


def _first_few(files: Sequence[str], count: int) -> tuple[list[str], int]:
    """Return the first files, and how many more there are."""
    listed = [shorten(path, _PATH_WIDTH) for path in files[:count]]
    return listed, len(files) - len(listed)
