"""Trace code to the Points behind it. `why`, `blame`, `view` and `push` all ask here.

`model.links` compares commits with Commit Points and with edits. This module knows the repository: which file
a path from another machine means, whether an edit came before a commit, and whether an earlier one had it.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from posixpath import basename
from typing import NamedTuple, TypeVar

from pointgit.cache.links import LinkIndex, using_link_index
from pointgit.git.blame.blame import FileHistory, FileRevision
from pointgit.git.history import History, is_ancestor, shallow
from pointgit.git.objects.reading import CommitRecord
from pointgit.git.objects.store import MissingObject
from pointgit.model.dag import short
from pointgit.model.errors import Progress
from pointgit.model.links import links
from pointgit.model.links.actions import (
    MAX_TEXT,
    TELLING,
    Action,
    Place,
    fingerprint,
    fingerprints,
    session_of,
)
from pointgit.model.links.matching import Match, Versions, Work, line_writers, match_edits, may_match
from pointgit.model.links.reasons import Conversations
from pointgit.model.links.shell import ANY_FILE
from pointgit.operations.project import Project
from pointgit.store.changes import examine

T = TypeVar("T")

# With two clocks, an edit may seem this many seconds later than the commit that it went into.
_CLOCK_ERROR = 30
# A small edit is not believed once this many commits have gone by without it.
_MAX_WAIT = 300
# An edit of a file with another name has to be large and nearly whole, or else whole.
_RENAMED_SHARE, _RENAMED_WEIGHT = 0.75, 10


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
    """Find the links of commits, and remember what that reads."""

    def __init__(self, project: Project, index: LinkIndex, caveats: list[str]) -> None:
        self.index, self.caveats = index, caveats
        self.graph = History(project.git)
        self.files = FileHistory(project.git, self.graph)
        self.conversations = Conversations(project.load, index.points_of)
        self.shallow = shallow(project.git)
        self._git, self.load = project.git, project.load
        self._record, self.makers = cache(project.git.objects.commit), cache(self._find_makers)
        self.is_ancestor, self._head = cache(partial(is_ancestor, project.git)), cache(project.git.refs.head)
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
        """Return the edits that made a part of a commit's change, or of its `wanted` changes to `names`."""
        first = self.index.first_edit_time()
        # The end of a shallow clone seems to add every file.
        if first is None or commit in self.shallow or self.graph.header(commit).time + _CLOCK_ERROR < first:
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
        commit = revision.new.commit
        return EditSearch(self, revision, self._record(commit) if commit else None)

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
        record, found = self._record(commit), []
        if self.index.has_commit_points():
            code, lookup = examine(self._git, record), self.index.commit_points
            recorded = links.find_links(code, lookup, self.is_ancestor)
            found = [Link(point, kind, session_of(self.load(point))) for point, kind in recorded]
        title, committed = fingerprint(record.message.partition("\n")[0]), self.graph.header(commit).time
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


class EditSearch:
    """Find the edits behind one commit's change to one file."""

    def __init__(self, tracer: Tracer, revision: FileRevision, commit: CommitRecord | None) -> None:
        """Prepare to search `revision`. `commit` is its commit, or None for the worktree."""
        self._index, self._files, self._graph = tracer.index, tracer.files, tracer.graph
        self._tracer = tracer
        self._revision, self._record, self._commit = revision, commit, revision.new.commit
        self._parents = self._files.parents(self._commit)
        self._paths = list(dict.fromkeys(os.fsdecode(each.path) for each in (revision.new, *revision.old)))
        self._old = b"\n".join(old.content for old in revision.old)
        self._favour = partial(tracer.favour, self._commit)
        self._home = cache(self._find_home)
        # Git's dates are whole seconds, so these are the ends of those seconds.
        self._committed = self._graph.header(commit.id).time + 1 if commit else float("inf")
        self._authored = min(commit.author.time + 1, self._committed) if commit else float("inf")

    def edits(self) -> list[Match]:
        """Return the edits that made a part of the change. Text that it only moved here is not theirs."""
        if self._revision.old and not self._revision.new.content:
            return self._deletions()
        return [
            match
            for match in self._matches[1]
            if self._is_this_file(match.edit.path) or not any(self._holds(p, match) for p in self._parents)
        ]

    def writers(self) -> dict[int, Match]:
        """Return the edit behind each of the lines asked about, by their index in the new version."""
        wanted = {at for at, _ in self._revision.lines}
        file, matches = self._matches
        found = line_writers(file, matches) if file else {}
        # A line that the change only indented, wrapped or moved is still the work of whoever wrote it.
        carried = {
            at
            for at in wanted - found.keys()
            if file
            and len(line := file.lines[at]) >= TELLING
            and (at not in file.changed or line in file.lost_text)
        }
        if carried:
            lines = enumerate(self._revision.new.content.split(b"\n"))
            file, matches = self._match(b"\n".join(line for at, line in lines if at not in carried))
            found = (line_writers(file, matches) if file else {}) | found
        return {at: match for at, match in found.items() if at in wanted}

    @cached_property
    def _matches(self) -> tuple[Versions | None, list[Match]]:
        file, matches = self._match(self._old)
        return file, [match for match in matches if file and not self._is_spent(match, file)]

    def _match(self, old: bytes) -> tuple[Versions | None, list[Match]]:
        """Match the edits of this file, then give what is left to those of a file that was renamed since."""
        new, index = self._revision.new.content, self._index
        if index.first_edit_time() is None or max(len(old), len(new)) > MAX_TEXT or b"\0" in new[:8000]:
            return None, []
        named = [edit for name in {ANY_FILE, *map(basename, self._paths)} for edit in self._earlier(name)]
        fresh = set(new.split(b"\n")).difference(old.split(b"\n"))
        alike = index.files_with(fingerprint(_decoded(line)) for line in fresh)
        if not named and not alike:
            return None, []
        file = Versions(_lines(old), _lines(new), is_merge=len(self._revision.old) > 1)
        likely = {edit.place.session for edit in named if may_match(file, edit)}
        named = [edit for edit in named if edit.place.session in likely and self._is_this_file(edit.path)]
        own = self._works(named, self._paths)
        others = [
            work
            for session, path in sorted(alike)
            if not self._is_this_file(path)
            for work in self._works(_of_file(self._earlier(basename(path)), session, path), [path])
        ]
        matches = match_edits(file, own, self._authored, self._favour)
        return file, matches + [
            match
            for match in match_edits(file, others, self._authored, self._favour, matches)
            if self._was_renamed(match, file)
        ]

    def _was_renamed(self, match: Match, file: Versions) -> bool:
        """Tell whether an edit of another file is behind these lines. If it has them, they are a copy."""
        after = "".join(match.edit.after)
        is_whole = len(after) >= _RENAMED_WEIGHT and file.gains(after) and not self._home(match.edit.path)
        return is_whole or (
            match.is_strong and match.share >= _RENAMED_SHARE and not self._holds(self._commit, match)
        )

    def _works(self, edits: Iterable[Action], paths: Sequence[str]) -> list[Work]:
        """Sort a file's edits by Session, each with what that Session did to undo them."""
        sessions: dict[str, list[Action]] = defaultdict(list)
        for edit in edits:
            if edit.kind not in ("delete", "discard"):
                sessions[edit.place.session].append(edit)
        works = []
        for session, own in sessions.items():
            names = {*paths, *(edit.path for edit in own)}
            undoings = [
                undoing
                for undoing in self._index.undoings(session)
                if undoing.place.time < self._committed and any(_covers(undoing.path, p) for p in names)
            ]
            doubtful = _doubtful_paths({edit.path for edit in own}, paths)
            for path in (None, *doubtful):
                chosen = [edit for edit in own if (edit.path == path if path else edit.path not in doubtful)]
                ordered = sorted([*chosen, *undoings], key=lambda edit: edit.place)
                works.append(Work(ordered, self._index.commits_of(session), is_plain=not path))
        return works

    def _deletions(self) -> list[Match]:
        """Return the newest call that deleted the file, or a directory above it."""
        path = self._paths[0]
        calls = [
            edit
            for name in path.split("/")
            for edit in self._earlier(name)
            if edit.kind == "delete" and (self._is_this_file(edit.path) or path.startswith(f"{edit.path}/"))
        ]
        edit = max(calls, key=lambda edit: edit.place, default=None)
        if not edit or self._read(self._commit, path) is not None:
            return []
        since = list(self._versions_since(edit))
        removed = {fingerprint(path), *_lines(self._old[:MAX_TEXT])}
        return [] if None in since or len(since) > _MAX_WAIT else [Match(edit, {}, removed, 1, True)]

    def _earlier(self, name: str) -> list[Action]:
        """Return the edits of files with this name that came before the commit."""
        edits, second = self._index.edits_named(name), self._committed - 1
        return [edit for edit in edits if edit.place.time < second or self._is_shown_earlier(edit)]

    def _is_shown_earlier(self, edit: Action) -> bool:
        """Tell by where HEAD was at its save whether an edit came first, where the clocks do not say so."""
        if edit.precedes == self._commit or edit.place.time >= self._committed + _CLOCK_ERROR:
            return edit.precedes == self._commit
        git = self._tracer.load(edit.place.point).manifest["git"]
        head = git.get("head")
        if edit.place.time >= self._committed:
            return head in self._parents
        # In the same second, it came later if the commit was there by the save and changes were left over.
        if not isinstance(head, str) or not self._tracer.is_ancestor(str(self._commit), head):
            return True
        return (head == self._commit and not git.get("dirty")) or self._favour(edit.place) > 0

    def _is_spent(self, match: Match, file: Versions) -> bool:
        """Tell whether an earlier commit already had an edit, so that this one only repeats it."""
        is_revert = self._record and links.is_revert(self._record.message)
        if match.is_strong and match.edit.kind != "script" and not is_revert:
            return False
        before, after = "".join(match.edit.before), "".join(match.edit.after)
        anchors = [line for line in match.lines.values() if line in file.anchors]
        for waited, content in enumerate(self._versions_since(match.edit)):
            text = _text(content)
            if anchors:
                had_it = all(line in text for line in anchors)
            elif match.edit.kind == "write" and not match.lines:
                had_it = text == after
            else:
                had_it = after in text and (after not in before if match.lines else before not in text)
            # A pattern cannot have meant a file that was not there yet.
            if (ANY_FILE in match.edit.path if content is None else had_it) or waited == _MAX_WAIT:
                return True
        return False

    def _versions_since(self, edit: Action) -> Iterator[bytes | None]:
        """Yield the file as each first parent has it that is newer than an edit.

        A script, a whole file or a pattern may not fit the version that it met, so then that comes last.
        """
        parents, is_loose = self._parents, edit.kind in ("script", "write") or ANY_FILE in edit.path
        for _ in range(_MAX_WAIT + 1):
            if not parents:
                return
            header = self._graph.header(parents[0])
            if header.time > edit.place.time or is_loose:
                yield self._read(parents[0], self._paths[-1])
            parents = header.parents if header.time > edit.place.time else []

    def _holds(self, commit: str | None, match: Match) -> bool:
        """Tell whether a commit has most of a match's lines in the file that its edit names."""
        home = self._home(match.edit.path)
        text = _text(self._read(commit, home) if home else None)
        return 2 * sum(line in text for line in match.lines.values()) > len(match.lines)

    def _is_this_file(self, named: str) -> bool:
        """Tell whether a path in a call means this file. A relative one may start in any directory."""
        if ANY_FILE in named:
            return any(_fits(named, path) for path in self._paths)
        home = self._home(named)
        return home in self._paths if home else any(f"/{path}".endswith(f"/{named}") for path in self._paths)

    def _find_home(self, named: str) -> str | None:
        """Find the file that a path from any machine means: the longest ending of it that the commit has."""
        parts = named.split("/")
        for start in range(len(parts)):
            path = "/".join(parts[start:])
            if path in self._paths:
                return path
            if parts[start] not in ("", "..") and any(
                self._has(c, path) for c in (self._commit, *self._parents)
            ):
                return path
        return None

    def _has(self, commit: str | None, path: str) -> bool:
        return self._files.has(commit, path.encode(errors="backslashreplace"))

    def _read(self, commit: str | None, path: str) -> bytes | None:
        version = self._files.at(commit, path.encode(errors="backslashreplace"))
        return version.content if version else None


def _of_file(edits: Iterable[Action], session: str, path: str) -> list[Action]:
    return [edit for edit in edits if edit.path == path and edit.place.session == session]


def _decoded(content: bytes) -> str:
    return content.decode(errors="replace")


def _lines(content: bytes) -> list[str]:
    return fingerprints(_decoded(content))


def _text(content: bytes | None) -> str:
    return "".join(_lines((content or b"")[:MAX_TEXT]))


def _covers(named: str, path: str) -> bool:
    """Tell whether a path in a command is this file, or a directory above it."""
    return named == "." or f"/{path}".endswith(f"/{named}") or path.startswith(f"{named}/")


def _fits(pattern: str, path: str) -> bool:
    """Tell whether a shell's pattern, which may start in any directory, takes in this file."""
    parts = pattern.rpartition("**/")[2].split("/")[::-1]
    return parts[0] == ANY_FILE or all(map(fnmatchcase, path.split("/")[::-1], parts))


def _doubtful_paths(named: set[str], paths: Sequence[str]) -> list[str]:
    """Pick out the paths that start deeper than others: /top/build/conf.py beside /top/conf.py."""
    tops = {each: each.removesuffix(path) for each in named for path in paths if each.endswith(f"/{path}")}

    def is_deeper(top: str) -> bool:
        is_rooted = top.startswith(("/", "../", "~")) or top[1:3] == ":/"
        return not is_rooted or any(top != other and top.startswith(other) for other in tops.values())

    return sorted(each for each, top in tops.items() if is_deeper(top))
