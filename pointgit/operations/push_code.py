"""Pushing the Git branch: fast-forward only, and after the repository's pre-push hook."""

from __future__ import annotations

import os
import shlex
from typing import NamedTuple

from pointgit.git.ancestry import is_ancestor, shallow
from pointgit.git.ref_reading import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport.connection import Connection
from pointgit.git.transport.remotes import Remote
from pointgit.model.errors import PointError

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
