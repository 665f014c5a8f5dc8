"""Remove the secrets from a save's events and message, before any of them reaches an object or a capture.

What a save learns is kept for later ones, as fingerprints that hold no copy of a secret. They serve every
Session, since forks and sub-agents pass values on under other ids, and no push carries them.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import Index, read_index
from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.secrets.records import Asking
from pointgit.model.secrets.redactor import Known, Redactor
from pointgit.model.segment import Line, batches, joined
from pointgit.operations.project import Project
from pointgit.sessions.state import Ledger, Record

_SCAN_BYTES = 2**20
_MAX_MESSAGE = 100_000
_MAX_COMMIT_TITLE = 1000
# Every save looks for `.env` files, so it looks only this far, nearest the top first.
_MAX_DIRECTORIES, _MAX_ENTRIES, _MAX_BYTES = 300, 5000, 200_000
_NOT_OURS = {"node_modules", "venv", "vendor", "target", "dist", "build", "__pycache__"}
_EXAMPLES = ("example", "sample", "template", ".dist")


class Message(NamedTuple):
    text: str | None
    redactions: int = 0


class Cleaned(NamedTuple):
    lines: Iterable[Line]
    """One for each line that was given, in order. They can be read once."""
    message: Message
    redactor: Redactor
    """For the rest of the Point: a title made from its events or its commit, and its manifest."""


class _Scan(NamedTuple):
    changed: dict[int, Line]
    """By their place in the batch."""
    known: int
    """How many secrets were known at its end."""

    def applied_to(self, batch: list[Line]) -> list[Line]:
        return [self.changed.get(number, line) for number, line in enumerate(batch)]


def clean(project: Project, record: Record | None, lines: Iterable[Line], message: Message) -> Cleaned:
    """Remove the secrets from all the new events of one save, capture or catch-up, and from its message.

    `lines` can be read any number of times. `record` is the Session's, and the caller holds its lock.
    It is None in a dry run, which writes nothing.
    """
    redactor = project.redactor
    asking = _read_asking(record) if record else {}
    asked = dict(asking)
    # A secret may be recognised only after it was used, so all is scanned before any line is given out.
    scans = [_scan(redactor, batch, asking) for batch in batches(lines, _SCAN_BYTES)]
    message = clean_message(redactor, message)
    if record:
        remember(project.git, redactor.known)
        if asking != asked:
            project.git.files.replace(record.directory / "asking.json", json.dumps(asking).encode())
    return Cleaned(_marked(redactor, lines, scans), message, redactor)


def make_redactor(project: Project, literals: Iterable[str] = ()) -> Redactor:
    """Make a redactor that knows the secrets of the environment, earlier saves and private `.env` files."""
    git, (patterns, allowed, tokens) = project.git, project.secret_settings()
    env = {**project.env, **{f"POINT_TOKEN_{number}": token for number, token in enumerate(tokens)}}
    redactor = Redactor(
        env=env, patterns=patterns, allowed=allowed, literals=literals, fingerprints=_fingerprints(git)
    )
    for path in _private_env_files(git, git.worktree) if git.worktree else ():
        with suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
            redactor.text(file.read(_MAX_BYTES).decode("utf-8-sig", "replace"))
    return redactor


def remember(git: GitRepository, known: Known) -> None:
    """Store the fingerprints of newly found secrets, for later saves."""
    _fingerprints(git).add(known.unsaved)
    known.unsaved.clear()


def clean_message(redactor: Redactor, message: Message) -> Message:
    """Remove a message's secrets, and lay it out as a title and a summary."""
    if message.text and len(message.text) > _MAX_MESSAGE:
        raise PointError("input", f"the message is over {_MAX_MESSAGE:,} characters", "shorten it")
    text = (message.text or "").encode("utf-8", "backslashreplace").decode()
    text, finds = redactor.text(text.replace("\0", "").replace("\r\n", "\n").strip())
    title, _, summary = text.partition("\n")
    # Git takes everything up to the first blank line as the title.
    text = "\n\n".join(filter(None, (title, summary.strip("\n"))))
    return Message(text or None, message.redactions + len(finds))


def commit_title(project: Project, redactor: Redactor, commit: str) -> Message:
    """Return a code commit's subject as a Point's message."""
    # Cut only after redacting, since no rule would know half a secret.
    title, finds = redactor.text(project.git.objects.commit(commit).message.partition("\n")[0])
    return clean_message(redactor, Message(title[:_MAX_COMMIT_TITLE], len(finds)))


def _scan(redactor: Redactor, batch: list[Line], asking: Asking | None) -> _Scan:
    cleaned, finds = redactor.lines(joined(batch), asking)
    changed = {}
    for number, (line, data) in enumerate(zip(batch, cleaned.split(b"\n") if finds else (), strict=False)):
        if len(data) > events.MAX_EVENT_BYTES:
            raise events.too_large("an event, once its secrets are marked")
        if data != line.data:
            marks = max(1, data.count(b"[REDACTED:") - line.data.count(b"[REDACTED:"))
            changed[number] = Line(data, line.keys, line.redactions + marks)
    return _Scan(changed, len(redactor.known))


def _marked(redactor: Redactor, lines: Iterable[Line], scans: list[_Scan]) -> Iterator[Line]:
    """Yield the lines as their scans left them, less the secrets that only a later scan recognised."""
    for batch, scan in zip(batches(lines, _SCAN_BYTES), scans, strict=True):
        batch = scan.applied_to(batch)
        if scan.known < len(redactor.known) and any(redactor.known.find(joined(batch))):
            batch = _scan(redactor, batch, None).applied_to(batch)
        yield from batch


def _fingerprints(git: GitRepository) -> Ledger:
    return Ledger(git.state_dir / "fingerprints", git.files)


def _read_asking(record: Record) -> Asking:
    """Return the Session's calls that asked for a secret, whose results a later save may bring."""
    # Only a hand can damage the file, and that must not stop every save of the Session.
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads((record.directory / "asking.json").read_bytes()))
    return {}


def _private_env_files(git: GitRepository, top: Path) -> list[Path]:
    """List those that are ignored, or at least not tracked. A tracked one's values are no secret here."""
    if not (names := {path: os.fsencode(path.relative_to(top).as_posix()) for path in _env_files(top)}):
        return []
    from pointgit.git.worktree.rules import Rules  # which most saves do not need

    rules, index = Rules(git, top, Index([], {})), cache(partial(read_index, git))
    return [path for path, name in names.items() if rules.ignores(name, False) or not index().find(name)]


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
