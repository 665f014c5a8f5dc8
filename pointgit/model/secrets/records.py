"""Find the values whose secret name stands elsewhere: in their record, or in the call that asked for them.

These rules start from the value and look around it. Those that start from the name are in `assignments`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import product

from pointgit.model.secrets import formats, values
from pointgit.model.secrets.text import ALNUM, EDGE, LINE_NUMBER, MARK, Find, Signs, Span, around, compiled
from pointgit.model.secrets.values import OTHER_THINGS, is_password, kind_for, may_be_random, secrecy, words

_REACH, _RECORD = 200, 700  # of a name in a sentence, and of a field in a record

# The fields that take their meaning from their record: value, default and result.
_FIELD = rb"u(?:e(?<=alue)|lt(?<=fault|esult))"
_FIELD_VALUE = (
    rb"""(?:["'\xff]? {0,20}[:=] {0,20}(?:["'\xff](?!\./)([^"'\n\xff]{4,999})["'\xff]"""
    rb"""|(?=(\[[^]\xff]{9,999}]|\{[^}\xff]{9,999}})))"""
    rb"""|(?: {0,20}: {1,20}|(?<=rValue)=|>)([^\s"'\xff]{4,999}?)(?=[\r\n\v\xff"]| #| [A-Z]|</))"""
)
_MEMBER = rb'"[^"]*" ?:|"([^"]*)"'  # of a list or an object, whose keys are passed over
_LABEL = rb"""(?i)(?:name|key|\bid|type|label|variable)["'\xff]? {0,20}[:=>] {0,20}["'\xff]?([\w./:-]+)"""
_FLAG = rb"(?:sensitive|secret|noecho|masked)\W+true|type\W+sec(?:ure|ret)"
_SAYS_SECRET = rb'(?i)%s|/secrets/|plaintext_|bcrypt_hash|"special"' % _FLAG  # Terraform's random_password
_HINTS = b"pass secret token key sensitive secure crypt special noecho masked pw".split()
_LINE = rb"(?:%s)?([ \t+-]*)([^\n\v]*)[\n\v]*" % LINE_NUMBER

_SECRET_KIND = rb"(?:(?<=kind: Secret)|(?<=kind.:.Secret)|(?<=kind.: .Secret)|(?<=patch secret))\b"
_SECRET_TYPE = b"type: Opaque"  # all that a diff may show
_OBJECT_EDGE = rb"""apiVersion|(?<!\w)kind["\xff]?:|---[\r\n\v]|\n\{"""
_DATA = rb"""(?<![\w.])(?:data|(stringData))["\xff]?: ?(\{[^{}]*)?"""
_ENTRY = rb"""[\w.-]["'\xff]?: *["'\xff]?([^\s"'\xff,]+)(?=["'\xff,}\r\n\v]| #|\Z)"""

_WRAP = rb"\r?[\n\v](?:%s|[+-] )? {0,40}" % LINE_NUMBER
_BASE64 = rb"(?:(?:[\w+/-]{60}|[\w+/-]{64}|[\w+/-]{76})%s)*[\w+/-]*=*" % _WRAP  # tools wrap at these widths
_BASE64_LINE = rb"%s([A-Za-z\d+/]{4,}=*)(?=[\r\n\v\xff])" % _WRAP

# Point's own output gives ids under these, next to a branch or a path that may be called `token`.
_ID_FIELDS = {b"head", b"new", b"old", b"parents", b"patch", b"point", b"tip"}
_NAME_SIGNS = (b"key", b"token", b"secret", b"pass", b"credential")
_NAME_ENDS = (b"key", b"token", b"secret", b"password", b"credential", b"credentials")
# A name does not reach past a mark or another value.
_EARLIER_VALUE = MARK + rb"|(?<![\w+/])(?=[A-Za-z+/]{0,40}\d)[A-Za-z\d+/]{20,}"
# A prefix that a tool printed, or the name of a file.
_NO_NAME = rb"(?m)^(?:%s)|(?<![\w/-])[\w/-]+\.[a-z]{1,4}\b(?![(.])" % LINE_NUMBER

Asking = dict[str, str]
"""The kind of secret that each call asked for and what else it may print, by its id. "" stands for no id."""

_REMEMBERED, _LONGEST_REQUEST, _SHORT_RESULT = 100, 2000, 15  # calls, bytes and lines
_ALSO_PRINTS = {"hashes": rb"git (?!config)|sum\b|docker run", "words": rb"\becho \W?[a-z]|\bls\b"}
_EVENT = rb'"tool_(?:(call)|result)"'
_CALL_ID = rb'"call_id": ?"?([^",}]{0,200})'
_SUBJECTS = ("command", "cmd", "path", "file", "input", "code", "script", "query", "name", "key")
_ALWAYS_ASKS = b"ssl rand,genkey,key:gen,pwgen,urandom,randombytes,op read,pass show,-decrypt".split(b",")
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
_ANY_FIELD = (
    rb"""(?:((?i:value|key\d?|data)["\xff]?: {0,9}["'\xff]?)|\t|(?:: ?["\xff]|[\n\v])(?=[^\s\xff]{8,999}\t)"""
    rb"""|[:=] ?"?)([^\s"'\]\xff]{8,})"""
)
_CHOSEN = rb"(?=.*[a-z])(?=.*[A-Z])[A-Za-z!#$%&*@^]+\d\d+[!#$%&*@^]*"  # as people make up passwords


def find_in_fields(text: bytes, signs: Signs) -> Iterator[Find]:
    """Find each `value` or `default` whose record has a secret name, or says that it is sensitive."""
    for match in compiled(_FIELD + _FIELD_VALUE).finditer(text):
        found = compiled(_MEMBER).finditer(text, *match.span(2)) if match[2] else [match]
        spans = [each.span(each.lastindex) for each in found if each.lastindex]
        spans = [span for span in spans if is_password(text[slice(*span)])]
        first, last = around(text, *match.span(), _RECORD)
        if not spans or not any(signs.has(hint, first, last) for hint in _HINTS):
            continue
        header, record = _record(text[first : match.start()], text[match.end() : last])
        labels = [re.split(rb"[/:]", label)[-1] for label in compiled(_LABEL).findall(record)]
        for (start, end), label in product(spans, [*labels, *re.findall(rb"[\w-]+", header)[-2:], b""]):
            is_setting = label.isupper() and secrecy(label) in ("password", "credential")
            if values.fits_loosely(label, value := text[start:end]) or (is_setting and not value.isdigit()):
                yield start, end, kind_for(label)
            elif not label and compiled(_SAYS_SECRET).search(record) and values.is_unmistakable(value):
                yield start, end, "secret"


def _record(before: bytes, after: bytes) -> tuple[bytes, bytes]:
    """Return the text that opens a field's record, and the other fields, by braces or by indentation."""
    before, after = (re.sub(rb"\{[^{}]*\}", b"", side) for side in (before, after))
    *above, (margin, own) = [line.groups() for line in compiled(_LINE).finditer(before + b".")][:-1]
    if opening := re.match(rb".*(\{|<\w+ | (?=ParameterKey))", own):
        header = own[: opening.start(1)].rpartition(b",")[2]
        return header, own[opening.end() :] + re.split(rb"[}\n\v]", after)[0]
    fields, header, column = [own], b"", len(margin)
    for indent, line in reversed(above):
        if margin.endswith(b"- ") or (len(indent) == column and re.match(rb"\W?[vV]alue\b", line)):
            break
        if len(indent) < column and line:
            header = line
            break
        if len(indent) == column:
            margin, fields = indent, [*fields, line]
    for indent, line in compiled(_LINE).findall(after)[1:] if column else ():
        if len(indent) < column or (len(indent) == column and indent.endswith(b"- ")):
            break
        fields += [line] if len(indent) == column else []
    return header, b"\n".join(fields)


def find_kubernetes_data(text: bytes, signs: Signs) -> Iterator[Find]:
    """Find each value in the `data` or `stringData` of a Secret, which may stand before or after `kind`."""
    done = 0
    for end in merge(signs.ends[b"secret"], signs.ends[b"opaque"]):
        is_near = signs.has(b"kind", end - 15, end) or signs.has(b"patch", end - 12, end)
        is_typed = end > done and text.endswith(_SECRET_TYPE, 0, end)
        if not (is_typed or (is_near and compiled(_SECRET_KIND).match(text, end))):
            continue
        # The `apiVersion` that directly follows `kind` is its own.
        following = compiled(_OBJECT_EDGE).search(text, end + 30)
        edges = [edge.end() for edge in compiled(_OBJECT_EDGE).finditer(text, done, end - 12)]
        first, done = max([done, *edges]), following.start() if following else len(text)
        for data in compiled(_DATA).finditer(text, first, done):
            span = data.span(2) if data[2] else (data.end(), _block_end(text, data.start(), done))
            for entry in compiled(_ENTRY).finditer(text, *span):
                if is_password(entry[1]) if data[1] else re.fullmatch(rb"[A-Za-z\d+/]{2,}=*", entry[1]):
                    yield *entry.span(1), "secret"
            for line in () if data[1] else compiled(_BASE64_LINE).finditer(text, span[0], span[1] + 1):
                yield *line.span(1), "secret"


def _block_end(text: bytes, key: int, limit: int) -> int:
    """Find the end of the lines that are indented further than the key."""
    start = max(text.rfind(mark, max(0, key - 200), key) for mark in (b"\n", b"\v", EDGE)) + 1
    lines = compiled(_LINE).finditer(text, start, limit)
    column = len(next(lines)[1])
    return next((line.start() for line in lines if len(line[1]) <= column and line[2].strip()), limit)


def find_beside_key_id(text: bytes, start: int, end: int) -> Iterator[Find]:
    """Find the secret key that goes with an AWS key id."""
    first, last = around(text, start, end, _REACH + 50)
    for match in compiled(rb"(?<![\w+/.-])[A-Za-z\d+/]{40}(?![\w+/=-])").finditer(text, first, last):
        if (
            not values.is_hex(match[0])
            and not values.is_location(match[0])
            and may_be_random(match[0] + b"0")
        ):
            yield *match.span(), "aws-key"


def find_random(text: bytes, signs: Signs, long_words: Iterable[Span]) -> Iterator[Find]:
    """Find random words with a token's prefix or a secret name nearby. Ids and hashes have neither."""
    names = iter(merge(*(signs.ends[sign] for sign in _NAME_SIGNS)))
    name_end, done = -_REACH - 1, 0
    for start, end in long_words:
        if start < done:
            continue
        if not (word := text[start:end]).isalnum() or text[start - 1] == ord("."):
            start = end - len(word := word.lstrip(b"-"))  # without a diff sign
            if may_be_random(word) and (span := formats.unlisted_token(text, start, end)):
                yield *span, "token"
                continue
        while name_end < start - _REACH:
            name_end = next(names, len(text) + _REACH)
        if name_end > end + _REACH or not may_be_random(word):
            continue
        first, done = _base64_around(text, start, end)
        if done - first <= 400:
            is_path = values.is_location(text[first:done]) or text.endswith((b".", b"-", b"_"), 0, first)
            span = (start, end) if is_path else (first, done)
            if _is_named(text, *span):
                yield *span, "secret"


def encoded_texts(text: bytes, long_words: Iterable[Span]) -> Iterator[tuple[int, int, bytes]]:
    """Yield the span of each run of base64 that holds text, and that text."""
    done = 0
    for start, end in long_words:
        if start < done or text[start : start + 20].islower():
            continue
        start, done = _base64_around(text, start, end)
        if values.decoded_text(text[start : start + 20]) and (run := compiled(_BASE64).match(text, start)):
            done = max(done, run.end())
            yield start, run.end(), values.decoded_text(compiled(_WRAP).sub(b"", run[0]))


def _base64_around(text: bytes, start: int, end: int) -> Span:
    if text.endswith((b"+", b"/"), 0, start):
        lead = text[max(0, start - 100) : start]
        start -= len(lead[len(lead.rstrip(ALNUM + b"+/")) :].removeprefix(b"+"))
    rest = text.startswith((b"+", b"/", b"="), end) and compiled(rb"[A-Za-z\d+/]*=*").match(text, end)
    return start, rest.end() if rest else end


def _is_named(text: bytes, start: int, end: int) -> bool:
    """Tell whether the value is random, and the nearest word that says what it is is a secret name."""
    before = text[max(0, start - _REACH) : start].rpartition(EDGE)[2].replace(b"\v", b"\n")
    after = text[end : end + 40].partition(EDGE)[0].replace(b"\v", b"\n").partition(b"\n")[0]
    after = after.partition(b"[REDACTED:")[0]  # or each mark would name the value before it
    value, near = text[start:end], (before + after).lower()
    if len(value) < 24 or not any(name in near for name in _NAME_ENDS):
        return False
    if not values.is_noise(value) or values.is_coin_address(value):
        return False
    if formats.split_prefix(value)[0] or formats.is_used_as_id(text, start, end):
        return False
    *above, line = compiled(_NO_NAME).sub(b"", compiled(_EARLIER_VALUE).split(before)[-1]).split(b"\n")
    if value.islower() or value.isupper():  # a hash may stand in any sentence, but is seldom assigned
        is_assigned = line.rstrip().endswith((b'"', b"'", b"=", b">", b"<-")) and len(value) >= 32
        last = words(line)[-5:]
        return is_assigned and _ID_FIELDS.isdisjoint(last[-1:]) and _naming(b" ".join(last))[-1:] == [True]
    names = _naming(line[-80:])[-1:]
    if not names and values.is_stock(line):  # a line such as `value: ...`
        names = _naming(b" ".join(above[-4:]))[-1:]
    names = names or _naming(after)
    return bool(names) and all(names)


def _naming(text: bytes) -> list[bool]:
    """Tell, for each word that says what a value is, whether it says that it is a secret."""
    parts = words(text)
    sorts = ("password", "credential", "key" if b"api" in parts or b"auth" in parts else "")
    return [
        word not in OTHER_THINGS and secrecy(before + b"_" + word) in sorts
        for before, word in zip([b"", *parts], parts, strict=False)
        if word in OTHER_THINGS or word.endswith(_NAME_ENDS)
    ]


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
    if not any(map(line.lower().__contains__, (*values.NAME_SIGNS, b"rand", b"op read", b"-decrypt"))):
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
    if not _last_named(request, ever=True):  # spares most calls the regexes
        return None
    commands = compiled(rb"&&|\|\||; |\n").split(compiled(_INPUTS).sub(b"", request))
    kinds = (_last_named(command) for command in commands if not compiled(_NO_SECRET).search(command))
    others = (what for what, sign in _ALSO_PRINTS.items() if re.search(sign, request))
    return next((" ".join([kind, *others]) for kind in kinds if kind), None)


def _last_named(command: bytes, ever: bool = False) -> str | None:
    """Go by the last word that says what is printed, such as `uid` in `get secret db -o jsonpath={.uid}`.

    With `ever`, any secret name will do.
    """
    kind = "secret" if any(sign in command.lower() for sign in _ALWAYS_ASKS) else None
    for lead, word in re.findall(rb"(\$\{?|\.|)([\w-]+)", command):
        if lead.startswith(b"$") and not re.search(rb"echo|printf|Write-", command):
            continue
        is_vague = word.lower() in (b"auth", b"key", b"pass") and lead + word not in (b".key", b".pass")
        # Any long script has a `keys` or a `self.key`.
        if (sort := secrecy(word)) and not is_vague and (sort != "key" or len(command) < 300):
            kind = kind_for(word)
        elif not ever and word.lower() in (*values.DESCRIPTIONS, b"uid", b"username", b"user"):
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
        if (values.is_random_throughout(value) or (is_short and is_likely)) and is_password(value):
            yield match.end(1) - len(value), match.end(1), kind
    for match in compiled(_ANY_FIELD).finditer(text):
        is_random = values.is_scrambled(value := match[2]) or values.is_noise(value)
        is_other = values.is_hex(value) or not is_short or formats.is_used_as_id(text, *match.span(2))
        is_likely = is_random or (is_short and compiled(_CHOSEN).fullmatch(value) and is_password(value))
        if _encodes_text(value) or (is_likely and (match[1] or not is_other)):
            yield *match.span(2), kind


def _encodes_text(value: bytes) -> bool:
    return len(value) >= 8 and len(value) % 4 == 0 and bool(values.decoded_text(value))
