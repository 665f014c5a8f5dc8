"""Estimate the tokens in a text without a tokenizer, and cut text that has too many.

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
`benchmarks/budget.py` compares the estimate with GPT-2's count.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from pointgit.model.events import Event
from pointgit.model.segment import text_of

CUT = "[…]"
"""Marks where text was left out."""
MARKS = {"session": "■", "user": "►", "agent": "●", "summary": "¶", "changed": "★", "tool": "§"}
"""Stand for labels where a budget has no room for them. Each is one token."""
NAME_WIDTH = 100

_NAMING_FIELDS = {"type", "role", "name", "id", "call_id", "timestamp"}
_MAX_FIELDS = 16
# A cut moves this far at most, to fall between words.
_WORD_WIDTH = 12

# Each of these costs one token and ends a run of text, so the estimates of pieces add up to that of a line.
_BREAK = rf"\n| \[…\]| [•{''.join(MARKS.values())}]"
_WORD = r" ?(?:[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[!-/:-@\[-`{-~]+|[–—…→·“])|[^!-~]"
_UNLIKE_ENGLISH = "[jkqxz]|[^aeiou]{3}"
_RULED = r"([-=*#_.])\1{1,7}"
_CHEAP = {**dict.fromkeys("–—…→·“─━•", 1), "╎": 2, "’": 2, "”": 2}
_FULL = 2**40 - 1
_MARGIN = 69 / 64
# A short line says little about its language, so it counts as if it had this many more common letters.
_BENEFIT_OF_DOUBT = 12


def estimate(text: str | bytes) -> float:
    """Estimate a text's tokens. The estimates of whole lines add up to exactly that of their text."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    lines = re.split(_BREAK, text)
    return (sum(map(_line, lines)) + len(lines) - 1) * _MARGIN


def _line(line: str) -> float:
    total = sum(map(_packed, re.findall(_WORD, line)))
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
        return 1 if is_common else 0.9 * len(re.sub(_RULED, "-", bare)), 0, 0, 0
    capitals = 0.13 * size * bare.isupper()
    if is_common:
        return 1 + capitals, size, 0, 0
    odd = len(re.findall(_UNLIKE_ENGLISH, bare.lower()))
    return 1.2 + capitals + 0.6 * max(0, odd - 1), size, size, odd


@cache
def _common() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("common.txt").read_text("ascii").split())


def shorten(text: str, width: int, near: re.Pattern[str] | None = None) -> str:
    """Keep the start and the end of a text, where output and errors come to the point, or else a match."""
    if len(text) <= width:
        return text
    room = width - len(CUT) - 2
    head = room * 2 // 3
    found = near and near.search(text)
    if found and found.end() > head:
        start = max(0, min(found.start() - room // 3, len(text) - room))
        end = start + room
        return f"{CUT} " * (start > 0) + text[start:end] + f" {CUT}" * (end < len(text))
    first, last = text[:head], text[head - room :]
    first = first[:-_WORD_WIDTH] + first[-_WORD_WIDTH:].rsplit(" ", 1)[0]
    last = last[:_WORD_WIDTH].split(" ", 1)[-1] + last[_WORD_WIDTH:]
    return f"{first} {CUT} {last}"


def clip(event: Event, width: int, near: re.Pattern[str] | None = None) -> Event:
    """Shorten each long value of an event and set `trimmed`, or return the event if it has none."""
    clipped = _clip_fields(event, width, near, nested="arguments")
    clipped.setdefault("type", str(event.get("type"))[:width])  # it may be among the fields that were cut
    return event if clipped == event else {**clipped, "trimmed": True}


def _clip_fields(
    fields: Mapping[str, Any], width: int, near: re.Pattern[str] | None, nested: str | None = None
) -> dict[str, Any]:
    clipped: dict[str, Any] = {}
    for key, value in islice(fields.items(), _MAX_FIELDS + width // 100):
        if key == nested and isinstance(value, dict):
            value = _clip_fields(value, width, near)
        elif value is not None:
            text = value if isinstance(value, str) else _as_text(key, value)
            room = NAME_WIDTH if key in _NAMING_FIELDS else width
            # A number such as 1e999 was read as infinity, which JSON cannot hold.
            if len(text) > room or "Infinity" in text:
                value = shorten(text, room, near)
        clipped[key[:NAME_WIDTH]] = value
    return clipped


def _as_text(key: str, value: object) -> str:
    return text_of({key: value}) if key == "content" else json.dumps(value, ensure_ascii=False)
