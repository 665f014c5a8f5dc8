"""A cautious estimate of the tokens in a text, for any model, without a tokenizer.

A byte counts as a token, which no byte-level tokenizer exceeds, except where all of them do better:
small letters, and the space before a word. Letters cost more the less they look like English.
"""

from __future__ import annotations


def _table(classes: dict[bytes, bytes]) -> bytes:
    known = {byte: name[0] for members, name in classes.items() for byte in members}
    return bytes(known.get(byte, ord(".")) for byte in range(256))


_SMALL = b"abcdefghijklmnopqrstuvwxyz"
_SHAPE = _table({_SMALL: b"a", _SMALL.upper(): b"A", b" ": b" "})
_CONSONANTS = _table({_SMALL.translate(None, b"aeiou"): b"c"})


def estimate(text: str | bytes) -> float:
    """A multiple of 1/8, so that the estimates of lines add up to exactly that of their text."""
    data = text.encode("utf-8", "backslashreplace") if isinstance(text, str) else text
    shape = b"." + data.translate(_SHAPE)
    letters, words = shape.count(b"a"), shape.count(b" a")
    other_bytes = len(data) - letters - words - shape.count(b" A")
    rare = len(data) - len(data.translate(None, b"jkqvxz"))
    clusters = data.translate(_CONSONANTS).count(b"ccc")
    unusual = shape.count(b".a") + rare + clusters + 2 * shape.count(b"a" * 10)
    return other_bytes + (letters + words) / 4 + unusual * 0.75
