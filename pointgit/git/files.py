"""Write files durably inside a Git directory, and keep Point's processes out of each other's way."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dulwich.file import SharedPerm, _GitFile, adjust_shared_perm

from pointgit.git import system
from pointgit.git.system import sync_directory as sync_directory
from pointgit.model.errors import PointError

LOCK_PATIENCE = 120.0

_locked_descriptors: set[int] = set()


class Files:
    """Create files with the permissions that `core.sharedRepository` asks for."""

    def __init__(self, shared: SharedPerm | None) -> None:
        self.shared = shared

    def share(self, path: Path) -> None:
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
        temporary = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self.share(temporary)
            rename(temporary, path)
        except BaseException:
            temporary.unlink(missing_ok=True)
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
        if not system.IS_WINDOWS:  # which deletes no name of a file while it is open under another
            with suppress(OSError):  # it exists, which `create` finds too, or this file system has no links
                return os.link(source, path)
        return self.create(path, source.read_bytes())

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
            descriptor = file.fileno()
            if not any(system.try_lock(descriptor) for _ in attempts(patience)):
                raise PointError("busy", f"another point command holds {path}", "try again when it has ended")
            _locked_descriptors.add(descriptor)
            try:
                yield file
            finally:
                _locked_descriptors.discard(descriptor)
                if not file.closed:
                    system.unlock(descriptor)  # closing is not enough if a fork has a copy of the descriptor

    def is_locked(self, path: Path) -> bool:
        """Tell whether a living command holds the lock on a file. This creates and changes nothing."""
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), path.open("rb") as file:
            if not system.try_lock(file.fileno(), shared=True):
                return True
            system.unlock(file.fileno())
        return False


class DetourPath(str):
    """Make dulwich write a file by way of `temporary`, where it would use the file's name plus `.lock`.

    After a kill, nobody can tell dulwich's `.lock` from a living process's, and it blocks the file for good.
    """

    temporary: str

    def __new__(cls, path: str, temporary: str) -> DetourPath:
        made = super().__new__(cls, path)
        made.temporary = temporary
        return made

    def __add__(self, suffix: str) -> str:
        return self.temporary if suffix == ".lock" else super().__add__(suffix)


@contextmanager
def aborting_on_failure() -> Iterator[None]:
    """Remove dulwich's temporary file when a write fails. On a full disk it would stay."""
    try:
        yield
    except OSError as error:
        import traceback

        for frame, _ in traceback.walk_tb(error.__traceback__):
            temporary = frame.f_locals.get("self")
            if isinstance(temporary, _GitFile) and hasattr(temporary, "_closed"):  # or it was never opened
                with suppress(OSError):  # closing tries once more to write what is buffered
                    temporary.abort()
                temporary.abort()
        raise


def rename(source: Path, target: Path) -> None:
    """Put a file in the place of another, which a reader may have open."""
    system.patiently(lambda: source.replace(target))


def attempts(patience: float, at_least: int = 1) -> Iterator[None]:
    """Yield at once, then after growing pauses, `at_least` times and until `patience` seconds have passed."""
    deadline = time.monotonic() + patience
    pause = 0.001
    yield
    while (at_least := at_least - 1) > 0 or time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.025)
        yield


def remove_temporary_files(directory: Path, prefix: str | tuple[str, ...] = "") -> None:
    """Remove what killed writers left. The caller holds the lock that any living one would."""
    with suppress(FileNotFoundError):
        for name in os.listdir(directory):
            if name.startswith(prefix) and name.endswith(".tmp"):
                (directory / name).unlink(missing_ok=True)


def remove_if_older(path: Path, seconds: float) -> None:
    with suppress(FileNotFoundError):
        if abs(time.time() - path.stat().st_mtime) >= seconds:
            path.unlink()


def _drop_inherited_locks() -> None:
    """Let go of the parent's locks in a fork, which would otherwise hold them after the parent was killed."""
    while _locked_descriptors:
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), _locked_descriptors.pop(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_locks)
