"""Find the secret in the result of a call that asked for one, such as `cat config/master.key`."""

import json
import re
from collections.abc import Iterator

from pointgit.model.secrets import tokens, values
from pointgit.model.secrets.names import DESCRIPTIONS, SIGNS, kind_for, secrecy
from pointgit.model.secrets.text import LINE_NUMBER, MARK, Find, compiled, is_uuid

Asking = dict[str, str]
"""The kind of secret that each call asked for and what else it may print, by its id. "" stands for no id."""

_REMEMBERED, _LONGEST_REQUEST, _SHORT_RESULT = 100, 2000, 15  # calls, bytes and lines
_ALSO_PRINTS = {"hashes": rb"git (?!config)|sum\b|docker run", "words": rb"\becho \W?[a-z]|\bls\b"}
_EVENT = rb'"tool_(?:(call)|result)"'
_CALL_ID = rb'"call_id": ?"?([^",}]{0,200})'
_SUBJECTS = ("command", "cmd", "path", "file", "input", "code", "script", "query", "name", "key")
_ALWAYS_ASKS = b"openssl rand,genkey,key:gen,genpsk,pwgen,urandom,randombytes,op read,-decryption".split(b",")
# A secret that a command is given, as opposed to one that it prints, and the name of a source file.
_INPUTS = (
    rb"""%s|(?:-H|--header|-m|--message)[ =](?:"[^"]*"|'[^']*')|(?<![\w-])[A-Z_\d]+=\S*"""
    rb"|--[\w-]*(?:password|token|key)[ =][^\s-]\S*"
    rb"|(?<!\S)(?<!python )(?<!python3 )(?<!node )\S+\.(?:[jt]sx?|py|rs|go|rb|java|[ch]|md)\b" % MARK
)
# These print a name, a hash or a public key.
_NO_SECRET = (
    rb"\bgit (?!config|credential)|sum\b|\bdgst|pub(?:lic|key|\b)|\b(?:grep|rg) -\w*[lc]"
    rb"|(?:^|[\s(])(?:cd|cp|find|ls|mkdir|mv|rm|stat|(?:py)?test|touch|wc|docker (?:run -d|build|ps))[ :]"
)
_OPENS = rb"""(?:[\n\v]|\b(?i:content|text|output|stdout|result)["'\xff]?: ?\[?["'\xff]?)"""
_GLUED = rb"[\da-f]{32}(?=[\da-f]{0,6}[g-zA-Z#])"  # Rails ends its key with no line break
_ALONE = rb"""(?:%s| ?\d+\) )? {0,8}["']?(%s|[^\s"'\xff]{4,}(?<![:,])(?=["']? ?(?:[\r\n\v\xff]|"[,}])))"""
_FIELD = rb"""(?:((?i:value|key\d?|data)["\xff]?: {0,9}["'\xff]?)|\t|: ?"?)([^\s"'\]\xff]{8,})"""


def answers(jsonl: bytes, asking: Asking) -> Iterator[tuple[int, int, str]]:
    """Yield the span of each result whose call asked for a secret, and its kind. Keep `asking` up to date."""
    end, follows_call = 0, False
    while event := compiled(_EVENT if asking else rb'"tool_(call)"').search(jsonl, end):
        start = jsonl.rfind(b"\n", 0, event.start()) + 1
        end = jsonl.find(b"\n", start) + 1 or len(jsonl)
        kind = _asked_for(jsonl[start:end]) if event[1] else None
        found = (asking or kind) and compiled(_CALL_ID).search(jsonl, start, end)
        id = found[1].decode("utf-8", "replace") if found else ""
        if event[1]:
            # With no ids, calls that are made together are answered in an unknown order.
            if kind or id or not follows_call:
                asking.pop(id, None)
            if kind:
                asking[id] = asking[""] = kind
            elif id:
                asking.pop("", None)
            if len(asking) > _REMEMBERED:
                del asking[next(iter(asking))]
        elif id in asking:
            yield start, end, asking[id]
        follows_call = bool(event[1])


def _asked_for(line: bytes) -> str | None:
    """Return the kind of secret that a call's command, path or name asks for."""
    if not _has_hint(line):
        return None
    try:
        call = dict(json.loads(line))
    except (ValueError, TypeError, RecursionError):  # whoever reads the line as an event reports it
        return None
    subjects = call.get("arguments", call.get("input"))
    if isinstance(subjects, dict):
        subjects = [value for name, value in subjects.items() if name.lower().endswith(_SUBJECTS)]
    subjects = subjects if isinstance(subjects, list) else [subjects]
    parts = (" ".join(map(str, each)) if isinstance(each, list) else str(each) for each in subjects)
    request = " ".join([str(call.get("name")), *parts])[:_LONGEST_REQUEST].encode("utf-8", "replace")
    commands = filter(_has_hint, compiled(rb"&&|\|\||; |\n").split(compiled(_INPUTS).sub(b"", request)))
    kinds = (_last_named(command) for command in commands if not compiled(_NO_SECRET).search(command))
    others = (what for what, sign in _ALSO_PRINTS.items() if re.search(sign, request))
    return next((" ".join([kind, *others]) for kind in kinds if kind), None)


def _has_hint(text: bytes) -> bool:
    return any(map(text.lower().__contains__, (*SIGNS, b"rand", b"op read", b"-decryption")))


def _last_named(command: bytes) -> str | None:
    """Go by the last word that says what is printed: `get secret db -o jsonpath={.metadata.uid}` is an id."""
    kind = "secret" if any(sign in command.lower() for sign in _ALWAYS_ASKS) else None
    for lead, word in re.findall(rb"(\$\{?|\.|)([\w-]+)", command):
        if lead.startswith(b"$") and not re.search(rb"echo|printf|Write-", command):
            continue
        is_vague = word.lower() == b"auth" or (word.lower() == b"key" and (lead, word) != (b".", b"key"))
        if secrecy(word) and not is_vague:
            kind = kind_for(word)
        elif not word.startswith(b"-") and word.lower() in (*DESCRIPTIONS, b"uid", b"username", b"user"):
            kind = kind if not lead and b"=" in command else None  # not in `select token where id = 7`
    return kind


def find_answer(text: bytes, ask: str) -> Iterator[Find]:
    """Find the values that stand alone on a line of a result, and the random ones in its fields."""
    kind, *others = ask.split()
    alone = list(compiled(_OPENS + _ALONE % (LINE_NUMBER, _GLUED)).finditer(text))
    is_short = text.count(b"\n") + text.count(b"\v") <= _SHORT_RESULT
    for match in alone:
        is_whole = values.is_scrambled(match[1]) or b"://" in match[1] or b"[REDACTED:" in match[1]
        value = match[1] if is_whole else match[1].rpartition(b":")[2]  # as in .pgpass
        if "hashes" in others and len(value) in (40, 64) and values.is_hex(value):
            continue
        is_sole = len(alone) == 1 and "words" not in others and len(value) > (7 if kind == "password" else 15)
        is_likely = values.is_unmistakable(value) or _encodes_text(value) or (is_sole and value.isalpha())
        is_random = values.is_noise(value) or values.is_scrambled(value) or is_uuid(value)
        if (is_random or (is_short and is_likely)) and values.is_password(value):
            yield match.end(1) - len(value), match.end(1), kind
    for match in compiled(_FIELD).finditer(text):
        is_random = values.is_scrambled(value := match[2]) or values.is_noise(value)
        is_other = values.is_hex(value) or not is_short or tokens.is_used_as_id(text, *match.span(2))
        if _encodes_text(value) or (is_random and (match[1] or not is_other)):
            yield *match.span(2), kind


def _encodes_text(value: bytes) -> bool:
    return len(value) >= 8 and len(value) % 4 == 0 and bool(values.decoded_text(value))
