"""Read and write Git objects. Ids are hexadecimal strings."""

from __future__ import annotations

import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dulwich import errors
from dulwich.object_format import ObjectFormat
from dulwich.objects import Commit, ObjectID, ShaFile, Tree

from pointgit.git.files import Files, sync_directory
from pointgit.git.objects import reading
from pointgit.git.objects.reading import (
    DIRECTORY,
    KINDS,
    CommitRecord,
    Packs,
    Signature,
    TreeEntry,
    parse_commit,
    parse_tree,
)
from pointgit.model.errors import PointError

if TYPE_CHECKING:
    from pointgit.git.objects.disk import DiskStore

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
_RESCANS = 5
# After this long, Git too takes `gc.pid` for the remains of a crash.
_GC_SECONDS = 12 * 3600


class MissingObject(PointError):
    """Report an absent object. That is damage, except in a shallow or partial clone."""

    def __init__(self, id: str) -> None:
        super().__init__("damaged", f"object {id} is missing", "point doctor")


class Objects:
    """Read objects by the quickest way, write them through dulwich, and move refs onto them safely."""

    def __init__(self, path: Path, format: ObjectFormat, files: Files, alternates: list[str]) -> None:
        self.path = path
        self.format = format
        self.just_received: dict[str, tuple[str, bytes]] = {}
        """Kinds and contents by id, of objects in a pack that an open connection is keeping."""
        self._files = files
        self._alternates = alternates
        self._opened: DiskStore | None = None
        self._unsynced: set[Path] = set()
        self._bulk_threads: set[int] = set()
        self._large = ExitStack()
        self._packs = Packs(path, format.oid_length)
        self._lock = threading.RLock()  # dulwich's packs keep a file position and a cache

    @property
    def store(self) -> DiskStore:
        """Open dulwich's store on first use, so that a command which only reads need not load it."""
        with self._lock:
            if self._opened is None:
                from pointgit.git.objects.disk import DiskStore

                self._opened = DiskStore(self.path, self.format, self._files, self._alternates)
            return self._opened

    def close(self) -> None:
        self._forget_fresh()
        self.release_large_blobs()
        self.close_packs()

    def close_packs(self) -> None:
        """Close the packs, which open again when they are needed."""
        with self._lock:
            self._packs.close()
            if self._opened is not None:
                self._opened.close()

    def __contains__(self, id: str) -> bool:
        if self._is_fresh(id) or self.is_loose(id) or self.is_packed(id):
            return True
        try:
            return self._ask(lambda store: _dulwich_id(id) in store)  # in an alternate, or an old pack
        except _UNREADABLE as error:
            raise PointError("damaged", f"a pack is corrupt: {error}", "point doctor") from None

    def is_packed(self, id: str) -> bool:
        return bool(self.packs_holding(id))

    def is_loose(self, id: str) -> bool:
        return os.path.exists(self._loose_path(id))

    def packs_holding(self, id: str) -> list[str]:
        """Return the paths of the pack indexes that list an object."""
        with self._lock:
            self._packs.scan()
            return self._packs.holding(id)

    def loose_size(self, id: str) -> int:
        """Return the size of an object's own file, or 0 if it has none."""
        with suppress(FileNotFoundError):
            return os.stat(self._loose_path(id)).st_size
        return 0

    def delete_loose(self, id: str) -> None:
        """Delete the file of an object that a pack holds."""
        with suppress(FileNotFoundError, PermissionError):  # `git gc` was first, or it is another user's
            self.store.delete_loose_object(_dulwich_id(id))

    def starting_with(self, prefix: str) -> list[str]:
        return self._ask(lambda store: sorted(id.decode() for id in store.iter_prefix(prefix.encode())))

    def hash(self, kind: str, content: bytes | bytearray) -> str:
        digest = self.format.new_hash()
        digest.update(b"%s %d\0" % (kind.encode(), len(content)))
        digest.update(content)
        return digest.hexdigest()

    def read(self, id: str) -> tuple[str, bytes]:
        """Return an object's kind and content."""
        if found := self.just_received.get(id):
            return found
        try:
            return (
                self._packs.read(id) or self._read_loose(id) or self._read_fresh(id) or self._read_stored(id)
            )
        except _UNREADABLE as error:
            raise PointError("damaged", f"object {id} is corrupt: {error}", "point doctor") from None

    def size(self, id: str) -> int:
        """Return the bytes that reading an object would take, without reading it."""
        try:
            with suppress(FileNotFoundError), open(self._loose_path(id), "rb") as file:
                return reading.loose_size(file)
            with self._lock:
                if (size := self._packs.size(id)) is None and self._packs.scan():
                    size = self._packs.size(id)
        except (*_UNREADABLE, IndexError) as error:
            raise PointError("damaged", f"object {id} is corrupt: {error}", "point doctor") from None
        return len(self.read(id)[1]) if size is None else size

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

    def write(self, kind: str, content: bytes | bytearray, *, reuse_packed: bool = False) -> str:
        """Write an fsynced loose object. Move the ref that will reach it through `anchor`.

        `reuse_packed` saves the loose file if a pack has the object, as one often has the trees of a commit.
        """
        id = self.hash(kind, content)
        in_bulk = threading.get_ident() in self._bulk_threads
        made = self.store.unparsed(id, kind, content, compress=not in_bulk)
        self.store.fresh.add(id, made.deflated)
        if not (in_bulk or (reuse_packed and self._freshen_packed(id))):
            self._store(id, made)
        return id

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """Have this thread's objects written by `anchor`, in one pack for each move of a ref.

        That takes three syncs for the move, where loose objects take two each.
        """
        self._bulk_threads.add(thread := threading.get_ident())
        try:
            yield
        finally:
            self._bulk_threads.discard(thread)

    def write_blob(self, content: bytes | bytearray) -> str:
        return self.write("blob", content)

    def write_large_blob(self, size: int, blocks: Iterable[bytes]) -> str:
        """Write a blob in little memory, into a pack that `git gc` spares until `release_large_blobs`."""
        pack = self._large.enter_context(self.store.kept_pack())
        return pack.fill_with_blob(self.format, size, blocks)

    def release_large_blobs(self) -> None:
        self._large.close()

    def write_tree(self, entries: Iterable[TreeEntry]) -> str:
        tree = Tree()
        tree.object_format = self.format
        for name, mode, id in entries:
            tree.add(name, mode, _dulwich_id(id))
        return self.write("tree", tree.as_raw_string())

    def write_commit(self, tree: str, parents: Iterable[str], author: Signature, message: str) -> str:
        """Write a commit whose author is also its committer."""
        commit = Commit()
        commit.tree, commit.parents = _dulwich_id(tree), list(map(_dulwich_id, parents))
        commit.author = commit.committer = author.person.encode("utf-8", "surrogateescape")
        commit.author_time = commit.commit_time = author.time
        commit.author_timezone = commit.commit_timezone = author.offset
        commit.message = message.encode("utf-8", "surrogateescape")
        return self.write("commit", commit.as_raw_string())

    def loosen(self, id: str) -> None:
        """Write a loose copy of a packed object."""
        self._store(id, self.store.unparsed(id, *self.read(id)))

    def sync(self) -> None:
        """Make the names of the objects written so far survive a power cut."""
        with self._lock:
            while self._unsynced:
                with suppress(FileNotFoundError):  # `git gc` has packed what was in it
                    sync_directory(self._unsynced.pop())

    def anchor(self, tip: str, move: Callable[[], bool], trees: Iterable[str] = ()) -> bool:
        """Call `move`, which points a ref at the commit `tip` or returns False, with no object lost.

        A `git gc` that read the refs before the move deletes new loose objects even after it.
        So if one is running, or has been, they also go into a pack that is kept across the move.
        `trees` are kept in the same way, with what they hold.
        """
        ids = self._fresh_below([(tip, "commit"), *((tree, "tree") for tree in trees)])
        self.sync()
        with ExitStack() as held:
            kept = self._pack_if_at_risk(ids, held)
            if not move():
                return False
            if not kept:
                self._pack_if_at_risk(ids, held)
        self._forget_fresh(ids)
        return True

    def gc_is_running(self) -> bool:
        """Tell by gc.pid whether a gc runs. Its process id is no help, since a sandbox hides processes."""
        return _is_recent(self.path.parent / "gc.pid")

    def maintenance_is_running(self) -> bool:
        """Tell whether `git maintenance` runs, which repacks without a gc but prunes nothing that is new."""
        return _is_recent(self.path / "maintenance.lock")

    def sweep(self) -> None:
        """Let `git gc` have the packs that killed commands were keeping."""
        self.store.sweep()

    def _is_fresh(self, id: str) -> bool:
        """Tell whether this process has written an object that no ref reaches yet."""
        return self._opened is not None and id in self._opened.fresh

    def _forget_fresh(self, ids: list[str] | None = None) -> None:
        if self._opened is not None:
            self._opened.fresh.forget(ids)

    def _loose_path(self, id: str) -> str:
        return f"{self.path}/{id[:2]}/{id[2:]}"

    def _freshen_packed(self, id: str) -> bool:
        """Renew the grace period that `git gc` gives a packed object, unless it lies in a cruft pack."""
        for index in map(Path, self.packs_holding(id)):
            with suppress(FileNotFoundError, PermissionError):  # replaced, or another user's
                if not index.with_suffix(".mtimes").exists():
                    os.utime(index.with_suffix(".pack"))
                    return True
        return False

    def _store(self, id: str, made: ShaFile) -> None:
        path = Path(self._loose_path(id))
        changed = {path.parent} if path.parent.is_dir() else {path.parent, self.path}
        if self._is_damaged(id):  # dulwich trusts any file that is there
            path.unlink(missing_ok=True)
        self.store.add_object(made)
        with self._lock:
            self._unsynced |= changed

    def _is_damaged(self, id: str) -> bool:
        try:
            return (found := self._read_loose(id)) is not None and self.hash(*found) != id
        except (*_UNREADABLE, PermissionError):
            return True

    def _fresh_below(self, waiting: list[tuple[str, str]]) -> list[str]:
        found: dict[str, None] = {}
        while waiting:
            id, kind = waiting.pop()
            if id in found or not self._is_fresh(id):
                continue
            found[id] = None
            if kind == "commit":
                commit = self.commit(id)
                waiting += [(commit.tree, "tree"), *((parent, "commit") for parent in commit.parents)]
            elif kind == "tree":
                waiting += [(e.id, "tree" if e.mode == DIRECTORY else "blob") for e in self.tree(id)]
        return list(found)

    def _pack_if_at_risk(self, ids: list[str], held: ExitStack) -> bool:
        # In this order, a gc has either shown itself or done all its deleting.
        if not ids or (
            not self.gc_is_running() and all(self.is_loose(id) or self.is_packed(id) for id in ids)
        ):
            return False
        pack = held.enter_context(self.store.kept_pack(mergeable=True))
        pack.fill(self.format, len(ids), ((id, *self.read(id)) for id in ids))
        return True

    def _read_loose(self, id: str) -> tuple[str, bytes] | None:
        """Read a loose object. dulwich lists the packs again for each, which takes several times as long."""
        try:
            with open(self._loose_path(id), "rb", buffering=0) as file:
                return _inflated(file.readall())
        except FileNotFoundError:
            return None

    def _read_fresh(self, id: str) -> tuple[str, bytes] | None:
        data = self._is_fresh(id) and self.store.fresh.get(id)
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

    def _ask(self, question: Callable[[DiskStore], T]) -> T:
        """Ask dulwich, and ask again if `git gc` has replaced a pack under it."""
        with self._lock:
            for _ in range(_RESCANS):
                try:
                    return question(self.store)
                except self.store.PACK_GONE:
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


def _is_recent(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime < _GC_SECONDS
    return False


def _inflated(data: bytes) -> tuple[str, bytes]:
    header, _, content = zlib.decompress(data).partition(b"\0")
    kind, size = header.decode().split()
    if int(size) != len(content):
        raise ValueError("its size is wrong")
    return kind, content


def _dulwich_id(id: str) -> ObjectID:
    return ObjectID(id.encode())
