"""Finding the JSON values in output that a formatter has laid out, with a member a line."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pointgit.model.printed import CUT_IN_LINE, PREFIX, Line

_LAID_OUT = re.compile(rf'{PREFIX}\s*("(?![:,]).*|[\[\]{{}}]{{1,2}},?|(?<=\s)(?:-?[\d.]+|true|false|null),?)')


def values(lines: Iterable[Line]) -> Iterator[tuple[list[Line], list[str]]]:
    """The lines of each value, whole or cut, and the JSON on them. Any other line comes alone, with none."""
    run: list[Line] = []
    json_lines: list[str] = []
    for line in _split_at_cuts(lines):
        found = None if line.restored else _LAID_OUT.fullmatch(line.text.rstrip())
        if run and not (found and json_lines and _goes_on(json_lines[-1], found)):
            yield run, json_lines
            run, json_lines = [], []
        run.append(line)
        json_lines += [found[1]] if found else []
    yield run, json_lines


def _split_at_cuts(lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        if re.search(CUT_IN_LINE, line.text) and not line.restored and _LAID_OUT.match(line.text):
            yield from map(Line, re.split(f"({CUT_IN_LINE})", line.text, maxsplit=1))
        else:
            yield line


def _goes_on(last: str, found: re.Match[str]) -> bool:
    """Whether a line closes a value, or is an indented member that the last line made room for."""
    return found[1].startswith(("]", "}")) or (last.endswith((",", "[", "{")) and found.start(1) > 0)
