"""Read GitHub Copilot CLI: a JSONL file of typed events for each Session, which its sub-agents share."""

import json
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, between, counts
from pointgit.adapters.interface import Call, Entry, Env, Process, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import (
    HOOK_SECONDS,
    Commands,
    Moment,
    Runtime,
    is_recent,
    related,
    within_reach,
)

_HIDDEN = (
    r"(hook|model|session|skill|subagent|permission|mcp|external_tool|tool_search)\..*|system\.message"
    r"|assistant\.(turn_|reasoning|fusion_).*|tool\.execution_start|human_response\.recorded"
)
_HOOK_CONTEXT = r'\n\nTool "[^"\n]*" \w+\. Additional guidance from \w+ hooks:\n'


class _Reader(Reader):
    injected = ("system_reminder", "reminder", "current_datetime")

    def entries(self, record: Record) -> Found:
        kind, data = record["type"], record.get("data") or {}
        if record.get("agentId", "") != self.transcript.session.partition(".")[2]:
            return
        stamp = Stamp(record["id"], record["timestamp"])
        if kind == "user.message":
            yield from self._prompt(stamp, data, "agentId" in record)
        elif kind == "assistant.message":
            yield from self.replied(stamp, data.get("content") or "")
            for index, call in enumerate(data.get("toolRequests") or ()):
                yield self.called(
                    stamp.part(index), call["toolCallId"], call["name"], call.get("arguments", {})
                )
            if "apiCallId" not in data:  # Earlier versions record no usage.
                yield Spent(stamp.key, data.get("model"), output=data.get("outputTokens") or 0)
        elif kind == "tool.user_requested":
            yield stamp.text("shell_command", data["arguments"]["command"])
        elif kind == "tool.execution_complete":
            yield self._result(stamp, data)
        elif kind == "session.usage_record":
            given, cached, output = counts(data["usage"], "inputTokens", "cacheReadTokens", "outputTokens")
            yield Spent(stamp.key, data["usage"].get("model"), given - cached, cached, output)
        elif kind == "session.compaction_complete" and data.get("success"):
            yield stamp.entry("compaction")
        elif kind == "session.error":
            yield stamp.text("notice", data["message"], failed=True)
        elif kind == "system.notification":
            text = between(data["content"], "<system_notification>", "</system_notification>")
            yield stamp.text("report", text.strip() or data["content"])
        elif kind == "abort":
            yield stamp.entry("interruption")
        elif not re.fullmatch(_HIDDEN, kind):
            self.skip(kind)

    def _prompt(self, stamp: Stamp, data: Record, delegated: bool) -> Found:
        source = data.get("source") or "user"
        if source.startswith("agent-"):
            yield stamp.text("task" if delegated else "report", data["content"])
        elif source == "user" and not data.get("isAutopilotContinuation"):
            self.delegated = delegated
            yield from self.said(stamp, data["content"])
            for index, file in enumerate(data.get("attachments") or ()):
                if file.get("type") != "selection":
                    yield stamp.part(index).attachment(file.get("mimeType") or file.get("type"))

    def _result(self, stamp: Stamp, data: Record) -> Entry:
        text = (data.get("result") or {}).get("content") or (data.get("error") or {}).get("message") or ""
        text = re.split(_HOOK_CONTEXT, text)[0]
        code = (data.get("shellExecution") or {}).get("exitCode")
        failed = not data.get("success", True) or bool(
            code or re.search(r"exit code -?[1-9]\d*>$", text[-40:])
        )
        text = re.sub(r"\n?<(shellId: \S+ completed|exited) with exit code 0>\Z", "", text)
        if data.get("isUserRequested"):
            return stamp.text("shell_output", text, failed=failed)
        return self.returned(stamp, data["toolCallId"], text, failed)


class CopilotCli(Runtime):
    agent = "copilot-cli"
    title = "GitHub Copilot CLI"
    programs = ("copilot",)
    folder = ".copilot"
    windows_shell, windows_key = "powershell", "powershell"
    home_variable = "COPILOT_HOME"
    session_variable = "COPILOT_AGENT_SESSION_ID"
    transcripts = ("session-state/*/events.jsonl", "session-state/*.jsonl")
    reader = _Reader
    shell_tools = ("bash", "powershell")
    edit_tools = {
        "edit": {"path": "path", "old": "old_str", "new": "new_str"},
        "create": {"path": "path", "whole": "file_text"},
        "apply_patch": {"patch": "input"},
    }
    declined = r"The user rejected this tool call\. User feedback: (.*)"
    trust = "a question whether you trust this folder; until then it skips the hooks"

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        if record.keys() >= {"data", "id", "timestamp", "parentId"} and "." in str(record.get("type")):
            named = record["data"].get("sessionId") if record["type"] == "session.start" else None
            return Transcript(self.agent, str(named or _session_at(path)), path)
        return None

    def started(self, path: Path) -> Started | None:
        header = next((each for each in records.first(path) if each.get("type") == "session.start"), None)
        if not header:
            return None
        transcript = Transcript(self.agent, _session_at(path), path)
        return Started(header["timestamp"], transcript, header["data"].get("context", {}).get("cwd", ""))

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        for found in super().sessions(env, directories):
            yield found
            if any(related(directory, found.directory or "") for directory in directories):
                yield from (found._replace(transcript=each) for each in self.subagents(found.transcript))

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        path = self.home(env) / "session-state" / Path(session).name / "events.jsonl"
        return Transcript(self.agent, session, path) if path.is_file() else None

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        if self.parent(transcript) or not transcript.path.is_file() or not transcript.path.stat().st_size:
            return []
        with (
            records.open_binary(transcript.path) as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            lines = re.findall(rb'\{"type":"subagent\.started".*', data)
        agents = {records.as_object(line.decode("utf-8", "replace")).get("agentId"): None for line in lines}
        return [transcript._replace(session=f"{transcript.session}.{agent}") for agent in agents if agent]

    def calls_in_reach(self, process: Process) -> list[Call]:
        # A sub-agent's shell has an id that names no file.
        recent = self.starts(filter(is_recent, self.files(process.env)))
        helpers = ((each, top.directory or "") for top in recent for each in self.subagents(top.transcript))
        return within_reach([call for each in helpers for call in self.unanswered(*each)], process)

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        events: dict[str, Moment] = {"sessionStart": "start", "agentStop": "turn", "sessionEnd": "end"}
        hooks = {
            event: [{"type": "command", "bash": commands[moment], "timeoutSec": HOOK_SECONDS}]
            for event, moment in events.items()
        }
        return {".github/hooks/point.json": {"version": 1, "hooks": hooks}}

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        if not (session := Path(payload.get("sessionId") or "").name):
            return None
        path = payload.get("transcriptPath") or self.home(env) / "session-state" / session / "events.jsonl"
        return Transcript(self.agent, _session_at(Path(path)), Path(path))

    def answered(self, transcript: Transcript, payload: Record) -> bool:
        # Events are written late but in order, and the start of this very hook is one of them.
        starts = (
            each["data"] for each in records.latest(transcript.path) if each.get("type") == "hook.start"
        )
        times = (start["input"].get("timestamp") for start in starts if start.get("input"))
        return "stopReason" not in payload or payload.get("timestamp") in times

    def brief(self, text: str) -> str:
        return json.dumps({"additionalContext": text})


RUNTIME = CopilotCli()


def _session_at(path: Path) -> str:
    """Name a Session after its file. A dot would mark a sub-agent, whose events alone would be read."""
    return (path.parent.name if path.name == "events.jsonl" else path.stem).replace(".", "-")
