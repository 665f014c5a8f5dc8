"""What matters most in a Point: requests, conclusions, failures and the files that changed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from pointgit.model.events import Event
from pointgit.model.point import Point
from pointgit.model.segment import text_of

Kind = Literal["request", "answer", "failure"]

WIDTH = 1200
"""The characters that a digest keeps of a text."""
CUT = " […] "

_MAX_FIELDS = 16
_NAMING_FIELDS = {"type", "role", "name", "id", "call_id", "timestamp"}
_NAME_WIDTH = 100
# Claude Code, Gemini CLI and OpenCode, then names that other agents commonly use. Codex sends patches.
_EDIT_TOOLS = {"edit", "multiedit", "write", "notebookedit", "replace", "write_file"} | {
    *("edit_file", "create_file", "delete_file", "str_replace", "patch", "apply_patch")
}
_PATH_ARGUMENTS = ("file_path", "filePath", "notebook_path", "path", "file")
# In a script, a patch is a string literal, whose line ends are escaped.
_PATCHED_FILE = r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]{1,500}?)(?:[\r\n]|\\n)"


class Note(NamedTuple):
    number: int
    """The event's place in its Point, from 1."""
    kind: Kind
    event: Event
    """Clipped to WIDTH."""


class Digest(NamedTuple):
    notes: Sequence[Note]
    files: Sequence[str]


def digest(point: Point, events: Sequence[Event]) -> Digest:
    """A turn's answer is the last thing that the assistant said before the next request."""
    kinds: dict[int, Kind] = {}
    answer = 0
    for number, event in enumerate(events, 1):
        role = _role(event)
        if event.get("is_error") is True:
            kinds[number] = "failure"
        elif role in ("user", "task"):
            kinds[number], answer = "request", 0
        elif role == "assistant":
            kinds.pop(answer, None)
            kinds[number], answer = "answer", number
    notes = [Note(number, kind, clip(events[number - 1], WIDTH)) for number, kind in kinds.items()]
    return Digest(notes, changed_files(point, events))


def _role(event: Event) -> object:
    """Model APIs carry tool calls and results in messages that say nothing."""
    content = event.get("content")
    if isinstance(content, list):
        content = [b for b in content if not (isinstance(b, dict) and str(b.get("type")).startswith("tool_"))]
    silent = "content" in event and not content
    return None if silent else event.get("role") or event.get("type")


def changed_files(point: Point, events: Sequence[Event]) -> list[str]:
    """What the Point's commit changed, then what else its edit calls did."""
    change = point.manifest.get("change")
    listed = change.get("files") if isinstance(change, dict) else None
    entries = listed if isinstance(listed, list) else []
    files = dict.fromkeys(str(entry.get("path")) for entry in entries if isinstance(entry, dict))
    committed = tuple(f"/{path}" for path in files)
    outcomes = [(str(e.get("call_id")), e.get("is_error")) for e in events if e.get("type") == "tool_result"]
    refused = {call for call, failed in outcomes if failed} - {
        call for call, failed in outcomes if not failed
    }
    for event in events:
        if event.get("type") == "tool_call" and (
            "call_id" not in event or str(event["call_id"]) not in refused
        ):
            paths = (path.replace("\\", "/") for path in _edited(event))
            files.update((path, None) for path in paths if not path.endswith(committed))
    return list(files)


def _edited(call: Event) -> Iterator[str]:
    arguments = call.get("arguments")
    if isinstance(arguments, dict) and str(call.get("name")).lower() in _EDIT_TOOLS:
        for key in _PATH_ARGUMENTS:
            if isinstance(path := arguments.get(key), str):
                yield path
                return
    for text in strings(arguments):
        if "*** Begin Patch" in text:
            yield from re.findall(_PATCHED_FILE, text)


def strings(value: object) -> Iterator[str]:
    """The strings and numbers in a JSON value, as text."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, (dict, list)):
            pending.extend(reversed(value.values() if isinstance(value, dict) else value))
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def repeats(title: str, text: str) -> bool:
    """Whether a title is only the start of the text, as it is when a save was given no message."""
    return " ".join(text[:1000].split()).startswith(title.removesuffix("…"))


def clip(event: Event, width: int, near: re.Pattern[str] | None = None) -> Event:
    """The event with each long value shortened and `trimmed` set, or itself if it has none."""
    clipped = _clip_fields(event, width, near, nested="arguments")
    return event if clipped == event else {**clipped, "trimmed": True}


def _clip_fields(
    fields: Mapping[str, Any], width: int, near: re.Pattern[str] | None, nested: str | None = None
) -> dict[str, Any]:
    clipped: dict[str, Any] = {}
    for key, value in islice(fields.items(), _MAX_FIELDS + width // 100):
        if key == nested and isinstance(value, dict):
            value = _clip_fields(value, width, near)
        elif value is not None:
            text = value if isinstance(value, str) else _as_text(key, value)
            room = _NAME_WIDTH if key in _NAMING_FIELDS else width
            # A number such as 1e999 was read as infinity, which JSON cannot hold.
            if len(text) > room or "Infinity" in text:
                value = shorten(text, room, near)
        clipped[key[:_NAME_WIDTH]] = value
    # An event may name its type last.
    return (
        clipped if "type" in clipped or not nested else {**clipped, "type": str(fields.get("type"))[:width]}
    )


def _as_text(key: str, value: object) -> str:
    return text_of({key: value}) if key == "content" else json.dumps(value, ensure_ascii=False)


def shorten(text: str, width: int, near: re.Pattern[str] | None = None) -> str:
    """The start and the end of a text, where requests and errors come to the point, or else a match."""
    if len(text) <= width:
        return text
    room = width - len(CUT)
    head = room * 2 // 3
    found = near and near.search(text)
    if found and found.end() > head:
        start = max(0, min(found.start() - room // 3, len(text) - room))
        end = start + room
        return CUT.lstrip() * (start > 0) + text[start:end] + CUT.rstrip() * (end < len(text))
    first, last = text[:head], text[head - room :]
    return (first[:-12] + first[-12:].rsplit(" ", 1)[0]) + CUT + (last[:12].split(" ", 1)[-1] + last[12:])
