"""Check everything that Point keeps. Each check yields a `Problem`, and `doctor` reports or repairs it."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

Area = Literal["point", "ref", "session", "capture", "lock", "file", "hooks", "skill", "cache"]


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
    """Quote a word for the command in a hint."""
    return shlex.quote(str(word))
