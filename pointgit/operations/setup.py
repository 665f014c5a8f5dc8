"""Install and remove the Git hooks, the runtimes' hooks and the Skill."""

import json
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pointgit import system
from pointgit.adapters import detect
from pointgit.adapters.runtime import Moment, Runtime, user_home
from pointgit.git.repository import GitRepository, NoRepository, create, locate, tops
from pointgit.hooks import installer as git_hooks
from pointgit.hooks import launcher, settings
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.sessions import watched
from pointgit.skill import installer as skill

AGENTS_LINE = (
    "To save, resume, commit or publish a Session or the project context, read and follow the `point` skill."
)
_NOT_ON_PATH = "on Windows the runtimes' hooks need `point` on the PATH, and it is not there"
_UNUSABLE = (ValueError, OSError, RecursionError)
"""What comes of a settings file that cannot be read, parsed or written."""


class Recorder(NamedTuple):
    """Describe a runtime whose Sessions are recorded."""

    agent: str
    title: str
    files: Sequence[str]
    """Where its hooks are."""
    trust: str
    """The prompt to expect before it runs them, if there is one."""


class Setup(NamedTuple):
    """Report how things stand after `init` or `uninstall`."""

    hooks: str | None
    """The Git hooks: `installed`, `missing` or `off`. None if only the Skill was concerned."""
    skills: Mapping[str, str]
    """For each of the Skill's directories, `current`, `edited` or `missing`."""
    instructions: Sequence[str]
    """What is left for the user to do."""
    runtimes: Sequence[Recorder] = ()
    mcp: Sequence[str] = ()
    """The files in which the MCP server was registered."""


class Automatic(NamedTuple):
    """Report the state of automatic capture."""

    runtimes: Sequence[str]
    """Those for which it is on."""
    failures: Sequence[str]
    """What went wrong in their hooks, and what keeps those from running."""


def ensure_repository(directory: Path, env: Mapping[str, str]) -> bool:
    """Make a repository if `directory` is in none, and tell whether that was needed."""
    try:
        locate(directory.resolve(), env)
    except NoRepository:
        create(directory, env)
        return True
    return False


def runtimes_named(names: Iterable[str], manual: bool = False) -> list[Runtime]:
    """Find runtimes by their own names or their programs'."""
    known = {name: each for each in _with_hooks() for name in (*each.programs, each.agent)}
    if unknown := [name for name in names if name not in known]:
        choices = ", ".join(each.agent for each in _with_hooks())
        raise PointError("usage", f"unknown runtime: {unknown[0]}", f"use one of {choices}")
    if manual and names:
        raise PointError("usage", "--manual sets up no runtime", "leave out --manual or --runtime")
    return list(dict.fromkeys(known[name] for name in names))


def init(project: Project, *, manual: bool = False, runtimes: Sequence[str] = (), mcp: bool = False) -> Setup:
    """Install everything. Capture goes on for these `runtimes` or those found, and off with `manual`."""
    git, env, top = project.git, project.env, project.git.worktree
    chosen = runtimes_named(runtimes, manual)
    if mcp:
        require_mcp()
    if top and not (chosen or manual):
        on = launcher.runtimes(git)
        chosen = [each for each in _with_hooks() if each.agent in on or each.installed(env, top)]
    instructions, recorders = git_hooks.install(git), []
    for agent in launcher.runtimes(git) if manual else ():
        launcher.uninstall(git, agent)
    for runtime in chosen if top else ():
        try:
            recorders.append(_install_hooks(git, runtime))
        except PointError as error:
            instructions.append(f"{error.hint}: {error.message}")
    if recorders and not _can_start_point(env):
        instructions.append(f"add {sysconfig.get_path('scripts')} to the PATH: {_NOT_ON_PATH}")
    _exclude_personal_files(git)
    places = skill_places(top)
    for place in places:
        skill.install(place)
    registered, failures = _register_mcp(git, chosen) if mcp else ([], [])
    return Setup(git_hooks.state(git), _states(places), instructions + failures, recorders, registered)


def uninstall(project: Project) -> Setup:
    """Remove what `init` installed. A file in the home directory stays, as other repositories use it."""
    git = project.git
    for agent in launcher.runtimes(git):
        launcher.uninstall(git, agent)
    instructions = git_hooks.uninstall(git)
    for top in tops(git):
        instructions += _remove_hooks(top, project.env, in_home=False) + _unregister_mcp(top)
    _exclude_personal_files(git)
    places = skill_places(git.worktree)
    for place in places:
        skill.uninstall(place)
    return Setup(git_hooks.state(git), _states(places), instructions)


def set_global_skill(env: Mapping[str, str], wanted: bool) -> Setup:
    """Install the Skill for all projects, or remove it and any hooks that are in the home directory."""
    places = global_skill_places(env)
    for place in places:
        skill.install(place) if wanted else skill.uninstall(place)
    return Setup(None, _states(places), [] if wanted else _remove_hooks(user_home(env), env, in_home=True))


def automatic(project: Project) -> Automatic:
    """Say which runtimes are recorded, and what has gone wrong with that."""
    git, on = project.git, launcher.runtimes(project.git)
    failures = watched.failures(git) if on else []
    if not all(launcher.works(git, agent) for agent in on):
        failures.append("the Python that the hooks start is gone (point init)")
    if on and not _can_start_point(git.env):
        failures.append(_NOT_ON_PATH)
    for agent in on if git.worktree else ():
        try:
            runtime = detect.load(agent)
        except PointError as error:  # its adapter came from a package that has been removed
            failures.append(error.message)
            continue
        for name in _contents(runtime):
            paths = [_path(name, top, git.env) for top in _tops_read(git, runtime)]
            if not any(map(settings.has_hooks, paths)):
                failures.append(f"{paths[0]} lacks Point's hooks (point init)")
    return Automatic(on, failures)


def require_mcp() -> None:
    """Refuse unless the optional package for the MCP server is installed."""
    if not find_spec("mcp"):
        how = "pip install 'mcp>=2.4,<3'" + ", with Python 3.11 or later" * (sys.version_info < (3, 11))
        raise PointError("unsupported", "the MCP server needs the mcp package", how)


def skill_places(top: Path | None) -> list[Path]:
    """List the directories in which the runtimes look for a project's Skill."""
    return sorted({top / each.skill_folder / "point" for each in detect.runtimes()}) if top else []


def global_skill_places(env: Mapping[str, str]) -> list[Path]:
    return sorted({each.user_skill_folder(env) / "point" for each in detect.runtimes()})


def needing_agents_line(project: Project | None, setup: Setup) -> list[str]:
    """Name the runtimes that may be in use and need `AGENTS_LINE`, unless the project's AGENTS.md has it."""
    file = project and (project.git.worktree or project.git.git_dir) / "AGENTS.md"
    if file and file.is_file() and b"`point` skill" in file.read_bytes():
        return []
    in_use = [detect.load(each.agent) for each in setup.runtimes] or detect.runtimes()
    return [each.title for each in in_use if each.hides_skill_descriptions]


def _can_start_point(env: Mapping[str, str]) -> bool:
    return system.HAS_SH or bool(system.find_program("point", env))


def _install_hooks(git: GitRepository, runtime: Runtime) -> Recorder:
    launcher.install(git, runtime.agent, launcher.for_runtime(runtime.agent))
    for top, (name, content) in product(_tops_read(git, runtime), _contents(runtime).items()):
        path = _path(name, top, git.env)
        try:
            settings.install(path if name.startswith("~/") else _inside(top, path), content)
        except _UNUSABLE as error:
            message = f"{runtime.title} is not recorded, because that file cannot take the hooks: {error}"
            raise PointError("config", message, f"mend {path} and run point init again") from None
    return Recorder(runtime.agent, runtime.title, list(_contents(runtime)), runtime.trust)


def _register_mcp(git: GitRepository, chosen: Sequence[Runtime]) -> tuple[list[str], list[str]]:
    """Register the server with these runtimes, or those found. Return the files, and what is left to do."""
    top, files, instructions = git.worktree or git.git_dir, [], []
    # These files are often committed, so they name a path only where `point` would not be found.
    beside = shutil.which("point", path=sysconfig.get_path("scripts"))
    program = "point" if shutil.which("point", path=git.env.get("PATH", "")) else beside or "point"
    runtimes = chosen or [each for each in detect.runtimes() if each.installed(git.env, top)]
    for place in filter(None, (each.mcp_settings([program, "mcp"]) for each in runtimes if git.worktree)):
        try:
            settings.add_server(_inside(top, top / place.file), place.key, place.server, place.preamble)
            files.append(place.file)
        except _UNUSABLE as error:
            instructions.append(f"mend {top / place.file} and run point init --mcp again: {error}")
    if not (files or instructions):
        instructions.append(
            f"add this stdio server to your MCP client: {shlex.join([program, '-C', str(top), 'mcp'])}"
        )
    return files, instructions


def _unregister_mcp(top: Path) -> list[str]:
    instructions = []
    for place in filter(None, (each.mcp_settings(["point"]) for each in detect.runtimes())):
        try:
            if (top / place.file).resolve().is_relative_to(top):
                settings.remove_server(top / place.file, place.key)
        except _UNUSABLE as error:
            instructions.append(f"take the server `point` out of {top / place.file}: {error}")
    return instructions


def _remove_hooks(top: Path, env: Mapping[str, str], in_home: bool) -> list[str]:
    """Take the hooks out of the files in a worktree or the home directory, and name those that resist."""
    instructions = []
    for name, content in (item for runtime in _with_hooks() for item in _contents(runtime).items()):
        path = _path(name, top, env)
        if name.startswith("~/") == in_home and (in_home or path.resolve().is_relative_to(top)):
            try:
                settings.uninstall(path, content)
            except _UNUSABLE as error:
                instructions.append(f"take Point's hooks, which now do nothing, out of {path}: {error}")
    return instructions


def _exclude_personal_files(git: GitRepository) -> None:
    """Keep `git add -A` from committing the personal settings that hold hooks."""
    personal = (each for each in detect.runtimes() if each.personal)
    names = [
        name
        for runtime in personal
        for name in _contents(runtime)
        if not name.startswith("~/") and any(settings.has_hooks(top / name) for top in tops(git))
    ]
    change = settings.install if names else settings.uninstall
    change(git.common_dir / "info" / "exclude", "\n".join(f"/{name}" for name in names))


def _with_hooks() -> list[Runtime]:
    """List the runtimes that can be recorded automatically."""
    return [each for each in detect.runtimes() if _contents(each)]


def _contents(runtime: Runtime) -> Mapping[str, settings.Content]:
    """Return what sets up a runtime's hooks, by file. With a `windows_key`, that suits every system."""
    moments, agent = get_args(Moment), runtime.agent
    usual = {at: launcher.runtime_command(agent, at, runtime.project_variable) for at in moments}
    windows = {at: launcher.windows_command(agent, at, runtime.windows_shell) for at in moments}
    if not runtime.windows_key:
        return runtime.hook_files(usual if system.HAS_SH else windows)

    def with_both(hook: dict[str, Any]) -> dict[str, Any]:
        moment = next((at for at in moments if usual[at] in hook.values()), None)
        return {**hook, runtime.windows_key: windows[moment]} if moment else hook

    return dict(json.loads(json.dumps(runtime.hook_files(usual)), object_hook=with_both))


def _tops_read(git: GitRepository, runtime: Runtime) -> list[Path]:
    """List the worktrees whose files a runtime reads here. Personal ones in the main worktree serve all."""
    main = git.common_dir.parent if runtime.personal and git.common_dir.name == ".git" else None
    return list(dict.fromkeys(filter(None, [git.worktree, main])))


def _path(name: str, top: Path, env: Mapping[str, str]) -> Path:
    return user_home(env) / name[2:] if name.startswith("~/") else top / name


def _inside(top: Path, path: Path) -> Path:
    """Return a path, unless it leads out of the worktree: a cloned project chooses where its links lead."""
    if not path.resolve().is_relative_to(top):
        raise ValueError("it is a link that leads out of the worktree")
    return path


def _states(places: Iterable[Path]) -> dict[str, str]:
    return {str(place): skill.state(place) for place in places}
