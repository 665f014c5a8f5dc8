"""Finding the stored text that Point printed in what a transcript recorded, and leaving a reference instead.

Text and Markdown are known by the gutter on each line, and JSONL by its headers or its exact lines.
Nothing is replaced unless it leads back to a Point in this repository, or is plainly Point's own frame.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from pointgit.model.frames import EVENT_TYPE, GUTTER
from pointgit.model.point import short

# What tools put before a line: numbers, grep's file names, quoting, Markdown's heading, colour.
_PREFIX = r"(?:\x1b\[\d+m|Output: |[^\s╎{:]{1,300}[:-](?=\d+[:-]|[╎{]))?[\s\d:|→>#+-]{0,24}(?:\x1b\[\d+m)?"
_OWN_LINE = rf"{GUTTER}(?:·|━ point ([0-9a-f]{{12}})|─ ([0-9a-f]{{7}}):\d+)(?= |$|\x1b)"
_QUOTED_LINE = rf"{_PREFIX}{GUTTER}(?: (.*)|$)"
_PADDING = rf"{_PREFIX}(?:```)?\s*"
_HEADER = r'\{"type":"point","id":"([0-9a-f]{40,64})"|\{"id": "([0-9a-f]{40,64})", "title": '
_REPORT = r'\{(?:"hits": \[|"commit": .*"link": )'
_ESCAPED_LINE = r'(?:╎|\\u254e)(?:[^\\"\n]|\\[^n\n])*'
_CUT_NOTICE = r"(?i)truncated|omitted|saved to"
_CUT_IN_LINE = r"…\d+ \w+ truncated…"

# Shorter text is too likely to be somewhere in the history by chance.
_TELLING_LENGTH = 16
_MAX_MISSES = 3
_MAX_NAMED = 8


class History(Protocol):
    def named(self, prefix: str) -> str | None:
        """The id of the Point that starts with `prefix`."""

    def holding(self, stored: Sequence[bytes], near: Sequence[str], far: bool) -> str | None:
        """A Point whose bytes include any of `stored`: in `near`, among the newest, or `far` back."""


class _Line(NamedTuple):
    text: str
    restored: bool = False
    points: tuple[str, ...] = ()


def without_restored(value: Any, history: History, after_json: bool = False) -> Any:
    """A JSON value in whose strings each span of restored text has become a reference."""
    if isinstance(value, str):
        return _replace(value, history, after_json)
    if isinstance(value, list):
        return [without_restored(item, history, after_json) for item in value]
    if isinstance(value, dict):
        return {key: without_restored(item, history, after_json) for key, item in value.items()}
    return value


def _replace(text: str, history: History, after_json: bool) -> str:
    if "\\n" + GUTTER in text or "\\n\\u254e" in text:
        text = _replace_escaped(text, history)
    if GUTTER not in text and '{"' not in text and not (after_json and '"}' in text):
        return text
    lines = list(_json_lines(_framed_lines(text, history), history, after_json))
    if not after_json and not any(line.restored for line in lines):
        return text
    parts = []
    for restored, run in groupby(_with_fragments(lines, history), key=lambda line: line.restored):
        span = list(run)
        parts += [_reference(span)] if restored else [line.text for line in span]
    return "\n".join(parts)


def _replace_escaped(text: str, history: History) -> str:
    """A frame inside a JSON string, as when a script prints a command's result."""

    def replace(found: re.Match[str]) -> str:
        plain = re.sub(r"\\u([0-9a-f]{4})|\\(.)", _unescape, found[0])
        replaced = _replace(plain, history, False) if "\n" in plain else plain
        return found[0] if replaced == plain else replaced.replace("\n", "\\n")

    # A line that starts with the gutter is no JSON, and its backslashes are stored text.
    run = rf"(?m)^{_PREFIX}{GUTTER}.*|({_ESCAPED_LINE}(?:(?:\\n|```|## )+{_ESCAPED_LINE})*)"
    return re.sub(run, lambda found: replace(found) if found[1] else found[0], text)


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else {"n": "\n", "t": "\t"}.get(found[2], found[2])


def _framed_lines(text: str, history: History) -> Iterator[_Line]:
    """Every line, with those of a frame marked."""
    if GUTTER not in text:
        yield from map(_Line, text.split("\n"))
        return
    own, quoted, padding = map(re.compile, (_OWN_LINE, _QUOTED_LINE, _PADDING))

    def is_frame(line: str) -> bool:
        return bool(quoted.match(line) or own.search(line) or padding.fullmatch(line))

    # A runtime may cut in mid-line, and what follows its notice is then not ours.
    rows = re.sub(rf"(?m)^({GUTTER}.*?)({_CUT_IN_LINE})", r"\1\n\2\n", text).split("\n")
    for framed, run in groupby(rows, key=is_frame):
        block = list(run)
        marked = [index for index, line in enumerate(block) if framed and GUTTER in line]
        if not marked:
            yield from map(_Line, block)
            continue
        start = marked[0] - (marked[0] > 0 and "```" in block[marked[0] - 1])
        end = marked[-1] + 1 + ("```" in "".join(block[marked[-1] + 1 : marked[-1] + 2]))
        yield from map(_Line, block[:start])
        yield from _frame(block[start:end], history)
        yield from map(_Line, block[end:])


def _frame(block: list[str], history: History) -> Iterator[_Line]:
    quoted = [re.match(_QUOTED_LINE, line) for line in block]
    own = [None if match else re.search(_OWN_LINE, line) for line, match in zip(block, quoted, strict=True)]
    prefixes = list(dict.fromkeys(found[1] or found[2] for found in own if found and found.lastindex))
    points = tuple(filter(None, map(history.named, prefixes)))
    if not prefixes:
        longest = max((match[1] or "" for match in quoted if match), key=len, default="")
        points = tuple(filter(None, [_holder(longest, history, ())]))
    if not points and (prefixes or not any(own)):
        yield from map(_Line, block)  # another repository's, an example, or no frame at all
        return
    for line, found in zip(block, own, strict=True):
        before = line[: found.start()] if found else ""
        if not re.fullmatch(_PREFIX, before):
            yield _Line(before)  # output that had no line end of its own
        yield _Line(line, True, points)


def _json_lines(lines: Iterator[_Line], history: History, after_json: bool) -> Iterator[_Line]:
    """Mark the lines of `--format jsonl` and `--json` too."""
    opening = re.compile(rf'{_PREFIX}(\{{".*)')
    near: tuple[str, ...] = ()
    expected = misses = 0
    for line in lines:
        found = None if line.restored else opening.match(line.text)
        if not found:
            expected = 0
            yield line._replace(restored=True) if near and line.text.strip() in ("]}", "]},") else line
            continue
        record = found[1].rstrip(",\r")
        ids: list[str | None] = []
        if header := re.match(_HEADER, record):
            ids = [history.named(header[1] or header[2])]
            counted = re.search(r'"events": ?(\d+)', record)
            expected = int(counted[1]) if any(ids) and counted else 0
        elif expected:
            ids, expected = [*near], expected - 1
        elif re.match(_REPORT, record):
            ids = [history.named(id) for id in re.findall(r'"([0-9a-f]{40,64})"', record)[:100]]
        elif misses < _MAX_MISSES and re.search('"type"' if after_json else EVENT_TYPE, record):
            ids = [history.holding([_bytes(re.split(_CUT_IN_LINE, record)[0])], near, far=after_json)]
            misses = 0 if any(ids) else misses + 1
        points = tuple(filter(None, ids))
        near = points or near
        yield _Line(line.text, bool(points), points)


def _with_fragments(lines: list[_Line], history: History) -> Iterator[_Line]:
    """A cut in mid-line leaves the end of a stored line bare, after the notice or before a whole line."""
    after_cut = True
    for line, following in zip(lines, [*lines[1:], _Line("")], strict=True):
        is_notice = not line.restored and len(line.text) < 300 and re.search(_CUT_NOTICE, line.text)
        whole_frame = f"{GUTTER}· " in following.text and "record of past" in following.text
        # A frame always has a last line to follow the fragment, but JSONL may end with it.
        ends_record = after_cut and line.text.rstrip(",\r").endswith("}")
        if (ends_record or following.restored) and not (line.restored or whole_frame or is_notice):
            holder = _holder(line.text, history, following.points)
            line = _Line(line.text, True, (holder,)) if holder else line
        after_cut = bool(is_notice or (after_cut and not line.text.strip()))
        yield line


def _holder(text: str, history: History, near: Sequence[str]) -> str | None:
    """The Point that holds the end of `text`, whether that was printed as text or as JSON."""
    import json

    end = text.rstrip(",\r")[-80:]
    if len(end.strip()) < _TELLING_LENGTH:
        return None
    forms = dict.fromkeys([end, *(json.dumps(end, ensure_ascii=ascii)[1:-1] for ascii in (False, True))])
    return history.holding(list(map(_bytes, forms)), near, far=True)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _reference(span: list[_Line]) -> str:
    groups = {id(line.points): line.points for line in span}.values()
    points = [short(point) for point in dict.fromkeys(point for group in groups for point in group)]
    if not points:
        return "[restored from Points]"
    if len(points) > _MAX_NAMED:
        points[2 : 2 - _MAX_NAMED] = [f"{len(points) - _MAX_NAMED} more"]
    return f"[restored from Point{'s' * (len(points) > 1)} {', '.join(points)}]"
