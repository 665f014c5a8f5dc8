"""Durable writes and locks inside a Git directory.

Git's `.lock` files, taken so that a crash needs no clean-up by hand.

Git cannot tell a dead process's lock from a live one's. Ours hold a fixed text, and are taken behind a
guard that the system frees when its holder dies. So whoever has the guard may remove a lock with that text.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pointgit.model.errors import PointError

if TYPE_CHECKING:
    from dulwich.file import SharedPerm

    from pointgit.git.repository import GitRepository


LOCK_PATIENCE = 120.0

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def sync_directory(path: Path) -> None:
        """Windows cannot open a directory, and needs no such step."""

else:
    import fcntl

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def sync_directory(path: Path) -> None:
        """Make the renames into `path` survive a power cut."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Files:
    """Creates files with the permissions that `core.sharedRepository` asks for."""

    def __init__(self, shared: SharedPerm | None) -> None:
        self.shared = shared

    def share(self, path: Path) -> None:
        if self.shared:
            from dulwich.file import adjust_shared_perm

            adjust_shared_perm(path, self.shared)

    def make_directory(self, path: Path) -> None:
        if not path.is_dir():
            self.make_directory(path.parent)
            with suppress(FileExistsError):
                path.mkdir()
                self.share(path)

    @contextmanager
    def replacing(self, path: Path) -> Iterator[BinaryIO]:
        """Write a file that appears whole or not at all. A crash may leave `*.tmp` beside it."""
        self.make_directory(path.parent)
        draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self.share(draft)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise

    def create(self, path: Path, content: bytes, mode: int = 0o666) -> None:
        """Write a new, fsynced file. Only a crash leaves it half written."""
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        try:
            with file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self.share(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def link(self, source: Path, path: Path) -> None:
        """Make a new file that has the content of `source` from its first moment, where that can be done."""
        try:
            os.link(source, path)
        except OSError:  # it exists, which the next line finds too, or this file system has no links
            self.create(path, source.read_bytes())

    def replace(self, path: Path, content: bytes) -> None:
        with self.replacing(path) as file:
            file.write(content)

    def open(self, path: Path) -> BinaryIO:
        """Open for reading and appending, creating the file if need be."""
        self.make_directory(path.parent)
        file = path.open("a+b")
        with suppress(PermissionError):  # another user made it, and has shared it already
            self.share(path)
        return file

    @contextmanager
    def lock(self, path: Path, patience: float = LOCK_PATIENCE) -> Iterator[BinaryIO]:
        """Exclude other processes and threads. The system frees the lock when its holder dies."""
        with self.open(path) as file:
            for _ in attempts(patience):
                with suppress(BlockingIOError, PermissionError):
                    _take(file.fileno())
                    break
            else:
                raise PointError("busy", f"another point command holds {path}", "try again when it has ended")
            yield file


def attempts(patience: float, at_least: int = 1) -> Iterator[None]:
    """Yield at once, then after growing pauses, `at_least` times and until `patience` seconds have passed."""
    deadline = time.monotonic() + patience
    pause = 0.001
    yield
    while (at_least := at_least - 1) > 0 or time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.025)
        yield


def lock_of(path: Path) -> Path:
    """The file whose existence tells Git that `path` is being changed."""
    return path.with_name(path.name + ".lock")


def remove_drafts(directory: Path, prefix: str | tuple[str, ...] = "") -> None:
    """Remove what killed writers left. The caller holds the lock that any living one would."""
    with suppress(FileNotFoundError):
        for name in os.listdir(directory):
            if name.startswith(prefix) and name.endswith(".tmp"):
                (directory / name).unlink(missing_ok=True)


def remove_if_older(path: Path, seconds: float) -> None:
    with suppress(FileNotFoundError):
        if abs(time.time() - path.stat().st_mtime) >= seconds:
            path.unlink()


_OURS = b"Held by `point commit`. If that has died, the next one removes this file.\n"
# An editor's `git status` holds index.lock for a moment.
_PATIENCE = 1.0


@contextmanager
def locked(git: GitRepository, path: Path) -> Iterator[None]:
    """Keep Git from changing `path`."""
    lock = lock_of(path)
    name = git.objects.hash("lock", os.fsencode(os.path.relpath(path, git.common_dir)))
    guard = git.state_dir / "locks" / name
    with git.files.lock(guard) as file:
        if file.tell() != len(_OURS):
            file.truncate(0)
            file.write(_OURS)
            file.flush()
            os.fsync(file.fileno())
        if _is_ours(lock):
            lock.unlink()
        for _ in attempts(_PATIENCE):
            git.files.make_directory(path.parent)  # `git pack-refs` removes it while it is empty
            with suppress(FileExistsError, FileNotFoundError):
                git.files.link(guard, lock)
                break
        else:
            raise PointError("busy", f"{lock} exists", "if no git command is running, delete that file")
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def clear_abandoned(git: GitRepository, path: Path) -> None:
    """Remove the lock on `path` if a dead process of ours left it."""
    if _is_ours(lock_of(path)):
        with locked(git, path):
            pass


def _is_ours(lock: Path) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError), lock.open("rb") as file:
        return file.read(len(_OURS)) == _OURS
    return False
