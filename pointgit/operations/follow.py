"""Choose the drafts whose code is in a history, so that context follows code.

A wrong guess publishes a private conversation, so this asks more than `why` does. A turn counts if it made
one of the commits, or if one of its edits is beyond doubt:

- it came before the commit, and no other Session made the same edit;
- it is more than a trivial line, and most of what the turn wrote or all that a file gained;
- on the branch where it was made, three quarters of it are there, or it is all that the file gained;
- on another branch, the turn's edits to every file are there whole, as after a squash or a cherry-pick.
  New files alone are not enough there, since a template or a line is the same whoever writes it: the commit
  must also look like that branch's work.
"""

import os
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, islice, takewhile
from posixpath import basename
from typing import NamedTuple

from pointgit.git.blame import FileRevision
from pointgit.git.history import differences
from pointgit.git.objects.reading import TreeEntry
from pointgit.git.repository import tops
from pointgit.git.worktree.index import read_index
from pointgit.git.worktree.rules import Rules
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import Progress
from pointgit.model.links.actions import GAP, TELLING, Action, Place, endings, fingerprint
from pointgit.model.links.matching import TRIVIAL, Match, is_strong, weigh
from pointgit.model.links.rewrites import candidate, is_same_person, is_squash, patches
from pointgit.model.segment import starts_turn
from pointgit.operations.project import Project
from pointgit.operations.query.tracer import Tracer, tracing
from pointgit.operations.sessions import DraftLine, accept_points, draft_lines
from pointgit.store.branches import diverged_name, family
from pointgit.store.changes import examine

# Private drafts stay for good, and each push looks for their code again.
_MAX_COMMITS = 1000
# A Commit Point may be saved long after its commit.
_LONGEST_TURN = 24 * 3600
_FEW_LINES = 8
_MOST, _WHOLE = 0.75, 0.95


class Chosen(NamedTuple):
    """Name a Session's drafts up to the end of a turn."""

    session: str | None
    agent: str | None
    title: str
    tip: str
    branch: str | None
    """The Point Branch that they were meant for."""
    points: Sequence[str]


class Followed(NamedTuple):
    """Report the drafts behind some code."""

    accepted: Sequence[Chosen] = ()
    doubtful: Sequence[Chosen] = ()
    """Drafts that may have code in the history. They stay private until `point accept` names them."""


def drafts_behind(
    project: Project,
    commits: Sequence[str],
    *,
    without: Sequence[str] = (),
    uncommitted: bool = False,
    progress: Progress | None = None,
) -> Followed:
    """Choose the drafts behind the history of `commits`, less that of `without`. Nothing changes.

    With `uncommitted`, edits that are only in this worktree count too.
    """
    lines = draft_lines(project)
    points = [point for line in lines for point in line.points]
    imported = {point.id for point in points if point.manifest["source"].get("imported")}
    heads = [_accepted_part_of_turn(project, line.points[0]) for line in lines]
    drafts = {point.id: point for point in chain(points, *heads) if point.id not in imported}
    if not drafts:
        return Followed()

    def work(tracer: Tracer) -> tuple[list[Place], list[Place]]:
        sure, unsure = _Evidence(project, tracer, drafts).weigh(commits, without, uncommitted)
        # A sub-agent's code is also its parent's, whose Session holds the request.
        return [*sure, *map(tracer.conversations.top, sure)], unsure

    sure, unsure = tracing(project, work, progress)
    last_sure = {place.point: place.number for place in sorted(sure, key=lambda place: place.number)}
    with_code = drafts.keys() & {place.point for place in (*sure, *unsure)}
    accepted, doubtful = [], []
    for line, head in sorted(zip(lines, heads, strict=True), key=lambda pair: _created(pair[0])):
        end = max(0, _end_of_last_turn([*head, *line.points], last_sure) - len(head))
        # A draft brings its ancestors along, and only `point accept` publishes imported ones.
        if end and dag.contained(project.load, [line.points[end - 1].id], imported):
            end = 0
        if end:
            accepted.append(_chosen(line, 0, end))
        if held := [at for at, point in enumerate(line.points) if at >= end and point.id in with_code]:
            doubtful.append(_chosen(line, held[0], held[-1] + 1))
    return Followed(accepted, doubtful)


def accept_behind(
    project: Project, commits: Sequence[str] | None, branches: Container[str] | None, dry_run: bool
) -> tuple[Followed, dict[str, str]]:
    """Accept the drafts behind `commits`, by default HEAD, that were meant for `branches`, by default any.

    Return them, and the local Point Branches as they are then, or in a dry run would be.
    """
    found = drafts_behind(project, _or_head(project, commits))
    wanted = [
        each for each in found.accepted if each.branch and (branches is None or each.branch in branches)
    ]
    # A detached Session may stand on any private history.
    followed = Followed(wanted, [*found.doubtful, *(each for each in found.accepted if not each.branch)])
    if wanted and not dry_run:
        accept_points(project, [each.tip for each in wanted])
    local = project.branches.local()
    for each in wanted if dry_run else ():
        branch, tip = str(each.branch), each.tip
        name = dag.destination(project.load, tip, branch, family(local, branch), diverged_name(branch, tip))
        if name not in local or not dag.contains(project.load, [local[name]], tip):
            local[name] = tip
    return followed, local


def drafts_to_join(project: Project, branches: Container[str | None]) -> list[str]:
    """Return the tips of the drafts for these branches whose code is in HEAD's history or the worktree."""
    found = drafts_behind(project, _or_head(project, None), uncommitted=True)
    return [each.tip for each in found.accepted if each.branch and each.branch in branches]


def _or_head(project: Project, commits: Sequence[str] | None) -> Sequence[str]:
    return list(filter(None, [project.git.refs.head().commit])) if commits is None else commits


def _created(line: DraftLine) -> str:
    return str(line.points[-1].manifest.get("created"))


def _chosen(line: DraftLine, start: int, end: int) -> Chosen:
    """Name a line's first `end` drafts, by the title of the one at `start`."""
    ids = [point.id for point in line.points[:end]]
    return Chosen(line.session, line.agent, line.points[start].title, ids[-1], line.branch, ids)


def _accepted_part_of_turn(project: Project, first: Point) -> list[Point]:
    """Return the drafts with which a line's first turn began, if a push in the middle of it took those."""
    found = [first]
    while len(found[0].parents) == 1:
        parent = project.load(found[0].parents[0])
        is_own = parent.session == first.session and parent.manifest["source"].get("automatic")
        if not is_own or any(starts_turn(event, None) for event in found[0].events[:1]):
            break
        found.insert(0, parent)
    return found[:-1]


def _end_of_last_turn(points: Sequence[Point], last: Mapping[str, int]) -> int:
    """Count the Points up to the end of the last turn with code. `last` has each Point's last such event.

    A Point cannot be cut, so one that goes on into a later turn is left out.
    """
    for at in reversed([at for at, point in enumerate(points) if point.id in last]):
        if _last_turn_start(points[at]) <= last[points[at].id]:
            rest = takewhile(lambda point: not _last_turn_start(point), points[at + 1 :])
            return at + 1 + len(list(rest))
    return 0


def _last_turn_start(point: Point) -> int:
    """Return the number of the last event that starts a turn, or 0."""
    events = point.events
    pairs = enumerate(zip(events, [None, *events], strict=False), 1)
    return max((number for number, pair in pairs if starts_turn(*pair)), default=0)


class _Evidence:
    """Judge which of the drafts' events made code, by the rules at the top of this module."""

    def __init__(self, project: Project, tracer: Tracer, drafts: Mapping[str, Point]) -> None:
        self._project, self._git, self._tracer, self._drafts = project, project.git, tracer, drafts
        self._edits = {id: tracer.index.edits_in(id) for id in drafts}
        self._all_edits = list(chain.from_iterable(self._edits.values()))
        self._calls = [call for id in drafts for call in tracer.index.calls_in(id)]

    def weigh(
        self, tips: Sequence[str], without: Sequence[str], uncommitted: bool
    ) -> tuple[list[Place], list[Place]]:
        """Return the drafts' events that surely made some of the code, and those that may have."""
        commits = self._commits(tips, without)
        by_point = defaultdict(list)
        for commit, match in self._matches(commits, uncommitted):
            if match.edit.place.point in self._drafts:
                by_point[match.edit.place.point].append((commit, match))
        sure, unsure = list(self._commits_made(commits)), []
        for point, own in by_point.items():
            turn = [match for _, match in own]
            certain = [match for commit, match in own if self._is_sure(commit, match, turn)]
            if self._is_enough(point, certain):
                sure += [match.edit.place for match in certain]
            else:
                unsure += [match.edit.place for match in turn if match.is_trusted]
        return sure, unsure

    def _commits(self, tips: Sequence[str], without: Sequence[str]) -> list[str]:
        """List the commits that are new enough to hold a draft's work."""
        graph, objects = self._tracer.graph, self._git.objects
        tips, without = (
            [id for id in ids if id in objects and objects.read(id)[0] == "commit"] for ids in (tips, without)
        )
        times = [*(edit.place.time for edit in self._all_edits), *(place.time for place, _ in self._calls)]
        if not times:
            return []
        since = min(times) - _LONGEST_TURN
        history = graph.between(tips, without) if without else graph.newest_first(tips)
        return list(islice(takewhile(lambda id: graph.header(id).time >= since, history), _MAX_COMMITS))

    def _matches(self, commits: Sequence[str], uncommitted: bool) -> Iterator[tuple[str | None, Match]]:
        """Yield the edits behind the changes that may be a draft's, each after its commit."""
        texts: dict[str, set[str]] = defaultdict(set)
        for edit in self._all_edits:
            texts[basename(edit.path)].update(edit.written, edit.removed)
        for commit in commits if texts else ():
            yield from ((commit, m) for m in self._tracer.edits(commit, texts, partial(_may_hold, texts)))
        for revision in self._uncommitted() if uncommitted else ():
            yield from ((None, match) for match in self._tracer.search(revision).edits())

    def _commits_made(self, commits: Sequence[str]) -> Iterator[Place]:
        """Yield the drafts' Commit Points and calls that made one of the commits, or its earlier form."""
        recorded = {found.point: found for found in map(candidate, self._drafts.values()) if found}
        # The index files a Commit Point's end as a call that printed nothing.
        ends = {at.point: at for at, call in self._calls if not call.ids and not call.is_direct}
        recorded = {point: found for point, found in recorded.items() if point in ends}
        exact, authors = set(commits), {found.change["author"] for found in recorded.values()}
        yield from (ends[point] for point, found in recorded.items() if found.commit in exact)
        for record in map(self._tracer.record, commits) if self._calls else ():
            # A title and a second may be shared with an abandoned commit, so an id or content has to agree.
            times = record.author.time, self._tracer.graph.header(record.id).time
            yield from (at for at, call in self._calls if call.made(record.id, "", *times))
            if record.author.line in authors:
                own = set(patches(examine(self._git, record).change))
                for link in self._tracer.makers(record.id):
                    found = recorded.get(link.point) if link.kind == "rewritten" else None
                    if found and own.intersection(patches(found.change)):
                        yield ends[link.point]

    def _uncommitted(self) -> Iterator[FileRevision]:
        """Yield the worktree's changes to the files that the drafts' edits may mean, less ignored ones."""
        files, head = self._tracer.files, self._git.refs.head().commit
        paths = {path for named in {edit.path for edit in self._all_edits} for path in endings(named)}
        for path in sorted(path for path in paths if not path.startswith(".git/")):
            name = path.encode(errors="backslashreplace")
            if self._git.worktree and (new := files.at(None, name)):
                old = files.at(head, name) if head else None
                if old.content != new.content if old else not self._rules.ignores(name, False):
                    yield FileRevision(new, [old] if old else [], [])

    @cached_property
    def _rules(self) -> Rules:
        assert self._git.worktree
        return Rules(self._git, self._git.worktree, read_index(self._git))

    def _is_sure(self, commit: str | None, match: Match, turn: Sequence[Match]) -> bool:
        """Tell whether a commit, or with None the worktree, surely has its change from this edit."""
        tracer, place = self._tracer, match.edit.place
        if not match.is_trusted or (commit and place.time >= tracer.graph.header(commit).time + 1):
            return False
        if not all(self._is_ruled_out(commit, rival, place) for rival in match.rivals):
            return False
        if tracer.is_on_branch(commit, place):
            return match.share >= _MOST or (match.is_strong and match.is_all)
        if not self._is_whole(place.point, turn):
            return False
        if any(each.is_strong and each.edit.before for each in turn):
            return True
        if self._has_no_work(commit, place) and not all(map(_is_new_file, turn)):
            return True
        is_weighty = any(each.is_strong or _is_new_file(each) for each in turn)
        return is_weighty and (not commit or self._looks_like_its_branch(commit, place, turn))

    def _looks_like_its_branch(self, commit: str, edit: Place, turn: Sequence[Match]) -> bool:
        """Tell whether a commit that has a turn's new files is a copy or a squash of the turn's branch."""
        tracer, graph, tip = self._tracer, self._tracer.graph, self._tracer.branch_of(edit)
        record, time = tracer.record(commit), graph.header(commit).time
        changed = self._changes(commit, graph.header(commit).parents)
        own = [id for id in graph.between([tip], [commit]) if graph.header(id).time <= time] if tip else []
        if any(tracer.record(id).author == record.author for id in own):
            return True
        forks = {parent for id in own for parent in graph.header(id).parents}.difference(own)
        on_branch = self._changes(own[0], list(islice(graph.newest_first(forks), 1))) if own else {}
        if any(path not in changed and graph.file(commit, path) != new for path, new in on_branch.items()):
            return False  # The rest of the branch was left behind.
        if any(match.is_strong for match in turn):
            return True
        if not is_same_person(record.author.person, tracer.load(edit.point).author):
            return False
        by_file = (tracer.index.edits_named(os.fsdecode(basename(path))) for path in changed)
        has_nothing_else = all(edit.session in {each.place.session for each in edits} for edits in by_file)
        return is_squash(record.message) or (has_nothing_else and sum(m.weight for m in turn) >= TRIVIAL)

    def _changes(self, commit: str, bases: Sequence[str]) -> dict[bytes, TreeEntry | None]:
        """Return the files in which a commit differs from the first of `bases`, as it has them."""
        header = self._tracer.graph.header
        found = differences(self._git.objects, header(bases[0]).tree if bases else None, header(commit).tree)
        return {path: new for path, _, new in found}

    def _is_enough(self, point: str, matches: Sequence[Match]) -> bool:
        """Tell whether the matches are not trivial, and are most of a Point's edits or all a file gained.

        If the rest of an attempt is missing, then what is here may be what any attempt would have had.
        """
        lines = [line for match in matches for line in match.lines.values()]
        if is_strong(line for match in matches if match.is_all for line in match.lines.values()):
            return True
        edits = self._in_repository(point)
        if is_strong(lines):
            edits = [edit for edit in edits if any(edit.path == match.edit.path for match in matches)]
        written = {line for edit in edits for line in edit.written} - {GAP}
        # To write a whole file again is to repeat the lines that it had.
        rewrites = (m for m in matches if m.edit.kind == "write" and m.is_all and m.share >= _WHOLE)
        written -= {line for match in rewrites for line in match.edit.written}.difference(lines)
        removed = {line for edit in edits for line in edit.removed}
        least = max(TELLING, weigh(removed - written) / 2)
        return 2 * weigh(lines) >= weigh(written - removed) and sum(map(_weight, matches)) >= least

    def _is_ruled_out(self, commit: str | None, rival: Place, place: Place) -> bool:
        """Tell whether the same edit was made on a branch that the commit cannot have come from."""
        tracer = self._tracer
        if tracer.is_on_branch(commit, rival) or not tracer.is_on_branch(commit, place):
            return False
        # Work that was done later, and committed on its own branch, may have come back in a squash.
        is_known = bool(self._project.load(rival.point).manifest["git"].get("branch"))
        return is_known and (rival.time < place.time or self._has_no_work(commit, rival))

    def _has_no_work(self, commit: str | None, edit: Place) -> bool:
        """Tell whether an edit's branch has no commits of its own, as after `git switch -c` from it."""
        tip, own = self._tracer.branch_of(edit), commit or self._git.refs.head().commit
        return bool(tip and own and self._tracer.is_ancestor(tip, own))

    def _is_whole(self, point: str, matches: Sequence[Match]) -> bool:
        """Tell whether the matches show a Point's edits complete, in every file that it edited here."""
        paths = {edit.path for edit in self._in_repository(point)}
        return paths <= {match.edit.path for match in matches} and all(m.share >= _WHOLE for m in matches)

    def _in_repository(self, point: str) -> list[Action]:
        """Return a Point's edits, less those of plans and scratch files elsewhere."""
        edits = [edit for edit in self._edits[point] if edit.kind in ("replace", "write")]
        if not any(edit.path.startswith(self._tops) for edit in edits):
            return edits  # The agent knew this repository by another path, so none can be ruled out.
        return [edit for edit in edits if edit.path.startswith(self._tops) or not os.path.isabs(edit.path)]

    @cached_property
    def _tops(self) -> tuple[str, ...]:
        return tuple(f"{top.as_posix()}/" for top in tops(self._git))


def _may_hold(texts: Mapping[str, set[str]], revision: FileRevision) -> bool:
    """Tell quickly whether a change shares text with the drafts' lines, which are given by file name."""
    if not revision.old or not revision.new.content:
        return True
    new, old = (set(each.content.split(b"\n")) for each in (revision.new, revision.old[0]))
    changed = {fingerprint(line.decode(errors="replace")) for line in new ^ old}
    names = {os.fsdecode(basename(each.path)) for each in (revision.new, *revision.old)}
    own = set[str]().union(*(texts.get(name, ()) for name in names))
    # Either may be a part of the other's line. A word or two counts only in a small change.
    shortest = 1 if len(changed) <= _FEW_LINES else TELLING
    pairs = (own - {GAP}, GAP.join(changed)), (changed, GAP.join(own))
    return any(line in text for lines, text in pairs for line in lines if len(line) >= shortest)


def _is_new_file(match: Match) -> bool:
    """Tell whether an edit wrote every line of a file."""
    return (
        match.edit.kind == "write" and match.is_all and set(match.edit.after) <= {"", *match.lines.values()}
    )


def _weight(match: Match) -> int:
    """Weigh a match. If an edit wrote a whole file, the name is its work too."""
    return match.weight + (len(fingerprint(basename(match.edit.path))) if match.edit.kind == "write" else 0)
