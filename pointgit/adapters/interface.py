"""What an adapter gives, and what it is given."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pointgit.model.events import Event

Record = dict[str, Any]
"""One JSON object as a runtime wrote it."""

POINT_JSONL = "point-jsonl"
"""Stands for the agent of a growing log that is in Point's own format."""


class Transcript(NamedTuple):
    """The record of one Session. A sub-agent has a `session` of its own."""

    agent: str
    session: str
    path: Path

    @property
    def is_native(self) -> bool:
        return self.agent != POINT_JSONL


class Entry(NamedTuple):
    """An event, with a key that no other event has and that its copies share, also in a fork."""

    key: str
    event: Event
    line: bytes | None = None
    alias: str | None = None


class Bookmark:
    """How far a transcript has been read, and what was met on the way."""

    def __init__(self, cursor: dict[str, Any] | None = None) -> None:
        self.cursor = cursor or {}
        """JSON. Once a read is exhausted, it says where the next one goes on."""
        self.unknown: Counter[str] = Counter()
        """The kinds of record that were left out because they are unknown or damaged."""
        self.restarted = False
        """The cursor no longer fitted, so reading began again at the top."""


class Call(NamedTuple):
    """A shell command that has no result yet. `command` is empty where only the Session is known."""

    transcript: Transcript
    command: str = ""
    started: str = ""
    directory: str = ""


class Process(NamedTuple):
    """This process, as far as that tells which call started it."""

    env: Mapping[str, str]
    cwd: Path
    commands: Sequence[Sequence[str]]
    """Its arguments and then its ancestors', up to the nearest runtime."""
    traced: bool = False
    """The ancestors do lead to a runtime, so the call that started this process is among them."""


class Adapter(Protocol):
    """A module that knows one runtime."""

    def read(self, transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
        """The visible events after the bookmark, in order. It may repeat one, but misses none."""

    def running(self, process: Process, settle: bool) -> Call:
        """The call that started this process. With `settle`, wait until it has been written."""

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        """The transcript at `path`, if only this runtime would have written `record` into it."""

    def past(self, env: Mapping[str, str], directories: Sequence[Path]) -> Iterator[tuple[str, Transcript]]:
        """The Sessions started in or below these directories, each with the time of its start.

        One that cannot be opened is given too, so that reading it reports the cause.
        """
