"""Where a Session stands, and the steps that keep that true through a crash.

A save writes its intent, moves the ref, and then completes the intent. Whoever next holds the Session's
lock completes an intent whose tip a ref reaches, and drops any other.

Other Sessions' records and captures, for the commands that look after all of them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.git.files import remove_drafts
from pointgit.git.repository import LOCAL_VARIABLES, GitRepository, git_dirs
from pointgit.model import dag
from pointgit.operations.project import Project
from pointgit.operations.save.identity import Caller
from pointgit.sessions import captures
from pointgit.sessions.captures import Slot
from pointgit.sessions.ledger import Passing
from pointgit.sessions.state import Record, State, all_records, record_for
from pointgit.store.branches import HEADS

_NO_SESSION = ""
"""A name that no Session can have."""


class Saved(NamedTuple):
    """The outcome of a save."""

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
    saved: Saved
    digest: str
    """Of the input, to know the same request when it comes again."""
    keys: Sequence[str]
    cursors: Mapping[str, Mapping[str, Any]]

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "saved": self.saved._asdict()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Intent:
        return cls(**{**stored, "saved": Saved(**stored["saved"])})


class Standing:
    def __init__(self, project: Project, caller: Caller, record: Record) -> None:
        self.project = project
        self.caller = caller
        self.record = record
        self.state = record.read()
        self.passing = Passing(record.directory, project.git.files)
        self.slot = captures.slot_for(project.git, record.key)
        """Where its capture in this worktree lies, if it has one."""

    @property
    def tips(self) -> list[str]:
        """The parents of the next save."""
        if self.state.tips is not None:
            return list(self.state.tips)
        tip = self.state.branch and self.project.branches.tip(self.state.branch)
        return [tip] if tip else []

    def write(self, state: State) -> None:
        self.record.write(state)
        self.state = state

    def complete(self, intent: Intent) -> State:
        """Do what follows the ref's move, all of which can be done twice, and return the state to write."""
        saved, slot = intent.saved, self.slot
        ledger = self.record.ledger(self.state)
        self.passing.move_to(ledger)
        ledger.add(intent.keys)
        self.record.saves().add(saved.points)
        if self.state.tips:
            self.project.branches.unpin(self.record.key, self.state.tips)
        if saved.commit and slot.claimed_commit == saved.commit and (capture := slot.read()):
            slot.write_receipt({"saved": saved._asdict(), "preparer": capture.preparer, "reported": False})
            slot.remove()
        return self.after(intent)

    def recover(self) -> None:
        """Finish or drop a save that was cut short, and clear away what it left."""
        git = self.project.git
        git.refs.recover()
        remove_drafts(self.record.directory)
        if not self.state.intent:
            return
        git.objects.sweep()
        if (intent := self.landed_intent()) is None:
            self.write(self.state._replace(intent=None))
            return
        if intent.saved.ref.startswith(HEADS):
            self.project.branches.tidy(intent.saved.ref.removeprefix(HEADS))
        unreported = intent._replace(keys=(), cursors={}).to_json()
        self.write(self.complete(intent)._replace(unreported=unreported))

    def after(self, intent: Intent) -> State:
        saved = intent.saved
        follows_branch = self.state.tips is None or self.caller.session is None
        advanced = saved.branch is not None and not saved.diverged
        return self.state._replace(
            tips=None if follows_branch and advanced else [saved.point],
            budget=None,
            cursors={**self.state.cursors, **intent.cursors},
            intent=None,
            unreported=None,
        )

    def landed_intent(self) -> Intent | None:
        """The recorded intent, if its ref moved."""
        if not self.state.intent:
            return None
        intent, load = Intent.from_json(self.state.intent), self.project.load
        tip = intent.saved.point
        if dag.is_readable(load, tip) and dag.contains(
            load, self.project.branches.everything().values(), tip
        ):
            return intent
        return None


@contextmanager
def holding(project: Project, caller: Caller, record: Record | None = None) -> Iterator[Standing]:
    """Lock the Session, and finish what a crash left undone."""
    record = record or record_for(project.git, caller.session)
    with record.lock():
        standing = Standing(project, caller, record)
        standing.recover()
        yield standing


def looking(project: Project, caller: Caller) -> Standing:
    """The same standing, for a command that writes nothing. An unknown Session stands as a new one would."""
    session = _NO_SESSION if caller.doubt and caller.session is None else caller.session
    standing = Standing(project, caller, record_for(project.git, session))
    if intent := standing.landed_intent():
        standing.state = standing.after(intent)
    return standing


def all_slots(git: GitRepository) -> list[tuple[Path, Slot]]:
    """Every slot in use, with the Git directory of its worktree."""
    return [(git_dir, slot) for git_dir in git_dirs(git) for slot in captures.slots(git, git_dir)]


def slots_of(git: GitRepository, key: str) -> dict[Path, Slot]:
    """A Session's slot in each worktree."""
    return {git_dir: Slot(git, captures.directory_of(git_dir), key) for git_dir in git_dirs(git)}


def set_aside_dir(git: GitRepository) -> Path:
    """Where `point doctor --fix` puts the files that it cannot read."""
    return git.state_dir / "damaged"


def set_aside(git: GitRepository, path: Path) -> Path:
    git.files.make_directory(set_aside_dir(git))
    return path.rename(set_aside_dir(git) / f"{os.urandom(4).hex()}-{path.name}")


def drafts(git: GitRepository) -> list[Path]:
    """Files in the making. Each is written under a Session's lock, and is litter once that has been free."""
    places = [record.directory for record in all_records(git)]
    places += [*map(captures.directory_of, git_dirs(git)), captures.kept_dir(git), set_aside_dir(git)]
    return [path for place in places for path in place.glob("*.tmp")]


@contextmanager
def project_in(project: Project, git_dir: Path) -> Iterator[Project]:
    """The repository as seen from the worktree that owns `git_dir`."""
    if git_dir == project.git.git_dir:
        yield project
        return
    env = {name: value for name, value in project.env.items() if name not in LOCAL_VARIABLES}
    with closing(Project(git_dir, {**env, "GIT_DIR": str(git_dir)})) as there:
        yield there


@contextmanager
def holding_record(project: Project, record: Record) -> Iterator[Standing]:
    """`holding`, from the worktree of the Session's claimed capture, which completing its save must clear."""
    caller = Caller(None if record.is_anonymous else record.key, None, None, None)
    claims = (git_dir for git_dir, slot in slots_of(project.git, record.key).items() if slot.claimed_commit)
    with (
        project_in(project, next(claims, project.git.git_dir)) as there,
        holding(there, caller, record) as held,
    ):
        yield held
