"""Recognise a Session that a runtime forked from another, and find where the two parted."""

from collections.abc import Container, Sequence
from itertools import islice

from pointgit.adapters import detect
from pointgit.adapters.interface import Bookmark, Transcript
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.model.segment import seconds
from pointgit.operations.project import Project
from pointgit.sessions.state import (
    Record,
    State,
    find_origin,
    fork_marks,
)

OPENING = 20
"""How many of a transcript's first entries are looked at."""
_MARKS = 3


def as_fork(
    project: Project, state: State, transcript: Transcript, saved: Container[str] | None
) -> State | None:
    """Return the state in which a new Session goes on from its origin, or None if it is no fork.

    From then on the two share one ledger, so neither stores what the other has. `saved` is all that any
    ledger holds, if the caller has read them already.
    """
    try:
        opening = list(islice(detect.read(transcript, Bookmark()), OPENING))
    except PointError:
        # A save that needs the transcript will say what is wrong, and one of given events goes on.
        return None
    opening += [entry._replace(key=entry.alias) for entry in opening if entry.alias]
    began = opening[0].event.get("timestamp") if opening else None
    marks = fork_marks(opening)
    marks = [mark for mark in marks[:_MARKS] + marks[-_MARKS:] if saved is None or mark in saved]
    origin = find_origin(project.git, marks, seconds(began))
    if origin is None:
        return None
    theirs, state = origin.read(), state._replace(origin=origin.directory.name)
    if state.tips is not None:
        return state
    newest = theirs.tips if theirs.tips is not None else theirs.drafts
    tips = _before_parting(project.load, origin, newest, transcript, str(began))
    if theirs.tips is not None:
        return state._replace(branch=theirs.branch, tips=tips, delivered=theirs.delivered)
    saves = origin.saves()
    drafts = [tip for tip in tips if tip in saves and project.load(tip).is_draft]
    return state._replace(branch=theirs.branch, drafts=drafts, brief=tips or state.brief)


def _before_parting(
    load: dag.Load, origin: Record, tips: Sequence[str], fork: Transcript, began: str
) -> Sequence[str]:
    """Return the origin's tips, less the saves that it made after the two parted."""
    tips, saves = [tip for tip in tips if dag.is_readable(load, tip)], origin.saves()
    shared = {key for entry in detect.read(fork, Bookmark()) for key in (entry.key, entry.alias) if key}
    while len(tips) == 1 and tips[0] in saves:
        point = load(tips[0])
        # A fork made after a compaction lacks the earliest events, although it descends from them.
        if point.manifest["created"][:19] < began[:19]:
            break
        # A draft that goes on past the parting holds private events that the fork never read.
        if any(event.get("id") in shared for event in point.events[-1 if point.is_draft else 0 :]):
            break
        tips = point.parents
    return tips
