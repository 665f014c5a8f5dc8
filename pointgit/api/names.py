"""What `import pointgit` offers."""

from pointgit.api.repository import Repository, open
from pointgit.api.session import Session
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.operations.branch import Branch
from pointgit.operations.fetch import Fetched
from pointgit.operations.history import Listed
from pointgit.operations.push import Pushed
from pointgit.operations.resume import Resumed
from pointgit.operations.standing import Saved
from pointgit.operations.status import Status

__all__ = [
    "Branch",
    "Event",
    "Fetched",
    "Incomplete",
    "Listed",
    "Point",
    "PointError",
    "Pushed",
    "Repository",
    "Resumed",
    "Saved",
    "Session",
    "Status",
    "open",
]
