"""Open a repository as every operation sees it, and find the Points and commits that a user names in it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pointgit.git.history import resolve_commit, split_steps
from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.model.dag import DEFAULT_BRANCH, short
from pointgit.model.errors import PointError
from pointgit.store.branches import Branches, meant_for
from pointgit.store.points import Points

if TYPE_CHECKING:
    from pointgit.model.secrets.redactor import Redactor


class Revision(NamedTuple):
    """Name a Point, and the branch through which it was found."""

    id: str
    branch: str | None
    """The local branch that was named, or that the named tip diverged from."""


class Project:
    """Hold a repository's Git objects and refs, its Points and its Point Branches."""

    def __init__(self, start: Path, env: Mapping[str, str]) -> None:
        self.env = env
        self.git = GitRepository(start, env)
        self.points = Points(self.git)
        self.load = self.points.load
        self.branches = Branches(self.git, self.load)
        self._tokens: set[str] = set()
        self._redactor: tuple[object, Redactor] | None = None

    @property
    def redactor(self) -> "Redactor":
        """Return the redactor, which is loaded on first use and made anew when its settings change."""
        from pointgit.operations.save.clean import make_redactor

        settings, made = self.secret_settings(), self._redactor
        if made is None or made[0] != settings:
            made = self._redactor = settings, make_redactor(self)
        return made[1]

    def secret_settings(self) -> tuple[list[str], list[str], list[str]]:
        """Return the user's patterns to remove, values to keep, and tokens that came as arguments."""
        values = self.git.config.values
        return values("point.secretPattern"), values("point.secretAllow"), sorted(self._tokens)

    def note_token(self, token: str | None) -> None:
        """Treat a token that came as an argument like the value of POINT_TOKEN, from now on."""
        if token:
            self._tokens.add(token)

    def refreshed(self) -> "Project":
        """Read Git's settings again, for a program that keeps the repository open."""
        self.git.config = self.git.read_config()
        self._redactor = None  # other commands have learnt secrets since
        return self

    def resolve(self, revision: str) -> Revision:
        """Find a Point by a branch, `remote/branch` or a unique id prefix, and then `~N` or `^N`."""
        name, steps = split_steps(revision)
        if id := self.branches.local().get(name):
            branch = meant_for(name) if name == revision else None
        else:
            id, branch = _tracked(self.git, self.branches, name) or _by_prefix(self.points, name), None
        for step in steps:
            parents = self.load(id).parents
            if step >= len(parents):
                raise PointError(
                    "revision", f"{revision} goes past the parents of {short(id)}", "point log --graph"
                )
            id = parents[step]
        return Revision(self.load(id).id, branch)

    def resolve_code(self, revision: str) -> str:
        """Return the code commit that a user names. Refuse a Point, which Git would take for one."""
        commit = resolve_commit(self.git, revision)
        if dag.is_readable(self.points.read, commit):
            raise PointError(
                "usage", f"{revision} is a Point, not a code commit", f"point show {short(commit)}"
            )
        return commit

    def resolve_range(self, text: str) -> tuple[str, str] | None:
        """Return the code commits at the ends of `A..B`, or None for anything else, such as `../file`."""
        ends = re.fullmatch(r"(?!\.\./)(.*?)\.\.\.?(?!/)(.*)", text)
        return (self.resolve_code(ends[1] or "HEAD"), self.resolve_code(ends[2] or "HEAD")) if ends else None

    def is_published(self, id: str) -> bool:
        return dag.contains(self.load, self.branches.tracking().values(), id)

    def close(self) -> None:
        self.points.close()
        self.git.close()


def _tracked(git: GitRepository, branches: Branches, name: str) -> str | None:
    """Look up `remote/branch`. A remote with a slash in its name is tracked under another."""
    tracking = branches.tracking()
    if name in tracking or "/" not in name:
        return tracking.get(name)
    from pointgit.git.transport import remotes  # reading Points loads no transport otherwise

    named = (remote for remote in remotes.names(git) if name.startswith(remote + "/"))
    tips = (tracking.get(remotes.component(remote) + name.removeprefix(remote)) for remote in named)
    return next(filter(None, tips), None)


def _by_prefix(points: Points, prefix: str) -> str:
    found = points.starting_with(prefix.lower()) if re.fullmatch("[0-9a-fA-F]{4,64}", prefix) else []
    if not found:
        raise _unknown(prefix)
    if len(found) > 1:
        message = f"{prefix} is ambiguous: it starts {', '.join(map(short, found))}"
        raise PointError("revision", message, "give more digits")
    return found[0]


def _unknown(text: str) -> PointError:
    if text == DEFAULT_BRANCH:
        return PointError("revision", f"{text} has no Points yet", "point stash, or point fetch")
    return PointError(
        "revision",
        f"unknown revision: {text} is no Point Branch and starts no Point's id",
        "point log --all lists the Points here, and point fetch brings in published ones",
    )
