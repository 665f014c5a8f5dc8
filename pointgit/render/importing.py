"""What an import says."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import one_line
from pointgit.render.outcomes import unknown_records
from pointgit.render.style import Style, count

if TYPE_CHECKING:
    from pointgit.operations.save.importing import Imported, ImportedPoint


def as_json(result: Imported) -> dict[str, Any]:
    points = [{**point._asdict(), "created": _when(point, "%Y-%m-%dT%H:%M:%SZ")} for point in result.points]
    return {**result._asdict(), **_totals(result), "points": points}


def lines(result: Imported, style: Style) -> Iterator[str]:
    if not result.points:
        yield f"Found {count(result.found, 'Session')} of this repository, and nothing new to import"
        return
    if result.dry_run:
        yield from map(_planned, result.points)
    totals = _totals(result)
    removed = f", {count(totals['redactions'], 'secret')} removed" if totals["redactions"] else ""
    yield (
        f"{'Would import' if result.dry_run else 'Imported'} {count(totals['sessions'], 'Session')} "
        f"as {count(len(result.points), 'draft')} "
        f"[{count(totals['events'], 'event')}{removed}, private]"
    )


def notes(result: Imported) -> Iterator[str]:
    for session in result.busy:
        yield f"left out Session {one_line(session)}, which is running this command or making a commit"
    for place, number in list(result.vanished.items())[:3]:
        yield (
            f"{count(number, 'Session')} ran in {one_line(place)}, which is gone. "
            f"If that was this repository: point import --from {one_line(shlex.quote(place))}"
        )
    yield from unknown_records(result.unknown)
    if result.points and not result.dry_run:
        yield "search, why and blame read them now. To list them: point log --all"


def _planned(point: ImportedPoint) -> str:
    facts = f"{point.agent}, {count(point.events, 'event')}"
    return f"{_when(point, '%Y-%m-%d')} {one_line(point.title)} [{facts}]"


def _totals(result: Imported) -> dict[str, int]:
    return {
        "sessions": len({(point.agent, point.session) for point in result.points}),
        "events": sum(point.events for point in result.points),
        "redactions": sum(point.redactions for point in result.points),
    }


def _when(point: ImportedPoint, layout: str) -> str:
    return time.strftime(layout, time.gmtime(point.created))
