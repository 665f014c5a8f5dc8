"""Secrets in Points that are already stored, and the record of which Points may have left."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from pointgit.model.errors import PointError
from pointgit.model.point import Point, short
from pointgit.operations.project import Project
from pointgit.sessions.ledger import Ledger

_SHOWN = 5


def refuse_secrets(project: Project, points: Sequence[Point], progress: Callable[[str], None] | None) -> None:
    """A Point may have been saved under older rules, or before the user added one."""
    found = []
    for number, point in enumerate(points, 1):
        kinds = project.redactor.lines(point.segment)[1] + project.redactor.text(point.message)[1]
        if kinds:
            found.append(f"{short(point.id)} ({', '.join(sorted(set(kinds)))})")
        if progress:
            progress(f"Looking for secrets: {number:,} of {len(points):,} Points")
    if found:
        more = f" and {len(found) - _SHOWN} more" * (len(found) > _SHOWN)
        raise PointError(
            "secret",
            f"nothing was published, because there are secrets in {', '.join(found[:_SHOWN])}{more}",
            "point redact\nif a value is no secret: git config --add point.secretAllow VALUE",
        )


def guard(project: Project) -> AbstractContextManager[BinaryIO]:
    """Held while a push decides what to send, and while Points are being replaced."""
    return project.git.files.lock(project.git.state_dir / "publish.guard")


def note_sending(project: Project, tips: Iterable[str]) -> None:
    """Even a push that fails or is refused may have delivered its objects."""
    sent(project).add(tips)


def sent(project: Project) -> Ledger:
    return Ledger(project.git.state_dir / "sent", project.git.files)
