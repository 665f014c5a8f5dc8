"""Compare the lines of two files, choosing among equally short answers as Git does.

Which of several identical lines counts as the new one decides whom `git blame` names, so difflib will
not do. The steps: set hopeless lines aside, run Myers's search from both ends ("An O(ND) Difference
Algorithm and Its Variations", section 4b), then slide each run of changes to where it reads best.
"""

from __future__ import annotations

import io
import operator
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import compress, count
from typing import NamedTuple

_MAX_SLIDE = 100
_MAX_BLANKS = 20
_MAX_INDENT = 200
_INDENT_WEIGHT = 60
_TAIL_BLOCK = 1024
_NEIGHBOURHOOD = 100
# After this many edits from each end, the search settles for the furthest point reached.
_MAX_COST = 256
_ABSENT, _RARE, _COMMON = range(3)


class _Box(NamedTuple):
    """Set old lines `left` to `right` against new lines `top` to `bottom`."""

    left: int
    top: int
    right: int
    bottom: int


def split_lines(content: bytes) -> list[bytes]:
    """Split content into lines with their ends. For Git, only LF ends a line."""
    return io.BytesIO(content).readlines()


def kept_lines(old: bytes, new: bytes) -> dict[int, int]:
    """Map the index of each line of `new` that the change did not write to its index in `old`."""
    removed, added = changed_lines(old, new)
    tail = bytes(len(split_lines(new)) - len(added))
    after, before = (compress(count(), map(operator.not_, flags + tail)) for flags in (added, removed))
    return dict(zip(after, before, strict=True))


def changed_lines(old: bytes, new: bytes) -> tuple[bytearray, bytearray]:
    """Flag the changed lines of each side with 1. The flags may stop short of a common ending."""
    tail = _common_tail(old, new)
    before, after = split_lines(old[: len(old) - tail]), split_lines(new[: len(new) - tail])
    start = _matching(before, after)
    end = _matching(reversed(before[start:]), reversed(after[start:]))
    removed, old_places = _shortlist(before, after, start, end)
    added, new_places = _shortlist(after, before, start, end)
    for box in _unmatched([before[i] for i in old_places], [after[i] for i in new_places]):
        for place in old_places[box.left : box.right]:
            removed[place] = 1
        for place in new_places[box.top : box.bottom]:
            added[place] = 1
    _slide_changes(before, removed, added)
    _slide_changes(after, added, removed)
    return removed, added


def _common_tail(old: bytes, new: bytes) -> int:
    """Count the bytes that Git drops unseen: the whole lines within whole blocks. That limits sliding."""
    size = 0
    while size + _TAIL_BLOCK <= min(len(old), len(new)):
        block = slice(-size - _TAIL_BLOCK, -size or None)
        if old[block] != new[block]:
            break
        size += _TAIL_BLOCK
    return len(old[len(old) - size :].partition(b"\n")[2])


def _matching(one: Iterable[bytes], other: Iterable[bytes]) -> int:
    """Count the lines that are equal before the first difference."""
    return bytes(map(operator.eq, one, other)).partition(b"\0")[0].count(1)


def _shortlist(lines: list[bytes], other: list[bytes], start: int, end: int) -> tuple[bytearray, list[int]]:
    """Flag the lines that are changed without a search, and list the places of those left to search."""
    counts = Counter(other)
    many = min(1 << (len(lines).bit_length() + 1) // 2, 1024)
    middle = lines[start : len(lines) - end]
    kinds = bytes(_ABSENT if not n else _RARE if n < many else _COMMON for n in map(counts.get, middle))
    flags, places = bytearray(len(lines)), []
    for at, kind in enumerate(kinds):
        if kind == _RARE or (kind == _COMMON and not _is_stranded(kinds, at)):
            places.append(start + at)
        else:
            flags[start + at] = 1
    return flags, places


def _is_stranded(kinds: bytes, at: int) -> bool:
    """Tell whether a common line, such as a blank one, is amid new text and so not worth matching."""
    rare = bytes([_RARE])
    above = kinds[max(at - _NEIGHBOURHOOD, 0) : at].rpartition(rare)[2]
    if _ABSENT not in above:
        return False
    below = kinds[at + 1 : at + 1 + _NEIGHBOURHOOD].partition(rare)[0]
    around = above + below
    return _ABSENT in below and around.count(_ABSENT) > 3 * (around.count(_COMMON) + 2)


def _unmatched(old: list[bytes], new: list[bytes]) -> Iterable[_Box]:
    pending = [_Box(0, 0, len(old), len(new))]
    while pending:
        left, top, right, bottom = pending.pop()
        while left < right and top < bottom and old[left] == new[top]:
            left, top = left + 1, top + 1
        while left < right and top < bottom and old[right - 1] == new[bottom - 1]:
            right, bottom = right - 1, bottom - 1
        box = _Box(left, top, right, bottom)
        if left == right or top == bottom:
            yield box
        else:
            x, y = _midpoint(old, new, box)
            pending += [_Box(left, top, x, y), _Box(x, y, right, bottom)]


def _midpoint(old: list[bytes], new: list[bytes], box: _Box) -> tuple[int, int]:
    """Find a point on a shortest path. Each frontier maps a diagonal, x - y, to the furthest x on it."""
    left, top, right, bottom = box
    forward, backward = {left - top: left}, {right - bottom: right}
    for _ in range(_MAX_COST):
        last, forward = forward, {}
        for diagonal in _next_diagonals(last, box):
            x = max(last.get(diagonal - 1, -2) + 1, last.get(diagonal + 1, -1))
            stop = min(right, bottom + diagonal)
            while x < stop and old[x] == new[x - diagonal]:
                x += 1
            if backward.get(diagonal, sys.maxsize) <= x and (left - top + right - bottom) % 2:
                return x, x - diagonal
            forward[diagonal] = x
        last, backward = backward, {}
        for diagonal in _next_diagonals(last, box):
            x = min(last.get(diagonal - 1, sys.maxsize), last.get(diagonal + 1, sys.maxsize) - 1)
            stop = max(left, top + diagonal)
            while x > stop and old[x - 1] == new[x - diagonal - 1]:
                x -= 1
            if x <= forward.get(diagonal, -sys.maxsize):
                return x, x - diagonal
            backward[diagonal] = x
    ahead = max(
        ((min(x, right, bottom + d), min(x - d, right - d, bottom)) for d, x in forward.items()), key=sum
    )
    behind = min(((max(x, left, top + d), max(x - d, left - d, top)) for d, x in backward.items()), key=sum)
    return ahead if sum(ahead) - left - top > right + bottom - sum(behind) else behind


def _next_diagonals(frontier: dict[int, int], box: _Box) -> range:
    """List the next diagonals within the box, highest first."""
    high, low = next(iter(frontier)), next(reversed(frontier))
    high += 1 if high < box.right - box.top else -1
    low -= 1 if low > box.left - box.bottom else -1
    return range(high, low - 1, -2)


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


def _slide_changes(lines: list[bytes], flags: bytearray, other_flags: bytearray) -> None:
    """Move the runs in `flags`, which has 1 for each changed line.

    A run can move down a line when its first line equals the one after it. It joins the runs that it meets.
    It comes to rest beside a change in the other file, or else where blank lines and indentation suggest
    the edges of a block. The weights are those of Git's indent heuristic.
    """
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
    """Return the indent that follows an edge above line `at`, and a penalty. Lower is better in both."""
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
    """Count blank lines, and return the indent of the line after them: -1 if there is none."""
    blanks = 0
    for place in places:
        if (indent := _indent(lines[place])) >= 0:
            return blanks, indent
        blanks += 1
        if blanks == _MAX_BLANKS:
            return blanks, 0
    return blanks, -1


def _indent(line: bytes) -> int:
    """Measure a line's indent, which is -1 for a blank one."""
    text = line.lstrip(b" \t\r\n")
    width = len(line[: len(line) - len(text)].translate(None, b"\r\n").expandtabs())
    return min(width, _MAX_INDENT) if text or width >= _MAX_INDENT else -1
