"""Decode JSONL into the text that rules read, and search it quickly.

An escape is overwritten by padding and then its character, so nothing moves. Rules read the text without
the padding, and an offset maps back by counting the padding before it. Plain searches for signs and for
long words decide where a regex is worth compiling and trying.
"""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

_Bytes = bytes | bytearray
Span = tuple[int, int]
Find = tuple[int, int, str]  # start, end, kind

MARK = rb"\[REDACTED:[a-z0-9-]{1,24}(?:#\d+)?\]"

SMALL, DIGITS = b"abcdefghijklmnopqrstuvwxyz", b"0123456789"
HEX = DIGITS + b"abcdef"
ALNUM = SMALL + SMALL.upper() + DIGITS
WORD = ALNUM + b"_-"

# UTF-8 never uses these four bytes.
EDGE = b"\xff"  # a quote that opens or closes a string of the event itself
_PAD = b"\xfe"
_HELD = b"\xfd\xfc"  # a backslash and a quote that are already decoded

LINE_BREAKS = (b"\r", b"\n", b"\v")  # \v stands for one in nested JSON
# As a tool that reads files prints it, or as grep does.
LINE_NUMBER = rb" {0,6}\d{1,6}(?:\t|\xe2\x86\x92|: ?|\| )|[\w./-]{1,80}(?::\d{1,6}:|\.\w{1,9}-\d{1,6}-)"
LINE_PREFIX = LINE_NUMBER + rb"|[+-](?![^\s-])"  # or a diff sign

_RESTORE = bytes.maketrans(_HELD + b'"', b'\\"' + EDGE)
_JSON_ESCAPE = rb"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)"
_INNER_ESCAPE = rb"""\\{0,15}(?:[nrt/"']|u001[bB]\[[0-9;]{0,24}[mK]|u[0-9a-fA-F]{4})"""
_COLOUR = rb"\x1b\[[0-9;]{0,24}[mK]"

# re.compile keeps a cache too, but looking a pattern up there takes longer than matching it.
compiled: Callable[[bytes], re.Pattern[bytes]] = cache(re.compile)


class View:
    def __init__(self, text: _Bytes, padded: _Bytes, source: View | None = None) -> None:
        self.text, self._padded, self._source = bytes(text), padded, source

    def locate(self, offsets: Iterable[int]) -> Iterator[int]:
        """Find where each of the ascending `offsets` lies in the JSONL."""
        unpadded = self._unpad(offsets)
        return self._source.locate(unpadded) if self._source else unpadded

    def _unpad(self, offsets: Iterable[int]) -> Iterator[int]:
        position = previous = 0
        for offset in offsets:
            short, previous = offset - previous, offset
            while short:
                position += short
                short = self._padded.count(_PAD, position - short, position)
            yield position


def exact_view(jsonl: bytes) -> View:
    """Decode each string as a JSON parser would, between two EDGEs, and leave the rest of the line."""
    padded = jsonl.replace(b"\\\\", _PAD + _HELD[:1]).replace(b'\\"', _PAD + _HELD[1:])
    padded = padded.replace(b"\\n", _PAD + b"\n")
    if b"\\" in padded:  # one byte is far quicker to look for than two
        padded = padded.replace(b"\\t", _PAD + b"\t")
    if b"\\" not in padded:
        return View(padded.translate(_RESTORE, _PAD), padded)
    buffer = bytearray(padded)
    del padded
    for escape in re.finditer(_JSON_ESCAPE, buffer):
        buffer[escape.start() : escape.end()] = _json_character(escape[0])
    return View(buffer.translate(_RESTORE, _PAD), buffer)


def views(jsonl: bytes) -> list[View]:
    """Return a view without colour codes and with nested JSON decoded, then the exact one if it differs.

    The first misreads `DOMAIN\\topsecret`.
    """
    text = (exact := exact_view(jsonl)).text
    backslashes = text.count(b"\\")
    if not backslashes and b"\x1b" not in text:
        return [exact]
    # Nested JSON has so many plain \n and \" that replacing them in bulk is quicker.
    in_bulk = backslashes * 150 > len(text)
    patterns = [(rb'\\(?![n"])' if in_bulk else rb"\\") + _INNER_ESCAPE]
    buffer = bytearray(text)
    for pattern in [*patterns, _COLOUR] if b"\x1b" in text else patterns:
        for escape in re.finditer(pattern, text):
            buffer[escape.start() : escape.end()] = _inner_character(escape[0])
    if in_bulk:
        buffer = buffer.replace(b"\\n", _PAD + b"\v").replace(b'\\"', _PAD + b'"')
    return [View(buffer.replace(_PAD, b""), buffer, exact), exact]


@lru_cache(maxsize=4096)
def _json_character(escape: bytes) -> bytes:
    character: str = json.loads(b'"%s"' % escape)
    decoded = character.encode("utf-8", "surrogatepass").replace(b'"', _HELD[1:])
    return decoded.rjust(len(escape), _PAD)


@lru_cache(maxsize=4096)
def _inner_character(escape: bytes) -> bytes:
    code = escape.lstrip(b"\\")
    if b"[" in code:
        decoded = b""
    elif code.startswith(b"u"):
        decoded = chr(int(code[1:], 16)).encode("utf-8", "surrogatepass")
    else:
        # This may be no line break but a backslash in a quoted password, so it gets a byte of its own.
        decoded = {b"n": b"\v", b"r": b"\v", b"t": b"\t"}.get(code, code)
    return decoded.rjust(len(escape), _PAD)


class Signs:
    """Find short strings in a text, in any case. `ends` has the offset after each occurrence."""

    def __init__(self, text: bytes, wanted: frozenset[bytes]) -> None:
        # The kind in a mark is no name: `[REDACTED:password]: x` assigns nothing.
        if b"[REDACTED:" in text:
            text = re.sub(MARK, lambda mark: b" " * len(mark[0]), text)
        self.lower = text.lower()
        self.ends = {sign: array("L") for sign in wanted}
        for signs, pattern in _searches(wanted):
            if len(text) > 20_000 or any(map(self.lower.__contains__, signs)):
                for match in compiled(pattern).finditer(self.lower):
                    self.ends[signs[(match.lastindex or 0) - 1]].append(match.end())

    def has(self, sign: bytes, start: int, end: int) -> bool:
        return self.lower.find(sign, max(0, start), end) >= 0


@cache
def _searches(signs: frozenset[bytes]) -> list[tuple[list[bytes], bytes]]:
    """Group the signs by a rare byte. One regex that starts with it is twice as quick as a pass for each."""
    groups: dict[int, dict[bytes, bytes]] = {}
    for sign in sorted(signs):
        rare = next(filter(sign.__contains__, b"kpqwhg:bcfl"), sign[0])
        rest = re.escape(sign[sign.index(rare) + 1 :])
        groups.setdefault(rare, {})[sign] = b"%s(?<=%s)()" % (rest, re.escape(sign))
    return [([*group], b"%c(?:%s)" % (rare, b"|".join(group.values()))) for rare, group in groups.items()]


def around(text: bytes, start: int, end: int, reach: int) -> Span:
    """Widen a span by up to `reach` on each side, within its event."""
    first, last = max(0, start - reach), text.find(b"\n{", end, end + reach)
    return max(first, text.rfind(b"\n{", first, start)), last if last >= 0 else min(len(text), end + reach)


def shapes(**alphabets: bytes) -> bytes:
    """Make a table that translates each alphabet to its one-letter name, and other bytes to a space."""
    names = {byte: ord(name) for name, alphabet in alphabets.items() for byte in alphabet}
    return bytes(names.get(byte, ord(" ")) for byte in range(256))


def long_runs(text: bytes, table: bytes) -> Iterator[Span]:
    """Yield each run of twenty or more bytes that the table turns into `a`."""
    shape = (text + b" ").translate(table)
    end = 0
    while (start := shape.find(b"a" * 20, end)) >= 0:
        yield start, (end := shape.find(b" ", start))


SHAPE = shapes(a=SMALL, A=SMALL.upper(), d=DIGITS)
_WORDS = shapes(a=WORD)
# `in` finds a number in bytes several times as quickly as a string.
_SMALL, _CAPITAL, _DIGIT, _UNDERSCORE, _DASH = b"aAd_-"


def long_words(text: bytes) -> list[Span]:
    """Return the small part of the text in which a token or a random value can be."""
    found = []
    for start, end in long_runs(text, _WORDS):
        if (word := text[start:end]).isalnum():
            is_ordinary = word.isalpha() and _is_identifier(word)
        else:
            is_ordinary = _is_identifier(word) or (_is_event_id(word) and text[start - 1] not in b".:")
        if not is_ordinary:
            found.append((start, end))
    return found


def _is_identifier(word: bytes) -> bool:
    """Recognise `a_long_name`, and `aLongName` with more vowels and fewer capitals than chance gives."""
    shape = word.translate(SHAPE)
    if _DIGIT in shape:
        return False
    if _CAPITAL not in shape or _SMALL not in shape:
        return _UNDERSCORE in word and _DASH not in word
    return shape.find(b"AAA") < 0 and len(word.translate(None, b"aeiou")) < len(word) * 0.74


def _is_event_id(word: bytes) -> bool:
    prefix, _, rest = word.partition(b"_")
    return is_uuid(word) or (prefix in (b"toolu", b"call", b"msg") and len(rest) == 24 and rest.isalnum())


def is_uuid(word: bytes) -> bool:
    return len(word) == 36 and word[8:24:5] == word.translate(None, HEX) == b"----"
