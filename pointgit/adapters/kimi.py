"""Read Kimi Code: a JSONL log of changes to the context, for each Session's main agent and each sub-agent."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, counts, digest, iso, sidecar
from pointgit.adapters.interface import Env, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import HOOK_SECONDS, Commands, Moment, Runtime
from pointgit.model.events import Event

# Bookkeeping, and other copies of what `context.append_*` holds.
_HIDDEN = (
    r"metadata|forked|context\.(clear|undo|update_token_count)|(agent|config|cron|file_history|full_compaction"
    r"|goal|interaction|llm|mcp|permission|plan|plan_mode|plugin|profile|prompt|runtime|skill|subagent"
    r"|swarm_mode|task|token_counting|tools|turn)\..*"
)
_INJECTED = ("injection", "hook_result", "compaction_summary", "retry", "skill_activation")


class _Reader(Reader):
    def entries(self, record: Record) -> Found:
        kind = record["type"]
        if kind == "llm.request":  # The usage names only an alias.
            self.bookmark.cursor["model"] = record.get("model")
        if kind != "turn.cancel" and re.fullmatch(_HIDDEN, kind):
            return
        body = record.get("event") or record.get("message") or {}
        name = body.get("uuid") or body.get("id") or body.get("toolCallId") or body.get("content")
        stamp = Stamp(digest(record["time"], kind, body.get("type"), name), iso(record["time"]))
        if kind == "context.append_message":
            yield from self._message(stamp, body, body.get("origin") or {"kind": "user"})
        elif kind == "context.append_loop_event":
            yield from self._step(stamp, body)
        elif kind == "usage.record":
            names = ("inputOther", "inputCacheCreation", "inputCacheRead", "output")
            plain, written, cached, output = counts(record["usage"], *names)
            yield Spent(stamp.key, self.bookmark.cursor.get("model"), plain + written, cached, output)
        elif kind in ("context.apply_compaction", "turn.cancel"):
            yield stamp.entry("interruption" if kind == "turn.cancel" else "compaction")
        else:
            self.skip(kind)

    def _message(self, stamp: Stamp, message: Record, origin: Record) -> Found:
        kind = origin["kind"]
        if kind == "user":
            yield from self.anthropic(stamp, message["role"], message["content"])
        elif kind == "skill_activation" and origin.get("trigger") == "user-slash":
            yield stamp.text(
                "command", f"/skill:{origin['skillName']} {origin.get('skillArgs') or ''}".strip()
            )
        elif kind == "shell_command":
            import html  # Slow to load, and listing Sessions loads this module.

            text = html.unescape(re.sub(r"</?bash-\w+>", "\n", self.text(message["content"])).strip())
            name = "shell_command" if origin["phase"] == "input" else "shell_output"
            yield stamp.text(name, text, failed=bool(origin.get("isError")))
        elif origin.get("name") == "subagent":
            yield stamp.text("task", self.text(message["content"]))
        elif kind not in (*_INJECTED, "system_trigger"):  # A background task or a timer.
            yield stamp.text("report", self.text(message["content"]))

    def _step(self, stamp: Stamp, event: Record) -> Found:
        kind = event["type"]
        if kind == "content.part":
            yield from self.anthropic(stamp, "assistant", [event["part"]])
        elif kind == "tool.call":
            yield self.called(stamp, event["toolCallId"], event["name"], event.get("args", {}))
        elif kind == "tool.result":
            result = event["result"]
            yield self.returned(
                stamp, event["toolCallId"], self.text(result["output"]), bool(result.get("isError"))
            )
        elif kind not in ("step.begin", "step.end"):
            self.skip(f"step/{kind}")

    def output(self, tool: str, text: str) -> tuple[str, bool]:
        if text.startswith("Tool output exceeded") and (
            task := re.search(r'task_id="([\w-]+)"', text[-200:])
        ):
            text = sidecar(self.transcript.path.parent / "tasks" / task[1], "output.log") or text
        return text, False


class KimiCode(Runtime):
    agent = "kimi-code"
    title = "Kimi Code"
    programs = ("kimi", "kimi-code")
    folder = ".kimi-code"
    home_variable = "KIMI_CODE_HOME"
    transcripts = ("sessions/*/*/agents/*/wire.jsonl",)
    reader = _Reader
    shell_tools = ("Bash",)
    edit_tools = {
        "Edit": {"path": "path", "old": "old_string", "new": "new_string"},
        "Write": {"path": "path", "whole": "content"},
    }
    brief_moment = "prompt"  # The model sees nothing that a start hook prints.
    declined = r"[^\n]*user rejected the approval request\.(?: Reason: (.*))?"

    def roles(self, call: Event) -> Mapping[str, str] | None:
        if call["name"] == "Write" and call["arguments"].get("mode") == "append":
            return {"path": "path", "new": "content"}
        return super().roles(call)

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        kind = str(record.get("type"))
        is_header = kind == "metadata" and record.keys() >= {"protocol_version", "created_at"}
        if not (is_header or (kind.startswith("context.append_") and "time" in record)):
            return None
        if path.parent.parent.name == "agents":
            return _transcript(path)
        return Transcript(self.agent, f"session_{digest(next(records.first(path), record))}", path)

    def started(self, path: Path) -> Started | None:
        about = next(records.first(path.parents[2] / "state.json"), {})
        created = about["createdAt"]
        directory = about.get("cwd") or about.get("workDir", "")
        return Started(created if isinstance(created, str) else iso(created), _transcript(path), directory)

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        folder = transcript.path.parent
        paths = sorted(folder.parent.glob("*/wire.jsonl")) if folder.name == "main" else []
        return [_transcript(path) for path in paths if path != transcript.path]

    def hook_files(self, commands: Commands) -> dict[str, str]:
        # Kimi Code has no hooks for one project. In one where capture is off, the commands do nothing.
        events: dict[str, Moment] = {
            "SessionStart": "start",
            "UserPromptSubmit": "prompt",
            "Stop": "turn",
            "SessionEnd": "end",
        }
        block = '[[hooks]]\nevent = "{}"\ncommand = {}\ntimeout = {}\n'
        blocks = (block.format(event, json.dumps(commands[at]), HOOK_SECONDS) for event, at in events.items())
        return {"~/.kimi-code/config.toml": "\n".join(blocks)}

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        session = Path(payload.get("session_id") or "").name
        folders = (project / session for project in self.home(env).glob("sessions/*") if session)
        return next(
            (_transcript(folder / "agents/main/wire.jsonl") for folder in folders if folder.is_dir()), None
        )

    def answered(self, transcript: Transcript, payload: Record) -> bool:
        steps = (
            record["event"].get("type") for record in records.latest(transcript.path) if "event" in record
        )
        return next(steps, "step.end") == "step.end"

    def brief(self, text: str) -> str:
        return text


RUNTIME = KimiCode()


def _transcript(path: Path) -> Transcript:
    session, agent = path.parents[2].name, path.parent.name
    return Transcript(KimiCode.agent, session if agent == "main" else f"{session}.{agent}", path)
