"""Fetching refs and objects from a remote, and pushing them to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager
from functools import partial

from pointgit.git.repository import GitRepository
from pointgit.git.transport import urls
from pointgit.git.transport.exchange import Choose, Options, Peer, Plan, Refusal
from pointgit.git.transport.packs import Inbox
from pointgit.git.transport.remotes import Remote
from pointgit.model.errors import PointError, Progress

DEFAULT_TIMEOUT = 60


class Connection:
    """To one URL. Each call is a conversation of its own, so a `plan` may fetch."""

    def __init__(self, peer: Peer, where: str, arrived: Set[str]) -> None:
        self._peer = peer
        self.arrived = arrived
        """The objects that have been fetched so far. Each matches its id, and none is too big."""
        self.where = where
        """The URL without credentials."""

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]:
        """List the refs in the directory `prefix` by full name, and download the ids that `choose` picks.

        Only `haves` and their ancestors are taken to be complete here. No ref is set, and nothing
        checks that what arrived is complete. It is safe from `git gc` until the connection closes.
        """
        with _file_errors():
            return self._peer.fetch(prefix, choose, list(haves))

    def push(self, plan: Plan, *, haves_prefix: str) -> dict[str, Refusal | None]:
        """Apply the updates that `plan` makes of the remote's refs, each only if its ref has not moved since.

        None deletes a ref. Nothing here checks for a fast-forward. In the result, None means accepted.
        """
        with _file_errors():
            return self._peer.push(plan, haves_prefix)


@contextmanager
def connect(
    git: GitRepository,
    remote: Remote,
    url: str | None = None,
    *,
    token: str | None = None,
    interactive: bool = False,
    progress: Progress | None = None,
) -> Iterator[Connection]:
    """To one of the remote's URLs, by default the first.

    `progress` gets single lines of plain text. `interactive` allows prompts on the terminal.
    """
    timeout = git.config.integer("point.timeout", DEFAULT_TIMEOUT)
    if not 0 <= timeout < 10**6:
        raise PointError("config", f"bad value for point.timeout: {timeout}", "give seconds, or 0 for none")
    url = url or remote.urls[0]
    address, where = urls.parse(url), urls.redact(url)
    entitled = urls.parse(remote.urls[0]).may_share_with(address)
    token = (token or git.env.get("POINT_TOKEN", "")).strip() if entitled else None
    options = Options(remote.configured, token or None, interactive, timeout or None, progress)
    with ExitStack() as stack:
        inbox = Inbox(git)
        stack.callback(_file_errors()(inbox.close))
        inbox.sweep()
        yield Connection(_peer(git, address, where, inbox, options, stack), where, inbox.arrived)


def _peer(
    git: GitRepository, address: urls.Address, where: str, inbox: Inbox, options: Options, stack: ExitStack
) -> Peer:
    """Each kind is imported only when it is used: urllib3 alone takes as long as dulwich."""
    if address.scheme == "file":
        from pointgit.git.transport.local import Neighbour, open_repository

        with _file_errors():
            other = stack.enter_context(open_repository(git, address.path))
            if other.common_dir.samefile(git.common_dir):
                raise PointError("config", f"{where} is this same repository", "name another as the remote")
        return Neighbour(git, other, inbox, options)
    from pointgit.git.transport.wire import Server

    if address.scheme in ("http", "https"):
        from pointgit.git.transport.smart_http import Site

        site = Site(git, address, options)
        stack.callback(site.close)
        return Server(git, where, site.dial, inbox, options)
    from pointgit.git.transport.streams import Daemon, Ssh

    if address.scheme == "git":
        return Server(git, where, partial(Daemon, address, where, options), inbox, options)
    return Server(git, where, partial(Ssh, git, address, where, options), inbox, options)


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PointError("io", str(error), "check the permissions and the free space") from None
