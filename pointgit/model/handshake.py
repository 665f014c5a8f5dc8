"""Whether a new code commit is the one that a capture was prepared for."""

from typing import NamedTuple

from pointgit.model.point import short


class NewCommit(NamedTuple):
    id: str
    tree: str
    made_from: str | None
    """HEAD when the commit began: the first parent, or the commit that it amends."""
    replayed: bool
    """Made by a rebase, a cherry-pick or a revert."""


def mismatch(commit: NewCommit, base: str | None, tree: str) -> str | None:
    """Why `commit` is not the one captured at `base` with `tree` staged, or None if it is."""
    if commit.replayed:
        return f"{short(commit.id)} was made during a rebase, cherry-pick or revert"
    if commit.made_from != base:
        return f"HEAD had moved before {short(commit.id)} was made"
    if commit.tree != tree:
        return f"{short(commit.id)} does not hold the tree that was staged at the capture"
    return None
