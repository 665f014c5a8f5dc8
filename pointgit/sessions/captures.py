"""Captures on disk. Each worktree has its own directory of them, with at most one for each Session.

A capture is one file: the offset of its last line, the segment, and last a JSON line about it.
Its suffix is its stage, and only a rename changes that.

    KEY.pending         waits for a commit; the hooks start Python only while one exists
    KEY.lapsed          waited too long; the Session's next save still absorbs it
    KEY.claimed-COMMIT  matched COMMIT, and its Point may not be made yet
    KEY.receipt         replaces the capture once the Point is made
    KEY.declined        beside a capture, the commits that it must not take
    launch              starts the Python that prepared the last capture
    note                what prepare-commit-msg tells post-commit
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.git.files import remove_drafts, remove_if_older, sync_directory
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from pointgit.model.segment import Line
from pointgit.sessions.ledger import Ledger

LIFETIME_SECONDS = 3600
_GIVEN = "given-"


class Capture(NamedTuple):
    id: str
    session: str | None
    agent: str | None
    author: str | None
    preparer: str | None
    """The Session of the shell that prepared it, which differs when `--transcript` named another."""
    shells: Sequence[str]
    """Other names under which the hook may know its Session: POINT_SESSION, and the runtime's."""
    transcript: str | None
    """The path that `--transcript` named."""
    replaying: bool
    """Whether a rebase, cherry-pick or revert was under way."""
    created: float
    tree: str
    reflog: str | None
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

    @property
    def linked_commit(self) -> str | None:
        """The commit that this slot's capture has taken, whether or not its Point is made yet."""
        receipt = self.receipt()
        return self.claimed_commit or (receipt["saved"]["commit"] if receipt else None)

    def read(self) -> Capture | None:
        if (path := self.path) is None:
            return None
        try:
            with path.open("rb") as file:
                file.seek(int(file.readline()))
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
            for row in takewhile(lambda row: not row.startswith(b"{"), file):
                keys, redactions, data = row.removesuffix(b"\n").split(b"\t", 2)
                yield Line(data, tuple(keys.decode().split()), int(redactions))

    def write(self, lines: Iterable[Line], describe: Callable[[], Capture]) -> None:
        """Replace the capture, keeping any claim. `describe` is called once `lines` is exhausted."""
        self._remove_drafts()
        old = self.path
        new = old if old and self.claimed_commit else self._file("pending")
        with self._git.files.replacing(new) as file:
            file.write(b"%20d\n" % 0)
            for data, keys, redactions in lines:
                file.write(b"%s\t%d\t%s\n" % (" ".join(keys).encode(), redactions, data))
            offset = file.tell()
            file.write(json.dumps(describe()._asdict()).encode() + b"\n")
            file.seek(0)
            file.write(b"%20d" % offset)
        sync_directory(self._directory)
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

    def remove_receipt(self, older_than: float = 0) -> None:
        remove_if_older(self._file("receipt"), older_than)

    def remove(self) -> None:
        self._remove_drafts()
        while path := self.path:
            path.unlink()
        self._file("declined").unlink(missing_ok=True)

    def keep(self, capture: Capture, lines: Iterable[Line]) -> Path:
        """Write events out as plain JSONL, for a later `point stash`."""
        path = kept_dir(self._git) / f"{capture.id}.jsonl"
        with self._git.files.replacing(path) as file:
            file.writelines(line.data + b"\n" for line in lines)
        sync_directory(path.parent)
        return path

    def _remove_drafts(self) -> None:
        """Not a receipt's, which `finish` writes without the Session's lock."""
        remove_drafts(self._directory, (f"{self.key}.pending", f"{self.key}.claimed"))

    def _file(self, stage: str) -> Path:
        return self._directory / f"{self.key}.{stage}"


def directory_of(git_dir: Path) -> Path:
    return git_dir / "point" / "captures"


def kept_dir(git: GitRepository) -> Path:
    """Where the events of cancelled captures go."""
    return git.state_dir / "kept"


def slot_for(git: GitRepository, key: str) -> Slot:
    return Slot(git, directory_of(git.git_dir), key)


def slots(git: GitRepository, git_dir: Path | None = None) -> list[Slot]:
    """The slots in use in this worktree, or in the one that owns `git_dir`."""
    directory = directory_of(git_dir or git.git_dir)
    return [Slot(git, directory, key) for key in sorted({path.stem for path in _listing(directory)})]


def take_note(git: GitRepository) -> str:
    """What prepare-commit-msg noted about the commit just made. It serves no later commit."""
    path = directory_of(git.git_dir) / "note"
    note = path.read_text(errors="replace").strip() if path.exists() else ""
    path.unlink(missing_ok=True)
    return note


def given_key(capture_id: str, number: int) -> str:
    """For a captured event that no transcript holds."""
    return f"{_GIVEN}{capture_id}-{number}"


def is_given(line: Line) -> bool:
    return line.keys[0].startswith(_GIVEN)


def is_expired(capture: Capture) -> bool:
    return time.time() - capture.created > LIFETIME_SECONDS


def _listing(directory: Path) -> list[Path]:
    """The hooks' own files have no dot in their names, and a write in progress has more than one."""
    return [path for path in directory.iterdir() if path.name.count(".") == 1] if directory.is_dir() else []
