"""Group the Points of a history by Session, and find in each what was asked and what came of it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from pointgit.model.point import Point
from pointgit.model.recall.digest import Digest, Note

# A shorter answer, such as "Committed.", is no outcome if the Session has a longer one.
_TELLING_ANSWER = 160
# What a very long Session was first asked has nothing to do with its end.
_RELATED_TURNS = 30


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
