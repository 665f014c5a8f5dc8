"""Define the values that pass between Point and an adapter. Plug-ins import them from here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pointgit.adapters.records import POINT_JSONL, Bookmark, Record, Transcript
from pointgit.model.events import Event

__all__ = [
    "POINT_JSONL",
    "Bookmark",
    "Call",
    "Entry",
    "Env",
    "Process",
    "Record",
    "Spent",
    "Started",
    "Transcript",
]

Env = Mapping[str, str]


class Started(NamedTuple):
    """Say when and where a Session began."""

    time: str
    transcript: Transcript
    directory: str | None
    """None if its store cannot be read, so that it may be any project's. Reading it reports why."""


class Entry(NamedTuple):
    """Hold an event with its key. No other event has that key, but a copy of it does, as in a fork."""

    key: str
    event: Event
    line: bytes | None = None
    """The bytes to store, where the event comes from a log in Point's own format."""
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
