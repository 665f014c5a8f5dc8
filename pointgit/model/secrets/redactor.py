"""Replace the secrets in events, titles and manifests with marks.

Rules read a view in which \\xff is the edge of a JSON string. To keep a scan linear, a repeat in a regex
has an upper bound unless nothing after it can fail.
"""

import json
import os
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import accumulate, chain, compress, count
from sys import byteorder
from typing import Any, NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from pointgit.model.dag import Manifest
from pointgit.model.errors import PointError
from pointgit.model.secrets import formats, records, values
from pointgit.model.secrets.assignments import find_named
from pointgit.model.secrets.text import EDGE, MARK, SHAPE, Find, Signs, View, compiled, long_words, views
from pointgit.model.secrets.values import decoded_text, is_distinctive, is_generated

_SIGNS = frozenset([*values.NAME_SIGNS, *formats.CONTEXT_SIGNS, b"kty", b"opaque"])
# What no find may touch: a mark, the key that every event needs, and the edge of a string.
_FIXED = MARK + rb"|\xfftype\xff(?=\s*:)|\xff"
# Where each mark brings on another find, this many rounds are tried before the whole string goes.
_PATIENCE = 5
_NUMBER = b"0123456789.eE+-"
_DEEPEST_BASE64 = 2
# Values that Point or Git made. Marking a part of one would break the format or a commit link.
_OF_THE_POINT = {"type", "created", "parents", "replaces"}
_STRUCTURAL = _OF_THE_POINT | {"head", "commit", "tree", "author", "title", "old", "new", "patch", "sample"}

_OUTLINE = bytes(b"opssaAbBdD"[b"  ..aaAAdd".index(SHAPE[byte]) + byte % 2] for byte in range(256))
# A pass for each value is quickest for this many. For more, every eight bytes are looked up in a table.
# An outline of 15 holds eight that start at a multiple of eight, so long values need an eighth of the steps.
_FEW = {8: 8, 1: 40, 0: float("inf")}
_OUTLINE_LENGTH = 15
_LETTER_OR_DIGIT = SHAPE.replace(b"A", b"a")
_MIXED_RUN = rb"d(?<=ad)(?:.{0,60}ad)*"  # a digit after a letter, and others soon after it


class Redactor:
    """Remove secrets, and learn each one that it finds so as to remove it wherever it recurs.

    `env` is an environment, whose secret-named variables are known from the start, as are `literals` and
    the values behind `fingerprints`. `patterns` are regexes to remove. `allowed` are exact values to keep.
    """

    def __init__(
        self,
        *,
        env: Mapping[str, str] = {},
        patterns: Iterable[str] = (),
        allowed: Iterable[str] = (),
        literals: Iterable[str] = (),
        fingerprints: Iterable[str] = (),
    ) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._allowed = {_utf8(value) for value in allowed}
        self._literals = {_utf8(value) for value in literals if value}
        self.known = Known(fingerprints)
        for literal in self._literals:
            self.known.add(literal, "literal")
        for name, value in ((_utf8(name), _utf8(value.strip())) for name, value in env.items()):
            is_secret = (sort := values.secrecy(name)) and (sort != "key" or is_generated(value))
            if is_secret and is_distinctive(value, values.kind_for(name) == "password", is_sure=True):
                self.known.add(value, "env", lasting=False)

    def lines(self, jsonl: bytes, asking: records.Asking | None = None) -> tuple[bytes, list[str]]:
        """Return valid JSON lines with their secrets replaced, and the kind of each find.

        `asking` carries the calls that asked for a secret from one batch to the next.
        """
        kinds, answers, asks = list[str](), [], {}
        for start, end, ask in records.answers(jsonl, {} if asking is None else asking):
            asks[start], found = ask, self._answer(jsonl[start:end], ask)
            answers += [(start + first, start + last, kind) for first, last, kind in found]
        parts, done = [], 0
        for start, end, finds in _by_line(jsonl, _merged([*self._find(jsonl), *answers])):
            line, rounds = jsonl[start:end], 0
            # A mark changes what its neighbours look like, and a later scan must find nothing.
            while finds:
                kinds += [kind for _, _, kind in finds]
                line, rounds = _mark(line, finds), rounds + 1
                finds = self._find(line, widen=rounds >= _PATIENCE)
                finds = finds or (self._answer(line, asks.pop(start)) if start in asks else [])
            parts += [jsonl[done:start], line]
            done = end
        return b"".join([*parts, jsonl[done:]]), kinds

    def text(self, text: str) -> tuple[str, list[str]]:
        """Do the same for a title, a summary or a path."""
        line, kinds = self.lines(_as_line(text))
        return (json.loads(line) if kinds else text), kinds

    def manifest(self, manifest: Manifest) -> tuple[Manifest, list[str]]:
        """Do the same for the names, ids and paths in a manifest. The caller adds to its `redactions`."""
        texts: dict[str, str] = {}
        copy = _with_free_text(lambda text: texts.setdefault(text, text), manifest)
        # A scan costs about the same however short the text, so one of all the fields comes first.
        if not self.lines(b"\n".join(map(_as_line, texts)))[1]:
            return copy, []
        kinds: list[str] = []

        def marked(text: str) -> str:
            text, found = self.text(text)
            kinds.extend(found)
            return text

        return _with_free_text(marked, manifest), kinds

    def _find(self, jsonl: bytes, widen: bool = False) -> list[Find]:
        plain, *exact = views(jsonl)
        built_in = self._learning(plain.text, self._scan(plain.text))
        finds = _located(plain, chain(built_in, self._own(plain.text, quickly=bool(exact))), widen)
        return _merged(chain(finds, *(_located(view, self._own(view.text), widen) for view in exact)))

    def _answer(self, line: bytes, ask: str) -> list[Find]:
        view = views(line)[0]
        return _located(view, self._learning(view.text, records.find_answer(view.text, ask)))

    def _scan(self, text: bytes, depth: int = 0) -> Iterator[Find]:
        """Apply the built-in rules. Finds may overlap, and the more exact kinds come first."""
        signs, words = Signs(text, _SIGNS), long_words(text)
        yield from formats.find_key_blocks(text) if b"PRIVATE KEY" in text else ()
        for start, end, kind in formats.find_tokens(text, words):
            yield start, end, kind
            if kind == "aws-key":
                yield from records.find_beside_key_id(text, start, end)
        yield from formats.find_web_keys(text, signs)
        yield from formats.find_in_context(text, signs)
        for sign in values.NAME_SIGNS:
            yield from find_named(text, signs.ends[sign])
        yield from records.find_in_fields(text, signs)
        yield from records.find_kubernetes_data(text, signs)
        yield from records.find_random(text, signs, words)
        for start, end, decoded in records.encoded_texts(text, words) if depth < _DEEPEST_BASE64 else ():
            inner = EDGE + decoded + EDGE
            for _, _, kind in chain(self._learning(inner, self._scan(inner, depth + 1)), self._own(inner)):
                yield start, end, kind

    def _learning(self, text: bytes, finds: Iterable[Find]) -> Iterator[Find]:
        """Pass on the finds that are not allowed, and remember those that are no ordinary word or name."""
        for start, end, kind in finds:
            if not self._is_allowed(text, start, end):
                yield start, end, kind
                # An unlisted token may be an id, and is found again wherever it is not used as one.
                if kind not in ("private-key", "jwt", "token") and EDGE not in (value := text[start:end]):
                    for form in (value, decoded_text(value)):
                        if is_distinctive(form, "password" in kind):
                            self.known.add(form, kind)

    def _own(self, text: bytes, quickly: bool = False) -> Iterator[Find]:
        """Find the known values, and the matches of the user's patterns."""
        custom = ((*span, "custom") for pattern in self._patterns for span in _matches(pattern, text))
        for start, end, kind in chain(list(self.known.find(text, quickly)), custom):
            if text[start:end] in self._literals or not self._is_allowed(text, start, end):
                yield start, end, kind
                if kind == "env":  # now that a Session has seen it, saves without the variable need it too
                    self.known.add(text[start:end], kind)

    def _is_allowed(self, text: bytes, start: int, end: int) -> bool:
        """Tell whether the find is an allowed value, or a part of one, as a password is of a URL."""
        return any(value in text[max(0, end - len(value)) : start + len(value)] for value in self._allowed)


def _as_line(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode("utf-8", "backslashreplace")


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        message = f"point.secretPattern {pattern!r} is not a valid regex: {error}"
        raise PointError("config", message, "correct it with git config --edit") from None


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
    """Sort the finds and join those that overlap. Of those that start together, the first gives the kind."""
    merged: list[Find] = []
    for start, end, kind in sorted(finds, key=lambda find: find[0]):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), merged[-1][2])
        else:
            merged.append((start, end, kind))
    return merged


def _located(view: View, finds: Iterable[Find], widen: bool = False) -> list[Find]:
    """Return the parts of the finds that can be replaced, as offsets in the JSONL."""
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
                    before = len(head) - len(head.rstrip(_NUMBER))
                    after = len(tail) - len(tail.lstrip(_NUMBER))
                    if max(before, after) < 400:
                        yield start - before, stop + after, kind
            start = max(start, fixed_end)


def _by_line(jsonl: bytes, finds: list[Find]) -> list[tuple[int, int, list[Find]]]:
    """Return the start and end of each line with finds, and its finds as offsets in it."""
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
    marked, done, edges, keys, closing = [], 0, 0, 0, 0
    for start, end, kind in finds:
        edges += quotes.count(b'"', done, start)
        mark = f"[REDACTED:{kind}]" if edges % 2 else f'"[REDACTED:{kind}]"'
        if edges % 2 and closing < end:
            closing = quotes.index(b'"', end)
            # Two keys with the same mark would become one.
            if quotes[closing + 1 : closing + 9].lstrip().startswith(b":") and (keys := keys + 1) > 1:
                mark = f"[REDACTED:{kind}#{keys}]"
        marked += [line[done:start], mark.encode()]
        done = end
    return b"".join([*marked, line[done:]])


def _with_free_text(change: Callable[[str], str], value: Any, name: str = "") -> Any:
    if name in _STRUCTURAL:
        return value
    if isinstance(value, dict):
        # The keys of `source.unknown` come from a transcript.
        rename = change if name == "unknown" else str
        return {rename(key): _with_free_text(change, item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_free_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


class _Fingerprint(NamedTuple):
    kind: str
    length: int
    outline: bytes


class Known:
    """Recognise secrets that were seen before, from fingerprints that hold no copy of them.

    A fingerprint has a value's length, a salted hash, and the outline of its first bytes: the class of each
    and whether it is odd. A search looks for the outline in the outline of the text, then checks the hash.
    """

    def __init__(self, stored: Iterable[str] = ()) -> None:
        self._prints: dict[str, _Fingerprint] = {}  # by hash
        self._seen: list[bytes] = []  # the values that this process has learnt
        # Most secrets have a digit after a letter and most text has none, so little of it needs that search.
        self._mixed, self._others = _Outlines(), _Outlines()
        rows = [row for row in (line.split(":") for line in stored) if len(row[-1]) == 24 and len(row) == 5]
        for kind, length, outline, _, digest in rows:  # a crash may have cut others short
            if digest not in self._prints:
                self._keep(digest, _Fingerprint(kind, int(length), outline.encode()))
        # There is one salt, unless the first two saves ran at once.
        self._salts = sorted({row[3] for row in rows}) or [os.urandom(8).hex()]
        self._saved = set(self._prints)
        self.unsaved: list[str] = []
        """The fingerprints that are not yet among those `stored`."""

    def __len__(self) -> int:
        return len(self._prints)

    def add(self, value: bytes, kind: str, lasting: bool = True) -> None:
        """Learn a value as it is, and as URLs and nested JSON write it."""
        for form in () if _hash(value, salt := self._salts[0]) in self._saved else _forms(value):
            digest, outline = _hash(form, salt), form[:_OUTLINE_LENGTH].translate(_OUTLINE)
            if digest not in self._prints:
                self._keep(digest, _Fingerprint(kind, len(form), outline))
                self._seen.append(form)
            if lasting:
                self._saved.add(digest)
                self.unsaved.append(f"{kind}:{len(form)}:{outline.decode()}:{salt}:{digest}")

    def find(self, text: bytes, quickly: bool = False) -> Iterator[Find]:
        """Find the known values, or `quickly` only a few of those that this process has seen."""
        places: Iterable[tuple[int, int]]
        if quickly or len(self._prints) == len(self._seen) <= _FEW[8]:
            places = _occurrences(self._seen[-40:], text)
        else:
            places = chain(self._others.find(text), self._find_mixed(text))
        for start, length in places:
            for salt in self._salts:
                if found := self._prints.get(_hash(text[start : start + length], salt)):
                    yield start, start + length, found.kind

    def _keep(self, digest: str, fingerprint: _Fingerprint) -> None:
        self._prints[digest] = fingerprint
        (self._mixed if compiled(rb"[aAbB][dD]").search(fingerprint.outline) else self._others).add(
            fingerprint
        )

    def _find_mixed(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Search only the text around the digits that follow a letter."""
        runs = compiled(_MIXED_RUN).finditer(text.translate(_LETTER_OR_DIGIT))
        spans = [(max(0, run.start() - _OUTLINE_LENGTH), run.end() + _OUTLINE_LENGTH) for run in runs]
        pieces = [text[start:end] for start, end in spans]
        offsets = [0, *accumulate(map(len, pieces))]
        for start, length in self._mixed.find(b"".join(pieces)):
            index = bisect(offsets, start) - 1
            yield spans[index][0] + start - offsets[index], length


class _Outlines:
    """Find the places in a text that have the outline of a fingerprint."""

    def __init__(self) -> None:
        self._by_step: dict[int, list[_Fingerprint]] = {step: [] for step in _FEW}
        self._tables: dict[int, dict[int, set[tuple[int, int]]]] = {8: {}, 1: {}}
        self._tabled = dict.fromkeys(self._tables, 0)

    def add(self, fingerprint: _Fingerprint) -> None:
        is_long = fingerprint.length >= _OUTLINE_LENGTH
        self._by_step[8 if is_long else int(fingerprint.length >= 8)].append(fingerprint)

    def find(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yield the start and the length of each value that may be there."""
        outlined = text.translate(_OUTLINE) if any(self._by_step.values()) else b""
        for step, prints in self._by_step.items():
            if len(prints) > _FEW[step]:
                yield from (place for place in self._all_at_once(step, outlined) if place[0] >= 0)
                continue
            for each in prints:
                start = -1
                while (start := outlined.find(each.outline, start + 1)) >= 0:
                    yield start, each.length

    def _all_at_once(self, step: int, outlined: bytes) -> Iterator[tuple[int, int]]:
        table, prints = self._tables[step], self._by_step[step]
        for each in prints[self._tabled[step] :]:
            for shift in range(step):
                eight = int.from_bytes(each.outline[shift : shift + 8], byteorder)
                table.setdefault(eight, set()).add((shift, each.length))
        self._tabled[step] = len(prints)
        for first in range(0, min(8, len(outlined)), step):
            eights = memoryview(outlined)[first : len(outlined) - (len(outlined) - first) % 8].cast("Q")
            for index in compress(count(), map(table.__contains__, eights)):
                yield from ((first + 8 * index - shift, length) for shift, length in table[eights[index]])


def _occurrences(wanted: Iterable[bytes], text: bytes) -> Iterator[tuple[int, int]]:
    for value in wanted:
        end = 0
        while (start := text.find(value, end)) >= 0:
            yield start, len(value)
            end = start + len(value)


def _hash(value: bytes, salt: str) -> str:
    return blake2b(value, digest_size=12, salt=salt.encode()).hexdigest()


def _forms(value: bytes) -> dict[bytes, None]:
    forms = [value, quote_from_bytes(value, "").encode(), value.replace(b"/", b"\\/")]
    if (unquoted := unquote_to_bytes(value)).isascii() and is_distinctive(unquoted, True, is_sure=True):
        forms.append(unquoted)
    for only_ascii in (False, True):
        once = json.dumps(value.decode("utf-8", "surrogatepass"), ensure_ascii=only_ascii)[1:-1]
        twice = json.dumps(once, ensure_ascii=only_ascii)[1:-1]
        forms += [form.encode("utf-8", "surrogatepass") for form in (once, twice)]
    return dict.fromkeys(forms)
