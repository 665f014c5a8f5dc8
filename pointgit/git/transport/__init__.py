"""Fetch from remotes and push to them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.git.transport.connection import Connection, Options, file_errors
from pointgit.git.transport.local import LocalRemote, open_repository
from pointgit.model.errors import PointError, Progress

_DEFAULT_TIMEOUT = 60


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
    """Choose the kind of remote. dulwich's clients and urllib3 are slow to import, so they load only here."""
    address = remotes.parse(url)
    if remotes.is_bundle(url):
        from pointgit.git.transport.bundle import BundleFile

        return BundleFile(git, options, Path(address.path))
    if address.scheme == "file":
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
