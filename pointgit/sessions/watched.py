"""Remember which Sessions the runtimes' hooks have seen, so that a later start can catch up on them.

    watched/KEY.json     one Session: its transcript, and how that looked when it was last saved
    watched/KEY.owed     its next prompt is to bring the brief; a prompt starts Python only while one exists
    watched/KEY.failure  why the last hook of a Session, or of a runtime, failed

Losing these files loses no event: the Session's next hook, or `point import`, still finds it.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pointgit.adapters.interface import Transcript
from pointgit.git.files import remove_if_older
from pointgit.git.repository import GitRepository
from pointgit.sessions.state import key_for

KEPT = 64
"""How many Sessions stay watched. It bounds the work of a start, however many the repository has had."""
_DAY = 86400
_LONGEST_TICK = 2.0
"""Of a file system's clock, in seconds."""


class Watched(NamedTuple):
    """Describe a Session as its last hook saw it."""

    agent: str
    session: str
    path: str
    directory: str
    """Where it runs."""
    branch: str | None
    """The Git branch that was checked out there."""
    saved: Mapping[str, str] = {}
    """The `fingerprint` of its transcript and of each sub-agent's, by Session, when it was last saved."""
    reflog: str | None = None
    """How far HEAD's reflog had come there."""

    @property
    def transcript(self) -> Transcript:
        return Transcript(self.agent, self.session, Path(self.path))


def fingerprint(transcript: Transcript) -> str:
    """Return a text that changes whenever the transcript does, and is empty if there is none."""
    return stamp(*_files_of(transcript))


def stamp(*paths: Path) -> str:
    """Return the size and time of each of these that exists."""
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in _stats(paths))


def shows_every_change(transcript: Transcript) -> bool:
    """Tell whether a transcript's present `fingerprint` is sure to differ after any later change.

    A second write within one tick of the clock may not show, and a JSON document may only name other files.
    """
    ages = (time.time() - stat.st_mtime for stat in _stats(_files_of(transcript)))
    return transcript.path.suffix in (".jsonl", ".db") and all(age > _LONGEST_TICK for age in ages)


def read(git: GitRepository, session: str) -> Watched | None:
    return _read(_file(git, session, "json"))


def write(git: GitRepository, watched: Watched, *, active: bool) -> None:
    """Store a Session. Only an `active` one moves to the front of `newest_first`."""
    path = _file(git, watched.session, "json")
    before = None if active or not path.exists() else path.stat()
    git.files.replace(path, json.dumps(watched._asdict()).encode())
    if before:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def forget(git: GitRepository, session: str) -> None:
    _file(git, session, "json").unlink(missing_ok=True)


def newest_first(git: GitRepository) -> list[Watched]:
    """List the watched Sessions, and clear away what killed hooks and old failures have left."""
    found = []
    for path in _directory(git).glob("*"):
        if path.suffix != ".json":
            remove_if_older(path, 30 * _DAY if path.suffix == ".failure" else _DAY)
        elif watched := _read(path):
            with suppress(FileNotFoundError):  # another start has just forgotten it
                found.append((path.stat().st_mtime_ns, watched))
    return [watched for _, watched in sorted(found, key=lambda pair: -pair[0])]


def owe_brief(git: GitRepository, session: str) -> None:
    git.files.replace(_file(git, session, "owed"), b"")


def take_owed_brief(git: GitRepository, session: str) -> bool:
    """Tell whether a Session still lacks its brief, and forget that it does."""
    owed = (path := _file(git, session, "owed")).exists()
    path.unlink(missing_ok=True)
    return owed


def note_failure(git: GitRepository, name: str, cause: str | None) -> None:
    """Record why the hook of a Session or a runtime failed, or with None that it has worked since."""
    if cause is None:
        _file(git, name, "failure").unlink(missing_ok=True)
    else:
        git.files.replace(_file(git, name, "failure"), cause.encode("utf-8", "backslashreplace"))


def failures(git: GitRepository) -> list[str]:
    found = []
    for path in sorted(_directory(git).glob("*.failure")):
        with suppress(FileNotFoundError):
            found.append(path.read_text("utf-8", "replace"))
    return found


def _files_of(transcript: Transcript) -> tuple[Path, Path]:
    return transcript.path, Path(f"{transcript.path}-wal")  # SQLite writes to the second


def _stats(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            yield path.stat()


def _read(path: Path) -> Watched | None:
    """Read one Session. A damaged file counts as none, and its Session's next hook replaces it."""
    try:
        return Watched(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _file(git: GitRepository, name: str, suffix: str) -> Path:
    return _directory(git) / f"{key_for(name)}.{suffix}"


def _directory(git: GitRepository) -> Path:
    return git.state_dir / "watched"
