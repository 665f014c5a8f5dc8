"""Point keeps the reasoning behind agent-written code in Git.

with pointgit.open(".") as repo:
    session = repo.session("worker-17", agent="my-loop")
    history = [event for point in session.resume() for event in point.events]
    session.stash(new_events, message="Bound retries")
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointgit.api.names import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """The hooks and the CLI import this package too, so the API loads only when it is asked for."""
    import importlib

    names = importlib.import_module("pointgit.api.names")
    if name != "__all__" and name not in names.__all__:
        raise AttributeError(f"module 'pointgit' has no attribute {name!r}")
    return getattr(names, name)
