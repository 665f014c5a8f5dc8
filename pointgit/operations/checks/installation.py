"""The hooks and the Skill. Every command works without them, so all of this is advice."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain

from pointgit.hooks import installer as hooks
from pointgit.operations.checks.findings import Problem, quoted
from pointgit.operations.project import Project
from pointgit.skill import installer as skill


def installation_problems(project: Project) -> Iterator[Problem]:
    return chain(_hook_problems(project), _skill_problems(project))


def _hook_problems(project: Project) -> Iterator[Problem]:
    state = hooks.state(project.git) if project.git.worktree else None
    if state == "missing":
        yield Problem("hooks", "the hooks are not installed, or not executable", "point init")
    elif state == "off":
        yield Problem("hooks", "this environment turns the hooks off", "after a commit: point capture finish")


def _skill_problems(project: Project) -> Iterator[Problem]:
    top = project.git.worktree
    local = skill.project_places(top) if top else []
    states = {place: skill.state(place) for place in [*local, *skill.global_places(project.env)]}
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
