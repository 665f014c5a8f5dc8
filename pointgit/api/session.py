"""One Session's saves and resumes."""

from __future__ import annotations

from pointgit.adapters.given import Given
from pointgit.operations import resume, save, status
from pointgit.operations.caller import Identity, PathLike
from pointgit.operations.project import Project
from pointgit.operations.standing import Saved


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

    def resume(
        self,
        *revisions: str,
        branch: str | None = None,
        join: bool = False,
        new: bool = False,
        discard: bool = False,
        transcript: PathLike | None = None,
    ) -> resume.Resumed:
        """Make the revisions (by default `master`) the parents of the next save, and give their history."""
        return resume.resume(
            self._project,
            self._identity,
            revisions,
            branch=branch,
            join=join,
            new=new,
            discard=discard,
            transcript=transcript,
        )

    def status(self) -> status.Status:
        return status.status(self._project, self._identity)
