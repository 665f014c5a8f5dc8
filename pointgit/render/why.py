"""The Points behind a commit or a line."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import one_line
from pointgit.model.links.reasons import Moment
from pointgit.model.point import short
from pointgit.model.recall.digest import shorten
from pointgit.render import conversation
from pointgit.render import conversation as events
from pointgit.render.conversation import Layout, day_and_agent, listed_facts
from pointgit.render.style import Style

if TYPE_CHECKING:
    from pointgit.operations.query.why import Linked, Why

_WIDTH = 1000


def text(answer: Why, style: Style) -> Iterator[str]:
    if answer.path:
        yield one_line(f"{answer.path}:{answer.line}: {shorten(answer.text or '', _WIDTH)}") + "\n"
    if answer.commit is None:
        yield "This line is not committed.\n"
        return
    yield f"commit {style('id', short(answer.commit))} {one_line(answer.title)}\n"
    if not answer.points:
        yield f"No Point is linked to this {'line' if answer.path else 'commit'}.\n"
        return
    layout = Layout(style=style)
    yield from conversation.framed((part for each in answer.points for part in _linked(each, layout)), layout)


def notes(answer: Why) -> Iterator[str]:
    yield from answer.caveats
    if answer.points:
        yield _more(answer.points[0])
    elif answer.commit:
        yield "if a teammate's agent made it, point fetch may bring its Point"


def as_json(answer: Why) -> dict[str, Any]:
    return {**answer._asdict(), "points": [_json(each) for each in answer.points]}


def _linked(linked: Linked, layout: Layout) -> Iterator[str]:
    point, reasons = linked.point, linked.reasons
    manifest = point.manifest
    day, agent = day_and_agent(manifest)
    origin = linked.link != "exact" and f"was commit {short(str(manifest['git'].get('commit')))}"
    facts = f"{linked.link} link", origin, day, point.author.partition(" <")[0], agent
    yield layout.heading(point.id, listed_facts(facts), shorten(point.message, _WIDTH))
    for moment in reasons.moments:
        diff = "\n".join(reasons.diff) if moment is reasons.edit else ""
        body = shorten(diff or events.body(moment.event), _WIDTH)
        yield layout.event(moment.point, moment.number, events.label(moment.event), body)


def _more(linked: Linked) -> str:
    """The talk may be in an earlier Stash Point, and the Commit Point hold none of it."""
    edit, moments = linked.reasons.edit, linked.reasons.moments
    if edit:
        return f"for the events around the edit: point show {edit.point[:7]}:{edit.number}"
    return f"for the conversation: point show {short(moments[-1].point if moments else linked.id)}"


def _json(linked: Linked) -> dict[str, Any]:
    point, reasons = linked.point, linked.reasons
    requests = [_moment(moment) for moment in reasons.requests]
    return {
        "id": point.id,
        "link": linked.link,
        "commit": point.manifest["git"].get("commit"),
        "title": point.title,
        "summary": point.summary,
        "requests": requests,
        "remark": reasons.remark and _moment(reasons.remark),
        "edit": reasons.edit
        and {**_moment(reasons.edit), "tool": reasons.edit.event.get("name"), "diff": reasons.diff},
    }


def _moment(moment: Moment) -> dict[str, Any]:
    return {"point": moment.point, "event": moment.number, "text": shorten(events.body(moment.event), _WIDTH)}
