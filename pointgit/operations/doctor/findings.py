"""Define what a check reports, and answer the questions that several checks ask."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit.git.files import Files
from pointgit.sessions.state import Record

Area = Literal["point", "ref", "session", "capture", "lock", "file", "hooks", "skill", "cache"]

UPGRADE = "upgrade pointgit"
MALFORMED = (ValueError, TypeError, KeyError, AttributeError)
"""What comes of using JSON that has the wrong shape."""


class Problem(NamedTuple):
    area: Area
    message: str
    hint: str = "point doctor --fix"
    """How to mend it, a step a line."""
    damage: bool = False
    """False for advice: nothing is lost or blocked."""
    repair: Callable[[], str | None] | None = None
    """Mends it, and returns anything that is left for the user to do."""


def quoted(word: str | Path) -> str:
    return shlex.quote(str(word))


def is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40,64}", text))


def is_in_use(files: Files, record: Record) -> bool:
    """Tell whether a living command is changing a Session."""
    return files.is_locked(record.directory / "guard")
