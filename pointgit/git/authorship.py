"""The author and the committer of a code commit."""

import re
import time
from typing import NamedTuple

from pointgit.git.identity import Role, configured
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError


class Person(NamedTuple):
    name: str
    email: str
    date: str
    """Seconds since 1970 and a zone: `1798880826 +0100`."""

    @property
    def address(self) -> str:
        return f"{self.name} <{self.email}>"

    @property
    def line(self) -> str:
        return f"{self.address} {self.date}"


def people(git: GitRepository, author: str | None) -> tuple[Person, Person]:
    """The author and the committer. A given `author` is also the committer where none is set."""
    given = _parse(git, author) if author is not None else (None, None)
    now = int(time.time())

    def person(role: Role) -> Person:
        name, email = configured(role, git.config, git.env)
        if author is not None and (role == "author" or not (name and email)):
            name, email = given
        if not (name and email):
            raise PointError(
                "commit",
                f"the commit needs the {role}'s name and email address",
                "git config --global user.name NAME && git config --global user.email ADDRESS\n"
                "with no git, add `name = NAME` and `email = ADDRESS` under [user] in ~/.gitconfig",
            )
        variable = f"GIT_{role.upper()}_DATE"
        stated = git.env.get(variable)
        return Person(name, email, _date(variable, stated.strip()) if stated else _stamp(now))

    return person("author"), person("committer")


def _parse(git: GitRepository, author: str) -> tuple[str | None, str | None]:
    name, _, email = author.strip().partition("<")
    cleaned = configured("author", git.config.only(), {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email})
    if not (all(cleaned) and email.endswith(">")):
        raise PointError("usage", f"not an author: {author!r}", "write it as: Name <name@example.com>")
    return cleaned


def _date(variable: str, text: str) -> str:
    """The forms that Git documents: its own, ISO 8601 and RFC 2822."""
    if raw := re.fullmatch(r"(?:@|(?=\d{9}))(\d+)(?: ([+-]\d{4}))?", text, re.ASCII):
        return f"{int(raw[1])} {raw[2]}" if raw[2] else _stamp(int(raw[1]))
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
    return f"{int(moment.timestamp())} {moment:%z}" if moment.tzinfo else _stamp(int(moment.timestamp()))


def _stamp(seconds: int) -> str:
    return f"{seconds} {time.strftime('%z', time.localtime(seconds))}"
