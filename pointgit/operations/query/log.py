"""List and show Points, without changing any lineage."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.operations.save.session import Identity, OpenSession, identify_if_possible, looking
from pointgit.operations.sessions import choose_session, points_by_session


class Listed(NamedTuple):
    """Hold a Point, with what the refs say about it at present."""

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
    session: str | None = None,
) -> Iterator[Listed]:
    """List Points, newest first: by default the caller's history, or with `session` only that one's."""
    if session is None:
        others = project.branches.everything().values() if all else ()
        return islice(listing(project, [*tips_at(project, identity, revisions), *others]), limit)
    by_session = points_by_session(project)
    own = {point.id for point in by_session[choose_session(session, by_session)]}
    tips = tips_at(project, identity, revisions) if revisions and not all else list(own)
    return islice((each for each in listing(project, tips) if each.point.id in own), limit)


def show(project: Project, identity: Identity, revision: str | None = None) -> Listed:
    """Return the Point that `revision` names, or by default the one that the Session stands on."""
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
    """Walk the history of `tips`, newest first."""
    tracking = project.branches.tracking()
    names = defaultdict(list)
    for name, id in [*project.branches.local().items(), *tracking.items()]:
        names[id].append(name)
    history = dag.marked_history(project.load, tips, tracking.values())
    return (Listed(point, published, names.get(point.id, [])) for point, published in history)


def position(project: Project, identity: Identity) -> tuple[str | None, list[str]]:
    """Return the Session's branch, and the tips of its history as it is now."""
    session = looking(project, identify_if_possible(project, identity))
    return session.state.branch, current_tips(session)


def current_tips(session: OpenSession) -> list[str]:
    """Return the Session's tips, or its branch's tip if that has simply moved on from them.

    The anonymous Session is whoever is at the terminal, so its branch always counts.
    """
    project, tips, branch = session.project, session.tips, session.state.branch
    tip = project.branches.tip(branch) if branch else None
    if tip is None or tip in tips:
        return tips
    if dag.contained(project.load, [tip], tips) == set(tips):
        return [tip]
    return dag.independent(project.load, [*tips, tip]) if session.caller.session is None else tips


def tips_at(project: Project, identity: Identity, revisions: Sequence[str]) -> list[str]:
    """Return what the revisions name, or with none, where the Session stands."""
    return [project.resolve(revision).id for revision in revisions] or position(project, identity)[1]


def _is_code_commit(project: Project, revision: str) -> bool:
    """Tell whether it names a code commit. A branch's name more likely means a Point Branch."""
    if not re.match(r"(HEAD|[0-9a-f]+)($|[~^])", revision):
        return False
    try:
        project.resolve_code(revision)
    except PointError:
        return False
    return True
