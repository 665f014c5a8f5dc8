"""Answer the runtimes' hooks: save each turn as a draft, catch up at a start, and brief a new Session.

Find the commits that a Session's own calls made, from its transcript and the reflogs.

Nothing runs at the commit itself, so this works where Git's hooks are off. A commit counts if Git logged it
as a new commit and no replay, and one of these holds:

1. The call printed its id.
2. A quiet `git commit` succeeded, names its title, and ran when it was made.
3. A quiet `git commit` takes its message from elsewhere, and ran when it was made.

Where more commits fit quiet calls than there are such calls, one may be a person's, and none counts.
"""

import json
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Entry, Record, Transcript
from pointgit.git import reflog
from pointgit.git.files import attempts
from pointgit.git.objects.packer import pack_if_due
from pointgit.git.repository import LOCAL_VARIABLES, GitRepository, git_dirs
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.events import Event, is_reply, is_request
from pointgit.model.links.edits import commands_of
from pointgit.model.links.shell import CommitCall, commit_calls
from pointgit.model.segment import seconds
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import (
    branches_left,
    caller_for,
    catch_up,
    newest_point,
    note_brief,
    published_tips,
)
from pointgit.operations.save.new_events import unsaved_entries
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
    """Watch a Session, catch up on all that are watched, and `tell` it the brief: true if that arrived."""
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
    """Save what the hooks have yet to, for a command that must know: a killed turn, or one in progress."""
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
    looks, drafts, family = dict(session.saved), [], [session.transcript]
    with noting_failure(project, f"the sub-agents of {session.session}"):
        family[:0] = detect.subagents(session.transcript)
    for transcript in family:
        if (now := watched.fingerprint(transcript)) in ("", looks.get(transcript.session)):
            continue
        with (
            noting_failure(project, f"Session {transcript.session}"),
            _project_at(project, session.directory) as there,
        ):
            entries = _unsaved(there, transcript)
            # Some runtimes write the first prompt before they start a Session. It belongs with its answer.
            if when == "start" and not any(is_reply(e.event) or "call_id" in e.event for e in entries):
                continue
            relation = _head_then(there, session, entries) if entries and when != "turn" else {}
            commits = own_commits(there, transcript, entries)
            drafts.append(catch_up(there, transcript, commits=commits, relation=relation))
            looks[transcript.session] = now
    return session._replace(saved=looks), list(filter(None, drafts))


def _unsaved(project: Project, transcript: Transcript) -> list[Entry]:
    """Read a transcript's unsaved entries. Refuse one of which nothing at all is understood."""
    unsaved = unsaved_entries(looking(project, caller_for(project, transcript)))
    read_all = not unsaved.bookmark.cursor
    entries = list(unsaved.entries)
    if not entries and unsaved.bookmark.unknown and (read_all or unsaved.bookmark.restarted):
        raise PointError("input", f"cannot read the records in {transcript.path}", "upgrade pointgit")
    return entries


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


_NEW_COMMIT = re.compile(r"commit(?: \((?:initial|amend|merge)\))?: (?!Revert \")(.*)")
_MESSAGE_ELSEWHERE = (
    r"--no-edit|--file|--fixup|--reuse-message|\s-\w*F|commit\b.*\s-C"
    r"""|(?:-\w*m|--message=?)\s*\\?"?[$`](?!\(cat <<)"""
)
_MADE_NONE = r"nothing to commit|no changes added to commit|nothing added to commit|Changes to be committed"
_SHOWS_REVERT = r'[0-9a-f]{7}\] Revert "'
_ONLY_MENTIONS = (
    r"""(?:^|[\n;&|(])\s*(?:echo|printf|grep|rg)\s(?:'[^']*'|"[^"]*"|[^\n;&|'"])*|\scommit\s+--dry-run"""
)
_POINTS_IN_A_TURN = 10
_CLOCK_TICK = 0.01


class _Made(NamedTuple):
    """Describe a commit as a reflog does."""

    id: str
    title: str
    time: int


def own_commits(project: Project, transcript: Transcript, unsaved: Sequence[Entry]) -> list[tuple[str, str]]:
    """Pair each commit of the turns with `unsaved` entries with the key of its call's result."""
    keys, events = [entry.key for entry in unsaved], [entry.event for entry in unsaved]
    if events and not is_request(events[0]):
        earlier = _saved_part_of_turn(project, transcript)
        keys, events = [*(str(event.get("id")) for event in earlier), *keys], [*earlier, *events]
    if not (calls := commit_calls(events)):
        return []
    git = project.git
    made = sorted(_new_commits(git), key=lambda commit: commit.time)
    found = {c.id: call for call in reversed(calls) for c in made if call.ids and call.made(*c, c.time)}
    quiet = _maybe_quiet(calls, events)
    for titled in (True, False):
        left = [commit for commit in made if commit.id not in found]
        found |= _pair(git, [call for call in quiet if titled or call not in found.values()], left, titled)
    ordered = sorted((commit.id for commit in made if commit.id in found), key=lambda id: found[id].result)
    return [(keys[found[id].result - 1], id) for id in dict.fromkeys(ordered) if id in git.objects]


def _maybe_quiet(calls: Sequence[CommitCall], events: Sequence[Event]) -> list[CommitCall]:
    """Select the successful calls that may have committed quietly, each with its command as `text`."""
    found = []
    for call in calls:
        result = events[call.result - 1]
        command = "\n".join(commands_of(result) or commands_of(events[call.call - 1]))
        commits = re.findall(r"\bgit\b[^\n;&|]*?\scommit\b", re.sub(_ONLY_MENTIONS, "", command))
        output = str(result.get("content"))
        has_more = len(commits) > len(call.ids) + len(re.findall(_SHOWS_REVERT, output))
        if has_more and not result.get("is_error") and not re.search(_MADE_NONE, output):
            found.append(call._replace(text=command))
    return found


def _pair(
    git: GitRepository, calls: Sequence[CommitCall], made: Sequence[_Made], titled: bool
) -> dict[str, CommitCall]:
    """Pair quiet calls and commits in order: by their titles, or else by time alone."""

    def fits(call: CommitCall, commit: _Made, exactly: bool) -> bool:
        if not (call.start and call.end and int(call.start) <= commit.time <= call.end):
            return False
        if not (_names(call.text, commit.title) if titled else re.search(_MESSAGE_ELSEWHERE, call.text)):
            return False
        written = _written_at(git, commit.id) if exactly else None
        return written is None or call.start - _CLOCK_TICK <= written <= call.end + _CLOCK_TICK

    groups: dict[str, list[_Made]] = {}
    for commit in made:
        if any(fits(call, commit, False) for call in calls):
            groups.setdefault(commit.title if titled else "", []).append(commit)
    found: dict[str, CommitCall] = {}
    for group in groups.values():
        exactly = not titled or len(group) > 1
        commits = [commit for commit in group if any(fits(call, commit, exactly) for call in calls)]
        makers = [call for call in calls if any(fits(call, commit, exactly) for commit in commits)]
        for commit in commits if len(commits) <= len(makers) else ():
            if maker := next((call for call in makers if fits(call, commit, exactly)), None):
                found[commit.id] = maker
                makers.remove(maker)
    return found


def _written_at(git: GitRepository, id: str) -> float | None:
    """Return when a loose object was written, which is more exact than the reflog's whole seconds."""
    try:
        return (git.objects.path / id[:2] / id[2:]).stat().st_mtime
    except FileNotFoundError:
        return None


def _names(command: str, title: str) -> bool:
    """Tell whether a whole quoted text, line or word of the command is this title, however it is escaped."""
    words = r"\W*".join(map(re.escape, re.findall(r"\w+", title) or [title]))
    opening, closing = r"""(?:["'\n]|\\n|-\w*m\s*|--message[=\s]\s*)""", r"""(?:["'\n;&|>]|\\n|\s-|\s\d>|$)"""
    return bool(title) and bool(re.search(rf"{opening}[^\w\n]*{words}[^\w\n]*?{closing}", command))


def _saved_part_of_turn(project: Project, transcript: Transcript) -> list[Event]:
    """Return the events of a turn that a save has cut in two, as far as they are in Points already."""
    events: list[Event] = []
    newest = newest_point(project, transcript.session)
    for point in islice(dag.readable_history(project.load, [newest.id] if newest else []), _POINTS_IN_A_TURN):
        if newest and point.manifest["source"].get("session") == newest.manifest["source"].get("session"):
            events[:0] = point.events
            if starts := [at for at, event in enumerate(events) if is_request(event)]:
                return events[starts[-1] :]
    return events


def _new_commits(git: GitRepository) -> Iterator[_Made]:
    """List the latest commits of every worktree that are no replay. With no reflog, that is HEAD at most."""
    if reflog.position(git) is None and (head := git.refs.head().commit):
        commit = git.objects.commit(head)
        if logged := _NEW_COMMIT.match(f"commit: {commit.message}"):
            yield _Made(head, logged[1], commit.author.time)
    for git_dir in git_dirs(git):
        rebasing = False
        for entry in reflog.latest(git_dir):
            if step := re.match(r"(?:rebase|pull)[^:]* \((start|finish|abort)\)", entry.message):
                rebasing = step[1] == "start"
            elif entry.message.startswith("checkout: "):
                rebasing = False  # after `git rebase --quit`
            elif not rebasing and (logged := _NEW_COMMIT.match(entry.message)):
                yield _Made(entry.new, logged[1], entry.time)
