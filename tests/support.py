"""Scratch repositories, with real git as the oracle and no git on Point's PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pointgit.git.repository import GitRepository

ROOT = Path(__file__).parent.parent
GIT = shutil.which("git")
GIT_VERSION = tuple(map(int, subprocess.check_output([GIT, "version"], text=True).split()[2].split(".")[:2]))
GIT_PATH = os.pathsep.join([os.path.dirname(GIT), os.defpath])
POINT = str(Path(sys.executable).with_name("point"))
# What pip and npm need in order to install test tools. Nothing under test gets it.
OUTER_ENV = dict(os.environ)
REF_FORMAT = OUTER_ENV.get("POINT_TEST_REFS", "files")
needs_reftable = pytest.mark.skipif(GIT_VERSION < (2, 45), reason="this git has no reftable")
needs_ref_files = pytest.mark.skipif(REF_FORMAT != "files", reason="it is about refs that are kept as files")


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
        return run([GIT, *args], self.path, {"PATH": GIT_PATH, **(env or {})}, **options)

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
        done = self.run_git("fsck", "--strict", "--no-dangling", env={"GIT_ADVICE": "0"})
        assert not [
            line for line in (done.stdout + done.stderr).splitlines() if not line.startswith("notice:")
        ]


def forge(repo, graph, ref="refs/points/heads/master", edit=None):
    """Write Points with real git, and return their ids by name. The last becomes the tip of `ref`.

    `graph` maps each name to its parents' names, parents first. A Point's one event says its name.
    `edit(name, files)` may change the manifest or the files before they are written, or return a time.
    """
    ids, generations = {}, {}
    importer = subprocess.Popen(
        [GIT, "fast-import", "--quiet", "--force"],
        cwd=repo.path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    marks = {name: mark for mark, name in enumerate(graph, 1)}
    for name, parents in graph.items():
        generations[name] = 1 + max((generations[parent] for parent in parents), default=0)
        manifest = {
            "version": 1,
            "type": "stash",
            "created": "2027-01-02T09:06:05Z",
            "parents": [ids[parent] for parent in parents],
            "generation": generations[name],
            "branch": "master",
            "source": {"agent": "forge", "session": None, "resumed": False, "range": None},
            "events": 1,
            "redactions": 0,
            "git": {"branch": "main", "head": None, "dirty": False, "commit": None},
        }
        files = {"manifest.json": manifest, "session.jsonl": jsonl(str(name))}
        when = (edit and edit(name, files)) or 1_800_000_000
        script = (
            f"reset {ref}\ncommit {ref}\nmark :{marks[name]}\ncommitter Dev <dev@example.com> {when} +0000\n"
        )
        script += f"data <<END\n{name}\nEND\n"
        script += "".join(
            f"{'merge' if i else 'from'} :{marks[parent]}\n" for i, parent in enumerate(parents)
        )
        script += "deleteall\n"
        for path, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            script += f"M 100644 inline {path}\ndata {len(text.encode())}\n{text}\n"
        importer.stdin.write(f"{script}\nget-mark :{marks[name]}\n".encode())
        importer.stdin.flush()
        ids[name] = importer.stdout.readline().decode().strip()
    importer.communicate()
    assert importer.returncode == 0
    return ids


def chain(length):
    """A graph for `forge`."""
    return {number: [number - 1] if number else [] for number in range(length)}


def snapshot(repo):
    """Everything of the user's that Point must leave alone."""
    git_dir = Path(repo.git("rev-parse", "--absolute-git-dir"))
    files = [path for path in repo.path.rglob("*") if path.is_file() and ".git" not in path.parts]
    files += [path for name in ("HEAD", "index", "config") if (path := git_dir / name).exists()]
    return {path: path.read_bytes() for path in files}, repo.refs("refs/heads/")
