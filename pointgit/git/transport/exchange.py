"""What every kind of remote has in common."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError, Progress

Choose = Callable[[dict[str, str]], Iterable[str]]
Plan = Callable[[dict[str, str]], Mapping[str, str | None]]

RETRY_OR_CHECK = "try again; if it stays so, check the remote"
_LONGEST_QUOTE = 4000


class Options(NamedTuple):
    remote: str | None
    """The name under which Git config holds the remote's settings."""
    token: str | None
    interactive: bool
    timeout: float | None
    progress: Progress | None


class Update(NamedTuple):
    ref: str
    old: str | None
    new: str | None

    @property
    def ids(self) -> tuple[str, str]:
        """Old and new as Git spells them, with zeros for the one that is absent."""
        absent = "0" * len(self.old or self.new or "")
        return self.old or absent, self.new or absent

    @property
    def line(self) -> str:
        """For receive-pack and for its hooks."""
        return " ".join([*self.ids, self.ref])


class Refusal(str):
    """Why a remote did not take a ref, in its own words."""

    retry: bool
    """The ref had moved or was locked, so a push that is planned anew may succeed."""

    def __new__(cls, reason: str, retry: bool = False) -> Refusal:
        refusal = super().__new__(cls, reason)
        refusal.retry = retry
        return refusal


class BadObjects(PointError):
    """The remote was reached, but what was asked of it is damaged or too big. Other tips may be sound."""


class Peer(Protocol):
    """One URL."""

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]: ...

    def push(self, plan: Plan, haves_prefix: str) -> dict[str, Refusal | None]: ...


def planned(plan: Plan, refs: dict[str, str]) -> tuple[list[Update], dict[str, Refusal | None]]:
    """The updates that change something, and a result in which the others are accepted."""
    updates = [Update(ref, refs.get(ref), new) for ref, new in plan(dict(refs)).items()]
    return [u for u in updates if u.old != u.new], {u.ref: None for u in updates if u.old == u.new}


def check_format(git: GitRepository, theirs: str, where: str) -> None:
    if theirs != (ours := git.objects.format.name):
        raise PointError(
            "unsupported",
            f"{where} names its objects by {theirs}, and this repository by {ours}",
            "use a remote with the same object format",
        )


def quote(words: bytes | str) -> str:
    """The end of a remote's words, unable to drive a terminal."""
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]|[\0-\x08\x0e-\x1f\x7f-\x9f]", "", text[-_LONGEST_QUOTE:])
    return "\n".join(line.rstrip() for line in text.splitlines() if line.strip())


def stalled(where: str, timeout: float | None) -> PointError:
    return PointError(
        "transport",
        f"{where} timed out: nothing moved for {timeout} s",
        "try again, or wait longer: git config point.timeout SECONDS",
    )
