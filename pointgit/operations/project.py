"""An open repository, as every operation sees it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.store import revisions
from pointgit.store.branches import Branches
from pointgit.store.points import Points

if TYPE_CHECKING:
    from pointgit.model.secrets.redactor import Redactor


class Project:
    def __init__(self, start: Path, env: Mapping[str, str]) -> None:
        self.env = env
        self.git = GitRepository(start, env)
        self.points = Points(self.git)
        self.load = self.points.load
        self.branches = Branches(self.git, self.load)

    @cached_property
    def redactor(self) -> Redactor:
        return self.make_redactor()

    def make_redactor(self, literals: Iterable[str] = ()) -> Redactor:
        from pointgit.model.secrets.redactor import Redactor

        return Redactor(
            env=self.env,
            patterns=self.git.config.values("point.secretPattern"),
            allowed=self.git.config.values("point.secretAllow"),
            literals=literals,
        )

    def resolve(self, revision: str) -> revisions.Revision:
        return revisions.resolve(self.points, self.branches, revision)

    def is_published(self, id: str) -> bool:
        return dag.contains(self.load, self.branches.tracking().values(), id)

    def close(self) -> None:
        self.points.close()
        self.git.close()
