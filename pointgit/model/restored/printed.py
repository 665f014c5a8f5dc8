"""Take apart command output that may have been numbered, cut or formatted, to compare it with stored text.

Output from before a `point redact` no longer matches. It is recognised by the text on each side of the mark
that took the secret's place.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

# The closing quote is optional, or each unclosed one would cost a scan to the end.
_STRING = r'"([^"\\]*(?:\\.[^"\\]*)*)("?)'
_TOKEN = rf"{_STRING}(\s*:)?|(?<=[:,\[])\s*(-?\d[\d.]*|true|false|null)"
# With a quote for each string. It may start with the end of a word such as `false`.
_SKELETON = r'(?:[a-z]{1,4}(?=[,\]}]))?(?:"(?=\s*(?:[,:\]}]|$))|[\s\d,:\[\]{}.eE+-]|true|false|null)*'
_ESCAPES = r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+'


class Token(NamedTuple):
    text: str
    kind: Literal["key", "string", "other"] = "string"
    starts: bool = True
    """False if its start was cut off."""
    ends: bool = True
    """False if its end was."""


def tokens(line: str, inside: bool = False) -> Iterator[Token]:
    """Give the keys and scalar values of JSON that may be cut. `inside` says that it starts in a string."""
    for found in re.finditer(_TOKEN, _reopened(line) if inside else line):
        if found[4]:
            yield Token(found[4], "other")
        else:
            starts = not inside or found.start() > 0
            yield Token(unescaped(found[1]), "key" if found[3] else "string", starts, bool(found[2]))


def could_be_json(line: str, inside: bool) -> bool:
    """Tell whether nothing but JSON stands between its strings."""
    return bool(re.fullmatch(_SKELETON, re.sub(_STRING, '"', _reopened(line) if inside else line)))


def _reopened(line: str) -> str:
    """Put back the opening quote, and the backslash of a quote that cannot be closing the string."""
    return ('"\\' if re.match(r'"[^\s:,\]}]', line) else '"') + line


def unescaped(text: str) -> str:
    """Decode JSON escapes, and leave any that was cut as it is."""
    return re.sub(_ESCAPES, lambda found: json.loads(f'"{found[0]}"'), text)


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


class StoredText(Protocol):
    """Find the id of a Point by its text. Those in `near` are tried first, then the newest."""

    def named(self, prefix: str) -> str | None:
        """Find the Point that starts with `prefix`, or the one that has replaced it."""

    def with_event(self, line: bytes, near: Sequence[str], far: bool) -> str | None:
        """Find a Point that has this line as an event. `far` says to look a long way back."""

    def holding(self, pieces: Sequence[bytes], near: Sequence[str]) -> str | None:
        """Find a Point whose bytes include any of `pieces`. Each stored line is between two line ends."""

    def redacted(self, pieces: Iterable[str]) -> str | None:
        """Find a redacted Point whose old text one of `pieces` could be cut from."""


class Line(NamedTuple):
    text: str
    restored: bool = False
    points: tuple[str, ...] = ()

    def held_by(self, *points: str | None) -> "Line":
        """Mark the line as restored, if any of `points` was found."""
        found = tuple(filter(None, points))
        return Line(self.text, True, found) if found else self


def is_cut_notice(line: Line) -> bool:
    notice = r"(?i)truncated|omitted|saved to|^(?:\.\.\.|…)\s*$"
    return not line.restored and len(line.text) < 300 and bool(re.search(notice, line.text))


def untrimmed(string: Token) -> Iterator[Token]:
    """Split a string at the cuts that Point made when it printed it."""
    parts = re.split(_TRIM, string.text)
    for number, part in enumerate(parts, 1):
        if part:
            starts, ends = string.starts and number == 1, string.ends and number == len(parts)
            yield Token(part, string.kind, starts, ends)


def stored_forms(string: Token) -> list[bytes]:
    """Encode a string as JSON may hold it, with a quote at each end that was not cut."""
    start, end = int(not string.starts), None if string.ends else -1
    forms = {json.dumps(string.text, ensure_ascii=ascii)[start:end] for ascii in (False, True)}
    return list(map(as_bytes, forms))


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


_MARKS = r"(?:\[REDACTED:[^\]\s]{1,40}\])+"
_EDGE = "\0"
_CONTEXT = 48
_TELLING_CONTEXT = 8


class Surroundings(NamedTuple):
    """Hold the text before and after a removed secret."""

    before: str
    after: str

    def fits(self, piece: str) -> bool:
        """Tell whether `piece` could be cut from the old text, with some of the secret in it."""
        head = self.before
        if head not in piece:
            while not piece.startswith(head):
                head = head[1:]
        rest = piece[piece.find(head) + len(head) :]
        tail, end = self.after, rest.find(self.after, 1)
        if end < 0:
            while not rest.endswith(tail):
                tail = tail[:-1]
            end = len(rest) - len(tail)
        secret = rest[:end]
        if not secret or _EDGE in secret:
            return False
        if len(head) + len(tail) >= _TELLING_CONTEXT:
            return True
        # With so little around it, it must end a JSON string, or be a whole line or the last word of one.
        is_line = tail.endswith("\n") and (head.startswith("\n") or len(secret.split()) == 1)
        return (is_line or tail.endswith(_EDGE)) and piece == head + secret + tail


def surroundings_in(line: str) -> Iterator[Surroundings]:
    """Give the surroundings of each mark in a stored line: as `flat` lays them out, and a string a line."""
    whole = flat(tokens(line))
    for form in (whole, whole.replace(_EDGE, "\n")):
        for before, after in pairwise(re.split(_MARKS, form)):
            yield Surroundings(before[-_CONTEXT:], after[:_CONTEXT])


def flat(found: Iterable[Token]) -> str:
    """Join tokens with no layout, escapes or punctuation, which a formatter may have changed."""
    parts, last = [], None
    for last in found:
        parts += [_EDGE * last.starts, last.text]
    return "".join(parts) + _EDGE * bool(last and last.ends)
