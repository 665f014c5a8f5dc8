"""List this repository's Sessions, find one by a prefix of its id, and accept its drafts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Transcript
from pointgit.git.repository import tops
from pointgit.model import dag
from pointgit.model.dag import DEFAULT_BRANCH, Point
from pointgit.model.errors import PointError
from pointgit.model.segment import text_of, title_from, totals
from pointgit.operations.project import Project
from pointgit.operations.save.session import looking
from pointgit.store.branches import HEADS

_SHOWN = 5
_IF_UNSAVED = "point sessions lists them, and point import saves those that are unsaved"


class SessionSummary(NamedTuple):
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
    """Consecutive drafts of one Session that no branch or remote holds."""

    session: str | None
    agent: str | None
    branch: str | None
    """The branch that they were meant for. None if the Session was detached."""
    points: list[Point]
    """Oldest first."""


class Accepted(NamedTuple):
    session: str | None
    point: str
    title: str
    branch: str
    ref: str
    """The ref that keeps the Point now."""
    diverged: bool
    points: Sequence[str]
    """What no branch or remote held before, oldest first."""


def list_sessions(project: Project) -> list[SessionSummary]:
    """List the Sessions that have a Point here or unsaved events in a transcript, newest first."""
    branches = project.branches
    published = {point.id for point in dag.readable_history(project.load, branches.tracking().values())}
    unbranched = {point.id for point in _unbranched(project)}
    found = {}
    for id, points in points_by_session(project).items():
        manifests = [point.manifest for point in points]
        tip, newest = max(zip(points, manifests, strict=True), key=lambda pair: _age(*pair))
        first = min(zip(points, manifests, strict=True), key=lambda pair: _age(*pair))[0]
        is_draft = tip.id in unbranched and tip.is_draft
        found[id] = SessionSummary(
            id=id,
            agent=newest["source"].get("agent"),
            title=first.title,
            tip=tip.id,
            points=len(points),
            usage=totals(manifest["source"] for manifest in manifests)[1],
            state="published" if tip.id in published else "draft" if is_draft else "local",
            updated=str(newest.get("created")),
        )
    for new in unsaved_sessions(project):
        old = found.get(new.id) or new._replace(unsaved=0, usage={})
        usage, updated = totals([old._asdict(), new._asdict()])[1], max(old.updated, new.updated)
        found[new.id] = old._replace(unsaved=old.unsaved + new.unsaved, usage=usage, updated=updated)
    return sorted(found.values(), key=lambda each: (each.updated, each.id), reverse=True)


def unsaved_sessions(project: Project, limit: int | None = None) -> Iterator[SessionSummary]:
    """Describe each transcript that has unsaved events, reading at most `limit` of them."""
    from pointgit.operations.save.drafts import caller_for
    from pointgit.operations.save.new_events import unsaved_entries

    for transcript in past_transcripts(project):
        caller = caller_for(project, transcript)
        summary, usage = SessionSummary(str(caller.session), transcript.agent, ""), Counter[str]()
        count, request, when = 0, "", ""
        try:
            for entry in islice(unsaved_entries(looking(project, caller)).entries, limit):
                count, when = count + 1, entry.event.get("timestamp", when)
                if not request and (entry.event.get("role") == "user" or entry.event["type"] == "task"):
                    request = text_of(entry.event)
                if entry.usage:
                    usage.update(entry.usage)
        except PointError as error:
            yield summary._replace(title=f"(unreadable: {error.message})")
            continue
        if count:
            title = title_from(project.redactor.text(request)[0]) if limit is None else ""
            yield summary._replace(title=title, unsaved=count, usage=usage, updated=when and f"{when[:19]}Z")


def past_transcripts(project: Project) -> list[Transcript]:
    return [each for each in detect.past(project.env, tops(project.git)) if each.session]


def points_by_session(project: Project) -> dict[str, list[Point]]:
    """Group every local or fetched Point by the Session that it came from, newest first."""
    found = defaultdict(list)
    for point in dag.readable_history(project.load, project.branches.everything().values()):
        if point.session is not None:
            found[point.session].append(point)
    return dict(found)


def resolve_session(project: Project, prefix: str) -> str:
    """Return the id of the Session, among those that have a Point, that `prefix` names."""
    return choose_session(prefix, points_by_session(project))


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
    return [
        DraftLine(line[-1].session, manifest["source"].get("agent"), manifest.get("branch"), line)
        for line in lines
        for manifest in [line[-1].manifest]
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
    tips = sorted((line[-1] for line in _lines(chosen)), key=lambda point: _age(point, point.manifest))
    return accept_points(project, [tip.id for tip in tips], branch)


def accept_point(project: Project, id: str, branch: str | None = None) -> Accepted:
    return accept_points(project, [id], branch)[0]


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


def _age(point: Point, manifest: Mapping[str, object]) -> tuple[str, int]:
    return str(manifest.get("created")), point.generation
