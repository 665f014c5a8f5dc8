"""The refs that say what a remote was last seen to hold."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.store.branches import REMOTES, check_name, meant_for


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
