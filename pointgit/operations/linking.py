"""From a capture and a new code commit to a Commit Point, in the post-commit hook or later."""

from __future__ import annotations

from pointgit.operations.caller import Caller, Identity, caller_of, identify_if_possible
from pointgit.operations.drafts import Draft, Message, clean_message
from pointgit.operations.intake import Intake
from pointgit.operations.matching import matching
from pointgit.operations.project import Project
from pointgit.operations.save import save
from pointgit.operations.standing import Saved, Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot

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
