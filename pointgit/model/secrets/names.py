"""Which names say that their value is secret."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

from pointgit.model.secrets.signs import WORD
from pointgit.model.secrets.values import may_hold_key, words
from pointgit.model.secrets.view import EDGE, LINE_BREAKS

# Every secret name holds one of these.
SIGNS = b"pass pw psk secret token key auth credential cookie salt _pat".split()

_PASSWORD_ENDS = tuple(
    b"password passwd passphrase secret secretkey requirepass sshpass storepass keypass".split()
)
_SHORT_PASSWORDS = {b"pass", b"pwd", b"pw", b"psk"}
_CREDENTIAL_ENDS = (b"token", b"apikey", b"accesskey", b"privatekey", b"credential", b"credentials")
_SECRET_KEYS = set(
    b"""access account admin api app auth client consumer encryption hmac jwt license master private service
    session shared signing subscription unseal""".split()
)
# A key or token of one of these sorts opens nothing.
HARMLESS = set(
    b"""cache cancel change client continuation csrf cursor foreign gpg host idempotency lock next object
    page pagination partition primary pub public publishable request resume row site socket sort sync
    xsrf""".split()
)
# These follow a secret's name and leave it a secret: SECRET_KEY_BASE, DB_PASSWORD_PROD.
_QUALIFIERS = set(
    b"""b backup base confirmation data dev hex live local new old prod production staging string test v
    value""".split()
)
DESCRIPTIONS = {b"arn", b"digest", b"fingerprint", b"hash", b"id", b"ids", b"name", b"sha", b"version"}
_LONGEST_ENDING = 40  # of a name, after its sign
_NEAR = 400  # how far after its name a value can start
_DIVIDERS = (b",", b"\t", b"  ", b" |", b"|", " │".encode())


@lru_cache(maxsize=1024)
def secrecy(name: bytes) -> str | None:
    """What a name promises: a "password", a "credential", a "key" that may be either, or nothing."""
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
    if last in _SHORT_PASSWORDS or last in (b"dbpass", b"pgpass"):
        return (
            "password"
            if name.isupper() or last != b"pass" or before in (b"", b"db", b"smtp")
            else "credential"
        )
    if last == b"key" and before in _SECRET_KEYS:
        return "credential"
    if last == b"salt":
        return "password" if name.isupper() and before else None
    if name in (b"primaryKey", b"secondaryKey"):  # Azure's names
        return "key"
    if before in HARMLESS:
        return None
    if last.endswith(_CREDENTIAL_ENDS) or last in (b"auth", b"authorization"):
        return "credential"
    if last in (b"key", b"keys", b"passwords", b"tokens", b"secrets", b"cookie", b"pat"):
        return "key"
    if b"apikey" in b"".join(parts[:-1]) and last != b"id":
        return "key"
    # GITHUB_TOKEN_CI is a secret and SECRET_ID is not.
    if last in DESCRIPTIONS:
        return None
    return "key" if {b"password", b"secret", b"token"} & set(parts) else None


class Name:
    """A secret name that ends at `end` in a text, with some of the text around it and its `secrecy`."""

    def __init__(self, before: bytes, word: bytes, after: bytes, end: int, sort: str) -> None:
        self.before, self.word, self.after, self.end, self.sort = before, word, after, end, sort

    @property
    def label(self) -> bytes:
        """The name as prose has it, in which `API key` is one."""
        if self.before.endswith(b" ") and self.word.lower() in (b"key", b"keys"):
            return _split_last_word(self.before[:-1])[1] + b" " + self.word
        return self.word

    @property
    def holds_passwords(self) -> bool:
        """A list under `secrets` holds names, and one under `password` holds rules."""
        return self.word.lower().endswith(b"passwords")

    @property
    def kind(self) -> str:
        return "password" if b"pass" in self.word.lower() else "secret"


def _split_last_word(text: bytes) -> tuple[bytes, bytes]:
    before = text.rstrip(WORD)
    return before, text[len(before) :]


def secret_names(text: bytes, sign_ends: Iterable[int]) -> Iterator[Name]:
    """The names around the signs that are secret and may have a value."""
    for end in sign_ends:
        ending = text[end : end + _LONGEST_ENDING + 1]
        after = ending.lstrip(WORD)
        if after[:1] in b"().[":
            continue
        end += len(ending) - len(after)
        before, word = _split_last_word(text[max(0, end - 100) : end])
        if sort := secrecy(word):
            name = Name(before, word, text[end : end + _NEAR], end, sort)
            if _may_have_value(name):
                yield name


def _may_have_value(name: Name) -> bool:
    """Code is full of `pass` and `key`, and this spares most of them every regex."""
    after = name.after
    if after.startswith(LINE_BREAKS):
        return has_value_field(name) or may_head_column(name)
    if name.sort != "key" or secrecy(name.label) not in ("key", None) or name.holds_passwords:
        return True
    opens_list = b"[" in after[:7] or (b":" in after[:4] and b"- " in after)
    return opens_list or may_hold_key(after)


def may_head_column(name: Name) -> bool:
    """Has the name a cell to itself, in a line that holds nothing but words and dividers?"""
    before, after = name.before, name.after
    if after.startswith(LINE_BREAKS):
        is_alone = before.rstrip(b" \t").endswith((*LINE_BREAKS, EDGE))
        return before.endswith((b",", b"\t", b"| ", b"  ")) and not is_alone
    if after.startswith(b", ") or not after.startswith(_DIVIDERS):
        return False
    rest = after.replace(b"\v", b"\n").partition(b"\n")[0].rstrip()
    return not rest.translate(None, WORD + b"".join(_DIVIDERS))


def has_value_field(name: Name) -> bool:
    """Might it be the layout `name: NAME`, and then `value: ...`?"""
    near = name.after[:80]
    return b"alue" in near and any(rest[:1] in b":=\"'\xff" for rest in near.split(b"alue")[1:])
