"""The commit that wrote one line, as `git blame` finds it.

Which deleted file a new one was renamed from, by the rules of `git blame`.
"""

from __future__ import annotations

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from pointgit.git.blame.linediff import line_before, split_lines
from pointgit.git.history import History, differences
from pointgit.git.objects.parsing import TreeEntry
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_SIMILAR = 0.5
# The only candidate with the same file name wins at this similarity, even if another is closer.
_SIMILAR_NAMESAKE = 0.75


def rename_source(
    objects: Objects, path: bytes, content: bytes, deleted: Iterable[tuple[bytes, TreeEntry]]
) -> tuple[bytes, TreeEntry] | None:
    candidates = sorted(deleted, key=lambda candidate: basename(candidate[0]) != basename(path))
    id = objects.hash("blob", content)
    if identical := [candidate for candidate in candidates if candidate[1].id == id]:
        return identical[0]
    files = [candidate for candidate in candidates if stat.S_ISREG(candidate[1].mode)]
    pieces = _pieces(content)

    def similarity(candidate: tuple[bytes, TreeEntry]) -> float:
        source = objects.blob(candidate[1].id)
        smaller, larger = sorted((len(source), len(content)))
        if not smaller or smaller < larger * _SIMILAR:
            return 0
        return sum(len(piece) * n for piece, n in (_pieces(source) & pieces).items()) / larger

    namesakes = [file for file in files if basename(file[0]) == basename(path)]
    if len(namesakes) == 1 and similarity(namesakes[0]) >= _SIMILAR_NAMESAKE:
        return namesakes[0]
    best = max(files, key=similarity, default=None)
    return best if best and similarity(best) >= _SIMILAR else None


def _pieces(content: bytes) -> Counter[bytes]:
    """Lines, cut at 64 bytes."""
    if b"\0" not in content[:8000]:
        content = content.replace(b"\r\n", b"\n")
    return Counter(re.findall(rb"[^\n]{0,63}\n|[^\n]{1,64}", content))


_FILE_MODES = (b"100644", b"100755")


class Blamed(NamedTuple):
    commit: str | None
    """None if the line is not committed. A shallow boundary stands for all that is behind it."""
    path: str
    """In that commit, as is `line`."""
    line: int
    text: str


class _Version(NamedTuple):
    commit: str | None
    """None for the worktree."""
    path: bytes
    content: bytes


def blame_line(git: GitRepository, path: str, line: int) -> Blamed:
    """`path` is from the top of the worktree, and `line` counts from 1 in the file as it is there."""
    try:
        tracer = _Tracer(git)
        version = tracer.current(path)
        lines = split_lines(version.content)
        if not 1 <= line <= len(lines):
            hint = f"choose a line from 1 to {len(lines)}" if lines else "choose a file that is not empty"
            raise PointError("input", f"{path} has no line {line}", hint)
        index = line - 1
        while earlier := tracer.step(version := tracer.oldest_alike(version), index):
            version, index = earlier
    except MissingObject:
        if not any(git.objects.path.glob("pack/*.promisor")):
            raise
        import shlex

        raise PointError(
            "unsupported",
            f"this partial clone lacks the history of {path}",
            f"to fetch it: git blame -- {shlex.quote(path)}",
        ) from None
    text = lines[line - 1].decode("utf-8-sig", "replace").rstrip("\r\n")
    return Blamed(version.commit, os.fsdecode(version.path), index + 1, text)


class _Tracer:
    def __init__(self, git: GitRepository) -> None:
        self._git = git
        self._objects = git.objects
        self._history = History(git)

    def current(self, path: str) -> _Version:
        parts = Path(os.path.normpath(path)).parts
        if not parts or os.path.isabs(path) or parts[0] in ("..", ".git") or "\0" in path:
            raise PointError("input", f"{path} is not a file in this repository", "git ls-files")
        name = os.fsencode("/".join(parts))
        if worktree := self._git.worktree:
            return _Version(None, name, _read_file(worktree.joinpath(*parts), path))
        head = self._git.refs.head().commit
        if not head or not (version := self._at(head, name)):
            raise PointError("input", f"HEAD has no file {path}", "git ls-tree -r --name-only HEAD")
        return version

    def step(self, version: _Version, index: int) -> tuple[_Version, int] | None:
        """The same line in a parent. A parent with the very same file comes before all others."""
        parents = self._history.header(version.commit).parents if version.commit else self._heads()
        found: dict[str, _Version | None] = dict.fromkeys(parents)
        for find in (self._in_place, self._renamed):
            for parent in [parent for parent in found if not found[parent]]:
                found[parent] = old = find(parent, version)
                if old and old.content == version.content:
                    return old, index
        for old in filter(None, found.values()):
            content = version.content
            if not version.commit and b"\r\n" not in old.content:
                content = content.replace(b"\r\n", b"\n")  # The checkout converted the line ends.
            if (before := line_before(old.content, content, index)) is not None:
                return old, before
        return None

    def oldest_alike(self, version: _Version) -> _Version:
        """Follow first parents for as long as they have the very same file.

        Nearly all the time goes here, so trees are searched and not parsed, and only as deep as they differ.
        """
        if not version.commit:
            return version
        read, header, length = self._objects.read, self._history.header, self._objects.format.oid_length
        *directories, name = version.path.split(b"/")
        labels = [*(b"40000 %s\0" % directory for directory in directories), b" %s\0" % name]
        trail = [*[""] * len(labels), self._objects.hash("blob", version.content)]
        commit, parents = version.commit, header(version.commit).parents
        while parents:
            id, grandparents, _ = header(parents[0])
            for depth, label in enumerate(labels):
                if id == trail[depth]:
                    break
                trail[depth] = id
                # The end of a longer name can look like the label too. Then `step` decides.
                pieces = read(id)[1].split(label)
                if len(pieces) != 2 or (depth == len(directories) and not pieces[0].endswith(_FILE_MODES)):
                    return version._replace(commit=commit)
                id = pieces[1][:length].hex()
            else:
                if id != trail[-1]:
                    break
            commit, parents = parents[0], grandparents
        return version._replace(commit=commit)

    def _heads(self) -> list[str]:
        """The parents that the worktree would have if it were committed."""
        head, merging = self._git.refs.head().commit, self._git.git_dir / "MERGE_HEAD"
        return [*([head] if head else []), *(merging.read_text().split() if merging.exists() else [])]

    def _at(self, commit: str, path: bytes) -> _Version | None:
        entry: TreeEntry | None = TreeEntry(b"", stat.S_IFDIR, self._history.header(commit).tree)
        for name in path.split(b"/"):
            entries = self._objects.tree(entry.id) if entry and stat.S_ISDIR(entry.mode) else []
            entry = next((entry for entry in entries if entry.name == name), None)
        if not entry or not (stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode)):
            return None
        return _Version(commit, path, self._objects.blob(entry.id))

    def _in_place(self, parent: str, version: _Version) -> _Version | None:
        return self._at(parent, version.path)

    def _renamed(self, parent: str, version: _Version) -> _Version | None:
        source = rename_source(
            self._objects, version.path, version.content, self._deleted(parent, version.commit)
        )
        return source and _Version(parent, source[0], self._objects.blob(source[1].id))

    def _deleted(self, parent: str, commit: str | None) -> Iterator[tuple[bytes, TreeEntry]]:
        tree = self._history.header(commit).tree if commit else None
        for path, old, new in differences(self._objects, self._history.header(parent).tree, tree):
            if old and not new and (commit or not self._is_in_worktree(path)):
                yield path, old

    def _is_in_worktree(self, path: bytes) -> bool:
        return os.path.lexists(f"{self._git.worktree}/{os.fsdecode(path)}")


def _read_file(file: Path, name: str) -> bytes:
    try:
        if file.is_symlink():
            return os.fsencode(os.readlink(file))
        if file.is_file():
            return file.read_bytes()
    except OSError as error:
        raise PointError("input", f"cannot read {name}: {error.strerror}", "check the file") from None
    raise PointError("input", f"no such file: {name}", "git ls-files")
