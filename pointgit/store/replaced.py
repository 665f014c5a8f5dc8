"""What became of the Points that `point redact` replaced. Transcripts still name and quote them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from pointgit.git.repository import GitRepository
from pointgit.sessions.ledger import Ledger

_SHORTEST_PREFIX = 7


class ReplacedLog:
    def __init__(self, git: GitRepository) -> None:
        self._pairs = Ledger(git.state_dir / "replaced", git.files)
        self.redacted = Ledger(git.state_dir / "redacted", git.files)
        """The replacements that lost a secret. The others only have new parents."""

    def add(self, replacements: Mapping[str, str], redacted: Iterable[str]) -> None:
        self._pairs.add(f"{old} {new}" for old, new in replacements.items())
        self.redacted.add(redacted)

    def latest(self, prefix: str) -> str | None:
        """The end of the chain of replacements that began with this Point."""
        seen: list[str] = []
        while pair := self._by_prefix.get(prefix[:_SHORTEST_PREFIX]):
            old, new = pair
            if not old.startswith(prefix) or new in seen:
                break
            seen.append(prefix := new)
        return seen[-1] if seen else None

    @cached_property
    def _by_prefix(self) -> dict[str, list[str]]:
        path = self._pairs.path
        rows = path.read_text("ascii", "replace").splitlines() if path.exists() else []
        whole = (pair for pair in map(str.split, rows) if len(pair) == 2 and len(pair[0]) == len(pair[1]))
        return {pair[0][:_SHORTEST_PREFIX]: pair for pair in whole}
