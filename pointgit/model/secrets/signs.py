"""Plain searches, which decide where a regex is worth compiling and trying."""

from __future__ import annotations

import re
from array import array
from collections.abc import Sequence
from functools import cache

MARK = rb"\[REDACTED:[a-z0-9-]{1,24}(?:#\d+)?\]"

_RUNS = bytes(bytes([byte]).isalnum() or byte in b"_-" for byte in range(256))
_LONG_RUN = b"\1" * 20
_REACH = 1000

# re.compile keeps a cache too, but looking a pattern up there takes longer than matching it.
compiled = cache(re.compile)


class Signs:
    """Where short strings occur in a text, in any case."""

    def __init__(self, text: bytes) -> None:
        self._lower = bytearray(text.lower())
        # The kind in a mark is no name: `[REDACTED:password]: x` assigns nothing.
        if b"[REDACTED:" in text:
            for mark in re.finditer(MARK, text):
                self._lower[mark.start() : mark.end()] = b" " * len(mark[0])
        self._ends: dict[bytes, array[int]] = {}

    def ends(self, sign: bytes) -> Sequence[int]:
        """The offset after each occurrence. Rules that share a sign share one search."""
        if sign not in self._ends:
            ends = self._ends[sign] = array("L")
            end = 0
            while (start := self._lower.find(sign, end)) >= 0:
                end = start + len(sign)
                ends.append(end)
        return self._ends[sign]

    def follows(self, string: bytes, offset: int) -> bool:
        return self._lower.find(string, offset, offset + _REACH) >= 0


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
        if text[start - 1] == ord("."):
            found += text[max(0, start - 44) : start]
        # Leaving out the inside of base64 keeps an image as quick to scan as text.
        found += word[:12] if word.isalnum() else word
    return bytes(found)
