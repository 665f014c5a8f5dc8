"""Print the answers of `why` and `blame` as text, Markdown or JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pointgit.model.dag import short
from pointgit.model.events import as_spoken, repeats
from pointgit.model.links.reasons import Moment, TestRun
from pointgit.model.recall.tokens import shorten
from pointgit.model.segment import totals
from pointgit.render.conversation import Layout, body, day_and_agent, framed, label, listed_facts
from pointgit.render.reports import Style, count, one_line

if TYPE_CHECKING:
    from pointgit.operations.query.why import Blame, Linked, SessionWork, Why

_WIDTH = 1000
_TITLE_WIDTH = 120
_TEST_LINES = 4
# GitHub takes 65,536 characters in a description, and its author needs some of them.
_MARKDOWN_ROOM = 60_000
# Ever less of each text, and fewer corrections and commits, until the whole fits.
_DETAILS = ((_WIDTH, 50), (400, 10), (150, 3))


def text(answer: Why, style: Style) -> Iterator[str]:
    layout = Layout(style=style)
    if answer.line:
        yield one_line(f"{answer.path}:{answer.line}: {shorten(answer.text or '', _WIDTH)}") + "\n"
    if answer.commits is None or answer.commit:
        yield _commit_line(answer, style) + "\n"
        if answer.points:
            yield from framed(_points(answer, layout), layout)
        elif answer.commit and not answer.commits:
            yield f"No Point is linked to this {'line' if answer.line else 'commit'}.\n"
    if answer.sessions is not None:
        yield _overview(answer) + "\n"
        sections = _sections(answer, layout, *_DETAILS[0])
        yield from framed((part for _, parts in sections for part in parts), layout) if answer.commits else ()
    elif answer.commits is not None:
        yield from framed((part for each in answer.commits for part in _change(each, layout)), layout)


def markdown(answer: Why) -> Iterator[str]:
    """Fit an answer into a pull request's description.

    All stored text is inside code fences, where it mentions nobody and embeds nothing. Each of its lines
    starts with the gutter, so none can close a fence.
    """
    for width, most in _DETAILS:
        sections = [
            f"### {title}\n\n```\n{''.join(parts)}```\n\n"
            for title, parts in _sections(answer, Layout(), width, most)
        ]
        if sum(map(len, sections)) <= _MARKDOWN_ROOM:
            break
    yield "## Why\n\n" + (f"{_overview(answer)}\n\n" if answer.sessions is not None else "")
    room, left_out = _MARKDOWN_ROOM, 0
    for section in sections:
        if len(section) > room:
            left_out += 1
        else:
            room -= len(section)
            yield section
    if left_out:
        yield f"{count(left_out, 'more section')} did not fit. `point why` prints them all.\n"


def notes(answer: Why) -> Iterator[str]:
    yield from answer.caveats
    linked = [each for commit in (answer, *(answer.commits or ())) for each in commit.points]
    if private := sum(not session.published for session in answer.sessions or ()):
        yield f"this quotes {count(private, 'unpublished Session')}, so read it before you share it"
    if linked:
        yield _more(linked[0])
    elif answer.commit or answer.commits:
        yield "if an agent made it, point import or point fetch may bring its Point"


def as_json(answer: Why) -> dict[str, Any]:
    found = {**answer._asdict(), "points": [_linked_json(each) for each in answer.points]}
    del found["commits"], found["sessions"]
    if answer.commits is not None:
        found["commits"] = [as_json(each) for each in answer.commits]
    if answer.sessions is not None:
        found |= {"sessions": [_session_json(each) for each in answer.sessions], **_totals(answer.sessions)}
    return found


def blame_text(blame: Blame, style: Style) -> Iterator[str]:
    """Print each line after its commit, Session and event. The file's own text needs no frame."""
    sessions = [
        one_line(line.session or line.agent or "anonymous")[:8] if line.point else "" for line in blame.lines
    ]
    events = [f"{line.point[:7]}:{line.event}" if line.point else "" for line in blame.lines]
    wide = [max(map(len, column), default=0) for column in (sessions, events, [str(len(blame.lines))])]
    for line, session, event in zip(blame.lines, sessions, events, strict=True):
        writer = f"{session:{wide[0]}} {style('ref', f'{event:{wide[1]}}')} " if wide[1] else ""
        commit = style("id", (line.commit or "0" * 8)[:8])
        yield f"{commit} {writer}{line.line:>{wide[2]}}) {one_line(line.text)}\n"
    written = f"{blame.by_agents:,} of {count(len(blame.lines), 'line')}"
    yield f"Agents wrote {written} ({blame.share:.0%}), as inferred from their edits.\n"


def blame_json(blame: Blame) -> dict[str, Any]:
    lines = [line._asdict() for line in blame.lines]
    return {**blame._asdict(), "lines": lines, "by_agents": blame.by_agents, "share": blame.share}


def _commit_line(answer: Why, style: Style) -> str:
    if answer.commit is None:
        return f"This {'line' if answer.line else 'change'} is not committed."
    return f"commit {style('id', short(answer.commit))} {one_line(shorten(answer.title or '', _TITLE_WIDTH))}"


def _change(answer: Why, layout: Layout, width: int = _WIDTH) -> Iterator[str]:
    yield layout.remark(_commit_line(answer, Style()) + ("" if answer.points else " (no Point)"))
    yield from _points(answer, layout, width)


def _points(answer: Why, layout: Layout, width: int = _WIDTH) -> Iterator[str]:
    has_writer = any(each.wrote for each in answer.points)
    shown = set()
    for linked in answer.points:
        point, reasons = linked.point, linked.reasons
        day, agent = day_and_agent(point.manifest)
        recorded = linked.link in ("rewritten", "squashed") and point.manifest["git"].get("commit")
        facts = (
            f"{linked.link} link" + " (inferred)" * (linked.link == "edited"),
            recorded and f"was commit {short(str(recorded))}",
            "wrote it" if linked.wrote else "only committed it" if has_writer else "committed it",
            str((reasons.edit and reasons.edit.event.get("timestamp")) or day)[:10],
            point.author.partition(" <")[0],
            agent,
        )
        # A draft's title only repeats its request.
        is_titled = not any(repeats(point.message.strip(), body(each.event)) for each in reasons.requests)
        message = shorten(point.message, width) if is_titled or linked.link != "edited" else ""
        yield layout.heading(point.id, listed_facts(facts), message)
        for moment in (each for each in reasons.moments if each[:2] not in shown):
            shown.add(moment[:2])
            diff = "\n".join(reasons.diff) if moment is reasons.edit else ""
            yield layout.event(*moment[:2], label(moment.event), shorten(diff or body(moment.event), width))


def _overview(answer: Why) -> str:
    commits, sessions = answer.commits or (), answer.sessions or ()
    explained = f"{sum(bool(each.points) for each in commits):,} of {count(len(commits), 'commit')}"
    tokens = _tokens(_totals(sessions)["usage"])
    return f"{count(len(sessions), 'Session')} behind {explained}." + (
        f" In all, {tokens}." if tokens else ""
    )


def _sections(answer: Why, layout: Layout, width: int, most: int) -> Iterator[tuple[str, Iterable[str]]]:
    """Yield the parts of an answer, each with a title that holds no stored text."""
    if answer.sessions is None:
        for each in answer.commits if answer.commits is not None else [answer]:
            yield (
                f"Commit {short(each.commit)}" if each.commit else "Not committed",
                _change(each, layout, width),
            )
        return
    commits = {each.commit: each for each in answer.commits or ()}
    for number, session in enumerate(answer.sessions, 1):
        yield (
            f"Session {number}",
            _session(session, [commits[id] for id in session.commits], layout, width, most),
        )
    if bare := [each for each in reversed(commits.values()) if not each.points]:
        yield (
            "Commits with no context",
            [layout.remark("No Point is linked to:"), *_listed(bare, None, layout, most)],
        )


def _session(
    work: SessionWork, commits: Sequence[Why], layout: Layout, width: int, most: int
) -> Iterator[str]:
    account, point = work.account, work.point
    facts = (
        work.id and f"Session {work.id[:12]}",
        point.author.partition(" <")[0],
        day_and_agent(point.manifest)[1],
        ", ".join(work.models),
        _tokens(work.usage),
        not work.wrote and "only committed",
    )
    yield layout.heading(point.id, shorten(listed_facts(facts), _WIDTH), "")
    said = [("request", account.request), *(("correction", each) for each in account.corrections[-most:])]
    if len(account.corrections) > most:
        yield layout.remark(f"{count(len(account.corrections) - most, 'earlier correction')} left out")
    for role, moment in (*said, ("outcome", account.outcome)):
        if moment:
            yield layout.event(*moment[:2], role, shorten(body(as_spoken(moment.event)), width))
    if test := account.test:
        verdict = f"last test run: {'passed' if test.passed else 'failed'}"
        shown = f"$ {shorten(test.command, _TITLE_WIDTH)}\n{shorten(_ending(test), width)}"
        yield layout.event(*test.result[:2], verdict, shown)
    yield from _listed(commits, work, layout, most)


def _listed(commits: Sequence[Why], work: SessionWork | None, layout: Layout, most: int) -> Iterator[str]:
    for commit in commits[: 4 * most]:
        is_inferred = work and all(each.link == "edited" for each in commit.points)
        yield layout.remark(_commit_line(commit, Style()) + " (inferred)" * bool(is_inferred))
    if len(commits) > 4 * most:
        yield layout.remark(f"and {count(len(commits) - 4 * most, 'more commit')}")


def _totals(sessions: Sequence[SessionWork]) -> dict[str, Any]:
    models, usage = totals(session._asdict() for session in sessions)
    return {"models": models, "usage": usage}


def _tokens(usage: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in usage.items()) + " tokens" if usage else ""


def _ending(test: TestRun) -> str:
    output = body({"content": test.result.event.get("content")})
    return "\n".join([line for line in output[-4 * _WIDTH :].splitlines() if line.strip()][-_TEST_LINES:])


def _more(linked: Linked) -> str:
    """Give the command that opens the talk, which may be in an earlier Point than the linked one."""
    edit, moments = linked.reasons.edit, linked.reasons.moments
    if edit:
        return f"for the events around the edit: point show {edit.point[:7]}:{edit.number}"
    return f"for the conversation: point show {short(moments[-1].point if moments else linked.id)}"


def _linked_json(linked: Linked) -> dict[str, Any]:
    point, reasons = linked.point, linked.reasons
    edit = reasons.edit and {
        **_moment(reasons.edit),
        "tool": reasons.edit.event.get("name"),
        "diff": reasons.diff,
    }
    return {
        "id": point.id,
        "link": linked.link,
        "inferred": linked.link == "edited",
        "session": point.manifest["source"].get("session"),
        "wrote": linked.wrote,
        "committed": linked.committed,
        "commit": point.manifest["git"].get("commit"),
        "title": point.title,
        "summary": point.summary,
        "requests": [_moment(moment) for moment in reasons.requests],
        "remark": reasons.remark and _moment(reasons.remark),
        "edit": edit,
    }


def _session_json(work: SessionWork) -> dict[str, Any]:
    request, corrections, outcome, test, points = work.account
    return {
        "id": work.id,
        "agent": work.point.manifest["source"].get("agent"),
        "request": request and _moment(request),
        "corrections": [_moment(each) for each in corrections],
        "outcome": outcome and _moment(outcome),
        "test": test
        and {**_moment(test.result), "text": _ending(test), "command": test.command, "passed": test.passed},
        "commits": work.commits,
        "points": points,
        **{key: getattr(work, key) for key in ("wrote", "models", "usage", "published")},
    }


def _moment(moment: Moment) -> dict[str, Any]:
    return {
        "point": moment.point,
        "event": moment.number,
        "text": shorten(body(as_spoken(moment.event)), _WIDTH),
    }
