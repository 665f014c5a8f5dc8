"""Cutting a past Session into stretches of work, each of a size that suits one Point."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from pointgit.model.segment import Line

# About what a Session adds between two commits.
_ENOUGH_BYTES = 100_000
_PAUSE_SECONDS = 3600


def stretches(lines: Iterable[Line]) -> Iterator[tuple[int | None, list[Line]]]:
    """Runs of whole turns, each with the time at which it began, if its events say.

    A prompt starts a new run once the last is large enough, or after a pause. Times never go backwards.
    """
    run: list[Line] = []
    began = latest = None
    size, after_prompt = 0, True
    for line in lines:
        event = json.loads(line.data)
        when, is_prompt = _seconds(event.get("timestamp")), event.get("role") == "user"
        paused = when and latest and when - latest > _PAUSE_SECONDS
        if is_prompt and not after_prompt and (size >= _ENOUGH_BYTES or paused):
            yield began or latest, run
            run, began, size = [], None, 0
        if when:
            latest = max(when, latest or when)
            began = began or latest
        run.append(line)
        size, after_prompt = size + len(line.data), is_prompt
    if run:
        yield began or latest, run


def _seconds(timestamp: object) -> int | None:
    try:
        seconds = int(datetime.fromisoformat(str(timestamp).replace("Z", "+00:00")).timestamp())
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None
