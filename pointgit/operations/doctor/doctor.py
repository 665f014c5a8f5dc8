"""Run every check in order, and repair what can be repaired without losing a Point or an event."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from pointgit.hooks import installer as hooks
from pointgit.model.errors import PointError, Progress
from pointgit.operations import setup
from pointgit.operations.doctor import Area, Problem, files, quoted
from pointgit.operations.doctor.points import PointChecks, RefChecks, pack_problems
from pointgit.operations.doctor.sessions import capture_problems, session_problems
from pointgit.operations.project import Project
from pointgit.skill import installer as skill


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
        project.git.refs.require_head()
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
    yield from _hook_problems(project)
    yield from _skill_problems(project)


def _treat(problem: Problem, fix: bool) -> Finding:
    """Repair a problem if that is asked for and possible, and report how it stands."""
    finding = Finding(problem.area, problem.message, problem.hint, problem.damage, fixed=False)
    if not fix or problem.repair is None:
        return finding
    try:
        return finding._replace(hint=problem.repair(), fixed=True)
    except PointError as error:
        return finding._replace(message=f"{problem.message}\nnot fixed: {error.message}", hint=error.hint)


def _hook_problems(project: Project) -> Iterator[Problem]:
    """Yield only advice, since every command works without the hooks, as it does without the Skill."""
    state = hooks.state(project.git) if project.git.worktree else None
    if state == "missing":
        yield Problem("hooks", "the hooks are not installed, or not executable", "point init")
    elif state and not hooks.guards_pushes(project.git):
        yield Problem("hooks", "no pre-push hook keeps drafts out of `git push --mirror`", "point init")
    elif state == "off":
        yield Problem("hooks", "this environment turns the hooks off", "after a commit: point capture finish")
    for failure in setup.automatic(project).failures:
        yield Problem("hooks", f"automatic capture has failed: {failure}")


def _skill_problems(project: Project) -> Iterator[Problem]:
    top = project.git.worktree
    local = setup.skill_places(top)
    states = {place: skill.state(place) for place in [*local, *setup.global_skill_places(project.env)]}
    if top and set(states.values()) == {"missing"}:
        yield Problem("skill", "the Skill is not installed", "point init")
    for place, state in states.items():
        if state == "outdated":
            yield Problem("skill", f"the Skill in {place} is outdated", repair=partial(skill.install, place))
        elif state == "edited":
            init = "point init" if place in local else "point init -g"
            hint = f"to go back to Point's: rm {quoted(place / 'SKILL.md')} && {init}"
            yield Problem(
                "skill", f"the Skill in {place} has been edited, so it is not kept up to date", hint
            )
