"""List this repository's Sessions, find one by a prefix of its id, and accept its drafts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from time import gmtime, strftime
from typing import Any, NamedTuple

from pointgit import __version__
from pointgit.adapters import detect
from pointgit.adapters.interface import Entry, Transcript
from pointgit.cache import last_answers
from pointgit.git.repository import tops
from pointgit.model import dag
from pointgit.model.dag import DEFAULT_BRANCH, Point
from pointgit.model.errors import PointError
from pointgit.model.events import as_spoken
from pointgit.model.segment import seconds, text_of, title_from, totals
from pointgit.operations.project import Project
from pointgit.operations.save.session import looking
from pointgit.sessions import watched
from pointgit.sessions.state import key_for, saving_name
from pointgit.store.branches import HEADS

_SHOWN = 5
_IF_UNSAVED = "point sessions lists them, and point import saves those that are unsaved"


class SessionSummary(NamedTuple):
    """Describe a Session as `point sessions` lists it."""

    id: str
    agent: str | None
    title: str
    """That of its first Point, or its first request."""
    tip: str | None = None
    """Its newest Point."""
    points: int = 0
    unsaved: int = 0
    """Events of its transcript that are past its boundary."""
    usage: Mapping[str, int] = {}
    """The `input`, `cached` and `output` tokens of its Points and its unsaved events."""
    state: str = "unsaved"
    """`unsaved` if it has no Point. Otherwise its tip is `draft`, `local` or `published`."""
    updated: str = ""
    """The time of its newest Point or unsaved event, in UTC."""


class DraftLine(NamedTuple):
    """Hold consecutive drafts of one Session that no branch or remote holds."""

    session: str | None
    agent: str | None
    branch: str | None
    """The branch that they were meant for. None if the Session was detached."""
    points: list[Point]
    """Oldest first."""


class Accepted(NamedTuple):
    """Report a line of drafts that was put on a branch."""

    session: str | None
    point: str
    title: str
    branch: str
    ref: str
    """The ref that keeps the Point now."""
    diverged: bool
    points: Sequence[str]
    """What no branch or remote held before, oldest first."""


class _Saved(NamedTuple):
    """Hold what a summary needs of one Point. These sort by age."""

    created: str
    generation: int
    id: str
    source: Mapping[str, Any]


def list_sessions(project: Project) -> list[SessionSummary]:
    """List the Sessions that have a Point here or unsaved events in a transcript, newest first."""
    found = {summary.id: summary for summary in _saved_sessions(project)}
    for transcript in unsaved_transcripts(project):
        new = _describe_unsaved(project, transcript)
        if old := found.get(new.id):
            _, usage = totals([old._asdict(), new._asdict()])
            new = old._replace(
                unsaved=old.unsaved + new.unsaved, usage=usage, updated=max(old.updated, new.updated)
            )
        found[new.id] = new
    return sorted(found.values(), key=lambda each: (each.updated, each.id), reverse=True)


def unsaved_transcripts(project: Project) -> list[Transcript]:
    """List the transcripts that have unsaved events, or cannot be read.

    An answer is cached while the transcript and its Session's record stay as they are.
    """
    directories, found = (project.git.state_dir / "sessions").glob("*"), []
    records = {each.name: watched.stamp(each, each / "state.json") for each in directories}
    common = __version__, watched.stamp(project.git.state_dir / "import")
    with last_answers(project.points.cache_dir / "unsaved", project.git.files) as (known, kept):
        for transcript in past_transcripts(project):
            record = records.get(key_for(transcript.session))
            key = key_for(f"{common} {transcript} {watched.fingerprint(transcript)} {record}")
            may_keep = key in known or watched.shows_every_change(transcript)
            state = known.get(key) or _transcript_state(project, transcript)
            # A Session that has a record may share its boundary with another, whose saves would not show.
            if may_keep and (state == "saved" or (state == "unsaved" and not record)):
                kept[key] = state
            if state != "saved":
                found.append(transcript)
    return found


def past_transcripts(project: Project) -> list[Transcript]:
    return [each for each in detect.past(project.env, tops(project.git)) if each.session]


def points_by_session(project: Project) -> dict[str, list[Point]]:
    """Group every local or fetched Point by the Session that it came from, newest first."""
    found = defaultdict(list)
    for point in dag.readable_history(project.load, project.branches.everything().values()):
        if (session := point.session) is not None:
            found[session].append(point)
    return dict(found)


def choose_session(prefix: str, ids: Iterable[str]) -> str:
    """Return the one id that is, or starts with, `prefix`. A Session comes before its own sub-agents."""
    found = sorted({id for id in ids if prefix and id.startswith(prefix)})
    if not found:
        raise PointError("revision", f"no saved Session's id starts with {prefix!r}", _IF_UNSAVED)
    if found[0] != prefix and not all(id.startswith(f"{found[0]}.") for id in found[1:]):
        names = ", ".join(found[:_SHOWN]) + ", …" * (len(found) > _SHOWN)
        raise PointError("revision", f"{prefix} is ambiguous: it starts {names}", "give more of the id")
    return found[0]


def draft_lines(project: Project) -> list[DraftLine]:
    """Return the drafts that no branch or remote holds, in lines. A resume starts a new line."""
    lines = _lines(point for point in _unbranched(project) if point.is_draft)
    tips = [(line[-1].manifest, line) for line in lines]
    return [
        DraftLine(line[-1].session, tip["source"].get("agent"), tip.get("branch"), line) for tip, line in tips
    ]


def accept(
    project: Project, sessions: Sequence[str] = (), *, all: bool = False, branch: str | None = None
) -> list[Accepted]:
    """Put the drafts of the named Sessions, or of `all`, on `branch` or the one that they were meant for."""
    from pointgit.operations.automatic import save_missed

    if bool(sessions) == all:
        raise PointError("usage", "name Sessions, or give --all", "point sessions")
    save_missed(project)
    known = points_by_session(project) if sessions else {}
    ids = {choose_session(prefix, known) for prefix in sessions}
    chosen = (point for point in _unbranched(project) if (point.is_draft if all else point.session in ids))
    tips = sorted((line[-1] for line in _lines(chosen)), key=_age)
    return accept_points(project, [tip.id for tip in tips], branch)


def accept_points(project: Project, ids: Sequence[str], branch: str | None = None) -> list[Accepted]:
    """Put each Point and its history on a branch by the divergence rule. No Point is changed or made."""
    branches, accepted = project.branches, []
    project.git.refs.recover()
    waiting = {point.id: point for point in _unbranched(project)}
    targets = [branch or project.load(id).manifest.get("branch") or DEFAULT_BRANCH for id in ids]
    for target in {*targets, *([] if branch is None else [branch])}:
        branches.check_free(target)
    for point, target in zip(map(project.load, ids), targets, strict=True):
        name = branches.place(target, point.id)
        new = _take_history(waiting, point.id)
        accepted.append(
            Accepted(point.session, point.id, point.title, target, HEADS + name, name != target, new)
        )
    branches.free_pins()
    return accepted


def _saved_sessions(project: Project) -> Iterator[SessionSummary]:
    branches = project.branches
    published, on_branch = set(branches.tracking().values()), set(branches.local().values())
    by_session: dict[str, list[_Saved]] = defaultdict(list)
    # A Point comes before its parents, so one walk also tells which refs reach it.
    for point in dag.readable_history(project.load, branches.everything().values()):
        for reached in (published, on_branch):
            if point.id in reached:
                reached.update(point.parents)
        manifest = point.manifest
        if isinstance(session := manifest["source"].get("session"), str):
            created, source = str(manifest.get("created")), manifest["source"]
            by_session[session].append(_Saved(created, point.generation, point.id, source))
    for session, saves in by_session.items():
        first, last = min(saves), max(saves)
        is_draft = last.id not in on_branch and project.load(last.id).is_draft
        yield SessionSummary(
            id=session,
            agent=last.source.get("agent"),
            title=project.load(first.id).title,
            tip=last.id,
            points=len(saves),
            usage=totals(save.source for save in saves)[1],
            state="published" if last.id in published else "draft" if is_draft else "local",
            updated=last.created,
        )


def _describe_unsaved(project: Project, transcript: Transcript) -> SessionSummary:
    summary, usage = (
        SessionSummary(saving_name(project.git, transcript.session), transcript.agent, ""),
        Counter[str](),
    )
    count, request, when = 0, "", ""
    try:
        for entry in _unsaved(project, transcript):
            count, when = count + 1, entry.event.get("timestamp", when)
            if not request:
                event = as_spoken(entry.event)
                request = (
                    text_of(event) if event.get("role") == "user" or entry.event["type"] == "task" else ""
                )
            if entry.usage:
                usage.update(entry.usage)
    except PointError as error:
        return summary._replace(title=f"(unreadable: {error.message})")
    title = title_from(project.redactor.text(request)[0])
    updated = strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(time)) if (time := seconds(when)) else ""
    return summary._replace(title=title, unsaved=count, usage=dict(usage), updated=updated)


def _transcript_state(project: Project, transcript: Transcript) -> str:
    try:
        return "unsaved" if any(_unsaved(project, transcript)) else "saved"
    except PointError:
        return "unreadable"


def _unsaved(project: Project, transcript: Transcript) -> Iterable[Entry]:
    # `log` and `show` need none of a save's modules.
    from pointgit.operations.save.drafts import caller_for
    from pointgit.operations.save.new_events import unsaved_entries

    return unsaved_entries(looking(project, caller_for(project, transcript))).entries


def _unbranched(project: Project) -> list[Point]:
    """Return the Points that only Sessions' refs keep, oldest first."""
    branches = project.branches
    pins = [id for id in branches.pins().values() if dag.is_readable(project.load, id)]
    return dag.oldest_first(project.load, pins, [*branches.local().values(), *branches.tracking().values()])


def _lines(points: Iterable[Point]) -> list[list[Point]]:
    """Chain each Point, oldest first, to a parent from the same Session."""
    by_tip: dict[str, list[Point]] = {}
    for point in points:
        ends = (id for id in point.parents if id in by_tip and by_tip[id][-1].session == point.session)
        line = by_tip[point.id] = by_tip.pop(next(ends, ""), [])
        line.append(point)
    return list(by_tip.values())


def _take_history(waiting: dict[str, Point], tip: str) -> list[str]:
    """Remove a Point and its ancestors from `waiting`, and return their ids, oldest first."""
    taken, pending = [], [tip]
    while pending:
        if point := waiting.pop(pending.pop(), None):
            taken.append((point.generation, point.id))
            pending += point.parents
    return [id for _, id in sorted(taken)]


def _age(point: Point) -> tuple[str, int]:
    return str(point.manifest.get("created")), point.generation
