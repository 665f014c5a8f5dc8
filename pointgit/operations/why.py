"""From a code commit, or a line of a file, back to the Points behind it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pointgit.cache.links import LinkIndex, using_link_index
from pointgit.git.ancestry import is_ancestor, shallow
from pointgit.git.revisions import resolve_commit
from pointgit.model import dag, links
from pointgit.model.change import Change, read_change
from pointgit.model.errors import PointError
from pointgit.model.point import Point
from pointgit.model.reasons import Reasons, Written, find_reasons
from pointgit.operations.project import Project
from pointgit.store.changes import examine

Progress = Callable[[str], None]

_NO_CHANGE = {"author": "", "parents": [], "truncated": True, "files": []}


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
    git = project.git
    commit: str | None
    if place := re.fullmatch(r"(.+):([0-9]{1,12})", target, re.S):
        from pointgit.git.blame import blame_line

        commit, path, line, text = blame_line(git, _from_top(project, place[1]), int(place[2]))
        answer = Why(commit, None, path, line, text, [], [])
    else:
        commit = _commit_named(project, target)
        answer = Why(commit, None, None, None, None, [], [])
    if commit is None:
        return answer
    record = git.objects.commit(commit)
    caveats = []
    if place and commit in shallow(git):
        caveats.append("this shallow clone ends at that commit, so an earlier one may have written the line")

    def work(index: LinkIndex) -> tuple[list[links.Link], list[str]]:
        damage = _catch_up(project, index, progress)
        lookup = partial(_candidates, project, index)
        return links.find_links(examine(git, record), lookup, partial(is_ancestor, git)), damage

    found, damage = using_link_index(project.points.cache_dir, git.files, work)
    linked = [_explained(project, link, answer) for link in found]
    # A squash links to every commit in it, and only some of them touched the file.
    linked = [each for each in linked if _may_touch(_change(each.point), answer.path)] or linked
    if caveats and not any(each.reasons.edit for each in linked):
        linked = []
    linked.sort(key=lambda each: (not each.reasons.edit, each.point.generation, each.id))
    return answer._replace(title=record.message.partition("\n")[0], points=linked, caveats=caveats + damage)


def _explained(project: Project, link: links.Link, answer: Why) -> Linked:
    point = project.load(link.point)
    line = Written(answer.path, answer.text or "", _paths(_change(point))) if answer.path else None
    return Linked(point, link.kind, find_reasons(project.load, point, line))


def _may_touch(change: Change, path: str | None) -> bool:
    return path is None or change["truncated"] or path in _paths(change)


def _paths(change: Change) -> list[str]:
    return [file["path"] for file in change["files"]]


def _commit_named(project: Project, text: str) -> str:
    try:
        return resolve_commit(project.git, text)
    except PointError:
        if not os.path.isfile(project.git.start / text):
            raise
    raise PointError("usage", f"{text} is a file, and needs a line number", f"point why {text}:1")


def _from_top(project: Project, path: str) -> str:
    git = project.git
    if git.worktree is None:
        return path
    full = Path(os.path.normpath(git.start / path))
    full = full.parent.resolve() / full.name
    if not full.is_relative_to(git.worktree):
        raise PointError("input", f"{path} is outside the worktree", "name a file in this repository")
    return full.relative_to(git.worktree).as_posix()


def _catch_up(project: Project, index: LinkIndex, progress: Progress | None) -> list[str]:
    """File the Points that the refs have gained. Returns what is wrong with any history left out."""
    load, tips, done = project.load, set(project.branches.everything().values()), index.tips()
    if done == tips:
        return []
    if not all(dag.is_readable(load, tip) and dag.contains(load, tips, tip) for tip in done - tips):
        index.clear()  # a branch was deleted, or Points were replaced
        done = set()
    damage = []
    for tip in sorted(tips - done):
        try:
            for number, point in enumerate(dag.newest_first(load, [tip], without=done), 1):
                if candidate := _candidate(point):
                    index.file(point.id, links.keys(candidate.commit, candidate.change))
                if progress:
                    progress(f"Indexing: {number:,} Points")
            done.add(tip)
        except PointError as error:
            damage.append(f"some history was not searched: {error.message}")
    index.set_tips(done & tips)
    return damage


def _candidates(project: Project, index: LinkIndex, keys: set[str]) -> Iterator[links.Candidate]:
    readable = (id for id in sorted(index.under(keys)) if dag.is_readable(project.load, id))
    return filter(None, (_candidate(project.load(id)) for id in readable))


def _candidate(point: Point) -> links.Candidate | None:
    commit = point.manifest["git"].get("commit")
    return links.Candidate(point.id, commit, _change(point)) if isinstance(commit, str) else None


def _change(point: Point) -> Change:
    try:
        return read_change(point.manifest.get("change") or _NO_CHANGE)
    except (LookupError, TypeError, AttributeError):
        return read_change(_NO_CHANGE)  # plain git fetched it unchecked, and it can still link exactly
