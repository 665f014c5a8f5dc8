"""Follow a Session's events to find those that may hold Point's own output, and take that out of them."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Literal

from pointgit.model import events
from pointgit.model.events import Event

if TYPE_CHECKING:
    from pointgit.model.restored.printed import StoredText

GUTTER = "╎"
"""Starts every line of stored text that Point prints."""
JOINED = "(?:user|agent|summary|call|result|failed): |[■►●¶★§] "
"""Starts the text of a line on which a budget has joined stored lines."""
JOINT = "  |(?:^| )(?:★ [^■►●¶§]*|[■►●¶§•] )"
"""Parts them: two spaces for a line break, or a mark. Point's own list of files follows the star."""
EVENT_TYPE = r'"type": ?"(?:point|message|tool_call|tool_result)"'
"""JSONL has no gutter, and this is the sign that a line of output may be Point's."""

_JSON_REQUEST = rb"\bpoint(?:git)? (?:.{0,300} )?(?:resume|show|search|why)\b"
_REDIRECT = rb"""(?:>|\btee )[ \\"']{0,4}([\w./-]{3,200})"""
# Runtimes move long output to a file in a directory with one of these names.
_SIDECARS = {b"tool-results", b"tool-output"}
_MAX_FILES = 100
Json = Literal["never", "possible", "asked"]
"""Whether a value can hold Point's JSON. The output of a command that asked for it is looked at hardest."""
_LISTS = rb"\bpoint(?:git)? (?:.{0,300} )?(?:sessions|log|import)\b"
_TITLES = (
    r"(?m)(^[^\w\n]*[0-9a-f]{12} ).*( \[[^\[\]\n]*, local\]\r?$)",
    r"(?m)(^\S+ +(?:unsaved|draft|local) +|^\d{4}-\d\d-\d\d ).*( \[[^\[\]\n]* (?:Point|event)s?\]\r?$)",
    r'("(?:title|summary)": ?")(?:[^"\\]|\\.)+(")',
)
"""A title amid its line: in `log`, in `sessions` and `import --dry-run`, and in their JSON."""


class RestoredText:
    """Replace what Point printed, inside the events of one save. It must see them in order."""

    def __init__(self, history: Callable[[], StoredText]) -> None:
        self._history = cache(history)
        self._asking: set[str] = set()
        """The calls whose result may be Point's JSON."""
        self._files: deque[bytes] = deque(maxlen=_MAX_FILES)
        """Parts of the paths that such output has lately gone to."""
        self._listing: set[str] = set()
        """The calls whose result may have the titles of private Sessions."""

    def strip(self, data: bytes, event: Event | None = None) -> bytes:
        """Return the line to store for the line `data`. Pass its `event` if that is parsed already."""
        if event is None:
            follows = self._files or self._listing or _json_destinations(data) or _lists_sessions(data)
            if not (follows or _may_hold_restored(data, False)):
                return data
            event = json.loads(data)
        kind = self._follow(event, data)
        stripped = event
        if _may_hold_restored(data, asked=kind == "asked"):
            from pointgit.model.restored.references import without_restored  # which few saves need

            stripped = without_restored(event, self._history(), kind)
        stripped = self._without_titles(stripped, data)
        return data if stripped is event or stripped == event else events.encode(stripped)

    def _without_titles(self, event: Event, data: bytes) -> Event:
        kind, call = event.get("type"), str(event.get("call_id"))
        if kind in ("tool_call", "shell_command") and _lists_sessions(data):
            self._listing.add(call)
        elif kind in ("tool_result", "shell_output") and call in self._listing:
            self._listing.remove(call)
            if isinstance(event.get("content"), str):
                return {**event, "content": _blank_titles(event["content"])}
        return event

    def _follow(self, event: Event, data: bytes) -> Json:
        """Tie each result to its call. One with no id answers the call just before it."""
        kind, call = event.get("type"), str(event.get("call_id", ""))
        if kind == "tool_call":
            files = _json_destinations(data)
            self._files.extend(sorted(files))
            if files or any(name in data for name in self._files):
                self._asking |= {call, ""}
            else:
                self._asking -= {call, ""}
            return "never"
        if kind != "tool_result" or call not in self._asking:
            return "possible"
        self._asking.discard("")
        return "asked"


def _json_destinations(call: bytes) -> set[bytes]:
    """Return parts of the paths that output may go to, if an encoded call runs Point for JSON."""
    start = call[:4000]
    if not ((b"--json" in start or b"jsonl" in start) and re.search(_JSON_REQUEST, start)):
        return set()
    paths = (path for path in re.findall(_REDIRECT, start) if not path.startswith(b"/dev/"))
    return {*_SIDECARS, *filter(None, (path.rpartition(b"/")[2] for path in paths))}


def _may_hold_restored(event: bytes, asked: bool) -> bool:
    """Tell quickly whether an encoded event needs a close look for restored text. Few do."""
    if asked or GUTTER.encode() in event or b"u254e" in event:
        return True
    return b'\\"type\\"' in event and bool(re.search(EVENT_TYPE.replace('"', r'\\"').encode(), event))


def _lists_sessions(call: bytes) -> bool:
    """Tell whether an encoded call runs a command of Point's that lists private Sessions too."""
    return b"point" in (start := call[:4000]) and bool(re.search(_LISTS, start))


def _blank_titles(output: str) -> str:
    """Take the titles out of such a list, or this Session would publish how private ones began."""
    for pattern in _TITLES:
        output = re.sub(pattern, r"\1[title left out]\2", output)
    return output
