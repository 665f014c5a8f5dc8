"""Bringing in a remote's Points. Each is verified before any ref reaches it.

The refs that say what a remote was last seen to hold.

Downloading a remote's tips, and telling the sound ones from the rest. No ref moves here.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from pointgit.git.repository import GitRepository
from pointgit.git.transport import connect, remotes
from pointgit.git.transport.connection import Choose, Connection
from pointgit.git.transport.packs import BadObjects
from pointgit.model import dag
from pointgit.model.errors import Incomplete, PointError, Progress
from pointgit.model.point import Point
from pointgit.operations.project import Project
from pointgit.store.branches import HEADS, REMOTES, check_name, meant_for
from pointgit.store.points import verify, verify_contents


def track(
    project: Project,
    remote: str,
    found: Mapping[str, str],
    wanted: Callable[[str], bool],
    skip: Container[str],
) -> dict[str, str]:
    """Track the branches `found`, and no others of the `wanted` names. Returns why any could not be."""
    prefix, refused = f"{REMOTES}{remote}/", {}
    gone = {name: id for name, id in project.git.refs.under(prefix).items() if name not in found}
    above = {outer for name in found for outer in _outer_names(name)}
    # A name that is in a new one's way goes first. The rest go last, or gc could take a join's parents.
    for name in [old for old in gone if old in above or found.keys() & _outer_names(old)]:
        project.branches.move(prefix + name, gone.pop(name), None)
    for name, tip in found.items():
        try:
            check_name(meant_for(name) or name)
            while name not in skip and (old := project.git.refs.get(prefix + name)) != tip:
                project.branches.move(prefix + name, old, tip)
        except PointError as error:
            refused[name] = error.message
    for name in filter(wanted, gone):
        project.branches.move(prefix + name, gone[name], None)
    return refused


def _outer_names(name: str) -> list[str]:
    return [name[:at] for at, letter in enumerate(name) if letter == "/"]


class Receiver:
    def __init__(self, project: Project, connection: Connection, progress: Progress | None) -> None:
        self.problems: dict[str, str] = {}
        """What is wrong with each tip that failed."""
        self.verified: set[str] = set()
        """The Points that were new here, and have passed."""
        self._project = project
        self._connection = connection
        self._progress = progress
        self._whole = set(project.branches.everything().values())
        """Tips whose whole history is here."""
        self._arrived: dict[str, Point] = {}

    def receive(self, wanted: Callable[[str], bool]) -> dict[str, str]:
        """Get the remote's branches whose names are `wanted`, and return all of its branches."""
        found: dict[str, str] = {}

        def lacking() -> list[str]:
            return [id for name, id in found.items() if wanted(name) and not self.has(id)]

        def choose(refs: dict[str, str]) -> list[str]:
            found.update(branches_in(refs))
            self.recognise(found.values())
            return lacking()

        try:
            self._download(choose)
        except BadObjects:
            if not found:
                raise
            # A remote that has lost an object of one branch refuses to pack any, so ask for each alone.
            for tip in sorted(set(lacking())):
                self._download_alone(tip)
        self._verify([id for id in lacking() if id not in self.problems])
        return found

    def recognise(self, ids: Iterable[str]) -> None:
        """Count as here those of `ids` that lie below a tip that is."""
        self._whole |= dag.contained(self._project.load, self._whole, filter(self.is_unknown, ids))

    def has(self, id: str) -> bool:
        return id in self._whole and dag.is_readable(self._project.load, id)

    def is_unknown(self, id: str) -> bool:
        return id not in self.problems and not self.has(id)

    def _download(self, choose: Choose) -> None:
        # A remote must not be told of history that ends in damage, which this fetch may replace.
        self._connection.fetch(HEADS, choose, filter(self.has, self._whole))

    def _download_alone(self, tip: str) -> None:
        try:
            self._download(lambda refs: [tip] if tip in refs.values() else [])
        except BadObjects as error:
            self.problems[tip] = error.message
        else:
            self._verify([tip])

    def _verify(self, tips: Sequence[str]) -> None:
        """In one walk, which is halved until the tips that fail stand alone."""
        if not tips:
            return
        try:
            for point in dag.newest_first(self._load, tips, without=self._whole):
                if point.id not in self.verified:
                    self._verify_point(point)
        except PointError as error:
            if half := len(tips) // 2:
                self._verify(tips[:half])
                self._verify(tips[half:])
            else:
                self.problems[tips[0]] = error.message
        else:
            self._whole.update(tips)

    def _verify_point(self, point: Point) -> None:
        if point.id in self._arrived and point.segment_id in self._connection.arrived:
            verify_contents(point, self._load)
        else:
            verify(self._project.points, point.id)
        self.verified.add(point.id)
        if self._progress:
            self._progress(f"Checking Points: {len(self.verified):,}")

    def _load(self, id: str) -> Point:
        """What has arrived is read from its objects: a cache may know a Point whose objects are gone."""
        if id not in self._connection.arrived:
            return self._project.load(id)
        if id not in self._arrived:
            self._arrived[id] = self._project.points.read(id)
        return self._arrived[id]


def branches_in(refs: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(HEADS): id for name, id in sorted(refs.items()) if name.startswith(HEADS)}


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
    return {meant_for(remotes.redact(name)) for name in arguments}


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
