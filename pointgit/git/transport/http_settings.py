"""Git's `http.*` settings and their variables: headers, proxies and certificates.

dulwich reads the process's environment, and only some of these.
"""

from __future__ import annotations

import ipaddress
import re
import ssl
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import urllib3

from pointgit.git.config import expand_home, parse_boolean
from pointgit.git.repository import GitRepository
from pointgit.git.transport import urls
from pointgit.git.transport.exchange import Options
from pointgit.git.transport.urls import Address
from pointgit.model.errors import PointError


class HttpSettings:
    """For one address. If a server `redirected` us there, only headers set for that URL go along."""

    def __init__(self, git: GitRepository, address: Address, options: Options, redirected: bool) -> None:
        self.headers: list[tuple[str, str]] = []
        self._git = git
        self._address = address
        self._options = options
        self._values: dict[str, str] = {}
        closest: dict[str, tuple[int, ...]] = {}
        for name, value, closeness in urls.matching(git.config, "http", address):
            if closeness < closest.get(name, ()):
                continue
            closest[name], self._values[name] = closeness, value
            if name == "extraheader" and (closeness or not redirected):
                self.headers = [*self.headers, _header(value)] if value else []

    def get(self, name: str, variable: str = "") -> str | None:
        return self._git.env.get(variable) or self._values.get(name.lower())

    def pool(self, ask: Callable[[str, bool], str | None]) -> urllib3.PoolManager:
        proxy = self._proxy()
        context = self._tls(ask) if self._address.scheme == "https" else None
        verify = context.verify_mode if context else None
        if proxy is None:
            return urllib3.PoolManager(ssl_context=context, cert_reqs=verify)
        headers = {"Proxy-Authorization": basic(proxy.user, proxy.password or "")} if proxy.user else {}
        return urllib3.ProxyManager(
            f"{proxy.scheme}://{proxy.authority}",
            proxy_headers=headers,
            proxy_ssl_context=self._trusting(self._path("proxySSLCAInfo", "GIT_PROXY_SSL_CAINFO"), None)
            if proxy.scheme == "https"
            else None,
            ssl_context=context,
            cert_reqs=verify,
        )

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """urllib3 prints a warning on each request once the user has turned verification off."""
        if self._verifies():
            yield
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
                yield

    def _verifies(self) -> bool:
        wanted = parse_boolean(self._values.get("sslverify", "true"), "http.sslVerify")
        return wanted and "GIT_SSL_NO_VERIFY" not in self._git.env

    def _proxy(self) -> Address | None:
        remote = self._options.remote
        url = self._git.config.get(f"remote.{remote}.proxy") if remote else None
        if url is None:
            url = self._values.get("proxy")
        if url is None:
            url = self._variable(f"{self._address.scheme}_proxy") or self._variable("all_proxy")
        if not url or _bypasses(self._variable("no_proxy"), self._address):
            return None
        url = url if "://" in url else f"http://{url}"
        if not url.lower().startswith(("http://", "https://")):
            raise PointError(
                "unsupported",
                f"Point cannot use the proxy {urls.redact(url)}",
                "use an HTTP or HTTPS proxy, or the remote's SSH URL",
            )
        proxy = urls.parse(url)
        return proxy._replace(port=proxy.port or (443 if proxy.scheme == "https" else 1080))  # as curl does

    def _variable(self, name: str) -> str:
        return self._git.env.get(name) or self._git.env.get(name.upper(), "")

    def _tls(self, ask: Callable[[str, bool], str | None]) -> ssl.SSLContext:
        if self._verifies():
            context = self._trusting(
                self._path("sslCAInfo", "GIT_SSL_CAINFO"), self._path("sslCAPath", "GIT_SSL_CAPATH")
            )
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate := self._path("sslCert", "GIT_SSL_CERT"):
            try:
                context.load_cert_chain(
                    certificate,
                    self._path("sslKey", "GIT_SSL_KEY"),
                    lambda: ask(f"Password for 'cert:///{certificate}': ", True) or "",
                )
            except OSError as error:
                raise PointError(
                    "config",
                    f"cannot use the client certificate {certificate}: {error}",
                    "check http.sslCert and http.sslKey; both must be PEM files",
                ) from None
        return context

    def _trusting(self, file: str | None, directory: str | None) -> ssl.SSLContext:
        env = self._git.env
        file = file or env.get("CURL_CA_BUNDLE") or env.get("SSL_CERT_FILE") or None
        directory = directory or env.get("SSL_CERT_DIR") or None
        try:
            context = ssl.create_default_context(cafile=file, capath=directory)
        except OSError as error:
            raise PointError(
                "config",
                f"cannot read the certificates in {file or directory}: {error}",
                "correct http.sslCAInfo or GIT_SSL_CAINFO",
            ) from None
        # As for curl: Python 3.13 would refuse many a company's own authority.
        context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def _path(self, name: str, variable: str) -> str | None:
        value = self.get(name, variable)
        base = self._git.worktree or self._git.git_dir
        return str(base / expand_home(value, self._git.env)) if value else None


def basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


def _header(line: str) -> tuple[str, str]:
    match = re.fullmatch(r"([!-9;-~]+):([\t -~]*)", line.strip())
    if not match:  # it is not quoted, since it is likely to hold a credential
        raise PointError(
            "config", "an http.extraHeader is not `Name: value` in ASCII", "correct that setting"
        )
    return match[1], match[2].strip()


def _bypasses(no_proxy: str, address: Address) -> bool:
    """The standard library's test knows no networks, such as 10.0.0.0/8."""
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removeprefix("*.").strip(".")
        if entry == "*" or any(f".{host}".endswith(f".{name}") for host in (address.host, address.authority)):
            return True
        with suppress(ValueError):  # one of them is a name
            if ipaddress.ip_address(address.host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    return False
