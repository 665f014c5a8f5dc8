"""The output of a resume in each format, whole or trimmed, and what its pieces cost."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

from pointgit.model import events, frames
from pointgit.model.budget import Excerpt, Prices
from pointgit.model.events import Event
from pointgit.model.point import Point, short
from pointgit.model.tokens import estimate
from pointgit.render import conversation, streams
from pointgit.render.conversation import Layout
from pointgit.render.style import PLAIN, Style, count

if TYPE_CHECKING:
    from pointgit.operations.resume import Resumed

Format = Literal["text", "markdown", "jsonl", "json"]

_WIDEST_GAP = 999_999_999


def output(resumed: Resumed, format: Format, style: Style = PLAIN) -> Iterator[str] | Iterator[bytes]:
    if format in ("text", "markdown"):
        layout = Layout(format == "markdown", style)
        if resumed.excerpts is None:
            return conversation.history(resumed.points, layout)
        return _text(resumed, resumed.excerpts, layout)
    if resumed.excerpts is not None:
        return (_jsonl if format == "jsonl" else _json)(resumed, resumed.excerpts)
    return streams.jsonl(resumed) if format == "jsonl" else streams.json_history(resumed, _facts(resumed))


def notes(resumed: Resumed) -> Iterator[str]:
    if resumed.excerpts is not None:
        yield "those are what fits the budget; the next save builds on the whole history"
    if resumed.focused == 0:
        yield "no Point matches the focus, so the budget went to the newest"


def prices(format: Format, resumed: Resumed) -> Prices:
    """`resumed` has no Points yet."""
    if format in ("text", "markdown"):
        return _text_prices(resumed, Layout(format == "markdown"))
    lines = format == "jsonl"

    def whole(point: Point, _: Sequence[Event]) -> Iterable[float]:
        return map(estimate, streams.jsonl([point]) if lines else [streams.json_point(point), b",\n"])

    def head(excerpt: Excerpt) -> float:
        # The count of events given may grow to as many digits as the Point's own.
        return estimate(b"%s,\n%d" % (_json_excerpt(excerpt, lines), excerpt.point.event_count))

    return Prices(
        frame=0 if lines else _total(streams.json_history([], _facts(resumed))) - estimate(b",\n"),
        whole=whole,
        trimmed_frame=_total([events.encode({"note": _notice(resumed)})] if lines else _json(resumed, [])),
        head=head,
        event=lambda _, number, event: estimate(b"%d, %s,\n" % (number, events.encode(event))),
        gap=estimate(json.dumps(_json_gap(_WIDEST_GAP, False))),
    )


def _total(pieces: Iterable[str | bytes]) -> float:
    return sum(map(estimate, pieces))


def _facts(resumed: Resumed) -> dict[str, Any]:
    return {key: getattr(resumed, key) for key in ("branch", "tips", "unjoined", "left_behind")}


def _notice(resumed: Resumed) -> str:
    tips = " ".join(map(short, resumed.tips)) if len(resumed.tips) <= 4 else "--all"
    return (
        "Trimmed to a budget: older Points keep less, most tool calls are left out, and […] marks a cut. "
        f"For more: `point show ID`, `point show ID:N` (one event), `point search TEXT`, `point log {tips}`."
    )


def _text(resumed: Resumed, excerpts: Sequence[Excerpt], layout: Layout) -> Iterator[str]:
    parts = (_text_excerpt(excerpt, resumed.tips, layout) for excerpt in excerpts)
    return conversation.framed(chain([layout.remark(_notice(resumed))], parts), layout)


def _text_prices(resumed: Resumed, layout: Layout) -> Prices:
    def event(point: Point, number: int, stored: Event) -> float:
        return estimate(_text_event(point, number, stored, layout))

    def whole(point: Point, stored: Sequence[Event]) -> Iterator[float]:
        yield estimate(layout.heading(point.id, conversation.facts(point), point.message))
        yield from (
            estimate(conversation.event(point.id, n, each, layout)) for n, each in enumerate(stored, 1)
        )

    return Prices(
        frame=_total(conversation.framed([], layout)),
        whole=whole,
        trimmed_frame=_total(_text(resumed, [], layout)),
        head=lambda excerpt: estimate(_text_head(excerpt, resumed.tips, layout, excerpt.point.event_count)),
        event=event,
        gap=estimate(_text_gap(_WIDEST_GAP, False, layout)),
    )


def _text_excerpt(excerpt: Excerpt, tips: Sequence[str], layout: Layout) -> str:
    gap = _text_gap(excerpt.skipped, excerpt.counted, layout) if excerpt.skipped else ""
    numbered = zip(excerpt.numbers, excerpt.events, strict=True)
    body = "".join(_text_event(excerpt.point, number, event, layout) for number, event in numbered)
    return gap + _text_head(excerpt, tips, layout, len(excerpt.events)) + body


def _text_gap(skipped: int, counted: bool, layout: Layout) -> str:
    return layout.remark(f"{'' if counted else 'At least '}{count(skipped, 'Point')} left out here.")


def _text_head(excerpt: Excerpt, tips: Sequence[str], layout: Layout, shown: int) -> str:
    """Joins and tips are marked, since order cannot show them."""
    point, manifest = excerpt.point, excerpt.point.manifest
    commit = manifest["git"].get("commit")
    facts = (
        str(manifest.get("created"))[:10],
        manifest["source"].get("agent"),
        f"{shown} of {count(point.event_count, 'event')}",
        commit and f"commit {str(commit)[:7]}",
        len(point.parents) > 1 and "joins " + " + ".join(parent[:7] for parent in point.parents),
    )
    joining = len(tips) > 1 and point.id in tips and "a tip being joined"
    said = ", ".join(str(fact) for fact in (joining, *(() if excerpt.terse else facts)) if fact)
    if excerpt.message or layout.markdown:
        head = layout.heading(point.id, said, excerpt.message)
    else:
        head = layout.style("id", frames.heading(point.id, said)) + "\n"
    if not excerpt.files:
        return head
    more = f" and {excerpt.more_files} more" if excerpt.more_files else ""
    return head + layout.remark(f"changed {', '.join(map(_path_end, excerpt.files))}{more}")


def _path_end(path: str) -> str:
    """Edit tools take absolute paths, which start the same way every time."""
    parts = path.split("/")
    return "/".join(["...", *parts[-3:]]) if len(parts) > 5 and not parts[0] else path


def _text_event(point: Point, number: int, event: Event, layout: Layout) -> str:
    """In text, the cut itself shows that an event was trimmed."""
    return conversation.event(point.id, number, {k: v for k, v in event.items() if k != "trimmed"}, layout)


def _jsonl(resumed: Resumed, excerpts: Sequence[Excerpt]) -> Iterator[bytes]:
    for index, excerpt in enumerate(excerpts):
        yield _json_excerpt(excerpt, True, None if index else _notice(resumed))


def _json(resumed: Resumed, excerpts: Sequence[Excerpt]) -> Iterator[bytes]:
    yield json.dumps({**_facts(resumed), "note": _notice(resumed)}).encode()[:-1] + b', "points": [\n'
    yield b",\n".join(_json_excerpt(excerpt, False) for excerpt in excerpts)
    yield b"\n]}\n"


def _json_excerpt(excerpt: Excerpt, lines: bool, note: str | None = None) -> bytes:
    """The manifest's `events` counts the events given, as a reader of JSONL needs it to."""
    point, manifest = excerpt.point, excerpt.point.manifest
    title, _, summary = (excerpt.message or point.title).partition("\n")
    kept = {key: manifest.get(key) for key in ("version", "type", "created", "parents")}
    trimmed: dict[str, Any] = {"events": point.event_count, "numbers": excerpt.numbers}
    if excerpt.files:
        trimmed |= {"files": excerpt.files, "more_files": excerpt.more_files}
    if excerpt.skipped:
        trimmed |= _json_gap(excerpt.skipped, excerpt.counted)
    if note:
        trimmed["note"] = note
    head = {
        "id": point.id,
        "title": title,
        "summary": summary.strip("\n"),
        "manifest": {**kept, "events": len(excerpt.events)},
        "trimmed": trimmed,
    }
    stored = map(events.encode, excerpt.events)
    if lines:
        return b"\n".join((events.encode({"type": "point", **head}), *stored, b""))
    # Spaced as in a complete history, which is how a transcript's copy of it is recognised.
    spaced = json.dumps(head, ensure_ascii=False).encode("utf-8", "backslashreplace")
    return b'%s, "events": [\n%s\n]}' % (spaced[:-1], b",\n".join(stored))


def _json_gap(skipped: int, counted: bool) -> dict[str, Any]:
    return {"points_before": skipped, "exact": counted}
