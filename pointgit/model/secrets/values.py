"""Judge names and values: which names promise a secret, and which values are no placeholder, word or code."""

import re
from binascii import a2b_base64
from functools import lru_cache

from pointgit.model.secrets.text import HEX, SHAPE, SMALL, WORD, compiled, is_uuid, long_runs, shapes

# Every secret name holds one of these.
NAME_SIGNS = b"pass pw psk secret token key auth credential cookie salt _pat mnemonic pepper".split()

_PASSWORD_ENDS = tuple(
    b"password passwd passphrase secret secretkey requirepass sshpass storepass keypass".split()
)
_SHORT_PASSWORDS = {b"pass", b"pwd", b"pw", b"psk", b"dbpass", b"pgpass"}
_CREDENTIAL_ENDS = (b"token", b"apikey", b"accesskey", b"privatekey", b"credential", b"credentials")
_SECRET_KEYS = set(
    b"""access account admin api app auth client consumer encryption hmac jwt license master private service
    preshared session shared signing subscription unseal""".split()
)
# A key or token of one of these sorts opens nothing.
HARMLESS = set(
    b"""cache cancel change client continuation csrf cursor dedup file foreign gpg host idempotency lock
    next object page pagination partition primary pub public publishable request resume row site socket
    sort sync xsrf""".split()
)
# These follow a secret's name and leave it a secret: SECRET_KEY_BASE, DB_PASSWORD_PROD.
_QUALIFIERS = set(
    b"""b backup base confirmation data dev hex live local new old prod production staging string test v
    value""".split()
)
DESCRIPTIONS = {b"arn", b"digest", b"fingerprint", b"hash", b"id", b"ids", b"name", b"sha", b"version"}
# In a prefix, or nearer to a value than a secret name, these say that it is something else.
OTHER_THINGS = DESCRIPTIONS | set(
    b"""address call certificate challenge checksum chunk cid commit cs cursor etag evt file guid image
    integrity kid md mint msg nonce phc pk pub public publishable ref req resp rev run serial ses sess
    signature ssh state task thread thumbprint tmp toolu tooluse trace txn uid uuid""".split()
)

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
    *(b"xxxx", b"***", b"...", "…".encode(), "••".encode(), b"00000000"),
)
_TEMPLATE = (
    rb"\$\{[\w{!#]|\$\([a-zA-Z_]{2}|\{\{|#\{|%\(\w+\)|<%=|\{[\w.\[\]'\"()!:]*\}"  # interpolation
    rb"|^\$(?:[A-Z_][A-Z\d_]*|[a-zA-Z_:.]+\d?|\d)(?:$|[/:,\\])"  # a variable
    rb"|^@?<.*>|^\[.*\]$|&lt;|^%\w+%$|(?:^|[ :=])%[sdrvq](?:$|[ :/@,])|^(?:__|@)\w+(?:__|@)$"  # a slot
    rb"|\[(?:\^|a-z|A-Z|0-9|-?\d\])|\(\?:|^\\[wdsS]"  # a regex or an index
    rb"|^--[a-z-]+$|^[\^~v]?\d+(?:\.\d+)+$"  # an option or a version
    rb"|^[a-z]+:\d+\.\d+|^[\w.]*P(?:ublic|rivate)Key[A-Za-z]*$"  # an image's tag, or a type
    rb"|^<[a-zA-Z_-]+$|:[x*]:\d+:\d"  # the first word of a slot, or a line of /etc/passwd
    rb"|^[A-Za-z_][\w.]{3,}\([\w.]*\)$|[_-](?:xxx|XXX)$"  # a call, or a token with its body crossed out
)
_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n"
_SYMBOLS = b"!@#$%^&*()[]{}<>:?"
_SCRAMBLED = WORD + _SYMBOLS + b"=+~"
_WHOLE_TEMPLATE = rb"(?:[$#{]\{|\$\()[A-Za-z_]\w|\{\w\w.*\}$|<[\w-]+>$"
_NO_WORD = rb"[(\[{<=/:]|^[*&]+\w+$|\.[a-z]+$|\.(?:pass|secret)"  # code, a path or a file name
_TECHNICAL = (
    rb"(?i)(?:sha|md|base|utf|argon|pbkdf|aes|rsa|[hr]s|oauth|u?int|v|x)-?\d+(?:id|[-_][\w-]*)?$"
    rb"|(?:\d+(?:\.\d+)?(?:ms|[dhms]))+$|[\d-]{10}T"  # a duration or a date
)
_ENTITY = rb"&(?:#x?[\dA-F]{2,5}|[a-z]{2,6});"
# Words in one case with separators, words in camel case, or one word with a version.
_NAME = (
    rb"(?:(?:[a-z]{0,15}|[A-Z][a-z]{1,14}|[A-Z]{1,15})\d{0,4}[a-z]?[-_./ ])+[A-Za-z]{0,15}\d{0,4}"
    rb"|[a-z]{0,15}(?:[A-Z][a-z]{2,15}){0,5}|[a-z]{1,15}\d{0,2}|[A-Z]{1,15}|\d+"
)
# With one of these, such words are the name of a service, even where they are also its password.
_INFRASTRUCTURE = set(
    b"""api app backend cluster db django frontend mariadb minio mongo mongodb mysql postgres postgresql
    rabbitmq redis server service worker""".split()
)
# A date, a release, a host with its port, or an address.
_PUBLIC = (
    rb"(?:19|20)\d\d-?[01]\d-?[0-3]\d|[a-z]+-?\d+(?:\.\d+)+|[a-z][a-z\d.-]+:\d{2,5}"
    rb"|[a-z.]+@(?:localhost|[a-z.-]+\.[a-z]{2,4})"
)


@lru_cache(maxsize=1024)
def secrecy(name: bytes) -> str | None:
    """Say what a name promises: a "password", a "credential", a "key" that may be either, or nothing."""
    if name.startswith((b"add-", b"fix-", b"remove-")) or name in (b"forgot-password", b"reset-password"):
        return None  # a branch, a page or a job
    parts = words(name)
    while len(parts) > 1 and parts[-1] in _QUALIFIERS:
        parts.pop()
    before, last = [b"", b"", *parts][-2:]
    if last == b"secret" and before in (b"existing", b"pull", b"tls"):  # the name of a Kubernetes Secret
        return None
    if last.endswith(_PASSWORD_ENDS) or (before, last) == (b"secret", b"key"):
        return "password"
    if last in _SHORT_PASSWORDS:
        is_plain = name.isupper() or last != b"pass" or before in (b"", b"db", b"smtp")
        return "password" if is_plain else "credential"  # first_pass
    if last == b"key" and before in _SECRET_KEYS:
        return "credential"
    if last in (b"salt", b"mnemonic"):
        return "password" if name.isupper() and (before or last != b"salt") else None
    if name.lower() in (b"primarykey", b"secondarykey") or parts == [b"secret", b"id"]:  # Azure's and Vault's
        return "key"
    if before in HARMLESS:
        return None
    if last.endswith(_CREDENTIAL_ENDS) or last in (b"auth", b"authorization", b"pepper"):
        return "credential"
    is_plural_or_vague = last in (b"key", b"keys", b"passwords", b"tokens", b"secrets", b"cookie", b"pat")
    # GITHUB_TOKEN_CI is a secret and TOKEN_ID is not.
    is_inside = b"apikey" in b"".join(parts[:-1]) or {b"password", b"secret", b"token"} & set(parts)
    return "key" if is_plural_or_vague or (is_inside and last not in DESCRIPTIONS) else None


def kind_for(name: bytes) -> str:
    return "password" if b"pass" in name.lower() or b"pw" in name.lower() else "secret"


def fits_loosely(name: bytes, value: bytes) -> bool:
    """Judge a value that stands apart from its name, where ordinary words stand too."""
    if (sort := secrecy(name)) in ("key", None):
        return sort == "key" and is_key(name, value)
    if is_scrambled(value) or (sort == "password" and (name.isupper() or kind_for(name) == sort)):
        return is_unmistakable(value)
    return is_generated(value) and has_digit(value)


def words(name: bytes) -> list[bytes]:
    """Split `dbPassword2` or `DB_PASSWORD` into words in small letters, without digits."""
    if name.islower() or name.isupper() or name.istitle():
        return name.lower().translate(_SMALL_ONLY).split()
    return [word.lower() for word in compiled(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall(name)]


def has_digit(value: bytes) -> bool:
    return b"d" in value.translate(SHAPE)


def is_stand_in(value: bytes) -> bool:
    """Recognise a value that says that it is an example, or that it was masked."""
    # A long random value spells a short word now and then, but hardly ever in one case.
    text = value.lower() if len(value) < 32 else value
    return any(sign in text or sign.upper() in text for sign in _STAND_INS)


def is_stock(value: bytes) -> bool:
    """Recognise a word that any program might use, such as `true` or `my-api-key`."""
    return not has_digit(value) and value.isascii() and _STOCK_WORDS.issuperset(words(value))


def is_location(value: bytes) -> bool:
    if value.startswith(b"/") and b"." not in value and is_random(value, 20):
        # Base64 may start with a slash too, but not with a directory's name.
        return re.match(rb"/[A-Z]?[a-z]{2,}/", value) is not None
    is_path = value.startswith((b"/", b"./", b"../", b"~/", b"arn:")) or value[1:3] in (b":\\", b":/")
    return is_path or b"://" in value or value.endswith((b".pem", b".key", b".json", b".txt"))


def is_random_throughout(value: bytes) -> bool:
    return is_uuid(value) or is_noise(value) or is_scrambled(value)


def is_hex(value: bytes) -> bool:
    return not value.lower().translate(None, HEX + b"-_")


def is_coin_address(value: bytes) -> bool:
    return value.startswith(b"0x") and len(value) == 42


def is_constant(value: bytes) -> bool:
    return b"_" in value and value.isupper() and value.replace(b"_", b"").isalnum()


def _changes(shape: bytes) -> int:
    return sum(map(shape.count, (b"ad", b"Ad", b"da", b"dA", b"aA")))


def may_be_random(word: bytes) -> bool:
    """Rule out most long names quickly."""
    return b"d" in (shape := word[:200].translate(SHAPE)) and _changes(shape) > 3


def is_random(value: bytes, length: int = 16) -> bool:
    """Recognise `length` or more bytes that change between letters, digits and case as words do not."""
    if len(value) < length or b" " in value:
        return False
    shape = value[:200].translate(SHAPE)
    if _changes(shape) * 8 < len(shape):
        return False
    in_words = sum(map(len, re.findall(rb"[Aa]aa+|(?<![^ ])AAA+(?![^ ])", shape)))
    # With one case only, chance alone gives long runs of letters.
    return in_words * 1.3 < len(shape) or b"A" not in shape


def is_scrambled(value: bytes) -> bool:
    """Recognise a generator's mix of letters and symbols, in which a `$(` or a `{` is there by chance."""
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
    """Tell whether a person could have chosen this as a password."""
    if len(value) < 4 or len(set(value)) < 3 or is_stand_in(value) or is_stock(value) or is_location(value):
        return False
    if b" " in value:
        # A passphrase, as opposed to a label or a message.
        plain = value.replace(b" ", b"").isalnum() and (value.count(b" ") > 1 or has_digit(value))
        return plain and _STOCK_WORDS.isdisjoint(words(value))
    # A word in another script is a translation of the label.
    is_template = re.search(_TEMPLATE, value[:200]) and not is_scrambled(value)
    return (value.isascii() or has_digit(value)) and not is_template


def is_credential(value: bytes) -> bool:
    """Recognise an API key or a token. Parsers call any word a token, so a word is not enough."""
    if len(value) < 10 or b" " in value or not is_password(value):
        return False
    return is_random(value) or (has_digit(value) and bool(words(value)) and not is_constant(value))


def is_generated(value: bytes) -> bool:
    """Recognise the output of a random generator."""
    return not value.translate(None, _ENCODED) and is_random(value, 20) and is_password(value)


def is_noise(value: bytes) -> bool:
    """Recognise what is generated throughout, unlike `Pbkdf2Sha256Hasher` or `X509_ALGOR_new`."""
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
    """Recognise a secret whose name may as well be that of a key in a table."""
    # Outside the environment, a key in hex is a checksum or an id.
    is_digest = value.islower() or is_hex(value[-32:])
    is_setting = name.isupper() or name.lower().endswith((b"secretid", b"secret_id"))  # Vault's is a UUID
    is_setting |= name.endswith(b"_key") and len(value) == 32
    is_short_key = name.isupper() and value.isalnum() and not is_digest and is_random(value)
    return has_digit(value) and (is_short_key or (is_generated(value) and (is_setting or not is_digest)))


def may_hold_key(text: bytes) -> bool:
    """Tell whether a part of the text could pass `is_key`."""
    return has_digit(text) and any(has_digit(text[slice(*run)]) for run in long_runs(text, _ENCODED_RUNS))


def is_unmistakable(value: bytes) -> bool:
    """Recognise a password that could not be a word, a type, a number or a piece of code."""
    if is_scrambled(value) or (value.isalnum() and is_random(value)) or is_generated(value):
        return is_password(value)
    if is_constant(value) or not words(value) or re.search(_NO_WORD, value):
        return False
    is_phrase = value.count(b"-") > 1 and _STOCK_WORDS.isdisjoint(words(value)) and len(value) > 15
    is_strong = is_phrase or (len(value) >= 6 and has_digit(value))
    return is_strong and is_password(value) and not re.match(_TECHNICAL, value)


def is_distinctive(value: bytes, as_password: bool, is_sure: bool = False) -> bool:
    """Tell whether a secret can be removed wherever it occurs, since it is no ordinary word or name.

    Unless it `is_sure` to be a secret, it may be markup or code that a rule misread, which must not spread.
    """
    if not 6 <= len(value) <= 1000 or is_stand_in(value) or is_location(value) or re.search(_ENTITY, value):
        return False
    shape, parts = value.translate(SHAPE), words(value)
    digits = shape.count(b"d")
    if len(value) < 8:
        return digits > 0 and _changes(shape) > 2 and b"A" in shape
    if _is_common(value):
        return False
    if is_random_throughout(value):
        return True
    if parts and _STOCK_WORDS.issuperset(parts) and not value.translate(None, WORD + b". /"):  # password123
        return False
    if len(value) > 60 or not compiled(_NAME).fullmatch(value):
        is_code = not digits or (re.search(rb"[()\[\]{}<>|;,]", value) and _changes(shape) < 2)
        is_chosen = b" " not in value and (not is_code or re.search(rb"\w[!#@^~]+\w|\w!$", value) is not None)
        return is_sure or value.isalpha() or is_chosen
    if value.islower() and not _INFRASTRUCTURE.isdisjoint(parts):
        return False
    if (
        value.isalpha()
        and len(value) >= 12
        and len(value.lower().translate(None, b"aeiouy")) > 0.8 * len(value)
    ):
        return True  # no word has so few vowels
    # People choose passwords that read as names, but seldom ones such as `force_zip64` or `shop-eu-2`.
    is_phrase = len(parts) > 2 and min(map(len, parts)) > 3 and b"_" not in value
    return as_password and (is_phrase or digits > (3 if b"_" in value else 1))


def _is_common(value: bytes) -> bool:
    """Recognise what any text may hold, such as a date, an address or `abcd1234`."""
    runs = re.findall(rb"\d+|\D+", value.lower())
    is_counting = len(runs) < 3 and all(run in SMALL + b" 01234567890 9876543210" for run in runs)
    return is_counting or compiled(_PUBLIC).fullmatch(value) is not None


def decoded_text(value: bytes) -> bytes:
    """Decode base64 that starts with plain text. Return nothing for any other value."""
    digits = value.rstrip(b"=").replace(b"-", b"+").replace(b"_", b"/")
    if not digits.replace(b"+", b"").replace(b"/", b"").isalnum():
        return b""
    data = a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")
    return b"" if data[:15].translate(None, _PRINTABLE) else data.decode(errors="replace").strip().encode()
