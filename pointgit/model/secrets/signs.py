"""Plain searches, which decide where a regex is worth compiling and trying."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain, islice

Span = tuple[int, int]
Find = tuple[int, int, str]  # start, end, kind

MARK = rb"\[REDACTED:[a-z0-9-]{1,24}(?:#\d+)?\]"

SMALL = b"abcdefghijklmnopqrstuvwxyz"
CAPITALS = SMALL.upper()
DIGITS = b"0123456789"
HEX = DIGITS + b"abcdef"
WORD = SMALL + CAPITALS + DIGITS + b"_-"

_LONG_RUN = b"a" * 20
_MANY = 1000

# re.compile keeps a cache too, but looking a pattern up there takes longer than matching it.
compiled: Callable[[bytes], re.Pattern[bytes]] = cache(re.compile)


class Signs:
    """Where short strings occur in a text, in any case."""

    def __init__(self, text: bytes) -> None:
        # The kind in a mark is no name: `[REDACTED:password]: x` assigns nothing.
        if b"[REDACTED:" in text:
            text = re.sub(MARK, lambda mark: b" " * len(mark[0]), text)
        self._lower = text.lower()
        self._ends: dict[bytes, Sequence[int]] = {}

    def ends(self, sign: bytes) -> Sequence[int]:
        """The offset after each occurrence. Rules that share a sign share one search."""
        if sign not in self._ends:
            self._ends[sign] = self._search(sign)
        return self._ends[sign]

    def holds(self, string: bytes, start: int, end: int) -> bool:
        return self._lower.find(string, max(0, start), end) >= 0

    def _search(self, sign: bytes) -> Sequence[int]:
        # A plain search skips ahead by the sign's length. For a short one, a regex soon repays compiling.
        if len(sign) < 6 and len(self._lower) > 200_000:
            return _stored(map(re.Match.end, compiled(re.escape(sign)).finditer(self._lower)))
        return _stored(self._search_backwards(sign))[::-1]

    def _search_backwards(self, sign: bytes) -> Iterator[int]:
        """`rfind` is quicker than `find`."""
        limit = len(self._lower)
        while (start := self._lower.rfind(sign, 0, limit)) >= 0:
            yield start + len(sign)
            limit = start + len(sign) - 1


def _stored(offsets: Iterator[int]) -> Sequence[int]:
    """An array takes a fifth of the memory of a list, but has to be imported."""
    if len(first := list(islice(offsets, _MANY))) < _MANY:
        return first
    from array import array

    return array("L", chain(first, offsets))


def shapes(**alphabets: bytes) -> bytes:
    """A table for `translate`: a byte of each alphabet becomes its one-letter name, any other a space."""
    listed = b"".join(alphabets.values())
    others = bytes(range(256)).translate(None, listed)
    names = b"".join(name.encode() * len(alphabet) for name, alphabet in alphabets.items())
    return bytes.maketrans(listed + others, names + b" " * len(others))


def long_runs(text: bytes, table: bytes) -> Iterator[Span]:
    """Each run of twenty or more bytes that the table turns into `a`."""
    shape = (text + b" ").translate(table)
    end = 0
    while (start := shape.find(_LONG_RUN, end)) >= 0:
        yield start, (end := shape.find(b" ", start))


_WORDS = shapes(a=WORD)


def long_words(text: bytes) -> bytes:
    """The small part of the text in which a token's prefix can be."""
    found = set()
    for start, end in long_runs(text, _WORDS):
        lead = (
            text[max(0, start - 44) : start] if text.endswith((b".", b":", b"1//", b"%"), 0, start) else b""
        )
        found.add((lead, text[start:end]))
    # Leaving out the inside of base64 keeps an image as quick to scan as text.
    return b" ".join(
        lead + (word[:12] if word.isalnum() else word)
        for lead, word in found
        if not (_is_identifier(word) or (is_uuid(word) and not lead))
    )


def _is_identifier(word: bytes) -> bool:
    return b"_" in word and (word.islower() or word.isupper()) and word.replace(b"_", b"").isalpha()


def is_uuid(word: bytes) -> bool:
    return len(word) == 36 and word[8:24:5] == word.translate(None, HEX) == b"----"
