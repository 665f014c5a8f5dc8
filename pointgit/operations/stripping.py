"""Taking restored text out of a transcript's events: parents keep it, so a child never stores it again."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from pointgit.model import events, frames
from pointgit.model.events import Event
from pointgit.operations.project import Project

if TYPE_CHECKING:
    from pointgit.store.lookup import Lookup


class Stripper:
    """Sees the events of one save, in order."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._after_json = False

    def strip(self, event: Event, data: bytes) -> bytes:
        """The line to store for an event whose own line is `data`."""
        self._after_json = self._after_json or frames.asks_for_json(data)
        if not frames.may_hold_restored(data, self._after_json):
            return data
        from pointgit.model.restored import without_restored

        stripped = without_restored(event, self._lookup, self._after_json)
        return data if stripped == event else events.encode(stripped)

    @cached_property
    def _lookup(self) -> Lookup:
        from pointgit.store.lookup import Lookup

        return Lookup(self._project.points, self._project.branches)
