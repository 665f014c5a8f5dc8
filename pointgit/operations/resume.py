"""Giving a Session the history of some Points, and making them the parents of its next save.

From the arguments of a resume to the tips that it selects, and the branch that it attaches to.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from pointgit.model import boundary, dag
from pointgit.model.errors import PointError, Progress
from pointgit.model.events import Event
from pointgit.model.point import DEFAULT_BRANCH, Point, short
from pointgit.operations.commit.link import settle
from pointgit.operations.project import Project
from pointgit.operations.save import forks
from pointgit.operations.save.identity import Identity, PathLike, identify
from pointgit.operations.save.new_events import Intake, keys_of
from pointgit.operations.save.session import Standing, holding, looking
from pointgit.sessions.state import Reading, read, write
from pointgit.store.branches import HEADS, meant_for

if TYPE_CHECKING:
    from pointgit.model.recall.budget import Excerpt, Focus, Prices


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


# The calls that were running during a save are among this many of its last events.
_SAVED_TAIL = 50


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
    progress: Progress | None


class _Given(NamedTuple):
    """The tips whose history earlier resumes have given to the Session."""

    whole: list[str]
    trimmed: list[str]


def budget_of(
    tokens: int | None,
    focus: str | None,
    prices: Callable[[Resumed], Prices],
    progress: Progress | None = None,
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
        tips, attached = select(project, revisions, branch, join, _flags(join, new, transcript, budget))
        settle(standing)  # a commit that was made before the resume belongs where the Session stood
        passed, marks = _events_to_pass(standing, discard, transcript)
        given = _given_so_far(standing)
        had = [*given.whole, *(given.trimmed if budget else ())] if new else None
        unjoined = project.branches.unjoined(attached, tips) if attached else {}
        resumed = _read(standing, Resumed([], tips, attached, unjoined, len(passed)), had, budget)

        if branch and tips and project.branches.tip(branch) is None:
            project.branches.move(HEADS + branch, None, tips[0])
        project.branches.pin(standing.record.key, tips, project.branches.local().values())
        standing.record.ledger(standing.state).add([*chain.from_iterable(passed), *marks])
        tokens, focus = (budget.tokens, budget.focus) if budget else (None, None)
        _remember(standing, resumed, given, Reading(revisions, tips, had, tokens, focus))
    return resumed


def forget_deliveries(project: Project, identity: Identity, transcript: PathLike | None) -> None:
    """For a resume whose output did not all arrive: the next `--new` then leaves none of it out."""
    with holding(project, identify(project, identity, transcript)) as standing:
        write(standing.record, project.git.files, read(standing.record)._replace(outlined=()))
        standing.write(standing.state._replace(delivered=()))


def last_reading(
    project: Project, identity: Identity, revisions: Sequence[str], join: bool, transcript: PathLike | None
) -> tuple[Standing, Reading]:
    """What the Session's last resume printed, or for other revisions what a resume of them would."""
    standing = looking(project, identify(project, identity, transcript))
    last = read(standing.record)
    if last.tips is None or (revisions and list(revisions) not in (last.revisions, last.tips)):
        last = Reading(revisions, select(project, revisions, None, join).tips)
    return standing, last


def reread(standing: Standing, last: Reading, budget: Budget | None) -> Resumed:
    """The same history again, however the branch has moved since. Nothing changes."""
    return _read(standing, Resumed([], last.tips or [], standing.state.branch, {}, 0), last.had, budget)


def _read(standing: Standing, resumed: Resumed, had: Sequence[str] | None, budget: Budget | None) -> Resumed:
    """Add the history of its tips to `resumed`, or with `had` the part that is new to the Session."""
    project = standing.project
    only = None if had is None else _undelivered(standing, resumed.tips, had)
    if only == [] or not resumed.tips:
        return resumed
    if budget is None:
        return replace(resumed, points=only or dag.oldest_first(project.load, resumed.tips))
    from pointgit.operations.query.recall import recall

    def focus() -> Focus | None:
        if not budget.focus:
            return None
        from pointgit.operations.query.search import focus_on

        return focus_on(project, budget.focus, resumed.tips, only, budget.progress)

    points, excerpts, focused = recall(
        project, resumed.tips, only, budget.tokens, budget.prices(resumed), focus
    )
    return replace(resumed, points=points, excerpts=excerpts, focused=focused)


def _flags(join: bool, new: bool, transcript: PathLike | None, budget: Budget | None) -> list[str]:
    values = {"transcript": transcript, "budget": budget and budget.tokens, "focus": budget and budget.focus}
    return (
        ["--join"] * join + ["--new"] * new + [f"--{name}={value}" for name, value in values.items() if value]
    )


def _events_to_pass(
    standing: Standing, discard: bool, named: PathLike | None
) -> tuple[list[tuple[str, ...]], list[str]]:
    """The keys of the events before the turn in progress, and the marks by which a fork finds this resume."""
    if standing.caller.transcript is None:
        return [], []
    entries = list(Intake(standing).entries(standing.caller.transcript))
    before = entries[: boundary.turn_start([entry.event for entry in entries], running=named is None)]
    if before and not discard and boundary.holds_work([e.event for e in before], _last_saved(standing)):
        import shlex

        stash = shlex.join(["point", "stash", *_flags(False, False, named, None)])
        raise PointError(
            "unsaved",
            f"this Session has {len(before)} unsaved events, which a resume would leave behind",
            f"save them first: {stash}\nor add --discard",
        )
    return [keys_of(entry) for entry in before], forks.marks(entries[: forks.SAMPLE])


def _last_saved(standing: Standing) -> list[Event]:
    load, last = standing.project.load, list(standing.record.saves())[-1:]
    lines = [line for id in last if dag.is_readable(load, id) for line in load(id).lines[-_SAVED_TAIL:]]
    return list(map(json.loads, lines))


def _undelivered(standing: Standing, tips: Sequence[str], had: Sequence[str]) -> list[Point]:
    saves = standing.record.saves()
    history = dag.oldest_first(standing.project.load, tips, without=had)
    return [point for point in history if point.id not in saves]


def _given_so_far(standing: Standing) -> _Given:
    def readable(tips: Sequence[str]) -> list[str]:
        """What an earlier resume selected may since have been deleted and pruned."""
        return [tip for tip in tips if dag.is_readable(standing.project.load, tip)]

    return _Given(readable(standing.state.delivered), readable(read(standing.record).outlined))


def _remember(standing: Standing, resumed: Resumed, given: _Given, last: Reading) -> None:
    """Pin the Session to what it resumed, and note what it has had, for `--new` and for later pages."""
    project, (whole, trimmed) = standing.project, given
    if resumed.excerpts is None and last.had in (None, whole):
        whole = dag.independent(project.load, [*resumed.tips, *whole])
    else:
        trimmed = dag.independent(project.load, [*resumed.tips, *trimmed])
    focus = last.focus and project.redactor.text(last.focus)[0]
    write(standing.record, project.git.files, last._replace(focus=focus, outlined=trimmed))
    state = standing.state._replace(branch=resumed.branch, tips=resumed.tips, delivered=whole)
    standing.write(state._replace(budget=last.budget, unreported=None))
