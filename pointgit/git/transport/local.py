"""Fetch from and push to a repository on the same file system, doing the server's part too.

dulwich's local client runs no hook, moves a checked-out branch, and leaves the remote
corrupt after a push from a shallow clone.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pointgit.git import hooks
from pointgit.git.config import parse_boolean
from pointgit.git.history import is_ancestor, shallow
from pointgit.git.objects.store import MissingObject
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport.connection import (
    Choose,
    Connection,
    Options,
    Plan,
    Refusal,
    Update,
    check_format,
    file_errors,
    planned,
    quote,
)
from pointgit.git.transport.incoming import BadObjects, Inbox
from pointgit.git.transport.outgoing import ObjectWalk, build_pack
from pointgit.model.errors import PointError, Progress


def open_repository(git: GitRepository, path: str) -> GitRepository:
    """Open the repository at exactly `path` or `path.git`, never one that merely contains it."""
    for candidate in (Path(path), Path(path + ".git")):
        inner = candidate / ".git"
        if inner.exists() or (candidate / "HEAD").is_file():
            with git.open_other(candidate) as found:
                if inner.is_file() or found.git_dir in (inner.resolve(), candidate.resolve()):
                    if found.common_dir.samefile(git.common_dir):
                        raise PointError(
                            "config", f"{path} is this same repository", "name another as the remote"
                        )
                    check_format(git, found.objects.format.name, path)
                    return git.open_other(found.git_dir)  # where a server, and so its hooks, would run
    cause = "is no Git repository" if Path(path).exists() else "does not exist"
    hint = "check the remote's path; a URL starts like https:// or git@"
    if Path(path).is_file():
        hint = "if it is a bundle, give it a name that ends in .bundle"
    raise PointError("transport", f"{path} {cause}", hint)


class LocalRemote(Connection):
    """Talk to the repository `other`."""

    def __init__(self, git: GitRepository, options: Options, other: GitRepository) -> None:
        super().__init__(git, options)
        self._other = other

    @file_errors()
    def fetch(
        self, prefix: str, choose: Choose, haves: Iterable[str], shared: Iterable[str] = ()
    ) -> dict[str, str]:
        refs = self._refs(prefix)
        if wants := list(choose(dict(refs))):
            offers = list(ObjectWalk(self._git).offers(haves, shared, refs.values()))
            self._inbox.receive(self._their_pack(wants, offers))
        return refs

    @file_errors()
    def push(self, plan: Plan, *, haves_prefix: str) -> dict[str, Refusal | None]:
        self._other.refs.recover()
        self._other.objects.sweep()
        refs = self._refs("refs/")
        updates, result = planned(plan, refs)
        if not updates:
            return result
        ids = self._to_send(updates, refs, haves_prefix)
        return result | _Reception(self._git, self._other, ids, self._options.progress).run(updates)

    def _refs(self, prefix: str) -> dict[str, str]:
        return {prefix + name: id for name, id in self._other.refs.under(prefix).items()}

    def _their_pack(self, wants: list[str], offers: list[str]) -> Iterator[bytes]:
        """Yield the pack that a server would send."""
        try:
            ids = ObjectWalk(self._other).missing(wants, offers)
            yield from build_pack(self._other.objects, ids, self._options.progress, limited=True)
        except PointError as error:
            where = self._other.git_dir
            raise BadObjects("transport", f"in {where}, {error}", f"git -C {where} fsck") from None


class _Reception:
    """Take the objects `ids` from `source` into `git`, as `git receive-pack` does."""

    def __init__(
        self, source: GitRepository, git: GitRepository, ids: list[str], progress: Progress | None
    ) -> None:
        self._source = source
        self._git = git
        self._ids = ids
        self._progress = progress
        self._words = ""
        """What the last hook printed."""
        self._may_have_gaps = bool(shallow(git) or shallow(source).intersection(ids))

    def run(self, updates: list[Update]) -> dict[str, Refusal | None]:
        if not self._screen(updates):
            return {ref: self._refusal("pre-receive hook declined") for ref, _, _ in updates}
        with closing(Inbox(self._git, limited=False)) as inbox:
            if self._ids:
                inbox.receive(build_pack(self._source.objects, self._ids, self._progress))
            result = {update.ref: self._objection(update) for update in updates}
            result |= {update.ref: self._swap(update) for update in updates if not result[update.ref]}
        if done := [update for update in updates if not result[update.ref]]:
            self._hook("post-receive", [], done)
            self._hook("post-update", [update.ref for update in done])
        return result

    def _screen(self, updates: list[Update]) -> bool:
        """Show pre-receive the objects in quarantine, so that what it declines never enters the remote."""
        configured = any(value == "pre-receive" for _, _, value in self._git.config.section("hook"))
        if not configured and not (hooks.directory(self._git) / "pre-receive").exists():
            return True
        objects = self._git.objects.path
        with tempfile.TemporaryDirectory(prefix="tmp_objdir-incoming-", dir=objects) as directory:
            env = {
                "GIT_OBJECT_DIRECTORY": directory,
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fspath(objects),
                "GIT_QUARANTINE_PATH": directory,
            }
            with (
                GitRepository(self._git.start, {**self._git.env, **env}) as quarantine,
                closing(Inbox(quarantine, limited=False)) as inbox,
            ):
                inbox.receive(build_pack(self._source.objects, self._ids, None))
            return self._hook("pre-receive", [], updates, env)

    def _objection(self, update: Update) -> Refusal | None:
        """Return why a ref may not move, by its name, its history, the settings or the update hook."""
        if not update.ref.startswith("refs/") or not is_valid_name(update.ref):
            return Refusal("funny refname")
        if update.new and self._may_have_gaps and not self._is_complete(update.new):
            return Refusal("missing necessary objects: a shallow clone lacks the history below")
        if update.ref.startswith("refs/heads/") and (reason := self._denial(update)):
            return Refusal(reason)
        if not self._hook("update", [update.ref, *update.ids]):
            return self._refusal("hook declined")
        return None

    def _denial(self, update: Update) -> str | None:
        """Apply the `receive.deny*` settings, which hold for Git branches alone."""
        (ref, old, new), config = update, self._git.config
        setting = "receive.denyCurrentBranch" if new else "receive.denyDeleteCurrent"
        policy = (config.get(setting) or "refuse").lower()
        allows = {"refuse": False, "updateinstead": False, "warn": True, "ignore": True}.get(policy)
        if allows is None:
            allows = not parse_boolean(policy, setting)
        if not allows and ref in self._git.checked_out():
            return f"branch is currently checked out, and {setting} is {policy}"
        if not new:
            return "deletion prohibited" if config.boolean("receive.denyDeletes") else None
        if old and config.boolean("receive.denyNonFastForwards") and not is_ancestor(self._git, old, new):
            return "non-fast-forward"
        return None

    def _swap(self, update: Update) -> Refusal | None:
        try:
            moved = self._git.refs.swap(*update)
        except PointError as error:
            return Refusal(f"failed to update ref: {error}", retry=error.kind == "busy")
        return None if moved else Refusal("failed to update ref: it has moved", retry=True)

    def _is_complete(self, tip: str) -> bool:
        try:
            needed = ObjectWalk(self._git).missing([tip], self._git.refs.under("refs/").values())
        except MissingObject:
            return False
        return all(id in self._git.objects for id in needed)

    def _hook(
        self, name: str, args: list[str], updates: Sequence[Update] = (), env: dict[str, str] | None = None
    ) -> bool:
        """Run one of the remote's hooks, and tell whether it agrees."""
        lines = "".join(f"{' '.join(update.ids)} {update.ref}\n" for update in updates)
        done = hooks.run(self._git, name, args, os.fsencode(lines), {"GIT_DIR": ".", **(env or {})})
        if done is None:
            return True
        self._words = quote(done.output)
        if self._progress:
            for line in self._words.splitlines():
                self._progress(f"remote: {line}")
        return done.status == 0

    def _refusal(self, reason: str) -> Refusal:
        return Refusal(f"{reason}\n{self._words}".rstrip())
