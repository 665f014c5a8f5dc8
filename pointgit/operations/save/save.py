"""Save a Session's new events as a Point on its branch."""

from collections.abc import Callable

from pointgit.adapters.given import Given
from pointgit.adapters.messages import Messages
from pointgit.git.objects.packer import pack_if_due
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.segment import suggested_title
from pointgit.operations.project import Project
from pointgit.operations.save.clean import Cleaned, Message, clean, clean_message, commit_title
from pointgit.operations.save.identity import Identity, PathLike, identify_source
from pointgit.operations.save.new_events import NewEvents, Spool, read_capture, read_new_events
from pointgit.operations.save.session import Intent, OpenSession, Saved, holding
from pointgit.operations.save.write import Details, git_relation, move_ref, write_points
from pointgit.sessions.captures import Capture
from pointgit.sessions.state import State
from pointgit.store.branches import ROOT

Report = Callable[[Saved], object]
"""Hears of a save before the Session forgets its intent, so a crash during it stores nothing twice."""


def stash(
    project: Project,
    identity: Identity,
    events: Given | None = None,
    transcript: PathLike | None = None,
    message: str | None = None,
    commit: str | None = None,
    report: Report | None = None,
    summary: str | None = None,
) -> Saved:
    """Save `events`, or else what the transcript has gained. With `commit`, make that commit's Point."""
    caller = identify_source(project, identity, events, transcript)
    commit = None if commit is None else project.resolve_code(commit)
    pack_if_due(project.git, ROOT)  # first, or a kill during it would make a finished save look failed
    git = {**git_relation(project), "commit": commit}
    with holding(project, caller) as session:
        new = read_new_events(session, events)
        request = new.digest + (commit or "")
        if earlier := _interrupted_save(session, new, request):
            return _finish(session, earlier, session.state._replace(unreported=None), report)
        if not new.lines and not _needs_no_events(session, events, commit):
            if isinstance(events, Messages) and events and session.tips:
                return _already_saved(session)
            raise nothing_new(session)
        cleaned = _clean(session, new.lines, message, summary)
        written = write_points(session, cleaned, [Details(new.whole, cleaned.message, git, new.unknown)])
        if commit and commit == git["head"]:
            _claim_capture(session, commit)
        intent = move_ref(session, written, new, request)
        return _finish(session, intent.saved, session.complete(intent), report)


def save_capture(session: OpenSession, capture: Capture, commit: str) -> Saved:
    """Make the Commit Point of a claimed capture, whose events were cleaned when it was prepared."""
    project, new = session.project, read_capture(session)
    _, message, redactor = clean(
        project, session.record, (), Message(capture.message, capture.message_redactions)
    )
    message = message if message.text else commit_title(project, redactor, commit)
    details = Details(new.whole, message, {**capture.git, "commit": commit}, new.unknown)
    written = write_points(session, Cleaned(new.lines, message, redactor), [details])
    intent = move_ref(session, written, new, new.digest + capture.id)
    return _finish(session, intent.saved, session.complete(intent), None)


def continues_saves(session: OpenSession, events: Given | None) -> bool:
    """Tell whether a commit may have a Point with no events, because the Session's are all in its parents."""
    is_growing = bool(session.caller.transcript) if events is None else isinstance(events, Messages)
    return is_growing and session.record.saves().path.exists()


def nothing_new(session: OpenSession) -> PointError:
    if session.caller.transcript:
        return PointError("empty", "the transcript has no new events since the last boundary", "point log")
    return PointError("empty", "the segment is empty: it holds no events", "give at least one JSON line")


def _clean(session: OpenSession, lines: Spool, message: str | None, summary: str | None) -> Cleaned:
    """Remove the secrets. A summary goes below the title, which the events give if `message` does not."""
    cleaned = clean(
        session.project, session.record, lines, Message("\n\n".join(filter(None, (message, summary))))
    )
    if message or not cleaned.message.text:
        return cleaned
    lines = Spool(session.project.git.state_dir, cleaned.lines)
    titled = cleaned.message._replace(text=f"{suggested_title(lines)}\n\n{cleaned.message.text}")
    return cleaned._replace(lines=lines, message=clean_message(cleaned.redactor, titled))


def _already_saved(session: OpenSession) -> Saved:
    """Describe the Point that the Session stands on, with no events, to a caller who repeats a save."""
    project, branch = session.project, session.state.branch
    point = project.load(session.tips[0])
    refs = [ROOT + name for name, tip in project.branches.everything().items() if tip == point.id]
    local = dag.newest_first(project.load, [point.id], without=project.branches.tracking().values())
    return Saved(
        point=point.id,
        type=point.manifest["type"],
        title=point.title,
        parents=point.parents,
        branch=branch,
        diverged=False,
        ref=next(iter(refs), ""),
        commit=point.manifest["git"].get("commit"),
        events=0,
        redactions=0,
        published=next(iter(local), None) is None,
        points=[],
        unknown={},
    )


def _needs_no_events(session: OpenSession, events: Given | None, commit: str | None) -> bool:
    """Tell whether an empty Point would put the Session's drafts on its branch, or link a commit."""
    if events is None and session.drafts:
        return True
    linked = (session.project.load(tip).manifest["git"].get("commit") for tip in session.tips)
    return bool(commit) and continues_saves(session, events) and commit not in linked


def _interrupted_save(session: OpenSession, new: NewEvents, request: str) -> Saved | None:
    """Return the save that this request repeats, if that one landed but was killed before it could say so."""
    earlier = Intent.from_json(session.state.unreported) if session.state.unreported else None
    is_repeat = earlier and earlier.digest == request and (new.given or not (new.lines or session.drafts))
    return earlier.saved if earlier and is_repeat else None


def _claim_capture(session: OpenSession, head: str) -> None:
    """Take the caller's word that its capture was for `head`, whatever a formatter did to the tree."""
    slot = session.slot
    if slot.is_pending and (capture := slot.read()) and capture.git["head"] != head:
        slot.claim(head)


def _finish(session: OpenSession, saved: Saved, state: State, report: Report | None) -> Saved:
    if report:
        report(saved)
    session.write(state)
    return saved
