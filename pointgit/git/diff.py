"""The files that differ between two trees."""

import stat
from collections.abc import Iterator
from typing import NamedTuple

from pointgit.git.objects import Objects
from pointgit.git.parsing import TreeEntry


class Difference(NamedTuple):
    path: bytes
    old: TreeEntry | None
    new: TreeEntry | None


def differences(objects: Objects, old: str | None, new: str | None) -> Iterator[Difference]:
    """In Git's order, with no rename detection. None is the empty tree.

    dulwich.diff_tree does this too, but importing it takes longer than a typical comparison.
    """
    pending = _compare(objects, b"", old, new)
    while pending:
        path, before, after = difference = pending.pop()
        if path.endswith(b"/"):
            pending += _compare(objects, path, before.id if before else None, after.id if after else None)
        else:
            yield difference


def _compare(objects: Objects, directory: bytes, old: str | None, new: str | None) -> list[Difference]:
    """One level, last first. The path of a directory ends in a slash."""
    sides = [set(objects.tree(id)) if id else set() for id in (old, new)]
    before, after = (
        {entry.name + b"/" * stat.S_ISDIR(entry.mode): entry for entry in own}
        for own in (sides[0] - sides[1], sides[1] - sides[0])
    )
    names = sorted(before.keys() | after.keys(), reverse=True)
    return [Difference(directory + name, before.get(name), after.get(name)) for name in names]
