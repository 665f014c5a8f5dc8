"""What `import pointgit` offers."""

from pointgit.api.recalled import Recalled
from pointgit.api.repository import Repository, open
from pointgit.api.session import Session
from pointgit.model.budget import Excerpt
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.operations.branch import Branch
from pointgit.operations.capture import Prepared
from pointgit.operations.commit import Committed
from pointgit.operations.doctor import Checkup
from pointgit.operations.fetch import Fetched
from pointgit.operations.finish import Cancelled
from pointgit.operations.history import Listed
from pointgit.operations.importing import Imported
from pointgit.operations.push import Pushed
from pointgit.operations.redact import Redacted
from pointgit.operations.resume import Resumed
from pointgit.operations.search import Found, Hit
from pointgit.operations.standing import Saved
from pointgit.operations.status import Status
from pointgit.operations.why import Linked, Why
from pointgit.render.page import Page

__all__ = [
    "Branch",
    "Cancelled",
    "Checkup",
    "Committed",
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
    "Status",
    "Why",
    "open",
]
