"""Word the results of `sessions`, `accept`, `drop` and `import`."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pointgit.model.dag import short
from pointgit.render.reports import Style, count, join_command, one_line, unknown_records

if TYPE_CHECKING:
    from pointgit.operations.drop import Dropped
    from pointgit.operations.save.importing import Imported, ImportedPoint
    from pointgit.operations.sessions import Accepted, SessionSummary

_ID_WIDTH = 8
_VANISHED = 3


def listing(sessions: Sequence[SessionSummary], ids: Sequence[str], style: Style) -> Iterator[str]:
    """Give a line for each Session, with as much of its id as tells it from all the `ids`."""
    prefixes = _unique_prefixes(ids)
    width = max((len(prefixes[each.id]) for each in sessions), default=0)
    for each in sessions:
        facts = (
            each.updated[:10],
            each.agent,
            each.points and count(each.points, "Point"),
            each.unsaved and count(each.unsaved, "unsaved event"),
        )
        details = one_line(f"[{', '.join(str(fact) for fact in facts if fact)}]")
        id = style("id", one_line(prefixes[each.id].ljust(width)))
        yield f"{id} {each.state:<9} {one_line(each.title)} {style('faint', details)}"


def listing_notes(sessions: Sequence[SessionSummary], shown: int) -> Iterator[str]:
    if not sessions:
        yield "no Sessions here yet; an agent's will be listed, and point fetch brings in published ones"
    if len(sessions) > shown:
        yield f"and {len(sessions) - shown:,} older: point sessions --all"
    if any(each.state == "unsaved" for each in sessions):
        yield "to save the unsaved ones as private drafts: point import"


def accepted(results: Sequence[Accepted], style: Style) -> Iterator[str]:
    for each in results:
        place = style("ref", one_line(each.ref.removeprefix("refs/points/heads/")))
        yield (
            f"Accepted {count(len(each.points), 'Point')} of {one_line(each.session or 'no named Session')} "
            f"on {place}: {one_line(each.title)}"
        )
    if not results:
        yield "No drafts to accept"


def accepted_notes(results: Sequence[Accepted]) -> Iterator[str]:
    for branch in dict.fromkeys(each.branch for each in results if each.diverged):
        yield f"some do not continue {branch}, so they diverged. To join: {join_command(branch)}"
    if results:
        yield "they are still local. To publish them: point push"


def dropped(result: Dropped) -> Iterator[str]:
    unsaved = f" and {count(result.unsaved, 'unsaved event')}" * bool(result.unsaved)
    yield f"Dropped {count(len(result.points), 'Point')}{unsaved}"
    for name, tip in result.branches.items():
        yield one_line(f"{name} is at {short(tip)}" if tip else f"{name} has no Points left")


def dropped_notes(result: Dropped) -> Iterator[str]:
    if result.published:
        yield f"kept {count(result.published, 'published Point')}"
    if result.points:
        yield "their objects stay on disk until Git prunes them: git gc --prune=now"


def import_json(result: Imported) -> dict[str, Any]:
    points = [{**point._asdict(), "created": _when(point, "%Y-%m-%dT%H:%M:%SZ")} for point in result.points]
    return {**result._asdict(), **_totals(result), "points": points}


def imported(result: Imported) -> Iterator[str]:
    if not result.points and result.unreadable:
        yield f"Imported nothing: {count(len(result.unreadable), 'transcript')} could not be read"
        return
    if not result.points:
        yield f"Found {count(result.found, 'Session')} of this repository, and nothing new to import"
        return
    for point in result.points if result.dry_run else ():
        facts = f"{point.agent}, {count(point.events, 'event')}"
        yield f"{_when(point, '%Y-%m-%d')} {one_line(point.title)} [{facts}]"
    totals = _totals(result)
    removed = f", {count(totals['redactions'], 'secret')} removed" if totals["redactions"] else ""
    yield (
        f"{'Would import' if result.dry_run else 'Imported'} {count(totals['sessions'], 'Session')} "
        f"as {count(len(result.points), 'draft')} [{count(totals['events'], 'event')}{removed}, private]"
    )


def import_notes(result: Imported) -> Iterator[str]:
    for session in result.busy:
        yield f"left out Session {one_line(session)}, which is running this command or making a commit"
    for place, number in list(result.vanished.items())[:_VANISHED]:
        yield (
            f"{count(number, 'Session')} ran in {one_line(place)}, which is gone. "
            f"If that was this repository: point import --from {one_line(shlex.quote(place))}"
        )
    yield from unknown_records(result.unknown)
    if result.points and not result.dry_run:
        yield "to list them: point sessions. One is published only after point accept names it"


def _unique_prefixes(ids: Sequence[str]) -> dict[str, str]:
    lengths = dict.fromkeys(ids, _ID_WIDTH)
    for one, other in pairwise(sorted(ids)):
        shared = next((at for at, letter in enumerate(one) if letter != other[at]), len(one))
        for id in (one, other):
            lengths[id] = max(lengths[id], shared + 1)
    return {id: id[:length] for id, length in lengths.items()}


def _totals(result: Imported) -> dict[str, int]:
    return {
        "sessions": len({(point.agent, point.session) for point in result.points}),
        "events": sum(point.events for point in result.points),
        "redactions": sum(point.redactions for point in result.points),
    }


def _when(point: ImportedPoint, layout: str) -> str:
    return time.strftime(layout, time.gmtime(point.created))
