"""The outcome of a resume within a budget."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pointgit.model.budget import Excerpt
from pointgit.model.tokens import estimate
from pointgit.operations.resume import Resumed
from pointgit.render import recall


@dataclass(frozen=True)
class Recalled:
    """Iterating over it gives an excerpt of each Point that was kept, oldest first."""

    text: str
    """What `point resume` would print."""
    tokens: int
    """The estimate for `text`."""
    complete: bool
    """Whether the whole history fitted."""
    excerpts: Sequence[Excerpt]
    tips: Sequence[str]
    branch: str | None
    unjoined: Mapping[str, str]
    left_behind: int

    def __iter__(self) -> Iterator[Excerpt]:
        return iter(self.excerpts)

    def __len__(self) -> int:
        return len(self.excerpts)


def recalled(resumed: Resumed, format: recall.Format) -> Recalled:
    chunks = recall.output(resumed, format)
    text = "".join(chunk if isinstance(chunk, str) else chunk.decode() for chunk in chunks)
    excerpts = resumed.excerpts or [
        Excerpt(point, point.message, numbers=range(1, point.event_count + 1), events=point.events)
        for point in resumed
    ]
    facts = resumed.tips, resumed.branch, resumed.unjoined, resumed.left_behind
    return Recalled(text, math.ceil(estimate(text)), resumed.excerpts is None, excerpts, *facts)
