"""Read Claude Code: JSONL that only grows, with a file for each Session and each sub-agent."""

import re
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.adapters import records
from pointgit.adapters.dialects import (
    Found,
    Reader,
    Stamp,
    as_blocks,
    between,
    counts,
    digest,
    sidecar,
    without,
)
from pointgit.adapters.interface import Bookmark, Call, Env, Process, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import (
    Commands,
    McpSettings,
    Moment,
    Runtime,
    age,
    choose_call,
    hook_settings,
    is_recent,
    likely_calls,
    runs_point,
    unsure,
)
from pointgit.model.errors import PointError

AGENT = "claude-code"

_HIDDEN_RECORDS = frozenset(
    """agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route
    api-request-shape atis-latch attribution-snapshot call-started content-replacement cost-state
    custom-title file-history-delta file-history-snapshot last-prompt mode permission-mode pr-link progress
    summary tag tools-used worktree-state""".split()  # noqa: SIM905
)
_HIDDEN_SYSTEM = frozenset(
    """api_error away_summary bridge_status informational microcompact_boundary stop_hook_summary
    turn_duration""".split()  # noqa: SIM905
)
# Text that Claude Code puts into the mouth of the model or the user.
_FILLER = ("No response requested.", "(no content)", "Tool loaded.")
_NOTICES = re.compile(r"\w+ hook feedback:|Unknown (skill|slash command): \S+$")
_FROM_AGENT = re.compile(
    r"(Another Claude session sent a message[^\n]*\s*)?"
    r"<(teammate-message|cross-session-message|agent-message|channel|(agent|bash)-notification)[ >]"
)

# Rows reach the disk after the command has started. How long to wait for them, in seconds:
_WAIT_ANNOUNCED = 3.0  # a `call-started` row has promised them
_WAIT_LIVE = 1.0  # Claude Code itself set the variables, but a person's `!point` has no row to come
_WAIT_OTHERWISE = 0.2
_IDLE_SECONDS = 600


class _Reader(Reader):
    """Read rows in file order, because the parent chain drops the results of parallel calls."""

    opening = '{"parentUuid"'
    injected = (
        "system-reminder",
        "ide_opened_file",
        "ide_selection",
        "ide_diagnostics",
        "user-prompt-submit-hook",
    )

    def __init__(self, transcript: Transcript, bookmark: Bookmark) -> None:
        super().__init__(transcript, bookmark)
        path = transcript.path
        folder = next((folder for folder in path.parents if folder.name == "subagents"), None)
        self._sidecars = (folder.parent if folder else path.with_suffix("")) / "tool-results"
        self._queue = _Queue(path, bookmark)
        self._row: Record = {}
        self._spent: object = None

    def entries(self, row: Record) -> Found:
        kind = row.get("type")
        if kind in _HIDDEN_RECORDS or row.get("isCompactSummary"):
            return
        stamp = Stamp(str(row.get("uuid") or digest(row)), str(row.get("timestamp", "")))
        if kind == "queue-operation":
            self._queue.follow(row)
        elif kind in ("user", "assistant"):
            yield from self._message(stamp, row, row["message"])
        elif kind == "attachment":
            # The one attachment that is not injected context: what arrived while a turn was running.
            if (queued := row["attachment"]).get("type") == "queued_command":
                self._queue.shown(queued["prompt"])
                yield from self._content(stamp, {**row, **queued}, queued["prompt"])
        elif kind != "system":
            self.skip(kind)
        elif (subtype := row.get("subtype")) == "compact_boundary":
            yield stamp.entry("compaction")
        elif subtype == "local_command":
            yield from self._content(stamp, row, row["content"])
        elif subtype not in _HIDDEN_SYSTEM:
            self.skip(f"system/{subtype}")

    def _message(self, stamp: Stamp, row: Record, message: Record) -> Found:
        content = message["content"]
        if self.bookmark.cursor.get("queue"):
            yield from self._queued(row, content)
        yield from self._content(stamp, row, content)
        # Each block of a reply has a row, and every one of them repeats the usage so far.
        spent = message.get("id", stamp.key), message.get("usage")
        if row["type"] == "assistant" and spent != self._spent and not _is_synthetic(row):
            self._spent = spent
            names = (
                "input_tokens",
                "cache_creation_input_tokens",
                "cache_read_input_tokens",
                "output_tokens",
            )
            plain, written, cached, output = counts(message.get("usage"), *names)
            yield Spent(spent[0], message.get("model"), plain + written, cached, output)

    def _queued(self, row: Record, content: Any) -> Found:
        """Give the queued prompts that come before this row."""
        is_prompt = row["type"] == "user" and not row.get("isMeta") and not _results(content)
        if is_prompt or row["type"] == "assistant":
            for key, queued in self._queue.unshown():
                yield from self._content(Stamp(key, queued["timestamp"]), queued, queued["content"])
            if is_prompt:
                self._queue.prompted(content)
            else:
                self._queue.answered()

    def _content(self, stamp: Stamp, row: Record, content: Any) -> Found:
        self._row = row
        return self.anthropic(stamp, row["type"], _results(content) if row.get("isMeta") else content)

    def output(self, tool: str, text: str) -> tuple[str, bool]:
        details = self._row.get("toolUseResult")
        if isinstance(details, dict) and details.get("status") == "async_launched":
            return "[sub-agent started]", False  # The rest is instructions to the model.
        return self._persisted(text) or text, False

    def _persisted(self, preview: str) -> str | None:
        if not preview.startswith("<persisted-output>"):
            return None
        return sidecar(self._sidecars, preview.partition("saved to: ")[2].partition("\n")[0])

    def replied(self, stamp: Stamp, text: str) -> Found:
        if text in _FILLER:
            return
        if _is_synthetic(self._row):
            yield stamp.text("notice", text, failed=bool(self._row.get("isApiErrorMessage")))
        else:
            yield from super().replied(stamp, text)

    def said(self, stamp: Stamp, text: str) -> Found:
        """Sort text on the user's side, much of which the person did not type."""
        row, text = self._row, without(text, self.injected)

        def tagged(*tags: str) -> list[str]:
            return [found for tag in tags if (found := between(text, f"<{tag}>", f"</{tag}>"))]

        if not text.strip() or text in _FILLER or text.startswith("<local-command-caveat>"):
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
        elif _NOTICES.match(text):
            yield stamp.text("notice", text)
        elif _FROM_AGENT.match(text):
            yield stamp.text("report", text[text.index("<") : text.rindex(">") + 1])
        elif row.get("isSidechain"):
            yield stamp.text("task", text)
        elif (row.get("origin") or {}).get("kind", "human") != "human":
            yield stamp.text("report", text)
        else:
            yield stamp.message("user", text)


class _Queue:
    """Follow the prompts that were typed during a turn.

    `dequeue` makes one the next turn's prompt, `popAll` takes them back, and `remove` hands one to the
    running turn. Earlier versions write no row for that last kind, so its text is only in its `enqueue`.
    The cursor holds each as its key, a digest of its text and a state, and never the text.
    """

    def __init__(self, path: Path, bookmark: Bookmark) -> None:
        self._path, self._bookmark = path, bookmark
        self._rows: dict[str, Record] = {}

    @property
    def _items(self) -> list[Record]:
        items: list[Record] = self._bookmark.cursor.setdefault("queue", [])
        return items

    def follow(self, row: Record) -> None:
        operation, content = row["operation"], row.get("content")
        if operation == "enqueue":
            key = digest(row.get("timestamp"), content)
            self._rows[key] = row
            self._items.append({"key": key, "text": _text_digest(content), "state": "waiting"})
        elif item := self._find(content, "waiting"):
            if operation == "remove" and "absorbed" in row.get("reason", "absorbed"):
                item["state"] = "removed"
            elif operation == "dequeue":
                item["state"] = "dequeued"
            else:
                item["state"] = "withdrawn"
                for other in self._items if operation == "popAll" else ():
                    other["state"] = "withdrawn" if other["state"] == "waiting" else other["state"]

    def shown(self, content: object) -> None:
        """Note that a prompt has a row of its own after all."""
        if item := self._find(content, "removed", "waiting"):
            item["text"] = None

    def prompted(self, content: object) -> None:
        """Note the start of a turn, which shows what a `dequeue` really took."""
        taken, meant = self._find(None, "dequeued"), self._find(content, "dequeued", "waiting")
        if not taken:  # The person typed this at an idle prompt, so whatever still waits died with a process.
            self._items.clear()
        elif meant and meant["state"] == "waiting" and meant["text"] == _text_digest(content):
            taken["state"], meant["state"] = "waiting", "dequeued"

    def unshown(self) -> Iterator[tuple[str, Record]]:
        """Give the key and the `enqueue` row of each prompt that the turn took with no row to show it."""
        items = self._items
        keys = [item["key"] for item in items if item["state"] == "removed" and item["text"]]
        items[:] = [item for item in items if item["state"] in ("waiting", "dequeued")]
        for key in keys:
            row = self._rows.pop(key, None) or self._look_back(key)
            if row.get("content"):
                yield key, row
            else:
                self._bookmark.unknown["queued prompt with no text"] += 1

    def answered(self) -> None:
        """Forget the prompts that began this turn."""
        self._items[:] = [item for item in self._items if item["state"] != "dequeued"]

    def _find(self, content: object, *states: str) -> Record | None:
        """Return the item with this text, or else the oldest."""
        found = [item for state in states for item in self._items if item["state"] == state]
        text = _text_digest(content) if content and found else ""
        return next((item for item in found if item["text"] == text), found[0] if found else None)

    def _look_back(self, key: str) -> Record:
        lines = (line for line in records.backwards(self._path) if b'"enqueue"' in line)
        rows = (row for line in lines for row in records.split(line.decode("utf-8", "replace"))[0])
        return next((row for row in rows if digest(row.get("timestamp"), row.get("content")) == key), {})


class ClaudeCode(Runtime):
    agent = AGENT
    title = "Claude Code"
    programs = ("claude",)
    folder = ".claude"
    home_variable = "CLAUDE_CONFIG_DIR"
    session_variable = "CLAUDE_CODE_SESSION_ID"
    pid_variable = "CLAUDE_PID"
    transcripts = ("projects/*/*.jsonl", "projects/*/*/subagents/**/agent-*.jsonl")
    reader = _Reader
    shell_tools = ("Bash", "PowerShell")
    skill_folder = ".claude/skills"
    declined = (
        r"(?:The user doesn't want to proceed|Permission for this tool use was denied)[^\n]*he user said:\s"
        r"(?!The user wants to clarify)(.*?)(?:\n\nNote: The user's next message.*)?$"
    )
    trust = "a question whether you trust this folder, if it is new"
    personal = True
    project_variable = "CLAUDE_PROJECT_DIR"

    def user_skill_folder(self, env: Env) -> Path:
        return self.home(env) / "skills"

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        if not _is_row(record):
            return None
        if path.parent.name == "subagents" or re.fullmatch(r"[0-9a-f-]{36}", path.stem):
            return _transcript(path)
        row = next((row for row in records.first(path) if "uuid" in row and "sessionId" in row), record)
        suffix = f".{row['agentId']}" if row.get("isSidechain") and "agentId" in row else ""
        return Transcript(AGENT, f"{row.get('sessionId', path.stem)}{suffix}", path)

    def other_log(self, record: Record) -> str | None:
        printed = "parent_tool_use_id" in record or record.get("subtype") == "init"
        return (
            "Claude Code's stream-json output"
            if printed and record.keys() >= {"uuid", "session_id"}
            else None
        )

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        # A project's name does not settle it: /a/b-c and /a/b/c share one, and a long one is cut.
        slugs = {_slug(directory): directory for directory in directories}
        for path in self.files(env):
            try:
                row = next((row for row in records.first(path) if "cwd" in row and "timestamp" in row), None)
                readable = bool(row or any(records.first(path)) or not path.stat().st_size)
            except PointError:
                row, readable = None, False
            if row:
                yield Started(
                    str(row["timestamp"]), self.recognise(path, row) or _transcript(path), str(row["cwd"])
                )
            elif not readable and (top := slugs.get(path.relative_to(self.home(env)).parts[1])):
                yield Started("", _transcript(path), str(top))

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        name = f"{Path(session).name}.jsonl"
        found = [path for project in self._nearby(env, cwd) if (path := project / name).is_file()]
        everywhere = self.home(env).glob("projects/*")
        found = found or [path for project in everywhere if (path := project / name).is_file()]
        # A Session that moved to another directory leaves its old file behind.
        return _transcript(min(found, key=age)) if found else None

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        folder = transcript.path.with_suffix("") / "subagents"
        return [_transcript(path) for path in sorted(folder.rglob("agent-*.jsonl"))]

    def mcp_settings(self, command: Sequence[str]) -> McpSettings:
        return McpSettings(".mcp.json", "mcpServers", {"command": command[0], "args": command[1:]})

    def hook_files(self, commands: Commands) -> dict[str, Record]:
        events: dict[str, Moment] = {"SessionStart": "start", "Stop": "turn", "SessionEnd": "end"}
        return {".claude/settings.local.json": hook_settings(commands, events)}

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        # Several runtimes run the hooks in Claude Code's settings too. At a start the file may not exist yet.
        path = Path(payload.get("transcript_path") or "")
        try:
            rows = records.first(path)
            first = next(rows, None)
        except PointError:
            first = None  # Reading it will say what is wrong.
        if first is None:
            own = path.name == f"{payload.get('session_id')}.jsonl" and "cursor_version" not in payload
            return _transcript(path) if own else None
        return next(filter(None, (self.recognise(path, row) for row in chain([first], rows))), None)

    def answered(self, transcript: Transcript, payload: Record) -> bool:
        # In a terminal, the answer is written after `Stop` starts.
        if not (answer := str(payload.get("last_assistant_message") or "").strip()):
            return True
        rows = (row for row in records.latest(transcript.path) if row.get("type") in ("user", "assistant"))
        last = next(rows, {})
        blocks = as_blocks(last["message"]["content"]) if last.get("type") == "assistant" else []
        text = str(blocks[-1].get("text", "")).strip() if blocks else ""
        # The turn before may have ended in the same words.
        prompt = next((row.get("promptId") for row in rows if row["type"] == "user"), None)
        return (
            bool(text)
            and answer.endswith(text)
            and (not prompt or payload.get("prompt_id", prompt) == prompt)
        )

    def running(self, process: Process, settle: bool) -> Call:
        session = process.env.get(self.session_variable)
        began = time.monotonic()
        while True:
            paths = self._candidates(process, session)
            if session and len(paths) == 1 and not settle:
                return Call(_transcript(paths[0]))
            turns = {path: _last_turn(path) for path in paths}
            announced = [call for turn in turns.values() for call in turn.announced]
            found = likely_calls(
                [call for turn in turns.values() for call in turn.running] + announced, process
            )
            late = any(call in announced for call in found)
            # With no ancestry, another agent's `make` is only a guess while ours may yet appear.
            if found and not late and (process.traced or len(paths) == 1 or any(map(runs_point, found))):
                return choose_call(found, process, self.title)
            patience = (
                _WAIT_ANNOUNCED
                if late
                else _WAIT_LIVE
                if self.pid_variable in process.env
                else _WAIT_OTHERWISE
            )
            if time.monotonic() - began > patience:
                break
            time.sleep(0.01)
        if found or not session:
            return choose_call(found, process, self.title)
        if not paths:
            raise unsure(f"Claude Code has written no transcript for Session {session}")
        if any(not turns[path].over and age(path) < _IDLE_SECONDS for path in paths[1:]):
            raise unsure(
                "a sub-agent is at work, and no running call shows whose command this is",
                f"run it in the foreground, or for the main Session add --transcript {paths[0]}",
            )
        return Call(_transcript(paths[0]))

    def _candidates(self, process: Process, session: str | None) -> list[Path]:
        """Return a Session's transcript and then its sub-agents', which see the same id."""
        if session:
            mains = list(filter(None, [self.locate(session, process.env, process.cwd)]))
        else:  # Earlier versions give a command no id.
            nearby = self._nearby(process.env, process.cwd)
            mains = [_transcript(path) for each in nearby for path in each.glob("*.jsonl") if is_recent(path)]
        helpers = [each for main in mains for each in self.subagents(main) if is_recent(each.path)]
        return [each.path for each in mains + helpers]

    def _nearby(self, env: Env, cwd: Path) -> list[Path]:
        return [self.home(env) / "projects" / _slug(directory) for directory in (cwd, *cwd.parents)]


RUNTIME = ClaudeCode()


def _results(content: Any) -> list[Record]:
    return [block for block in as_blocks(content) if block["type"] == "tool_result"]


def _is_synthetic(row: Record) -> bool:
    return bool(row.get("isApiErrorMessage")) or row["message"].get("model") == "<synthetic>"


def _text_digest(content: Any) -> str:
    return digest("".join(block.get("text", "") for block in as_blocks(content or "")).strip())[:8]


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _is_row(record: Record) -> bool:
    """Tell Claude Code's rows by several keys, since any log may have a `user` or a `sessionId`."""
    kind, keys = str(record.get("type")), record.keys()
    if "systemPayload" in keys or (isinstance(message := record.get("message"), dict) and "parts" in message):
        return False  # Qwen Code's.
    if keys >= {"uuid", "parentUuid"}:
        return "sessionId" in keys or "isSidechain" in keys
    if kind in ("user", "assistant"):
        return keys >= {"uuid", "sessionId"} and isinstance(record.get("message"), dict)
    if (kind in _HIDDEN_RECORDS or kind == "queue-operation") and (
        "-" in kind or keys == {"type", "mode", "sessionId"}
    ):
        return "sessionId" in keys or "snapshot" in keys
    return kind == "summary" and "leafUuid" in keys


class _Turn(NamedTuple):
    running: list[Call]
    announced: list[Call]
    """Calls that have started, but whose rows have yet to be written."""
    over: bool


def _last_turn(path: Path) -> _Turn:
    """Read the state of the last reply from the end of the file."""
    transcript = _transcript(path)
    running: list[Call] = []
    started: dict[str, list[Call]] = {}
    written = set()
    reply = over = None

    def shell(row: Record, use: Record) -> list[Call]:
        if use["name"] not in RUNTIME.shell_tools:
            return []
        return [Call(transcript, str(use["input"]["command"]), row.get("timestamp", ""), row.get("cwd", ""))]

    for row in records.latest(path):
        try:
            if row["type"] == "call-started":
                started[row["toolUseId"]] = shell(row, row)
            if row["type"] not in ("user", "assistant") or row.get("isMeta"):
                continue
            blocks = as_blocks(row["message"]["content"])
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


def _slug(directory: Path) -> str:
    # JavaScript counts a character beyond the basic plane as two.
    return "".join(c if c.isascii() and c.isalnum() else "-" * (1 + (c > "\uffff")) for c in str(directory))[
        :200
    ]
