"""Answer the runtimes' hooks: save each turn as a draft, catch up at a start, and brief a new Session."""

import json
import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Entry, Record, Transcript
from pointgit.git import reflog
from pointgit.git.files import attempts
from pointgit.git.objects.packer import pack_if_due
from pointgit.git.repository import LOCAL_VARIABLES
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.events import is_reply
from pointgit.model.segment import seconds
from pointgit.operations.commit.evidence import own_commits
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import (
    all_unsaved,
    branches_left,
    caller_for,
    catch_up,
    newest_point,
    note_brief,
    published_tips,
)
from pointgit.operations.save.session import Saved, looking
from pointgit.sessions import watched
from pointgit.sessions.watched import Watched
from pointgit.store.branches import ROOT

# An answer that takes longer to reach the disk is saved by the Session's next hook, or by the next start.
_ANSWER_SECONDS = 2.0
_MAX_CAUSE = 300
_SESSIONS, _POINTS = 5, 40
"""How many published Sessions a brief names, and how many Points it reads to find them."""

_When = Literal["start", "turn", "late"]
"""Why a Session is saved: by its own hook at a start or the end of a turn, or later by something else."""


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
    """Watch a Session, save missed turns, and give the brief to `tell`, which says whether it arrived."""
    if (session := _session_of(project, agent, json.loads(payload))) is None:
        return
    # What it missed is judged by the reflog since its last hook.
    before = watched.read(project.git, session.session) or session
    watched.write(project.git, missed := session._replace(reflog=before.reflog), active=True)
    _catch_up_on(project, missed, "start")
    recent = watched.newest_first(project.git)
    for rank, each in enumerate(recent):
        if each.session != session.session:
            _catch_up_on(project, each, "late")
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
    watched.write(project.git, _save_family(project, session, "turn")[0], active=True)
    pack_if_due(project.git, ROOT)


def save_missed(project: Project, without: Container[str] = ()) -> list[Saved]:
    """Save the turns that no hook has saved yet, because they were killed or are still running."""
    from pointgit.hooks import launcher  # which the Python of a hook, with no `site`, may not find

    on = launcher.runtimes(project.git)
    sessions = (each for each in watched.newest_first(project.git) if each.session not in without)
    return [saved for each in sessions if each.agent in on for saved in _catch_up_on(project, each, "late")]


def _session_of(project: Project, agent: str, payload: Record) -> Watched | None:
    """Find the Session of a payload. None if the payload is another runtime's, or names no transcript."""
    if (transcript := detect.load(agent).hooked(payload, project.env)) is None:
        return None
    with _project_at(project, str(payload.get("cwd") or "")) as there:
        where = str(there.git.worktree or there.git.start), there.git.refs.head().branch
        position = reflog.position(there.git)
    before = watched.read(project.git, transcript.session)
    path, saved = os.path.abspath(transcript.path), before.saved if before else {}
    return Watched(transcript.agent, transcript.session, path, *where, saved, position)


def _catch_up_on(project: Project, session: Watched, when: _When) -> list[Saved]:
    after, drafts = _save_family(project, session, when)
    if after != session:
        watched.write(project.git, after, active=False)
    return drafts


def _save_family(project: Project, session: Watched, when: _When) -> tuple[Watched, list[Saved]]:
    """Save each transcript of a Session and its sub-agents that has changed. A failure stops no other."""
    saved_at, drafts, family = dict(session.saved), [], [session.transcript]
    with noting_failure(project, f"the sub-agents of {session.session}"):
        family[:0] = detect.subagents(session.transcript)
    for transcript in family:
        if (now := watched.fingerprint(transcript)) in ("", saved_at.get(transcript.session)):
            continue
        with (
            noting_failure(project, f"Session {transcript.session}"),
            _project_at(project, session.directory) as there,
        ):
            if when == "start" and _has_only_a_prompt(there, transcript):
                continue
            commits = partial(own_commits, there, transcript)
            relation = None if when == "turn" else partial(_head_then, there, session)
            drafts.append(catch_up(there, transcript, commits=commits, relation=relation))
            saved_at[transcript.session] = now
    return session._replace(saved=saved_at), list(filter(None, drafts))


def _has_only_a_prompt(project: Project, transcript: Transcript) -> bool:
    """Tell whether the unsaved events hold no reply or call. A prompt may precede the start hook."""
    entries = all_unsaved(looking(project, caller_for(project, transcript))).entries
    return not any(is_reply(entry.event) or "call_id" in entry.event for entry in entries)


def _head_then(project: Project, session: Watched, missed: Sequence[Entry]) -> dict[str, str | None]:
    """Return the Git `branch` and `head` of the time when missed events ended, where they differ from now.

    With today's, a push could take an abandoned experiment for work done here. A branch in doubt is None.
    """
    git, ended = project.git, seconds(missed[-1].event.get("timestamp")) or 0
    if str(git.worktree or git.start) != session.directory:
        return {"branch": session.branch, "head": None}
    later = [entry for entry in reflog.entries_since(git, session.reflog) if entry.time >= ended]
    then = {"head": later[0].old} if later else {}
    for time, branch in islice(branches_left(later), 1):
        then["branch"] = branch if time > ended else None
    return then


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
    other, env = None, {name: value for name, value in project.env.items() if name not in LOCAL_VARIABLES}
    if directory and Path(directory) != project.git.worktree:
        with suppress(PointError):
            other = Project(Path(directory), env)
    with closing(other) if other else nullcontext():
        yield other if other and other.git.common_dir == project.git.common_dir else project
