"""Read the code's history: a commit by its name, its ancestors, and the files that it changed."""

import heapq
import re
import stat
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from pointgit.git.objects.reading import TreeEntry, parse_links, parse_tree
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_REMEMBERED_TREES = 512
_CLOCK_ERROR = 3600
_REF_PATTERNS = ("refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}", "refs/remotes/{}/HEAD")


class Header(NamedTuple):
    """Hold what a walk needs of a commit."""

    tree: str
    parents: list[str]
    time: int
    """The committer's. It may order a walk, but never ends one."""


class History:
    """Walk code commits, reading no more of each than a walk needs."""

    def __init__(self, git: GitRepository) -> None:
        self._objects = git.objects
        self.shallow = shallow(git)
        self._headers: dict[str, Header] = {}
        self._entries = lru_cache(_REMEMBERED_TREES)(lambda id: {e.name: e for e in git.objects.tree(id)})

    def header(self, id: str) -> Header:
        """Return a commit's tree, parents and time. At a shallow boundary it has no parents."""
        if id not in self._headers:
            self._headers[id] = self._read(id)
        return self._headers[id]

    def file(self, commit: str, path: bytes) -> TreeEntry | None:
        """Return the file or symbolic link that a commit has at a path."""
        entry: TreeEntry | None = TreeEntry(b"", stat.S_IFDIR, self.header(commit).tree)
        for name in path.split(b"/"):
            entry = self._entries(entry.id).get(name) if entry and stat.S_ISDIR(entry.mode) else None
        return entry if entry and (stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode)) else None

    def newest_first(self, tips: Iterable[str]) -> Iterator[str]:
        """Yield the history of `tips` by the commits' times."""
        seen = set(tips)
        queue = sorted((-self.header(id).time, 0, id) for id in seen)
        while queue:
            yield (id := heapq.heappop(queue)[2])
            for parent in self.header(id).parents:
                if parent not in seen:
                    seen.add(parent)
                    heapq.heappush(queue, (-self.header(parent).time, len(seen), parent))

    def between(self, tips: Iterable[str], without: Iterable[str]) -> list[str]:
        """List the commits that `tips` reach and `without` do not, newest first, as `git log` does."""
        tips, excluded = list(tips), set(without)
        found: dict[str, None] = {}
        wanted, oldest = set(tips) - excluded, float("inf")
        for id in self.newest_first([*tips, *excluded]):
            # A commit of the same second, or from a slow clock, may yet lead to one that was found.
            if not wanted and (not found or self.header(id).time < oldest - _CLOCK_ERROR):
                break
            wanted.discard(id)
            if id not in excluded:
                found[id], oldest = None, min(oldest, self.header(id).time)
                wanted.update(p for p in self.header(id).parents if p not in excluded and p not in found)
                continue
            pending = list(self.header(id).parents)
            while pending:
                if (parent := pending.pop()) not in excluded:
                    excluded.add(parent)
                    wanted.discard(parent)
                    pending += self.header(parent).parents if parent in found else ()
        return [id for id in found if id not in excluded]

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        """Tell whether `descendant` is or reaches `ancestor`. A commit that this clone lacks reaches none.

        Both sides are walked, newest first. What `ancestor` reaches cannot lead to it, so the walk ends
        when nothing else is left. A wrong clock makes that later, but never changes the answer.
        """
        if ancestor == descendant:
            return True
        try:
            queue = sorted((-self.header(id).time, 0, id) for id in (ancestor, descendant))
        except MissingObject:
            return False
        behind, seen, promising = {ancestor}, {ancestor, descendant}, {descendant}
        while promising:
            _, distance, id = heapq.heappop(queue)
            promising.discard(id)
            for parent in self.header(id).parents:
                if parent == ancestor:
                    return True
                if id in behind and parent not in behind:
                    behind.add(parent)
                    promising.discard(parent)
                elif parent not in seen:
                    promising.add(parent)
                else:
                    continue
                seen.add(parent)
                # Among commits of one second the ancestor's side goes twice as fast, so that it can catch up.
                stride = 1 if parent in behind else 2
                heapq.heappush(queue, (-self.header(parent).time, distance + stride, parent))
        return False

    def _read(self, id: str) -> Header:
        kind, content = self._objects.read(id)
        try:
            tree, parents, rest = parse_links(content if kind == "commit" else b"", len(id))
        except ValueError:
            raise PointError("damaged", f"object {id} is not a valid commit", "point doctor") from None
        time = rest.partition(b"\ncommitter ")[2].partition(b"> ")[2].partition(b" ")[0]
        return Header(tree, [] if id in self.shallow else parents, int(time) if time.isdigit() else 0)


def shallow(git: GitRepository) -> set[str]:
    """Return the commits whose parents this clone leaves out. dulwich finds none from a linked worktree."""
    try:
        return set((git.common_dir / "shallow").read_text().split())
    except FileNotFoundError:
        return set()


def is_ancestor(git: GitRepository, ancestor: str, descendant: str) -> bool:
    """Answer a single question of ancestry. For several, one `History` reads each commit only once."""
    return History(git).is_ancestor(ancestor, descendant)


def resolve_commit(git: GitRepository, text: str) -> str:
    """Return the commit named by HEAD, a ref or an id prefix, with any `~n` and `^n` after it."""
    name, steps = split_steps(text)
    found = _named(git, "HEAD" if name == "@" else name)
    if len(found) > 1:
        raise PointError("revision", f"{name} is ambiguous", f"use one of: {' '.join(sorted(found))}")
    if not found:
        raise _unknown(text)
    commit, boundary = found.pop(), shallow(git)
    for step in steps:
        if commit in boundary:
            raise PointError("revision", f"{text} is beyond this shallow clone", "git fetch --unshallow")
        parents = git.objects.commit(commit).parents
        if step >= len(parents):
            raise _unknown(text)
        commit = parents[step]
    return commit


def split_steps(text: str) -> tuple[str, Iterator[int]]:
    """Split a revision into its name and the index of each parent that its `~n` and `^n` lead through.

    With anything else after it, all of the text is the name, which nothing has.
    """
    parsed = re.fullmatch(r"([^~^]+)((?:[~^][0-9]{0,9})*)", text)
    name, suffix = parsed.groups() if parsed else (text, "")

    def steps() -> Iterator[int]:
        for operator, digits in re.findall(r"([~^])([0-9]*)", suffix):
            if number := int(digits or 1):
                yield from repeat(0, number) if operator == "~" else [number - 1]

    return name, steps()


def _named(git: GitRepository, name: str) -> set[str]:
    """Find the commits with a name. As in Git, a full id comes before refs, and refs before a prefix."""
    is_hex = re.fullmatch(r"[0-9a-fA-F]{4,}", name) and len(name) <= git.objects.format.hex_length
    if is_hex and len(name) == git.objects.format.hex_length:
        ids = [name.lower()] if name.lower() in git.objects else []
    else:
        ids = _ref_targets(git, name) or (git.objects.starting_with(name.lower()) if is_hex else [])
    return {commit for id in ids if (commit := _peel(git, id))}


def _ref_targets(git: GitRepository, name: str) -> list[str]:
    if name == "HEAD" and (id := git.refs.head().commit):
        return [id]
    refs = [name] if name.startswith("refs/") else [pattern.format(name) for pattern in _REF_PATTERNS]
    return [id for ref in refs if is_valid_name(ref) and (id := git.refs.get(ref))]


def _peel(git: GitRepository, id: str) -> str | None:
    kind, content = git.objects.read(id)
    while kind == "tag":
        id = content.split(maxsplit=2)[1].decode()
        kind, content = git.objects.read(id)
    return id if kind == "commit" else None


def _unknown(text: str) -> PointError:
    return PointError("revision", f"{text} names no commit", "git log --oneline")


class Difference(NamedTuple):
    """Hold a path, and what two trees have there."""

    path: bytes
    old: TreeEntry | None
    new: TreeEntry | None


def differences(objects: Objects, old: str | None, new: str | None) -> Iterator[Difference]:
    """Yield the files that differ, in Git's order and with no rename detection. None is the empty tree.

    dulwich.diff_tree does this too, but importing it takes longer than a typical comparison.
    """
    pending = _compare(objects, b"", old, new)
    while pending:
        path, before, after = difference = pending.pop()
        if path.endswith(b"/"):
            pending += _compare(objects, path, before.id if before else None, after.id if after else None)
        else:
            yield difference


def _compare(objects: Objects, directory: bytes, old: str | None, new: str | None) -> list[Difference]:
    """Compare one level, last first. The path of a directory ends in a slash."""
    was, now, length = _raw_entries(objects, old), _raw_entries(objects, new), objects.format.oid_length
    before, after = (
        {entry.name + b"/" * stat.S_ISDIR(entry.mode): entry for entry in parse_tree(b"".join(own), length)}
        for own in (was - now, now - was)
    )
    names = sorted(before.keys() | after.keys(), reverse=True)
    return [Difference(directory + name, before.get(name), after.get(name)) for name in names]


def _raw_entries(objects: Objects, tree: str | None) -> set[bytes]:
    """Cut a tree into its entries without parsing them, since a commit leaves most of them as they were."""
    if tree is None:
        return set()
    kind, content = objects.read(tree)
    entries = re.findall(rb"(?s)[0-7]+ [^\0]+\0.{%d}" % objects.format.oid_length, content)
    if kind != "tree" or sum(map(len, entries)) != len(content):
        raise PointError("damaged", f"tree {tree} is malformed", "point doctor")
    return set(entries)
