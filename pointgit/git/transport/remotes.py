"""Find a remote's URLs by Git's rules, take them apart, and match settings against them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from pointgit.git.config import Config, expand_home
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

Operation = Literal["push", "fetch"]

_PORTS = {"http": 80, "https": 443, "git": 9418}
_SCHEMES = {"git+ssh": "ssh", "ssh+git": "ssh"}


class Address(NamedTuple):
    """Hold the parts of a URL. They may include a credential, so messages use `redact` on the URL instead."""

    scheme: str
    host: str = ""
    port: int | None = None
    path: str = ""
    """Percent-encoded for HTTP, and decoded for the rest."""
    user: str | None = None
    password: str | None = None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def origin(self) -> tuple[str, str, int | None]:
        return self.scheme, self.host, self.port or _PORTS.get(self.scheme)

    def may_share_with(self, other: Address) -> bool:
        """Tell whether a credential for this address may go to `other`: the same server, or its HTTPS."""
        upgraded = (self.origin, other.origin) == (("http", self.host, 80), ("https", self.host, 443))
        return upgraded or self.origin == other.origin


class Remote(NamedTuple):
    """Name a remote, and the URLs to use for it."""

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
    """List the configured remotes, as the user would name them."""
    settings = git.config.section("remote")
    return list(dict.fromkeys(name for name, key, _ in settings if name and key in ("url", "pushurl")))


def resolve(git: GitRepository, name_or_url: str | None, operation: Operation) -> Remote:
    """Find the remote that a name, a URL or nothing stands for."""
    remote = _find(git, name_or_url, operation)
    # As for Git: it may be what this clone was made from, and a new bundle would not hold the same.
    if operation == "push" and remote.configured and any(map(is_bundle, remote.urls)):
        message = f"the remote {remote.configured} is a bundle, and a push would replace it"
        raise PointError("conflict", message, "write a new one: point push points.bundle")
    return remote


def tracked_as(git: GitRepository, configured: str | None, url: str) -> str:
    """Return the name under which one URL's branches are tracked. A further push URL gets its own."""
    identity = _identity(url)
    if configured:
        fetched = _identity(_configured_urls(git, configured, "fetch")[0])
        pushed = list(map(_identity, _configured_urls(git, configured, "push")))
        if identity == fetched or (fetched not in pushed and identity == pushed[0]):
            return component(configured)
    return _derived_name(identity)


def component(name: str) -> str:
    """Return a configured remote's name as one part of a ref's name. Git allows a slash in it."""
    return name if "/" not in name and is_valid_name(f"refs/{name}") else _derived_name(name)


def is_bundle(url: str) -> bool:
    """Tell whether a URL names a bundle, which need not exist yet."""
    has_suffix = url.lower().endswith(".bundle")
    return has_suffix and parse(url).scheme == "file" and not os.path.isdir(parse(url).path)


def parse(url: str) -> Address:
    """Split a URL, an address such as `host:path`, or a path into its parts."""
    if helper := re.match(r"([A-Za-z][\w+.-]*)::", url):
        raise _needs_helper(helper[1])
    if match := re.match(r"([A-Za-z][\w+.-]*)://", url):
        scheme = _SCHEMES.get(match[1].lower(), match[1].lower())
        if scheme not in {"file", "ssh", *_PORTS}:
            raise _needs_helper(scheme)
        return _split(url, scheme)
    # As for Git, a colon before any slash means SSH, unless it follows a drive letter.
    scp = re.fullmatch(r"(?:([^/:\[]+)@)?(?:\[([^/\]]+)\]|([^/:]+)):(.*)", url)
    if scp and not _has_drive(url):
        return Address("ssh", scp[2] or scp[3], path=scp[4], user=scp[1])
    return Address("file", path=url)


def redact(url: str) -> str:
    """Take the credential out of a URL. Only for SSH is a user name known not to be a token."""
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "file":
        return re.sub(r"^[^/@:]+:[^/@]*@(?=[^/]+:)", "", url)
    # A password with a stray `/`, `?` or `#` makes a URL that cannot be used, but that can still leak.
    match = re.match(r"[^/]*@", rest) or re.match(r"[^/:\[]*:(?!\d*/).*@", rest)
    if match:
        user = match[0][:-1].partition(":")[0] + "@" if "ssh" in scheme else ""
        rest = user + rest[match.end() :]
    return f"{scheme}://{re.split('[?#]', rest)[0]}"


def matching(config: Config, section: str, address: Address) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Yield the name, value and closeness of each setting that applies. Closeness is () without a URL."""
    for pattern, name, value in config.section(section):
        closeness = () if pattern is None else _closeness(pattern, address)
        if closeness is not None:
            yield name, value, closeness


def _find(git: GitRepository, name_or_url: str | None, operation: Operation) -> Remote:
    known = names(git)
    given = _default(git, known, operation) if name_or_url is None else name_or_url
    if given in known:
        return Remote(component(given), _configured_urls(git, given, operation), given, given)
    url = _absolute(git, _rewrite(git.config, given, operation), os.fspath(git.start))
    is_word = not set(given) & {":", "/", os.sep} and os.path.isabs(url)
    if not given or (is_word and not is_bundle(url) and not any(map(os.path.exists, (url, url + ".git")))):
        raise PointError("config", f"there is no remote named {given!r}", _hint_at_names(known, operation))
    identity = _identity(url)
    for name in known:
        own = (*_configured_urls(git, name, "fetch"), *_configured_urls(git, name, "push"))
        if identity in map(_identity, own):
            return Remote(tracked_as(git, name, url), (url,), redact(given), name)
    return Remote(tracked_as(git, None, url), (url,), redact(given))


def _default(git: GitRepository, known: list[str], operation: Operation) -> str:
    """Choose the remote that Git would use when none is named."""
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
    raise PointError("config", "this repository has no remote", _hint_at_names(known, operation))


def _hint_at_names(known: list[str], operation: Operation) -> str:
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
    """Return the values of a setting. An empty one clears those before it."""
    listed: list[str] = []
    for value in config.values(key):
        listed = [*listed, value] if value else []
    return listed


def _rewrite(config: Config, url: str, operation: Operation) -> str:
    """Apply the longest `pushInsteadOf` or `insteadOf` rule that matches."""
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
    if ":" in url.partition("/")[0] and not _has_drive(url):
        return url
    return os.path.realpath(os.path.join(base, expand_home(url, git.env)))


def _identity(url: str) -> str:
    """Reduce a URL to what stays the same when its spelling or its credential changes."""
    if url.startswith("file://"):
        url = os.path.realpath(parse(url).path)
    return redact(url).rstrip("/")


def _derived_name(identity: str) -> str:
    """Make a name such as `app-3f2a1c98be` for a remote that has none fit for a ref."""
    words = re.findall(r"[A-Za-z0-9]+", identity.removesuffix(".git").rpartition("/")[2])
    return "-".join(
        [*(word[:20] for word in words[-3:]), hashlib.sha256(os.fsencode(identity)).hexdigest()[:10]]
    )


def _closeness(pattern: str, address: Address) -> tuple[int, ...] | None:
    """Rank how well a pattern fits. dulwich knows neither wildcards nor default ports, and does not rank."""
    try:
        wanted = _split(pattern, pattern.partition("://")[0].lower()) if "://" in pattern else None
        wanted = wanted or _split("//" + pattern, address.scheme)
    except PointError:
        return None  # Git also passes over a subsection that is no URL
    labels, ours = wanted.host.split("."), address.host.split(".")
    path = unquote(wanted.path).rstrip("/")
    if (
        wanted._replace(host=address.host).origin == address.origin
        and len(labels) == len(ours)
        and all(label in ("*", our) for label, our in zip(labels, ours, strict=True))
        and (unquote(address.path) + "/").startswith(path + "/")
        and wanted.user in (None, address.user)
    ):
        return len(wanted.host), len(path), wanted.user is not None
    return None


def _split(url: str, scheme: str) -> Address:
    if scheme == "file":
        path = unquote(re.sub(r"^[^/]*//(?![A-Za-z]:)[^/]*", "", url).removeprefix("file://"))
        return Address("file", path=path[1:] if _has_drive(path[1:]) else path)
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host:
        raise PointError(
            "config", f"not a valid URL: {redact(url)}", "correct it; percent-encode / ? # in a password"
        )
    if scheme == "ssh":  # an alias in ssh's config is matched by case
        host = next(iter(re.findall(re.escape(host), parts.netloc.rpartition("@")[2], re.I)), host)
    path = parts.path if scheme.startswith("http") else unquote(parts.path)
    user, password = (None if part is None else unquote(part) for part in (parts.username, parts.password))
    return Address(scheme, host, port, path, user, password)


def _has_drive(path: str) -> bool:
    """Tell whether a path starts with a drive letter. Outside Windows, `c:/x` is a path on the host `c`."""
    return os.path.splitdrive(path)[0].endswith(":") or bool(re.match(r"[A-Za-z]:\\", path))


def _needs_helper(name: str) -> PointError:
    return PointError(
        "unsupported",
        f"Point cannot use a URL that starts with {name}:, for which Git would run git-remote-{name}",
        "use https://, ssh:// or git://, or let git do it: git push REMOTE 'refs/points/heads/*'",
    )
