"""Take secrets out of the unpublished history, and out of everything that could bring them back."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from pointgit.model.dag import short
from pointgit.model.errors import Incomplete, Kind, PointError, Progress
from pointgit.operations.project import Project
from pointgit.operations.rewrite import scan
from pointgit.operations.rewrite.points import Exposed, Replaced, Unchecked, WithoutSecrets
from pointgit.operations.rewrite.state import Relocation, Scrubber
from pointgit.operations.save.clean import make_redactor
from pointgit.sessions import captures
from pointgit.sessions.state import all_records

MIN_LITERAL, MAX_LITERAL = 4, 100_000
_SHOWN = 5


class Redacted(NamedTuple):
    """Say what a redaction did, or in a dry run would do."""

    dry_run: bool
    replaced: Sequence[Replaced]
    """Parents first."""
    redactions: int
    """Secrets removed from Points and from files."""
    branches: Sequence[str]
    """The Point Branches that moved."""
    files: Sequence[str]
    """The captures and kept segments that held secrets."""
    exposed: Sequence[Exposed]
    unchecked: Sequence[str]
    """What is wrong with each Point or file that could not be read."""


def redact(
    project: Project, literal: str | None = None, *, dry_run: bool = False, progress: Progress | None = None
) -> Redacted:
    """Remove every secret that can be removed, then raise `Incomplete` if one may remain."""
    redactor, unchecked = make_redactor(project, _forms_of(literal)), Unchecked()
    scrubber = Scrubber(project.git, redactor, dry_run)
    with nullcontext() if dry_run else scan.guard(project):
        points = WithoutSecrets(project, redactor, unchecked, dry_run, progress)
        points.scan(project.branches.everything().values())  # the long part, for which no save has to wait
        branches = (_rehearse if dry_run else _carry_out)(project, points, scrubber, unchecked)
    replaced = list(points.replaced.values())
    result = Redacted(
        dry_run=dry_run,
        replaced=replaced,
        redactions=sum(len(each.kinds) for each in replaced) + sum(scrubber.found.values()),
        branches=[scrubber.text(name) for name in sorted(branches)],
        files=list(map(str, scrubber.found)),
        exposed=points.exposed,
        unchecked=list(unchecked.causes),
    )
    _refuse_remains(
        result, [marked for marked, kinds in map(redactor.text, project.branches.local()) if kinds]
    )
    return result


def _carry_out(
    project: Project, points: WithoutSecrets, scrubber: Scrubber, unchecked: Unchecked
) -> set[str]:
    """Move refs and Sessions, clean files and drop caches. Return the branches that moved."""
    unfinished = captures.unfinished_files(project.git)  # once each Session has been locked, none is in use
    moved = Relocation(project, points, scrubber, unchecked).run()
    scrubber.segments()
    for path in unfinished:
        path.unlink(missing_ok=True)
    project.git.objects.sweep()  # a pack that a killed command was keeping would outlast the prune
    for name in project.branches.local():
        with unchecked.noting():
            project.branches.tidy(name)
    project.points.close()  # or it would write the old Points to a new cache
    if project.points.cache_dir.exists():
        shutil.rmtree(project.points.cache_dir)
    return moved


def _rehearse(project: Project, points: WithoutSecrets, scrubber: Scrubber, unchecked: Unchecked) -> set[str]:
    """Look at all that `_carry_out` would, and return the branches that would move."""
    for record in all_records(project.git):
        with unchecked.noting():
            points.scan(tip for tip in record.read().points if tip in project.git.objects)
    for _, slot in captures.all_slots(project.git):
        with unchecked.noting():
            scrubber.capture(slot)
    scrubber.segments()
    return {name for name, tip in project.branches.local().items() if tip in points.replaced}


def _forms_of(literal: str | None) -> list[str]:
    """Return the string with either kind of line end."""
    if literal is None:
        return []
    if not MIN_LITERAL <= len(literal.strip()) <= MAX_LITERAL:
        message = f"the string to remove must have from {MIN_LITERAL} to {MAX_LITERAL:,} characters"
        raise PointError("input", message, "give the whole secret, and nothing else")
    plain = literal.strip().replace("\r\n", "\n")
    return list(dict.fromkeys((plain, plain.replace("\n", "\r\n"))))


def _refuse_remains(result: Redacted, secret_names: Sequence[str]) -> None:
    """Raise `Incomplete` if a secret may remain: in a Point that others have, a name, or damage."""
    problems_by_hint = {
        scan.ROTATE: [
            *_exposures([each for each in result.exposed if each.published], "is published"),
            *_exposures(
                [each for each in result.exposed if not each.published], "may have been sent by a push"
            ),
        ],
        scan.RENAME: [f"the branch {name} has a secret in its name" for name in secret_names],
        "point doctor, then run point redact again": [
            f"not checked: {cause}" for cause in result.unchecked[:_SHOWN]
        ],
    }
    if hints := [hint for hint, problems in problems_by_hint.items() if problems]:
        kind: Kind = "secret" if result.exposed or secret_names else "damaged"
        message = "\n".join(problem for hint in hints for problem in problems_by_hint[hint])
        raise Incomplete(kind, message, "\n".join(hints), result)


def _exposures(points: Sequence[Exposed], state: str) -> list[str]:
    lines = [
        f"{short(each.point)} {state}, so it keeps its secrets ({', '.join(sorted(set(each.kinds)))})"
        for each in points[:_SHOWN]
    ]
    if len(points) > _SHOWN:
        lines.append(f"and {len(points) - _SHOWN} more like that")
    return lines
