"""Give a Session the history of some Points, and make them the parents of its next save.

Modules that few resumes need are imported where they are used, to keep the others quick.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from pointgit.adapters.interface import Entry
from pointgit.model import dag
from pointgit.model.dag import DEFAULT_BRANCH, Point, short
from pointgit.model.errors import PointError, Progress
from pointgit.model.segment import turn_start
from pointgit.operations.commit.link import settle
from pointgit.operations.project import Project
from pointgit.operations.save.forks import OPENING
from pointgit.operations.save.new_events import keys_of, unsaved_entries
from pointgit.operations.save.session import (
    Caller,
    Identity,
    OpenSession,
    PathLike,
    holding,
    identify,
    looking,
)
from pointgit.sessions.state import Reading, fork_marks, read, write
from pointgit.store.branches import HEADS, meant_for

if TYPE_CHECKING:
    from pointgit.model.recall.budget import Focus
    from pointgit.model.recall.selection import Excerpt, Prices

# A tip's ancestry is searched this far for Points that are new to the Session.
_DEPTH = 2000


class Selection(NamedTuple):
    tips: list[str]
    branch: str | None


def select(
    project: Project, revisions: Sequence[str], branch: str | None, join: bool, flags: Sequence[str] = ()
) -> Selection:
    """Return the tips that a resume selects, and the branch that it attaches to.

    A join also selects the drafts whose code is in HEAD's history or the worktree, and accepts none.
    `flags` is the rest of the command line, for a hint that is to be run as it stands.
    """
    if branch is not None:
        project.branches.check_free(branch)
    joins_named = join and branch and project.branches.relatives(branch)
    named = list(revisions) or [branch if branch and joins_named else DEFAULT_BRANCH]
    selections = [_select_one(project, revision, join) for revision in named]
    tips = list(dict.fromkeys(tip for selection in selections for tip in selection.tips))
    if join:
        from pointgit.operations.follow import drafts_to_join

        drafts = drafts_to_join(project, {selection.branch for selection in selections})
        tips = dag.independent(project.load, [*tips, *drafts])
    if branch is None:
        return Selection(tips, selections[0].branch if join or len(named) == 1 else None)
    if (tip := project.branches.tip(branch)) and not dag.contains(project.load, tips, tip):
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


@dataclass(frozen=True)
class Resumed:
    """Report a resume. Iterating over it gives the Points, oldest first."""

    points: Sequence[Point]
    tips: Sequence[str]
    """The parents of the next save."""
    branch: str | None
    """None when detached."""
    unjoined: Mapping[str, str]
    """Tips meant for the branch that the selection leaves out, by name."""
    left_behind: int
    """Events of the transcript that `discard` put behind the boundary, unsaved."""
    excerpts: Sequence[Excerpt] | None = None
    """What a budget kept of each of `points`. None if the history is complete."""
    focused: int | None = None
    """How many Points matched the focus. None if there was none, or no need for one."""
    draft: str | None = None
    """The draft that keeps the Session's unsaved events from before the resume."""
    spare: float = 0
    """The tokens that a budget has left for labels and headings."""
    absent: Collection[str] = ()
    """If a budget holds the complete history, the ids of the Points whose code is not in this checkout."""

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
    """Hold the tips whose history earlier resumes have given to the Session."""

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
    with holding(project, caller) as session:
        tips, attached = select(project, revisions, branch, join, _flags(join, new, transcript, budget))
        settle(session)  # a commit that was made before the resume belongs where the Session stood
        unsaved = list(unsaved_entries(session).entries) if caller.transcript else []
        earlier = unsaved[: turn_start([entry.event for entry in unsaved], running=transcript is None)]
        given = _given_so_far(session)
        had = [*given.whole, *(given.trimmed if budget else ())] if new else None
        unjoined = project.branches.unjoined(attached, tips) if attached else {}
        resumed = _read(session, Resumed([], tips, attached, unjoined, len(earlier) * discard), had, budget)

        draft = _close_boundary(session, unsaved, earlier, discard)
        if branch and tips and project.branches.tip(branch) is None:
            project.branches.move(HEADS + branch, None, tips[0])
        project.branches.pin(session.record.key, tips, project.branches.local().values())
        tokens, focus = (budget.tokens, budget.focus) if budget else (None, None)
        _remember(session, resumed, given, Reading(revisions, tips, had, tokens, focus))
    return replace(resumed, draft=draft)


def forget_deliveries(project: Project, identity: Identity, transcript: PathLike | None) -> None:
    """Forget a resume whose output did not all arrive, so that the next `--new` leaves none of it out."""
    with holding(project, identify(project, identity, transcript)) as session:
        write(session.record, project.git.files, read(session.record)._replace(outlined=()))
        session.write(session.state._replace(delivered=()))


def last_reading(
    project: Project, identity: Identity, revisions: Sequence[str], join: bool, transcript: PathLike | None
) -> tuple[OpenSession, Reading]:
    """Return what the Session's last resume printed, or for other revisions what a resume of them would."""
    session = looking(project, identify(project, identity, transcript))
    last = read(session.record)
    if last.tips is None or (revisions and list(revisions) not in (last.revisions, last.tips)):
        last = Reading(revisions, select(project, revisions, None, join).tips)
    return session, last


def reread(session: OpenSession, last: Reading, budget: Budget | None) -> Resumed:
    """Read the same history again, however the branch has moved since. Nothing changes."""
    return _read(session, Resumed([], last.tips or [], session.state.branch, {}, 0), last.had, budget)


def preview(project: Project, revisions: Sequence[str], budget: Budget | None) -> Resumed:
    """Read what a resume would give, with `--join` if there are no revisions. Nothing changes."""
    tips, branch = select(project, revisions, None, join=not revisions)
    return _read(
        looking(project, Caller(None, None, None, None)), Resumed([], tips, branch, {}, 0), None, budget
    )


def _read(
    session: OpenSession, resumed: Resumed, had: Sequence[str] | None, budget: Budget | None
) -> Resumed:
    """Add the history of its tips to `resumed`, or with `had` the part that is new to the Session."""
    project = session.project
    only = None if had is None else _undelivered(session, resumed.tips, had)
    if only == [] or not resumed.tips:
        return resumed
    if budget is None:
        return replace(resumed, points=only or dag.oldest_first(project.load, resumed.tips))
    return _within_budget(project, resumed, only, budget)


def _within_budget(
    project: Project, resumed: Resumed, only: Sequence[Point] | None, budget: Budget
) -> Resumed:
    """Add what fits a budget of the tips' history, or if `only` is given, of those of its Points."""
    from pointgit.cache.digests import DigestCache
    from pointgit.model.recall.budget import Source, fit
    from pointgit.operations.query.checkout import code_in_checkout, path_here

    offered = {point.id for point in only or ()}

    def ancestry(tip: Point) -> Iterator[Point]:
        history = dag.newest_first(project.load, [tip.id])
        return (
            history if only is None else (point for point in islice(history, _DEPTH) if point.id in offered)
        )

    def focus() -> Focus | None:
        if not budget.focus:
            return None
        from pointgit.operations.query.search import focus_on

        return focus_on(project, budget.focus, resumed.tips, only, budget.progress)

    if only is None:
        points, tips = dag.newest_first(project.load, resumed.tips), {*map(project.load, resumed.tips)}
    else:  # the newest Point on offer leads, even where its tip is not on offer
        points, tips = reversed(only), {only[-1], *(point for point in only if point.id in resumed.tips)}
    with closing(DigestCache(project.points.cache_dir, project.git.files, budget.progress)) as digests:
        source = Source(
            points,
            sorted(tips, key=lambda tip: (tip.generation, tip.id), reverse=True),
            ancestry,
            digests.events,
            digests.get,
            partial(code_in_checkout, project),
            partial(path_here, project.git.worktree),
            partial=only is not None,
        )
        return replace(resumed, **fit(source, budget.tokens, budget.prices(resumed), focus)._asdict())


def _flags(join: bool, new: bool, transcript: PathLike | None, budget: Budget | None) -> list[str]:
    values = {"transcript": transcript, "budget": budget and budget.tokens, "focus": budget and budget.focus}
    return (
        ["--join"] * join + ["--new"] * new + [f"--{name}={value}" for name, value in values.items() if value]
    )


def _close_boundary(
    session: OpenSession, unsaved: Sequence[Entry], earlier: Sequence[Entry], discard: bool
) -> str | None:
    """Put the `earlier` events behind the boundary, and return the draft that keeps them."""
    draft = None
    if earlier and not discard:
        from pointgit.operations.save.drafts import read_turns, save_drafts

        saved = save_drafts(session, read_turns(session, limit=len(earlier)))
        draft = saved.point if saved else None
    discarded = [key for entry in earlier for key in keys_of(entry)] if discard else []
    # By these marks a fork finds this resume, although no Point holds its events yet.
    session.record.ledger(session.state).add([*discarded, *fork_marks(unsaved[:OPENING])])
    return draft


def _undelivered(session: OpenSession, tips: Sequence[str], had: Sequence[str]) -> list[Point]:
    saves = session.record.saves()
    history = dag.oldest_first(session.project.load, tips, without=had)
    return [point for point in history if point.id not in saves]


def _given_so_far(session: OpenSession) -> _Given:
    def readable(tips: Sequence[str]) -> list[str]:
        """Leave out the tips that have since been deleted and pruned."""
        return [tip for tip in tips if dag.is_readable(session.project.load, tip)]

    return _Given(readable(session.state.delivered), readable(read(session.record).outlined))


def _remember(session: OpenSession, resumed: Resumed, given: _Given, last: Reading) -> None:
    """Pin the Session to what it resumed, and note what it has had, for `--new` and for later pages."""
    project, (whole, trimmed) = session.project, given
    if resumed.excerpts is None and last.had in (None, whole):
        whole = dag.independent(project.load, [*resumed.tips, *whole])
    else:
        trimmed = dag.independent(project.load, [*resumed.tips, *trimmed])
    focus = last.focus and project.redactor.text(last.focus)[0]
    write(session.record, project.git.files, last._replace(focus=focus, outlined=trimmed))
    state = session.state._replace(branch=resumed.branch, tips=resumed.tips, delivered=whole)
    session.write(state._replace(budget=last.budget, unreported=None, drafts=(), brief=()))
