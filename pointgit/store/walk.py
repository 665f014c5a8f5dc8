"""Walking history by its commits alone, for the commands that must miss no Point.

The walks in `model.dag` read manifests, so they end at a damaged one and never see what lies below it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pointgit.git.objects import Objects
from pointgit.model.errors import PointError


class Walk:
    """Gives each Point once, however often it is asked."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.parents: dict[str, tuple[str, ...]] = {}
        """Of every Point that has been reached. One whose commit cannot be read has none."""

    def parents_first(self, tips: Iterable[str]) -> Iterator[str]:
        """The history of `tips` that no earlier call has reached."""
        stack = [(tip, False) for tip in tips]
        while stack:
            id, expanded = stack.pop()
            if expanded:
                yield id
            elif id not in self.parents:
                self.parents[id] = self._read_parents(id)
                stack += [(id, True), *((parent, False) for parent in self.parents[id])]

    def _read_parents(self, id: str) -> tuple[str, ...]:
        try:
            return self._objects.commit(id).parents
        except PointError:
            return ()  # the caller meets the same error when it reads the Point
