"""Gather the lines of the events that one save stores, and make a title from them."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple, overload

from pointgit.model.events import MAX_SEGMENT_BYTES, Event

_TITLE_WIDTH = 72


class Line(NamedTuple):
    data: bytes
    """One valid event, without a line end."""
    keys: tuple[str, ...] = ()
    """What the Session's ledger will know the event by. Empty where the caller tracks the boundary."""
    redactions: int = 0


class Piece:
    """Holds one Point's part of a segment. As a list, short lines would take ten times the memory."""

    def __init__(self) -> None:
        self.content = bytearray()
        self.events = 0
        self.redactions = 0

    def append(self, line: Line) -> None:
        self.content += line.data
        self.content += b"\n"
        self.events += 1
        self.redactions += line.redactions

    @property
    def id_range(self) -> list[str | None]:
        """Return the `id` of the first and the last event, or None where one has no short id."""
        ends = (0, len(self.content) - 1) if self.content else ()
        ids = [self._event_at(offset)[0].get("id") for offset in ends]
        return [str(id) if isinstance(id, (str, int)) and len(str(id)) <= 200 else None for id in ids]

    @property
    def first_words(self) -> str | None:
        """Return the start of the first thing that the user said, or failing that anyone."""
        for role in ("user", "assistant"):
            end = 0
            while (found := self.content.find(f'"{role}"'.encode(), end)) >= 0:
                event, end = self._event_at(found)
                if event.get("role") == role and (words := title_from(text_of(event))):
                    return words
        return None

    def _event_at(self, offset: int) -> tuple[Event, int]:
        """Return the event on the line that holds `offset`, and where that line ends."""
        start, end = self.content.rfind(b"\n", 0, offset) + 1, self.content.index(b"\n", offset)
        return json.loads(self.content[start:end]), end


@overload
def batches(lines: Iterable[Line], limit: int = ...) -> Iterator[list[Line]]: ...
@overload
def batches(lines: Iterable[Line], *, into: type[Piece]) -> Iterator[Piece]: ...
def batches(
    lines: Iterable[Line], limit: int = MAX_SEGMENT_BYTES, *, into: type[Piece | list[Line]] = list
) -> Iterator[Piece | list[Line]]:
    """Group lines in batches of at most `limit` bytes, unless one line alone is longer."""
    batch, size = into(), 0
    for line in lines:
        if size and size + len(line.data) + 1 > limit:
            yield batch
            batch, size = into(), 0
        batch.append(line)
        size += len(line.data) + 1
    if size:
        yield batch


def suggested_title(lines: Iterable[Line]) -> str:
    piece = next(batches(lines, into=Piece), Piece())
    return piece.first_words or counting_title(piece.events)


def title_from(text: str) -> str:
    """Return the start of a text, on one line."""
    words = " ".join(text[:1000].split())
    return words if len(words) <= _TITLE_WIDTH else words[: _TITLE_WIDTH - 1].rstrip() + "…"


def counting_title(events: int) -> str:
    return f"{events} event{'s' * (events != 1)}"


def joined(lines: Iterable[Line]) -> bytes:
    return b"\n".join([*(line.data for line in lines), b""])


def text_of(event: Event) -> str:
    """Return an event's `content` as text, whether it is a string, a list of blocks or any other value."""
    content = event.get("content")
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    return "\n".join(map(_block_text, blocks))


def _block_text(block: object) -> str:
    if isinstance(block, dict) and block.keys() <= {"type", "text"} and "text" in block:
        block = block["text"]
    return block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)
