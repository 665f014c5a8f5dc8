"""Recognise Point's JSON and JSONL output. It has no gutter, so each line has to match stored text."""

from __future__ import annotations

import heapq
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from pointgit.model.restored.output import EVENT_TYPE
from pointgit.model.restored.printed import (
    CUT_IN_LINE,
    PREFIX,
    TELLING_LENGTH,
    Line,
    StoredText,
    Token,
    as_bytes,
    could_be_json,
    flat,
    is_cut_notice,
    stored_forms,
    tokens,
    untrimmed,
)

_LAID_OUT = re.compile(rf'{PREFIX}\s*("(?![:,]).*|[\[\]{{}}]{{1,2}},?|(?<=\s)(?:-?[\d.]+|true|false|null),?)')


def values(lines: Iterable[Line]) -> Iterator[tuple[list[Line], list[str]]]:
    """Group formatted lines by JSON value, each with its JSON. Any other line comes alone, with none."""
    run: list[Line] = []
    json_lines: list[str] = []
    for line in _split_at_cuts(lines):
        found = None if line.restored else _LAID_OUT.fullmatch(line.text.rstrip())
        if run and not (found and json_lines and _goes_on(json_lines[-1], found)):
            yield run, json_lines
            run, json_lines = [], []
        run.append(line)
        json_lines += [found[1]] if found else []
    yield run, json_lines


def _split_at_cuts(lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        if re.search(CUT_IN_LINE, line.text) and not line.restored and _LAID_OUT.match(line.text):
            yield from map(Line, re.split(f"({CUT_IN_LINE})", line.text, maxsplit=1))
        else:
            yield line


def _goes_on(last: str, found: re.Match[str]) -> bool:
    """Tell whether a line closes a value, or is an indented member that follows the last line."""
    return found[1].startswith(("]", "}")) or (last.endswith((",", "[", "{")) and found.start(1) > 0)


_ID = "[0-9a-f]{40,64}"
_RECORD = re.compile(rf'{PREFIX}(\{{".*)')
# How a Point's header starts, and the results of resume, search and why.
_OPENING = re.compile(
    rf'\{{(?:"type":"point",|"(?:id|commit)": "{_ID}", "title": |"branch": [^,]*, "tips": |"hits": \[)'
)
_NAMING = re.compile(rf'"(?:id|point)": ?"({_ID})", ?"(?:manifest|title|event|link)":')
_TRIMMED = '"trimmed":true}'
_TRIMMED_KEY = Token("trimmed", "key")
_SIGNS_OF_SHORTENING = {_TRIMMED_KEY, Token("snippet", "key")}

_MAX_NAMED = 100
_SAMPLED_STRINGS = 8
_LONGEST_ESCAPE = 6
# Any two events may start alike for about this long.
_TELLING_START = 64


def mark_json(lines: list[Line], history: StoredText, asked: bool) -> list[Line]:
    """Mark the lines that are Point's JSON. `asked` says that their command ran Point for JSON."""
    if asked:
        lines = list(_mark_laid_out(lines, history))
    lines = list(_Records(history, asked).mark(lines))
    if asked or any(line.restored for line in lines):
        lines = list(_mark_ends(lines, history, asked))
    return lines


class _Records:
    """Mark JSONL. It reads in order, since a header says which Point the next events are from."""

    def __init__(self, history: StoredText, asked: bool) -> None:
        self._history, self._asked = history, asked
        self._near: tuple[str, ...] = ()
        self._in_run = False

    def mark(self, lines: list[Line]) -> Iterator[Line]:
        for at, line in enumerate(lines):
            found = None if line.restored else _RECORD.match(line.text)
            if not found:
                self._in_run &= line.text.strip() in ("]}", "]},")
                yield line._replace(restored=True) if self._in_run else line
                continue
            # The whole line comes first, because a stored event may itself hold a notice.
            marked, after_cut = line.held_by(self._whole_event(found[1].rstrip(",\r"))), []
            if not marked.restored:
                record, *after_cut = re.split(f"({CUT_IN_LINE})", found[1], maxsplit=1)
                cut = bool(after_cut) or any(map(is_cut_notice, lines[at + 1 : at + 3]))
                marked = line.held_by(*self._sources(record.rstrip(",\r"), cut))
            self._near, self._in_run = marked.points or self._near, marked.restored
            yield marked
            yield from map(Line, after_cut if marked.restored else ())

    def _whole_event(self, record: str) -> str | None:
        if _OPENING.match(record) or '"type"' not in record or not self._is_likely(record):
            return None
        if self._near and record.endswith(_TRIMMED):
            return self._near[0]
        return self._history.with_event(as_bytes(record), self._near, far=self._asked)

    def _sources(self, record: str, cut: bool) -> list[str]:
        """Find the Points of a header, a result, or an event that was trimmed or cut."""
        history, near = self._history, self._near
        if _OPENING.match(record):
            return _named(record, history)
        # What cuts a command's own output, as `head -c` does, leaves no notice.
        may_be_start = len(record) >= _TELLING_START and (cut or self._in_run or self._asked)
        if may_be_start and (point := history.holding([b"\n" + as_bytes(record)], near)):
            return [point]
        if self._asked or record.endswith(_TRIMMED):
            return _reshaped([record], history, near)
        return _redacted([record], history) if self._is_likely(record) else []

    def _is_likely(self, record: str) -> bool:
        return bool(self._asked or self._near or re.search(EVENT_TYPE, record))


def _mark_ends(lines: list[Line], history: StoredText, asked: bool) -> Iterator[Line]:
    """Mark the ends of lines whose start was cut off: at the top, after a notice or before an event."""
    after_cut = True
    for line, following in zip(lines, [*lines[1:], Line("")], strict=True):
        if (after_cut or following.restored) and not line.restored:
            end = line.text.removeprefix("Output: ").rstrip(",\r")
            line = line.held_by(*_sources_of_end(end, history, following.points, asked))
        after_cut = is_cut_notice(line) or (after_cut and not line.text.strip())
        yield line


def _sources_of_end(end: str, history: StoredText, near: Sequence[str], asked: bool) -> list[str]:
    """Find the Points of the end of a line, which may begin inside a string or outside one."""
    if not end.endswith(('"', "}")):
        return _redacted([end], history, inside=True) if asked and could_be_json(end, inside=True) else []
    if end[TELLING_LENGTH:].endswith("}") and (point := history.holding([as_bytes(end) + b"\n"], near)):
        return [point]
    for inside in (True, False):
        if could_be_json(end if inside else re.sub(f"^{PREFIX}", "", end), inside):
            points = _reshaped([end], history, near, inside) if asked else _redacted([end], history, inside)
            if points:
                return points
    return []


def _mark_laid_out(lines: list[Line], history: StoredText) -> Iterator[Line]:
    """Mark JSON that went through a formatter, such as `jq .`."""
    near: list[str] = []
    for run, json_lines in values(lines):
        points = _reshaped(json_lines, history, near) if json_lines else []
        near, marked = points or near, Line("").held_by(*points)
        yield from (marked._replace(text=line.text) if points else line for line in run)


def _reshaped(
    json_lines: list[str], history: StoredText, near: Sequence[str], inside: bool = False
) -> list[str]:
    """Find the Points of JSON that was formatted, trimmed or cut, by its ids or its strings."""
    return (
        _named("".join(json_lines), history)
        or _holding_value(json_lines, history, near, inside)
        or _redacted(json_lines, history, inside)
    )


def _named(text: str, history: StoredText) -> list[str]:
    ids = list(dict.fromkeys(_NAMING.findall(text)))[:_MAX_NAMED]
    return list(filter(None, map(history.named, ids)))


def _holding_value(
    json_lines: list[str], history: StoredText, near: Sequence[str], inside: bool
) -> list[str]:
    """Find a value by its strings. A whole one must have stored keys too, as other programs print paths."""
    found = list(_tokens(json_lines, inside))
    points = _holding_strings(found, history, near)
    if not points or _TRIMMED_KEY in found or not _is_whole("".join(json_lines)):
        return points
    keys = islice(dict.fromkeys(token for token in found if token.kind == "key"), _SAMPLED_STRINGS)
    return points if all(history.holding(stored_forms(key), points) in points for key in keys) else []


def _is_whole(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _holding_strings(found: list[Token], history: StoredText, near: Sequence[str]) -> list[str]:
    """Find the Point that has the longest string, if the next longest are stored too.

    Point may change the form of a value that it shortens, so there one telling string is enough.
    """
    strings = (part for token in found if token.kind == "string" for part in untrimmed(_undamaged(token)))
    said = (string for string in strings if not re.fullmatch(_ID, string.text))
    samples = heapq.nlargest(_SAMPLED_STRINGS, said, key=lambda string: len(string.text))
    if _SIGNS_OF_SHORTENING.intersection(found):
        telling = (sample for sample in samples if len(sample.text) >= TELLING_LENGTH)
        return next(([point] for each in telling if (point := history.holding(stored_forms(each), near))), [])
    points: list[str] = []
    for sample in samples if sum(len(sample.text) for sample in samples) >= TELLING_LENGTH else ():
        if not (point := history.holding(stored_forms(sample), points or near)):
            return []
        points = points or [point]
    return points


def _undamaged(token: Token) -> Token:
    """Remove what may be half an escape, at each end that was cut."""
    start, end = 0 if token.starts else _LONGEST_ESCAPE, None if token.ends else -_LONGEST_ESCAPE
    return token._replace(text=token.text[start:end])


def _redacted(json_lines: list[str], history: StoredText, inside: bool = False) -> list[str]:
    def pieces() -> Iterator[str]:
        yield flat(_tokens(json_lines, inside))

    return list(filter(None, [history.redacted(pieces())]))


def _tokens(json_lines: list[str], inside: bool) -> Iterator[Token]:
    return (token for line in json_lines for token in tokens(line, inside))
