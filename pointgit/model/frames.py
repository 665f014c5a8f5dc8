"""The frame around stored text that Point prints.

Every line carries the gutter, because runtimes cut long output at the head, the tail or the middle,
and what is left must still be known as restored text. Point's own lines have a mark directly after
the gutter and stored lines have a space there, so stored text cannot forge the frame.
"""

from __future__ import annotations

import re

from pointgit.model.point import short

GUTTER = "╎"

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Text that cannot drive a terminal: anything that could is shown as its escape."""
    text = text.replace("\r\n", "\n")
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(value: object) -> str:
    return printable(str(value)).replace("\n", "\\n")


def remark(text: str) -> str:
    """Point's own words inside a frame."""
    return f"{GUTTER}· {one_line(text)}"


def heading(point: str, text: str) -> str:
    return f"{GUTTER}━ point {short(point)} {one_line(text)}".rstrip()


def label(point: str, number: int, text: str) -> str:
    """The line above an event. Events are numbered from 1."""
    return f"{GUTTER}─ {point[:7]}:{number} {one_line(text)}"


def quote(text: str) -> str:
    return f"{GUTTER} " + printable(text).rstrip("\n").replace("\n", f"\n{GUTTER} ")
