"""Directories in which commands run, with a home of their own and nothing of the user's environment."""

import os
import shutil
import subprocess
from pathlib import Path

NAME, EMAIL = "Benchmark", "benchmark@example.invalid"
PEER = "agent-session-commit==0.1.5"


class Failed(Exception):
    """A command failed, or did not do its work."""


def expect(condition, complaint):
    if not condition:
        raise Failed(complaint)


def environment(work):
    home = Path(work, "home")
    home.mkdir(parents=True, exist_ok=True)
    # A gc in the background would be timed too, and would pack what is meant to be loose.
    (home / ".gitconfig").write_text(
        f"[user]\nname = {NAME}\nemail = {EMAIL}\n[init]\ndefaultBranch = main\n"
        "[gc]\nauto = 0\n[maintenance]\nauto = false\n[receive]\nautogc = false\n"
    )
    path = os.pathsep.join([str(Path(shutil.which("git")).parent), os.defpath])
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1"}


class Repo:
    def __init__(self, path, env):
        self.path, self.env = Path(path), env

    @classmethod
    def init(cls, path, env, *options):
        Path(path).mkdir(parents=True)
        repo = cls(path, env)
        repo.git("init", *options)
        return repo

    def run(self, *command, input=b""):
        command = list(map(str, command))
        done = subprocess.run(command, cwd=self.path, env=self.env, input=input, capture_output=True)
        expect(done.returncode == 0, f"`{' '.join(command)}`: {done.stderr.decode().strip()[-400:]}")
        return done.stdout.decode().rstrip("\n")

    def git(self, *arguments, input=b""):
        return self.run("git", *arguments, input=input)

    def clone(self, url, path):
        """A clone of the code alone. One that is local would link the Points' objects too."""
        self.git("clone", "--no-local", url, path)
        return Repo(path, self.env)

    def copy(self, path, bare=False):
        """A copy that may be changed. Objects never change, so they are linked."""
        objects = str(self.path / ".git" / "objects")

        def duplicate(source, target):
            (os.link if source.startswith(objects) else shutil.copy2)(source, target)

        shutil.copytree(self.path / ".git" if bare else self.path, path, copy_function=duplicate)
        repo = Repo(path, self.env)
        repo.git(*(["config", "core.bare", "true"] if bare else ["update-index", "--refresh"]))
        return repo
