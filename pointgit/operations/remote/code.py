"""Push the Git branch to where Git would, fast-forward only, and after the repository's pre-push hook."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from pointgit.git import hooks
from pointgit.git.history import is_ancestor, shallow
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport.outgoing import ObjectWalk
from pointgit.git.transport.remotes import Remote
from pointgit.model import dag
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.operations.remote.fetch import GIT_BRANCHES, OpenRemote
from pointgit.store.branches import ROOT

_BEHIND = "the remote branch has commits that yours lacks (not a fast-forward)"
_NAME_ONE = "point push --code --code-branch NAME"


class CodePush(NamedTuple):
    """Say where the code goes, and what came of it."""

    commit: str
    source: str
    """The local ref."""
    branch: str
    """The remote's branch, or the full name of a ref that is no branch, such as `refs/for/main`."""
    refused: str | None = None
    hook_output: str = ""
    new: bool = True
    """False if the remote's branch was at this commit already."""


def code_to_push(git: GitRepository, remote: Remote, name: str | None) -> CodePush:
    """Plan to push HEAD to the branch `name`, or else to where Git's settings send it."""
    head = git.refs.head()
    if head.commit is None:
        raise PointError("revision", "there is no code commit to push", "leave out --code")
    source = GIT_BRANCHES + head.branch if head.branch else "HEAD"
    ref = GIT_BRANCHES + name.removeprefix(GIT_BRANCHES) if name else _destination(git, remote, source)
    if ref == "HEAD":
        raise PointError("revision", "HEAD is on no Git branch", _NAME_ONE)
    branch = ref.removeprefix(GIT_BRANCHES)
    is_odd = branch.startswith(("-", "refs/" if ref != branch else ROOT)) or branch == "HEAD"
    if is_odd or not is_valid_name(ref):
        raise PointError("name", f"{branch!r} is not a valid Git branch name", "choose another --code-branch")
    return CodePush(head.commit, source, branch)


def push_code(project: Project, to: OpenRemote, remote: Remote, code: CodePush, dry_run: bool) -> CodePush:
    """Push the code. A refusal is returned, not raised, because the context is published either way."""
    git = project.git
    ref = code.branch if code.branch.startswith("refs/") else GIT_BRANCHES + code.branch

    def plan(advertised: dict[str, str]) -> dict[str, str | None]:
        nonlocal code
        old = advertised.get(ref)
        if f"{ref}/".startswith(to.prefix):
            raise PointError("rejected", f"{to.prefix} is for Point Branches")
        if old == code.commit:
            code = code._replace(new=False)
            return {}
        if old and not (old in git.objects and is_ancestor(git, old, code.commit)):
            raise PointError("rejected", _BEHIND)
        theirs = [*advertised.values(), *to.link.assumed]
        if _brings_points(project, code.commit, theirs):
            raise PointError("rejected", "its history includes Points, which leave only on a Point Branch")
        if dry_run:
            return {}
        update = f"{code.source} {code.commit} {ref} {old or '0' * len(code.commit)}\n"
        arguments = [remote.display, to.link.where]
        # Point's own part of the hook would only offer the push that is under way.
        if ran := hooks.run(git, "pre-push", arguments, os.fsencode(update), {"POINT_HOOKS": "0"}):
            code = code._replace(hook_output=ran.output)
            if ran.status:
                raise PointError("rejected", f"the pre-push hook refused it (exit status {ran.status})")
        return {ref: code.commit}

    try:
        refusal: str | None = to.link.push(plan, haves_prefix=GIT_BRANCHES).get(ref)
    except PointError as error:
        if error.kind == "auth":
            raise
        refusal = error.message
    if refusal is None and not dry_run:
        _track(git, remote, ref, code.commit)
    return code._replace(refused=None if refusal is None else str(refusal))


def remedy(git: GitRepository, remote: str, code: CodePush) -> str:
    """Say what to do about a refusal."""
    if "missing necessary objects" in (code.refused or "") and shallow(git):
        return "get the history that this shallow clone lacks, and push again: git fetch --unshallow"
    first = shlex.join(["git", "pull", remote, code.branch]) if code.refused == _BEHIND else "mend that"
    return f"{first}, then push again, or: {_NAME_ONE}"


def _destination(git: GitRepository, remote: Remote, source: str) -> str:
    """Find the remote's ref for the current branch, by `remote.<name>.push` or else `push.default`."""
    config, name, branch = git.config, remote.configured, source.removeprefix(GIT_BRANCHES)
    refspecs = [each.removeprefix("+") for each in config.values(f"remote.{name}.push")] if name else []
    # A refspec that is only about tags, notes or Points says nothing of where a branch goes.
    refspecs = [each for each in refspecs if _in_full(each).startswith((GIT_BRANCHES, "refs/*", "HEAD"))]
    if not refspecs:
        follows_upstream = name and config.get("push.default") in ("upstream", "tracking")
        if follows_upstream and config.get(f"branch.{branch}.remote") == name:
            return _in_full(config.get(f"branch.{branch}.merge") or source)
        return source
    is_left_out = any(_mapped(_in_full(each[1:]), source, source) for each in refspecs if each[:1] == "^")
    for refspec in () if is_left_out else refspecs:
        pattern, _, target = refspec.partition(":")
        pattern = source if pattern in ("HEAD", "@") or refspec == ":" else _in_full(pattern)
        if ref := _mapped(pattern, _in_full(target) if target else pattern, source):
            return ref
    message = f"remote.{name}.push does not say where {branch} goes"
    raise PointError("config", message, f"add it there, or: {_NAME_ONE}")


def _in_full(name: str) -> str:
    """Spell one side of a refspec as a full ref name."""
    return name if name.startswith("refs/") or name == "HEAD" else GIT_BRANCHES + name.removeprefix("heads/")


def _mapped(pattern: str, target: str, ref: str) -> str | None:
    """Apply the two sides of a refspec to a ref. Return None if it does not match."""
    start, star, end = pattern.partition("*")
    if not star:
        return target if ref == pattern else None
    matches = ref.startswith(start) and ref[len(start) :].endswith(end)
    return target.replace("*", ref[len(start) : len(ref) - len(end)]) if matches else None


def _brings_points(project: Project, commit: str, theirs: Iterable[str]) -> bool:
    """Tell whether a Point was checked out or merged as code. A Point's parents are Points too."""
    walk = ObjectWalk(project.git)
    new = set(walk.new_commits([commit], theirs))
    oldest = (id for id in new if new.isdisjoint(walk.parents(id)))
    return any(dag.is_readable(project.points.read, id) for id in oldest)


def _track(git: GitRepository, remote: Remote, ref: str, commit: str) -> None:
    """Move the remote-tracking branch, as Git does, so that `git status` knows of the push."""
    for refspec in git.config.values(f"remote.{remote.configured}.fetch") if remote.configured else ():
        pattern, _, target = refspec.removeprefix("+").partition(":")
        tracking = _mapped(pattern, target, ref)
        if tracking and tracking.startswith("refs/remotes/") and not git.refs.clash(tracking):
            git.refs.swap(tracking, git.refs.get(tracking), commit)
