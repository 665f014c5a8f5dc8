"""Carry dulwich's smart HTTP client over urllib3, with Git's settings and credentials."""

from __future__ import annotations

import ipaddress
import re
import ssl
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import urljoin

import urllib3
from dulwich.client import AbstractHttpGitClient
from urllib3 import exceptions

from pointgit.git.config import expand_path, parse_boolean
from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.git.transport.client import Client, Forbidden
from pointgit.git.transport.connection import Options, quote, stalled
from pointgit.git.transport.credentials import ADVICE, Credential, Credentials, basic
from pointgit.git.transport.remotes import Address
from pointgit.model.errors import PointError

_REDIRECTS = 10
_ERROR_BYTES = 2000
_IN_MEMORY = 2**22
# Some servers speak the smart protocol only to an agent whose name starts like this.
_AGENT = "git/2.0 (pointgit)"


class HttpClient(Client, AbstractHttpGitClient):
    """Talk to a remote over HTTP. The `Site` knows its URL, which a redirect may change."""

    def __init__(self, git: GitRepository, options: Options, site: Site) -> None:
        super().__init__(git, options, options.where)
        self._site = site
        self._response: urllib3.BaseHTTPResponse | None = None

    def close(self) -> None:
        if self._response:
            self._response.close()

    def _http_request(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        data: bytes | Iterable[bytes] | None = None,
        raise_for_status: bool = True,
    ) -> tuple[Any, Callable[[int], bytes]]:
        service = "git-receive-pack" if url.endswith("git-receive-pack") else "git-upload-pack"
        if self._response:
            self._response.drain_conn()  # so that the connection serves again
        if data is None:
            response = self._site.discover(service, headers or {})
        else:
            # The body is kept, so that it can be sent again if the server asks for a credential.
            with tempfile.SpooledTemporaryFile(_IN_MEMORY) as body:
                for chunk in [data] if isinstance(data, bytes) else data:
                    body.write(chunk)
                response = self._site.post(service, headers or {}, body)
        self._response = response

        def read(size: int) -> bytes:
            with self._site.explained():
                data = response.read(size)
            return self.checked(data, size)

        # dulwich would close each response, and so open a connection for each request.
        content_type = response.headers.get("Content-Type")
        return SimpleNamespace(content_type=content_type, redirect_location="", close=lambda: None), read

    def _smart_request(self, service: str, url: str, data: bytes | Iterator[bytes] | None) -> Any:
        parts = [data] if isinstance(data, bytes) else data or ()
        return super()._smart_request(service, url, (new for part in parts for new in self.mended(part)))


class Site:
    """Make the requests to an HTTP remote. Remember its redirect, and the credential that worked."""

    def __init__(self, git: GitRepository, address: Address, options: Options) -> None:
        self._git = git
        self._options = options
        self._named = address
        self._secrets = {address.user, address.password, options.token}
        self._move(address)

    def close(self) -> None:
        self._pool.clear()

    def discover(self, service: str, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        """Make the first request, the only one that may be redirected."""
        tail = f"/info/refs?service={service}"
        for _ in range(_REDIRECTS):
            response = self._request("GET", tail, headers, None)
            location = response.get_redirect_location()
            if not location or not self._settings.follows_redirects():
                break
            response.close()
            with self.explained():
                target = urljoin(self._base + tail, location)
            base, found, _ = target.partition("/info/refs")
            if not found or not base.lower().startswith(("http://", "https://")):
                raise PointError(
                    "transport",
                    f"{self._base} redirects to {self.scrub(remotes.redact(target))}, which is no repository",
                    "check the URL; if that is a login page, set POINT_TOKEN",
                )
            self.close()
            self._move(remotes.parse(base))
        self._check(response)
        content_type = response.headers.get("Content-Type", "")
        if content_type.startswith(f"application/x-{service}-advertisement"):
            return response
        response.close()
        if "html" in content_type:
            raise PointError(
                "transport",
                f"{self._base} answered with a web page, not as a Git repository",
                "use the URL that git clone takes; if that is a login page, set POINT_TOKEN",
            )
        raise PointError(
            "unsupported",
            f"{self._base} is no smart HTTP Git server, and Point cannot use the dumb protocol",
            "check the URL, or serve the repository with git http-backend",
        )

    def post(self, service: str, headers: dict[str, str], body: IO[bytes]) -> urllib3.BaseHTTPResponse:
        response = self._request("POST", f"/{service}", headers | {"Content-Length": str(body.tell())}, body)
        self._check(response, is_push=service == "git-receive-pack")
        return response

    def scrub(self, words: bytes | str) -> str:
        """Quote a server's words without the secrets, since it may echo what it was sent."""
        text = quote(words)
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            if len(secret) >= 6:  # a shorter one is as likely to be a part of an ordinary word
                text = text.replace(secret, "***")
        return text

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a failure of the network into an error that names its cause."""
        try:
            yield
        except (exceptions.HTTPError, OSError, ValueError) as error:
            raise self._failure(error) from None

    def _move(self, address: Address) -> None:
        """Use a new address, with the settings and the credentials that may go there."""
        named = self._named
        redirected = not named.may_share_with(address)
        user, password = (None, None) if redirected else (named.user, named.password)
        address = address._replace(user=user, password=password)
        self._redirected = redirected
        self._base = f"{address.scheme}://{address.authority}{address.path.rstrip('/')}"
        # Settings for a repository's URL still hold after it was renamed on the same server.
        scope = address if redirected else address._replace(path=named.path)
        self._settings = _Settings(self._git, scope, self._options, redirected)
        self._secrets.update(word for _, value in self._settings.headers for word in value.split()[-1:])
        self._sources = Credentials(self._git, address, self._options, redirected)
        self._credential: Credential | None = None
        self._pool = self._settings.pool(self._sources.ask)

    def _request(
        self, method: str, tail: str, own: dict[str, str], body: IO[bytes] | None
    ) -> urllib3.BaseHTTPResponse:
        """Make a request. As with Git, look for a credential only once the server has asked for one."""
        while True:
            agent = self._settings.get("userAgent", "GIT_HTTP_USER_AGENT") or _AGENT
            headers = urllib3.HTTPHeaderDict(self._settings.headers)
            for name, value in {"User-Agent": agent, "Accept-Encoding": "gzip", "Pragma": "no-cache"}.items():
                headers.setdefault(name, value)
            headers.update(own)
            if self._credential:
                headers["Authorization"] = self._credential.header
                self._secrets |= {self._credential.secret, self._credential.header.partition(" ")[2]}
            if body:
                body.seek(0)
            with self.explained(), self._settings.quietly():
                response = self._pool.urlopen(
                    method,
                    self._base + tail,
                    headers=headers,
                    body=body,
                    redirect=False,
                    retries=False,
                    preload_content=False,
                    timeout=urllib3.Timeout(connect=self._options.timeout, read=self._options.timeout),
                )
            if response.status == 200:
                self._sources.report(accepted=True)
            challenges = [" ".join(each.split()) for each in response.headers.getlist("WWW-Authenticate")]
            if response.status != 401 or (credential := self._sources.next(challenges)) is None:
                return response
            response.drain_conn()
            self._credential = credential

    def _check(self, response: urllib3.BaseHTTPResponse, is_push: bool = False) -> None:
        """Raise an error, with the server's words, for any status but 200."""
        if response.status == 200:
            return
        with self.explained():
            body = response.read(_ERROR_BYTES)
        response.close()
        if "html" in response.headers.get("Content-Type", ""):
            body = re.sub(rb"(?is)<(script|style).*?(</\1>|$)|<[^>]*>?", b" ", body)
        status = f"HTTP {response.status} {response.reason or ''}".strip()
        words = self.scrub(f"{status}\n{quote(body)}")
        if response.status == 403 and is_push:  # as a proxy does that allows only some refs
            raise Forbidden("rejected", words)
        if response.status in (401, 403):
            raise self._denial(response.status, words)
        hint = {404: "check the URL and your access", 407: "put user:password@ in the proxy's URL"}
        raise PointError(
            "transport", f"{self._base} answered {words}", hint.get(response.status, "try again")
        )

    def _denial(self, status: int, words: str) -> PointError:
        if self._credential:
            what, hint = f"refused {self._credential.name}", self._credential.remedy
        else:
            what, hint = "needs a credential" if status == 401 else "denied access", ADVICE
        if self._redirected:
            hint = f"credentials do not follow a redirect; if you trust it, use this URL: {self._base}"
        return PointError("auth", "\n".join([f"{self._base} {what}: {words}", *self._sources.problems]), hint)

    def _failure(self, error: BaseException) -> PointError:
        causes = [error]
        while cause := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(cause)
        if any(isinstance(cause, TimeoutError) for cause in causes):
            return stalled(self._base, self._options.timeout)
        detail = self.scrub(str(causes[-1]))
        if isinstance(error, exceptions.ProxyError):
            message, hint = "cannot reach {} through the proxy", "check http.proxy, https_proxy and no_proxy"
        elif any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
            message, hint = "cannot trust {}", "name its certificate authority in http.sslCAInfo"
        elif isinstance(error, exceptions.ProtocolError) or "EOF" in detail:  # as TLS reports it
            message, hint = "the connection to {} ended early", "try again"
        else:
            message, hint = "cannot reach {}", "check the URL and the network"
        return PointError("transport", f"{message.format(self._base)}: {detail}", hint)


class _Settings:
    """Apply Git's `http.*` settings and their variables to one address. dulwich knows only some of them.

    If a server `redirected` us there, only the headers that are set for that URL go along.
    """

    def __init__(self, git: GitRepository, address: Address, options: Options, redirected: bool) -> None:
        self.headers: list[tuple[str, str]] = []
        self._git = git
        self._address = address
        self._options = options
        self._values: dict[str, str] = {}
        closest: dict[str, tuple[int, ...]] = {}
        for name, value, closeness in remotes.matching(git.config, "http", address):
            if closeness < closest.get(name, ()):
                continue
            closest[name], self._values[name] = closeness, value
            if name == "extraheader" and (closeness or not redirected):
                self.headers = [*self.headers, _header(value)] if value else []

    def get(self, name: str, variable: str = "") -> str | None:
        return self._git.env.get(variable) or self._values.get(name.lower())

    def follows_redirects(self) -> bool:
        value = self._values.get("followredirects", "initial")
        return value == "initial" or parse_boolean(value, "http.followRedirects")

    def pool(self, ask: Callable[[str, bool], str | None]) -> urllib3.PoolManager:
        """Make the pool of connections. `ask` gets the password of a client certificate."""
        proxy = self._proxy()
        context = self._tls(ask) if self._address.scheme == "https" else None
        verify = context.verify_mode if context else None
        if proxy is None:
            return urllib3.PoolManager(ssl_context=context, cert_reqs=verify)
        login = basic(proxy.user or "", proxy.password or "", "the proxy's credential")
        headers = {"Proxy-Authorization": login.header} if proxy.user else {}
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
        """Keep urllib3 from warning on each request once the user has turned verification off."""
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
                f"Point cannot use the proxy {remotes.redact(url)}",
                "use an HTTP or HTTPS proxy, or the remote's SSH URL",
            )
        proxy = remotes.parse(url)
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
        """Make a TLS context that trusts these authorities, or else the usual ones."""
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
        value = expand_path(self.get(name, variable) or "", self._git.env)
        base = self._git.worktree or self._git.git_dir
        return str(base / value) if value else None


def _header(line: str) -> tuple[str, str]:
    match = re.fullmatch(r"([!-9;-~]+):([\t -~]*)", line.strip())
    if not match:  # it is not quoted, since it is likely to hold a credential
        raise PointError(
            "config", "an http.extraHeader is not `Name: value` in ASCII", "correct that setting"
        )
    return match[1], match[2].strip()


def _bypasses(no_proxy: str, address: Address) -> bool:
    """Tell whether `no_proxy` covers an address. The standard library knows no networks like 10.0.0.0/8."""
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.removeprefix("*.").strip(".")
        if entry == "*" or any(f".{host}".endswith(f".{name}") for host in (address.host, address.authority)):
            return True
        with suppress(ValueError):  # one of them is a name
            if ipaddress.ip_address(address.host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    return False
