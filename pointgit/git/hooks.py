"""Run a repository's hooks, and the other programs that it names (filters, signers), as Git runs them.

dulwich ignores core.hooksPath, finds no hooks in a linked worktree and starts them in the wrong directory.
"""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pointgit import system
from pointgit.git.config import Config
from pointgit.git.repository import GitRepository


class HookResult(NamedTuple):
    status: int
    output: str
    """Both streams, as the hook wrote them."""


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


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
    runs = [run_program(git, command, stdin, env, merge_output=True) for command in commands]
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


def run_program(
    git: GitRepository,
    command: Sequence[str],
    stdin: bytes | BinaryIO = b"",
    env: Mapping[str, str] | None = None,
    *,
    merge_output: bool = False,
) -> Finished:
    """Run a program at the top of the worktree. With `merge_output`, all that is printed counts as stderr."""
    import subprocess
    from tempfile import TemporaryFile

    # A pipe would make us wait for whatever the program leaves running, such as gpg-agent or `ctags &`.
    with TemporaryFile() as errors:
        try:
            done = subprocess.run(
                command,
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                stdout=errors if merge_output else subprocess.PIPE,
                stderr=errors,
                cwd=git.worktree or git.git_dir,
                env={**_environment(git), **(env or {})},
            )
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # a script with no `#!` line
                return run_program(
                    git, system.through_shell("exec", command, git.env), stdin, env, merge_output=merge_output
                )
            return Finished(127, b"", f"cannot run {command[0]}: {error.strerror}\n")
        errors.seek(0)
        return Finished(done.returncode, done.stdout or b"", errors.read().decode(errors="replace"))


def _environment(git: GitRepository) -> dict[str, str]:
    env = dict(git.env)
    top = git.worktree
    if top is None or top / ".git" != git.git_dir or "GIT_DIR" in env:
        env["GIT_DIR"] = str(git.git_dir)
    if "GIT_WORK_TREE" in env:
        env["GIT_WORK_TREE"] = "."
    below = git.start.relative_to(top).parts if top and git.start.is_relative_to(top) else ()
    env["GIT_PREFIX"] = "".join(name + "/" for name in below)
    return env
