"""Values that stand apart from their secret name: in lists, tables, Markdown and sentences.

Ordinary words stand in such places too, so a value needs more evidence than in an assignment.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pointgit.model.secrets.names import SIGNS, kind_of, name_before, secrecy
from pointgit.model.secrets.signs import Signs, compiled
from pointgit.model.secrets.values import has_digit, is_generated, is_key, is_scrambled, is_unmistakable

# The rest of a name, and the start of a layout. Only the layouts that a text holds are compiled.
_START = (
    rb"""([\w-]{0,40})(?![\w-])["'`*\xff]{0,3}(?:(?P<array> ?[:=] ?\[)"""
    rb"|(?P<below>: ?[*>|-]{0,2}(?=[\r\n\v]))|(?P<block> \{(?=[\r\n\v]))"
    rb"|(?P<cell> {0,60}(?:\| |\xe2\x94\x82))"
    rb"|(?P<label>(?: \d| \[\S{1,24}\])?:\**|\*| is| to| \|\|| \?\?| --body|,ParameterValue="
    rb"| (?=['` ])|\t|(?<=[ey]pass) )(?= {0,60}\S{0,24}[\d!@#$%&?<{+-]))"
)
# A line number, a grep prefix or a diff sign.
_PREFIX = rb" {0,6}\d{1,6}(?:\t|\xe2\x86\x92)|[\w./-]{1,80}[:-]\d{1,6}[:-]|[+-](?![^\s-])"
_NEW_LINE = rb"(?:(?:\r?\n|\v)(?:%s)? {0,40})" % _PREFIX
_LINE_END = rb"""(?=[\r\n\v\xff"])"""
_VALUE = rb"""["'`]?([^\s"'`|\xff]{6,500})(?![^\s"'`|\xff])"""
_VALUES = {
    "below": _NEW_LINE + rb"{1,4}(?:```\w{0,9}" + _NEW_LINE + rb"{1,2})?" + _VALUE + rb"[`']? ?" + _LINE_END,
    "block": rb'[^{}]{0,300}?\bdefault {1,20}= "([^"\n\xff]{6,500})"',  # a Terraform variable
    "cell": rb" {0,60}" + _VALUE + rb"`? {0,200}(?:\||\xe2\x94\x82)",
    "label": rb":? {0,60}" + _VALUE,
}
_ITEM = rb"""([^\s"'\xff]{1,500})"""
_ITEMS = {
    "array": _NEW_LINE + rb"""{0,2} ?["'\xff]""" + _ITEM + rb"""["'\xff],?""",
    "below": _NEW_LINE + rb"""{1,2}- ["']?""" + _ITEM + rb"""["']?(?: +#[^\r\n\v\xff]{0,200})?""" + _LINE_END,
}


def find_labelled(text: bytes, signs: Signs) -> Iterator[tuple[int, int, str]]:
    starts = compiled(_START)
    for sign in SIGNS:
        done = 0
        for end in signs.ends(sign):
            if end <= done or not (start := starts.match(text, end)) or not (name := _name(text, start)):
                continue
            # A list under `secrets` holds names, and one under `password` holds rules.
            holds_passwords = name.lower().endswith(b"passwords")
            for item in _items(text, start):
                done = item.end()
                if (
                    is_unmistakable(item[1])
                    if holds_passwords
                    else _is_made(name.removesuffix(b"s"), item[1])
                ):
                    yield *item.span(1), kind_of(name)
            if span := _value(text, name, start):
                done = span[1]
                yield *span, kind_of(name)


def _name(text: bytes, start: re.Match[bytes]) -> bytes | None:
    """The secret name that a layout belongs to."""
    before, name = name_before(text, start.end(1))
    if name.lower() in (b"key", b"keys") and before.endswith(b" "):  # API key
        name = name_before(before, len(before) - 1)[1] + b" " + name
    elif start["label"] == b":" and not start[0].endswith((b"*:", b"`:")):  # a plain assignment
        return None
    if start["cell"] and before.endswith(b"."):  # a filter in a template
        return None
    return name if secrecy(name) else None


def _items(text: bytes, start: re.Match[bytes]) -> Iterator[re.Match[bytes]]:
    pattern, position = _ITEMS.get(start.lastgroup or ""), start.end()
    while pattern and (item := compiled(pattern).match(text, position)) and not _opens_mapping(item[1]):
        position = item.end()
        yield item


def _opens_mapping(item: bytes) -> bool:
    return item.endswith(b":") and not is_scrambled(item)


def _value(text: bytes, name: bytes, start: re.Match[bytes]) -> tuple[int, int] | None:
    pattern = _VALUES.get(start.lastgroup or "")
    if not (match := pattern and compiled(pattern).match(text, start.end())):
        return None
    value = match[1].rstrip(b".,;")
    is_chosen = secrecy(name) == "password" and b"secret" not in name.lower()
    is_secret = is_unmistakable(value) if is_chosen else _is_made(name, value)
    return (match.start(1), match.start(1) + len(value)) if is_secret else None


def _is_made(name: bytes, value: bytes) -> bool:
    """Is the value a secret from a generator, given how much its name promises?"""
    if (sort := secrecy(name)) in ("key", None):
        return sort == "key" and is_key(name, value)
    return (is_generated(value) and has_digit(value)) or (is_scrambled(value) and is_unmistakable(value))
