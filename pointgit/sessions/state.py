"""Keep a Session's record on disk: where it stands, which events it has saved, and any save that it began.

A Session's ledger holds the key of each event that is behind its boundary. That, and not a position
in the transcript, is what stores each event once through rewrites, forks and crashes.
"""

import hashlib
import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pointgit.adapters.interface import Entry
from pointgit.git.files import Files
from pointgit.git.repository import GitRepository
from pointgit.model.dag import DEFAULT_BRANCH
from pointgit.model.errors import PointError

# Searching the file's bytes is quicker than building a set, up to about this many questions.
_FEW_QUESTIONS = 200
_IN_MEMORY = 20_000
_VERSION = 1
_RECENT_SESSIONS = 100
_ANONYMOUS = "anonymous"


class Ledger:
    """Keep a set of keys in a file that only grows."""

    def __init__(self, path: Path, files: Files) -> None:
        self.path = path
        self._files = files
        self._questions = 0

    def __contains__(self, key: object) -> bool:
        """Look a key up in the file as it was at the first question."""
        self._questions += 1
        if self._questions > _FEW_QUESTIONS:
            return key in self._keys
        return f"\n{key}\n".encode() in self._content

    def __iter__(self) -> Iterator[str]:
        """List the keys. A torn write may show as a part of a key."""
        return iter(self._content.decode(errors="replace").split())

    def add(self, keys: Iterable[str]) -> None:
        """Add keys durably. Adding a key twice is harmless."""
        if text := "\n".join(keys):
            with self._files.open(self.path) as file:
                file.write(f"\n{text}\n".encode())  # the first line end closes any torn write
                file.flush()
                os.fsync(file.fileno())

    @cached_property
    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    @cached_property
    def _keys(self) -> set[str]:
        return set(self)


def key_for(name: str) -> str:
    """Return a short, fixed-length stand-in for any name, safe in a ledger, a file name and a ref."""
    return hashlib.sha256(name.encode("utf-8", "backslashreplace")).hexdigest()[:20]


def fork_marks(entries: Iterable[Entry]) -> list[str]:
    """Return the ledger keys by which a fork knows these messages. They hide no event from a save."""
    said = (entry for entry in entries if entry.event["type"] == "message" and entry.line is None)
    return [key_for(f"{entry.key} {entry.event.get('content')!s:.200}") for entry in said]


class AnyOf:
    """Hold whatever one of several sets of keys holds."""

    def __init__(self, *sets: Container[str]) -> None:
        self._sets = sets

    def __contains__(self, key: object) -> bool:
        return any(key in each for each in self._sets)


class StagedKeys:
    """Hold the keys of a long save until it lands. A short save's fit in its intent."""

    def __init__(self, directory: Path, files: Files) -> None:
        self._file = Ledger(directory / "passing", files)

    def replace(self, keys: Iterable[str]) -> list[str]:
        """Stage `keys` in place of any earlier save's, and return the last few, which are not in the file."""
        self._file.path.unlink(missing_ok=True)
        rest = iter(keys)
        while len(batch := list(islice(rest, _IN_MEMORY + 1))) > _IN_MEMORY:
            self._file.add(batch)
        return batch

    def move_to(self, ledger: Ledger) -> None:
        """Empty the file into the Session's ledger, once the save has landed."""
        if self._file.path.exists():
            with self._file.path.open() as file:
                while rows := file.readlines(2**22):
                    ledger.add("".join(rows).split())
            self._file.path.unlink()


class State(NamedTuple):
    """Say where a Session stands."""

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
    drafts: Sequence[str] = ()
    """The tips of its drafts since the last resume or explicit save."""
    brief: Sequence[str] = ()
    """The parents of its first draft: the published tips that its start brief was drawn from."""

    @property
    def points(self) -> list[str]:
        """List the Points that the next save or draft may build on."""
        return [*(self.tips or ()), *self.drafts, *self.brief]


class Record:
    """Read and write one Session's files."""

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
        # 0.1.0 refuses keys that it does not know, so they are written only when they say something.
        stored = {
            key: value for key, value in state._asdict().items() if value or key not in ("drafts", "brief")
        }
        content = json.dumps({"version": _VERSION, **stored}).encode()
        self._git.files.replace(self.directory / "state.json", content)

    def ledger(self, state: State) -> Ledger:
        """Return the ledger that its saves add to. Forks share one, and so do the anonymous Sessions."""
        owner = self.directory.with_name(state.origin) if state.origin else self.directory
        if self.directory.name == _ANONYMOUS:
            owner = self._git.state_dir / _ANONYMOUS
        return Ledger(owner / "ledger", self._git.files)

    def own_ledger(self) -> Ledger:
        return Ledger(self.directory / "ledger", self._git.files)

    def saved_as(self) -> str | None:
        """Return the name under which a runtime's Session was last saved, if that is not the runtime's."""
        try:
            return os.fsdecode((self.directory / "saved-as").read_bytes())
        except FileNotFoundError:
            return None

    def set_saved_as(self, name: str | None) -> None:
        if name is None:
            (self.directory / "saved-as").unlink(missing_ok=True)
        else:
            self._git.files.replace(self.directory / "saved-as", os.fsencode(name))

    def saves(self) -> Ledger:
        """Return the ids of the Points that this Session saved."""
        return Ledger(self.directory / "saves", self._git.files)


def record_for(git: GitRepository, session: str | None, git_dir: Path | None = None) -> Record:
    """Return a Session's record. The anonymous one lies in its worktree's `git_dir`, and goes with that."""
    if session is None:
        return Record(git, (git_dir or git.git_dir) / "point" / _ANONYMOUS)
    return Record(git, git.state_dir / "sessions" / key_for(session))


def saving_name(git: GitRepository, session: str) -> str:
    """Name the Session that saves a runtime's: that one itself, or the one that POINT_SESSION made of it."""
    return record_for(git, session).saved_as() or session


def all_records(git: GitRepository) -> Iterator[Record]:
    for pattern in ("point/sessions/*", "point/import", "point/anonymous", "worktrees/*/point/anonymous"):
        for directory in sorted(git.common_dir.glob(pattern)):
            yield Record(git, directory)


def find_origin(git: GitRepository, keys: Sequence[str], since: int | None) -> Record | None:
    """Find the Session whose ledger has one of `keys`, the marks of events that happened at `since`.

    It saved them after that time. A runtime may give a fork's copies new times, so the latest are tried too.
    """
    top, ledgers = git.state_dir / "sessions", []
    for name in os.listdir(top) if keys and top.is_dir() else ():
        with suppress(FileNotFoundError, NotADirectoryError):
            ledgers.append((os.stat(f"{top}/{name}/ledger").st_mtime, name))
    for rank, (modified, name) in enumerate(sorted(ledgers, reverse=True)):
        if rank >= _RECENT_SESSIONS and since and modified < since:
            break
        with open(f"{top}/{name}/ledger", "rb", buffering=0) as file:
            content = file.readall()
        if any(key.encode() in content for key in keys):
            return Record(git, top / name)
    return None


class Reading(NamedTuple):
    """Record what a Session's last resume printed, for its later pages. It has no bearing on lineage."""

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
    """Read what the last resume printed. A lost record only means that more is printed."""
    try:
        return Reading(**json.loads((record.directory / "reading.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return Reading()


def write(record: Record, files: Files, reading: Reading) -> None:
    files.replace(record.directory / "reading.json", json.dumps(reading._asdict()).encode())
