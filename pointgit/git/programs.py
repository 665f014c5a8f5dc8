"""Start the programs that a repository names (hooks, filters, signers) as Git starts them."""

import errno
import subprocess
from collections.abc import Mapping, Sequence
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from pointgit.git import system
from pointgit.git.repository import GitRepository


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


def run(
    git: GitRepository,
    command: Sequence[str],
    stdin: bytes | BinaryIO = b"",
    env: Mapping[str, str] | None = None,
    *,
    merge_output: bool = False,
) -> Finished:
    """Run at the top of the worktree. With `merge_output`, all that is printed counts as stderr."""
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
                return run(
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
