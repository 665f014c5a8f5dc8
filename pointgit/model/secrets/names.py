"""Which names say that their value is secret."""

from __future__ import annotations

from functools import lru_cache

from pointgit.model.secrets.values import words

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
_HARMLESS = set(
    b"""cache cancel change client continuation csrf cursor foreign gpg host idempotency lock next object
    page pagination partition primary pub public publishable request resume row site socket sort sync
    xsrf""".split()
)
# These follow a secret's name and leave it a secret: SECRET_KEY_BASE, DB_PASSWORD_PROD.
_QUALIFIERS = set(
    b"""b backup base confirmation data dev hex live local new old prod production staging string test v
    value""".split()
)
_DESCRIPTIONS = {b"arn", b"digest", b"fingerprint", b"hash", b"id", b"ids", b"name", b"sha", b"version"}
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"


@lru_cache(maxsize=1024)
def secrecy(name: bytes) -> str | None:
    """What a name promises: a "password", a "credential", a "key" that may be either, or nothing."""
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
    if before in _HARMLESS:
        return None
    if last.endswith(_CREDENTIAL_ENDS) or last in (b"auth", b"authorization"):
        return "credential"
    if last in (b"key", b"keys", b"passwords", b"tokens", b"secrets", b"cookie", b"pat"):
        return "key"
    if b"apikey" in b"".join(parts[:-1]) and last != b"id":
        return "key"
    # GITHUB_TOKEN_CI is a secret and SECRET_ID is not.
    if last in _DESCRIPTIONS:
        return None
    return "key" if {b"password", b"secret", b"token"} & set(parts) else None


def name_before(text: bytes, end: int) -> tuple[bytes, bytes]:
    """Some of the text before the name that ends at `end`, and the name."""
    lead = text[max(0, end - 100) : end]
    before = lead.rstrip(_NAME_BYTES)
    return before, lead[len(before) :]


def kind_of(name: bytes) -> str:
    return "password" if b"pass" in name.lower() else "secret"
