"""What .gitignore, .gitattributes and their kin say about a path. Each file is read when first needed.

The patterns of .gitignore and .gitattributes.

dulwich compiles every line of a file to a regular expression at once, which takes longer than the
rest of a status. Here a pattern is compiled only when a path holds its literal parts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from pointgit.git.config import parse_boolean, xdg_file
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import SKIP_WORKTREE, Index, parent, prefixes

T = TypeVar("T")

_SPECIAL_TO_STAR = bytes.maketrans(b"?[]\\", b"****")
_TOKEN = rb"(?s)\*+|\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|."
_MEMBER = rb"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?"
_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_NOTHING = rb"(?!)"


class Pattern:
    """A pattern from a file in the directory `base`, which is empty or ends in a slash."""

    def __init__(self, text: bytes, base: bytes) -> None:
        self._directories_only = text.endswith(b"/")
        text = text.removesuffix(b"/")
        self._anchored = b"/" in text
        self._base = base
        self._text = text = text.removeprefix(b"/")
        literals = _literals(text)
        self._start, self.end = literals[0], literals[-1].lstrip(b"/")
        unbracketed = text.partition(b"[")[0] + b"*" + text.rpartition(b"]")[2]
        self.needle = max(_literals(unbracketed), key=len).strip(b"/")
        """Every matching path holds this."""

    def matches(self, path: bytes, name: bytes, is_directory: bool) -> bool:
        """`path` lies below the base, and `name` is its last part."""
        subject = path[len(self._base) :] if self._anchored else name
        if not (subject.endswith(self.end) and subject.startswith(self._start)):
            return False
        if self._directories_only and not is_directory:
            return False
        if self._start == self._text:
            return subject == self._text
        if self._text == self._start + b"*" + self.end and not self._anchored:
            return len(subject) >= len(self._text) - 1
        names = subject.split(b"/")
        reached = {0}
        for part in self._parts:
            if part is None:
                reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and part.fullmatch(names[at])}
        return len(names) in reached

    @cached_property
    def _parts(self) -> list[re.Pattern[bytes] | None]:
        """What stands between the slashes. None is `**`, any number of directories."""
        parts: list[list[bytes]] = [[]]
        for token in re.findall(_TOKEN, self._text):
            if token in (b"/", b"\\/"):
                parts.append([])
            else:
                parts[-1].append(token)
        if _is_any_depth(parts[-1]):
            parts.append([b"*"])  # `a/**` is all that lies in `a`, but not `a` itself
        return [None if _is_any_depth(part) else _compile(part) for part in parts]


class PatternList(Generic[T]):
    """Patterns, each with what it says, and the weaker ones of the directories above."""

    def __init__(self, rules: list[tuple[Pattern, T]], above: PatternList[T] | None = None) -> None:
        self._rules: list[tuple[Pattern, T]] = rules[::-1] + (above._rules if above else [])
        self._by_last_byte: dict[bytes, list[tuple[Pattern, T]]] = {}

    def matching(self, path: bytes, is_directory: bool) -> Iterator[T]:
        """Strongest first."""
        last, name = path[-1:], path.rpartition(b"/")[2]
        if last not in self._by_last_byte:
            self._by_last_byte[last] = [rule for rule in self._rules if rule[0].end[-1:] in last]
        for pattern, says in self._by_last_byte[last]:
            if pattern.needle in path and pattern.matches(path, name, is_directory):
                yield says


def lines_of(content: bytes) -> list[bytes]:
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").removesuffix(b"\r").split(b"\n")


def _literals(text: bytes) -> list[bytes]:
    return text.translate(_SPECIAL_TO_STAR).split(b"*")


def _is_any_depth(tokens: list[bytes]) -> bool:
    return len(tokens) == 1 and tokens[0].startswith(b"**")


def _compile(tokens: list[bytes]) -> re.Pattern[bytes]:
    pieces = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            pieces.append(b"")
        else:
            pieces[-1] += _one_byte(token)
    # Each piece between two stars takes its first match for good, or `*a*a*a*b` would backtrack for hours.
    middle = [rb"(?=(.*?%s))(?:\%d)" % (piece, group) for group, piece in enumerate(pieces[1:-1], 1)]
    last = [b".*" + pieces[-1]] if len(pieces) > 1 else []
    return re.compile(b"".join([pieces[0], *middle, *last]), re.DOTALL)


def _one_byte(token: bytes) -> bytes:
    if token == b"?":
        return b"."
    if token in (b"[", b"\\", b"[]", b"[!]", b"[^]"):  # left open
        return _NOTHING
    if not token.startswith(b"["):
        return re.escape(token[-1:])
    negated = token[1:2] in b"!^"
    members = b""
    for named, low, high in re.findall(_MEMBER, token[1 + negated : -1]):
        if named and named not in _CLASSES:
            return _NOTHING
        members += _CLASSES[named] if named else rb"\x%02x-\x%02x" % (low[0], max(low, high)[0])
    return b"[%s%s]" % (b"^" * negated, members)


Value = bytes | bool | None
"""An attribute is set (True), unset (False), given a value or unspecified (None)."""
_States = list[tuple[bytes, Value]]


class Rules:
    def __init__(self, git: GitRepository, top: Path, index: Index) -> None:
        self._git = git
        self._top = top
        self._index = index
        self.fold: Callable[[bytes], bytes] = (
            bytes.lower if git.config.boolean("core.ignoreCase") else _unchanged
        )
        self._ignores: dict[bytes, PatternList[bool]] = {}
        self._attributes: dict[bytes, PatternList[_States]] = {}
        self._macros: dict[bytes, _States] = {b"binary": [(b"text", False)]}

    def ignores(self, path: bytes, is_directory: bool) -> bool:
        """Whether a pattern excludes this very path. The directories above it do not count."""
        return next(self._ignores_in(parent(path)).matching(self.fold(path), is_directory), False)

    def is_in_sparse_checkout(self, path: bytes) -> bool:
        """The nearest of a file and its directories that a pattern matches decides."""
        path = self.fold(path)
        levels = [*((prefix[:-1], True) for prefix in prefixes(path) if prefix), (path, False)]
        return next((says for level in levels[::-1] for says in self._sparse.matching(*level)), False)

    def attributes(self, path: bytes) -> dict[bytes, Value]:
        found: dict[bytes, Value] = {}

        def apply(states: _States) -> None:
            for attribute, value in reversed(states):
                if attribute not in found:
                    found[attribute] = value
                    if value is True:
                        apply(self._macros.get(attribute, []))

        inherited = self._attributes_in(parent(path))  # read first, since a later macro beats an earlier one
        for rules in (self._info_attributes, inherited):
            for states in rules.matching(self.fold(path), False):
                apply(states)
        return found

    @cached_property
    def _sparse(self) -> PatternList[bool]:
        file = self._git.git_dir / "info" / "sparse-checkout"
        return PatternList(list(_ignore_rules(self.fold(_read(file)) if file.exists() else b"*", b"")))

    @cached_property
    def _info_attributes(self) -> PatternList[_States]:
        return PatternList(list(self._attribute_rules(self._info("attributes"), b"")))

    def _ignores_in(self, prefix: bytes) -> PatternList[bool]:
        if prefix not in self._ignores:
            contents = [self._in_worktree(prefix + b".gitignore", staged_if=SKIP_WORKTREE)]
            if not prefix:
                contents[:0] = self._personal("core.excludesFile", "ignore"), self._info("exclude")
            own = [rule for text in contents for rule in _ignore_rules(self.fold(text), self.fold(prefix))]
            above = self._ignores_in(parent(prefix)) if prefix else None
            self._ignores[prefix] = above if above and not own else PatternList(own, above)
        return self._ignores[prefix]

    def _attributes_in(self, prefix: bytes) -> PatternList[_States]:
        if prefix not in self._attributes:
            contents = [self._in_worktree(prefix + b".gitattributes")]
            if not prefix:
                contents[:0] = self._system_attributes(), self._personal("core.attributesFile", "attributes")
            own = [rule for text in contents for rule in self._attribute_rules(text, prefix)]
            above = self._attributes_in(parent(prefix)) if prefix else None
            self._attributes[prefix] = above if above and not own else PatternList(own, above)
        return self._attributes[prefix]

    def _attribute_rules(self, content: bytes, prefix: bytes) -> Iterator[tuple[Pattern, _States]]:
        for line in map(bytes.strip, lines_of(content)):
            if not line or line.startswith((b"#", b"!")):
                continue
            if line.startswith(b'"') and (quoted := re.match(rb'"((?:[^"\\]|\\[0-7abfnrtv"\\])*)"', line)):
                text, words = (
                    quoted[1].decode("unicode_escape").encode("latin-1"),
                    line[quoted.end() :].split(),
                )
            else:
                text, *words = line.split()
            states = list(map(_state, words))
            if not text.startswith(b"[attr]"):
                yield Pattern(self.fold(text), prefix), states
            elif not prefix:
                self._macros[text.removeprefix(b"[attr]")] = states

    def _in_worktree(self, path: bytes, staged_if: int = 0) -> bytes:
        """Git follows no symbolic link here, and turns to the index for a file that is not checked out."""
        file = os.path.join(self._top, os.fsdecode(path))
        if os.path.lexists(file):
            return b"" if os.path.islink(file) else _read(Path(file))
        entry = self._index.find(path)
        return self._git.objects.blob(entry.id) if entry and entry.flags & staged_if == staged_if else b""

    def _personal(self, key: str, default: str) -> bytes:
        named = self._git.config.path(key)
        return _read(xdg_file(default, self._git.env) if named is None else self._top / named)

    def _info(self, name: str) -> bytes:
        return _read(self._git.common_dir / "info" / name)

    def _system_attributes(self) -> bytes:
        off = parse_boolean(self._git.env.get("GIT_ATTR_NOSYSTEM", ""), "GIT_ATTR_NOSYSTEM")
        return b"" if off else _read(Path("/etc/gitattributes"))


def _unchanged(text: bytes) -> bytes:
    return text


def _ignore_rules(content: bytes, prefix: bytes) -> Iterator[tuple[Pattern, bool]]:
    for line in lines_of(content):
        text = line.rstrip(b" ")
        if text != line and (len(text) - len(text.rstrip(b"\\"))) % 2:
            text += b" "
        if text and not text.startswith(b"#"):
            yield Pattern(text.removeprefix(b"!"), prefix), not text.startswith(b"!")


def _state(word: bytes) -> tuple[bytes, Value]:
    name, equals, value = word.partition(b"=")
    if name.startswith((b"-", b"!")):
        return name[1:], False if name.startswith(b"-") else None
    return name, value if equals else True


def _read(file: Path) -> bytes:
    # As for Git, a file that cannot be opened holds no rules.
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return file.read_bytes()
    return b""
