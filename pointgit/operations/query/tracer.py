"""Trace code commits to the Points behind them. `why`, `blame`, `view` and `push` all ask here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from pointgit.cache.links import LinkIndex, using_link_index
from pointgit.git.blame import FileHistory, FileRevision
from pointgit.git.history import History
from pointgit.git.objects.store import MissingObject
from pointgit.model.dag import short
from pointgit.model.errors import Progress
from pointgit.model.links import rewrites
from pointgit.model.links.actions import Place, fingerprint, session_of
from pointgit.model.links.matching import Match
from pointgit.model.links.reasons import Conversations
from pointgit.operations.project import Project
from pointgit.operations.query.edit_search import CLOCK_ERROR, EditSearch
from pointgit.store.changes import examine

T = TypeVar("T")


class Link(NamedTuple):
    """Tie a Point to a commit."""

    point: str
    kind: rewrites.Kind
    session: str
    edits: Sequence[Match] = ()
    """The edits behind the commit: this Point's, or for a Commit Point its Session's."""
    call: int | None = None
    """The event whose call made the commit, where no Commit Point says so."""


def tracing(project: Project, work: Callable[[Tracer], T], progress: Progress | None = None) -> T:
    """Run `work` with a Tracer that knows every Point that a ref reaches."""

    def run(index: LinkIndex) -> T:
        damage = index.catch_up(set(project.branches.everything().values()), progress)
        return work(Tracer(project, index, [f"some history was not searched: {cause}" for cause in damage]))

    return using_link_index(project.points, project.git.files, run)


class Tracer:
    """Find the links of commits, and remember what that reads. `caveats` says what could not be searched."""

    def __init__(self, project: Project, index: LinkIndex, caveats: list[str]) -> None:
        self.index, self.caveats = index, caveats
        self.graph = History(project.git)
        self.files = FileHistory(project.git, self.graph)
        self.conversations = Conversations(project.load, index.points_of)
        self._git, self.load = project.git, project.load
        self.record, self.makers = cache(project.git.objects.commit), cache(self._find_makers)
        self.is_ancestor, self._head = cache(self.graph.is_ancestor), cache(project.git.refs.head)
        self._branches = cache(partial(project.git.refs.under, "refs/heads/"))

    def links(self, commit: str | None, edits: Sequence[Match] | None = None) -> list[Link]:
        """Return a commit's links. With `edits`, those of one file or line stand in for all of its edits."""
        found = {link.point: link for link in (self.makers(commit) if commit else ())}
        by_point: dict[str, list[Match]] = defaultdict(list)
        for match in self.edits(commit) if commit and edits is None else edits or ():
            by_point[self._next_commit_point(match.edit.place, found.values())].append(match)
        for point, own in by_point.items():
            link = found.get(point) or Link(point, "edited", own[0].edit.place.session)
            found[point] = link._replace(edits=own)
        return list(found.values())

    def edits(
        self, commit: str, names: Container[str] | None = None, wanted: Callable[[FileRevision], bool] = bool
    ) -> list[Match]:
        """Return the edits behind a commit. `names` and `wanted` narrow the files that are looked at."""
        first, graph = self.index.first_edit_time(), self.graph
        # The end of a shallow clone seems to add every file.
        if first is None or commit in graph.shallow or graph.header(commit).time + CLOCK_ERROR < first:
            return []
        try:
            return [
                match
                for each in filter(wanted, self.files.changes(commit, names))
                for match in self.search(each).edits()
            ]
        except MissingObject:
            self.caveats.append(
                f"this clone lacks files of a commit, to fetch them: git show {short(commit)}"
            )
            return []

    def search(self, revision: FileRevision) -> EditSearch:
        return EditSearch(self, revision)

    def title(self, commit: str) -> str:
        return self.record(commit).message.partition("\n")[0]

    def branch_of(self, edit: Place) -> str | None:
        """Return the tip of the Git branch that an edit's Point was saved on, if this clone has it."""
        name = self.load(edit.point).manifest["git"].get("branch")
        return self._branches().get(name) if isinstance(name, str) else None

    def is_on_branch(self, commit: str | None, edit: Place) -> bool:
        """Tell whether a commit, or with None the worktree, is on the Git branch that an edit was made on."""
        if self.load(edit.point).manifest["git"].get("branch") == self._head().branch:
            tip = self._head().commit
            return not commit or bool(tip and self.is_ancestor(commit, tip))
        tip = self.branch_of(edit)
        return bool(commit and tip and self.is_ancestor(commit, tip))

    def favour(self, commit: str | None, edit: Place) -> int:
        """Rate how likely a commit is to come from the Session of an edit, whatever the edit's text."""
        if commit and any(link.session == edit.session for link in self.makers(commit)):
            return 1
        return -1 if self.branch_of(edit) and not self.is_on_branch(commit, edit) else 0

    def _find_makers(self, commit: str) -> list[Link]:
        """Return a commit's Commit Points, and the calls of other Sessions that show that they made it."""
        record, found = self.record(commit), []
        if self.index.has_commit_points():
            code, lookup = examine(self._git, record), self.index.commit_points
            recorded = rewrites.find_links(code, lookup, self.is_ancestor)
            found = [Link(point, kind, session_of(self.load(point))) for point, kind in recorded]
        title, committed = fingerprint(self.title(commit)), self.graph.header(commit).time
        for place, call in self.index.calls_for(commit, record.author.time):
            is_known = any(link.session == place.session for link in found)
            if not is_known and call.made(commit, title, record.author.time, committed):
                found.append(Link(place.point, "edited", place.session, call=place.number))
        return found

    def _next_commit_point(self, edit: Place, found: Iterable[Link]) -> str:
        """Return the Point that stands for an edit: its Session's next Commit Point, or else its own."""
        own = (self.load(link.point) for link in found if link.session == edit.session and not link.call)
        later = [(point.generation, point.id) for point in own if point.generation >= edit.generation]
        return min(later)[1] if later else edit.point
