"""Word the results of a save, a resume and a status."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from pointgit.model.frames import one_line
from pointgit.model.point import short
from pointgit.render.style import Style, count, published_or_local

if TYPE_CHECKING:
    from pointgit.operations.commit.capture import Cancelled, Prepared
    from pointgit.operations.query.status import Status
    from pointgit.operations.resume import Resumed
    from pointgit.operations.save.session import Saved

_HOOKS = {
    "installed": "installed",
    "missing": "missing; point init installs them, and until then point capture finish does their work",
    "off": "installed, but turned off in this environment; point capture finish does their work",
}


def saved(result: Saved, style: Style) -> str:
    place = result.ref.removeprefix("refs/points/heads/") if result.branch else "no branch (detached)"
    facts = (
        count(result.events, "event")
        + (f" in {len(result.points)} Points" if len(result.points) > 1 else ""),
        result.redactions and count(result.redactions, "secret") + " removed",
        result.commit and f"commit {short(result.commit)}",
        published_or_local(result.published),
    )
    point = f"{result.type.title()} Point {style('id', short(result.point))}"
    return (
        f"Saved {point} on {style('ref', one_line(place))}: "
        f"{one_line(result.title)} [{', '.join(str(fact) for fact in facts if fact)}]"
    )


def saved_notes(result: Saved) -> Iterator[str]:
    if result.diverged:
        yield f"{result.branch} had moved, so this Point diverged. To join: {join_command(result.branch)}"
    yield from unknown_records(result.unknown)


def unknown_records(counts: Mapping[str, int]) -> Iterator[str]:
    if counts:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in sorted(counts.items()))
        yield f"left out transcript records that this version of Point does not know: {kinds}"


def prepared(result: Prepared) -> str:
    removed = f", {count(result.redactions, 'secret')} removed" * bool(result.redactions)
    return f"Captured {count(result.events, 'event')}{removed}. Now commit, then: point capture finish"


def cancelled(result: Cancelled) -> str:
    if result.kept:
        return f"Cancelled the capture. Its events are kept in {one_line(result.kept)}"
    return "Cancelled the capture. No event is lost" if result.cancelled else "No capture was waiting"


def resumed_notes(result: Resumed, has_remote: bool) -> Iterator[str]:
    tips = " + ".join(map(short, result.tips))
    given = count(len(result), "Point") if result.excerpts is None else "the history, trimmed"
    if not result.tips:
        yield f"{result.branch} has no Points yet" + (". To get published ones: point fetch" * has_remote)
    elif result.branch:
        yield f"resumed {given}; the next save goes on {result.branch}, after {tips}"
    else:
        yield f"resumed {given}, detached at {tips}; --branch NAME gives saves a branch"
    if result.draft:
        yield f"kept the unsaved events from before this turn as the private draft {short(result.draft)}"
    if result.left_behind:
        yield f"left behind {count(result.left_behind, 'unsaved event')} from before this turn"
    if result.unjoined:
        yield _unjoined(result.branch, result.unjoined)


def status(result: Status, style: Style) -> Iterator[str]:
    git = result.git
    session = f"{result.session or 'anonymous'}{f' ({result.agent})' if result.agent else ''}"
    if result.doubt:
        yield f"Session:   {style('warning', 'unknown')}: {one_line(result.doubt)}"
    else:
        yield f"Session:   {one_line(session)}, {'resumed' if result.resumed else 'following its branch'}"
    yield f"Branch:    {style('ref', one_line(result.branch)) if result.branch else 'none (detached)'}"
    for tip in result.tips:
        yield f"After:     {style('id', short(tip.id))} {one_line(tip.title)}"
    if not result.tips:
        yield "After:     no Points yet"
    elif result.unpublished:
        number = count(result.unpublished, "Point") + " or more" * result.counting_stopped
        how = "with point push" if result.branch else "once a branch holds them"
        yield f"State:     {style('warning', 'local')}, {number} to publish {how}"
    else:
        yield f"State:     {'draft, private' if result.on_draft else style('good', 'published')}"
    if result.behind:
        number = count(result.behind, "later Point") + " or more" * (result.behind >= 100)
        again = f"point resume {shlex.quote(str(result.branch))} --new"
        yield one_line(f"Behind:    {result.branch} has {number}. To go on from there: {again}")
    if result.unjoined:
        yield f"Diverged:  {style('warning', one_line(_unjoined(result.branch, result.unjoined)))}"
    if result.drafts:
        yield f"Drafts:    {count(result.drafts, 'private draft')}; point sessions lists them"
    if result.unsaved_sessions:
        number = count(result.unsaved_sessions, "Session")
        yield f"Unsaved:   {number} with unsaved events; point import keeps them as drafts"
    if result.capture:
        yield "Capture:   prepared, and not yet a Point; point capture finish or cancel ends it"
    yield f"Hooks:     {_HOOKS[result.hooks]}"
    yield f"Recording: {', '.join(result.automatic) or 'only when asked; point init makes it automatic'}"
    for failure in result.failures:
        yield f"Failed:    {style('bad', one_line(failure))}"
    where = f"{git['branch'] or 'detached'}, {'at ' + short(git['head']) if git['head'] else 'no commits'}"
    yield f"Git:       {one_line(where)}, {'dirty' if git['dirty'] else 'clean'}"


def _unjoined(branch: str | None, tips: Mapping[str, str]) -> str:
    names = ", ".join(list(tips)[:3]) + ", …" * (len(tips) > 3)
    found = f"{count(len(tips), 'other tip')} meant for {branch} ({names})"
    return f"{found}. To include every tip: {join_command(branch)}"


def join_command(branch: str | None) -> str:
    return (
        "point resume --join"
        if branch in (None, "master")
        else f"point resume --join {shlex.quote(str(branch))}"
    )
