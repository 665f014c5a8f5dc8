"""Find what one side has and the other lacks, at a cost in proportion to the difference.

dulwich walks all history behind each ref that the other side holds.
"""

from __future__ import annotations

import heapq
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import count

from pointgit.git.history import History
from pointgit.git.objects.reading import GITLINK, TreeEntry
from pointgit.git.objects.store import MissingObject
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_REWOUND = (4, 32)


class ObjectWalk:
    """Walk the commits and trees of a repository, as far as a shallow clone goes."""

    def __init__(self, git: GitRepository) -> None:
        self._objects = git.objects
        self._empty_tree = git.objects.hash("tree", b"")
        self._tree = lru_cache(256)(git.objects.tree)  # each is read again as its child's base
        self._header = History(git).header

    def holds(self, id: str) -> bool:
        """Tell whether `id` is a sound commit that is present."""
        try:
            self._header(id)
        except PointError:
            return False  # so nothing is assumed of it, and whatever needs it meets the error again
        return True

    def parents(self, id: str) -> list[str]:
        return self._header(id).parents

    def missing(self, wants: Iterable[str], haves: Iterable[str]) -> list[str]:
        """List the objects that `wants` reach and `haves` do not, and sometimes a few that both reach."""
        found: dict[str, None] = {}
        tips, haves = [], list(haves)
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
        commits = self.new_commits(tips, haves)
        found.update(dict.fromkeys(commits))
        for id in commits:
            tree, parents, _ = self._header(id)
            # If the other side has nothing, comparing trees only costs time.
            bases = tuple(self._header(each).tree for each in parents if self.holds(each)) if haves else ()
            for object in self._changed(tree, bases, compared):
                found[object] = None
        return list(found)

    def offers(
        self, haves: Iterable[str], shared: Iterable[str], advertised: Collection[str]
    ) -> Iterator[str]:
        """Yield commits from which a remote can tell what is here, the most telling first.

        dulwich makes its offers in one round, so they are chosen from what is known: the remote holds
        what it has `advertised`, and most likely the `shared` tips.
        """
        current, tips = set(advertised), list(filter(self.holds, dict.fromkeys(haves)))
        shared = list(filter(self.holds, shared))
        moved = [id for id in shared if id not in current]
        known = list(dict.fromkeys([*moved, *shared, *filter(current.__contains__, tips)]))
        yield from known
        others = self.new_commits(tips, known)
        are_tips = set(tips)
        # The gaps widen with depth, so a history that is not shared at all takes few offers.
        for depth, id in enumerate(others):
            if id in are_tips or depth % (1 << max(depth.bit_length() - 4, 0)) == 0:
                yield id
        for id in moved:  # in case the remote was put back to an earlier state
            for depth in range(1, _REWOUND[-1] + 1):
                if not (parents := self.parents(id)) or not self.holds(id := parents[0]):
                    break
                if depth in _REWOUND:
                    yield id

    def new_commits(self, wants: list[str], haves: Iterable[str]) -> list[str]:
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
        """Yield the objects in a tree that none of `bases` holds at the same path."""
        pending = [(root, *bases)]
        while pending:
            tree, *others = comparison = pending.pop()
            if tree in others or comparison in compared:
                continue
            compared.add(comparison)
            if tree == self._empty_tree and tree not in self._objects:
                continue  # every Git knows it without storing it
            yield tree
            unchanged: set[str] = set()
            directories: dict[bytes, list[str]] = {}
            for other in others:
                for name, mode, id in self._entries_if_held(other):
                    if mode != GITLINK:
                        unchanged.add(id)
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
        """Read a tree, unless this is a partial clone that lacks it."""
        try:
            return self._tree(tree)
        except MissingObject:
            return []
