"""Secrets in Points that are already stored, and the record of which Points may have left."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.point import Point, short
from pointgit.model.secrets.manifests import redacted_manifest
from pointgit.operations.project import Project
from pointgit.sessions.ledger import Ledger

ROTATE = (
    "rotate the secret: revoke it where it was issued, since others may have a copy\n"
    "then let push and redact pass the dead value, which point show ID prints: "
    "git config --add point.secretAllow VALUE"
)
RENAME = "rename it: point branch NEW OLD, then point branch -d OLD"
_SHOWN = 5


def refuse_secrets(project: Project, points: Sequence[Point], progress: Callable[[str], None] | None) -> None:
    """A Point may have been saved under older rules, or before the user added one."""
    found, redactor = {}, project.redactor
    for number, point in enumerate(points, 1):
        kinds = redactor.lines(point.segment)[1] + redactor.text(point.message)[1]
        kinds += redacted_manifest(redactor, point.manifest)[1]
        if kinds:
            found[point.id] = f"{short(point.id)} ({', '.join(sorted(set(kinds)))})"
        if progress:
            progress(f"Looking for secrets: {number:,} of {len(points):,} Points")
    if found:
        more = f" and {len(found) - _SHOWN} more" * (len(found) > _SHOWN)
        listed = ", ".join(list(found.values())[:_SHOWN])
        hint = "point redact\nif a value is no secret: git config --add point.secretAllow VALUE"
        published = dag.contained(project.load, project.branches.tracking().values(), found)
        if found.keys() <= published.union(sent(project)):
            hint = f"an earlier push may have sent them, so point redact will not change them\n{ROTATE}"
        raise PointError(
            "secret", f"nothing was published, because there are secrets in {listed}{more}", hint
        )


def refuse_names(project: Project, branches: Iterable[str]) -> None:
    for marked, kinds in map(project.redactor.text, sorted(branches)):
        if kinds:
            message = f"nothing was published, because the branch {marked} has a secret in its name"
            raise PointError("secret", message, RENAME)


def guard(project: Project) -> AbstractContextManager[BinaryIO]:
    """Held while a push decides what to send, and while Points are being replaced."""
    return project.git.files.lock(project.git.state_dir / "publish.guard")


def note_sending(project: Project, tips: Iterable[str]) -> None:
    """Under the guard. Even a push that fails or is refused may have delivered its objects."""
    tips, branches = list(tips), project.branches
    # A push reads its tips before it takes the guard, and its scan does not know a string that was redacted.
    if dag.contained(project.load, branches.local().values(), tips) != set(tips):
        raise PointError("busy", "a branch was rewritten while this push ran", "point push")
    # Each Point is named, since a tip that is deleted and pruned no longer leads to its parents.
    leaving = dag.newest_first(project.load, tips, without=branches.tracking().values())
    sent(project).add([*tips, *(point.id for point in leaving)])


def sent(project: Project) -> Ledger:
    return Ledger(project.git.state_dir / "sent", project.git.files)
