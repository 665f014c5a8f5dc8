"""Put a reference in place of the stored text that Point printed and a transcript recorded.

Nothing is replaced unless it leads back to a Point in this repository, or is plainly Point's own frame.
In doubt the text is kept: to store it twice costs room, and to replace something else loses it.
"""

from __future__ import annotations

import re
from itertools import groupby
from typing import Any, Literal

from pointgit.model.frames import GUTTER
from pointgit.model.point import short
from pointgit.model.restored.printed import PREFIX, Line, StoredText, unescaped

Json = Literal["never", "possible", "asked"]
"""Whether a value can hold Point's JSON. The output of a command that asked for it is looked at hardest."""

_ESCAPED_LINE = r'(?:╎|\\u254e)(?:[^\\"\n]|\\[^n\n])*'
_MAX_NAMED = 8
_LISTS = rb"\bpoint(?:git)? (?:.{0,300} )?(?:sessions|log|import)\b"
_TITLES = (
    r"(?m)(^[^\w\n]*[0-9a-f]{12} ).*( \[[^\[\]\n]*, local\]\r?$)",
    r"(?m)(^\S+ +(?:unsaved|draft|local) +|^\d{4}-\d\d-\d\d ).*( \[[^\[\]\n]* (?:Point|event)s?\]\r?$)",
    r'("(?:title|summary)": ?")(?:[^"\\]|\\.)+(")',
)
"""A title amid its line: in `log`, in `sessions` and `import --dry-run`, and in their JSON."""


def lists_sessions(call: bytes) -> bool:
    """Tell whether an encoded call runs a command of Point's that lists private Sessions too."""
    return b"point" in (start := call[:4000]) and bool(re.search(_LISTS, start))


def without_titles(output: str) -> str:
    """Take the titles out of such a list, or this Session would publish how private ones began."""
    for pattern in _TITLES:
        output = re.sub(pattern, r"\1[title left out]\2", output)
    return output


def without_restored(value: Any, history: StoredText, json: Json) -> Any:
    """Replace each span of restored text, in all the strings of a JSON value, with a reference."""
    if isinstance(value, str):
        return _replace(value, history, json)
    if isinstance(value, list):
        return [without_restored(item, history, json) for item in value]
    if isinstance(value, dict):
        return {key: without_restored(item, history, json) for key, item in value.items()}
    return value


def _replace(text: str, history: StoredText, json: Json) -> str:
    from pointgit.model.restored.frames import mark_frames
    from pointgit.model.restored.json_output import mark_json

    if "\\n" + GUTTER in text or "\\n\\u254e" in text:
        text = _replace_escaped(text, history)
    has_json = json == "asked" or (json == "possible" and ("}" in text or '{"' in text))
    if GUTTER not in text and not has_json:
        return text
    lines = mark_frames(text, history)
    if has_json:
        lines = mark_json(lines, history, asked=json == "asked")
    if not any(line.restored for line in lines):
        return text
    parts = []
    for restored, run in groupby(lines, key=lambda line: line.restored):
        span = list(run)
        parts += [_reference(span)] if restored else [line.text for line in span]
    return "\n".join(parts)


def _replace_escaped(text: str, history: StoredText) -> str:
    """Replace output that is inside a JSON string, as when a script prints a command's result."""

    def replace(found: re.Match[str]) -> str:
        plain = unescaped(found[0])
        replaced = _replace(plain, history, "never") if "\n" in plain else plain
        return found[0] if replaced == plain else replaced.replace("\n", "\\n")

    # A line that starts with the gutter is no JSON, and its backslashes are stored text.
    run = rf"(?m)^{PREFIX}{GUTTER}.*|({_ESCAPED_LINE}(?:(?:\\n|```|## )+{_ESCAPED_LINE})*)"
    return re.sub(run, lambda found: replace(found) if found[1] else found[0], text)


def _reference(span: list[Line]) -> str:
    # The lines of a frame share one tuple, which may be long.
    groups = {id(line.points): line.points for line in span}.values()
    points = [short(point) for point in dict.fromkeys(point for group in groups for point in group)]
    if not points:
        return "[restored from Points]"
    if len(points) > _MAX_NAMED:
        points[2 : 2 - _MAX_NAMED] = [f"{len(points) - _MAX_NAMED} more"]
    return f"[restored from Point{'s' * (len(points) > 1)} {', '.join(points)}]"
