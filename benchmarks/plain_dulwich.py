"""Time the readers that Point keeps for their speed, beside plain dulwich.

python benchmarks/plain_dulwich.py WORK [NAME]

NAME is a packed repository of repositories.py, by default long-packed. A reader that is not several times
faster here should go.
"""

import re
import shutil
import sys
import time
from functools import cache
from pathlib import Path

from dulwich.ignore import IgnoreFilter
from dulwich.object_store import MissingObjectFinder
from dulwich.pack import write_pack_from_container
from dulwich.repo import Repo as Dulwich

from pointgit.git.patterns import Pattern, PatternList
from pointgit.git.repository import GitRepository
from pointgit.git.transport.outgoing import ObjectWalk, build_pack
from repositories import MASTER, repository

_SESSIONS = 2000


def main(work, name="long-packed"):
    source = repository(work, name)
    repo = type(source)(Path(work).resolve() / "plain-dulwich", source.env)
    shutil.rmtree(repo.path, ignore_errors=True)
    shutil.copytree(source.path / ".git", repo.path / ".git")
    commits, points = (repo.git("rev-list", ref).split() for ref in ("main", MASTER))
    trees = repo.git("log", "--format=%T", "main").split()
    blobs = repo.git(
        "rev-list", "--objects", "--no-object-names", "--filter=object:type=blob", MASTER
    ).split()
    refs = [f"refs/points/sessions/{number:016x}/{points[0]}" for number in range(_SESSIONS)]
    repo.git("update-ref", "--stdin", input="".join(f"create {ref} {points[0]}\n" for ref in refs).encode())
    repo.git("pack-refs", "--all")
    paths = repo.git("ls-tree", "-r", "--name-only", "main").encode().split()
    usual = [form % number for number in range(50) for form in (b"*.x%d", b"out%d/", b"/top%d", b"a%d.[co]")]
    rows = {
        "read the packed blobs of Points": (blobs, lambda git: git.objects.read, _raw),
        "read and parse code commits": (commits, lambda git: git.objects.commit, _parsed),
        "read and parse code trees": (trees, lambda git: git.objects.tree, _parsed),
        "find what a first fetch of Points lacks": ([points[0]], *_finders()),
        "pack the packed blobs of Points": ([blobs], *_packers()),
        f"read one of {_SESSIONS:,} packed refs": (refs[-1:], lambda git: git.refs.get, _ref),
        "match paths against 200 ignore patterns": (paths, *_matchers(usual)),
        "match a name against `*a*a*a*a*a*a*a*b`": ([b"a" * 36], *_matchers([b"*a" * 7 + b"*b"])),
    }
    print("| Work | Items | Point | dulwich | Ratio |\n|---|---|---|---|---|")
    for title, (items, ours, theirs) in rows.items():
        own = _cpu_time(lambda: GitRepository(repo.path, repo.env), ours, items)
        plain = _cpu_time(lambda: Dulwich(repo.path), theirs, items)
        print(
            f"| {title} | {len(items):,} | {own * 1000:.1f} ms | {plain * 1000:.1f} ms | {plain / own:.1f}× |"
        )


def _raw(plain):
    return lambda id: plain.object_store.get_raw(id.encode())


def _parsed(plain):
    return lambda id: plain.object_store[id.encode()]


def _ref(plain):
    return lambda name: plain.refs[name.encode()]


def _finders():
    def ours(git):
        return lambda tip: ObjectWalk(git).missing([tip], [])

    def theirs(plain):
        return lambda tip: list(MissingObjectFinder(plain.object_store, [], [tip.encode()]))

    return ours, theirs


def _packers():
    def ours(git):
        return lambda ids: sum(map(len, build_pack(git.objects, ids, None)))

    def theirs(plain):
        store, format = plain.object_store, plain.object_format
        return lambda ids: write_pack_from_container(len, store, [(id.encode(), None) for id in ids], format)

    return ours, theirs


def _matchers(lines):
    """Return both matchers. Each reads its patterns for the first path, so that this is timed too."""

    def ours(_):
        rules = cache(lambda: PatternList([(Pattern(line, b""), True) for line in lines]))
        return lambda path: next(rules().matching(path, False), False)

    def theirs(_):
        rules = cache(lambda: IgnoreFilter(lines))
        return lambda path: rules().is_ignored(path)

    return ours, theirs


def _cpu_time(opened, reader, items):
    """Return the best of three runs, each on a newly opened repository."""
    times = []
    for _ in range(3):
        re.purge()
        with opened() as git:
            read, start = reader(git), time.process_time()
            for item in items:
                read(item)
            times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
