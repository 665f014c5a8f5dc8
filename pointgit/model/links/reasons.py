"""Pick the few events that explain a line, a commit or a pull request."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.events import Event, as_spoken, is_reply, is_request, stands_alone
from pointgit.model.links.actions import Place, fingerprint, session_of
from pointgit.model.links.edits import call_results, commands_of, diffs_of, edits_of
from pointgit.model.links.shell import commit_calls, runs_tests
from pointgit.model.segment import event_time, text_of

_MAX_WALK = 500
_MAX_NESTING = 8
_REQUESTS = 3
_CONTEXT_LINES = 6
_REMEMBERED_POINTS = 64
# A pipe into `tail` hides the exit status.
_FAILURE = r"(?m)\b[1-9]\d* (?:failed|failing|errors?)\b|^(?:--- )?FAIL|test result: FAILED"


class Moment(NamedTuple):
    """Hold one event, and where it is stored."""

    point: str
    number: int
    event: Event


class Reasons(NamedTuple):
    """Explain an edit or a commit."""

    requests: Sequence[Moment]
    """What the user asked before it, oldest first. The first makes sense alone, if any does."""
    remark: Moment | None
    """The last thing that the assistant said before it."""
    edit: Moment | None
    """The call that wrote the line, or the most of the commit."""
    diff: Sequence[str]
    """The part of that edit around the line, if the call was to an edit tool."""
    moments: Sequence[Moment]
    """All of the above, and the proposal that a bare "yes" agreed to, oldest first."""


class TestRun(NamedTuple):
    """Hold the result of a command that ran tests."""

    command: str
    result: Moment
    passed: bool


class Account(NamedTuple):
    """Tell a reviewer how a Session came to do some work."""

    request: Moment | None
    """The one that started it."""
    corrections: Sequence[Moment]
    """What else the user said on the way, less what only agreed."""
    outcome: Moment | None
    test: TestRun | None
    """The last before the work was committed."""
    points: Sequence[str]
    """The Points that the work is in, oldest first."""


class Conversations:
    """Read Sessions backwards and forwards from an event."""

    def __init__(self, load: dag.Load, points_of: Callable[[str], Sequence[tuple[float, str]]]) -> None:
        """Take `points_of`, which gives the start and id of each of a Session's Points, parents first."""
        self._load, self._points_of = load, points_of
        self._moments = lru_cache(_REMEMBERED_POINTS)(self._read)

    def moment(self, point: str, number: int) -> Moment:
        return self._moments(point)[number - 1]

    def back_from(self, point: str, number: int | None = None) -> Iterator[Moment]:
        """Yield the Session's events from this one or the Point's last, newest first."""
        for each in self._trail(self._load(point)):
            yield from reversed(self._moments(each.id)[: number if each.id == point else None])

    def after(self, point: str, number: int) -> Iterator[Moment]:
        """Yield the Session's events after this one, oldest first."""
        yield from self._moments(point)[number:]
        last = self._load(point)
        for _, id in self._points_of(session_of(last)) if last.manifest["source"].get("session") else ():
            if self._load(id).generation > last.generation and dag.contains(self._load, [id], last.id):
                last = self._load(id)
                yield from self._moments(id)

    def _caller(self, point: str, number: int) -> Moment | None:
        """Return, for a sub-agent's event, its parent Session's last event before it gave the task."""
        parent = self._load(point).manifest["source"].get("parent")
        # One that runs in the background may still be at work during its parent's later turns.
        task = next(filter(_is_request, self.back_from(point, number)), None) if parent and number else None
        if not task or not (time := event_time(task.event)):
            return None
        started = [id for start, id in self._points_of(str(parent)) if start <= time]
        earlier = self.back_from(started[-1]) if started else ()
        return next((each for each in earlier if (event_time(each.event) or 0) <= time), None)

    def top(self, place: Place) -> Place:
        """Return the place itself, or for a sub-agent where the user's own Session started it."""
        for _ in range(_MAX_NESTING):
            if not (caller := self._caller(place.point, place.number)):
                break
            point = self._load(caller.point)
            place = Place(place.time, point.generation, caller.number, point.id, session_of(point))
        return place

    def leading_to(self, point: str, number: int) -> list[Moment]:
        """Return the requests that led to an event, oldest first, back to one that makes sense alone."""
        requests = []
        for moment in filter(_is_request, self.back_from(point, number)):
            requests.append(moment)
            if _stands_alone(moment):
                break
        latest, first = requests[: _REQUESTS - 1][::-1], requests[_REQUESTS - 1 :][-1:]
        # A sub-agent's task is only another agent's wording of what the user asked.
        if (top := self.top(Place(0, 0, number, point, ""))).point != point:
            first = list(islice(filter(_is_full_request, self.back_from(top.point, top.number)), 1))
        return [*first, *latest]

    def explain_edit(self, place: Place, lines: Collection[str]) -> Reasons:
        """Explain the call at `place`, showing the part of it that wrote these fingerprints."""
        edit = self.moment(place.point, place.number)
        return self._reasons(edit[:2], self.leading_to(*edit[:2]), edit, _diff_around(edit.event, lines))

    def explain_commit(self, point: str, number: int, edit: Place | None) -> Reasons:
        """Explain the commit at an event by the last requests, and by those behind its main edit."""
        own = takewhile(
            lambda m: m.point == point or not self._is_commit_point(m.point), self.back_from(point, number)
        )
        requests = list(islice(filter(_is_request, own), _REQUESTS))[::-1]
        leading = self.leading_to(edit.point, edit.number) if edit else []
        if not any(map(_stands_alone, [*leading, *requests])):
            leading = self.leading_to(point, number)
        earlier = [moment for moment in leading if moment not in requests]
        return self._reasons((point, number), [*earlier, *requests], None, [])

    def account(
        self, edits: Sequence[Place], commits: Sequence[Place], since: float, until: float
    ) -> Account:
        """Tell how one Session came to make these edits and commits.

        What it edited before `since` was other work, and `until` is when the last of this was committed.
        """
        places = sorted([*edits, *commits], key=lambda place: (place.generation, place.number))
        first, last = places[0], places[-1]
        moments, end = self._around(last, until)
        index = {moment[:2]: at for at, moment in enumerate(moments)}
        start, opening = self._beginning(
            moments, index.get((first.point, first.number), len(moments) - 1), since
        )
        requests = list(dropwhile(lambda m: not _stands_alone(m), filter(_is_request, moments[opening:end])))
        edited = max((index.get((edit.point, edit.number), 0) for edit in edits), default=opening)
        # The answer to "commit this" is later than the report of the work, but seldom says more.
        answers = _last_reply(moments[edited : _turn_end(moments, edited)]), _last_reply(moments[opening:end])
        return Account(
            request=next(iter(requests or self.leading_to(first.point, first.number)), None),
            corrections=list(filter(_corrects, requests[1:])),
            outcome=max(filter(None, answers), key=lambda moment: len(text_of(moment.event)), default=None),
            test=_last_test(moments[opening:]),
            points=list(dict.fromkeys([*(moment.point for moment in moments[start:]), last.point])),
        )

    def _around(self, place: Place, until: float) -> tuple[list[Moment], int | None]:
        """Return the Session's events through an event's turn and on to `until`, and where that turn ends."""
        moments, end = list(self.back_from(place.point, place.number))[::-1], None
        for moment in self.after(place.point, place.number):
            if end is None and _starts_turn(moment, moments[-1] if moments else None):
                end = len(moments)
            if end is not None and (event_time(moment.event) or until) >= until:
                break
            moments.append(moment)
        return moments, end

    def _beginning(self, moments: Sequence[Moment], first: int, since: float) -> tuple[int, int]:
        """Return where the Session's earlier work ended, and where the work at index `first` was asked for.

        The request goes back through the turns that looked into the matter or tried it, but not through talk.
        """
        starts = [at for at in range(first + 1) if not at or _starts_turn(moments[at], moments[at - 1])]
        if not starts:
            return 0, 0
        start = opening = starts.pop()
        for earlier in reversed(starts):
            turn = moments[earlier:start]
            if self._is_other_work(turn, moments[first].point, since):
                break
            has_calls = any(moment.event.get("type") == "tool_call" for moment in turn)
            if opening == start and (
                has_calls or not any(map(_is_full_request, moments[opening : first + 1]))
            ):
                opening = earlier
            start = earlier
        return start, opening

    def _is_other_work(self, turn: Sequence[Moment], point: str, since: float) -> bool:
        """Tell whether a turn before the work in `point` made a commit, or an edit earlier than `since`."""
        events = [moment.event for moment in turn]
        return (
            bool(commit_calls(events))
            or any(map(self._is_commit_point, {moment.point for moment in turn} - {point}))
            or any((event_time(event) or since) < since for event in events if edits_of(event))
        )

    def _reasons(
        self, end: tuple[str, int], requests: list[Moment], edit: Moment | None, diff: Sequence[str]
    ) -> Reasons:
        """Add to the requests what the assistant said before the event at `end`, and put all in order."""
        remark = self._reply_before(*end)
        agreed = [self._reply_before(*each[:2]) for each in requests[-1:] if edit and not _stands_alone(each)]
        spoken = [moment._replace(event=as_spoken(moment.event)) for moment in requests]
        moments = {moment[:2]: moment for moment in (*spoken, *agreed, remark, edit) if moment}
        session = session_of(self._load(end[0]))

        def order(moment: Moment) -> tuple[bool, int, int]:
            point = self._load(moment.point)
            return session_of(point) == session, point.generation, moment.number

        return Reasons(spoken, remark, edit, diff, sorted(moments.values(), key=order))

    def _reply_before(self, point: str, number: int) -> Moment | None:
        """Find the assistant's last words before an event, unless they belong to earlier work."""
        # A Commit Point's last request may only have asked for the commit, so the search goes past one.
        requests_left = 1 if self._is_commit_point(point) else 0
        for moment in self.back_from(point, number):
            requests_left -= _is_full_request(moment)
            if requests_left < 0 or (moment.point != point and self._is_commit_point(moment.point)):
                return None
            if is_reply(moment.event):
                return moment
        return None

    def _is_commit_point(self, point: str) -> bool:
        return bool(self._load(point).manifest["git"].get("commit"))

    def _trail(self, point: Point) -> Iterator[Point]:
        """Yield the Session's saves, newest first. Other Sessions may have saved between them."""
        session, history = session_of(point), islice(dag.readable_history(self._load, [point.id]), _MAX_WALK)
        # Only an unbroken run shows that saves with no Session belong together.
        keep = filter if point.manifest["source"].get("session") else takewhile
        return keep(lambda each: session_of(each) == session, history)

    def _read(self, point: str) -> list[Moment]:
        return [Moment(point, *numbered) for numbered in enumerate(self._load(point).events, 1)]


def _is_request(moment: Moment) -> bool:
    return is_request(moment.event)


def _stands_alone(moment: Moment) -> bool:
    return stands_alone(text_of(as_spoken(moment.event)))


def _is_full_request(moment: Moment) -> bool:
    return _is_request(moment) and _stands_alone(moment)


def _corrects(moment: Moment) -> bool:
    """Tell whether a request does more than agree. "No, use five" does, though it makes no sense alone."""
    first, _, rest = text_of(as_spoken(moment.event)).strip().partition(" ")
    return _stands_alone(moment) or stands_alone(rest) or first.lower().strip(",.!") in ("no", "stop", "wait")


def _starts_turn(moment: Moment, previous: Moment | None) -> bool:
    return _is_request(moment) and not (previous and _is_request(previous))


def _turn_end(moments: Sequence[Moment], at: int) -> int:
    later = range(at + 1, len(moments))
    return next((each for each in later if _starts_turn(moments[each], moments[each - 1])), len(moments))


def _last_reply(moments: Sequence[Moment]) -> Moment | None:
    return next((moment for moment in reversed(moments) if is_reply(moment.event)), None)


def _last_test(moments: Sequence[Moment]) -> TestRun | None:
    events = [moment.event for moment in moments]
    calls = {at: events[call] for call, at in call_results(events)}
    for at, result in reversed(list(enumerate(events))):
        commands = commands_of(result) or commands_of(calls.get(at, {}))
        if result.get("type") == "tool_result" and (command := next(filter(runs_tests, commands), None)):
            failed = result.get("is_error") or re.search(_FAILURE, text_of(result)[-2000:])
            return TestRun(command, moments[at], not failed)
    return None


def _diff_around(call: Event, wanted: Collection[str]) -> list[str]:
    """Cut a call's diff down to the part around the first of the wanted lines."""
    diffs = diffs_of(call)[0]
    changed = [(lines, at) for _, lines in diffs for at, line in enumerate(lines) if line[:1] in ("+", "-")]
    if not changed:
        return []

    def fit(place: tuple[list[str], int]) -> tuple[bool, bool]:
        line = fingerprint(place[0][place[1]][1:])
        return line in wanted, bool(line) and any(line in each or each in line for each in islice(wanted, 9))

    lines, at = max(changed, key=fit)
    return lines[max(at - _CONTEXT_LINES, 0) : at + _CONTEXT_LINES + 1]
