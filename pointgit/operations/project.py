"""Open a repository, as every operation sees it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pointgit.git.repository import GitRepository
from pointgit.model import dag
from pointgit.model.dag import short
from pointgit.model.errors import PointError
from pointgit.store.branches import Branches
from pointgit.store.points import Points

if TYPE_CHECKING:
    from pointgit.model.secrets.redactor import Redactor
    from pointgit.store.branches import Revision


class Project:
    def __init__(self, start: Path, env: Mapping[str, str]) -> None:
        self.env = env
        self.git = GitRepository(start, env)
        self.points = Points(self.git)
        self.load = self.points.load
        self.branches = Branches(self.git, self.load)
        self._tokens: set[str] = set()
        self._redactor: tuple[object, Redactor] | None = None

    @property
    def redactor(self) -> Redactor:
        rules, made = self._rules(), self._redactor
        if made is None or made[0] != rules:
            made = self._redactor = rules, self.make_redactor()
        return made[1]

    def make_redactor(self, literals: Iterable[str] = ()) -> Redactor:
        from pointgit.model.secrets.redactor import Redactor
        from pointgit.operations.save import clean

        patterns, allowed, tokens = self._rules()
        env = {**self.env, **{f"POINT_TOKEN_{number}": token for number, token in enumerate(tokens)}}
        known = clean.fingerprints(self.git)
        redactor = Redactor(
            env=env, patterns=patterns, allowed=allowed, literals=literals, fingerprints=known
        )
        clean.learn_env_files(self.git, redactor)
        return redactor

    def note_token(self, token: str | None) -> None:
        """Treat a token that came as an argument like the value of POINT_TOKEN, from now on."""
        if token:
            self._tokens.add(token)

    def refreshed(self) -> Project:
        """Read Git's settings again, for a program that keeps the repository open."""
        self.git.config = self.git.read_config()
        self._redactor = None  # other commands have learnt secrets since
        return self

    def resolve(self, revision: str) -> Revision:
        from pointgit.store.branches import resolve

        return resolve(self.git, self.points, self.branches, revision)

    def resolve_code(self, revision: str) -> str:
        """Return the code commit that a user names. Refuse a Point, which Git would take for one."""
        from pointgit.git.history import resolve_commit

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

    def _rules(self) -> tuple[list[str], list[str], list[str]]:
        values = self.git.config.values
        return values("point.secretPattern"), values("point.secretAllow"), sorted(self._tokens)
