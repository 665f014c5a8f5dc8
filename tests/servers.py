"""Real Git servers on loopback, and a relay in front of each that counts, stalls or cuts the traffic.

@pytest.mark.parametrize("transport", TRANSPORTS)
def test_something(transport, tmp_path):
    with serve(transport, Repo.init(tmp_path / "remote.git", "--bare")) as server:
        repo.point("push", server.url, env=server.env)
"""

import base64
import functools
import getpass
import gzip
import http.server
import os
import re
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
import urllib.parse
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support import GIT, GIT_PATH, run

TRANSPORTS = ["path", "http", "https", "git", "ssh"]
NETWORK = TRANSPORTS[1:]
USER, PASSWORD = "dev", "s3cret/p@ss word"

SSH = shutil.which("ssh", path=os.defpath)
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
_TOOLS = {"PATH": GIT_PATH}


@contextmanager
def serve(transport, repo, **options):
    """Serve a repository for fetch and push. A client needs `.url`, and `.env` in its environment."""
    if transport == "path":
        yield LocalPath(repo)
        return
    kind = {"http": Http, "https": functools.partial(Http, tls=True), "git": Daemon, "ssh": Sshd}[transport]
    with kind(repo, **options) as server:
        yield server


def install_hook(repo, name, script):
    """Give a bare repository a shell hook that can run git."""
    hook = repo.write(f"hooks/{name}", f"#!/bin/sh\nPATH={GIT_PATH}\n{script}\n")
    hook.chmod(0o755)


class LocalPath:
    def __init__(self, repo):
        self.repo, self.url, self.env = repo, str(repo.path), {}


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, request, _):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):  # clients hang up on purpose
            self.converse(request)

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Relayed(_Listener):
    """`up` and `down` count the bytes to and from the server.

    Set `cut_after` or `stall_after` to a number of bytes: a connection is dropped, or goes silent,
    once it has carried that many in either direction.
    """

    def __init__(self, repo):
        self.repo = repo
        self.env = {}
        self.up = self.down = 0
        self.cut_after = self.stall_after = None
        self._git_env = {**os.environ, **_TOOLS}
        super().__init__()

    def converse(self, client):
        near, far = socket.socketpair()
        threading.Thread(target=self._answer, args=[far], daemon=True).start()
        with near:
            carried = 0
            for source, data in _traffic(client, near):
                limit = self.cut_after if self.stall_after is None else self.stall_after
                allowed = data if limit is None else data[: max(limit - carried, 0)]
                carried += len(allowed)
                if source is client:
                    self.up += len(allowed)
                else:
                    self.down += len(allowed)
                (near if source is client else client).sendall(allowed)
                if len(allowed) < len(data):
                    if self.stall_after is not None:
                        self.closed.wait()
                    return

    def _answer(self, stream):
        with stream, suppress(OSError):
            self.answer(stream)

    def _run_on(self, stream, command):
        subprocess.run(command, stdin=stream, stdout=stream, stderr=subprocess.DEVNULL, env=self._git_env)


def _traffic(client, server):
    """(source, data), until the server has finished."""
    sources = [client, server]
    while True:
        for source in select.select(sources, [], [])[0]:
            if data := source.recv(2**16):
                yield source, data
            elif source is server:
                return
            else:
                sources.remove(client)
                server.shutdown(socket.SHUT_WR)


class Daemon(_Relayed):
    def __init__(self, repo):
        super().__init__(repo)
        self.url = f"git://127.0.0.1:{self.port}/{repo.path.name}"

    def answer(self, stream):
        options = ["--inetd", "--export-all", "--enable=receive-pack", "--informative-errors"]
        base = f"--base-path={self.repo.path.parent}"
        self._run_on(stream, [GIT, "daemon", *options, "--log-destination=none", base])


class Sshd(_Relayed):
    """OpenSSH's server. `ssh_config` also knows it by the alias `Forge`."""

    def __init__(self, repo):
        if not (SSH and SSHD):
            pytest.skip("needs openssh-client and openssh-server")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # its service would make this empty directory
        super().__init__(repo)
        keys, user = _keys(), getpass.getuser()
        self._settings = {
            "HostKey": keys / "host",
            "AuthorizedKeysFile": keys / "user.pub",
            "StrictModes": "no",
            "UsePAM": "no",
            "PermitUserRC": "no",
            "PasswordAuthentication": "no",
            "AcceptEnv": "GIT_PROTOCOL",
            "SetEnv": f"HOME={os.environ['HOME']} PATH={GIT_PATH} GIT_CONFIG_NOSYSTEM=1",
        }
        self.ssh_config = Path(os.environ["HOME"], f"ssh_config_{self.port}")
        self.ssh_config.write_text(
            f"Host Forge\n HostName 127.0.0.1\n Port {self.port}\n User {user}\n"
            f"Host *\n IdentityFile {keys / 'user'}\n IdentitiesOnly yes\n IdentityAgent none\n"
            f" HostKeyAlias test\n UserKnownHostsFile {keys / 'known_hosts'}\n UpdateHostKeys no\n"
            " KexAlgorithms curve25519-sha256\n"
        )
        self.url = f"ssh://{user}@127.0.0.1:{self.port}{repo.path}"
        self.env = {"GIT_SSH_COMMAND": f"{SSH} -F {self.ssh_config}"}

    def answer(self, stream):
        options = [f"-o{name}={value}" for name, value in self._settings.items()]
        self._run_on(stream, [SSHD, "-i", "-e", "-f", os.devnull, *options])


class Http(_Relayed):
    """`git http-backend`. `url` holds the credential, if one is needed, and `plain_url` does not.

    `requests` lists (method, path, headers). `redirect` is a base URL to send clients to.
    `reply` is (status, content type, body), to give in place of Git's.
    `allowed_refs` is a pattern: a push that starts with another ref gets a 403, as from a sandbox's proxy.
    """

    def __init__(self, repo, tls=False, auth=True, client_certificates=False):
        super().__init__(repo)
        self.requests = []
        self.redirect = self.reply = self.allowed_refs = self._tls = None
        self.accepted = {(USER, PASSWORD), ("x-access-token", PASSWORD)} if auth else None
        scheme = "https" if tls else "http"
        self.base = f"{scheme}://127.0.0.1:{self.port}"
        self.url = self.plain_url = f"{self.base}/{repo.path.name}"
        if auth:
            self.url = self.url.replace("://", f"://{USER}:{urllib.parse.quote(PASSWORD, safe='')}@")
        if tls:
            self.certificate, self.key = _certificate()
            self.env = {"GIT_SSL_CAINFO": str(self.certificate)}
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(self.certificate, self.key)
            if client_certificates:
                self._tls.verify_mode = ssl.CERT_REQUIRED
                self._tls.load_verify_locations(self.certificate)

    def answer(self, stream):
        with self._tls.wrap_socket(stream, server_side=True) if self._tls else stream as stream:
            _Backend(stream, ("127.0.0.1", 0), self)

    def seen(self, header):
        return {headers[header] for _, _, headers in self.requests} - {None}


class _Backend(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server, body = self.server, self._body()
        server.requests.append((self.command, self.path, self.headers))
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        login = base64.b64decode(token).decode() if scheme == "Basic" else f"{scheme}:{token}"
        credential = tuple(login.split(":", 1))
        if server.redirect:
            self._send(302, {"Location": server.redirect + self.path}, b"")
        elif server.accepted is not None and credential not in server.accepted:
            self._send(401, {"WWW-Authenticate": 'Basic realm="git"'}, b"Who goes there?\n")
        elif server.allowed_refs and not all(
            re.match(server.allowed_refs, ref.decode())
            for ref in re.findall(rb"[0-9a-f]{40} (refs/.*?)\0", body)
        ):
            self._send(403, {"Content-Type": "text/plain"}, b"This session may not push that ref\n")
        elif server.reply:
            status, content_type, text = server.reply
            self._send(status, {"Content-Type": content_type}, text.encode())
        else:
            self._send(*self._git(body))

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        return gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body

    def _git(self, body):
        path, _, query = self.path.partition("?")
        env = self.server._git_env | {
            "GIT_PROJECT_ROOT": str(self.server.repo.path.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": USER,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": urllib.parse.unquote(path),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(body)),
        }
        output = subprocess.run([GIT, "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        return int(headers.pop("Status", "200")[:3]), headers, content

    def _send(self, status, headers, body):
        """Chunked, and compressed unless it is a pack, as the forges do."""
        if self.command == "GET" and "gzip" in self.headers.get("Accept-Encoding", ""):
            headers, body = {**headers, "Content-Encoding": "gzip"}, gzip.compress(body)
        self.send_response(status)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(body), body) * bool(body) + b"0\r\n\r\n")


class Proxy(_Listener):
    """An HTTP proxy that leads to one server alone. `heads` holds the start of each connection."""

    def __init__(self, server):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.heads = []
        self._server = server

    def converse(self, client):
        with socket.create_connection(("127.0.0.1", self._server.port)) as server:
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
                head += byte
            self.heads.append(head.decode())
            base = self._server.base.encode()
            if head.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(head.replace(base, b"", 1))
            for source, data in _traffic(client, server):
                (server if source is client else client).sendall(data.replace(base, b"", 1))


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="pointgit-servers-")


@functools.cache
def _keys():
    directory = Path(_scratch().name)
    for name in ["host", "user"]:
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", name], directory, _TOOLS)
    (directory / "known_hosts").write_text("test " + (directory / "host.pub").read_text())
    return directory


@functools.cache
def _certificate():
    """Self-signed, so that it serves as the authority and as a client's certificate too."""
    directory = Path(_scratch().name)
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    run(command.split(), directory, _TOOLS)
    return directory / "certificate.pem", directory / "key.pem"
