"""From a remote's name, a URL or nothing, to the URLs to use, by Git's rules."""

from __future__ import annotations

import hashlib
import os
import re
from typing import Literal, NamedTuple

from pointgit.git.config import Config, expand_home
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport import urls
from pointgit.model.errors import PointError

Operation = Literal["push", "fetch"]


class Remote(NamedTuple):
    name: str
    """One ref component, with no credential in it."""
    urls: tuple[str, ...]
    """One for a fetch, and perhaps several for a push. They may hold credentials."""
    display: str
    """For messages: the configured name, or the URL without credentials."""
    configured: str | None = None
    """The name under which Git config holds its settings."""

    def __repr__(self) -> str:
        return f"Remote({self.display!r})"


def names(git: GitRepository) -> list[str]:
    """The configured remotes, as the user would name them."""
    settings = git.config.section("remote")
    return list(dict.fromkeys(name for name, key, _ in settings if name and key in ("url", "pushurl")))


def resolve(git: GitRepository, name_or_url: str | None, operation: Operation) -> Remote:
    known = names(git)
    given = _default(git, known, operation) if name_or_url is None else name_or_url
    if given in known:
        return Remote(component(given), _configured_urls(git, given, operation), given, given)
    url = _absolute(git, _rewrite(git.config, given, operation), os.fspath(git.start))
    is_word = ":" not in url and "/" not in given
    if not given or (is_word and not any(map(os.path.exists, (url, url + ".git")))):
        raise PointError("config", f"there is no remote named {given!r}", _naming(known, operation))
    identity = _identity(url)
    for name in known:
        own = (*_configured_urls(git, name, "fetch"), *_configured_urls(git, name, "push"))
        if identity in map(_identity, own):
            return Remote(tracked_as(git, name, url), (url,), urls.redact(given), name)
    return Remote(tracked_as(git, None, url), (url,), urls.redact(given))


def tracked_as(git: GitRepository, configured: str | None, url: str) -> str:
    """The ref component for what one URL holds. A remote's further push URLs are other repositories."""
    identity = _identity(url)
    if configured:
        fetched = _identity(_configured_urls(git, configured, "fetch")[0])
        pushed = list(map(_identity, _configured_urls(git, configured, "push")))
        if identity == fetched or (fetched not in pushed and identity == pushed[0]):
            return component(configured)
    return _derived_name(identity)


def component(name: str) -> str:
    """The ref component for a configured remote. Git allows a slash in its name."""
    return name if "/" not in name and is_valid_name(f"refs/{name}") else _derived_name(name)


def _default(git: GitRepository, known: list[str], operation: Operation) -> str:
    branch = git.refs.head().branch
    keys = [f"branch.{branch}.pushRemote", "remote.pushDefault"] if operation == "push" else []
    for key in [*keys, f"branch.{branch}.remote"]:
        if branch is None and key.startswith("branch."):
            continue
        # "." marks a branch that tracks a local one, and there is nothing to publish to oneself.
        if (value := git.config.get(key)) and value != ".":
            return value
    if "origin" in known:
        return "origin"
    if len(known) == 1:
        return known[0]
    if known:
        raise PointError(
            "config", f"no remote is the default among {', '.join(known)}", f"point {operation} {known[0]}"
        )
    raise PointError("config", "this repository has no remote", _naming(known, operation))


def _naming(known: list[str], operation: Operation) -> str:
    if not known:
        return f"git remote add origin URL, or: point {operation} URL"
    return f"name one of: {', '.join(known)}\nbranches come after it: point {operation} {known[0]} BRANCH"


def _configured_urls(git: GitRepository, name: str, operation: Operation) -> tuple[str, ...]:
    plain, push = (_listed(git.config, f"remote.{name}.{key}") for key in ("url", "pushurl"))
    if push and (operation == "push" or not plain):
        found = [_rewrite(git.config, url, "fetch") for url in push]  # pushInsteadOf spares a pushurl
    else:
        found = [_rewrite(git.config, url, operation) for url in plain]
    if not found:
        raise PointError("config", f"the remote {name} has no URL", f"git remote set-url {name} URL")
    base = os.fspath(git.worktree or git.git_dir)
    return tuple(_absolute(git, url, base) for url in (found if operation == "push" else found[:1]))


def _listed(config: Config, key: str) -> list[str]:
    listed: list[str] = []
    for value in config.values(key):
        listed = [*listed, value] if value else []
    return listed


def _rewrite(config: Config, url: str, operation: Operation) -> str:
    for key in ("pushinsteadof", "insteadof") if operation == "push" else ("insteadof",):
        rules = [
            (prefix, base)
            for base, name, prefix in config.section("url")
            if base is not None and name == key and url.startswith(prefix)
        ]
        if rules:
            prefix, base = max(rules, key=lambda rule: len(rule[0]))
            return base + url.removeprefix(prefix)
    return url


def _absolute(git: GitRepository, url: str, base: str) -> str:
    if ":" in url.partition("/")[0]:
        return url
    return os.path.realpath(os.path.join(base, expand_home(url, git.env)))


def _identity(url: str) -> str:
    """The same for the ways to spell one URL, and when its credential changes."""
    if url.startswith("file://"):
        url = os.path.realpath(urls.parse(url).path)
    return urls.redact(url).rstrip("/")


def _derived_name(identity: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", identity.removesuffix(".git").rpartition("/")[2])
    return "-".join(
        [*(word[:20] for word in words[-3:]), hashlib.sha256(os.fsencode(identity)).hexdigest()[:10]]
    )
