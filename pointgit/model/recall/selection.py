"""Group a history by Session and turn, and hold the pieces of it that a budget keeps, with their cost."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event
from pointgit.model.recall.digest import Digest, Note, shorten

# A shorter answer, such as "Committed.", is no outcome if the Session has a longer one.
_TELLING_ANSWER = 160
# What a very long Session was first asked has nothing to do with its end.
_RELATED_TURNS = 30
_FILES, _PATH_WIDTH = 5, 200
# Events keep their own lines, each with a gutter, until that has taken this share of the budget.
_VERBATIM_FRAMING = 0.025
# A piece with no more than this share of framing is taken whatever the limit on framing.
_LITTLE_FRAMING = 0.03
# Less room than this share of the budget is not worth filling.
_NEARLY_FULL = 0.01


class Said(NamedTuple):
    """Hold a note, and the Point that it is from."""

    point: Point
    note: Note


class Turn(NamedTuple):
    requests: list[Said]
    answers: list[Said]
    """A turn that spans Points has one in each."""
    others: list[Said]
    """Failures, and the messages of its saves."""
    before: Turn | None

    @property
    def answer(self) -> Said | None:
        return _last_telling(self.answers)


class Outline:
    """Hold the Points of one Session, oldest first, whose code is all in this checkout or all absent."""

    def __init__(self, points: Sequence[Point], digest: Callable[[Point], Digest], absent: bool) -> None:
        self.points, self.absent, self._digest = points, absent, digest

    @cached_property
    def turns(self) -> list[Turn]:
        turns = [turn := Turn([], [], [], None)]
        for point in self.points:
            for note in self._digest(point).notes:
                if note.kind == "request" and turn.answers:
                    turns.append(turn := Turn([], [], [], turn))
                kept = {"request": turn.requests, "answer": turn.answers}.get(note.kind, turn.others)
                kept.append(Said(point, note))
        return turns

    @cached_property
    def files(self) -> list[str]:
        """List the files that changed, the last Point's first."""
        paths = (path for point in reversed(self.points) for path in self._digest(point).files)
        return list(dict.fromkeys(paths))

    @property
    def asked(self) -> Said | None:
        """Return the first request that makes sense alone."""
        for turn in self.turns[-_RELATED_TURNS:]:
            if requests := [said for said in turn.requests if not said.note.leans]:
                return max(requests, key=lambda said: said.note.length)
        return None

    @property
    def outcome(self) -> Said | None:
        return _last_telling([answer for turn in self.turns[-_RELATED_TURNS:] if (answer := turn.answer)])

    @property
    def first_outcome(self) -> Said | None:
        """Return what came of `asked` itself, after any prompts such as "yes" that carried it on."""
        asked = self.asked
        turns = dropwhile(lambda turn: not any(said is asked for said in turn.requests), self.turns)
        own = [*islice(turns, 1), *takewhile(lambda turn: all(s.note.leans for s in turn.requests), turns)]
        return _last_telling([answer for turn in own if (answer := turn.answer)])

    def essentials(self) -> Iterator[tuple[Turn, Said]]:
        """Yield what was left open, then summaries, corrections and constraints, the newest first."""
        last = self.turns[-1]
        if not last.answers and last.requests:
            yield last, last.requests[-1]
        answered = last if last.answers else last.before or last
        yield from ((answered, said) for said in answered.answers[-1:] if said.note.weight == "open")
        yield from self.weighing("lasting")
        summaries = ((turn, said) for turn in reversed(self.turns) for said in reversed(turn.others))
        yield from (each for each in summaries if each[1].note.kind == "summary" and each[1].point.summary)
        yield from self.weighing("rule", "choice")

    def weighing(self, *weights: str) -> Iterator[tuple[Turn, Said]]:
        """Yield the requests and answers that have one of these weights, the newest first."""
        for turn in reversed(self.turns):
            for said in reversed([*turn.requests, *filter(None, [turn.answer])]):
                if said.note.weight in weights:
                    yield turn, said


def outlines(
    points: Iterable[Point],
    digest: Callable[[Point], Digest],
    present: Mapping[str, bool],
    tips: Container[str],
) -> list[Outline]:
    """Group Points by Session, the newest Session first.

    `present` tells of some whether their code is in the checkout. The others go with their Session's next
    Point that has code, or else its last. Points that name no Session are grouped in unbroken lines.
    """
    sessions: dict[tuple[str, str], list[Point]] = {}
    lines: dict[tuple[str, str], str] = {}
    for point in sorted(points, key=lambda point: (point.generation, point.id), reverse=True):
        line = ""
        if not digest(point).session:
            line = point.id if point.id in tips else lines.get((point.id, point.author), point.id)
            for parent in point.parents[:1]:
                lines.setdefault((parent, point.author), line)
        sessions.setdefault((digest(point).session, line), []).append(point)
    found = []
    for own in sessions.values():
        parts: dict[bool, list[Point]] = {}
        is_present = next((present[point.id] for point in own if point.id in present), True)
        for point in own:
            is_present = present.get(point.id, is_present)
            parts.setdefault(is_present, []).append(point)
        found += [Outline(part[::-1], digest, not is_here) for is_here, part in parts.items()]
    return sorted(found, key=lambda each: (each.points[-1].generation, each.points[-1].id), reverse=True)


def _last_telling(answers: Sequence[Said]) -> Said | None:
    telling = [said for said in answers if said.note.length >= _TELLING_ANSWER] or answers
    return telling[-1] if telling else None


class Heading(NamedTuple):
    """Describe the Session that some excerpts are from."""

    place: int
    """Among the Sessions, from the oldest."""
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
    """The numbers of the events that text prints with their own lines and label."""

    @property
    def id(self) -> str:
        return self.point.id

    @property
    def absent(self) -> bool:
        """Tell whether this is work whose code is not in the checkout."""
        return bool(self.heading and self.heading.absent)


class Cost(NamedTuple):
    tokens: float
    framing: float = 0
    """Those of the tokens that are labels and marks."""
    label: str = ""
    """Neighbours with the same label share a line."""


_FREE = Cost(0)


class Prices(NamedTuple):
    """Give the most tokens that each piece of an output takes."""

    frame: float
    """Around a complete history."""
    whole: Callable[[Point, Sequence[Event]], Iterable[str | bytes]]
    """Gives the text of a whole Point."""
    trimmed_frame: float
    heading: Callable[[Heading], Cost]
    point: Callable[[Excerpt], float]
    """All of an excerpt but its events and its message."""
    event: Callable[[Point, int, Event, bool], Cost]
    """Takes too whether the event is printed verbatim."""
    line: Callable[[str], float]
    """Starting a line with a label."""
    reserve: float = 0
    """The share of a budget that the caller keeps for lines of its own."""

    def room(self, budget: int) -> int:
        return budget - int(budget * self.reserve)


class Full(Exception):
    """Say that the next piece would pass a limit."""

    def __init__(self, of_framing: bool = False) -> None:
        self.of_framing = of_framing


class _Piece(NamedTuple):
    width: int
    cost: Cost
    event: Event
    note: Said | None
    verbatim: bool


class Selection:
    """Take pieces while they fit `limit` and `framing_limit`, and otherwise raise `Full`."""

    def __init__(
        self, prices: Prices, sessions: Sequence[Outline], digest: Callable[[Point], Digest]
    ) -> None:
        self._prices, self._digest = prices, digest
        self._sessions = sessions[::-1]
        self._places = {point.id: at for at, session in enumerate(self._sessions) for point in session.points}
        self._headings: dict[int, Heading] = {}
        self._excerpts: dict[str, Excerpt] = {}
        self._pieces: dict[str, dict[int, _Piece]] = {}
        self._labels: dict[int, list[tuple[int, str, int, str]]] = {}
        """For each Session, its pieces' places and labels, in order."""
        self._verbatim_framing = 0.0
        self.framing_to_come = 0.0
        """The share of the room that is left which counts as framing already."""
        self.spent = self.framing = prices.trimmed_frame
        self.room = self.limit = self.framing_limit = math.inf

    def shows(self, session: Outline) -> bool:
        return self._places[session.points[0].id] in self._headings

    def notes(self, session: Outline) -> list[Said]:
        """List a Session's notes that are kept, newest first."""
        places = reversed(self._labels.get(self._places[session.points[0].id], []))
        return [note for _, id, number, _ in places if (note := self._pieces[id][number].note)]

    def keep_point(self, point: Point, more: Cost = _FREE) -> None:
        """Keep a Point and its Session's heading, and pay for `more` too: all of these or none."""
        if point.id in self._excerpts:
            return self._pay(more.tokens, more.framing)
        place = self._places[point.id]
        heading = self._headings.get(place) or self._heading(place, point)
        cost = _FREE if place in self._headings else self._prices.heading(heading)
        excerpt = Excerpt(point, "", *_listed(self._digest(point).files), heading=heading)
        self._pay(cost.tokens + self._prices.point(excerpt) + more.tokens, cost.framing + more.framing)
        self._headings[place], self._excerpts[point.id], self._pieces[point.id] = heading, excerpt, {}
        return None

    def keep(
        self,
        point: Point,
        number: int,
        width: int,
        shortened: Callable[[int], Event],
        note: Said | None,
        verbatim: bool,
        squeeze: bool,
        again: bool = False,
    ) -> None:
        """Keep an event at a width, unless it is as wide already and need not be shortened `again`.

        With `squeeze`, keep as much as fits before raising `Full`.
        """
        before = self._pieces.get(point.id, {}).get(number)
        if before and ("trimmed" not in before.event or (before.width >= width and not again)):
            return
        width = max(width, before.width if before else 0)
        longest = width if self.limit == math.inf else min(width, 40 * math.ceil(self.limit))
        try:
            self._take(point, number, _Piece(width, _FREE, shortened(longest), note, verbatim))
        except Full as full:
            if squeeze and not full.of_framing:
                self._squeeze(point, number, _Piece(longest, _FREE, {}, note, verbatim), shortened)
            raise

    def excerpts(self) -> list[Excerpt]:
        """Return the excerpts, oldest first."""
        excerpts = []
        for excerpt in sorted(self._excerpts.values(), key=lambda each: (each.point.generation, each.id)):
            pieces = dict(sorted(self._pieces[excerpt.id].items()))
            message = pieces.pop(excerpt.point.event_count + 1, None)
            excerpts.append(
                excerpt._replace(
                    message=message.event["content"] if message else "",
                    numbers=list(pieces),
                    events=[piece.event for piece in pieces.values()],
                    verbatim=[number for number, piece in pieces.items() if piece.verbatim],
                )
            )
        return excerpts

    def _squeeze(self, point: Point, number: int, piece: _Piece, shortened: Callable[[int], Event]) -> None:
        """Search by halves for the greatest width that fits."""
        before = self._pieces.get(point.id, {}).get(number)
        low, high = before.width if before else 100, piece.width
        while high - low > 40 and self.limit - self.spent > _NEARLY_FULL * self.room:
            width = (low + high) // 2
            try:
                self._take(point, number, piece._replace(width=width, event=shortened(width)))
                low = width
            except Full:
                high = width

    def _take(self, point: Point, number: int, piece: _Piece) -> None:
        before = self._pieces.get(point.id, {}).get(number)
        old = before.cost if before else _FREE
        if before and before.event == piece.event:
            self._pieces[point.id][number] = before._replace(width=piece.width)
            return
        verbatim = (piece.verbatim or bool(before and before.verbatim)) and number <= point.event_count
        cost = self._prices.event(point, number, piece.event, verbatim)
        others = self._verbatim_framing - (old.framing if before and before.verbatim else 0)
        if verbatim and others + cost.framing > max(100, _VERBATIM_FRAMING * self.room):
            verbatim, cost = False, self._prices.event(point, number, piece.event, False)
        labels = self._labels.setdefault(self._places[point.id], [])
        at = bisect_left(labels, (point.generation, point.id, number, ""))
        previous, following = labels[max(0, at - 1) : at], labels[at + bool(before) :][:1]
        new = [(point.generation, point.id, number, cost.label)]
        was = labels[at : at + bool(before)]
        lines = self._lines(previous + new + following) - self._lines(previous + was + following)
        self.keep_point(point, Cost(cost.tokens - old.tokens + lines, cost.framing - old.framing + lines))
        labels[at : at + bool(before)] = new
        self._verbatim_framing = others + cost.framing * verbatim
        self._pieces[point.id][number] = piece._replace(cost=cost, verbatim=verbatim)

    def _lines(self, pieces: Sequence[tuple[int, str, int, str]]) -> float:
        labels = [label for *_, label in pieces]
        starts = (label for before, label in zip(["", *labels], labels, strict=False) if label != before)
        return sum(self._prices.line(label) for label in starts if label)

    def _heading(self, place: int, point: Point) -> Heading:
        session = self._sessions[place]
        days = [self._digest(each.points[-1]).day for each in self._sessions[max(0, place - 1) : place + 1]]
        day = days[-1] if len(set(days)) == len(days) or place == len(self._sessions) - 1 else ""
        return Heading(place, point, day, *_listed(session.files, session.absent), session.absent)

    def _pay(self, tokens: float, framing: float) -> None:
        if self.spent + tokens > self.limit:
            raise Full
        to_come = self.framing_to_come and self.framing_to_come * (self.room - self.spent - tokens)
        if framing > _LITTLE_FRAMING * tokens and self.framing + framing + to_come > self.framing_limit:
            raise Full(of_framing=True)
        self.spent += tokens
        self.framing += framing


def _listed(files: Sequence[str], briefly: bool = False) -> tuple[list[str], int]:
    """Return the first few files, and how many more there are."""
    listed = [shorten(path, _PATH_WIDTH) for path in files[: 2 if briefly else _FILES]]
    return listed, len(files) - len(listed)
