"""From a code commit, or a line of a file, back to the Points behind it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pointgit.cache.links import LinkIndex, using_link_index
from pointgit.git.history import is_ancestor, shallow
from pointgit.model.errors import PointError, Progress
from pointgit.model.links import links
from pointgit.model.links.change import CodeCommit
from pointgit.model.links.edits import committed_files
from pointgit.model.links.reasons import Reasons, Written, find_reasons
from pointgit.model.point import Point
from pointgit.operations.project import Project
from pointgit.store.changes import examine

_SHALLOW = "this shallow clone ends at that commit, so an earlier one may have written the line"


class Linked(NamedTuple):
    point: Point
    link: links.Kind
    """`exact`, `rewritten` or `squashed`."""
    reasons: Reasons

    @property
    def id(self) -> str:
        return self.point.id


class Why(NamedTuple):
    commit: str | None
    """None for a line that is not committed."""
    title: str | None
    path: str | None
    """For a line: its file, number and text in that commit."""
    line: int | None
    text: str | None
    points: Sequence[Linked]
    """Oldest first, except that one with the edit which wrote the line leads."""
    caveats: Sequence[str]


def why(project: Project, target: str, progress: Progress | None = None) -> Why:
    """`target` is a code commit, or `PATH:LINE`."""
    git, answer = project.git, _locate(project, target)
    if answer.commit is None:
        return answer
    record = git.objects.commit(answer.commit)
    found, caveats = _links(project, examine(git, record), progress)
    linked = [_explained(project, link, answer) for link in found]
    if answer.path:
        # A squash links to every commit in it, and only some of them touched the file.
        touching = [each for each in linked if _may_touch(each.point, answer.path)]
        # A rebase over a rename changes the path.
        linked = touching or [each for each in linked if each.link != "squashed"]
        if answer.commit in shallow(git):
            caveats.insert(0, _SHALLOW)
            linked = linked if any(each.reasons.edit for each in linked) else []
    linked.sort(key=lambda each: (not each.reasons.edit, each.point.generation, each.id))
    return answer._replace(title=record.message.partition("\n")[0], points=linked, caveats=caveats)


def _locate(project: Project, target: str) -> Why:
    """The answer as far as Git alone knows it."""
    if place := re.fullmatch(r"(.+):([0-9]{1,12})", target, re.S):
        from pointgit.git.blame.blame import blame_line

        commit, path, line, text = blame_line(project.git, _from_top(project, place[1]), int(place[2]))
        return Why(commit, None, path, line, text, [], [])
    return Why(_commit_named(project, target), None, None, None, None, [], [])


def _links(
    project: Project, commit: CodeCommit, progress: Progress | None
) -> tuple[list[links.Link], list[str]]:
    """With a caveat for any history that is damaged."""

    def work(index: LinkIndex) -> tuple[list[links.Link], list[str]]:
        damage = index.catch_up(set(project.branches.everything().values()), progress)
        found = links.find_links(commit, index.lookup, partial(is_ancestor, project.git))
        return found, [f"some history was not searched: {message}" for message in damage]

    return using_link_index(project.points.cache_dir, project.git.files, project.load, work)


def _explained(project: Project, link: links.Link, answer: Why) -> Linked:
    point = project.load(link.point)
    line = Written(answer.path, answer.text or "", committed_files(point.manifest)) if answer.path else None
    return Linked(point, link.kind, find_reasons(project.load, point, line))


def _may_touch(point: Point, path: str) -> bool:
    recorded = links.candidate(point)
    return not recorded or recorded.change["truncated"] or path in committed_files(point.manifest)


def _commit_named(project: Project, text: str) -> str:
    path = re.sub(r":[0-9,:-]*$", "", text)
    try:
        return project.resolve_code(text)
    except PointError:
        if not os.path.isfile(project.git.start / path):
            raise
        message = f"{path} is a file, and needs one line number"
        raise PointError("usage", message, f"point why {path}:1") from None


def _from_top(project: Project, path: str) -> str:
    git = project.git
    if git.worktree is None:
        return path
    full = Path(os.path.normpath(git.start / path))
    full = full.parent.resolve() / full.name
    if not full.is_relative_to(git.worktree):
        raise PointError("input", f"{path} is outside the worktree", "name a file in this repository")
    return full.relative_to(git.worktree).as_posix()
