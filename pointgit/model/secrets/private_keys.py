"""Private keys, as PEM blocks and as JSON Web Keys."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pointgit.model.secrets.signs import Find, Signs, compiled
from pointgit.model.secrets.values import is_generated, is_random

_KEY_MARKER = rb"-----? ?(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-----?"
_MAX_KEY = 16_000
# Between two lines of a key: line numbers, diff signs, quotes, or the comma of a JSON array.
_BREAK = rb"(?:[\n\v]\v?|\xff ?, ?\xff)"
_KEY_LINE = rb"[A-Za-z0-9+/=]{40,}"
_PRIVATE_MEMBER = rb"""[\s"'\xff](?:[dkpq]|d[pq]|qi)["'\xff]?: ?["'\xff]([\w-]{20,})"""
_CUT_LINE = _BREAK + rb"[^A-Za-z\n\v\xff]{0,20}[A-Za-z0-9+/=]{16,}"


def find_web_keys(text: bytes, signs: Signs) -> Iterator[Find]:
    """The private members of a JSON Web Key, which stand on either side of its `kty`."""
    done = 0
    for end in signs.ends(b"kty"):
        if end > done:
            start = max(done, text.rfind(b"{", done, end))
            done = text.find(b"}", end) + 1 or len(text)
            for member in compiled(_PRIVATE_MEMBER).finditer(text, start, done):
                if is_generated(member[1]):
                    yield *member.span(1), "private-key"


def find_key_blocks(text: bytes) -> Iterator[Find]:
    """Whole keys, and keys of which `head` or `tail` left only one end."""
    markers = compiled(_KEY_MARKER)
    done = 0
    marker = markers.search(text)
    while marker:
        following = markers.search(text, marker.end())
        if marker[1] == b"BEGIN":
            stop = following.start() if following else len(text)
            if length := _key_length(text[marker.end() : min(stop, marker.end() + _MAX_KEY)]):
                done = marker.end() + length
                if following and following[1] == b"END" and _key_goes_on(text[done:stop]):
                    done = following.end()
                yield marker.start(), done, "private-key"
        elif length := _key_length(text[max(done, marker.start() - _MAX_KEY) : marker.start()][::-1]):
            yield marker.start() - length, marker.end(), "private-key"
        done = max(done, marker.end())
        marker = following


def _key_length(text: bytes) -> int:
    """How far the lines of a key reach from the start of `text`."""
    end = 0
    for line in re.finditer(_KEY_LINE, text):
        gap = text[end : line.start()]
        if not _key_goes_on(gap, lines=2 if end else 6):
            break
        if is_random(line[0]) or b"AAAA" in line[0]:
            end = line.end()
    last = end and compiled(_CUT_LINE).match(text, end)
    return last.end() if last else end


def _key_goes_on(gap: bytes, lines: int = 6) -> bool:
    if len(gap) > 200 * lines:
        return False
    pieces = re.split(_BREAK, gap)
    return len(pieces) <= lines and not any(b"\xff" in piece for piece in pieces)
