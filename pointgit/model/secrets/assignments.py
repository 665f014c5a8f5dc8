"""Values given to a name that says they are secret: in env, shell, JSON, YAML, TOML, XML, flags and code."""

from __future__ import annotations

from pointgit.model.secrets.names import Name, has_value_field
from pointgit.model.secrets.signs import DIGITS, Span, compiled
from pointgit.model.secrets.values import (
    has_digit,
    is_coin_address,
    is_constant,
    is_credential,
    is_generated,
    is_key,
    is_password,
    is_random,
    is_scrambled,
    is_stock,
    words,
)
from pointgit.model.secrets.view import EDGE

_SHORTEST = {"password": 4, "credential": 10, "key": 20}
_LONGEST_JUDGED = 200
_LINE_ENDS = b"\r\n\v\xff"

# A generated value may start with = or >.
_BEFORE_SYMBOL = rb"""=(?=(?:=|(?<=[A-Z]=)>)[^\s"']{11})"""
_ASSIGNS = (
    rb"""["'\xff]?\]?(?:: ?[\w&\[\]]{3,14} (?==))?[ \t]{0,40}(?:=>|[:?]?=(?!=)|:(?!:))[ \t]{0,40}"""
    rb"(?:(?:[|>]-?)?\r?[\n\v][ \t]{1,40}(?=\S+[\r\n\v\xff]))?"  # the value on a line of its own
)
_VALUE_FIELD = (
    rb"""["'\xff]?,?(?: ?|\r?[\n\v][^\n\v\xff]{0,60}?)["'\xff]?(?<![\w.-])[vV]alue["'\xff]?[:=] ?"""
)
_NEXT_ARGUMENT = rb"""["'\xff], ?(?=["'\xff])"""  # getenv("NAME", "...")
# A quote with a letter after it was escaped in the value.
_QUOTED = rb"Q{1,3}((?:[^Q\n\xff]*Q(?=\w)){0,3}?[^Q\n\xff]*)Q(?!\w)"
_QUOTED_BY = {quote: _QUOTED.replace(b"Q", quote) for quote in (b'"', b"'", b"`")}
_QUOTED_BY[EDGE] = rb"\xff([^\xff]*)\xff"
# A quote may be left open where output was cut short.
_BARE = rb"""["']?([^\s"'`\x00\xff]{1,%d})""" % _LONGEST_JUDGED
_REST_OF_BARE = rb"""[^\s"'`\x00\xff]*"""
_BARE_END = rb"&(?:amp;)?[a-z_]\w{0,29}[a-z]=|;[A-Za-z][A-Za-z ]{1,28}[a-z]=|&&|</"
_OPEN_BRACKET = rb"""[(\[{][^)\]}"\n\v\xff]*\Z"""
_CODE = (
    rb"[(\[{<*&!@$|>~+-]\D*$|0x[\da-fA-F]{1,16}\b|[A-Z]\{\w+\}"  # an operator, a number or markup
    rb"|![!01]|.*[\])}][,;.(]."  # minified code
    rb"|[\w$.?:>-]*[(\[<]"  # a call or an index, left open or closed
    rb"(?:[\w$.({\[:-]*(?:=[\w.]*)?[,)\]}>;]*$|.*[)\]>][,;]?$)"
    rb"|[A-Za-z_][\w$]*(?:(?:\??\.|::|->)[A-Za-z_]\w*(?<!\d\d))+!?[,;)}]*$|\w+\$\d[,;)]"  # an attribute
)


class _Assignment:
    def __init__(self, name: Name, operator: bytes) -> None:
        self.before, self.name, self.sort, self.operator = name.before, name.word, name.sort, operator
        # In an environment or on a command line, a word is not a variable.
        self.is_setting = self.name.startswith(b"--") or (
            self.name.isupper() and operator in (b"=", b": ", b":-")
        )


def find_assigned(text: bytes, name: Name) -> Span | None:
    if not (operator := _operator(text, name)):
        return None
    if name.before.endswith(b":") and operator == b":":  # a part of an ARN
        return None
    if name.word in (b"PASS", b"-PASS") and b"=" not in operator:  # a test runner's report
        return None
    if name.before.endswith(b"${") and name.after.startswith(b":-"):
        operator = b":-"
    return _value(text, name.end + len(operator), _Assignment(name, operator))


def _operator(text: bytes, name: Name) -> bytes | None:
    """What joins the name to a value."""
    after = name.after
    if after.startswith((b"==", b"=>")) and compiled(_BEFORE_SYMBOL).match(text, name.end):
        return b"="
    may_assign = after.lstrip(b"\"'\xff] \t").startswith((b"=", b":", b"?="))
    if may_assign and (match := compiled(_ASSIGNS).match(text, name.end)):
        return match[0]
    if has_value_field(name) and (match := compiled(_VALUE_FIELD).match(text, name.end)):
        return match[0]
    if after[1:2] == b"," and (match := compiled(_NEXT_ARGUMENT).match(text, name.end)):
        return match[0]
    if after.startswith(b">") and name.before.endswith(b"<"):
        return b">"
    spaces = len(after) - len(after.lstrip(b" "))
    if spaces < 10 and (name.word.startswith(b"--") or name.word.isupper() or b"_" in name.word):
        return after[:spaces]
    return None


def _quoted(text: bytes, start: int) -> Span | None:
    if text[start : start + 1] in (b"b", b"r", b"u"):
        start += 1
    pattern = _QUOTED_BY.get(text[start : start + 1])
    if not (match := pattern and compiled(pattern).match(text, start)):
        return None
    return match.start(1), match.start(1) + len(match[1].rstrip())


def _value(text: bytes, start: int, assignment: _Assignment) -> Span | None:
    if span := _quoted(text, start):
        value = text[span[0] : span[1]]
        # The quote in `"?password="+name+"&"` closes a string.
        if (value[:1] in b" )," or value[:1] == value[-1:] == b"+") and not is_scrambled(value):
            return None
        return span if _fits(assignment, value) else None
    return _unquoted(text, start, assignment)


def _unquoted(text: bytes, start: int, assignment: _Assignment) -> Span | None:
    sort = assignment.sort
    if not (bare := compiled(_BARE).match(text, start)):
        return None
    start, end = bare.span(1)
    if end - start < _SHORTEST[sort]:
        return None
    whole = bare[1].rstrip(b",;.\\")
    # In a query or a tag, what follows the value belongs to the next one.
    stands_alone = assignment.is_setting or assignment.operator.endswith(b" ") or whole.startswith(b"=")
    if stands_alone and sort != "key" and end - start < _LONGEST_JUDGED and is_scrambled(whole):
        is_secret = _fits(assignment, whole)
        return (start, start + len(_unbracketed(whole, assignment.before))) if is_secret else None
    if assignment.operator == b"=" and whole.startswith((b"=", b">")):  # a comparison or an arrow
        return None
    may_be_cut = bare[1].translate(None, b"&;<") != bare[1]
    if may_be_cut and (cut := compiled(_BARE_END).search(text, start, end + 30)) and cut.start() < end:
        end = cut.start()
    value = text[start:end].rstrip(b",;.:)]}\\")
    # Judging the value at each step of `key=key=key=` would be slow.
    if value.count(assignment.name) > 2 or is_stock(value) or (sort == "key" and not is_generated(value)):
        return None
    may_be_code = start > bare.start() or _is_code(assignment, value, text[start:end], text[end : end + 2])
    if may_be_code and not (is_generated(value) or is_scrambled(value)):
        return None
    if not _fits(assignment, value):
        return None
    if end - start == _LONGEST_JUDGED and (rest := compiled(_REST_OF_BARE).match(text, start)):
        return rest.span()
    return start, start + len(_unbracketed(text[start:end].rstrip(b",;.\\"), assignment.before))


def _unbracketed(value: bytes, before: bytes) -> bytes:
    """The value without the brackets at its end, if they close one that opened before its name."""
    is_enclosed = compiled(_OPEN_BRACKET).search(before)
    return value.rstrip(b",;.)]}") if is_enclosed else value


def _fits(assignment: _Assignment, value: bytes) -> bool:
    """Is the value a secret, given how much the name and the operator promise?"""
    name, sort, operator = assignment.name, assignment.sort, assignment.operator
    if sort == "key":
        return is_key(name, value)
    if not name.startswith(b"--"):
        # Neighbours in a list or a sentence are seldom a name and its value.
        if operator.isspace() or operator.translate(None, b" \t\r") in (b":\n", b":\v", b"=\n", b"=\v"):
            return is_credential(value) and (name.isupper() or is_random(value) or is_scrambled(value))
        if operator.rstrip().endswith(b",") and (value.isupper() or not name.isupper()):
            return is_generated(value) and has_digit(value)
    if sort == "credential":
        if value.isdigit() or is_coin_address(value):
            return False
        may_be_words = assignment.is_setting or name.lower().endswith(b"key")
        if not may_be_words or len(value) < 12 or (b"_" in value and operator != b"="):
            return is_credential(value)
    is_name = not has_digit(value) and (is_constant(value) or _repeats_name(assignment, value))
    return not is_name and is_password(value)


def _repeats_name(assignment: _Assignment, value: bytes) -> bool:
    """`password = user_password` names a secret and holds none."""
    return not assignment.is_setting and words(value[-40:])[-1:] == words(assignment.name)[-1:]


def _is_code(assignment: _Assignment, value: bytes, written: bytes, following: bytes) -> bool:
    """Is a value without quotes code or prose? `written` is the value with its last punctuation."""
    after, operator = (written[len(value) :] + following)[:2], assignment.operator
    if assignment.is_setting and operator == b"=" and written == value.translate(None, b"(["):
        return is_constant(value)
    if (_repeats_name(assignment, value) and value[-1:].isalpha()) or compiled(_CODE).match(written):
        return True
    if operator == b">" or is_random(value, 12):
        return False
    if operator.isspace() and value.isalpha():
        return after[:1] not in _LINE_ENDS and after != b" -"
    if not value.replace(b"_", b"").isalnum():
        return not has_digit(value) and after[:1] == b" " and operator != b"=" and after not in (b" #", b" -")
    if value.isdigit():
        return len(value) < 6 and not assignment.is_setting
    if assignment.is_setting and after[:1] not in b",)":
        return is_constant(value)
    # What is left could be a variable. Few have two digits, and code writes them in other places.
    if sum(byte in DIGITS for byte in value) > 1:
        return is_constant(value) or (after[:1] in b",;)" and not is_random(value, 8) and b"_" in value)
    if b"_" in value or after[:1] in b",)}" or not (value.islower() or has_digit(value)):
        return True
    if operator == b"=":
        return after[:1] == b";" and not assignment.before.endswith(b";")
    ends_line = after[:1] in _LINE_ENDS or after == b" #"
    unindented = assignment.before[-1:] not in b" ."
    return not (ends_line and (operator.strip().endswith(b":") or unindented or has_digit(value)))
