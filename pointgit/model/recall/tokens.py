"""Estimate the tokens in a text without a tokenizer.

The estimate aims a little above GPT-2's count, which newer tokenizers mostly stay under. Text is cut into
words, numbers, runs of marks and single characters, which cost:

    a common word or run of marks, a space, a line break    1
    any other word                                          1.2, and more as described below
    each letter of a word in capitals                       0.13 more
    a number                                                1/2 a digit
    any other run of marks                                  0.9 a mark; a ruled line costs less
    a character beyond ASCII                                its bytes in UTF-8, which no tokenizer exceeds

A rare word among common ones is probably English, and takes a token or two. Among other rare words it is
another language, or data, and takes one for every two or three letters. So it costs more the more of its
line's letters are in rare words, and more again if it has letters or clusters that English avoids.

common.txt has the most frequent words and marks in a mix of manuals, conversation and source code.
`benchmarks/recall.py` compares the estimate with GPT-2's count.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache
from pathlib import Path

CUT = "[…]"
"""Marks where text was left out."""

_PIECE = re.compile(r" ?[A-Z]?[a-z]+| ?[A-Z]+(?![a-z])| ?[0-9]+| ?[!-/:-@\[-`{-~]+| ?[–—…→·“]|[^!-~]")
_UNLIKE_ENGLISH = re.compile("[jkqxz]|[^aeiou]{3}")
_RULED = re.compile(r"([-=*#_.])\1{1,7}")
_CHEAP = {**dict.fromkeys("–—…→·“─━", 1), "╎": 2, "’": 2, "”": 2}
_FULL = 2**40 - 1
_MARGIN = 69 / 64
# A short line says little about its language, so it counts as if it had this many more common letters.
_BENEFIT_OF_DOUBT = 12


def estimate(text: str | bytes) -> float:
    """Estimate a text's tokens. The estimates of whole lines add up to exactly that of their text."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    lines = text.replace(f" {CUT}", "\n").split("\n")
    return (sum(map(_line, lines)) + len(lines) - 1) * _MARGIN


def _line(line: str) -> float:
    total = sum(map(_packed, _PIECE.findall(line)))
    tokens, letters, rare, odd = total & _FULL, total >> 40 & _FULL, total >> 80 & _FULL, total >> 120
    strange = rare / (letters + _BENEFIT_OF_DOUBT)
    return (tokens + round(64 * strange * (1.55 * odd + 0.45 * rare * strange))) / 64


@lru_cache(maxsize=50_000)
def _packed(piece: str) -> int:
    """Put a piece's counts side by side in one number, so that one sum adds them all."""
    tokens, letters, rare, odd = _counts(piece)
    return round(64 * tokens) | letters << 40 | rare << 80 | odd << 120


def _counts(piece: str) -> tuple[float, int, int, int]:
    """Count a piece's tokens in English, its letters, those that are in a rare word, and its oddities."""
    bare = piece.lstrip(" ") or piece
    size, is_common = len(bare), bare.lower() in _common()
    if not bare.isascii():
        return _CHEAP.get(bare) or len(bare.encode("utf-8", "backslashreplace")), 0, 0, 0
    if size == 1 or bare.isdigit():
        return max(1, size / 2), 0, 0, 0
    if not bare.isalpha():
        return 1 if is_common else 0.9 * len(_RULED.sub("-", bare)), 0, 0, 0
    capitals = 0.13 * size * bare.isupper()
    if is_common:
        return 1 + capitals, size, 0, 0
    odd = len(_UNLIKE_ENGLISH.findall(bare.lower()))
    return 1.2 + capitals + 0.6 * max(0, odd - 1), size, size, odd


@cache
def _common() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("common.txt").read_text("ascii").split())
