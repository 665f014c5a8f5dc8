"""Placing a run of changed lines that could stand in several places, as Git does.

A run can move down a line when its first line equals the one after it. It joins the runs that it meets.
It comes to rest beside a change in the other file, or else where blank lines and indentation suggest
the edges of a block. The weights are those of Git's indent heuristic.
"""

from __future__ import annotations

from collections.abc import Iterable

_MAX_SLIDE = 100
_MAX_BLANKS = 20
_MAX_INDENT = 200
_INDENT_WEIGHT = 60


class _Run:
    def __init__(self, lines: list[bytes], flags: bytearray) -> None:
        self._lines, self._flags = lines, flags
        self.start = self.end = 0
        self.gap = 0
        """The number of unchanged lines above it, which is the same place in both files."""

    def advance(self) -> bool:
        """Become the next run."""
        self.start = self._flags.find(1, self.end)
        if self.start < 0:
            return False
        self.gap += self.start - self.end
        self._end_from(self.start)
        return True

    def up(self) -> bool:
        if not self.start or self._lines[self.start - 1] != self._lines[self.end - 1]:
            return False
        self.end -= 1
        self._flags[self.start - 1], self._flags[self.end] = 1, 0
        self.start = self._flags.rfind(0, 0, self.start) + 1
        self.gap -= 1
        return True

    def down(self) -> bool:
        if self.end == len(self._lines) or self._lines[self.start] != self._lines[self.end]:
            return False
        self._flags[self.start], self._flags[self.end] = 0, 1
        self.start += 1
        self._end_from(self.end)
        self.gap += 1
        return True

    def _end_from(self, inside: int) -> None:
        end = self._flags.find(0, inside)
        self.end = len(self._flags) if end < 0 else end


def slide_changes(lines: list[bytes], flags: bytearray, other_flags: bytearray) -> None:
    """Move the runs in `flags`, which has 1 for each changed line."""
    other = _Run([], other_flags)
    opposite = set()
    while other.advance():
        opposite.add(other.gap)
    run = _Run(lines, flags)
    while run.advance():
        size = room = 0
        while size != run.end - run.start:
            size, room = run.end - run.start, 0
            while run.up():
                pass
            while run.down():
                room += 1
        if room:
            aligned = (rise for rise in range(room + 1) if run.gap - rise in opposite)
            rise = next(aligned, None)
            for _ in range(_best_rise(lines, run, room) if rise is None else rise):
                run.up()


def _best_rise(lines: list[bytes], run: _Run, room: int) -> int:
    best: tuple[int, int, int] | None = None
    for rise in range(min(room, run.end - run.start + 1, _MAX_SLIDE), -1, -1):
        upper, lower = _score_edge(lines, run.start - rise), _score_edge(lines, run.end - rise)
        indent, penalty = upper[0] + lower[0], upper[1] + lower[1]
        if not best or _INDENT_WEIGHT * ((indent > best[1]) - (indent < best[1])) + penalty <= best[2]:
            best = rise, indent, penalty
    return best[0] if best else 0


def _score_edge(lines: list[bytes], at: int) -> tuple[int, int]:
    """The indent that follows an edge above line `at`, and a penalty. Lower is better in both."""
    blanks_above, above = _skip_blanks(lines, range(at - 1, -1, -1))
    blanks_below, below = _skip_blanks(lines, range(at + 1, len(lines)))
    indent = _indent(lines[at]) if at < len(lines) else -1
    indent, blanks_below = (below, blanks_below + 1) if indent < 0 else (indent, 0)
    blanks = blanks_above + blanks_below
    penalty = (at == 0) + 21 * (at == len(lines)) - 30 * blanks + 6 * blanks_below
    if 0 <= above < indent:
        penalty += 10 if blanks else -4
    elif 0 <= indent < above:
        penalty += 17 if blanks else 24 if below > indent else 23
    return indent, penalty


def _skip_blanks(lines: list[bytes], places: Iterable[int]) -> tuple[int, int]:
    """The number of blank lines, and the indent of the line after them: -1 if there is none."""
    blanks = 0
    for place in places:
        if (indent := _indent(lines[place])) >= 0:
            return blanks, indent
        blanks += 1
        if blanks == _MAX_BLANKS:
            return blanks, 0
    return blanks, -1


def _indent(line: bytes) -> int:
    """-1 for a blank line."""
    text = line.lstrip(b" \t\r\n")
    width = len(line[: len(line) - len(text)].translate(None, b"\r\n").expandtabs())
    return min(width, _MAX_INDENT) if text or width >= _MAX_INDENT else -1
