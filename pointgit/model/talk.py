"""Who speaks in an event, and what text it holds, whatever its shape."""

from __future__ import annotations

from collections.abc import Iterator

from pointgit.model.events import Event


def is_request(event: Event) -> bool:
    """From the user, or to a sub-agent."""
    return _role(event) in ("user", "task")


def is_reply(event: Event) -> bool:
    return _role(event) == "assistant"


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


def _role(event: Event) -> object:
    """Model APIs carry tool calls and results in messages that say nothing."""
    content = event.get("content")
    if isinstance(content, list):
        content = [b for b in content if not (isinstance(b, dict) and str(b.get("type")).startswith("tool_"))]
    silent = "content" in event and not content
    return None if silent else event.get("role") or event.get("type")
