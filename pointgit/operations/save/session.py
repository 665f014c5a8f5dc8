"""Find the Session that a command belongs to, and open it: lock it, and tell where it stands.

A save survives a crash in three steps: it writes its intent, moves the ref, and completes the intent.
Whoever next holds the Session's lock completes an intent whose tip a ref reaches, and drops any other.
"""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.given import Given
from pointgit.adapters.interface import POINT_JSONL, Transcript
from pointgit.git.files import remove_temporary_files
from pointgit.git.repository import LOCAL_VARIABLES, git_dirs
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.operations.save.forks import as_fork
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot, slots_of
from pointgit.sessions.state import (
    AnyOf,
    Record,
    StagedKeys,
    State,
    key_for,
    record_for,
)
from pointgit.store.branches import HEADS, pin_ref

_NO_SESSION = ""
"""A name that no Session can have."""


PathLike = str | os.PathLike[str]


class Identity(NamedTuple):
    """Hold what the caller said about itself. The environment supplies the rest."""

    session: str | None = None
    agent: str | None = None
    author: str | None = None
    """`Name <address>`, in place of the Git identity."""


class Caller(NamedTuple):
    session: str | None
    """None for the worktree's anonymous Session, and with a `doubt` for an unknown one."""
    agent: str | None
    author: str | None
    transcript: Transcript | None
    doubt: PointError | None = None
    """Why there is no transcript, although a runtime is running the command."""


_NOBODY = Caller(None, None, None, None)


class Saved(NamedTuple):
    """Report a save."""

    point: str
    type: str
    title: str
    parents: Sequence[str]
    branch: str | None
    """The branch that the Point was meant for. None when detached."""
    diverged: bool
    ref: str
    """The ref that keeps the Point."""
    commit: str | None
    events: int
    redactions: int
    published: bool
    points: Sequence[str]
    """Oldest first. More than one when a long segment was cut into a chain."""
    unknown: Mapping[str, int]
    """Types of transcript record that the adapter did not know and left out, with counts."""


class Intent(NamedTuple):
    """Record a save whose ref is about to move."""

    saved: Saved
    digest: str
    """Of the input, to know the same request when it comes again."""
    keys: Sequence[str]
    cursors: Mapping[str, Mapping[str, Any]]
    draft: bool = False

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "saved": self.saved._asdict()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Intent":
        return cls(**{**stored, "saved": Saved(**stored["saved"])})


class OpenSession:
    """Hold a Session's state during one command. Only the holder of its lock may write."""

    def __init__(self, project: Project, caller: Caller, record: Record) -> None:
        self.project = project
        self.caller = caller
        self.record = record
        self.state = record.read()
        self.slot = captures.slot_for(project.git, record.key)
        """Where its capture in this worktree lies, if it has one."""
        self._staged = StagedKeys(record.directory, project.git.files)

    @property
    def tips(self) -> list[str]:
        """Return the parents of the next explicit save."""
        follows = self.state.tips is None and self.state.branch
        return self.tips_after(self.project.branches.tip(follows) if follows else None)

    def tips_after(self, branch_tip: str | None) -> list[str]:
        """Return the parents of the next explicit save, if the Session's branch is at `branch_tip`."""
        if self.state.tips is not None:
            return list(self.state.tips)
        drafts = self._kept(self.state.drafts)
        if branch_tip is None or dag.contains(self.project.load, drafts, branch_tip):
            return drafts
        # A draft that the Session's ref keeps is on no branch, which spares a walk down the branch.
        if all(map(self._is_pinned, drafts)):
            return [branch_tip, *drafts]
        return dag.independent(self.project.load, [branch_tip, *drafts])

    @property
    def drafts(self) -> list[str]:
        """Return the tips of its drafts since the last resume or explicit save, unless they were accepted."""
        return list(filter(self._is_pinned, self.state.drafts))

    @property
    def draft_parents(self) -> list[str]:
        """Return the parents of the next draft: its previous Point, or what it resumed or was briefed on."""
        state = self.state
        if state.tips is not None:
            return list(state.tips)
        return self._kept(state.drafts) or self.newest or self._kept(state.brief)

    @property
    def newest(self) -> list[str]:
        """Return the Session's last Point, unless it has none or that has been deleted."""
        return self._kept(list(self.record.saves())[-1:])

    def boundary(self) -> Container[str]:
        """Return the keys of the events that are behind the boundary: saved already, or discarded."""
        ledger, own = self.record.ledger(self.state), self.record.own_ledger()
        return ledger if ledger.path == own.path or not own.path.exists() else AnyOf(ledger, own)

    def other_slots(self) -> list[Slot]:
        """List the Session's captures in other worktrees."""
        git = self.project.git
        others = (git_dir for git_dir in git_dirs(git) if git_dir != git.git_dir)
        slots = (
            Slot(git, captures.directory_of(each), record_for(git, self.caller.session, each).key)
            for each in others
        )
        return [slot for slot in slots if slot.path]

    def write(self, state: State) -> None:
        self.record.write(state)
        self.state = state

    def stage_keys(self, keys: Iterable[str]) -> list[str]:
        """Set aside the keys that a save will put behind the boundary. Those returned go in its intent."""
        return self._staged.replace(keys)

    def complete(self, intent: Intent) -> State:
        """Mark a save's events as saved once its ref has moved, and return the new state. Safe to repeat."""
        saved, slot, ledger = intent.saved, self.slot, self.record.ledger(self.state)
        self._staged.move_to(ledger)
        ledger.add(intent.keys)
        self.record.saves().add(saved.points)
        if below := [*(self.state.tips or ()), *self.state.drafts]:
            self.project.branches.unpin(self.record.key, below)
        if saved.commit and slot.claimed_commit == saved.commit and (capture := slot.read()):
            slot.write_receipt({"saved": saved._asdict(), "preparer": capture.preparer, "reported": False})
            slot.remove()
        return self.after(intent)

    def recover(self) -> None:
        """Finish or drop a save that was cut short, and clear away what it left."""
        git = self.project.git
        git.refs.recover()
        remove_temporary_files(self.record.directory)
        if not self.state.intent:
            return
        git.objects.sweep()
        if (intent := self.landed_intent()) is None:
            self.write(self.state._replace(intent=None))
            return
        if intent.saved.ref.startswith(HEADS):
            self.project.branches.tidy(intent.saved.ref.removeprefix(HEADS))
        state = self.complete(intent)
        unreported = intent._replace(keys=(), cursors={}).to_json()
        self.write(state if intent.draft else state._replace(unreported=unreported))

    def after(self, intent: Intent) -> State:
        """Return the state that follows a save."""
        saved, resumed = intent.saved, self.state.tips is not None
        state = self.state._replace(
            budget=None, brief=(), cursors={**self.state.cursors, **intent.cursors}, intent=None
        )
        if intent.draft:
            return state._replace(tips=[saved.point] if resumed else None, drafts=[saved.point])
        advanced = saved.branch is not None and not saved.diverged
        follows_branch = advanced and (not resumed or self.caller.session is None)
        return state._replace(tips=None if follows_branch else [saved.point], drafts=(), unreported=None)

    def landed_intent(self) -> Intent | None:
        """Return the recorded intent, if its ref moved."""
        if not self.state.intent:
            return None
        intent, load = Intent.from_json(self.state.intent), self.project.load
        tip, refs = intent.saved.point, self.project.branches.everything().values()
        return intent if dag.is_readable(load, tip) and dag.contains(load, refs, tip) else None

    def _is_pinned(self, id: str) -> bool:
        return self.project.git.refs.get(pin_ref(self.record.key, id)) == id

    def _kept(self, ids: Sequence[str]) -> list[str]:
        """Leave out Points that the user has deleted since, which a child would bring back."""
        if all(map(self._is_pinned, ids)):
            return list(ids)
        branches = self.project.branches
        kept = dag.contained(
            self.project.load, [*branches.local().values(), *branches.tracking().values()], ids
        )
        return [id for id in ids if id in kept or self._is_pinned(id)]


def identify(
    project: Project, identity: Identity, transcript: PathLike | None = None, *, reading: bool = False
) -> Caller:
    """Return the Session that was named, else POINT_SESSION, else the runtime's, else the anonymous one.

    With `reading`, the running runtime's transcript is wanted even if the Session is known.
    """
    env = project.env
    session = identity.session or env.get("POINT_SESSION") or None
    agent = identity.agent or env.get("POINT_AGENT") or None
    if transcript is not None:
        source = _named(project, project.git.start / transcript)
    elif identity.session or (session and not reading):
        # A program that names its Sessions is not the runtime that happened to start it.
        source = None
    else:
        try:
            source = detect.running(env, project.git.start, settle=reading)
        except PointError as error:
            if error.kind == "session" and session:
                return Caller(session, agent, identity.author, None, doubt=error)
            hint = f"{error.hint}\nor give this Session a name in POINT_SESSION, and its events as JSONL"
            raise PointError(error.kind, error.message, hint) from None
    if source and source.is_native:
        return Caller(session or source.session, agent or source.agent, identity.author, source)
    if source and not session:
        return identify(project, identity)._replace(transcript=source)
    return Caller(session, agent, identity.author, source)


def identify_if_possible(
    project: Project, identity: Identity, transcript: PathLike | None = None, *, reading: bool = False
) -> Caller:
    """Identify the caller. If its runtime's Session is in doubt, return no Session and that doubt."""
    try:
        return identify(project, identity, transcript, reading=reading)
    except PointError as error:
        if error.kind != "session":
            raise
        return Caller(None, None, identity.author, None, doubt=error)


def identify_source(
    project: Project, identity: Identity, events: Given | None, transcript: PathLike | None
) -> Caller:
    """Identify the caller of a save, with its transcript unless it gives its events."""
    if events is not None and transcript is not None:
        raise PointError("usage", "both a segment and a transcript were given", "give one of them")
    return identify(project, identity, transcript, reading=events is None)


def caller_of(capture: Capture) -> Caller:
    return Caller(capture.session, capture.agent, capture.author, None)


def shell_sessions(project: Project, caller: Caller) -> list[str]:
    """List the names that a Git hook may see for the caller: POINT_SESSION, and the runtime's."""
    found = [project.env.get("POINT_SESSION")]
    if not (caller.transcript and caller.transcript.session == caller.session):
        with suppress(PointError):  # the hook will be in the same doubt
            running = detect.running(project.env, project.git.start)
            found.append(running.session if running else None)
    return list(filter(None, found))


def _named(project: Project, path: Path) -> Transcript:
    if not path.is_file():
        raise PointError(
            "input", f"the transcript {path} is not a file", "check the path; for a stream: point stash -"
        )
    if native := detect.named(path, project.env, project.git.start):
        return native
    # The name is the same from every worktree, and inside the main one it survives a move of the repository.
    common = project.git.common_dir
    path, top = path.resolve(), common.parent if common.name == ".git" else common
    name = path.relative_to(top) if path.is_relative_to(top) else path
    return Transcript(POINT_JSONL, name.as_posix(), path)


@contextmanager
def holding(
    project: Project, caller: Caller, record: Record | None = None, saved: Container[str] | None = None
) -> Iterator[OpenSession]:
    """Lock the Session, finish what a crash left undone, and give it the boundary of its transcript.

    `saved` is all that any Session's ledger holds, which spares the search for a fork's origin.
    """
    record = record or record_for(project.git, caller.session)
    with record.lock():
        session = OpenSession(project, caller, record)
        session.recover()
        if caller.transcript and caller.transcript.is_native:
            _take_over(session, caller.transcript)
            _follow_origin(session, caller.transcript, saved)
        yield session


def looking(project: Project, caller: Caller) -> OpenSession:
    """Open the Session for a command that writes nothing. An unknown Session stands as a new one would."""
    name = _NO_SESSION if caller.doubt and caller.session is None else caller.session
    session = OpenSession(project, caller, record_for(project.git, name))
    if intent := session.landed_intent():
        session.state = session.after(intent)
    return session


def cursor_name(transcript: Transcript) -> str:
    return key_for(f"{transcript.agent} {transcript.session}")


def commit_key(commit: str) -> str:
    """Return the ledger key that says that the Session has made this code commit's Point."""
    return key_for(f"commit {commit}")


def imported_by_first_release(project: Project) -> Container[str]:
    """Return the keys of the events that 0.1.0 imported, which it kept in a ledger of its own."""
    record = Record(project.git, project.git.state_dir / "import")
    if not record.directory.exists():
        return ()
    landed = OpenSession(project, _NOBODY, record).landed_intent()
    return AnyOf(record.own_ledger(), set(landed.keys if landed else ()))


def _take_over(session: OpenSession, transcript: Transcript) -> None:
    """Hand a transcript's boundary and drafts between the runtime's Session and one that has another name.

    POINT_SESSION may rename a Session for the Skill, while hooks and `import` know only the runtime's name.
    """
    project, name = session.project, session.caller.session
    native = record_for(project.git, transcript.session)
    last = native.saved_as() or transcript.session
    if last == name:
        return
    giver = last if name == transcript.session else transcript.session
    with holding(project, _NOBODY._replace(session=giver)) as other:
        session.record.ledger(session.state).add(other.record.ledger(other.state))
        state = session.state
        if drafts := [tip for tip in other.drafts if tip not in state.drafts]:
            project.branches.pin(session.record.key, drafts, [])
            tips = None if state.tips is None else dag.independent(project.load, [*state.tips, *drafts])
            state = state._replace(tips=tips, drafts=dag.independent(project.load, [*state.drafts, *drafts]))
        session.write(state._replace(brief=state.brief or other.state.brief))
        project.branches.unpin(other.record.key, other.drafts)
        native.set_saved_as(None if name == transcript.session else name)


def _follow_origin(session: OpenSession, transcript: Transcript, saved: Container[str] | None) -> None:
    """Move a fork that has saved nothing yet to where its origin stood."""
    if transcript.session != session.caller.session or session.record.ledger(session.state).path.exists():
        return
    if not any((session.project.git.state_dir / "sessions").glob("*/ledger")):
        return  # no Session has saved here, which spares a second read of the transcript
    if state := as_fork(session.project, session.state, transcript, saved):
        branches = session.project.branches
        branches.pin(session.record.key, state.tips or state.drafts, branches.local().values())
        session.write(state)


@contextmanager
def project_in(project: Project, git_dir: Path) -> Iterator[Project]:
    """Open the repository as seen from the worktree that owns `git_dir`."""
    if git_dir == project.git.git_dir:
        yield project
        return
    env = {name: value for name, value in project.env.items() if name not in LOCAL_VARIABLES}
    with closing(Project(git_dir, {**env, "GIT_DIR": str(git_dir)})) as there:
        yield there


@contextmanager
def holding_record(project: Project, record: Record) -> Iterator[OpenSession]:
    """Lock a Session from the worktree of its claimed capture, which completing its save must clear."""
    caller = Caller(None if record.is_anonymous else record.key, None, None, None)
    claims = (git_dir for git_dir, slot in slots_of(project.git, record.key).items() if slot.claimed_commit)
    with (
        project_in(project, next(claims, project.git.git_dir)) as there,
        holding(there, caller, record) as held,
    ):
        yield held
