"""Share long work between forks of this process, since Python keeps only one core busy.

Items may want the same thing, which only one may have. So a worker claims the keys of what it wants, and
claims are granted in the order of the items. The answer to a claim also brings the worker its next item.
"""

import multiprocessing
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from multiprocessing.connection import Connection
from typing import TypeVar

from pointgit.model.errors import PointError
from pointgit.system import HAS_FORK

Item = TypeVar("Item")
Result = TypeVar("Result")
Claim = Callable[[Collection[str]], bool]
"""Asks for keys, and tells whether no earlier item had any of them."""

# A worker that dies in the middle of a message gives a plain OSError.
_WORKER_GONE = (EOFError, OSError)


def share_out(
    items: Iterable[Item], work: Callable[[Item, Claim], Result | None], workers: int
) -> Generator[tuple[Item, Result | None], None, None]:
    """Run `work` on each item in a worker, and give the items in order with their results. Both are pickled.

    `work` claims once, as early as it can, since later items wait for that. An item that no worker could do
    has None: the caller does it itself, and meets any error there. That is every item where there is no
    fork, and where there are other threads, whose locks a fork would inherit.
    """
    if not HAS_FORK or threading.active_count() > 1:
        yield from ((item, None) for item in items)
        return
    with _forked(work, workers) as lines:
        yield from _direct(lines, iter(items))  # type: ignore[misc]


@contextmanager
def _forked(work: Callable[[Item, Claim], object], workers: int) -> Iterator[list[Connection]]:
    context, lines, processes = multiprocessing.get_context("fork"), list[Connection](), []
    try:
        for _ in range(workers):
            ours, theirs = context.Pipe()
            lines.append(ours)
            process = context.Process(target=_serve, args=(work, theirs, lines))
            with theirs, suppress(OSError):  # at a limit on processes, the line is that of a failed worker
                process.start()
                processes.append(process)
        yield lines
    finally:
        for line in lines:
            line.close()
        for process in processes:
            process.join()


def _direct(lines: Sequence[Connection], items: Iterator[Item]) -> Iterator[tuple[Item, object]]:
    """Visit the workers in turn: take the result of one item, then answer the claim for the next."""
    given: dict[int, Item] = {}
    claimed: set[str] = set()

    def take(number: int) -> list[Item]:
        """Return the item with this number, or nothing if they have run out."""
        taken = list(islice(items, 1))
        given.update(enumerate(taken, number))
        return taken

    for number, line in enumerate(lines):
        first = take(number)
        with suppress(*_WORKER_GONE):
            line.send(first)
    for number in count():
        line, result = lines[number % len(lines)], None
        if (earlier := number - len(lines)) in given:
            with suppress(*_WORKER_GONE):
                result = line.recv()
            yield given.pop(earlier), result
        if not given:
            return
        if number in given:
            following = take(number + len(lines))
            with suppress(*_WORKER_GONE):
                keys = line.recv()
                line.send((claimed.isdisjoint(keys), following))
                claimed.update(keys)


def _serve(work: Callable[[Item, Claim], object], line: Connection, parents: list[Connection]) -> None:
    for end in parents:  # or the worker would not notice that its parent has died
        end.close()
    following: list[Item] | None = None

    def claim(keys: Collection[str]) -> bool:
        nonlocal following
        line.send(keys)
        granted, following = line.recv()
        return bool(granted)

    with suppress(PointError, OSError, EOFError, KeyboardInterrupt):
        following = line.recv()
        while following:
            item, following = following[0], None
            result = work(item, claim)
            if following is None:
                claim(())
            line.send(result)
