"""Tell what .gitignore, .gitattributes and their kin say about a path. Files are read as needed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pointgit import system
from pointgit.git.config import parse_boolean, xdg_file
from pointgit.git.patterns import Pattern, PatternList, lines_of
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import SKIP_WORKTREE, Index, parent, prefixes

Value = bytes | bool | None
"""An attribute is set (True), unset (False), given a value or unspecified (None)."""
_States = list[tuple[bytes, Value]]


class Rules:
    """Look up the ignore rules, the attributes and the sparse patterns of one worktree."""

    def __init__(self, git: GitRepository, top: Path, index: Index) -> None:
        self._git = git
        self._top = top
        self._index = index
        self._fold = bytes.lower if git.config.boolean("core.ignoreCase") else bytes
        self._ignores: dict[bytes, PatternList[bool]] = {}
        self._ignored_directories = {b"": False}
        self._attributes: dict[bytes, PatternList[_States]] = {}
        self._macros: dict[bytes, _States] = {b"binary": [(b"text", False)]}

    def ignores(self, path: bytes, is_directory: bool) -> bool:
        """Tell whether a pattern excludes a path, or a directory above it."""
        above = parent(path)
        if above not in self._ignored_directories:
            self._ignored_directories[above] = self.ignores(above[:-1], True)
        if self._ignored_directories[above]:
            return True
        return next(self._ignores_in(above).matching(self._fold(path), is_directory), False)

    def is_in_sparse_checkout(self, path: bytes) -> bool:
        """Tell whether a file is wanted, by the nearest of itself and its directories that has a pattern."""
        path = self._fold(path)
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
            for states in rules.matching(self._fold(path), False):
                apply(states)
        return found

    @cached_property
    def _sparse(self) -> PatternList[bool]:
        file = self._git.git_dir / "info" / "sparse-checkout"
        return PatternList(list(_ignore_rules(self._fold(_read(file)) if file.exists() else b"*", b"")))

    @cached_property
    def _info_attributes(self) -> PatternList[_States]:
        return PatternList(list(self._attribute_rules(self._info("attributes"), b"")))

    def _ignores_in(self, prefix: bytes) -> PatternList[bool]:
        if prefix not in self._ignores:
            contents = [self._in_worktree(prefix + b".gitignore", staged_if=SKIP_WORKTREE)]
            if not prefix:
                contents[:0] = self._personal("core.excludesFile", "ignore"), self._info("exclude")
            own = [rule for text in contents for rule in _ignore_rules(self._fold(text), self._fold(prefix))]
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
                yield Pattern(self._fold(text), prefix), states
            elif not prefix:
                self._macros[text.removeprefix(b"[attr]")] = states

    def _in_worktree(self, path: bytes, staged_if: int = 0) -> bytes:
        """Read a file of rules, through no symbolic link, or from the index if it is not checked out."""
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
        return b"" if off else b"\n".join(map(_read, system.git_system_files("gitattributes", self._git.env)))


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
