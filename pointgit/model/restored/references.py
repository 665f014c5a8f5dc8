"""Put a reference in place of the stored text that Point printed and a transcript recorded.

Nothing is replaced unless it leads back to a Point in this repository, or is plainly Point's own frame.
In doubt the text is kept: to store it twice costs room, and to replace something else loses it.
Text and Markdown are known by the gutter on each line, and JSON by the rules in `json_output`.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pointgit.model.dag import short
from pointgit.model.restored.json_output import mark_json
from pointgit.model.restored.output import GUTTER, JOINED, JOINT, Json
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
    unescaped,
    untrimmed,
)

_ESCAPED_LINE = r'(?:╎|\\u254e)(?:[^\\"\n]|\\[^n\n])*'
_MAX_NAMED = 8
_OWN = re.compile(rf"{GUTTER}(?:·|━ point ([0-9a-f]{{12}})|─ ([0-9a-f]{{7}}):\d+)(?=[ \r\x1b]|$)")
_QUOTED = re.compile(rf"{PREFIX}{GUTTER}(?: (.*)|\r?$)")
_PADDING = re.compile(rf"({PREFIX})(?:```)?")
_OPENING = f"{GUTTER}· What follows is a record of past Sessions."
_REMARKS = "a record of past Sessions", "End of the record.", "There is more. For the next page"
_FIELD_NAME = r"(?m)^(\w*):[ \n]"
_SAMPLED_LINES, _SAMPLED_LENGTH = 3, 80


def without_restored(value: Any, history: StoredText, json: Json) -> Any:
    """Replace each span of restored text, in all the strings of a JSON value, with a reference."""
    if isinstance(value, str):
        return _replace(value, history, json)
    if isinstance(value, list):
        return [without_restored(item, history, json) for item in value]
    if isinstance(value, dict):
        return {key: without_restored(item, history, json) for key, item in value.items()}
    return value


def _replace(text: str, history: StoredText, json: Json) -> str:
    if "\\n" + GUTTER in text or "\\n\\u254e" in text:
        text = _replace_escaped(text, history)
    has_json = json == "asked" or (json == "possible" and ("}" in text or '{"' in text))
    if GUTTER not in text and not has_json:
        return text
    lines = _mark_frames(text, history)
    if has_json:
        lines = mark_json(lines, history, asked=json == "asked")
    if not any(line.restored for line in lines):
        return text
    parts = []
    for restored, run in groupby(lines, key=lambda line: line.restored):
        span = list(run)
        parts += [_reference(span)] if restored else [line.text for line in span]
    return "\n".join(parts)


def _replace_escaped(text: str, history: StoredText) -> str:
    """Replace output that is inside a JSON string, as when a script prints a command's result."""

    def replace(found: re.Match[str]) -> str:
        plain = unescaped(found[0])
        replaced = _replace(plain, history, "never") if "\n" in plain else plain
        return found[0] if replaced == plain else replaced.replace("\n", "\\n")

    # A line that starts with the gutter is no JSON, and its backslashes are stored text.
    run = rf"(?m)^{PREFIX}{GUTTER}.*|({_ESCAPED_LINE}(?:(?:\\n|```|## )+{_ESCAPED_LINE})*)"
    return re.sub(run, lambda found: replace(found) if found[1] else found[0], text)


def _reference(span: list[Line]) -> str:
    # The lines of a frame share one tuple, which may be long.
    groups = {id(line.points): line.points for line in span}.values()
    points = [short(point) for point in dict.fromkeys(point for group in groups for point in group)]
    if not points:
        return "[restored from Points]"
    if len(points) > _MAX_NAMED:
        points[2 : 2 - _MAX_NAMED] = [f"{len(points) - _MAX_NAMED} more"]
    return f"[restored from Point{'s' * (len(points) > 1)} {', '.join(points)}]"


def _mark_frames(text: str, history: StoredText) -> list[Line]:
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
    return [line for q in quotes for line in (re.split(JOINT, q) if re.match(JOINED, q) else [q])]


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
