"""Knowing text that was printed before `point redact` took a secret out of it.

The secret is kept nowhere, so such text is known by what stands on each side of the mark that took its place.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from pointgit.model.json_strings import Token, tokens

_MARKS = r"(?:\[REDACTED:[^\]\s]{1,40}\])+"
_EDGE = "\0"
_CONTEXT = 48
_TELLING_CONTEXT = 8


class Hole(NamedTuple):
    """The text before and after a mark."""

    before: str
    after: str

    def fits(self, piece: str) -> bool:
        """Whether `piece` could be cut from the old text, with some of the secret in it."""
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


def holes_in(line: str) -> Iterator[Hole]:
    """Those of a line of stored JSON: as `flat` gives it, and as text, with a string a line."""
    whole = flat(tokens(line))
    for form in (whole, whole.replace(_EDGE, "\n")):
        for before, after in pairwise(re.split(_MARKS, form)):
            yield Hole(before[-_CONTEXT:], after[:_CONTEXT])


def flat(found: Iterable[Token]) -> str:
    """JSON with no layout, escapes or punctuation, which a formatter may have changed."""
    parts, last = [], None
    for last in found:
        parts += [_EDGE * last.starts, last.text]
    return "".join(parts) + _EDGE * bool(last and last.ends)
