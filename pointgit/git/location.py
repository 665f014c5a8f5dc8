"""Finding a repository's directories, by Git's rules.

dulwich's discovery ignores GIT_DIR and GIT_WORK_TREE, and misplaces a submodule's linked worktree.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pointgit.model.errors import PointError


class Location(NamedTuple):
    git_dir: Path
    """This worktree's own directory: HEAD, the index, HEAD's reflog."""
    common_dir: Path
    """What all worktrees share: objects, refs, config."""
    top: Path | None
    """The work tree, unless the config says otherwise. None when started inside a Git directory."""


class NoRepository(PointError):
    """As against one that is there but cannot be used."""


def locate(start: Path, env: Mapping[str, str]) -> Location:
    if named := env.get("GIT_DIR"):
        git_dir = _git_dir_at(start / named)
        if git_dir is None:
            raise PointError("repository", f"GIT_DIR is not a Git repository: {named}", "unset GIT_DIR")
        return _location(git_dir, start, env)
    for directory in _upwards(start, env):
        if git_dir := _git_dir_at(directory / ".git"):
            return _location(git_dir, directory, env)
        if _is_git_dir(directory):
            return _location(directory, None, env)
    raise NoRepository("repository", f"not in a Git repository: {start}", "point init")


def _location(git_dir: Path, top: Path | None, env: Mapping[str, str]) -> Location:
    named = env.get("GIT_COMMON_DIR")
    return Location(git_dir, Path(named).resolve() if named else _common_dir(git_dir), top)


def _upwards(start: Path, env: Mapping[str, str]) -> Iterator[Path]:
    listed = env.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    ceilings = {Path(path).resolve() for path in listed if os.path.isabs(path)}
    yield start
    for directory in start.parents:
        if directory in ceilings:
            return
        yield directory


def _git_dir_at(path: Path) -> Path | None:
    if not path.is_file():
        return path.resolve() if _is_git_dir(path) else None
    target = (path.parent / _read_path(path).removeprefix("gitdir: ")).resolve()
    if not _is_git_dir(target):
        raise PointError("repository", f"{path} names no Git repository: {target}", "git worktree repair")
    return target


def _is_git_dir(path: Path) -> bool:
    return (path / "HEAD").is_file() and (_common_dir(path) / "refs").is_dir()


def _common_dir(git_dir: Path) -> Path:
    pointer = git_dir / "commondir"
    return (git_dir / _read_path(pointer)).resolve() if pointer.is_file() else git_dir


def _read_path(file: Path) -> str:
    return os.fsdecode(file.read_bytes().rstrip(b"\r\n"))
