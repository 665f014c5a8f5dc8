"""Keep captures on disk. Each worktree has its own directory of them, with at most one for each Session.

A capture is one file: the offset of its last line, the segment, and last a JSON line about it.
Its suffix is its stage, and only a rename changes that.

    KEY.pending         waits for a commit
    KEY.lapsed          waited too long, as release 0.1.0 marked it; the Session's next save absorbs it
    KEY.claimed-COMMIT  matched COMMIT, and its Point may not be made yet
    KEY.receipt         replaces the capture once the Point is made
    reserved            commits that only some captures may take, each with the keys of those
    KEY.declined        commits that this capture must not take, as release 0.1.0 listed them
    launch              starts Python in post-commit; it lasts from a prepare to the next commit
    note                what prepare-commit-msg tells post-commit
"""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.git.files import remove_if_older, remove_temporary_files, sync_directory
from pointgit.git.repository import GitRepository, git_dirs
from pointgit.model.errors import PointError
from pointgit.model.segment import Line
from pointgit.sessions.state import Ledger, all_records

LIFETIME_SECONDS = 3600
_LAUNCHER = "launch"
_GIVEN = "given-"


class Capture(NamedTuple):
    """Describe the events that wait for a commit, and the commit that they wait for."""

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
    models: Sequence[str] = ()
    usage: Mapping[str, int] = {}


class Slot:
    """Read and write the files of one Session's capture in one worktree."""

    def __init__(self, git: GitRepository, directory: Path, key: str) -> None:
        self._git = git
        self._directory = directory
        self.key = key

    @property
    def path(self) -> Path | None:
        """Find the capture's file, at whatever stage."""
        if self.is_pending:
            return self._file("pending")
        stages = tuple(f"{self.key}.{stage}" for stage in ("claimed", "lapsed", "pending"))
        name = min((name for name in _names(self._directory) if name.startswith(stages)), default=None)
        return self._directory / name if name else None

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
        self._remove_partial()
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

    def may_take(self, commit: str) -> bool:
        """Tell whether `commit` is free, or reserved for this capture."""
        reserved = Ledger(self._directory / "reserved", self._git.files)
        if commit in reserved and f"{commit}:{self.key}" not in reserved:
            return False
        return commit not in Ledger(self._file("declined"), self._git.files)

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
        self._remove_partial()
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

    def _remove_partial(self) -> None:
        """Remove half-written captures, but no receipt: `finish` writes that without the Session's lock."""
        remove_temporary_files(self._directory, (f"{self.key}.pending", f"{self.key}.claimed"))

    def _file(self, stage: str) -> Path:
        return self._directory / f"{self.key}.{stage}"


def directory_of(git_dir: Path) -> Path:
    return git_dir / "point" / "captures"


def kept_dir(git: GitRepository) -> Path:
    """Name the directory that takes the events of cancelled captures."""
    return git.state_dir / "kept"


def slot_for(git: GitRepository, key: str) -> Slot:
    return Slot(git, directory_of(git.git_dir), key)


def slots(git: GitRepository, git_dir: Path | None = None, stage: str = "") -> list[Slot]:
    """List the slots in use in this worktree or in that of `git_dir`: all, or those at `stage`."""
    directory = directory_of(git_dir or git.git_dir)
    keys = {name.partition(".")[0] for name in _names(directory) if f".{stage}" in name}
    return [Slot(git, directory, key) for key in sorted(keys)]


def pending(git: GitRepository) -> list[tuple[Slot, Capture]]:
    """Read the captures that may still be matched in this worktree."""
    found = ((slot, slot.read()) for slot in slots(git, stage="pending"))
    return [(slot, capture) for slot, capture in found if capture and not is_expired(capture)]


def taken_commits(git: GitRepository, but: Slot) -> set[str | None]:
    """List the commits that other captures have taken, whether or not their Points are made yet."""
    claimed = {slot.claimed_commit for slot in slots(git, stage="claimed") if slot.key != but.key}
    receipts = (slot.receipt() for slot in slots(git, stage="receipt") if slot.key != but.key)
    return claimed | {receipt["saved"]["commit"] for receipt in receipts if receipt}


def reserve(git: GitRepository, commit: str, keys: Iterable[str]) -> None:
    """Keep every capture off `commit`, except those with these keys."""
    ledger = Ledger(directory_of(git.git_dir) / "reserved", git.files)
    ledger.add([*(f"{commit}:{key}" for key in keys), commit])


def take_launcher(git: GitRepository) -> bytes:
    """Remove the launcher, so that later commits start no Python, and return its text."""
    launcher = directory_of(git.git_dir) / _LAUNCHER
    script = launcher.read_bytes() if launcher.exists() else b""
    launcher.unlink(missing_ok=True)
    return script


def put_launcher(git: GitRepository, script: bytes) -> None:
    git.files.replace(directory_of(git.git_dir) / _LAUNCHER, script)


def take_note(git: GitRepository) -> str:
    """Read and remove what prepare-commit-msg noted about the commit just made."""
    path = directory_of(git.git_dir) / "note"
    note = path.read_text(errors="replace").strip() if path.exists() else ""
    path.unlink(missing_ok=True)
    return note


def given_key(capture_id: str, number: int) -> str:
    """Make a key for a captured event that no transcript holds."""
    return f"{_GIVEN}{capture_id}-{number}"


def is_given(line: Line) -> bool:
    return line.keys[0].startswith(_GIVEN)


def is_expired(capture: Capture) -> bool:
    return time.time() - capture.created > LIFETIME_SECONDS


def _names(directory: Path) -> list[str]:
    """List the slots' files. Shared files have no dot in their names, and a write in progress has more."""
    return [name for name in os.listdir(directory) if name.count(".") == 1] if directory.is_dir() else []


def all_slots(git: GitRepository) -> list[tuple[Path, Slot]]:
    """List every slot in use, with the Git directory of its worktree."""
    return [(git_dir, slot) for git_dir in git_dirs(git) for slot in slots(git, git_dir)]


def slots_of(git: GitRepository, key: str) -> dict[Path, Slot]:
    """Return a Session's slot in each worktree."""
    return {git_dir: Slot(git, directory_of(git_dir), key) for git_dir in git_dirs(git)}


def set_aside_dir(git: GitRepository) -> Path:
    """Return where `point doctor --fix` puts the files that it cannot read."""
    return git.state_dir / "damaged"


def set_aside(git: GitRepository, path: Path) -> Path:
    git.files.make_directory(set_aside_dir(git))
    return path.rename(set_aside_dir(git) / f"{os.urandom(4).hex()}-{path.name}")


def unfinished_files(git: GitRepository) -> list[Path]:
    """List files in the making. Each is written under a Session's lock, and is litter after that."""
    places = [record.directory for record in all_records(git)]
    places += [*map(directory_of, git_dirs(git)), kept_dir(git), set_aside_dir(git)]
    return [path for place in places for path in place.glob("*.tmp")]
