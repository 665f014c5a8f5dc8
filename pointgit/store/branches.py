"""Read and move the refs under refs/points/, so that one of them keeps each tip."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import BinaryIO

from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.model.dag import DEFAULT_BRANCH, short
from pointgit.model.errors import PointError

ROOT = "refs/points/"
HEADS = ROOT + "heads/"
REMOTES = ROOT + "remotes/"
PINS = ROOT + "sessions/"
DIVERGED = "diverged/"
IMPORTED = "imported"
"""The branch on which 0.1.0 put its imports. It is pushed only when it is named."""
_PIN_DEPTH = 20


class Branches:
    def __init__(self, git: GitRepository, load: dag.Load) -> None:
        self._git = git
        self._load = load

    def tip(self, branch: str) -> str | None:
        return self._git.refs.get(HEADS + branch)

    def local(self) -> dict[str, str]:
        """Return the Point Branches by name, diverged ones included."""
        return self._git.refs.under(HEADS)

    def tracking(self) -> dict[str, str]:
        """Return what each remote was last seen to hold, by `remote/branch`. That history is published."""
        return self._git.refs.under(REMOTES)

    def pins(self) -> dict[str, str]:
        """Return the drafts and other tips that only a Session's ref keeps, by `session key/id`."""
        return self._git.refs.under(PINS)

    def everything(self) -> dict[str, str]:
        """Return every ref, by its name below refs/points/."""
        return self._git.refs.under(ROOT)

    def diverged(self, branch: str) -> dict[str, str]:
        prefix = f"{DIVERGED}{branch}/"
        return family(
            {prefix + rest: id for rest, id in self._git.refs.under(HEADS + prefix).items()}, branch
        )

    def relatives(self, branch: str) -> dict[str, str]:
        """Return the branch, its diverged tips, and the same on each remote: all that a join selects from."""
        tip = self.tip(branch)
        remote = {
            name: id for name, id in self.tracking().items() if meant_for(name.partition("/")[2]) == branch
        }
        return {**({branch: tip} if tip else {}), **self.diverged(branch), **remote}

    def unjoined(self, branch: str, tips: Iterable[str], contained: Iterable[str] = ()) -> dict[str, str]:
        """Return the relatives that add something to `tips`, by name. `contained` are known not to."""
        tips = list(tips)
        joined = {*tips, *contained}
        names = {id: name for name, id in reversed(self.relatives(branch).items()) if id not in joined}
        readable = [id for id in reversed(names) if dag.is_readable(self._load, id)]
        return {names[id]: id for id in dag.independent(self._load, [*tips, *readable]) if id in names}

    def guard(self) -> AbstractContextManager[BinaryIO]:
        """Lock the branches while a command chooses parents from them, or replaces their tips."""
        return self._git.files.lock(self._git.state_dir / "save.guard")

    def move(self, ref: str, old: str | None, new: str | None) -> bool:
        """Compare and swap a full ref name, once the objects below `new` are safe."""
        swap = partial(self._git.refs.swap, ref, old, new, break_stale_lock=True)
        return self._git.objects.anchor(new, swap) if new else swap()

    def advance(self, ref: str, old: str | None, tip: str) -> bool:
        """Make a ref that holds `old` contain `tip`. False if it has moved meanwhile."""
        if old and dag.contains(self._load, [old], tip):
            return True
        return self.move(ref, old, tip) or self._git.refs.get(ref) == tip

    def destination(self, branch: str, tip: str) -> tuple[str, str | None]:
        """Name the branch that keeps the new Point `tip` by the divergence rule, and what it holds now."""
        current, diverged = self.tip(branch), self.diverged(branch)
        # The branch lacks whatever a diverged ref holds, so a line that goes on needs no walk back to it.
        for name, id in diverged.items():
            if self._load(tip).parents == (id,) and current and not dag.contains(self._load, [tip], current):
                return name, id
        refs = {**({branch: current} if current else {}), **diverged}
        name = dag.destination(self._load, tip, branch, refs, diverged_name(branch, tip))
        return name, refs.get(name)

    def place(self, branch: str, tip: str) -> str:
        """Put a Point on a branch by the divergence rule, and return the name of the ref that holds it."""
        with self.guard():
            while True:
                current = self.tip(branch)
                refs = {**({branch: current} if current else {}), **self.diverged(branch)}
                name = dag.destination(self._load, tip, branch, refs, diverged_name(branch, tip))
                if self.advance(HEADS + name, refs.get(name), tip):
                    break
        self.tidy(name, pins=False)
        return name

    def free_pins(self) -> None:
        """Delete the Sessions' refs whose Points a branch has come to contain."""
        self._drop_spare({PINS + name: id for name, id in self.pins().items()}, list(self.local().values()))

    def unpin(self, session_key: str, tips: Sequence[str]) -> None:
        """Delete a Session's pins at and just below `tips`, which another ref has come to contain."""
        prefix, readable = f"{PINS}{session_key}/", partial(dag.is_readable, self._load)
        pins = {prefix + name: id for name, id in self._git.refs.under(prefix).items() if readable(id)}
        # An older one keeps another line of the Session's, and ruling it out would walk all the history.
        floor = min((self._load(tip).generation for tip in tips if readable(tip)), default=0) - _PIN_DEPTH
        self._drop_spare({ref: id for ref, id in pins.items() if self._load(id).generation > floor}, tips)

    def pin(self, session_key: str, tips: Iterable[str], branches: Iterable[str]) -> None:
        """Keep from `git gc` those of a Session's `tips` that the tips in `branches` do not contain."""
        branches = list(branches)
        for tip in tips:
            if not dag.contains(self._load, branches, tip):
                self.move(pin_ref(session_key, tip), None, tip)

    def tidy(self, name: str, pins: bool = True) -> None:
        """Delete the diverged refs, and the `pins`, that the branch `name` has come to contain."""
        tip = self.tip(name)
        spare = {HEADS + ref: id for ref, id in self.diverged(name).items()}
        spare |= {PINS + ref: id for ref, id in self.pins().items()} if pins else {}
        if tip:
            self._drop_spare(spare, [tip])

    def check_free(self, name: str) -> None:
        """Refuse a name that a branch cannot have, or cannot have beside the existing ones."""
        check_name(name)
        if other := self._git.refs.clash(HEADS + name):
            message = f"a branch {name} cannot exist beside the branch {other.removeprefix(HEADS)}"
            raise PointError("name", message, "choose another name")

    def _drop_spare(self, refs: Mapping[str, str], tips: Sequence[str]) -> None:
        """Delete those of `refs` that `tips` contain. A spare ref does no harm, so it can wait for Git."""
        # A gc that read the other ref before it moved, and this one after it went, would prune the history.
        if refs and self._git.objects.gc_is_running():
            return
        try:
            contained = dag.contained(self._load, tips, refs.values())
            for ref, id in refs.items():
                if id in contained:
                    self.move(ref, id, None)
        except PointError as error:
            if error.kind != "busy":
                raise


def check_name(name: str) -> None:
    if not is_valid_name(HEADS + name) or name.startswith("-") or name in ("HEAD", "@"):
        cause = "Git does not allow it in a ref"
    elif f"{name}/".startswith(DIVERGED):
        cause = "`diverged` is reserved"
    elif name.startswith(DEFAULT_BRANCH + "/"):
        cause = f"it cannot exist beside {DEFAULT_BRANCH}"
    else:
        return
    raise PointError(
        "name", f"{name!r} is not a valid branch name: {cause}", "choose a name such as retry-idea"
    )


def pin_ref(session_key: str, tip: str) -> str:
    return f"{PINS}{session_key}/{tip}"


def diverged_name(branch: str, first_tip: str) -> str:
    return f"{DIVERGED}{branch}/{short(first_tip)}"


def meant_for(name: str) -> str:
    """Return the branch itself, or for a diverged ref the branch that it diverged from."""
    return name.removeprefix(DIVERGED).rpartition("/")[0] if name.startswith(DIVERGED) else name


def family(refs: Mapping[str, str], branch: str) -> dict[str, str]:
    """Pick the branch and its diverged refs out of `refs`."""
    return {name: id for name, id in refs.items() if meant_for(name) == branch}
