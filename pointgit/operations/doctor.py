"""Checking everything that Point keeps, and mending what is safe to mend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pointgit.model.errors import PointError
from pointgit.operations.checks import litter, sessions
from pointgit.operations.checks.findings import Area, Problem
from pointgit.operations.checks.history import History, pack_problems
from pointgit.operations.checks.installation import installation_problems
from pointgit.operations.project import Project


class Finding(NamedTuple):
    area: Area
    message: str
    hint: str | None
    """How to mend it, or once it is fixed, anything that is left to do."""
    damage: bool
    """False for advice."""
    fixed: bool


class Checkup(NamedTuple):
    points: int
    refs: int
    findings: Sequence[Finding]

    @property
    def damage(self) -> list[Finding]:
        """What is still damaged."""
        return [finding for finding in self.findings if finding.damage and not finding.fixed]


def doctor(project: Project, *, fix: bool = False, progress: Callable[[str], None] | None = None) -> Checkup:
    """Without `fix`, nothing is written. Damage is a result, and is not raised."""
    if packs := [_treat(problem, fix) for problem in pack_problems(project.git)]:
        return Checkup(0, 0, packs)  # until that is mended, a sound Point may look lost
    try:
        history = History(project, progress)
    except PointError as error:  # no other check can do without the refs
        return Checkup(0, 0, [Finding("ref", error.message, error.hint, damage=True, fixed=False)])
    findings = [_treat(problem, fix) for problem in _problems(project, history)]
    return Checkup(len(history.reached), len(history.tips), findings)


def _problems(project: Project, history: History) -> Iterator[Problem]:
    """Each is repaired as it comes, so locks go before refs, and Sessions before their captures."""
    yield from litter.lock_problems(project.git)
    yield from litter.cache_problems(project)
    yield from history.problems()
    yield from sessions.session_problems(project, history)
    yield from sessions.capture_problems(project)
    yield from litter.draft_problems(project.git)
    yield from installation_problems(project)


def _treat(problem: Problem, fix: bool) -> Finding:
    finding = Finding(problem.area, problem.message, problem.hint, problem.damage, fixed=False)
    if not fix or problem.repair is None:
        return finding
    try:
        return finding._replace(hint=problem.repair(), fixed=True)
    except PointError as error:
        return finding._replace(message=f"{problem.message}\nnot fixed: {error.message}", hint=error.hint)
