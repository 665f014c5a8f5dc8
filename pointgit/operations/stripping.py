"""Taking restored text out of a transcript's events: parents keep it, so a child never stores it again."""

from __future__ import annotations

from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

from pointgit.model import events, frames
from pointgit.model.events import Event
from pointgit.operations.project import Project

if TYPE_CHECKING:
    from pointgit.model.restored import Json
    from pointgit.store.lookup import Lookup

_MAX_FILES = 100


class Stripper:
    """Sees the events of one save, in order."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._asking: set[str] = set()
        """The calls whose result may be Point's JSON."""
        self._files: deque[bytes] = deque(maxlen=_MAX_FILES)
        """Parts of the paths that such output has lately gone to."""

    def strip(self, event: Event, data: bytes) -> bytes:
        """The line to store for an event whose own line is `data`."""
        json = self._follow(event, data)
        if not frames.may_hold_restored(data, asked=json == "asked"):
            return data
        from pointgit.model.restored import without_restored

        stripped = without_restored(event, self._lookup, json)
        return data if stripped == event else events.encode(stripped)

    def _follow(self, event: Event, data: bytes) -> Json:
        """Tie each result to its call. One with no id answers the call just before it."""
        kind, call = event.get("type"), str(event.get("call_id", ""))
        if kind == "tool_call":
            files = frames.json_destinations(data)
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

    @cached_property
    def _lookup(self) -> Lookup:
        from pointgit.store.lookup import Lookup
        from pointgit.store.replaced import ReplacedLog

        project = self._project
        return Lookup(project.points, project.branches, ReplacedLog(project.git))
