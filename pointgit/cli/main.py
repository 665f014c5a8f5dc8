"""The process around a command or a hook.

Looking for cycles while modules load, and tearing the modules down at the end, would add a tenth to a save.
So collection is made rare, and the process ends as soon as its output is flushed.
"""

from __future__ import annotations

import gc
import os
import sys

_ALLOCATIONS_PER_COLLECTION = 200_000


def run() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from pointgit.cli.commands import dispatch

    os._exit(dispatch(sys.argv[1:], dict(os.environ)))


def run_hook() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from pointgit.cli.hook import post_commit

    os._exit(post_commit(dict(os.environ)))
