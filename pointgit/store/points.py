"""Read, write and verify Points as Git objects."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pointgit.git.objects.reading import FILE, Signature, TreeEntry
from pointgit.git.objects.store import Objects
from pointgit.git.repository import GitRepository
from pointgit.model import events
from pointgit.model.dag import (
    MANIFEST_FILE,
    MAX_MANIFEST_BYTES,
    SEGMENT_FILE,
    Load,
    Manifest,
    Point,
    damaged,
    parse_manifest,
)
from pointgit.model.errors import PointError
from pointgit.model.events import manifest_problem, parse_event

if TYPE_CHECKING:
    from pointgit.cache.graph import GraphCache


_SHAPE = [(MANIFEST_FILE.encode(), FILE), (SEGMENT_FILE.encode(), FILE)]
# Opening the cache costs about as much as reading this many Points.
_SHORT_WALK = 120


class Points:
    def __init__(self, git: GitRepository) -> None:
        self._git = git
        self._objects = git.objects
        self._known: dict[str, Point] = {}
        self._uncached: list[Point] = []
        self.cache_dir = git.state_dir / "cache"

    def load(self, id: str) -> Point:
        """Return a Point, from memory or the cache where that is quicker."""
        point = self._known.get(id)
        if point is None and len(self._known) >= _SHORT_WALK:
            self._known.update({found.id: found for found in self._cache.nearby(id, self._objects.blob)})
            point = self._known.get(id)
        if point is None:
            point = self._known[id] = self.read(id)
            self._uncached.append(point)
        return point

    def read(self, id: str) -> Point:
        """Read a Point from its objects. Reject a wrong tree, version or list of parents."""
        return self.read_with_manifest(id)[0]

    def read_with_manifest(self, id: str) -> tuple[Point, Manifest]:
        """Read a Point, and spare a long walk the cost of parsing its manifest a second time."""
        _, tree, parents, author, message = self._objects.commit(id)
        kind, entries = self._objects.read(tree)
        if kind != "tree" or not (files := self._tree_pattern.fullmatch(entries)):
            raise damaged(id, f"its tree is not exactly {MANIFEST_FILE} and {SEGMENT_FILE}")
        read_blob = self._objects.blob
        content = read_blob(files[1].hex())
        manifest = parse_manifest(id, content, parents)
        generation, count, segment_id = manifest["generation"], manifest["events"], files[2].hex()
        point = Point(id, parents, generation, count, author.person, message, content, segment_id, read_blob)
        return point, manifest

    def check_size(self, id: str) -> None:
        """Reject a Point whose files would inflate past their limits, without inflating them."""
        for entry in self._objects.tree(self._objects.commit(id).tree)[: len(_SHAPE)]:
            is_manifest = entry.name == MANIFEST_FILE.encode()
            limit = MAX_MANIFEST_BYTES if is_manifest else events.MAX_OBJECT_BYTES
            if entry.mode == FILE and self._objects.size(entry.id) > limit:
                raise damaged(
                    id, f"its {'manifest' if is_manifest else 'segment'} is over {limit // 10**6} MB"
                )

    def starting_with(self, prefix: str) -> list[str]:
        """List the commits with this prefix that are meant as Points, sound or not."""
        return [id for id in self._objects.starting_with(prefix) if self._has_manifest(id)]

    def write(self, manifest: Manifest, segment_id: str, message: str, author: Signature) -> str:
        """Write a Point around a stored segment. It is safe only once a ref reaches it."""
        blobs = self._objects.write_blob(events.encode(manifest) + b"\n"), segment_id
        tree = self._objects.write_tree(
            TreeEntry(*entry, id) for entry, id in zip(_SHAPE, blobs, strict=True)
        )
        return self._objects.write_commit(tree, manifest["parents"], author, message)

    def close(self) -> None:
        if "_cache" in self.__dict__:
            # The first Points of a walk are read without asking the cache, which may hold them already.
            if len(self._uncached) > _SHORT_WALK:
                self._cache.add(self._uncached)
            self._cache.close()
        self._known, self._uncached = {}, []

    @cached_property
    def _tree_pattern(self) -> re.Pattern[bytes]:
        """Match a Point's tree and its two ids, in a fifth of the time that parsing any tree takes."""
        size = self._objects.format.oid_length
        entries = (rb"0*%o %s\x00(.{%d})" % (mode, re.escape(name), size) for name, mode in _SHAPE)
        return re.compile(b"".join(entries), re.DOTALL)

    @cached_property
    def _cache(self) -> GraphCache:
        from pointgit.cache.graph import GraphCache

        return GraphCache(self.cache_dir, self._git.files)

    def _has_manifest(self, id: str) -> bool:
        if self._objects.read(id)[0] != "commit":
            return False
        names = {entry.name for entry in self._objects.tree(self._objects.commit(id).tree)}
        return names >= {name for name, _ in _SHAPE}


class Walk:
    """Walk history by commits alone, so that a damaged manifest hides nothing below it."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.parents: dict[str, tuple[str, ...]] = {}
        """Of every Point that has been reached. One whose commit cannot be read has none."""

    def parents_first(self, tips: Iterable[str]) -> Iterator[str]:
        """Give the history of `tips` that no earlier call has reached, parents first."""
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


def verify(points: Points, id: str) -> None:
    """Check a Point's objects, its tree, both schemas, its parents, its generation and its count."""
    points.check_size(id)
    verify_contents(points.read(id), points.load)


def verify_contents(point: Point, load: Load) -> None:
    """Finish checking a Point that has just been read from objects of a known size."""
    id = point.id
    if problem := manifest_problem(point.manifest):
        raise damaged(id, f"in its manifest, {problem}")
    if point.generation != 1 + max((load(parent).generation for parent in point.parents), default=0):
        raise damaged(id, "its generation is not one more than its parents' highest")
    for number, line in enumerate(io.BytesIO(point.segment), 1):
        try:
            parse_event(line.removesuffix(b"\n"), f"{SEGMENT_FILE}, line {number}")
        except PointError as error:
            raise damaged(id, error.message) from None
