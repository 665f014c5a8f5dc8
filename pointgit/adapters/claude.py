"""Claude Code: JSONL that only grows, with a file for each Session and each sub-agent."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.adapters import calls, places, records
from pointgit.adapters.entries import Stamp, between, digest, placeholder, sidecar, without
from pointgit.adapters.interface import Bookmark, Call, Entry, Process, Record, Transcript
from pointgit.model.errors import PointError

AGENT = "claude-code"

_HIDDEN_RECORDS = frozenset(
    """agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route
    api-request-shape atis-latch attribution-snapshot call-started content-replacement cost-state
    custom-title file-history-delta file-history-snapshot last-prompt mode permission-mode pr-link progress
    queue-operation summary tag tools-used worktree-state""".split()  # noqa: SIM905
)
_HIDDEN_SYSTEM = frozenset(
    """api_error away_summary bridge_status informational microcompact_boundary stop_hook_summary
    turn_duration""".split()  # noqa: SIM905
)
_HIDDEN_BLOCKS = ("thinking", "redacted_thinking")
_INJECTED = (
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "user-prompt-submit-hook",
)
_SHELLS = ("Bash", "PowerShell")

# Rows reach the disk after the command has started. How long to wait for them, in seconds:
_WAIT_ANNOUNCED = 3.0  # a `call-started` row has promised them
_WAIT_LIVE = 1.0  # Claude Code itself set the variables, but a person's `!point` has no row to come
_WAIT_OTHERWISE = 0.2
_IDLE_SECONDS = 600


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    # File order, because the parent chain drops the results of parallel calls.
    rows = records.read(transcript.path, bookmark, '{"parentUuid"')
    return records.convert(rows, bookmark, _Reader(transcript.path, bookmark).entries)


class _Reader:
    def __init__(self, path: Path, bookmark: Bookmark) -> None:
        self._bookmark = bookmark
        session = path.parent.parent if path.parent.name == "subagents" else path.with_suffix("")
        self._sidecars = session / "tool-results"

    def entries(self, row: Record) -> Iterator[Entry]:
        kind = row.get("type")
        if kind in _HIDDEN_RECORDS or row.get("isCompactSummary"):
            return
        stamp = Stamp(str(row.get("uuid") or digest(row)), str(row.get("timestamp", "")))
        if kind in ("user", "assistant"):
            yield from self._blocks(stamp, row, row["message"]["content"])
        elif kind == "attachment":
            # The one attachment that is not injected context: what arrived while a turn was running.
            if (queued := row["attachment"]).get("type") == "queued_command":
                yield from self._blocks(stamp, {**row, **queued}, queued["prompt"])
        elif kind != "system":
            self._bookmark.unknown[str(kind)] += 1
        elif (subtype := row.get("subtype")) == "compact_boundary":
            yield stamp.entry("compaction")
        elif subtype == "local_command":
            yield from self._said(stamp, row, row["content"])
        elif subtype not in _HIDDEN_SYSTEM:
            self._bookmark.unknown[f"system/{subtype}"] += 1

    def _blocks(self, row_stamp: Stamp, row: Record, content: Any) -> Iterator[Entry]:
        # A result does not name its tool, and may come a save later than its call.
        names = self._bookmark.cursor.setdefault("calls", {})
        for index, block in enumerate(_as_blocks(content)):
            stamp = row_stamp.part(index) if index else row_stamp
            kind = block["type"]
            if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
                names[block["id"]] = block["name"]
                yield stamp.call(block["id"], block["name"], block.get("input", {}))
            elif kind in ("tool_result", "mcp_tool_result"):
                call, failed = block["tool_use_id"], bool(block.get("is_error"))
                output = "[sub-agent started]" if _is_launch(row) else self._output(block)
                yield stamp.result(call, names.pop(call, "unknown"), output, failed=failed)
            elif kind in _HIDDEN_BLOCKS or row.get("isMeta"):
                continue
            elif kind in ("image", "document"):
                yield stamp.attachment(_media_type(block))
            elif kind != "text":
                self._bookmark.unknown[f"block/{kind}"] += 1
            elif row["type"] != "assistant":
                yield from self._said(stamp, row, block["text"])
            elif row.get("isApiErrorMessage"):
                yield stamp.text("notice", block["text"], failed=True)
            elif block["text"].strip():
                yield stamp.message("assistant", block["text"])

    def _output(self, result: Record) -> str:
        parts = []
        for block in _as_blocks(result.get("content") or ""):
            if block["type"] == "text":
                parts.append(without(block["text"], ["system-reminder"]))
            elif block["type"] == "tool_reference":
                parts.append(block["tool_name"])
            elif block["type"] in ("image", "document"):
                parts.append(placeholder(_media_type(block)))
            else:
                self._bookmark.unknown[f"block/{block['type']}"] += 1
        text = "\n".join(filter(None, parts))
        return self._persisted(text) or text

    def _persisted(self, preview: str) -> str | None:
        if not preview.startswith("<persisted-output>"):
            return None
        return sidecar(self._sidecars, preview.partition("saved to: ")[2].partition("\n")[0])

    def _said(self, stamp: Stamp, row: Record, text: str) -> Iterator[Entry]:
        """Text on the user's side, much of which the person did not type."""
        text = without(text, _INJECTED)

        def tagged(*tags: str) -> list[str]:
            return [found for tag in tags if (found := between(text, f"<{tag}>", f"</{tag}>"))]

        if not text.strip() or text.startswith("<local-command-caveat>"):
            return
        if text.startswith(("<command-name>", "<command-message>")):
            yield stamp.text("command", " ".join(tagged("command-name", "command-args")))
        elif text.startswith("<bash-input>"):
            yield stamp.text("shell_command", "".join(tagged("bash-input")))
        elif text.startswith(("<bash-stdout>", "<bash-stderr>")):
            streams = [
                self._persisted(each) or _unescape(each) for each in tagged("bash-stdout", "bash-stderr")
            ]
            yield stamp.text("shell_output", "\n".join(streams))
        elif text.startswith(("<local-command-stdout>", "<local-command-stderr>")):
            output = tagged("local-command-stdout", "local-command-stderr")
            if output and not row.get("repeatsCompactSummary"):
                yield stamp.text("command_output", "\n".join(output))
        elif text.startswith("<task-notification>"):
            yield stamp.text("report", _unescape("\n\n".join(tagged("summary", "result")) or text))
        elif text.startswith("[Request interrupted by user"):
            yield stamp.entry("interruption")
        elif row.get("isSidechain"):
            yield stamp.text("task", text)
        elif (row.get("origin") or {}).get("kind", "human") != "human":
            yield stamp.text("report", text)
        else:
            yield stamp.message("user", text)


def _as_blocks(content: Any) -> list[Record]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _is_launch(row: Record) -> bool:
    """The result of starting a sub-agent in the background is only instructions to the model."""
    details = row.get("toolUseResult")
    return isinstance(details, dict) and details.get("status") == "async_launched"


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _media_type(block: Record) -> object:
    return block.get("source", {}).get("media_type", block["type"])


def recognise(path: Path, record: Record) -> Transcript | None:
    if not _is_row(record):
        return None
    if path.parent.name == "subagents" or re.fullmatch(r"[0-9a-f-]{36}", path.stem):
        return _transcript(path)
    row = next((row for row in records.first(path) if "uuid" in row and "sessionId" in row), record)
    suffix = f".{row['agentId']}" if row.get("isSidechain") and "agentId" in row else ""
    return Transcript(AGENT, f"{row.get('sessionId', path.stem)}{suffix}", path)


def _is_row(record: Record) -> bool:
    """Anyone's log may have a `user`, a `summary` or a `sessionId`, so it takes several keys to be sure."""
    kind, keys = str(record.get("type")), record.keys()
    if keys >= {"uuid", "parentUuid"}:
        return "sessionId" in keys or "isSidechain" in keys
    if kind in ("user", "assistant"):
        return keys >= {"uuid", "sessionId"} and isinstance(record.get("message"), dict)
    if kind in _HIDDEN_RECORDS and ("-" in kind or keys == {"type", "mode", "sessionId"}):
        return "sessionId" in keys or "snapshot" in keys
    return kind == "summary" and "leafUuid" in keys


def past(env: Mapping[str, str], directories: Sequence[Path]) -> Iterator[tuple[str, Transcript]]:
    # A project's name does not settle it: /a/b-c and /a/b/c share one, and a long one is cut.
    projects = _projects(env)
    for path in [*projects.glob("*/*.jsonl"), *projects.glob("*/*/subagents/**/agent-*.jsonl")]:
        try:
            row = next((row for row in records.first(path) if "cwd" in row and "timestamp" in row), None)
            readable = bool(row or any(records.first(path)) or not path.stat().st_size)
        except PointError:
            row, readable = None, False
        if row and places.belongs(str(row["cwd"]), directories):
            yield str(row["timestamp"]), recognise(path, row) or _transcript(path)
        elif not readable and path.relative_to(projects).parts[0] in map(_slug, directories):
            yield "", _transcript(path)  # Reading it will say what is wrong.


def running(process: Process, settle: bool) -> Call:
    session = process.env.get("CLAUDE_CODE_SESSION_ID")
    began = time.monotonic()
    while True:
        paths = _candidates(process, session)
        if session and len(paths) == 1 and not settle:
            return Call(_transcript(paths[0]))
        turns = {path: _last_turn(path) for path in paths}
        announced = [call for turn in turns.values() for call in turn.announced]
        found = calls.ours([call for turn in turns.values() for call in turn.running] + announced, process)
        late = any(call in announced for call in found)
        # With no ancestry to go by, another agent's `make` is only a guess while ours may yet appear.
        if found and not late and (process.traced or len(paths) == 1 or any(map(calls.runs_point, found))):
            return calls.choose(found, process, "Claude Code")
        patience = _WAIT_ANNOUNCED if late else _WAIT_LIVE if "CLAUDE_PID" in process.env else _WAIT_OTHERWISE
        if time.monotonic() - began > patience:
            break
        time.sleep(0.01)
    if found or not session:
        return calls.choose(found, process, "Claude Code")
    if not paths:
        raise calls.unsure(f"Claude Code has written no transcript for Session {session}")
    if any(not turns[path].over and places.age(path) < _IDLE_SECONDS for path in paths[1:]):
        raise calls.unsure(
            "a sub-agent is at work, and no running call shows whose command this is",
            f"run it in the foreground, or for the main Session add --transcript {paths[0]}",
        )
    return Call(_transcript(paths[0]))


def _candidates(process: Process, session: str | None) -> list[Path]:
    """A Session's transcript and then its sub-agents', which see the same id."""
    projects = _projects(process.env)
    nearby = [projects / _slug(directory) for directory in (process.cwd, *process.cwd.parents)]
    if session:
        name = f"{Path(session).name}.jsonl"
        found = [path for project in nearby if (path := project / name).is_file()]
        found = found or [path for project in projects.glob("*") if (path := project / name).is_file()]
        # A Session that moved to another directory leaves its old file behind.
        sessions = sorted(found, key=places.age)[:1]
    else:  # Earlier versions give a command no id.
        sessions = [path for project in nearby for path in project.glob("*.jsonl") if places.is_recent(path)]
    helpers = [
        path for main in sessions for path in (main.with_suffix("") / "subagents").rglob("agent-*.jsonl")
    ]
    return sessions + [path for path in helpers if places.is_recent(path)]


class _Turn(NamedTuple):
    running: list[Call]
    announced: list[Call]
    """Calls that have started, but whose rows have yet to be written."""
    over: bool


def _last_turn(path: Path) -> _Turn:
    """The state of the last reply, read from the end of the file."""
    transcript = _transcript(path)
    running: list[Call] = []
    started: dict[str, list[Call]] = {}
    written = set()
    reply = over = None

    def shell(row: Record, use: Record) -> list[Call]:
        if use["name"] not in _SHELLS:
            return []
        return [Call(transcript, str(use["input"]["command"]), row.get("timestamp", ""), row.get("cwd", ""))]

    for row in records.latest(path):
        try:
            if row["type"] == "call-started":
                started[row["toolUseId"]] = shell(row, row)
            if row["type"] not in ("user", "assistant") or row.get("isMeta"):
                continue
            blocks = _as_blocks(row["message"]["content"])
            if over is None:
                over = row["type"] == "assistant" and blocks[-1]["type"] == "text"
            if row["type"] == "assistant":
                if reply not in (None, row["message"].get("id", "")):
                    break
                reply = row["message"].get("id", "")
            elif blocks[0]["type"] != "tool_result":
                break
            for block in blocks:
                if block["type"] == "tool_use" and block["id"] not in written:
                    running += shell(row, block)
                written.add(block.get("tool_use_id") or block.get("id"))
        except records.MISSHAPEN:
            continue  # `read` reports it.
    announced = [call for use, found in started.items() if use not in written for call in found]
    return _Turn(running, announced, bool(over))


def _transcript(path: Path) -> Transcript:
    folder = next((folder for folder in path.parents if folder.name == "subagents"), None)
    if folder and path.name.startswith("agent-"):
        return Transcript(AGENT, f"{folder.parent.name}.{path.stem.removeprefix('agent-')}", path)
    return Transcript(AGENT, path.stem, path)


def _projects(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or places.home(env) / ".claude") / "projects"


def _slug(directory: Path) -> str:
    # JavaScript counts a character beyond the basic plane as two.
    return "".join(c if c.isascii() and c.isalnum() else "-" * (1 + (c > "\uffff")) for c in str(directory))[
        :200
    ]
