"""Getting tips onto a remote by the divergence rule, while other clones do the same.

Each round plans against the refs that the remote shows at that moment, and each update is a
compare-and-swap. A diverged ref is removed only in a later round than the join that made it needless,
so a refusal can orphan nothing.
"""

from __future__ import annotations

from collections.abc import Mapping

from pointgit.git.files import attempts
from pointgit.git.transport.connection import Connection
from pointgit.model import dag
from pointgit.model.point import Point
from pointgit.operations import leaks
from pointgit.operations.fetch import Progress, Receiver, branches_in, track
from pointgit.operations.project import Project
from pointgit.store.branches import HEADS, REMOTES, diverged_name, family, meant_for

_PATIENCE_SECONDS = 3
_MIN_ROUNDS = 10


class Publisher:
    def __init__(
        self,
        project: Project,
        link: Connection,
        remote: str,
        tips: Mapping[str, str],
        progress: Progress | None,
    ) -> None:
        """`tips` holds local branches, each before its diverged refs."""
        self._project, self._link, self._remote, self._tips = project, link, remote, tips
        self._progress = progress
        self._receiver = Receiver(project, link, progress)
        self._held: dict[str, str] = {}
        self._updates: dict[str, str] = {}
        self._placed: dict[str, str] = {}
        self._leaving: dict[str, Point] = {}
        self._tried_removing: set[str] = set()
        self.removed: list[str] = []
        self.refused: dict[str, str] = {}

    def rehearse(self) -> None:
        """Find what would leave, and refuse if it holds a secret. No ref moves on either side."""
        self._plan(self._receiver.receive(self._is_ours))

    def publish(self) -> None:
        contested: dict[str, str] = {}
        for _ in attempts(_PATIENCE_SECONDS, at_least=_MIN_ROUNDS) if self._tips else ():
            contested = self._round()
            if not contested and not self._needless():
                break
        self.refused |= contested

    def accepted(self) -> tuple[list[Point], dict[str, str]]:
        """The Points that were new to the remote, and where it holds each local branch."""
        placed = {name: target for name, target in self._placed.items() if target not in self.refused}
        points = sorted(self._leaving.values(), key=lambda point: (point.generation, point.id))
        if self.refused:
            kept = {
                point.id
                for point in dag.newest_first(self._project.load, map(self._tips.__getitem__, placed))
            }
            points = [point for point in points if point.id in kept]
        return points, placed

    def _round(self) -> dict[str, str]:
        """One conversation. Returns the refs that had moved meanwhile, or were locked."""
        contested: dict[str, str] = {}
        for ref, refusal in self._link.push(self._commands, haves_prefix=HEADS).items():
            name = ref.removeprefix(HEADS)
            if refusal is None and name in self._updates:
                self._held[name] = self._updates[name]
            elif refusal is None:
                self._held.pop(name, None)
                self.removed.append(name)
            elif name in self._updates:  # a diverged ref that cannot be removed does no harm
                (contested if refusal.retry else self.refused)[name] = str(refusal)
        ours = {name: id for name, id in self._held.items() if self._is_ours(name)}
        unsound = [name for name, id in ours.items() if not self._receiver.has(id)]
        track(self._project, self._remote, ours, self._is_ours, skip=unsound)
        return contested

    def _commands(self, advertised: dict[str, str]) -> dict[str, str | None]:
        held, receiver = branches_in(advertised), self._receiver
        if any(
            self._is_ours(name) and not (receiver.has(id) or id in receiver.problems)
            for name, id in held.items()
        ):
            receiver.receive(self._is_ours)
        with leaks.guard(self._project):
            self._plan(held)
            leaks.note_sending(self._project, self._updates.values())
        needless = self._needless()
        self._tried_removing.update(needless)
        return {HEADS + name: tip for name, tip in {**dict.fromkeys(needless), **self._updates}.items()}

    def _plan(self, held: dict[str, str]) -> None:
        load, has = self._project.load, self._receiver.has
        self._held, self._updates = held, {}
        for name, tip in self._tips.items():
            branch, refs = meant_for(name), {**held, **self._updates}
            spare = name if name != branch and name not in refs else diverged_name(branch, tip)
            sound = {ref: id for ref, id in family(refs, branch).items() if has(id)}
            if branch in refs and branch not in sound:  # nothing can be known to advance it
                target = dag.diverged_destination(load, tip, sound, spare)
            else:
                target = dag.destination(load, tip, branch, sound, spare)
            self._placed[name] = target
            if target in refs and target not in sound:
                self.refused[target] = "it holds a Point that cannot be read"
            elif target not in self.refused and not dag.contains(
                load, filter(None, [sound.get(target)]), tip
            ):
                self._updates[target] = tip
        self._check_leaving([id for id in held.values() if id in self._receiver.sound])

    def _check_leaving(self, held: list[str]) -> None:
        seen = self._project.git.refs.under(f"{REMOTES}{self._remote}/").values()
        history = dag.oldest_first(self._project.load, self._updates.values(), without=[*held, *seen])
        new = [point for point in history if point.id not in self._leaving]
        leaks.refuse_secrets(self._project, new, self._progress)
        self._leaving |= {point.id: point for point in new}

    def _needless(self) -> list[str]:
        """The remote's diverged refs that its own branch contains already."""
        has, held = self._receiver.has, self._held
        return [
            name
            for name, id in held.items()
            if (branch := meant_for(name)) != name
            and self._is_ours(name)
            and name not in self._tried_removing
            if branch in held and has(held[branch]) and has(id)
            if dag.contains(self._project.load, [held[branch]], id)
        ]

    def _is_ours(self, name: str) -> bool:
        return meant_for(name) in map(meant_for, self._tips)
