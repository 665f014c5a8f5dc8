"""A fork is a new Session whose transcript opens with another's events. It goes on from where that stood."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Entry, Transcript
from pointgit.model import dag
from pointgit.operations.save.session import Standing
from pointgit.sessions.ledger import key_for
from pointgit.sessions.state import Record, find_origin

SAMPLE = 20
"""How many opening entries are looked at."""


def marks(entries: Iterable[Entry]) -> list[str]:
    """Ledger keys by which a fork knows a native transcript's messages. They hide no event from a save."""
    said = (entry for entry in entries if entry.event["type"] == "message" and entry.line is None)
    return [key_for(f"{entry.key} {entry.event.get('content')!s:.200}") for entry in said]


def adopt_origin(standing: Standing, transcript: Transcript, opening: Sequence[Entry]) -> None:
    """From then on the two share one ledger, so neither stores what the other has."""
    state = standing.state
    own = transcript.is_native and transcript.session == standing.caller.session
    if not own or state.origin or standing.record.ledger(state).path.exists():
        return
    if origin := find_origin(standing.project.git, marks(opening)):
        if state.tips is None:
            theirs = origin.read()
            began = str(opening[0].event.get("timestamp"))
            tips = theirs.tips and _as_at_fork(standing.project.load, origin, theirs.tips, transcript, began)
            state = state._replace(branch=theirs.branch, tips=tips, delivered=theirs.delivered)
        standing.write(state._replace(origin=origin.directory.name))


def _as_at_fork(
    load: dag.Load, origin: Record, tips: Sequence[str], fork: Transcript, began: str
) -> Sequence[str]:
    """The origin's tips, less the saves that it made after the two parted."""
    shared, saves = {entry.key for entry in detect.read(fork, Bookmark())}, origin.saves()
    while len(tips) == 1 and tips[0] in saves:
        point = load(tips[0])
        # A fork made after a compaction lacks the earliest events, although it descends from them.
        if point.manifest["created"][:19] < began[:19] or any(e.get("id") in shared for e in point.events):
            break
        tips = point.parents
    return tips
