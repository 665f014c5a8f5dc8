"""The parents of code commits, as far as this clone has them."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from pointgit.git.objects import MissingObject
from pointgit.git.parsing import parse_links
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError


class Header(NamedTuple):
    tree: str
    parents: list[str]
    time: int
    """The committer's. It may order a walk, but never ends one."""


class History:
    """Reads no more of each commit than a walk needs."""

    def __init__(self, git: GitRepository) -> None:
        self._objects = git.objects
        self._shallow = shallow(git)
        self._headers: dict[str, Header] = {}

    def header(self, id: str) -> Header:
        """A commit at a shallow boundary has no parents."""
        if id not in self._headers:
            self._headers[id] = self._read(id)
        return self._headers[id]

    def _read(self, id: str) -> Header:
        kind, content = self._objects.read(id)
        try:
            tree, parents, rest = parse_links(content if kind == "commit" else b"", len(id))
        except ValueError:
            raise PointError("damaged", f"object {id} is not a valid commit", "point doctor") from None
        time = rest.partition(b"\ncommitter ")[2].partition(b"> ")[2].partition(b" ")[0]
        return Header(tree, [] if id in self._shallow else parents, int(time) if time.isdigit() else 0)


def shallow(git: GitRepository) -> set[str]:
    """The commits whose parents this clone leaves out. dulwich finds none from a linked worktree."""
    try:
        return set((git.common_dir / "shallow").read_text().split())
    except FileNotFoundError:
        return set()


def is_ancestor(git: GitRepository, ancestor: str, descendant: str) -> bool:
    """Whether `descendant` is or reaches `ancestor`. A commit that this clone lacks reaches no other.

    Both sides are walked, newest first. What `ancestor` reaches cannot lead to it, so the walk ends
    when nothing else is left. A wrong clock makes that later, but never changes the answer.
    """
    if ancestor == descendant:
        return True
    history = History(git)
    try:
        queue = sorted((-history.header(id).time, 0, id) for id in (ancestor, descendant))
    except MissingObject:
        return False
    behind, seen, promising = {ancestor}, {ancestor, descendant}, {descendant}
    while promising:
        _, distance, id = heapq.heappop(queue)
        promising.discard(id)
        for parent in history.header(id).parents:
            if parent == ancestor:
                return True
            if id in behind and parent not in behind:
                behind.add(parent)
                promising.discard(parent)
            elif parent not in seen:
                promising.add(parent)
            else:
                continue
            seen.add(parent)
            # Among commits of one second the ancestor's side goes twice as fast, so that it can catch up.
            stride = 1 if parent in behind else 2
            heapq.heappush(queue, (-history.header(parent).time, distance + stride, parent))
    return False
