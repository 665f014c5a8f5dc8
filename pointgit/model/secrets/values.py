"""Tell a secret value from a placeholder, a name or a piece of code."""

from __future__ import annotations

import re

from pointgit.model.secrets.signs import HEX, SHAPE, SMALL, WORD, compiled, long_runs, shapes

_ENCODED = WORD + b"+/=.~%"
_ENCODED_RUNS = shapes(a=_ENCODED)
_SMALL_ONLY = SMALL.rjust(ord("z") + 1).ljust(256)  # a table that blanks every other byte

# A value made of these words alone stands in for a secret, or is a setting or a type.
_STOCK_WORDS = frozenset(
    b"""a abc access admin an and any api app auth authorization bad bar basic baz bearer bool boolean bytes
    change changed changeit client confirm credential credentials current data database db def default
    disabled empty enabled env error fake false field foo foobar form from github goes hash hashed header here
    hidden id in include incorrect input int integer invalid is it jwt key keys login long masked me missing
    mock my name new nil no none not null number oauth object of off ok old omit on optional or other pass
    passwd password passwords passphrase phrase plain private prompt proxy pw pwd random raw refresh removed
    replace required reset s same secret secrets secure session set some str string test testing text the
    this to todo token tokens true type undefined unknown unset user username valid value var word wrong xyz
    yes tiger mypass mypassword mysecret mytoken newpassword somepassword testpass testpassword""".split()
    # The label of a password field in other languages
    + b"""adgangskode contrasena de geslo haslo heslo jelszo kata kennwort lozinka mot parola parool passe
    passord passwort salasana sandi senha wachtwoord""".split()
)
_STAND_INS = (
    *(b"example", b"your", b"placeholder", b"redacted", b"changeme", b"dummy", b"sample"),
    *(b"xxxxx", b"***", b"...", "…".encode(), "••".encode(), b"00000000"),
)
_TEMPLATE = (
    rb"\$\{[\w{!#]|\$\([a-zA-Z_]{2}|\{\{|#\{|%\(\w+\)|<%=|\{[\w.\[\]'\"()!:]*\}"  # interpolation
    rb"|^\$(?:[A-Z_][A-Z\d_]*|[a-zA-Z_:.]+\d?|\d)(?:$|[/:,\\])"  # a variable
    rb"|^@?<.*>|^\[.*\]$|&lt;|^%\w+%$|(?:^|[ :=])%[sdrvq](?:$|[ :/@,])|^(?:__|@)\w+(?:__|@)$"  # a slot
    rb"|\[(?:\^|a-z|A-Z|0-9|-?\d\])|\(\?:|^\\[wdsS]"  # a regex or an index
    rb"|^--[a-z-]+$|^[\^~v]?\d+(?:\.\d+)+$"  # an option or a version
    rb"|^<[a-zA-Z_-]+$|:[x*]:\d+:\d"  # the first word of a slot, or a line of /etc/passwd
)
_SYMBOLS = b"!@#$%^&*()[]{}<>:?"
_SCRAMBLED = WORD + _SYMBOLS + b"=+~"
_WHOLE_TEMPLATE = rb"(?:[$#{]\{|\$\()[A-Za-z_]\w|\{\w\w.*\}$|<[\w-]+>$"
_NO_WORD = rb"[(\[{<=/:]|\.[a-z]+$|\.(?:pass|secret)"  # code, a path or a file name
_TECHNICAL = (
    rb"(?i)(?:sha|md|base|utf|argon|pbkdf|aes|rsa|[hr]s|oauth|u?int|v|x)-?\d+(?:id|[-_][\w-]*)?$"
    rb"|\d+(?:\.\d+m?|m)s$"  # a duration
)


def words(name: bytes) -> list[bytes]:
    """The words of `dbPassword2` or `DB_PASSWORD`, in small letters and without digits."""
    if name.islower() or name.isupper() or name.istitle():
        return name.lower().translate(_SMALL_ONLY).split()
    return [word.lower() for word in compiled(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]


def has_digit(value: bytes) -> bool:
    return b"d" in value.translate(SHAPE)


def is_stand_in(value: bytes) -> bool:
    """Does the value say that it is an example, or that it was masked?"""
    # A long random value spells a short word now and then, but hardly ever in one case.
    text = value.lower() if len(value) < 32 else value
    return any(sign in text or sign.upper() in text for sign in _STAND_INS)


def is_stock(value: bytes) -> bool:
    """Is it a word that any program might use, such as `true` or `my-api-key`?"""
    return not has_digit(value) and value.isascii() and _STOCK_WORDS.issuperset(words(value))


def is_location(value: bytes) -> bool:
    if value.startswith(b"/") and b"." not in value and is_random(value, 20):
        # Base64 may start with a slash too, but not with a directory's name.
        return re.match(rb"/[A-Z]?[a-z]{2,}/", value) is not None
    return (
        value.startswith((b"/", b"./", b"../", b"~/", b"arn:"))
        or value[1:3] in (b":\\", b":/")
        or b"://" in value
        or value.endswith((b".pem", b".key", b".json", b".txt"))
    )


def is_coin_address(value: bytes) -> bool:
    return value.startswith(b"0x") and len(value) == 42


def is_commit_id(value: bytes) -> bool:
    return len(value) == 40 and not value.strip(HEX)


def is_constant(value: bytes) -> bool:
    return b"_" in value and value.isupper() and value.replace(b"_", b"").isalnum()


def _changes(shape: bytes) -> int:
    return sum(map(shape.count, (b"ad", b"Ad", b"da", b"dA", b"aA")))


def may_be_random(word: bytes) -> bool:
    """A quick test that most long names fail."""
    shape = word[:200].translate(SHAPE)
    return b"d" in shape and _changes(shape) > 3


def is_random(value: bytes, length: int = 16) -> bool:
    """Is it at least `length` long, and does it change between letters, digits and case as words do not?"""
    if len(value) < length or b" " in value:
        return False
    shape = value[:200].translate(SHAPE)
    if _changes(shape) * 8 < len(shape):
        return False
    in_words = sum(map(len, re.findall(rb"[Aa]aa+|(?<![^ ])AAA+(?![^ ])", shape)))
    # With one case only, chance alone gives long runs of letters.
    return in_words * 1.3 < len(shape) or b"A" not in shape


def is_scrambled(value: bytes) -> bool:
    """Is it a generator's mix of letters and symbols, in which a `$(` or a `{` is there by chance?"""
    if len(value) < 12 or value.translate(None, _SCRAMBLED) or value.translate(None, _SYMBOLS) == value:
        return False
    value = value[:200]
    shape = value.translate(SHAPE)
    # Short code may look random too, but has one case or one name.
    if b"a" not in shape or (b"A" not in shape and (len(value) < 32 or b"d" not in shape)):
        return False
    if value.rstrip(b")").removesuffix(b"(").isalpha() and b"(" in value:
        return False
    spoken = sum(
        len(word) for word in words(value) if len(word) > 2 and word.translate(None, b"aeiou") != word
    )
    letters = shape.count(b"a") + shape.count(b"A")
    return spoken < letters * 0.7 and not re.match(_WHOLE_TEMPLATE, value)


def is_password(value: bytes) -> bool:
    """Could a person have chosen this as a password?"""
    if len(value) < 4 or len(set(value)) < 3 or is_stand_in(value) or is_stock(value) or is_location(value):
        return False
    if b" " in value:
        # A passphrase, as opposed to a label or a message.
        plain = value.replace(b" ", b"").isalnum() and (value.count(b" ") > 1 or has_digit(value))
        return plain and _STOCK_WORDS.isdisjoint(words(value))
    # A word in another script is a translation of the label.
    return (value.isascii() or has_digit(value)) and (
        not re.search(_TEMPLATE, value[:200]) or is_scrambled(value)
    )


def is_credential(value: bytes) -> bool:
    """Could this be an API key or a token? Parsers call any word a token, so a word is not enough."""
    if len(value) < 10 or b" " in value or not is_password(value):
        return False
    return is_random(value) or (has_digit(value) and bool(words(value)) and not is_constant(value))


def is_generated(value: bytes) -> bool:
    """Is this surely the output of a random generator?"""
    return not value.translate(None, _ENCODED) and is_random(value, 20) and is_password(value)


def has_both_cases(value: bytes) -> bool:
    return value.lower() != value != value.upper()


def is_noise(value: bytes) -> bool:
    """Is it generated throughout, as opposed to `Pbkdf2Sha256Hasher` or `X509_ALGOR_new`?"""
    shape = value.translate(SHAPE)
    if not ((value.isalnum() or b"aA" in shape) and is_generated(value)):
        return False
    spoken = sum(len(word) for word in words(value) if _is_pronounceable(word)) / len(value)
    numbers = shape.count(b"ad") + shape.count(b"Ad")  # a name seldom holds more than two
    return spoken < (0.5 if numbers > 2 else 0.3)


def _is_pronounceable(word: bytes) -> bool:
    consonants = word.translate(None, b"aeiouy")
    return 3 < len(word) >= len(consonants) * 1.25 and consonants.translate(None, b"jqz") == consonants


def is_key(name: bytes, value: bytes) -> bool:
    """Is it a secret, although its name may as well be that of a key in a table?"""
    # Outside the environment, a key in hex is a checksum or an id.
    is_digest = value.islower() or not value.strip(b"0123456789ABCDEF-") or not value[-32:].strip(HEX)
    return is_generated(value) and has_digit(value) and (name.isupper() or not is_digest)


def may_hold_key(text: bytes) -> bool:
    """Could a part of the text pass `is_key`?"""
    return has_digit(text) and any(
        has_digit(text[start:end]) for start, end in long_runs(text, _ENCODED_RUNS)
    )


def is_strong(value: bytes) -> bool:
    """Is it a password that could not be the next word of a sentence?"""
    return len(value) >= 6 and has_digit(value) and is_password(value) and not re.match(_TECHNICAL, value)


def is_unmistakable(value: bytes) -> bool:
    """Is it a password that could not be a word, a type, a number or a piece of code either?"""
    if is_scrambled(value) or (value.isalnum() and is_random(value)) or is_generated(value):
        return is_password(value)
    if is_constant(value) or not words(value) or re.search(_NO_WORD, value):
        return False
    is_phrase = value.count(b"-") > 1 and _STOCK_WORDS.isdisjoint(words(value)) and len(value) > 15
    return is_strong(value) or (is_phrase and is_password(value) and not re.match(_TECHNICAL, value))


def holds_session(cookies: bytes) -> bool:
    return any(is_generated(cookie.partition(b"=")[2]) for cookie in cookies.split(b";", 100))
