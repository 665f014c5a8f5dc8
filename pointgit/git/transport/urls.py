"""Remote URLs: what kind they are, how to show them, and which settings apply to them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pointgit.git.config import Config
from pointgit.model.errors import PointError

_PORTS = {"http": 80, "https": 443, "git": 9418}
_SCHEMES = {"git+ssh": "ssh", "ssh+git": "ssh"}


class Address(NamedTuple):
    """A URL taken apart. It may hold a credential, so messages use `redact` on the URL instead."""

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
        """Whether a credential meant for this address may go to `other`: the same server, or its HTTPS."""
        upgraded = (self.origin, other.origin) == (("http", self.host, 80), ("https", self.host, 443))
        return upgraded or self.origin == other.origin


def parse(url: str) -> Address:
    if helper := re.match(r"([A-Za-z][\w+.-]*)::", url):
        raise _needs_helper(helper[1])
    if match := re.match(r"([A-Za-z][\w+.-]*)://", url):
        scheme = _SCHEMES.get(match[1].lower(), match[1].lower())
        if scheme not in {"file", "ssh", *_PORTS}:
            raise _needs_helper(scheme)
        return _split(url, scheme)
    # As for Git, a colon before any slash means SSH, unless it follows a drive letter.
    scp = re.fullmatch(r"(?:([^/:\[]+)@)?(?:\[([^/\]]+)\]|([^/:]+)):(.*)", url)
    if scp and not re.match(r"[A-Za-z]:\\", url):
        return Address("ssh", scp[2] or scp[3], path=scp[4], user=scp[1])
    return Address("file", path=url)


def redact(url: str) -> str:
    """The URL with no credential. Only for SSH is a user name known not to be a token."""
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
    """(name, value, closeness) of the settings that apply, in file order. Closeness is () without a URL."""
    for pattern, name, value in config.section(section):
        closeness = () if pattern is None else _closeness(pattern, address)
        if closeness is not None:
            yield name, value, closeness


def _closeness(pattern: str, address: Address) -> tuple[int, ...] | None:
    """dulwich's matching knows neither wildcards nor default ports, and does not rank."""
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
        return Address("file", path=unquote(re.sub(r"^[^/]*//[^/]*", "", url)))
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


def _needs_helper(name: str) -> PointError:
    return PointError(
        "unsupported",
        f"Point cannot use a URL that starts with {name}:, for which Git would run git-remote-{name}",
        "use https://, ssh:// or git://, or let git do it: git push REMOTE 'refs/points/heads/*'",
    )
