"""The events that adapters make, so that every runtime's look alike."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.adapters.interface import Entry
from pointgit.model.events import MAX_EVENT_BYTES, encode

SKILL = "[skill instructions]"
"""What stands for the body of a skill that came back as a tool's result."""

_ROOM_FOR_OTHER_FIELDS = 100_000


class Stamp(NamedTuple):
    """The key and time of an event that is about to be made."""

    key: str
    timestamp: str

    def part(self, name: object) -> "Stamp":
        """The stamp for one of several events in a record."""
        return Stamp(f"{self.key}:{name}", self.timestamp)

    def entry(self, kind: str, **fields: Any) -> Entry:
        if not isinstance(self.key, str) or not isinstance(self.timestamp, str):
            raise TypeError("the id or the time is not text")
        when = {"timestamp": self.timestamp} if self.timestamp else {}
        return Entry(self.key, {"type": kind, "id": self.key, **when, **fields})

    def text(self, kind: str, content: str, *, failed: bool = False, **fields: Any) -> Entry:
        if not isinstance(content, str):
            raise TypeError("content is not text")
        return self.entry(kind, **fields, content=content, **({"is_error": True} if failed else {}))

    def message(self, role: str, content: str) -> Entry:
        return self.text("message", content, role=role)

    def call(self, call_id: str, name: str, arguments: object) -> Entry:
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        return self.entry("tool_call", call_id=call_id, name=name, arguments=arguments)

    def result(self, call_id: str, name: str, content: str, *, failed: bool = False) -> Entry:
        return self.text("tool_result", content, failed=failed, call_id=call_id, name=name)

    def attachment(self, media_type: object) -> Entry:
        return self.text("attachment", placeholder(media_type))


def placeholder(media_type: object) -> str:
    """What stands for an image or another file that is not text."""
    return f"[{media_type or 'file'}]"


def digest(*parts: object) -> str:
    """A key for an event whose own id is missing, not unique, or changed by a fork."""
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogatepass")).hexdigest()[:32]


def iso(milliseconds: float) -> str:
    seconds, rest = divmod(int(milliseconds), 1000)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{rest:03}Z", time.gmtime(seconds))


def between(text: str, opening: str, closing: str) -> str:
    """The text from the first `opening` to the last `closing`, or nothing."""
    return text.partition(opening)[2].rpartition(closing)[0]


def without(text: str, tags: Iterable[str]) -> str:
    """`text` less the tagged spans that a runtime put before or after it.

    A span in the middle stays: that is a file or a person quoting the tag.
    """
    pairs = [(f"<{tag}>", f"</{tag}>") for tag in tags]
    start, end = 0, len(text)
    while True:
        before = start, end
        for opening, closing in pairs:
            if text.startswith(opening, start, end) and (found := text.find(closing, start, end)) >= 0:
                start = _skip(text, found + len(closing), end, 1)
            tail = _skip(text, end - 1, start - 1, -1) + 1
            if text.endswith(closing, start, tail) and (found := text.rfind(opening, start, tail)) >= 0:
                end = _skip(text, found - 1, start - 1, -1) + 1
        if (start, end) == before:
            return text[start:end]


def _skip(text: str, position: int, stop: int, step: int) -> int:
    while position != stop and text[position] == "\n":
        position += step
    return position


def sidecar(directory: Path, named: str) -> str | None:
    """The whole output that a runtime moved to a file, if that is in its own `directory` and fits an event.

    The path comes from the transcript, where any command can print one, so only its last part is used.
    """
    path = directory / named.replace("\\", "/").rpartition("/")[2]
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_EVENT_BYTES:
            return None
        text = path.read_bytes().decode("utf-8", "replace")
    except OSError:
        return None  # The preview, which names the file, is saved instead.
    return text if len(encode({"": text})) <= MAX_EVENT_BYTES - _ROOM_FOR_OTHER_FIELDS else None
