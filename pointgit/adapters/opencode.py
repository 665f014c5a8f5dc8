"""Read OpenCode: one SQLite database for every project, whose rows change in place, or its JSON export.

Version 2 has tables of its own, and versions before 1.2 kept a file for each row. Both are put into the
shape of version 1's export, a message's `info` and its `parts`, and read as that.
"""

import heapq
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pointgit.adapters import records
from pointgit.adapters.dialects import (
    SKILL,
    Found,
    Reader,
    Stamp,
    counts,
    digest,
    iso,
    placeholder,
    sidecar,
    without,
)
from pointgit.adapters.interface import Call, Entry, Env, Process, Record, Spent, Started, Transcript
from pointgit.adapters.runtime import (
    GONE_SECONDS,
    HOOK_SECONDS,
    Commands,
    McpSettings,
    Runtime,
    choose_call,
    related,
    resolve,
    unsure,
    user_home,
    within_reach,
)
from pointgit.model.errors import PointError

if TYPE_CHECKING:
    import sqlite3

_HIDDEN_PARTS = ("reasoning", "step-start", "step-finish", "patch", "snapshot", "agent", "retry")
_HIDDEN_MESSAGES = (
    "system",
    "synthetic",
    "idle",
    "skill",
    "agent-switched",
    "model-switched",
    "location-switched",
)
_SHELL = "The following tool was executed by the user"
_SINCE = "WHERE session_id = ? AND time_created >= ?"
_RECENT_SESSIONS = 100
_EXPORT_HINT = (
    "export the Session (opencode export ID, or opencode session export ID), then give --transcript FILE"
)

# Version 1 calls `server`, and version 2 `setup`. `opencode run` exits without awaiting a handler, so the
# child process is synchronous. One server may hold several projects, and tells each plugin of them all.
_PLUGIN = """\
import { spawnSync } from "node:child_process"

const commands = %s

function hooksFor(cwd) {
  const briefs = new Map()
  const run = (moment, session_id) => {
    const options = { cwd, input: JSON.stringify({ session_id, cwd }), encoding: "utf8", timeout: %d }
    return spawnSync(commands[moment], { ...options, shell: true }).stdout
  }
  return {
    briefs(session) {
      if (session && !briefs.has(session)) briefs.set(session, run("start", session))
      return briefs.get(session) ? [briefs.get(session)] : []
    },
    ended: (session) => briefs.has(session) && run("turn", session),
  }
}

export default {
  id: "point",
  async server({ directory }) {
    const { briefs, ended } = hooksFor(directory)
    return {
      event: async ({ event }) => void (event.type === "session.idle" && ended(event.properties.sessionID)),
      "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
        system.push(...briefs(sessionID))
      },
    }
  },
  async setup({ location, session, event }) {
    if (!session?.hook) return
    const { briefs, ended } = hooksFor(location.directory)
    await session.hook("context", ({ sessionID, system }) => {
      system.push(...briefs(sessionID).map((text) => ({ type: "text", text })))
    })
    const stop = new AbortController()
    void (async () => {
      for await (const { type, data } of event.subscribe({ signal: stop.signal }))
        if (/^session[.]execution[.](succeeded|failed|interrupted)$/.test(type)) ended(data.sessionID)
    })()
    return () => stop.abort()
  },
}
"""


class _Reader(Reader):
    def __iter__(self) -> Found:
        self.bookmark.cursor = dict(self.bookmark.cursor)
        messages = self._from_database() if records.is_database(self.transcript.path) else self._from_files()
        return self.each(messages, self.entries)

    def _from_files(self) -> Iterator[Record]:
        """Give the messages of an export, or of an early version's file for the Session."""
        path = self.transcript.path
        for document in records.first(path):
            self.delegated = "parentID" in document.get("info", document)
            if "messages" in document:
                yield from document["messages"]
                continue
            storage = path.parent.parent.parent
            for info in _documents(storage / "message" / path.stem):
                parts = _documents(storage / "part" / Path(info.get("id", "")).name)
                yield {"info": info, "parts": list(parts)}

    def _from_database(self) -> Iterator[Record]:
        """Give the messages that may have changed since the bookmark."""
        session, cursor = self.transcript.session, self.bookmark.cursor
        if cursor.setdefault("session", session) != session:
            cursor.clear()
            cursor["session"], self.bookmark.restarted = session, True
        newest = cursor.get("since", 0)
        unfinished = []
        with _open(self.transcript.path) as database:
            self.delegated = any(row.parent for row in database.sessions("id = ?", session))
            for newest, message in database.messages(session, cursor.get("since", 0)):
                if _is_unfinished(message.get("info", message)):
                    unfinished.append(newest)
                yield message
        # A crash leaves a reply unfinished for ever, which must not hold the cursor back for ever.
        cursor["since"] = min([newest, *(time for time in unfinished if time > newest - GONE_SECONDS * 1000)])

    def entries(self, message: Record) -> Found:
        if "info" not in message:
            if message["type"] not in ("user", "assistant"):
                yield from self._other_message(message)
                return
            message = _as_version_1(message)
        info = message["info"]
        if not (info["role"] == "assistant" and info.get("summary")):
            self._texts: Counter[str] = Counter()
            yield from self.each(message["parts"], lambda part: self._part(info, part))
        if error := info.get("error"):
            stamp, name = _stamp(info, "error"), error.get("name") or error["type"]
            if "abort" in name.lower():
                yield stamp.entry("interruption")
            else:
                yield stamp.text("notice", error.get("data", error).get("message") or name, failed=True)
        if info["role"] == "assistant" and not _is_unfinished(info):
            given, *output = counts(tokens := info.get("tokens", {}), "input", "output", "reasoning")
            cached, written = counts(tokens.get("cache"), "read", "write")
            yield Spent(info["time"]["created"], info.get("modelID"), given + written, cached, sum(output))

    def _other_message(self, message: Record) -> Found:
        """Give what version 2 keeps in a message that is neither a prompt nor a reply."""
        kind, info = message["type"], {**message, "role": "user"}
        if kind == "compaction":
            yield _stamp(info, kind).entry("compaction")
        elif kind == "shell":
            yield (stamp := _stamp(info, kind)).text("shell_command", message["command"])
            if not _is_unfinished(message):
                output = message.get("output") or ""
                output = output if isinstance(output, str) else output["output"]
                yield stamp.part("result").text("shell_output", output, failed=bool(message.get("exit")))
        elif kind not in _HIDDEN_MESSAGES:
            self.skip(kind)

    def _part(self, info: Record, part: Record) -> Found:
        kind = part["type"]
        if kind == "text":
            yield from self._text(info, part)
        elif kind == "tool":
            yield from self._tool(info, part)
        elif kind == "file":
            yield _stamp(info, kind, part.get("url")).attachment(part.get("mime"))
        elif kind == "subtask":
            yield _stamp(info, kind, part["prompt"]).text("command", f"/{part.get('command', part['agent'])}")
        elif kind == "compaction":
            yield _stamp(info, kind).entry("compaction")
        elif kind not in _HIDDEN_PARTS:
            self.skip(f"part/{kind}")

    def _text(self, info: Record, part: Record) -> Found:
        text = part["text"]
        if part.get("synthetic") and text == _SHELL:
            self.bookmark.cursor["shell"] = info["id"]
        if part.get("synthetic") or part.get("ignored"):
            return
        # Version 2 keeps no time for a text, not even one from version 1, so repeats go by their number.
        untimed = _stamp(info, "text", text, self._texts[text] or None)
        self._texts[text] += 1
        start = part.get("time", {}).get("start")
        stamp = untimed if start is None else _stamp(info, "text", text, start)
        is_user = info["role"] == "user"
        is_streaming = "completed" not in info["time"] and "time" in part and "end" not in part["time"]
        if is_user or not is_streaming:
            for entry in (self.said if is_user else self.replied)(stamp, text):
                assert isinstance(entry, Entry)
                yield entry if start is None else entry._replace(alias=untimed.key)

    def _tool(self, info: Record, part: Record) -> Found:
        state, name, call_id = part["state"], part["tool"], part["callID"]
        if state["status"] in ("pending", "streaming"):  # Its arguments are still coming.
            return
        stamp = _stamp(info, name, call_id)
        typed = name == "bash" and info.get("parentID", "") == self.bookmark.cursor.get("shell")
        if typed:
            yield stamp.text("shell_command", state["input"]["command"])
        else:
            yield stamp.call(call_id, name, state["input"])
        if state["status"] == "running":
            return
        failed = state["status"] == "error" or bool((state.get("metadata") or {}).get("exit"))
        output = SKILL if name == "skill" and not failed else self._output(state)
        ended = state.get("time", {}).get("end")
        stamp = Stamp(f"{stamp.key}:result", iso(ended) if ended else stamp.timestamp)
        if typed:
            yield stamp.text("shell_output", output, failed=failed)
        else:
            yield stamp.result(call_id, name, output, failed=failed)

    def _output(self, state: Record) -> str:
        """Return a finished call's output, whole if it was cut and moved to a file."""
        home, metadata = self.transcript.path.parent, state.get("metadata") or {}
        output = state["error"] if state["status"] == "error" else state["output"]
        if "outputPath" in metadata:
            output = sidecar(home / "tool-output", metadata["outputPath"]) or output
        elif metadata.get("truncated") and (
            named := re.search(r"full output saved to (.*)\]$", output[-1000:])
        ):
            output = sidecar(home / "shell" / Path(named[1]).parent.name, named[1]) or output
        images = [placeholder(file.get("mime")) for file in state.get("attachments") or ()]
        return "\n".join([without(output, ["system-reminder"]), *images])


class OpenCode(Runtime):
    agent = "opencode"
    title = "OpenCode"
    programs: tuple[str, ...] = ("opencode", "opencode2")
    folder = ".opencode"
    windows_shell = "cmd"
    session_variable = "OPENCODE_SESSION_ID"
    pid_variable = "OPENCODE_PID"
    reader = _Reader
    shell_tools = ("bash", "shell")
    edit_tools = {
        "edit": {"path": "filePath", "old": "oldString", "new": "newString"},
        "multiedit": {"path": "filePath", "parts": "edits", "old": "oldString", "new": "newString"},
        "write": {"path": "filePath", "whole": "content"},
        "apply_patch": {"patch": "patchText"},
    }
    declined = r"The user rejected permission [^\n]*? with the following feedback: (.*)"

    def home(self, env: Env) -> Path:
        return Path(env.get("XDG_DATA_HOME") or user_home(env) / ".local" / "share") / self.agent

    def files(self, env: Env) -> list[Path]:
        # Each release channel has a database of its own.
        home, named = self.home(env), env.get(f"{self.agent.upper()}_DB")
        paths = [home / named] if named else sorted(home.glob(f"{self.agent}*.db"))
        return list(filter(Path.is_file, paths))

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        info = record.get("info")
        if "type" not in record and isinstance(info, dict) and isinstance(record.get("messages"), list):
            return Transcript(self.agent, str(info.get("id", path.stem)), path)
        is_session = "type" not in record and record.keys() >= {"id", "projectID", "directory"}
        return Transcript(self.agent, str(record["id"]), path) if is_session else None

    def other_log(self, record: Record) -> str | None:
        printed = record.keys() >= {"sessionID", "part"}
        return "the output of `opencode run --format json`" if printed else None

    def in_database(self, path: Path, process: Process) -> Transcript:
        with _open(path) as database:
            sessions = database.sessions("parent_id IS NULL")
        if process.env.get("OPENCODE") and (found := within_reach([*self._running(path)], process)):
            return choose_call(found, process, self.title).transcript
        if len(sessions) > 1:
            sessions = [row for row in sessions if related(process.cwd, row.directory)]
        if len(sessions) != 1:
            raise unsure(
                f"{path} holds {len(sessions)} {self.title} Sessions for this directory", _EXPORT_HINT
            )
        return Transcript(self.agent, sessions[0].id, path)

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        stored = set()
        for path in self.files(env):
            try:
                with _open(path) as database:
                    rows = database.sessions()
            except PointError:
                yield Started("", Transcript(self.agent, "", path), None)
                continue
            stored |= {row.id for row in rows}
            yield from (
                Started(iso(row.created), Transcript(self.agent, row.id, path), row.directory) for row in rows
            )
        # The upgrade to a database left these files behind.
        yield from self.starts(
            path for path in self.home(env).glob("storage/session/*/*.json") if path.stem not in stored
        )

    def started(self, path: Path) -> Started:
        info = next(records.first(path), {})
        return Started(
            iso(info["time"]["created"]), Transcript(self.agent, info["id"], path), info["directory"]
        )

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        for path in self.files(env):
            with _open(path) as database:
                if database.sessions("id = ?", session):
                    return Transcript(self.agent, session, path)
        return None

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        children = [transcript._replace(session=row.id) for row in _rows(transcript, "parent_id = ?")]
        return [each for child in children for each in (child, *self.subagents(child))]

    def parent(self, transcript: Transcript) -> str | None:
        return next((row.parent for row in _rows(transcript, "id = ?")), None)

    def running(self, process: Process, settle: bool) -> Call:
        found = [call for path in self.files(process.env) for call in self._running(path)]
        session = process.env.get(self.session_variable)
        if session and (transcript := self.locate(session, process.env, process.cwd)):
            return next((call for call in found if call.transcript == transcript), Call(transcript))
        return choose_call(within_reach(found, process), process, self.title)

    def _running(self, path: Path) -> Iterator[Call]:
        """Give the unfinished shell calls in the last reply of each recent Session."""
        with _open(path) as database:
            for row in database.sessions(f"1 ORDER BY time_updated DESC LIMIT {_RECENT_SESSIONS}"):
                transcript = Transcript(self.agent, row.id, path)
                for part in database.unfinished_parts(row.id):
                    state = part.get("state", {})
                    if part.get("tool") in self.shell_tools and state.get("status") == "running":
                        arguments, started = state["input"], iso(state["time"]["start"])
                        where = resolve(row.directory, arguments.get("workdir"))
                        yield Call(transcript, arguments.get("command", ""), started, where)

    def mcp_settings(self, command: Sequence[str]) -> McpSettings:
        return McpSettings(f"{self.folder}/{self.agent}.json", "mcp", {"type": "local", "command": command})

    def hook_files(self, commands: Commands) -> dict[str, Record | str]:
        return {
            f"{self.folder}/plugins/point.js": _PLUGIN % (json.dumps(commands, indent=2), HOOK_SECONDS * 1000)
        }

    def brief(self, text: str) -> str:
        return text


RUNTIME = OpenCode()


class _Session(NamedTuple):
    id: str
    parent: str | None
    directory: str
    created: int


class _Database:
    """Query the tables of both versions. An upgraded database has both, and a Session may be in each."""

    def __init__(self, connection: "sqlite3.Connection") -> None:
        self._query = connection.execute
        names = {name for (name,) in self._query("SELECT name FROM sqlite_master")}
        self._version_2, self._part_rows = "session_v2" in names, "session_part" in names
        self._version_1 = "session" in names or not self._version_2

    def sessions(self, condition: str = "1", *values: str) -> list[_Session]:
        """Return the Sessions that meet an SQL condition, each once."""
        found = {}
        for table in ["session"] * self._version_1 + ["session_v2"] * self._version_2:
            query = f"SELECT id, parent_id, directory, time_created FROM {table} WHERE {condition}"
            found.update({row[0]: _Session(*row) for row in self._query(query, values)})
        return list(found.values())

    def messages(self, session: str, since: int) -> Iterator[tuple[int, Record]]:
        """Give a Session's messages from a time on, each with its time."""
        old = self._messages_1(session, since) if self._version_1 else ()
        new = self._messages_2(session, since) if self._version_2 else ()
        return heapq.merge(old, new, key=lambda each: each[0])

    def unfinished_parts(self, session: str) -> Iterator[Record]:
        """Give the parts of the last reply, unless it is finished. Prompts may be queued after it."""
        newest = "WHERE session_id = ? ORDER BY time_created DESC, id DESC"
        queries = [f"SELECT NULL, data FROM message {newest}"] * self._version_1
        queries += [f"SELECT type, data FROM session_message {newest}"] * self._version_2
        for query in queries:
            infos = ({"role": kind, **_decode(data)} for kind, data in self._query(query, [session]))
            last = next((info for info in infos if info["role"] == "assistant"), {})
            if _is_unfinished(last) and "time" in last:
                for _, message in self.messages(session, last["time"]["created"]):
                    if message.get("type", "assistant") == "assistant":
                        yield from (message if "info" in message else _as_version_1(message))["parts"]

    def _messages_1(self, session: str, since: int) -> Iterator[tuple[int, Record]]:
        query = f"SELECT id, time_created, data FROM message {_SINCE} ORDER BY time_created, id"
        for message, created, data in self._query(query, [session, since]):
            rows = self._query("SELECT data FROM part WHERE message_id = ? ORDER BY id", [message])
            parts = [_decode(part) for (part,) in rows]
            yield created, {"info": {**_decode(data), "id": message}, "parts": parts}

    def _messages_2(self, session: str, since: int) -> Iterator[tuple[int, Record]]:
        # The upgrade copies messages under their ids, but drops times that their keys are made of.
        new = "AND id NOT IN (SELECT id FROM message)" * self._version_1
        query = f"SELECT id, type, time_created, data FROM session_message {_SINCE} {new} ORDER BY seq"
        parts_query = "SELECT data FROM session_part WHERE message_id = ? ORDER BY ordinal"
        for message, kind, created, data in self._query(query, [session, since]):
            record = {**_decode(data), "id": message, "type": kind}
            if self._part_rows and kind == "assistant":  # Where a reply has rows here, they are its content.
                parts = [_decode(part) for (part,) in self._query(parts_query, [message])]
                record["content"] = parts or record.get("content")
            yield created, record


@contextmanager
def _open(path: Path) -> Iterator[_Database]:
    with records.open_database(path, _EXPORT_HINT) as connection:
        yield _Database(connection)


def _rows(transcript: Transcript, condition: str) -> list[_Session]:
    """Return the Sessions that meet an SQL condition on this one's id. An export holds no others."""
    if not records.is_database(transcript.path):
        return []
    with _open(transcript.path) as database:
        return database.sessions(condition, transcript.session)


def _as_version_1(message: Record) -> Record:
    """Reshape a prompt or a reply of version 2."""
    info = {**message, "role": message["type"], "modelID": message.get("model", {}).get("id")}
    if message["type"] == "user":
        files = [{**file, "type": "file", "url": at} for at, file in enumerate(message.get("files") or ())]
        return {"info": info, "parts": [{"type": "text", "text": message["text"]}, *files]}
    parts = []
    for number, part in enumerate(content := message.get("content") or [], 1):
        if part.get("type") == "tool":
            parts.append(_tool_as_version_1(part))
        else:  # Text has ended once something follows it.
            has_ended = number < len(content) or "streamed" in message["time"]
            parts.append({**part, "time": {"end": True} if has_ended else {}})
    return {"info": info, "parts": parts}


def _tool_as_version_1(part: Record) -> Record:
    state, time = part["state"], part.get("time", {})
    output = "\n".join(each.get("text", placeholder(each.get("mime"))) for each in state.get("content") or ())
    error = state.get("error") or {}
    state = {
        **state,
        "output": output,
        "error": error if isinstance(error, str) else error.get("message", output),
        "time": {"start": time.get("ran", time.get("created", 0)), "end": time.get("completed")},
    }
    return {"type": "tool", "tool": part["name"], "callID": part["id"], "state": state}


def _is_unfinished(info: Record) -> bool:
    """Tell whether a reply, or a command of the person's, is still being written."""
    kind = info.get("role", info.get("type"))
    return kind in ("assistant", "shell") and "completed" not in info.get("time", ())


def _stamp(info: Record, *identity: object) -> Stamp:
    """Make a key that survives a fork, which gives every row a new id but keeps its time and content."""
    created = info["time"]["created"]
    return Stamp(digest(created, info["role"], *identity), iso(created))


def _documents(folder: Path) -> Iterator[Record]:
    return (_decode(path.read_text("utf-8-sig", "replace")) for path in sorted(folder.glob("*.json")))


def _decode(data: str) -> Record:
    """Decode a row. A damaged one is an empty record, which the reader then counts."""
    return next(iter(records.split(data)[0]), {})
