"""Looking at Points without changing any lineage."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.point import Point
from pointgit.operations.project import Project
from pointgit.operations.save.identity import Identity, identify_if_possible
from pointgit.operations.save.session import looking


class Listed(NamedTuple):
    """A Point, with what the refs say about it at present."""

    point: Point
    published: bool
    refs: Sequence[str]
    """Branches and `remote/branch` names whose tip it is."""


def log(
    project: Project,
    identity: Identity,
    revisions: Sequence[str] = (),
    all: bool = False,
    limit: int | None = None,
) -> Iterator[Listed]:
    """Newest first. By default, the history that the Session stands on."""
    tips = tips_at(project, identity, revisions)
    if all:
        tips += project.branches.everything().values()
    return islice(listing(project, tips), limit)


def show(project: Project, identity: Identity, revision: str | None = None) -> Listed:
    try:
        tips = tips_at(project, identity, [] if revision is None else [revision])
    except PointError as error:
        if error.kind != "revision" or not revision or not _is_code_commit(project, revision):
            raise
        message = f"{revision} is a code commit, not a Point"
        raise PointError("revision", message, f"point why {revision}") from None
    if not tips:
        raise PointError("revision", "there is no Point to show yet", "point stash, or point fetch")
    return next(listing(project, tips[:1]))


def listing(project: Project, tips: Sequence[str]) -> Iterator[Listed]:
    tracking = project.branches.tracking()
    names = defaultdict(list)
    for name, id in [*project.branches.local().items(), *tracking.items()]:
        names[id].append(name)
    history = dag.marked_history(project.load, tips, tracking.values())
    return (Listed(point, published, names.get(point.id, [])) for point, published in history)


def position(project: Project, identity: Identity) -> tuple[str | None, list[str]]:
    """The Session's branch and tips."""
    standing = looking(project, identify_if_possible(project, identity))
    return standing.state.branch, standing.tips


def tips_at(project: Project, identity: Identity, revisions: Sequence[str]) -> list[str]:
    """What the revisions name, or with none, where the Session stands."""
    return [project.resolve(revision).id for revision in revisions] or position(project, identity)[1]


def _is_code_commit(project: Project, revision: str) -> bool:
    """A branch's name does not count, since a Point Branch of that name is more likely meant."""
    if not re.match(r"(HEAD|[0-9a-f]+)($|[~^])", revision):
        return False
    try:
        project.resolve_code(revision)
    except PointError:
        return False
    return True
