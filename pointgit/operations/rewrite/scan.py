"""Find what keeps stored Points from being published, and record which of them may have left."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from pointgit.model import dag
from pointgit.model.dag import NO_AUTHOR, Point, short
from pointgit.model.errors import PointError, Progress
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.secrets.text import EDGE, exact_view
from pointgit.operations.project import Project
from pointgit.sessions.state import Ledger

ROTATE = (
    "rotate the secret: revoke it where it was issued, since others may have a copy\n"
    "then let push and redact pass the dead value, which point show ID prints: "
    "git config --add point.secretAllow VALUE"
)
RENAME = "rename it: point branch NEW OLD, then point branch -d OLD"
_SHOWN = 5
_BATCH_BYTES = 2**16


def refuse_secrets(project: Project, points: Sequence[Point], progress: Progress | None) -> None:
    """Stop a push of Points that were saved before a rule was added or a secret became known."""
    found = dict(secrets_in(project.redactor, points, progress))
    if not found:
        return
    listed = ", ".join(f"{short(id)} ({', '.join(found[id])})" for id in list(found)[:_SHOWN])
    if len(found) > _SHOWN:
        listed += f" and {len(found) - _SHOWN} more"
    hint = "point redact\nif a value is no secret: git config --add point.secretAllow VALUE"
    published = dag.contained(project.load, project.branches.tracking().values(), found)
    if found.keys() <= published.union(sent(project)):
        hint = f"an earlier push may have sent them, so point redact will not change them\n{ROTATE}"
    raise PointError("secret", f"nothing was published, because there are secrets in {listed}", hint)


def refuse_names(project: Project, branches: Iterable[str]) -> None:
    """Stop a push of a branch that has a secret in its name."""
    for marked, kinds in map(project.redactor.text, sorted(branches)):
        if kinds:
            message = f"nothing was published, because the branch {marked} has a secret in its name"
            raise PointError("secret", message, RENAME)


def lacks_author(point: Point) -> bool:
    """Tell whether a Point was saved with no Git identity."""
    return point.author.startswith(f"{NO_AUTHOR[0]} <") or point.author.endswith(f"<{NO_AUTHOR[1]}>")


def guard(project: Project) -> AbstractContextManager[BinaryIO]:
    """Return the lock that is held while a push decides what to send, and while Points are being replaced."""
    return project.git.files.lock(project.git.state_dir / "publish.guard")


def note_sending(project: Project, tips: Iterable[str]) -> None:
    """Record, under the guard, what is sent. Even a push that fails may have delivered its objects."""
    tips, branches = list(tips), project.branches
    # A push reads its tips before it takes the guard, and its scan does not know a string that was redacted.
    if dag.contained(project.load, branches.local().values(), tips) != set(tips):
        raise PointError("busy", "a branch was rewritten while this push ran", "point push")
    # Each Point is named, since a tip that is deleted and pruned no longer leads to its parents.
    leaving = dag.newest_first(project.load, tips, without=branches.tracking().values())
    sent(project).add([*tips, *(point.id for point in leaving)])


def sent(project: Project) -> Ledger:
    """Return the list of Points that a push has tried to send."""
    return Ledger(project.git.state_dir / "sent", project.git.files)


def secrets_in(
    redactor: Redactor, points: Sequence[Point], progress: Progress | None
) -> Iterator[tuple[str, list[str]]]:
    """Yield the id of each Point that holds secrets, and their kinds."""
    done = 0
    for batch in _batches(points):
        if len(batch) == 1 or _kinds(redactor, batch):
            for point, segment in batch:
                if kinds := _kinds(redactor, [(point, segment)]):
                    yield point.id, kinds
        done += len(batch)
        if progress:
            progress(f"Looking for secrets: {done:,} of {len(points):,} Points")


def _batches(points: Iterable[Point]) -> Iterator[list[tuple[Point, bytes]]]:
    """Group Points with their segments. A scan has a fixed cost, so small ones share it."""
    batch: list[tuple[Point, bytes]] = []
    size = 0
    for point in points:
        segment = point.segment
        # A string left open by a malformed segment would hide what follows it from the scan.
        if len(segment) > _BATCH_BYTES or exact_view(segment).text.count(EDGE) % 2:
            yield [(point, segment)]
            continue
        batch.append((point, segment))
        if (size := size + len(segment) + len(point.manifest_json)) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _kinds(redactor: Redactor, batch: Sequence[tuple[Point, bytes]]) -> list[str]:
    kinds = redactor.lines(b"\n".join(segment for _, segment in batch))[1]
    kinds += redactor.lines("\n".join(json.dumps(point.message) for point, _ in batch).encode())[1]
    kinds += redactor.manifest({"": [point.manifest for point, _ in batch]})[1]
    return sorted(set(kinds))
