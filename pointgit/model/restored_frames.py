"""Knowing Point's text and Markdown again, by the gutter on each line."""

from __future__ import annotations

import heapq
import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from pointgit.model.frames import GUTTER
from pointgit.model.printed import CUT_IN_LINE, PREFIX, History, Line, as_bytes, is_cut_notice

# This module is imported only once an event looks restored.
_OWN = re.compile(rf"{GUTTER}(?:·|━ point ([0-9a-f]{{12}})|─ ([0-9a-f]{{7}}):\d+)(?= |$|\x1b)")
_QUOTED = re.compile(rf"{PREFIX}{GUTTER}(?: (.*)|$)")
_PADDING = re.compile(rf"({PREFIX})(?:```)?")
_OPENING = f"{GUTTER}· What follows is a record of past Sessions."
_REMARKS = "a record of past Sessions", "End of the record.", "There is more. For the next page"

# Shorter text is too likely to be somewhere in the history by chance.
_TELLING_LENGTH = 16
_SAMPLED_LINES, _SAMPLED_LENGTH = 3, 80


def mark_frames(text: str, history: History) -> list[Line]:
    """Every line of `text`, with those of a frame marked."""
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
    """Markdown has fences and blank lines in a frame. A bare number is one only if the frame is numbered."""
    prefixed = False
    for row in rows:
        if _QUOTED.match(row) or _OWN.search(row):
            prefixed = bool(re.sub(r"\x1b\[\d+m", "", row.partition(GUTTER)[0]).strip("# "))
            yield True
        else:
            padding = _PADDING.fullmatch(row.rstrip())
            yield bool(padding and (prefixed or not padding[1]))


def _extent(block: list[str]) -> tuple[int, int]:
    """From the first gutter to the last, with the fences around them."""
    marked = [index for index, row in enumerate(block) if GUTTER in row]
    if not marked:
        return 0, 0
    start, end = marked[0], marked[-1] + 1
    return start - (start > 0 and "```" in block[start - 1]), end + (end < len(block) and "```" in block[end])


def _frame(block: list[str], history: History) -> Iterator[Line]:
    """Nothing if the block is another repository's frame, an example, or no frame at all."""
    quoted = [_QUOTED.match(row) for row in block]
    own = [None if match else _OWN.search(row) for row, match in zip(block, quoted, strict=True)]
    if ids := dict.fromkeys(found[1] or found[2] for found in own if found and found.lastindex):
        points = tuple(filter(None, map(history.named, ids)))
        is_ours = bool(points)
    else:
        points = _holders([match[1] or "" for match in quoted if match], history)
        remarks = [found.string[found.end() :] for found in own if found]
        is_ours = any(words in each for each in remarks for words in _REMARKS) if remarks else bool(points)
    for row, found in zip(block, own, strict=True) if is_ours else ():
        before = row[: found.start()] if found else ""
        if not re.fullmatch(PREFIX, before):
            yield Line(before)  # output that had no line end of its own
        yield Line(row, True, points)


def _holders(quotes: list[str], history: History) -> tuple[str, ...]:
    """Where quoted lines that have lost their label come from, if each of the longest is stored."""
    points: list[str] = []
    for quote in heapq.nlargest(_SAMPLED_LINES, quotes, key=len):
        # The start may be the name of a field, which is stored in another form.
        end = quote.rstrip("\r")[-_SAMPLED_LENGTH:]
        if len(end.strip()) >= _TELLING_LENGTH:
            if not (point := history.holding(_stored_forms(end), points)):
                return ()
            points.append(point)
    return tuple(points)


def _mark_cut_line(lines: list[Line], frame: Sequence[Line], history: History) -> None:
    """A frame without its opening may have been cut in mid-line, which leaves that line's end bare."""
    if not lines or not frame[0].restored or any(_OPENING in line.text for line in frame[:2]):
        return
    bare = lines[-1].text.removeprefix("Output: ").rstrip("\r")
    if len(bare.strip()) >= _TELLING_LENGTH and not is_cut_notice(lines[-1]):
        lines[-1] = lines[-1].held_by(history.holding(_stored_forms(bare), frame[0].points))


def _stored_forms(text: str) -> list[bytes]:
    """As it would be in a Point's message, and in a JSON string."""
    forms = text, *(json.dumps(text, ensure_ascii=ascii)[1:-1] for ascii in (False, True))
    return list(map(as_bytes, dict.fromkeys(forms)))
