"""Check everything that Point keeps, and mend what is safe to mend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pointgit.model.errors import PointError, Progress
from pointgit.operations.doctor import files
from pointgit.operations.doctor.files import installation_problems
from pointgit.operations.doctor.findings import Area, Problem
from pointgit.operations.doctor.points import PointChecks, RefChecks, pack_problems
from pointgit.operations.doctor.sessions import capture_problems, session_problems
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
        """Return what is still damaged."""
        return [finding for finding in self.findings if finding.damage and not finding.fixed]


def doctor(project: Project, *, fix: bool = False, progress: Progress | None = None) -> Checkup:
    """Run every check, and write nothing without `fix`. Damage is a result, and is not raised."""
    if packs := [_treat(problem, fix) for problem in pack_problems(project.git)]:
        return Checkup(0, 0, packs)  # until that is mended, a sound Point may look lost
    points = PointChecks(project.git, progress)
    try:
        refs = RefChecks(project, points)
    except PointError as error:  # no other check can do without the refs
        return Checkup(0, 0, [Finding("ref", error.message, error.hint, damage=True, fixed=False)])
    findings = [_treat(problem, fix) for problem in _problems(project, refs, points)]
    return Checkup(len(refs.reached), len(refs.tips), findings)


def _problems(project: Project, refs: RefChecks, points: PointChecks) -> Iterator[Problem]:
    """Yield the problems in the order of repair: locks before refs, and Sessions before their captures."""
    yield from files.lock_problems(project.git)
    yield from files.cache_problems(project)
    yield from refs.problems()
    yield from session_problems(project, refs.reached, points)
    yield from capture_problems(project)
    yield from files.packing_problems(project.git)
    yield from files.unfinished_file_problems(project.git)
    yield from installation_problems(project)


def _treat(problem: Problem, fix: bool) -> Finding:
    finding = Finding(problem.area, problem.message, problem.hint, problem.damage, fixed=False)
    if not fix or problem.repair is None:
        return finding
    try:
        return finding._replace(hint=problem.repair(), fixed=True)
    except PointError as error:
        return finding._replace(message=f"{problem.message}\nnot fixed: {error.message}", hint=error.hint)
