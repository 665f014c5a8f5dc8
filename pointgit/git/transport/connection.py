"""Fetching refs and objects from a remote, and pushing them to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pointgit.git.repository import GitRepository
from pointgit.git.transport import urls
from pointgit.git.transport.exchange import Choose, Options, Peer, Plan, Progress, Refusal
from pointgit.git.transport.packs import Inbox
from pointgit.git.transport.remotes import Remote
from pointgit.model.errors import PointError

DEFAULT_TIMEOUT = 60


class Connection:
    """Each call is a conversation of its own, so a `plan` may fetch."""

    def __init__(self, peers: dict[str, Peer]) -> None:
        self._peers = peers

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]:
        """List the refs under `prefix` by full name, and download the ids that `choose` picks from them.

        Only `haves` and their ancestors are taken to be complete here. No ref is set, and nothing
        checks that what arrived is complete. It is safe from `git gc` until the connection closes.
        """
        with _file_errors():
            return next(iter(self._peers.values())).fetch(prefix, choose, list(haves))

    def push(self, plan: Plan, *, haves_prefix: str, atomic: bool = False) -> dict[str, Refusal | None]:
        """Apply the updates that `plan` makes of the remote's refs, each only if its ref has not moved since.

        None deletes a ref. Nothing here checks for a fast-forward. In the result, None means accepted.
        With several URLs, `plan` is called for each, and a ref is accepted if none refused it.
        """
        result: dict[str, Refusal | None] = {}
        for url, peer in self._peers.items():
            with _file_errors():
                verdicts = peer.push(plan, haves_prefix, atomic)
            for ref, refusal in verdicts.items():
                if refusal is not None and len(self._peers) > 1:
                    refusal = Refusal(f"{urls.redact(url)}: {refusal}", refusal.retry)
                result[ref] = result.get(ref) or refusal
        return result


@contextmanager
def connect(
    git: GitRepository,
    remote: Remote,
    *,
    token: str | None = None,
    interactive: bool = False,
    progress: Progress | None = None,
) -> Iterator[Connection]:
    """`progress` gets single lines of plain text. `interactive` allows prompts on the terminal."""
    timeout = git.config.integer("point.timeout", DEFAULT_TIMEOUT)
    if not 0 <= timeout < 10**6:
        raise PointError("config", f"bad value for point.timeout: {timeout}", "give seconds, or 0 for none")
    token = (token or git.env.get("POINT_TOKEN", "")).strip() or None
    addresses = {url: urls.parse(url) for url in remote.urls}
    with ExitStack() as stack:
        inbox = Inbox(git)
        stack.callback(_file_errors()(inbox.close))
        inbox.sweep()
        peers = {}
        for url, address in addresses.items():
            entitled = addresses[remote.urls[0]].may_share_with(address)
            options = Options(
                remote.configured, token if entitled else None, interactive, timeout or None, progress
            )
            peers[url] = _peer(git, address, urls.redact(url), inbox, options, stack)
        yield Connection(peers)


def _peer(
    git: GitRepository, address: urls.Address, where: str, inbox: Inbox, options: Options, stack: ExitStack
) -> Peer:
    """Each kind is imported only when it is used: urllib3 alone takes as long as dulwich."""
    if address.scheme == "file":
        from pointgit.git.transport.local import Neighbour, open_repository

        with _file_errors():
            return Neighbour(git, stack.enter_context(open_repository(git, address.path)), inbox, options)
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
