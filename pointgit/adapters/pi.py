"""Read Pi: a JSONL file for each Session, whose entries form a tree. Every branch is read, in file order."""

import json
import re
from pathlib import Path

from pointgit.adapters import records
from pointgit.adapters.dialects import SKILL, Found, Reader, Stamp, as_blocks, counts, digest
from pointgit.adapters.interface import Entry, Env, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import HOOK_SECONDS, Commands, Runtime, user_home

_HIDDEN = """session model_change thinking_level_change context_edit branch_summary custom custom_message
    label session_info system hookMessage""".split()  # noqa: SIM905

_EXTENSION = """\
import { spawnSync } from "node:child_process"

const commands = %s

export default function (pi) {
  let brief = ""
  const run = (moment, { cwd, sessionManager }) => {
    const transcript_path = sessionManager.getSessionFile()
    if (!transcript_path) return ""
    const payload = { session_id: sessionManager.getSessionId(), transcript_path, cwd }
    const options = { cwd, input: JSON.stringify(payload), encoding: "utf8", timeout: %d }
    return spawnSync(commands[moment], { ...options, shell: true }).stdout
  }
  pi.on("session_start", async (_, context) => void (brief = run("start", context)))
  pi.on("before_agent_start", async ({ systemPrompt }) => {
    if (brief) return { systemPrompt: `${systemPrompt}\\n\\n${brief}` }
  })
  pi.on("agent_end", async (_, context) => void run("turn", context))
  pi.on("session_shutdown", async (_, context) => void run("end", context))
}
"""


class _Reader(Reader):
    def entries(self, record: Record) -> Found:
        body = record["message"] if record["type"] == "message" else record
        kind = body.get("role") or record["type"]
        if kind in _HIDDEN:
            return
        # An id has only eight digits. A fork keeps it and the time.
        stamp = Stamp(digest(record.get("id") or body, record["timestamp"]), record["timestamp"])
        if kind in ("user", "assistant"):
            yield from self.anthropic(
                stamp, kind, [_as_anthropic(block) for block in as_blocks(body["content"])]
            )
            if body.get("stopReason") == "aborted":
                yield stamp.part("end").entry("interruption")
            elif body.get("errorMessage"):
                yield stamp.part("end").text("notice", body["errorMessage"], failed=True)
        elif kind == "toolResult":
            call, failed = body["toolCallId"], bool(body.get("isError"))
            is_skill = self.bookmark.cursor.get("calls", {}).pop(call, None) == SKILL and not failed
            yield stamp.result(
                call, body["toolName"], SKILL if is_skill else self.text(body["content"]), failed=failed
            )
        elif kind == "bashExecution":
            yield stamp.text("shell_command", body["command"])
            yield stamp.part("output").text("shell_output", body["output"], failed=bool(body.get("exitCode")))
        elif kind == "compaction":
            yield stamp.entry("compaction")
        elif kind != "usage":
            self.skip(kind)
        if usage := body.get("usage"):
            plain, written, cached, output = counts(usage, "input", "cacheWrite", "cacheRead", "output")
            yield Spent(stamp.key, body.get("model"), plain + written, cached, output)

    def said(self, stamp: Stamp, text: str) -> Found:
        # `/skill:name words` is recorded as the skill's whole text and then the words.
        if skill := re.match(r'<skill name="([^"]*)"[^>]*>\n.*\n</skill>\s*', text, re.S):
            yield stamp.text("command", f"/skill:{skill[1]} {text[skill.end() :]}".strip())
        else:
            yield from super().said(stamp, text)

    def called(self, stamp: Stamp, call_id: str, name: str, arguments: object) -> Entry:
        entry = super().called(stamp, call_id, name, arguments)
        # Pi has no tool for loading a skill: the model reads the file.
        if name == "read" and re.search(r"/skills/.*/SKILL\.md$", str(entry.event["arguments"].get("path"))):
            self.bookmark.cursor["calls"][call_id] = SKILL
        return entry


class Pi(Runtime):
    agent = "pi"
    title = "Pi"
    programs = ("pi",)
    folder = ".pi"
    windows_shell = "cmd"
    session_variable = "PI_SESSION_ID"
    reader = _Reader
    shell_tools = ("bash", "powershell")
    edit_tools = {
        "edit": {"path": "path", "parts": "edits", "old": "oldText", "new": "newText"},
        "write": {"path": "path", "whole": "content"},
    }
    trust = "a question whether you trust this project; until then it skips the hooks and the Skill"

    def home(self, env: Env) -> Path:
        return Path(env.get("PI_CODING_AGENT_DIR") or user_home(env) / ".pi" / "agent")

    def files(self, env: Env) -> list[Path]:
        return list(
            Path(env.get("PI_CODING_AGENT_SESSION_DIR") or self.home(env) / "sessions").rglob("*.jsonl")
        )

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        if _is_header(record):
            return Transcript(self.agent, str(record["id"]), path)
        # A file that has lost its first line.
        message = record.get("message")
        has_time = isinstance(message, dict) and "timestamp" in message
        is_entry = has_time and record.get("type") == "message" and "parentId" in record
        return Transcript(self.agent, path.stem.partition("_")[2] or path.stem, path) if is_entry else None

    def started(self, path: Path) -> Started | None:
        if not _is_header(header := next(records.first(path), {})):
            return None
        return Started(header["timestamp"], Transcript(self.agent, header["id"], path), header["cwd"])

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        path = Path(env.get("PI_SESSION_FILE", ""))
        if path.stem.endswith(session) and path.is_file():
            return Transcript(self.agent, session, path)
        return super().locate(session, env, cwd)

    def parent(self, transcript: Transcript) -> None:
        return None  # Pi has no sub-agents, and an id that the user chose may hold a dot.

    def hook_files(self, commands: Commands) -> dict[str, str]:
        return {".pi/extensions/point.ts": _EXTENSION % (json.dumps(commands, indent=2), HOOK_SECONDS * 1000)}

    def brief(self, text: str) -> str:
        return text


RUNTIME = Pi()


def _is_header(record: Record) -> bool:
    return record.get("type") == "session" and record.keys() >= {"version", "id", "timestamp", "cwd"}


def _as_anthropic(block: Record) -> Record:
    return (
        {**block, "type": "tool_use", "input": block["arguments"]} if block["type"] == "toolCall" else block
    )
