"""A repository's Points."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from pointgit.api.session import Session
from pointgit.operations import branch, history
from pointgit.operations.caller import Identity, PathLike
from pointgit.operations.fetch import Access, Fetched, fetch
from pointgit.operations.project import Project
from pointgit.operations.push import Pushed, push
from pointgit.operations.search import Found, search
from pointgit.operations.view import gather
from pointgit.operations.why import Why, why
from pointgit.render.page import Page, render


def open(path: PathLike = ".", *, env: Mapping[str, str] | None = None) -> Repository:
    """Open the Git repository at or above `path`. `env` stands in for the process's environment."""
    return Repository(Project(Path(path), dict(os.environ if env is None else env)))


class Repository:
    """Threads may share one. Close it, or use it in a `with` statement."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._latest = threading.local()

    def session(
        self, id: str | None = None, *, agent: str | None = None, author: str | None = None
    ) -> Session:
        """The Session with this id, or with none, the one that the `point` command would use.

        `agent` names the program in manifests. `author` is `Name <address>`, in place of the Git identity.
        """
        self._latest.identity = Identity(id, agent, author)
        return Session(self._project, self._latest.identity)

    def log(self, *revisions: str, all: bool = False, limit: int | None = None) -> Iterator[history.Listed]:
        """Points, newest first."""
        return history.log(self._project, Identity(), revisions, all, limit)

    def show(self, revision: str | None = None) -> history.Listed:
        return history.show(self._project, Identity(), revision)

    def branches(self) -> list[branch.Branch]:
        return branch.listing(self._project, Identity())

    def create_branch(self, name: str, revision: str | None = None, *, force: bool = False) -> None:
        branch.create(self._project, Identity(), name, revision, force)

    def delete_branch(self, name: str, *, force: bool = False) -> None:
        branch.delete(self._project, name, force)

    def fetch(self, remote: str | None = None, *branches: str, token: str | None = None) -> Fetched:
        """Get a remote's Points. If a branch is refused, `Incomplete` is raised once the others are in."""
        return fetch(self._project, Access(remote, token), branches)

    def push(
        self,
        remote: str | None = None,
        *branches: str,
        token: str | None = None,
        all: bool = False,
        dry_run: bool = False,
        code: bool = False,
        code_branch: str | None = None,
    ) -> Pushed:
        """Publish the named branches, or else that of the Session last opened here on this thread."""
        identity, access = getattr(self._latest, "identity", Identity()), Access(remote, token)
        return push(
            self._project,
            identity,
            access,
            branches,
            all=all,
            dry_run=dry_run,
            code=code,
            code_branch=code_branch,
        )

    def search(
        self,
        text: str = "",
        *,
        role: str | None = None,
        tool: str | None = None,
        agent: str | None = None,
        file: str | None = None,
        branch: str | None = None,
        git_branch: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 20,
    ) -> Found:
        """Events, titles and summaries that hold all the words and pass all the filters, best first."""
        return search(
            self._project,
            text,
            role=role,
            tool=tool,
            agent=agent,
            file=file,
            branch=branch,
            git_branch=git_branch,
            since=since,
            until=until,
            limit=limit,
        )

    def why(self, target: str) -> Why:
        """The Points behind a code commit, or behind `PATH:LINE`."""
        return why(self._project, target)

    def view(self, *revisions: str, limit: int | None = None) -> Page:
        """The history as one HTML page, by default of all Points."""
        return render(gather(self._project, revisions, limit))

    def close(self) -> None:
        self._project.close()

    def __enter__(self) -> Repository:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
