"""Reduce a Point to what its calls did to the code, in a form that can be compared with a commit.

Text becomes a *fingerprint*: one character for each word or sign in it. What formatters change is left out:
white space, quotes, commas, semicolons and round brackets. So a line that was split or joined is still a
substring of what the agent wrote, and the index holds no text.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple
from zlib import crc32

from pointgit.model.dag import Manifest, Point
from pointgit.model.events import Event, is_request, strings
from pointgit.model.links.edits import Edit, Kind, call_results, calls_made, commands_of, edits_of
from pointgit.model.links.shell import CommitCall, commit_calls, shell_edits
from pointgit.model.segment import event_time, parse_time

TELLING = 3
"""A line with fewer words and signs, such as `else:`, says nothing by itself."""
GAP = "\0"
"""Stands in an edit's text for a line that it did not write."""
MAX_TEXT = 2**20
_READS, _SHORT_CALL = 8, 500
_LINE_NUMBER = r"(?m)^ *\d+[\t→:|]"

# A long word counts as several, so that length measures how much a line says. In a notebook each line is
# a JSON string that ends in an escaped line end.
_TOKEN = re.compile(r"""\\n["']|([A-Za-z0-9_]{1,8}|[^\s"'`,;()\\\ufeff])""")


class Place(NamedTuple):
    """Locate an event. Places sort in the order of a Session's events."""

    time: float
    """The event's own, or else that of the save."""
    generation: int
    number: int
    point: str
    session: str


@dataclass(frozen=True)
class Action:
    """Describe an edit by the fingerprints of its lines."""

    place: Place
    kind: Kind
    path: str
    before: Sequence[str]
    after: Sequence[str]
    written: Sequence[str]
    """`after`, with a GAP for each line that was there before, or that was only read or moved."""
    removed: Sequence[str]
    precedes: str | None
    """A commit that the Point shows to be later than the edit, whatever the clocks say."""

    # An edit is compared with every later change to its file, so these are worked out once.
    @cached_property
    def old_text(self) -> str:
        return "".join(self.before)

    @cached_property
    def new_text(self) -> str:
        return "".join(self.after)

    @cached_property
    def ends(self) -> list[tuple[str, str]]:
        """List the old and new text of a replacement's first and last line, which may be parts of lines."""
        if not self.before or self.kind != "replace":
            return []
        after = self.after or [""]
        pairs = dict.fromkeys([(self.before[0], after[0]), (self.before[-1], after[-1])])
        return [(old, new) for old, new in pairs if old and old != new]


class Actions(NamedTuple):
    """Hold what one Point did."""

    start: float
    """The time of its first event, or of an edit that is dated even earlier."""
    session: str
    edits: list[Action]
    commits: list[tuple[Place, CommitCall]]
    """Each call's `text` is a fingerprint."""


@lru_cache(2**16)
def fingerprint(text: str) -> str:
    """Return one character for each word or sign of a line."""
    return "".join(map(_character, _TOKEN.findall(text)))


def fingerprints(text: str) -> list[str]:
    """Return the fingerprint of each line. As in Git, only LF ends a line."""
    return list(map(fingerprint, text.removesuffix("\n").split("\n"))) if text else []


def session_of(point: Point, manifest: Manifest | None = None) -> str:
    """Return what tells a Point's Session from others. Saves with no Session go by their author."""
    id = (manifest or point.manifest)["source"].get("session")
    return id if id and isinstance(id, str) else point.author


def endings(path: str) -> list[str]:
    """List the paths in a repository that a path from any machine may mean, longest first."""
    parts = path.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts)) if parts[at] not in ("", "..")]


def ends_with(path: str, ending: str) -> bool:
    """Tell whether a path ends with the whole names of another."""
    return f"/{path}".endswith(f"/{ending}")


def read_actions(
    point: Point, earlier: Callable[[], Sequence[Event]], manifest: Manifest | None = None
) -> Actions:
    """Read a Point's edits and commits. `earlier` gives the Session's last events before it.

    A caller that has parsed the `manifest` saves the time of doing that again.
    """
    events, manifest = point.events, manifest or point.manifest
    session, git = session_of(point, manifest), manifest["git"]

    def place(at: int) -> Place:
        time = (event_time(events[at]) if events else None) or parse_time(manifest.get("created")) or 0
        return Place(time, point.generation, at + 1, point.id, session)

    calls = commit_calls(events)
    commits = [(place(call.call - 1), call._replace(text=_long_fingerprint(call.text))) for call in calls]
    if git.get("commit") and events:
        end = place(len(events) - 1)._replace(number=len(events) + 1)
        commits.append((end, CommitCall(end.number, end.number, None, None, [], "", False)))
    edits: list[Action] = []
    written: set[str] = set()
    reads = _Reads(earlier, events)
    for run in _runs(events, {call.result for call in calls}):
        own: list[Action] = []
        for at, edit in run:
            # A clean worktree shows that an edit was committed by the time of the save.
            is_shown = git.get("dirty") is False and not event_time(events[at])
            precedes = git.get("commit") or (git.get("head") if is_shown else None)
            read = reads.outputs(edit.path, at) if edit.kind == "write" else []
            own.append(_action(place(at), edit, read, written, precedes and str(precedes)))
            written.update(own[-1].written)
        edits += _without_moves(own)
    return Actions(min([place(0).time, *(edit.place.time for edit in edits)]), session, edits, commits)


def _normal_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


@lru_cache(2**16)
def _character(token: str) -> str:
    """Hash a token to a character below the surrogates."""
    return token and chr(0x100 + crc32(token.encode("utf-8", "surrogatepass")) % 0xD700)


def _long_fingerprint(text: str) -> str:
    """Return the fingerprint of a long text, which is not worth a place in the cache."""
    return fingerprint.__wrapped__(text[:MAX_TEXT])


def _runs(events: Sequence[Event], commits: set[int]) -> Iterator[list[tuple[int, Edit]]]:
    """Yield the edits between one request or commit and the next, with the index of each one's event."""
    made = set(calls_made(events))
    run: list[tuple[int, Edit]] = []
    for at, event in enumerate(events):
        if event.get("type") == "tool_call" or "command" in event:
            edits = _edits_made(event, at in made)
            run += [(at, edit) for edit in edits if len(edit.old) + len(edit.new) <= MAX_TEXT]
        if run and (at + 1 in commits or is_request(event)):
            yield run
            run = []
    if run:
        yield run


def _edits_made(event: Event, is_made: bool) -> list[Edit]:
    """Return the edits of a call, which worked if `is_made`, or of a result that names its command."""
    if edits := edits_of(event):
        return edits if is_made else []
    edits = [edit for command in commands_of(event) for edit in shell_edits(command)]
    worked = is_made or (event.get("type") != "tool_call" and not event.get("is_error"))
    # A command may write a file and then fail, but one that failed has hardly undone anything.
    return edits if worked else [edit for edit in edits if edit.new]


def _action(place: Place, edit: Edit, reads: list[str], own: set[str], precedes: str | None) -> Action:
    """Describe an edit. `reads` show the file as the Session saw it, and `own` are lines that it wrote."""
    before, after = fingerprints(edit.old), fingerprints(edit.new)
    read = _long_fingerprint("\n".join(reads))
    old, new = Counter(before), Counter(after)

    def is_written(line: str) -> bool:
        was_read = bool(line) and line not in own and line in read
        return new[line] > old[line] and not was_read

    written = [line if is_written(line) else GAP for line in after]
    seen = Counter(fingerprints(re.sub(_LINE_NUMBER, "", reads[-1][:MAX_TEXT]))) if reads else old
    removed = [line for line in (seen - new).elements() if line]
    return Action(place, edit.kind, _normal_path(edit.path), before, after, written, removed, precedes)


class _Reads:
    """Find what a Session had seen of a file. A line that it read and wrote back is not its own work."""

    def __init__(self, earlier: Callable[[], Sequence[Event]], events: Sequence[Event]) -> None:
        self._earlier, self._events = earlier, events

    def outputs(self, path: str, before: int) -> list[str]:
        """Return the last outputs, before an index, of calls that name the file."""
        path = _normal_path(path)
        results = [
            result
            for at, named, result in self._by_name.get(posixpath.basename(path), ())
            if at < before and (ends_with(path, named) or ends_with(named, path))
        ]
        return ["\n".join(strings(result.get("content"))) for result in results[-_READS:]]

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[int, str, Event]]]:
        """List the index, path and result of each read, by the file's name. Earlier Points' are below 0."""
        found: dict[str, list[tuple[int, str, Event]]] = defaultdict(list)
        events = [*self._earlier(), *self._events]
        for call, at in call_results(events):
            for path in _paths_read(events[at] if "command" in events[at] else events[call]):
                found[posixpath.basename(path)].append(
                    (at + len(self._events) - len(events), path, events[at])
                )
        return found


def _paths_read(call: Event) -> set[str]:
    """Return the words of a short call that edits nothing, as paths."""
    texts = list(strings(call.get("arguments") or call.get("command")))
    if sum(map(len, texts)) > _SHORT_CALL or edits_of(call) or any(map(shell_edits, commands_of(call))):
        return set()
    words = {*texts, *re.findall(r"""[^\s"';|&]+""", " ".join(texts))}
    return {word.replace("\\", "/").removeprefix("./") for word in words}


def _without_moves(edits: list[Action]) -> list[Action]:
    """Cancel each line that one edit took out and another put in, here or in another file."""
    written = Counter(line for edit in edits for line in edit.written)
    removed = Counter(line for edit in edits for line in edit.removed if len(line) >= TELLING)
    moved = {line for line, times in removed.items() if written[line] == times}
    return [
        replace(
            edit,
            written=[GAP if line in moved else line for line in edit.written],
            removed=[line for line in edit.removed if line not in moved],
        )
        for edit in edits
    ]
