"""List the names that `import pointgit` offers."""

from pointgit.api.repository import Repository, open
from pointgit.api.session import Recalled, Session
from pointgit.model.dag import Point
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.events import Event
from pointgit.model.recall.selection import Excerpt
from pointgit.operations.branch import Branch
from pointgit.operations.commit.capture import Cancelled, Prepared
from pointgit.operations.commit.commit import Committed
from pointgit.operations.doctor.doctor import Checkup
from pointgit.operations.drop import Dropped
from pointgit.operations.query.log import Listed
from pointgit.operations.query.search import Found, Hit
from pointgit.operations.query.status import Status
from pointgit.operations.query.why import Blame, Linked, Why
from pointgit.operations.remote.fetch import Fetched
from pointgit.operations.remote.push import Pushed
from pointgit.operations.resume import Resumed
from pointgit.operations.rewrite.redact import Redacted
from pointgit.operations.save.importing import Imported
from pointgit.operations.save.session import Saved
from pointgit.operations.sessions import Accepted, SessionSummary
from pointgit.operations.setup import Setup
from pointgit.render.page import Page

__all__ = [
    "Accepted",
    "Blame",
    "Branch",
    "Cancelled",
    "Checkup",
    "Committed",
    "Dropped",
    "Event",
    "Excerpt",
    "Fetched",
    "Found",
    "Hit",
    "Imported",
    "Incomplete",
    "Linked",
    "Listed",
    "Page",
    "Point",
    "PointError",
    "Prepared",
    "Pushed",
    "Recalled",
    "Redacted",
    "Repository",
    "Resumed",
    "Saved",
    "Session",
    "SessionSummary",
    "Setup",
    "Status",
    "Why",
    "open",
]
