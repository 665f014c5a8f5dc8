"""Recognise Point's text and Markdown output, by the gutter on each line."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pointgit.model.frames import GUTTER, JOINED
from pointgit.model.restored.printed import (
    CUT_IN_LINE,
    PREFIX,
    TELLING_LENGTH,
    Line,
    StoredText,
    Token,
    flat,
    is_cut_notice,
    stored_forms,
    tokens,
    untrimmed,
)

# This module is imported only once an event looks restored.
_OWN = re.compile(rf"{GUTTER}(?:·|━ point ([0-9a-f]{{12}})|─ ([0-9a-f]{{7}}):\d+)(?=[ \r\x1b]|$)")
_QUOTED = re.compile(rf"{PREFIX}{GUTTER}(?: (.*)|\r?$)")
_PADDING = re.compile(rf"({PREFIX})(?:```)?")
_OPENING = f"{GUTTER}· What follows is a record of past Sessions."
_REMARKS = "a record of past Sessions", "End of the record.", "There is more. For the next page"
_FIELD_NAME = r"(?m)^(\w*):[ \n]"

_SAMPLED_LINES, _SAMPLED_LENGTH = 3, 80


def mark_frames(text: str, history: StoredText) -> list[Line]:
    """Split `text` into lines, and mark those that Point printed."""
    if GUTTER not in text:
        return list(map(Line, text.split("\n")))
    # A runtime may cut in mid-line, and what follows its notice is then not ours.
    rows = re.sub(rf"(?m)^({GUTTER}.*?)({CUT_IN_LINE})", r"\1\n\2\n", text).split("\n")
    lines: list[Line] = []
    for framed, run in groupby(zip(rows, _could_be_framed(rows), strict=True), key=lambda pair: pair[1]):
        block = [row for row, _ in run]
        start, end = _extent(block) if framed else (0, 0)
        lines += map(Line, block[:start])
        if frame := list(_frame(block[start:end], history)):
            _mark_cut_line(lines, frame, history)
        lines += frame or map(Line, block[start:end])
        lines += map(Line, block[end:])
    return lines


def _could_be_framed(rows: list[str]) -> Iterator[bool]:
    """Tell of each row whether it may be part of Point's output, fences and line numbers included."""
    prefixed = False
    for row in rows:
        if _QUOTED.match(row) or _OWN.search(row):
            prefixed = bool(re.sub(r"\x1b\[\d+m", "", row.partition(GUTTER)[0]).strip("# "))
            yield True
        else:
            padding = _PADDING.fullmatch(row.rstrip())
            yield bool(padding and (prefixed or not padding[1]))


def _extent(block: list[str]) -> tuple[int, int]:
    """Find the rows from the first gutter to the last, with the fences around them."""
    marked = [index for index, row in enumerate(block) if GUTTER in row]
    if not marked:
        return 0, 0
    start, end = marked[0], marked[-1] + 1
    return start - (start > 0 and "```" in block[start - 1]), end + (end < len(block) and "```" in block[end])


def _frame(block: list[str], history: StoredText) -> Iterator[Line]:
    """Mark a block's lines, or give nothing if this repository's Points did not print it."""
    own = [None if _QUOTED.match(row) else _OWN.search(row) for row in block]
    points = _sources(list(filter(None, own)), _quotes(block), history)
    if points is None:
        return
    for row, found in zip(block, own, strict=True):
        before = row[: found.start()] if found else ""
        if not re.fullmatch(PREFIX, before):
            yield Line(before)  # output that had no line end of its own
        yield Line(row, True, points)


def _sources(own: list[re.Match[str]], quotes: list[str], history: StoredText) -> tuple[str, ...] | None:
    """Return the Points that a block quotes: none if only Point's own words show, None if it is foreign."""
    if ids := dict.fromkeys(found[1] or found[2] for found in own if found.lastindex):
        return tuple(filter(None, map(history.named, ids))) or None
    remarks = [found.string[found.end() :] for found in own]
    is_signed = any(words in remark for remark in remarks for words in _REMARKS)
    if (is_signed or not remarks) and (points := _holders(quotes, history)):
        return points
    if point := history.redacted(_pieces(quotes)):
        return (point,)
    return () if is_signed else None


def _quotes(rows: Iterable[str]) -> list[str]:
    quotes = ((found[1] or "").rstrip("\r") for found in map(_QUOTED.match, rows) if found)
    return [line for quote in quotes for line in (quote.split("  ") if re.match(JOINED, quote) else [quote])]


def _holders(quotes: list[str], history: StoredText) -> tuple[str, ...]:
    """Find the Points of quoted lines that have lost their label, if each of the longest is stored."""
    points: list[str] = []
    for quote in heapq.nlargest(_SAMPLED_LINES, quotes, key=len):
        if forms := _telling_forms(re.sub(_FIELD_NAME, "", quote)[-_SAMPLED_LENGTH:]):
            if not (point := history.holding(forms, points)):
                return ()
            points.append(point)
    return tuple(points)


def _pieces(quotes: list[str]) -> Iterator[str]:
    """Give the quotes joined, for a secret that spans lines, and singly, since grep leaves gaps."""
    for text in dict.fromkeys(["\n".join(quotes), *quotes] if quotes else ()):
        yield from _flat_forms(f"\n{text}\n")


def _flat_forms(text: str) -> Iterator[str]:
    """Rewrite printed text into the layouts in which the surroundings of a removed secret are kept."""
    yield from dict.fromkeys((text, re.sub(_FIELD_NAME, r"\1\n", text)))
    if '"' in text:
        yield from (flat(tokens(text.strip(), inside)) for inside in (False, True))


def _mark_cut_line(lines: list[Line], frame: Sequence[Line], history: StoredText) -> None:
    """Mark the line before a frame, if it is the end of a quoted line whose gutter was cut off."""
    if not lines or not frame[0].restored or any(_OPENING in line.text for line in frame[:2]):
        return
    if lines[-1].restored or is_cut_notice(lines[-1]):
        return
    bare = lines[-1].text.removeprefix("Output: ").rstrip("\r")
    following = _quotes([frame[0].text])
    # Another command may print a line that is stored too, but not just before the frame's first.
    forms = _telling_forms(bare) and _telling_forms(
        "\n".join([bare, *following])[: len(bare) + TELLING_LENGTH]
    )
    point = history.holding(forms, frame[0].points) if forms else None
    with_next = "\n".join([bare.lstrip(), *following, ""])
    lines[-1] = lines[-1].held_by(point or history.redacted(_flat_forms(with_next)))


def _telling_forms(text: str) -> list[bytes]:
    """Return what to search the history for, if the text has a long enough untrimmed part."""
    parts = untrimmed(Token(text, starts=False, ends=False))
    longest = max(parts, key=lambda part: len(part.text), default=None)
    return stored_forms(longest) if longest and len(longest.text.strip()) >= TELLING_LENGTH else []
