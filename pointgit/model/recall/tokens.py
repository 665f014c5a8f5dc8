"""Estimate the tokens in a text without a tokenizer, and cut text that has too many.

The estimate aims a little above GPT-2's count. Text is cut into words, numbers, runs of signs and single
characters. A word, number or run includes the space before it. They cost:

    one that common.txt lists in exactly that form    1
    any other                                         1 for each listed part that it takes to spell it,
                                                      longest first, and a little more for each joint
    a space, a line break, one of Point's marks       1
    a character beyond ASCII                          its bytes in UTF-8, which no tokenizer exceeds

The form matters: " subscription" is one token, but it is two after a slash, and more in capitals.

`benchmarks/budget.py` writes common.txt, and compares the estimate with GPT-2's count.
"""

from __future__ import annotations

import json
import re
from bisect import bisect
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import chain, islice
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

# No word goes on past a space or a line break, so the estimates of pieces add up to that of their text.
_WORD = re.compile(
    r" [a-z]+|[a-z]+|'(?:[dmst]|ll|re|ve)| \[…\]| ?(?:[!-/:-@\[-`{-~]+|[A-Z][a-z]+|[0-9]+|[A-Z]+(?![a-z])"
    rf"|[–—…→·•“{''.join(MARKS.values())}])|[^!-~]"
)
_CHEAP = {**dict.fromkeys([CUT, *MARKS.values(), *"–—…→·─━•"], 1), **dict.fromkeys("╎’“”", 2)}
# Tokens are counted in 64ths, so that sums are exact. A joint costs extra because GPT-2 does not always take
# the longest part.
_ONE, _JOINT = 64, 16
_MARGIN = 66 / 64
_LONGEST = 20


def estimate(text: str | bytes) -> float:
    """Estimate a text's tokens. The estimates of whole lines add up to exactly that of their text."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    words = chain.from_iterable(map(_WORD.findall, text.splitlines(keepends=True)))
    return sum(map(_cost, words)) / _ONE * _MARGIN


@lru_cache(maxsize=50_000)
def _cost(word: str) -> int:
    """Price a word, in 64ths of a token."""
    if not word.isascii():
        bare = word.lstrip(" ")
        return _ONE * (_CHEAP.get(bare) or len(bare.encode("utf-8", "backslashreplace")))
    rows, parts, at = _common(), 0, 0
    while at < len(word):
        at += _listed_start(word[at : at + _LONGEST], rows)
        parts += 1
    return (_ONE + _JOINT) * parts - _JOINT


def _listed_start(text: str, rows: list[str]) -> int:
    """Measure the longest start of a text that is one token."""
    while len(text) > 1:
        row = rows[bisect(rows, f"\t{text}\n") - 1]
        if f"\t{text}\t" in row:
            return len(text)
        # The entry that sorts just before the text is that start, or else is longer than that start.
        entries = row.split("\t")
        before = entries[bisect(entries, text, 1, len(entries) - 1) - 1]
        if text.startswith(before):
            return len(before) or 1
        text = text[: min(len(text), len(before)) - 1]
    return 1


@cache
def _common() -> list[str]:
    """Read the sorted rows of common.txt. Making a set of their entries would take several times as long."""
    rows = Path(__file__).with_name("common.txt").read_text("ascii").split("\n")
    return rows[rows.index("") + 1 : -1]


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
