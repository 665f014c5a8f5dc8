"""Replacement Points. Each depends only on its Point and the rules, so a second run makes the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pointgit.model.errors import PointError
from pointgit.model.point import Point
from pointgit.model.secrets.manifests import redacted_manifest
from pointgit.model.segment import Line, suggested_title
from pointgit.operations.project import Project
from pointgit.store.replaced import ReplacedLog

_PART = r" \(part \d+ of \d+\)$"


class Replaced(NamedTuple):
    old: str
    new: str | None
    """None in a dry run."""
    title: str
    """Without its secrets."""
    kinds: Sequence[str]
    """The kind of each secret. Empty for a Point that only has a new parent."""


class Replacements:
    """Scans history on demand, and remembers what became of each Point."""

    def __init__(
        self,
        project: Project,
        literals: Sequence[str],
        frozen: Container[str],
        dry_run: bool,
        progress: Callable[[str], None] | None,
    ) -> None:
        self._project, self._frozen = project, frozen
        self._dry_run, self._progress = dry_run, progress
        self.redactor = project.make_redactor(literals)
        self._seen: set[str] = set()
        self._chain_titles: dict[str, tuple[str, str]] = {}
        self.replaced: dict[str, Replaced] = {}
        """By old id, parents first."""
        self.exposed: dict[str, Sequence[str]] = {}
        """The kinds of secret in each frozen Point that has any."""
        self.unreadable: dict[str, str] = {}

    def of(self, tip: str) -> str:
        """What takes the place of `tip`, which is itself if its history is clean."""
        made = {}
        for id in parents_first(self._project, [tip], self._seen):
            try:
                self._replace(self._project.points.read(id))
            except (PointError, ValueError) as error:
                if isinstance(error, PointError) and error.kind not in ("damaged", "unsupported"):
                    raise
                self.unreadable[id] = str(error)
            if self.known(id) != id:
                made[id] = self.known(id)
            if self._progress:
                self._progress(f"Looking for secrets: {len(self._seen):,} Points")
        # Transcripts still name the old Points, which a prune will remove once the refs have moved.
        ReplacedLog(self._project.git).add(
            made, (new for old, new in made.items() if self.replaced[old].kinds)
        )
        return self.known(tip)

    def known(self, id: str) -> str:
        """The same, among the Points that have been scanned."""
        return (id in self.replaced and self.replaced[id].new) or id

    def _replace(self, point: Point) -> None:
        objects, stored = self._project.git.objects, point.segment
        segment, kinds = self.redactor.lines(stored)
        message, in_message = self.redactor.text(self._retitled(point, stored, segment))
        segment_id = None if kinds else point.segment_id
        manifest, in_manifest = redacted_manifest(self.redactor, point.manifest)
        kinds += in_message + in_manifest
        if point.id in self._frozen:
            self.exposed |= {point.id: kinds} if kinds else {}
        elif kinds or any(parent in self.replaced for parent in point.parents):
            new = None
            if not self._dry_run:
                # A join that was saved during an earlier run may have both a Point and its replacement.
                manifest["parents"] = list(dict.fromkeys(map(self.known, point.parents)))
                manifest |= {"redactions": manifest.get("redactions", 0) + len(kinds), "replaces": point.id}
                author = objects.commit(point.id).author
                segment_id = segment_id or objects.write_blob(segment)
                new = self._project.points.write(manifest, segment_id, message, author)
            self.replaced[point.id] = Replaced(point.id, new, message.partition("\n")[0], kinds)

    def _retitled(self, point: Point, stored: bytes, segment: bytes) -> str:
        """A title that was cut from an event may end in half a secret, which no rule would find."""
        titles = self._chain_titles.get(point.parents[0]) if point.parents else None
        if titles is None and segment != stored:
            titles = _title_for(stored), _title_for(segment)
        if titles is None or re.sub(_PART, "", point.title) != titles[0]:
            return point.message
        if re.search(_PART, point.title):
            self._chain_titles[point.id] = titles
        return titles[1] + point.message.removeprefix(titles[0])


def parents_first(project: Project, tips: Iterable[str], seen: set[str]) -> Iterator[str]:
    """The history of `tips` that is not in `seen`, to which it is added. It goes on past damaged Points."""
    stack = [(tip, False) for tip in tips]
    while stack:
        id, expanded = stack.pop()
        if expanded:
            yield id
        elif id not in seen:
            seen.add(id)
            stack.append((id, True))
            with suppress(PointError):  # the caller meets the same error when it reads the Point
                stack += [(parent, False) for parent in project.git.objects.commit(id).parents]


def _title_for(segment: bytes) -> str:
    return suggested_title(Line(data) for data in segment.split(b"\n") if data)
