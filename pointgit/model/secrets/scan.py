"""Find the built-in kinds of secret in a view.

Python's regexes are slow to compile, and slow to search unless they start with a literal. So a
rule is compiled only once a plain search has found its prefix or sign.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pointgit.model.secrets.assignments import find_assignments
from pointgit.model.secrets.labels import find_labelled
from pointgit.model.secrets.rules import CONTEXTS, INFIXED_TOKENS, LEADS, TOKENS
from pointgit.model.secrets.signs import Signs, compiled, long_words
from pointgit.model.secrets.values import is_generated, is_password, is_random, is_stand_in

Find = tuple[int, int, str]  # start, end, kind

_KEY_MARKER = rb"-----? ?(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-----?"
_MAX_KEY = 16_000
# Between two lines of a key: line numbers, diff signs, quotes, or the comma of a JSON array.
_BREAK = rb"(?:[\n\v]\v?|\xff ?, ?\xff)"
_KEY_LINE = rb"[A-Za-z0-9+/=]{40,}"
_PRIVATE_MEMBER = rb"""[\s"'\xff](?:[dkpq]|d[pq]|qi)["'\xff]?: ?["'\xff]([\w-]{20,})"""
_CUT_LINE = _BREAK + rb"[^A-Za-z\n\v\xff]{0,20}[A-Za-z0-9+/=]{16,}"


def scan(text: bytes) -> Iterator[Find]:
    """Finds may overlap. The more exact kinds come first."""
    yield from _private_keys(text)
    yield from _tokens(text)
    signs = Signs(text)
    yield from _web_keys(text, signs)
    yield from _contexts(text, signs)
    yield from _leads(text, signs)
    yield from find_assignments(text, signs)
    yield from find_labelled(text, signs)


def _tokens(text: bytes) -> Iterator[Find]:
    candidates = long_words(text)
    for kind, prefixes, body in TOKENS:
        for prefix in prefixes.split():
            if prefix not in candidates:
                continue
            pattern = re.escape(prefix)
            if len(prefix) < 4 or prefix.isalnum():
                # So short or plain a prefix also occurs inside words and base64. It may follow %20.
                pattern += rb"(?:(?<![A-Za-z0-9]%s)|(?<=%%..%s))" % (pattern, pattern)
            for match in re.finditer(pattern + body + rb"[\w-]*", text):
                if not is_stand_in(match[0]) and not _is_phrase(match[0][len(prefix) :]):
                    yield match.start(), match.end(), kind
    for kind, infix, before, after in INFIXED_TOKENS:
        if infix in candidates:
            fixed = re.escape(infix)
            for match in re.finditer(b"%s(?<=(%s)%s)%s" % (fixed, before, fixed, after), text):
                if not is_stand_in(text[match.start(1) : match.end()]):
                    yield match.start(1), match.end(), kind


def _is_phrase(body: bytes) -> bool:
    """Is it a name such as `sk-proj-button-primary-large`, which only starts like a token?"""
    parts = body[:100].replace(b"_", b"-").split(b"-")
    return len(parts) > 2 and all(part.isalpha() and part.islower() and len(part) < 15 for part in parts)


def _contexts(text: bytes, signs: Signs) -> Iterator[Find]:
    for kind, sign, needs, pattern, is_secret, reach in CONTEXTS:
        done = 0
        for end in signs.ends(sign):
            if end < done or not signs.holds(needs, end - len(sign) - 1, end + reach):
                continue
            if match := compiled(pattern).match(text, end):
                done = match.end()
                spans = [span for span in map(match.span, range(1, match.re.groups + 1)) if span[0] >= 0]
                if spans and is_secret(text[spans[0][0] : spans[-1][1]]):
                    yield spans[0][0], spans[-1][1], kind


def _leads(text: bytes, signs: Signs) -> Iterator[Find]:
    for kind, sign, pattern in LEADS:
        done = 0
        for end in signs.ends(sign):
            match = compiled(pattern + rb"\Z").search(text, max(done, end - 300), end - len(sign))
            if match and is_password(match[1]):
                yield match.start(1), match.end(1), kind
            done = end


def _web_keys(text: bytes, signs: Signs) -> Iterator[Find]:
    """The private members of a JSON Web Key, which stand on either side of its `kty`."""
    done = 0
    for end in signs.ends(b"kty"):
        if end > done:
            start = max(done, text.rfind(b"{", done, end))
            done = text.find(b"}", end) + 1 or len(text)
            for member in compiled(_PRIVATE_MEMBER).finditer(text, start, done):
                if is_generated(member[1]):
                    yield *member.span(1), "private-key"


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
    last = end and compiled(_CUT_LINE).match(text, end)
    return last.end() if last else end


def _key_goes_on(gap: bytes, lines: int = 6) -> bool:
    if len(gap) > 200 * lines:
        return False
    pieces = re.split(_BREAK, gap)
    return len(pieces) <= lines and not any(b"\xff" in piece for piece in pieces)
