"""What a push or a fetch says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import one_line
from pointgit.model.point import Point, short
from pointgit.render.outcomes import join_command
from pointgit.render.style import Style, count

if TYPE_CHECKING:
    from pointgit.operations.fetch import Fetched
    from pointgit.operations.push import Pushed


def pushed(result: Pushed, style: Style) -> Iterator[str]:
    remote, code = one_line(result.remote), result.code
    if code and not code.refused:
        verb = "Would push" if result.dry_run else "Pushed"
        yield f"{verb} commit {style('id', short(code.commit))} to {one_line(code.branch)} on {remote}"
    if result.points:
        verb = "Would publish" if result.dry_run else "Published"
        yield f"{verb} {count(len(result.points), 'Point')} to {remote}"
    elif not result.refused:
        yield f"{remote} has every Point already"
    for point in map(_leaving, result.points) if result.dry_run else ():
        where = f"Session {point['session'] or 'anonymous'}, Git branch {point['git_branch'] or 'none'}"
        yield f"  {style('id', short(point['id']))} {one_line(point['title'])} [{one_line(where)}]"
    for name, target in result.branches.items():
        line = f"  {name} is in {target}" if target != name else f"  {name}"
        if target != name and target.startswith("diverged/") and not name.startswith("diverged/"):
            line += f", because the remote's had moved. To join them: {join_command(name)}"
        yield one_line(line)
    for name in result.removed:
        yield one_line(f"  {name} is joined, and removed")


def pushed_json(result: Pushed) -> dict[str, Any]:
    return {
        **result._asdict(),
        "points": [_leaving(point) for point in result.points],
        "diverged": any(
            target != name and target.startswith("diverged/") for name, target in result.branches.items()
        ),
        "published": not result.dry_run and not result.refused,
        "code": result.code and result.code._asdict(),
    }


def fetched(result: Fetched, style: Style) -> Iterator[str]:
    yield f"Fetched {count(result.points, 'new Point')} from {one_line(result.remote)}"
    for name, outcome in result.branches.items():
        advice = f"; to include every tip: {join_command(name)}" * (name in result.unjoined)
        if outcome != "current" or advice:
            yield f"  {style('ref', one_line(name))}: {outcome}{one_line(advice)}"


def _leaving(point: Point) -> dict[str, Any]:
    source, git = point.manifest["source"], point.manifest["git"]
    return {
        "id": point.id,
        "title": point.title,
        "agent": source.get("agent"),
        "session": source.get("session"),
        "git_branch": git.get("branch"),
    }
