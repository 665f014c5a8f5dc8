"""Read Qwen Code: rows like Claude Code's around Gemini's parts, in a file for each Session and sub-agent."""

import re
from itertools import takewhile
from pathlib import Path

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, counts, digest, sidecar
from pointgit.adapters.interface import Call, Env, Process, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import Commands, Runtime, hook_settings, unsure

_HIDDEN_SYSTEM = (
    r"ui_telemetry|\w+_snapshot|at_command|custom_title|rewind|branch_checkpoint|parent_session|turn_result"
    r"|user_text_elements|omni_recall|background_task_completed|(session|goal|agent)_\w+"
)
_FILES = "\n--- Content from referenced files ---"
_SHELL_RESULT = r"(?s)Command: .*?\nDirectory: [^\n]*\nOutput: (.*)\nError: (.*?)\nExit Code: (\S+)\nSignal: "


class _Reader(Reader):
    opening = '{"uuid"'
    injected = ("system-reminder", "qwen:session-start-context", "qwen:user-prompt-submit-context")
    skill_tools = ("skill",)

    def entries(self, row: Record) -> Found:
        kind, subtype, extra = row["type"], row.get("subtype"), row.get("systemPayload") or {}
        stamp, self.delegated = Stamp(row["uuid"], row["timestamp"]), bool(row.get("isSidechain"))
        self._shown = (row.get("toolCallResult") or {}).get("resultDisplay")
        if kind == "user" and subtype in ("notification", "cron"):
            yield stamp.text("report", extra.get("displayText") or row["message"]["parts"][0]["text"])
        elif kind == "user" and extra.get("displayText"):  # What was typed, before anything was added.
            yield from self.said(stamp, extra["displayText"])
        elif kind in ("user", "assistant", "tool_result"):
            if subtype != "goal_runtime":
                parts = takewhile(lambda part: part.get("text") != _FILES, row["message"]["parts"])
                yield from self.gemini(stamp, row["message"]["role"], list(parts))
            if kind == "assistant":
                names = ("promptTokenCount", "cachedContentTokenCount", "totalTokenCount")
                given, cached, total = counts(row.get("usageMetadata"), *names)
                yield Spent(stamp.key, row.get("model"), given - cached, cached, total - given)
        elif kind != "system":
            self.skip(kind)
        elif subtype == "chat_compression":
            yield stamp.entry("compaction")
        elif subtype == "slash_command":
            if extra.get("phase") == "invocation":
                yield stamp.text("command", extra["rawCommand"])
        elif not re.fullmatch(_HIDDEN_SYSTEM, str(subtype)):
            self.skip(f"system/{subtype}")

    def output(self, tool: str, text: str) -> tuple[str, bool]:
        # A hook's context follows the output with no mark, so the output's own shape must say where it ends.
        shown = self._shown if isinstance(self._shown, dict) else {}
        text = self._without_hook(text, shown)
        if "fileDiff" in shown:
            return text.partition("\n")[0].partition(" Showing lines ")[0], False
        if tool != "run_shell_command":
            return shown["result"] if isinstance(shown.get("result"), str) else text, False
        home = next((up.parent for up in self.transcript.path.parents if up.name == "projects"), None)
        for named in shown.get("outputFiles") or ():
            if home and (whole := sidecar(home / "tmp" / Path(named).parent.name, named)):
                text = whole
        if not (fields := re.match(_SHELL_RESULT, text)):
            return shown.get("output", text), bool(shown.get("exitCode"))
        error = [f"Error: {fields[2]}"] * (fields[2] != "(none)")
        code = [f"Exit Code: {fields[3]}"] * (fields[3] not in ("0", "(none)"))
        return "\n".join([fields[1], *error, *code]), bool(code)

    def _without_hook(self, text: str, shown: Record) -> str:
        """Note what a hook added to a result whose end is known, and remove the same from any other."""
        cursor = self.bookmark.cursor
        if shown.get("type") == "shell_result":
            added = text.rpartition("\nProcess Group PGID: ")[2].partition("\n")[2]
            if "\nProcess Group PGID: " in text and added.startswith("\n"):
                cursor["added"] = [len(added) + 1, digest(f"\n{added}")]
        length, known = cursor.get("added", (0, ""))
        return text[:-length] if length and digest(text[-length:]) == known else text


class QwenCode(Runtime):
    agent = "qwen-code"
    title = "Qwen Code"
    programs = ("qwen",)
    folder = ".qwen"
    home_variable = "QWEN_HOME"
    session_variable = "QWEN_CODE_SESSION_ID"
    transcripts = ("projects/*/chats/*.jsonl", "projects/*/subagents/*/agent-*.jsonl")
    reader = _Reader
    shell_tools = ("run_shell_command",)
    edit_tools = {
        "edit": {"path": "file_path", "old": "old_string", "new": "new_string"},
        "write_file": {"path": "file_path", "whole": "content"},
        "notebook_edit": {"path": "notebook_path", "new": "new_source"},
    }
    project_variable = "QWEN_PROJECT_DIR"

    def home(self, env: Env) -> Path:
        return Path(env.get("QWEN_RUNTIME_DIR") or super().home(env))

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        message = record.get("message")
        own = "systemPayload" in record or (isinstance(message, dict) and "parts" in message)
        if not (own and record.keys() >= {"uuid", "parentUuid", "sessionId"}):
            return None
        helper = f".{record.get('agentId')}" if record.get("isSidechain") else ""
        return Transcript(self.agent, f"{record['sessionId']}{helper}", path)

    def started(self, path: Path) -> Started | None:
        found = ((row, self.recognise(path, row)) for row in records.first(path))
        return next((Started(row["timestamp"], own, row.get("cwd", "")) for row, own in found if own), None)

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        folder = transcript.path.parent.parent / "subagents" / transcript.session
        return [each.transcript for each in self.starts(sorted(folder.glob("agent-*.jsonl")))]

    def running(self, process: Process, settle: bool) -> Call:
        if not (helper := process.env.get("QWEN_CODE_AGENT_ID")):
            return super().running(process, settle)
        session = process.env.get(self.session_variable, "")
        main = self.locate(session, process.env, process.cwd)
        for each in self.subagents(main) if main else ():
            if each.session == f"{session}.{helper}":
                return next(iter(self.unanswered(each, "")), Call(each))
        raise unsure(f"Qwen Code has written no transcript for the sub-agent {helper}")

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        # The default of a minute is wanted, and the unit of `timeout` has changed between versions.
        return {".qwen/settings.json": hook_settings(commands, timeout=None)}


RUNTIME = QwenCode()
