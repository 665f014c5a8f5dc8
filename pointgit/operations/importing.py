"""Turning this repository's past Sessions into Points on the branch `imported`.

Every transcript is read before anything is saved, because Sessions overlap in time and the branch is in
order of time. The import saves as a Session of its own. All that it changes of the Sessions it read is
their boundaries, so one that goes on keeps its branch and its parents, and stores nothing twice.
"""

from __future__ import annotations

import marshal
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from pointgit.adapters import detect, records
from pointgit.adapters.interface import Entry, Transcript
from pointgit.git import checkouts
from pointgit.model import dag
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.segment import Line, suggested_title
from pointgit.model.stretches import stretches
from pointgit.operations.caller import Caller, Identity, identify
from pointgit.operations.drafts import Draft, Message
from pointgit.operations.intake import Intake, keys_of
from pointgit.operations.project import Project
from pointgit.operations.save import save
from pointgit.operations.standing import Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.ledger import Ledger
from pointgit.sessions.state import Record, record_for
from pointgit.store.branches import IMPORTED

_NO_GIT_RELATION = {"branch": None, "head": None, "dirty": False, "commit": None}


class ImportedPoint(NamedTuple):
    id: str | None
    """None in a dry run."""
    title: str
    agent: str
    session: str
    created: int
    """When its first event happened, in seconds since 1970."""
    events: int
    redactions: int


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


class _Stretch(NamedTuple):
    """A Point to be. Its lines wait in the spool."""

    point: ImportedPoint
    transcript: Transcript
    offset: int
    unknown: Counter[str]


def import_sessions(
    project: Project,
    author: str | None = None,
    *,
    dry_run: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> Imported:
    """Raises `Incomplete` if a transcript cannot be read, once the others are imported."""
    project.branches.check_free(IMPORTED)
    transcripts = detect.past(project.env, checkouts.tops(project.git))
    busy = _busy(project, transcripts)
    record = Record(project.git, project.git.state_dir / "import")
    with ExitStack() as stack:
        importer = Caller(None, None, author, None)
        standing = None if dry_run else stack.enter_context(holding(project, importer, record))
        plan = _Plan(project, record, stack.enter_context(tempfile.TemporaryFile()))
        # A busy Session is read again at the end, to learn which of its events a fork has brought in.
        for number, transcript in enumerate([*transcripts, *busy], 1):
            progress(f"Reading Session {min(number, len(transcripts))} of {len(transcripts)}")
            plan.read(transcript, taking=transcript not in busy)
        plan.stretches.sort(key=lambda stretch: stretch.point.created)
        points = list(_carry_out(plan, standing, progress)) if standing else [s.point for s in plan.stretches]
    unknown = sum((stretch.unknown for stretch in plan.stretches), Counter[str]())
    names = [transcript.session for transcript in busy]
    result = Imported(IMPORTED, dry_run, len(transcripts), points, names, plan.unreadable, dict(unknown))
    if result.unreadable:
        message = "\n".join(f"skipped {path}: {cause}" for path, cause in result.unreadable.items())
        raise Incomplete("input", message, "mend or move those files, then: point import", result)
    return result


class _Plan:
    """What an import would save. Making it changes nothing in the repository."""

    def __init__(self, project: Project, record: Record, spool: IO[bytes]) -> None:
        self._project, self._spool = project, spool
        self._imported = record.ledger(record.read())
        self._settled = _stored_ids(project)
        """Events that are in a Point, will be in one, or were left behind by a resume."""
        self.stretches: list[_Stretch] = []
        self.elsewhere: dict[Transcript, list[str]] = {}
        """For each Session, the keys of settled events that are still ahead of its boundary."""
        self.unreadable: dict[str, str] = {}

    def read(self, transcript: Transcript, taking: bool) -> None:
        """Add the Session's new events, or none of them if it cannot be read to its end."""
        ids: list[str] = []
        elsewhere: list[str] = []
        try:
            record = record_for(self._project.git, transcript.session)
            ledger = record.ledger(record.read())

            def is_new(entry: Entry) -> bool:
                keys, settled = keys_of(entry), entry.key in self._settled
                if settled and keys[0] not in ledger:
                    elsewhere.extend(keys)
                kept_by_session = self.is_sessions_own(keys[0], ledger)
                if taking or settled or kept_by_session:
                    ids.append(entry.key)
                return taking and not settled and not kept_by_session

            intake = _Reading(self._project, transcript, is_new)
            found = [self._spooled(transcript, *stretch) for stretch in stretches(intake.lines(None))]
            if taking and not ids and (intake.unknown[records.DAMAGED] or not transcript.session):
                raise PointError("input", "it is damaged, or not a transcript")
        except (PointError, OSError) as error:
            self.unreadable[str(transcript.path)] = str(error)
            return
        self.stretches += [*found[:-1], *(last._replace(unknown=intake.unknown) for last in found[-1:])]
        self._settled.update(ids)
        if elsewhere:
            self.elsewhere[transcript] = elsewhere

    def is_sessions_own(self, key: str, ledger: Ledger) -> bool:
        """Whether the Session itself saved an event, or left it behind.

        What an import put behind its boundary does not count, so `imported` can be deleted and made again.
        """
        return key in ledger and key not in self._imported

    def lines(self, stretch: _Stretch) -> list[Line]:
        self._spool.seek(stretch.offset)
        return [Line(*fields) for fields in marshal.load(self._spool)]

    def _spooled(self, transcript: Transcript, began: int | None, lines: list[Line]) -> _Stretch:
        offset = self._spool.tell()
        marshal.dump(list(map(tuple, lines)), self._spool)
        point = ImportedPoint(
            id=None,
            title=suggested_title(lines),
            agent=transcript.agent,
            session=transcript.session,
            created=began or int(transcript.path.stat().st_mtime),
            events=len(lines),
            redactions=sum(line.redactions for line in lines),
        )
        return _Stretch(point, transcript, offset, Counter())


class _Reading(Intake):
    """The wanted entries of a whole transcript, taken in as by a Session with no past."""

    def __init__(self, project: Project, transcript: Transcript, wanted: Callable[[Entry], bool]) -> None:
        never_written = Record(project.git, project.git.state_dir / "import" / "reader")
        super().__init__(Standing(project, Caller(None, None, None, transcript), never_written))
        self._wanted = wanted

    def entries(self, transcript: Transcript, taken: Iterable[str] = ()) -> Iterator[Entry]:
        return filter(self._wanted, super().entries(transcript, taken))


def _carry_out(plan: _Plan, standing: Standing, progress: Callable[[str], object]) -> Iterator[ImportedPoint]:
    project, author = standing.project, standing.caller.author
    standing.state = standing.state._replace(branch=IMPORTED)
    for number, stretch in enumerate(plan.stretches, 1):
        progress(f"Saving Point {number} of {len(plan.stretches)}")
        standing.caller = _caller(stretch.transcript)._replace(author=author)
        with holding(project, standing.caller) as session:
            ledger = _boundary(session, is_fork=stretch.transcript in plan.elsewhere)
            # The Session may have saved since it was read.
            lines = [line for line in plan.lines(stretch) if not plan.is_sessions_own(line.keys[0], ledger)]
            if not lines:
                continue
            intake = Intake(standing)
            intake.unknown = stretch.unknown
            draft = Draft(Message(None), _NO_GIT_RELATION, created=stretch.point.created)
            saved = save(standing, intake, lines, draft)
            ledger.add(key for line in lines for key in line.keys)
        yield stretch.point._replace(
            id=saved.point, title=saved.title, events=saved.events, redactions=saved.redactions
        )
    for transcript, keys in plan.elsewhere.items():
        with holding(project, _caller(transcript)) as session:
            _boundary(session, is_fork=True).add(keys)


def _boundary(session: Standing, is_fork: bool) -> Ledger:
    """A fork finds its origin's branch and parents on its first read, which must precede any boundary."""
    if is_fork and session.caller.transcript and not session.record.ledger(session.state).path.exists():
        next(Intake(session).entries(session.caller.transcript), None)
    return session.record.ledger(session.state)


def _caller(transcript: Transcript) -> Caller:
    return Caller(transcript.session, transcript.agent, None, transcript)


def _busy(project: Project, transcripts: Sequence[Transcript]) -> list[Transcript]:
    """The Sessions whose unsaved events belong in a Point that they are about to make."""
    git = project.git
    slots = [slot for directory in checkouts.git_dirs(git) for slot in captures.slots(git, directory)]
    waiting = [capture for slot in slots if (capture := slot.read()) and not captures.is_expired(capture)]
    sessions = {capture.session for capture in waiting}
    try:
        running = identify(project, Identity(), reading=True).transcript
    except PointError as error:
        if error.kind != "session":
            raise
        running = None  # It is then imported like any other, and its next save goes on from there.
    sessions.add(running.session if running else None)
    return [transcript for transcript in transcripts if transcript.session in sessions]


def _stored_ids(project: Project) -> set[str]:
    """The `id` of every event in a local or fetched Point. An adapter gives an event its key as its id."""
    ids: set[str] = set()
    for point in dag.readable_history(project.load, project.branches.everything().values()):
        with suppress(PointError):  # what cannot be read is not saved, so importing it again is right
            ids.update(id for event in point.events if isinstance(id := event.get("id"), str))
    return ids
