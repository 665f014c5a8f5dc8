"""Compare a worktree with its index and HEAD, as `git status` does. Nothing here writes, or runs a program.

dulwich's status rewrites the index, runs filters, misses a change of mode and takes seconds.
Every save asks this, so ignore rules and attributes are loaded only once a file is new or may have changed.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from unicodedata import normalize

from pointgit.git.config import parse_boolean, read_file
from pointgit.git.objects.reading import (
    DIRECTORY,
    EXECUTABLE,
    FILE,
    GITLINK,
    SYMLINK,
    canonical_mode,
    parse_tree,
)
from pointgit.git.objects.store import MissingObject
from pointgit.git.repository import GitRepository, locate
from pointgit.git.worktree.index import (
    ASSUME_UNCHANGED,
    INTENT_TO_ADD,
    SKIP_WORKTREE,
    STAGE,
    Entry,
    Index,
    build_trees,
    parent,
    prefixes,
    read_index,
    tree_entries,
)
from pointgit.model.errors import PointError
from pointgit.system import DECOMPOSES_NAMES, HAS_INODES

if TYPE_CHECKING:
    from hashlib import _Hash

    from pointgit.git.worktree.conversion import Conversion
    from pointgit.git.worktree.rules import Rules

_STAT = struct.Struct(">4I4xI12xI")
_SECOND = 10**9
_WORD = 0xFFFFFFFF
_LONGEST_LFS_POINTER = 1024
LARGE_BYTES = 2**25
"""A file past this size is read a block at a time."""


def is_dirty(git: GitRepository, *, untracked: bool = True) -> bool:
    """Answer as `git status --porcelain` does, but write nothing and run no filter program."""
    if git.worktree is None:
        return False
    index = read_index(git)
    if any(entry.flags & (STAGE | INTENT_TO_ADD) for entry in index.entries) or _has_staged(git, index):
        return True
    shown = (git.config.get("status.showUntrackedFiles") or "normal").lower()
    untracked = untracked and (
        shown in ("normal", "all") or parse_boolean(shown, "status.showUntrackedFiles")
    )
    checkout = Checkout(git, git.worktree, index)
    try:
        return _has_unstaged(checkout, untracked) or (untracked and any(checkout.untracked()))
    except (PermissionError, FileNotFoundError):
        return True  # a tracked file cannot be read, or has just gone


def _has_unstaged(checkout: Checkout, untracked: bool) -> bool:
    """Tell whether a tracked file differs from the index. None is read until all look unchanged."""
    unread, submodules = [], []
    for entry, stat in checkout.suspects(checkout.index.entries):
        if entry.mode == GITLINK:
            submodules.append((entry, stat))
        elif stat is None or checkout.looks_changed(entry, stat):
            return True
        else:
            unread.append((entry, stat))
    return not all(checkout.holds(entry, stat) for entry, stat in unread) or any(
        _submodule_differs(checkout, entry, stat, untracked) for entry, stat in submodules
    )


def _submodule_differs(
    checkout: Checkout, entry: Entry, stat: os.stat_result | None, untracked: bool
) -> bool:
    ignored = checkout.submodule_ignores(entry.path)
    if stat and canonical_mode(stat.st_mode) != DIRECTORY:
        return True
    if ignored == "all" or stat is None:
        return ignored != "all"
    submodule = checkout.nested(entry.path)
    if submodule is None:
        return False
    with submodule:
        if submodule.refs.head().commit not in (entry.id, None):
            return True
        wanted = ignored == "none" or (untracked and ignored is None)
        return ignored != "dirty" and is_dirty(submodule, untracked=wanted)


def _has_staged(git: GitRepository, index: Index) -> bool:
    """Tell whether the index differs from HEAD."""
    head = git.refs.head().commit
    if head is None:
        return bool(index.entries)
    objects = git.objects
    unwritten: dict[str, bytes] = {}

    def remember(content: bytes) -> str:
        unwritten[id := objects.hash("tree", content)] = content
        return id

    def children(tree: str | None) -> dict[bytes, tuple[int, str]]:
        content = b"" if tree is None else unwritten[tree] if tree in unwritten else objects.read(tree)[1]
        listed = parse_tree(content, objects.format.oid_length)
        return {name: (canonical_mode(mode), id) for name, mode, id in listed}

    def differ(*trees: str | None) -> bool:
        """Compare two trees by content, since other tools write empty directories and odd modes."""
        ours, theirs = map(children, trees)
        pairs = ((ours.get(name), theirs.get(name)) for name in ours.keys() | theirs.keys())
        return any(
            any(side and side[0] != DIRECTORY for side in pair)
            or differ(*(side and side[1] for side in pair))
            for pair in pairs
            if pair[0] != pair[1]
        )

    staged, committed = build_trees(index, remember)[b""], objects.commit(head).tree
    try:
        return staged != committed and differ(staged, committed)
    except MissingObject:
        return True  # a partial clone lacks the tree, so the ids have the last word


class Checkout:
    """Look at the files of one worktree, by the paths and entries of its index."""

    def __init__(self, git: GitRepository, top: Path, index: Index) -> None:
        self.git = git
        self.top = top
        self._root = os.path.join(os.fsencode(top), b"")
        self._real_directories = {b"": True}
        self._conversions: dict[object, Conversion] = {}
        self._fold = bytes.lower if git.config.boolean("core.ignoreCase") else bytes
        self._file_mode = git.config.boolean("core.fileMode", True)
        self._symlinks = git.config.boolean("core.symlinks", True)
        self._trust_inode = git.config.get("core.checkStat") != "minimal" and HAS_INODES
        self._trust_ctime = self._trust_inode and git.config.boolean("core.trustCtime", True)
        self._is_sparse = git.config.boolean("core.sparseCheckout")
        if self._is_sparse and not git.config.boolean("sparse.expectFilesOutsideOfPatterns"):
            index = index._replace(entries=list(self._unskipping_present(index.entries)))
        self.index = index

    @cached_property
    def rules(self) -> Rules:
        from pointgit.git.worktree.rules import Rules

        return Rules(self.git, self.top, self.index)

    def stat(self, path: bytes) -> os.stat_result | None:
        """Look at a path. Return None if nothing is there, or it lies beyond a symbolic link."""
        directory = path[: path.rfind(b"/") + 1]
        real = self._real_directories.get(directory)
        if real is None:
            found = self.stat(directory[:-1])
            real = bool(found and canonical_mode(found.st_mode) == DIRECTORY)
            self._real_directories[directory] = real
        try:
            return os.lstat(self._root + path) if real else None
        except (FileNotFoundError, NotADirectoryError):
            return None

    def mode(self, stat: os.stat_result, entry: Entry | None) -> int:
        """Return the mode to stage. Where the file system cannot show one, the entry's stands."""
        mode = canonical_mode(stat.st_mode)
        if mode in (FILE, EXECUTABLE):
            if not self._symlinks and entry and entry.mode == SYMLINK:
                return SYMLINK
            if not self._file_mode:
                return EXECUTABLE if entry and entry.mode == EXECUTABLE else FILE
        return mode

    def is_wanted(self, path: bytes) -> bool:
        """Tell whether a file belongs in this worktree, which a sparse checkout may deny."""
        return not self._is_sparse or self.rules.is_in_sparse_checkout(path)

    def racy_entries(self) -> Iterator[Entry]:
        """Yield the entries staged in the second when the index was written, whose times prove nothing."""
        second = (self.index.written // _SECOND & _WORD).to_bytes(4, "big")
        return (entry for entry in self.index.entries if entry.stat[8:12] >= second)

    def suspects(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, os.stat_result | None]]:
        """Yield the entries whose files may have changed, with what is now at their paths."""
        for entry in entries:
            if not entry.flags & (ASSUME_UNCHANGED | SKIP_WORKTREE):
                stat = self.stat(entry.path)
                if not stat or entry.flags or not self._is_untouched(entry, stat):
                    yield entry, stat

    def looks_changed(self, entry: Entry, stat: os.stat_result) -> bool:
        """Tell whether Git would call the file modified without reading it."""
        size = _STAT.unpack(entry.stat)[-1]
        return (
            bool(entry.flags & (STAGE | INTENT_TO_ADD))
            or self.mode(stat, entry) != entry.mode
            or size not in (0, stat.st_size & _WORD)
        )

    def holds(self, entry: Entry, stat: os.stat_result) -> bool:
        """Tell whether the file would be stored as the entry's blob."""
        objects = self.git.objects
        if canonical_mode(stat.st_mode) == SYMLINK:
            return objects.hash("blob", self.read(entry.path, stat)) == entry.id
        conversion = self.conversion(entry.path)
        if conversion.changes_nothing or self.is_large_and_plain(entry.path, stat):
            digest = objects.format.new_hash()
            digest.update(b"blob %d\0" % stat.st_size)
            return self._digest(entry.path, digest) == entry.id
        if conversion.filter == "lfs" and self._matches_lfs_pointer(entry, stat):
            return True
        if not (conversion.filter and stat.st_size > LARGE_BYTES):
            content = conversion.apply(self.read(entry.path, stat), lambda: self.staged(entry))
            if objects.hash("blob", content) == entry.id:
                return True
        # Only the filter's program could tell, so the time and the size have to do.
        return conversion.filter not in (None, "lfs") and _same_time_and_size(entry, stat)

    def is_large_and_plain(self, path: bytes, stat: os.stat_result) -> bool:
        """Tell whether a file is too large to read whole, and is stored as it is."""
        return stat.st_size > LARGE_BYTES and self.conversion(path).leaves_alone(self.blocks(path))

    def open(self, path: bytes) -> BinaryIO:
        return open(self._root + path, "rb", buffering=0)

    def blocks(self, path: bytes) -> Iterator[bytes]:
        with self.open(path) as file:
            while block := file.read(2**17):
                yield block

    def read(self, path: bytes, stat: os.stat_result) -> bytes:
        if canonical_mode(stat.st_mode) == SYMLINK:
            return os.readlink(self._root + path)
        with self.open(path) as file:
            return file.read()

    def staged(self, entry: Entry | None) -> bytes:
        """Return the entry's blob, or nothing if there is none at hand, as in a partial clone."""
        objects = self.git.objects
        return objects.blob(entry.id) if entry and entry.mode != GITLINK and entry.id in objects else b""

    def conversion(self, path: bytes) -> Conversion:
        from pointgit.git.worktree.conversion import Conversion

        attributes = self.rules.attributes(path)
        key = tuple(attributes.items())
        if key not in self._conversions:
            self._conversions[key] = Conversion(attributes, self.git.config)
        return self._conversions[key]

    def nested(self, path: bytes) -> GitRepository | None:
        """Open the repository checked out in a directory, if there is one."""
        directory = self.top / os.fsdecode(path)
        try:
            return self.git.open_other(directory) if _holds_repository(directory) else None
        except PointError as error:
            raise PointError(error.kind, f"in {directory}: {error}", error.hint) from None

    def submodule_ignores(self, path: bytes) -> str | None:
        """Return what a submodule's settings hide: `none`, `untracked`, `dirty` or `all`."""
        modules: dict[str, str] = {}
        with suppress(PointError):  # in the middle of a merge, it may hold conflict markers
            modules.update(read_file(self.top / ".gitmodules"))
        for key, value in modules.items():
            if key.endswith(".path") and value == os.fsdecode(path):
                ignore = key.removesuffix("path") + "ignore"
                if stated := self.git.config.get(ignore) or modules.get(ignore):
                    return stated
        general = self.git.config.get("diff.ignoreSubmodules")
        # Only a submodule's own `none` beats status.showUntrackedFiles.
        return None if general == "none" else general

    def untracked(self, within: Collection[bytes] = (b"",)) -> Iterator[bytes]:
        """Yield the files and nested repositories within some paths that are neither tracked nor ignored."""
        on_the_way = {prefix for path in within for prefix in prefixes(path)}
        fold, tracked = self._fold, self._tracked
        pending = [(b"", b"" in within)]
        while pending:
            prefix, is_inside = pending.pop()
            for item in self._list(prefix):
                path = prefix + (_composed(item.name) if self._composes else item.name)
                mode = tracked.get(fold(path))
                is_directory = item.is_dir(follow_symlinks=False)
                if (mode and (mode == GITLINK or not is_directory)) or fold(item.name) == b".git":
                    continue
                chosen = is_inside or path in within
                if not (chosen or path + b"/" in on_the_way):
                    continue
                if is_directory and self.index.span(path + b"/"):
                    pending.append((path + b"/", chosen))
                elif self.rules.ignores(path, is_directory):
                    continue
                elif not is_directory:
                    if chosen and (item.is_symlink() or item.is_file()):
                        yield path
                elif not _holds_repository(self.top / os.fsdecode(path)):
                    pending.append((path + b"/", chosen))
                elif chosen:
                    yield path

    def spelled_as_tracked(self, path: bytes) -> bytes:
        """Put a new file into a tracked directory that differs only in case, under core.ignoreCase."""
        known = (self._directories.get(self._fold(prefix), b"") for prefix in prefixes(path))
        directory = max(known, key=len)
        return directory + path[len(directory) :]

    @cached_property
    def _directories(self) -> dict[bytes, bytes]:
        holding = {parent(entry.path) for entry in self.index.entries}
        return {self._fold(prefix): prefix for directory in holding for prefix in prefixes(directory)}

    @cached_property
    def _tracked(self) -> dict[bytes, int]:
        return {self._fold(entry.path): entry.mode for entry in self.index.entries}

    @cached_property
    def _composes(self) -> bool:
        return DECOMPOSES_NAMES and self.git.config.boolean("core.precomposeUnicode")

    def _list(self, prefix: bytes) -> list[os.DirEntry[bytes]]:
        try:
            return list(os.scandir(self._root + prefix))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []  # Git passes over such a directory too

    def _unskipping_present(self, entries: list[Entry]) -> Iterator[Entry]:
        """Treat each file that is there as checked out, as Git does in a sparse checkout."""
        for entry in entries:
            if not entry.flags & SKIP_WORKTREE or not self.stat(entry.path.rstrip(b"/")):
                yield entry
            elif entry.mode == DIRECTORY:
                inside = tree_entries(self.git.objects, entry.id, entry.path, SKIP_WORKTREE)
                yield from self._unskipping_present(list(inside))
            else:
                yield entry._replace(flags=entry.flags & ~SKIP_WORKTREE)

    def _is_untouched(self, entry: Entry, stat: os.stat_result) -> bool:
        ctime, ctime_ns, mtime, mtime_ns, inode, size = _STAT.unpack(entry.stat)
        return bool(
            # A file as new as the index may have changed again within the same tick of the clock.
            mtime * _SECOND + mtime_ns == stat.st_mtime_ns < self.index.written
            and size == stat.st_size & _WORD
            and (ctime * _SECOND + ctime_ns == stat.st_ctime_ns or not self._trust_ctime)
            and (inode == stat.st_ino & _WORD or not self._trust_inode)
            and (stat.st_mode == entry.mode or self.mode(stat, entry) == entry.mode)
            # Git sets the size to zero to mark an entry that it does not trust.
            and (size or entry.id == self.git.objects.hash("blob", b""))
        )

    def _matches_lfs_pointer(self, entry: Entry, stat: os.stat_result) -> bool:
        pointer = self.staged(entry)[:_LONGEST_LFS_POINTER]
        return (
            b"\nsize %d\n" % stat.st_size in pointer
            and b"\noid sha256:%s\n" % self._digest(entry.path, sha256()).encode() in pointer
        )

    def _digest(self, path: bytes, digest: _Hash) -> str:
        for block in self.blocks(path):
            digest.update(block)
        return digest.hexdigest()


def stat_bytes(stat: os.stat_result) -> bytes:
    """Pack what an entry stores of its file."""
    times = (*divmod(stat.st_ctime_ns, _SECOND), *divmod(stat.st_mtime_ns, _SECOND))
    place = (stat.st_dev, stat.st_ino) if HAS_INODES else (0, 0)
    fields = (*times, *place, stat.st_mode, stat.st_uid, stat.st_gid, stat.st_size)
    return struct.pack(">10I", *(field & _WORD for field in fields))


def _same_time_and_size(entry: Entry, stat: os.stat_result) -> bool:
    _, _, mtime, mtime_ns, _, size = _STAT.unpack(entry.stat)
    return (mtime * _SECOND + mtime_ns, size) == (stat.st_mtime_ns, stat.st_size & _WORD)


def _composed(name: bytes) -> bytes:
    return os.fsencode(normalize("NFC", os.fsdecode(name)))


def _holds_repository(directory: Path) -> bool:
    if not os.path.exists(directory / ".git"):
        return False
    try:
        locate(directory, {"GIT_DIR": ".git"})
    except PointError:
        return False  # to Git, a directory with a broken `.git` is an ordinary one
    return True
