"""Start and end the process of a command or a hook."""

from __future__ import annotations

import gc
import os
import sys

# Looking for cycles while modules load would add a tenth to a save.
_ALLOCATIONS_PER_COLLECTION = 200_000


def run() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if len(sys.argv) == 4 and sys.argv[1] == "run-hook":
        run_hook(*sys.argv[1:])
    from pointgit.cli.commands import dispatch

    os._exit(dispatch(sys.argv[1:], dict(os.environ)))  # the output is flushed, and modules need no teardown


def run_hook(*arguments: str) -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from pointgit.cli import hook

    os._exit(hook.run(arguments, dict(os.environ)))
