"""The few events that explain a commit or a line: what was asked, what was said, and the edit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.digest import strings
from pointgit.model.edits import split_edits
from pointgit.model.events import Event
from pointgit.model.point import Point

_MAX_TRAIL = 50
_REQUESTS = 3
_CONTEXT_LINES = 6
# A shorter line may be in any command by chance.
_TELLING_LENGTH = 8


class Moment(NamedTuple):
    """One event, and where it is stored."""

    point: str
    number: int
    event: Event


class Reasons(NamedTuple):
    requests: Sequence[Moment]
    """The last things that the user said before the edit or the commit, oldest first."""
    remark: Moment | None
    """The last thing that the assistant said."""
    edit: Moment | None
    """The call that wrote the line."""
    diff: Sequence[str]
    """The part of that edit around the line, if the call was to an edit tool."""
    moments: Sequence[Moment]
    """All of the above, oldest first."""


def find_reasons(load: dag.Load, point: Point, path: str | None = None, text: str = "") -> Reasons:
    """For the Commit Point `point`, and optionally for the line `text` of the file `path`."""
    own, earlier = _own_and_earlier(load, point)
    start, diff = _edit(own, path, text.strip()) if path and text.strip() else (None, [])
    before = own if start is None else own[start + 1 :]
    requests = list(islice(filter(_is_request, before), _REQUESTS))
    if not requests:  # one request can lead to several commits
        requests = list(islice(filter(_is_request, earlier), 1))
    remark = next((moment for moment in before if moment.event.get("role") == "assistant"), None)
    edit = None if start is None else own[start]
    chosen = {id(moment) for moment in (*requests, remark, edit)}
    ordered = [moment for moment in requests if moment not in own] + [m for m in own[::-1] if id(m) in chosen]
    return Reasons(requests[::-1], remark, edit, diff, ordered)


def _own_and_earlier(load: dag.Load, point: Point) -> tuple[list[Moment], Iterator[Moment]]:
    """The Session's events, newest first: those since its previous commit, and lazily those before."""
    trail = list(islice(_trail(load, point), _MAX_TRAIL))
    previous = next(
        (at for at, each in enumerate(trail) if at and each.manifest["git"].get("commit")), len(trail)
    )
    return list(_moments(trail[:previous])), _moments(trail[previous:])


def _trail(load: dag.Load, point: Point) -> Iterator[Point]:
    """A Session's later saves each have its previous one for their only parent."""
    while True:
        yield point
        if len(point.parents) != 1 or not dag.is_readable(load, point.parents[0]):
            return
        parent = load(point.parents[0])
        if _saver(parent) != _saver(point):
            return
        point = parent


def _saver(point: Point) -> tuple[object, str]:
    return point.manifest["source"].get("session"), point.author


def _moments(points: Sequence[Point]) -> Iterator[Moment]:
    for point in points:
        yield from reversed([Moment(point.id, *numbered) for numbered in enumerate(point.events, 1)])


def _is_request(moment: Moment) -> bool:
    return moment.event.get("role") == "user" or moment.event.get("type") == "task"


def _edit(moments: list[Moment], path: str, text: str) -> tuple[int | None, list[str]]:
    """The place of the newest edit that added the line, or failing that of a command that holds it."""
    failed = [m.event.get("call_id") for m in moments if m.event.get("is_error") and "command" not in m.event]
    command = None
    for at, (_, _, event) in enumerate(moments):
        arguments = event.get("arguments")
        if event.get("type") != "tool_call" or not isinstance(arguments, dict):
            continue
        diffs, _ = split_edits(str(event.get("name")), arguments)
        for diff in diffs if event.get("call_id") not in failed else ():
            added = [
                n for n, line in enumerate(diff.lines) if line[:1] == "+" and _writes(line[1:].strip(), text)
            ]
            if added and f"/{diff.path}".replace("\\", "/").endswith(f"/{path}"):
                return at, diff.lines[max(added[0] - _CONTEXT_LINES, 0) : added[0] + _CONTEXT_LINES + 1]
        if command is None and not diffs and len(text) >= _TELLING_LENGTH:
            name = path.rpartition("/")[2]
            command = at if any(text in each and name in each for each in strings(arguments)) else None
    return command, []


def _writes(added: str, text: str) -> bool:
    """An edit may replace only a part of a line."""
    return added == text or (len(added) >= _TELLING_LENGTH and added in text)
