"""Find the built-in kinds of secret in a view.

Python's regexes are slow to compile, and slow to search unless they start with a literal. So a
rule is compiled only once a plain search has found its prefix or sign.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pointgit.model.secrets.assignments import find_assignments
from pointgit.model.secrets.rules import CONTEXTS, TOKENS
from pointgit.model.secrets.values import is_random, is_stand_in

Find = tuple[int, int, str]  # start, end, kind

_RUNS = bytes(bytes([byte]).isalnum() or byte in b"_-" for byte in range(256))
_LONG_RUN = b"\1" * 20

_KEY_MARKER = rb"-----? ?(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-----?"
_MAX_KEY = 16_000
# Between two lines of a key: line numbers, diff signs, quotes, or the comma of a JSON array.
_BREAK = rb"(?:[\n\v]\v?|\xff ?, ?\xff)"
_KEY_LINE = rb"[A-Za-z0-9+/=]{40,}"


def scan(text: bytes) -> Iterator[Find]:
    """Finds may overlap. The more exact kinds come first."""
    lower = text.lower()
    yield from _private_keys(text)
    yield from _tokens(text)
    yield from _contexts(text, lower)
    yield from find_assignments(text, lower)


def _tokens(text: bytes) -> Iterator[Find]:
    long_words = _long_words(text)
    for kind, prefixes, body in TOKENS:
        for prefix in prefixes.split():
            if prefix not in long_words:
                continue
            pattern = re.escape(prefix)
            if len(prefix) < 4 or prefix.isalnum():
                # So short or plain a prefix also occurs inside words and base64. It may follow %20.
                pattern += rb"(?:(?<![A-Za-z0-9]%s)|(?<=%%..%s))" % (pattern, pattern)
            for match in re.finditer(pattern + body + rb"[\w-]*", text):
                if not is_stand_in(match[0]) and not _is_phrase(match[0][len(prefix) :]):
                    yield match.start(), match.end(), kind


def _long_words(text: bytes) -> bytes:
    """The small part of the text in which a token's prefix can be."""
    runs = text.translate(_RUNS) + b"\0"
    found = bytearray()
    end = 0
    while (start := runs.find(_LONG_RUN, end)) >= 0:
        end = runs.find(0, start)
        word = text[start:end]
        if text[start - 1] == ord("."):
            found += text[max(0, start - 44) : start]
        # Leaving out the inside of base64 keeps an image as quick to scan as text.
        found += word[:10] if word.isalnum() else word
    return bytes(found)


def _is_phrase(body: bytes) -> bool:
    return (
        re.fullmatch(
            rb"[a-z]{1,14}\d{0,3}(?:[_-][a-z]{1,14}\d{0,3})+|(?:[A-Z]?[a-z]{2,14}(?![a-z])){3,}", body[:200]
        )
        is not None
    )


def _contexts(text: bytes, lower: bytes) -> Iterator[Find]:
    for kind, signs, pattern, is_secret in CONTEXTS:
        for sign in signs:
            at = lower.find(sign)
            if at < 0:
                continue
            rule = re.compile(pattern)
            while at >= 0:
                resume = at + len(sign)
                if match := rule.match(text, resume):
                    start, resume = match.span(match.lastindex or 0)
                    if is_secret(text[start:resume]):
                        yield start, resume, kind
                at = lower.find(sign, resume)


def _private_keys(text: bytes) -> Iterator[Find]:
    """Whole keys, and keys of which `head` or `tail` left only one end."""
    if b"PRIVATE KEY" not in text:
        return
    markers = re.compile(_KEY_MARKER)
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
    last = end and re.compile(_BREAK + rb"[^A-Za-z\n\v\xff]{0,20}[A-Za-z0-9+/=]{4,}(?![^\r\n\v\xff.])").match(
        text, end
    )
    return last.end() if last else end


def _key_goes_on(gap: bytes, lines: int = 6) -> bool:
    if len(gap) > 200 * lines:
        return False
    pieces = re.split(_BREAK, gap)
    return len(pieces) <= lines and not any(b"\xff" in piece for piece in pieces)
