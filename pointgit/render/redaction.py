"""Report what `point redact` did. This names kinds of secret, and never a value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import one_line
from pointgit.model.point import short
from pointgit.render.style import Style, count

if TYPE_CHECKING:
    from pointgit.operations.rewrite.redact import Redacted


def lines(result: Redacted, style: Style) -> Iterator[str]:
    if not result.redactions and not result.replaced:
        yield "Found no secret that can be removed" if result.exposed else "Found no secrets"
        return
    yield f"{'Would remove' if result.dry_run else 'Removed'} {count(result.redactions, 'secret')}"
    for each in result.replaced:
        if each.kinds:
            ids = " -> ".join(style("id", short(id)) for id in (each.old, each.new) if id)
            yield f"  {ids} {one_line(each.title)} [{', '.join(sorted(set(each.kinds)))}]"
    for file in result.files:
        yield f"  {one_line(file)}"
    if later := sum(not each.kinds for each in result.replaced):
        yield f"{'Would give' if result.dry_run else 'Gave'} {count(later, 'later Point')} new parents"
    if result.branches:
        names = ", ".join(style("ref", one_line(name)) for name in result.branches)
        yield f"{'Would move' if result.dry_run else 'Moved'} {names}"


def notes(result: Redacted, had_literal: bool) -> Iterator[str]:
    if result.dry_run:
        return
    old = "the old objects" if result.replaced else "objects that no ref reaches were not checked. They"
    yield f"{old} stay on disk until they are pruned. When nothing else is writing here: git gc --prune=now"
    if had_literal:
        yield "later saves remove the string too. To keep it again: git config --add point.secretAllow VALUE"


def as_json(result: Redacted) -> dict[str, Any]:
    return {
        **result._asdict(),
        "replaced": [each._asdict() for each in result.replaced],
        "exposed": [each._asdict() for each in result.exposed],
    }
