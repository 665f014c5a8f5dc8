"""Read Codex: JSONL rollouts that hold each conversation twice, as it was shown and as the model saw it.

Talk and command output come from the display stream, which has no injected context. Calls come from
the model stream, which has them in order, and while they are still running.
"""

import errno
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from pointgit.adapters import records
from pointgit.adapters.dialects import (
    OPENAI_CALLS,
    OPENAI_OUTPUTS,
    SKILL,
    Found,
    Reader,
    Stamp,
    counts,
    digest,
    openai_arguments,
    placeholder,
)
from pointgit.adapters.interface import (
    Bookmark,
    Call,
    Entry,
    Env,
    Process,
    Record,
    Spent,
    Started,
    Transcript,
)
from pointgit.adapters.runtime import Commands, McpSettings, Runtime, hook_settings, unsure, words
from pointgit.model.errors import PointError

AGENT = "codex"

_OPENING = '{"timestamp"'
_DATED = "rollout-2027-01-02T09-08-07-"  # A rollout's name has its thread's id after a start like this.
_WRAPPERS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# Reasoning, context and bookkeeping, and what is taken from the other stream.
_HIDDEN = frozenset(
    """session_meta turn_context world_state token_usage_record inter_agent_communication_metadata
    message reasoning additional_tools compaction ghost_snapshot tool_search_call tool_search_output
    task_started task_complete token_count thread_settings_applied thread_name_updated thread_rolled_back
    agent_reasoning agent_reasoning_raw_content context_compacted exec_command_end patch_apply_end
    mcp_tool_call_end web_search_end entered_review_mode exited_review_mode
    Reasoning HookPrompt ContextCompaction SubAgentActivity CollabAgentToolCall WebSearch ImageView
    FunctionCallOutput EnteredReviewMode ExitedReviewMode""".split()  # noqa: SIM905
)
# The editor extension and the desktop app put open files and selected text before this heading.
_REQUEST = r"(?ms)\A\s*[#<].*^## My request(?: for Codex)?:[ \t]*\n?"
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
_EXIT_CODE = r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) -?[1-9]"
_REFUSALS = (
    "apply_patch verification failed",
    "exec command rejected",
    "patch rejected",
    "failed in sandbox",
    "exec_command failed",
    "execution error:",
    "aborted",
)
_SANDBOX_REMEDY = (
    "ask the user to approve running this one command outside the sandbox\n"
    'to allow it from now on, the user can put prefix_rule(pattern=["point"], decision="allow") in '
    "~/.codex/rules/point.rules; it covers a plain `point ...` with no pipe or redirect"
)


class _Reader(Reader):
    injected = ()

    def __iter__(self) -> Found:
        header = _header(self.transcript.path)
        self.delegated = _role(_payload(header)) is not None
        if header and header.get("ordinal") is None and "chain" not in self.bookmark.cursor:
            self.bookmark.cursor = {}  # A cursor of release 0.1.0. Aliases cover what it had read.
        return self.each(_history(self.transcript.path, self.bookmark), self.entries)

    @property
    def _open(self) -> dict[str, Any]:
        """Return the calls with output still to come: a name, and whether the display stream answered."""
        open_calls: dict[str, Any] = self.bookmark.cursor.setdefault("calls", {})
        return open_calls

    def entries(self, record: Record) -> Found:
        if _is_early(record):
            yield from self._early(record)
            return
        kind = stream = record["type"]
        body = record.get("payload") or {}
        if stream in ("event_msg", "response_item"):
            body = body["item"] if body["type"] == "item_completed" else body
            kind = body["type"]
        if kind in _HIDDEN:
            yield from self._bookkeeping(kind, body)
            return
        name = body.get("id") or body.get("call_id") or body.get("message")
        stamp = Stamp(digest(record["timestamp"], record.get("ordinal"), kind, name), record["timestamp"])
        if record.get("ordinal") is not None:
            yield from self._visible(stamp, stream, kind, body)
            return
        # Without ordinals a fork copies its origin under new times, so the key is what led up to the event.
        key = self._chained(kind, name)
        for entry in self._visible(stamp._replace(key=key), stream, kind, body):
            assert isinstance(entry, Entry)
            yield entry._replace(
                alias=entry.key.replace(key, stamp.key)
            )  # The key that release 0.1.0 gave it.

    def _chained(self, *identity: object) -> str:
        """Make a key from an event and from the key of the event before it."""
        key = digest(self.bookmark.cursor.get("chain", self.transcript.session), *identity)
        self.bookmark.cursor["chain"] = key
        return key

    def _bookkeeping(self, kind: str, body: Record) -> Found:
        """Take from a hidden record the model, the tokens, and where a chain of keys starts."""
        cursor = self.bookmark.cursor
        if kind == "session_meta" and cursor.get("chain") == cursor.get("root"):  # The last opening one.
            cursor["chain"] = cursor["root"] = str(body.get("forked_from_id") or body.get("id"))
        elif kind in ("turn_context", "task_started"):
            cursor["model"] = body.get("model") or cursor.get("model")
            if (turn := body.get("turn_id")) and turn != cursor.get("turn"):
                cursor["turn"], cursor["chain"] = turn, digest(cursor.get("root"), turn)
        elif kind == "token_count" and (info := body.get("info")):
            names = ("input_tokens", "cached_input_tokens", "output_tokens")
            given, cached, output = counts(info["last_token_usage"], *names)
            # The record is written again whenever the rate limits change. The running total tells.
            request = counts(info["total_token_usage"], *names)
            yield Spent(request, cursor.get("model"), given - cached, cached, output)

    def _early(self, record: Record) -> Found:
        """Read a record of the first versions: the model stream alone, with no wrapper and no times."""
        if "type" not in record:
            return
        stamp = Stamp(self._chained(record), "")
        if record["type"] in (*OPENAI_CALLS, *OPENAI_OUTPUTS):
            yield from self._visible(stamp, "response_item", record["type"], record)
        else:
            yield from self.openai(stamp, record)

    def said(self, stamp: Stamp, text: str) -> Found:
        if "## My request" in text and (request := re.match(_REQUEST, text)):
            text = text[request.end() :].strip()
        if not text.startswith(_CONTEXT):
            yield from super().said(stamp, text)

    def _visible(self, stamp: Stamp, stream: str, kind: str, body: Record) -> Found:
        """Give the events of a record that is not hidden."""
        if kind in OPENAI_CALLS:
            yield self._call(stamp, body)
        elif kind in OPENAI_OUTPUTS:
            yield from self._output(stamp, body)
        elif kind in ("CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall"):
            yield from self._completed(stamp, body)
        elif kind in ("UserMessage", "AgentMessage"):
            yield from (self.said if kind == "UserMessage" else self.replied)(stamp, _text(body["content"]))
        elif kind == "Plan":
            yield stamp.message("assistant", body["text"])
        elif stream == "event_msg" and kind in ("user_message", "agent_message"):  # Earlier versions.
            yield from (self.said if kind == "user_message" else self.replied)(stamp, body["message"])
        elif kind == "agent_message":
            text = _text(body["content"])
            yield stamp.text("task" if text.startswith("Message Type: NEW_TASK") else "report", text)
        elif kind == "web_search_call":
            yield stamp.call(stamp.key, "web_search", body.get("action") or {})
        elif kind == "turn_aborted":
            self._open.clear()
            yield stamp.entry("interruption")
        elif kind == "compacted":
            yield stamp.entry("compaction")
        else:
            self.skip(kind if kind == stream else f"{stream}/{kind}")

    def _call(self, stamp: Stamp, call: Record) -> Entry:
        name, arguments = call.get("name", "local_shell"), openai_arguments(call)
        # The script of `exec` is known by checksums of its words: a cursor is no place for a secret.
        script = sorted(_checksums(str(arguments))) if name == "exec" else None
        self._open[call["call_id"]] = {"name": name, "script": script, "shown": False}
        return stamp.call(call["call_id"], name, arguments)

    def _completed(self, stamp: Stamp, item: Record) -> Found:
        """Give the result of a command, an edit or another call, as the display stream has it."""
        command = item["command"][-1] if "command" in item else ""
        output = _shown(item)
        failed = item.get("status") not in ("completed", None) or bool(item.get("exit_code"))
        if item.get("source") == "user_shell":
            yield stamp.text("shell_command", command)
            yield stamp.part("output").text("shell_output", output, failed=failed)
            return
        call_id = self._owner(item["id"], command or " ".join(map(os.path.basename, item.get("changes", ()))))
        call = self._open.get(call_id, {"name": "exec_command"})
        call["shown"] = True
        entry = stamp.result(call_id, call["name"], output, failed=failed)
        if command and call_id != item["id"]:
            entry.event["command"] = command  # One script may run several.
        yield entry

    def _owner(self, item_id: str, subject: str) -> str:
        """Return the call behind an item. A script's step has an id of its own, so it goes by the words."""
        scripts = [call_id for call_id, call in self._open.items() if call["script"] is not None]
        if item_id in self._open or not scripts:
            return item_id
        sums = _checksums(subject)

        def fit(call_id: str) -> tuple[int, bool, int]:
            call = self._open[call_id]
            return len(sums.intersection(call["script"])), not call["shown"], -len(call["script"])

        return max(reversed(scripts), key=fit)

    def _output(self, stamp: Stamp, body: Record) -> Found:
        """Give a result from the model stream, unless the display stream has given it."""
        call = self._open.pop(body["call_id"], {"name": "unknown", "shown": False})
        output = body["output"]
        texts = [output] if isinstance(output, str) else [_text([block]) for block in output]
        failed = bool(texts) and texts[0].startswith("Script failed")
        if not call["shown"] and texts:
            failed = failed or texts[0].startswith(_REFUSALS) or bool(re.match(_EXIT_CODE, texts[0]))
        elif call["shown"]:
            # What is left to say is why the script failed, which comes last.
            texts = texts[-1:] if failed else []
            if not texts:
                return
        parts = []
        for text in texts:
            # Command output inside JSON would be unreadable, and restored text in it unrecognisable.
            chunk = records.as_object(text)
            if isinstance(chunk.get("output"), str) and chunk.keys() & {"chunk_id", "metadata"}:
                failed = failed or bool(chunk.get("metadata", chunk).get("exit_code"))
                text = chunk["output"]
            parts.append(text)
        yield stamp.result(body["call_id"], call["name"], "".join(parts), failed=failed)


class Codex(Runtime):
    agent = AGENT
    title = "Codex"
    programs = ("codex", "codex-linux-sandbox")  # In the sandbox, the process tree ends at a helper.
    folder = ".codex"
    windows_shell, windows_key = "powershell", "commandWindows"
    home_variable = "CODEX_HOME"
    session_variable = "CODEX_THREAD_ID"
    reader = _Reader
    edit_tools = {"apply_patch": {"patch": "input"}, "exec_command": {"command": "cmd"}}
    hides_skill_descriptions = True
    trust = (
        "a question whether you trust this folder, then a review of the hooks (/hooks); "
        "until then it skips them"
    )

    def explain(self, error: PointError, env: Env) -> PointError | None:
        # The sandbox lets a command read, so a file that cannot be read is not its doing.
        writing = error.kind == "io" and not error.message.startswith("cannot read")
        refusals = map(os.strerror, (errno.EROFS, errno.EACCES, errno.EPERM))
        if writing and any(refusal in error.message for refusal in refusals):
            cause = "makes the Git directory read-only"
        elif error.kind == "transport" and env.get("CODEX_SANDBOX_NETWORK_DISABLED"):
            cause = "has no network"
        else:
            return None
        return PointError(error.kind, f"{error.message}\nCodex's sandbox {cause}", _SANDBOX_REMEDY)

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        wrapped = record.get("type") in _WRAPPERS and "timestamp" in record and _payload(record)
        if not (wrapped or _is_early_header(record) or record.keys() == {"record_type"}):
            return None
        return Transcript(AGENT, str(_payload(_header(path)).get("id") or path.stem[-36:]), path)

    def other_log(self, record: Record) -> str | None:
        printed = record.get("type") == "thread.started" and "thread_id" in record
        return "the output of `codex exec --json`" if printed else None

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        threads: dict[str, list[tuple[str, Path, str]]] = {}
        indexed = cache(lambda: _directories(Path(env.get("CODEX_SQLITE_HOME") or self.home(env))))
        folders = self.home(env) / "sessions", self.home(env) / "archived_sessions"
        for path in (path for folder in folders for path in _rollouts(folder, "", (".jsonl", ".jsonl.zst"))):
            if path.suffix == ".zst" and path.with_suffix("").exists():
                continue
            try:
                header = _header(path)
            except PointError:
                header = {}
            if not (about := _payload(header)):
                thread = path.name[len(_DATED) :][:36]
                yield Started("", Transcript(AGENT, thread, path), indexed().get(thread))
            elif not _is_internal(about):
                cwd = str(about.get("cwd") or _early_directory(path))
                threads.setdefault(str(about.get("id")), []).append((str(header["timestamp"]), path, cwd))
        for thread, files in threads.items():
            yield Started(min(files)[0], Transcript(AGENT, thread, max(files)[1]), max(files)[2])

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        path = next(_rollouts(self.home(env) / "sessions", session), None)
        return Transcript(AGENT, session, path) if path else None

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        # A rollout's name starts with its time, and a sub-agent is no older than its parent.
        began = transcript.path.name[: len(_DATED)]
        later = takewhile(lambda path: path.name >= began, _rollouts(_folders(transcript.path)[0], ""))
        found: dict[str, Transcript] = {}
        for path in sorted(later):
            about = _payload(_header(path))
            if _parent(about) in (transcript.session, *found) and not _is_internal(about):
                found[str(about.get("id"))] = Transcript(AGENT, str(about.get("id")), path)
        return list(found.values())

    def parent(self, transcript: Transcript) -> str | None:
        return _parent(_payload(_header(transcript.path)))

    def mcp_settings(self, command: Sequence[str]) -> McpSettings:
        # Otherwise the first request goes out before the server has started, and lacks its tools.
        patience = "mcp_optional_startup_grace_ms = 10000"
        return McpSettings(
            ".codex/config.toml", "mcp_servers", {"command": command[0], "args": command[1:]}, patience
        )

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        slow = hook_settings(commands, {"SessionStart": "start", "Stop": "turn"})
        # Codex allows these no more than three seconds.
        quick = hook_settings(commands, {"Interrupt": "turn", "SessionEnd": "end"}, 3)
        return {".codex/hooks.json": {"hooks": slow["hooks"] | quick["hooks"]}}

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        if not (named := payload.get("transcript_path")):
            return None  # `--ephemeral` writes none.
        # In a sub-agent, the payload's id is the root thread's.
        about = _payload(_header(Path(named))) if os.path.isfile(named) else {}
        thread = str(about.get("id") or payload["session_id"])
        return None if _is_internal(about) else Transcript(AGENT, thread, Path(named))

    def running(self, process: Process, settle: bool) -> Call:
        thread = process.env.get(self.session_variable)
        if not thread or not (transcript := self.locate(thread, process.env, process.cwd)):
            raise unsure(f"Codex has written no transcript for Session {thread or '(unnamed)'}")
        answered = set()
        for record in records.latest(transcript.path):
            body = _payload(record)
            if body.get("type") in OPENAI_OUTPUTS:
                answered.add(body.get("call_id"))
            elif body.get("type") in OPENAI_CALLS and body.get("call_id") not in answered:
                command = body.get("input") or body.get("arguments") or body.get("action")
                return Call(transcript, str(command), str(record.get("timestamp")))
            elif body.get("type") in ("message", "reasoning", "task_complete", "task_started"):
                break
        return Call(transcript)


RUNTIME = Codex()


def _history(path: Path, bookmark: Bookmark) -> Iterator[Record]:
    """Give a rollout's records. After a fork or a rewind it holds only a pointer to what came before."""
    for record in _own(path, bookmark):
        if record.get("type") == "session_meta" and _payload(record).get("history_base"):
            for origin, end in reversed(list(_origins(path, bookmark))):
                earlier = Bookmark()
                for row in _own(origin, earlier):
                    if _ordinal(row) >= end:
                        break
                    yield row
                bookmark.unknown += earlier.unknown
        yield record


def _own(path: Path, bookmark: Bookmark) -> Iterator[Record]:
    """Give a file's records, less the copies of its parent's that a sub-agent's may open with."""
    for record in records.read(path, bookmark, _OPENING):
        if _ordinal(record) >= bookmark.cursor.get("own", 0):
            yield record
        if start := _payload(record).get("subagent_history_start_ordinal"):
            bookmark.cursor.setdefault("own", start)


def _origins(path: Path, bookmark: Bookmark) -> Iterator[tuple[Path, int]]:
    """Give the rollouts that this one continues, nearest first, with the ordinal at which each is left."""
    folders, header = _folders(path), _header(path)
    while base := _payload(header).get("history_base"):
        end = base.get("end_ordinal_exclusive", 0)
        # Rewinds reuse ordinals, so the origin is the newest earlier file that began before that point.
        found = [
            (other["timestamp"], candidate, other)
            for folder in folders
            for candidate in _rollouts(folder, str(base.get("thread_id")))
            if (other := _header(candidate)).get("ordinal", end) < end
            and other["timestamp"] < header["timestamp"]
        ]
        if not found:
            bookmark.unknown["history in a missing rollout"] += 1
            return
        _, path, header = max(found, key=lambda each: each[:2])
        yield path, end


def _shown(item: Record) -> str:
    """Return the output that the person saw of a finished call."""
    if item["type"] == "FileChange":
        return str(item.get("stdout") or "") + str(item.get("stderr") or "")
    if item["type"] != "CommandExecution":
        blocks = item.get("content_items") or (item.get("result") or {}).get("content") or []
        return _text(blocks) or str(item.get("error") or "")
    # Codex has no tool for loading a skill: the model reads the file.
    steps = item.get("parsed_cmd") or [{}]
    if all(step.get("name") == "SKILL.md" and "/skills/" in step.get("path", "") for step in steps):
        return SKILL
    return str(item.get("aggregated_output") or "")


def _text(blocks: list[Record]) -> str:
    """Join blocks as text. A skill or a file that the person mentioned is named in the text already."""
    parts = (
        placeholder("image") if "image" in block["type"].lower() else block.get("text") for block in blocks
    )
    return "\n".join(filter(None, parts))


def _checksums(text: str) -> set[int]:
    """Return a short checksum of each word."""
    return {zlib.crc32(word.encode()) & 0xFFFF for word in words(text[:2000])}


def _folders(path: Path) -> list[Path]:
    """Return where to look for a rollout's origin and sub-agents. For a copy, that is beside it."""
    root = next((up.parent for up in path.parents if up.name.endswith("sessions")), None)
    return [root / "sessions", root / "archived_sessions"] if root else [path.parent]


def _rollouts(folder: Path, thread: str, endings: tuple[str, ...] = (".jsonl",)) -> Iterator[Path]:
    """Give a thread's files, newest first. Each rewind starts another."""
    for directory, folders, names in os.walk(folder):
        folders.sort(reverse=True)
        found = [name for name in names if thread in name and name.endswith(endings)]
        yield from (Path(directory, name) for name in sorted(found, reverse=True))


def _directories(folder: Path) -> dict[str, str]:
    """Return where each thread ran according to Codex's index, which also lists compressed rollouts."""
    found: dict[str, str] = {}
    for path in sorted(folder.glob("state_*.sqlite")):
        # Without the index such a rollout may be any project's, and is reported in each.
        with suppress(PointError), records.open_database(path) as database:
            found.update(database.execute("SELECT id, cwd FROM threads"))
    return found


def _header(path: Path) -> Record:
    """Return the record that describes a rollout's thread, in today's shape. Empty if there is none."""
    record = next(records.first(path), {})
    if _is_early_header(record):
        return {"timestamp": record["timestamp"], "payload": record}
    return record if record.get("type") == "session_meta" and "timestamp" in record else {}


def _is_early_header(record: Record) -> bool:
    return "type" not in record and record.keys() >= {"id", "timestamp", "instructions"}


def _is_early(record: Record) -> bool:
    return _is_early_header(record) or not record.keys() & {"payload", "timestamp"}


def _early_directory(path: Path) -> str:
    """Return the directory that one of the first versions told the model of, which is its only record."""
    pattern = r"<cwd>([^<]*)</cwd>|Current working directory: (.*)"
    blocks = (block for record in records.first(path) for block in record.get("content") or ())
    found = (re.search(pattern, str(block.get("text"))) for block in blocks if isinstance(block, dict))
    return next((match[1] or match[2] for match in found if match), "")


def _role(about: Record) -> Any:
    """Return what a sub-agent's thread was started for, or None for a main thread."""
    source = about.get("source")
    return source.get("subagent") if isinstance(source, dict) else None


def _parent(about: Record) -> str | None:
    spawned = role.get("thread_spawn") if isinstance(role := _role(about), dict) else None
    return about.get("parent_thread_id") or (spawned or {}).get("parent_thread_id")


def _is_internal(about: Record) -> bool:
    """Tell a thread that Codex runs for itself, such as the reviewer of approvals, from a Session."""
    return _role(about) in ("compact", "memory_consolidation", "guardian", {"other": "guardian"})


def _ordinal(record: Record) -> int:
    ordinal = record.get("ordinal")
    return ordinal if isinstance(ordinal, int) else 0


def _payload(record: Record) -> Record:
    payload = record.get("payload")
    return payload if isinstance(payload, dict) else {}
