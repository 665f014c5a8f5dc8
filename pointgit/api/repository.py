"""Offer a repository's Points to Python programs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pointgit.api.session import Session
from pointgit.model.errors import PointError
from pointgit.operations import branch, setup
from pointgit.operations.drop import Dropped, drop
from pointgit.operations.project import Project
from pointgit.operations.query import log as history
from pointgit.operations.save.session import Identity, PathLike
from pointgit.operations.sessions import Accepted, SessionSummary, accept, list_sessions

# Most programs only save and resume, so the other operations load when they are first called.
if TYPE_CHECKING:
    from pointgit import Blame, Checkup, Fetched, Found, Imported, Page, Pushed, Redacted, Why


def open(path: PathLike = ".", *, env: Mapping[str, str] | None = None) -> Repository:
    """Open the Git repository at or above `path`. `env` stands in for the process's environment."""
    return Repository(Project(Path(path), dict(os.environ if env is None else env)))


class Repository:
    """Work with a repository's Points. Threads may share one. Close it, or use it in a `with` statement."""

    def __init__(self, project: Project) -> None:
        self._opened = project
        self._sessions: dict[str | None, Identity] = {}

    @property
    def _project(self) -> Project:
        return self._opened.refreshed()

    def session(
        self, id: str | None = None, *, agent: str | None = None, author: str | None = None
    ) -> Session:
        """Return the Session with this id, or with none, the one that the `point` command would use.

        `agent` names the program in manifests. `author` is `Name <address>`, in place of the Git identity.
        """
        if not all(value is None or isinstance(value, str) for value in (id, agent, author)):
            raise PointError("usage", "a Session's id, agent and author are strings", "pass str(value)")
        identity = self._sessions[id] = Identity(id, agent, author)
        return Session(self._opened, identity)

    def log(
        self, *revisions: str, all: bool = False, limit: int | None = None, session: str | None = None
    ) -> Iterator[history.Listed]:
        """List Points, newest first. `session` is a prefix of the id of the one Session to list."""
        return history.log(self._project, Identity(), revisions, all, limit, session)

    def sessions(self) -> list[SessionSummary]:
        """List this repository's Sessions, saved or not, newest first."""
        return list_sessions(self._project)

    def accept(self, *ids: str, all: bool = False, branch: str | None = None) -> list[Accepted]:
        """Put the drafts of these Sessions, or of `all`, on a branch, so that a push publishes them."""
        return accept(self._project, ids, all=all, branch=branch)

    def drop(self, *targets: str) -> Dropped:
        """Remove unpublished Points. A target is a Session or a revision."""
        return drop(self._project, targets)

    def show(self, revision: str | None = None) -> history.Listed:
        """Return one Point, with its refs."""
        return history.show(self._project, Identity(), revision)

    def branches(self) -> list[branch.Branch]:
        """List the Point Branches."""
        return branch.listing(self._project, Identity())

    def create_branch(self, name: str, revision: str | None = None, *, force: bool = False) -> None:
        """Start a Point Branch at a revision. With `force`, move one that exists."""
        branch.create(self._project, Identity(), name, revision, force)

    def delete_branch(self, name: str, *, force: bool = False) -> None:
        """Delete a Point Branch. It takes `force` if only that branch holds some Points."""
        branch.delete(self._project, name, force)

    def fetch(self, remote: str | None = None, *branches: str, token: str | None = None) -> Fetched:
        """Get a remote's Points. If a branch is refused, `Incomplete` is raised once the others are in."""
        from pointgit.operations.remote.fetch import Access, fetch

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
        delete: str | None = None,
        force: bool = False,
    ) -> Pushed:
        """Publish the named branches, or else the one that all the Sessions opened here are on.

        With `delete`, remove that branch from the remote instead.
        """
        from pointgit.operations.remote.fetch import Access
        from pointgit.operations.remote.push import push

        sessions = list(self._sessions.values()) or [Identity()]
        return push(
            self._project,
            sessions,
            Access(remote, token),
            branches,
            all=all,
            dry_run=dry_run,
            code=code,
            code_branch=code_branch,
            delete=delete,
            force=force,
        )

    def search(
        self,
        text: str = "",
        *,
        all_terms: bool = False,
        role: str | None = None,
        tool: str | None = None,
        agent: str | None = None,
        session: str | None = None,
        file: str | None = None,
        branch: str | None = None,
        git_branch: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 20,
    ) -> Found:
        """Find what best matches `text` and passes the filters. With `all_terms`, one event must hold all."""
        from pointgit.operations.query.search import search

        return search(
            self._project,
            text,
            all_terms=all_terms,
            role=role,
            tool=tool,
            agent=agent,
            session=session,
            file=file,
            branch=branch,
            git_branch=git_branch,
            since=since,
            until=until,
            limit=limit,
        )

    def why(self, target: str) -> Why:
        """Explain a code commit, `A..B`, `PATH`, `PATH:LINE` or `PATH:FROM-TO`."""
        from pointgit.operations.query.why import why

        return why(self._project, target)

    def blame(self, path: PathLike) -> Blame:
        """Give each line of a file its commit, and the Session, Point and event that wrote it."""
        from pointgit.operations.query.why import blame

        return blame(self._project, os.fspath(path))

    def view(
        self, *revisions: str, limit: int | None = None, session: str | None = None, drafts: bool = False
    ) -> Page:
        """Render the history as one HTML page, by default of all Points but drafts."""
        from pointgit.operations.query.view import gather
        from pointgit.render.page import render

        return render(gather(self._project, revisions, limit, session=session, drafts=drafts))

    def import_sessions(
        self, *, author: str | None = None, moved_from: Sequence[PathLike] = (), dry_run: bool = False
    ) -> Imported:
        """Save this repository's past Sessions as private drafts. `moved_from` is where it used to be."""
        from pointgit.operations.save.importing import import_sessions

        return import_sessions(self._project, author, moved_from=moved_from, dry_run=dry_run)

    def redact(self, literal: str | None = None, *, dry_run: bool = False) -> Redacted:
        """Replace the unpublished Points that hold secrets, or `literal`. `Incomplete` says what remains."""
        from pointgit.operations.rewrite.redact import redact

        return redact(self._project, literal, dry_run=dry_run)

    def doctor(self, *, fix: bool = False) -> Checkup:
        """Check everything, and with `fix` make the safe repairs. Damage is in the result, and not raised."""
        from pointgit.operations.doctor.doctor import doctor

        return doctor(self._project, fix=fix)

    def init(self, *, manual: bool = False, runtimes: Sequence[str] = (), mcp: bool = False) -> setup.Setup:
        """Install the hooks and the Skill, and record these runtimes or those found, unless `manual`."""
        return setup.init(self._project, manual=manual, runtimes=runtimes, mcp=mcp)

    def uninstall(self) -> setup.Setup:
        """Remove the hooks and the Skill. Points stay."""
        return setup.uninstall(self._project)

    def close(self) -> None:
        """Release the repository's open files."""
        self._opened.close()

    def __enter__(self) -> Repository:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
