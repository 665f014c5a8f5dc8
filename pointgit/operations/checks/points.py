"""Which packs and Points are sound, going by their objects alone."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pointgit.git import pack_files
from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.point import MAX_MANIFEST_BYTES
from pointgit.model.progress import Progress
from pointgit.operations.checks.findings import Problem, quoted
from pointgit.store.points import Points
from pointgit.store.verification import verify_contents
from pointgit.store.walk import Walk


def pack_problems(git: GitRepository) -> Iterator[Problem]:
    for pack in pack_files.mismatched(git.objects):
        index = quoted(pack.with_suffix(".idx"))
        hint = (
            f"if only its index is damaged: rm -f {index} && git index-pack {quoted(pack)}\n"
            f"otherwise set it aside, and point doctor lists what is missing: mv {quoted(pack)} "
            f"{quoted(git.common_dir)} && rm -f {index}"
        )
        yield Problem("file", f"{pack} does not match its index", hint, damage=True)


class Damage(NamedTuple):
    error: PointError
    object: str | None
    """The one that is missing or corrupt. None if the objects are as they were written."""


class PointChecks:
    """Checks history on demand, and remembers what it found."""

    def __init__(self, git: GitRepository, progress: Progress | None) -> None:
        self._objects, self._progress = git.objects, progress
        self._points, self._walk = Points(git), Walk(git.objects)
        self.load = cache(self._points.read)
        """The cache on disk would vouch for a Point whose objects have gone since."""
        self.damage: dict[str, Damage] = {}
        self.damaged_below: dict[str, frozenset[str]] = {}
        """For each Point that has been checked, the damaged ones in its history."""

    def is_sound(self, tip: str) -> bool:
        """Whether the Point and all its history are."""
        for id in self._walk.parents_first([tip]):
            below = frozenset[str]().union(
                *(self.damaged_below.get(each, ()) for each in self._walk.parents[id])
            )
            if damage := self._damage_in(id):
                self.damage[id], below = damage, below | {id}
            self.damaged_below[id] = below
            if self._progress:
                self._progress(f"Checking Points: {len(self.damaged_below):,}")
        return not self.damaged_below[tip]

    def last_sound(self, tip: str) -> str | None:
        """The newest sound Point on the line of first parents."""
        while not self.is_sound(tip):
            if not self._walk.parents[tip]:
                return None
            tip = self._walk.parents[tip][0]
        return tip

    def is_foreign(self, id: str) -> bool:
        """A readable object that was never meant as a Point, such as a code commit."""
        if dag.is_readable(self.load, id):
            return False
        try:
            self._intact(id)
            return not self._points.starting_with(id)
        except PointError:
            return False

    def _damage_in(self, id: str) -> Damage | None:
        contents: dict[str, bytes] = {}
        suspect = id
        try:
            for suspect in self._objects_of(id):
                contents[suspect] = self._intact(suspect)
            self._verify(id, contents)
        except PointError as error:
            return Damage(error, None if suspect in contents else suspect)
        return None

    def _verify(self, id: str, contents: dict[str, bytes]) -> None:
        if max(map(len, contents.values())) > MAX_MANIFEST_BYTES:  # the lowest of the limits
            self._points.check_size(id)
        point = self.load(id)
        # Without its parents' generations, the full check would only repeat their damage.
        if all(dag.is_readable(self.load, parent) for parent in point.parents):
            verify_contents(point._replace(read_blob=contents.__getitem__), self.load)

    def _objects_of(self, id: str) -> Iterator[str]:
        """Each is given before it is parsed here."""
        yield id
        yield (tree := self._objects.commit(id).tree)
        yield from (entry.id for entry in self._objects.tree(tree)[:2])

    def _intact(self, id: str) -> bytes:
        kind, content = self._objects.read(id)
        if self._objects.hash(kind, content) != id:
            raise PointError("damaged", f"object {id} does not match its hash")
        return content
