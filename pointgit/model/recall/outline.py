"""Group a history by Session and turn, and say which pieces tell a Session's story."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event
from pointgit.model.recall.digest import Digest, Note, Weight, condense, message_of, picks, spoken
from pointgit.model.recall.tokens import clip

# An answer of this length tells what came of a Session. A remark is no longer than "You're welcome!".
_TELLING_ANSWER, _REMARK = 160, 30
# What a very long Session was first asked has nothing to do with its end.
_RELATED_TURNS = 30
_IDLE = ("vague", "chore")
_PLACE_IN_TURN = {"answer": 1, "summary": 2, "failure": 3}

ReadDigests = Callable[[Sequence[Point]], Mapping[str, Digest]]


class Piece(NamedTuple):
    """Name an event that a budget may keep, or a Point's message."""

    point: Point
    note: Note
    replies_to: Piece | None = None
    """What it is misread without: an answer's task, or the answer or refused call before a short prompt."""
    wanted: str | None = None
    """A pattern for the text to keep above all: a focus, or the items that the next prompt picks."""
    verbatim: bool = False
    """Whether text should print it with its own lines and number, if there is room for them."""

    @property
    def place(self) -> tuple[int, str, int]:
        return self.point.generation, self.point.id, self.note.number

    @property
    def is_message(self) -> bool:
        return self.note.number > self.point.event_count

    def shortened(self, width: int, events: Callable[[Point], Sequence[Event]]) -> Event:
        """Cut the event to the tokens of `width` English characters, by whole sentences if its note can."""
        width = int(width / self.note.bulk)
        if event := condense(self.note, width, self.wanted):
            return event
        stored = message_of(self.point) if self.is_message else events(self.point)[self.note.number - 1]
        return clip(spoken(stored), width, re.compile(self.wanted) if self.wanted else None)


class Turn(NamedTuple):
    requests: list[Piece]
    answers: list[Piece]
    """A turn that spans Points has one in each."""
    summaries: list[Piece]
    failures: list[Piece]

    @property
    def leans(self) -> bool:
        """Tell whether it only carries on the turn before."""
        return all(request.note.leans or request.note.steers for request in self.requests)

    @property
    def is_chore(self) -> bool:
        """Tell whether it only hands in the work of the turn before."""
        return len(self.requests) == 1 and self.requests[0].note.weight == "chore"

    @property
    def is_small_talk(self) -> bool:
        """Tell whether it is a mere courtesy, such as "thanks" and "You're welcome!"."""
        if len(self.requests) != 1 or len(self.answers) != 1 or self.requests[0].note.weight not in _IDLE:
            return False
        before = self.requests[0].replies_to
        return self.answers[0].note.length <= _REMARK and not (before and "?" in before.note.text[-200:])

    def pieces(self) -> list[Piece]:
        """List its answer, requests and summaries, and how it failed if it has no answer."""
        talk = [] if self.is_small_talk else [*_outcome([self]), *reversed(self.requests)]
        return [*talk, *self.summaries, *([] if self.answers else self.failures[-2:])]


class Outline:
    """Hold the Points of one Session, oldest first, whose code is all in this checkout or all absent."""

    def __init__(self, points: Sequence[Point], absent: bool, read: ReadDigests) -> None:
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
        paths = (path for point in reversed(self.points) for path in self.digests[point.id].files)
        return list(dict.fromkeys(paths))

    @cached_property
    def turns(self) -> list[Turn]:
        turns, earlier = [turn := Turn([], [], [], [])], list[Piece]()
        task = refused = None
        for point in self.points:
            for note in self.digests[point.id].notes:
                kind = note.kind
                if kind == "refused":
                    refused = Piece(point, note)
                elif kind != "request":
                    turn[_PLACE_IN_TURN[kind]].append(Piece(point, note, task if kind == "answer" else None))
                elif note.steers:
                    turn.requests.append(Piece(point, note, refused))
                    refused = None
                else:
                    if turn.answers:
                        earlier = turn.answers
                        turns.append(turn := Turn([], [], [], []))
                    if note.weight == "choice" and earlier and not refused:
                        earlier[-1] = earlier[-1]._replace(wanted=picks(note.text) or earlier[-1].wanted)
                    leans = note.leans
                    piece = Piece(point, note, refused or (earlier[-1] if earlier and leans else None))
                    if not leans:
                        task = max(*turn.requests, piece, key=_worth_as_task) if turn.requests else piece
                    turn.requests.append(piece)
                    refused = None
        return turns

    def piece(self, point: Point, number: int) -> Piece:
        """Return the piece for any event."""
        return self._noted.get((point.id, number)) or Piece(point, Note(number))

    def gist(self) -> list[Piece]:
        """List what came of the Session, its last word, which may undo that, and what it was first asked."""
        turns, task = self._work, self._first_task
        asked = [max(task[0].requests, key=_worth_as_task)] if task else []
        return [*_outcome(turns), *turns[-1].answers[-1:], *asked] or turns[-1].pieces()

    def first_outcome(self) -> list[Piece]:
        """List what came of the first request itself."""
        return _outcome(self._first_task)

    def essentials(self) -> Iterator[Piece]:
        """Yield what was left open, lasting rules, summaries, the last short turns, and corrections."""
        turns = self._work
        if not turns[-1].answers:
            yield from turns[-1].requests[-1:]
        last_answers = islice(_answers(turns), 1)
        yield from (answer for answer in last_answers if answer.note.weight == "open")
        yield from self.weighing("lasting")
        summaries = (piece for turn in reversed(self.turns) for piece in reversed(turn.summaries))
        yield from (piece for piece in summaries if piece.point.summary or not piece.is_message)
        outcome = _outcome(turns)
        for turn in takewhile(lambda turn: _outcome([turn]) != outcome, reversed(turns[-3:])):
            yield from turn.pieces()
        yield from self.weighing("rule", "choice")

    def weighing(self, *weights: Weight) -> Iterator[Piece]:
        """Yield the requests and answers that have one of these weights, the newest first."""
        for turn in reversed(self.turns):
            for piece in (*reversed(turn.answers), *reversed(turn.requests)):
                if piece.note.weight in weights:
                    yield piece

    @cached_property
    def _noted(self) -> dict[tuple[str, int], Piece]:
        return {piece.place[1:]: piece for turn in self.turns for pieces in turn for piece in pieces}

    @cached_property
    def _work(self) -> list[Turn]:
        return [turn for turn in self.turns[-_RELATED_TURNS:] if not turn.is_small_talk] or self.turns[-1:]

    @cached_property
    def _first_task(self) -> list[Turn]:
        """List the first turn that makes sense alone, and those such as "yes" that carry it on."""
        turns = list(dropwhile(lambda turn: turn.leans, self._work))
        return [*turns[:1], *takewhile(lambda turn: turn.leans, turns[1:])]


def outlines(
    sessions: Mapping[Point, str | None],
    tips: Iterable[Point],
    present: Mapping[str, bool],
    read: ReadDigests,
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


def _worth_as_task(request: Piece) -> tuple[bool, bool, bool, int]:
    """Rank a turn's requests: a task before a correction of it, and then the longest."""
    note = request.note
    return not note.leans, not note.steers, not note.weight, note.length


def _answers(turns: Sequence[Turn]) -> Iterator[Piece]:
    """Yield the answers of some turns, the last first, but not a chore's after the first turn."""
    for turn in reversed(turns):
        if turn is turns[0] or not turn.is_chore:
            yield from reversed(turn.answers)


def _outcome(turns: Sequence[Turn]) -> list[Piece]:
    """List the last telling answer of some turns, or else their last answer, if they have one."""
    telling = (answer for answer in _answers(turns) if answer.note.length >= _TELLING_ANSWER)
    return list(islice(telling, 1)) or list(islice(_answers(turns), 1))
