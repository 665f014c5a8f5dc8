"""Read Droid: a JSONL file of Anthropic messages for each Session, with its tokens in a file beside it."""

from pathlib import Path

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, counts, digest
from pointgit.adapters.interface import Env, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import Commands, Runtime, hook_settings, is_recent, user_home

_HIDDEN = ("session_start", "session_end", "todo_state", "agent_turn_outcome")


class _Reader(Reader):
    injected = ("system-reminder", "system-notification")
    skill_tools = ("Skill",)
    _model: str | None = None

    def __iter__(self) -> Found:
        self.delegated = "callingSessionId" in _header(self.transcript.path)
        yield from super().__iter__()
        settings = self.transcript.path.with_suffix(".settings.json")
        if self._model and settings.is_file():
            # Droid keeps only the Session's totals.
            usage = records.as_object(settings.read_text("utf-8", "replace")).get("tokenUsage")
            names = ("inputTokens", "cacheCreationTokens", "cacheReadTokens", "outputTokens")
            plain, written, cached, output = counts(usage, *names)
            yield Spent("total", self._model, plain + written, cached, output)
        elif self._model:
            yield Spent("total", self._model)

    def entries(self, record: Record) -> Found:
        kind = record["type"]
        if kind in _HIDDEN:
            return
        stamp = Stamp(record.get("id") or digest(record), record.get("timestamp", ""))
        if kind == "compaction_state":
            yield stamp.entry("compaction")
        elif kind != "message":
            self.skip(kind)
        elif (message := record["message"]).get("visibility") == "user_only":  # Droid's own words.
            if text := self.text(message["content"]):
                yield stamp.text("notice", text)
        elif message.get("visibility") != "llm_only":
            self._model = message.get("modelId", self._model)
            yield from self.anthropic(stamp, message["role"], message["content"])

    def said(self, stamp: Stamp, text: str) -> Found:
        if text in ("Request cancelled by user", "Request interrupted by user"):
            yield stamp.entry("interruption")
        else:
            yield from super().said(stamp, text)

    def output(self, tool: str, text: str) -> tuple[str, bool]:
        return text.removesuffix("\n\n[Process exited with code 0]"), False


class Droid(Runtime):
    agent = "droid"
    title = "Droid"
    programs = ("droid",)
    folder = ".factory"
    transcripts = ("sessions/*/*.jsonl", "sessions/*.jsonl")
    reader = _Reader
    shell_tools = ("Execute",)
    edit_tools = {
        "Edit": {"path": "file_path", "old": "old_str", "new": "new_str"},
        "MultiEdit": {"path": "file_path", "parts": "changes", "old": "old_str", "new": "new_str"},
        "Create": {"path": "file_path", "whole": "content"},
        "ApplyPatch": {"patch": "input"},
    }
    project_variable = "FACTORY_PROJECT_DIR"

    def home(self, env: Env) -> Path:
        return Path(env.get("FACTORY_HOME_OVERRIDE") or user_home(env), self.folder)

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        if record.get("type") == "session_start" and record.keys() >= {"id", "title", "owner"}:
            return Transcript(self.agent, str(record["id"]), path)
        # A file that has lost its first line.
        message = record.get("message")
        has_blocks = isinstance(message, dict) and isinstance(message.get("content"), list)
        is_row = has_blocks and record.keys() == {"type", "id", "parentId", "timestamp", "message"}
        return Transcript(self.agent, path.stem, path) if is_row else None

    def started(self, path: Path) -> Started | None:
        if not (header := _header(path)):
            return None
        time = next((row["timestamp"] for row in records.first(path) if "timestamp" in row), "")
        return Started(time, Transcript(self.agent, header["id"], path), header.get("cwd", ""))

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        paths = filter(is_recent, sorted(transcript.path.parent.glob("*.jsonl")))
        headers = {path: _header(path) for path in paths}
        found = [transcript]
        for caller in found:  # The list grows as children are found.
            for path, header in headers.items():
                child = Transcript(self.agent, header.get("id", ""), path)
                if header.get("callingSessionId") == caller.session and child not in found:
                    found.append(child)
        return found[1:]

    def parent(self, transcript: Transcript) -> str | None:
        return _header(transcript.path).get("callingSessionId")

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        return {".factory/settings.json": hook_settings(commands)}


RUNTIME = Droid()


def _header(path: Path) -> Record:
    record = next(records.first(path), {})
    return record if record.get("type") == "session_start" and "id" in record else {}
