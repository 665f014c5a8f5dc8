"""Plain searches, which decide where a regex is worth compiling and trying."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Sequence
from functools import cache

MARK = rb"\[REDACTED:[a-z0-9-]{1,24}(?:#\d+)?\]"

_RUNS = bytes(bytes([byte]).isalnum() or byte in b"_-" for byte in range(256))
_LONG_RUN = b"\1" * 20

# re.compile keeps a cache too, but looking a pattern up there takes longer than matching it.
compiled = cache(re.compile)


class Signs:
    """Where short strings occur in a text, in any case."""

    def __init__(self, text: bytes) -> None:
        # The kind in a mark is no name: `[REDACTED:password]: x` assigns nothing.
        if b"[REDACTED:" in text:
            text = re.sub(MARK, lambda mark: b" " * len(mark[0]), text)
        self._lower = text.lower()
        self._ends: dict[bytes, array[int]] = {}

    def ends(self, sign: bytes) -> Sequence[int]:
        """The offset after each occurrence. Rules that share a sign share one search."""
        if sign not in self._ends:
            self._ends[sign] = array("L", self._search(sign))
        return self._ends[sign]

    def holds(self, string: bytes, start: int, end: int) -> bool:
        return self._lower.find(string, max(0, start), end) >= 0

    def _search(self, sign: bytes) -> Iterator[int]:
        # `pass` is searched for anyway.
        if sign != b"pass" and b"pass" in sign:
            rest = len(sign.partition(b"pass")[2])
            yield from (end + rest for end in self.ends(b"pass") if self._lower.endswith(sign, 0, end + rest))
        # `find` skips ahead by a sign's length. For a short one, a regex soon repays compiling.
        elif len(sign) < 6 and len(self._lower) > 200_000:
            yield from map(re.Match.end, compiled(re.escape(sign)).finditer(self._lower))
        else:
            end = 0
            while (start := self._lower.find(sign, end)) >= 0:
                yield (end := start + len(sign))


def long_words(text: bytes) -> bytes:
    """The small part of the text in which a token's prefix can be."""
    runs = (text + b" ").translate(_RUNS)
    found = bytearray()
    end = 0
    while (start := runs.find(_LONG_RUN, end)) >= 0:
        end = runs.find(0, start)
        word = text[start:end]
        if b"_" in word and (word.islower() or word.isupper()) and word.replace(b"_", b"").isalpha():
            continue
        if text.endswith((b".", b":", b"1//"), 0, start):
            found += text[max(0, start - 44) : start]
        # Leaving out the inside of base64 keeps an image as quick to scan as text.
        found += word[:12] if word.isalnum() else word
    return bytes(found)
