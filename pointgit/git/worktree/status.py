"""Tell whether `git status` would list anything."""

from __future__ import annotations

import os

from pointgit.git.config import parse_boolean
from pointgit.git.objects.parsing import DIRECTORY, GITLINK, canonical_mode, parse_tree
from pointgit.git.objects.store import MissingObject
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.checkout import Checkout
from pointgit.git.worktree.index import INTENT_TO_ADD, STAGE, Entry, Index, build_trees, read_index


def is_dirty(git: GitRepository, *, untracked: bool = True) -> bool:
    """Answer as `git status --porcelain` does, but write nothing and run no filter program."""
    if git.worktree is None:
        return False
    index = read_index(git)
    if any(entry.flags & (STAGE | INTENT_TO_ADD) for entry in index.entries) or _has_staged(git, index):
        return True
    shown = (git.config.get("status.showUntrackedFiles") or "normal").lower()
    untracked = untracked and (
        shown in ("normal", "all") or parse_boolean(shown, "status.showUntrackedFiles")
    )
    checkout = Checkout(git, git.worktree, index)
    try:
        return _has_unstaged(checkout, untracked) or (untracked and any(checkout.untracked()))
    except (PermissionError, FileNotFoundError):
        return True  # a tracked file cannot be read, or has just gone


def _has_unstaged(checkout: Checkout, untracked: bool) -> bool:
    unread, submodules = [], []
    for entry, stat in checkout.suspects(checkout.index.entries):
        if entry.mode == GITLINK:
            submodules.append((entry, stat))
        elif stat is None or checkout.looks_changed(entry, stat):
            return True
        else:
            unread.append((entry, stat))
    return not all(checkout.holds(entry, stat) for entry, stat in unread) or any(
        _submodule_differs(checkout, entry, stat, untracked) for entry, stat in submodules
    )


def _submodule_differs(
    checkout: Checkout, entry: Entry, stat: os.stat_result | None, untracked: bool
) -> bool:
    ignored = checkout.submodule_ignores(entry.path)
    if stat and canonical_mode(stat.st_mode) != DIRECTORY:
        return True
    if ignored == "all" or stat is None:
        return ignored != "all"
    submodule = checkout.nested(entry.path)
    if submodule is None:
        return False
    with submodule:
        if submodule.refs.head().commit not in (entry.id, None):
            return True
        wanted = ignored == "none" or (untracked and ignored is None)
        return ignored != "dirty" and is_dirty(submodule, untracked=wanted)


def _has_staged(git: GitRepository, index: Index) -> bool:
    head = git.refs.head().commit
    if head is None:
        return bool(index.entries)
    objects = git.objects
    unwritten: dict[str, bytes] = {}

    def remember(content: bytes) -> str:
        unwritten[id := objects.hash("tree", content)] = content
        return id

    def children(tree: str | None) -> dict[bytes, tuple[int, str]]:
        content = b"" if tree is None else unwritten[tree] if tree in unwritten else objects.read(tree)[1]
        listed = parse_tree(content, objects.format.oid_length)
        return {name: (canonical_mode(mode), id) for name, mode, id in listed}

    def differ(*trees: str | None) -> bool:
        """Compare two trees by content, since other tools write empty directories and odd modes."""
        ours, theirs = map(children, trees)
        pairs = ((ours.get(name), theirs.get(name)) for name in ours.keys() | theirs.keys())
        return any(
            any(side and side[0] != DIRECTORY for side in pair)
            or differ(*(side and side[1] for side in pair))
            for pair in pairs
            if pair[0] != pair[1]
        )

    staged, committed = build_trees(index, remember)[b""], objects.commit(head).tree
    try:
        return staged != committed and differ(staged, committed)
    except MissingObject:
        return True  # a partial clone lacks the tree, so the ids have the last word
