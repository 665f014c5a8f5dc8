"""Tell a secret value from a placeholder, a name or a piece of code."""

from __future__ import annotations

import re

_SMALL = b"abcdefghijklmnopqrstuvwxyz"
_DIGITS = b"0123456789"
_SHAPE = bytes(
    ord("a" if byte in _SMALL else "A" if byte in _SMALL.upper() else "0" if byte in _DIGITS else " ")
    for byte in range(256)
)

# A value made of these words alone stands in for a secret, or is a setting or a type.
_STOCK_WORDS = frozenset(
    b"""a abc access admin an and any api app auth authorization bad bar basic baz bearer bool boolean bytes
    change changed changeit client confirm credential credentials current data database db def default
    disabled empty enabled env error false field foo foobar form from github goes hash hashed header here
    hidden id in include incorrect input int integer invalid is it jwt key keys login long masked me missing
    my name new nil no none not null number oauth object of off ok old omit on optional or other pass passwd
    password passwords passphrase phrase plain private prompt proxy pw pwd random raw refresh removed replace
    required reset s same secret secrets secure session set some str string test testing text the this to
    todo token tokens true type undefined unknown unset user username valid value var word wrong xyz
    yes""".split()
)
_STAND_INS = (
    *(b"example", b"your", b"placeholder", b"redacted", b"changeme", b"dummy", b"sample"),
    *(b"xxxxx", b"***", b"...", "…".encode(), "••".encode(), b"00000000000"),
)
_TEMPLATE = (
    rb"\$[{(]|\{\{|#\{|%\(|<%|\{[\w.\[\]'\"()!:]*\}|^\$(?:[A-Z_][A-Z\d_]*|[a-zA-Z_:.]+\d?|\d)(?!\w)"
    rb"|^<.*>$|^\[.*\]$|^%\w+%$|%[sdrvq](?![^\W_])|^(?:__|@)\w+(?:__|@)$"
)


def words(name: bytes) -> list[bytes]:
    """The words of `dbPassword2` or `DB_PASSWORD`, in small letters and without digits."""
    return [word.lower() for word in re.findall(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def has_digit(value: bytes) -> bool:
    return b"0" in value.translate(_SHAPE)


def is_stand_in(value: bytes) -> bool:
    """Does the value say that it is an example, or that it was masked?"""
    lower = value.lower()
    # A long random value spells a short word now and then, but hardly ever in one case.
    return any(
        sign in lower and (sign in value or sign.upper() in value or len(value) < 32) for sign in _STAND_INS
    )


def is_random(value: bytes, length: int = 16) -> bool:
    """Is it at least `length` long, and does it change between letters, digits and case as words do not?"""
    if len(value) < length or b" " in value:
        return False
    shape = value.translate(_SHAPE)
    changes = sum(map(shape.count, (b"a0", b"A0", b"0a", b"0A")))
    in_words = sum(map(len, re.findall(rb"A?aaa+|(?<![^ ])AAA+(?![^ ])", shape)))
    if changes >= 3 and b"A" not in shape:
        return changes * 8 >= len(value) or in_words * 2 < len(value)
    return (changes + shape.count(b"aA")) * 8 >= len(value) > in_words * 1.3


def is_password(value: bytes) -> bool:
    """Could a person have chosen this as a password?"""
    if len(value) < 4 or len(set(value)) < 3 or is_stand_in(value) or _is_location(value):
        return False
    if re.search(_TEMPLATE, value):
        return False
    parts = words(value)
    if has_digit(value):
        return b" " not in value or _STOCK_WORDS.isdisjoint(parts)
    if b" " in value:
        return len(parts) > 2 and value.replace(b" ", b"").isalpha() and _STOCK_WORDS.isdisjoint(parts)
    return not _STOCK_WORDS.issuperset(parts) or (not value.isascii() and len(value) > 9)


def is_credential(value: bytes) -> bool:
    """Could this be an API key or a token? Parsers call any word a token, so a word is not enough."""
    if len(value) < 8 or b" " in value or not is_password(value):
        return False
    return is_random(value) or (has_digit(value) and len(value) >= 10 and not is_constant(value))


def is_generated(value: bytes) -> bool:
    """Is this surely the output of a random generator?"""
    return is_random(value, 20) and is_password(value) and re.fullmatch(rb"[\w+/=.~-]+", value) is not None


def is_constant(value: bytes) -> bool:
    return b"_" in value and value.isupper() and value.replace(b"_", b"").isalnum()


def _is_location(value: bytes) -> bool:
    if value.startswith((b"/", b"./", b"../", b"~/")) or value[1:3] == b":\\":
        return b"." in value or not is_random(value, 20) or value.islower()
    return (
        b"://" in value or value.startswith(b"arn:") or value.endswith((b".pem", b".key", b".json", b".txt"))
    )
