"""Tell where the Session stands, and what is waiting."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pointgit.cache import last_answers
from pointgit.git.worktree.status import is_dirty
from pointgit.hooks import installer
from pointgit.model import dag
from pointgit.model.dag import Point
from pointgit.operations import setup
from pointgit.operations.project import Project
from pointgit.operations.query.log import current_tips
from pointgit.operations.save.session import Identity, PathLike, identify_if_possible, looking
from pointgit.operations.sessions import draft_lines, unsaved_transcripts
from pointgit.sessions.state import saving_name

_COUNT_LIMIT = 100


class Status(NamedTuple):
    """Report where a Session stands."""

    session: str | None
    """None for the anonymous Session."""
    agent: str | None
    branch: str | None
    """None when detached."""
    resumed: bool
    tips: Sequence[Point]
    """The parents of the next save."""
    unpublished: int
    """How many Points in their history no remote is known to hold. Counting stops at 100."""
    unjoined: Mapping[str, str]
    """Tips meant for the branch that the Session does not stand on, by name."""
    capture: bool
    """Whether the Session has a capture waiting in this worktree."""
    hooks: str
    """`installed`, `missing`, or `off` in this environment."""
    automatic: Sequence[str]
    """The runtimes whose Sessions are recorded without being asked."""
    failures: Sequence[str]
    """What has gone wrong in their hooks."""
    git: Mapping[str, Any]
    doubt: str | None
    """Why the Session is unknown, although a runtime is running the command."""
    behind: int
    """How many Points its branch has gained on top of its tips. Counting stops at 100."""
    drafts: int
    """How many private drafts the repository has."""
    unsaved_sessions: int
    """How many other Sessions have events that no Point holds."""
    on_draft: bool
    """Whether one of `tips` is such a draft."""

    @property
    def published(self) -> bool:
        return bool(self.tips) and not self.unpublished and not self.on_draft

    @property
    def counting_stopped(self) -> bool:
        return self.unpublished == _COUNT_LIMIT


def status(project: Project, identity: Identity, transcript: PathLike | None = None) -> Status:
    session = looking(project, identify_if_possible(project, identity, transcript))
    tips, branch = session.tips, session.state.branch
    current = current_tips(session)
    is_behind = not set(tips).intersection(current)
    drafts = {point.id for line in draft_lines(project) for point in line.points}
    local = dag.newest_first(project.load, current, without=project.branches.tracking().values())
    later = dag.newest_first(project.load, current if is_behind else [], without=tips)
    unsaved = {saving_name(project.git, each.session) for each in unsaved_transcripts(project)}
    head = project.git.refs.head()
    automatic, failures = setup.automatic(project)
    return Status(
        session=session.caller.session,
        agent=session.caller.agent,
        branch=branch,
        resumed=session.state.tips is not None,
        tips=[project.load(tip) for tip in tips],
        unpublished=len(list(islice((point for point in local if point.id not in drafts), _COUNT_LIMIT))),
        unjoined=_unjoined(project, branch, current if is_behind else tips) if branch else {},
        capture=session.slot.path is not None,
        hooks=installer.state(project.git),
        automatic=automatic,
        failures=failures,
        git={"branch": head.branch, "head": head.commit, "dirty": is_dirty(project.git)},
        doubt=session.caller.doubt.message if session.caller.doubt else None,
        behind=len(list(islice(later, _COUNT_LIMIT))),
        drafts=len(drafts),
        unsaved_sessions=len(unsaved - {session.caller.session}),
        on_draft=not drafts.isdisjoint(tips),
    )


def _unjoined(project: Project, branch: str, tips: Sequence[str]) -> dict[str, str]:
    """Return the branch's other tips that add something to `tips`.

    It takes a long walk to find that a remote is far behind, so the cache keeps a Point that is ahead of it.
    """
    others, first = set(project.branches.relatives(branch).values()).difference(tips), tips[:1]
    with last_answers(project.points.cache_dir / "joined", project.git.files) as (known, kept):
        ahead = dag.contained(project.load, first, (known[id] for id in others if id in known))
        behind = {id for id in others if known.get(id) in ahead}
        behind |= dag.contained(project.load, first, others - behind)
        kept.update((id, first[0]) for id in behind)
    return project.branches.unjoined(branch, tips, behind)
