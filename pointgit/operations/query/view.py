"""Choose what goes on the page of `point view`, and write the page."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pointgit.git.history import differences
from pointgit.git.objects.reading import parse_signature
from pointgit.git.transport import remotes
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.model.errors import PointError, Progress
from pointgit.model.links.rewrites import Candidate, candidate
from pointgit.operations.project import Project
from pointgit.operations.query import log
from pointgit.operations.query.tracer import Tracer, tracing
from pointgit.operations.sessions import choose_session, draft_lines, points_by_session

MAX_COMMITS = 5000
"""How many of the newest code commits are traced to their Points."""

_CLOCK_ERROR = 24 * 3600
_COMMIT_PAGES = {
    "github.com": "commit",
    "gitlab.com": "-/commit",
    "bitbucket.org": "commits",
    "codeberg.org": "commit",
    "git.sr.ht": "commit",
}


class Shown(NamedTuple):
    """Hold a Point as the page lists it."""

    point: Point
    state: str
    """`published`, `local` or `draft`."""
    refs: Sequence[str]


class LinkedCommit(NamedTuple):
    """Hold a code commit that leads to Points."""

    id: str
    title: str
    links: Sequence[tuple[str, str]]
    """Each Point behind the commit, with the kind of link."""


class Contents(NamedTuple):
    """Hold all that goes on the page."""

    name: str
    """The repository's."""
    points: list[Shown]
    """Newest first."""
    commits: list[LinkedCommit]
    files: frozenset[str]
    """The paths in HEAD, by which a path from another machine is recognised."""
    complete: bool
    """False if a limit left older Points out."""
    withheld: int
    """How many drafts were left out."""
    commit_url: str | None
    """With a code commit's id after it, that commit's page on the forge."""
    skipped: Sequence[str] = ()
    """The refs that were left out because their history is damaged."""


def gather(
    project: Project,
    revisions: Sequence[str] = (),
    limit: int | None = None,
    *,
    session: str | None = None,
    drafts: bool = False,
    progress: Progress | None = None,
) -> Contents:
    """Choose the history of `revisions`, the Sessions behind each `A..B` among them, or every Point."""
    ranges = {revision: ends for revision in revisions if (ends := project.resolve_range(revision))}
    if ranges and len(ranges) < len(set(revisions)):
        raise PointError("usage", "a range of commits cannot go with Points", f"point view {min(ranges)}")
    named = [project.resolve(revision).id for revision in revisions if not ranges]
    session = None if session is None else choose_session(session, points_by_session(project))
    commits = _trace(project, lambda tracer: _in_ranges(tracer, ranges.values()), progress) if ranges else []

    def choose(tips: Sequence[str]) -> tuple[list[Shown], int, bool]:
        found = _with_states(project, tips, progress)
        if ranges:
            found = _leading_to({point for commit in commits for point, _ in commit.links}, found)
        return _newest(
            (each for each in found if session is None or each.point.session == session), limit, drafts
        )

    refs, skipped = project.branches.everything(), list[str]()
    try:
        points, withheld, complete = choose(named or list(refs.values()))
    except PointError:
        if named:
            raise
        sound, skipped = _sound_tips(project, refs)
        points, withheld, complete = choose(sound)
    recorded = [found for shown in points if (found := candidate(shown.point))]
    if points and not ranges:
        commits = _trace(project, lambda tracer: _newer_commits(project, tracer, points, recorded), progress)
    commits += _other_commits(project, recorded, {commit.id for commit in commits})
    directory = project.git.common_dir
    name = directory.parent.name if directory.name == ".git" else directory.name.removesuffix(".git")
    return Contents(name, points, commits, _files(project), complete, withheld, _commit_url(project), skipped)


def _newest(found: Iterable[Shown], limit: int | None, drafts: bool) -> tuple[list[Shown], int, bool]:
    """Return the first `limit` Points, the number of drafts left out among them, and whether that is all."""
    points, withheld = list[Shown](), 0
    for shown in found:
        if shown.state == "draft" and not drafts:
            withheld += 1
        elif len(points) == limit:
            return points, withheld, False
        else:
            points.append(shown)
    return points, withheld, True


def _with_states(project: Project, tips: Sequence[str], progress: Progress | None) -> Iterator[Shown]:
    drafts = {point.id for line in draft_lines(project) for point in line.points}
    for number, (point, published, refs) in enumerate(log.listing(project, tips), 1):
        if progress:
            progress(f"Listing Points: {number:,}")
        yield Shown(point, "published" if published else "draft" if point.id in drafts else "local", refs)


def _leading_to(linked: Container[str], newest_first: Iterable[Shown]) -> Iterator[Shown]:
    """Keep the linked Points, and all that their Sessions said before them."""
    sessions = set()
    for shown in newest_first:
        if shown.point.id in linked or (shown.point.session and shown.point.session in sessions):
            sessions.add(shown.point.session)
            yield shown


def _trace(
    project: Project, choose: Callable[[Tracer], Iterable[str]], progress: Progress | None
) -> list[LinkedCommit]:
    """Return those of the chosen commits that have a link."""

    def work(tracer: Tracer) -> list[LinkedCommit]:
        found = ((id, [(link.point, link.kind) for link in tracer.links(id)]) for id in choose(tracer))
        return [LinkedCommit(id, tracer.title(id), links) for id, links in found if links]

    return tracing(project, work, progress)


def _in_ranges(tracer: Tracer, ranges: Iterable[tuple[str, str]]) -> Iterable[str]:
    return dict.fromkeys(id for base, tip in ranges for id in tracer.graph.between([tip], [base]))


def _newer_commits(
    project: Project, tracer: Tracer, points: Sequence[Shown], recorded: Sequence[Candidate]
) -> Iterator[str]:
    """Yield the newest commits of all Git branches, less those that are too old to come from these Points."""
    refs, graph = project.git.refs, tracer.graph
    tips = {refs.head().commit, *refs.under("refs/heads/").values(), *refs.under("refs/remotes/").values()}
    # A remote may keep its Point Branches among its Git branches.
    code = [tip for tip in tips if tip and not dag.is_readable(project.points.read, tip)]
    began = tracer.index.first_time(shown.point.id for shown in points) or 0
    since = min([began, *(parse_signature(str(each.change["author"])).time for each in recorded)])
    # Events with no times are dated by their save, which may be long after a commit that they show.
    heads = {str(shown.point.manifest["git"].get("head")) for shown in points}
    for id in islice(graph.newest_first(code), MAX_COMMITS):
        time = graph.header(id).time
        if time >= since - _CLOCK_ERROR or id in heads or tracer.index.calls_for(id, time):
            yield id


def _other_commits(
    project: Project, recorded: Iterable[Candidate], known: Container[str]
) -> list[LinkedCommit]:
    """Return the commits that Commit Points name although no branch here has them, as after a rebase."""
    found: dict[str, list[tuple[str, str]]] = {}
    for point, commit, _ in recorded:
        if commit not in known:
            found.setdefault(commit, []).append((point, "exact"))
    return [LinkedCommit(id, project.load(links[0][0]).title, links) for id, links in found.items()]


def _files(project: Project) -> frozenset[str]:
    objects, head = project.git.objects, project.git.refs.head().commit
    found = differences(objects, None, objects.commit(head).tree if head else None)
    return frozenset(os.fsdecode(difference.path) for difference in found)


def write(project: Project, page: bytes, path: Path | None = None) -> Path:
    """Write the page, by default into the cache. It holds conversations, so only its owner may read it."""
    if path:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(page)
        return path.absolute()
    path = project.points.cache_dir / "view.html"
    try:
        project.git.files.make_directory(path.parent)
        # `Files.replace` would open the page to everyone whom the repository is shared with.
        descriptor, temporary = tempfile.mkstemp(".tmp", "view.", path.parent)
    except OSError as error:
        raise PointError("io", f"cannot write {path}: {error.strerror}", "point view -o FILE") from None
    try:
        with open(descriptor, "wb") as file:
            file.write(page)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return path


def _sound_tips(project: Project, refs: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the tips whose history can be read, and the names of the other refs."""
    sound, skipped = list[str](), []
    for name, tip in refs.items():
        try:
            dag.oldest_first(project.load, [tip], without=sound)
            sound.append(tip)
        except PointError:
            skipped.append(name.partition("/")[2])
    return sound, skipped


def _commit_url(project: Project) -> str | None:
    """Build the address from nothing but the default remote's host and path, if that forge is known."""
    try:
        address = remotes.parse(remotes.resolve(project.git, None, "fetch").urls[0])
    except PointError:
        return None  # With no one usable remote, commits are shown without links.
    host, path = address.host.lower(), address.path.strip("/").removesuffix(".git")
    if host in _COMMIT_PAGES and re.fullmatch(r"[\w.~-]+(/[\w.~-]+)+", path, re.ASCII):
        return f"https://{host}/{path}/{_COMMIT_PAGES[host]}/"
    return None
