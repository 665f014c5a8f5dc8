"""Trace a code commit to the Points behind it. `why`, `blame`, `view` and `push` all ask here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from pointgit.cache.links import LinkIndex, using_link_index
from pointgit.git.blame.blame import FileHistory, FileRevision
from pointgit.git.history import History, is_ancestor, shallow
from pointgit.git.objects.store import MissingObject
from pointgit.model.errors import Progress
from pointgit.model.links import links
from pointgit.model.links.actions import Place, fingerprint, session_of
from pointgit.model.links.matching import Match
from pointgit.model.links.reasons import Conversations
from pointgit.model.point import short
from pointgit.operations.project import Project
from pointgit.operations.query.edits import CLOCK_ERROR, EditSearch, Sources
from pointgit.store.changes import examine

T = TypeVar("T")


class Link(NamedTuple):
    """Tie a Point to a commit."""

    point: str
    kind: links.Kind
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

    return using_link_index(project.points.cache_dir, project.git.files, project.load, run)


def points_behind(
    project: Project, commits: Iterable[str], progress: Progress | None = None
) -> dict[str, list[Link]]:
    """Return the links of each of these code commits."""
    commits = list(commits)
    return tracing(project, lambda tracer: {commit: tracer.links(commit) for commit in commits}, progress)


class Tracer:
    def __init__(self, project: Project, index: LinkIndex, caveats: list[str]) -> None:
        self.index, self.caveats = index, caveats
        self.graph = History(project.git)
        self.files = FileHistory(project.git, self.graph)
        self.conversations = Conversations(project.load, index.points_of)
        self.shallow = shallow(project.git)
        self._git, self._load = project.git, project.load
        self._record, self.makers = cache(project.git.objects.commit), cache(self._find_makers)
        self.is_ancestor, self._head = cache(partial(is_ancestor, project.git)), cache(project.git.refs.head)
        self._branches = cache(partial(project.git.refs.under, "refs/heads/"))
        self._sources = Sources(index, self.files, self._favour)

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

    def edits(self, commit: str, names: Container[str] | None = None) -> list[Match]:
        """Return the edits that made a part of a commit's change, to any file or to those with `names`."""
        first = self.index.first_edit_time()
        # The end of a shallow clone seems to add every file.
        if first is None or commit in self.shallow or self.graph.header(commit).time + CLOCK_ERROR < first:
            return []
        try:
            return [
                match for each in self.files.changes(commit, names) for match in self.search(each).edits()
            ]
        except MissingObject:
            self.caveats.append(
                f"this clone lacks files of a commit, to fetch them: git show {short(commit)}"
            )
            return []

    def search(self, revision: FileRevision) -> EditSearch:
        commit = revision.new.commit
        return EditSearch(self._sources, revision, self._record(commit) if commit else None)

    def branch_of(self, edit: Place) -> str | None:
        """Return the tip of the Git branch that an edit's Point was saved on, if this clone has it."""
        name = self._load(edit.point).manifest["git"].get("branch")
        return self._branches().get(name) if isinstance(name, str) else None

    def is_on_branch(self, commit: str | None, edit: Place) -> bool:
        """Tell whether a commit, or with None the worktree, is on the Git branch that an edit was made on."""
        if self._load(edit.point).manifest["git"].get("branch") == self._head().branch:
            tip = self._head().commit
            return not commit or bool(tip and self.is_ancestor(commit, tip))
        tip = self.branch_of(edit)
        return bool(commit and tip and self.is_ancestor(commit, tip))

    def _favour(self, commit: str | None, edit: Place) -> int:
        if commit and any(link.session == edit.session for link in self.makers(commit)):
            return 1
        return -1 if self.branch_of(edit) and not self.is_on_branch(commit, edit) else 0

    def _find_makers(self, commit: str) -> list[Link]:
        """Return a commit's Commit Points, and the calls of other Sessions that show that they made it."""
        record, found = self._record(commit), []
        if self.index.has_commit_points():
            code, lookup = examine(self._git, record), self.index.commit_points
            recorded = links.find_links(code, lookup, self.is_ancestor)
            found = [Link(point, kind, session_of(self._load(point))) for point, kind in recorded]
        title, committed = fingerprint(record.message.partition("\n")[0]), self.graph.header(commit).time
        for place, call in self.index.calls_for(commit, record.author.time):
            is_known = any(link.session == place.session for link in found)
            if not is_known and call.made(commit, title, record.author.time, committed):
                found.append(Link(place.point, "edited", place.session, call=place.number))
        return found

    def _next_commit_point(self, edit: Place, found: Iterable[Link]) -> str:
        """Return the Point that stands for an edit: its Session's next Commit Point, or else its own."""
        own = (self._load(link.point) for link in found if link.session == edit.session and not link.call)
        later = [(point.generation, point.id) for point in own if point.generation >= edit.generation]
        return min(later)[1] if later else edit.point
