"""Captures on disk. Each worktree has its own directory of them, with at most one for each Session.

A capture is one file: a header line, then the segment. Its suffix is its stage, and only a rename changes it.

    KEY.pending         waits for a commit; the hooks start Python only while one exists
    KEY.lapsed          waited too long; the Session's next save still absorbs it
    KEY.claimed-COMMIT  matched COMMIT, and its Point may not be made yet
    KEY.receipt         replaces the capture once the Point is made
    KEY.declined        beside a capture, the commits that it must not take
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from pointgit.model.segment import Line
from pointgit.sessions.ledger import Ledger

LIFETIME_SECONDS = 3600


class Capture(NamedTuple):
    id: str
    session: str | None
    agent: str | None
    author: str | None
    preparer: str | None
    """The Session of the shell that prepared it, which differs when `--transcript` named another."""
    created: float
    tree: str
    reflog: Any
    """The position of HEAD's reflog, or None where there is none."""
    git: Mapping[str, Any]
    """The manifest's `git`. Its `head` is the base."""
    message: str | None
    message_redactions: int
    given: bool
    """Whether some of the events came from a file or stdin, so that no transcript holds them."""
    cursors: Mapping[str, Mapping[str, Any]]
    unknown: Mapping[str, int]
    passed: Sequence[str]


class Slot:
    """The files of one Session's capture in one worktree."""

    def __init__(self, git: GitRepository, directory: Path, key: str) -> None:
        self._git = git
        self._directory = directory
        self.key = key

    @property
    def path(self) -> Path | None:
        """The capture's file, at whatever stage."""
        stages = ("claimed", "pending", "lapsed")
        paths = _listing(self._directory)
        return next((p for stage in stages for p in paths if p.name.startswith(f"{self.key}.{stage}")), None)

    @property
    def is_pending(self) -> bool:
        return self._file("pending").exists()

    @property
    def claimed_commit(self) -> str | None:
        path = self.path
        return path.suffix.partition("-")[2] or None if path else None

    def read(self) -> Capture | None:
        if (path := self.path) is None:
            return None
        try:
            with path.open("rb") as file:
                capture = Capture(**json.loads(file.readline()))
                return capture._replace(created=min(capture.created, path.stat().st_mtime))
        except FileNotFoundError:
            return self.read()  # it has just moved to its next stage
        except (ValueError, TypeError) as error:
            raise PointError("damaged", f"cannot read {path}: {error}", "point doctor --fix") from None

    def lines(self) -> Iterator[Line]:
        if (path := self.path) is None:
            return
        with path.open("rb") as file:
            file.readline()
            for row in file:
                keys, redactions, data = row.removesuffix(b"\n").split(b"\t", 2)
                yield Line(data, tuple(keys.decode().split()), int(redactions))

    def write(self, capture: Capture, lines: Iterable[Line]) -> None:
        """Replace the slot's capture, at its present stage if it is claimed."""
        old = self.path
        new = old if old and self.claimed_commit else self._file("pending")
        with self._git.files.replacing(new) as file:
            file.write(json.dumps(capture._asdict()).encode() + b"\n")
            file.writelines(
                b"%s\t%d\t%s\n" % (" ".join(keys).encode(), count, data) for data, keys, count in lines
            )
        if old and old != new:
            old.unlink()

    def claim(self, commit: str) -> None:
        self._file("pending").rename(self._file(f"claimed-{commit}"))

    def lapse(self) -> None:
        self._file("pending").rename(self._file("lapsed"))

    def declined(self) -> Ledger:
        return Ledger(self._file("declined"), self._git.files)

    def receipt(self) -> dict[str, Any] | None:
        path = self._file("receipt")
        try:
            receipt: dict[str, Any] = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise PointError("damaged", f"cannot read {path}: {error}", "point doctor --fix") from None
        return receipt

    def write_receipt(self, receipt: Mapping[str, Any]) -> None:
        self._git.files.replace(self._file("receipt"), json.dumps(receipt).encode())

    def remove_receipt(self) -> None:
        self._file("receipt").unlink(missing_ok=True)

    def remove(self) -> None:
        while path := self.path:
            path.unlink()
        self._file("declined").unlink(missing_ok=True)

    def keep(self, capture: Capture, lines: Iterable[Line]) -> Path:
        """Write events out as plain JSONL, for a later `point stash`."""
        path = self._git.state_dir / "kept" / f"{capture.id}.jsonl"
        with self._git.files.replacing(path) as file:
            file.writelines(line.data + b"\n" for line in lines)
        return path

    def _file(self, stage: str) -> Path:
        return self._directory / f"{self.key}.{stage}"


def directory_of(git_dir: Path) -> Path:
    return git_dir / "point" / "captures"


def slot_for(git: GitRepository, key: str) -> Slot:
    return Slot(git, directory_of(git.git_dir), key)


def slots(git: GitRepository, git_dir: Path | None = None) -> list[Slot]:
    """The slots in use in this worktree, or in the one that owns `git_dir`."""
    directory = directory_of(git_dir or git.git_dir)
    return [Slot(git, directory, key) for key in sorted({path.stem for path in _listing(directory)})]


def is_expired(capture: Capture) -> bool:
    return time.time() - capture.created > LIFETIME_SECONDS


def _listing(directory: Path) -> list[Path]:
    """A name with a second dot is a write in progress."""
    return [path for path in directory.iterdir() if path.name.count(".") == 1] if directory.is_dir() else []
