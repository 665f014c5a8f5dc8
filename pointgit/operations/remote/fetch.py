"""Bring in a remote's Points. Each is verified before any ref reaches it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pointgit.git.transport import remotes
from pointgit.model import dag
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.point import short
from pointgit.operations.project import Project
from pointgit.operations.remote.receive import Access, OpenRemote, Receiver, keep_beside, track
from pointgit.store.branches import HEADS, check_name, meant_for

_LISTED = 10


class Fetched(NamedTuple):
    """Say what a fetch brought in."""

    remote: str
    points: int
    """How many Points were new here."""
    branches: Mapping[str, str]
    """What became of each: `created`, `advanced`, `current`, `ahead`, `diverged` or `deleted`."""
    unjoined: Sequence[str]
    """Branches that now have tips waiting for a join."""
    refused: Mapping[str, str]
    """Why each of these was left out."""
    kept: Sequence[str] = ()
    """The local branches that now keep Points which the remote has lost."""


def fetch(project: Project, access: Access, branches: Sequence[str] = ()) -> Fetched:
    """Download Points and move the local branches. If any is refused, raise `Incomplete` at the end."""
    project.note_token(access.token)
    named = remotes.resolve(project.git, access.remote, "fetch")
    families = families_named(branches)

    def wanted(name: str) -> bool:
        return not families or meant_for(name) in families

    with access.open(project.git, named, named.urls[0]) as remote:
        receiver = Receiver(project, remote)
        held = receiver.receive(wanted)
        found = {name: id for name, id in held.items() if wanted(name)}
        absent = sorted(families.difference(map(meant_for, found)))
        refused = dict.fromkeys(absent, "the remote has no such branch")
        refused |= {name: receiver.problems[id] for name, id in found.items() if id in receiver.problems}
        deleted = set() if families else _deleted_here(project, remote, found, receiver)
        # The branches move first: one that is tracked and not here would count as deleted.
        sound = {name: id for name, id in found.items() if name not in refused}
        outcomes, stuck = _follow_all(project, remote, sound, deleted)
        kept, untracked = track(project, remote, found, wanted, skip=refused)
    local = project.branches.local()
    unjoined = [name for name in outcomes if name in local and project.branches.unjoined(name, [local[name]])]
    result = Fetched(
        named.display, len(receiver.verified), outcomes, unjoined, refused | stuck | untracked, kept
    )
    if result.refused:
        raise _incomplete(result, absent, held, remote.link.lacking)
    return result


def families_named(arguments: Iterable[str]) -> set[str]:
    """Return the branches that the user means. A URL in a branch's place loses its credential here."""
    return {meant_for(remotes.redact(name)) for name in arguments}


def naming_branches(names: Iterable[str], otherwise: str) -> str:
    """Word the hint for a name that is none of these, and most often is a Git branch's."""
    if not (known := sorted(set(map(meant_for, names)))):
        return otherwise
    listed = ", ".join(known[:_LISTED]) + (", …" if len(known) > _LISTED else "")
    return f"Point Branches are not Git branches; name one of: {listed}"


def _deleted_here(
    project: Project, remote: OpenRemote, found: Mapping[str, str], receiver: Receiver
) -> set[str]:
    """Find the branches that this clone has had and has no more, and that have not moved on the remote."""
    before = remote.tracked(project)
    moved = {
        meant_for(name) for name, id in found.items() if before.get(name) != id or id in receiver.verified
    }
    return found.keys() - moved - project.branches.local().keys()


def _follow_all(
    project: Project, remote: OpenRemote, tips: Mapping[str, str], deleted: set[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return what became of each local branch, and why any could not move."""
    outcomes, refused = {}, {}
    for name in sorted(tips, key=lambda name: name != meant_for(name)):
        branch, tip = meant_for(name) or name, tips[name]
        try:
            check_name(branch)
            if name == branch:
                outcomes[name] = _follow(project, name, tip, create=name not in deleted)
            # Nothing tracks a bundle, so its tips wait among the local branches for the next push.
            own = project.branches.tip(branch)
            if not remote.tracking and not dag.contains(project.load, [own] if own else [], tip):
                keep_beside(project, branch, tip)
        except PointError as error:
            refused[name] = error.message
    return outcomes, refused


def _follow(project: Project, branch: str, tip: str, create: bool) -> str:
    """Create or fast-forward the local branch."""
    while True:
        local = project.branches.tip(branch)
        if local is None:
            project.branches.check_free(branch)
            if not create:
                return "deleted"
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


def _incomplete(
    result: Fetched, absent: Sequence[str], held: Iterable[str], lacking: Sequence[str]
) -> Incomplete:
    message = "\n".join(
        f"{'cannot fetch' if name in absent else 'refused'} {name}: {reason}"
        for name, reason in result.refused.items()
    )
    if len(absent) == len(result.refused):
        return Incomplete("revision", message, naming_branches(held, "it has no Point Branches yet"), result)
    if lacking:
        message = f"{result.remote} builds on {short(lacking[0])}, which is not here\n{message}"
        hint = "first get what its maker's remote holds, with point fetch and git fetch"
        return Incomplete("revision", message, hint, result)
    return Incomplete("damaged", message, "any other branches came in; point branch lists them", result)
