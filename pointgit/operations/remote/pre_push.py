"""Check a `git push`: find any drafts that it carries, and the unpublished context of its code."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from pointgit import system
from pointgit.git.history import is_ancestor, resolve_commit
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.operations.automatic import save_missed
from pointgit.operations.follow import drafts_behind
from pointgit.operations.project import Project
from pointgit.operations.remote.fetch import Access
from pointgit.operations.remote.push import Pushed, push
from pointgit.operations.save.session import Identity
from pointgit.store.branches import PINS, ROOT

_SAVED_POINTS = 100
"""How many of the newest unpublished Points on branches are looked at."""


class Update(NamedTuple):
    """Hold one line of the hook's input."""

    source: str
    id: str
    ref: str
    old: str


def parse(lines: str) -> list[Update]:
    """Read the refs that a push sets. A source may have spaces in it, and a deletion carries nothing."""
    updates = (Update(*fields) for line in lines.splitlines() if len(fields := line.rsplit(" ", 3)) == 4)
    return [update for update in updates if update.id.strip("0")]


def from_session_refs(updates: Sequence[Update]) -> list[Update]:
    """Guess by their names which updates carry drafts, for a repository that cannot be read."""
    return [update for update in updates if update.source.startswith(PINS)]


def with_drafts(project: Project, updates: Sequence[Update]) -> list[Update]:
    """Select the updates that send a Point which only its Session's ref keeps, under whatever name."""
    branches, load = project.branches, project.load
    if not (pins := branches.pins().values()):
        return []
    ids = {update: _peeled(project, update.id) for update in updates}
    points = [id for id in set(ids.values()) if dag.is_readable(project.points.read, id)]
    accepted = dag.contained(load, [*branches.local().values(), *branches.tracking().values()], points)
    drafts = dag.contained(load, pins, set(points) - accepted)
    return [update for update in updates if ids[update] in drafts]


def has_unpublished_context(project: Project, updates: Sequence[Update]) -> bool:
    """Tell whether a Point that no remote holds is behind one of the commits that are pushed."""
    if not (tips := _code(project, updates)):
        return False
    save_missed(project)
    git, branches = project.git, project.branches
    held = [update.old for update in updates if update.old in git.objects]
    if drafts_behind(project, tips, without=held).accepted:
        return True
    local = dag.newest_first(project.load, branches.local().values(), without=branches.tracking().values())
    commits = filter(None, (point.manifest["git"].get("commit") for point in islice(local, _SAVED_POINTS)))
    return any(
        any(is_ancestor(git, commit, tip) for tip in tips)
        and not any(is_ancestor(git, commit, old) for old in held)
        for commit in commits
    )


def publish(project: Project, remote: str, updates: Sequence[Update]) -> Pushed | None:
    """Run `point push` for the commits that are pushed. Return None if there is nothing to publish."""
    if not (tips := _code(project, updates)):
        return None
    save_missed(project)
    if not (project.branches.local() or project.branches.pins()) or _is_dry_run():
        return None
    return push(project, [Identity()], Access(remote), code_tips=tips)


def _is_dry_run() -> bool:
    """Tell by its command line whether the push is a trial, since Git runs the hook and does not say."""
    if not (commands := [words for _, words in system.ancestry()]):
        # What is published cannot be taken back, so doubt means no.
        raise PointError("unsupported", "this system does not show whether git push is a dry run")
    pushes = (words for words in commands if os.path.basename(words[0]) == "git" and "push" in words)
    return any(re.fullmatch(r"--dr[a-z-]*|-[a-np-z46]*n\w*", word) for word in next(pushes, ()))


def _code(project: Project, updates: Sequence[Update]) -> list[str]:
    """Select the code commits that a push sets refs to."""
    ids = {_peeled(project, update.id) for update in updates if not update.ref.startswith(ROOT)}
    commits = (id for id in sorted(ids) if project.git.objects.read(id)[0] == "commit")
    return [id for id in commits if not dag.is_readable(project.points.read, id)]


def _peeled(project: Project, id: str) -> str:
    """Return the commit that a tag leads to, or else `id`."""
    try:
        return resolve_commit(project.git, id)
    except PointError:
        return id
