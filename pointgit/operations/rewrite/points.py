"""Write the Points that replace unpublished ones: without their secrets, or with an author.

Each depends only on its Point and the rules, so a second run writes the same.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.dag import Manifest, Point, damaged
from pointgit.model.errors import PointError, Progress
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.segment import Line, suggested_title
from pointgit.operations.project import Project
from pointgit.operations.rewrite import scan
from pointgit.operations.save import clean
from pointgit.store.lookup import ReplacedLog
from pointgit.store.points import Walk

_PART = r" \(part \d+ of \d+\)$"
_BATCH = 100


class Replaced(NamedTuple):
    """Describe a Point that has been replaced."""

    old: str
    new: str | None
    """None in a dry run."""
    title: str
    """Without its secrets."""
    kinds: Sequence[str]
    """The kind of each secret. Empty for a Point that only has a new parent."""


class Exposed(NamedTuple):
    """Describe a Point that keeps its secrets, because others may have it."""

    point: str
    kinds: Sequence[str]
    published: bool
    """False if a push tried to send it, and no remote is known to hold it."""


class Unchecked:
    """Collect damage, so that one unreadable Point or file does not keep the secrets in the others."""

    def __init__(self) -> None:
        self.causes: dict[str, None] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Note any damage that the block meets, and go on after the block."""
        try:
            yield
        except PointError as error:
            if error.kind not in ("damaged", "unsupported"):
                raise
            self.causes[error.message] = None


class _Contents(NamedTuple):
    """Hold a Point's contents, once its secrets are marked."""

    segment: bytes | None
    """None if it is unchanged."""
    message: str
    manifest: Manifest
    kinds: list[str]


class Replacements(ABC):
    """Replace Points as their history is scanned, and remember what became of each."""

    def __init__(self, project: Project) -> None:
        self.replaced: dict[str, Replaced] = {}
        """By old id, parents first."""
        self._project = project
        self._walk, self._others_walk = Walk(project.git.objects), Walk(project.git.objects)
        self._published = set(self._others_walk.parents_first(project.branches.tracking().values()))

    @abstractmethod
    def scan(self, tips: Iterable[str]) -> None:
        """Make the replacements for the history of `tips`. No ref reaches them yet."""

    def id_for(self, id: str) -> str:
        """Return what takes the place of a scanned Point, which is itself if it has not been replaced."""
        return (id in self.replaced and self.replaced[id].new) or id

    def ids_for(self, ids: Iterable[str]) -> list[str]:
        """Map ids to their replacements, once each, since a list may name both an old and a new id."""
        return list(dict.fromkeys(map(self.id_for, ids)))

    def _has_new_parent(self, parents: Iterable[str]) -> bool:
        return any(parent in self.replaced for parent in parents)


class WithAuthor(Replacements):
    """Put a name on Points that were saved with no Git identity, which a strict host refuses.

    Unlike a secret, that may change after a push has tried to send them.
    """

    def __init__(self, project: Project, person: str) -> None:
        super().__init__(project)
        self._person = person

    def scan(self, tips: Iterable[str]) -> None:
        project, pairs = self._project, {}
        for id in self._walk.parents_first(tips):
            if id in self._published or not dag.is_readable(project.load, id):
                continue
            point = project.load(id)
            if scan.lacks_author(point) or self._has_new_parent(point.parents):
                author = project.git.objects.commit(id).author
                author = author._replace(person=self._person) if scan.lacks_author(point) else author
                manifest = {**point.manifest, "parents": self.ids_for(point.parents), "replaces": id}
                pairs[id] = project.points.write(manifest, point.segment_id, point.message, author)
                self.replaced[id] = Replaced(id, pairs[id], point.title, [])
        ReplacedLog(project.git).add(pairs, ())


class WithoutSecrets(Replacements):
    """Take secrets out of Points. One that others may have is only listed as `exposed`."""

    def __init__(
        self,
        project: Project,
        redactor: Redactor,
        unchecked: Unchecked,
        dry_run: bool,
        progress: Progress | None,
    ) -> None:
        super().__init__(project)
        self._redactor, self._unchecked = redactor, unchecked
        self._dry_run, self._progress = dry_run, progress
        self._sent = set(self._others_walk.parents_first(scan.sent(project)))
        self._chain_titles: dict[str, tuple[str, str]] = {}
        """The old and the new title that each part of a long save hands on to the next."""
        self.exposed: list[Exposed] = []

    def scan(self, tips: Iterable[str]) -> None:
        ids, earlier, known = list(self._walk.parents_first(tips)), len(self.replaced), -1
        while known < len(self._redactor.known):  # a secret that a Point reveals may be in an earlier one
            known = len(self._redactor.known)
            parents, suspects = self._survey(ids)
        for id, its_parents in parents.items():
            if id in suspects or self._has_new_parent(its_parents):
                with self._unchecked.noting():
                    self._replace(self._project.points.read(id), id in suspects)
        if not self._dry_run:  # transcripts still hold the secrets, and output that quotes them
            clean.remember(self._project.git, self._redactor.known)
        if len(self.replaced) > earlier:
            # Transcripts still name the old Points, which a prune will remove once the refs have moved.
            made = [each for each in islice(self.replaced.values(), earlier, None) if each.new]
            pairs = {each.old: self.id_for(each.old) for each in made}
            ReplacedLog(self._project.git).add(pairs, (pairs[each.old] for each in made if each.kinds))

    def _survey(self, ids: Sequence[str]) -> tuple[dict[str, Sequence[str]], set[str]]:
        """Return the parents of each readable Point, and the Points that may hold a secret."""
        parents: dict[str, Sequence[str]] = {}
        suspects: set[str] = set()
        for start in range(0, len(ids), _BATCH):
            points = []
            for id in ids[start : start + _BATCH]:
                with self._unchecked.noting():
                    points.append(self._project.points.read(id))
            parents |= {point.id: point.parents for point in points}
            suspects |= self._suspects(points)
            if self._progress:
                self._progress(f"Looking for secrets: {len(parents):,} of {len(ids):,} Points")
        return parents, suspects

    def _suspects(self, points: Sequence[Point]) -> set[str]:
        """Scan many Points at once, which is much quicker than a scan of each."""
        try:
            return {id for id, _ in scan.secrets_in(self._redactor, points, None)}
        except (PointError, ValueError):
            return {point.id for point in points}  # taken one by one, the damaged one is named

    def _replace(self, point: Point, is_suspect: bool) -> None:
        """Replace a Point that has secrets or a new parent, unless others may have it."""
        contents = _Contents(None, point.message, point.manifest, [])
        if is_suspect or self._chain_title(point):
            contents = self._cleaned(point)
        if point.id in self._published or point.id in self._sent:
            if contents.kinds:
                self.exposed.append(Exposed(point.id, contents.kinds, point.id in self._published))
        elif contents.kinds or self._has_new_parent(point.parents):
            new = None if self._dry_run else self._write(point, contents)
            self.replaced[point.id] = Replaced(
                point.id, new, contents.message.partition("\n")[0], contents.kinds
            )

    def _cleaned(self, point: Point) -> _Contents:
        stored = point.segment
        try:
            segment, in_segment = self._redactor.lines(stored)
            message, in_message = self._redactor.text(self._retitled(point, stored, segment))
        except ValueError as error:
            raise damaged(point.id, f"an event is not valid JSON: {error}") from None
        manifest, in_manifest = self._redactor.manifest(point.manifest)
        return _Contents(
            segment if in_segment else None, message, manifest, in_segment + in_message + in_manifest
        )

    def _write(self, point: Point, contents: _Contents) -> str:
        objects = self._project.git.objects
        manifest = contents.manifest | {
            "parents": self.ids_for(point.parents),
            "redactions": contents.manifest.get("redactions", 0) + len(contents.kinds),
            "replaces": point.id,
        }
        segment_id = point.segment_id if contents.segment is None else objects.write_blob(contents.segment)
        return self._project.points.write(
            manifest, segment_id, contents.message, objects.commit(point.id).author
        )

    def _retitled(self, point: Point, stored: bytes, segment: bytes) -> str:
        """Make a title again if it was cut from an event, since it may end in half a secret."""
        titles = self._chain_title(point)
        if titles is None and segment != stored:
            titles = _title_for(stored), _title_for(segment)
        if titles is None or re.sub(_PART, "", point.title) != titles[0]:
            return point.message
        if re.search(_PART, point.title):
            self._chain_titles[point.id] = titles
        return titles[1] + point.message.removeprefix(titles[0])

    def _chain_title(self, point: Point) -> tuple[str, str] | None:
        return self._chain_titles.get(point.parents[0]) if point.parents else None


def _title_for(segment: bytes) -> str:
    return suggested_title(Line(data) for data in segment.split(b"\n") if data)
