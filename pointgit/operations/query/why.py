"""Answer `why` and `blame`: lead from commits, lines and files back to the Points behind them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pointgit.cache import last_answers
from pointgit.git.blame import FileRevision, Version
from pointgit.git.linediff import split_lines
from pointgit.model.dag import Point
from pointgit.model.errors import PointError, Progress
from pointgit.model.links import rewrites
from pointgit.model.links.actions import Place, fingerprint
from pointgit.model.links.edits import committed_files
from pointgit.model.links.matching import Match
from pointgit.model.links.reasons import Account, Reasons
from pointgit.model.segment import totals
from pointgit.operations.project import Project
from pointgit.operations.query.tracer import Link, Tracer, tracing

_SHALLOW = "this shallow clone ends at that commit, so an earlier one may have written the line"
_SHALLOW_COMMIT = "this shallow clone cannot tell what its oldest commit changed: git fetch --unshallow"
_LINES = r"(?s)(.+):([0-9]{1,12})(?:[-,]([0-9]{1,12}))?"
# How far before a range to look for its author's previous commit.
_MAX_EARLIER = 200


class Linked(NamedTuple):
    """Explain one Point behind a commit."""

    point: Point
    link: rewrites.Kind
    """`exact`, `rewritten` or `squashed` for a Commit Point. `edited` is inferred from the Point's calls."""
    reasons: Reasons
    wrote: bool
    """Whether the Session's edits made some of the code. If not, it is only known to have committed it."""
    committed: bool

    @property
    def id(self) -> str:
        return self.point.id


class SessionWork(NamedTuple):
    """Tell what one Session, with its sub-agents, did for a range of commits."""

    id: str | None
    point: Point
    """The first of the work."""
    account: Account
    commits: Sequence[str]
    wrote: bool
    models: Sequence[str]
    usage: Mapping[str, int]
    published: bool


class Why(NamedTuple):
    """Answer for a commit or a line in `points`, and for a file, lines or a range in `commits`."""

    commit: str | None = None
    """None for a line that is not committed."""
    title: str | None = None
    path: str | None = None
    """Like `line` and `text`, as the file is now."""
    line: int | None = None
    text: str | None = None
    points: Sequence[Linked] = ()
    """Oldest first, except that those which wrote the code lead."""
    caveats: Sequence[str] = ()
    commits: Sequence[Why] | None = None
    """Newest first. Of a merge, those that it brought in."""
    sessions: Sequence[SessionWork] | None = None
    """For a range or a merge, in the order in which they started."""


class BlamedLine(NamedTuple):
    """Tell where one line came from."""

    line: int
    commit: str | None
    """None if it is not committed."""
    session: str | None
    agent: str | None
    point: str | None
    """Like `event`, None where no Point wrote it."""
    event: int | None
    text: str


class Blame(NamedTuple):
    """Answer `blame` for one file."""

    path: str
    lines: Sequence[BlamedLine]
    caveats: Sequence[str]

    @property
    def by_agents(self) -> int:
        return sum(bool(line.point) for line in self.lines)

    @property
    def share(self) -> float:
        """Return the part of the lines that agents wrote, from 0 to 1."""
        return self.by_agents / len(self.lines) if self.lines else 0.0


def why(project: Project, target: str, progress: Progress | None = None) -> Why:
    """Explain a code commit, `A..B`, `PATH`, `PATH:LINE` or `PATH:FROM-TO`."""

    def work(tracer: Tracer) -> Why:
        answer = _Explainer(project, tracer).answer(target)
        return answer._replace(caveats=list(dict.fromkeys(tracer.caveats)))

    return tracing(project, work, progress)


def blame(project: Project, path: str, progress: Progress | None = None) -> Blame:
    """Give each line of a file its commit, and the event that wrote it."""

    def work(tracer: Tracer) -> Blame:
        current = tracer.files.current(_from_top(project, path))
        texts, lines = _texts(current), {}
        source = cache(lambda point: project.load(point).manifest["source"])
        for revision in _revisions(project, tracer, current, range(len(texts))):
            commit, writers = revision.new.commit, tracer.search(revision).writers()
            tracer.caveats += [_SHALLOW_COMMIT] if commit in tracer.graph.shallow else []
            for then, now in revision.lines:
                session = agent = point = event = None
                if then in writers:
                    point, event = writers[then].edit.place.point, writers[then].edit.place.number
                    session, agent = source(point).get("session"), source(point).get("agent")
                lines[now] = BlamedLine(now + 1, commit, session, agent, point, event, texts[now])
        caveats = list(dict.fromkeys(tracer.caveats))
        return Blame(os.fsdecode(current.path), [lines[at] for at in range(len(texts))], caveats)

    return tracing(project, work, progress)


class _Explainer:
    """Answer `why` for each kind of target."""

    def __init__(self, project: Project, tracer: Tracer) -> None:
        self._project, self._tracer, self._load = project, tracer, project.load
        self._conversations = tracer.conversations

    def answer(self, target: str) -> Why:
        """Answer for a commit if the target names one, as Git prefers, and else for a file."""
        is_file = os.path.lexists(self._project.git.start / target)
        if not is_file and (place := re.fullmatch(_LINES, target)):
            return self._lines(place[1], int(place[2]), int(place[3]) if place[3] else None)
        if not is_file and (ends := self._project.resolve_range(target)):
            base, tip = ends
            return self._range([tip], [base])
        try:
            commit = self._project.resolve_code(target)
        except PointError as error:
            if is_file or (error.kind == "revision" and self._is_in_head(target)):
                return self._story(target)
            if error.message.endswith("names no commit"):
                hint = "git log --oneline, or git ls-files"
                raise PointError("revision", f"{target} names no commit and no file", hint) from None
            raise
        answer = self._commit(commit, self._tracer.links(commit))
        parents = self._tracer.graph.header(commit).parents
        if len(parents) < 2:
            return answer
        merged = self._range(parents[1:], parents[:1])
        return answer._replace(commits=merged.commits, sessions=merged.sessions)

    def _is_in_head(self, path: str) -> bool:
        """Tell whether a bare repository has a file."""
        git, head = self._project.git, self._project.git.refs.head().commit
        return bool(not git.worktree and head and self._tracer.graph.file(head, os.fsencode(path)))

    def _commit(self, commit: str | None, found: Iterable[Link], line: str | None = None) -> Why:
        if commit in self._tracer.graph.shallow:
            self._tracer.caveats.insert(0, _SHALLOW_COMMIT if line is None else _SHALLOW)
        linked = [self._explained(link, line) for link in found]
        linked.sort(key=lambda each: (not each.wrote, each.point.generation, each.id))
        writers = {each.point.session for each in linked if each.wrote} - {None}
        linked = [each._replace(wrote=each.wrote or each.point.session in writers) for each in linked]
        title = commit and self._tracer.title(commit)
        return Why(commit, title, points=linked)

    def _explained(self, link: Link, line: str | None) -> Linked:
        point, main = self._load(link.point), max(link.edits, key=lambda match: match.weight, default=None)
        if main and (line is not None or link.kind == "edited"):
            lines = [fingerprint(line)] if line else [*main.lines.values(), *main.removed]
            reasons = self._conversations.explain_edit(main.edit.place, dict.fromkeys(lines))
        else:
            end = link.call or point.event_count
            reasons = self._conversations.explain_commit(point.id, end, main and main.edit.place)
        return Linked(point, link.kind, reasons, bool(main), link.kind != "edited" or bool(link.call))

    def _lines(self, path: str, first: int, last: int | None) -> Why:
        current = self._tracer.files.current(_from_top(self._project, path))
        path, texts = os.fsdecode(current.path), _texts(current)
        for number in (first, last):
            if number is not None and not 1 <= number <= len(texts):
                hint = f"choose a line from 1 to {len(texts)}" if texts else "choose a file that is not empty"
                raise PointError("input", f"{path} has no line {number}", hint)
        if last and last < first:
            raise PointError("usage", f"{first}-{last} runs backwards", f"point why {path}:{last}-{first}")
        answers, text = [], None if last else texts[first - 1]
        for revision in _revisions(self._project, self._tracer, current, range(first - 1, last or first)):
            writers = {id(match): match for match in self._tracer.search(revision).writers().values()}
            answers.append(self._file_change(revision, list(writers.values()), text))
        if last:
            return Why(path=path, commits=answers)
        return answers[0]._replace(path=path, line=first, text=text)

    def _story(self, path: str) -> Why:
        """Explain every change to a file, newest first."""
        current = self._tracer.files.current(_from_top(self._project, path))
        revisions = _revisions(self._project, self._tracer, current, None)
        changes = [self._file_change(each, self._tracer.search(each).edits(), None) for each in revisions]
        return Why(path=os.fsdecode(current.path), commits=changes)

    def _file_change(self, revision: FileRevision, edits: Sequence[Match], line: str | None) -> Why:
        """Explain a commit by the Points that have to do with its change to one file."""
        commit, path = revision.new.commit, os.fsdecode(revision.new.path)
        found = self._tracer.links(commit, edits)
        # A squash links to every commit in it, and only some of them touched the file.
        touching = [link for link in found if link.edits or _may_touch(self._load(link.point), path)]
        # A rebase over a rename changes the path.
        found = touching or [link for link in found if link.kind != "squashed"]
        if commit in self._tracer.graph.shallow:
            found = [link for link in found if link.edits]
        return self._commit(commit, found, line)

    def _range(self, tips: Sequence[str], without: Sequence[str]) -> Why:
        commits = {commit: self._tracer.links(commit) for commit in self._tracer.graph.between(tips, without)}
        sessions: dict[str, list[tuple[str, Link]]] = defaultdict(list)
        for commit, found in reversed(commits.items()):
            for link in sorted(found, key=lambda link: not link.edits):
                sessions[self._conversations.top(self._place(link)).session].append((commit, link))
        earlier = self._previous_commits(commits, without)
        works = [self._work(own, earlier) for own in sessions.values()]
        return Why(commits=[self._commit(*each) for each in commits.items()], sessions=works)

    def _place(self, link: Link) -> Place:
        """Return where a link's Point made the commit, or else where it ends."""
        point = self._load(link.point)
        return Place(0, point.generation, link.call or point.event_count, point.id, link.session)

    def _previous_commits(self, commits: Iterable[str], without: Sequence[str]) -> list[int]:
        """Return the dates of the last commits before a range that its own authors made."""
        read = self._tracer.record
        authors = {read(commit).author.person for commit in commits}
        earlier = map(read, islice(self._tracer.graph.newest_first(without), _MAX_EARLIER))
        return [commit.author.time for commit in earlier if commit.author.person in authors]

    def _work(self, own: Sequence[tuple[str, Link]], earlier: Sequence[int]) -> SessionWork:
        """Tell what one Session did, from its links to commits. `earlier` dates its authors' other work."""
        top = self._conversations.top
        edits = [top(match.edit.place) for _, link in own for match in link.edits]
        made = [top(self._place(link)) for _, link in own if link.call or link.kind != "edited"]
        began = min((match.edit.place.time for _, link in own for match in link.edits), default=0)
        since = max((time for time in earlier if time < began), default=0)
        until = max(self._tracer.graph.header(commit).time for commit, _ in own) + 1
        account = self._conversations.account(edits, made, since, until)
        ids = list(dict.fromkeys([*account.points, *(link.point for _, link in own)]))
        first, commits = self._load(ids[0]), list(dict.fromkeys(commit for commit, _ in own))
        quoted = account.request, *account.corrections, account.outcome, account.test and account.test.result
        published = all(map(self._project.is_published, {moment.point for moment in quoted if moment}))
        models, usage = totals(self._load(id).manifest["source"] for id in ids)
        return SessionWork(first.session, first, account, commits, bool(edits), models, usage, published)


def _revisions(
    project: Project, tracer: Tracer, file: Version, lines: range | None
) -> Iterator[FileRevision]:
    """Walk a file's history. Questions about one file come in a row, so its shortcuts are kept."""
    files = tracer.files
    with last_answers(project.points.cache_dir / "file", project.git.files) as (known, kept):
        files.shortcuts, files.walked = known, kept
        yield from files.revisions(file, lines)


def _may_touch(point: Point, path: str) -> bool:
    """Tell whether the commit that a Point recorded may have changed a file."""
    recorded = rewrites.candidate(point)
    return not recorded or recorded.change["truncated"] or path in committed_files(point.manifest)


def _texts(version: Version) -> list[str]:
    return [line.decode("utf-8-sig", "replace").rstrip("\r\n") for line in split_lines(version.content)]


def _from_top(project: Project, path: str) -> str:
    """Turn a path from the current directory into one from the top of the worktree."""
    git = project.git
    if git.worktree is None or "\0" in path:
        return path
    full = Path(os.path.normpath(git.start / path))
    full = full.parent.resolve() / full.name
    if not full.is_relative_to(git.worktree):
        raise PointError("input", f"{path} is outside the worktree", "name a file in this repository")
    return full.relative_to(git.worktree).as_posix()
