"""Find the credential for an HTTP remote, as git-credential(1) describes. dulwich looks only in the URL."""

from __future__ import annotations

import getpass
import netrc
import os
import re
import shlex
import subprocess
import time
from base64 import b64encode
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from string import Template
from typing import NamedTuple
from urllib.parse import unquote

from pointgit import system
from pointgit.git.config import expand_home, parse_boolean, xdg_file
from pointgit.git.repository import GitRepository
from pointgit.git.transport import remotes
from pointgit.git.transport.connection import Options, located, quote
from pointgit.git.transport.remotes import Address
from pointgit.model.errors import PointError

ADVICE = "set POINT_TOKEN to a token with access, or give Git's credential helper one"

# Most forges ignore the name that goes with a token, or ask for the first. Bitbucket asks for the second.
_TOKEN_USER, _BITBUCKET_USER = "x-access-token", "x-token-auth"
_CAPABILITIES = ("authtype", "state")
# What helpers are told of a credential, in Git's order. They may set any but the three of the address.
_ADDRESS = ("protocol", "host", "path")
_FIELDS = (
    *("authtype", "credential", "ephemeral"),
    *_ADDRESS,
    *("username", "password", "oauth_refresh_token", "password_expiry_utc"),
)
# A helper may answer in stages, each after a new challenge from the server.
_STAGES = 4


class Credential(NamedTuple):
    """Hold the value of an `Authorization` header."""

    header: str
    secret: str
    name: str
    """For messages, where it came from."""
    remedy: str = ADVICE
    """What to do if it is refused."""

    def __repr__(self) -> str:
        return f"Credential({self.name})"


class Credentials:
    """Try the sources of credentials for one address in turn.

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
        for name, value, closeness in remotes.matching(git.config, "credential", address):
            if name != "helper":
                self._settings[name] = value
            elif not value:
                self._helpers.clear()
            elif closeness or not redirected or _is_store(value):
                self._helpers.append(value)
        self._known: dict[str, str] = {}
        """The fields of the credential, as helpers are told of them."""
        self._lists: dict[str, list[str]] = {"capability[]": [], "wwwauth[]": [], "state[]": []}
        """The helpers' capabilities, the server's challenges, and what the helpers want to hear again."""
        self._awaits_verdict = False
        self._candidates = self._from_every_source()

    def next(self, challenges: list[str]) -> Credential | None:
        """Return a credential for a server that wants one, or has refused the last."""
        self._lists["wwwauth[]"] = challenges
        return next(self._candidates, None)

    def report(self, accepted: bool) -> None:
        """Tell the helpers what became of a credential of theirs, so that a refreshed token is kept."""
        if self._awaits_verdict:
            self._awaits_verdict = False
            if accepted:
                self._lists["wwwauth[]"] = []
            for helper in self._helpers:
                self._consult(helper, "store" if accepted else "erase")

    def ask(self, prompt: str, secret: bool) -> str | None:
        """Put a question to the askpass program, or else to the terminal."""
        env = self._git.env
        if self._settings.get("interactive", "").lower() in ("false", "no", "off", "0", "never"):
            return None
        if program := env.get("GIT_ASKPASS", self._git.config.path("core.askPass") or env.get("SSH_ASKPASS")):
            answer, succeeded = self._run([program, prompt], "", "the askpass program")
            if succeeded:
                return answer.partition("\n")[0].removesuffix("\r")
        allowed = parse_boolean(env.get("GIT_TERMINAL_PROMPT", "1"), "GIT_TERMINAL_PROMPT")
        if allowed and self._options.interactive:
            with suppress(OSError, EOFError):  # there is no terminal after all, or the user gave up
                return getpass.getpass(prompt) if secret else system.ask_terminal(prompt)
        return None

    def _from_every_source(self) -> Iterator[Credential]:
        address = self._address
        user = address.user or self._settings.get("username")
        if (token := self._options.token) and not self._redirected:
            remedy = (
                "check that it is current and has access; while POINT_TOKEN is set, nothing else is tried"
            )
            usual = _BITBUCKET_USER if address.host == "bitbucket.org" else _TOKEN_USER
            for name in dict.fromkeys([user or usual, _BITBUCKET_USER]):
                yield basic(name, token, "the token", remedy)
            return  # to go on as someone else would surprise whoever gave a token
        if address.password is not None:
            remedy = "correct the password in the URL, or take it out and set POINT_TOKEN"
            yield basic(address.user or "", address.password, "the credential from the URL", remedy)
            return
        yield from self._from_netrc()
        self._known = {"protocol": address.scheme, "host": address.authority}
        if parse_boolean(self._settings.get("usehttppath", ""), "credential.useHttpPath"):
            self._known["path"] = unquote(address.path).strip("/")
        if user:
            self._known["username"] = user
        if (yield from self._from_helpers()):
            return
        if address.user:
            yield basic(address.user, "", "the user name in the URL")  # the name may be a token
        if not self._redirected:
            yield from self._from_user()

    def _from_netrc(self) -> Iterator[Credential]:
        env = self._git.env
        usual = [expand_home(name, env) for name in ("~/.netrc", "~/_netrc")]  # the second is Windows' name
        if not (path := next(filter(os.path.isfile, [env["NETRC"]] if env.get("NETRC") else usual), None)):
            return
        try:
            hosts = netrc.netrc(path).hosts
        except (netrc.NetrcParseError, OSError, UnicodeError):
            self.problems.append(f"{path} cannot be read")  # the error would quote the file
            return
        entry = hosts.get(self._address.host) or (None if self._redirected else hosts.get("default"))
        if entry and self._address.user in (None, entry[0]):
            yield basic(entry[0], entry[2] or "", f"the credential from {path}")

    def _from_helpers(self) -> Generator[Credential, None, bool]:
        """Yield what the helpers give, stage by stage. Return whether that ends the search."""
        for _ in range(_STAGES):
            answer = self._ask_helpers()
            if not (credential := self._if_complete()):
                return _is_set(answer, "quit")
            self._awaits_verdict = True
            yield credential
            if not _is_set(answer, "continue"):
                break
            self._awaits_verdict = False
            self._forget("password", "credential")
        self.report(accepted=False)
        return True

    def _ask_helpers(self) -> dict[str, str]:
        """Ask each helper until a credential is complete, and return the last answer."""
        known, answer = self._known, {}
        states: list[str] = []
        for helper in self._helpers:
            fields = self._consult(helper, "get")
            answer = dict(fields)
            states += [value for key, value in fields if key == "state[]"]
            self._lists["capability[]"] += [value for key, value in fields if key == "capability[]"]
            known.update((key, value) for key, value in fields if key in _FIELDS and key not in _ADDRESS)
            expiry = known.get("password_expiry_utc", "")
            if expiry.isdecimal() and 0 < float(expiry) < time.time():
                # The refresh token stays, for a later helper to get a new password with.
                self._forget("password", "credential", "password_expiry_utc")
            if self._if_complete() or _is_set(answer, "quit"):
                break
        self._lists["state[]"] = states
        return answer

    def _if_complete(self) -> Credential | None:
        """Return the credential that the helpers have given so far, unless a part is missing."""
        known, name = self._known, "the credential from a helper"
        if known.keys() >= {"authtype", "credential"}:
            return Credential(f"{known['authtype']} {known['credential']}", known["credential"], name)
        if known.keys() >= {"username", "password"}:
            return basic(known["username"], known["password"], name)
        return None

    def _forget(self, *keys: str) -> None:
        for key in keys:
            self._known.pop(key, None)

    def _from_user(self) -> Iterator[Credential]:
        known = self._known
        scheme, host = known["protocol"], known["host"]
        user = known.get("username") or self.ask(f"Username for '{scheme}://{host}': ", secret=False)
        if user is not None:
            # The URL's name is left out of the prompt, since it may be a token.
            shown = host if self._address.user else f"{quote(user)}@{host}"
            password = known.get("password") or self.ask(f"Password for '{scheme}://{shown}': ", secret=True)
            if password is not None:
                yield basic(user, password, "the name and password that were given")

    def _consult(self, helper: str, action: str) -> list[tuple[str, str]]:
        """Run a helper, and return the fields of its answer."""
        lists, known = self._lists, self._known
        capabilities = [each for each in _CAPABILITIES if action == "get" or each in lists["capability[]"]]
        question = [
            *(("capability[]", each) for each in capabilities),
            *((key, known[key]) for key in _FIELDS if key in known),
            *((key, value) for key in ("wwwauth[]", "state[]") for value in lists[key]),
        ]
        if any(set(value) & set("\r\n\0") for _, value in question):
            # It could add a `host=` line, and so obtain another host's password.
            raise PointError("config", "the URL or its credential holds a line break", "correct it")
        if _is_store(helper):
            return self._from_store(helper) if action == "get" else []
        is_command = helper.startswith("!") or os.path.isabs(helper)
        line = helper.removeprefix("!") if is_command else f"git-credential-{helper}"
        text = "".join(f"{key}={value}\n" for key, value in question)
        answer, _ = self._run(
            system.through_shell(f"{line} {action}", (), self._git.env), text, "a credential helper"
        )
        fields: list[tuple[str, str]] = []
        for field in takewhile(bool, re.split(r"\r?\n", answer)):
            key, _, value = field.partition("=")
            fields += _login(remotes.parse(value)) if key == "url" else [(key, value)]
        return fields

    def _from_store(self, helper: str) -> list[tuple[str, str]]:
        """Answer as `git credential-store` would. dulwich's reader ignores ports and percent-encoding."""
        env, known = self._git.env, self._known
        files = [Path(expand_home("~/.git-credentials", env)), xdg_file("credentials", env)]
        try:
            arguments = shlex.split(helper)[1:]
        except ValueError:
            raise PointError(
                "config", "credential.helper has an open quote", "correct that setting"
            ) from None
        if arguments:  # Git gives them to a shell, which expands `~` and variables
            named = Template(arguments[-1].removeprefix("--file=")).safe_substitute(env)
            files = [(self._git.worktree or self._git.git_dir) / expand_home(named, env)]
        for file in filter(Path.is_file, files):
            for line in file.read_text("utf-8-sig", "surrogateescape").split():
                with suppress(PointError):  # Git also passes over a line that is no URL
                    # It percent-encodes the host too, and the colon before a port.
                    entry = remotes.parse(re.sub(r"(?<=@)[^@/]*(?=/|$)", lambda host: unquote(host[0]), line))
                    if (
                        entry.origin == self._address.origin
                        and entry.password is not None
                        and known.get("username") in (None, entry.user)
                        and known.get("path") in (None, unquote(entry.path).strip("/"))
                    ):
                        return _login(entry)
        return []

    def _run(self, command: list[str], question: str, role: str) -> tuple[str, bool]:
        """Return what a program printed, and whether it succeeded."""
        interactive = self._options.interactive
        env = dict(self._git.env)
        places = [env.get("PATH", os.defpath), *map(str, system.git_exec_paths(env))]
        env["PATH"] = os.pathsep.join(places[::-1] if env.get("GIT_EXEC_PATH") else places)
        try:
            done = subprocess.run(
                located(command, env),
                input=os.fsencode(question),
                stdout=subprocess.PIPE,
                stderr=None if interactive else subprocess.DEVNULL,
                cwd=self._git.worktree or self._git.git_dir,
                env=env if interactive else env | {"GIT_TERMINAL_PROMPT": "0"},
                timeout=None if interactive else self._options.timeout,
                **({} if interactive else system.DETACHED),  # with no terminal to open, nothing can prompt
            )
        except subprocess.TimeoutExpired:
            self.problems.append(f"{role} did not answer in time")
        except OSError as error:
            self.problems.append(f"{role} could not be run: {error}")
        else:
            if done.returncode:
                # Its other output is not shown: a traced script would print the password there.
                cause = "was not found" if done.returncode == 127 else f"exited with {done.returncode}"
                self.problems.append(f"{role} {cause}")
            return os.fsdecode(done.stdout), not done.returncode
        return "", False


def basic(user: str, password: str, name: str, remedy: str = ADVICE) -> Credential:
    """Make a credential for HTTP's Basic scheme."""
    encoded = b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
    return Credential(f"Basic {encoded}", password, name, remedy)


def _login(address: Address) -> list[tuple[str, str]]:
    fields = {"username": address.user, "password": address.password}
    return [(key, value) for key, value in fields.items() if value is not None]


def _is_store(helper: str) -> bool:
    return helper.partition(" ")[0] == "store"


def _is_set(answer: dict[str, str], key: str) -> bool:
    return parse_boolean(answer.get(key, ""), f"a credential helper's {key}")
