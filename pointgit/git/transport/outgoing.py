"""Find the objects that the other side lacks, and give them to dulwich's pack writer.

The cost is in proportion to the difference. dulwich walks all history behind each ref that the other side
holds, and takes several times as long to copy a packed object (benchmarks/plain_dulwich.py).
"""

from __future__ import annotations

import heapq
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import count

from dulwich import pack

from pointgit.git.history import History
from pointgit.git.objects.reading import GITLINK, KIND_NUMBERS, Packs, TreeEntry
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.git.transport.incoming import too_big
from pointgit.model.errors import PointError, Progress
from pointgit.model.events import MAX_OBJECT_BYTES

# How far below a remote's former tip a commit is offered, in case the remote was rewound.
_REWOUND = (4, 32)
# A socket's time-out covers one whole write, however well the data flows.
_LONGEST_WRITE = 2**16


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
        for id in moved:
            for depth in range(1, _REWOUND[-1] + 1):
                if not (parents := self.parents(id)) or not self.holds(id := parents[0]):
                    break
                if depth in _REWOUND:
                    yield id

    def new_commits(self, wants: list[str], haves: Iterable[str]) -> list[str]:
        """List the commits that `wants` reach and `haves` do not, by walking down from both sides.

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


def build_pack(
    objects: Objects, ids: Sequence[str], progress: Progress | None, *, limited: bool = False
) -> Iterator[bytes]:
    """Yield a pack of `ids`, piece by piece. `limited` refuses an object that is too big to fetch."""
    records = pack_records(objects, ids, progress, limited=limited)
    return iter(pack.PackChunkGenerator(objects.format, len(ids), records))


def pack_records(
    objects: Objects, ids: Sequence[str], progress: Progress | None, *, limited: bool = False
) -> Iterator[pack.UnpackedObject]:
    """Yield `ids` in the form that dulwich's pack writer takes."""
    for number, (id, entry) in enumerate(_entries(objects, ids, limited), 1):
        # dulwich writes these chunks as the whole entry, so they include its header.
        record = pack.UnpackedObject(entry[0] >> 4 & 7, sha=bytes.fromhex(id))
        record.comp_chunks = [entry] if len(entry) <= _LONGEST_WRITE else _pieces(entry)
        yield record
        if progress and (number % 64 == 0 or number == len(ids)):
            progress(f"Packing objects: {number}/{len(ids)}")


def _entries(objects: Objects, ids: Sequence[str], limited: bool) -> Iterator[tuple[str, bytes]]:
    """Yield each id and its entry. Copy what is packed already, and compress the rest."""
    rest = dict.fromkeys(ids)
    with closing(Packs(objects.path, objects.format.oid_length)) as stored:
        stored.scan()
        for id, entry in stored.entries(ids):
            del rest[id]
            yield id, entry
    for id in rest:
        if limited and (size := objects.size(id)) > MAX_OBJECT_BYTES:
            raise too_big(f"object {id}", size)
        kind, content = objects.read(id)
        chunks = pack.pack_object_chunks(KIND_NUMBERS[kind], [content], objects.format, compression_level=1)
        yield id, b"".join(chunks)


def _pieces(data: bytes) -> list[bytes]:
    return [data[at : at + _LONGEST_WRITE] for at in range(0, len(data), _LONGEST_WRITE)]
