"""From the arguments of a resume to the tips that it selects, and the branch that it attaches to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.point import DEFAULT_BRANCH, short
from pointgit.operations.project import Project
from pointgit.store.branches import meant_for


class Selection(NamedTuple):
    tips: list[str]
    branch: str | None


def select(
    project: Project, revisions: Sequence[str], branch: str | None, join: bool, flags: Sequence[str] = ()
) -> Selection:
    """`flags` is the rest of the command line, for a hint that is to be run as it stands."""
    if branch is not None:
        project.branches.check_free(branch)
    joins_named = join and branch and project.branches.relatives(branch)
    named = list(revisions) or [branch if branch and joins_named else DEFAULT_BRANCH]
    selections = [_select_one(project, revision, join) for revision in named]
    tips = list(dict.fromkeys(tip for selection in selections for tip in selection.tips))
    if join:
        tips = dag.independent(project.load, tips)
    if branch is None:
        return Selection(tips, selections[0].branch if join or len(named) == 1 else None)
    if (tip := project.branches.tip(branch)) and not dag.contains(project.load, tips, tip):
        import shlex

        words = [branch, *(text if len(text) < 40 else short(text) for text in revisions), "--branch", branch]
        message = f"{branch} holds Points that this selection does not include"
        raise PointError("conflict", message, f"point resume {shlex.join([*words, *flags])}")
    return Selection(tips, branch)


def _select_one(project: Project, revision: str, join: bool) -> Selection:
    if join and (relatives := project.branches.relatives(meant_for(revision))):
        return Selection(list(relatives.values()), meant_for(revision))
    if revision == DEFAULT_BRANCH and project.branches.tip(revision) is None:
        return Selection([], revision)
    id, branch = project.resolve(revision)
    return Selection([id], branch)
