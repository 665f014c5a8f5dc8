"""Reading and writing Git objects. Ids are hexadecimal strings."""

from __future__ import annotations

import os
import threading
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dulwich import errors
from dulwich.file import FileLocked
from dulwich.object_format import ObjectFormat
from dulwich.objects import Blob, Commit, ObjectID, ShaFile, Tree, parse_tree

from pointgit.git.files import Files, attempts, remove_if_older, sync_directory
from pointgit.model.errors import PointError

if TYPE_CHECKING:
    from dulwich.object_store import DiskObjectStore

FILE_MODE = 0o100644

_KINDS = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
_UNREADABLE = (zlib.error, ValueError, AssertionError, errors.FileFormatException, errors.ApplyDeltaError)
# Higher levels take twice as long on transcripts, for a few percent. Git uses this level too.
_COMPRESSION = 1
_STALE_LOCK_SECONDS = 2.0


class Signature(NamedTuple):
    person: str
    """`Name <address>`."""
    time: int
    offset: int
    """Seconds east of UTC."""


class CommitRecord(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    author: Signature
    committer: Signature
    message: str


class TreeEntry(NamedTuple):
    name: bytes
    mode: int
    id: str


class MissingObject(PointError):
    """Damage, except in a shallow or partial clone, where callers may expect it."""

    def __init__(self, id: str) -> None:
        super().__init__("damaged", f"object {id} is missing", "point doctor")


class Objects:
    def __init__(self, path: Path, format: ObjectFormat, files: Files, alternates: list[str]) -> None:
        self.path = path
        self.format = format
        self._files = files
        self._alternates = alternates
        self._unsynced: set[Path] = set()
        self._lock = threading.RLock()  # dulwich's packs keep a file position and a cache

    @cached_property
    def store(self) -> DiskObjectStore:
        """Imported on first use, since it costs a quarter of a short command's time."""
        from dulwich.object_store import DiskObjectStore

        return DiskObjectStore(
            self.path,
            object_format=self.format,
            loose_compression_level=_COMPRESSION,
            fsync_object_files=True,
            shared_perm=self._files.shared,
            alternates=self._alternates,
        )

    def close(self) -> None:
        if "store" in self.__dict__:
            self.store.close()

    def __contains__(self, id: str) -> bool:
        with self._lock:
            return os.path.exists(self._loose_path(id)) or ObjectID(id.encode()) in self.store

    def starting_with(self, prefix: str) -> list[str]:
        with self._lock:
            return sorted(id.decode() for id in self.store.iter_prefix(prefix.encode()))

    def hash(self, kind: str, content: bytes) -> str:
        digest = self.format.new_hash()
        digest.update(b"%s %d\0" % (kind.encode(), len(content)))
        digest.update(content)
        return digest.hexdigest()

    def read(self, id: str) -> tuple[str, bytes]:
        """An object's kind and content."""
        try:
            return self._read_loose(id) or self._read_stored(id)
        except _UNREADABLE as error:
            raise PointError("damaged", f"object {id} is corrupt: {error}", "point doctor") from None

    def blob(self, id: str) -> bytes:
        return self._read_as("blob", id)

    def tree(self, id: str) -> list[TreeEntry]:
        try:
            entries = parse_tree(self._read_as("tree", id), self.format.oid_length)
            return [TreeEntry(name, mode, child.decode()) for name, mode, child in entries]
        except _UNREADABLE as error:
            raise PointError("damaged", f"tree {id} is malformed: {error}", "point doctor") from None

    def commit(self, id: str) -> CommitRecord:
        try:
            commit = Commit.from_string(self._read_as("commit", id))
            return CommitRecord(
                id,
                commit.tree.decode(),
                tuple(parent.decode() for parent in commit.parents),
                Signature(_text(commit.author), commit.author_time, commit.author_timezone),
                Signature(_text(commit.committer), commit.commit_time, commit.commit_timezone),
                _text(commit.message or b""),
            )
        except (*_UNREADABLE, AttributeError) as error:
            raise PointError("damaged", f"commit {id} is malformed: {error}", "point doctor") from None

    def write_blob(self, content: bytes) -> str:
        return self.write(Blob.from_string(content))

    def write_tree(self, entries: Iterable[TreeEntry]) -> str:
        tree = Tree()
        tree.object_format = self.format
        for name, mode, id in entries:
            tree.add(name, mode, ObjectID(id.encode()))
        return self.write(tree)

    def write_commit(
        self, tree: str, parents: Iterable[str], author: Signature, committer: Signature, message: str
    ) -> str:
        return self.write(build_commit(tree, parents, author, committer, message))

    def write(self, item: ShaFile) -> str:
        """Write an fsynced loose object. Call `sync` before a ref names it."""
        # `item.id` is the SHA-1 in every repository.
        id = item.get_id(self.format).decode()
        path = Path(self._loose_path(id))
        if path.exists() and not self._is_intact(id):
            path.unlink(missing_ok=True)  # dulwich would trust the file, even an empty one
        for _ in attempts(5 * _STALE_LOCK_SECONDS):
            try:
                self.store.add_object(item)
            except FileLocked:
                # Any writer of this file writes the same bytes, and `git gc` never clears the lock.
                remove_if_older(path.with_suffix(".lock"), _STALE_LOCK_SECONDS)
            except FileNotFoundError:
                continue  # `git gc` removed the directory while it was empty
            else:
                self._unsynced.add(path.parent)
                return id
        raise PointError("busy", f"cannot write {path}", "try again, or run: point doctor --fix")

    def sync(self) -> None:
        """dulwich syncs files, but not the directories that name them."""
        with self._lock:
            while self._unsynced:
                with suppress(FileNotFoundError):  # `git gc` has packed what was in it
                    sync_directory(self._unsynced.pop())

    def _loose_path(self, id: str) -> str:
        return f"{self.path}/{id[:2]}/{id[2:]}"

    def _is_intact(self, id: str) -> bool:
        try:
            found = self._read_loose(id)
        except _UNREADABLE:
            return False
        return found is not None and self.hash(*found) == id

    def _read_loose(self, id: str) -> tuple[str, bytes] | None:
        """dulwich lists the packs again for each loose object, which takes several times as long."""
        try:
            with open(self._loose_path(id), "rb", buffering=0) as file:
                header, _, content = zlib.decompress(file.readall()).partition(b"\0")
        except FileNotFoundError:
            return None
        kind, size = header.decode().split()
        if int(size) != len(content):
            raise ValueError("its size is wrong")
        return kind, content

    def _read_stored(self, id: str) -> tuple[str, bytes]:
        try:
            with self._lock:
                kind, content = self.store.get_raw(ObjectID(id.encode()))
        except KeyError:
            raise MissingObject(id) from None
        return _KINDS[kind], content

    def _read_as(self, expected: str, id: str) -> bytes:
        kind, content = self.read(id)
        if kind != expected:
            raise PointError("damaged", f"object {id} is a {kind}, not a {expected}", "point doctor")
        return content


def build_commit(
    tree: str, parents: Iterable[str], author: Signature, committer: Signature, message: str
) -> Commit:
    commit = Commit()
    commit.tree = ObjectID(tree.encode())
    commit.parents = [ObjectID(parent.encode()) for parent in parents]
    commit.author, commit.author_time, commit.author_timezone = (
        _bytes(author.person),
        author.time,
        author.offset,
    )
    commit.committer, commit.commit_time = _bytes(committer.person), committer.time
    commit.commit_timezone = committer.offset
    commit.message = _bytes(message)
    return commit


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
