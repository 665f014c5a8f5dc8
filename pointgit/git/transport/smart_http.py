"""The channel over HTTP and HTTPS."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO
from urllib.parse import urljoin

import urllib3
from urllib3 import exceptions

from pointgit.git.repository import GitRepository
from pointgit.git.transport import urls
from pointgit.git.transport.credentials import ADVICE, Credential, Credentials
from pointgit.git.transport.exchange import Options, quote, stalled
from pointgit.git.transport.http_settings import HttpSettings, basic
from pointgit.git.transport.urls import Address
from pointgit.model.errors import PointError

_REDIRECTS = 10
_ERROR_BYTES = 2000
_IN_MEMORY = 2**22
# Some servers speak the smart protocol only to an agent whose name starts like this.
_AGENT = "git/2.0 (pointgit)"


class Site:
    """An HTTP remote. It remembers where it was redirected, and the credential that worked."""

    def __init__(self, git: GitRepository, address: Address, options: Options) -> None:
        self._git = git
        self._options = options
        self._named = address
        self._secrets = {address.user, address.password, options.token}
        self._move(address)

    def dial(self, service: str, version: int) -> HttpChannel:
        return HttpChannel(self, service, version)

    def close(self) -> None:
        self._pool.clear()

    def discover(self, service: str, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        """The first request, and the only one that may be redirected."""
        tail = f"/info/refs?service={service}"
        for _ in range(_REDIRECTS):
            response = self._request("GET", tail, headers, None)
            location = response.get_redirect_location()
            if not location or self._settings.get("followRedirects") == "false":
                break
            response.close()
            with self.explained():
                target = urljoin(self._base + tail, location)
            base, found, _ = target.partition("/info/refs")
            if not found or not base.lower().startswith(("http://", "https://")):
                raise PointError(
                    "transport",
                    f"{self._base} redirects to {self.scrub(urls.redact(target))}, which is no repository",
                    "check the URL; if that is a login page, set POINT_TOKEN",
                )
            self.close()
            self._move(urls.parse(base))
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
        headers = headers | {
            "Content-Type": f"application/x-{service}-request",
            "Accept": f"application/x-{service}-result",
            "Content-Length": str(body.tell()),
        }
        response = self._request("POST", f"/{service}", headers, body)
        self._check(response)
        return response

    def scrub(self, words: bytes | str) -> str:
        """A server may echo what it was sent."""
        text = quote(words)
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            if len(secret) >= 6:  # a shorter one is as likely to be a part of an ordinary word
                text = text.replace(secret, "***")
        return text

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.HTTPError, OSError, ValueError) as error:
            raise self._failure(error) from None

    def _move(self, address: Address) -> None:
        named = self._named
        redirected = not named.may_share_with(address)
        user, password = (None, None) if redirected else (named.user, named.password)
        address = address._replace(user=user, password=password)
        self._redirected = redirected
        self._base = f"{address.scheme}://{address.authority}{address.path.rstrip('/')}"
        # Settings for a repository's URL still hold after it was renamed on the same server.
        scope = address if redirected else address._replace(path=named.path)
        self._settings = HttpSettings(self._git, scope, self._options, redirected)
        self._secrets.update(word for _, value in self._settings.headers for word in value.split()[-1:])
        self._sources = Credentials(self._git, address, self._options, redirected)
        self._candidates = self._sources.candidates()
        self._credential: Credential | None = None
        self._pool = self._settings.pool(self._sources.ask)

    def _request(
        self, method: str, tail: str, own: dict[str, str], body: IO[bytes] | None
    ) -> urllib3.BaseHTTPResponse:
        """As with Git, a credential is looked up and sent only once the server has asked for one."""
        while True:
            agent = self._settings.get("userAgent", "GIT_HTTP_USER_AGENT") or _AGENT
            headers = urllib3.HTTPHeaderDict(self._settings.headers)
            for name, value in {"User-Agent": agent, "Accept-Encoding": "gzip", "Pragma": "no-cache"}.items():
                headers.setdefault(name, value)
            headers.update(own)
            if self._credential:
                headers["Authorization"] = basic(self._credential.user, self._credential.password)
                self._secrets |= {self._credential.password, headers["Authorization"].split()[1]}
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
            if response.status != 401 or (credential := next(self._candidates, None)) is None:
                return response
            response.drain_conn()
            self._credential = credential

    def _check(self, response: urllib3.BaseHTTPResponse) -> None:
        if response.status == 200:
            return
        with self.explained():
            body = response.read(_ERROR_BYTES)
        response.close()
        if "html" in response.headers.get("Content-Type", ""):
            body = re.sub(rb"(?is)<(script|style).*?(</\1>|$)|<[^>]*>?", b" ", body)
        status = f"HTTP {response.status} {response.reason or ''}".strip()
        words = self.scrub(f"{status}\n{quote(body)}")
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


class HttpChannel:
    stateless = True

    def __init__(self, site: Site, service: str, version: int) -> None:
        self._site = site
        self._service = service
        self._headers = {"Git-Protocol": "version=2"} if version == 2 else {}
        self._response = site.discover(service, self._headers)

    def send(self, request: Iterable[bytes]) -> None:
        import tempfile

        self._response.drain_conn()  # so that the connection serves again
        # Held whole, so that it can be sent again with a credential, and with a length: not all
        # servers and proxies take a chunked request.
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as body:
            for chunk in request:
                body.write(chunk)
            self._response = self._site.post(self._service, self._headers, body)

    def read(self, size: int) -> bytes:
        with self._site.explained():
            return self._response.read(size)

    def last_words(self) -> str:
        return ""

    def close(self) -> None:
        self._response.close()
