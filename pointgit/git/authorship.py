"""The author and the committer of a code commit."""

from __future__ import annotations

import re
import time

from pointgit.git import identity
from pointgit.git.parsing import Signature, parse_signature
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError


def signatures(git: GitRepository, author: str | None) -> tuple[Signature, Signature]:
    """The author and the committer. A given `author` is also the committer where none is set."""
    given = None if author is None else identity.parse(author)
    now = int(time.time())

    def signature(role: identity.Role) -> Signature:
        name, email = identity.configured(role, git.config, git.env)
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
        return _dated(person, variable, stated.strip()) if stated else identity.signed(person, now)

    return signature("author"), signature("committer")


def _dated(person: str, variable: str, text: str) -> Signature:
    """The forms that Git documents: its own, ISO 8601 and RFC 2822."""
    if raw := re.fullmatch(r"(?:@|(?=\d{9}))(\d+)( [+-]\d{4})?", text, re.ASCII):
        seconds = int(raw[1])
        return parse_signature(f"{person} {seconds}{raw[2]}") if raw[2] else identity.signed(person, seconds)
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
        return identity.signed(person, seconds)
    return Signature(person, seconds, int(zone.total_seconds()))
