"""The post-commit hook's entry point. It says at most one line, and never keeps Git waiting for long."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from pointgit.model.frames import one_line
from pointgit.operations.commit.link import after_commit
from pointgit.operations.project import Project
from pointgit.render import outcomes
from pointgit.render.style import PLAIN

_PATIENCE_SECONDS = 10


def post_commit(env: Mapping[str, str]) -> int:
    # A save may be cut off at any step, and `finish` then completes it.
    timer = threading.Timer(_PATIENCE_SECONDS, lambda: os._exit(_fail("it took too long")))
    timer.daemon = True
    timer.start()
    try:
        project = Project(Path(), env)
        if saved := after_commit(project):
            _say(outcomes.saved(saved, PLAIN))
        project.close()
    except Exception as error:  # noqa: BLE001 (a traceback has no place in the output of `git commit`)
        return _fail(str(error) or repr(error))
    return 0


def _fail(cause: str) -> int:
    _say(f"this commit has no Point yet: {cause}. Run: point capture finish")
    return 0


def _say(text: str) -> None:
    sys.stderr.buffer.write(f"point: {one_line(text)}\n".encode())
    sys.stderr.buffer.flush()
