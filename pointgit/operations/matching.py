"""Which of the commits made since a capture it belongs to, if any."""

from __future__ import annotations

from collections.abc import Sequence

from pointgit.git import reflog
from pointgit.git.repository import GitRepository
from pointgit.model.handshake import NewCommit, mismatch
from pointgit.model.point import short
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot

_REPLAYS = ("rebase", "cherry-pick", "revert", "commit (cherry-pick)", "pull", "am")


def claim(git: GitRepository, slot: Slot, capture: Capture) -> str | None:
    """Claim the capture for the first commit that has matched it since it was prepared, or say why not."""
    if slot.claimed_commit:
        return None
    if not slot.is_pending or captures.is_expired(capture):
        return "the capture waited for over an hour"
    reason = "no commit has been made by `git commit` since the capture"
    for commit in _commits_since(git, capture):
        if problem := mismatch(commit, capture.git["head"], capture.tree):
            reason = problem
        elif commit.id in slot.declined() or _is_contested(git, slot, commit.id):
            reason = f"{short(commit.id)} was a replay, or may be another Session's commit"
        else:
            slot.claim(commit.id)
            return None
    return reason


def matching(
    git: GitRepository, held: Sequence[tuple[Slot, Capture]], id: str | None
) -> list[tuple[Slot, Capture]]:
    """The live captures that the commit `id` matches, and that have not been told to leave it."""
    return [
        (slot, capture)
        for slot, capture in held
        if id and slot.is_pending and not captures.is_expired(capture) and id not in slot.declined()
        if any(
            not mismatch(made, capture.git["head"], capture.tree) for made in _commits_since(git, capture, id)
        )
    ]


def _is_contested(git: GitRepository, slot: Slot, commit: str) -> bool:
    """Whether another capture has or matches the commit. One that matches is told that it cannot be sure."""
    others = [other for other in captures.slots(git) if other.key != slot.key]
    rivals = matching(git, [(other, held) for other in others if (held := other.read())], commit)
    for rival, _ in rivals:
        rival.declined().add([commit])
    return bool(rivals) or any(other.linked_commit == commit for other in others)


def _commits_since(git: GitRepository, capture: Capture, only: str | None = None) -> list[NewCommit]:
    """Oldest first. `only` is known to be a new commit, whatever the reflog calls the step that made it."""
    head, base = git.refs.head().commit, capture.git["head"]
    if reflog.position(git) is None:
        return [_inferred(git, head, capture)] if head and head != base and only in (None, head) else []
    entries = reflog.entries_since(git, capture.reflog)
    # A crash can log a move that never happened, which shows as a break in the chain.
    reached = [entry.old for entry in entries[1:]] + [head]
    return [
        NewCommit(
            entry.new,
            git.objects.commit(entry.new).tree,
            entry.old,
            capture.replaying or entry.message.startswith(_REPLAYS),
        )
        for entry, then in zip(entries, reached, strict=False)
        if entry.new == then
        and (entry.new == only if only else entry.message.startswith(("commit", *_REPLAYS)))
    ]


def _inferred(git: GitRepository, head: str, capture: Capture) -> NewCommit:
    """With no reflog, an amend shows as a commit with the base's parents, and a revert by its message."""
    commit, base = git.objects.commit(head), capture.git["head"]
    amends = base is not None and commit.parents == git.objects.commit(base).parents
    made_from = base if amends else next(iter(commit.parents), None)
    return NewCommit(
        head, commit.tree, made_from, capture.replaying or "\nThis reverts commit " in commit.message
    )
