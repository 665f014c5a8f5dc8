"""Downloading a remote's tips, and telling the sound ones from the rest. No ref moves here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from pointgit.git.transport.connection import Connection
from pointgit.git.transport.exchange import BadObjects, Choose
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.point import Point
from pointgit.model.progress import Progress
from pointgit.operations.project import Project
from pointgit.store.branches import HEADS
from pointgit.store.verification import verify, verify_contents


class Receiver:
    def __init__(self, project: Project, connection: Connection, progress: Progress | None) -> None:
        self.problems: dict[str, str] = {}
        """What is wrong with each tip that failed."""
        self.verified: set[str] = set()
        """The Points that were new here, and have passed."""
        self._project = project
        self._connection = connection
        self._progress = progress
        self._whole = set(project.branches.everything().values())
        """Tips whose whole history is here."""
        self._arrived: dict[str, Point] = {}

    def receive(self, wanted: Callable[[str], bool]) -> dict[str, str]:
        """Get the remote's branches whose names are `wanted`, and return all of its branches."""
        found: dict[str, str] = {}

        def lacking() -> list[str]:
            return [id for name, id in found.items() if wanted(name) and not self.has(id)]

        def choose(refs: dict[str, str]) -> list[str]:
            found.update(branches_in(refs))
            self.recognise(found.values())
            return lacking()

        try:
            self._download(choose)
        except BadObjects:
            if not found:
                raise
            # A remote that has lost an object of one branch refuses to pack any, so ask for each alone.
            for tip in sorted(set(lacking())):
                self._download_alone(tip)
        self._verify([id for id in lacking() if id not in self.problems])
        return found

    def recognise(self, ids: Iterable[str]) -> None:
        """Count as here those of `ids` that lie below a tip that is."""
        self._whole |= dag.contained(self._project.load, self._whole, filter(self.is_unknown, ids))

    def has(self, id: str) -> bool:
        return id in self._whole and dag.is_readable(self._project.load, id)

    def is_unknown(self, id: str) -> bool:
        return id not in self.problems and not self.has(id)

    def _download(self, choose: Choose) -> None:
        # A remote must not be told of history that ends in damage, which this fetch may replace.
        self._connection.fetch(HEADS, choose, filter(self.has, self._whole))

    def _download_alone(self, tip: str) -> None:
        try:
            self._download(lambda refs: [tip] if tip in refs.values() else [])
        except BadObjects as error:
            self.problems[tip] = error.message
        else:
            self._verify([tip])

    def _verify(self, tips: Sequence[str]) -> None:
        """In one walk, which is halved until the tips that fail stand alone."""
        if not tips:
            return
        try:
            for point in dag.newest_first(self._load, tips, without=self._whole):
                if point.id not in self.verified:
                    self._verify_point(point)
        except PointError as error:
            if half := len(tips) // 2:
                self._verify(tips[:half])
                self._verify(tips[half:])
            else:
                self.problems[tips[0]] = error.message
        else:
            self._whole.update(tips)

    def _verify_point(self, point: Point) -> None:
        if point.id in self._arrived and point.segment_id in self._connection.arrived:
            verify_contents(point, self._load)
        else:
            verify(self._project.points, point.id)
        self.verified.add(point.id)
        if self._progress:
            self._progress(f"Checking Points: {len(self.verified):,}")

    def _load(self, id: str) -> Point:
        """What has arrived is read from its objects: a cache may know a Point whose objects are gone."""
        if id not in self._connection.arrived:
            return self._project.load(id)
        if id not in self._arrived:
            self._arrived[id] = self._project.points.read(id)
        return self._arrived[id]


def branches_in(refs: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(HEADS): id for name, id in sorted(refs.items()) if name.startswith(HEADS)}
