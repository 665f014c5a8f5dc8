"""Read Cline's command line: one JSON document of Anthropic messages for each Session and sub-agent."""

import json
import re
from pathlib import Path
from typing import Any

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, as_blocks, counts, digest, iso
from pointgit.adapters.interface import Env, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import Commands, Moment, Runtime

_ENDING = ".messages.json"


class _Reader(Reader):
    injected = ("hook_context", "environment_details", "mode_notice", "file_content")
    skill_tools = ("skills",)

    def __iter__(self) -> Found:
        document = next(records.first(self.transcript.path), {})
        self.delegated = document.get("agent", "lead") != "lead"
        messages, cursor = document.get("messages", []), dict(self.bookmark.cursor)
        self.bookmark.cursor = json.loads(json.dumps(cursor))
        # The document is written whole each time, and may lose messages in a compaction.
        start = cursor.get("read", 0)
        if start and (start > len(messages) or digest(messages[start - 1]) != cursor["last"]):
            start, self.bookmark.restarted = 0, True
        yield from self.each(messages[start:], self.entries)
        if messages:
            self.bookmark.cursor.update(read=len(messages), last=digest(messages[-1]))

    def latest(self) -> Found:
        return iter(self)

    def entries(self, message: Record) -> Found:
        about = message.get("metadata") or {}
        stamp = Stamp(
            digest(message.get("id") or message, message.get("ts")),
            iso(message["ts"]) if "ts" in message else "",
        )
        if about.get("kind") in ("compaction", "compaction_summary"):
            yield stamp.entry("compaction")
        elif about.get("displayRole") != "system":
            yield from self.anthropic(
                stamp, message["role"], list(map(_unwrapped, as_blocks(message["content"])))
            )
        if usage := message.get("metrics"):
            given, cached, output = counts(usage, "inputTokens", "cacheReadTokens", "outputTokens")
            yield Spent(stamp.key, message.get("modelInfo", {}).get("id"), given - cached, cached, output)

    def said(self, stamp: Stamp, text: str) -> Found:
        if command := re.search(r'<user_command slash="([^"]*)">(.*)</user_command>', text, re.S):
            yield stamp.text("command", f"/{command[1]} {command[2]}".strip())
        else:
            typed = re.search(r"<user_input[^>]*>(.*)</user_input>", text, re.S)
            yield from super().said(stamp, typed[1] if typed else text)


class Cline(Runtime):
    agent = "cline"
    title = "Cline"
    programs = ("cline",)
    folder = ".cline"
    home_variable = "CLINE_DIR"
    reader = _Reader
    shell_tools = ("run_commands",)
    edit_tools = {
        "editor": {"path": "path", "old": "old_text", "new": "new_text"},
        "apply_patch": {"patch": "input"},
    }

    def files(self, env: Env) -> list[Path]:
        return list(self._sessions(env).glob(f"*/*{_ENDING}"))

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        if "type" in record:
            return None
        if record.keys() >= {"session_id", "messages_path"}:  # The description beside the messages.
            return _transcript(path.with_name(f"{path.stem}{_ENDING}"))
        if record.keys() >= {"sessionId", "updated_at", "messages"}:
            return Transcript(self.agent, str(record["sessionId"]).replace("__", "."), path)
        return None

    def started(self, path: Path) -> Started | None:
        about = next(records.first(path.with_name(f"{path.parent.name}.json")), {})
        return Started(about["started_at"], _transcript(path), about["cwd"])

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        paths = [] if self.parent(transcript) else sorted(transcript.path.parent.glob(f"*{_ENDING}"))
        return [_transcript(path) for path in paths if path != transcript.path]

    def hook_files(self, commands: Commands) -> dict[str, str]:
        events: dict[str, Moment] = {
            "TaskStart": "start",
            "TaskComplete": "turn",
            "TaskCancel": "turn",
            "SessionShutdown": "end",
        }
        return {
            f".cline/hooks/{event}": f"#!/bin/sh\n{commands[moment]}\n" for event, moment in events.items()
        }

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        session = Path(payload.get("sessionContext", {}).get("rootSessionId") or "").name
        return _transcript(self._sessions(env) / session / f"{session}{_ENDING}") if session else None

    def answered(self, transcript: Transcript, payload: Record) -> bool:
        answer = payload.get("turn", {}).get("outputText", "").strip()
        if not answer or payload.get("parent_agent_id"):
            return True
        last = next(records.first(transcript.path), {}).get("messages", [])[-1:]
        texts = [block.get("text", "").strip() for message in last for block in as_blocks(message["content"])]
        return any(text and answer.endswith(text) for text in texts)

    def brief(self, text: str) -> str:
        return json.dumps({"contextModification": text})

    def _sessions(self, env: Env) -> Path:
        data = Path(env.get("CLINE_DATA_DIR") or self.home(env) / "data")
        return Path(env.get("CLINE_SESSION_DATA_DIR") or data / "sessions")


RUNTIME = Cline()


def _transcript(path: Path) -> Transcript:
    session, name = path.parent.name, path.name.removesuffix(_ENDING)
    return Transcript(Cline.agent, session if name == session else f"{session}.{name}", path)


def _unwrapped(block: Record) -> Record:
    """Turn a result, which lists an outcome for each command or file, into Anthropic's plain one."""
    if block["type"] != "tool_result":
        return block
    content: Any = block["content"]
    items = [records.as_object(content) or content] if isinstance(content, str) else content
    outcomes = [item for item in items if isinstance(item, dict) and item.keys() >= {"query", "success"}]
    if not outcomes:
        return block
    parts = [part for item in outcomes for part in as_blocks(item.get("result") or item.get("error") or "")]
    return {**block, "content": parts, "is_error": not all(item["success"] for item in outcomes)}
