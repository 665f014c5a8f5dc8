"""What one side has and the other lacks, at a cost in proportion to the difference.

dulwich walks all history behind each ref that the other side holds.
"""

from __future__ import annotations

import heapq
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count

from pointgit.git import history as ancestry
from pointgit.git.objects.parsing import GITLINK, TreeEntry
from pointgit.git.objects.store import MissingObject
from pointgit.git.repository import GitRepository
from pointgit.git.transport.exchange import Update
from pointgit.model.errors import PointError


class History:
    """The commits of a repository, as far as a shallow clone goes."""

    def __init__(self, git: GitRepository) -> None:
        self._objects = git.objects
        self._empty_tree = git.objects.hash("tree", b"")
        self._tree = lru_cache(256)(git.objects.tree)  # each is read again as its child's base
        self._header = ancestry.History(git).header

    def holds(self, id: str) -> bool:
        """Whether `id` is a sound commit that is present."""
        try:
            self._header(id)
        except PointError:
            return False  # so nothing is assumed of it, and whatever needs it meets the error again
        return True

    def parents(self, id: str) -> list[str]:
        return self._header(id).parents

    def missing(self, wants: Iterable[str], haves: Iterable[str]) -> list[str]:
        """All objects that `wants` reach and `haves` do not, and sometimes a few that both reach."""
        found: dict[str, None] = {}
        tips = []
        compared: set[tuple[str, ...]] = set()
        for id in wants:
            kind, content = self._objects.read(id)
            while kind == "tag":
                found[id] = None
                id = content.split(None, 2)[1].decode()
                kind, content = self._objects.read(id)
            if kind == "commit":
                tips.append(id)
            else:
                found.update(dict.fromkeys(self._changed(id, (), compared) if kind == "tree" else [id]))
        commits = self._new_commits(tips, haves)
        found.update(dict.fromkeys(commits))
        for id in commits:
            bases = tuple(self._header(parent).tree for parent in self.parents(id) if self.holds(parent))
            found.update(dict.fromkeys(self._changed(self._header(id).tree, bases, compared)))
        return list(found)

    def _new_commits(self, wants: list[str], haves: Iterable[str]) -> list[str]:
        """Walk down from both sides, until every path from `wants` has met the other side's history.

        A commit is left out only when it is proven to be had. Times only choose what to read next. Since
        they can mislead, the other side's history is also read breadth first, and faster than ours.
        """
        order = count()
        ours: list[tuple[int, int, str]] = []
        theirs: list[tuple[int, int, str]] = []
        in_turn: deque[str] = deque()
        walked: dict[str, None] = {}
        queued: set[str] = set()
        had: set[str] = set()

        def enqueue(heap: list[tuple[int, int, str]], id: str) -> None:
            heapq.heappush(heap, (-self._header(id).time, next(order), id))

        def want(ids: Iterable[str]) -> None:
            for id in ids:
                if id not in had and id not in queued:
                    queued.add(id)
                    enqueue(ours, id)

        def have(ids: Iterable[str]) -> None:
            pending = list(ids)
            while pending:
                if (id := pending.pop()) not in had:
                    had.add(id)
                    if id in walked:
                        pending += self.parents(id)
                    elif self.holds(id):
                        enqueue(theirs, id)
                        in_turn.append(id)

        have(haves)
        want(wants)
        while ours:
            if (id := heapq.heappop(ours)[2]) in had:
                continue
            walked[id] = None
            want(self.parents(id))
            for _ in range(2 * len(theirs)):
                if not (ours and theirs) or theirs[0][0] > ours[0][0]:
                    break
                have(self.parents(heapq.heappop(theirs)[2]))
            for _ in range(2 + len(walked).bit_length()):
                if ours and in_turn:
                    have(self.parents(in_turn.popleft()))
        return [id for id in walked if id not in had]

    def _changed(self, root: str, bases: tuple[str, ...], compared: set[tuple[str, ...]]) -> Iterator[str]:
        """The objects in a tree that none of `bases` holds at the same path."""
        pending = [(root, *bases)]
        while pending:
            tree, *others = comparison = pending.pop()
            if tree in others or comparison in compared:
                continue
            compared.add(comparison)
            if tree == self._empty_tree and tree not in self._objects:
                continue  # every Git knows it without storing it
            yield tree
            before = [entry for other in others for entry in self._entries_if_held(other)]
            unchanged = {entry.id for entry in before if entry.mode != GITLINK}
            directories: dict[bytes, list[str]] = {}
            for name, mode, id in before:
                if stat.S_ISDIR(mode):
                    directories.setdefault(name, []).append(id)
            for name, mode, id in self._tree(tree):
                if mode == GITLINK or id in unchanged:
                    continue
                if stat.S_ISDIR(mode):
                    pending.append((id, *directories.get(name, ())))
                else:
                    yield id

    def _entries_if_held(self, tree: str) -> list[TreeEntry]:
        """A partial clone may lack the tree of a commit that it holds."""
        try:
            return self._tree(tree)
        except MissingObject:
            return []


def to_send(git: GitRepository, updates: Iterable[Update], refs: Mapping[str, str], prefix: str) -> list[str]:
    """The objects that `updates` need, where the remote has all below those of its `refs` under `prefix`."""
    haves = (id for name, id in refs.items() if name.startswith(prefix))
    return History(git).missing([update.new for update in updates if update.new], haves)


class Negotiation:
    """Offers commits from the tips downwards, and stops below those that the other side holds too."""

    def __init__(self, history: History, tips: Iterable[str]) -> None:
        self.common: list[str] = []
        """What the other side has acknowledged."""
        self._history = history
        self._queue = deque((id, 0) for id in dict.fromkeys(tips))
        self._seen = {id for id, _ in self._queue}
        self._walked: set[str] = set()
        self._shared: set[str] = set()

    def rounds(self) -> Iterator[list[str]]:
        size = len(self._queue) + 3
        while offer := self._offer(size):
            yield offer
            size = min(4 * size, 256)  # more could fill the pipe with answers while we still write

    def acknowledge(self, id: str) -> None:
        if id in self._walked and id not in self._shared:
            self.common.append(id)
            pending = [id]
            while pending:
                if (id := pending.pop()) not in self._shared:
                    self._shared.add(id)
                    pending += self._history.parents(id) if id in self._walked else ()

    def _offer(self, size: int) -> list[str]:
        offer: list[str] = []
        while self._queue and len(offer) < size:
            id, depth = self._queue.popleft()
            if id in self._shared or not self._history.holds(id):
                continue
            self._walked.add(id)
            for parent in self._history.parents(id):
                if parent not in self._seen:
                    self._seen.add(parent)
                    self._queue.append((parent, depth + 1))
            # The gaps widen with depth, so a history that is not shared at all takes few offers.
            if depth % (1 << max(depth.bit_length() - 7, 0)) == 0:
                offer.append(id)
        return offer
