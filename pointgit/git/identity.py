"""Work out the author, the committer and their dates.

Who is committing, and when.

dulwich ignores `author.name`, and its fallback gives away the login and the host name.
"""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from typing import Literal

from pointgit.git.config import Config
from pointgit.git.objects.reading import Signature, parse_signature
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

Role = Literal["author", "committer"]

_CRUD = "".join(map(chr, range(33))) + ",:;<>\"\\'"
_DELIMITERS = str.maketrans("", "", "<>\n\0")


def configured(role: Role, config: Config, env: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Return the name and address that Git would use, or None where it would guess."""

    def setting(field: str) -> str | None:
        return (
            env.get(f"GIT_{role}_{field}".upper())
            or config.get(f"{role}.{field}")
            or config.get(f"user.{field}")
        )

    return _clean(setting("name")), _clean(setting("email") or env.get("EMAIL"))


def parse(person: str) -> tuple[str, str]:
    """Split `Name <address>` into the name and the address."""
    name, email = map(_clean, person.partition("<")[::2])
    if not (name and email and person.rstrip().endswith(">")):
        raise PointError("usage", f"not an author: {person!r}", "write it as Name <address>")
    return name, email


def signed(person: str, seconds: int | None = None) -> Signature:
    """Add a time to a person, in the local time zone and by default now."""
    seconds = int(time.time()) if seconds is None else seconds
    return Signature(person, seconds, time.localtime(seconds).tm_gmtoff)


def _clean(text: str | None) -> str | None:
    return (text or "").strip(_CRUD).translate(_DELIMITERS) or None


def signatures(git: GitRepository, author: str | None) -> tuple[Signature, Signature]:
    """Return the author and the committer. A given `author` is also the committer where none is set."""
    given = None if author is None else parse(author)
    now = int(time.time())

    def signature(role: Role) -> Signature:
        name, email = configured(role, git.config, git.env)
        if given and (role == "author" or not (name and email)):
            name, email = given
        if not (name and email):
            raise PointError(
                "commit",
                f"the commit needs the {role}'s name and email address",
                "git config --global user.name NAME && git config --global user.email ADDRESS\n"
                "with no git, add `name = NAME` and `email = ADDRESS` under [user] in ~/.gitconfig",
            )
        person, variable = f"{name} <{email}>", f"GIT_{role.upper()}_DATE"
        stated = git.env.get(variable)
        return _dated(person, variable, stated.strip()) if stated else signed(person, now)

    return signature("author"), signature("committer")


def _dated(person: str, variable: str, text: str) -> Signature:
    """Parse a date in the forms that Git documents: its own, ISO 8601 and RFC 2822."""
    if raw := re.fullmatch(r"(?:@|(?=\d{9}))(\d+)( [+-]\d{4})?", text, re.ASCII):
        seconds = int(raw[1])
        return parse_signature(f"{person} {seconds}{raw[2]}") if raw[2] else signed(person, seconds)
    from datetime import datetime
    from email.utils import parsedate_to_datetime

    try:
        if iso := re.fullmatch(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-][\d:]+)?", text):
            moment = datetime.strptime("".join(iso.groups("")), "%Y-%m-%d%H:%M:%S" + "%z" * bool(iso[3]))
        else:
            moment = parsedate_to_datetime(text.replace("-0000", "+0000"))
        if moment.timestamp() < 0:
            raise ValueError("before 1970")
    except ValueError:
        raise PointError(
            "commit", f"cannot read {variable}: {text!r}", "write it as: 2027-01-02T09:06:05+01:00"
        ) from None
    seconds, zone = int(moment.timestamp()), moment.utcoffset()
    if zone is None:
        return signed(person, seconds)
    return Signature(person, seconds, int(zone.total_seconds()))
