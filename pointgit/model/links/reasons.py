"""The few events that explain a commit or a line: what was asked, what was said, and the edit."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.events import Event, is_reply, is_request, strings
from pointgit.model.links.edits import Diff, calls_made, split_edits
from pointgit.model.point import Point

_MAX_TRAIL, _MAX_WALK = 50, 500
_REQUESTS = 3
_CONTEXT_LINES = 6
# A shorter line may be in any command by chance.
_TELLING_LENGTH = 8
_WORD = r"""[^\s"'<>|;&()=,]+"""
# What follows a redirection is the file written. These programs may write any file that they name.
_REDIRECT = rf""">\s?["']?({_WORD})"""
_WRITER = r"\b(?:tee|patch|git apply|(?:sed|perl)\b.{0,80} (?:-\w{0,4}i|--in-place))|(?i:write)\w{0,12}\("


class Moment(NamedTuple):
    """One event, and where it is stored."""

    point: str
    number: int
    event: Event


class Written(NamedTuple):
    """A line of a file."""

    path: str
    text: str
    others: Sequence[str]
    """The paths that were committed with it."""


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


def find_reasons(load: dag.Load, point: Point, line: Written | None = None) -> Reasons:
    """For the Commit Point `point`, and optionally for one line that it committed."""
    own, earlier = _own_and_earlier(load, point)
    at, diff = _edit(own, line._replace(text=line.text.strip())) if line else (None, [])
    edit, before = (None, own) if at is None else (own[at], own[at + 1 :])
    remark = next((moment for moment in before if is_reply(moment.event)), None)
    requests = _last_requests(before, _REQUESTS)
    moments = [moment for moment in reversed(own) if moment in (*requests, remark, edit)]
    if not requests:  # one request can lead to several commits
        requests = _last_requests(earlier, 1)
        moments = requests + moments
    return Reasons(requests, remark, edit, diff, moments)


def _last_requests(newest_first: Iterable[Moment], most: int) -> list[Moment]:
    return list(islice((moment for moment in newest_first if is_request(moment.event)), most))[::-1]


def _own_and_earlier(load: dag.Load, point: Point) -> tuple[list[Moment], Iterator[Moment]]:
    """The Session's events, newest first: those since its previous commit, and lazily those before."""
    trail = list(islice(_trail(load, point), _MAX_TRAIL))
    previous = next(
        (at for at, each in enumerate(trail) if at and each.manifest["git"].get("commit")), len(trail)
    )
    return list(_moments(trail[:previous])), _moments(trail[previous:])


def _trail(load: dag.Load, point: Point) -> Iterator[Point]:
    """The Session's saves, newest first. Other Sessions on the branch may have saved between them."""
    saver, history = _saver(point), islice(dag.readable_history(load, [point.id]), _MAX_WALK)
    # Only an unbroken run shows that saves with no Session belong together.
    return (filter if saver[0] else takewhile)(lambda each: _saver(each) == saver, history)


def _saver(point: Point) -> tuple[object, str]:
    return point.manifest["source"].get("session"), point.author


def _moments(points: Sequence[Point]) -> Iterator[Moment]:
    for point in points:
        yield from reversed([Moment(point.id, *numbered) for numbered in enumerate(point.events, 1)])


def _edit(moments: list[Moment], line: Written) -> tuple[int | None, list[str]]:
    """The place of the newest edit that added the whole line, else a part of it, else of such a command."""
    if not line.text:
        return None, []
    edits: list[tuple[int, Diff]] = []
    commands = []
    made = set(calls_made([moment.event for moment in moments]))
    for at, (_, _, event) in enumerate(moments):
        arguments = event.get("arguments")
        if event.get("type") == "tool_call" and isinstance(arguments, dict):
            diffs, _ = split_edits(str(event.get("name")), arguments)
            if not diffs:  # a command may write the file and then fail
                commands += [(at, command) for command in strings(arguments)]
            elif at in made:
                edits += [(at, diff) for diff in diffs]
    edits = _of_file(edits, line)
    for matches in (str.__eq__, _is_part):
        for at, (_, lines) in edits:
            for n, each in enumerate(lines):
                if each[:1] == "+" and matches(each[1:].strip(), line.text):
                    return at, lines[max(n - _CONTEXT_LINES, 0) : n + _CONTEXT_LINES + 1]
    return next((at for at, command in commands if _writes(command, line)), None), []


def _is_part(added: str, text: str) -> bool:
    return len(added) >= _TELLING_LENGTH and added in text


def _of_file(edits: list[tuple[int, Diff]], line: Written) -> list[tuple[int, Diff]]:
    """Tools name a file from the root of a machine that may not be this one, so only the end is known."""
    tops = {diff.path: _top(diff.path, line) for _, diff in edits}
    known = {top for top in tops.values() if top is not None}
    # Of /a/conf.py and /a/sub/conf.py, only the first can be conf.py.
    outermost = {top for top in known if not any(top.startswith(f"{other}/") for other in known if other)}
    return [(at, diff) for at, diff in edits if tops[diff.path] in outermost]


def _top(named: str, line: Written) -> str | None:
    """Where the worktree is if `named` is the line's file, or None if it cannot be."""
    named = _normal(named)
    if named == line.path:
        return ""
    is_rooted = named.startswith(("/", "../", "~")) or named[1:3] == ":/"
    if not is_rooted or not named.endswith(f"/{line.path}") or _is_another(named, line):
        return None
    return named.removesuffix(f"/{line.path}")


def _writes(command: str, line: Written) -> bool:
    """Whether a command holds the line and writes its file, as a search for the line does not."""
    if len(line.text) < _TELLING_LENGTH or line.text not in command:
        return False
    rest, name = command.replace(line.text, " "), posixpath.basename(line.path)
    # The command may have changed directory, so the file's own name has to do.
    paths = map(_normal, re.findall(_WORD if re.search(_WRITER, rest) else _REDIRECT, rest))
    return any(posixpath.basename(path) == name and not _is_another(path, line) for path in paths)


def _is_another(named: str, line: Written) -> bool:
    """Whether it better fits another file of the commit."""
    named = f"/{named}"
    fitted = len(line.path) if named.endswith(f"/{line.path}") else 0
    return any(len(other) > fitted and "/" in other and named.endswith(f"/{other}") for other in line.others)


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))
