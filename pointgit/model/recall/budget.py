"""Choose what of a history fits a number of tokens.

The choice is a list of passes, in `_Plan.choose`. Each adds or lengthens pieces of one kind until its share
of the budget is spent. Every piece is priced as it will be printed, before it is taken.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.events import Event, as_spoken
from pointgit.model.recall.digest import WIDTH, Digest, Note, clip, condense, picks
from pointgit.model.recall.selection import Excerpt, Full, Outline, Prices, Said, Selection, Turn, outlines
from pointgit.model.recall.tokens import estimate

T = TypeVar("T")


class Source(NamedTuple):
    """Give a history, which is read only as far as it is wanted."""

    points: Iterator[Point]
    """Newest first."""
    lines: Sequence[Iterator[Point]]
    """The history of each tip, newest first, and the newest tip first."""
    events: Callable[[Point], Sequence[Event]]
    digest: Callable[[Point], Digest]
    read_ahead: Callable[[Sequence[Point]], None]
    """Takes Points whose digests are about to be asked for."""
    present: Callable[[Sequence[Point]], Mapping[str, bool]]
    """Tells, of those Points where it is known, whether their code is in this checkout."""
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


# Widths are in characters. A request gets two thirds of an answer's, and work that is absent half.
_SHORTEST, _BRIEF, _USUAL, _UNCUT = 100, 240, 420, 10**9
_TURN_WIDTHS = (400, 1200, 4000, 12_000)
_TURN_SEARCH = 1000
_ROOM_FOR_A_TURN = 1500
_LAST_STEPS = 6
_TOKENS_A_SESSION, _TOKENS_A_POINT = 440, 40
_FEWEST_POINTS = 200
_MISSES = 200
_MAX_FRAMING = 0.114
# No text has more characters than this for each token, so a longer one need not be priced.
_DENSEST = 40


def fit(source: Source, budget: int, prices: Prices, find_focus: Callable[[], Focus | None]) -> Fitted:
    walk, room = _Walk(source.points), prices.room(budget)
    points = _reach(walk, room)
    # No format prints a Point and its events in fewer tokens than these.
    least = sum(30 + 5 * point.event_count for point in points)
    texts = (text for point in walk for text in prices.whole(point, source.events(point)))
    if least <= room and _fits(texts, room - prices.frame):
        return Fitted(walk.seen[::-1], None, None)
    focus, lines = find_focus(), [_Walk(line) for line in source.lines]
    while True:
        plan = _Plan(source, prices, budget, points, lines, focus)
        if plan.choose() or (walk.ended and len(points) == len(walk.seen)):
            break
        points = list(islice(walk, 4 * len(points)))
    if source.partial:
        list(walk)
    excerpts = _with_gaps(plan.selection.excerpts(), walk)
    return Fitted([excerpt.point for excerpt in excerpts], excerpts, len(focus.matches) if focus else None)


def _fits(texts: Iterable[str | bytes], room: float) -> bool:
    """Tell whether texts fit. Each space is a token at least, which settles it early for a long history."""
    seen, least = [], 0.0
    for text in texts:
        seen.append(text)
        least += max(text.count(b" ") if isinstance(text, bytes) else text.count(" "), len(text) / _DENSEST)
        if least > room:
            return False
    return sum(map(estimate, seen)) <= room


def _reach(walk: _Walk, room: int) -> list[Point]:
    """Take the newest Points that a budget could use: more, if few Sessions have saved them."""
    points: list[Point] = []
    sessions = set()
    for point in islice(walk, max(_FEWEST_POINTS, room // 8)):
        points.append(point)
        sessions.add(point.session or point.id)
        if len(points) >= max(_FEWEST_POINTS, room // _TOKENS_A_POINT) and len(sessions) > room // 360:
            break
    return points


def _with_gaps(excerpts: Iterable[Excerpt], walk: _Walk) -> list[Excerpt]:
    """Count the Points left out before each excerpt. Generations give a bound where the walk did not go."""
    places = {point.id: place for place, point in enumerate(walk.seen)}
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


class _Walk:
    """Let Points be gone through more than once, and load each when it is first reached."""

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


class _Plan:
    def __init__(
        self,
        source: Source,
        prices: Prices,
        budget: int,
        points: Sequence[Point],
        lines: Sequence[_Walk],
        focus: Focus | None,
    ) -> None:
        self._source, self._prices, self._budget, self._room = source, prices, budget, prices.room(budget)
        self._focus = focus if focus and focus.matches else None
        self._tips = [tip for line in lines for tip in islice(line, 1)]
        self._last_turns = [self._last_turn(line) for line in lines]
        near = chain(
            *(islice(line, 4) for line in lines), (said.point for t in self._last_turns for said in t)
        )
        matching = (point for point, _ in (focus.matches if focus else ()))
        known = list({point.id: point for point in chain(points, near, matching)}.values())
        tips = {tip.id for tip in self._tips}
        source.read_ahead(known)
        sessions = outlines(known, source.digest, source.present(known), tips)
        self._sessions = sorted(sessions, key=lambda session: session.points[-1].id not in tips)
        self._wanted: dict[tuple[str, int], str] = {}
        self._session_of = {point.id: session for session in sessions for point in session.points}
        self.selection = Selection(prices, sessions, source.digest)

    def choose(self) -> bool:
        """Make the passes, and tell whether they filled the budget."""
        room, sessions = self._room, self._sessions
        self._keep_the_least()
        with self._spending(1):
            self._keep_last_turns(len(self._tips), _SHORTEST)
        share = max(0.08, min(0.5, _ROOM_FOR_A_TURN / room))
        with self._spending(share / 2 if self._focus else share):
            for width in _TURN_WIDTHS:
                self._keep_last_turns(len(self._tips), width)
        if self._focus:
            self._keep_matches(self._focus)
        with self._spending(0.02):
            self._keep_last_steps()

        count = max(3, int(room - (self.selection.spent if self._focus else 0)) // _TOKENS_A_SESSION)
        shown, older = sessions[:count], sessions[count:]
        with self._spending(0.55):
            self._keep_sessions(shown, _BRIEF, first_outcomes=False)
        here = [session for session in shown if not session.absent]
        with self._spending(0.2, 0.1):
            self._keep_each(_by_turns(session.essentials() for session in shown), _BRIEF)
        with self._spending(0.2):  # two answers can share a line
            self._keep_sessions(shown, _BRIEF)
        with self._spending(0.07, 0.104):
            self._keep_each(_by_turns(s.weighing("lasting") for s in older if not s.absent), _BRIEF)
        with self._spending(0.08, 0.106):
            self._keep_turns(here[:3], _USUAL)
        with self._spending(0.15, 0.108):
            self._keep_each(_by_turns(session.weighing("reason", "open") for session in here), _BRIEF)

        # Absent work grows only once there is nothing else, and labels multiply only as a last resort.
        present = [session for session in sessions if not session.absent]
        self.selection.framing_to_come = 0.025
        with self._spending(1):
            for some, framing in ((present, _MAX_FRAMING), (sessions, _MAX_FRAMING), (sessions, 1)):
                self._fill(some, framing)
            return False
        return True

    def _fill(self, sessions: Sequence[Outline], framing: float) -> None:
        """Add ever more of these Sessions. Raise `Full` once the budget is spent."""
        shown = [session for session in sessions if self.selection.shows(session)]
        others = [session for session in sessions if not self.selection.shows(session)]
        for width in (560, 1200, WIDTH, 6000, 20_000, _UNCUT):
            # Longer pieces have fewer cuts, which makes room for more labels.
            self._lengthen(sessions, width)
            with self._spending(1, framing * 0.9):
                self._keep_turns(shown, width)
            with self._spending(0.3, framing):
                self._keep_requests(shown)
            with self._spending(1, framing):
                self._keep_sessions(others, width)
                self._keep_turns(sessions, width)
        for width in (WIDTH, 10_000, _UNCUT):
            self._keep_other_events(sessions, width, framing)

    @contextmanager
    def _spending(self, share: float, framing: float = 1) -> Iterator[None]:
        """Run a pass until it has spent a share of the budget, or all the framing has reached a share."""
        selection = self.selection
        before = selection.limit, selection.framing_limit
        selection.limit = min(self._room, selection.spent + share * self._room)
        selection.framing_limit = self._framing_limit(framing)
        with suppress(Full):
            yield
        selection.limit, selection.framing_limit = before

    def _framing_limit(self, share: float) -> float:
        """Leave room for the caller's own lines, which usually take a third of what it reserves."""
        return (share - self._prices.reserve / 3) * self._room

    def _keep_the_least(self) -> None:
        self._keep_last_turns(1, _SHORTEST)
        if self.selection.spent > self._room:
            message = f"a budget of {self._budget} tokens is too small to hold even the newest turn"
            least = math.ceil(math.ceil(self.selection.spent) / (1 - self._prices.reserve))
            raise PointError("usage", message, f"give --budget {least} or more")
        self.selection.room = self._room

    def _last_turn(self, line: Iterable[Point]) -> list[Said]:
        """Find the newest request and answer, and the request for that answer, in whatever Points."""
        turn: list[Said] = []
        points = islice(line, _TURN_SEARCH)
        session, answered, leans = None, False, False
        for point in points:
            digest = self._source.digest(point)
            if leans and digest.session != session:
                continue
            for note in reversed(digest.notes):
                if note.kind == "answer" and (leans or not answered):
                    turn.append(Said(point, note))
                    if leans:
                        return turn
                    answered = True
                elif note.kind == "request" and not leans and (answered or not turn):
                    turn.append(Said(point, note))
                    session, leans = digest.session, answered and note.leans
                    if answered and not leans:
                        return turn
        return turn

    def _keep_last_turns(self, tips: int, width: int) -> None:
        for tip, turn in zip(self._tips[:tips], self._last_turns, strict=False):
            self.selection.keep_point(tip)
            for before, said in zip([None, *turn], turn, strict=False):
                self._keep(said, width, before and _picked(before.note), verbatim=True)
        for tip in self._tips[:tips]:
            for note in self._source.digest(tip).notes[-1:]:
                if note.kind == "summary":
                    self._keep(Said(tip, note), width)

    def _keep_last_steps(self) -> None:
        """Keep what each tip's Session was doing when it saved."""
        for back in range(_LAST_STEPS):
            for tip in self._tips:
                if back < tip.event_count:
                    self._keep_event(tip, tip.event_count - back, _BRIEF)

    def _keep_matches(self, focus: Focus) -> None:
        for share, width in ((0.4, _USUAL), (0.2, 1200)):
            with self._spending(share):
                for point, numbers in focus.matches:
                    self._keep_match(point, numbers, width, focus.pattern)
        with self._spending(0.15):
            for width in (_USUAL, WIDTH):
                self._keep_turns(list({self._session_of[p.id]: 0 for p, _ in focus.matches}), width)

    def _keep_match(self, point: Point, numbers: Sequence[int], width: int, near: re.Pattern[str]) -> None:
        """Keep the events that match, with their turn. No number stands for the Point's message."""
        for number in numbers:
            self._keep_event(point, number, width, near)
        place = point.generation, numbers[0] if numbers else point.event_count + 1
        turns = self._session_of[point.id].turns
        begun = [
            t for t in turns if t.requests and (t.requests[0][0].generation, t.requests[0][1][0]) <= place
        ]
        self._keep_turn((begun or turns[:1])[-1], width)

    def _keep_sessions(self, sessions: Sequence[Outline], width: int, first_outcomes: bool = True) -> None:
        for session in sessions:
            first = session.first_outcome if first_outcomes else None
            for said in filter(None, (session.outcome, session.asked, first)):
                self._keep(said, self._narrowed(said, width))
            if not self.selection.shows(session):
                self._keep_turn(session.turns[-1], width)

    def _keep_turns(self, sessions: Sequence[Outline], width: int) -> None:
        """Keep whole turns. The nearer a turn is to its Session's end and to the present, the sooner."""
        ages = {
            (age, back): turn
            for age, session in enumerate(sessions, 2)
            for back, turn in enumerate(reversed(session.turns), 1)
        }
        for place in sorted(ages, key=lambda place: (place[0] * place[1], place)):
            self._keep_turn(ages[place], width)

    def _keep_turn(self, turn: Turn, width: int) -> None:
        summaries = [said for said in turn.others if said.note.kind == "summary"]
        failures = [said for said in turn.others if said.note.kind == "failure" and not turn.answers]
        kept = [*reversed(turn.requests), *filter(None, [turn.answer]), *summaries, *failures[-2:]]
        self._keep_each(((turn, said) for said in kept), width)

    def _keep_requests(self, sessions: Sequence[Outline]) -> None:
        """Keep requests without their answers, which costs few labels, since they can share a line."""
        self._keep_each(
            _by_turns(session.weighing("", "rule", "lasting") for session in sessions), _BRIEF, True
        )

    def _keep_each(self, notes: Iterable[tuple[Turn, Said]], width: int, only_requests: bool = False) -> None:
        """Keep notes of turns. A prompt that means nothing alone needs the answer before it."""
        for turn, said in notes:
            if only_requests and said.note.kind != "request":
                continue
            if said.note.leans:
                if not (turn.before and turn.before.answers):
                    continue
                self._keep(turn.before.answers[-1], self._narrowed(said, width), _picked(said.note))
            self._keep(said, self._narrowed(said, width))

    def _lengthen(self, sessions: Sequence[Outline], width: int) -> None:
        for session in sessions:
            for said in self.selection.notes(session):
                self._keep(said, self._narrowed(said, width), squeeze=True)

    def _keep_other_events(self, sessions: Sequence[Outline], width: int, framing: float) -> None:
        """Keep tool calls, their results and the rest, passing over any that would need too many labels."""
        self.selection.framing_limit = self._framing_limit(framing)
        points = (point for session in sessions for point in reversed(session.points))
        misses = too_short = 0
        for point, number in ((each, n) for each in points for n in range(each.event_count, 0, -1)):
            size, misses = len(str(self._source.events(point)[number - 1])), misses + 1
            if misses > _MISSES:
                break
            try:
                if size > too_short:
                    self._keep_event(point, number, width, squeeze=True)
                    misses = 0
            except Full as full:
                if not full.of_framing:
                    raise
                too_short = min(size, width)
        self.selection.framing_limit = self._room

    def _narrowed(self, said: Said, width: int) -> int:
        width = width * 2 // 3 if said.note.kind == "request" else width
        return width // 2 if self._session_of[said.point.id].absent else width

    def _keep(
        self, said: Said, width: int, wanted: str | None = None, verbatim: bool = False, squeeze: bool = False
    ) -> None:
        """Keep a note. From now on it keeps too the sentences in which the pattern `wanted` is found."""
        point, note = said
        place = point.id, note.number
        again = bool(wanted) and place not in self._wanted
        wanted = self._wanted.setdefault(place, wanted) if wanted else self._wanted.get(place)

        def shortened(width: int) -> Event:
            if width <= WIDTH or note.length <= WIDTH:
                return condense(note, width, wanted)
            if note.kind == "summary":
                return clip({**note.unpack()[0], "content": point.message}, width)
            stored = self._source.events(point)[note.number - 1]
            return clip(
                stored if as_spoken(stored) is stored else as_spoken(stored) | {"trimmed": True}, width
            )

        self.selection.keep(point, note.number, width, shortened, said, verbatim, squeeze, again)

    def _keep_event(
        self,
        point: Point,
        number: int,
        width: int,
        near: re.Pattern[str] | None = None,
        squeeze: bool = False,
    ) -> None:
        """Keep any event. A match for the focus, which has `near`, is printed as stored."""
        notes = self._source.digest(point).notes
        at = bisect_left(notes, number, key=lambda note: note.number)
        note = notes[at] if at < len(notes) and notes[at].number == number else None
        if note and note.leans:
            turns = self._session_of[point.id].turns
            self._keep_each(((t, said) for t in turns for said in t.requests if said.note is note), width)
        elif note and note.length and (not near or note.length <= WIDTH):
            self._keep(Said(point, note), width, near and f"(?i){near.pattern}", bool(near), squeeze)
        else:
            stored = self._source.events(point)[number - 1]
            self.selection.keep(
                point, number, width, lambda to: clip(stored, to, near), None, bool(near), squeeze
            )


def _by_turns(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first of each list, then the second of each, and so on."""
    return (each for row in zip_longest(*lists) for each in row if each is not None)


def _picked(note: Note) -> str | None:
    return picks("".join(note.unpack()[1])) if note.leans else None
