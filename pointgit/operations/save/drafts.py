"""Catch up with a transcript: save its unsaved events as drafts, which only their Session's ref keeps."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from typing import Any

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.git import reflog
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.segment import Run, gathered, with_commits
from pointgit.operations.commit.link import settle
from pointgit.operations.project import Project
from pointgit.operations.save.clean import Cleaned, Message, clean, commit_title
from pointgit.operations.save.new_events import NewEvents, Unsaved, read_transcript, unsaved_entries
from pointgit.operations.save.save import Details, git_relation, move_ref, write_points
from pointgit.operations.save.session import Caller, OpenSession, Saved, commit_key, holding, looking
from pointgit.sessions.state import saving_name
from pointgit.store.branches import meant_for

_NO_GIT_RELATION = {"branch": None, "head": None, "dirty": False, "commit": None}


def catch_up(
    project: Project,
    transcript: Transcript,
    *,
    commits: Callable[[Sequence[Entry]], Iterable[tuple[str, str]]] = lambda _: (),
    relation: Callable[[Sequence[Entry]], Mapping[str, Any]] | None = None,
) -> Saved | None:
    """Save each unsaved turn of a transcript as a draft. Return None if there is nothing new.

    Both functions get the unsaved entries. `commits` lists those that the Session made, oldest first, each
    after the key of the event that shows it. Each gets a draft Commit Point, unless it has its Point already.
    `relation` gives what was different in the manifest's `git` when the turns ended.
    """
    with holding(project, caller_for(project, transcript)) as session:
        settle(session)
        unsaved, behind = all_unsaved(session), session.boundary()
        entries = list(unsaved.entries)
        unlinked = [(key, commit) for key, commit in commits(entries) if commit_key(commit) not in behind]
        new = read_transcript(session, unsaved, cuts={key for key, _ in unlinked})
        new = new._replace(runs=with_commits(new.runs, unlinked))
        return save_drafts(session, new, relation=relation(entries) if relation and entries else {})


def all_unsaved(session: OpenSession) -> Unsaved:
    """Read a transcript's unsaved entries to the end. Refuse one of which nothing at all is understood."""
    transcript, unsaved = session.caller.transcript, unsaved_entries(session)
    assert transcript
    bookmark, from_start = unsaved.bookmark, not unsaved.bookmark.cursor
    entries = list(unsaved.entries)
    is_doubtful = not entries and bookmark.unknown and (from_start or bookmark.restarted)
    # A fork or a rewritten transcript may hold only events that are saved already.
    if is_doubtful and not any(detect.read(transcript, Bookmark())):
        raise PointError("input", f"cannot read the records in {transcript.path}", "upgrade pointgit")
    return unsaved._replace(entries=entries)


def caller_for(project: Project, transcript: Transcript, author: str | None = None) -> Caller:
    """Return the Session that saves a transcript."""
    return Caller(saving_name(project.git, transcript.session), transcript.agent, author, transcript)


def read_turns(
    session: OpenSession, *, limit: int | None = None, elsewhere: Container[str] = ()
) -> NewEvents:
    """Read the transcript's unsaved events, or the first `limit`, with a run for each turn."""
    return read_transcript(session, unsaved_entries(session, elsewhere=elsewhere), cuts=(), limit=limit)


def save_drafts(
    session: OpenSession, new: NewEvents, imported: bool = False, relation: Mapping[str, Any] = {}
) -> Saved | None:
    """Save a draft for each run of `new`, and move the Session's ref once."""
    if not new.runs:
        pass_over(session, new.passed, new.cursors)
        return None
    cleaned = clean(session.project, session.record, new.lines, Message(None))
    details = describe_drafts(session, new, cleaned, imported, relation)
    written = write_points(session, cleaned, details, "imported" if imported else "automatic")
    intent = move_ref(session, written, new)
    session.write(session.complete(intent))
    return intent.saved


def pass_over(session: OpenSession, keys: Sequence[str], cursors: Mapping[str, Mapping[str, Any]]) -> None:
    """Put events behind the boundary without saving them."""
    if keys:
        session.record.ledger(session.state).add(keys)
        session.write(session.state._replace(cursors={**session.state.cursors, **cursors}))


def describe_drafts(
    session: OpenSession, new: NewEvents, cleaned: Cleaned, imported: bool, relation: Mapping[str, Any] = {}
) -> list[Details]:
    """Say what each draft records. An import dates them by their events, and knows nothing of the code."""
    project, transcript = session.project, session.caller.transcript
    assert transcript
    if imported:
        modified = int(transcript.path.stat().st_mtime)
        runs = gathered(new.runs)
        details = [Details(run, Message(None), _NO_GIT_RELATION, {}, run.began or modified) for run in runs]
    else:
        git = {**git_relation(project), **relation}
        details = [_describe_turn(project, cleaned, git, run) for run in new.runs]
    return [*details[:-1], details[-1]._replace(unknown=new.unknown)]


def published_tips(project: Project, transcript: Transcript) -> list[str]:
    """Return the published tips of the Session's branch, diverged ones too, for its start brief."""
    branch, load = looking(project, caller_for(project, transcript)).state.branch, project.load
    tracking = project.branches.tracking()
    names = [name for name in tracking if meant_for(name.partition("/")[2]) == branch]
    names.sort(key=lambda name: name.partition("/")[2] != branch)
    return dag.independent(load, [tracking[name] for name in names if dag.is_readable(load, tracking[name])])


def note_brief(project: Project, transcript: Transcript, tips: Sequence[str]) -> None:
    """Record the published tips that a start brief was drawn from, as the parents of the first draft."""
    with holding(project, caller_for(project, transcript)._replace(transcript=None)) as session:
        state = session.state
        is_new = state.tips is None and not state.drafts and not session.record.saves().path.exists()
        if is_new and list(tips) != list(state.brief):
            session.write(state._replace(brief=list(tips)))


def newest_point(project: Project, session: str) -> Point | None:
    """Return the last Point that a Session saved here, or None if it has none or that was dropped."""
    name = saving_name(project.git, session)
    newest = looking(project, Caller(name, None, None, None)).newest
    return project.load(newest[0]) if newest else None


def branches_left(entries: Iterable[reflog.ReflogEntry]) -> Iterator[tuple[int, str | None]]:
    """Yield the time of each switch among these entries, and the Git branch that it left, if any."""
    for entry in entries:
        moved = re.fullmatch(r"checkout: moving from (\S+) to (\S+)", entry.message)
        if moved and moved[1] != moved[2]:
            yield entry.time, None if moved[1] == entry.old else moved[1]


def _describe_turn(project: Project, cleaned: Cleaned, git: Mapping[str, Any], run: Run) -> Details:
    if run.commit is None:
        return Details(run, Message(None), git, {})
    base = next(iter(project.git.objects.commit(run.commit).parents), None)
    title = commit_title(project, cleaned.redactor, run.commit)
    since = dropwhile(lambda entry: entry.new != run.commit, reflog.latest(project.git.git_dir))
    _, branch = next(branches_left(since), (None, git["branch"]))
    return Details(run, title, {"branch": branch, "head": base, "dirty": True, "commit": run.commit}, {})
