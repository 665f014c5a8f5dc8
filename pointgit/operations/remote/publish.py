"""Get tips onto a remote by the divergence rule, while other clones do the same.

Each round plans against the refs that the remote shows at that moment, and each update is a
compare-and-swap. A diverged ref is removed only in a later round than the join that made it needless,
so a refusal can orphan nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from pointgit.git.files import attempts
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.operations.remote.fetch import OpenRemote, Receiver, track
from pointgit.operations.rewrite import scan
from pointgit.store.branches import diverged_name, meant_for
from pointgit.store.points import verify

_PATIENCE_SECONDS = 3
_MIN_ROUNDS = 10


class Publisher:
    """Publish local tips to one URL."""

    def __init__(self, project: Project, remote: OpenRemote, tips: Mapping[str, str]) -> None:
        """Prepare to publish `tips`: local branches, each before its diverged refs."""
        self.remote = remote
        self._project, self._tips = project, tips
        self._families = set(map(meant_for, tips))
        self._receiver = Receiver(project, remote)
        self._receiver.recognise(tips.values())
        self._held: dict[str, str] = {}
        """The remote's branches, as last seen."""
        self._updates: dict[str, str] = {}
        """What this round asks the remote's branches to become."""
        self._placed: dict[str, str] = {}
        """For each local branch, the remote's that holds its tip or is to."""
        self._leaving: dict[str, Point] = {}
        """The Points that are new to the remote, and have passed the scan."""
        self._tried_removing: set[str] = set()
        self.removed: list[str] = []
        self.refused: dict[str, str] = {}

    def rehearse(self) -> None:
        """Find what would leave, and refuse if it holds a secret. No ref moves on either side."""
        self._learn(self._receiver.receive(self._families.__contains__) if self.remote.tracking else {})
        self._plan()

    def publish(self) -> None:
        """Push in rounds, until no ref is contested and no needless one is left to remove."""
        if not self._tips:
            return
        for _ in attempts(_PATIENCE_SECONDS, at_least=_MIN_ROUNDS):
            contested = self._round()
            if not contested and self._needless() <= self._tried_removing:
                break
        self.refused |= contested

    def accepted(self) -> tuple[list[Point], dict[str, str]]:
        """Return the Points that were new to the remote, and where it holds each local branch."""
        placed = {name: target for name, target in self._placed.items() if target not in self.refused}
        points = list(self._leaving.values())
        if self.refused:
            history = dag.newest_first(self._project.load, [self._tips[name] for name in placed])
            kept = {point.id for point in history}
            points = [point for point in points if point.id in kept]
        return points, placed

    def _round(self) -> dict[str, str]:
        """Push once, and return the refs that had moved meanwhile, or were locked."""
        contested: dict[str, str] = {}
        for ref, refusal in self.remote.link.push(self._commands, haves_prefix=self.remote.prefix).items():
            name = ref.removeprefix(self.remote.prefix)
            if refusal is None and name in self._updates:
                self._held[name] = self._updates[name]
            elif refusal is None:
                self._held.pop(name, None)
                self.removed.append(name)
            elif name in self._updates:  # a diverged ref that cannot be removed does no harm
                (contested if refusal.retry else self.refused)[name] = str(refusal)
        self._track()
        return contested

    def _track(self) -> None:
        """Record what the remote now holds of our branches."""
        ours = {name: id for name, id in self._held.items() if self._is_ours(name)}
        unsound = [name for name, id in ours.items() if not self._receiver.has(id)]
        untracked = track(self._project, self.remote, ours, self._is_ours, skip=unsound).refused
        if causes := [untracked[name] for name in self._placed.values() if name in untracked]:
            message = f"the remote has the Points, but that could not be recorded here: {causes[0]}"
            raise PointError("busy", message, "mend that, then: point fetch")

    def _commands(self, advertised: dict[str, str]) -> dict[str, str | None]:
        """Plan a round against the refs that the remote shows, and return the updates to ask for."""
        self._learn(self.remote.branches(advertised))
        with scan.guard(self._project):
            self._plan()
            scan.note_sending(self._project, self._updates.values())
        needless = sorted(self._needless() - self._tried_removing)
        self._tried_removing.update(needless)
        commands = {**dict.fromkeys(needless), **self._updates}
        return {self.remote.prefix + name: tip for name, tip in commands.items()}

    def _learn(self, held: dict[str, str]) -> None:
        """Download enough of the remote's history to tell which of our Points it lacks."""
        self._held = held
        self._receive(self._families)
        # A diverged ref or another branch that is new to us may hold our history too. A tracking ref is
        # a reason to look, but no proof: the URL may have changed, or the remote may have lost it.
        if any(map(self._receiver.is_unknown, held.values())):
            seen = self.remote.tracked(self._project)
            lacking = (point.id for point in self._lacking(self._tips.values()))
            if dag.contained(self._project.load, seen.values(), lacking):
                families = self._families.union(map(meant_for, seen))
                self._receive({name for name in held if meant_for(name) in families})

    def _receive(self, names: set[str]) -> None:
        """Download these branches of the remote, unless they are here already."""
        receiver, held = self._receiver, self._held
        receiver.recognise(held.values())
        if any(receiver.is_unknown(held[name]) for name in names.intersection(held)):
            receiver.receive(names.__contains__)
            receiver.recognise(held.values())  # what has arrived may contain some of the others

    def _lacking(self, tips: Iterable[str]) -> Iterator[Point]:
        """Yield the history of `tips` that the remote is not known to hold at this moment."""
        held = filter(self._receiver.has, [*self._held.values(), *self.remote.link.assumed])
        return dag.newest_first(self._project.load, tips, held)

    def _plan(self) -> None:
        """Decide where each tip goes, then scan and validate the Points that would leave."""
        self._place()
        new = [point for point in self._lacking(self._updates.values()) if point.id not in self._leaving]
        scan.refuse_names(self._project, self._families.difference(map(meant_for, self._held)))
        scan.refuse_secrets(self._project, new[::-1], self.remote.progress)
        for point in new:  # every clone would refuse the branch for good
            try:
                verify(self._project.points, point.id)
            except PointError as error:
                raise PointError(error.kind, f"nothing was published, because {error}", error.hint) from None
        self._leaving |= {point.id: point for point in new}

    def _place(self) -> None:
        """Apply the divergence rule to each tip, as if those before it had been accepted."""
        load, sound, needless = self._project.load, self._sound(), self._needless()
        taken, self._updates = set(self._held), {}
        for name, tip in self._tips.items():
            branch = meant_for(name)
            refs = sound[branch]
            spare = dag.unused_name(diverged_name(branch, tip) if name == branch else name, tip, taken)
            if refs.get(name) == tip and name not in needless:
                target = name
            elif branch in taken and branch not in refs:  # nothing can be known to advance it
                target = dag.diverged_destination(load, tip, refs, spare)
            else:
                target = dag.destination(load, tip, branch, refs, spare)
            self._placed[name] = target
            advances = target not in taken or (
                refs[target] != tip and dag.contains(load, [tip], refs[target])
            )
            if advances and target not in self.refused:
                self._updates[target] = refs[target] = tip
                taken.add(target)

    def _sound(self) -> dict[str, dict[str, str]]:
        """Return, for each of our branches, the remote's refs of that family whose history is here."""
        families: dict[str, dict[str, str]] = {branch: {} for branch in self._families}
        for name, id in self._held.items():
            if self._is_ours(name) and self._receiver.has(id):
                families[meant_for(name)][name] = id
        return families

    def _needless(self) -> set[str]:
        """Find the remote's diverged refs that its own branch contains already."""
        needless: set[str] = set()
        for branch, refs in self._sound().items():
            if tip := refs.pop(branch, None):
                joined = dag.contained(self._project.load, [tip], refs.values())
                needless.update(name for name, id in refs.items() if id in joined)
        return needless

    def _is_ours(self, name: str) -> bool:
        return meant_for(name) in self._families
