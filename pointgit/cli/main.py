"""The process around a command: everything here is about starting and ending quickly."""

from __future__ import annotations

import gc
import os
import sys


def run() -> None:
    # Looking for cycles while modules load, and tearing them down at the end, cost a tenth of a save.
    gc.set_threshold(200_000)
    from pointgit.cli.commands import dispatch

    status = dispatch(sys.argv[1:], dict(os.environ))
    os._exit(status)
