"""A remote on the same file system, for which Point does the server's part too.

dulwich's local client runs no hook, moves a checked-out branch, and leaves the remote
corrupt after a push from a shallow clone.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from pointgit.git.repository import GitRepository
from pointgit.git.transport import exchange, packing, packs
from pointgit.git.transport.exchange import BadObjects, Choose, Options, Plan, Refusal
from pointgit.git.transport.history import History, Negotiation, to_send
from pointgit.git.transport.reception import Reception
from pointgit.model.errors import PointError


def open_repository(git: GitRepository, path: str) -> GitRepository:
    """The repository at exactly `path` or `path.git`, never one that merely contains it."""
    for candidate in (Path(path), Path(path + ".git")):
        inner = candidate / ".git"
        if inner.exists() or (candidate / "HEAD").is_file():
            with git.open_other(candidate) as found:
                if inner.is_file() or found.git_dir in (inner.resolve(), candidate.resolve()):
                    exchange.check_format(git, found.objects.format.name, path)
                    return git.open_other(found.git_dir)  # where a server, and so its hooks, would run
    cause = "is no Git repository" if Path(path).exists() else "does not exist"
    raise PointError(
        "transport", f"{path} {cause}", "check the remote's path; a URL starts like https:// or git@"
    )


class Neighbour:
    def __init__(
        self, git: GitRepository, other: GitRepository, inbox: packs.Inbox, options: Options
    ) -> None:
        self._git = git
        self._other = other
        self._inbox = inbox
        self._progress = options.progress

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]:
        refs = _refs(self._other, prefix)
        if wants := list(choose(dict(refs))):
            theirs, negotiation = History(self._other), Negotiation(History(self._git), haves)
            for offer in negotiation.rounds():
                for id in filter(theirs.holds, offer):
                    negotiation.acknowledge(id)
            self._inbox.receive(self._their_pack(theirs, wants, negotiation.common))
        return refs

    def push(self, plan: Plan, haves_prefix: str) -> dict[str, Refusal | None]:
        self._other.refs.recover()
        self._other.objects.sweep()
        refs = _refs(self._other, "refs/")
        updates, result = exchange.planned(plan, refs)
        if not updates:
            return result
        ids = to_send(self._git, updates, refs, haves_prefix)
        return result | Reception(self._git, self._other, ids, self._progress).run(updates)

    def _their_pack(self, theirs: History, wants: list[str], common: list[str]) -> Iterator[bytes]:
        try:
            ids = theirs.missing(wants, common)
            yield from packing.build(self._other.objects, ids, self._progress, limited=True)
        except PointError as error:
            where = self._other.git_dir
            raise BadObjects("transport", f"in {where}, {error}", f"git -C {where} fsck") from None


def _refs(git: GitRepository, prefix: str) -> dict[str, str]:
    return {prefix + name: id for name, id in git.refs.under(prefix).items()}
