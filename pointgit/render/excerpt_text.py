"""What a budget kept, as text or Markdown, and what its pieces cost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.model.recall.budget import WIDEST_GAP, Excerpt, Prices, estimate
from pointgit.render import conversation
from pointgit.render.conversation import Layout, day_and_agent, listed_facts
from pointgit.render.style import count


def output(excerpts: Iterable[Excerpt], tips: Sequence[str], notice: str, layout: Layout) -> Iterator[str]:
    parts = (_excerpt(excerpt, tips, layout) for excerpt in excerpts)
    return conversation.framed(chain([layout.remark(notice)], parts), layout)


def prices(tips: Sequence[str], notice: str, layout: Layout) -> Prices:
    return Prices(
        frame=sum(map(estimate, conversation.framed([], layout))),
        whole=lambda point, events: map(estimate, conversation.parts(point, events, layout)),
        trimmed_frame=sum(map(estimate, output([], tips, notice, layout))),
        head=lambda excerpt: estimate(_head(excerpt, tips, layout, excerpt.point.event_count)),
        event=lambda point, number, event: estimate(_event(point, number, event, layout)),
        gap=estimate(_gap(WIDEST_GAP, False, layout)),
    )


def _excerpt(excerpt: Excerpt, tips: Sequence[str], layout: Layout) -> str:
    gap = _gap(excerpt.skipped, excerpt.counted, layout) if excerpt.skipped else ""
    numbered = zip(excerpt.numbers, excerpt.events, strict=True)
    body = "".join(_event(excerpt.point, number, event, layout) for number, event in numbered)
    return gap + _head(excerpt, tips, layout, len(excerpt.events)) + body


def _gap(skipped: int, counted: bool, layout: Layout) -> str:
    return layout.remark(f"{'' if counted else 'At least '}{count(skipped, 'Point')} left out here.")


def _head(excerpt: Excerpt, tips: Sequence[str], layout: Layout, shown: int) -> str:
    """Joins and tips are marked, since order cannot show them."""
    point = excerpt.point
    joining = len(tips) > 1 and point.id in tips and "a tip being joined"
    said = listed_facts((joining, *(() if excerpt.terse else _facts(point, shown))), ", ")
    if point.title and not (said or excerpt.message or excerpt.files or layout.markdown):
        return ""  # Its request stands for the title, and that one's label names the Point.
    head = layout.heading(point.id, said, excerpt.message)
    if not excerpt.files:
        return head
    more = f" and {excerpt.more_files} more" if excerpt.more_files else ""
    return head + layout.remark(f"changed {', '.join(map(_path_end, excerpt.files))}{more}")


def _facts(point: Point, shown: int) -> tuple[object, ...]:
    manifest = point.manifest
    commit = manifest["git"].get("commit")
    return (
        *day_and_agent(manifest),
        point.event_count and f"{shown} of {count(point.event_count, 'event')}",
        commit and f"commit {str(commit)[:7]}",
        len(point.parents) > 1 and "joins " + " + ".join(parent[:7] for parent in point.parents),
    )


def _path_end(path: str) -> str:
    """Edit tools take absolute paths, which start the same way every time."""
    parts = path.split("/")
    return "/".join(["...", *parts[-3:]]) if len(parts) > 5 and not parts[0] else path


def _event(point: Point, number: int, event: Event, layout: Layout) -> str:
    """In text, the cut itself shows that an event was trimmed."""
    return conversation.event(point.id, number, {k: v for k, v in event.items() if k != "trimmed"}, layout)
