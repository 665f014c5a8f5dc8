"""Reading refs, and moving them by compare-and-swap.

dulwich's writes leave locks that nobody can tell from a live process's, and it deletes a loose ref before
the packed one, which uncovers an older value. So refs are written here, by Git's own protocol. Each lock
is a hard link to one draft, made behind a guard that the system frees when its holder dies. Whoever has
the guard may therefore remove any lock that is the same file as the draft.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pointgit.git.files import Files, attempts, lock_of, remove_if_older, sync_directory
from pointgit.git.ref_reading import RefReader, is_object_id, is_valid_name
from pointgit.model.errors import PointError

# Git holds a ref's lock for milliseconds.
_STALE_LOCK_SECONDS = 4.0
_PATIENCE_SECONDS = 2.0
_DELETING = b"Held by Point while it deletes a ref. If that has died, its next save removes this file.\n"


class Head(NamedTuple):
    branch: str | None
    """None when detached."""
    commit: str | None
    """None when unborn."""


class Refs:
    def __init__(self, common_dir: Path, git_dir: Path, files: Files, guard: Path) -> None:
        self._common_dir = common_dir
        self._reader = RefReader(common_dir, git_dir)
        self._files = files
        self._guard = guard
        self._draft = guard.with_suffix(".draft")
        self._packed = common_dir / "packed-refs"

    def head(self) -> Head:
        name, commit = self._reader.follow("HEAD")
        return Head(None if name == "HEAD" else name.removeprefix("refs/heads/"), _checked(name, commit))

    def get(self, name: str) -> str | None:
        return _checked(*self._reader.follow(name))

    def under(self, prefix: str) -> dict[str, str]:
        """The refs below a prefix that ends in a slash, by the rest of their names, sorted."""
        return {
            name: id for name, id in sorted(self._reader.below(prefix).items()) if id and is_object_id(id)
        }

    def clash(self, name: str) -> str | None:
        """The ref, if any, that makes `name` impossible: `a` beside `a/b`."""
        parts = name.split("/")
        above = ("/".join(parts[:length]) for length in range(2, len(parts)))
        below = (f"{name}/{rest}" for rest in self.under(name + "/"))
        return next(filter(self.get, above), None) or next(below, None)

    def swap(self, name: str, old: str | None, new: str | None, *, break_stale_lock: bool = False) -> bool:
        """Move a ref from `old` to `new`, where None is absent. False if it does not hold `old`.

        `break_stale_lock` is for a namespace where nothing holds a lock for long.
        """
        if not is_valid_name(name):
            raise PointError("name", f"{name!r} is not a valid ref name", "choose another name")
        with self._files.lock(self._guard):
            self._clear_abandoned()
            if new is not None:
                name = self._reader.follow(name)[0]
            if old is None and (other := self.clash(name)):
                raise PointError("name", f"{name} cannot exist beside {other}", "choose another name")
            path = self._common_dir / name
            # The ref's own directory, and the parent of each that is about to be made.
            changed = path.parents[: 1 + sum(not parent.is_dir() for parent in path.parents)]
            try:
                self._files.create(self._draft, f"{new}\n".encode() if new else _DELETING)
                with self._locked(path, break_stale_lock) as lock:
                    if self.get(name) != old:
                        return False
                    if new:
                        self._set(path, lock, changed, created=old is None)
                    elif old:
                        self._delete(name)
            finally:
                self._draft.unlink(missing_ok=True)
            if new is None:
                self._remove_empty_parents(name)
            return True

    def recover(self) -> None:
        """Remove the locks of a Point that was killed, which would be in Git's way."""
        if self._draft.exists():
            with self._files.lock(self._guard):
                self._clear_abandoned()

    def _clear_abandoned(self) -> None:
        if not self._draft.exists():
            return
        self._release(lock_of(self._packed))
        for directory, _, names in os.walk(self._common_dir / "refs"):
            for name in names:
                if name.endswith(".lock"):
                    self._release(Path(directory, name))
        self._draft.unlink()

    def _release(self, lock: Path) -> None:
        with suppress(FileNotFoundError):
            if lock.samefile(self._draft):
                lock.unlink()

    @contextmanager
    def _locked(self, path: Path, break_stale: bool) -> Iterator[Path]:
        lock = lock_of(path)
        for _ in attempts(_PATIENCE_SECONDS + _STALE_LOCK_SECONDS * break_stale):
            try:
                self._files.make_directory(path.parent)
                self._files.link(self._draft, lock)
                break
            except FileExistsError:
                if break_stale:
                    remove_if_older(lock, _STALE_LOCK_SECONDS)
            except FileNotFoundError:
                continue  # `git pack-refs` removed the directory while it was empty
        else:
            raise PointError("busy", f"{lock} exists", "if no git command is running, delete that file")
        identity = lock.stat()
        try:
            yield lock
        finally:
            with suppress(FileNotFoundError):  # once it has become the ref, the name is free for others
                if os.path.samestat(lock.stat(), identity):
                    lock.unlink()

    def _set(self, path: Path, lock: Path, changed: Sequence[Path], created: bool) -> None:
        if created:
            for directory, _, _ in os.walk(path, topdown=False):  # empty, or there would be a clash
                with suppress(FileNotFoundError):
                    os.rmdir(directory)
        lock.replace(path)
        for parent in changed:
            with suppress(FileNotFoundError):  # `git pack-refs` has taken the ref over
                sync_directory(parent)

    def _delete(self, name: str) -> None:
        """The lock on packed-refs also keeps a `git pack-refs` from bringing a loose ref back."""
        with self._locked(self._packed, break_stale=False):
            if any(self._reader.packed(name + "\n")):
                entry = rb"(?m)^[0-9a-f]+ %s\n(\^.*\n)?" % re.escape(os.fsencode(name))
                draft = self._guard.with_suffix(".packed")
                draft.unlink(missing_ok=True)
                self._files.create(draft, re.sub(entry, b"", self._packed.read_bytes()))
                draft.replace(self._packed)
            (self._common_dir / name).unlink(missing_ok=True)

    def _remove_empty_parents(self, name: str) -> None:
        with suppress(OSError):  # the first that still holds something ends it
            for parent in Path(name).parents[:-3]:
                (self._common_dir / parent).rmdir()


def _checked(name: str, value: str | None) -> str | None:
    if value is not None and not is_object_id(value):
        raise PointError("damaged", f"{name} holds no object id", "point doctor")
    return value
