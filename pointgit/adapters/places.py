"""Where a runtime keeps its files, and which project a Session ran in."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

GONE_SECONDS = 86400
"""A Session that has written nothing for this long is not running."""


def inside(path: str | Path, directories: Iterable[str | Path]) -> bool:
    """Whether `path` is in or below one of `directories`."""
    if not path:
        return False
    real = Path(os.path.realpath(path))
    return any(directory and real.is_relative_to(os.path.realpath(directory)) for directory in directories)


def belongs(path: str, projects: Sequence[Path]) -> bool:
    """Whether `path` is in one of `projects`, and not in another project that is checked out inside it."""
    tops = {Path(os.path.realpath(project)) for project in projects}
    real = Path(os.path.realpath(path))
    nearest = next((up for up in (real, *real.parents) if up in tops or os.path.lexists(up / ".git")), None)
    return bool(path) and nearest in tops


def related(cwd: Path, directory: str) -> bool:
    return inside(cwd, [directory]) or inside(directory, [cwd])


def resolve(directory: str, argument: object) -> str:
    """Where a call runs that was given `argument` as its working directory."""
    return os.path.join(directory, argument) if isinstance(argument, str) else directory


def is_recent(path: Path) -> bool:
    return age(path) < GONE_SECONDS


def age(path: Path) -> float:
    """Seconds since a transcript was written to. Its runtime may have just deleted it."""
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return float("inf")


def home(env: Mapping[str, str]) -> Path:
    """The home directory, or with none a path that holds nothing."""
    return Path(env.get("HOME") or env.get("USERPROFILE") or os.devnull)
