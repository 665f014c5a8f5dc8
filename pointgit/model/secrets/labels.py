"""Values that stand apart from their secret name: in lists, tables, CSV, Markdown and sentences.

Ordinary words stand in such places too, so a value needs more evidence than in an assignment.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pointgit.model.secrets.names import Name, secrecy
from pointgit.model.secrets.signs import DIGITS, Span, compiled
from pointgit.model.secrets.values import has_digit, is_generated, is_key, is_scrambled, is_unmistakable
from pointgit.model.secrets.view import LINE_BREAKS, LINE_PREFIX

_BAR = "│".encode()
_NOT_IN_WORDS = DIGITS + b"!@#$%&?<{+-"
_LABEL = (
    rb"""["'`*\xff]{0,3}"""
    rb"(?:(?: \d| \[\S{1,24}\])?:\**|\*| is| to| \|\|| \?\?| --body|,ParameterValue="
    rb"| (?=['` ])|\t|(?<=[ey]pass) )"
    rb"(?= {0,60}\S{0,24}[%s])" % _NOT_IN_WORDS
)
_NEW_LINE = rb"(?:(?:\r?\n|\v)(?:%s)? {0,40})" % LINE_PREFIX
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
_ROW = rb"(?:%s)?([^\r\n\v\xff]{1,2000})(?:\r?\n|\v{1,2}|(?=\xff))" % LINE_PREFIX
_IN_CELL = rb"(?!\xe2\x94\x82)[^\s|,]"
_CELL = rb"%s(?: ?%s)*" % (_IN_CELL, _IN_CELL)
_LINE_START = rb'[\n\v\xff]|": "'  # the last opens a string of nested JSON
_RULER = " -+=:|─┼├┤".encode()


def find_labelled(text: bytes, name: Name) -> tuple[list[Span], int]:
    """The secrets under the name, and how far the text was read."""
    if _is_other_pass(name) or not (found := _layout(text, name)) or not secrecy(label := name.label):
        return [], name.end
    layout, rest = found
    start = name.end + len(name.after) - len(rest)
    spans, done = [], name.end
    if (layout == "array" and not rest.startswith(b"]")) or (layout == "below" and b"- " in rest):
        for item in _items(text, layout, start):
            done = item.end()
            if _is_secret_item(name, item[1]):
                spans.append(item.span(1))
    if span := _value(text, label, layout, start):
        return [*spans, span], span[1]
    return spans, done


def _is_other_pass(name: Name) -> bool:
    """Is it a test's verdict, or the verb?"""
    return name.word == b"PASS" or (name.word.lower() == b"pass" and name.after.startswith(b" to "))


def _layout(text: bytes, name: Name) -> tuple[str, bytes] | None:
    """The layout that follows the name, and the text from where its values start."""
    closed = name.after.lstrip(b"\"'`*\xff")
    after = closed.lstrip(b" ")
    if after.startswith((b":[", b": [", b"=[", b"= [")):
        return "array", after.partition(b"[")[2]
    if closed.startswith(b":") and (rest := closed[1:].lstrip(b" *>|-")).startswith(LINE_BREAKS):
        return "below", rest
    if closed.startswith(b" {") and after[1:].startswith(LINE_BREAKS):
        return "block", after[1:]
    if after.startswith((b"| ", _BAR)):
        is_filter = name.before.endswith(b".")  # in a template
        return None if is_filter else ("cell", after[1:] if after.startswith(b"|") else after[len(_BAR) :])
    if _may_be_label(name) and (match := compiled(_LABEL).match(text, name.end)):
        return "label", name.after[len(match[0]) :]
    return None


def _may_be_label(name: Name) -> bool:
    """Rule out what is common in code and prose: an assignment, an argument, or the next word."""
    after = name.after.lstrip(b"\"'\xff")
    next_words = b"".join(after.split(None, 4)[:4])
    if next_words.translate(None, _NOT_IN_WORDS) == next_words:
        return False
    if after.startswith(b":"):
        return after.startswith(b":*") or name.label != name.word
    if after.startswith(b" ") and (after[1:2].isalpha() or after[1:2] in b"=("):
        return after.startswith((b" is", b" to")) or name.word.endswith((b"epass", b"ypass"))
    return after.startswith((b" ", b"`", b"*", b"\t", b",P"))


def _items(text: bytes, layout: str, position: int) -> Iterator[re.Match[bytes]]:
    while (item := compiled(_ITEMS[layout]).match(text, position)) and not _opens_mapping(item[1]):
        position = item.end()
        yield item


def _opens_mapping(item: bytes) -> bool:
    return item.endswith(b":") and not is_scrambled(item)


def _value(text: bytes, name: bytes, layout: str, start: int) -> Span | None:
    pattern = _VALUES.get(layout)
    if not (match := pattern and compiled(pattern).match(text, start)):
        return None
    value = match[1].rstrip(b".,;")
    return (match.start(1), match.start(1) + len(value)) if _is_secret(name, value) else None


def find_in_columns(text: bytes, name: Name) -> tuple[list[Span], int]:
    """The secrets in all columns of the table that the name heads, and how far the text was read."""
    line = compiled(_LINE_START).split(name.before)[-1]
    header = compiled(_ROW).match(text, name.end - len(name.word) - len(line))
    if not header:  # the line is too long
        return [], name.end + len(name.after)
    if not (row := compiled(_ROW).match(text, header.end())):
        return [], header.end()
    titles = [title.strip(b'*`"') for title in compiled(_CELL).findall(header[1])]
    is_csv = b"," in header[1] and b" " not in header[1]
    if len(titles) < 2 or not (is_csv or header[1].isupper() or not row[1].strip(_RULER)):
        return [], header.end()
    secret = {index: title for index, title in enumerate(titles) if secrecy(title)}
    spans, done = [], header.end()
    while row:
        cells = list(compiled(_CELL).finditer(text, *row.span(1)))
        if row[1].strip(_RULER):
            if len(cells) != len(titles):
                break
            for index, title in secret.items():
                if _is_secret(title, value := cells[index][0].strip(b'`"}')):
                    start = text.index(value, cells[index].start())
                    spans.append((start, start + len(value)))
        done, row = row.end(), compiled(_ROW).match(text, row.end())
    return spans, done


def _is_secret(name: bytes, value: bytes) -> bool:
    is_chosen = secrecy(name) == "password" and b"secret" not in name.lower()
    return is_unmistakable(value) if is_chosen else _is_from_generator(name, value)


def _is_secret_item(name: Name, item: bytes) -> bool:
    if name.holds_passwords:
        return is_unmistakable(item)
    return _is_from_generator(name.label.removesuffix(b"s"), item)


def _is_from_generator(name: bytes, value: bytes) -> bool:
    if (sort := secrecy(name)) in ("key", None):
        return sort == "key" and is_key(name, value)
    return (is_generated(value) and has_digit(value)) or (is_scrambled(value) and is_unmistakable(value))
