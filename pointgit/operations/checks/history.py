"""Every ref under refs/points/, and every Point that one reaches."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from pointgit.git import pack_files, ref_files
from pointgit.git.ref_files import RefFile
from pointgit.git.ref_reading import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.point import Point, short
from pointgit.operations.checks.findings import Problem, quoted
from pointgit.operations.project import Project
from pointgit.operations.replacing import parents_first
from pointgit.sessions.state import all_records
from pointgit.store.branches import HEADS, PINS, REMOTES, ROOT, check_name, meant_for
from pointgit.store.points import Points
from pointgit.store.verification import verify


class _Uncached(Points):
    """The cache would vouch for a Point whose objects have gone since."""

    def __init__(self, git: GitRepository) -> None:
        super().__init__(git)
        self._read_once = cache(self.read)

    def load(self, id: str) -> Point:
        return self._read_once(id)


def pack_problems(git: GitRepository) -> Iterator[Problem]:
    for pack in pack_files.mismatched(git.objects):
        index = quoted(pack.with_suffix(".idx"))
        hint = (
            f"if only its index is damaged: rm -f {index} && git index-pack {quoted(pack)}\n"
            f"otherwise set it aside, and point doctor lists what is missing: mv {quoted(pack)} "
            f"{quoted(git.common_dir)} && rm -f {index}"
        )
        yield Problem("file", f"{pack} does not match its index", hint, damage=True)


class History:
    def __init__(self, project: Project, progress: Callable[[str], None] | None) -> None:
        self._project, self._git, self._progress = project, project.git, progress
        self._points = _Uncached(project.git)
        self._files = ref_files.survey(project.git.common_dir, ROOT)
        self.tips: dict[str, str] = {}
        """The refs that name a Point, sound or not."""
        self.reached: set[str] = set()
        self._seen: set[str] = set()
        self._damage: dict[str, tuple[PointError, list[str]]] = {}
        self._below: dict[str, frozenset[str]] = {}

    def problems(self) -> Iterator[Problem]:
        for name, file in self._files.items():
            yield from self._check_ref(name, file)
        for tip in self.tips.values():
            self.is_sound(tip)
        self.reached = set(self._below)
        for id, (error, objects) in self._damage.items():
            refs = [name for name, tip in self.tips.items() if id in self._below[tip]]
            cause = error.message if id in error.message else f"Point {id} is damaged: {error.message}"
            message = f"{cause}\nit is in {', '.join(name.removeprefix(ROOT) for name in refs)}"
            if error.kind == "unsupported":
                yield Problem("point", error.message, "upgrade pointgit")
            else:
                yield Problem("point", message, "\n".join(self._ways_out(id, objects, refs)), damage=True)
        yield from self._spare_refs()

    def is_sound(self, tip: str) -> bool:
        """Whether the Point and all its history are."""
        for id in parents_first(self._project, [tip], self._seen):
            self._check_point(id)
        return not self._below[tip]

    def _check_point(self, id: str) -> None:
        parents, bad = self._parents(id), []
        try:
            for each in self._objects_of(id):
                bad = [each]
                if not self._is_intact(each):
                    raise PointError("damaged", f"object {each} does not match its hash")
                bad = []
            # Without its parents' generations, the full check would only repeat their damage.
            if all(dag.is_readable(self._points.load, parent) for parent in parents):
                verify(self._points, id)
            else:
                self._points.load(id)
        except PointError as error:
            self._damage[id] = error, bad
        below = [self._below.get(parent, frozenset()) for parent in parents]
        self._below[id] = frozenset([id] * (id in self._damage)).union(*below)
        if self._progress:
            self._progress(f"Checking Points: {len(self._below):,}")

    def _is_intact(self, id: str) -> bool:
        return self._git.objects.hash(*self._git.objects.read(id)) == id

    def _objects_of(self, id: str) -> Iterator[str]:
        """Each is given before it is read here."""
        yield id
        yield (tree := self._git.objects.commit(id).tree)
        yield from (entry.id for entry in self._git.objects.tree(tree)[:2])

    def _parents(self, id: str) -> tuple[str, ...]:
        try:
            return self._git.objects.commit(id).parents
        except PointError:
            return ()

    def _check_ref(self, name: str, file: RefFile) -> Iterator[Problem]:
        id, branch = file.content, name.removeprefix(HEADS)
        delete = f"rm {quoted(file.loose)}" if file.loose else _deletion(name)
        if id.startswith("ref:") and is_valid_name(name):
            return  # its target is checked under its own name
        if not re.fullmatch(f"[0-9a-f]{{{self._git.objects.format.hex_length}}}", id):
            cause = "holds no object id" if id else "is empty or unreadable"
            yield Problem("ref", f"{name} {cause}", delete + self._restoring(name), damage=True)
        elif self._is_foreign(id):
            hint = (_deletion(name) if is_valid_name(name) else delete) + self._restoring(name)
            yield Problem("ref", f"{name} names {short(id)}, which is not a Point", hint, damage=True)
        else:
            self.tips[name] = id
            rescue = f"point branch rescued-{short(id)} {short(id)} && "
            rescue += _deletion(name) if is_valid_name(name) else delete
            if not is_valid_name(name) or (name.startswith(HEADS) and not _is_branch_name(branch)):
                yield Problem("ref", f"{name} has a name that no branch may have", rescue, damage=True)
            elif not name.startswith((HEADS, REMOTES, PINS)):
                yield Problem("ref", f"{name} is no branch, so it is never published", rescue)

    def _is_foreign(self, id: str) -> bool:
        """A readable object that was never meant as a Point, such as a code commit."""
        try:
            is_unreadable = not dag.is_readable(self._points.load, id)
            return is_unreadable and self._is_intact(id) and not self._points.starting_with(id)
        except PointError:
            return False

    def _restoring(self, name: str) -> str:
        """The rest of a command that deletes a ref: how to get back what it should hold."""
        if name.startswith(REMOTES):
            return f" && point fetch {quoted(name.removeprefix(REMOTES).partition('/')[0])}"
        branch, load = meant_for(name.removeprefix(HEADS)), self._points.load
        known = {id for record in all_records(self._git) for id in record.saves()}
        known |= {file.content for file in self._files.values()}
        points = [
            load(id) for id in known if re.fullmatch("[0-9a-f]{40,64}", id) and dag.is_readable(load, id)
        ]
        replaced = {point.manifest.get("replaces") for point in points}
        own = [p for p in points if p.manifest.get("branch") == branch and p.id not in replaced]
        if not name.startswith(HEADS) or not own:
            return ""
        tip = short(max(own, key=lambda point: (point.generation, point.id)).id)
        return f" && point branch -f {quoted(branch if name == HEADS + branch else f'rescued-{tip}')} {tip}"

    def _ways_out(self, point: str, objects: list[str], refs: list[str]) -> Iterator[str]:
        remotes = [name.removeprefix(REMOTES).partition("/")[0] for name in refs if name.startswith(REMOTES)]
        for id in objects:
            loose = self._git.objects.path / id[:2] / id[2:]
            source = quoted(remotes[0]) if remotes else "ANOTHER_CLONE"
            refetch = f"git fetch --refetch {source} {point}"
            yield f"to get it back: {f'rm -f {quoted(loose)} && ' * loose.exists()}{refetch}"
        for name in refs:
            tip: str | None = self.tips[name]
            while tip and self._below[tip]:
                tip = next(iter(self._parents(tip)), None)
            branch = name.removeprefix(HEADS)
            movable = tip and name == HEADS + meant_for(branch)
            command = f"point branch -f {quoted(branch)} {short(tip or '')}" if movable else _deletion(name)
            yield f"to give up on it and what follows it in {name.removeprefix(ROOT)}: {command}"

    def _spare_refs(self) -> Iterator[Problem]:
        sound = {name: tip for name, tip in self.tips.items() if not self._below[tip]}
        for name, tip in sound.items():
            owner = HEADS + meant_for(name.removeprefix(HEADS))
            if name.startswith(HEADS) and name != owner and owner in sound:
                holders = [sound[owner]]
            else:
                holders = [id for ref, id in sound.items() if name.startswith(PINS) and ref.startswith(HEADS)]
            if dag.contains(self._points.load, holders, tip):
                message = f"{name} is not needed, since a branch contains it"
                yield Problem("ref", message, repair=partial(self._drop, name, tip))

    def _drop(self, name: str, tip: str) -> None:
        branches = self._project.branches
        others = [id for branch, id in branches.local().items() if HEADS + branch != name]
        if dag.contains(self._points.load, others, tip):
            branches.move(name, tip, None)


def _deletion(name: str) -> str:
    return f"git update-ref -d {quoted(name)}"


def _is_branch_name(name: str) -> bool:
    try:
        check_name(meant_for(name) or name)
    except PointError:
        return False
    return True
