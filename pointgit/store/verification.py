"""The full check of a Point that came from outside, or that `doctor` is looking at."""

from __future__ import annotations

import io

from pointgit.model.dag import Load
from pointgit.model.errors import PointError
from pointgit.model.point import SEGMENT_FILE, Point, damaged
from pointgit.model.validation import manifest_problem, parse_event
from pointgit.store.points import Points


def verify(points: Points, id: str) -> None:
    """Complete objects, the tree's shape, both schemas, matching parents, the generation and the count."""
    points.check_size(id)
    verify_contents(points.read(id), points.load)


def verify_contents(point: Point, load: Load) -> None:
    """What is left for a Point that has just been read from objects of a known size."""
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
