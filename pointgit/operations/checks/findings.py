"""What a check reports."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit.git.files import Files
from pointgit.model.errors import PointError

Area = Literal["point", "ref", "session", "capture", "lock", "file", "hooks", "skill", "cache"]

FIX = "point doctor --fix"


class Problem(NamedTuple):
    area: Area
    message: str
    hint: str = FIX
    """How to mend it, a step a line."""
    damage: bool = False
    """False for advice: nothing is lost or blocked."""
    repair: Callable[[], str | None] | None = None
    """Mends it, and returns anything that is left for the user to do."""


def quoted(word: str | Path) -> str:
    return shlex.quote(str(word))


def is_held(files: Files, guard: Path) -> bool:
    """Whether a living command holds a guard. This creates and changes nothing."""
    if not os.access(guard, os.W_OK):
        return False
    try:
        with files.lock(guard, patience=0):
            return False
    except PointError:
        return True
