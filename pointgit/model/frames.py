"""Make the frame around stored text that Point prints.

Every line carries the gutter, because runtimes cut long output at the head, the tail or the middle,
and what is left must still be known as restored text. Point's own lines have a mark directly after
the gutter and stored lines have a space there, so stored text cannot forge the frame.
"""

from __future__ import annotations

import re

from pointgit.model.dag import short

GUTTER = "╎"
JOINED = "(?:user|agent|summary|call|result|failed): "
"""Starts the text of a line on which a budget has joined stored lines, with two spaces for each break."""
EVENT_TYPE = r'"type": ?"(?:point|message|tool_call|tool_result)"'
"""JSONL has no gutter, and this is the sign that a line of output may be Point's."""

_JSON_REQUEST = rb"\bpoint(?:git)? (?:.{0,300} )?(?:resume|show|search|why)\b"
_REDIRECT = rb"""(?:>|\btee )[ \\"']{0,4}([\w./-]{3,200})"""
# Runtimes move long output to a file in a directory with one of these names.
_SIDECARS = {b"tool-results", b"tool-output"}
# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Escape whatever in a text could drive a terminal."""
    if text.isprintable():
        return text
    text = text.replace("\r\n", "\n")
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(value: object) -> str:
    return printable(str(value)).replace("\n", "\\n")


def remark(text: str) -> str:
    """Make a line of Point's own words inside a frame."""
    return f"{GUTTER}· {one_line(text)}"


def heading(point: str, text: str) -> str:
    return f"{GUTTER}━ point {short(point)} {one_line(text)}".rstrip()


def label(point: str, number: int, text: str) -> str:
    """Make the line above an event. Events are numbered from 1."""
    return f"{GUTTER}─ {point[:7]}:{number} {one_line(text)}"


def quote(text: str) -> str:
    return f"{GUTTER} " + printable(text).rstrip("\n").replace("\n", f"\n{GUTTER} ")


def json_destinations(call: bytes) -> set[bytes]:
    """Return parts of the paths that output may go to, if an encoded call runs Point for JSON."""
    start = call[:4000]
    if not ((b"--json" in start or b"jsonl" in start) and re.search(_JSON_REQUEST, start)):
        return set()
    paths = (path for path in re.findall(_REDIRECT, start) if not path.startswith(b"/dev/"))
    return {*_SIDECARS, *filter(None, (path.rpartition(b"/")[2] for path in paths))}


def may_hold_restored(event: bytes, asked: bool) -> bool:
    """Tell quickly whether an encoded event needs a close look for restored text. Few do."""
    if asked or GUTTER.encode() in event or b"u254e" in event:
        return True
    return b'\\"type\\"' in event and bool(re.search(EVENT_TYPE.replace('"', r'\\"').encode(), event))
