"""Define what adapters give and are given, and make their events alike."""

import hashlib
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.model.events import Event

Record = dict[str, Any]
"""One JSON object as a runtime wrote it."""

Env = Mapping[str, str]

POINT_JSONL = "point-jsonl"
"""Stands for the agent of a growing log that is in Point's own format."""

SKILL = "[skill instructions]"
"""Stands for the body of a skill that came back as a tool's result."""


class Transcript(NamedTuple):
    """Name the record of one Session. A sub-agent has a `session` of its own."""

    agent: str
    session: str
    path: Path

    @property
    def is_native(self) -> bool:
        return self.agent != POINT_JSONL


class Started(NamedTuple):
    """Say when and where a Session began."""

    time: str
    transcript: Transcript
    directory: str | None
    """None if its store cannot be read, so that it may be any project's. Reading it reports why."""


class Entry(NamedTuple):
    """Pair an event with a key that no other event has and that its copies share, also in a fork."""

    key: str
    event: Event
    line: bytes | None = None
    alias: str | None = None
    """Another key under which the event may have been stored."""
    model: str = ""
    usage: dict[str, int] | None = None
    """The `input`, `cached` and `output` tokens that count towards the Point that stores this event."""


class Spent(NamedTuple):
    """Report the tokens of one model request. A repeat of the same `request` counts only for what it adds."""

    request: object
    model: str | None
    input: int = 0
    """Those that were not read from a cache."""
    cached: int = 0
    output: int = 0
    """Reasoning included."""


class Bookmark:
    """Keep how far a transcript has been read, and what was met on the way."""

    def __init__(self, cursor: dict[str, Any] | None = None) -> None:
        self.cursor = cursor or {}
        """JSON, stored unredacted. Once a read is exhausted, it says where the next one goes on."""
        self.unknown: Counter[str] = Counter()
        """The kinds of record that were left out because they are unknown or damaged."""
        self.restarted = False
        """The cursor no longer fitted, so reading began again at the top."""


class Call(NamedTuple):
    """Describe a shell command that has no result yet. `command` is empty where only the Session is known."""

    transcript: Transcript
    command: str = ""
    started: str = ""
    directory: str = ""


class Process(NamedTuple):
    """Describe this process, as far as that tells which call started it."""

    env: Env
    cwd: Path
    commands: Sequence[Sequence[str]]
    """Its arguments and then its ancestors', up to the nearest runtime."""
    traced: bool = False
    """The ancestors do lead to a runtime, so the call that started this process is among them."""


class Stamp(NamedTuple):
    """Make events that have this key and time."""

    key: str
    timestamp: str

    def part(self, name: object) -> "Stamp":
        """Return the stamp for one of several events in a record."""
        return Stamp(f"{self.key}:{name}", self.timestamp)

    def entry(self, kind: str, **fields: Any) -> Entry:
        if not isinstance(self.key, str) or not isinstance(self.timestamp, str):
            raise TypeError("the id or the time is not text")
        when = {"timestamp": self.timestamp} if self.timestamp else {}
        return Entry(self.key, {"type": kind, "id": self.key, **when, **fields})

    def text(self, kind: str, content: str, *, failed: bool = False, **fields: Any) -> Entry:
        if not isinstance(content, str):
            raise TypeError("content is not text")
        return self.entry(kind, **fields, content=content, **({"is_error": True} if failed else {}))

    def message(self, role: str, content: str) -> Entry:
        return self.text("message", content, role=role)

    def call(self, call_id: str, name: str, arguments: object) -> Entry:
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        return self.entry("tool_call", call_id=call_id, name=name, arguments=arguments)

    def result(self, call_id: str, name: str, content: str, *, failed: bool = False) -> Entry:
        return self.text("tool_result", content, failed=failed, call_id=call_id, name=name)

    def attachment(self, media_type: object) -> Entry:
        return self.text("attachment", placeholder(media_type))


def placeholder(media_type: object) -> str:
    """Return the text that stands for an image or another file."""
    return f"[{media_type or 'file'}]"


def digest(*parts: object) -> str:
    """Make a key for an event whose own id is missing, not unique, or changed by a fork."""
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogatepass")).hexdigest()[:32]


def iso(milliseconds: float) -> str:
    seconds, rest = divmod(int(milliseconds), 1000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{rest:03}Z", time.gmtime(seconds))
