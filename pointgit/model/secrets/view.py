"""Text with its escapes decoded, and the way back to the bytes that it came from.

An escape is overwritten by padding and then its character, so nothing moves. Rules read the text
without the padding, and an offset maps back by counting the padding before it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

# UTF-8 never uses these four bytes.
EDGE = b"\xff"  # a quote that opens or closes a string of the event itself
_PAD = b"\xfe"
_HELD = b"\xfd\xfc"  # a backslash and a quote that are already decoded

LINE_BREAKS = (b"\r", b"\n", b"\v")  # \v stands for one in nested JSON
# A line number, a grep prefix or a diff sign.
LINE_PREFIX = rb" {0,6}\d{1,6}(?:\t|\xe2\x86\x92)|[\w./-]{1,80}[:-]\d{1,6}[:-]|[+-](?![^\s-])"

_RESTORE = bytes.maketrans(_HELD + b'"', b'\\"' + EDGE)
_JSON_ESCAPE = rb"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)"
_INNER_ESCAPE = rb"""\\{0,15}(?:[nrt/"']|u001[bB]\[[0-9;]{0,24}[mK]|u[0-9a-fA-F]{4})"""
_COLOUR = rb"\x1b\[[0-9;]{0,24}[mK]"


class View:
    def __init__(
        self, text: bytes | bytearray, padded: bytes | bytearray, source: View | None = None
    ) -> None:
        self.text = bytes(text)
        self._padded = padded
        self._source = source

    def locate(self, offsets: Iterable[int]) -> Iterator[int]:
        """Where each of the ascending `offsets` lies in the JSONL."""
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
    """Each string as a JSON parser reads it, between two EDGEs. The rest of the line is unchanged."""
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


def plain_view(exact: View) -> View:
    """The same without colour codes, and with the escapes of nested JSON decoded at any depth."""
    text = exact.text
    backslashes = text.count(b"\\")
    if not backslashes and b"\x1b" not in text:
        return exact
    # Nested JSON has so many plain \n and \" that replacing them in bulk is quicker.
    in_bulk = backslashes * 150 > len(text)
    patterns = [(rb'\\(?![n"])' if in_bulk else rb"\\") + _INNER_ESCAPE]
    buffer = bytearray(text)
    for pattern in [*patterns, _COLOUR] if b"\x1b" in text else patterns:
        for escape in re.finditer(pattern, text):
            buffer[escape.start() : escape.end()] = _inner_character(escape[0])
    if in_bulk:
        buffer = buffer.replace(b"\\n", _PAD + b"\v").replace(b'\\"', _PAD + b'"')
    return View(buffer.replace(_PAD, b""), buffer, exact)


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
