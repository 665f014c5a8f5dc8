"""What a save says besides its events: a message, and the state of the code."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pointgit.model.errors import PointError
from pointgit.operations.project import Project

_MAX_MESSAGE = 100_000


class Message(NamedTuple):
    text: str | None
    redactions: int = 0


class Draft(NamedTuple):
    message: Message
    git: Mapping[str, Any]
    """The manifest's `git`. A `commit` in it makes a Commit Point."""
    request: str = ""
    """With the input, what makes a request the same as an earlier one."""
    created: int | None = None


def git_relation(project: Project, staged: str | None = None) -> dict[str, Any]:
    """The manifest's `git`. If a `staged` tree differs from HEAD's, no file has to be looked at."""
    git, head = project.git, project.git.refs.head()
    dirty = bool(staged and head.commit and staged != git.objects.commit(head.commit).tree)
    if not dirty:
        from pointgit.git.worktree.status import is_dirty

        dirty = is_dirty(git)
    return {"branch": head.branch, "head": head.commit, "dirty": dirty, "commit": None}


def clean_message(project: Project, message: str | None) -> Message:
    if message and len(message) > _MAX_MESSAGE:
        raise PointError("input", f"the message is over {_MAX_MESSAGE:,} characters", "shorten it")
    text = (message or "").encode("utf-8", "backslashreplace").decode()
    text, finds = project.redactor.text(text.replace("\0", "").replace("\r\n", "\n").strip())
    title, _, summary = text.partition("\n")
    # Git takes everything up to the first blank line as the title.
    return Message("\n\n".join(filter(None, (title, summary.strip("\n")))) or None, len(finds))
