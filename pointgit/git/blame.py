"""Find the commits that wrote a file's lines, as `git blame` does, in one pass over its history."""

from __future__ import annotations

import heapq
import os
import re
import shlex
import stat
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import count, islice
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from pointgit.git.history import Difference, History, differences
from pointgit.git.linediff import kept_lines
from pointgit.git.objects.reading import TreeEntry
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_FILE_MODES = (b"100644", b"100755")
_MAX_FILES, _MAX_FILE_BYTES = 5000, 2**20
# Past this many pairs of a new and a deleted file, only one with the same name or content can be the source.
_MAX_RENAME_PAIRS = 400
_SIMILAR = 0.5
# The only candidate with the same file name wins at this similarity, even if another is closer.
_SIMILAR_NAMESAKE = 0.75

_File = tuple[bytes, TreeEntry]


class Version(NamedTuple):
    """Hold a file as a commit has it."""

    commit: str | None
    """None for the worktree. A shallow boundary stands for all that is behind it."""
    path: bytes
    content: bytes


class FileRevision(NamedTuple):
    """Hold a commit's change to a file."""

    new: Version
    old: list[Version]
    """The file in each parent that has it."""
    lines: list[tuple[int, int]]
    """The lines asked about that it wrote: each one's index in `new`, and in the current file."""


class FileHistory:
    """Follow a file back through renames and merges."""

    def __init__(self, git: GitRepository, graph: History) -> None:
        self._git = git
        self._objects = git.objects
        self.graph = graph
        self.walked: dict[str, str] = {}
        """For a commit and a path, the end of each walk back through commits that left the file alone."""
        self.shortcuts: Mapping[str, str] = {}
        """What an earlier run had in `walked`."""

    def current(self, path: str) -> Version:
        """Read the file at a path from the top of the worktree, or from HEAD if there is no worktree."""
        parts = Path(os.path.normpath(path)).parts
        if not parts or os.path.isabs(path) or parts[0] in ("..", ".git") or "\0" in path:
            raise PointError("input", f"{path} is not a file in this repository", "git ls-files")
        name = os.fsencode("/".join(parts))
        if worktree := self._git.worktree:
            return Version(None, name, _read_file(worktree.joinpath(*parts), path))
        head = self._git.refs.head().commit
        if not head or not (version := self.at(head, name)):
            raise PointError("input", f"HEAD has no file {path}", "git ls-tree -r --name-only HEAD")
        return version

    def revisions(self, start: Version, lines: Iterable[int] | None = None) -> Iterator[FileRevision]:
        """Yield the changes that wrote these lines of `start`, newest first. With None, yield them all."""
        try:
            yield from self._walk(start, None if lines is None else [(at, at) for at in lines])
        except MissingObject:
            if not any(self._objects.path.glob("pack/*.promisor")):
                raise
            path = os.fsdecode(start.path)
            message = f"this partial clone lacks the history of {path}"
            raise PointError(
                "unsupported", message, f"to fetch it: git blame -- {shlex.quote(path)}"
            ) from None

    def changes(self, commit: str, names: Container[str] | None = None) -> Iterator[FileRevision]:
        """Yield a commit's change to each file, or only to new files and those whose name is in `names`.

        A deleted file becomes empty. A merge has changed only the files that differ from all its parents.
        """
        tree, parents, _ = self.graph.header(commit)
        base = self.graph.header(parents[0]).tree if parents else None
        found = list(islice(differences(self._objects, base, tree), _MAX_FILES))
        deleted = {path: old for path, old, new in found if old and not new and stat.S_ISREG(old.mode)}
        is_crowded = len(deleted) * sum(not old for _, old, _ in found) > _MAX_RENAME_PAIRS

        def is_wanted(difference: Difference) -> bool:
            path, old, new = difference
            return (
                (names is None or not old or os.fsdecode(basename(path)) in names)
                and (stat.S_ISREG(new.mode) if new else path in deleted)
                and all(self.graph.file(parent, path) != new for parent in parents[1:])
            )

        renamed = set()
        # Deletions come last, once it is known which of them are renames.
        for path, old, new in sorted(filter(is_wanted, found), key=lambda difference: not difference.new):
            if path in renamed:
                continue
            version = Version(commit, path, self._objects.blob(new.id) if new else b"")
            earlier = [each for parent in parents[1:] if (each := self.at(parent, path))]
            if old and (stat.S_ISREG(old.mode) or stat.S_ISLNK(old.mode)):
                earlier.insert(0, Version(parents[0], path, self._objects.blob(old.id)))
            if new and not old and deleted and len(version.content) <= _MAX_FILE_BYTES:
                candidates = [
                    (gone, entry)
                    for gone, entry in deleted.items()
                    if not is_crowded or entry.id == new.id or basename(gone) == basename(path)
                ]
                if source := self._renamed(parents[0], version, candidates):
                    renamed.add(source.path)
                    earlier.append(source)
            yield FileRevision(version, earlier, [])

    def parents(self, commit: str | None) -> list[str]:
        """Return a commit's parents, or those that the worktree would have if it were committed."""
        if commit:
            return self.graph.header(commit).parents
        head, merging = self._git.refs.head().commit, self._git.git_dir / "MERGE_HEAD"
        return [*([head] if head else []), *(merging.read_text().split() if merging.exists() else [])]

    def has(self, commit: str | None, path: bytes) -> bool:
        """Tell whether a commit has a file, or with None whether the worktree has."""
        return bool(self.graph.file(commit, path)) if commit else os.path.isfile(self._on_disk(path))

    def at(self, commit: str | None, path: bytes) -> Version | None:
        """Read a file from a commit, or with None from the worktree."""
        if not commit:
            file = self._on_disk(path)
            return Version(None, path, _read_file(Path(file), file)) if os.path.isfile(file) else None
        entry = self.graph.file(commit, path)
        return entry and Version(commit, path, self._objects.blob(entry.id))

    def _walk(self, start: Version, lines: list[tuple[int, int]] | None) -> Iterator[FileRevision]:
        """Hand each line on to the parent that has it too. A line that no parent takes was written there."""
        queue: list[tuple[int, int, Version]] = []
        waiting: dict[tuple[str | None, bytes], list[tuple[int, int]]] = {}
        done: set[tuple[str | None, bytes]] = set()
        serial = count()

        def hand_to(version: Version, handed: list[tuple[int, int]]) -> None:
            if handed or lines is None:
                version = self._oldest_alike(version)
                if version[:2] not in waiting and (handed or version[:2] not in done):
                    time = self.graph.header(version.commit).time if version.commit else 0
                    heapq.heappush(queue, (-time, next(serial), version))
                waiting.setdefault(version[:2], []).extend(handed)

        hand_to(start, lines or [])
        while queue:
            new = heapq.heappop(queue)[2]
            own, olds = waiting.pop(new[:2]), self._earlier(new)
            done.add(new[:2])
            for old in olds:
                content = new.content
                if not new.commit and b"\r\n" not in old.content:
                    content = content.replace(b"\r\n", b"\n")  # The checkout converted the line ends.
                if content == old.content:
                    hand_to(old, own)
                    if lines is not None or new.path == old.path:
                        break
                    own = []
                    continue
                kept = kept_lines(old.content, content) if own else {}
                hand_to(old, [(kept[at], current) for at, current in own if at in kept])
                own = [line for line in own if line[0] not in kept]
            else:
                if own or lines is None:
                    yield FileRevision(new, olds, own)

    def _earlier(self, version: Version) -> list[Version]:
        """Find the file in the parents. A parent with the very same file is the only one that counts."""
        found: dict[str, Version | None] = dict.fromkeys(self.parents(version.commit))
        for is_renamed in (False, True):
            for parent in [parent for parent in found if not found[parent]]:
                if is_renamed:
                    old = self._renamed(parent, version, self._deleted(parent, version.commit))
                else:
                    old = self.at(parent, version.path)
                if old and old.content == version.content:
                    return [old]
                found[parent] = old
        return [old for old in found.values() if old]

    def _oldest_alike(self, version: Version) -> Version:
        """Follow first parents for as long as they have the very same file."""
        if not (commit := version.commit):
            return version
        has_it, header, path = self._test_for(version), self.graph.header, version.path.hex()
        shortcuts = {} if self.graph.shallow else self.shortcuts
        while True:
            commit = shortcuts.get(commit + path, commit)
            if not ((parents := header(commit).parents) and has_it(parents[0])):
                break
            commit = parents[0]
        if commit != version.commit:
            self.walked[version.commit + path] = commit
        return version._replace(commit=commit)

    def _test_for(self, version: Version) -> Callable[[str], bool]:
        """Make a test of whether commits have this very file. After a no, it must not be asked again.

        Nearly all the time goes here, so trees are searched and not parsed, and only as deep as they differ.
        """
        read, header, length = self._objects.read, self.graph.header, self._objects.format.oid_length
        *directories, name = version.path.split(b"/")
        labels = [*(b"40000 %s\0" % directory for directory in directories), b" %s\0" % name]
        blob = self._objects.hash("blob", version.content)
        last_trees = [""] * len(labels)

        def has_it(commit: str) -> bool:
            id = header(commit).tree
            for depth, label in enumerate(labels):
                if id == last_trees[depth]:
                    return True
                last_trees[depth] = id
                # The end of a longer name can look like the label too. Then `_earlier` decides.
                pieces = read(id)[1].split(label)
                if len(pieces) != 2 or (depth == len(directories) and not pieces[0].endswith(_FILE_MODES)):
                    return False
                id = pieces[1][:length].hex()
            return id == blob

        return has_it

    def _renamed(self, parent: str, version: Version, deleted: Iterable[_File]) -> Version | None:
        """Read from a parent the file that `version` was renamed from, if that is one of `deleted`."""
        source = _rename_source(self._objects, version.path, version.content, deleted)
        return source and Version(parent, source[0], self._objects.blob(source[1].id))

    def _deleted(self, parent: str, commit: str | None) -> Iterator[_File]:
        """Yield the files of a parent that its child, or with None the worktree, lacks."""
        tree = self.graph.header(commit).tree if commit else None
        for path, old, new in differences(self._objects, self.graph.header(parent).tree, tree):
            if old and not new and (commit or not os.path.lexists(self._on_disk(path))):
                yield path, old

    def _on_disk(self, path: bytes) -> str:
        return f"{self._git.worktree}/{os.fsdecode(path)}"


def _rename_source(objects: Objects, path: bytes, content: bytes, deleted: Iterable[_File]) -> _File | None:
    """Choose the deleted file that a new one was renamed from, by the rules of `git blame`."""
    candidates = sorted(deleted, key=lambda candidate: basename(candidate[0]) != basename(path))
    id = objects.hash("blob", content)
    if identical := [candidate for candidate in candidates if candidate[1].id == id]:
        return identical[0]
    files = [candidate for candidate in candidates if stat.S_ISREG(candidate[1].mode)]
    pieces = _pieces(content)

    def similarity(candidate: _File) -> float:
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
    """Count the lines, cut at 64 bytes."""
    if b"\0" not in content[:8000]:
        content = content.replace(b"\r\n", b"\n")
    return Counter(re.findall(rb"[^\n]{0,63}\n|[^\n]{1,64}", content))


def _read_file(file: Path, name: str) -> bytes:
    try:
        if file.is_symlink():
            return os.fsencode(os.readlink(file))
        if file.is_file():
            return file.read_bytes()
    except OSError as error:
        raise PointError("input", f"cannot read {name}: {error.strerror}", "check the file") from None
    if file.is_dir():
        hint = f"name a file in it: git ls-files -- {shlex.quote(name)}"
        raise PointError("input", f"{name} is a directory", hint)
    raise PointError("input", f"no such file: {name}", "git ls-files")
