"""Estimate the tokens in a text without a tokenizer, and cut text that has too many.

The estimate aims a little above GPT-2's count, which newer tokenizers mostly stay under. Text is cut into
words, numbers, runs of signs and single characters, which cost:

    a common word or run of signs, a space, a line break    1
    any other word                                          about 1, and more as described below
    each letter of a word in capitals                       0.17 more
    a number                                                1/2 a digit
    any other run of signs                                  0.9 a sign; a ruled line costs less
    a character beyond ASCII                                its bytes in UTF-8, which no tokenizer exceeds

A rare word costs more for its length, and nearly a token for each three letters in a row that no common word
has. Among other rare words it is probably another language, or data, so it costs more again the more of its
line's letters are in rare words.

common.txt has the most frequent words and signs in a mix of manuals, conversation and source code, and after
a blank line each three letters in a row that those words have. `benchmarks/budget.py` compares the estimate
with GPT-2's count.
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
_BREAK = re.compile(rf"\n| \[…\]| [•{''.join(MARKS.values())}]")
_WORD = re.compile(r" ?(?:[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[!-/:-@\[-`{-~]+|[–—…→·“])|[^!-~]")
_RULED = re.compile(r"([-=*#_.])\1{1,7}")
_CHEAP = {**dict.fromkeys("–—…→·“─━•", 1), "╎": 2, "’": 2, "”": 2}
# Tokens are counted in 64ths, so that sums are exact.
_ONE, _CAPITAL, _ODD_TRIPLE, _LONG_WORD = 64, 11, 58, 11
_FULL = 2**40 - 1
_MARGIN = 69 / 64
# A short line says little about its language, so it counts as if it had this many more common letters.
_BENEFIT_OF_DOUBT = 12


def estimate(text: str | bytes) -> float:
    """Estimate a text's tokens. The estimates of whole lines add up to exactly that of their text."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    lines = _BREAK.split(text)
    return (sum(map(_line, lines)) + len(lines) - 1) * _MARGIN


def _line(line: str) -> float:
    total = sum(map(_counts, _WORD.findall(line)))
    tokens, letters, rare = total & _FULL, total >> 40 & _FULL, total >> 80
    strangeness = rare / (letters + _BENEFIT_OF_DOUBT)
    return (tokens + round(_ONE * 0.4 * rare * strangeness**2)) / _ONE


@lru_cache(maxsize=50_000)
def _counts(word: str) -> int:
    """Count a word's tokens amid English, its letters, and those of its letters that are in a rare word.

    The counts stand side by side in one number, so that one sum adds them all.
    """
    bare, (common, triples) = word.lstrip(" ") or word, _english()
    size = len(bare)
    if not bare.isascii():
        return _ONE * (_CHEAP.get(bare) or len(bare.encode("utf-8", "backslashreplace")))
    if size == 1 or bare.isdigit():
        return _ONE * max(2, size) // 2
    if not bare.isalpha():
        return _ONE if bare in common else round(0.9 * _ONE * len(_RULED.sub("-", bare)))
    tokens, lower = _ONE + _CAPITAL * size * bare.isupper(), bare.lower()
    if lower in common:
        return tokens | size << 40
    for at in range(size - 2):
        if lower[at : at + 3] not in triples:
            tokens += _ODD_TRIPLE
    return (tokens + _LONG_WORD * max(0, size - 7)) | size << 40 | size << 80


@cache
def _english() -> list[set[str]]:
    """Read the common words, and their runs of three letters."""
    parts = Path(__file__).with_name("common.txt").read_text("ascii").split("\n\n")
    return [set(part.split()) for part in parts]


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
