"""The strings in a line of JSON that may have been cut anywhere, so that no parser would take it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

# The closing quote is optional, or each unclosed one would cost a scan to the end.
_STRING = r'"([^"\\]*(?:\\.[^"\\]*)*)("?)'
_TOKEN = rf"{_STRING}(\s*:)?|(?<=[:,\[])\s*(-?\d[\d.]*|true|false|null)"
# With a quote for each string. It may start with the end of a word such as `false`.
_SKELETON = r'(?:[a-z]{1,4}(?=[,\]}]))?(?:"(?=\s*(?:[,:\]}]|$))|[\s\d,:\[\]{}.eE+-]|true|false|null)*'
_ESCAPES = r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+'


class Token(NamedTuple):
    text: str
    kind: Literal["key", "string", "other"] = "string"
    starts: bool = True
    """False if its start was cut off."""
    ends: bool = True
    """False if its end was."""


def tokens(line: str, inside: bool = False) -> Iterator[Token]:
    """The keys and the scalar values, in order. `inside` says that the line starts within a string."""
    for found in re.finditer(_TOKEN, _reopened(line) if inside else line):
        if found[4]:
            yield Token(found[4], "other")
        else:
            starts = not inside or found.start() > 0
            yield Token(unescaped(found[1]), "key" if found[3] else "string", starts, bool(found[2]))


def could_be_json(line: str, inside: bool) -> bool:
    """Whether nothing but JSON stands between its strings."""
    return bool(re.fullmatch(_SKELETON, re.sub(_STRING, '"', _reopened(line) if inside else line)))


def _reopened(line: str) -> str:
    """A quote that cannot be closing the string has lost its backslash."""
    return ('"\\' if re.match(r'"[^\s:,\]}]', line) else '"') + line


def unescaped(text: str) -> str:
    """What is left of an escape that was cut stays as it is."""
    return re.sub(_ESCAPES, lambda found: json.loads(f'"{found[0]}"'), text)
