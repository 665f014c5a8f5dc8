"""The syntax of a config file.

Every command reads config, and dulwich's parser imports `logging` and `inspect`, which take longer to load
than a whole save takes to run.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

_ITEM = r"""(?sx) \s+ | [#;] [^\n]*
    | \[ (?P<section> [\w.-]+ ) (?: [ \t]+ " (?P<subsection> (?: [^"\\\n] | \\. )* ) " )? \]
    | (?P<name> [a-zA-Z][\w-]* ) [ \t]*
      (?: = (?P<value> (?: " (?: [^"\\\n] | \\. )* " | [^"\\#;\n] | \\. )* ) | (?=\n) )"""
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b", "\\": "\\", '"': '"'}


def parse(content: bytes) -> Iterator[tuple[str, str]]:
    """(key, value) in order, with the key in canonical case. Raises ValueError, naming the line."""
    text = os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n") + "\n"
    item, position, section = re.compile(_ITEM), 0, ""
    while position < len(text):
        found = item.match(text, position)
        value = _unquoted(found["value"]) if found and found["value"] is not None else "true"
        if found is None or value is None:
            raise ValueError(f"line {text.count(chr(10), 0, position) + 1} is not valid")
        if found["section"]:
            subsection = found["subsection"]
            if subsection and "\\" in subsection:
                subsection = re.sub(r"\\(.)", r"\1", subsection)
            section = found["section"].lower() + ("." if subsection is None else f".{subsection}.")
        elif found["name"]:
            yield section + found["name"].lower(), value
        position = found.end()


def _unquoted(raw: str) -> str | None:
    """None if it has an unknown escape. White space counts only within quotes or between other things."""
    if '"' not in raw and "\\" not in raw:
        return raw.strip(" \t")
    value, spaces, quoted = "", "", False
    characters = iter(raw)
    for character in characters:
        if character in " \t" and not quoted:
            spaces += character * bool(value)
            continue
        value, spaces = value + spaces, ""
        if character == '"':
            quoted = not quoted
        elif character != "\\":
            value += character
        elif (escaped := _ESCAPES.get(next(characters))) is None:
            return None
        else:
            value += escaped
    return value
