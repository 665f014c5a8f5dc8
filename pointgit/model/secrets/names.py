"""Find the names that say that their value is secret."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from pointgit.model.secrets import values
from pointgit.model.secrets.text import WORD

# Every secret name holds one of these.
SIGNS = b"pass pw psk secret token key auth credential cookie salt _pat mnemonic".split()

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
_LONGEST_ENDING, _NEAR = 40, 400  # of a name after its sign, and how far after it a value can start
# `pass` is a verb after one of these words, and before another word.
_VERB_LEADS = b"to should will must can not that which still now all tests checks they these"
_BEFORE_VERB = tuple(b" %s " % word for word in _VERB_LEADS.split())


@lru_cache(maxsize=1024)
def secrecy(name: bytes) -> str | None:
    """Say what a name promises: a "password", a "credential", a "key" that may be either, or nothing."""
    if name.startswith((b"add-", b"fix-", b"remove-")) or name in (b"forgot-password", b"reset-password"):
        return None  # a branch, a page or a job
    parts = values.words(name)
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
    if last.endswith(_CREDENTIAL_ENDS) or last in (b"auth", b"authorization"):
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
        return sort == "key" and values.is_key(name, value)
    if values.is_scrambled(value) or (sort == "password" and (name.isupper() or kind_for(name) == sort)):
        return values.is_unmistakable(value)
    return values.is_generated(value) and values.has_digit(value)


class Name(NamedTuple):
    """Holds a secret name that ends at `end` in a text, its `secrecy`, and some of the text around it."""

    before: bytes
    word: bytes
    after: bytes
    end: int
    sort: str
    operator: bytes = b""  # what joins it to a value, once that is known

    @property
    def is_setting(self) -> bool:
        """Tell whether it is in an environment or on a command line, where a word is no variable."""
        return self.word.startswith(b"--") or (self.word.isupper() and self.operator in (b"=", b": ", b":-"))

    @property
    def label(self) -> bytes:
        """Return the name as prose has it, in which `API key` is one."""
        if self.before.endswith((b" ", b".")) and self.word.lower() in (b"key", b"keys", b"token"):
            return _split_last_word(self.before[:-1])[1].lower() + b" " + self.word
        return self.word


def _split_last_word(text: bytes) -> tuple[bytes, bytes]:
    before = text.rstrip(WORD)
    return before, text[len(before) :]


def secret_names(text: bytes, sign_ends: Iterable[int]) -> Iterator[Name]:
    """Yield the secret names that hold the signs."""
    for end in sign_ends:
        ending = text[end : end + _LONGEST_ENDING + 1]
        after = ending.lstrip(WORD)
        if after[:1] in b"().[" or after[:2] == b" *":  # a call, an attribute or a C type
            continue
        end += len(ending) - len(after)
        before, word = _split_last_word(text[max(0, end - 100) : end])
        if before.endswith(b"${") and b"-" in word:  # a default follows
            end -= len(word) - len(word := word.partition(b"-")[0])
        if sort := secrecy(word):
            has_object = after[:1] == b" " and after[1:2] not in b" =:|"
            if word in (b"pass", b"Pass") and (has_object or before.endswith(_BEFORE_VERB)):
                continue
            if before.endswith(b".") and (option := _split_last_word(before[:-1]))[1].startswith(b"--"):
                before, word = option[0], option[1] + b"." + word
            yield Name(before, word, text[end : end + _NEAR], end, sort)
