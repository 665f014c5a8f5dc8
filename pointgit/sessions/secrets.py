"""Keep what saves have learnt about secrets, and read those of the worktree's `.env` files.

None of it holds a copy of a secret, and it lies in the Git directory, which no push carries. Fingerprints
serve every Session, since forks and sub-agents pass values on under other ids.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import Index, prefixes, read_index
from pointgit.git.worktree.rules import Rules
from pointgit.model.secrets.records import Asking
from pointgit.model.secrets.redactor import Known, Redactor
from pointgit.sessions.ledger import Ledger
from pointgit.sessions.state import Record

# Every save looks for `.env` files, so it looks only this far, nearest the top first.
_MAX_DIRECTORIES, _MAX_ENTRIES, _MAX_BYTES = 300, 5000, 200_000
_NOT_OURS = {"node_modules", "venv", "vendor", "target", "dist", "build", "__pycache__"}
_EXAMPLES = ("example", "sample", "template", ".dist")


def fingerprints(git: GitRepository) -> Ledger:
    return Ledger(git.state_dir / "fingerprints", git.files)


def learn_env_files(git: GitRepository, redactor: Redactor) -> None:
    for path in _private_env_files(git, git.worktree) if git.worktree else ():
        with suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
            redactor.text(file.read(_MAX_BYTES).decode("utf-8-sig", "replace"))


def remember(git: GitRepository, known: Known) -> None:
    fingerprints(git).add(known.unsaved)
    known.unsaved.clear()


def read_asking(record: Record) -> Asking:
    """Return the Session's calls that asked for a secret, whose results a later save may bring."""
    # Only a hand can damage the file, and that must not stop every save of the Session.
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((record.directory / "asking.json").read_bytes()))
    return {}


def write_asking(git: GitRepository, record: Record, asking: Asking) -> None:
    git.files.replace(record.directory / "asking.json", json.dumps(asking).encode())


def _private_env_files(git: GitRepository, top: Path) -> Iterator[Path]:
    """Yield those that are ignored, or at least not tracked. A tracked one's values are no secret here."""
    rules, index = Rules(git, top, Index([], {})), None
    for path in _env_files(top):
        name = os.fsencode(path.relative_to(top).as_posix())
        if not (rules.ignores(name, False) or any(rules.ignores(p[:-1], True) for p in prefixes(name) if p)):
            index = index or read_index(git)
            if index.find(name):
                continue
        yield path


def _env_files(top: Path) -> Iterator[Path]:
    directories, seen = [str(top)], 0
    for directory in directories:
        with suppress(FileNotFoundError, PermissionError), os.scandir(directory) as entries:
            for entry in entries:
                name, seen = entry.name, seen + 1
                if entry.is_dir(follow_symlinks=False):
                    if name[0] != "." and name not in _NOT_OURS and len(directories) < _MAX_DIRECTORIES:
                        directories.append(entry.path)
                elif _is_env_file(name) and os.path.isfile(entry.path):  # a password manager's may be a pipe
                    yield Path(entry.path)
        if seen > _MAX_ENTRIES:
            return


def _is_env_file(name: str) -> bool:
    is_env = name.startswith((".env", ".dev.vars")) or name.endswith(".env")
    return is_env and not any(word in name for word in _EXAMPLES)
