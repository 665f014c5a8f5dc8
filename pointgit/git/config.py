"""Read Git's settings as Git reads them, the user's identity included. Nothing here writes them.

dulwich rejects `yes` and `512m`, ignores a global `includeIf` and `git -c`, and misranks `config.worktree`.
"""

import os
import re
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit import system
from pointgit.git.objects.reading import Signature, parse_signature
from pointgit.git.patterns import matches_whole
from pointgit.model.errors import PointError

_ITEM = r"""(?sx) \s+ | [#;] [^\n]*
    | \[ (?P<section> [\w.-]+ ) (?: [ \t]+ " (?P<subsection> (?: [^"\\\n] | \\. )* ) " )? \]
    | (?P<name> [a-zA-Z][\w-]* ) [ \t]*
      (?: = (?P<value> (?: " (?: [^"\\\n] | \\. )* " | [^"\\#;\n] | \\. )* ) | (?=\n) )"""
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b", "\\": "\\", '"': '"'}

Scope = Literal["system", "global", "local", "worktree", "command"]

_TRUE = {"true", "yes", "on"}
_FALSE = {"false", "no", "off", ""}
_OPTIONAL = ":(optional)"
_MAX_INCLUDE_DEPTH = 10
_UNITS = {"k": 2**10, "m": 2**20, "g": 2**30}
Role = Literal["author", "committer"]
_TRIMMED = "".join(map(chr, range(33))) + ",:;<>\"\\'"
_DELIMITERS = str.maketrans("", "", "<>\n\0")


class Setting(NamedTuple):
    key: str
    """`section.name` or `section.subsection.name`, in lower case except for the subsection."""
    value: str
    scope: Scope


class Place(NamedTuple):
    """Describe the repository whose config is read, as far as `includeIf` can ask about it."""

    git_dirs: list[Path]
    """The Git directory's real path, and any path through a symbolic link by which the user reached it."""
    common_dir: Path
    worktree: Path | None
    branch: Callable[[], str | None]


class Config:
    def __init__(self, settings: Iterable[Setting], env: Mapping[str, str]) -> None:
        self.settings = list(settings)
        """Weakest first."""
        self._env = env

    def only(self, *scopes: Scope) -> "Config":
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
        return None if value is None else expand_path(value, self._env)

    def section(self, section: str) -> Iterator[tuple[str | None, str, str]]:
        """Yield the subsection, name and value of each setting in a section, weakest first."""
        for setting in self.settings:
            if setting.key.startswith(section + "."):
                subsection, dot, name = setting.key[len(section) + 1 :].rpartition(".")
                yield subsection if dot else None, name, setting.value


def load(env: Mapping[str, str], place: Place | None = None) -> Config:
    """Read every scope for a repository, or without one the scopes that lie outside any."""
    reader = _Reader(env, place, urls=None)
    config = reader.read_all()
    if reader.asked_for_urls:  # a remote may be set in any file, also a later one
        urls = [url for _, name, url in config.section("remote") if name == "url"]
        return _Reader(env, place, urls).read_all()
    return config


def _own_files(git_dir: Path, common_dir: Path) -> list[tuple[Path, Scope]]:
    """Return a repository's own config files, weakest first."""
    shared = common_dir / "config"
    if parse_boolean(
        dict(read_file(shared)).get("extensions.worktreeconfig", ""), "extensions.worktreeConfig"
    ):
        return [(shared, "local"), (git_dir / "config.worktree", "worktree")]
    return [(shared, "local")]


def load_layout(git_dir: Path, common_dir: Path) -> Config:
    """Read a repository's own files without their includes, as Git does for its format and its worktree."""
    files = _own_files(git_dir, common_dir)
    return Config((Setting(*item, scope) for path, scope in files for item in read_file(path)), {})


def parse_boolean(value: str, name: str) -> bool:
    word = value.lower()
    return word in _TRUE or (word not in _FALSE and _parse_integer(value, name) != 0)


def expand_home(path: str, env: Mapping[str, str]) -> str:
    if path.partition("/")[0] == "~" and "HOME" in env:
        return env["HOME"].rstrip("/") + path[1:]
    return os.path.expanduser(path)


def expand_path(value: str, env: Mapping[str, str]) -> str | None:
    """Expand a setting that names a file. Return None for an `:(optional)` one that is not there."""
    path = expand_home(value.removeprefix(_OPTIONAL), env)
    if path.startswith("%(prefix)/"):
        path = str(system.git_prefix(env) / path.removeprefix("%(prefix)/"))
    return None if value.startswith(_OPTIONAL) and not os.path.exists(path) else path


def xdg_file(name: str, env: Mapping[str, str]) -> Path:
    """Return Git's file of this name in the user's XDG directory: `config`, `ignore`, `attributes`."""
    return Path(env.get("XDG_CONFIG_HOME") or expand_home("~/.config", env), "git", name)


def _parse_integer(value: str, name: str) -> int:
    unit = _UNITS.get(value[-1:].lower())
    try:
        return int(value[:-1]) * unit if unit else int(value)
    except ValueError:
        raise PointError("config", f"bad value for {name}: {value!r}", "correct that setting") from None


def _outer_files(env: Mapping[str, str]) -> Iterator[tuple[Path, Scope]]:
    if not parse_boolean(env.get("GIT_CONFIG_NOSYSTEM", ""), "GIT_CONFIG_NOSYSTEM"):
        named = env.get("GIT_CONFIG_SYSTEM")
        for path in system.git_system_files("gitconfig", env) if named is None else [Path(named)]:
            yield path, "system"
    if "GIT_CONFIG_GLOBAL" in env:
        yield Path(env["GIT_CONFIG_GLOBAL"]), "global"
    else:
        yield xdg_file("config", env), "global"
        yield Path(expand_home("~/.gitconfig", env)), "global"


def read_file(path: Path) -> list[tuple[str, str]]:
    """Read one file's keys and values, without its includes. One that cannot be opened has none."""
    try:
        return list(_parse(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return []
    except ValueError as error:
        raise PointError("config", f"cannot read {path}: {error}", "correct that file") from None


class _Reader:
    """Read config files with what they include."""

    def __init__(self, env: Mapping[str, str], place: Place | None, urls: list[str] | None) -> None:
        self._env, self._place, self._urls = env, place, urls
        self.asked_for_urls = False

    def read_all(self) -> Config:
        place, settings = self._place, list[Setting]()
        own = _own_files(place.git_dirs[0], place.common_dir) if place else []
        for path, scope in [*_outer_files(self._env), *own]:
            settings += self._with_includes(read_file(path), path.parent, scope)
        given = list(_from_environment(self._env))
        return Config([*settings, *self._with_includes(given, Path(), "command")], self._env)

    def _with_includes(
        self, items: list[tuple[str, str]], beside: Path, scope: Scope, depth: int = 0
    ) -> Iterator[Setting]:
        for key, value in items:
            yield Setting(key, value, scope)
            if self._includes(key, beside) and (
                named := expand_path(value.removeprefix(_OPTIONAL), self._env)
            ):
                path = beside / named
                if depth >= _MAX_INCLUDE_DEPTH:
                    raise PointError("config", f"{path} is included in a loop", "correct that file")
                yield from self._with_includes(read_file(path), path.parent, scope, depth + 1)

    def _includes(self, key: str, beside: Path) -> bool:
        if not (key.startswith("includeif.") and key.endswith(".path")):
            return key == "include.path"
        kind, _, pattern = key.removeprefix("includeif.").removesuffix(".path").partition(":")
        if kind == "hasconfig" and pattern.startswith("remote.*.url:"):
            self.asked_for_urls = True
            return any(_matches(pattern.partition(":")[2], url) for url in self._urls or ())
        if self._place is None:
            return False
        if kind == "onbranch":
            return bool((branch := self._place.branch()) and _matches(pattern, branch))
        places = {"gitdir": self._place.git_dirs, "worktree": list(filter(None, [self._place.worktree]))}
        fold = str.lower if kind.endswith("/i") else str
        pattern = fold(self._rooted(pattern, beside))
        return any(
            _matches(pattern, fold(path.as_posix())) for path in places.get(kind.removesuffix("/i"), ())
        )

    def _rooted(self, pattern: str, beside: Path) -> str:
        """Complete a pattern for a directory. What replaces `.` or `~` is matched literally."""
        start, slash, rest = pattern.partition("/")
        if slash and (start == "." or start.startswith("~")):
            root = (beside if start == "." else Path(expand_home(start, self._env))).resolve()
            return re.sub(r"[][*?\\]", r"\\\g<0>", root.as_posix().rstrip("/")) + slash + rest
        return pattern if os.path.isabs(pattern) else "**/" + pattern


def _matches(pattern: str, text: str) -> bool:
    return matches_whole(os.fsencode(pattern), os.fsencode(text))


def _from_environment(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    try:
        for number in range(int(env.get("GIT_CONFIG_COUNT") or 0)):
            yield _canonical(env[f"GIT_CONFIG_KEY_{number}"]), env[f"GIT_CONFIG_VALUE_{number}"]
        if quoted := env.get("GIT_CONFIG_PARAMETERS"):
            for word in shlex.split(quoted):
                key, equals, value = word.partition("=")
                # `git -c key` arrives as 'key' or 'key'=, and `git -c key=` as 'key'=''.
                valueless = not equals or (
                    not value and f"'{key}'=''" not in quoted and f"'{key}='" not in quoted
                )
                yield _canonical(key), "true" if valueless else value
    except (KeyError, ValueError) as error:
        raise PointError("config", f"bad GIT_CONFIG_* variable: {error}", "correct or unset it") from None


def _canonical(key: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    return f"{section.lower()}.{subsection}{dot}{name.lower()}"


def _parse(content: bytes) -> Iterator[tuple[str, str]]:
    """Yield each key, in canonical case, with its value. Raise ValueError, naming the line."""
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
    """Resolve a value's quotes and escapes. Return None for an unknown escape."""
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


def identity(role: Role, config: Config, env: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Return the name and address that Git would use, or None where it would guess.

    dulwich ignores `author.name`, and its fallback gives away the login and the host name.
    """

    def setting(field: str) -> str | None:
        return (
            env.get(f"GIT_{role}_{field}".upper())
            or config.get(f"{role}.{field}")
            or config.get(f"user.{field}")
        )

    return _tidy_person(setting("name")), _tidy_person(setting("email") or env.get("EMAIL"))


def parse_person(person: str) -> tuple[str, str]:
    """Split `Name <address>` into the name and the address."""
    name, email = map(_tidy_person, person.partition("<")[::2])
    if not (name and email and person.rstrip().endswith(">")):
        raise PointError("usage", f"not an author: {person!r}", "write it as Name <address>")
    return name, email


def signed(person: str, seconds: int | None = None) -> Signature:
    """Add a time to a person, in the local time zone and by default now."""
    seconds = int(time.time()) if seconds is None else seconds
    return Signature(person, seconds, time.localtime(seconds).tm_gmtoff)


def signatures(config: Config, env: Mapping[str, str], author: str | None) -> tuple[Signature, Signature]:
    """Return the author and the committer. A given `author` is also the committer where none is set."""
    given = None if author is None else parse_person(author)
    now = int(time.time())

    def signature(role: Role) -> Signature:
        name, email = identity(role, config, env)
        if given and (role == "author" or not (name and email)):
            name, email = given
        if not (name and email):
            raise PointError(
                "commit",
                f"the commit needs the {role}'s name and email address",
                "git config --global user.name NAME && git config --global user.email ADDRESS\n"
                "with no git, add `name = NAME` and `email = ADDRESS` under [user] in ~/.gitconfig",
            )
        person, variable = f"{name} <{email}>", f"GIT_{role.upper()}_DATE"
        stated = env.get(variable)
        return _dated(person, variable, stated.strip()) if stated else signed(person, now)

    return signature("author"), signature("committer")


def _dated(person: str, variable: str, text: str) -> Signature:
    """Parse a date in the forms that Git documents: its own, ISO 8601 and RFC 2822."""
    if raw := re.fullmatch(r"(?:@|(?=\d{9}))(\d+)( [+-]\d{4})?", text, re.ASCII):
        seconds = int(raw[1])
        return parse_signature(f"{person} {seconds}{raw[2]}") if raw[2] else signed(person, seconds)
    from datetime import datetime
    from email.utils import parsedate_to_datetime

    try:
        if iso := re.fullmatch(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-][\d:]+)?", text):
            moment = datetime.strptime("".join(iso.groups("")), "%Y-%m-%d%H:%M:%S" + "%z" * bool(iso[3]))
        else:
            moment = parsedate_to_datetime(text.replace("-0000", "+0000"))
        if moment.timestamp() < 0:
            raise ValueError("before 1970")
    except ValueError:
        raise PointError(
            "commit", f"cannot read {variable}: {text!r}", "write it as: 2027-01-02T09:06:05+01:00"
        ) from None
    seconds, zone = int(moment.timestamp()), moment.utcoffset()
    if zone is None:
        return signed(person, seconds)
    return Signature(person, seconds, int(zone.total_seconds()))


def _tidy_person(text: str | None) -> str | None:
    return (text or "").strip(_TRIMMED).translate(_DELIMITERS) or None
