"""Reading and writing Git objects. Ids are hexadecimal strings."""

from __future__ import annotations

import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from dulwich import errors
from dulwich.object_format import ObjectFormat

from pointgit.git.files import Files, attempts, sync_directory
from pointgit.git.objects.gc_safety import Fresh
from pointgit.git.objects.packs import KINDS, Packs
from pointgit.git.objects.parsing import (
    DIRECTORY,
    CommitRecord,
    Signature,
    TreeEntry,
    parse_commit,
    parse_tree,
)
from pointgit.model.errors import PointError

if TYPE_CHECKING:
    from dulwich.object_store import DiskObjectStore
    from dulwich.objects import ObjectID

T = TypeVar("T")

_UNREADABLE = (
    zlib.error,
    ValueError,
    AssertionError,
    errors.FileFormatException,
    errors.ApplyDeltaError,
    errors.ChecksumMismatch,
    struct.error,
)
# Higher levels take twice as long on transcripts, for a few percent. Git uses this level too.
_COMPRESSION = 1
_PATIENCE_SECONDS = 10.0
_RESCANS = 5
# After this long, Git too takes `gc.pid` for the remains of a crash.
_GC_SECONDS = 12 * 3600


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
        self._fresh = Fresh(path)
        self._packs = Packs(path, format.oid_length)
        self._lock = threading.RLock()  # dulwich's packs keep a file position and a cache

    @cached_property
    def store(self) -> DiskObjectStore:
        """Imported on first use, since it costs a quarter of a short command's time."""
        from dulwich.object_store import DiskObjectStore

        return DiskObjectStore(self.path, object_format=self.format, alternates=self._alternates)

    def close(self) -> None:
        self._fresh.forget()
        self.close_packs()

    def close_packs(self) -> None:
        """They open again when they are needed."""
        with self._lock:
            self._packs.close()
            if "store" in self.__dict__:
                self.store.close()

    def __contains__(self, id: str) -> bool:
        if id in self._fresh or self.is_loose(id) or self.is_packed(id):
            return True
        try:
            return self._ask(lambda store: _dulwich_id(id) in store)  # in an alternate, or an old pack
        except _UNREADABLE as error:
            raise PointError("damaged", f"a pack is corrupt: {error}", "point doctor") from None

    def is_packed(self, id: str) -> bool:
        with self._lock:
            self._packs.scan()
            return id in self._packs

    def is_loose(self, id: str) -> bool:
        return os.path.exists(self._loose_path(id))

    def starting_with(self, prefix: str) -> list[str]:
        return self._ask(lambda store: sorted(id.decode() for id in store.iter_prefix(prefix.encode())))

    def hash(self, kind: str, content: bytes | bytearray) -> str:
        digest = self.format.new_hash()
        digest.update(b"%s %d\0" % (kind.encode(), len(content)))
        digest.update(content)
        return digest.hexdigest()

    def read(self, id: str) -> tuple[str, bytes]:
        """An object's kind and content."""
        try:
            return (
                self._packs.read(id) or self._read_loose(id) or self._read_fresh(id) or self._read_stored(id)
            )
        except _UNREADABLE as error:
            raise PointError("damaged", f"object {id} is corrupt: {error}", "point doctor") from None

    def size(self, id: str) -> int:
        """The bytes that reading an object would take, found without reading it."""
        from dulwich.pack import PackFileDisappeared

        from pointgit.git.objects import packs

        try:
            with suppress(FileNotFoundError), open(self._loose_path(id), "rb") as file:
                return packs.of_loose(file)
            with self._lock:
                for pack in self.store.packs:
                    with suppress(KeyError, FileNotFoundError, PackFileDisappeared):  # elsewhere, or moved
                        offset = pack.index.object_offset(_dulwich_id(id))
                        with open(pack.data.path, "rb") as file:
                            return packs.of_packed(file, offset, self.format.oid_length)
        except (*_UNREADABLE, IndexError) as error:
            raise PointError("damaged", f"object {id} is corrupt: {error}", "point doctor") from None
        return len(self.read(id)[1])

    def blob(self, id: str) -> bytes:
        return self._read_as("blob", id)

    def tree(self, id: str) -> list[TreeEntry]:
        try:
            return parse_tree(self._read_as("tree", id), self.format.oid_length)
        except ValueError as error:
            raise PointError("damaged", f"tree {id} is malformed: {error}", "point doctor") from None

    def commit(self, id: str) -> CommitRecord:
        try:
            return parse_commit(id, self._read_as("commit", id))
        except ValueError as error:
            raise PointError("damaged", f"commit {id} is malformed: {error}", "point doctor") from None

    def write(self, kind: str, content: bytes | bytearray) -> str:
        """Write an fsynced loose object. Move the ref that will reach it through `anchor`."""
        id, data = self.hash(kind, content), _deflated(kind, content)
        self._fresh.add(id, data)
        if not self._freshen(id):
            self._store(id, data)
        return id

    def write_blob(self, content: bytes | bytearray) -> str:
        return self.write("blob", content)

    def write_tree(self, entries: Iterable[TreeEntry]) -> str:
        from dulwich.objects import Tree

        tree = Tree()
        tree.object_format = self.format
        for name, mode, id in entries:
            tree.add(name, mode, _dulwich_id(id))
        return self.write("tree", tree.as_raw_string())

    def write_commit(self, tree: str, parents: Iterable[str], author: Signature, message: str) -> str:
        """The author is the committer too."""
        from dulwich.objects import Commit

        commit = Commit()
        commit.tree, commit.parents = _dulwich_id(tree), list(map(_dulwich_id, parents))
        commit.author = commit.committer = author.person.encode("utf-8", "surrogateescape")
        commit.author_time = commit.commit_time = author.time
        commit.author_timezone = commit.commit_timezone = author.offset
        commit.message = message.encode("utf-8", "surrogateescape")
        return self.write("commit", commit.as_raw_string())

    def loosen(self, id: str) -> None:
        """Write a loose copy of a packed object, unparsed: a malformed one is not ours to judge."""
        self._store(id, _deflated(*self.read(id)))

    def sync(self) -> None:
        """Make the names of the objects written so far survive a power cut."""
        with self._lock:
            while self._unsynced:
                with suppress(FileNotFoundError):  # `git gc` has packed what was in it
                    sync_directory(self._unsynced.pop())

    def anchor(self, tip: str, move: Callable[[], bool]) -> bool:
        """Call `move`, which points a ref at the commit `tip` or returns False, with no object lost.

        A `git gc` that read the refs before the move deletes new loose objects even after it.
        So if one is running, or has been, they also go into a pack that is kept across the move.
        """
        ids = self._fresh_below(tip)
        self.sync()
        with ExitStack() as held:
            kept = self._keep_if_threatened(ids, held)
            if not move():
                return False
            if not kept:
                self._keep_if_threatened(ids, held)
        self._fresh.forget(ids)
        return True

    def gc_is_running(self) -> bool:
        """The process id in the file is no help, since a sandbox hides the processes outside it."""
        try:
            return time.time() - (self.path.parent / "gc.pid").stat().st_mtime < _GC_SECONDS
        except FileNotFoundError:
            return False

    def sweep(self) -> None:
        """Let `git gc` have the packs that killed commands were keeping."""
        from pointgit.git.objects.gc_safety import sweep

        sweep(self.path / "pack", self._files)

    def _loose_path(self, id: str) -> str:
        return f"{self.path}/{id[:2]}/{id[2:]}"

    def _freshen(self, id: str) -> bool:
        """If a sound loose copy exists, renew the grace period that `git gc` gives it."""
        try:
            if (found := self._read_loose(id)) is None or self.hash(*found) != id:
                return False
            os.utime(self._loose_path(id))
        except (*_UNREADABLE, FileNotFoundError, PermissionError):  # damaged, pruned, or another user's
            return False
        with self._lock:
            self._unsynced.add(self.path / id[:2])
        return True

    def _store(self, id: str, data: bytes) -> None:
        """dulwich writes through a `.lock` file. Left by a crash, that blocks the object for good."""
        path = Path(self._loose_path(id))
        draft = path.with_name(f"tmp_obj_{os.urandom(4).hex()}")  # Git's own name, which `git gc` clears
        for _ in attempts(_PATIENCE_SECONDS):
            changed = {path.parent} if path.parent.is_dir() else {path.parent, self.path}
            try:
                self._files.make_directory(path.parent)
                self._files.create(draft, data, 0o444)
                draft.replace(path)
            except FileNotFoundError:
                continue  # `git gc` removed the draft, or the directory while it was empty
            with self._lock:
                self._unsynced |= changed
            return
        raise PointError("busy", f"{path} keeps being removed", "try again when `git gc` has ended")

    def _fresh_below(self, tip: str) -> list[str]:
        found: dict[str, None] = {}
        waiting = [(tip, "commit")]
        while waiting:
            id, kind = waiting.pop()
            if id in found or id not in self._fresh:
                continue
            found[id] = None
            if kind == "commit":
                commit = self.commit(id)
                waiting += [(commit.tree, "tree"), *((parent, "commit") for parent in commit.parents)]
            elif kind == "tree":
                waiting += [(e.id, "tree" if e.mode == DIRECTORY else "blob") for e in self.tree(id)]
        return list(found)

    def _keep_if_threatened(self, ids: list[str], held: ExitStack) -> bool:
        # In this order, a gc has either shown itself or done all its deleting.
        if not ids or (not self.gc_is_running() and all(map(self.is_loose, ids))):
            return False
        from pointgit.git.objects.gc_safety import kept_pack

        pack = held.enter_context(kept_pack(self.path / "pack", self.format, self._files))
        pack.fill(self.format, ids, map(self.read, ids))
        return True

    def _read_loose(self, id: str) -> tuple[str, bytes] | None:
        """dulwich lists the packs again for each loose object, which takes several times as long."""
        try:
            with open(self._loose_path(id), "rb", buffering=0) as file:
                return _inflated(file.readall())
        except FileNotFoundError:
            return None

    def _read_fresh(self, id: str) -> tuple[str, bytes] | None:
        data = self._fresh.get(id)
        return _inflated(data) if data else None

    def _read_stored(self, id: str) -> tuple[str, bytes]:
        with self._lock:
            if self._packs.scan() and (found := self._packs.read(id)):
                return found
        try:
            kind, content = self._ask(lambda store: store.get_raw(_dulwich_id(id)))
        except KeyError:
            raise MissingObject(id) from None
        return KINDS[kind], content

    def _ask(self, question: Callable[[DiskObjectStore], T]) -> T:
        """When `git gc` replaces a pack under it, dulwich raises in some calls, and gives up in others."""
        from dulwich.pack import PackFileDisappeared

        with self._lock:
            for _ in range(_RESCANS):
                try:
                    return question(self.store)
                except (PackFileDisappeared, FileNotFoundError):
                    self.close_packs()
                except KeyError:
                    if not self.gc_is_running():
                        raise
            return question(self.store)

    def _read_as(self, expected: str, id: str) -> bytes:
        kind, content = self.read(id)
        if kind != expected:
            raise PointError("damaged", f"object {id} is a {kind}, not a {expected}", "point doctor")
        return content


def _deflated(kind: str, content: bytes | bytearray) -> bytes:
    deflater = zlib.compressobj(_COMPRESSION)
    header = b"%s %d\0" % (kind.encode(), len(content))
    return b"".join([deflater.compress(header), deflater.compress(content), deflater.flush()])


def _inflated(data: bytes) -> tuple[str, bytes]:
    header, _, content = zlib.decompress(data).partition(b"\0")
    kind, size = header.decode().split()
    if int(size) != len(content):
        raise ValueError("its size is wrong")
    return kind, content


def _dulwich_id(id: str) -> ObjectID:
    return cast("ObjectID", id.encode())
