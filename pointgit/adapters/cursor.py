"""Read Cursor: a JSONL file of Anthropic messages for each Session, with no results, ids or tokens."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pointgit.adapters.dialects import Found, Reader, Stamp, as_blocks, between, digest, iso
from pointgit.adapters.interface import Call, Env, Process, Record, Started, Transcript
from pointgit.adapters.runtime import HOOK_SECONDS, Commands, Moment, Runtime

_TIME = r"<timestamp>\w+, ([^<(]*) \(UTC(?:([+-])(\d+)(?::(\d+))?)?\)</timestamp>"


class _Reader(Reader):
    opening = '{"role"'

    def entries(self, record: Record) -> Found:
        cursor, self.delegated = self.bookmark.cursor, self.transcript.path.parent.name == "subagents"
        # Rows have no id and may repeat, so the key is a digest of the transcript up to here.
        key = cursor["key"] = digest(cursor.get("key", self.transcript.session), record)
        if record.get("type") == "turn_ended":
            if record.get("status") == "aborted":
                yield Stamp(key, cursor.get("time", "")).entry("interruption")
        elif record.get("role") not in ("user", "assistant"):
            self.skip(record.get("type") or record.get("role"))
        else:
            blocks = [
                {"id": f"{key}:{index}", **block}
                for index, block in enumerate(as_blocks(record["message"]["content"]))
            ]
            if record["role"] == "user":
                cursor["time"] = _time("".join(block.get("text", "") for block in blocks))
            yield from self.anthropic(Stamp(key, cursor.get("time", "")), record["role"], blocks)
            cursor.pop("calls", None)  # No result will come.

    def said(self, stamp: Stamp, text: str) -> Found:
        # Open files, selections and rules come in tags of their own, around the query.
        if "<user_query>" in text:
            yield from super().said(stamp, between(text, "<user_query>", "</user_query>").strip())
        elif not text.lstrip().startswith("<"):
            yield from super().said(stamp, text)

    def replied(self, stamp: Stamp, text: str) -> Found:
        return super().replied(stamp, text.removesuffix("[REDACTED]").rstrip())  # That stands for reasoning.


class Cursor(Runtime):
    agent = "cursor"
    title = "Cursor"
    programs = ("cursor-agent", "cursor")
    folder = ".cursor"
    session_variable = "CURSOR_CONVERSATION_ID"
    reader = _Reader
    edit_tools = {
        "StrReplace": {"path": "path", "old": "old_string", "new": "new_string"},
        "Write": {"path": "path", "whole": "contents"},
        "EditNotebook": {"path": "target_notebook", "old": "old_string", "new": "new_string"},
    }
    trust = "a question whether you trust this workspace"

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        is_row = record.keys() == {"role", "message"} and isinstance(record["message"], dict)
        return _transcript(path) if is_row and "content" in record["message"] else None

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        # Only a folder's name says which project it is for, and the name cannot be turned back into a path.
        for directory in directories:
            for path in self._folder(env, directory).rglob("*.jsonl"):
                yield Started(iso(path.stat().st_mtime * 1000), _transcript(path), str(directory))

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript:
        name = Path(session).name
        folders = [self._folder(env, directory) for directory in (cwd, *cwd.parents)]
        paths = [
            path for folder in folders for path in (folder / name / f"{name}.jsonl", folder / f"{name}.jsonl")
        ]
        return _transcript(next(filter(Path.is_file, paths), paths[0]))

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        folder = transcript.path.parent
        folder = folder if folder.name == transcript.session else folder / transcript.session
        return [_transcript(path) for path in sorted(folder.glob("subagents/*.jsonl"))]

    def running(self, process: Process, settle: bool) -> Call:
        return Call(self.locate(process.env[self.session_variable], process.env, process.cwd))

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        # With no terminal, only `sessionEnd` follows a turn.
        events: dict[str, Moment] = {"sessionStart": "start", "stop": "turn", "sessionEnd": "end"}
        hooks = {
            event: [{"command": commands[moment], "timeout": HOOK_SECONDS}]
            for event, moment in events.items()
        }
        return {".cursor/hooks.json": {"version": 1, "hooks": hooks}}

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        if not (session := payload.get("conversation_id")):
            return None
        if named := payload.get("transcript_path"):
            return _transcript(Path(named))
        return self.locate(session, env, Path(next(iter(payload.get("workspace_roots") or ()), "")))

    def brief(self, text: str) -> str:
        return json.dumps({"additional_context": text})

    def _folder(self, env: Env, directory: Path) -> Path:
        slug = re.sub(r"[^A-Za-z0-9]", "-", str(directory).lstrip("/"))
        folders = [self.home(env) / "projects" / name for name in (slug, re.sub("-+", "-", slug).strip("-"))]
        return next(filter(Path.is_dir, folders), folders[0]) / "agent-transcripts"


RUNTIME = Cursor()


def _transcript(path: Path) -> Transcript:
    parent = f"{path.parent.parent.name}." if path.parent.name == "subagents" else ""
    return Transcript(Cursor.agent, parent + path.stem, path)


def _time(prompt: str) -> str:
    """Return the minute that a prompt is marked with, which is the only time that its turn has."""
    if found := re.search(_TIME, prompt):
        zone = f"{found[2] or '+'}{int(found[3] or 0):02}{found[4] or '00'}"
        with suppress(ValueError):  # Another language.
            return iso(datetime.strptime(f"{found[1]} {zone}", "%b %d, %Y, %I:%M %p %z").timestamp() * 1000)
    return ""
