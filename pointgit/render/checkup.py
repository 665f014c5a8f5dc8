"""Report what `point doctor` found."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import printable
from pointgit.render.style import Style, count

if TYPE_CHECKING:
    from pointgit.operations.doctor.doctor import Checkup


def lines(result: Checkup, style: Style) -> Iterator[str]:
    for finding in result.findings:
        label = style("bad", "damage:") if finding.damage else style("warning", "advice:")
        first, *rest = printable(finding.message).split("\n")
        yield f"{style('good', 'fixed: ') if finding.fixed else label} {first}"
        yield from (f"        {line}" for line in rest)
        yield from (f"  {style('id', 'hint:')} {line}" for line in printable(finding.hint or "").splitlines())
    verdict = "" if result.damage else ": no damage"
    yield f"Checked {count(result.points, 'Point')} and {count(result.refs, 'ref')}{verdict}"


def as_json(result: Checkup) -> dict[str, Any]:
    findings = [finding._asdict() for finding in result.findings]
    return {**result._asdict(), "findings": findings, "ok": not result.damage}
