"""Create, move and delete Point Branches."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pointgit.model import dag
from pointgit.model.dag import short
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.operations.query.log import position, tips_at
from pointgit.operations.save.session import Identity
from pointgit.sessions.state import all_records
from pointgit.store.branches import HEADS


class Branch(NamedTuple):
    name: str
    tip: str
    title: str
    current: bool
    """Whether the Session is attached to it."""


class Moved(NamedTuple):
    branch: str
    old: str | None
    new: str | None


def listing(project: Project, identity: Identity) -> list[Branch]:
    def title(tip: str) -> str:
        return project.load(tip).title if dag.is_readable(project.load, tip) else "(unreadable: point doctor)"

    current, _ = position(project, identity)
    return [Branch(name, tip, title(tip), name == current) for name, tip in project.branches.local().items()]


def create(project: Project, identity: Identity, name: str, revision: str | None, force: bool) -> Moved:
    """Start a branch at `revision`, or where the Session stands. No Session attaches to it."""
    project.branches.check_free(name)
    tips = tips_at(project, identity, [] if revision is None else [revision])
    if not tips:
        raise PointError("revision", f"there is no Point to start {name} at", f"point resume --branch {name}")
    if len(tips) > 1:  # a Session that follows its branch has its private drafts beside that
        tips = [tip for tip in tips if not project.load(tip).is_draft] or tips
    if len(tips) > 1:
        raise PointError(
            "revision", "this Session stands on several Points", f"point branch {name} {short(tips[0])}"
        )
    old = project.branches.tip(name)
    if old and not force:
        raise PointError(
            "name", f"the branch {name} exists", f"to move it: point branch -f {name} {short(tips[0])}"
        )
    moved = _move(project, name, old, tips[0])
    project.branches.tidy(name)
    return moved


def delete(project: Project, name: str, force: bool) -> Moved:
    local = project.branches.local()
    tip = local.pop(name, None)
    if tip is None:
        raise PointError("revision", f"there is no branch {name}", "point branch")
    if not force and not dag.contains(
        project.load, [*local.values(), *project.branches.tracking().values()], tip
    ):
        message = f"{name} holds Points that no other branch or remote has"
        raise PointError("conflict", message, f"to lose them: point branch -D {name}")
    return _move(project, name, tip, None)


def _move(project: Project, name: str, old: str | None, new: str | None) -> Moved:
    if old:
        _pin_stranded_sessions(project, [id for id in {**project.branches.local(), name: new}.values() if id])
    if not project.branches.move(HEADS + name, old, new):
        raise PointError(
            "busy", f"{name} moved while this command ran", f"look with point log {name}, then try again"
        )
    return Moved(name, old, new)


def _pin_stranded_sessions(project: Project, remaining: list[str]) -> None:
    """Keep the Points that Sessions build on, whatever happens to the branch that held them."""
    held: dict[str, Sequence[str]] = {}
    for record in all_records(project.git):
        with suppress(PointError):  # a record that cannot be read builds on nothing; `doctor` reports it
            state = record.read()
            tips = state.tips or state.drafts
            held[record.key] = [tip for tip in tips if dag.is_readable(project.load, tip)]
    for key, tips in held.items():
        project.branches.pin(key, tips, remaining)
