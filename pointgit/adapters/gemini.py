"""Gemini CLI: JSONL in which a message is written again each time it changes, and later patched.

Patches only shorten or remove what was said, or move reasoning into it, so none is applied.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pointgit.adapters import calls, places, records
from pointgit.adapters.entries import SKILL, Stamp, between, digest, placeholder, sidecar, without
from pointgit.adapters.interface import Bookmark, Call, Entry, Process, Record, Transcript
from pointgit.model.errors import PointError

AGENT = "gemini-cli"

_INJECTED_TAGS = ("session_context", "hook_context")
_INJECTED_TEXT = (
    "Here is the user's editor context as a JSON object.",
    "Here is a summary of changes in the user's editor context",
    "System: Potential loop detected.",
    "System: Please continue.",
    "This is the Gemini CLI. We are setting up the context",
    "<state_snapshot>",
)
_REFERENCED_FILES = "--- Content from referenced files ---"
_PROJECT_CONTEXT = "\n\n--- Newly Discovered Project Context ---\n"
_SHELL = "I ran the following shell command:\n```sh\n"
_SHELL_RESULT = "\n```\n\nThis produced the following result:\n```\n"
_INTERRUPTED = "[The previous response was interrupted before it completed.]"
_FINISHED = ("success", "error", "cancelled")


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    before = bookmark.cursor
    reader = _Reader(transcript, bookmark)
    yield from records.convert(records.read(transcript.path, bookmark, '{"id"'), bookmark, reader.entries)
    if bookmark.cursor.get("reloading") and reader.held:
        # Caught in the middle of a rewrite: the next read will see how it ends.
        bookmark.cursor = before
    else:
        yield from records.convert(reader.held, bookmark, reader.message)


class _Reader:
    """Compression appends a summary and copies of recent messages, with new ids and no mark.

    Only the patch that follows shows what they were, so messages that could be copies are held until
    the next record settles it.
    """

    def __init__(self, transcript: Transcript, bookmark: Bookmark) -> None:
        self._transcript = transcript
        self._bookmark = bookmark
        self.held: list[Record] = []

    def entries(self, record: Record) -> Iterator[Entry]:
        cursor = self._bookmark.cursor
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
            yield from records.convert(record.get("messages", ()), self._bookmark, self.message)
        elif record.get("type") == "user" or (record.get("type") == "gemini" and _is_replayed(record)):
            self.held.append(record)
        else:
            yield from self._release()
            yield from self.message(record)

    def _release(self) -> Iterator[Entry]:
        held, self.held = self.held, []
        return records.convert(held, self._bookmark, self.message)

    def message(self, message: Record) -> Iterator[Entry]:
        kind = message.get("type")
        if kind not in ("user", "gemini", "info", "warning", "error"):
            self._bookmark.unknown[str(kind or next(iter(message), None))] += 1
            return
        stamp = Stamp(message["id"], message["timestamp"])
        if kind == "user":
            yield from self._prompt(stamp, message)
        elif (text := _said(message)) == _INTERRUPTED:
            yield stamp.entry("interruption")
        elif text.strip() and kind == "gemini":
            yield stamp.message("assistant", text)
        elif text.strip():
            yield stamp.text("notice", text, failed=kind == "error")
        uses = list(enumerate(message.get("toolCalls") or ()))
        for index, use in uses:
            yield stamp.part(f"call{index}").call(use["id"], use["name"], use.get("args", {}))
        for index, use in uses:
            if use.get("status") in _FINISHED:
                yield self._result(Stamp(f"{stamp.key}:result{index}", use.get("timestamp", "")), use)

    def _prompt(self, stamp: Stamp, message: Record) -> Iterator[Entry]:
        parts = _parts(message.get("displayContent") or message["content"])
        if any("functionResponse" in part for part in parts):
            return
        texts = (without(_part_text(part), _INJECTED_TAGS) for part in parts)
        text = "\n".join(text for text in texts if text and not text.startswith(_INJECTED_TEXT))
        if _REFERENCED_FILES in text:
            text = text.partition(_REFERENCED_FILES)[0].rstrip()
        if text.startswith(_SHELL):
            command, _, output = text.removeprefix(_SHELL).partition(_SHELL_RESULT)
            yield stamp.text("shell_command", command)
            yield stamp.part("output").text("shell_output", output.removesuffix("\n```"))
        elif text.strip():
            yield (
                stamp.text("task", text)
                if self._bookmark.cursor.get("subagent")
                else stamp.message("user", text)
            )

    def _result(self, stamp: Stamp, use: Record) -> Entry:
        texts = []
        for part in _parts(use.get("result") or []):
            if "functionResponse" not in part:
                texts.append(_part_text(part))
            elif part["functionResponse"].get("id", use["id"]) == use["id"]:
                response = part["functionResponse"]["response"]
                value = response.get("output", response.get("error", response))
                texts.append(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        text = "\n".join(filter(None, texts))
        if text.startswith("Output too large."):
            project = next((up.parent for up in self._transcript.path.parents if up.name == "chats"), None)
            named = text.partition("\n")[0].partition("For full output see: ")[2]
            # A sub-agent's output is filed under its parent.
            for session in (self._transcript.session, self._transcript.path.parent.name):
                if project and (whole := sidecar(project / "tool-outputs" / f"session-{session}", named)):
                    text = whole
        text = without(text, _INJECTED_TAGS)
        if text.endswith("\n--- End Project Context ---"):
            text = text.rpartition(_PROJECT_CONTEXT)[0] or text
        if text.startswith("<untrusted_context>\n"):
            text = between(text, "<untrusted_context>\n", "\n</untrusted_context>") or text
        failed = use["status"] != "success"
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
    """Whether a reply was put into the history by the runtime, and not just now by a model."""
    return isinstance(message["content"], list) and not message.keys() & {"model", "toolCalls"}


def _parts(content: Any) -> list[Record]:
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def _part_text(part: Record) -> str:
    if media := part.get("inlineData") or part.get("fileData"):
        return placeholder(media.get("mimeType"))
    return "" if part.get("thought") else str(part.get("text", ""))


def _said(message: Record) -> str:
    return "".join(map(_part_text, _parts(message.get("content") or "")))


def recognise(path: Path, record: Record) -> Transcript | None:
    if record.keys() >= {"sessionId", "projectHash"} and "type" not in record:
        return Transcript(AGENT, str(record["sessionId"]), path)
    # A file that has lost its first line.
    if record.keys() == {"$set"} or (record.get("type") == "gemini" and record.keys() >= {"id", "thoughts"}):
        return Transcript(AGENT, path.stem, path)
    return None


def past(env: Mapping[str, str], directories: Sequence[Path]) -> Iterator[tuple[str, Transcript]]:
    # Earlier versions name a project only by the hash of its path.
    hashes = tuple(digest(directory) for directory in directories)
    for project in _projects(env):
        if not (project.name.startswith(hashes) or places.belongs(_root(project), directories)):
            continue
        # Resuming a single document copies it to JSONL.
        documents = [path for path in project.glob("chats/*.json") if not path.with_suffix(".jsonl").exists()]
        for path in [*documents, *_chats(project)]:
            try:
                header = next(records.first(path), {})
            except PointError:
                header = {}  # Reading it will say what is wrong.
            transcript = recognise(path, header) or Transcript(AGENT, path.stem, path)
            yield str(header.get("startTime", "")), transcript


def running(process: Process, settle: bool) -> Call:
    found = [
        call
        for project in _projects(process.env)
        for path in _chats(project)
        if places.is_recent(path)
        for call in _scheduled(path, project)
    ]
    return calls.choose(calls.within_reach(found, process), process, "Gemini CLI")


def _scheduled(path: Path, project: Path) -> Iterator[Call]:
    """The unfinished shell calls of the last reply."""
    reply = next((record for record in records.latest(path) if record.get("type") in ("gemini", "user")), {})
    for use in reply.get("toolCalls") or ():
        if use.get("name") == "run_shell_command" and use.get("status") not in _FINISHED:
            transcript = recognise(path, next(records.first(path), {})) or Transcript(AGENT, path.stem, path)
            arguments = use.get("args") or {}
            directory = places.resolve(_root(project), arguments.get("dir_path"))
            yield Call(transcript, str(arguments.get("command")), str(use.get("timestamp")), directory)


def _projects(env: Mapping[str, str]) -> Iterator[Path]:
    return Path(env.get("GEMINI_CLI_HOME") or places.home(env), ".gemini", "tmp").glob("*")


def _chats(project: Path) -> Iterator[Path]:
    return (project / "chats").rglob("*.jsonl")


def _root(project: Path) -> str:
    """The directory that a project's Sessions were started in, if that is recorded."""
    marker, registry = project / ".project_root", project.parent.parent / "projects.json"
    if marker.is_file():
        return marker.read_text("utf-8", "surrogateescape").strip()
    names = next(records.first(registry), {}).get("projects", {}) if registry.is_file() else {}
    return next((root for root, name in names.items() if name == project.name), "")
