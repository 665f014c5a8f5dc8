"""Where the Session stands, and what is waiting."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pointgit.hooks import installer
from pointgit.model import dag
from pointgit.model.point import Point
from pointgit.operations import setup
from pointgit.operations.project import Project
from pointgit.operations.save.identity import Identity, PathLike, identify_if_possible
from pointgit.operations.save.session import looking
from pointgit.operations.save.write import git_relation

_COUNT_LIMIT = 100


class Status(NamedTuple):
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

    @property
    def published(self) -> bool:
        return bool(self.tips) and not self.unpublished

    @property
    def counting_stopped(self) -> bool:
        return self.unpublished == _COUNT_LIMIT


def status(project: Project, identity: Identity, transcript: PathLike | None = None) -> Status:
    standing = looking(project, identify_if_possible(project, identity, transcript))
    tips, branch = standing.tips, standing.state.branch
    local = dag.newest_first(project.load, tips, without=project.branches.tracking().values())
    relation = git_relation(project)
    del relation["commit"]
    automatic, failures = setup.automatic(project)
    return Status(
        session=standing.caller.session,
        agent=standing.caller.agent,
        branch=branch,
        resumed=standing.state.tips is not None,
        tips=[project.load(tip) for tip in tips],
        unpublished=len(list(islice(local, _COUNT_LIMIT))),
        unjoined=project.branches.unjoined(branch, tips) if branch else {},
        capture=standing.slot.path is not None,
        hooks=installer.state(project.git),
        automatic=automatic,
        failures=failures,
        git=relation,
        doubt=standing.caller.doubt.message if standing.caller.doubt else None,
    )
