"""Find the Point that a user names."""

import re
from typing import NamedTuple

from pointgit.git.history import split_steps
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from pointgit.model.point import DEFAULT_BRANCH, short
from pointgit.store.branches import Branches, meant_for
from pointgit.store.points import Points


class Revision(NamedTuple):
    """Name a Point, and the branch through which it was found."""

    id: str
    branch: str | None
    """The local branch that was named, or that the named tip diverged from."""


def resolve(git: GitRepository, points: Points, branches: Branches, text: str) -> Revision:
    """Resolve a branch, `remote/branch` or a unique id prefix, with any `~N` and `^N` steps after it."""
    name, steps = split_steps(text)
    if id := branches.local().get(name):
        branch = meant_for(name) if name == text else None
    else:
        id, branch = _tracked(git, branches, name) or _by_prefix(points, name), None
    for step in steps:
        parents = points.load(id).parents
        if step >= len(parents):
            raise PointError("revision", f"{text} goes past the parents of {short(id)}", "point log --graph")
        id = parents[step]
    return Revision(points.load(id).id, branch)


def _tracked(git: GitRepository, branches: Branches, name: str) -> str | None:
    """Look up `remote/branch`. A remote with a slash in its name is tracked under another."""
    tracking = branches.tracking()
    if name in tracking or "/" not in name:
        return tracking.get(name)
    from pointgit.git.transport import remotes  # reading Points loads no transport otherwise

    named = (remote for remote in remotes.names(git) if name.startswith(remote + "/"))
    tips = (tracking.get(remotes.component(remote) + name.removeprefix(remote)) for remote in named)
    return next(filter(None, tips), None)


def _by_prefix(points: Points, prefix: str) -> str:
    found = points.starting_with(prefix.lower()) if re.fullmatch("[0-9a-fA-F]{4,64}", prefix) else []
    if not found:
        raise _unknown(prefix)
    if len(found) > 1:
        message = f"{prefix} is ambiguous: it starts {', '.join(map(short, found))}"
        raise PointError("revision", message, "give more digits")
    return found[0]


def _unknown(text: str) -> PointError:
    if text == DEFAULT_BRANCH:
        return PointError("revision", f"{text} has no Points yet", "point stash, or point fetch")
    return PointError(
        "revision",
        f"unknown revision: {text} is no Point Branch and starts no Point's id",
        "point log --all lists the Points here, and point fetch brings in published ones",
    )
