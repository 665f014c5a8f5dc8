"""Carry dulwich's SSH client over the user's ssh program, started as Git starts it.

dulwich ignores GIT_SSH_COMMAND and GIT_SSH, expands nothing in core.sshCommand, and never times out.
"""

from __future__ import annotations

import os
import queue
import shlex
import subprocess
import tempfile
import threading
from contextlib import suppress
from io import BufferedReader
from typing import IO, Any, cast

from dulwich.client import SSHGitClient, SSHVendor, SubprocessWrapper

from pointgit import system
from pointgit.git.repository import LOCAL_VARIABLES, GitRepository
from pointgit.git.transport.client import StreamClient
from pointgit.git.transport.connection import Options, located, quote
from pointgit.git.transport.remotes import Address
from pointgit.model.errors import PointError

_PIECE = 2**16
_PIECES_IN_FLIGHT = 4
# Added to the wait for the first answer, while someone may be entering a passphrase.
_TYPING_SECONDS = 120


class SshClient(StreamClient, SSHGitClient):
    """Talk to a remote over SSH."""

    def __init__(self, git: GitRepository, options: Options, address: Address) -> None:
        self._vendor = _Vendor(git, options, address)
        # In Latin-1 any bytes of a path come through unchanged.
        super().__init__(git, options, address.host, vendor=self._vendor, path_encoding="latin-1")
        for service in ("upload-pack", "receive-pack") if options.remote else ():
            if own := git.config.get(f"remote.{options.remote}.{service.replace('-', '')}"):
                self.alternative_paths[service.encode()] = os.fsencode(own)

    def last_words(self) -> str:
        return self._vendor.process.last_words()


class _Vendor(SSHVendor):
    """Start ssh with Git's settings."""

    def __init__(self, git: GitRepository, options: Options, address: Address) -> None:
        self._git = git
        self._options = options
        self._address = address

    def run_command(self, host: str, command: bytes, *_: Any, **keywords: Any) -> SubprocessWrapper:
        git, address, version = self._git, self._address, keywords.get("protocol_version") or 0
        target = f"{address.user}@{host}" if address.user else host
        if target.startswith("-") or address.path.startswith("-"):
            raise PointError("config", "an SSH host or path cannot start with a dash", "correct the URL")
        line = git.env.get("GIT_SSH_COMMAND") or git.config.get("core.sshCommand")
        env = {name: git.env[name] for name in git.env.keys() - {*LOCAL_VARIABLES, "POINT_TOKEN"}}
        try:
            program = next(iter(shlex.split(line)), "") if line else git.env.get("GIT_SSH") or "ssh"
        except ValueError as error:
            raise _no_ssh(f"the ssh command is malformed: {error}") from None
        arguments = [*self._arguments(program, version), target, os.fsdecode(command)]
        try:
            self.process = _Process(
                located(system.through_shell(line, arguments, env) if line else [program, *arguments], env),
                self._options,
                cwd=git.worktree or git.git_dir,
                env=env | {"GIT_PROTOCOL": f"version={version}"},
            )
        except OSError as error:
            raise _no_ssh(f"{program}: {error.strerror}") from None
        return self.process

    def _arguments(self, program: str, version: int) -> list[str]:
        git, options = self._git, self._options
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
        if port := self._address.port:
            words += ["-P" if variant in ("plink", "putty", "tortoiseplink") else "-p", str(port)]
        return words


class _Process(SubprocessWrapper):
    """Read from ssh and write to it, with a time-out. A pipe has none, so a thread waits on each."""

    def __init__(self, command: list[str], options: Options, **keywords: Any) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `close`)
        self._detached = not options.interactive  # with no terminal to open, nothing can prompt
        try:
            self.proc = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                **(system.DETACHED if self._detached else {}),
                **keywords,
            )
        except OSError:
            self._errors.close()
            raise
        self.read, self.write = self._read, self._write
        self._timeout = options.timeout
        self._read_timeout = options.timeout and options.timeout + _TYPING_SECONDS * options.interactive
        self._incoming: queue.Queue[bytes] = queue.Queue(_PIECES_IN_FLIGHT)
        self._outgoing: queue.Queue[bytes] = queue.Queue(_PIECES_IN_FLIGHT)
        self._unread, self._unsent = bytearray(), bytearray()
        self._has_ended = False
        for work, pipe in ((self._receive, self.proc.stdout), (self._send, self.proc.stdin)):
            threading.Thread(target=work, args=[pipe], daemon=True).start()

    def last_words(self) -> str:
        self._wait()
        self._errors.seek(0)
        words = quote(self._errors.read())
        if self.proc.returncode == 127 and "git-" not in words:
            raise _no_ssh(words)
        return words

    def close(self, timeout: int | None = None) -> None:
        self._has_ended = True
        for pieces in (self._incoming, self._outgoing):
            with suppress(queue.Empty):
                while True:
                    pieces.get_nowait()
        if self._unsent:  # such as the farewell to a server that waits for a request
            self._outgoing.put(bytes(self._unsent))
        self._outgoing.put(b"")
        if not self._wait():
            system.kill(self.proc.pid, detached=self._detached)
            self.proc.wait()
        self._errors.close()

    def _read(self, size: int | None = -1, /) -> bytes:
        self._flush()
        while len(self._unread) < cast(int, size) and not self._has_ended:
            try:
                piece = self._incoming.get(timeout=self._read_timeout)
            except queue.Empty:
                raise TimeoutError from None
            self._unread += piece
            self._has_ended, self._read_timeout = not piece, self._timeout
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _write(self, data: Any, /) -> int:
        self._unsent += data
        if len(self._unsent) >= _PIECE:
            self._flush()
        return len(data)

    def _flush(self) -> None:
        if self._unsent:
            try:
                self._outgoing.put(bytes(self._unsent), timeout=self._timeout)
            except queue.Full:
                raise TimeoutError from None
            self._unsent.clear()

    def _receive(self, pipe: BufferedReader) -> None:
        with pipe:
            while not self._has_ended and (piece := pipe.read1(_PIECE)):
                self._incoming.put(piece)
        self._incoming.put(b"")

    def _send(self, pipe: IO[bytes]) -> None:
        """Pass on each piece up to an empty one. If ssh has ended, the reader finds out why."""
        with suppress(OSError), pipe:
            for piece in iter(self._outgoing.get, b""):
                with suppress(OSError):
                    pipe.write(piece)
                    pipe.flush()

    def _wait(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.proc.wait(1)
        return self.proc.returncode is not None


def _no_ssh(cause: str) -> PointError:
    return PointError(
        "unsupported",
        f"this remote needs an ssh program, and none could be run ({cause})",
        "install OpenSSH's client or correct GIT_SSH_COMMAND, or use the remote's HTTPS URL",
    )
