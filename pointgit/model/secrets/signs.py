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
ALNUM = SMALL + CAPITALS + DIGITS
WORD = ALNUM + b"_-"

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
            self._ends[sign] = _stored(self._search_backwards(sign))[::-1]
        return self._ends[sign]

    def ends_near(self, sign: bytes, other: bytes, reach: int) -> Iterator[int]:
        """The ends of the sign that have `other` at them or within `reach` after them."""
        find, back = self._lower.find, len(sign) + 1
        return (
            end for end in self.ends(sign) if find(other, end - back if end > back else 0, end + reach) >= 0
        )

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


SHAPE = shapes(a=SMALL, A=CAPITALS, d=DIGITS)
_WORDS = shapes(a=WORD)
# `in` finds a number in bytes several times as quickly as a string.
_SMALL, _CAPITAL, _DIGIT, UNDERSCORE, DASH = b"aAd_-"


def long_words(text: bytes) -> list[Span]:
    """The small part of the text in which a token or a random value can be."""
    found = []
    for start, end in long_runs(text, _WORDS):
        word = text[start:end]
        if word.isalnum():
            is_ordinary = word.isalpha() and _is_identifier(word)
        else:
            is_ordinary = _is_identifier(word) or (
                _is_event_id(word) and not text.endswith((b".", b":"), 0, start)
            )
        if not is_ordinary:
            found.append((start, end))
    return found


def _is_identifier(word: bytes) -> bool:
    """Is it `a_long_name`, or `aLongName` with more vowels and fewer capitals than chance gives?"""
    shape = word.translate(SHAPE)
    if _DIGIT in shape:
        return False
    if _CAPITAL not in shape or _SMALL not in shape:
        return UNDERSCORE in word and DASH not in word
    return shape.find(b"AAA") < 0 and len(word.translate(None, b"aeiou")) < len(word) * 0.74


def _is_event_id(word: bytes) -> bool:
    prefix, _, rest = word.partition(b"_")
    return is_uuid(word) or (prefix in (b"toolu", b"call", b"msg") and len(rest) == 24 and rest.isalnum())


def is_uuid(word: bytes) -> bool:
    return len(word) == 36 and word[8:24:5] == word.translate(None, HEX) == b"----"
