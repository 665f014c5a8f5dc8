"""Answer the runtimes' hooks: save each turn as a draft, catch up at a start, and brief a new Session."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Record, Transcript
from pointgit.git.files import attempts
from pointgit.git.objects.packer import pack_if_due
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.events import is_reply
from pointgit.model.point import Point
from pointgit.operations.automatic.commits import own_commits
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import caller_for, catch_up, newest_point, note_brief, published_tips
from pointgit.operations.save.new_events import unsaved_entries
from pointgit.operations.save.session import looking
from pointgit.sessions import watched
from pointgit.sessions.watched import Watched
from pointgit.store.branches import ROOT

# An answer that takes longer to reach the disk is saved by the Session's next hook, or by the next start.
_ANSWER_SECONDS = 2.0
_MAX_CAUSE = 300
_SESSIONS, _POINTS = 5, 40
"""How many published Sessions a brief names, and how many Points it reads to find them."""


class Work(NamedTuple):
    """Sum up a Session by the first and the last of its Points that were read."""

    first: Point
    last: Point


class Brief(NamedTuple):
    """Hold the newest published work, and the last Session on this Git branch."""

    tips: Sequence[str]
    """The published tips that it was drawn from."""
    published: Sequence[Work]
    branch: str | None
    previous: Work | None


def session_started(project: Project, agent: str, payload: bytes, tell: Callable[[Brief], bool]) -> None:
    """Watch a Session, catch up on all that are watched, and `tell` it the brief: true if that arrived."""
    if (session := _session_of(project, agent, json.loads(payload))) is None:
        return
    watched.write(project.git, session, active=True)
    recent = watched.newest_first(project.git)
    for rank, each in enumerate(recent):
        if (saved := _save_family(project, each, starting=each.session == session.session)) != each:
            watched.write(project.git, saved, active=False)
        if rank >= watched.KEPT:
            watched.forget(project.git, each.session)
    if detect.load(agent).brief_moment == "start":
        _give_brief(project, session, recent, tell)
    else:
        watched.owe_brief(project.git, session.session)


def prompt_sent(project: Project, agent: str, payload: bytes, tell: Callable[[Brief], bool]) -> None:
    """Give a Session the brief that it could not take at its start."""
    session = _session_of(project, agent, json.loads(payload))
    if session and watched.take_owed_brief(project.git, session.session):
        _give_brief(project, session, watched.newest_first(project.git), tell)


def turn_ended(project: Project, agent: str, payload: bytes, *, may_be_empty: bool = False) -> None:
    """Save the turn that a payload reports, once its answer is on disk, and what its sub-agents did.

    A Session that ends before its first prompt has no transcript, and `may_be_empty` allows for that.
    """
    if (session := _session_of(project, agent, fields := json.loads(payload))) is None:
        return
    watched.take_owed_brief(project.git, session.session)
    if not session.saved:
        watched.write(project.git, session, active=True)  # first, so that the next start makes up for a kill
    for _ in attempts(0 if may_be_empty else _ANSWER_SECONDS):
        if os.path.exists(session.path) and detect.load(agent).answered(session.transcript, fields):
            break
    if not (may_be_empty or os.path.exists(session.path)):
        raise PointError(
            "input", f"there is no transcript at {session.path}", "let the runtime keep its Sessions"
        )
    watched.write(project.git, _save_family(project, session), active=True)
    pack_if_due(project.git, ROOT)


def _session_of(project: Project, agent: str, payload: Record) -> Watched | None:
    """Find the Session of a payload. None if the payload is another runtime's, or names no transcript."""
    if (transcript := detect.load(agent).hooked(payload, project.env)) is None:
        return None
    with _project_at(project, str(payload.get("cwd") or "")) as there:
        where = str(there.git.worktree or there.git.start), there.git.refs.head().branch
    before = watched.read(project.git, transcript.session)
    path = os.path.abspath(transcript.path)
    return Watched(transcript.agent, transcript.session, path, *where, before.saved if before else {})


def _save_family(project: Project, session: Watched, starting: bool = False) -> Watched:
    """Save what is new of a Session and its sub-agents. One that fails does not stop the others."""
    saved = dict(session.saved)
    with noting_failure(project, f"the sub-agents of {session.session}"):
        for transcript in detect.subagents(session.transcript):
            _save(project, session.directory, transcript, saved)
    _save(project, session.directory, session.transcript, saved, starting)
    return session._replace(saved=saved)


def _save(
    project: Project, directory: str, transcript: Transcript, saved: dict[str, str], starting: bool = False
) -> None:
    """Save a transcript's new turns as drafts if it has changed, and note in `saved` how it looked before."""
    if (now := watched.fingerprint(transcript)) in ("", saved.get(transcript.session)):
        return
    with noting_failure(project, f"Session {transcript.session}"), _project_at(project, directory) as there:
        unsaved = unsaved_entries(looking(there, caller_for(there, transcript)))
        read_all = not unsaved.bookmark.cursor
        entries = list(unsaved.entries)
        if not entries and unsaved.bookmark.unknown and (read_all or unsaved.bookmark.restarted):
            raise PointError("input", f"cannot read the records in {transcript.path}", "upgrade pointgit")
        # Some runtimes write the first prompt before they start a Session, and it belongs with its answer.
        if starting and not any(is_reply(e.event) or e.event["type"] == "tool_call" for e in entries):
            return
        catch_up(there, transcript, commits=own_commits(there, transcript, entries))
        saved[transcript.session] = now


def _give_brief(
    project: Project, session: Watched, recent: Iterable[Watched], tell: Callable[[Brief], bool]
) -> None:
    drawn = _draw_brief(project, session, recent)
    if tell(drawn) and drawn.tips:
        note_brief(project, session.transcript, drawn.tips)


def _draw_brief(project: Project, session: Watched, recent: Iterable[Watched]) -> Brief:
    """Draw up the brief for a Session. `recent` has the Sessions of this clone, newest first."""
    tips, branch = published_tips(project, session.transcript), session.branch
    published = _by_session(islice(dag.readable_history(project.load, tips), _POINTS))
    others = (each.session for each in recent if each.branch == branch and each.session != session.session)
    local = next(filter(None, (newest_point(project, other) for other in others)), None)
    found = [work for work in published if branch and work.last.manifest["git"].get("branch") == branch]
    if local:
        found.insert(0, _by_session(islice(dag.readable_history(project.load, [local.id]), _POINTS))[0])
    previous = max(found, key=lambda work: str(work.last.manifest.get("created")), default=None)
    return Brief(tips, published[:_SESSIONS], branch, previous)


def _by_session(newest_first: Iterable[Point]) -> list[Work]:
    found: dict[str, Work] = {}
    for point in newest_first:
        session = str(point.manifest["source"].get("session") or point.id)
        found[session] = Work(point, found[session].last if session in found else point)
    return list(found.values())


@contextmanager
def noting_failure(project: Project, subject: str) -> Iterator[None]:
    """Keep a failure for `point status`, until the same work succeeds. Nobody reads a hook's output."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 (it is recorded, and no failure may reach the agent)
        known = isinstance(error, PointError)
        cause = str(error) if known else f"{type(error).__name__}: {error}"
        with suppress(PointError):  # the failure may be a bad secret pattern
            cause = project.redactor.text(cause)[0]
        hint = f" ({error.hint})" if isinstance(error, PointError) and error.hint else ""
        watched.note_failure(project.git, subject, f"{subject}: {cause[:_MAX_CAUSE]}{hint}")
    else:
        watched.note_failure(project.git, subject, None)


@contextmanager
def _project_at(project: Project, directory: str) -> Iterator[Project]:
    """Open the worktree in which a Session runs. If that is gone or another repository's, use the hook's."""
    other = None
    if directory and Path(directory) != project.git.worktree:
        with suppress(PointError):
            other = Project(Path(directory), project.env)
    with closing(other) if other else nullcontext():
        yield other if other and other.git.common_dir == project.git.common_dir else project
