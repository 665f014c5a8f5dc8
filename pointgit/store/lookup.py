"""Find the Point that a piece of printed text came from, also if that has been replaced since."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, product, tee

from pointgit.git.repository import GitRepository
from pointgit.model import dag, events
from pointgit.model.errors import PointError
from pointgit.model.restored.printed import Surroundings, Token, surroundings_in, untrimmed
from pointgit.sessions.state import Ledger
from pointgit.store.branches import Branches
from pointgit.store.points import Points

_SHORTEST_PREFIX = 7


class ReplacedLog:
    """Record which Points were replaced, since transcripts still name and quote the old ones."""

    def __init__(self, git: GitRepository) -> None:
        self._pairs = Ledger(git.state_dir / "replaced", git.files)
        self.redacted = Ledger(git.state_dir / "redacted", git.files)
        """The replacements that lost a secret. The others only have new parents."""

    def add(self, replacements: Mapping[str, str], redacted: Iterable[str]) -> None:
        self._pairs.add(f"{old} {new}" for old, new in replacements.items())
        self.redacted.add(redacted)

    def latest(self, prefix: str) -> str | None:
        """Follow the replacements of a Point, and return the last."""
        seen: list[str] = []
        while pair := self._by_prefix.get(prefix[:_SHORTEST_PREFIX]):
            old, new = pair
            if not old.startswith(prefix) or new in seen:
                break
            seen.append(prefix := new)
        return seen[-1] if seen else None

    @cached_property
    def _by_prefix(self) -> dict[str, list[str]]:
        path = self._pairs.path
        rows = path.read_text("ascii", "replace").splitlines() if path.exists() else []
        whole = (pair for pair in map(str.split, rows) if len(pair) == 2 and len(pair[0]) == len(pair[1]))
        return {pair[0][:_SHORTEST_PREFIX]: pair for pair in whole}


# Only text that has lost its frame is searched for, and only in this much of the newest history.
_NEWEST_BYTES, _FAR_BYTES = 4_000_000, 100_000_000
# All the searches of one save read no more than this, however many of them find nothing.
_SAVE_BYTES = 500_000_000
_BYTES_PER_READ = 10_000  # what opening a Point costs, so that many small ones count too
_BYTES_PER_MARK = 2_000  # likewise, what trying the surroundings of one mark costs
_LABEL_DIGITS = 7


class Lookup:
    """Search stored text for one save. Text from a Point that cannot be read is simply not found.

    Its methods are those of `printed.StoredText`.
    """

    def __init__(self, points: Points, branches: Branches, replaced: ReplacedLog) -> None:
        self._points = points
        self._replaced = replaced
        self._named: dict[str, str | None] = {}
        self._stored: dict[str, bytes] = {}
        self._events: dict[tuple[str, bool], set[bytes]] = {}
        self._newest, self._unindexed = tee(_newest_first(points, branches))
        self._index: dict[bytes, str] = {}
        self._indexed = self._searched = self._tried = 0
        """The bytes that `with_event`, `holding` and `redacted` have each spent."""

    def named(self, prefix: str) -> str | None:
        if prefix not in self._named:
            self._named[prefix] = self._replaced.latest(prefix) or self._starting_with(prefix)
        return self._named[prefix]

    def with_event(self, line: bytes, near: Sequence[str], far: bool) -> str | None:
        for id, compact in product(near[:2], (False, True)):
            if line in self._events_of(id, compact):
                return id
        while line not in self._index and self._indexed < (_FAR_BYTES if far else _NEWEST_BYTES):
            if (older := next(self._unindexed, None)) is None:
                break
            self._indexed += self._cost(older)
            for stored in self._bytes_of(older).split(b"\n"):
                self._index.setdefault(stored, older)
        return self._index.get(line)

    def holding(self, pieces: Sequence[bytes], near: Sequence[str]) -> str | None:
        limit = min(self._searched + _FAR_BYTES, _SAVE_BYTES)
        self._newest, newest = tee(self._newest)
        for id in chain(near[:2], newest):
            if self._searched >= limit:
                break
            self._searched += self._cost(id)
            if any(piece in self._bytes_of(id) for piece in pieces):
                return id
        return None

    def redacted(self, pieces: Iterable[str]) -> str | None:
        if not self._removed:
            return None
        for part in (part.text for piece in pieces for part in untrimmed(Token(piece))):
            for around, id in self._removed.items():
                self._tried += len(part) + _BYTES_PER_MARK
                if self._tried > _SAVE_BYTES:
                    return None
                if around.fits(part):
                    return id
        return None

    def _starting_with(self, prefix: str) -> str | None:
        with suppress(PointError):
            for id in self._points.starting_with(prefix):
                # A frame names each Point twice, with more digits in its heading than in its labels.
                self._named[id[:_LABEL_DIGITS]] = id
                return id
        return None

    @cached_property
    def _removed(self) -> dict[Surroundings, str]:
        ids = dict.fromkeys(self._replaced.latest(id) or id for id in self._replaced.redacted)
        lines = (
            (id, line) for id in ids for line in self._bytes_of(id).split(b"\n") if b"[REDACTED:" in line
        )
        return {around: id for id, line in lines for around in surroundings_in(line.decode(errors="replace"))}

    def _events_of(self, id: str, compact: bool) -> set[bytes]:
        """Return a Point's lines as they are stored, or `compact` as a budget prints them."""
        if (id, compact) not in self._events:
            self._events[id, compact] = set()
            with suppress(PointError, ValueError):
                point = self._points.load(id)
                self._events[id, compact].update(map(events.encode, point.events) if compact else point.lines)
        return self._events[id, compact]

    def _cost(self, id: str) -> int:
        return len(self._bytes_of(id)) + _BYTES_PER_READ

    def _bytes_of(self, id: str) -> bytes:
        if id not in self._stored:
            self._stored[id] = b""
            with suppress(PointError):
                point = self._points.load(id)
                message = events.encode({"title": point.title, "summary": point.summary})
                self._stored[id] = b"\n".join((b"", point.segment, point.manifest_json, message))
        return self._stored[id]


def _newest_first(points: Points, branches: Branches) -> Iterator[str]:
    for point in dag.readable_history(points.load, branches.everything().values()):
        yield point.id
