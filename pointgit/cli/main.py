"""The process around a command or a hook. Most of a short one's time goes to starting and ending it."""

from __future__ import annotations

import gc
import os
import sys
from types import ModuleType

_ALLOCATIONS_PER_COLLECTION = 200_000
# dulwich's objects and pathlib import these for features that a save never uses.
_SELDOM_USED = ("inspect", "copy", "ipaddress")


def run() -> None:
    _start_lightly()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    from pointgit.cli.commands import dispatch

    os._exit(dispatch(sys.argv[1:], dict(os.environ)))  # the output is flushed, and modules need no teardown


def run_hook() -> None:
    _start_lightly()
    from pointgit.cli.hook import post_commit

    os._exit(post_commit(dict(os.environ)))


def _start_lightly() -> None:
    """Looking for cycles while modules load, and loading unused ones, would each add a tenth to a save."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for name in _SELDOM_USED:
        sys.modules.setdefault(name, _Deferred(name))


class _Deferred(ModuleType):
    """Stands for a module until something in it is used. importlib's LazyLoader loads at any `import`."""

    def __getattr__(self, attribute: str) -> object:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(__import__(self.__name__), attribute)
