"""What a Session's last resume printed, for its later pages. Nothing here bears on lineage."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from pointgit.git.files import Files
from pointgit.sessions.state import Record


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
