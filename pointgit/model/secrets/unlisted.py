"""Random words that no table lists: tokens of unknown providers, and values in unknown layouts.

Ids and hashes are random too. So a word needs a prefix as tokens have, or a secret name beside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import merge

from pointgit.model.secrets.names import DESCRIPTIONS, HARMLESS, secrecy
from pointgit.model.secrets.signs import ALNUM, HEX, MARK, SMALL, Find, Signs, Span, compiled, is_uuid
from pointgit.model.secrets.values import (
    has_both_cases,
    is_coin_address,
    is_commit_id,
    is_generated,
    is_location,
    is_noise,
    is_random,
    is_stock,
    may_be_random,
    words,
)
from pointgit.model.secrets.view import EDGE, LINE_PREFIX

_DOT = ord(".")
_LONGEST = 400
_REACH = 200  # of a name
# Ids have up to about 30 letters and digits after their prefix, and tokens seldom fewer than 32.
_LONGER_THAN_IDS = 32

_SECRET_PARTS = set(b"api apikey key oat oauth pat pw sec secret sk tkn tok token".split())
_STAGES = set(b"live prod production sandbox test".split())
# In a prefix, or nearer to a value than a secret name, these say that it is something else.
_OTHER_THINGS = DESCRIPTIONS | set(
    b"""address call certificate challenge checksum chunk cid commit cs cursor etag evt file guid image
    integrity kid md mint msg nonce phc pk pub public publishable ref req resp rev run serial ses sess
    signature ssh state task thread thumbprint tmp toolu tooluse trace txn uid uuid""".split()
)
# Point's own output gives ids under these, next to a branch or a path that may be called `token`.
_ID_FIELDS = {b"head", b"new", b"old", b"parents", b"patch", b"point", b"tip"}
_NAME_SIGNS = (b"key", b"token", b"secret", b"pass", b"credential")
_NAME_ENDS = (b"key", b"token", b"secret", b"password", b"credential", b"credentials")
# A name does not reach past a mark or another value.
_EARLIER_VALUE = MARK + rb"|(?<![\w+/])(?=[A-Za-z+/]{0,40}\d)[A-Za-z\d+/]{20,}"
# A prefix that a tool printed, or the name of a file.
_NO_NAME = rb"(?m)^(?:%s)|(?<![\w/-])[\w/-]+\.[a-z]{1,4}\b(?![(.])" % LINE_PREFIX


def find_unlisted(text: bytes, signs: Signs, long_words: Iterable[Span]) -> Iterator[Find]:
    names = iter(merge(*map(signs.ends, _NAME_SIGNS)))
    name_end, done = -_REACH - 1, 0
    for start, end in long_words:
        if start < done:
            continue
        if not (word := text[start:end]).isalnum() or text[start - 1] == _DOT:
            start = end - len(word := word.lstrip(b"-"))  # without a diff sign
            if may_be_random(word) and (span := _token(text, start, end)):
                yield *span, "token"
                continue
        while name_end < start - _REACH:
            name_end = next(names, len(text) + _REACH)
        if name_end > end + _REACH or not may_be_random(word):
            continue
        first, done = _base64_around(text, start, end)
        if done - first <= _LONGEST:
            is_path = is_location(text[first:done]) or text.endswith((b".", b"-", b"_"), 0, first)
            span = (start, end) if is_path else (first, done)
            if _is_named(text, *span):
                yield *span, "secret"


def _token(text: bytes, start: int, end: int) -> Span | None:
    """A short prefix and a long random body, as in `acme_live_...`."""
    if text.endswith(b".", 0, start):
        lead = text[max(0, start - 8) : start - 1]
        if (before := lead.rstrip(SMALL)) != lead and before[-1:] not in ALNUM + b"./_-":
            start -= len(lead) - len(before) + 1
    if end - start > _LONGEST:
        return None
    prefix, body = _split_prefix(text[start:end])
    if not prefix or not _OTHER_THINGS.isdisjoint(words(b" ".join(prefix))):
        return None
    if _says_secret(prefix):
        is_token = _may_be_secret(prefix, body) and not _is_build_name(text[start:end], prefix, body)
    else:
        # A string that holds nothing else and has no name may be the id of a Session in a manifest.
        is_whole = text.endswith(EDGE, 0, start) and b":" not in text[max(0, start - 3) : start]
        is_token = _outgrows_ids(prefix, body) and not (is_whole and text.startswith(EDGE, end))
    if not is_token or _is_used_as_id(text, start, end):
        return None
    rest = compiled(rb"(?:[+/][\w+/-]{0,300})?=*").match(text, end)
    is_base64 = rest and (b"+" in rest[0] or rest[0].endswith(b"=") or is_random(rest[0], 8))
    return start, rest.end() if rest and is_base64 else end


def _split_prefix(word: bytes) -> tuple[list[bytes], bytes]:
    """Up to four short parts, in small letters, and the body that follows them."""
    prefix: list[bytes] = []
    for part in word.replace(b"-", b"_").replace(b".", b"_").split(b"_", 4)[:-1]:
        is_word = part[:1].isalpha() and (part[1:].lower() == part[1:] or part.isupper())
        if not is_word or len(part) > 12 or len(word) - len(part) <= 20 or is_uuid(word):
            break
        prefix.append(part.lower())
        word = word[len(part) + 1 :]
    return prefix, word


def _says_secret(prefix: list[bytes]) -> bool:
    parts = words(b" ".join(prefix))
    ends_as_secret_key = prefix[0].endswith(b"sk") and prefix[0][-3:-2] not in b"aeiou"  # gsk, but not disk
    has_stage = len(prefix) > 1 and prefix[-1] in _STAGES
    return HARMLESS.isdisjoint(parts) and (
        ends_as_secret_key or has_stage or not _SECRET_PARTS.isdisjoint(parts)
    )


def _may_be_secret(prefix: list[bytes], body: bytes) -> bool:
    if is_uuid(body):  # more often the name of a job or a file, as in `key-<UUID>`
        return prefix[0].endswith(b"sk")
    return len(body) >= 32 and is_generated(body) if _is_hex(body) else is_noise(body)


def _is_build_name(word: bytes, prefix: list[bytes], body: bytes) -> bool:
    """Images, caches and test databases are named like `api-<commit>` and `shop_test_<UUID in hex>`."""
    only_hints = (_SECRET_PARTS - {b"api"}).isdisjoint(prefix) and not prefix[0].endswith(b"sk")
    if not only_hints or body.strip(HEX):
        return False
    if len(body) == 32:
        return prefix[-1] == b"test"
    return len(body) in (40, 64) and word.endswith(b"-" + body)


def _outgrows_ids(prefix: list[bytes], body: bytes) -> bool:
    """Is the body longer than an id, and no hash?"""
    if len(prefix) > 3 or len(prefix[0]) < 2 or not HARMLESS.isdisjoint(prefix) or _is_hex(body):
        return False
    # A few letters and a dash begin some strings of URL-safe base64 by chance.
    is_word = len(prefix[0]) > 2 and prefix[0].isalpha()
    shortest = _LONGER_THAN_IDS if has_both_cases(body) else 40
    return (is_word or len(prefix) > 1 or body.isalnum()) and len(body) >= shortest and is_noise(body)


def _is_hex(value: bytes) -> bool:
    return not value.lower().translate(None, HEX + b"-_")


def _is_used_as_id(text: bytes, start: int, end: int) -> bool:
    """Is the word a part of a path or a file name, cut short, or the value of a name such as `user_id`?"""
    before, after = text[max(0, start - 40) : start], text[end : end + 2]
    if before.endswith((b"/", b"+", b"#", b"@")) and before[-2:-1].isalnum():
        return not before.endswith((b"/token/", b"/secret/"))
    if after == b".." or (after.startswith(b".") and after[1:].isalpha()):
        return True
    if before.endswith(b" h1:"):  # in go.sum
        return True
    name = before.rstrip(b" \"'\xff")
    return name.endswith((b":", b"=")) and not _OTHER_THINGS.isdisjoint(words(name)[-1:])


def _base64_around(text: bytes, start: int, end: int) -> Span:
    if text.endswith((b"+", b"/"), 0, start):
        lead = text[max(0, start - 100) : start]
        start -= len(lead[len(lead.rstrip(ALNUM + b"+/")) :].removeprefix(b"+"))
    rest = text.startswith((b"+", b"/", b"="), end) and compiled(rb"[A-Za-z\d+/]*=*").match(text, end)
    return start, rest.end() if rest else end


def _is_named(text: bytes, start: int, end: int) -> bool:
    """Is it a random value, and the nearest word that says what it is a secret name?"""
    before = text[max(0, start - _REACH) : start].rpartition(EDGE)[2].replace(b"\v", b"\n")
    after = text[end : end + 40].partition(EDGE)[0].replace(b"\v", b"\n").partition(b"\n")[0]
    after = after.partition(b"[REDACTED:")[0]  # or each mark would name the value before it
    value, near = text[start:end], (before + after).lower()
    if len(value) < 24 or not any(name in near for name in _NAME_ENDS):
        return False
    if (
        not is_noise(value)
        or is_coin_address(value)
        or _split_prefix(value)[0]
        or _is_used_as_id(text, start, end)
    ):
        return False
    *above, line = compiled(_NO_NAME).sub(b"", compiled(_EARLIER_VALUE).split(before)[-1]).split(b"\n")
    if is_commit_id(value) and not _assigns(line):
        return False
    if len(value) in (40, 64) and _is_hex(value) and not _ID_FIELDS.isdisjoint(words(line)[-1:]):
        return False
    if not has_both_cases(value):
        return len(value) >= 32 and _leads_to_secret(line)
    names = _naming(line[-80:])[-1:]
    if not names and is_stock(line):  # a line such as `value: ...`
        names = _naming(b" ".join(above[-4:]))[-1:]
    names = names or _naming(after)
    return bool(names) and all(names)


def _assigns(line: bytes) -> bool:
    """A commit id often follows a title or a branch that speaks of a token, but not in these ways."""
    line = line.rstrip()
    return line.endswith((b'"', b"'", b"=", b">", b"<-")) or (line.endswith(b":") and b" for " in line)


def _leads_to_secret(line: bytes) -> bool:
    """A hash may stand in any sentence, so the name has to be next to it or give it as its value."""
    gives_value = line.rstrip(b" \"'`").endswith((b":", b"=", b"->", b"<-", b">", b"(", b",", b" is"))
    parts = words(line)
    if gives_value:
        return _naming(b" ".join(parts[-5:]))[-1:] == [True]
    return bool(parts) and parts[-1].endswith(_NAME_ENDS) and _naming(b" ".join(parts[-2:]))[-1:] == [True]


def _naming(text: bytes) -> list[bool]:
    """For each word that says what a value is, whether it says that it is a secret."""
    parts = words(text)
    sorts = (
        ("password", "credential", "key")
        if b"api" in parts or b"auth" in parts
        else ("password", "credential")
    )
    return [
        word not in _OTHER_THINGS and secrecy(before + b"_" + word) in sorts
        for before, word in zip([b"", *parts], parts, strict=False)
        if word in _OTHER_THINGS or word.endswith(_NAME_ENDS)
    ]
