"""What a budget kept, as JSONL or JSON, and what its pieces cost."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pointgit.model import events
from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.model.recall.budget import WIDEST_GAP, Excerpt, Prices, estimate
from pointgit.render import streams


def as_jsonl(excerpts: Iterable[Excerpt], notice: str) -> Iterator[bytes]:
    return (_lines(excerpt, None if index else notice) for index, excerpt in enumerate(excerpts))


def as_json(excerpts: Iterable[Excerpt], facts: Mapping[str, object], notice: str) -> Iterator[bytes]:
    return streams.with_points({**facts, "note": notice}, map(_object, excerpts))


def prices(lines: bool, facts: Mapping[str, object], notice: str) -> Prices:
    """For JSONL if `lines`, and otherwise for JSON."""

    def whole(point: Point, _: Sequence[Event]) -> Iterable[float]:
        return map(estimate, streams.jsonl([point]) if lines else [streams.json_point(point), b",\n"])

    def head(excerpt: Excerpt) -> float:
        # The count of events given may grow to as many digits as the Point's own.
        return estimate(b"%s,\n%d" % ((_lines if lines else _object)(excerpt), excerpt.point.event_count))

    trimmed_frame = [events.encode({"note": notice})] if lines else as_json([], facts, notice)
    return Prices(
        frame=0 if lines else sum(map(estimate, streams.with_points(facts, []))) - estimate(b",\n"),
        whole=whole,
        trimmed_frame=sum(map(estimate, trimmed_frame)),
        head=head,
        event=lambda _, number, event: estimate(b"%d, %s,\n" % (number, events.encode(event))),
        gap=estimate(json.dumps(_gap(WIDEST_GAP, False))),
    )


def _lines(excerpt: Excerpt, note: str | None = None) -> bytes:
    header = {"type": "point", **_header(excerpt, note)}
    return b"".join(events.encode(event) + b"\n" for event in (header, *excerpt.events))


def _object(excerpt: Excerpt) -> bytes:
    # Spaced as in a complete history, which is how a transcript's copy of it is recognised.
    header = json.dumps(_header(excerpt), ensure_ascii=False).encode("utf-8", "backslashreplace")
    return streams.with_events(header, map(events.encode, excerpt.events))


def _header(excerpt: Excerpt, note: str | None = None) -> dict[str, Any]:
    """The manifest's `events` counts the events given, as a reader of JSONL needs it to."""
    point, manifest = excerpt.point, excerpt.point.manifest
    title, _, summary = (excerpt.message or point.title).partition("\n")
    kept = {key: manifest.get(key) for key in ("version", "type", "created", "parents")}
    trimmed: dict[str, Any] = {"events": point.event_count, "numbers": excerpt.numbers}
    if excerpt.files:
        trimmed |= {"files": excerpt.files, "more_files": excerpt.more_files}
    if excerpt.skipped:
        trimmed |= _gap(excerpt.skipped, excerpt.counted)
    if note:
        trimmed["note"] = note
    return {
        "id": point.id,
        "title": title,
        "summary": summary.strip("\n"),
        "manifest": {**kept, "events": len(excerpt.events)},
        "trimmed": trimmed,
    }


def _gap(skipped: int, counted: bool) -> dict[str, Any]:
    return {"points_before": skipped, "exact": counted}
