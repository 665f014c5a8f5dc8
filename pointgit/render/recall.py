"""Print what a resume gives in each format, whole or trimmed to a budget, and price its parts.

Trimmed text gives each Session a heading, and each piece a line with a label. Where that would take too much
of the budget, as it does for short messages, the oldest Sessions run on with a one-token mark for each label.
"""

from __future__ import annotations

import json
import math
import re
from bisect import bisect
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, starmap
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pointgit.model.dag import Point, short
from pointgit.model.events import Event, encode
from pointgit.model.recall.selection import Cost, Excerpt, Heading, Prices
from pointgit.model.recall.tokens import CUT, MARKS, estimate
from pointgit.model.restored.output import GUTTER
from pointgit.render import conversation, frames
from pointgit.render.conversation import Layout, listed_facts
from pointgit.render.reports import PLAIN, Style, count, one_line, printable

if TYPE_CHECKING:
    from pointgit.operations.resume import Resumed

Format = Literal["text", "markdown", "jsonl", "json"]

_ABSENT = "code not in this checkout"
# A gap is priced before its size is known.
_WIDEST_GAP = 9_999_999
_LABELS = {"user": "user", "assistant": "agent", "tool_call": "call", "tool_result": "result"}
_MARKS = {label: MARKS[label] for label in ("user", "agent", "summary", "changed")}
_MARKS |= dict.fromkeys(("call", "result", "tool"), MARKS["tool"])
_LIKE_A_LABEL = f"(?im)^(?:{'|'.join(_MARKS)}|failed|assistant|system):|{GUTTER}"
# A heading names a Point to look up, so this share of the spare tokens goes to headings before labels.
_HEADINGS_FIRST = 0.7
_NEW_LINE, _RUN_ON_WIDTH = f"\n{GUTTER}", 3000


def output(resumed: Resumed, format: Format, style: Style = PLAIN) -> Iterator[str] | Iterator[bytes]:
    excerpts, layout = resumed.excerpts, Layout(format == "markdown", style)
    if excerpts is None:
        return _complete(resumed, format, layout)
    if format == "json":
        return conversation.with_points({**_facts(resumed), "note": _notice(resumed)}, map(_object, excerpts))
    if format == "jsonl":
        return (_jsonl(excerpt, None if at else _notice(resumed)) for at, excerpt in enumerate(excerpts))
    return conversation.framed([_text(excerpts, resumed, layout)], layout)


def _complete(resumed: Resumed, format: Format, layout: Layout) -> Iterator[str] | Iterator[bytes]:
    points = ((point, point.id in resumed.absent) for point in resumed)
    if format == "json":
        return conversation.with_points(_facts(resumed), starmap(_whole_object, points))
    if format == "jsonl":  # given all the Points at once, it reads ahead
        return starmap(_whole_jsonl, points) if resumed.absent else conversation.jsonl(resumed)
    texts = ("".join(_whole_text(point, point.events, absent, layout)) for point, absent in points)
    return conversation.framed(texts, layout) if resumed.points else texts


def _whole_text(point: Point, events: Sequence[Event], absent: bool, layout: Layout) -> Iterator[str]:
    return conversation.parts(point, events, layout, warning=_ABSENT if absent else "")


def _whole_jsonl(point: Point, absent: bool) -> bytes:
    header, events = conversation.jsonl([point])
    return header.removesuffix(b"}\n") + b',"absent":true' * absent + b"}\n" + events


def _whole_object(point: Point, absent: bool) -> bytes:
    return conversation.json_point(point, {"absent": True} if absent else None)


def prices(format: Format, resumed: Resumed) -> Prices:
    """Price the output of a resume that has no Points yet."""
    if format in ("json", "jsonl"):
        return _json_prices(format == "jsonl", _facts(resumed), _notice(resumed))
    return _text_prices(resumed, Layout(format == "markdown"))


def notes(resumed: Resumed) -> Iterator[str]:
    if resumed.excerpts is not None:
        yield f"the budget held {count(len(resumed), 'Point')}; the next save builds on the whole history"
    yield from focus_notes(resumed)


def focus_notes(resumed: Resumed) -> Iterator[str]:
    if resumed.focused == 0:
        yield "no Point matches the focus, so the budget went to the newest"


def _facts(resumed: Resumed) -> dict[str, Any]:
    return {key: getattr(resumed, key) for key in ("branch", "tips", "unjoined", "left_behind", "draft")}


def _notice(resumed: Resumed) -> str:
    tips = " ".join(map(short, resumed.tips)) if len(resumed.tips) <= 2 else "--all"
    more = f"`point search TEXT`, `point show ID`, `point log {tips}`"
    return f"Trimmed to a budget; {CUT} marks a cut. For more: {more}."


class _Line(NamedTuple):
    """Hold an event or a list of files, which is printed with a label or with a mark."""

    label: str
    """Empty for an event that is printed verbatim, with a label of its own."""
    text: str

    @property
    def labelled(self) -> str:
        return f"{_start(self.label)} {self.text}" if self.label else f"\n{self.text}"

    @property
    def marked(self) -> str:
        """Return it with a mark, to follow other text on one line. A label with no mark starts a line."""
        if not self.label:
            return self.labelled
        start = f" {_MARKS[self.label]}" if self.label in _MARKS else _start(self.label)
        return f"{start} {self.text}"


class _Session(NamedTuple):
    """Hold what is printed of a Session, and how."""

    heading: Heading
    lines: list[_Line]
    has_heading: bool = True
    marked: int = 0
    """How many of its first lines run on."""


def _text(excerpts: Sequence[Excerpt], resumed: Resumed, layout: Layout) -> str:
    sessions = list(_within(resumed, _sessions(excerpts, layout.style), layout))[::-1]
    skipped = sum(excerpt.skipped for excerpt in excerpts)
    is_exact = all(excerpt.counted for excerpt in excerpts if excerpt.skipped)
    marks = {_MARKS.get(line.label) for each in sessions for line in each.lines[: each.marked]}
    marks |= {MARKS["session"] for each in sessions if not each.has_heading}
    if marks:  # once the preface gives them a meaning, they have it on every line
        for session in sessions:
            session.lines[:] = (_Line(label, _without_marks(text)) for label, text in session.lines)
    body = (part for session in sessions for part in _parts(session, resumed.tips, layout))
    return "".join([_preface(skipped, is_exact, marks, layout), *_wrapped(body), _ending(layout)])


def _wrapped(parts: Iterable[str]) -> Iterator[str]:
    """Start a new line for a part that would run on after a long line, or after one of Point's own."""
    column = math.inf
    for part in parts:
        if part.startswith("\n"):
            column = 0 if part.startswith(f"{_NEW_LINE} ") else math.inf
        elif column > _RUN_ON_WIDTH:
            yield _NEW_LINE
            column = 0
        yield part
        column += len(part)


def _sessions(excerpts: Iterable[Excerpt], style: Style) -> list[_Session]:
    """Gather the lines of each Session, the newest Session first."""
    sessions: dict[int, _Session] = {}
    for excerpt in excerpts:
        if heading := excerpt.heading:
            lines = sessions.setdefault(heading.age, _Session(heading, [])).lines
            for number, event in zip(excerpt.numbers, excerpt.events, strict=True):
                lines.append(_line(excerpt.id, number, event, number in excerpt.verbatim, style))
            lines += [_Line("summary", _flat(excerpt.message))] * bool(excerpt.message)
    for session in sessions.values():
        session.lines.extend(_files(session.heading))
    return [sessions[age] for age in sorted(sessions)]


def _within(resumed: Resumed, sessions: Sequence[_Session], layout: Layout) -> Iterator[_Session]:
    """Give headings and labels to the newest Sessions, for as long as the spare tokens last."""
    gutter = estimate(_NEW_LINE)  # marks that follow a heading need a line to run on
    costs = (_heading_cost(session.heading, resumed.tips, layout) for session in sessions)
    headings = [cost.most_framing - cost.least_framing + gutter for cost in costs]
    paid_first = bisect(list(accumulate(headings)), _HEADINGS_FIRST * resumed.spare) or 1
    # The frame has paid for two gutters: the newest heading's, and one until the last is refunded.
    spare = resumed.spare + 2 * gutter - sum(headings[:paid_first])
    for at, session in enumerate(sessions):
        spare -= headings[at] if at >= paid_first else 0
        has_heading, marked = at < paid_first or spare >= 0, 0
        for line in reversed(session.lines):
            spare -= _label_cost(line.label)
            marked += spare < 0
        spare += 0 if marked else gutter  # with every line labelled, it needs none
        yield session._replace(has_heading=has_heading, marked=marked)


def _parts(session: _Session, tips: Sequence[str], layout: Layout) -> list[str]:
    """Print a Session in parts that each start with a line break or with a mark."""
    parts = [line.marked if at < session.marked else line.labelled for at, line in enumerate(session.lines)]
    if session.has_heading:
        return [_heading(session.heading, tips, layout), *parts]
    start, user = _mark_of_session(session.heading, tips), f" {MARKS['user']}"
    if parts and parts[0].startswith(user) and start == f" {MARKS['session']}":
        return [start + parts[0].removeprefix(user), *parts[1:]]
    return [start, *parts]


def _preface(skipped: int, is_exact: bool, marks: Container[str | None], layout: Layout) -> str:
    gap = f" {'' if is_exact else 'At least '}{count(skipped, 'Point')} left out." if skipped else ""
    legend = "".join(f" {mark} {label};" for label, mark in MARKS.items() if mark in marks).removesuffix(";")
    legend = legend.replace("session", "user, in a new Session")
    remark = frames.remark(f"Trimmed to a budget, oldest first.{gap} More: point search, point show.{legend}")
    return f"```\n{remark}" if layout.markdown else layout.style("faint", remark)


def _ending(layout: Layout) -> str:
    return "\n```\n\n" if layout.markdown else "\n"


def _warnings(heading: Heading, tips: Sequence[str]) -> str:
    """Say if a Session is one of several tips being joined, or its code is not in this checkout."""
    branch = heading.point.manifest["git"].get("branch") if heading.absent else None
    warnings = (
        len(tips) > 1 and heading.point.id in tips and "a tip being joined",
        heading.absent and _ABSENT + f" (on {str(branch)[:80]})" * bool(branch),
    )
    return listed_facts(warnings, ", ")


def _heading(heading: Heading, tips: Sequence[str], layout: Layout) -> str:
    top = frames.heading(heading.point.id, listed_facts((heading.day, _warnings(heading, tips)), ", "))
    return f"{_ending(layout)}## {top}\n\n```" if layout.markdown else "\n" + layout.style("id", top)


def _mark_of_session(heading: Heading, tips: Sequence[str]) -> str:
    warnings = _without_marks(one_line(_warnings(heading, tips)))
    return f" {MARKS['session']}" + f" [{warnings}]" * bool(warnings)


def _files(heading: Heading) -> list[_Line]:
    """List files. Of a path that was not found in this checkout, give only the last folder and the name."""
    ends = (re.sub(r"^(?:\w:)?/.*(?=/[^/]*/[^/]*$)", "…", path) for path in heading.files)
    more = f" and {heading.more_files} more" * bool(heading.more_files)
    return [_Line("changed", _flat(", ".join(dict.fromkeys(ends))) + more)] if heading.files else []


def _line(point: str, number: int, event: Event, verbatim: bool, style: Style = PLAIN) -> _Line:
    if "trimmed" in event:  # the cut shows it
        event = {key: value for key, value in event.items() if key != "trimmed"}
    text = conversation.body(event)
    # On a line of its own, a stored "user: ..." would be exactly what is printed for the user's words.
    if verbatim and not re.search(_LIKE_A_LABEL, text):
        return _Line("", conversation.event(point, number, event, Layout(style=style))[:-1])
    label = _label(event)
    tool = f"{event['name']}  " if label == "call" and "name" in event else ""
    return _Line(label, _flat(tool + text))


def _label(event: Event) -> str:
    kind = str(event.get("role") or event.get("type"))
    return (
        "failed" if event.get("is_error") else _LABELS.get(kind) or re.sub(r"\W", "_", kind[:30]) or "event"
    )


def _flat(text: str) -> str:
    """Put a text on one line. Two spaces stand for a line break, and for the indentation after it."""
    lines = text.replace(GUTTER, "•").splitlines()  # a stored gutter would read as the start of a line
    return printable("  ".join(filter(None, map(str.strip, lines))))


def _without_marks(text: str) -> str:
    """Put bullets for the marks in stored text, which could otherwise pass for another speaker's."""
    return text if text.isascii() else re.sub(f"[{''.join(MARKS.values())}]", "•", text)


def _start(label: str) -> str:
    return f"{_NEW_LINE} {label}:"


@cache
def _cost(framing: str) -> float:
    return estimate(framing)


@cache
def _label_cost(label: str) -> float:
    """Return the tokens that a line of its own takes beyond a mark."""
    return estimate(_start(label)) - estimate(f" {_MARKS[label]}") if label in _MARKS else 0


def _line_cost(line: _Line) -> Cost:
    cuts, gutter = _cost(f" {CUT}") * line.text.count(CUT), _cost(_NEW_LINE)
    if not line.label:  # its label, its gutters, and one for any marks that follow
        framing = estimate(line.text.partition("\n")[0]) + gutter * (line.text.count("\n") + 1) + cuts
        return Cost(estimate(line.labelled) + gutter - framing, framing, framing)
    most = _cost(_start(line.label)) + cuts + gutter * len(line.text) / _RUN_ON_WIDTH
    return Cost(estimate(f" {line.text}") - cuts, most - _label_cost(line.label), most)


def _heading_cost(heading: Heading, tips: Sequence[str], layout: Layout) -> Cost:
    """Price a heading. A Session's bare mark is free, since it replaces the mark of its first request."""
    most, mark = estimate(_heading(heading, tips, layout)), _mark_of_session(heading, tips)
    return Cost(0, most if heading.age == 0 else estimate(mark) * (mark != f" {MARKS['session']}"), most)


def _text_prices(resumed: Resumed, layout: Layout) -> Prices:
    def heading(heading: Heading) -> Cost:
        cost = _heading_cost(heading, resumed.tips, layout)
        return cost.plus(_line_cost(files[0])) if (files := _files(heading)) else cost

    def opening(event: Event) -> Cost:
        mark = 0 if _label(event) == "user" else estimate(f" {MARKS['session']}")
        return Cost(0, mark, mark)

    frame = sum(map(estimate, conversation.framed([], layout)))
    preface = _preface(_WIDEST_GAP, False, set(MARKS.values()), layout)
    # Marks need a line after the preface, and `_within` counts on two more.
    fixed = frame + estimate(preface + _NEW_LINE * 3 + _ending(layout))
    return Prices(
        frame=frame,
        whole=lambda point, events, absent: _whole_text(point, events, absent, layout),
        trimmed_frame=Cost(0, fixed, fixed),
        heading=heading,
        point=lambda _: Cost(),
        event=lambda *event: _line_cost(_line(*event)),
        opening=opening,
    )


def _json_prices(lines: bool, facts: Mapping[str, object], notice: str) -> Prices:
    """Price JSONL if `lines`, and otherwise JSON."""

    def point(excerpt: Excerpt) -> Cost:
        # The count of events given may grow to as many digits as the Point's own.
        widest = excerpt._replace(skipped=_WIDEST_GAP, counted=False)
        return Cost(
            estimate(b"%s,\n%d" % ((_jsonl if lines else _object)(widest), excerpt.point.event_count))
        )

    noted = [encode({"note": notice})] if lines else conversation.with_points({**facts, "note": notice}, [])
    return Prices(
        frame=0 if lines else sum(map(estimate, conversation.with_points(facts, []))) - estimate(b",\n"),
        whole=lambda point, _, absent: [
            _whole_jsonl(point, absent) if lines else _whole_object(point, absent) + b",\n"
        ],
        trimmed_frame=Cost(sum(map(estimate, noted))),
        heading=lambda _: Cost(),
        point=point,
        event=lambda _, number, event, __: Cost(estimate(b"%d,\n%s,\n" % (number, encode(event)))),
        opening=lambda _: Cost(),
    )


def _jsonl(excerpt: Excerpt, note: str | None = None) -> bytes:
    header = {"type": "point", **_header(excerpt, note)}
    return b"".join(encode(event) + b"\n" for event in (header, *excerpt.events))


def _object(excerpt: Excerpt) -> bytes:
    # Spaced as in a complete history, which is how a transcript's copy of it is recognised.
    header = json.dumps(_header(excerpt), ensure_ascii=False).encode("utf-8", "backslashreplace")
    return conversation.with_events(header, map(encode, excerpt.events))


def _header(excerpt: Excerpt, note: str | None = None) -> dict[str, Any]:
    """Describe an excerpt. The manifest's `events` counts the events given, as a reader of JSONL needs."""
    point, manifest = excerpt.point, excerpt.point.manifest
    title, _, summary = (excerpt.message or point.title[:200]).partition("\n")
    kept = {key: manifest.get(key) for key in ("version", "type", "created", "parents")}
    trimmed: dict[str, Any] = {"events": point.event_count, "numbers": excerpt.numbers}
    if session := manifest["source"].get("session"):
        trimmed["session"] = session
    if excerpt.absent:
        trimmed["absent"] = True
    if excerpt.files:
        trimmed |= {"files": excerpt.files, "more_files": excerpt.more_files}
    if excerpt.skipped:
        trimmed |= {"points_before": excerpt.skipped, "exact": excerpt.counted}
    if note:
        trimmed["note"] = note
    return {
        "id": point.id,
        "title": title,
        "summary": summary.strip("\n"),
        "manifest": {**kept, "events": len(excerpt.events)},
        "trimmed": trimmed,
    }
