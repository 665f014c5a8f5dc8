"""Channels over one lasting stream: git:// and SSH."""

from __future__ import annotations

import os
import shlex
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pointgit.git.repository import LOCAL_VARIABLES, GitRepository
from pointgit.git.transport.exchange import Options, quote, stalled
from pointgit.git.transport.packets import FLUSH, packet
from pointgit.git.transport.urls import Address
from pointgit.model.errors import PointError

_PIECE = 2**16
# Added to the wait for the first answer, while someone may be entering a passphrase.
_TYPING_SECONDS = 120


class _Stream:
    stateless = False

    def __init__(self, stream: socket.socket, where: str, timeout: float | None) -> None:
        self._socket = stream
        self._reader = stream.makefile("rb", _PIECE)
        self._where = where
        self._timeout = timeout
        stream.settimeout(timeout)

    def send(self, request: Iterable[bytes]) -> None:
        for chunk in request:
            # The time-out of `sendall` covers the whole call, however well the data flows.
            for start in range(0, len(chunk), _PIECE):
                with self._explained():
                    try:
                        self._socket.sendall(chunk[start : start + _PIECE])
                    except ConnectionError:
                        return  # the reason is still there to be read

    def read(self, size: int) -> bytes:
        with self._explained(), suppress(ConnectionError):
            return self._reader.read(size)
        return b""

    def last_words(self) -> str:
        return ""

    def close(self) -> None:
        self._socket.setblocking(False)
        with suppress(OSError):  # a farewell, for a server that still waits for a request
            self._socket.send(FLUSH)
        self._reader.close()
        self._socket.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise stalled(self._where, self._timeout) from None
        except OSError as error:
            raise PointError("transport", f"lost {self._where}: {error}", "try again") from None


class Daemon(_Stream):
    def __init__(self, address: Address, where: str, options: Options, service: str, version: int) -> None:
        try:
            stream = socket.create_connection((address.host, address.origin[2]), options.timeout)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, UnicodeError) as error:
            raise PointError(
                "transport", f"cannot reach {where}: {error}", "check the URL and the network"
            ) from None
        super().__init__(stream, where, options.timeout)
        extra = "\0version=2\0" if version == 2 else ""
        self.send([packet(f"{service} {_remote_path(address)}\0host={address.authority}\0{extra}")])


class Ssh(_Stream):
    """The user's ssh program, on one end of a socket pair: unlike a pipe, a socket can time out."""

    def __init__(
        self, git: GitRepository, address: Address, where: str, options: Options, service: str, version: int
    ) -> None:
        import subprocess
        import tempfile

        command = _ssh_command(git, address, options, service, version)
        env = {
            name: value for name, value in git.env.items() if name not in {*LOCAL_VARIABLES, "POINT_TOKEN"}
        }
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `close`)
        ours, theirs = socket.socketpair()
        super().__init__(ours, where, options.timeout)
        self._detached = not options.interactive
        try:
            with theirs:
                self._process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._errors,
                    cwd=git.worktree or git.git_dir,
                    env=env | {"GIT_PROTOCOL": f"version={version}"},
                    start_new_session=self._detached,  # with no terminal to open, nothing can prompt
                )
        except OSError as error:
            super().close()
            self._errors.close()
            raise _no_ssh(f"{command[0]}: {error.strerror}") from None
        if options.interactive and options.timeout:
            ours.settimeout(options.timeout + _TYPING_SECONDS)

    def read(self, size: int) -> bytes:
        data = super().read(size)
        self._socket.settimeout(self._timeout)
        return data

    def last_words(self) -> str:
        self._wait()
        self._errors.seek(0)
        words = quote(self._errors.read())
        if self._process.returncode == 127 and "git-" not in words:
            raise _no_ssh(words)
        return words

    def close(self) -> None:
        super().close()
        if not self._wait():
            import signal

            with suppress(ProcessLookupError):
                (os.killpg if self._detached else os.kill)(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._errors.close()

    def _wait(self) -> bool:
        import subprocess

        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return self._process.returncode is not None


def _ssh_command(
    git: GitRepository, address: Address, options: Options, service: str, version: int
) -> list[str]:
    if sys.platform == "win32":
        raise PointError("unsupported", "Point cannot use SSH on Windows", "use the remote's HTTPS URL")
    target = f"{address.user}@{address.host}" if address.user else address.host
    path = _remote_path(address)
    if target.startswith("-") or path.startswith("-"):
        raise PointError("config", "an SSH host or path cannot start with a dash", "correct the URL")
    if line := git.env.get("GIT_SSH_COMMAND") or git.config.get("core.sshCommand"):
        command = ["/bin/sh", "-c", f'{line} "$@"', "ssh"]
        try:
            program = next(iter(shlex.split(line)), "")
        except ValueError as error:
            raise _no_ssh(f"the ssh command is malformed: {error}") from None
    else:
        command = [program := git.env.get("GIT_SSH") or "ssh"]
    command += _ssh_options(program, git, address, options, version)
    setting = service.removeprefix("git-").replace("-", "")
    own = options.remote and git.config.get(f"remote.{options.remote}.{setting}")
    # Always in single quotes, which git-shell and the forges insist on.
    quoted = path.replace("'", "'\\''").replace("!", "'\\!'")
    return [*command, target, f"{own or service} '{quoted}'"]


def _ssh_options(
    program: str, git: GitRepository, address: Address, options: Options, version: int
) -> list[str]:
    variant = git.env.get("GIT_SSH_VARIANT") or git.config.get("ssh.variant") or "auto"
    if variant == "auto":
        variant = os.path.basename(program).lower().removesuffix(".exe")
    words = ["-batch"] if variant == "tortoiseplink" else []
    if variant == "ssh":
        if version == 2:
            words += ["-o", "SendEnv=GIT_PROTOCOL"]
        if options.timeout:
            words += ["-o", f"ConnectTimeout={options.timeout}"]
        if not options.interactive and "SSH_ASKPASS" not in git.env:
            words += ["-o", "BatchMode=yes"]
    if address.port:
        words += ["-P" if variant in ("plink", "putty", "tortoiseplink") else "-p", str(address.port)]
    return words


def _remote_path(address: Address) -> str:
    return address.path[1:] if address.path.startswith("/~") else address.path


def _no_ssh(cause: str) -> PointError:
    return PointError(
        "unsupported",
        f"this remote needs an ssh program, and none could be run ({cause})",
        "install OpenSSH's client or correct GIT_SSH_COMMAND, or use the remote's HTTPS URL",
    )
