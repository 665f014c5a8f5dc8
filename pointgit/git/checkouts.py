"""Where a repository's worktrees are."""

from __future__ import annotations

import os
from pathlib import Path

from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError


def git_dirs(git: GitRepository) -> list[Path]:
    """Each worktree's own Git directory, the main one's first."""
    return [git.common_dir, *(file.parent for file in sorted(git.common_dir.glob("worktrees/*/gitdir")))]


def tops(git: GitRepository) -> list[Path]:
    """Each worktree's top directory, also if that has been deleted and not yet pruned."""
    with git.open_other(git.common_dir) as main:
        found = [main.worktree or git.common_dir.parent]
    for directory in git_dirs(git)[1:]:
        found.append((directory / os.fsdecode((directory / "gitdir").read_bytes().rstrip(b"\r\n"))).parent)
    ours = [top.resolve() for top in found if _is_ours(git, top)]
    return list(dict.fromkeys([*filter(None, [git.worktree]), *ours]))


def _is_ours(git: GitRepository, top: Path) -> bool:
    """A bare repository's parent is no worktree, and another repository may have taken an old one's place."""
    if not (top / ".git").exists():
        return not top.exists()
    try:
        with git.open_other(top) as other:
            return other.common_dir == git.common_dir
    except PointError:
        return False
