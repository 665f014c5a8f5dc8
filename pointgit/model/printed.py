"""Lines of a command's output, as tools and runtimes pass them on, and the history to look them up in."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from pointgit.model.json_strings import Token

_WORD, _ABSOLUTE, _WITH_EXTENSION = r"[^\s╎{:]{1,300}", r"/[^\n╎{:]{1,300}", r"[^\n╎{:]{1,300}\.\w{1,8}"
_FILE_NAME = rf"(?:{_WORD}|{_ABSOLUTE}|{_WITH_EXTENSION})[:-](?=\d{{1,12}}[:-]|[╎{{])"
_COLOUR = r"\x1b\[\d{1,3}m"

PREFIX = rf"(?:{_COLOUR}|Output: |{_FILE_NAME})?[\s\d:|→>#+-]{{0,24}}(?:{_COLOUR})?"
"""What tools put before a line: numbers, grep's file names, quoting, Markdown's heading, colour.

Every repeat in it is bounded, so that a line costs the same however long it is.
"""
CUT_IN_LINE = r"…\d+ \w+ truncated…|\.\.\. ?[(\[][\w ]{0,20}truncated[\w ]{0,20}[)\]]"
TELLING_LENGTH = 16
"""Shorter text is too likely to be somewhere in the history by chance."""

# Where a budget shortened a text, or a search cut out a snippet.
_TRIM = r" ?\[…\] ?|…"


class History(Protocol):
    """Each answer is a Point's id. Those in `near` are tried first, then the newest."""

    def named(self, prefix: str) -> str | None:
        """The Point that starts with `prefix`, or the one that has replaced it."""

    def with_event(self, line: bytes, near: Sequence[str], far: bool) -> str | None:
        """A Point that has this whole line for an event. `far` is whether to look a long way back."""

    def holding(self, pieces: Sequence[bytes], near: Sequence[str]) -> str | None:
        """A Point whose bytes include any of `pieces`. Each stored line is between two line ends."""

    def redacted(self, pieces: Iterable[str]) -> str | None:
        """A Point with a hole that one of `pieces` fits. They are not read if no Point has lost a secret."""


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


def untrimmed(string: Token) -> Iterator[Token]:
    """The parts of a string between the cuts that Point made when it printed it."""
    parts = re.split(_TRIM, string.text)
    for number, part in enumerate(parts, 1):
        if part:
            starts, ends = string.starts and number == 1, string.ends and number == len(parts)
            yield Token(part, string.kind, starts, ends)


def stored_forms(string: Token) -> list[bytes]:
    """As it may be written in JSON, with a quote at each end that was not cut."""
    start, end = int(not string.starts), None if string.ends else -1
    forms = {json.dumps(string.text, ensure_ascii=ascii)[start:end] for ascii in (False, True)}
    return list(map(as_bytes, forms))


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
