"""From a capture and a new code commit to a Commit Point, in the post-commit hook or later.

Whether a new code commit is the one that a capture was prepared for.

Which of the commits made since a capture it belongs to, if any.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pointgit.git import reflog
from pointgit.git.repository import GitRepository
from pointgit.model.point import short
from pointgit.operations.project import Project
from pointgit.operations.save.identity import Caller, Identity, caller_of, identify_if_possible
from pointgit.operations.save.new_events import Intake
from pointgit.operations.save.save import Draft, Message, clean_message, save
from pointgit.operations.save.session import Saved, Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot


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


_MAX_TITLE = 1000


def after_commit(project: Project) -> Saved | None:
    """What the post-commit hook does: link HEAD to the one capture that it may belong to."""
    git = project.git
    head, replayed = git.refs.head().commit, captures.take_note(git) == "replay"
    waiting = matching(git, _still_waiting(project), head)
    if not head or not waiting:
        return None
    committer = identify_if_possible(project, Identity()).session
    own = [(slot, capture) for slot, capture in waiting if committer and committer == capture.session]
    own = own or [(slot, capture) for slot, capture in waiting if _may_be(committer, capture)]
    chosen = own[0] if len(own) == 1 and not replayed else None
    for slot, _ in waiting:
        if not chosen or slot is not chosen[0]:
            slot.declined().add([head])
    if not chosen:
        return None
    slot, capture = chosen
    with holding(project, caller_of(capture)) as standing:
        if not slot.is_pending or (current := slot.read()) is None or current.id != capture.id:
            return None  # its Session finished, cancelled or replaced it meanwhile
        slot.claim(head)
        return link(standing, capture)


def link(standing: Standing, capture: Capture) -> Saved:
    """Make the Point of a claimed capture. Completing the save leaves a receipt in the capture's place."""
    project, commit = standing.project, standing.slot.claimed_commit
    assert commit
    message = Message(capture.message, capture.message_redactions)
    if message.text is None:
        # Cut only after redacting, since no rule would know half a secret.
        title, finds = project.redactor.text(project.git.objects.commit(commit).message.partition("\n")[0])
        cleaned = clean_message(project, title[:_MAX_TITLE])
        message = cleaned._replace(redactions=cleaned.redactions + len(finds))
    intake, draft = Intake(standing), Draft(message, {**capture.git, "commit": commit}, request=capture.id)
    return save(standing, intake, intake.captured(), draft, allow_empty=True)


def decline_elsewhere(project: Project, commit: str, committer: Caller | None, captured: bool) -> None:
    """What the hook would do, for a commit that is made without it: keep other Sessions' captures off."""
    session = committer.session if committer else None
    for slot in captures.slots(project.git):
        if (capture := slot.read()) is None or (captured and capture.session == session):
            continue
        if captured or not _may_be(session, capture):
            slot.declined().add([commit])


def _may_be(committer: str | None, capture: Capture) -> bool:
    return committer in (None, capture.session, capture.preparer, *capture.shells)


def _still_waiting(project: Project) -> list[tuple[Slot, Capture]]:
    """The pending captures. Those that have expired lapse, so that later commits start no Python."""
    waiting = []
    for slot in captures.slots(project.git):
        if slot.is_pending and (capture := slot.read()):
            if not captures.is_expired(capture):
                waiting.append((slot, capture))
                continue
            with holding(project, caller_of(capture)):
                if slot.is_pending and (current := slot.read()) and captures.is_expired(current):
                    slot.lapse()
    return waiting
