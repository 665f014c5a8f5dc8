"""Installing and removing the hooks and the Skill."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pointgit.git.repository import NoRepository, locate
from pointgit.hooks import installer as hooks
from pointgit.operations.project import Project
from pointgit.skill import installer as skill

AGENTS_LINE = (
    "To save, resume, commit or publish a Session or the project context, read and follow the `point` skill."
)


class Setup(NamedTuple):
    """How things stand after `init` or `uninstall`."""

    hooks: str | None
    """`installed`, `missing` or `off`. None if only the Skill was concerned."""
    skills: Mapping[str, str]
    """For each of the Skill's directories, `current`, `edited` or `missing`."""
    instructions: Sequence[str]
    """What is left for the user to do."""


def ensure_repository(directory: Path, env: Mapping[str, str]) -> bool:
    """True if one had to be made."""
    try:
        locate(directory.resolve(), env)
    except NoRepository:
        from pointgit.git.repository import create

        create(directory, env)
        return True
    return False


def init(project: Project) -> Setup:
    instructions, top = hooks.install(project.git), project.git.worktree
    places = skill.project_places(top) if top else []
    for place in places:
        skill.install(place)
    return _setup(hooks.state(project.git), places, instructions)


def uninstall(project: Project) -> Setup:
    instructions, top = hooks.uninstall(project.git), project.git.worktree
    places = skill.project_places(top) if top else []
    for place in places:
        skill.uninstall(place)
    return _setup(hooks.state(project.git), places, instructions)


def set_global_skill(env: Mapping[str, str], wanted: bool) -> Setup:
    places = skill.global_places(env)
    for place in places:
        skill.install(place) if wanted else skill.uninstall(place)
    return _setup(None, places, [])


def lacks_agents_line(project: Project) -> bool:
    """Codex shows the model only the names of skills, so it needs a pointer in AGENTS.md."""
    file = (project.git.worktree or project.git.git_dir) / "AGENTS.md"
    return not file.is_file() or b"`point` skill" not in file.read_bytes()


def _setup(hook_state: str | None, places: list[Path], instructions: list[str]) -> Setup:
    return Setup(hook_state, {str(place): skill.state(place) for place in places}, instructions)
