"""Share a long import between processes, since parsing and scanning for secrets keep one core busy.

A fork and its origin hold the same events, and only one may store them. So a worker claims a Session's
keys before it writes, and claims are granted in the order of the list.
"""

import multiprocessing
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from pointgit.model.errors import PointError

Item = TypeVar("Item")
Result = TypeVar("Result")
Claim = Callable[[Collection[str]], bool]
"""Asks for keys, and tells whether no earlier item had any of them."""


def share_out(
    items: Sequence[Item], work: Callable[[Item, Claim], Result | None], workers: int
) -> Iterator[tuple[Item, Result]]:
    """Run `work` on each item in forks of this process, and give the results that are not None, in order.

    `work` claims once, or not at all. An item whose worker fails is left out, and so are that worker's later
    ones. The caller does those itself, and meets the error there.
    """
    if "fork" not in multiprocessing.get_all_start_methods():
        return
    context, lines, processes = multiprocessing.get_context("fork"), list[Connection](), []
    try:
        for number in range(workers):
            ours, theirs = context.Pipe()
            lines.append(ours)
            processes.append(
                context.Process(target=_serve, args=(items[number::workers], work, theirs, lines))
            )
            processes[-1].start()
            theirs.close()
        claimed: set[str] = set()
        for at in range(len(items) + workers):
            line = lines[at % workers]
            with suppress(EOFError, ConnectionError):
                if at >= workers and (result := line.recv()) is not None:
                    yield items[at - workers], result
                if at < len(items):
                    keys = line.recv()
                    line.send(claimed.isdisjoint(keys))
                    claimed.update(keys)
    finally:
        for line in lines:
            line.close()
        for process in processes:
            process.join()


def _serve(
    items: Sequence[Item], work: Callable[[Item, Claim], object], line: Connection, parents: list[Connection]
) -> None:
    for end in parents:  # or the worker would not notice that its parent has died
        end.close()
    asked = 0

    def claim(keys: Collection[str]) -> bool:
        nonlocal asked
        asked += 1
        line.send(keys)
        return bool(line.recv())

    with suppress(PointError, OSError, EOFError, KeyboardInterrupt):
        for number, item in enumerate(items, 1):
            result = work(item, claim)
            if asked < number:
                claim(())
            line.send(result)
