"""Cut a Session's events into Points: at turns, at commits, at a resume and at the limit of size."""

import json
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple, overload

from pointgit.model.events import MAX_SEGMENT_BYTES, Event, as_spoken

_TITLE_WIDTH = 72
_ENOUGH_BYTES = 100_000  # about what a Session adds between two commits
_PAUSE_SECONDS = 3600
_TOKEN_KINDS = ("input", "cached", "output")


class Line(NamedTuple):
    data: bytes
    """One valid event, without a line end."""
    keys: tuple[str, ...] = ()
    """What the Session's ledger will know the event by. Empty where the caller tracks the boundary."""
    redactions: int = 0


class Piece:
    """Hold one Point's part of a segment. As a list, short lines would take ten times the memory."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.events = 0
        self.redactions = 0

    def append(self, line: Line) -> None:
        self.content += line.data
        self.content += b"\n"
        self.events += 1
        self.redactions += line.redactions

    @property
    def id_range(self) -> list[str | None]:
        """Return the `id` of the first and the last event, or None where one has no short id."""
        ends = (0, len(self.content) - 1) if self.content else ()
        ids = [self._event_at(offset)[0].get("id") for offset in ends]
        return [str(id) if isinstance(id, (str, int)) and len(str(id)) <= 200 else None for id in ids]

    @property
    def first_words(self) -> str | None:
        """Return the start of the first thing that the user said, or else of a task or an answer."""
        words, place = self._first("user")
        commanded = self._first("command", before=place)[0]
        return commanded or words or self._first("task")[0] or self._first("assistant")[0]

    def _first(self, kind: str, before: int | None = None) -> tuple[str | None, int | None]:
        """Return the start of the first words in an event of this role or type, and their offset."""
        end = 0
        while (found := self.content.find(f'"{kind}"'.encode(), end, before)) >= 0:
            event, end = self._event_at(found)
            speaks = event.get("role", event["type"]) == kind and as_spoken(event)["type"] != "command"
            if speaks and (words := title_from(text_of(event))):
                return words, found
        return None, None

    def _event_at(self, offset: int) -> tuple[Event, int]:
        """Return the event on the line that holds `offset`, and where that line ends."""
        start, end = self.content.rfind(b"\n", 0, offset) + 1, self.content.index(b"\n", offset)
        return json.loads(self.content[start:end]), end


@overload
def batches(lines: Iterable[Line], limit: int = ...) -> Iterator[list[Line]]: ...
@overload
def batches(lines: Iterable[Line], *, into: type[Piece]) -> Iterator[Piece]: ...
def batches(
    lines: Iterable[Line], limit: int = MAX_SEGMENT_BYTES, *, into: type[Piece | list[Line]] = list
) -> Iterator[Piece | list[Line]]:
    """Group lines in batches of at most `limit` bytes, unless one line alone is longer."""
    batch, size = into(), 0
    for line in lines:
        if size and size + len(line.data) + 1 > limit:
            yield batch
            batch, size = into(), 0
        batch.append(line)
        size += len(line.data) + 1
    if size:
        yield batch


def suggested_title(lines: Iterable[Line]) -> str:
    piece = next(batches(lines, into=Piece), Piece())
    return piece.first_words or counting_title(piece.events)


def title_from(text: str) -> str:
    """Return the start of a text, on one line."""
    words = " ".join(text[:1000].split())
    return words if len(words) <= _TITLE_WIDTH else words[: _TITLE_WIDTH - 1].rstrip() + "…"


def counting_title(events: int) -> str:
    return f"{events} event{'s' * (events != 1)}"


def joined(lines: Iterable[Line]) -> bytes:
    return b"\n".join([*(line.data for line in lines), b""])


def text_of(event: Event) -> str:
    """Return an event's `content` as text, whether it is a string, a list of blocks or any other value."""
    content = event.get("content")
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    return "\n".join(map(_block_text, blocks))


def _block_text(block: object) -> str:
    if isinstance(block, dict) and block.keys() <= {"type", "text"} and "text" in block:
        block = block["text"]
    return block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)


class Run(NamedTuple):
    """Describe consecutive events that go into one Point."""

    events: int
    size: int = 0
    began: int | None = None
    ended: int | None = None
    """The times of its first and last events, where they say."""
    models: Sequence[str] = ()
    usage: Mapping[str, int] = {}
    starts_turn: bool = False
    last_key: str | None = None
    commit: str | None = None


class Cutter:
    """Gather events into runs. With `cuts`, a run ends with each turn and after each of those keys."""

    def __init__(self, cuts: Container[str] | None) -> None:
        self._cuts = cuts
        self._runs: list[Run] = []
        self._previous: Event | None = None
        self._key: str | None = None
        self._began: object = None
        self._ended: object = None
        self._start(starts_turn=True)

    def add(self, key: str, event: Event, size: int, model: str, usage: Mapping[str, int] | None) -> None:
        if self._cuts is not None and self._previous is not None:
            is_turn = starts_turn(event, self._previous)
            if is_turn or self._key in self._cuts:
                self.finish()
                self._start(is_turn)
        self._previous, self._key = event, key
        self._events += 1
        self._size += size
        if when := event.get("timestamp"):
            self._began, self._ended = self._began or when, when
        if model:
            self._models[model] = None
        if usage:
            self._usage.update(usage)

    def finish(self) -> list[Run]:
        """End the open run, and return all the runs."""
        if self._events:
            began, ended, models = seconds(self._began), seconds(self._ended), list(self._models)
            run = Run(
                self._events, self._size, began, ended, models, self._usage, self._starts_turn, self._key
            )
            self._runs.append(run)
        return self._runs

    def _start(self, starts_turn: bool) -> None:
        self._starts_turn = starts_turn
        self._events = self._size = 0
        self._began = self._ended = None
        self._models: dict[str, None] = {}
        self._usage: Counter[str] = Counter()


def starts_turn(event: Event, previous: Event | None) -> bool:
    """Tell whether an event opens a turn. What the person sends in a row opens one turn together."""
    return _is_input(event) and not (previous and _is_input(previous))


def turn_start(events: Sequence[Event], running: bool = False) -> int:
    """Return the index at which the turn in progress starts, or the length if no turn is in progress.

    `running` says that the runtime started this command. Its call may not be written yet, so a last turn
    that looks finished counts as in progress, unless it has made calls of its own.
    """
    starts = (at for at in reversed(range(1, len(events))) if starts_turn(events[at], events[at - 1]))
    start = next(starts, 0)
    answered = not events or (events[-1].get("type") == "message" and events[-1].get("role") == "assistant")
    has_calls = any(event["type"] in ("tool_call", "tool_result") for event in events[start:])
    return len(events) if answered and (has_calls or not running) else start


def merged(runs: Sequence[Run]) -> Run:
    """Join consecutive runs into one."""
    if not runs:
        return Run(0)
    usage: Counter[str] = Counter()
    for run in runs:
        usage.update(run.usage)
    return runs[0]._replace(
        events=sum(run.events for run in runs),
        size=sum(run.size for run in runs),
        began=next((run.began for run in runs if run.began), None),
        ended=next((run.ended for run in reversed(runs) if run.ended), None),
        models=list(dict.fromkeys(model for run in runs for model in run.models)),
        usage=usage,
    )


def with_commits(runs: Sequence[Run], commits: Iterable[tuple[str, str]]) -> list[Run]:
    """Give each commit the run that ends at its key. A turn's last commit takes the rest of the turn too.

    A commit gets an empty run if its key is behind the boundary, or if its call made another before it.
    """
    by_key: dict[str | None, list[str]] = {}
    for key, commit in commits:
        by_key.setdefault(key, []).append(commit)
    ends = {run.last_key for run in runs}
    found = [Run(0, commit=commit) for key, made in by_key.items() if key not in ends for commit in made]
    for run in runs:
        if made := by_key.get(run.last_key):
            found += [run._replace(commit=made[0]), *(Run(0, commit=commit) for commit in made[1:])]
        elif run.starts_turn:
            found.append(run)
        else:
            found[-1] = merged([found[-1], run])
    return found


def gathered(turns: Iterable[Run]) -> list[Run]:
    """Join past turns into runs of a size that suits one Point. A long pause also starts a new one."""
    groups: list[list[Run]] = []
    size, latest = 0, None
    for turn in turns:
        paused = turn.began and latest and turn.began - latest > _PAUSE_SECONDS
        if not groups or size >= _ENOUGH_BYTES or paused:
            groups.append([])
            size = 0
        groups[-1].append(turn)
        size, latest = size + turn.size, turn.ended or latest
    return list(map(merged, groups))


def totals(sources: Iterable[Mapping[str, Any]]) -> tuple[list[str], dict[str, int]]:
    """List the `models` of these sources and add up their `usage`. A fetched one may have any shape."""
    models: dict[str, None] = {}
    usage: Counter[str] = Counter()
    for source in sources:
        if isinstance(names := source.get("models"), list):
            models |= dict.fromkeys(map(str, names))
        if isinstance(used := source.get("usage"), dict):
            usage.update({kind: used[kind] for kind in _TOKEN_KINDS if type(used.get(kind)) is int})
    return list(models), dict(usage)


def parse_time(value: object) -> float | None:
    """Convert an ISO date and time to seconds since 1970, if it is a valid one. With no zone it is in UTC."""
    if not isinstance(value, str) or ":" not in value:
        return None
    # Python 3.10 reads neither `Z` nor a fraction of any length.
    whole, _, rest = value.replace("Z", "+00:00").partition(".")
    zone = rest.lstrip("0123456789")
    try:
        time = datetime.fromisoformat(whole + zone)
    except ValueError:
        return None
    fraction = float(f"0.{rest.removesuffix(zone)}")
    return (time if time.tzinfo else time.replace(tzinfo=timezone.utc)).timestamp() + fraction


def event_time(event: Event) -> float | None:
    return parse_time(event.get("timestamp"))


def seconds(timestamp: object) -> int | None:
    """Convert an event's time to a date that Git can store: whole seconds, after the start of 1970."""
    found = int(parse_time(timestamp) or 0)
    return found if found > 0 else None


def _is_input(event: Event) -> bool:
    """Tell whether the event was given to the agent, and not made by it."""
    return event.get("role") == "user" or event["type"] in ("command", "task", "shell_command", "attachment")
