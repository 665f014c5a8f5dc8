"""A segment: the lines of the events that one save stores."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pointgit.model.events import MAX_SEGMENT_BYTES, Event

_TITLE_WIDTH = 72


class Line(NamedTuple):
    data: bytes
    """One valid event, without a line end."""
    keys: tuple[str, ...] = ()
    """What the Session's ledger will know the event by. Empty where the caller tracks the boundary."""
    redactions: int = 0


def batches(lines: Iterable[Line], limit: int = MAX_SEGMENT_BYTES) -> Iterator[list[Line]]:
    """Runs of lines of at most `limit` bytes, unless one line alone is longer."""
    batch: list[Line] = []
    size = 0
    for line in lines:
        if batch and size + len(line.data) + 1 > limit:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line.data) + 1
    if batch:
        yield batch


def joined(lines: Iterable[Line]) -> bytes:
    return b"\n".join([*(line.data for line in lines), b""])


def id_range(lines: list[Line]) -> list[str | None]:
    """The `id` of the first and the last event, or None where one has no short id."""
    ids = [json.loads(line.data).get("id") for line in lines[:1] + lines[-1:]]
    return [str(id) if isinstance(id, (str, int)) and len(str(id)) <= 200 else None for id in ids]


def suggested_title(lines: list[Line]) -> str:
    """The start of the first thing that the user said, or failing that anyone."""
    for role in ("user", "assistant"):
        needle = f'"{role}"'.encode()
        for event in (json.loads(line.data) for line in lines if needle in line.data):
            if event.get("role") == role and (words := " ".join(text_of(event)[:1000].split())):
                return words if len(words) <= _TITLE_WIDTH else words[: _TITLE_WIDTH - 1].rstrip() + "…"
    return f"{len(lines)} event{'s' * (len(lines) != 1)}"


def text_of(event: Event) -> str:
    """An event's `content` as text, whether it is a string, a list of blocks or any other value."""
    content = event.get("content")
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    return "\n".join(map(_block_text, blocks))


def _block_text(block: object) -> str:
    if isinstance(block, dict) and block.keys() <= {"type", "text"} and "text" in block:
        block = block["text"]
    return block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)
