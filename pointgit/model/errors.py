"""Define the one error type, and the callback by which long work reports its progress."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

Kind = Literal[
    "auth",  # the remote wants credentials, or refused them
    "busy",  # another process holds a lock
    "capture",  # the commit handshake found nothing to link
    "commit",  # the code commit could not be made
    "config",  # a setting is unreadable
    "conflict",  # the request would drop or overwrite Points
    "damaged",  # an object, ref or record is missing or malformed
    "empty",  # there are no new events
    "input",  # the events or the transcript are invalid or past a limit
    "io",  # the file system refused
    "name",  # a branch name is invalid or taken
    "rejected",  # the remote refused a ref
    "repository",  # there is no repository, or it belongs to someone else
    "revision",  # a revision is unknown or ambiguous
    "secret",  # the Points to publish hold a secret
    "session",  # the Session or its transcript cannot be identified
    "transport",  # the remote could not be reached
    "unsupported",  # Point cannot do this safely
    "usage",  # the arguments contradict each other
]


class PointError(Exception):
    """Say what happened, and in `hint` the next thing to do."""

    def __init__(self, kind: Kind, message: str, hint: str | None = None) -> None:
        super().__init__(kind, message, hint)
        self.kind = kind
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message


class Incomplete(PointError):
    """Say that part of the work failed. `result` has what was done all the same."""

    def __init__(self, kind: Kind, message: str, hint: str | None, result: Any) -> None:
        super().__init__(kind, message, hint)
        self.args = (kind, message, hint, result)
        self.result = result


Progress = Callable[[str], None]
"""Takes one line of plain text, which replaces the last."""
