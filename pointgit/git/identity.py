"""Who is committing, and when.

dulwich ignores `author.name`, and its fallback gives away the login and the host name.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Literal

from pointgit.git.config import Config
from pointgit.git.parsing import Signature
from pointgit.model.errors import PointError

Role = Literal["author", "committer"]

_CRUD = "".join(map(chr, range(33))) + ",:;<>\"\\'"
_DELIMITERS = str.maketrans("", "", "<>\n\0")


def configured(role: Role, config: Config, env: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The name and address that Git would use, or None where it would guess."""

    def setting(field: str) -> str | None:
        return (
            env.get(f"GIT_{role}_{field}".upper())
            or config.get(f"{role}.{field}")
            or config.get(f"user.{field}")
        )

    return _clean(setting("name")), _clean(setting("email") or env.get("EMAIL"))


def parse(person: str) -> tuple[str, str]:
    """The name and address in `Name <address>`."""
    name, email = map(_clean, person.partition("<")[::2])
    if not (name and email and person.rstrip().endswith(">")):
        raise PointError("usage", f"not an author: {person!r}", "write it as Name <address>")
    return name, email


def signed(person: str, seconds: int | None = None) -> Signature:
    """In the local time zone, and by default now."""
    seconds = int(time.time()) if seconds is None else seconds
    return Signature(person, seconds, time.localtime(seconds).tm_gmtoff)


def _clean(text: str | None) -> str | None:
    return (text or "").strip(_CRUD).translate(_DELIMITERS) or None
