"""Reading refs, and moving them by compare-and-swap."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dulwich.file import FileLocked
from dulwich.objects import ZERO_SHA, ObjectID, valid_hexsha
from dulwich.refs import DiskRefsContainer, Ref, check_ref_format

from pointgit.git.files import Files, attempts, remove_if_older, sync_directory
from pointgit.model.errors import PointError

# Git holds a ref's lock for milliseconds, and our own writers wait behind the guard.
_STALE_LOCK_SECONDS = 2.0


class Head(NamedTuple):
    branch: str | None
    """None when detached."""
    commit: str | None
    """None when unborn."""


class Refs:
    def __init__(self, common_dir: Path, git_dir: Path, files: Files, guard: Path) -> None:
        self._common_dir = common_dir
        self._git_dir = git_dir
        self._files = files
        self._guard = guard
        self._threads = threading.local()

    @property
    def _container(self) -> DiskRefsContainer:
        """One a thread: while dulwich reloads packed-refs, other threads would see it half read."""
        if not hasattr(self._threads, "container"):
            self._threads.container = DiskRefsContainer(self._common_dir, self._git_dir)
        container: DiskRefsContainer = self._threads.container
        return container

    def head(self) -> Head:
        names, commit = self._container.follow(Ref(b"HEAD"))
        branch = os.fsdecode(names[-1]).removeprefix("refs/heads/") if len(names) > 1 else None
        return Head(branch, commit.decode() if commit else None)

    def get(self, name: str) -> str | None:
        _, value = self._container.follow(_ref(name))
        if value is None:
            return None
        if not valid_hexsha(value):
            raise PointError("damaged", f"{name} holds no object id", "point doctor")
        return value.decode()

    def under(self, prefix: str) -> dict[str, str]:
        """The refs below a prefix that ends in a slash, by the rest of their names, sorted."""
        found = self._container.as_dict(_ref(prefix))
        return {
            os.fsdecode(name): found[name].decode() for name in sorted(found) if valid_hexsha(found[name])
        }

    def clash(self, name: str) -> str | None:
        """The ref, if any, that makes `name` impossible: `a` beside `a/b`. dulwich misses packed ones."""
        parts = name.split("/")
        above = ("/".join(parts[:length]) for length in range(2, len(parts)))
        below = (f"{name}/{rest}" for rest in self.under(name + "/"))
        return next(filter(self.get, above), None) or next(below, None)

    def swap(self, name: str, old: str | None, new: str | None, *, break_stale_lock: bool = False) -> bool:
        """Move a ref from `old` to `new`, where None is absent. False if it does not hold `old`.

        `break_stale_lock` is for a namespace where nothing holds a lock for long.
        """
        with self._files.lock(self._guard):
            if old is None and (other := self.clash(name)):
                raise PointError("name", f"{name} cannot exist beside {other}", "choose another name")
            attempt = self._deletion(name, old) if new is None else lambda: self._set(name, old, new)
            lock = self._common_dir / f"{name}.lock"
            for _ in attempts(2 * _STALE_LOCK_SECONDS):
                try:
                    return attempt()
                except FileLocked as locked:
                    lock = Path(os.fsdecode(locked.lockfilename))
                    if break_stale_lock and lock.name != "packed-refs.lock":
                        remove_if_older(lock, _STALE_LOCK_SECONDS)
                except FileNotFoundError:
                    continue  # `git pack-refs` removed the directory while it was empty
        raise PointError("busy", f"{lock} exists", "if no git command is running, delete that file")

    def _set(self, name: str, old: str | None, new: str) -> bool:
        path = self._common_dir / name
        self._files.make_directory(path.parent)
        if old is None:
            _clear_debris(path)
        # To dulwich, None means "whatever it holds", and absent is forty zeros in any object format.
        if not self._container.set_if_equals(_ref(name), _id(old) if old else ZERO_SHA, _id(new)):
            return False
        with suppress(FileNotFoundError):  # `git pack-refs` has taken it over
            self._files.share(path)  # dulwich leaves core.sharedRepository out for refs
            sync_directory(path.parent)
        return True

    def _deletion(self, name: str, old: str | None) -> Callable[[], bool]:
        def attempt() -> bool:
            nonlocal old
            if old is None:
                return self.get(name) is None
            try:
                return self._container.remove_if_equals(_ref(name), _id(old))
            except FileLocked as locked:
                # dulwich removes the loose ref first, which uncovers an older packed value.
                if os.fsdecode(locked.lockfilename).endswith("packed-refs.lock"):
                    packed = self._container.get_packed_refs().get(_ref(name))
                    old = packed.decode() if packed else None
                raise

        return attempt


def is_valid_name(name: str) -> bool:
    return check_ref_format(_ref(name))


def _clear_debris(path: Path) -> None:
    """An empty file or empty directories read as no ref, yet stop dulwich from creating one."""
    if path.is_dir():
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)
    elif path.is_file() and not path.stat().st_size:
        path.unlink()


def _ref(name: str) -> Ref:
    return Ref(os.fsencode(name))


def _id(id: str) -> ObjectID:
    return ObjectID(id.encode())
