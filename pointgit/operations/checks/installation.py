"""The hooks and the Skill. Every command works without them, so all of this is advice."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from pointgit.hooks import installer as hooks
from pointgit.operations.checks.findings import Problem, quoted
from pointgit.operations.project import Project
from pointgit.skill import installer as skill


def installation_problems(project: Project) -> Iterator[Problem]:
    top = project.git.worktree
    if top and (state := hooks.state(project.git)) == "missing":
        yield Problem("hooks", "the hooks are not installed, or not executable", "point init")
    elif top and state == "off":
        yield Problem("hooks", "this environment turns the hooks off", "after a commit: point capture finish")
    local = skill.project_places(top) if top else []
    states = {place: skill.state(place) for place in [*local, *skill.global_places(project.env)]}
    if top and set(states.values()) == {"missing"}:
        yield Problem("skill", "the Skill is not installed", "point init")
    for place, found in states.items():
        if found == "outdated":
            yield Problem("skill", f"the Skill in {place} is outdated", repair=partial(skill.install, place))
        elif found == "edited":
            hint = f"to go back to Point's: rm {quoted(place / 'SKILL.md')} && point init"
            message = f"the Skill in {place} has been edited, so it is not kept up to date"
            yield Problem("skill", message, hint + " -g" * (place not in local))
