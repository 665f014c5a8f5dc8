"""Where an HTTP remote's user name and password come from. None is ever stored."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pointgit.git.config import expand_home, parse_boolean, xdg_file
from pointgit.git.repository import GitRepository
from pointgit.git.transport import urls
from pointgit.git.transport.exchange import Options, quote
from pointgit.git.transport.urls import Address
from pointgit.model.errors import PointError

ADVICE = "set POINT_TOKEN to a token with access, or give Git's credential helper one"

# The forges ignore the name that goes with a token, or ask for this one.
_TOKEN_USER = "x-access-token"
# Where Git keeps its own helpers, relative to the directory of the `git` program.
_EXEC_PATHS = ("../libexec/git-core", "../lib/git-core", "../libexec/git")
_APPLE_EXEC_PATH = "/Library/Developer/CommandLineTools/usr/libexec/git-core"


class Credential(NamedTuple):
    user: str
    password: str
    name: str
    """For messages, where it came from."""
    remedy: str = ADVICE
    """What to do if it is refused."""

    def __repr__(self) -> str:
        return f"Credential({self.name})"


class Credentials:
    """The sources for one address.

    `redirected` says that a server chose it, not the user. Then only the sources that name its host count,
    since a general helper or askpass program may answer with the first host's password.
    """

    def __init__(self, git: GitRepository, address: Address, options: Options, redirected: bool) -> None:
        self.problems: list[str] = []
        """Why a source gave nothing."""
        self._git = git
        self._address = address
        self._options = options
        self._redirected = redirected
        self._helpers: list[str] = []
        self._settings: dict[str, str] = {}
        for name, value, closeness in urls.matching(git.config, "credential", address):
            if name != "helper":
                self._settings[name] = value
            elif not value:
                self._helpers.clear()
            elif closeness or not redirected or value.partition(" ")[0] == "store":
                self._helpers.append(value)

    def candidates(self) -> Iterator[Credential]:
        """Asking for the next one means that the server refused the last."""
        address = self._address
        user = address.user or self._settings.get("username")
        if self._options.token and not self._redirected:
            remedy = (
                "check that it is current and has access; while POINT_TOKEN is set, nothing else is tried"
            )
            yield Credential(user or _TOKEN_USER, self._options.token, "the token", remedy)
            return  # to go on as someone else would surprise whoever gave a token
        if address.password is not None:
            remedy = "correct the password in the URL, or take it out and set POINT_TOKEN"
            yield Credential(address.user or "", address.password, "the credential from the URL", remedy)
            return
        yield from self._from_netrc()
        known = {"protocol": address.scheme, "host": address.authority}
        if parse_boolean(self._settings.get("usehttppath", ""), "credential.useHttpPath"):
            known["path"] = unquote(address.path).strip("/")
        if user:
            known["username"] = user
        for helper in self._helpers:
            answer = self._consult(helper, "get", known)
            known.update((key, answer[key]) for key in ("username", "password") if key in answer)
            if "username" in known and "password" in known:
                yield Credential(known["username"], known["password"], "the credential from a helper")
                self._consult(helper, "erase", known)
                return
            if parse_boolean(answer.get("quit", ""), "a credential helper's quit"):
                return
        if address.user:
            yield Credential(address.user, "", "the user name in the URL")  # the name may be a token
        if not self._redirected:
            yield from self._from_user(known)

    def ask(self, prompt: str, secret: bool) -> str | None:
        env = self._git.env
        program = env.get("GIT_ASKPASS", self._git.config.path("core.askPass") or env.get("SSH_ASKPASS"))
        if program and (answer := self._run([program, prompt], "", "the askpass program")) is not None:
            return answer.partition("\n")[0].removesuffix("\r")
        allowed = parse_boolean(env.get("GIT_TERMINAL_PROMPT", "1"), "GIT_TERMINAL_PROMPT")
        if not (allowed and self._options.interactive):
            return None
        import getpass

        with suppress(OSError, EOFError):  # there is no terminal after all, or the user gave up
            if secret:
                return getpass.getpass(prompt)
            with open("/dev/tty", "r+b", buffering=0) as terminal:
                terminal.write(os.fsencode(prompt))
                return os.fsdecode(terminal.readline()).strip()
        return None

    def _from_user(self, known: dict[str, str]) -> Iterator[Credential]:
        scheme, host = known["protocol"], known["host"]
        user = known.get("username") or self.ask(f"Username for '{scheme}://{host}': ", secret=False)
        if user is not None:
            # The URL's name is left out of the prompt, since it may be a token.
            shown = host if self._address.user else f"{quote(user)}@{host}"
            password = known.get("password") or self.ask(f"Password for '{scheme}://{shown}': ", secret=True)
            if password is not None:
                yield Credential(user, password, "the name and password that were given")

    def _from_netrc(self) -> Iterator[Credential]:
        path = self._git.env.get("NETRC") or expand_home("~/.netrc", self._git.env)
        if not os.path.isfile(path):
            return
        import netrc

        try:
            hosts = netrc.netrc(path).hosts
        except (netrc.NetrcParseError, OSError, UnicodeError):
            self.problems.append(f"{path} cannot be read")  # the error would quote the file
            return
        entry = hosts.get(self._address.host) or (None if self._redirected else hosts.get("default"))
        if entry and self._address.user in (None, entry[0]):
            yield Credential(entry[0], entry[2] or "", f"the credential from {path}")

    def _consult(self, helper: str, action: str, known: dict[str, str]) -> dict[str, str]:
        if any(set(value) & set("\r\n\0") for value in known.values()):
            # It could add a `host=` line, and so obtain another host's password.
            raise PointError("config", "the URL holds an encoded line break", "correct the URL")
        name, _, arguments = helper.partition(" ")
        if name == "store":
            return self._from_store(arguments, known) if action == "get" else {}
        if helper.startswith("!") or os.path.isabs(helper):
            line = helper.removeprefix("!")
        else:
            line = f"git-credential-{helper}"
        question = "".join(f"{key}={value}\n" for key, value in known.items()) + "\n"
        answer = self._run(["/bin/sh", "-c", f"{line} {action}"], question, "a credential helper") or ""
        fields = (field.removesuffix("\r").partition("=") for field in answer.split("\n"))
        return {key: value for key, _, value in fields}

    def _from_store(self, arguments: str, known: dict[str, str]) -> dict[str, str]:
        """What `git credential-store` would answer. dulwich's reader ignores ports and percent-encoding."""
        files = [
            Path(expand_home("~/.git-credentials", self._git.env)),
            xdg_file("credentials", self._git.env),
        ]
        if arguments.strip():  # Git gives them to a shell, which expands `~` and variables
            script = f"printf '%s\\n' {arguments}"
            words = (self._run(["/bin/sh", "-c", script], "", "credential.helper") or "").splitlines()
            named = (expand_home(word.removeprefix("--file="), self._git.env) for word in words[-1:])
            files = [(self._git.worktree or self._git.git_dir) / name for name in named]
        for file in filter(Path.is_file, files):
            for line in file.read_text("utf-8-sig", "surrogateescape").split():
                with suppress(PointError):  # Git also passes over a line that is no URL
                    entry = urls.parse(line)
                    if (
                        entry.origin == self._address.origin
                        and entry.password is not None
                        and known.get("username") in (None, entry.user)
                        and known.get("path") in (None, unquote(entry.path).strip("/"))
                    ):
                        return {"username": entry.user or "", "password": entry.password}
        return {}

    def _run(self, command: list[str], question: str, role: str) -> str | None:
        import subprocess

        interactive = self._options.interactive
        env = {**self._git.env, "PATH": self._search_path()}
        try:
            done = subprocess.run(
                command,
                input=os.fsencode(question),
                stdout=subprocess.PIPE,
                stderr=None if interactive else subprocess.DEVNULL,
                cwd=self._git.worktree or self._git.git_dir,
                env=env if interactive else env | {"GIT_TERMINAL_PROMPT": "0"},
                timeout=None if interactive else self._options.timeout,
                start_new_session=not interactive,  # with no terminal to open, nothing can prompt
            )
        except subprocess.TimeoutExpired:
            self.problems.append(f"{role} did not answer in time")
        except OSError as error:
            self.problems.append(f"{role} could not be run: {error}")
        else:
            if done.returncode == 0:
                return os.fsdecode(done.stdout)
            # Its other output is not shown: a traced script would print the password there.
            cause = "was not found" if done.returncode == 127 else f"exited with {done.returncode}"
            self.problems.append(f"{role} {cause}")
        return None

    def _search_path(self) -> str:
        import shutil

        path = self._git.env.get("PATH", os.defpath)
        if named := self._git.env.get("GIT_EXEC_PATH"):
            return os.pathsep.join([named, path])
        if program := shutil.which("git", path=path):
            beside = Path(program).resolve().parent
            places = filter(Path.is_dir, (beside / place for place in (*_EXEC_PATHS, _APPLE_EXEC_PATH)))
            return os.pathsep.join([path, *map(str, places)])
        return path
