"""Run a repository's hooks.

dulwich ignores core.hooksPath, finds no hooks in a linked worktree and starts them in the wrong directory.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pointgit.git import programs, system
from pointgit.git.config import Config
from pointgit.git.repository import GitRepository


class HookResult(NamedTuple):
    status: int
    output: str
    """Both streams, as the hook wrote them."""


def directory(git: GitRepository, config: Config | None = None) -> Path:
    named = (config or git.config).path("core.hooksPath")
    if named is None:
        return git.common_dir / "hooks"
    return (git.worktree or git.git_dir) / (named or os.devnull)


def run(
    git: GitRepository,
    name: str,
    args: Sequence[str] = (),
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    skip: Callable[[Path], bool] | None = None,
) -> HookResult | None:
    """Run a hook. Return None if there is none, or `skip` says to pass over its script."""
    commands = [system.through_shell(command, args, git.env) for command in _configured(git, name)]
    script = directory(git) / name
    if script.is_file() and os.access(script, os.X_OK) and not (skip and skip(script)):
        commands.append([*system.script_command(script, git.env), *args])
    if not commands:
        return None
    runs = [programs.run(git, command, stdin, env, merge_output=True) for command in commands]
    status = next((done.status for done in runs if done.status), 0)
    return HookResult(status, "".join(done.stderr for done in runs))


def _configured(git: GitRepository, event: str) -> list[str]:
    """Return the commands that `[hook "name"]` sections attach to an event. They run before the script."""
    if not git.config.boolean(f"hook.{event}.enabled", True):  # as in Git, the script still runs
        return []
    names: dict[str | None, None] = {}
    for name, key, value in git.config.section("hook"):
        if key == "event" and value in (event, ""):
            names.pop(name, None)
            if value:
                names[name] = None
    enabled = (name for name in names if git.config.boolean(f"hook.{name}.enabled", True))
    return list(filter(None, (git.config.get(f"hook.{name}.command") for name in enabled)))
