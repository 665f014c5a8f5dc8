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

# The closing quote is optional, or each unclosed one would cost a scan to the end.
_QUOTED = r"""'[^']*'?|"(?:[^"\\]|\\.)*"?"""
_OWN_STEP = r"\s*(\w+=\S*\s+)*(cd\s|(\S*/)?point(\s|$)|(cat|sed -n|head)\s.*point/SKILL\.md|$)"
# However Point was started, and the commit that its Point belongs to.
_SAVING_STEP = (
    rf"{_OWN_STEP}|.*\bpoint(git)?\s+(-C|stash|capture|commit)\b|\s*git\s+(-C\s+\S+\s+)?(add|commit)\b"
)


def turn_start(events: Sequence[Event], running: bool = False) -> int:
    """The index at which the turn in progress starts, or the length if no turn is in progress.

    `running` says that the runtime started this command. Its call may not be written yet, so a last turn
    that looks finished is kept too, unless it holds work and so cannot be left behind unnoticed.
    """
    start = max((index for index, event in enumerate(events) if _is_request(event)), default=0)
    while start and (_is_request(events[start - 1]) or events[start - 1]["type"] == "attachment"):
        start -= 1
    answered = not events or (events[-1].get("type") == "message" and events[-1].get("role") == "assistant")
    return len(events) if answered and (not running or holds_work(events[start:])) else start


def holds_work(events: Sequence[Event], saved: Sequence[Event] = ()) -> bool:
    """A tool call other than Point's own, or more than a few lines of talk.

    `saved` is the end of the Session's last save. The call that made it is there, and its result here.
    """
    calls = [event for event in events if event["type"] in ("tool_call", "shell_command")]
    if not all(_runs_only(call, _OWN_STEP) for call in calls):
        return True
    call_ids = [call.get("call_id") for call in calls]
    reports = [e for e in events if e["type"] == "tool_result" and e.get("call_id") not in call_ids]
    answered = [report["call_id"] for report in reports if "call_id" in report]
    saving = [e for e in saved if e["type"] == "tool_call" and e.get("call_id") in answered]
    if not all(_runs_only(call, _SAVING_STEP) for call in saving):
        return True
    talk = "\n".join(
        text_of(event) if "content" in event else json.dumps(event)
        for event in events
        if event["type"] not in ("tool_call", "tool_result", "shell_command", "shell_output")
    )
    return (
        sum(len(text_of(report)) for report in reports) > _REPORT_CHARACTERS
        or len(talk) > _TALK_CHARACTERS
        or sum(bool(line.strip()) for line in talk.split("\n")) > _TALK_LINES
    )


def _is_request(event: Event) -> bool:
    return event.get("role") == "user" or event["type"] in ("command", "task", "shell_command")


def _runs_only(call: Event, allowed: str) -> bool:
    """Each step of its command starts as the pattern `allowed` does, or it loads the Skill."""
    arguments = {"command": call.get("content")} if call["type"] == "shell_command" else call.get("arguments")
    if not isinstance(arguments, dict):
        return False
    if "skill" in str(call.get("name")).lower():
        return "point" in arguments.values()
    commands = [arguments.get("command") or arguments.get("cmd")]
    if isinstance(script := arguments.get("input"), str):  # Codex reaches its shell from JavaScript
        found = re.findall(rf"""cmd["']?:\s*({_QUOTED}|`[^`]*`?)""", script, re.S)
        commands = [re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], text[1:-1]) for text in found]
        if len(commands) != script.count("tools."):
            return False
    if not commands or not all(isinstance(command, str) for command in commands):
        return False
    return all(re.match(allowed, step) for command in commands for step in _steps(str(command)))


def _steps(command: str) -> list[str]:
    # Separators inside quotes, and the & of a redirection, separate nothing.
    plain = re.sub(rf"{_QUOTED}|>&\d", lambda found: re.sub(r"[;&|\n]", " ", found[0]), command, flags=re.S)
    return re.split(r"[;&|\n]", plain)
