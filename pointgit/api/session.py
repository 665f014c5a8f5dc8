"""Offer one Session's saves and resumes to Python programs."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, get_args, overload

from pointgit.adapters.given import Given, Messages
from pointgit.model.errors import PointError
from pointgit.model.recall.selection import Excerpt, Heading
from pointgit.model.recall.tokens import estimate
from pointgit.operations import resume
from pointgit.operations.commit import capture
from pointgit.operations.commit.capture import Cancelled
from pointgit.operations.commit.commit import Committed, commit
from pointgit.operations.project import Project
from pointgit.operations.query import status
from pointgit.operations.resume import Resumed
from pointgit.operations.save import save
from pointgit.operations.save.session import Identity, PathLike, Saved
from pointgit.render import recall

if TYPE_CHECKING:
    from pointgit import Pushed


@dataclass(frozen=True)
class Recalled:
    """Hold a resume within a budget. Iterating gives an excerpt of each kept Point, oldest first."""

    text: str
    """What `point resume` would print."""
    tokens: int
    """The estimate for `text`."""
    complete: bool
    """Whether the whole history fitted."""
    excerpts: Sequence[Excerpt]
    tips: Sequence[str]
    branch: str | None
    unjoined: Mapping[str, str]
    left_behind: int

    def __iter__(self) -> Iterator[Excerpt]:
        return iter(self.excerpts)

    def __len__(self) -> int:
        return len(self.excerpts)


def _recalled(resumed: Resumed, format: recall.Format) -> Recalled:
    """Render a resume that had a budget, and keep its text beside its excerpts."""
    chunks = recall.output(resumed, format)
    text = "".join(chunk if isinstance(chunk, str) else chunk.decode() for chunk in chunks)
    excerpts = resumed.excerpts or [
        Excerpt(
            point,
            point.message,
            numbers=range(1, point.event_count + 1),
            events=point.events,
            heading=Heading(0, point, "", (), 0, absent=True) if point.id in resumed.absent else None,
        )
        for point in resumed
    ]
    facts = resumed.tips, resumed.branch, resumed.unjoined, resumed.left_behind
    return Recalled(text, math.ceil(estimate(text)), resumed.excerpts is None, excerpts, *facts)


class Session:
    """Save and resume one Session. Its state is in the repository, so any process can go on with it."""

    def __init__(self, project: Project, identity: Identity) -> None:
        self._opened = project
        self._identity = identity

    @property
    def _project(self) -> Project:
        return self._opened.refreshed()

    def stash(
        self,
        events: Given | None = None,
        *,
        transcript: PathLike | None = None,
        message: str | None = None,
        commit: str | None = None,
        messages: Iterable[object] | None = None,
        summary: str | None = None,
    ) -> Saved:
        """Save `events`, or what `messages` or `transcript` has gained. With `commit`, as its Point."""
        events = _given(events, messages)
        return save.stash(self._project, self._identity, events, transcript, message, commit, summary=summary)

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
        if format not in get_args(recall.Format):
            raise PointError("usage", f"unknown format: {format!r}", "use text, markdown, jsonl or json")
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
        return resumed if budget is None else _recalled(resumed, format)

    def commit(
        self,
        message: str,
        *,
        events: Given | None = None,
        transcript: PathLike | None = None,
        paths: PathLike | Sequence[PathLike] = (),
        all: bool = False,
        summary: str | None = None,
        messages: Iterable[object] | None = None,
    ) -> Committed:
        """Commit what is staged, or `all` changes, or `paths`, and save the events as its Commit Point."""
        return commit(
            self._project,
            self._identity,
            message,
            all=all,
            paths=[paths] if isinstance(paths, str | os.PathLike) else paths,
            events=_given(events, messages),
            transcript=transcript,
            summary=summary,
        )

    def prepare(
        self, events: Given | None = None, *, transcript: PathLike | None = None, message: str | None = None
    ) -> capture.Prepared:
        """Capture the events for the commit that git is about to make of the staged tree."""
        return capture.prepare(self._project, self._identity, events, transcript, message)

    def finish(self) -> Saved:
        """Return the capture's Commit Point. If no commit matches, cancel the capture and raise."""
        return capture.finish(self._project, self._identity)

    def cancel(self) -> Cancelled:
        """Give up the capture, as after a failed commit. The next save takes its events."""
        return capture.cancel(self._project, self._identity)

    def push(
        self,
        remote: str | None = None,
        *,
        token: str | None = None,
        dry_run: bool = False,
        code: bool = False,
        code_branch: str | None = None,
    ) -> Pushed:
        """Publish this Session's branch."""
        from pointgit.operations.remote.fetch import Access
        from pointgit.operations.remote.push import push

        access = Access(remote, token)
        return push(
            self._project, [self._identity], access, dry_run=dry_run, code=code, code_branch=code_branch
        )

    def status(self) -> status.Status:
        """Report this Session's branch and parents, and what is unsaved or unpublished."""
        return status.status(self._project, self._identity)


def _given(events: Given | None, messages: Iterable[object] | None) -> Given | None:
    if events is not None and messages is not None:
        raise PointError("usage", "both events and messages were given", "give one of them")
    return events if messages is None else Messages(messages)
