"""Connect to a remote, and define what every kind of remote can do."""

from __future__ import annotations

import errno
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pointgit import system
from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.git.transport.incoming import Inbox
from pointgit.git.transport.outgoing import ObjectWalk
from pointgit.model.errors import PointError, Progress

Choose = Callable[[dict[str, str]], Iterable[str]]
"""From a remote's refs, the ids to download."""
Plan = Callable[[dict[str, str]], Mapping[str, str | None]]
"""From a remote's refs, the new value of each that is to change."""

_DEFAULT_TIMEOUT = 60
_LONGEST_QUOTE = 4000


class Options(NamedTuple):
    """Say how one URL is to be reached."""

    where: str
    """The URL without credentials."""
    remote: str | None
    """The name under which Git config holds the remote's settings."""
    token: str | None
    interactive: bool
    timeout: float | None
    progress: Progress | None


class Update(NamedTuple):
    """Move one ref of a remote. None stands for a ref that is absent."""

    ref: str
    old: str | None
    new: str | None

    @property
    def ids(self) -> tuple[str, str]:
        """Spell the old and the new id as Git does, with zeros for the one that is absent."""
        absent = "0" * len(self.old or self.new or "")
        return self.old or absent, self.new or absent


class Refusal(str):
    """Say why a remote did not take a ref, in its own words."""

    retry: bool
    """The ref had moved or was locked, so a push that is planned anew may succeed."""

    def __new__(cls, reason: str, retry: bool = False) -> Refusal:
        refusal = super().__new__(cls, reason)
        refusal.retry = retry
        return refusal


class Connection(ABC):
    """Talk to one URL. Each call is a conversation of its own, so a `plan` may fetch."""

    def __init__(self, git: GitRepository, options: Options) -> None:
        self._git = git
        self._options = options
        self._inbox = Inbox(git)
        self.where = options.where
        self.arrived = self._inbox.arrived
        """The objects that have been fetched so far. Each matches its id, and none is too big."""
        self.assumed: list[str] = []
        """For a bundle: commits that its reader is taken to have, so that a push leaves their history out."""
        self.lacking: list[str] = []
        """For a bundle that was fetched: the commits that it builds on, and that are not here."""
        self.code: list[str] = []
        """For a bundle that was fetched: its Git branches."""

    @abstractmethod
    def fetch(
        self, prefix: str, choose: Choose, haves: Iterable[str], shared: Iterable[str] = ()
    ) -> dict[str, str]:
        """List the refs in the directory `prefix` by full name, and download the ids that `choose` picks.

        Only `haves`, `shared` and their ancestors are taken to be complete here. `shared` are tips that the
        remote was once seen to hold. No ref is set, and nothing checks that what arrived is complete.
        It is safe from `git gc` until the connection closes.
        """

    @abstractmethod
    def push(self, plan: Plan, *, haves_prefix: str) -> dict[str, Refusal | None]:
        """Apply the updates that `plan` makes of the remote's refs, each only if its ref has not moved since.

        None deletes a ref. Nothing here checks for a fast-forward. In the result, None means accepted.
        """

    def close(self) -> None:
        """Stop shielding what has arrived from `git gc`."""
        with file_errors():
            self._inbox.close()

    def _to_send(self, updates: Iterable[Update], refs: Mapping[str, str], prefix: str) -> list[str]:
        """List the objects that `updates` need, if the remote has all below its `refs` under `prefix`."""
        haves = (id for name, id in refs.items() if name.startswith(prefix))
        return ObjectWalk(self._git).missing([update.new for update in updates if update.new], haves)


@contextmanager
def connect(
    git: GitRepository,
    remote: remotes.Remote,
    url: str | None = None,
    *,
    token: str | None = None,
    interactive: bool = False,
    progress: Progress | None = None,
) -> Iterator[Connection]:
    """Open a connection to one of the remote's URLs, by default the first.

    `progress` gets single lines of plain text. `interactive` allows prompts on the terminal.
    """
    timeout = git.config.integer("point.timeout", _DEFAULT_TIMEOUT)
    if not 0 <= timeout < 10**6:
        raise PointError("config", f"bad value for point.timeout: {timeout}", "give seconds, or 0 for none")
    url = url or remote.urls[0]
    entitled = remotes.parse(remote.urls[0]).may_share_with(remotes.parse(url))
    token = (token or git.env.get("POINT_TOKEN", "")).strip() if entitled else None
    options = Options(
        remotes.redact(url), remote.configured, token or None, interactive, timeout or None, progress
    )
    with ExitStack() as stack:
        with file_errors():
            git.objects.sweep()  # after commands that were killed
            git.refs.recover()
            connection = _open(git, options, url, stack)
        yield stack.enter_context(closing(connection))


def _open(git: GitRepository, options: Options, url: str, stack: ExitStack) -> Connection:
    """Connect by the kind of URL. Each loads only here, since dulwich's clients and urllib3 load slowly."""
    address = remotes.parse(url)
    if remotes.is_bundle(url):
        from pointgit.git.transport.bundle import BundleFile

        return BundleFile(git, options, Path(address.path))
    if address.scheme == "file":
        from pointgit.git.transport.local import LocalRemote, open_repository

        return LocalRemote(git, options, stack.enter_context(open_repository(git, address.path)))
    from pointgit.git.transport.client import DaemonClient, Server

    if address.scheme == "git":
        return Server(git, options, address.path, partial(DaemonClient, git, options, address))
    if address.scheme == "ssh":
        from pointgit.git.transport.ssh import SshClient

        return Server(git, options, address.path, partial(SshClient, git, options, address))
    from pointgit.git.transport.http import HttpClient, Site

    site = stack.enter_context(closing(Site(git, address, options)))
    return Server(git, options, "", partial(HttpClient, git, options, site))


def planned(plan: Plan, refs: dict[str, str]) -> tuple[list[Update], dict[str, Refusal | None]]:
    """Return the updates that change something, and a result in which the others are accepted."""
    updates = [Update(ref, refs.get(ref), new) for ref, new in plan(dict(refs)).items()]
    return [u for u in updates if u.old != u.new], {u.ref: None for u in updates if u.old == u.new}


def check_format(git: GitRepository, theirs: str, where: str) -> None:
    """Refuse a remote that uses another hash function."""
    if theirs != (ours := git.objects.format.name):
        raise PointError(
            "unsupported",
            f"{where} names its objects by {quote(theirs)}, and this repository by {ours}",
            "use a remote with the same object format",
        )


def quote(words: bytes | str) -> str:
    """Return the end of a remote's words, without anything that could drive a terminal."""
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]|[\0-\x08\x0e-\x1f\x7f-\x9f]", "", text[-_LONGEST_QUOTE:])
    return "\n".join(line.rstrip() for line in text.splitlines() if line.strip())


def stalled(where: str, timeout: float | None) -> PointError:
    """Make the error for a time-out."""
    return PointError(
        "transport",
        f"{where} timed out: nothing moved for {timeout} s",
        "try again, or wait longer: git config point.timeout SECONDS",
    )


def located(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Give a command's program by its path. Windows would ignore `env`, and try the current directory."""
    program, env = command[0], {"PATH": os.defpath, **env}
    bundled = system.git_prefix(env) / "usr/bin"  # Git for Windows prefers its own programs
    also_in = [bundled] if (bundled / f"{program}.exe").exists() else []
    found = program if os.path.dirname(program) else system.find_program(program, env, also_in)
    if found is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
    return [found, *command[1:]]


@contextmanager
def file_errors() -> Iterator[None]:
    """Turn an OSError into a PointError."""
    try:
        yield
    except OSError as error:
        raise PointError("io", str(error), "check the permissions and the free space") from None
