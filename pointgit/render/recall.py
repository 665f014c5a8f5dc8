"""Print what a resume gives in each format, whole or trimmed to a budget, and price the pieces."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

from pointgit.model.dag import Point, short
from pointgit.model.events import Event, encode
from pointgit.model.recall.selection import Cost, Excerpt, Heading, Prices
from pointgit.model.recall.tokens import CUT, estimate
from pointgit.render import conversation, frames
from pointgit.render.conversation import (
    Layout,
    json_history,
    json_point,
    jsonl,
    listed_facts,
    with_events,
    with_points,
)
from pointgit.render.reports import PLAIN, Style, count, one_line, printable

if TYPE_CHECKING:
    from pointgit.operations.resume import Resumed

Format = Literal["text", "markdown", "jsonl", "json"]

# A gap is priced before its size is known.
_WIDEST_GAP = 9_999_999
_LABELS = {"assistant": "agent", "tool_call": "call", "tool_result": "result"}


def output(resumed: Resumed, format: Format, style: Style = PLAIN) -> Iterator[str] | Iterator[bytes]:
    excerpts, layout = resumed.excerpts, Layout(format == "markdown", style)
    if excerpts is None:
        if format == "json":
            return json_history(resumed, _facts(resumed))
        return jsonl(resumed) if format == "jsonl" else conversation.history(resumed.points, layout)
    if format == "json":
        return with_points({**_facts(resumed), "note": _notice(resumed)}, map(_object, excerpts))
    if format == "jsonl":
        return (_jsonl(excerpt, None if at else _notice(resumed)) for at, excerpt in enumerate(excerpts))
    return conversation.framed(_text(excerpts, resumed, layout), layout)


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


def _text(excerpts: Sequence[Excerpt], resumed: Resumed, layout: Layout) -> Iterator[str]:
    skipped = sum(excerpt.skipped for excerpt in excerpts)
    yield _preface(resumed, skipped, all(each.counted for each in excerpts if each.skipped), layout)
    sessions: dict[int, tuple[Heading, list[Excerpt]]] = {}
    for excerpt in excerpts:
        if excerpt.heading:
            sessions.setdefault(excerpt.heading.place, (excerpt.heading, []))[1].append(excerpt)
    for _, (heading, own) in sorted(sessions.items()):
        yield _session(heading, "".join(_lines(own, layout)), resumed.tips, layout)


def _preface(resumed: Resumed, skipped: int, counted: bool, layout: Layout) -> str:
    gap = f" {'' if counted else 'At least '}{count(skipped, 'Point')} left out." if skipped else ""
    return layout.remark(f"{_notice(resumed)} One heading for each Session, oldest first.{gap}")


def _session(heading: Heading, lines: str, tips: Sequence[str], layout: Layout) -> str:
    """Print a Session. Tips and absent work are marked, since order cannot show them."""
    point = heading.point
    branch = point.manifest["git"].get("branch") if heading.absent else None
    facts = (
        heading.day,
        len(tips) > 1 and point.id in tips and "a tip being joined",
        heading.absent and "code not in this checkout" + f" (on {str(branch)[:80]})" * bool(branch),
    )
    top = frames.heading(point.id, listed_facts(facts, ", "))
    lines += _line("changed", _files(heading)) if heading.files else ""
    return f"## {top}\n\n```\n{lines}```\n\n" if layout.markdown else f"{layout.style('id', top)}\n{lines}"


def _files(heading: Heading) -> str:
    """List files by their last folder and name, since edit tools take paths from another machine's root."""
    ends = ("/".join(path.split("/")[-2:]) if re.match(r"/|\w:/", path) else path for path in heading.files)
    more = f" and {heading.more_files} more" * bool(heading.more_files)
    return one_line(", ".join(dict.fromkeys(ends))) + more


def _lines(excerpts: Iterable[Excerpt], layout: Layout) -> Iterator[str]:
    pieces = []
    for excerpt in excerpts:
        for number, event in zip(excerpt.numbers, excerpt.events, strict=True):
            pieces.append(_piece(excerpt.point, number, event, number in excerpt.verbatim, layout.style))
        pieces += [("summary", _flat(excerpt.message))] * bool(excerpt.message)
    for label, run in groupby(pieces, key=lambda piece: piece[0]):
        texts = [text for _, text in run]
        yield _line(label, f" {CUT} ".join(texts).replace(f"{CUT} {CUT}", CUT)) if label else "".join(texts)


def _piece(point: Point, number: int, event: Event, verbatim: bool, style: Style = PLAIN) -> tuple[str, str]:
    """Return an event's label and its text for one line, or no label and the event's own lines."""
    event = {key: value for key, value in event.items() if key != "trimmed"}  # the cut shows it
    if verbatim:
        return "", conversation.event(point.id, number, event, Layout(style=style))
    kind = str(event.get("role") or event.get("type"))
    label = (
        "failed" if event.get("is_error") else _LABELS.get(kind) or re.sub(r"\W", "_", kind[:30]) or "event"
    )
    tool = f"{event['name']}  " if kind == "tool_call" and "name" in event else ""
    return label, _flat(tool + conversation.body(event))


def _flat(text: str) -> str:
    """Put a text on one line. Two spaces stand for a line break, and for the indentation after it."""
    return printable("  ".join(filter(None, map(str.strip, text.splitlines()))))


def _line(label: str, text: str) -> str:
    return f"{frames.GUTTER} {label}: {text}\n"


def _text_prices(resumed: Resumed, layout: Layout) -> Prices:
    cut, gutter = estimate(f" {CUT}"), estimate(f"{frames.GUTTER}\n")

    def heading(heading: Heading) -> Cost:
        tokens = estimate(_session(heading, "", resumed.tips, layout))
        return Cost(tokens, tokens - estimate(" " + ", ".join(_files(heading).split(" and ")[:1])))

    def event(point: Point, number: int, event: Event, verbatim: bool) -> Cost:
        label, text = _piece(point, number, event, verbatim)
        cuts = cut * text.count(CUT)
        if verbatim:
            head, *lines = text.splitlines(keepends=True)
            return Cost(estimate(text), estimate(head) + gutter * len(lines) + cuts)
        # It may follow another on its line, after a cut.
        return Cost(estimate(f" {text}") + cut, cuts + cut, label)

    return Prices(
        frame=sum(map(estimate, conversation.framed([], layout))),
        whole=lambda point, events: conversation.parts(point, events, layout),
        trimmed_frame=sum(
            map(estimate, conversation.framed([_preface(resumed, _WIDEST_GAP, False, layout)], layout))
        ),
        heading=heading,
        point=lambda _: 0,
        event=event,
        line=cache(lambda label: estimate(_line(label, "").replace(": ", ":")) - cut),
    )


def _json_prices(lines: bool, facts: Mapping[str, object], notice: str) -> Prices:
    """Price JSONL if `lines`, and otherwise JSON."""

    def point(excerpt: Excerpt) -> float:
        # The count of events given may grow to as many digits as the Point's own.
        widest = excerpt._replace(skipped=_WIDEST_GAP, counted=False)
        return estimate(b"%s,\n%d" % ((_jsonl if lines else _object)(widest), excerpt.point.event_count))

    noted = [encode({"note": notice})] if lines else with_points({**facts, "note": notice}, [])
    return Prices(
        frame=0 if lines else sum(map(estimate, with_points(facts, []))) - estimate(b",\n"),
        whole=lambda point, _: jsonl([point]) if lines else [json_point(point) + b",\n"],
        trimmed_frame=sum(map(estimate, noted)),
        heading=lambda _: Cost(0),
        point=point,
        event=lambda _, number, event, __: Cost(estimate(b"%d,\n%s,\n" % (number, encode(event)))),
        line=lambda _: 0,
    )


def _jsonl(excerpt: Excerpt, note: str | None = None) -> bytes:
    header = {"type": "point", **_header(excerpt, note)}
    return b"".join(encode(event) + b"\n" for event in (header, *excerpt.events))


def _object(excerpt: Excerpt) -> bytes:
    # Spaced as in a complete history, which is how a transcript's copy of it is recognised.
    header = json.dumps(_header(excerpt), ensure_ascii=False).encode("utf-8", "backslashreplace")
    return with_events(header, map(encode, excerpt.events))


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
