"""Lines of a command's output, as tools and runtimes pass them on, and the history to look them up in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

_WORD, _ABSOLUTE, _WITH_EXTENSION = r"[^\s╎{:]{1,300}", r"/[^\n╎{:]{1,300}", r"[^\n╎{:]{1,300}\.\w{1,8}"
_FILE_NAME = rf"(?:{_WORD}|{_ABSOLUTE}|{_WITH_EXTENSION})[:-](?=\d{{1,12}}[:-]|[╎{{])"
_COLOUR = r"\x1b\[\d{1,3}m"

PREFIX = rf"(?:{_COLOUR}|Output: |{_FILE_NAME})?[\s\d:|→>#+-]{{0,24}}(?:{_COLOUR})?"
"""What tools put before a line: numbers, grep's file names, quoting, Markdown's heading, colour.

Every repeat in it is bounded, so that a line costs the same however long it is.
"""
CUT_IN_LINE = r"…\d+ \w+ truncated…|\.\.\. ?[(\[][\w ]{0,20}truncated[\w ]{0,20}[)\]]"


class History(Protocol):
    """Each answer is a Point's id. Those in `near` are tried first, then the newest."""

    def named(self, prefix: str) -> str | None:
        """The Point that starts with `prefix`, or the one that has replaced it."""

    def with_event(self, line: bytes, near: Sequence[str], far: bool) -> str | None:
        """A Point that has this whole line for an event. `far` is whether to look a long way back."""

    def holding(self, pieces: Sequence[bytes], near: Sequence[str]) -> str | None:
        """A Point whose bytes include any of `pieces`. Each stored line is between two line ends."""


class Line(NamedTuple):
    text: str
    restored: bool = False
    points: tuple[str, ...] = ()

    def held_by(self, *points: str | None) -> Line:
        """The line, marked as restored if any of `points` was found."""
        found = tuple(filter(None, points))
        return Line(self.text, True, found) if found else self


def is_cut_notice(line: Line) -> bool:
    notice = r"(?i)truncated|omitted|saved to|^(?:\.\.\.|…)\s*$"
    return not line.restored and len(line.text) < 300 and bool(re.search(notice, line.text))


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
