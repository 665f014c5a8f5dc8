"""Remove unpublished Points, by moving every ref and Session that stands on them to what lies below.

Their events stay behind their Session's boundary, so no hook or import brings them back. A ref reaches each
Point until the last step that concerns it, so a run that was killed can simply be repeated.
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.interface import Transcript
from pointgit.model import dag
from pointgit.model.dag import Point, short
from pointgit.model.errors import PointError
from pointgit.operations import sessions
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import caller_for, pass_over
from pointgit.operations.save.new_events import keys_of, unsaved_entries
from pointgit.operations.save.session import OpenSession, cursor_name, holding, holding_record
from pointgit.sessions.state import Record, all_records, record_for, saving_name
from pointgit.store.branches import HEADS, PINS, meant_for

_SHOWN = 5

Doomed = Mapping[str, Point]


class Dropped(NamedTuple):
    """Report what a drop removed."""

    points: Sequence[str]
    """Oldest first."""
    unsaved: int
    """Events of the named Sessions that no Point held, and that none will."""
    branches: Mapping[str, str | None]
    """The new tip of each branch that moved. None for one that has no Points left."""
    published: int
    """Points of the named Sessions that stay, because a remote has them."""


def drop(project: Project, targets: Sequence[str]) -> Dropped:
    """Remove the Points that `targets` name, or the unpublished ones of the Sessions and their sub-agents."""
    project.git.refs.recover()
    by_session = sessions.points_by_session(project)
    transcripts = [
        (saving_name(project.git, each.session), each) for each in sessions.past_transcripts(project)
    ]
    names, ids = _resolve(project, targets, [*by_session, *(name for name, _ in transcripts)])
    names = _with_subagents(names, by_session, transcripts)
    doomed = _doomed(project, names, ids)
    published = sum(point.id not in doomed for name in names for point in by_session.get(name, ()))
    unsaved = sum(_discard(project, transcript) for name, transcript in transcripts if name in names)
    if published and not (doomed or unsaved):
        raise _published(f"every Point of {', '.join(sorted(names))}")
    with ExitStack() as held:
        records = _records_on(project, doomed, names)
        standing = [held.enter_context(holding_record(project, record)) for record in records]
        with project.branches.guard():
            doomed = _doomed(project, names, ids)  # again, now that nobody can build on them
            moved, set_aside = _plan_branches(project, doomed)
            _carry_out(project, doomed, standing, moved, set_aside)
    for tip, branch in set_aside.items():
        if not project.load(tip).is_draft:
            sessions.accept_points(project, [tip], branch)
    project.points.close()  # or it would write them to a new cache
    if doomed and project.points.cache_dir.exists():
        shutil.rmtree(project.points.cache_dir)
    return Dropped(list(doomed), unsaved, moved, published)


def _resolve(project: Project, targets: Sequence[str], known: Sequence[str]) -> tuple[set[str], set[str]]:
    """Sort the targets into Sessions and Points."""
    if not targets:
        raise PointError("usage", "name a Session or a Point", "point sessions")
    names, ids = set(), set()
    for target in targets:
        point = None
        try:
            point = project.resolve(target).id
        except PointError as error:
            if error.kind != "revision" or "ambiguous" in error.message:
                raise
        is_whole = target in known or record_for(project.git, target).directory.is_dir()
        if not (is_whole or (target and any(name.startswith(target) for name in known))):
            if point is None:
                raise PointError("revision", f"{target!r} names no Session and no Point", "point sessions")
            ids.add(point)
        elif point:
            hint = f"give more of the Session's id, or for the Point: point drop {point}"
            raise PointError("revision", f"{target} names both a Session and a Point", hint)
        else:
            names.add(target if is_whole else sessions.choose_session(target, known))
    return names, ids


def _with_subagents(
    names: set[str],
    saved: Mapping[str, Sequence[Point]],
    transcripts: Sequence[tuple[str, Transcript]],
) -> set[str]:
    """Add these Sessions' sub-agents, which repeat the request and could publish it with their code."""
    found = set(names)
    for name, transcript in transcripts:
        if name in names:
            found |= {transcript.session, *(each.session for each in detect.subagents(transcript))}
    parents = {name: points[0].manifest["source"].get("parent") for name, points in saved.items()}
    while more := {name for name, parent in parents.items() if parent and str(parent) in found} - found:
        found |= more
    return found


def _doomed(project: Project, names: set[str], ids: set[str]) -> Doomed:
    """Return the Points to remove, oldest first. Refuse any that is published or that others build on."""
    branches = project.branches
    tips = [*branches.local().values(), *branches.pins().values()]
    local = dag.oldest_first(project.load, tips, without=branches.tracking().values())
    doomed = {point.id: point for point in local if point.id in ids or point.session in names}
    for id in sorted(ids - doomed.keys()):
        if project.is_published(id):
            raise _published(short(id))
    above: dict[str, Point] = {}
    for point in local:
        if point.id not in doomed and any(parent in doomed or parent in above for parent in point.parents):
            above[point.id] = point
    if above:
        listed = [f"{short(point.id)} {point.title}" for point in above.values()]
        rest = [f"and {len(listed) - _SHOWN} more"] * (len(listed) > _SHOWN)
        message = "\n".join(["other Points build on what you named:", *listed[:_SHOWN], *rest])
        raise PointError("conflict", message, "name them too; or to take out one text: point redact --stdin")
    return doomed


def _published(what: str) -> PointError:
    return PointError("conflict", f"{what} is published, so others may have it", "point log --all")


def _discard(project: Project, transcript: Transcript) -> int:
    """Put a transcript's unsaved events behind its boundary, and count them."""
    with holding(project, caller_for(project, transcript)) as session:
        unsaved = unsaved_entries(session)
        keys = [keys_of(entry) for entry in unsaved.entries]
        passed = [*unsaved.passed, *(key for each in keys for key in each)]
        pass_over(session, passed, {cursor_name(transcript): unsaved.bookmark.cursor})
    return len(keys)


def _records_on(project: Project, doomed: Doomed, names: set[str]) -> list[Record]:
    """List the Sessions that were named or that stand on a doomed Point, in the order of their locks."""
    named = {record_for(project.git, name).key for name in names}
    found = []
    for record in all_records(project.git):
        with suppress(PointError):  # a record that cannot be read builds on nothing; `doctor` reports it
            state = record.read()
            if record.key in named or state.intent or not doomed.keys().isdisjoint(state.points):
                found.append(record)
    return found


def _below(doomed: Doomed, tips: Iterable[str]) -> list[str]:
    """Replace each doomed tip with its nearest ancestors that stay, first parents first."""
    found: dict[str, None] = {}
    pending = list(tips)[::-1]
    while pending:
        if (id := pending.pop()) not in found:
            found[id] = None
            pending += reversed(doomed[id].parents) if id in doomed else ()
    return [id for id in found if id not in doomed]


def _plan_branches(project: Project, doomed: Doomed) -> tuple[dict[str, str | None], dict[str, str]]:
    """Return each moving branch's new tip, and the other tips that it held, with the branch they were on."""
    moved: dict[str, str | None] = {}
    set_aside: dict[str, str] = {}
    # Only a save that was asked for put its Session's drafts on the branch, so they become private again.
    savers = {point.session for point in doomed.values() if not point.is_draft}
    tracking = project.branches.tracking().values()
    unpublished = dag.newest_first(project.load, doomed, without=tracking)
    leaving = {each.id: each for each in unpublished if each.is_draft and each.session in savers} | dict(
        doomed
    )
    for name, tip in project.branches.local().items():
        if tip in doomed:
            staying = dag.independent(project.load, _below(leaving, [tip]))
            moved[name] = next(iter(staying), None)
            set_aside |= dict.fromkeys([*staying[1:], *_below(doomed, [tip])], meant_for(name))
    return moved, set_aside


def _carry_out(
    project: Project,
    doomed: Doomed,
    standing: Sequence[OpenSession],
    moved: Mapping[str, str | None],
    set_aside: Iterable[str],
) -> None:
    """Make refs for the Points that stay, then move the Sessions, and only then delete the old refs."""
    branches, local = project.branches, project.branches.local()
    kept = [*filter(None, {**local, **moved}.values()), *branches.tracking().values()]
    pins = {name: tip for name, tip in branches.pins().items() if tip in doomed}
    for tip in set_aside:
        branches.pin(record_for(project.git, project.load(tip).session).key, [tip], kept)
    for name, tip in pins.items():
        branches.pin(name.partition("/")[0], _below(doomed, [tip]), kept)
    for session in standing:
        _step_down(session, doomed, kept)
    refs = [(HEADS + name, local[name], tip) for name, tip in moved.items()]
    for ref, old, new in [*refs, *((PINS + name, tip, None) for name, tip in pins.items())]:
        # With core.logAllRefUpdates=always, it would keep the Points from being pruned.
        project.git.refs.delete_log(ref)
        if not branches.move(ref, old, new):
            raise PointError("busy", f"{ref} moved while this command ran", "run it again")


def _step_down(session: OpenSession, doomed: Doomed, kept: Sequence[str]) -> None:
    """Make a Session go on from below the doomed Points, and forget that they were given to it."""
    project, state, saves = session.project, session.state, session.record.saves()
    tips = None if state.tips is None else _below(doomed, state.tips)
    previous = _below(doomed, state.drafts or [id for id in list(saves)[-1:] if id in doomed])
    drafts = [id for id in previous if id in saves and project.load(id).is_draft]
    project.branches.pin(session.record.key, tips or drafts, kept)
    # What the dropped Points stood on was read already only if this Session had drafts.
    brief = previous if state.drafts else _below(doomed, state.brief)
    delivered = _below(doomed, state.delivered)
    session.write(state._replace(tips=tips, drafts=drafts, brief=brief, delivered=delivered, unreported=None))
