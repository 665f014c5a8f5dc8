"""Recognise secrets that were seen before, from fingerprints that hold no copy of them.

A fingerprint has a value's length, a salted hash, and the outline of its first bytes: the class of each
and whether it is odd. A search looks for the outline in the outline of the text, then checks the hash.
"""

import json
import os
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import compress, count
from sys import byteorder
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from pointgit.model.secrets.text import SHAPE, Find

_OUTLINE = bytes(b"opssaAbBdD"[b"  ..aaAAdd".index(SHAPE[byte]) + byte % 2] for byte in range(256))
# A pass for each value is quickest for this many. For more, every eight bytes are looked up in a table.
# An outline of 15 holds eight that start at a multiple of eight, so long values need an eighth of the steps.
_FEW = {8: 8, 1: 40, 0: float("inf")}


class _Fingerprint(NamedTuple):
    kind: str
    length: int
    outline: bytes
    value: bytes = b""  # only in the process that saw it


class Known:
    def __init__(self, stored: Iterable[str] = ()) -> None:
        self._prints: dict[str, _Fingerprint] = {}  # by hash
        self._by_step: dict[int, list[_Fingerprint]] = {step: [] for step in _FEW}
        self._tables: dict[int, dict[int, set[tuple[int, int]]]] = {8: {}, 1: {}}
        self._tabled = dict.fromkeys(self._tables, 0)
        rows = [row for row in (line.split(":") for line in stored) if len(row[-1]) == 24 and len(row) == 5]
        for kind, length, outline, _, digest in rows:  # a crash may have cut others short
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
            digest, outline = _hash(form, salt), form[:15].translate(_OUTLINE)
            self._keep(digest, _Fingerprint(kind, len(form), outline, form))
            if lasting:
                self._saved.add(digest)
                self.unsaved.append(f"{kind}:{len(form)}:{outline.decode()}:{salt}:{digest}")

    def find(self, text: bytes, quickly: bool = False) -> Iterator[Find]:
        """Find the known values, or `quickly` only a few of those that this process has seen."""
        outlined = b""
        for step, every in self._by_step.items():
            prints = [each for each in every[-20:] if each.value] if quickly else every
            is_few = quickly or len(prints) <= _FEW[step]
            if not (outlined or (is_few and all(each.value for each in prints))):
                outlined = text.translate(_OUTLINE)
            places = _each_in_turn(prints, text, outlined) if is_few else self._all_at_once(step, outlined)
            for start, length in places:
                for salt in self._salts:
                    if found := self._prints.get(_hash(text[start : start + length], salt)):
                        yield start, start + length, found.kind

    def _keep(self, digest: str, fingerprint: _Fingerprint) -> None:
        if self._prints.setdefault(digest, fingerprint) is fingerprint:
            self._by_step[8 if fingerprint.length >= 15 else int(fingerprint.length >= 8)].append(fingerprint)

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


def _each_in_turn(prints: Iterable[_Fingerprint], text: bytes, outlined: bytes) -> Iterator[tuple[int, int]]:
    for each in prints:
        source, wanted, start = (text, each.value, -1) if each.value else (outlined, each.outline, -1)
        while (start := source.find(wanted, start + 1)) >= 0:
            yield start, each.length
            start += max(0, len(each.value) - 1)


def _hash(value: bytes, salt: str) -> str:
    return blake2b(value, digest_size=12, salt=salt.encode()).hexdigest()


def _forms(value: bytes) -> dict[bytes, None]:
    forms = [value, quote_from_bytes(value, "").encode(), value.replace(b"/", b"\\/")]
    if len(unquoted := unquote_to_bytes(value)) >= 8 and unquoted.isascii():
        forms.append(unquoted)
    for only_ascii in (False, True):
        once = json.dumps(value.decode("utf-8", "surrogatepass"), ensure_ascii=only_ascii)[1:-1]
        twice = json.dumps(once, ensure_ascii=only_ascii)[1:-1]
        forms += [form.encode("utf-8", "surrogatepass") for form in (once, twice)]
    return dict.fromkeys(forms)
