"""Values given to a name that says they are secret: in env, shell, JSON, YAML, TOML, XML, flags and code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from pointgit.model.secrets.values import (
    has_digit,
    is_constant,
    is_credential,
    is_generated,
    is_password,
    is_random,
    words,
)

# Every secret name holds one of these.
_SIGNS = (b"pass", b"pw", b"secret", b"token", b"key", b"auth", b"credential", b"cookie", b"_pat")

_PASSWORD_ENDS = (b"password", b"passwd", b"passphrase", b"secret", b"secretkey", b"requirepass", b"sshpass")
_SHORT_PASSWORDS = {b"pass", b"pwd", b"pw"}
_CREDENTIAL_ENDS = (b"token", b"apikey", b"accesskey", b"privatekey", b"credential", b"credentials")
_SECRET_KEYS = set(
    b"""access account admin api app auth client consumer encryption hmac jwt license master private service
    session shared signing subscription""".split()
)
# A key or token of one of these sorts opens nothing.
_HARMLESS = set(
    b"""cache cancel change client continuation csrf cursor foreign gpg host idempotency lock next object page
    pagination partition primary pub public publishable request resume row site sort sync xsrf""".split()
)
# These follow a secret's name and leave it a secret: SECRET_KEY_BASE, DB_PASSWORD_PROD.
_QUALIFIERS = set(
    b"""b backup base confirmation data dev hex live local new old prod production staging string test v
    value""".split()
)
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

# The rest of the name, and what joins it to the value.
_OPERATOR = (
    rb"([\w-]{0,40})(?![\w-])("
    rb"""["'\xff]?\]?(?:: ?[\w&\[\]]{3,14} (?==))?[ \t]{0,40}(?:=>|[:?]?=(?!=)|:-?(?!:))[ \t]{0,40}"""
    rb"""|["'\xff]?,?\s{1,40}["'\xff]?value["'\xff]?[:=] ?"""  # name: NAME, value: ...
    rb"""|["'\xff], ?(?=["'\xff])"""  # getenv("NAME", "...")
    rb"|>"  # <name>...
    rb"| {1,9}(?=\S))"  # --name ...
)
_QUOTED = rb"""[bru]?(?:\xff([^\xff\n]{0,4096})\xff|(["'`])\2{0,2}([^\n\xff]{0,4096}?)\2(?!\w))"""
_BARE = rb"""[^\s"'`\x00\xff]{1,200}"""
_BARE_END = rb"[&;](?:[\w. -]{1,30}=|&)|</"
_CODE = (
    rb"[(\[{<*&!@$|>~+-]\D*$"  # an operator or a bracket first
    rb"|[\w.?:>-]*[(\[<](?:\D*$|.*[)\]>]$)"  # a call or an index
    rb"|[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)+!?$"  # an attribute
)


@lru_cache(maxsize=1024)
def secrecy(name: bytes) -> str | None:
    """What a name promises: a "password", a "credential", a "key" that may be either, or nothing."""
    parts = words(name)
    while len(parts) > 1 and parts[-1] in _QUALIFIERS:
        parts.pop()
    before, last = [b"", b"", *parts][-2:]
    if last.endswith(_PASSWORD_ENDS) or (before, last) == (b"secret", b"key"):
        return "password"
    if last in _SHORT_PASSWORDS or last in (b"dbpass", b"pgpass"):
        return (
            "password"
            if name.isupper() or last != b"pass" or before in (b"", b"db", b"smtp")
            else "credential"
        )
    if last == b"key" and before in _SECRET_KEYS:
        return "credential"
    if before in _HARMLESS:
        return None
    if last.endswith(_CREDENTIAL_ENDS) or last in (b"auth", b"authorization", b"pat"):
        return "credential"
    if last in (b"key", b"keys", b"tokens", b"secrets", b"cookie"):
        return "key"
    # GITHUB_TOKEN_CI is a secret and SECRET_ID is not.
    described = last in (
        b"id",
        b"ids",
        b"sha",
        b"hash",
        b"digest",
        b"fingerprint",
        b"name",
        b"arn",
        b"version",
    )
    return "key" if not described and {b"password", b"secret", b"token", b"api"} & set(parts) else None


def find_assignments(text: bytes, lower: bytes) -> Iterator[tuple[int, int, str]]:
    operator = None
    for sign in _SIGNS:
        at = lower.find(sign)
        while at >= 0:
            operator = operator or re.compile(_OPERATOR)
            resume = at + len(sign)
            if (match := operator.match(text, resume)) and (find := _assigned(text, match)):
                yield find
                resume = find[1]
            at = lower.find(sign, resume)


def _assigned(text: bytes, match: re.Match[bytes]) -> tuple[int, int, str] | None:
    lead = text[max(0, match.end(1) - 100) : match.end(1)]
    before = lead.rstrip(_NAME_BYTES)
    name, operator = lead[len(before) :], match[2]
    if operator.isspace() and not (name.startswith(b"--") or name.isupper() or b"_" in name):
        return None
    sort = secrecy(name)
    if sort is None or (operator == b">" and not before.endswith(b"<")):
        return None

    if quoted := re.compile(_QUOTED).match(text, match.end()):
        start, end = quoted.span(quoted.lastindex or 0)
        # The quote in `input("Password: ") + "x"` closes a string.
        found = text[start : start + 1] not in b" ),+" and _fits(sort, name, operator, text[start:end])
    elif bare := re.compile(_BARE).match(text, match.end()):
        cut = re.search(_BARE_END, bare[0])
        value = bare[0][: cut.start() if cut else None].rstrip(b",;.:)]}\\")
        start, end = bare.start(), bare.start() + len(value)
        found = _is_literal(before, name, operator, value, text[end : end + 2]) and _fits(
            sort, name, operator, value
        )
        if found and len(value) > 190 and (rest := re.compile(_BARE.replace(b"200", b"")).match(text, end)):
            end = rest.end()
    else:
        return None
    return (start, end, "password" if b"pass" in name.lower() else "secret") if found else None


def _fits(sort: str, name: bytes, operator: bytes, value: bytes) -> bool:
    """Is the value a secret, given how much the name and the operator promise?"""
    if sort == "key":
        # Outside the environment, a key in hex is a checksum or an id.
        hexadecimal = not value.strip(b"0123456789abcdefABCDEF-")
        return is_generated(value) and (name.isupper() or not (hexadecimal or value.islower()))
    listed = operator.rstrip().endswith(b",") or operator.isspace()
    if sort == "credential" or (listed and not name.startswith(b"--")):
        return is_credential(value)
    if not has_digit(value) and (is_constant(value) or words(value)[-1:] == words(name)[-1:]):
        return False
    return is_password(value)


def _is_literal(before: bytes, name: bytes, operator: bytes, value: bytes, after: bytes) -> bool:
    """Is a value without quotes the secret itself, and not code or prose?"""
    if len(value) < 4:
        return False
    if is_random(value) and b"(" not in value:
        return True
    if re.match(_CODE, value):
        return False
    if not value.replace(b"_", b"").isalnum():
        return has_digit(value) or after[:1] != b" " or operator == b"="
    if has_digit(value.rstrip(b"0123456789")) or has_digit(value[-2:-1]):
        return not is_constant(value)
    # What is left could be a variable, so it counts only where variables are not written like this.
    if b"_" in value or after[:1] in (b",", b")"):
        return False
    if operator == b"=":
        return name.isupper() or name.startswith(b"--") or before[-1:] in b"\n\v\xff;&?."
    ends_line = after[:1] in b"\r\n\v\xff" or after == b" #"
    return ends_line and operator.strip() == b":" and (value.islower() or has_digit(value))
