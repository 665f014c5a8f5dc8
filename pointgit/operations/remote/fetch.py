"""Bring in a remote's Points: download them, check them, move the local branches and track the remote's.

No ref reaches a Point before it has been checked. A push takes the same steps to learn what a remote holds.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.git.transport.connection import Choose, Connection, connect
from pointgit.git.transport.incoming import BadObjects
from pointgit.model import dag
from pointgit.model.dag import DEFAULT_BRANCH, Point, short
from pointgit.model.errors import Incomplete, PointError, Progress
from pointgit.operations.project import Project
from pointgit.store.branches import HEADS, REMOTES, check_name, diverged_name, meant_for
from pointgit.store.points import Points, verify, verify_contents

GIT_BRANCHES = "refs/heads/"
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
    prefix: str = HEADS
    """Where on the remote this fetch looked."""
    elsewhere: str | None = None
    """Another prefix under which `git fetch` has seen Points that no ref here keeps."""
    code: Sequence[str] = ()
    """The Git branches that a bundle holds too."""


class OpenRemote(NamedTuple):
    """Hold a connection to one URL, and say where its Point Branches are."""

    link: Connection
    prefix: str
    """Where the remote keeps them."""
    tracking: str | None
    """Where this clone records them. A bundle has no such place, since it is no evidence of publishing."""
    progress: Progress | None

    def branches(self, refs: Mapping[str, str]) -> dict[str, str]:
        """Pick the Point Branches out of the remote's refs."""
        prefix = self.prefix
        return {ref.removeprefix(prefix): id for ref, id in sorted(refs.items()) if ref.startswith(prefix)}

    def tracked(self, project: Project) -> dict[str, str]:
        """Return the branches that the remote was last seen to hold."""
        return project.git.refs.under(self.tracking) if self.tracking else {}


class Access(NamedTuple):
    """Say how to reach a remote."""

    remote: str | None = None
    """A name, a URL or a bundle. By default, the one that Git would use."""
    token: str | None = None
    interactive: bool = False
    progress: Progress | None = None

    @contextmanager
    def open(self, git: GitRepository, remote: remotes.Remote, url: str) -> Iterator[OpenRemote]:
        """Connect to one of a remote's URLs."""
        is_bundle = remotes.is_bundle(url)
        prefix = HEADS if is_bundle else _point_refs(git, remote)
        tracking = None if is_bundle else f"{REMOTES}{remotes.tracked_as(git, remote.configured, url)}/"
        with connect(
            git, remote, url, token=self.token, interactive=self.interactive, progress=self.progress
        ) as link:
            if is_bundle:
                link.assumed = list(_on_configured_remotes(git))
            yield OpenRemote(link, prefix, tracking, self.progress)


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
        remote=named.display,
        points=len(receiver.verified),
        branches=outcomes,
        unjoined=unjoined,
        refused=refused | stuck | untracked,
        kept=kept,
        prefix=remote.prefix,
        elsewhere=_other_prefix(project, named.configured, remote.prefix) if named.configured else None,
        code=remote.link.code,
    )
    if result.refused:
        raise _incomplete(result, absent, held, remote.link.lacking)
    return result


def families_named(arguments: Iterable[str]) -> set[str]:
    """Return the branches that the user means. A URL in a branch's place loses its credential here."""
    return {meant_for(remotes.redact(name)) for name in arguments}


def naming_branches(names: Iterable[str], otherwise: str) -> str:
    """Return the hint for an unknown branch. Most often the user has named a Git branch."""
    if not (known := sorted(set(map(meant_for, names)))):
        return otherwise
    listed = ", ".join(known[:_LISTED]) + (", …" if len(known) > _LISTED else "")
    return f"Point Branches are not Git branches; name one of: {listed}"


def _deleted_here(
    project: Project, remote: OpenRemote, found: Mapping[str, str], receiver: Receiver
) -> set[str]:
    """Find the branches that the user has deleted here, and that have not moved on the remote since."""
    before = remote.tracked(project)
    moved = {
        meant_for(name) for name, id in found.items() if before.get(name) != id or id in receiver.verified
    }
    return found.keys() - moved - project.branches.local().keys()


def _follow_all(
    project: Project, remote: OpenRemote, tips: Mapping[str, str], deleted: set[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Move the local branches. Return what became of each, and why any could not move."""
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
    if remotes.is_bundle(result.remote) and not result.branches:
        return Incomplete("damaged", message, "copy the bundle again, as a binary file", result)
    return Incomplete("damaged", message, "any other branches came in; point branch lists them", result)


def _other_prefix(project: Project, remote: str, own: str) -> str | None:
    """Find a `master` among a remote's Git branches that holds Points which no fetch has brought in."""
    for name, tip in project.git.refs.under(f"refs/remotes/{remote}/").items():
        prefix = GIT_BRANCHES + name.removesuffix(DEFAULT_BRANCH)
        is_other = (
            prefix != own and name.endswith(f"/{DEFAULT_BRANCH}") and dag.is_readable(project.load, tip)
        )
        if is_other and not dag.contains(project.load, project.branches.everything().values(), tip):
            return prefix
    return None


class Receiver:
    """Download a remote's tips, and tell the sound ones from the rest. No ref moves here."""

    def __init__(self, project: Project, remote: OpenRemote) -> None:
        self.problems: dict[str, str] = {}
        """What is wrong with each tip that failed."""
        self.verified: set[str] = set()
        """The Points that were new here, and have passed."""
        self._project = project
        self._remote = remote
        self._connection = remote.link
        self._progress = remote.progress
        self._whole = set(project.branches.everything().values())
        """Tips whose whole history is here."""
        self._drafts = set(project.branches.pins().values()).difference(
            project.branches.local().values(), project.branches.tracking().values()
        )
        self._arrived: dict[str, Point] = {}

    def receive(self, wanted: Callable[[str], bool]) -> dict[str, str]:
        """Get the remote's branches whose names are `wanted`, and return all of its branches."""
        found: dict[str, str] = {}

        def lacking() -> list[str]:
            return [id for name, id in found.items() if wanted(name) and not self.has(id)]

        def choose(refs: dict[str, str]) -> list[str]:
            found.update(self._remote.branches(refs))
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
        """Note which of `ids` are in the history of a tip that is whole here."""
        self._whole |= dag.contained(self._project.load, self._whole, filter(self.is_unknown, ids))

    def has(self, id: str) -> bool:
        """Tell whether a tip and all its history are known to be here."""
        return id in self._whole and dag.is_readable(self._project.load, id)

    def is_unknown(self, id: str) -> bool:
        """Tell whether a tip is yet to be downloaded and checked."""
        return id not in self.problems and not self.has(id)

    def _download(self, choose: Choose) -> None:
        # A remote must not be told of history that ends in damage, which this fetch may replace.
        haves = filter(self.has, sorted(self._whole - self._drafts))
        shared = filter(self.has, self._remote.tracked(self._project).values())
        self._connection.fetch(self._remote.prefix, choose, haves, shared)

    def _download_alone(self, tip: str) -> None:
        try:
            self._download(lambda refs: [tip] if tip in refs.values() else [])
        except BadObjects as error:
            self.problems[tip] = error.message
        else:
            self._verify([tip])

    def _verify(self, tips: Sequence[str]) -> None:
        """Check the history of all tips in one walk. If that fails, halve them to find the bad ones."""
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
        """Load a Point. One that has arrived skips the cache, which may know it without its objects."""
        if id not in self._connection.arrived:
            return self._project.load(id)
        if id not in self._arrived:
            self._arrived[id] = self._project.points.read(id)
        return self._arrived[id]


class Tracked(NamedTuple):
    """Say what came of recording a remote's branches."""

    kept: list[str]
    """The local branches that now keep Points which the remote has lost."""
    refused: dict[str, str]
    """Why each of these could not be recorded."""


def track(
    project: Project,
    remote: OpenRemote,
    found: Mapping[str, str],
    wanted: Callable[[str], bool],
    skip: Container[str],
) -> Tracked:
    """Record that the remote holds the branches `found`, and no others of the `wanted` names."""
    prefix, before, refused = remote.tracking, remote.tracked(project), {}
    if prefix is None:
        return Tracked([], {})
    for name in found:
        try:
            check_name(meant_for(name) or name)
        except PointError as error:
            refused[name] = error.message
    tips = {name: id for name, id in found.items() if name not in skip and name not in refused}
    outer = {each for name in found for each in _outer_names(name)}
    in_the_way = [name for name in before if name in outer or found.keys() & _outer_names(name)]
    gone = [name for name in before if name not in found and name not in in_the_way and wanted(name)]
    kept = _keep_what_is_lost(project, prefix, before, dict.fromkeys([*in_the_way, *gone]) | tips)
    for name in in_the_way:
        project.branches.move(prefix + name, before[name], None)
    for name, tip in tips.items():
        try:
            while (old := project.git.refs.get(prefix + name)) != tip:
                project.branches.move(prefix + name, old, tip)
        except PointError as error:
            refused[name] = error.message
    for name in gone:  # last, or gc could take a join's parents
        project.branches.move(prefix + name, before[name], None)
    return Tracked(kept, refused)


def keep_beside(project: Project, branch: str, tip: str) -> str:
    """Make one of a branch's local diverged refs contain `tip`, and return its name."""
    while True:
        diverged = project.branches.diverged(branch)
        name = dag.diverged_destination(project.load, tip, diverged, diverged_name(branch, tip))
        if project.branches.advance(HEADS + name, diverged.get(name), tip):
            return name


def _keep_what_is_lost(
    project: Project, prefix: str, before: Mapping[str, str], changes: Mapping[str, str | None]
) -> list[str]:
    """Give a local ref to each tracked tip that no branch here or on a remote will contain after `changes`.

    A branch that the user has deleted here may go, unless the remote seems to have lost everything.
    """
    leaving = {name: id for name, id in before.items() if changes.get(name, id) != id}
    if not leaving:
        return []
    local = project.branches.local()
    tracking = {REMOTES + name: id for name, id in project.branches.tracking().items()}
    tracking_after = tracking | {prefix + name: id for name, id in changes.items()}
    safe = dag.contained(
        project.load, [*local.values(), *filter(None, tracking_after.values())], leaving.values()
    )
    survives = any(changes.get(name, id) for name, id in before.items())
    deleted = before.keys() - set(map(meant_for, local)) if survives else set()
    kept = (
        keep_beside(project, meant_for(name), tip)
        for name, tip in leaving.items()
        if tip not in safe and meant_for(name) not in deleted and dag.is_readable(project.load, tip)
    )
    return sorted(set(kept))


def _outer_names(name: str) -> list[str]:
    """List the directories of a name: `a` and `a/b` for `a/b/c`."""
    return [name[:at] for at, letter in enumerate(name) if letter == "/"]


def _point_refs(git: GitRepository, remote: remotes.Remote) -> str:
    """Return the prefix under which a remote keeps Point Branches."""
    setting = "POINT_REFS" if git.env.get("POINT_REFS") else f"remote.{remote.configured}.pointRefs"
    value = git.env.get("POINT_REFS") or (remote.configured and git.config.get(setting)) or HEADS
    prefix = value.strip().removesuffix("*").removesuffix("/") + "/"
    is_below_branches = prefix.startswith(GIT_BRANCHES) and prefix != GIT_BRANCHES
    if prefix != HEADS and not (is_below_branches and is_valid_name(prefix + "name")):
        hint = f"give a directory of branches that holds nothing else, such as {GIT_BRANCHES}points/"
        raise PointError("config", f"bad value for {setting}: {value!r}", hint)
    return prefix


def _on_configured_remotes(git: GitRepository) -> Iterator[str]:
    """Yield the tips, of Points and of code, that the configured remotes were last seen to hold."""
    read = Points(git).read
    for name in remotes.names(git):
        yield from git.refs.under(f"{REMOTES}{remotes.component(name)}/").values()
        # Git tracks Point Branches under a prefix too, and does not hear when Point deletes one.
        tips = git.refs.under(f"refs/remotes/{name}/").values()
        yield from (tip for tip in tips if not dag.is_readable(read, tip))
