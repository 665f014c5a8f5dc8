"""Choose what a new Session is told of earlier work."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.point import Point
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import newest_point, published_tips
from pointgit.sessions.watched import Watched

_SESSIONS = 5
_POINTS = 40
"""How many Points are read, of the published history and of the last Session."""


class Work(NamedTuple):
    """Sum up a Session by the first and the last of its Points that were read."""

    first: Point
    last: Point


class Brief(NamedTuple):
    """Hold the newest published work, and the last Session on this Git branch."""

    tips: Sequence[str]
    """The published tips that it was drawn from."""
    published: Sequence[Work]
    branch: str | None
    previous: Work | None


def brief(project: Project, session: Watched, recent: Iterable[Watched]) -> Brief:
    """Draw up the brief for a Session. `recent` has the Sessions of this clone, newest first."""
    tips, branch = published_tips(project, session.transcript), session.branch
    published = _by_session(islice(dag.readable_history(project.load, tips), _POINTS))
    others = (each.session for each in recent if each.branch == branch and each.session != session.session)
    local = next(filter(None, (newest_point(project, other) for other in others)), None)
    found = [work for work in published if branch and work.last.manifest["git"].get("branch") == branch]
    if local:
        found.insert(0, _by_session(islice(dag.readable_history(project.load, [local.id]), _POINTS))[0])
    previous = max(found, key=lambda work: str(work.last.manifest.get("created")), default=None)
    return Brief(tips, published[:_SESSIONS], branch, previous)


def _by_session(newest_first: Iterable[Point]) -> list[Work]:
    found: dict[str, Work] = {}
    for point in newest_first:
        session = str(point.manifest["source"].get("session") or point.id)
        found[session] = Work(point, found[session].last if session in found else point)
    return list(found.values())
