"""Turning this repository's past Sessions into Points on the branch `imported`.

Every transcript is read before anything is saved, because Sessions overlap in time and the branch is in
order of time. The import saves as a Session of its own, and changes nothing of the Sessions that it reads.
"""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Transcript
from pointgit.git import checkouts
from pointgit.model.errors import Incomplete
from pointgit.model.progress import Progress
from pointgit.operations import records
from pointgit.operations.caller import Caller, Identity, identify_if_possible
from pointgit.operations.drafts import Draft, Message
from pointgit.operations.import_plan import ImportedPoint, Plan
from pointgit.operations.imported import import_record
from pointgit.operations.intake import Intake, cursor_name
from pointgit.operations.project import Project
from pointgit.operations.save import save
from pointgit.operations.standing import Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.state import record_for
from pointgit.store.branches import IMPORTED

_NO_GIT_RELATION = {"branch": None, "head": None, "dirty": False, "commit": None}


class Imported(NamedTuple):
    branch: str
    dry_run: bool
    found: int
    """Sessions, whether or not they had anything new."""
    points: Sequence[ImportedPoint]
    """Oldest first."""
    busy: Sequence[str]
    """Sessions that were left out: the one that runs the import, and any in the middle of a commit."""
    unreadable: Mapping[str, str]
    """The cause, for each transcript's path."""
    unknown: Mapping[str, int]
    """Types of transcript record that the adapters did not know and left out, with counts."""


def import_sessions(
    project: Project,
    author: str | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = lambda _: None,
) -> Imported:
    """Raises `Incomplete` if a transcript cannot be read, once the others are imported."""
    project.branches.check_free(IMPORTED)
    found = detect.past(project.env, checkouts.tops(project.git))
    busy = _busy_sessions(project, found)
    lock = (
        nullcontext()
        if dry_run
        else holding(project, Caller(None, None, author, None), import_record(project))
    )
    with lock as importer, tempfile.TemporaryFile() as spool:
        plan = Plan(project, spool)
        for number, transcript in enumerate(found, 1):
            progress(f"Reading Session {number} of {len(found)}")
            if transcript.session not in busy:
                plan.add(transcript)
        points = list(_carry_out(plan, importer, progress)) if importer else [s.point for s in plan.stretches]
    unknown = sum((stretch.unknown for stretch in plan.stretches), Counter[str]())
    result = Imported(IMPORTED, dry_run, len(found), points, busy, plan.unreadable, dict(unknown))
    if result.unreadable:
        message = "\n".join(f"skipped {path}: {cause}" for path, cause in result.unreadable.items())
        raise Incomplete("input", message, "mend or move those files, then: point import", result)
    return result


def _carry_out(plan: Plan, importer: Standing, progress: Progress) -> Iterator[ImportedPoint]:
    importer.record.ledger(importer.state).add(plan.fetched)
    importer.state = importer.state._replace(branch=IMPORTED)
    stretches = plan.stretches
    for number, stretch in enumerate(stretches, 1):
        progress(f"Saving Point {number} of {len(stretches)}")
        point = stretch.point
        importer.caller = importer.caller._replace(session=point.session, agent=point.agent)
        # The Session may be saving the same events at this moment.
        with record_for(importer.project.git, point.session).lock():
            if not (lines := plan.unsaved_lines(stretch)):
                continue
            intake = Intake(importer)
            intake.unknown = stretch.unknown
            draft = Draft(Message(None), _NO_GIT_RELATION, created=point.created)
            saved = save(importer, intake, lines, draft)
        yield point._replace(
            id=saved.point, title=saved.title, events=saved.events, redactions=saved.redactions
        )


def _busy_sessions(project: Project, transcripts: Sequence[Transcript]) -> list[str]:
    """Those whose unsaved events belong in a Point that they are about to make."""
    found = (slot.read() for _, slot in records.all_slots(project.git))
    waiting = [capture for capture in found if capture and not captures.is_expired(capture)]
    sessions = {_running_session(project), *(capture.session for capture in waiting)}
    captured = {name for capture in waiting for name in capture.cursors}
    return [each.session for each in transcripts if each.session in sessions or cursor_name(each) in captured]


def _running_session(project: Project) -> str | None:
    """The runtime's own name for it, whatever POINT_SESSION says.

    One that is in doubt is imported like any other, and its next save goes on from there.
    """
    transcript = identify_if_possible(project, Identity(), reading=True).transcript
    return transcript.session if transcript else None
