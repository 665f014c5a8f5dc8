"""Which Point a piece of printed text came from."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.store.branches import Branches
from pointgit.store.points import Points

# Only text that has lost its frame is searched for, and only in this much of the newest history.
_NEWEST_BYTES, _FAR_BYTES = 4_000_000, 100_000_000
_BYTES_PER_READ = 10_000  # what opening a Point costs, so that many small ones count too


class Lookup:
    """A Point that cannot be read holds nothing here, so the text is then simply kept."""

    def __init__(self, points: Points, branches: Branches) -> None:
        self._points = points
        self._branches = branches
        self._named: dict[str, str | None] = {}
        self._stored: dict[str, bytes] = {}

    def named(self, prefix: str) -> str | None:
        if prefix not in self._named:
            self._named[prefix] = None
            with suppress(PointError):
                for id in self._points.starting_with(prefix):
                    # A frame names each Point twice, with more digits in its heading than in its labels.
                    self._named[prefix] = self._named[id[:7]] = id
        return self._named[prefix]

    def holding(self, stored: Sequence[bytes], near: Sequence[str], far: bool) -> str | None:
        allowance = _FAR_BYTES if far else _NEWEST_BYTES
        newest = dag.readable_history(self._points.load, self._branches.everything().values(), [])
        for id in chain(near[:2], (point.id for point in newest)):
            content = self._bytes_of(id)
            if any(piece in content for piece in stored):
                return id
            allowance -= len(content) + _BYTES_PER_READ
            if allowance < 0:
                break
        return None

    def _bytes_of(self, id: str) -> bytes:
        if id not in self._stored:
            try:
                point = self._points.load(id)
                self._stored[id] = point.segment + point.message.encode("utf-8", "surrogateescape")
            except PointError:
                self._stored[id] = b""
        return self._stored[id]
