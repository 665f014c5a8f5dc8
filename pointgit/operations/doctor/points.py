"""Check every ref under refs/points/ and every Point that it reaches, and say how to mend each fault."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

from pointgit.git.objects import reading
from pointgit.git.refs import StoredRef, is_object_id, is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.model.dag import MAX_MANIFEST_BYTES, short
from pointgit.model.errors import PointError, Progress
from pointgit.operations.doctor import Problem, quoted
from pointgit.operations.project import Project
from pointgit.sessions.state import all_records
from pointgit.store.branches import HEADS, PINS, REMOTES, ROOT, check_name, meant_for
from pointgit.store.points import Points, Walk, verify_contents


def pack_problems(git: GitRepository) -> Iterator[Problem]:
    for pack in reading.mismatched(git.objects.path, git.objects.format.oid_length):
        index = quoted(pack.with_suffix(".idx"))
        hint = (
            f"if only its index is damaged: rm -f {index} && git index-pack {quoted(pack)}\n"
            f"otherwise set it aside, and point doctor lists what is missing: mv {quoted(pack)} "
            f"{quoted(git.common_dir)} && rm -f {index}"
        )
        yield Problem("file", f"{pack} does not match its index", hint, damage=True)


class Damage(NamedTuple):
    """Say what is wrong with one Point."""

    error: PointError
    object: str | None
    """The one that is missing or corrupt. None if the objects are as they were written."""


class PointChecks:
    """Check Points by their objects alone, as they are asked about, and remember what was found."""

    def __init__(self, git: GitRepository, progress: Progress | None) -> None:
        self._objects, self._progress = git.objects, progress
        self._points, self._walk = Points(git), Walk(git.objects)
        self.load = cache(self._points.read)
        """Reads no cache on disk, which would vouch for a Point whose objects have gone since."""
        self.damage: dict[str, Damage] = {}
        self.damaged_below: dict[str, frozenset[str]] = {}
        """For each Point that has been checked, the damaged ones in its history."""

    def is_sound(self, tip: str) -> bool:
        """Tell whether the Point and all its history are undamaged."""
        for id in self._walk.parents_first([tip]):
            below = frozenset[str]().union(
                *(self.damaged_below.get(each, ()) for each in self._walk.parents[id])
            )
            if damage := self._damage_in(id):
                self.damage[id], below = damage, below | {id}
            self.damaged_below[id] = below
            if self._progress:
                self._progress(f"Checking Points: {len(self.damaged_below):,}")
        return not self.damaged_below[tip]

    def last_sound(self, tip: str) -> str | None:
        """Return the newest sound Point on the line of first parents."""
        while not self.is_sound(tip):
            if not self._walk.parents[tip]:
                return None
            tip = self._walk.parents[tip][0]
        return tip

    def is_foreign(self, id: str) -> bool:
        """Tell whether an object is readable but was never meant as a Point, such as a code commit."""
        if dag.is_readable(self.load, id):
            return False
        try:
            self._intact(id)
            return not self._points.starting_with(id)
        except PointError:
            return False

    def _damage_in(self, id: str) -> Damage | None:
        contents: dict[str, bytes] = {}
        suspect = id
        try:
            for suspect in self._objects_of(id):
                contents[suspect] = self._intact(suspect)
            self._verify(id, contents)
        except PointError as error:
            return Damage(error, None if suspect in contents else suspect)
        return None

    def _verify(self, id: str, contents: dict[str, bytes]) -> None:
        if max(map(len, contents.values())) > MAX_MANIFEST_BYTES:  # the lowest of the limits
            self._points.check_size(id)
        point = self.load(id)
        # Without its parents' generations, the full check would only repeat their damage.
        if all(dag.is_readable(self.load, parent) for parent in point.parents):
            verify_contents(point._replace(read_blob=contents.__getitem__), self.load)

    def _objects_of(self, id: str) -> Iterator[str]:
        """Yield the ids of a Point's objects, each before it is parsed here."""
        yield id
        yield (tree := self._objects.commit(id).tree)
        yield from (entry.id for entry in self._objects.tree(tree)[:2])

    def _intact(self, id: str) -> bytes:
        """Read an object, and raise unless it matches its id."""
        kind, content = self._objects.read(id)
        if self._objects.hash(kind, content) != id:
            raise PointError("damaged", f"object {id} does not match its hash")
        return content


class RefChecks:
    """Check each of Point's refs, and the history that it keeps."""

    def __init__(self, project: Project, points: PointChecks) -> None:
        """List the refs, and raise if that fails."""
        self._project, self._git, self._points = project, project.git, points
        self._stored = project.git.refs.survey(ROOT)
        self.tips: dict[str, str] = {}
        """The refs that name a Point, sound or not. Like `reached`, it is whole once `problems` has ended."""
        self.reached: set[str] = set()

    def problems(self) -> Iterator[Problem]:
        for name, stored in self._stored.items():
            yield from self._check_ref(name, stored)
        sound = {name: tip for name, tip in self.tips.items() if self._points.is_sound(tip)}
        self.reached = set(self._points.damaged_below)
        yield from (self._damaged_point(id, damage) for id, damage in self._points.damage.items())
        for name, tip in sound.items():
            if dag.contains(self._points.load, _successors(name, sound), tip):
                message = f"{name} is not needed, since a branch contains it"
                yield Problem("ref", message, repair=partial(self._drop, name, tip))

    def _check_ref(self, name: str, stored: StoredRef) -> Iterator[Problem]:
        id, is_valid = stored.content, is_valid_name(name)
        if id.startswith("ref:") and is_valid:
            return  # its target is checked under its own name
        is_whole = is_object_id(id) and len(id) == self._git.objects.format.hex_length
        # Git will not delete a ref that it cannot read or name.
        deletion = (
            f"rm {quoted(stored.file)}" if stored.file and not (is_whole and is_valid) else _deletion(name)
        )
        if not is_whole:
            cause = "holds no object id" if id else "is empty or unreadable"
            yield Problem("ref", f"{name} {cause}", self._with_restoring(deletion, name), damage=True)
        elif self._points.is_foreign(id):
            message = f"{name} names {short(id)}, which is not a Point"
            yield Problem("ref", message, self._with_restoring(deletion, name), damage=True)
        else:
            self.tips[name] = id
            rescue = f"point branch rescued-{short(id)} {short(id)} && {deletion}"
            if not is_valid or (name.startswith(HEADS) and not _is_branch_name(name.removeprefix(HEADS))):
                yield Problem("ref", f"{name} has a name that no branch may have", rescue, damage=True)
            elif not name.startswith((HEADS, REMOTES, PINS)):
                yield Problem("ref", f"{name} is no branch, so it is never published", rescue)

    def _with_restoring(self, deletion: str, name: str) -> str:
        """Return the command that deletes a ref, and gets back what it should hold if that is known."""
        if name.startswith(REMOTES):
            return f"{deletion} && point fetch {_remote_of(name)}"
        branch = meant_for(name.removeprefix(HEADS))
        if not name.startswith(HEADS) or not (tip := self._last_saved(branch)):
            return deletion
        new_name = branch if name == HEADS + branch else f"rescued-{short(tip)}"
        return f"{deletion} && point branch -f {quoted(new_name)} {short(tip)}"

    def _last_saved(self, branch: str) -> str | None:
        """Return the newest Point meant for the branch, of those that a Session or a ref names."""
        load = self._points.load
        known = {id for record in all_records(self._git) for id in record.saves()}
        known |= {stored.content for stored in self._stored.values()}
        points = [load(id) for id in known if is_object_id(id) and dag.is_readable(load, id)]
        replaced = {point.manifest.get("replaces") for point in points}
        own = [
            point for point in points if point.manifest.get("branch") == branch and point.id not in replaced
        ]
        return max(own, key=lambda point: (point.generation, point.id)).id if own else None

    def _damaged_point(self, id: str, damage: Damage) -> Problem:
        error = damage.error
        if error.kind == "unsupported":
            return Problem("point", error.message, "upgrade pointgit")
        refs = [name for name, tip in self.tips.items() if id in self._points.damaged_below[tip]]
        cause = error.message if id in error.message else f"Point {id} is damaged: {error.message}"
        message = f"{cause}\nit is in {', '.join(name.removeprefix(ROOT) for name in refs)}"
        hints = [self._restoring_hint(id, damage.object, refs)] if damage.object else []
        return Problem("point", message, "\n".join([*hints, *map(self._giving_up_hint, refs)]), damage=True)

    def _restoring_hint(self, point: str, object: str, refs: list[str]) -> str:
        source = next((_remote_of(name) for name in refs if name.startswith(REMOTES)), "ANOTHER_CLONE")
        loose = self._git.objects.path / object[:2] / object[2:]
        removal = f"rm -f {quoted(loose)} && " if loose.exists() else ""
        return f"to get it back: {removal}git fetch --refetch {source} {point}"

    def _giving_up_hint(self, name: str) -> str:
        tip, branch = self._points.last_sound(self.tips[name]), name.removeprefix(HEADS)
        if tip and name == HEADS + meant_for(branch):
            command = f"point branch -f {quoted(branch)} {short(tip)}"
        else:
            command = _deletion(name)
        return f"to give up on it and what follows it in {name.removeprefix(ROOT)}: {command}"

    def _drop(self, name: str, tip: str) -> None:
        branches = self._project.branches
        others = [id for branch, id in branches.local().items() if HEADS + branch != name]
        if dag.contains(self._points.load, others, tip):
            branches.move(name, tip, None)


def _successors(name: str, tips: dict[str, str]) -> list[str]:
    """Return the tips that make a ref needless: any branch for a pin, and its own for a diverged ref."""
    if name.startswith(PINS):
        return [tip for ref, tip in tips.items() if ref.startswith(HEADS)]
    branch = HEADS + meant_for(name.removeprefix(HEADS))
    return [tips[branch]] if name.startswith(HEADS) and name != branch and branch in tips else []


def _remote_of(name: str) -> str:
    return quoted(name.removeprefix(REMOTES).partition("/")[0])


def _deletion(name: str) -> str:
    return f"git update-ref -d {quoted(name)}"


def _is_branch_name(name: str) -> bool:
    try:
        check_name(meant_for(name) or name)
    except PointError:
        return False
    return True
