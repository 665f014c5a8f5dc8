"""A remote on the same file system, for which Point does the server's part too.

dulwich's local client runs no hook, moves a checked-out branch, and leaves the remote
corrupt after a push from a shallow clone.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pointgit.git import hooks
from pointgit.git.ancestry import is_ancestor, shallow
from pointgit.git.config import parse_boolean
from pointgit.git.objects import MissingObject
from pointgit.git.ref_reading import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport import exchange, packing, packs
from pointgit.git.transport.exchange import BadObjects, Choose, Options, Plan, Refusal, Update, quote
from pointgit.git.transport.history import History, Negotiation
from pointgit.model.errors import PointError
from pointgit.model.progress import Progress


def open_repository(git: GitRepository, path: str) -> GitRepository:
    """The repository at exactly `path` or `path.git`, never one that merely contains it."""
    for candidate in (Path(path), Path(path + ".git")):
        inner = candidate / ".git"
        if inner.exists() or (candidate / "HEAD").is_file():
            with git.open_other(candidate) as found:
                if inner.is_file() or found.git_dir in (inner.resolve(), candidate.resolve()):
                    exchange.check_format(git, found.objects.format.name, path)
                    return git.open_other(found.git_dir)  # where a server, and so its hooks, would run
    raise PointError("transport", f"{path} is no Git repository", "check the remote's path")


class Neighbour:
    def __init__(
        self, git: GitRepository, other: GitRepository, inbox: packs.Inbox, options: Options
    ) -> None:
        self._git = git
        self._other = other
        self._inbox = inbox
        self._progress = options.progress

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]:
        refs = {name: id for name, id in _refs(self._other, prefix).items() if name.startswith(prefix)}
        if wants := list(choose(dict(refs))):
            theirs, negotiation = History(self._other), Negotiation(History(self._git), haves)
            for offer in negotiation.rounds():
                for id in filter(theirs.holds, offer):
                    negotiation.acknowledge(id)
            self._inbox.receive(self._their_pack(theirs, wants, negotiation.common))
        return refs

    def push(self, plan: Plan, haves_prefix: str) -> dict[str, Refusal | None]:
        self._other.refs.recover()
        self._other.objects.sweep()
        refs = _refs(self._other, "refs/")
        updates, result = exchange.planned(plan, refs)
        if not updates:
            return result
        wants = [update.new for update in updates if update.new]
        ids = History(self._git).missing(
            wants, (id for name, id in refs.items() if name.startswith(haves_prefix))
        )
        reception = _Reception(self._git, self._other, ids, self._progress)
        connected = shallow(self._git).isdisjoint(ids) and not shallow(self._other)
        return result | reception.run(updates, connected)

    def _their_pack(self, theirs: History, wants: list[str], common: list[str]) -> Iterator[bytes]:
        try:
            ids = theirs.missing(wants, common)
            yield from packing.build(self._other.objects, ids, self._progress, limited=True)
        except PointError as error:
            where = self._other.git_dir
            raise BadObjects("transport", f"in {where}, {error}", f"git -C {where} fsck") from None


class _Reception:
    """What `git receive-pack` does with one push."""

    def __init__(
        self, source: GitRepository, git: GitRepository, ids: list[str], progress: Progress | None
    ) -> None:
        self._source = source
        self._git = git
        self._ids = ids
        self._progress = progress
        self._words = ""

    def run(self, updates: list[Update], connected: bool) -> dict[str, Refusal | None]:
        """`connected` is false if a shallow boundary on either side may have left a gap below the objects."""
        if not self._screen(updates):
            return {ref: self._refusal("pre-receive hook declined") for ref, _, _ in updates}
        with closing(packs.Inbox(self._git, limited=False)) as inbox:
            if self._ids:
                inbox.receive(packing.build(self._source.objects, self._ids, self._progress))
            result = {update.ref: self._objection(update, connected) for update in updates}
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
        import tempfile

        objects = self._git.objects.path
        with tempfile.TemporaryDirectory(prefix="tmp_objdir-incoming-", dir=objects) as directory:
            env = {
                "GIT_OBJECT_DIRECTORY": directory,
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.fspath(objects),
                "GIT_QUARANTINE_PATH": directory,
            }
            with (
                GitRepository(self._git.start, {**self._git.env, **env}) as quarantine,
                closing(packs.Inbox(quarantine, limited=False)) as inbox,
            ):
                inbox.receive(packing.build(self._source.objects, self._ids, None))
            return self._hook("pre-receive", [], updates, env)

    def _objection(self, update: Update, connected: bool) -> Refusal | None:
        ref, old, new = update
        config = self._git.config
        if not ref.startswith("refs/") or not is_valid_name(ref):
            return Refusal("funny refname")
        if new and not connected and not self._is_complete(new):
            return Refusal("missing necessary objects: a shallow clone lacks the history below")
        if ref.startswith("refs/heads/"):
            setting = "receive.denyCurrentBranch" if new else "receive.denyDeleteCurrent"
            policy = (config.get(setting) or "refuse").lower()
            denies = policy in ("refuse", "updateinstead") or (
                policy not in ("warn", "ignore") and parse_boolean(policy, setting)
            )
            if denies and ref in self._checked_out():
                return Refusal(f"branch is currently checked out, and {setting} is {policy}")
            if not new and config.boolean("receive.denyDeletes"):
                return Refusal("deletion prohibited")
            if (
                old
                and new
                and config.boolean("receive.denyNonFastForwards")
                and not is_ancestor(self._git, old, new)
            ):
                return Refusal("non-fast-forward")
        if not self._hook("update", [ref, self._spelled(old), self._spelled(new)]):
            return self._refusal("hook declined")
        return None

    def _swap(self, update: Update) -> Refusal | None:
        try:
            moved = self._git.refs.swap(*update)
        except PointError as error:
            return Refusal(f"failed to update ref: {error}", retry=error.kind == "busy")
        return None if moved else Refusal("failed to update ref: it has moved", retry=True)

    def _is_complete(self, tip: str) -> bool:
        try:
            needed = History(self._git).missing([tip], _refs(self._git, "refs/").values())
        except MissingObject:
            return False
        return all(id in self._git.objects for id in needed)

    def _checked_out(self) -> set[str]:
        common = self._git.common_dir
        heads = list(common.glob("worktrees/*/HEAD"))
        if not self._git.config.only("local").boolean("core.bare", common.name != ".git"):
            heads.append(common / "HEAD")
        return {os.fsdecode(head.read_bytes()).strip().removeprefix("ref: ") for head in heads}

    def _hook(
        self, name: str, args: list[str], updates: Sequence[Update] = (), env: dict[str, str] | None = None
    ) -> bool:
        lines = "".join(f"{self._spelled(old)} {self._spelled(new)} {ref}\n" for ref, old, new in updates)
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

    def _spelled(self, id: str | None) -> str:
        return id or "0" * self._git.objects.format.hex_length


def _refs(git: GitRepository, prefix: str) -> dict[str, str]:
    directory = prefix[: prefix.rfind("/") + 1] or "refs/"
    return {directory + name: id for name, id in git.refs.under(directory).items()}
