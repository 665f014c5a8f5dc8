"""Match a capture to the code commit that it was prepared for, and make the Commit Point."""

from collections.abc import Sequence
from typing import NamedTuple

from pointgit.git import reflog
from pointgit.git.repository import GitRepository
from pointgit.model.dag import short
from pointgit.operations.project import Project
from pointgit.operations.save.session import (
    Identity,
    OpenSession,
    Saved,
    caller_of,
    holding,
    identify_if_possible,
)
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot

_REPLAYS = ("rebase", "cherry-pick", "revert", "commit (cherry-pick)", "pull", "am")


class NewCommit(NamedTuple):
    """Describe a commit that was made after a capture."""

    id: str
    tree: str
    made_from: str | None
    """HEAD when the commit began: the first parent, or the commit that it amends."""
    replayed: bool
    """Made by a rebase, a cherry-pick or a revert."""


def after_commit(project: Project) -> Saved | None:
    """Link HEAD to the one capture that it may belong to. This is the post-commit hook."""
    git = project.git
    head, replayed = git.refs.head().commit, captures.take_note(git) == "replay" or git.is_replaying()
    # HEAD has left the base of every earlier capture, so an abandoned one costs no later commit anything.
    launcher = captures.take_launcher(git)
    waiting = captures.pending(git)
    if launcher and any(capture.git["head"] == head for _, capture in waiting):
        captures.put_launcher(git, launcher)  # another Session has prepared since this commit was made
    if not head or not (waiting := _matching(git, waiting, head)):
        return None
    committer = identify_if_possible(project, Identity()).session
    own = [(slot, capture) for slot, capture in waiting if committer and committer == capture.session]
    own = own or [(slot, capture) for slot, capture in waiting if _may_be(committer, capture)]
    if len(own) != 1 or replayed:
        captures.reserve(git, head, [])
        return None
    ((slot, capture),) = own
    if len(waiting) > 1:
        captures.reserve(git, head, [slot.key])
    with holding(project, caller_of(capture)) as session:
        if not slot.is_pending or (current := slot.read()) is None or current.id != capture.id:
            return None  # its Session finished, cancelled or replaced it meanwhile
        slot.claim(head)
        return link(session, capture)


def settle(session: OpenSession) -> Saved | None:
    """Make the Commit Point of an earlier capture whose commit was made, if no hook has."""
    if (capture := session.slot.read()) is None:
        return None
    return None if claim(session.project.git, session.slot, capture) else link(session, capture)


def claim(git: GitRepository, slot: Slot, capture: Capture) -> str | None:
    """Claim the capture for the first commit that has matched it since it was prepared, or say why not."""
    if slot.claimed_commit:
        return None
    if not slot.is_pending or captures.is_expired(capture):
        return "the capture waited for over an hour"
    reason = "no commit has been made by `git commit` since the capture"
    for commit in _commits_since(git, capture):
        if problem := _mismatch(commit, capture):
            reason = problem
        elif not slot.may_take(commit.id) or _has_rival(git, slot, commit.id):
            captures.reserve(git, commit.id, [])  # or the rival would take it once this capture is cancelled
            reason = f"{short(commit.id)} was a replay, or may be another Session's commit"
        else:
            slot.claim(commit.id)
            return None
    return reason


def link(session: OpenSession, capture: Capture) -> Saved:
    """Make the Point of a claimed capture. Completing the save leaves a receipt in the capture's place."""
    commit = session.slot.claimed_commit
    assert commit
    from pointgit.operations.save.save import save_capture

    return save_capture(session, capture, commit)


def keep_others_off(git: GitRepository, commit: str, committer: str | None, own: Slot | None) -> None:
    """Keep other Sessions' captures off a commit that is made without the hook. `own` is its own capture."""
    if own:
        if any(slot.key != own.key for slot in captures.slots(git, stage="pending")):
            captures.reserve(git, commit, [own.key])
    elif committer and (waiting := captures.pending(git)):
        captures.reserve(git, commit, [slot.key for slot, held in waiting if _may_be(committer, held)])


def _may_be(committer: str | None, capture: Capture) -> bool:
    return committer in (None, capture.session, capture.preparer, *capture.shells)


def _mismatch(commit: NewCommit, capture: Capture) -> str | None:
    """Say why `commit` is not the one that `capture` was prepared for. None if it is."""
    if commit.replayed:
        return f"{short(commit.id)} was made during a rebase, cherry-pick or revert"
    if commit.made_from != capture.git["head"]:
        return f"HEAD had moved before {short(commit.id)} was made"
    if commit.tree != capture.tree:
        return f"{short(commit.id)} does not hold the tree that was staged at the capture"
    return None


def _matching(
    git: GitRepository, held: Sequence[tuple[Slot, Capture]], id: str
) -> list[tuple[Slot, Capture]]:
    """Select the captures that the commit `id` matches, and that may take it."""
    tree = git.objects.commit(id).tree
    return [
        (slot, capture)
        for slot, capture in held
        if capture.tree == tree and slot.may_take(id)
        if any(not _mismatch(made, capture) for made in _commits_since(git, capture, id))
    ]


def _has_rival(git: GitRepository, slot: Slot, commit: str) -> bool:
    """Tell whether another capture matches the commit, or has taken it."""
    others = [(other, capture) for other, capture in captures.pending(git) if other.key != slot.key]
    return bool(_matching(git, others, commit)) or commit in captures.taken_commits(git, but=slot)


def _commits_since(git: GitRepository, capture: Capture, only: str | None = None) -> list[NewCommit]:
    """List the commits made since a capture, oldest first.

    `only` is known to be a new commit, whatever the reflog calls the step that made it.
    """
    head, base = git.refs.head().commit, capture.git["head"]
    if reflog.position(git) is None:
        return [_without_reflog(git, head, capture)] if head and head != base and only in (None, head) else []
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


def _without_reflog(git: GitRepository, head: str, capture: Capture) -> NewCommit:
    """Describe HEAD from the commit alone: an amend has the base's parents, and a revert says so."""
    commit, base = git.objects.commit(head), capture.git["head"]
    amends = base is not None and commit.parents == git.objects.commit(base).parents
    made_from = base if amends else next(iter(commit.parents), None)
    return NewCommit(
        head, commit.tree, made_from, capture.replaying or "\nThis reverts commit " in commit.message
    )
