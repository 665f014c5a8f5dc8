"""One Session's saves and resumes."""

from __future__ import annotations

from functools import partial
from typing import overload

from pointgit.adapters.given import Given
from pointgit.api.recalled import Recalled, recalled
from pointgit.operations import resume, save, status
from pointgit.operations.caller import Identity, PathLike
from pointgit.operations.project import Project
from pointgit.operations.standing import Saved
from pointgit.render import recall


class Session:
    """Its state is in the repository, so another process with the same id is the same Session."""

    def __init__(self, project: Project, identity: Identity) -> None:
        self._project = project
        self._identity = identity

    def stash(
        self,
        events: Given | None = None,
        *,
        transcript: PathLike | None = None,
        message: str | None = None,
        commit: str | None = None,
    ) -> Saved:
        """Save exactly `events`, or what `transcript` has gained. With `commit`, as its Commit Point."""
        return save.stash(self._project, self._identity, events, transcript, message, commit)

    @overload
    def resume(
        self,
        *revisions: str,
        branch: str | None = None,
        join: bool = False,
        new: bool = False,
        discard: bool = False,
        transcript: PathLike | None = None,
    ) -> resume.Resumed: ...

    @overload
    def resume(
        self,
        *revisions: str,
        branch: str | None = None,
        join: bool = False,
        new: bool = False,
        discard: bool = False,
        transcript: PathLike | None = None,
        budget: int,
        focus: str | None = None,
        format: recall.Format = "text",
    ) -> Recalled: ...

    def resume(
        self,
        *revisions: str,
        branch: str | None = None,
        join: bool = False,
        new: bool = False,
        discard: bool = False,
        transcript: PathLike | None = None,
        budget: int | None = None,
        focus: str | None = None,
        format: recall.Format = "text",
    ) -> resume.Resumed | Recalled:
        """Make the revisions (by default `master`) the parents of the next save, and give their history.

        With a `budget`, the history is trimmed until it takes at most that many tokens in `format`.
        """
        resumed = resume.resume(
            self._project,
            self._identity,
            revisions,
            branch=branch,
            join=join,
            new=new,
            discard=discard,
            transcript=transcript,
            budget=resume.budget_of(budget, focus, partial(recall.prices, format)),
        )
        return resumed if budget is None else recalled(resumed, format)

    def status(self) -> status.Status:
        return status.status(self._project, self._identity)
