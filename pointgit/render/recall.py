"""The output of a resume in each format, whole or trimmed, and what its pieces cost."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from pointgit.model.point import short
from pointgit.render import conversation, streams
from pointgit.render.conversation import Layout
from pointgit.render.style import PLAIN, Style, count

if TYPE_CHECKING:
    from pointgit.model.recall.budget import Prices
    from pointgit.operations.resume import Resumed

Format = Literal["text", "markdown", "jsonl", "json"]


def output(resumed: Resumed, format: Format, style: Style = PLAIN) -> Iterator[str] | Iterator[bytes]:
    excerpts, layout = resumed.excerpts, Layout(format == "markdown", style)
    if excerpts is None:
        if format == "json":
            return streams.json_history(resumed, _facts(resumed))
        return streams.jsonl(resumed) if format == "jsonl" else conversation.history(resumed.points, layout)
    from pointgit.render import excerpt_json, excerpt_text

    if format == "json":
        return excerpt_json.as_json(excerpts, _facts(resumed), _notice(resumed))
    if format == "jsonl":
        return excerpt_json.as_jsonl(excerpts, _notice(resumed))
    return excerpt_text.output(excerpts, resumed.tips, _notice(resumed), layout)


def prices(format: Format, resumed: Resumed) -> Prices:
    """`resumed` has no Points yet."""
    from pointgit.render import excerpt_json, excerpt_text

    if format in ("json", "jsonl"):
        return excerpt_json.prices(format == "jsonl", _facts(resumed), _notice(resumed))
    return excerpt_text.prices(resumed.tips, _notice(resumed), Layout(format == "markdown"))


def notes(resumed: Resumed) -> Iterator[str]:
    if resumed.excerpts is not None:
        yield f"the budget held {count(len(resumed), 'Point')}; the next save builds on the whole history"
    if resumed.focused == 0:
        yield "no Point matches the focus, so the budget went to the newest"


def _facts(resumed: Resumed) -> dict[str, Any]:
    return {key: getattr(resumed, key) for key in ("branch", "tips", "unjoined", "left_behind")}


def _notice(resumed: Resumed) -> str:
    tips = " ".join(map(short, resumed.tips)) if len(resumed.tips) <= 4 else "--all"
    return (
        "Trimmed to a budget: older Points keep less, most tool calls are left out, and […] marks a cut. "
        f"For more: `point show ID`, `point show ID:N` (one event), `point search TEXT`, `point log {tips}`."
    )
