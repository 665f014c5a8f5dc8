"""Git's `.lock` files, taken so that a crash needs no clean-up by hand.

Git cannot tell a dead process's lock from a live one's. Ours hold a fixed text, and are taken behind a
guard that the system frees when its holder dies. So whoever has the guard may remove a lock with that text.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pointgit.git.files import attempts, lock_of
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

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
