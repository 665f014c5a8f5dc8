"""Write files durably inside a Git directory, and lock them against Git and other Point processes."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from dulwich.file import SharedPerm, _GitFile, adjust_shared_perm

from pointgit import system
from pointgit.model.errors import PointError
from pointgit.system import sync_directory as sync_directory

LOCK_PATIENCE = 120.0
STALE_SECONDS = 4.0
"""Git holds a ref's lock for milliseconds."""
# An editor's `git status` holds index.lock for a moment.
_PATIENCE_SECONDS = 2.0
_EMPTY_NOTE_SECONDS = 3600.0
_TEXT = b"Held by Point. If that has died, its next save or commit removes this file.\n"

_locked_descriptors: set[int] = set()
_cleanups: list[Callable[[], None]] = []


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
        if system.DELETES_OPEN_FILES:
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


system.after_fork(_drop_inherited_locks)


class Locked(PointError):
    """Say that another process holds one of Git's locks, or has left it."""

    def __init__(self, lock: Path) -> None:
        super().__init__("busy", f"{lock} exists", "if no git command is running, delete that file")


class Locks:
    """Take Git's `.lock` files so that a crash needs no clean-up by hand.

    Git cannot tell a dead process's lock from a living one's. So each of ours is a hard link to a note, which
    has a text of its own and names the lock. The holder keeps the note locked, and the system frees it when
    the holder dies. Whoever can lock a note may therefore remove the `.lock` file that has its text.
    """

    def __init__(self, files: Files, notes: Path) -> None:
        self._files = files
        self._notes = notes

    @contextmanager
    def hold(self, path: Path, patience: float | None = None, *, break_stale: bool = False) -> Iterator[Path]:
        """Keep Git from changing `path`. Yield a free name for its next content, which goes with the lock.

        `break_stale` is for a namespace where nothing holds a lock for long.
        """
        lock, note = path.with_name(path.name + ".lock"), self._notes / os.urandom(8).hex()
        with ExitStack() as held:
            held.callback(_remove_note, note)
            file = held.enter_context(self._files.lock(note))
            held.enter_context(cleaning_up(partial(_release, note)))
            file.write(_TEXT + os.fsencode(f"{note.name}\n{_relative(lock, self._notes)}"))
            file.flush()
            usual = _PATIENCE_SECONDS + STALE_SECONDS * break_stale
            for _ in attempts(usual if patience is None else patience):
                if self._take(note, lock, break_stale):
                    break
            else:
                raise Locked(lock)
            yield note.with_suffix(".new")

    def abandoned(self) -> list[Path]:
        """Return the locks that killed commands have left."""
        dead = (note for note in self._all_notes() if not self._files.is_locked(note))
        return list(filter(None, map(_lock_of, dead)))

    def recover(self) -> None:
        """Remove the locks that killed commands have left, which would be in Git's way."""
        for note in self._all_notes():
            with suppress(FileNotFoundError, PermissionError, PointError):  # gone, not ours, or in use
                if not note.stat().st_size:  # its holder may be about to lock it
                    remove_if_older(note, _EMPTY_NOTE_SECONDS)
                    continue
                with self._files.lock(note, patience=0):
                    _release(note)
                _remove_note(note)

    def _take(self, note: Path, lock: Path, break_stale: bool) -> bool:
        for _ in range(2):
            try:
                self._files.make_directory(lock.parent)
                system.patiently(partial(self._files.link, note, lock))
                return True
            except FileExistsError:
                self.recover()
                if break_stale:
                    remove_if_older(lock, STALE_SECONDS)
            except FileNotFoundError:
                continue  # `git pack-refs` removed the directory while it was empty
        return False

    def _all_notes(self) -> list[Path]:
        with suppress(FileNotFoundError):
            return [self._notes / name for name in os.listdir(self._notes) if "." not in name]
        return []


@contextmanager
def cleaning_up(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call `cleanup` when the block ends, or before a signal such as SIGTERM ends the process.

    A program's own handlers stay in place. Python lets only the main thread handle signals.
    """
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            _cleanups.append(cleanup)
            undo.callback(_cleanups.__delitem__, slice(len(_cleanups) - 1, None))
            for number in system.ENDING_SIGNALS:
                if signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, _end_process)
                    undo.callback(signal.signal, number, signal.SIG_DFL)
        undo.callback(cleanup)
        yield


def _end_process(number: int, frame: object) -> None:
    try:
        while _cleanups:
            _cleanups.pop()()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _relative(path: Path, start: Path) -> str:
    """Name a path so that the name survives a move of the repository."""
    with suppress(ValueError):  # on another drive
        return os.path.relpath(os.path.realpath(path), os.path.realpath(start))
    return str(path)


def _lock_of(note: Path) -> Path | None:
    """Return the lock that a note stands for, if it is in place."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        text = note.read_bytes()
        lock = note.parent.resolve() / os.fsdecode(text.split(b"\n", 2)[-1])
        # Another's lock on the same path may be a whole index, or private to its user.
        with suppress(PermissionError), lock.open("rb") as file:
            return Path(os.path.normpath(lock)) if file.read(len(text) + 1) == text else None
    return None


def _release(note: Path) -> None:
    note.with_suffix(".new").unlink(missing_ok=True)
    if lock := _lock_of(note):
        system.patiently(partial(lock.unlink, missing_ok=True))


def _remove_note(note: Path) -> None:
    """Remove a note, unless its lock could not be removed and is left for a later command."""
    with suppress(FileNotFoundError, PermissionError):  # on Windows, another command may have it open
        if not _lock_of(note):
            note.unlink()


system.after_fork(_cleanups.clear)  # a worker's end is not its parent's
