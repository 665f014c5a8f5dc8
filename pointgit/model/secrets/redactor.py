"""Replace the secrets in events with marks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from pointgit.model.errors import PointError
from pointgit.model.secrets.names import secrecy
from pointgit.model.secrets.scan import scan
from pointgit.model.secrets.signs import MARK, Find, compiled
from pointgit.model.secrets.values import is_generated, is_location, is_stand_in, is_stock
from pointgit.model.secrets.view import EDGE, View, exact_view, plain_view

# What no find may touch: a mark, the key that every event needs, and the edge of a string.
_FIXED = MARK + rb"|\xfftype\xff(?=\s*:)|\xff"
# Where each mark brings on another find, this many rounds are tried before the whole string goes.
_PATIENCE = 5
_NUMBER = b"0123456789.eE+-"


class Redactor:
    """Removes the built-in kinds of secret, and those that the arguments describe.

    `env` is an environment, whose secret-named variables are removed wherever their values occur.
    `patterns` are regexes and `literals` exact strings to remove. `allowed` are exact values to keep.
    """

    def __init__(
        self,
        *,
        env: Mapping[str, str] = {},
        patterns: Iterable[str] = (),
        allowed: Iterable[str] = (),
        literals: Iterable[str] = (),
    ) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._allowed = {_utf8(value) for value in allowed}
        known = {value.strip(): "env" for name, value in env.items() if _is_secret(name, value)}
        known = {value: kind for value, kind in known.items() if _utf8(value) not in self._allowed}
        known.update({value: "literal" for value in literals if value})
        self._known = {form: kind for value, kind in known.items() for form in _nested_forms(value)}

    def lines(self, jsonl: bytes) -> tuple[bytes, list[str]]:
        """Valid JSON lines with their secrets replaced, and the kind of each find."""
        kinds: list[str] = []
        if not (finds := self._find(jsonl)):
            return jsonl, kinds
        redacted = bytearray()
        done = 0
        for start, end, line_finds in _by_line(jsonl, finds):
            line = jsonl[start:end]
            # A mark changes what its neighbours look like, and a later scan must find nothing.
            rounds = 0
            while line_finds:
                kinds += [kind for _, _, kind in line_finds]
                line = _mark(line, line_finds)
                rounds += 1
                line_finds = self._find(line, widen=rounds >= _PATIENCE)
            redacted += jsonl[done:start]
            redacted += line
            done = end
        redacted += jsonl[done:]
        return bytes(redacted), kinds

    def text(self, text: str) -> tuple[str, list[str]]:
        """The same for a title, a summary or a path."""
        line, kinds = self.lines(json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace"))
        return (json.loads(line) if kinds else text), kinds

    def _find(self, jsonl: bytes, widen: bool = False) -> list[Find]:
        exact = exact_view(jsonl)
        plain = plain_view(exact)
        built_in = (find for find in scan(plain.text) if not self._is_allowed(plain.text, *find[:2]))
        finds = _located(plain, chain(built_in, self._own(plain.text)), widen)
        if plain is not exact:
            # The plain view misreads `DOMAIN\topsecret`.
            finds += _located(exact, self._own(exact.text), widen)
        return _merged(finds)

    def _own(self, text: bytes) -> Iterator[Find]:
        """What the user's own values and patterns find."""
        for value, kind in self._known.items():
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield start, end, kind
        for pattern in self._patterns:
            for start, end in _matches(pattern, text):
                if not self._is_allowed(text, start, end):
                    yield start, end, "custom"

    def _is_allowed(self, text: bytes, start: int, end: int) -> bool:
        """Is the find an allowed value, or a part of one, as a password is of a URL?"""
        return any(value in text[max(0, end - len(value)) : start + len(value)] for value in self._allowed)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _nested_forms(value: str) -> list[bytes]:
    """The value as it is, and within one and two layers of JSON."""
    forms = [value]
    for only_ascii in (False, True):
        once = json.dumps(value, ensure_ascii=only_ascii)[1:-1]
        forms += [once, json.dumps(once, ensure_ascii=only_ascii)[1:-1]]
    return [_utf8(form) for form in forms]


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise PointError(
            "config",
            f"point.secretPattern {pattern!r} is not a valid regex: {error}",
            "correct it with git config --edit",
        ) from None


def _is_secret(name: str, value: str) -> bool:
    """Is this variable a secret, and unusual enough to be removed wherever it occurs?"""
    data = _utf8(value.strip())
    if len(data) < 8 or not (sort := secrecy(_utf8(name))):
        return False
    if sort == "key":
        return is_generated(data)
    # Removing a short word such as `postgres` everywhere would damage the text and give it away.
    is_word = len(data) < 12 and data.isalpha() and (data.islower() or data.istitle())
    is_number = data.isdigit() and sort != "password"
    return not (is_word or is_number or is_stock(data) or is_location(data) or is_stand_in(data))


def _matches(pattern: re.Pattern[str], text: bytes) -> Iterator[tuple[int, int]]:
    """Search each string by itself and as Unicode, which is how its author thinks of a pattern."""
    for string in re.finditer(rb"\xff([^\xff]*)\xff", text):
        decoded = string[1].decode("utf-8", "surrogatepass")
        end, done = string.start(1), 0
        for match in pattern.finditer(decoded):
            if match[0]:
                start = end + len(_utf8(decoded[done : match.start()]))
                end, done = start + len(_utf8(match[0])), match.end()
                yield start, end


def _merged(finds: Iterable[Find]) -> list[Find]:
    """Finds in order and without overlaps. Of those that start together, the first gives the kind."""
    merged: list[Find] = []
    for start, end, kind in sorted(finds, key=lambda find: find[0]):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, kind))
    return merged


def _located(view: View, finds: Iterable[Find], widen: bool) -> list[Find]:
    """The parts of the finds that can be replaced, as offsets in the JSONL."""
    parts = _merged(_replaceable(view.text, _merged(finds)))
    if widen:
        parts = _merged(_replaceable(view.text, list(_whole_strings(view.text, parts))))
    offsets = view.locate(offset for start, end, _ in parts for offset in (start, end))
    return [(next(offsets), next(offsets), kind) for _, _, kind in parts]


def _whole_strings(text: bytes, finds: list[Find]) -> Iterator[Find]:
    """Widen each find to both ends of its string."""
    edge = 0
    for start, end, kind in finds:
        if start >= edge:
            start, edge = max(edge, text.rfind(EDGE, edge, start)), max(end, text.find(EDGE, end))
            yield start, edge, kind


def _replaceable(text: bytes, finds: list[Find]) -> Iterator[Find]:
    """Cut the finds to what lies in a string or a number, outside marks."""
    edges = counted = 0
    for start, end, kind in finds:
        nearby = compiled(_FIXED).finditer(text, max(0, start - 50), end + 50)
        for fixed_start, fixed_end in chain((match.span() for match in nearby), [(end, end)]):
            if start < (stop := min(fixed_start, end)):
                edges, counted = edges + text.count(EDGE, counted, start), start
                if edges % 2:
                    yield start, stop, kind
                elif text[start:stop].isdigit():
                    head, tail = text[max(0, start - 400) : start], text[stop : stop + 400]
                    before, after = (
                        len(head) - len(head.rstrip(_NUMBER)),
                        len(tail) - len(tail.lstrip(_NUMBER)),
                    )
                    if max(before, after) < 400:
                        yield start - before, stop + after, kind
            start = max(start, fixed_end)


def _by_line(jsonl: bytes, finds: list[Find]) -> list[tuple[int, int, list[Find]]]:
    """The start and end of each line with finds, and its finds as offsets in it."""
    lines: list[tuple[int, int, list[Find]]] = []
    first = last = 0
    for start, end, kind in finds:
        if start >= last:
            first, last = jsonl.rfind(b"\n", 0, start) + 1, jsonl.find(b"\n", end) + 1 or len(jsonl)
            lines.append((first, last, []))
        lines[-1][2].append((start - first, end - first, kind))
    return lines


def _mark(line: bytes, finds: list[Find]) -> bytes:
    quotes = line.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    marked = bytearray()
    done = edges = keys = closing = 0
    for start, end, kind in finds:
        edges += quotes.count(b'"', done, start)
        mark = f"[REDACTED:{kind}]" if edges % 2 else f'"[REDACTED:{kind}]"'
        if edges % 2 and closing < end:
            closing = quotes.index(b'"', end)
            # Two keys with the same mark would become one.
            if quotes[closing + 1 : closing + 9].lstrip().startswith(b":") and (keys := keys + 1) > 1:
                mark = f"[REDACTED:{kind}#{keys}]"
        marked += line[done:start]
        marked += mark.encode()
        done = end
    marked += line[done:]
    return bytes(marked)
