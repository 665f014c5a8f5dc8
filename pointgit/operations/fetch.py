"""Bringing in a remote's Points. Each is verified before any ref reaches it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from pointgit.git.transport import remotes, urls
from pointgit.git.transport.connection import Connection, connect
from pointgit.model import dag
from pointgit.model.errors import Incomplete, PointError
from pointgit.operations.project import Project
from pointgit.store.branches import HEADS, REMOTES, check_name, meant_for
from pointgit.store.verification import verify

Progress = Callable[[str], None]


class Access(NamedTuple):
    """How to reach a remote."""

    remote: str | None = None
    """A name or a URL. By default, the one that Git would use."""
    token: str | None = None
    interactive: bool = False
    progress: Progress | None = None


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


class Receiver:
    """Downloads and verifies remote tips, and remembers its verdicts."""

    def __init__(self, project: Project, connection: Connection, progress: Progress | None) -> None:
        self._project = project
        self._connection = connection
        self._progress = progress
        self.sound = set(project.branches.everything().values())
        """Tips whose whole history is here."""
        self.problems: dict[str, str] = {}
        """What is wrong with each tip that failed."""
        self.verified: set[str] = set()

    def receive(self, wanted: Callable[[str], bool]) -> dict[str, str]:
        """Get the remote's branches whose names are `wanted`, and return all of its branches."""

        found: dict[str, str] = {}

        def choose(refs: dict[str, str]) -> list[str]:
            found.update(branches_in(refs))
            self.recognise(found.values())
            return [id for name, id in found.items() if wanted(name) and not self.has(id)]

        try:
            self._download(choose)
        except PointError as error:
            lacking = set(choose({}))
            # A remote that has lost an object of one branch refuses to pack any, so ask for each alone.
            if not lacking or not _is_about_objects(error):
                raise
            for tip in sorted(lacking):
                self._download_alone(tip)
        self._verify([id for name, id in found.items() if wanted(name) and self.is_unknown(id)])
        return found

    def recognise(self, ids: Iterable[str]) -> None:
        """Count as sound those of `ids` that lie below a sound tip."""
        self.sound |= dag.contained(self._project.load, self.sound, filter(self.is_unknown, ids))

    def has(self, id: str) -> bool:
        return id in self.sound and dag.is_readable(self._project.load, id)

    def is_unknown(self, id: str) -> bool:
        return id not in self.problems and not self.has(id)

    def _download(self, choose: Callable[[dict[str, str]], list[str]]) -> None:
        # A remote must not be told of history that ends in damage, which this fetch may replace.
        self._connection.fetch(
            HEADS, choose, [id for id in self.sound if dag.is_readable(self._project.load, id)]
        )

    def _download_alone(self, tip: str) -> None:
        try:
            self._download(lambda refs: [tip] * (tip in refs.values()))
        except PointError as error:
            if not _is_about_objects(error):
                raise
            self.problems[tip] = error.message
        else:
            self._verify([tip])

    def _verify(self, tips: Sequence[str]) -> None:
        """In one walk, which is halved until the tips that fail stand alone."""
        try:
            for point in dag.newest_first(self._project.load, tips, without=self.sound) if tips else ():
                if point.id not in self.verified:
                    verify(self._project.points, point.id)
                    self.verified.add(point.id)
                if self._progress:
                    self._progress(f"Checking Points: {len(self.verified):,}")
        except PointError as error:
            if half := len(tips) // 2:
                self._verify(tips[:half])
                self._verify(tips[half:])
            else:
                self.problems[tips[0]] = error.message
        else:
            self.sound.update(tips)


def fetch(project: Project, access: Access, branches: Sequence[str] = ()) -> Fetched:
    """Raises `Incomplete` if any branch is refused, once the others are in."""
    git, remote = project.git, remotes.resolve(project.git, access.remote, "fetch")
    families = families_named(branches)
    project.note_token(access.token)

    def wanted(name: str) -> bool:
        return not families or meant_for(name) in families

    with connect(
        git, remote, token=access.token, interactive=access.interactive, progress=access.progress
    ) as link:
        receiver = Receiver(project, link, access.progress)
        found = {name: id for name, id in receiver.receive(wanted).items() if wanted(name)}
        refused = dict.fromkeys(families - set(map(meant_for, found)), "the remote has no such branch")
        refused |= {name: receiver.problems[id] for name, id in found.items() if id in receiver.problems}
        refused |= track(project, remote.name, found, wanted, skip=refused)
    outcomes = {}
    for name, tip in found.items():
        if name == meant_for(name) and name not in refused:
            try:
                outcomes[name] = _follow(project, name, tip)
            except PointError as error:
                refused[name] = error.message
    unjoined = [
        name for name in outcomes if project.branches.unjoined(name, [project.branches.tip(name) or ""])
    ]
    result = Fetched(remote.display, len(receiver.verified), outcomes, unjoined, refused)
    if refused:
        message = "\n".join(f"refused {name}: {reason}" for name, reason in refused.items())
        raise Incomplete(
            "damaged", message, "the other branches are up to date; point branch lists them", result
        )
    return result


def track(
    project: Project,
    remote: str,
    found: Mapping[str, str],
    wanted: Callable[[str], bool],
    skip: Container[str],
) -> dict[str, str]:
    """Make the tracking refs of the `wanted` names say what the remote holds. Returns the bad names."""
    prefix, refused = f"{REMOTES}{remote}/", {}
    gone = {name: id for name, id in project.git.refs.under(prefix).items() if name not in found}
    above = {outer for name in found for outer in _outer_names(name)}
    # A name that is in a new one's way goes first. The rest go last, or gc could take a join's parents.
    for name in [old for old in gone if old in above or any(map(found.__contains__, _outer_names(old)))]:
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


def branches_in(refs: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(HEADS): id for name, id in sorted(refs.items()) if name.startswith(HEADS)}


def families_named(arguments: Iterable[str]) -> set[str]:
    """A URL given where a branch belongs is named in the error, so its credential goes here."""
    return {meant_for(urls.redact(name)) for name in arguments}


def _outer_names(name: str) -> list[str]:
    return [name[:at] for at, letter in enumerate(name) if letter == "/"]


def _is_about_objects(error: PointError) -> bool:
    return any(
        words in error.message for words in ("corrupt", "is missing", "malformed", "fetches none over")
    )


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
