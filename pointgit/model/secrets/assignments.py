"""Find the values that follow a secret name: in assignments, labels, lists, rows and columns."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pointgit.model.secrets import values
from pointgit.model.secrets.text import DIGITS, EDGE, LINE_BREAKS, LINE_PREFIX, WORD, Find, Span, compiled
from pointgit.model.secrets.values import has_digit, is_constant, is_generated, is_random, is_scrambled

_SHORTEST = {"password": 4, "credential": 6, "key": 16}
_LONGEST_JUDGED, _CELLS_AWAY = 200, 3
_LINE_ENDS = b"\r\n\v\xff"
_LONGEST_ENDING, _NEAR = 40, 400  # of a name after its sign, and how far after it a value can start
# `pass` is a verb after one of these words, and before another word.
_VERB_LEADS = b"to should will must can not that which still now all tests checks they these"
_BEFORE_VERB = tuple(b" %s " % word for word in _VERB_LEADS.split())

# A generated value may start with = or >.
_BEFORE_SYMBOL = rb"""=(?=(?:=|(?<=[A-Z]=)>)[^\s"']{11})"""
_ASSIGNS = (
    rb"""["'\xff]?\]?(?:: ?[\w&\[\]]{3,14} (?==))?[ \t]{0,40}(?:=>|[:?]?=(?!=)|:(?!:))[ \t]{0,40}"""
    rb"(?:(?:[|>]-?)?\r?[\n\v][ \t]{1,40}(?=\S+[\r\n\v\xff]))?"  # the value on a line of its own
)
_NEW_LINE = rb"(?:(?:\r?\n|\v)(?:%s)?[ \t]{0,40})" % LINE_PREFIX
# The next argument, or a default: `"NAME", "..."`, `NAME || "..."`, `"NAME").orElse("...")`.
_THEN_QUOTED = (
    rb"""(?:["'\xff], ?(?:[\w= ]{0,30}?default(?:_value)?[=:] ?)?|["'\])]{0,3} ?(?:\|\||\?[?:]|or) ?"""
    rb"""|["']\)(?: \{ |\.\w{0,9}[oO]r\w{0,9}\((?:\|_?\| )?))(?=["'\xff])"""
)
_AFTER_OPTION = rb"""["'\xff]?(?:,%s|%s- )""" % (_NEW_LINE, _NEW_LINE)
_WRAPPER = rb"[bru@]|(?:Some|new String|String::from|Secret(?:Str|::new)?|\[\]byte)\("
# A quote with a letter after it was escaped in the value.
_QUOTED = rb"Q{1,3}((?:[^Q\n\xff]*Q(?=\w)){0,3}?[^Q\n\xff]*)Q(?!\w)"
_QUOTED_BY = {q: _QUOTED.replace(b"Q", q) for q in (b'"', b"'", b"`")} | {EDGE: rb"\xff([^\xff]*)\xff"}
# A quote may be left open where output was cut short.
_BARE = rb"""["']?([^\s"'`\x00\xff]{1,%d})""" % _LONGEST_JUDGED
_BARE_END = rb"&(?:amp;)?[a-z_]\w{0,29}[a-z]=|;[A-Za-z][A-Za-z ]{1,28}[a-z]=|&&|</"
_OPEN_BRACKET = rb"""[(\[{][^)\]}"\n\v\xff]*\Z"""
_CODE = (
    rb"[(\[{<*&!@$|>~+-]\D*$|0x[\da-fA-F]{1,16}\b|[A-Z]\{\w+\}"  # an operator, a number or markup
    rb"|![!01]|.*[\])}][,;.(]."  # minified code
    rb"|[\w$.?:>-]*[(\[<]"  # a call or an index, left open or closed
    rb"(?:[\w$.({\[:-]*(?:=[\w.]*)?[,)\]}>;]*$|.*[)\]>][,;]?$)"
    rb"|[A-Za-z_][\w$]*(?:(?:\??\.|::|->)[A-Za-z_]\w*(?<!\d\d))+!?[,;)}]*$|\w+\$\d[,;)]"  # an attribute
)

# Ordinary words stand in the following places too, so a value there needs more evidence.
_NO_WORD = rb"[A-Za-z][_.-]?[\d!@#$%^&*+]|\d[A-Za-z]|\w-\w+-\w|[a-z][A-Z]\w{0,9}[A-Z]"  # a cheap first test
_VALUE = rb"""["'`\xff]?(?!\(\w+\))([^\s"'`|\xff]{6,500})(?![^\s"'`|\xff])"""
_ASIDE = rb"(?: \d| \[\S{1,24}\]| \([\w ,]{1,40}\)| (?:for|of|is) [\w .@'\[\]-]{1,50}?)?"
_LABELLED = rb"""["'`*\xff]{0,3}(?:%s(?::\**|\*| is:?| to| ->)|(?= )) {0,60}""" % _ASIDE + _VALUE
_FALLBACK = rb"""\S{0,2} ?[:=][^\n\v;{}\xff]{1,120}?(?:\|\||\?[?:]| or| else) ?(?=["'])""" + _VALUE
# A default that a formatter has moved to the next line. The second form is only for a call's arguments.
_WRAPPED = rb"""["'\])]{0,3},?%s(?:\|\| |\?[?:] |or |default\w{0,6}(?:=|: ))(?=["'])""" % _NEW_LINE + _VALUE
_NEXT_ARGUMENT = rb"""["'],%s(?=["'])""" % _NEW_LINE + _VALUE
_OPENS_CALL = rb"""\(%s?["']\Z""" % _NEW_LINE
_OPENS_BELOW = rb"""["'`*]{0,3}:[ *>|-]{0,4}|"(?=\s)|(?<=/password)",|</key>"""  # a label, an item, a plist
_BELOW = rb"(?:%s)%s{1,4}(?:```\w{0,9}%s{1,2}|\d+\) |<string>)?" % (_OPENS_BELOW, _NEW_LINE, _NEW_LINE)
_ENDS_LINE = rb"""["'`]?,?(?: +#[^\r\n\v\xff]{0,200})? ?(?=[\r\n\v\xff"])"""
_ITEM = rb"""%s{0,2} ?["'\xff]([^\s"'\xff]{1,500})["'\xff],?|%s{1,2}- ["']?([^\s"'\xff]{1,500})%s"""
_ITEM %= (_NEW_LINE, _NEW_LINE, _ENDS_LINE)
_DIVIDERS = (b"\t", b"  ", b" | ", " │".encode(), b"|", b",")
_LATER_CELL = rb"""[^\xff]{0,200}?(?:\t|  |\| ?|\x82 )%s(?=["'`]?(?:[\t\r\n\v\xff|"]| [ |\xe2]))""" % _VALUE
_ROW = rb"([^\r\n\v\xff]{1,2000})(?:\r?\n|\v{1,2}|(?=\xff))"
_CELL = rb"%s(?: ?%s)*" % ((rb"(?:(?!\xe2\x94\x82)(?<!\xe2)(?<!\xe2\x94)[^\s|,])",) * 2)
_INSERTED = rb"""[\w"`, ]{0,200}\)\s{1,9}(?i:values)\b((?:,?\s*\((?:'[^'\xff]*'|\(\)|[^'()\xff])*\))+)"""
_RULER = " -+=:|─┼├┤".encode()


class Name(NamedTuple):
    """Hold a secret name that ends at `end` in a text, its `secrecy`, and some of the text around it."""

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


def find_named(text: bytes, sign_ends: Iterable[int]) -> Iterator[Find]:
    """Find the values of the secret names that hold the signs."""
    assigned = listed = tabled = 0  # names inside a value are passed over, so that no text is read often
    for name in _secret_names(text, sign_ends):
        after, spans = name.after, []
        # Code is full of `pass` and `key`, and this spares most of them every regex.
        may_be_set = name.word.startswith(b"--") or after[:1] not in b"\r\n\v,;/-"
        if may_be_set and not name.word.isupper() and values.secrecy(name.label) in ("key", None):
            may_be_set = values.may_hold_key(after)
        if may_be_set and name.end > assigned and (span := _assigned(text, name) or _labelled(text, name)):
            spans, assigned = [span, *_changed_to(text, name, span[1])], span[1]
        if not spans and (span := _wrapped_default(text, name)):
            spans = [span]
        is_list = b"[" in after[:7] or (b":" in after[:4] and b"- " in after[:80])
        if is_list and name.end > listed and compiled(_NO_WORD).search(after):
            listed = _add_items(spans, text, name)
        if name.end > tabled and _may_head_column(name):
            tabled = _add_cells(spans, text, name)
        if name.end > tabled and after.startswith((b",", b"`", b'"')) and b"VALUES" in after.upper():
            tabled = _add_inserted(spans, text, name)
        for start, end in spans:
            yield start, end, values.kind_for(name.word)


def _split_last_word(text: bytes) -> tuple[bytes, bytes]:
    before = text.rstrip(WORD)
    return before, text[len(before) :]


def _secret_names(text: bytes, sign_ends: Iterable[int]) -> Iterator[Name]:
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
        if sort := values.secrecy(word):
            has_object = after[:1] == b" " and after[1:2] not in b" =:|"
            if word in (b"pass", b"Pass") and (has_object or before.endswith(_BEFORE_VERB)):
                continue
            if before.endswith(b".") and (option := _split_last_word(before[:-1]))[1].startswith(b"--"):
                before, word = option[0], option[1] + b"." + word
            yield Name(before, word, text[end : end + _NEAR], end, sort)


def _assigned(text: bytes, name: Name) -> Span | None:
    if name.before.endswith(b"${") and (default := compiled(rb":?-|:(?![?=+])").match(name.after)):
        return _value(text, name.end + default.end(), name._replace(operator=b":-"))  # a shell's, or Spring's
    if not (operator := _operator(text, name)):
        return None
    is_other = name.before.endswith(b":" if operator == b":" else b"$") or name.word in (b"PASS", b"-PASS")
    if is_other and b"=" not in operator:
        return None  # a part of an ARN, a variable before the next argument, or a test's verdict
    return _value(text, name.end + len(operator), name._replace(operator=operator))


def _operator(text: bytes, name: Name) -> bytes | None:
    """Return what joins the name to a value."""
    after, is_option = name.after, name.word.startswith(b"--")
    if after.startswith((b"==", b"=>")) and compiled(_BEFORE_SYMBOL).match(text, name.end):
        return b"="
    for pattern in (_ASSIGNS, _AFTER_OPTION, _THEN_QUOTED) if is_option else (_ASSIGNS, _THEN_QUOTED):
        if match := compiled(pattern).match(text, name.end):
            return match[0]
    if after.startswith(b">") and name.before.endswith(b"<"):
        return b">"
    spaces = len(after) - len(after.lstrip(b" "))
    if spaces < 10 and (is_option or name.word.isupper() or b"_" in name.word):
        return after[:spaces]
    return None


def _value(text: bytes, start: int, name: Name) -> Span | None:
    wrapper = compiled(_WRAPPER).match(text, start)
    quote = wrapper.end() if wrapper else start
    pattern = _QUOTED_BY.get(text[quote : quote + 1])
    if not (match := pattern and compiled(pattern).match(text, quote)):
        return _unquoted(text, start, name)
    value = match[1].rstrip()
    # The quote in `"?password="+name+"&"` closes a string.
    if (value[:1] in b" )," or value[:1] == value[-1:] == b"+") and not is_scrambled(value):
        return None
    return (match.start(1), match.start(1) + len(value)) if _fits(name, value) else None


def _unquoted(text: bytes, start: int, name: Name) -> Span | None:
    if not (bare := compiled(_BARE).match(text, start)) or len(bare[1]) < _SHORTEST[name.sort]:
        return None
    start, end = bare.span(1)
    whole = bare[1].rstrip(b",;.\\")
    # In a query or a tag, what follows the value belongs to the next one.
    stands_alone = name.is_setting or name.operator.endswith(b" ") or whole.startswith(b"=")
    if stands_alone and name.sort != "key" and end - start < _LONGEST_JUDGED and is_scrambled(whole):
        return (start, start + len(_unbracketed(whole, name.before))) if _fits(name, whole) else None
    if name.operator == b"=" and whole.startswith((b"=", b">")):  # a comparison or an arrow
        return None
    may_be_cut = bare[1].translate(None, b"&;<") != bare[1]
    if may_be_cut and (cut := compiled(_BARE_END).search(text, start, end + 30)) and cut.start() < end:
        end = cut.start()
    value = text[start:end].rstrip(b",;.:)]}\\")
    # Judging the value at each step of `key=key=key=` would be slow.
    if value.count(name.word) > 2 or values.is_stock(value):
        return None
    may_be_code = start > bare.start() or _is_code(name, value, text[start:end], text[end : end + 2])
    if (may_be_code and not (is_generated(value) or is_scrambled(value))) or not _fits(name, value):
        return None
    if end - start == _LONGEST_JUDGED and (rest := compiled(rb"[^\s\"'`\x00\xff]*").match(text, start)):
        return rest.span()
    return start, start + len(_unbracketed(text[start:end].rstrip(b",;.\\"), name.before))


def _unbracketed(value: bytes, before: bytes) -> bytes:
    """Drop the brackets at the value's end, if they close one that opened before its name."""
    return value.rstrip(b",;.)]}") if compiled(_OPEN_BRACKET).search(before) else value


def _fits(name: Name, value: bytes) -> bool:
    """Judge the value by how much the name and the operator promise."""
    word, sort, operator = name.word, name.sort, name.operator
    if sort == "key":
        return values.is_key(word, value)
    if b"_" in word and word in value:  # code that is named after the same thing
        return False
    if not word.startswith(b"--"):
        # Neighbours in a list or a sentence are seldom a name and its value.
        if operator.isspace() or operator.translate(None, b" \t\r") in (b":\n", b":\v", b"=\n", b"=\v"):
            return values.is_credential(value) and (word.isupper() or is_random(value) or is_scrambled(value))
        if operator.rstrip().endswith(b",") and (value.isupper() or not word.isupper()):
            return (is_generated(value) and has_digit(value)) or (
                b"-" in word and values.fits_loosely(word, value)
            )
    if sort == "credential":
        if value.isdigit() or values.is_coin_address(value):
            return False
        may_be_words = name.is_setting or word.lower().endswith(b"key")
        if not may_be_words or len(value) < 12 or (b"_" in value and operator != b"="):
            return values.is_credential(value) or (word.endswith(b"_pass") and values.is_unmistakable(value))
    is_name = not has_digit(value) and (is_constant(value) or _repeats_name(name, value))
    return not is_name and values.is_password(value)


def _repeats_name(name: Name, value: bytes) -> bool:
    """Recognise `password = user_password`, which names a secret and holds none."""
    return not name.is_setting and values.words(value[-40:])[-1:] == values.words(name.word)[-1:]


def _is_code(name: Name, value: bytes, written: bytes, following: bytes) -> bool:
    """Tell whether a value without quotes is code or prose. `written` keeps its last punctuation."""
    after, operator = (written[len(value) :] + following)[:2], name.operator
    if name.is_setting and operator == b"=" and written == value.translate(None, b"(["):
        return is_constant(value)
    if (_repeats_name(name, value) and value[-1:].isalpha()) or compiled(_CODE).match(written):
        return True
    if operator == b">" or is_random(value, 12):
        return False
    if operator.isspace() and value.isalpha():
        return after[:1] not in _LINE_ENDS and after != b" -"
    if not value.replace(b"_", b"").isalnum():
        return not has_digit(value) and after[:1] == b" " and operator != b"=" and after not in (b" #", b" -")
    if value.isdigit():
        return len(value) < 6 and not name.is_setting
    if name.is_setting and after[:1] not in b",)":
        return is_constant(value)
    # What is left could be a variable. Few have two digits, and code writes them in other places.
    if sum(byte in DIGITS for byte in value) > 1:
        return is_constant(value) or (after[:1] in b",;)" and not is_random(value, 8) and b"_" in value)
    if b"_" in value or after[:1] in b",)}" or not (value.islower() or has_digit(value)):
        return True
    if operator == b"=":
        return after[:1] == b";" and not name.before.endswith(b";")
    ends_line = after[:1] in _LINE_ENDS or after == b" #"
    unindented = name.before[-1:] not in b" ."
    return not (ends_line and (operator.strip().endswith(b":") or unindented or has_digit(value)))


def _labelled(text: bytes, name: Name) -> Span | None:
    """Find a value in the same sentence, on a line below, or in a later cell of the same row."""
    label, after, stop = name.label, name.after.lstrip(b"\"'`*\xff"), name.end + 600
    is_other = name.word == b"PASS" or name.before.endswith(b"$") or after.startswith(b" | b64")
    if is_other or not compiled(_NO_WORD).search(after, 0, 160):
        return None  # a test's verdict, a variable, a template's filter, or plain words
    if after.startswith(_DIVIDERS[:-2]) or (after.startswith(b"|") and name.before.endswith(b"|")):
        pattern, stop = _LATER_CELL, name.end + len(compiled(rb"[\r\n\v]").split(name.after, 1)[0]) + 1
    elif after.removeprefix(b"</key>").lstrip(b":, *>|-").startswith(LINE_BREAKS):
        pattern = _BELOW + _VALUE + _ENDS_LINE
    elif compiled(_FALLBACK).match(text, name.end):  # `secret = settings.get("x") or "..."`
        pattern, label = _FALLBACK, b"password" if name.sort == "password" else label
    elif after.startswith(b":"):  # `_assigned` has judged a plain `name: value`
        pattern = _LABELLED if after[1:2] != b" " or after != name.after or label != name.word else b""
    else:
        pattern = _LABELLED if after.startswith(b" is" if values.secrecy(label) == "key" else b" ") else b""
    position = name.end
    for _ in range(_CELLS_AWAY if pattern == _LATER_CELL else bool(pattern)):
        if not (match := compiled(pattern).match(text, position, stop)):
            break
        value = match[1].removesuffix(b"</string>").rstrip(b".,;" if b"(" in match[1] else b".,;)")
        # A commit id often follows a branch or a title that speaks of a token.
        may_be_commit = (
            len(value) == 40 and values.is_hex(value) and not re.search(rb"[:=|\t\x82]|  ", match[0])
        )
        if values.fits_loosely(label, value) and name.word not in value and not may_be_commit:
            return match.start(1), match.start(1) + len(value)
        position = match.end()
    return None


def _changed_to(text: bytes, name: Name, end: int) -> list[Span]:
    """Find the second value of `"old" -> "new"`, as a plan of changes prints it."""
    new = text.startswith(b'" -> "', end) and compiled(_VALUE).match(text, end + 5)
    return [new.span(1)] if new and values.fits_loosely(name.word, new[1]) else []


def _wrapped_default(text: bytes, name: Name) -> Span | None:
    """Find a default on the line below its name."""
    rest = name.after.lstrip(b"\"'])").removeprefix(b",")
    if not (name.word.isupper() and rest.startswith(LINE_BREAKS)):
        return None
    match = compiled(_WRAPPED).match(text, name.end)
    if not match and compiled(_OPENS_CALL).search(name.before):
        match = compiled(_NEXT_ARGUMENT).match(text, name.end)
    return match.span(1) if match and values.fits_loosely(name.word, match[1]) else None


def _add_items(spans: list[Span], text: bytes, name: Name) -> int:
    """Add the secrets in a JSON or YAML list under the name, and return how far the text was read."""
    opening = compiled(rb"""["'\xff]? ?[:=] ?\[?""").match(text, name.end)
    position = opening.end() if opening else name.end
    # A list under `secrets` holds names, and one under `password` holds rules.
    label = name.label.removesuffix(b"s") if name.word.lower() != b"password" else b"secret"
    while opening and (item := compiled(_ITEM).match(text, position)):
        position, group = item.end(), item.lastindex or 0
        if item[group].endswith(b":") and not is_scrambled(item[group]):  # it opens a mapping
            break
        if values.fits_loosely(label, item[group]):
            spans.append(item.span(group))
    return position


def _may_head_column(name: Name) -> bool:
    """Tell whether the name has a cell to itself, in a line that holds only words and dividers."""
    before, after = name.before, name.after
    if after.startswith(LINE_BREAKS):
        is_alone = before.rstrip(b" \t").endswith((*LINE_BREAKS, EDGE))
        return before.endswith((b",", b"\t", b"|", b"| ", b"  ")) and not is_alone
    if after.startswith(b", ") or not after.startswith((*_DIVIDERS, b" |")):
        return False
    rest = after.replace(b"\v", b"\n").partition(b"\n")[0].rstrip()
    return not rest.translate(None, WORD + b"".join(_DIVIDERS))


def _add_cells(spans: list[Span], text: bytes, name: Name) -> int:
    """Add the secrets in the table that the name heads, and return how far the text was read."""
    line = compiled(rb'[\n\v\xff]|": "|Output: ').split(name.before)[-1]
    rows = compiled((rb"(?:%s)?" % LINE_PREFIX if compiled(LINE_PREFIX).match(line) else b"") + _ROW)
    header = rows.match(text, name.end - len(name.word) - len(line))
    if not header or not (row := rows.match(text, header.end())):
        return header.end() if header else name.end + len(name.after)
    cell = compiled(_CELL if b"," in header[1] else _CELL.replace(b",", b""))
    titles, done = [title.strip(b'*`"') for title in cell.findall(header[1])], header.end()
    is_header = b" " not in header[1] or all(title[:1].isupper() for title in titles)
    while row and len(titles) > 1 and (is_header := is_header or not row[1].strip(_RULER)):
        cells = list(cell.finditer(text, *row.span(1))) if row[1].strip(_RULER) else []
        if cells and len(cells) != len(titles):
            break
        for title, found in zip(titles, cells, strict=False):
            if values.fits_loosely(title, value := found[0].strip(b'`"}')):
                spans.append((start := text.index(value, found.start()), start + len(value)))
        done, row = row.end(), rows.match(text, row.end())
    return done


def _add_inserted(spans: list[Span], text: bytes, name: Name) -> int:
    """Add what the rows of an SQL INSERT put in the name's column, and return how far the text was read."""
    if not (rows := compiled(_INSERTED).match(text, name.end)):
        return name.end
    cell = rb"(?<!\w)\((?:\s*(?:'[^']*'|\w+\(\)|[^',()\s]+),){%d}\s*'([^']+)'"
    cells = compiled(cell % name.before.rpartition(b"(")[2].count(b",")).finditer(text, *rows.span(1))
    spans += [found.span(1) for found in cells if values.fits_loosely(name.word, found[1])]
    return rows.end()
