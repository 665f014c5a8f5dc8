"""Codex: JSONL rollouts that hold each conversation twice, as it was shown and as the model saw it.

Talk and command output come from the display stream, which has no injected context. Calls come from
the model stream, which has them in order, and while they are still running.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pointgit.adapters import calls, places, records
from pointgit.adapters.entries import SKILL, Stamp, digest, placeholder
from pointgit.adapters.interface import Bookmark, Call, Entry, Process, Record, Transcript
from pointgit.model.errors import PointError

AGENT = "codex"

_OPENING = '{"timestamp"'
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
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


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    return records.convert(_history(transcript.path, bookmark), bookmark, _Reader(bookmark).entries)


def _history(path: Path, bookmark: Bookmark) -> Iterator[Record]:
    """A rollout's records. After a fork or a rewind it holds only a pointer to what came before."""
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
    """A sub-agent's rollout may open with copies of its parent's records, under new times."""
    for record in records.read(path, bookmark, _OPENING):
        if _ordinal(record) >= bookmark.cursor.get("own", 0):
            yield record
        if start := _payload(record).get("subagent_history_start_ordinal"):
            bookmark.cursor.setdefault("own", start)


def _origins(path: Path, bookmark: Bookmark) -> Iterator[tuple[Path, int]]:
    """The rollouts that this one continues, nearest first, each with the ordinal at which it is left."""
    root = next((up.parent for up in path.parents if up.name.endswith("sessions")), None)
    # A rollout that was copied elsewhere may have brought its origin along.
    folders = [root / "sessions", root / "archived_sessions"] if root else [path.parent]
    header = _header(path)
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


class _Reader:
    def __init__(self, bookmark: Bookmark) -> None:
        self._bookmark = bookmark

    @property
    def _open(self) -> dict[str, Any]:
        """The calls whose output is still to come: a name, and whether the display stream has answered."""
        open_calls: dict[str, Any] = self._bookmark.cursor.setdefault("calls", {})
        return open_calls

    def entries(self, record: Record) -> Iterator[Entry]:
        kind, body = record["type"], record.get("payload")
        stream = kind
        if kind in ("event_msg", "response_item"):
            body = record["payload"]
            body = body["item"] if body["type"] == "item_completed" else body
            kind = body["type"]
        if kind in _HIDDEN:
            return
        body = body or {}
        name = body.get("id") or body.get("call_id") or body.get("message")
        stamp = Stamp(digest(record["timestamp"], record.get("ordinal"), kind, name), record["timestamp"])
        if kind in _CALLS:
            yield self._call(stamp, body)
        elif kind in _OUTPUTS:
            yield from self._output(stamp, body)
        elif kind in ("CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall"):
            yield from self._completed(stamp, body)
        elif kind in ("UserMessage", "AgentMessage"):
            if text := _text(body["content"]):
                yield stamp.message("user" if kind == "UserMessage" else "assistant", text)
        elif kind == "Plan":
            yield stamp.message("assistant", body["text"])
        elif stream == "event_msg" and kind in ("user_message", "agent_message"):  # Earlier versions.
            yield stamp.message("user" if kind == "user_message" else "assistant", body["message"])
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
            self._bookmark.unknown[kind if kind == stream else f"{stream}/{kind}"] += 1

    def _call(self, stamp: Stamp, call: Record) -> Entry:
        name = call.get("name", "local_shell")
        arguments = call.get("input", call.get("action"))
        if "arguments" in call:
            found, rest = records.split(call["arguments"])
            arguments = call["arguments"] if rest or not found else found[0]
        # The script of `exec` is known by checksums of its words: a cursor is no place for a secret.
        script = sorted(_marks(str(arguments))) if name == "exec" else None
        self._open[call["call_id"]] = {"name": name, "script": script, "shown": False}
        return stamp.call(call["call_id"], name, arguments)

    def _completed(self, stamp: Stamp, item: Record) -> Iterator[Entry]:
        command = item["command"][-1] if "command" in item else ""
        output, failed = _shown(item), item.get("status") not in ("completed", None)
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
        """The call behind an item. What a script does has an id of its own, so it goes by the words."""
        scripts = [call_id for call_id, call in self._open.items() if call["script"] is not None]
        if item_id in self._open or not scripts:
            return item_id
        marks = _marks(subject)

        def fit(call_id: str) -> tuple[int, bool, int]:
            call = self._open[call_id]
            return len(marks.intersection(call["script"])), not call["shown"], -len(call["script"])

        return max(reversed(scripts), key=fit)

    def _output(self, stamp: Stamp, body: Record) -> Iterator[Entry]:
        call = self._open.pop(body["call_id"], {"name": "unknown", "shown": False})
        output = body["output"]
        texts = [output] if isinstance(output, str) else [_text([block]) for block in output]
        failed = bool(texts) and texts[0].startswith("Script failed")
        if call["shown"]:
            # What is left to say is why the script failed, which comes last.
            texts = texts[-1:] if failed else []
            if not texts:
                return
        parts = []
        for text in texts:
            # Command output inside JSON would be unreadable, and restored text in it unrecognisable.
            chunk = _object(text)
            if isinstance(chunk.get("output"), str) and chunk.keys() & {"chunk_id", "metadata"}:
                failed = failed or bool(chunk.get("metadata", chunk).get("exit_code"))
                text = chunk["output"]
            parts.append(text)
        yield stamp.result(body["call_id"], call["name"], "".join(parts), failed=failed)


def _shown(item: Record) -> str:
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
    """Blocks as text. A skill or a file that the person mentioned is named in the text already."""
    parts = (
        placeholder("image") if "image" in block["type"].lower() else block.get("text") for block in blocks
    )
    return "\n".join(filter(None, parts))


def _object(text: str) -> Record:
    """The JSON object that `text` is, or an empty one."""
    found, rest = records.split(text)
    return found[0] if len(found) == 1 and not rest else {}


def _marks(text: str) -> set[int]:
    return {zlib.crc32(word.encode()) & 0xFFFF for word in calls.words(text[:2000])}


def recognise(path: Path, record: Record) -> Transcript | None:
    wrapper = record.get("type") in (
        "session_meta",
        "response_item",
        "event_msg",
        "turn_context",
        "compacted",
    )
    if not (wrapper and "timestamp" in record and _payload(record)):
        return None
    return Transcript(AGENT, str(_payload(_header(path)).get("id") or path.stem[-36:]), path)


def past(env: Mapping[str, str], directories: Sequence[Path]) -> Iterator[tuple[str, Transcript]]:
    threads: dict[str, list[tuple[str, Path]]] = {}
    for folder in ("sessions", "archived_sessions"):
        for path in _rollouts(_home(env) / folder, ""):
            try:
                header = _header(path)
            except PointError:
                yield "", Transcript(AGENT, path.stem[-36:], path)  # Reading it will say what is wrong.
                continue
            if places.belongs(str(_payload(header).get("cwd", "")), directories):
                threads.setdefault(str(_payload(header).get("id")), []).append(
                    (str(header["timestamp"]), path)
                )
    for thread, files in threads.items():
        yield min(files)[0], Transcript(AGENT, thread, max(files)[1])


def running(process: Process, settle: bool) -> Call:
    thread = process.env.get("CODEX_THREAD_ID")
    path = next(_rollouts(_home(process.env) / "sessions", thread), None) if thread else None
    if not thread or not path:
        raise calls.unsure(f"Codex has written no transcript for Session {thread or '(unnamed)'}")
    transcript = Transcript(AGENT, thread, path)
    answered = set()
    for record in records.latest(path):
        body = _payload(record)
        if body.get("type") in _OUTPUTS:
            answered.add(body.get("call_id"))
        elif body.get("type") in _CALLS and body.get("call_id") not in answered:
            command = body.get("input") or body.get("arguments") or body.get("action")
            return Call(transcript, str(command), str(record.get("timestamp")))
        elif body.get("type") in ("message", "reasoning", "task_complete", "task_started"):
            break
    return Call(transcript)


def _rollouts(folder: Path, thread: str) -> Iterator[Path]:
    """A thread's files, newest first. Each rewind starts another."""
    for directory, folders, names in os.walk(folder):
        folders.sort(reverse=True)
        found = [name for name in names if thread in name and name.endswith(".jsonl")]
        yield from (Path(directory, name) for name in sorted(found, reverse=True))


def _header(path: Path) -> Record:
    record = next(records.first(path), {})
    return record if record.get("type") == "session_meta" and "timestamp" in record else {}


def _ordinal(record: Record) -> int:
    ordinal = record.get("ordinal")
    return ordinal if isinstance(ordinal, int) else 0


def _payload(record: Record) -> Record:
    payload = record.get("payload")
    return payload if isinstance(payload, dict) else {}


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or places.home(env) / ".codex")
