"""Point keeps the reasoning behind agent-written code in Git.

with pointgit.open(".") as repo:
    session = repo.session("worker-17", agent="my-loop")
    history = [event for point in session.resume() for event in point.events]
    session.stash(new_events, message="Bound retries")
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointgit.api.repository import Repository as Repository
    from pointgit.api.repository import open as open
    from pointgit.api.session import Recalled as Recalled
    from pointgit.api.session import Session as Session
    from pointgit.model.dag import Point as Point
    from pointgit.model.errors import Incomplete as Incomplete
    from pointgit.model.errors import PointError as PointError
    from pointgit.model.events import Event as Event
    from pointgit.model.recall.selection import Excerpt as Excerpt
    from pointgit.operations.branch import Branch as Branch
    from pointgit.operations.commit.capture import Cancelled as Cancelled
    from pointgit.operations.commit.capture import Prepared as Prepared
    from pointgit.operations.commit.commit import Committed as Committed
    from pointgit.operations.doctor.doctor import Checkup as Checkup
    from pointgit.operations.drop import Dropped as Dropped
    from pointgit.operations.query.log import Listed as Listed
    from pointgit.operations.query.search import Found as Found
    from pointgit.operations.query.search import Hit as Hit
    from pointgit.operations.query.status import Status as Status
    from pointgit.operations.query.why import Blame as Blame
    from pointgit.operations.query.why import Linked as Linked
    from pointgit.operations.query.why import Why as Why
    from pointgit.operations.remote.fetch import Fetched as Fetched
    from pointgit.operations.remote.push import Pushed as Pushed
    from pointgit.operations.resume import Resumed as Resumed
    from pointgit.operations.rewrite.redact import Redacted as Redacted
    from pointgit.operations.save.importing import Imported as Imported
    from pointgit.operations.save.session import Saved as Saved
    from pointgit.operations.sessions import Accepted as Accepted
    from pointgit.operations.sessions import SessionSummary as SessionSummary
    from pointgit.operations.setup import Setup as Setup
    from pointgit.render.page import Page as Page

__version__ = "0.2.0"

# The same names, by module. The hooks and the CLI import this package too, so each loads on its first use.
_NAMES = {
    "api.repository": "Repository open",
    "api.session": "Recalled Session",
    "model.dag": "Point",
    "model.errors": "Incomplete PointError",
    "model.events": "Event",
    "model.recall.selection": "Excerpt",
    "operations.branch": "Branch",
    "operations.commit.capture": "Cancelled Prepared",
    "operations.commit.commit": "Committed",
    "operations.doctor.doctor": "Checkup",
    "operations.drop": "Dropped",
    "operations.query.log": "Listed",
    "operations.query.search": "Found Hit",
    "operations.query.status": "Status",
    "operations.query.why": "Blame Linked Why",
    "operations.remote.fetch": "Fetched",
    "operations.remote.push": "Pushed",
    "operations.resume": "Resumed",
    "operations.rewrite.redact": "Redacted",
    "operations.save.importing": "Imported",
    "operations.save.session": "Saved",
    "operations.sessions": "Accepted SessionSummary",
    "operations.setup": "Setup",
    "render.page": "Page",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'pointgit' has no attribute {name!r}")
        return getattr(importlib.import_module(f"pointgit.{_MODULES[name]}"), name)
