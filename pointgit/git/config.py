"""Git config, read as Git reads it and never written.

dulwich's stack rejects `yes` and `512m`, ignores a global `includeIf` and `git -c`, and ranks
`config.worktree` too low.

The syntax of a config file.

Every command reads config, and dulwich's parser imports `logging` and `inspect`, which take longer to load
than a whole save takes to run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit.model.errors import PointError

_ITEM = r"""(?sx) \s+ | [#;] [^\n]*
    | \[ (?P<section> [\w.-]+ ) (?: [ \t]+ " (?P<subsection> (?: [^"\\\n] | \\. )* ) " )? \]
    | (?P<name> [a-zA-Z][\w-]* ) [ \t]*
      (?: = (?P<value> (?: " (?: [^"\\\n] | \\. )* " | [^"\\#;\n] | \\. )* ) | (?=\n) )"""
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b", "\\": "\\", '"': '"'}


def parse(content: bytes) -> Iterator[tuple[str, str]]:
    """(key, value) in order, with the key in canonical case. Raises ValueError, naming the line."""
    text = os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n") + "\n"
    item, position, section = re.compile(_ITEM), 0, ""
    while position < len(text):
        found = item.match(text, position)
        value = _unquoted(found["value"]) if found and found["value"] is not None else "true"
        if found is None or value is None:
            raise ValueError(f"line {text.count(chr(10), 0, position) + 1} is not valid")
        if found["section"]:
            subsection = found["subsection"]
            if subsection and "\\" in subsection:
                subsection = re.sub(r"\\(.)", r"\1", subsection)
            section = found["section"].lower() + ("." if subsection is None else f".{subsection}.")
        elif found["name"]:
            yield section + found["name"].lower(), value
        position = found.end()


def _unquoted(raw: str) -> str | None:
    """None if it has an unknown escape. White space counts only within quotes or between other things."""
    if '"' not in raw and "\\" not in raw:
        return raw.strip(" \t")
    value, spaces, quoted = "", "", False
    characters = iter(raw)
    for character in characters:
        if character in " \t" and not quoted:
            spaces += character * bool(value)
            continue
        value, spaces = value + spaces, ""
        if character == '"':
            quoted = not quoted
        elif character != "\\":
            value += character
        elif (escaped := _ESCAPES.get(next(characters))) is None:
            return None
        else:
            value += escaped
    return value


Scope = Literal["system", "global", "local", "worktree", "command"]

_TRUE = {"true", "yes", "on"}
_FALSE = {"false", "no", "off", ""}
_MAX_INCLUDE_DEPTH = 10
_UNITS = {"k": 2**10, "m": 2**20, "g": 2**30}


class Setting(NamedTuple):
    key: str
    """`section.name` or `section.subsection.name`, in lower case except for the subsection."""
    value: str
    scope: Scope


class Config:
    def __init__(self, settings: Iterable[Setting], env: Mapping[str, str]) -> None:
        self.settings = list(settings)
        """Weakest first."""
        self._env = env

    def only(self, *scopes: Scope) -> Config:
        return Config((setting for setting in self.settings if setting.scope in scopes), self._env)

    def values(self, key: str) -> list[str]:
        key = _canonical(key)
        return [setting.value for setting in self.settings if setting.key == key]

    def get(self, key: str) -> str | None:
        values = self.values(key)
        return values[-1] if values else None

    def boolean(self, key: str, default: bool = False) -> bool:
        value = self.get(key)
        return default if value is None else parse_boolean(value, key)

    def integer(self, key: str, default: int) -> int:
        value = self.get(key)
        return default if value is None else _parse_integer(value, key)

    def path(self, key: str) -> str | None:
        value = self.get(key)
        return None if value is None else expand_home(value, self._env)

    def section(self, section: str) -> Iterator[tuple[str | None, str, str]]:
        """(subsection, name, value) for each setting in a section, weakest first."""
        for setting in self.settings:
            if setting.key.startswith(section + "."):
                subsection, dot, name = setting.key[len(section) + 1 :].rpartition(".")
                yield subsection if dot else None, name, setting.value


def load(env: Mapping[str, str], git_dir: Path | None = None, common_dir: Path | None = None) -> Config:
    """Every scope for a repository, or without its directories the scopes that lie outside any."""
    own: list[Setting] = []
    if git_dir and common_dir:
        own += _read(common_dir / "config", "local", env, git_dir, [])
        if Config(own, env).boolean("extensions.worktreeConfig"):
            own += _read(git_dir / "config.worktree", "worktree", env, git_dir, own)
    outer = [
        setting for path, scope in _outer_files(env) for setting in _read(path, scope, env, git_dir, own)
    ]
    return Config([*outer, *own, *_from_environment(env)], env)


def parse_boolean(value: str, name: str) -> bool:
    word = value.lower()
    return word in _TRUE or (word not in _FALSE and _parse_integer(value, name) != 0)


def expand_home(path: str, env: Mapping[str, str]) -> str:
    if path.partition("/")[0] == "~" and "HOME" in env:
        return env["HOME"].rstrip("/") + path[1:]
    return os.path.expanduser(path)


def xdg_file(name: str, env: Mapping[str, str]) -> Path:
    """Git's file of this name in the user's XDG directory: `config`, `ignore`, `attributes`."""
    return Path(env.get("XDG_CONFIG_HOME") or expand_home("~/.config", env), "git", name)


def _parse_integer(value: str, name: str) -> int:
    unit = _UNITS.get(value[-1:].lower())
    try:
        return int(value[:-1]) * unit if unit else int(value)
    except ValueError:
        raise PointError("config", f"bad value for {name}: {value!r}", "correct that setting") from None


def _outer_files(env: Mapping[str, str]) -> Iterator[tuple[Path, Scope]]:
    if not parse_boolean(env.get("GIT_CONFIG_NOSYSTEM", ""), "GIT_CONFIG_NOSYSTEM"):
        yield Path(env.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig")), "system"
    if "GIT_CONFIG_GLOBAL" in env:
        yield Path(env["GIT_CONFIG_GLOBAL"]), "global"
    else:
        yield xdg_file("config", env), "global"
        yield Path(expand_home("~/.gitconfig", env)), "global"


def read_file(path: Path) -> list[tuple[str, str]]:
    """One file's keys and values, without its includes. As for Git, one that cannot be opened has none."""
    try:
        return list(parse(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return []
    except ValueError as error:
        raise PointError("config", f"cannot read {path}: {error}", "correct that file") from None


def _read(
    path: Path, scope: Scope, env: Mapping[str, str], git_dir: Path | None, own: list[Setting], depth: int = 0
) -> list[Setting]:
    """`own` is the repository's settings so far, which a condition may ask about."""
    if depth > _MAX_INCLUDE_DEPTH:
        raise PointError("config", f"{path} is included in a loop", "correct that file")
    settings: list[Setting] = []
    for key, value in read_file(path):
        settings.append(Setting(key, value, scope))
        included = key == "include.path"
        if git_dir and key.startswith("includeif.") and key.endswith(".path"):
            condition = key.removeprefix("includeif.").removesuffix(".path")
            tests = _conditions(path.parent, env, git_dir, own + settings).items()
            included = any(
                condition.startswith(name) and test(condition[len(name) :]) for name, test in tests
            )
        if included:
            settings += _read(path.parent / expand_home(value, env), scope, env, git_dir, own, depth + 1)
    return settings


def _conditions(
    beside: Path, env: Mapping[str, str], git_dir: Path, own: list[Setting]
) -> dict[str, Callable[[str], bool]]:
    """The tests of `includeIf`, for a file in the directory `beside`."""

    def in_directory(pattern: str, fold: Callable[[str], str] = str) -> bool:
        if pattern.startswith("./"):
            pattern = beside.resolve().as_posix() + pattern[1:]
        elif pattern.startswith("~/"):
            pattern = Path(expand_home("~", env)).resolve().as_posix() + pattern[1:]
        elif not os.path.isabs(pattern):
            pattern = "**/" + pattern
        return _matches(fold(pattern), fold(git_dir.as_posix()))

    def on_branch(pattern: str) -> bool:
        _, attached, branch = os.fsdecode((git_dir / "HEAD").read_bytes()).strip().partition("refs/heads/")
        return bool(attached) and _matches(pattern, branch)

    def has_remote(pattern: str) -> bool:
        remotes = Config(own, env).section("remote")
        return any(name == "url" and _matches(pattern, url) for _, name, url in remotes)

    return {
        "gitdir:": in_directory,
        "gitdir/i:": lambda pattern: in_directory(pattern, str.lower),
        "onbranch:": on_branch,
        "hasconfig:remote.*.url:": has_remote,
    }


def _matches(pattern: str, text: str) -> bool:
    """Git's path globbing, where a last slash stands for everything below."""
    from fnmatch import fnmatchcase

    names = text.split("/")
    reached = {0}
    for part in (pattern + "**" if pattern.endswith("/") else pattern).split("/"):
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached


def _from_environment(env: Mapping[str, str]) -> Iterator[Setting]:
    try:
        for number in range(int(env.get("GIT_CONFIG_COUNT") or 0)):
            yield Setting(
                _canonical(env[f"GIT_CONFIG_KEY_{number}"]), env[f"GIT_CONFIG_VALUE_{number}"], "command"
            )
        if quoted := env.get("GIT_CONFIG_PARAMETERS"):
            import shlex

            for word in shlex.split(quoted):
                key, equals, value = word.partition("=")
                # `git -c key` arrives as 'key' or 'key'=, and `git -c key=` as 'key'=''.
                valueless = not equals or (
                    not value and f"'{key}'=''" not in quoted and f"'{key}='" not in quoted
                )
                yield Setting(_canonical(key), "true" if valueless else value, "command")
    except (KeyError, ValueError) as error:
        raise PointError("config", f"bad GIT_CONFIG_* variable: {error}", "correct or unset it") from None


def _canonical(key: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return f"{section.lower()}.{subsection}{dot}{name.lower()}"
