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

__version__ = "0.2.0"

_COMMON = {"open": "pointgit.api.repository", "PointError": "pointgit.model.errors"}


def __getattr__(name: str) -> object:
    """Load the API only when it is asked for, since the hooks and the CLI import this package too."""
    import importlib

    if name in _COMMON:
        return getattr(importlib.import_module(_COMMON[name]), name)
    if name[:1].isupper() or name == "__all__":
        return getattr(importlib.import_module("pointgit.api.names"), name)
    raise AttributeError(f"module 'pointgit' has no attribute {name!r}")
