"""A Session's record: where it stands, where its boundary is, and any save that it had begun.

What a Session's last resume printed, for its later pages. Nothing here bears on lineage.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pointgit.git.files import Files
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from pointgit.model.point import DEFAULT_BRANCH
from pointgit.sessions.ledger import Ledger, key_for

_VERSION = 1
_RECENT_SESSIONS = 100


class State(NamedTuple):
    branch: str | None = DEFAULT_BRANCH
    """None when detached."""
    tips: Sequence[str] | None = None
    """The parents of the next save. None until a resume: the branch's tip at that moment."""
    delivered: Sequence[str] = ()
    """Tips whose whole history a resume has given to this Session."""
    budget: int | None = None
    """The budget of the last resume."""
    cursors: Mapping[str, Mapping[str, Any]] = {}
    """Where to go on reading each transcript. Only a shortcut: the ledger is the boundary."""
    origin: str | None = None
    """For a fork, the directory name of the Session whose ledger it shares."""
    intent: Mapping[str, Any] | None = None
    """A save whose ref may or may not have moved."""
    unreported: Mapping[str, Any] | None = None
    """A save that was completed after a crash, and that its caller may be about to repeat."""


class Record:
    """One Session's files."""

    def __init__(self, git: GitRepository, directory: Path) -> None:
        self._git = git
        self.directory = directory
        self.key = key_for(os.path.relpath(directory, git.common_dir).replace(os.sep, "/"))
        """Names the Session in refs and among captures."""

    @property
    def is_anonymous(self) -> bool:
        return self.directory.parent.name != "sessions"

    def lock(self) -> AbstractContextManager[BinaryIO]:
        return self._git.files.lock(self.directory / "guard")

    def read(self) -> State:
        path = self.directory / "state.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored.pop("version") > _VERSION:
                raise PointError("unsupported", f"a newer Point wrote {path}", "upgrade pointgit")
            return State(**stored)
        except FileNotFoundError:
            return State()
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise PointError("damaged", f"cannot read {path}: {error}", "point doctor --fix") from None

    def write(self, state: State) -> None:
        content = json.dumps({"version": _VERSION, **state._asdict()}).encode()
        self._git.files.replace(self.directory / "state.json", content)

    def ledger(self, state: State) -> Ledger:
        owner = self.directory.with_name(state.origin) if state.origin else self.directory
        return Ledger(owner / "ledger", self._git.files)

    def saves(self) -> Ledger:
        """The ids of the Points that this Session saved."""
        return Ledger(self.directory / "saves", self._git.files)


def record_for(git: GitRepository, session: str | None) -> Record:
    """The anonymous Session's files lie in its worktree's own directory, and go when that does."""
    if session is None:
        return Record(git, git.git_dir / "point" / "anonymous")
    return Record(git, git.state_dir / "sessions" / key_for(session))


def all_records(git: GitRepository) -> Iterator[Record]:
    for pattern in ("point/sessions/*", "point/import", "point/anonymous", "worktrees/*/point/anonymous"):
        for directory in sorted(git.common_dir.glob(pattern)):
            yield Record(git, directory)


def find_origin(git: GitRepository, keys: Sequence[str]) -> Record | None:
    """The Session, among those last active, whose ledger has one of `keys`."""
    ledgers = sorted(git.state_dir.glob("sessions/*/ledger"), key=os.path.getmtime, reverse=True)
    for path in ledgers[:_RECENT_SESSIONS]:
        if any(map(Ledger(path, git.files).__contains__, keys)):
            return Record(git, path.parent)
    return None


class Reading(NamedTuple):
    revisions: Sequence[str] = ()
    """As they were typed."""
    tips: Sequence[str] | None = None
    """None if the Session has never resumed."""
    had: Sequence[str] | None = None
    """For `--new`, the tips whose history was left out."""
    budget: int | None = None
    focus: str | None = None
    outlined: Sequence[str] = ()
    """Tips whose history the Session was given trimmed. That is enough only for another trimmed resume."""


def read(record: Record) -> Reading:
    """A lost record only means that more is printed."""
    try:
        return Reading(**json.loads((record.directory / "reading.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return Reading()


def write(record: Record, files: Files, reading: Reading) -> None:
    files.replace(record.directory / "reading.json", json.dumps(reading._asdict()).encode())
