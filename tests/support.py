"""Scratch repositories, with real git as the oracle and no git on Point's PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from pointgit.git.repository import GitRepository

ROOT = Path(__file__).parent.parent
GIT = shutil.which("git")
POINT = str(Path(sys.executable).with_name("point"))
# What pip and npm need in order to install test tools. Nothing under test gets it.
OUTER_ENV = dict(os.environ)


def run(command, cwd, env=None, input=None, check=True):
    """Run in the scratch environment plus `env`, where None removes a variable."""
    merged = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    data = input.encode() if isinstance(input, str) else input or b""
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=merged, input=data, capture_output=True, timeout=300
    )
    done.raw = done.stdout
    done.stdout, done.stderr = (
        output.decode(errors="surrogateescape") for output in (done.stdout, done.stderr)
    )
    assert not check or done.returncode == 0, (
        f"{command} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
    )
    return done


def message(content, role="user", **more):
    return {"type": "message", "role": role, "content": content, **more}


def jsonl(*events):
    """JSONL text. A string stands for a user's message."""
    return "".join(json.dumps(message(e) if isinstance(e, str) else e) + "\n" for e in events)


class Repo:
    """A directory in which git and point are run."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def init(cls, path, *options):
        run([GIT, "init", "-q", "-b", "main", *options, path], cwd=os.environ["HOME"])
        return cls(path)

    def clone(self, path, *options):
        self.git("clone", "-q", *options, self.path.as_uri(), path)
        return Repo(path)

    def worktree(self, path, *options):
        self.git("worktree", "add", "-q", *options, path)
        return Repo(path)

    def open(self):
        return GitRepository(self.path, dict(os.environ))

    def run_git(self, *args, env=None, **options):
        return run([GIT, *args], self.path, {"PATH": os.defpath, **(env or {})}, **options)

    def git(self, *args, **options):
        return self.run_git(*args, **options).stdout.rstrip("\n")

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def commit(self, title="Change", files=None, **options):
        """Write and stage `files`, commit with real git, and return the id."""
        for name, content in (files or {}).items():
            self.write(name, content)
            self.git("add", "--", name)
        self.git("commit", "-q", "--allow-empty", "-m", title, **options)
        return self.git("rev-parse", "HEAD")

    def point(self, *args, session=None, env=None, **options):
        """Run the installed command."""
        return run([POINT, *args], self.path, {"POINT_SESSION": session, **(env or {})}, **options)

    def json(self, *args, **options):
        return json.loads(self.point(*args, "--json", **options).stdout)

    def error(self, *args, **options):
        """The `error` of a command that must fail."""
        done = self.point(*args, "--json", check=False, **options)
        assert done.returncode == 1, done.stdout + done.stderr
        return json.loads(done.stdout)["error"]

    def stash(self, *events, **options):
        return self.json("stash", "-", input=jsonl(*events), **options)

    def refs(self, prefix="refs/points/"):
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.removeprefix(prefix).split() for line in lines)

    def manifest(self, point="refs/points/heads/master"):
        return json.loads(self.git("cat-file", "blob", f"{point}:manifest.json"))

    def events(self, point="refs/points/heads/master"):
        stored = self.run_git("cat-file", "blob", f"{point}:session.jsonl").raw
        return [json.loads(line) for line in stored.splitlines()]

    def points(self, *revisions):
        """Point ids, parents first. By default, all that a ref reaches."""
        return self.git(
            "rev-list", "--topo-order", "--reverse", *(revisions or ["--glob=refs/points/*"])
        ).split()

    def contents(self, *revisions):
        """The `content` of each stored event, oldest first."""
        return [
            e["content"] for point in self.points(*revisions) for e in self.events(point) if "content" in e
        ]

    def fsck(self):
        done = self.run_git("fsck", "--strict", "--no-dangling")
        assert not [
            line for line in (done.stdout + done.stderr).splitlines() if not line.startswith("notice:")
        ]
