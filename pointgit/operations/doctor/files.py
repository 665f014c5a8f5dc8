"""Check for files that can simply go: stale locks, half-written files, corrupt caches and loose objects."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from pointgit.cache.database import is_corrupt
from pointgit.git.files import attempts, remove_if_older
from pointgit.git.objects import packer
from pointgit.git.repository import GitRepository, git_dirs
from pointgit.operations.doctor import Problem, quoted
from pointgit.operations.doctor.sessions import is_in_use
from pointgit.operations.project import Project
from pointgit.sessions import captures
from pointgit.sessions.state import all_records
from pointgit.store.branches import ROOT

# Git holds the lock on a ref for milliseconds. Other locks last as long as an editor or a hook does.
_BRIEF_SECONDS, _LONG_SECONDS = 4.0, 3600.0


def lock_problems(git: GitRepository) -> Iterator[Problem]:
    yield from _own_lock_problems(git)
    if not any(git.files.is_locked(top / "point" / "commit.guard") for top in git_dirs(git)):
        yield from _code_lock_problems(git)


def unfinished_file_problems(git: GitRepository) -> Iterator[Problem]:
    unfinished = captures.unfinished_files(git)
    quiet = unfinished and not any(is_in_use(git, record) for record in all_records(git))
    for temporary in unfinished:
        if (quiet and _stays(temporary)) or _age(temporary) > _LONG_SECONDS:
            yield Problem(
                "file", f"{temporary} is half written", repair=partial(temporary.unlink, missing_ok=True)
            )


def packing_problems(git: GitRepository) -> Iterator[Problem]:
    if failure := packer.last_failure(git):
        message = f"Points could not be packed, which costs only disk space: {failure}"
        yield Problem("file", message, repair=partial(packer.pack_loose, git, ROOT))


def cache_problems(project: Project) -> Iterator[Problem]:
    for path in filter(is_corrupt, sorted(project.points.cache_dir.glob("*.sqlite"))):
        message = f"{path} is corrupt, which changes no answer"
        yield Problem("cache", message, repair=partial(_remove_database, path))


def _own_lock_problems(git: GitRepository) -> Iterator[Problem]:
    """Yield the locks that Point left, and stale ones on its refs and on objects."""
    guard = git.state_dir / "refs.guard"

    def remove(lock: Path) -> None:
        with git.files.lock(guard):
            remove_if_older(lock, _BRIEF_SECONDS)

    for lock in (abandoned := git.locks.abandoned()):
        yield Problem("lock", f"{lock} is stale", repair=git.locks.recover)
    for lock in [*(git.common_dir / ROOT).rglob("*.lock"), *git.objects.path.glob("??/*.lock")]:
        if lock not in abandoned and _stays(lock):
            yield Problem("lock", f"{lock} is stale", repair=partial(remove, lock))
    for keep in git.objects.path.glob("pack/*.keep"):
        if _starts_with(keep, b"point:") and not git.files.is_locked(keep):
            yield Problem("lock", f"{keep} is stale", repair=git.objects.sweep)


def _code_lock_problems(git: GitRepository) -> Iterator[Problem]:
    """Yield the old locks that others left on the index, HEAD and code branches."""
    found = [
        lock for top in git_dirs(git) for below in (top, top / "reftable") for lock in below.glob("*.lock")
    ]
    for lock in [*found, *(git.common_dir / "refs/heads").rglob("*.lock")]:
        if _age(lock) > _LONG_SECONDS and lock not in git.locks.abandoned():
            hint = f"if no git command is running: rm {quoted(lock)}"
            yield Problem("lock", f"{lock} is over an hour old, and is not Point's", hint)


def _remove_database(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def _stays(path: Path) -> bool:
    """Tell whether a short-lived file, such as a lock, is still there after a wait."""
    for _ in attempts(_BRIEF_SECONDS):
        if not path.exists() or _age(path) >= _BRIEF_SECONDS:
            break
    return _age(path) >= _BRIEF_SECONDS


def _age(path: Path) -> float:
    with suppress(FileNotFoundError):
        return abs(time.time() - path.stat().st_mtime)
    return 0


def _starts_with(path: Path, text: bytes) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(len(text)) == text
    return False
