"""Knowing Point's JSON and JSONL again. They have no gutter, so each line has to prove where it is from."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from pointgit.model.frames import EVENT_TYPE
from pointgit.model.printed import CUT_IN_LINE, PREFIX, History, Line, as_bytes, is_cut_notice

_ID = "[0-9a-f]{40,64}"
_RECORD = re.compile(rf'{PREFIX}(\{{".*)')
_HEADER = re.compile(rf'\{{"type":"point","id":"({_ID})"|\{{"id": "({_ID})", "title": ')
# The results of search and why, and that of resume once another program has laid it out anew.
_REPORT = re.compile(
    rf'\{{(?:"hits": \[\{{"point": |"commit": "{_ID}", "title": .*"link": '
    r'|"branch": [^,]*, "tips": .*"points": \[\{"id": )'
)
_MAX_REPORTED = 100

# Any two events may start alike, or end alike, for about this long.
_TELLING_START, _TELLING_END = 64, 16


def mark_json(lines: list[Line], history: History, asked: bool) -> list[Line]:
    """`asked` is whether the lines come from a command that ran Point for JSON."""
    if asked:
        lines = _mark_indented(lines, history)
    lines = list(_Records(history, asked).mark(lines))
    if asked or any(line.restored for line in lines):
        lines = list(_mark_ends(lines, history))
    return lines


class _Records:
    """Reads lines in order, since a header says which Point the events after it should be in."""

    def __init__(self, history: History, asked: bool) -> None:
        self._history, self._asked = history, asked
        self._near: tuple[str, ...] = ()
        self._in_run = False
        self._unverifiable = 0
        """Events still to come of a Point that was redacted, and so no longer holds them as printed."""

    def mark(self, lines: list[Line]) -> Iterator[Line]:
        for at, line in enumerate(lines):
            found = None if line.restored else _RECORD.match(line.text)
            if not found:
                self._in_run &= line.text.strip() in ("]}", "]},")
                self._unverifiable = 0
                yield line._replace(restored=True) if self._in_run else line
                continue
            record, *after_cut = re.split(f"({CUT_IN_LINE})", found[1], maxsplit=1)
            # The whole line comes first, because a stored event may itself hold a notice.
            marked = line.held_by(self._event(found[1].rstrip(",\r")))
            if marked.restored:
                after_cut = []
            else:
                cut = bool(after_cut) or any(map(is_cut_notice, lines[at + 1 : at + 3]))
                marked = line.held_by(*self._other(record.rstrip(",\r"), cut))
            self._near, self._in_run = marked.points or self._near, marked.restored
            yield marked
            yield from map(Line, after_cut if marked.restored else ())

    def _event(self, record: str) -> str | None:
        """The Point of a whole event."""
        if _HEADER.match(record) or '"type"' not in record:
            return None
        if self._unverifiable:
            self._unverifiable -= 1
            return self._near[0]
        if self._near and record.endswith('"trimmed":true}'):
            return self._near[0]
        if self._asked or self._near or re.search(EVENT_TYPE, record):
            return self._history.with_event(as_bytes(record), self._near, far=self._asked)
        return None

    def _other(self, record: str, cut: bool) -> list[str | None]:
        """The Points of a header, of a report, or of an event that was cut short."""
        self._unverifiable = 0
        if header := _HEADER.match(record):
            point = self._history.named(header[1] or header[2])
            if point not in (None, header[1] or header[2]):
                count = re.search(r'"events": ?(\d{1,9})', record)
                self._unverifiable = int(count[1]) if count else 0
            return [point]
        if _REPORT.match(record):
            return _reported(record, self._history)
        # What cuts a command's own output, as `head -c` does, leaves no notice.
        if len(record) >= _TELLING_START and (cut or self._in_run or self._asked):
            return [self._history.holding([b"\n" + as_bytes(record)], self._near)]
        return []


def _reported(record: str, history: History) -> list[str | None]:
    ids = dict.fromkeys(re.findall(f'"(?:id|point)": "({_ID})"', record))
    return [history.named(id) for id in list(ids)[:_MAX_REPORTED]]


def _mark_ends(lines: list[Line], history: History) -> Iterator[Line]:
    """A cut in mid-line leaves the end of an event bare: first of all, after a notice or before an event."""
    after_cut = True
    for line, following in zip(lines, [*lines[1:], Line("")], strict=True):
        end = line.text.removeprefix("Output: ").rstrip(",\r")
        if (after_cut or following.restored) and not line.restored and end[_TELLING_END:].endswith("}"):
            line = line.held_by(history.holding([as_bytes(end) + b"\n"], following.points))
        after_cut = is_cut_notice(line) or (after_cut and not line.text.strip())
        yield line


def _mark_indented(lines: list[Line], history: History) -> list[Line]:
    """A whole result that went through a formatter, such as `jq .`."""
    marked, start = list(lines), None
    for at, line in enumerate(lines):
        if line.text.rstrip() == "{":
            start = at
        elif line.text.rstrip() == "}" and start is not None:
            record = _on_one_line(lines[start : at + 1])
            if _HEADER.match(record) or _REPORT.match(record):
                whole = Line("").held_by(*_reported(record, history))
                marked[start : at + 1] = [whole._replace(text=each.text) for each in lines[start : at + 1]]
            start = None
    return marked


def _on_one_line(lines: list[Line]) -> str:
    """Empty if they are not JSON."""
    try:
        return json.dumps(json.loads("\n".join(line.text for line in lines)))
    except (ValueError, RecursionError):
        return ""
