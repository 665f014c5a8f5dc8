import os
from contextlib import ExitStack, contextmanager

import pytest

from pointgit.git.repository import GitRepository
from pointgit.git.transport.connection import connect
from pointgit.git.transport.remotes import resolve
from servers import serve
from support import Repo

PREFIX = "refs/points/heads/"


class Side(Repo):
    """A repository with shorthands for the transport."""

    last_fetched = ()

    def grow(self, count=1, branch="master", start=None, size=20, step=1):
        """Add commits of one changed file to a branch, and return its tip. `step` is seconds apart."""
        ref = PREFIX + branch
        start = start or self.refs(PREFIX).get(branch)
        base = int(self.git("log", "-1", "--format=%ct", start)) if start else 10**9
        stream = b""
        for number in range(1, count + 1):
            content = os.urandom(size)
            stream += f"commit {ref}\ncommitter D <d@e> {base + step * number} +0000\ndata 0\n".encode()
            stream += f"from {start}\n".encode() if start and number == 1 else b""
            stream += b"M 644 inline events\ndata %d\n%s\n" % (len(content), content)
        self.git("fast-import", "--quiet", "--force", input=stream)
        return self.git("rev-parse", ref)

    @contextmanager
    def connect(self, url, env=None, **options):
        env = {name: str(value) for name, value in {**os.environ, **(env or {})}.items()}
        with GitRepository(self.path, env) as git, connect(git, resolve(git, url, "push"), **options) as link:
            yield link

    def fetch(self, url, env=None, prefix=PREFIX, **options):
        """Fetch all branches, set them, and remember them as the remote's, as `point fetch` does."""
        with self.connect(url, env, **options) as link:
            refs = link.fetch(prefix, dict.values, self.refs(prefix).values(), self.last_fetched)
            self.last_fetched = list(refs.values())
            self.git("update-ref", "--stdin", input="".join(f"update {r} {id}\n" for r, id in refs.items()))
        return refs

    def push(self, url, env=None, updates=None, prefix=PREFIX, **options):
        """Push all branches, or `updates` by short name. The result has short names too."""
        planned = {prefix + name: id for name, id in (updates or self.refs(prefix)).items()}
        with self.connect(url, env, **options) as link:
            result = link.push(lambda _: planned, haves_prefix=prefix)
        return {ref.removeprefix(prefix): refusal for ref, refusal in result.items()}

    def pack_files(self):
        objects = self.path / self.git("rev-parse", "--git-path", "objects")
        return sorted(path.suffix for path in (objects / "pack").iterdir())


@pytest.fixture
def side(tmp_path):
    return lambda name, *options: Side.init(tmp_path / name, "--template=", *options)


@pytest.fixture
def ours(side):
    return side("ours")


@pytest.fixture
def theirs(side):
    return side("theirs.git", "--bare")


@pytest.fixture
def start(theirs):
    """Starts a server for `theirs`, or for another repository."""
    with ExitStack() as stack:
        yield lambda transport, repo=theirs, **options: stack.enter_context(serve(transport, repo, **options))
