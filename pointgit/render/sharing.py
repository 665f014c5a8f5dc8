"""Say what a push or a fetch did."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pointgit.model.dag import Point, short
from pointgit.render.reports import Style, count, join_command, one_line

if TYPE_CHECKING:
    from pointgit.operations.remote.fetch import Fetched
    from pointgit.operations.remote.push import Pushed

_SHOWN = 5
_OUTCOMES = {
    "current": "up to date",
    "ahead": "ahead of the remote's",
    "diverged": "left as it is, because it and the remote's have diverged",
    "deleted": "not brought back, since you deleted it. To get it, name it after the remote",
}


def pushed(result: Pushed, style: Style) -> Iterator[str]:
    remote, code = one_line(result.remote), result.code
    if code and not code.refused:
        commit, branch = f"commit {style('id', short(code.commit))}", one_line(code.branch)
        verb = "Would push" if result.dry_run else "Pushed"
        yield (
            f"{verb} {commit} to {branch} on {remote}"
            if code.new
            else f"{remote} has {commit} on {branch} already"
        )
    for each in result.accepted:
        verb, drafts = "Would accept" if result.dry_run else "Accepted", count(len(each.points), "draft")
        yield f"{verb} {drafts} of Session {one_line(each.session)}, behind this code: {one_line(each.title)}"
    if result.points:
        would, did = ("Would write", "Wrote") if result.is_bundle else ("Would publish", "Published")
        yield f"{would if result.dry_run else did} {count(len(result.points), 'Point')} to {remote}"
    elif result.deleted:
        verb = "Would delete" if result.dry_run else "Deleted"
        yield f"{verb} {one_line(', '.join(result.deleted))} on {remote}"
    elif result.branches and result.is_bundle:
        yield f"{remote} needs no Points, since this clone's remotes have them all"
    elif not result.refused:
        yield f"{remote} has every Point already" if result.branches else "There are no Points to publish"
    for point in map(_leaving, result.points):
        where = f"Session {point['session'] or 'anonymous'}"
        where += f", Git branch {point['git_branch']}" if point["git_branch"] else ""
        yield f"  {style('id', short(point['id']))} {one_line(point['title'])} [{one_line(where)}]"
    for name, target in result.branches.items():
        yield _branch_line(name, _placement(name, target, result), style)
    if result.branches and result.is_bundle:
        yield f"A bundle is only a file. Take it to another clone, then: point fetch {remote}; point push"
    for name in result.removed:
        yield _branch_line(name, "joined, and removed from the remote", style)
    if sessions := list(dict.fromkeys(one_line(each.session) for each in result.held_back)):
        listed = ", ".join(sessions[-_SHOWN:]) + ", …" * (len(sessions) > _SHOWN)
        yield f"Drafts that may be behind this code stay private, until point accept names them: {listed}"


def pushed_json(result: Pushed) -> dict[str, Any]:
    return {
        **result._asdict(),
        "points": [_leaving(point) for point in result.points],
        "sessions": result.sessions,
        "accepted": [each._asdict() for each in result.accepted],
        "held_back": [each._asdict() for each in result.held_back],
        "diverged": result.diverged,
        "published": result.published,
        "code": result.code and result.code._asdict(),
    }


def fetched(result: Fetched, style: Style) -> Iterator[str]:
    remote = one_line(result.remote)
    if result.points:
        yield f"Fetched {count(result.points, 'new Point')} from {remote}"
    elif result.branches:
        yield f"No new Points on {remote}"
    elif not result.refused:
        where = f" under {one_line(result.prefix)}" if result.prefix.startswith("refs/heads/") else ""
        yield f"{remote} has no Point Branches{where} yet"
    for name, outcome in result.branches.items():
        words = _OUTCOMES.get(outcome, outcome)
        if name in result.unjoined:
            beside = "" if outcome == "diverged" else ", with other tips beside it"
            yield _branch_line(name, f"{words}{beside}. To include every tip: {join_command(name)}", style)
        elif outcome != "current":
            yield _branch_line(name, words, style)
    for name in result.kept:
        yield _branch_line(name, f"keeps Points that {result.remote} no longer has", style)
    if result.code:
        pull = shlex.join(["git", "pull", "--", result.remote, result.code[0]])
        yield f"The bundle holds code too, which is not fetched. To get it: {one_line(pull)}"
    if result.elsewhere:
        # One remote's name for both places would make what is published in the other look local.
        second, prefix = (
            one_line(shlex.quote(text)) for text in (f"{result.remote}-points", result.elsewhere)
        )
        yield f"{remote} has more Points among its Git branches. To get them:"
        yield f'  git config remote.{second}.url "$(git config remote.{shlex.quote(remote)}.url)"'
        yield f"  git config remote.{second}.pointRefs {prefix} && point fetch {second}"


def _placement(name: str, target: str, result: Pushed) -> str:
    """Say where the remote holds a local branch's tip."""
    state = "in the bundle" if result.is_bundle else "published"
    state = f"would be {state}" if result.dry_run and result.points else state
    if target == name:
        return state
    if _is_diverged(name) or not _is_diverged(target):
        return f"{state} within {target}"
    # Only a real push learns the remote's tip for a join to select.
    advice = "" if result.dry_run else f". To join them: {join_command(name)}"
    return f"{state} as {target}, because the remote's {name} has moved{advice}"


def _is_diverged(name: str) -> bool:
    return name.startswith("diverged/")


def _branch_line(name: str, words: str, style: Style) -> str:
    return f"  {style('ref', one_line(name))}: {one_line(words)}"


def _leaving(point: Point) -> dict[str, Any]:
    source, git = point.manifest["source"], point.manifest["git"]
    return {
        "id": point.id,
        "title": point.title,
        "agent": source.get("agent"),
        "session": source.get("session"),
        "git_branch": git.get("branch"),
    }
