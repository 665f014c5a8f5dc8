"""Order Points, and answer questions of ancestry.

Order is (generation, id). It needs no clock, and a walk in that order meets every child before
its parents, so it can stop as soon as its answer is known.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush

from pointgit.model.errors import PointError
from pointgit.model.point import Point, damaged, short

Load = Callable[[str], Point]

_WANTED, _MARKED = 1, 2


def marked_history(load: Load, tips: Iterable[str], marks: Iterable[str]) -> Iterator[tuple[Point, bool]]:
    """Walk the history of `tips`, newest first, and tell of each Point whether `marks` reach it too."""
    return _walk(load, tips, marks, sought=(_WANTED, _WANTED | _MARKED))


def newest_first(load: Load, tips: Iterable[str], without: Iterable[str] = ()) -> Iterator[Point]:
    """Walk the history of `tips`, less the history of `without`."""
    return (point for point, _ in _walk(load, tips, without, sought=(_WANTED,)))


def oldest_first(load: Load, tips: Iterable[str], without: Iterable[str] = ()) -> list[Point]:
    return list(newest_first(load, tips, without))[::-1]


def readable_history(load: Load, tips: Iterable[str]) -> Iterator[Point]:
    """Walk the Points that `tips` reach without passing damage, newest first."""
    queue: list[tuple[int, str, Point]] = []
    seen: set[str] = set()

    def reach(ids: Iterable[str]) -> None:
        for id in sorted(set(ids) - seen):
            seen.add(id)
            if is_readable(load, id):
                point = load(id)
                heappush(queue, (-point.generation, id, point))

    reach(tips)
    while queue:
        yield (point := heappop(queue)[2])
        reach(point.parents)


def contains(load: Load, tips: Iterable[str], id: str) -> bool:
    """Tell whether the history of `tips` includes `id`."""
    tips = list(tips)
    if id in tips or not tips:
        return id in tips
    return any(id in parents for parents in _parents_above(load, tips, load(id).generation))


def contained(load: Load, tips: Iterable[str], ids: Iterable[str]) -> set[str]:
    """Return those of the readable `ids` that the history of `tips` includes, in one walk."""
    tips, sought = list(tips), {id for id in ids if is_readable(load, id)}
    lacking = sought.difference(tips)
    if lacking:
        for parents in _parents_above(load, tips, min(load(id).generation for id in lacking)):
            lacking.difference_update(parents)
            if not lacking:
                break
    return sought - lacking


def independent(load: Load, tips: Iterable[str]) -> list[str]:
    """Return `tips` in the order given, less those that another contains."""
    unique = list(dict.fromkeys(tips))
    if len(unique) < 2:
        return unique
    below = [parent for tip in unique for parent in load(tip).parents]
    kept = {point.id for point in newest_first(load, unique, without=below)}
    return [tip for tip in unique if tip in kept]


def destination(load: Load, tip: str, branch: str, refs: Mapping[str, str], spare: str) -> str:
    """Apply the divergence rule, and name the ref that keeps `tip`.

    `refs` holds the branch, if it exists, and its diverged refs. `spare` is the name wanted for a new one.
    The ref that is named either contains the tip already, or may be moved to it.
    """
    if branch not in refs or contains(load, [refs[branch]], tip) or contains(load, [tip], refs[branch]):
        return branch
    return diverged_destination(load, tip, {name: id for name, id in refs.items() if name != branch}, spare)


def diverged_destination(load: Load, tip: str, diverged: Mapping[str, str], spare: str) -> str:
    """Name the diverged ref that contains `tip`, else one that it descends from, else a new one."""
    if contains(load, diverged.values(), tip):
        return next(name for name, id in diverged.items() if contains(load, [id], tip))
    below = contained(load, [tip], diverged.values())
    return next((name for name, id in diverged.items() if id in below), unused_name(spare, tip, diverged))


def unused_name(name: str, tip: str, taken: Container[str]) -> str:
    """Return `name`, or a diverged name like it if that is taken by a ref whose tip has moved on."""
    digits = short(tip)
    while name in taken:
        name = f"{name.rpartition('/')[0]}/{digits}"
        digits = f"{int(digits, 16) + 1:012x}"[-len(digits) :]
    return name


def is_readable(load: Load, id: str) -> bool:
    """Tell whether a Point loads. Commands skip stray unreadable tips, which `point doctor` reports."""
    try:
        load(id)
    except PointError:
        return False
    return True


def _parents_above(load: Load, tips: Iterable[str], generation: int) -> Iterator[Sequence[str]]:
    """Give the parents of each Point above a generation that `tips` reach without passing damage."""
    pending = list(dict.fromkeys(tips))
    seen = set(pending)
    for id in pending:
        if is_readable(load, id) and (point := load(id)).generation > generation:
            yield point.parents
            pending += [parent for parent in point.parents if parent not in seen]
            seen.update(point.parents)


def _walk(
    load: Load, tips: Iterable[str], marks: Iterable[str], sought: tuple[int, ...]
) -> Iterator[tuple[Point, bool]]:
    queue: list[tuple[int, int, Point]] = []
    flags: dict[str, int] = {}
    remaining = 0

    def reach(id: str, flag: int, child: Point | None) -> None:
        nonlocal remaining
        # Damage that only the marks lead to must not stop work on other history.
        if flag == _MARKED and not is_readable(load, id):
            return
        point = load(id)
        if child and point.generation >= child.generation:
            if flag == _MARKED:
                return
            raise damaged(child.id, "its generation is not above its parents'")
        before = flags.get(id, 0)
        flags[id] = before | flag
        remaining += (before | flag in sought) - (before in sought)
        if not before:
            heappush(queue, (-point.generation, -int(id, 16), point))

    for id in tips:
        reach(id, _WANTED, None)
    for id in marks:
        reach(id, _MARKED, None)
    while remaining:
        point = heappop(queue)[2]
        flag = flags.pop(point.id)
        if flag in sought:
            remaining -= 1
            yield point, flag != _WANTED
        for parent in point.parents:
            reach(parent, flag, point)
