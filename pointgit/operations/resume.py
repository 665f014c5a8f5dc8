"""Selecting the Points that a Session goes on from, and giving it their history."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from pointgit.model import boundary, dag
from pointgit.model.errors import PointError
from pointgit.model.point import DEFAULT_BRANCH, Point, short
from pointgit.operations.caller import Identity, PathLike, identify
from pointgit.operations.intake import Intake, keys_of
from pointgit.operations.project import Project
from pointgit.operations.standing import Standing, holding
from pointgit.store.branches import HEADS, meant_for

if TYPE_CHECKING:
    from pointgit.model.budget import Excerpt, Focus, Prices

_OUTLINED = "outlined"


class Selection(NamedTuple):
    tips: list[str]
    branch: str | None


@dataclass(frozen=True)
class Resumed:
    """The outcome of a resume. Iterating over it gives the Points, oldest first."""

    points: Sequence[Point]
    tips: Sequence[str]
    """The parents of the next save."""
    branch: str | None
    """None when detached."""
    unjoined: Mapping[str, str]
    """Tips meant for the branch that the selection leaves out, by name."""
    left_behind: int
    """Events of the transcript that are now behind the boundary, unsaved."""
    excerpts: Sequence[Excerpt] | None = None
    """What a budget kept of each of `points`. None if the history is complete."""
    focused: int | None = None
    """How many Points matched the focus. None if there was none, or no need for one."""

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)


class Budget(NamedTuple):
    tokens: int
    prices: Callable[[Resumed], Prices]
    """For the format in which the result will be printed."""
    focus: str | None
    progress: Callable[[str], None] | None


def budget_of(
    tokens: int | None,
    focus: str | None,
    prices: Callable[[Resumed], Prices],
    progress: Callable[[str], None] | None = None,
) -> Budget | None:
    if tokens is None and focus is not None:
        raise PointError(
            "usage", "a focus says how to spend a budget, and none is given", "add --budget 24000"
        )
    return None if tokens is None else Budget(tokens, prices, focus, progress)


def resume(
    project: Project,
    identity: Identity,
    revisions: Sequence[str] = (),
    *,
    branch: str | None = None,
    join: bool = False,
    new: bool = False,
    discard: bool = False,
    transcript: PathLike | None = None,
    budget: Budget | None = None,
) -> Resumed:
    caller = identify(project, identity, transcript, reading=True)
    with holding(project, caller) as standing:
        tips, attached = select(project, revisions, branch, join)
        intake = Intake(standing)
        passed = _events_to_pass(standing, intake, discard)
        unjoined = project.branches.unjoined(attached, tips) if attached else {}
        outlined = _outlined(standing)
        had = [*_readable(project, standing.state.delivered), *(outlined if budget else ())]
        only = _undelivered(standing, tips, had) if new else None
        resumed = _read(project, Resumed([], tips, attached, unjoined, len(passed)), only, budget)
        if branch and tips and project.branches.tip(branch) is None:
            project.branches.move(HEADS + branch, None, tips[0])
        project.branches.pin(standing.record.key, tips, project.branches.local().values())
        standing.record.ledger(standing.state).add(key for keys in passed for key in keys)
        delivered = _readable(project, standing.state.delivered)
        if resumed.excerpts is None and not (new and budget and outlined):
            delivered = dag.independent(project.load, [*tips, *delivered])
        else:
            outlined = dag.independent(project.load, [*tips, *outlined])
            project.git.files.replace(standing.record.directory / _OUTLINED, " ".join(outlined).encode())
        state = standing.state._replace(branch=attached, tips=tips, delivered=delivered, unreported=None)
        standing.write(state._replace(budget=budget.tokens if budget else None))
    return resumed


def _read(project: Project, resumed: Resumed, only: list[Point] | None, budget: Budget | None) -> Resumed:
    """Add the history to `resumed`: that of its tips, or `only` a part of it. Nothing changes here."""
    if only == [] or not resumed.tips:
        return resumed
    if budget is None:
        return replace(resumed, points=only or dag.oldest_first(project.load, resumed.tips))
    from pointgit.operations.recall import recall

    def focus() -> Focus | None:
        if not budget.focus:
            return None
        from pointgit.operations.search import focus_on

        return focus_on(project, budget.focus, resumed.tips, only, budget.progress)

    points, excerpts, focused = recall(
        project, resumed.tips, only, budget.tokens, budget.prices(resumed), focus
    )
    return replace(resumed, points=points, excerpts=excerpts, focused=focused)


def select(project: Project, revisions: Sequence[str], branch: str | None, join: bool) -> Selection:
    """The tips that the arguments name, and the branch that they attach to."""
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
        raise PointError("conflict", message, f"point resume {shlex.join(words)}")
    return Selection(tips, branch)


def _select_one(project: Project, revision: str, join: bool) -> Selection:
    if join and (relatives := project.branches.relatives(meant_for(revision))):
        return Selection(list(relatives.values()), meant_for(revision))
    if revision == DEFAULT_BRANCH and project.branches.tip(revision) is None:
        return Selection([], revision)
    id, branch = project.resolve(revision)
    return Selection([id], branch)


def _events_to_pass(standing: Standing, intake: Intake, discard: bool) -> list[tuple[str, ...]]:
    """The keys of the transcript's events before the turn in progress."""
    if standing.caller.transcript is None:
        return []
    entries = list(intake.entries(standing.caller.transcript))
    before = entries[: boundary.turn_start([entry.event for entry in entries])]
    if not discard and boundary.holds_work([entry.event for entry in before]):
        raise PointError(
            "unsaved",
            f"this Session has {len(before)} unsaved events, which a resume would leave behind",
            "save them first with point stash, or add --discard",
        )
    return [keys_of(entry) for entry in before]


def _undelivered(standing: Standing, tips: list[str], had: list[str]) -> list[Point]:
    saves = standing.record.saves()
    history = dag.oldest_first(standing.project.load, tips, without=had)
    return [point for point in history if point.id not in saves]


def _outlined(standing: Standing) -> list[str]:
    """Tips whose history the Session was given trimmed. That is enough only for another trimmed resume."""
    path = standing.record.directory / _OUTLINED
    return _readable(standing.project, path.read_text("ascii", "replace").split() if path.exists() else [])


def _readable(project: Project, tips: Sequence[str]) -> list[str]:
    """What an earlier resume selected may since have been deleted and pruned."""
    return [tip for tip in tips if dag.is_readable(project.load, tip)]
