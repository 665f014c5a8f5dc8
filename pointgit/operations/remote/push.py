"""Publishing Point Branches, and on request the code before them.

Pushing the Git branch: fast-forward only, and after the repository's pre-push hook.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from pointgit.git.history import is_ancestor, shallow
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.git.transport.connection import Connection
from pointgit.git.transport.remotes import Remote
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.point import Point, short
from pointgit.operations.project import Project
from pointgit.operations.remote.fetch import Access, families_named, naming_branches
from pointgit.operations.remote.publish import Publisher
from pointgit.operations.save.identity import Identity, PathLike, identify
from pointgit.operations.save.session import looking
from pointgit.store.branches import DIVERGED, IMPORTED, meant_for

_HEADS = "refs/heads/"
_BEHIND = "the remote branch has commits that yours lacks (not a fast-forward)"


class CodePush(NamedTuple):
    commit: str
    source: str
    """The local ref."""
    branch: str
    """The remote's branch."""
    refused: str | None = None
    hook_output: str = ""
    new: bool = True
    """False if the remote's branch was at this commit already."""


def code_to_push(git: GitRepository, name: str | None) -> CodePush:
    head = git.refs.head()
    branch = name.removeprefix(_HEADS) if name else head.branch
    if head.commit is None:
        raise PointError("revision", "there is no code commit to push", "leave out --code")
    if branch is None:
        raise PointError("revision", "HEAD is on no Git branch", "point push --code --code-branch NAME")
    if not is_valid_name(_HEADS + branch) or branch.startswith(("-", "refs/")) or branch == "HEAD":
        raise PointError("name", f"{branch!r} is not a valid Git branch name", "choose another --code-branch")
    return CodePush(head.commit, _HEADS + head.branch if head.branch else "HEAD", branch)


def push_code(
    git: GitRepository, link: Connection, remote: Remote, code: CodePush, dry_run: bool
) -> CodePush:
    """A refusal is returned, not raised, because the context is published either way."""
    from pointgit.git import hooks

    ref = _HEADS + code.branch

    def plan(advertised: dict[str, str]) -> dict[str, str | None]:
        nonlocal code
        old = advertised.get(ref)
        if old == code.commit:
            code = code._replace(new=False)
            return {}
        if old and not (old in git.objects and is_ancestor(git, old, code.commit)):
            raise PointError("rejected", _BEHIND)
        if dry_run:
            return {}
        update = f"{code.source} {code.commit} {ref} {old or '0' * len(code.commit)}\n"
        arguments = [remote.display, link.where]
        if ran := hooks.run(git, "pre-push", arguments, os.fsencode(update)):
            code = code._replace(hook_output=ran.output)
            if ran.status:
                raise PointError("rejected", f"the pre-push hook refused it (exit status {ran.status})")
        return {ref: code.commit}

    try:
        refusal: str | None = link.push(plan, haves_prefix=_HEADS).get(ref)
    except PointError as error:
        if error.kind == "auth":
            raise
        refusal = error.message
    if refusal is None and not dry_run:
        _track(git, remote, code)
    return code._replace(refused=None if refusal is None else str(refusal))


def remedy(git: GitRepository, remote: str, code: CodePush) -> str:
    """What to do about a refusal."""
    if "missing necessary objects" in (code.refused or "") and shallow(git):
        return "get the history that this shallow clone lacks, and push again: git fetch --unshallow"
    first = shlex.join(["git", "pull", remote, code.branch]) if code.refused == _BEHIND else "mend that"
    return f"{first}, then push again, or: point push --code --code-branch NAME"


def _track(git: GitRepository, remote: Remote, code: CodePush) -> None:
    """Move the remote-tracking branch, as Git does, so that `git status` knows of the push."""
    for refspec in git.config.values(f"remote.{remote.configured}.fetch") if remote.configured else ():
        source, _, target = refspec.removeprefix("+").partition(":")
        if source in (_HEADS + "*", _HEADS + code.branch) and target.startswith("refs/remotes/"):
            ref = target.replace("*", code.branch)
            if not git.refs.clash(ref):
                git.refs.swap(ref, git.refs.get(ref), code.commit)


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

    @property
    def published(self) -> bool:
        return not self.dry_run and not self.refused

    @property
    def diverged(self) -> bool:
        """Whether a tip went to a diverged branch of the remote, in place of its own."""
        return any(held != name and held.startswith(DIVERGED) for name, held in self.branches.items())


def push(
    project: Project,
    sessions: Sequence[Identity],
    access: Access,
    branches: Sequence[str] = (),
    *,
    all: bool = False,
    dry_run: bool = False,
    code: bool = False,
    code_branch: str | None = None,
    transcript: PathLike | None = None,
) -> Pushed:
    """By default, the branch that all of `sessions` are on, or the Session of `transcript`.

    Raises `Incomplete` if the code or any branch is refused, once the rest is published.
    """
    project.note_token(access.token)
    git, remote = project.git, remotes.resolve(project.git, access.remote, "push")
    planned = code_to_push(git, code_branch) if code or code_branch else None
    own = None if branches or all else _branch_of(project, sessions, transcript)
    tips = _tips_to_publish(project, own, branches, all, may_be_empty=bool(planned))
    with ExitStack() as stack:
        publishers = []
        for url in dict.fromkeys(remote.urls):
            link = stack.enter_context(access.connect(git, remote, url))
            tracked_as = remotes.tracked_as(git, remote.configured, url)
            publishers.append(Publisher(project, link, tracked_as, tips, access.progress))
        if dry_run or planned or len(publishers) > 1:
            for publisher in publishers:
                publisher.rehearse()  # a secret stops the code too, and every URL
        results = []
        for publisher in publishers:
            sent = planned and push_code(git, publisher.link, remote, planned, dry_run)
            if not dry_run:
                publisher.publish()
            where = publisher.link.where if len(publishers) > 1 else remote.display
            results.append(
                Pushed(where, dry_run, *publisher.accepted(), publisher.removed, publisher.refused, sent)
            )
    result = _combined(remote.display, results)
    if problems := [problem for each in results for problem in _problems(each)]:
        raise Incomplete("rejected", "\n".join(problems), _hint(git, result), result)
    return result


def _problems(result: Pushed) -> Iterator[str]:
    if (code := result.code) and code.refused:
        verb = "would not be" if result.dry_run else "was not"
        yield f"commit {short(code.commit)} {verb} pushed to {code.branch} on {result.remote}: {code.refused}"
    for name, reason in result.refused.items():
        yield f"{result.remote} refused {name}: {reason}"


def _hint(git: GitRepository, result: Pushed) -> str:
    if result.refused or not result.code:
        return "your Points are safe here; mend that and push again"
    hint = f"for the code, {remedy(git, result.remote, result.code)}"
    return f"the context is published; {hint}" if result.branches and not result.dry_run else hint


def _combined(remote: str, results: Sequence[Pushed]) -> Pushed:
    """One result for a remote's URLs. A Point has left if any took it, and one refusal counts."""
    points = {point.id: point for each in results for point in each.points}
    branches = {
        name: next((each.branches[name] for each in results if each.branches[name] != name), name)
        for name in results[0].branches
        if all(name in each.branches for each in results)
    }
    codes = [each.code for each in results if each.code]
    code = max(codes, key=lambda code: (bool(code.refused), code.new), default=None)
    return Pushed(
        remote,
        results[0].dry_run,
        sorted(points.values(), key=lambda point: (point.generation, point.id)),
        branches,
        sorted({name for each in results for name in each.removed}),
        {name: reason for each in results for name, reason in each.refused.items()},
        code and code._replace(hook_output="".join(each.hook_output for each in codes)),
    )


def _tips_to_publish(
    project: Project, own: str | None, named: Sequence[str], all: bool, may_be_empty: bool
) -> dict[str, str]:
    """The branches and their diverged tips, each branch before its own."""
    local = project.branches.local()
    known = set(map(meant_for, local))
    chosen = families_named(named) | (known - {IMPORTED} if all else set())
    if own == IMPORTED:
        raise PointError("conflict", f"{own} is published only by name", f"point push REMOTE {own}")
    if own:
        chosen = {own} & known if may_be_empty else {own}
    if missing := sorted(chosen - known):
        start = "save one with point stash, or get the remote's with point fetch"
        hint = naming_branches(local, start) if named else start
        raise PointError("revision", f"the branch {missing[0]} has no Points here to publish", hint)
    names = sorted(
        (name for name in local if meant_for(name) in chosen), key=lambda name: name != meant_for(name)
    )
    return {name: local[name] for name in names}


def _branch_of(project: Project, sessions: Sequence[Identity], transcript: PathLike | None) -> str:
    standings = [looking(project, identify(project, identity, transcript)) for identity in sessions]
    branches = {standing.state.branch for standing in standings}
    if len(branches) > 1:
        listed = ", ".join(sorted(branch or "none (detached)" for branch in branches))
        message = f"the Sessions that were opened here are on different branches: {listed}"
        raise PointError("conflict", message, "call session.push(), or name the branches")
    if (branch := branches.pop()) is None:
        tips = " ".join(map(short, standings[0].tips))
        hint = f"name one: point resume {tips} --branch NAME, then point push"
        raise PointError("conflict", "this Session is detached, so it has no branch to publish", hint)
    return branch
