"""Bringing in a remote's Points. Each is verified before any ref reaches it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes, urls
from pointgit.git.transport.connection import Connection, connect
from pointgit.model import dag
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.progress import Progress
from pointgit.operations.project import Project
from pointgit.operations.receiver import Receiver
from pointgit.operations.tracking import track
from pointgit.store.branches import HEADS, meant_for

_LISTED = 10


class Access(NamedTuple):
    """How to reach a remote."""

    remote: str | None = None
    """A name or a URL. By default, the one that Git would use."""
    token: str | None = None
    interactive: bool = False
    progress: Progress | None = None

    def connect(
        self, git: GitRepository, remote: remotes.Remote, url: str
    ) -> AbstractContextManager[Connection]:
        return connect(
            git, remote, url, token=self.token, interactive=self.interactive, progress=self.progress
        )


class Fetched(NamedTuple):
    remote: str
    points: int
    """How many Points were new here."""
    branches: Mapping[str, str]
    """For each of the remote's branches: `created`, `advanced`, `current`, `ahead` or `diverged`."""
    unjoined: Sequence[str]
    """Branches that now have tips waiting for a join."""
    refused: Mapping[str, str]
    """Why each of these was left out."""


def fetch(project: Project, access: Access, branches: Sequence[str] = ()) -> Fetched:
    """Raises `Incomplete` if any branch is refused, once the others are in."""
    project.note_token(access.token)
    remote = remotes.resolve(project.git, access.remote, "fetch")
    families = families_named(branches)

    def wanted(name: str) -> bool:
        return not families or meant_for(name) in families

    with access.connect(project.git, remote, remote.urls[0]) as link:
        receiver = Receiver(project, link, access.progress)
        held = receiver.receive(wanted)
        found = {name: id for name, id in held.items() if wanted(name)}
        absent = sorted(families.difference(map(meant_for, found)))
        refused = dict.fromkeys(absent, "the remote has no such branch")
        refused |= {name: receiver.problems[id] for name, id in found.items() if id in receiver.problems}
        refused |= track(project, remote.name, found, wanted, skip=refused)
    outcomes = {}
    for name, tip in found.items():
        if name == meant_for(name) and name not in refused:
            try:
                outcomes[name] = _follow(project, name, tip)
            except PointError as error:
                refused[name] = error.message
    local = project.branches.local()
    unjoined = [name for name in outcomes if name in local and project.branches.unjoined(name, [local[name]])]
    result = Fetched(remote.display, len(receiver.verified), outcomes, unjoined, refused)
    if refused:
        raise _incomplete(result, absent, held)
    return result


def families_named(arguments: Iterable[str]) -> set[str]:
    """A URL given where a branch belongs is named in the error, so its credential goes here."""
    return {meant_for(urls.redact(name)) for name in arguments}


def naming_branches(names: Iterable[str], otherwise: str) -> str:
    """The hint for a name that is none of these, and most often is a Git branch's."""
    if not (known := sorted(set(map(meant_for, names)))):
        return otherwise
    listed = ", ".join(known[:_LISTED]) + (", …" if len(known) > _LISTED else "")
    return f"Point Branches are not Git branches; name one of: {listed}"


def _incomplete(result: Fetched, absent: Sequence[str], held: Iterable[str]) -> Incomplete:
    message = "\n".join(
        f"{'cannot fetch' if name in absent else 'refused'} {name}: {reason}"
        for name, reason in result.refused.items()
    )
    if len(absent) < len(result.refused):
        return Incomplete("damaged", message, "any other branches came in; point branch lists them", result)
    return Incomplete("revision", message, naming_branches(held, "it has no Point Branches yet"), result)


def _follow(project: Project, branch: str, tip: str) -> str:
    """Create or fast-forward the local branch."""
    while True:
        local = project.branches.tip(branch)
        if local is None:
            project.branches.check_free(branch)
        elif dag.contains(project.load, [local], tip):
            outcome = "current" if local == tip else "ahead"
            break
        elif not dag.contains(project.load, [tip], local):
            return "diverged"
        if project.branches.move(HEADS + branch, local, tip):
            outcome = "advanced" if local else "created"
            break
    project.branches.tidy(branch)
    return outcome
