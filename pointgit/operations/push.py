"""Publishing Point Branches, and on request the code before them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pointgit.git.transport import remotes
from pointgit.git.transport.connection import connect
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.point import Point, short
from pointgit.operations.caller import Identity, identify
from pointgit.operations.fetch import Access
from pointgit.operations.project import Project
from pointgit.operations.publisher import Publisher
from pointgit.operations.push_code import CodePush, code_to_push, push_code
from pointgit.operations.standing import looking
from pointgit.store.branches import IMPORTED, meant_for


class Pushed(NamedTuple):
    remote: str
    dry_run: bool
    points: Sequence[Point]
    """What was new to the remote, oldest first."""
    branches: Mapping[str, str]
    """For each local branch that the remote now contains, the remote branch that holds its tip."""
    removed: Sequence[str]
    """The remote's diverged branches that a join has made needless."""
    refused: Mapping[str, str]
    """The remote's words for each ref that it would not take."""
    code: CodePush | None


def push(
    project: Project,
    identity: Identity,
    access: Access,
    branches: Sequence[str] = (),
    *,
    all: bool = False,
    dry_run: bool = False,
    code: bool = False,
    code_branch: str | None = None,
) -> Pushed:
    """Raises `Incomplete` if the code or any branch is refused, once the rest is published."""
    git, remote = project.git, remotes.resolve(project.git, access.remote, "push")
    planned = code_to_push(git, code_branch) if code or code_branch else None
    tips = _tips_to_publish(project, identity, branches, all, may_be_empty=bool(planned))
    with connect(
        git, remote, token=access.token, interactive=access.interactive, progress=access.progress
    ) as link:
        publisher = Publisher(project, link, remote.name, tips, access.progress)
        if dry_run or planned:
            publisher.rehearse()  # a secret stops the code too
        if not dry_run:
            planned = planned and push_code(git, link, remote, planned)
            publisher.publish()
    result = Pushed(
        remote.display, dry_run, *publisher.accepted(), publisher.removed, publisher.refused, planned
    )
    problems = [f"{remote.display} refused {name}: {reason}" for name, reason in result.refused.items()]
    if planned and planned.refused:
        problems.insert(
            0, f"commit {short(planned.commit)} was not pushed to {planned.branch}: {planned.refused}"
        )
    if problems:
        hint = "mend that and push again"
        if not result.refused:
            hint = f"the context is published; for the code, {hint}, or: point push --code --code-branch NAME"
        raise Incomplete("rejected", "\n".join(problems), hint, result)
    return result


def _tips_to_publish(
    project: Project, identity: Identity, named: Sequence[str], all: bool, may_be_empty: bool
) -> dict[str, str]:
    """The branches and their diverged tips, each branch before its own."""
    local = project.branches.local()
    known = set(map(meant_for, local))
    chosen = set(map(meant_for, named)) | (known - {IMPORTED} if all else set())
    if not named and not all:
        standing = looking(project, identify(project, identity))
        branch = standing.state.branch
        if branch is None:
            hint = (
                f"name one: point resume {' '.join(map(short, standing.tips))} --branch NAME, then point push"
            )
            raise PointError("conflict", "this Session is detached, so it has no branch to publish", hint)
        if branch == IMPORTED:
            raise PointError("conflict", f"{branch} is published only by name", f"point push REMOTE {branch}")
        chosen = {branch} & known if may_be_empty else {branch}
    if missing := sorted(chosen - known):
        raise PointError("revision", f"the branch {missing[0]} has no Points here", "point branch")
    names = sorted(
        (name for name in local if meant_for(name) in chosen), key=lambda name: name != meant_for(name)
    )
    return {name: local[name] for name in names}
