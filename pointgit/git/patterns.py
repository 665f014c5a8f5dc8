"""Match Git's glob patterns, as .gitignore, .gitattributes and `includeIf` use them.

dulwich misreads a few forms, compiles every line at once and backtracks on `*a*a*a*b`, which makes it several
times too slow (benchmarks/plain_dulwich.py). Here a pattern is compiled only when a path holds its literal
parts.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Generic, TypeVar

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
    """Match one pattern from a file in the directory `base`, which is empty or ends in a slash."""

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
        """Match a path that lies below the base. `name` is its last part."""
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
        """Compile what stands between the slashes. None is `**`, any number of directories."""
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
    """Hold patterns, each with what it says, and the weaker ones of the directories above."""

    def __init__(self, rules: list[tuple[Pattern, T]], above: PatternList[T] | None = None) -> None:
        self._rules: list[tuple[Pattern, T]] = rules[::-1] + (above._rules if above else [])
        self._by_last_byte: dict[bytes, list[tuple[Pattern, T]]] = {}

    def matching(self, path: bytes, is_directory: bool) -> Iterator[T]:
        """Yield what each matching pattern says, strongest first."""
        last, name = path[-1:], path.rpartition(b"/")[2]
        if last not in self._by_last_byte:
            self._by_last_byte[last] = [rule for rule in self._rules if rule[0].end[-1:] in last]
        for pattern, says in self._by_last_byte[last]:
            if pattern.needle in path and pattern.matches(path, name, is_directory):
                yield says


def matches_whole(pattern: bytes, text: bytes) -> bool:
    """Match all of a path or a URL. A last slash in the pattern stands for everything below."""
    return Pattern(b"/" + pattern + b"**" * pattern.endswith(b"/"), b"").matches(text, text, False)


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
