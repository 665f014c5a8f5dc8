"""Read Gemini CLI: JSONL in which a message is written again each time it changes, and later patched.

Patches only shorten or remove what was said, or move reasoning into it, so none is applied.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pointgit.adapters import records
from pointgit.adapters.dialects import (
    SKILL,
    Found,
    Reader,
    Stamp,
    as_parts,
    between,
    counts,
    digest,
    part_text,
    sidecar,
    without,
)
from pointgit.adapters.interface import Call, Entry, Env, Process, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import (
    HOOK_SECONDS,
    Commands,
    McpSettings,
    Moment,
    Runtime,
    choose_call,
    hook_settings,
    is_recent,
    resolve,
    user_home,
    within_reach,
)
from pointgit.model.errors import PointError

AGENT = "gemini-cli"

_SETTINGS = ".gemini/settings.json"
_INJECTED_TEXT = (
    "Here is the user's editor context as a JSON object.",
    "Here is a summary of changes in the user's editor context",
    "System: Potential loop detected.",
    "System: Please continue.",
    "This is the Gemini CLI. We are setting up the context",
    "<state_snapshot>",
)
_FILLER = ("Got it. Thanks for the context!", "Got it. Thanks for the additional context!")
_REFERENCED_FILES = "--- Content from referenced files ---"
_PROJECT_CONTEXT = "\n\n--- Newly Discovered Project Context ---\n"
_SHELL = "I ran the following shell command:\n```sh\n"
_SHELL_RESULT = "\n```\n\nThis produced the following result:\n```\n"
_INTERRUPTED = "[The previous response was interrupted before it completed.]"
# How the words begin that the person typed during a turn. Instructions to the model follow them.
_STEERING = ("User steering update:\n<user_input>\n", "User hints:\n<user_input>\n")
_FINISHED = ("success", "error", "cancelled")


class _Reader(Reader):
    """Hold messages that could be copies until the next record settles it.

    Compression appends a summary and copies of recent messages, with new ids and no mark. Only the patch
    that follows shows what they were.
    """

    opening = '{"id"'
    injected = ("session_context", "hook_context", "loaded_context")

    def __iter__(self) -> Found:
        before = dict(self.bookmark.cursor)
        self.held: list[Record] = []
        yield from super().__iter__()
        if self.bookmark.cursor.get("reloading") and self.held:
            # Caught in the middle of a rewrite: the next read will see how it ends.
            self.bookmark.cursor = before
        else:
            yield from self._release()

    def entries(self, record: Record) -> Found:
        cursor = self.bookmark.cursor
        if "$set" in record:
            cursor["reloading"] = "sessionId" in record["$set"]
            if cursor["reloading"]:
                yield from self._release()
        elif "$patch" in record:
            removed = set(record["$patch"].get("removeIds", ()))
            replies = [each for each in self.held if each["type"] == "gemini" and _said(each) != _INTERRUPTED]
            if removed and any(map(_said, replies)):
                self.held = [each for each in self.held if each["id"] in removed]
                yield from self._release()
                yield Stamp(replies[0]["id"], replies[0]["timestamp"]).entry("compaction")
        elif "$rewindTo" in record:
            yield from self._release()
        elif "projectHash" in record:
            cursor["subagent"] = record.get("kind") == "subagent"
            # Earlier versions wrote one document.
            yield from self.each(record.get("messages", ()), self.message)
        elif record.get("type") == "user" or (record.get("type") == "gemini" and _is_replayed(record)):
            self.held.append(record)
        else:
            yield from self._release()
            yield from self.message(record)

    def _release(self) -> Found:
        """Give the held messages, which have proved to be no copies."""
        held, self.held = self.held, []
        return self.each(held, self.message)

    def message(self, message: Record) -> Found:
        kind = message.get("type")
        if kind not in ("user", "gemini", "info", "warning", "error"):
            self.skip(kind or next(iter(message), None))
            return
        stamp = Stamp(message["id"], message["timestamp"])
        if kind == "user":
            yield from self._prompt(stamp, message)
        elif (text := _said(message)) == _INTERRUPTED:
            yield stamp.entry("interruption")
        elif kind == "gemini":
            yield from self.replied(stamp, "" if text.startswith(_FILLER) else text)
        elif text.strip():
            yield stamp.text("notice", text, failed=kind == "error")
        uses = list(enumerate(message.get("toolCalls") or ()))
        for index, use in uses:
            yield stamp.part(f"call{index}").call(use["id"], use["name"], use.get("args", {}))
        for index, use in uses:
            if use.get("status") in _FINISHED:
                yield self._result(Stamp(f"{stamp.key}:result{index}", use.get("timestamp", "")), use)
        if message.get("model") or message.get("tokens"):
            given, cached, *output = counts(message.get("tokens"), "input", "cached", "output", "thoughts")
            yield Spent(message["id"], message.get("model"), given - cached, cached, sum(output))

    def _prompt(self, stamp: Stamp, message: Record) -> Found:
        parts = as_parts(message.get("displayContent") or message["content"])
        if results := [part["functionResponse"] for part in parts if "functionResponse" in part]:
            # The results are read with their calls. A copy of this message has a new id, but theirs stay.
            parts = [part for part in parts if part.get("text", "").startswith(_STEERING)]
            stamp = stamp._replace(key=digest(results[0].get("id") or stamp.key, parts))
        texts = (without(_as_typed(part_text(part)), self.injected) for part in parts)
        text = "\n".join(text for text in texts if text and not text.startswith(_INJECTED_TEXT))
        if _REFERENCED_FILES in text:
            text = text.partition(_REFERENCED_FILES)[0].rstrip()
        if text.startswith(_SHELL):
            command, _, output = text.removeprefix(_SHELL).partition(_SHELL_RESULT)
            yield stamp.text("shell_command", command)
            yield stamp.part("output").text("shell_output", output.removesuffix("\n```"))
        else:
            self.delegated = bool(self.bookmark.cursor.get("subagent"))
            yield from self.said(stamp, text)

    def _result(self, stamp: Stamp, use: Record) -> Entry:
        parts = as_parts(use.get("result") or [])
        own = (part for part in parts if part.get("functionResponse", {}).get("id", use["id"]) == use["id"])
        text = "\n".join(filter(None, map(part_text, own)))
        if text.startswith("Output too large."):
            project = next((up.parent for up in self.transcript.path.parents if up.name == "chats"), None)
            named = text.partition("\n")[0].partition("For full output see: ")[2]
            # A sub-agent's output is filed under its parent.
            for session in (self.transcript.session, self.transcript.path.parent.name):
                if project and (whole := sidecar(project / "tool-outputs" / f"session-{session}", named)):
                    text = whole
        text = without(text, self.injected)
        if text.endswith("\n--- End Project Context ---"):
            text = text.rpartition(_PROJECT_CONTEXT)[0] or text
        if text.startswith("<untrusted_context>\n"):
            text = between(text, "<untrusted_context>\n", "\n</untrusted_context>") or text
        failed = use["status"] != "success" or (
            use["name"] == "exit_plan_mode" and text.startswith("Plan rejected")
        )
        if use["name"] == "run_shell_command":
            output, _, last = text.rpartition("\n")
            text = (output if last.startswith("Process Group PGID: ") else text).removeprefix("Output: ")
            failed = failed or bool(
                re.search(r"\nExit Code: -?[1-9]\d*(\n(Signal|Background).*)*$", text[-300:])
            )
        elif use["name"] == "activate_skill" and not failed:
            text = SKILL
        return stamp.result(use["id"], use["name"], text, failed=failed)


def _is_replayed(message: Record) -> bool:
    """Tell whether the runtime put a reply into the history, and not a model just now."""
    return isinstance(message["content"], list) and not message.keys() & {"model", "toolCalls"}


def _as_typed(text: str) -> str:
    return between(text, "<user_input>\n", "\n</user_input>") if text.startswith(_STEERING) else text


def _said(message: Record) -> str:
    return "".join(map(part_text, as_parts(message.get("content") or "")))


class GeminiCli(Runtime):
    agent = AGENT
    title = "Gemini CLI"
    programs = ("gemini",)
    folder = ".gemini"
    windows_shell = "powershell"
    reader = _Reader
    shell_tools = ("run_shell_command",)
    edit_tools = {
        "replace": {"path": "file_path", "old": "old_string", "new": "new_string"},
        "write_file": {"path": "file_path", "whole": "content"},
    }
    declined = r"Plan rejected\. User feedback: (.*?)(?:\n\nThe plan is stored at: .*)?$"
    # Headless, a start hook's text goes in front of the prompt. Gemini then ignores that prompt: a resume
    # drops it, and another start deletes the chat as empty if no answer has come yet.
    brief_moment = "prompt"
    trust = "a question whether you trust this folder, and a warning about new project hooks"

    def home(self, env: Env) -> Path:
        return Path(env.get("GEMINI_CLI_HOME") or user_home(env), self.folder)

    def explain(self, error: PointError, env: Env) -> PointError | None:
        hint = (
            "Gemini CLI turns off credential helpers and core.sshCommand in its shell: "
            "ask the user to run this command in a terminal of their own"
        )
        return PointError("auth", error.message, hint) if error.kind == "auth" else None

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        if record.keys() >= {"sessionId", "projectHash"} and "type" not in record:
            return Transcript(AGENT, str(record["sessionId"]), path)
        # A file that has lost its first line.
        if record.keys() == {"$set"} or (
            record.get("type") == "gemini" and record.keys() >= {"id", "thoughts"}
        ):
            return Transcript(AGENT, path.stem, path)
        return None

    def started(self, path: Path) -> Started:
        try:
            header = next(records.first(path), {})
        except PointError:
            header = {}  # Reading it will say what is wrong.
        transcript = self.recognise(path, header) or Transcript(AGENT, path.stem, path)
        return Started(str(header.get("startTime", "")), transcript, "")

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        # Earlier versions name a project only by the hash of its path.
        hashed = {digest(directory): str(directory) for directory in directories}
        for project in self._projects(env):
            if root := hashed.get(project.name[:32]) or _root(project):
                for path in _chats(project / "chats"):
                    yield self.started(path)._replace(directory=root)

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        files = (path for project in self._projects(env) for path in project.glob("chats/**/*.json*"))
        paths = (path for path in files if session[:8] in path.name)
        found = (self.started(path).transcript for path in sorted(paths, reverse=True))
        return next((transcript for transcript in found if transcript.session == session), None)

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        return [self.started(path).transcript for path in _chats(transcript.path.parent / transcript.session)]

    def parent(self, transcript: Transcript) -> str | None:
        folder = transcript.path.parent
        return folder.name if folder.parent.name == "chats" else None

    def brief(self, text: str) -> str:
        return json.dumps({"hookSpecificOutput": {"hookEventName": "BeforeAgent", "additionalContext": text}})

    def mcp_settings(self, command: Sequence[str]) -> McpSettings:
        return McpSettings(_SETTINGS, "mcpServers", {"command": command[0], "args": command[1:]})

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        events: dict[str, Moment] = {
            "SessionStart": "start",
            "BeforeAgent": "prompt",
            "AfterAgent": "turn",
            "SessionEnd": "end",
        }
        return {_SETTINGS: hook_settings(commands, events, HOOK_SECONDS * 1000)}

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        if not (named := payload.get("transcript_path")):
            return None
        session, path = str(payload["session_id"]), Path(named)
        if payload.get("source") == "resume" or not path.exists():  # It names a stub that is soon deleted.
            files = (file for file in path.parent.glob("session-*.jsonl") if file.stem.endswith(session[:8]))
            path = max(files, key=lambda file: file.stat().st_size, default=path)
        return Transcript(AGENT, session, path)

    def running(self, process: Process, settle: bool) -> Call:
        found = [
            call
            for project in self._projects(process.env)
            for path in (project / "chats").rglob("*.jsonl")
            if is_recent(path)
            for call in self._scheduled(path, project)
        ]
        return choose_call(within_reach(found, process), process, self.title)

    def _projects(self, env: Env) -> list[Path]:
        """Return each project's folder. Its sandbox on macOS keeps them under `.cache`."""
        homes = self.home(env), self.home(env).parent / ".cache" / self.folder
        return [project for home in homes for project in home.glob("tmp/*")]

    def _scheduled(self, path: Path, project: Path) -> Iterator[Call]:
        """Give the unfinished shell calls of the last reply."""
        reply = next(
            (record for record in records.latest(path) if record.get("type") in ("gemini", "user")), {}
        )
        for use in reply.get("toolCalls") or ():
            if use.get("name") in self.shell_tools and use.get("status") not in _FINISHED:
                transcript, arguments = self.started(path).transcript, use.get("args") or {}
                directory = resolve(_root(project), arguments.get("dir_path"))
                yield Call(transcript, str(arguments.get("command")), str(use.get("timestamp")), directory)


RUNTIME = GeminiCli()


def _chats(folder: Path) -> list[Path]:
    """Return the transcripts below a folder. Resuming an earlier version's document copies it to JSONL."""
    documents = [path for path in folder.rglob("*.json") if not path.with_suffix(".jsonl").exists()]
    return sorted([*documents, *folder.rglob("*.jsonl")])


def _root(project: Path) -> str:
    """Return the directory that a project's Sessions were started in, if that is recorded."""
    marker, registry = project / ".project_root", project.parent.parent / "projects.json"
    if marker.is_file():
        return marker.read_text("utf-8", "surrogateescape").strip()
    names = next(records.first(registry), {}).get("projects", {}) if registry.is_file() else {}
    return next((root for root, name in names.items() if name == project.name), "")
