"""Where a resume puts the boundary, and whether what lies before it may be left behind."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from pointgit.model.events import Event
from pointgit.model.segment import text_of

_TALK_LINES = 8
_TALK_CHARACTERS = 800
_REPORT_CHARACTERS = 2000

_OWN_COMMAND = r"\s*(\w+=\S*\s+)*(cd\s|(\S*/)?point(\s|$)|(cat|sed|head)\s.*point/SKILL\.md|$)"


def turn_start(events: Sequence[Event]) -> int:
    """The index at which the turn in progress starts, or the length if no turn is in progress."""
    if not events or (events[-1].get("type") == "message" and events[-1].get("role") == "assistant"):
        return len(events)
    start = max((index for index, event in enumerate(events) if event.get("role") == "user"), default=0)
    while start and events[start - 1].get("role") == "user":
        start -= 1
    return start


def holds_work(events: Sequence[Event]) -> bool:
    """A tool call other than Point's own, or more than a few lines of talk."""
    calls = [event for event in events if event["type"] == "tool_call"]
    if not all(map(_is_own_call, calls)):
        return True
    call_ids = [call.get("call_id") for call in calls]
    # A result with no call here answers the call that made the last save, which may have done more.
    reports = [e for e in events if e["type"] == "tool_result" and e.get("call_id") not in call_ids]
    talk = "\n".join(
        text_of(event) if "content" in event else json.dumps(event)
        for event in events
        if event["type"] not in ("tool_call", "tool_result")
    )
    return (
        sum(len(text_of(report)) for report in reports) > _REPORT_CHARACTERS
        or len(talk) > _TALK_CHARACTERS
        or sum(bool(line.strip()) for line in talk.split("\n")) > _TALK_LINES
    )


def _is_own_call(call: Event) -> bool:
    """It runs nothing but `point`, or it loads the Skill."""
    arguments = call.get("arguments")
    if not isinstance(arguments, dict):
        return False
    if "skill" in str(call.get("name")).lower():
        return "point" in arguments.values()
    command = arguments.get("command") or arguments.get("cmd")
    if not isinstance(command, str):
        return False
    unquoted = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\d?>&\d""", lambda m: _blank(m[0]), command, flags=re.S)
    return all(re.match(_OWN_COMMAND, step) for step in re.split(r"[;&|\n]", unquoted))


def _blank(quoted: str) -> str:
    """Separators inside quotes separate nothing."""
    return re.sub(r"[;&|\n]", " ", quoted)
