"""One Point's summary and conversation, as HTML.

How the room on a page is shared out, when the events do not all fit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

from pointgit.model.events import Event, is_request
from pointgit.model.links.edits import Diff, committed_files, split_edits
from pointgit.model.point import Manifest, Point, short
from pointgit.model.segment import text_of
from pointgit.render import conversation
from pointgit.render.markup import Prose, clipped, escape
from pointgit.render.style import count

TALK = ("message", "task", "report")

# A browser lays out a Point when it is opened, and these keep that quick.
MAX_EVENTS = 3000
MAX_TEXT = 200_000
_MIN_EVENTS = 20
_MIN_TEXT = 240
_MARKUP_PER_EVENT = 120
# Of the room that is left, the part that talk, then calls, then results may take from those after them.
_SHARES = (0.7, 0.6, 1.0)


def level(sizes: Sequence[int], room: int) -> int:
    """The largest size to which `sizes` can be cut so that they fit `room`. Small ones stay whole."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def allowances(events: Sequence[Event], sizes: Sequence[int], room: int) -> dict[int, int]:
    """By index, how many characters each event may show. An event that is absent is left out."""
    ranks = [0 if e.get("type") in TALK else 1 if e.get("type") == "tool_call" else 2 for e in events]
    most = MAX_EVENTS if sum(sizes) <= room else min(max(room // _MARKUP_PER_EVENT, _MIN_EVENTS), MAX_EVENTS)
    kept = sorted(range(len(events)), key=lambda index: (ranks[index] > 0, -index))[:most]
    allowed = {}
    for rank, share in enumerate(_SHARES):
        own = [index for index in kept if ranks[index] == rank]
        later = sum(sizes[index] for index in kept if ranks[index] > rank)
        limit = level([sizes[index] for index in own], max(int(room * share), room - later))
        limit = min(max(limit, _MIN_TEXT), MAX_TEXT)
        allowed.update(dict.fromkeys(own, limit))
        room = max(room - sum(min(sizes[index], limit) for index in own), 0)
    return allowed


def ends(text: str, limit: int) -> tuple[str, str]:
    """The start and the end of a long text, `limit` characters in all, cut at a near line end."""
    head, tail = text[: limit * 2 // 3], text[len(text) - limit // 3 :]
    start, end = head.rpartition("\n")[0], tail.partition("\n")[2]
    return start if len(start) > len(head) // 2 else head, end if len(end) > len(tail) // 2 else tail


_SUBJECTS = ("command", "cmd", "pattern", "query", "file_path", "filePath", "path", "url", "description")
_LINE_TAGS = {"+": "ins", "-": "del", " ": "span", "@": "i"}
_MAX_OPEN_DIFF = 40
_MAX_FILES = 50


class Article:
    """`html` holds at most about `room` characters of the events, and `trimmed` says if any are missing."""

    def __init__(self, point: Point, room: int, prose: Prose) -> None:
        self._prose = prose
        self._command = f"<code>point show {short(point.id)}</code>"
        self._events = point.events
        self._allowed = allowances(self._events, [len(line) for line in point.lines], room)
        self._results = _results_by_call(self._events, sorted(self._allowed))
        self.trimmed = False
        parts = []
        if point.summary:
            summary = self._fitted(point.summary, max(room // 4, 2000), prose)
            parts.append(f'<div class="summary prose">{summary}</div>')
        parts.append(_committed(point.manifest))
        for is_tool, run in groupby(self._blocks(), lambda block: block.startswith("<details")):
            blocks = "".join(run)
            parts.append(f'<div class="tools">{blocks}</div>' if is_tool else blocks)
        if not self._events:
            parts.append('<p class="aside">This Point holds no events.</p>')
        self.html = "".join(parts)

    def _blocks(self) -> Iterator[str]:
        answers = {index for results in self._results.values() for index in results}
        speaker = None
        for shown, run in groupby(range(len(self._events)), self._allowed.__contains__):
            if not shown:
                yield self._gap(count(len(list(run)), "event"))
                continue
            for index in run:
                event = self._events[index]
                if event.get("type") in TALK:
                    yield self._message(index, named=conversation.label(event) != speaker)
                    speaker = conversation.label(event)
                elif event.get("type") == "tool_call":
                    yield self._call(index)
                elif index not in answers:
                    yield self._other(index)

    def _message(self, index: int, named: bool) -> str:
        event = self._events[index]
        asks = is_request(event)
        label = (
            f'<div class="who">{escape(clipped(conversation.label(event)))} </div>' if named or asks else ""
        )
        body = self._fitted(text_of(event) or conversation.body(event), self._allowed[index], self._prose)
        return f'<div class="say{" user" * asks}">{label}<div class="prose">{body}</div></div>'

    def _call(self, index: int) -> str:
        event, limit = self._events[index], self._allowed[index]
        name, arguments = clipped(event.get("name", "tool"), 60), event.get("arguments")
        edits: list[Diff] = []
        if isinstance(arguments, dict):
            edits, arguments = split_edits(name, arguments)
        rest = conversation.body({**event, "arguments": arguments})
        results = self._results.get(index, [])
        failed = any(self._events[result].get("is_error") for result in results)
        body = "".join(self._diffs(edits, limit)) + self._block(rest, limit)
        body += "".join(
            self._block(conversation.body(self._events[at]), self._allowed[at], "out") for at in results
        )
        if not edits:
            return _folded(name, _subject(arguments) or rest, body, failed)
        signs = [line[0] for edit in edits for line in edit.lines]
        tally = f' <span class="tally"><ins>+{signs.count("+")}</ins> <del>−{signs.count("-")}</del></span>'
        paths = ", ".join(edit.path for edit in edits)
        return _folded(name, paths, body, failed, tally, opened=not failed and len(signs) <= _MAX_OPEN_DIFF)

    def _diffs(self, edits: Sequence[Diff], limit: int) -> Iterator[str]:
        lines: list[str] = []
        for edit in edits:
            lines += [f"@{clipped(edit.path)}", *edit.lines] if len(edits) > 1 else edit.lines
        text = "\n".join(lines)
        if text:
            shown = escape(text[:limit].removesuffix("\n")).split("\n")
            rows = (f"<{(tag := _LINE_TAGS.get(line[:1], 'span'))}>{line[1:]}\n</{tag}>" for line in shown)
            yield f'<pre class="diff">{"".join(rows)}</pre>'
        if len(text) > limit:
            yield self._gap(count(len(text) - limit, "character"))

    def _other(self, index: int) -> str:
        event = self._events[index]
        label, body = clipped(conversation.label(event).replace("_", " "), 60), conversation.body(event)
        if not body:
            return f'<p class="aside">{escape(label)}</p>'
        failed = bool(event.get("is_error"))
        return _folded(label.removesuffix(" (failed)"), body, self._block(body, self._allowed[index]), failed)

    def _block(self, text: str, limit: int, kind: str = "in") -> str:
        text = text.rstrip("\n")
        return text and self._fitted(text, limit, lambda part: f'<pre class="{kind}">{escape(part)}\n</pre>')

    def _fitted(self, text: str, limit: int, markup: Callable[[str], str]) -> str:
        if len(text) <= limit:
            return markup(text)
        head, tail = ends(text, limit)
        return markup(head) + self._gap(count(len(text) - len(head) - len(tail), "character")) + markup(tail)

    def _gap(self, amount: str) -> str:
        self.trimmed = True
        return f'<p class="gap">{amount} trimmed: {self._command}</p>'


def _results_by_call(stored: Sequence[Event], shown: Sequence[int]) -> dict[int, list[int]]:
    """Indexes. A result goes with the last call before it that has its `call_id`."""
    calls: dict[str, int] = {}
    results: dict[int, list[int]] = {}
    for index in shown:
        kind, key = stored[index].get("type"), str(stored[index].get("call_id", stored[index].get("name")))
        if kind == "tool_call":
            calls[key] = index
        elif kind == "tool_result" and key in calls:
            results.setdefault(calls[key], []).append(index)
    return results


def _subject(arguments: object) -> str:
    """The argument that says most about a call."""
    if not isinstance(arguments, Mapping):
        return ""
    value = next((arguments[key] for key in (*_SUBJECTS, "input") if arguments.get(key)), "")
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _folded(name: str, subject: str, body: str, failed: bool, tally: str = "", opened: bool = False) -> str:
    mark = ' <span class="failed">failed</span>' if failed else ""
    summary = f"<b>{escape(name)}</b> <code>{escape(clipped(subject[:400], 100))}</code>{tally}{mark}"
    return f"<details{' open' * opened}><summary>{summary} </summary>{body}</details>"


def _committed(manifest: Manifest) -> str:
    paths = committed_files(manifest)
    if not paths:
        return ""
    listed = " ".join(f"<code>{escape(clipped(path))}</code>" for path in paths[:_MAX_FILES])
    more = " and more" if len(paths) > _MAX_FILES or manifest["change"].get("truncated") else ""
    return f'<p class="files">Committed {listed}{more}</p>'
