"""Any event as a label and a body of text. Events are an open set, so nothing here assumes a shape."""

from __future__ import annotations

import json
from collections.abc import Mapping

from pointgit.model.events import Event
from pointgit.model.segment import text_of

# These go into the label, or only tie events together.
_NOT_IN_BODY = {"type", "role", "name", "is_error", "content", "arguments", "id", "call_id", "timestamp"}


def label(event: Event) -> str:
    kind, role, name = str(event.get("type")), event.get("role"), event.get("name")
    words = [role] if kind == "message" and role else [kind.replace("tool_", "tool "), role]
    return " ".join(str(word) for word in (*words, name, event.get("is_error") and "(failed)") if word)


def body(event: Event) -> str:
    arguments = event.get("arguments")
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"arguments": arguments}
    others = {key: value for key, value in event.items() if key not in _NOT_IN_BODY}
    return "\n".join(filter(None, (text_of(event), _fields(arguments), _fields(others))))


def _fields(fields: Mapping[str, object]) -> str:
    lines = []
    for key, value in fields.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}")
    return "\n".join(lines)
