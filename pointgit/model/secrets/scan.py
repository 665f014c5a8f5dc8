"""Find the built-in kinds of secret in a view, where \\xff is the edge of a JSON string.

Most texts hold no secret, and a process scans only a few. So a module of rules is imported, and a
regex compiled, only once a plain search has shown that it could match.

To keep the scan linear, a repeat in a regex has an upper bound unless nothing after it can fail.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from pointgit.model.secrets.contexts import find_in_context
from pointgit.model.secrets.names import SIGNS, Name, may_head_column, secret_names
from pointgit.model.secrets.signs import Find, Signs, long_words
from pointgit.model.secrets.values import may_be_random


def scan(text: bytes) -> Iterator[Find]:
    """Finds may overlap. The more exact kinds come first."""
    signs = Signs(text)
    if b"PRIVATE KEY" in text:
        from pointgit.model.secrets.private_keys import find_key_blocks

        yield from find_key_blocks(text)
    if words := long_words(text):
        from pointgit.model.secrets.tokens import find_tokens

        yield from find_tokens(text, words)
    if signs.ends(b"kty"):
        from pointgit.model.secrets.private_keys import find_web_keys

        yield from find_web_keys(text, signs)
    yield from find_in_context(text, signs)
    for sign in SIGNS:
        yield from _values_of_names(text, secret_names(text, signs.ends(sign)))
    if any(may_be_random(text[start:end]) for start, end in words):
        from pointgit.model.secrets.unlisted import find_unlisted

        yield from find_unlisted(text, signs, words)


def _values_of_names(text: bytes, names: Iterator[Name]) -> Iterator[Find]:
    if not (first := next(names, None)):
        return
    from pointgit.model.secrets.assignments import find_assigned
    from pointgit.model.secrets.labels import find_in_columns, find_labelled

    assigned = labelled = tabled = 0  # names inside a value are passed over, so that no text is read often
    for name in chain([first], names):
        spans = []
        if name.end > assigned and (span := find_assigned(text, name)):
            spans, assigned = [span], span[1]
        if name.end > labelled:
            found, labelled = find_labelled(text, name)
            spans += found
        if name.end > tabled and may_head_column(name):
            found, tabled = find_in_columns(text, name)
            spans += found
        for start, end in spans:
            yield start, end, name.kind
