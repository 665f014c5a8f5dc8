"""OpenCode: one SQLite database for every project, whose rows change in place, or its JSON export."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from pointgit.adapters import calls, places, records
from pointgit.adapters.entries import SKILL, Stamp, digest, iso, placeholder, sidecar, without
from pointgit.adapters.interface import Bookmark, Call, Entry, Process, Record, Transcript
from pointgit.model.errors import PointError

AGENT = "opencode"

_HIDDEN_PARTS = ("reasoning", "step-start", "step-finish", "patch", "snapshot", "agent", "retry")
_SHELL = "The following tool was executed by the user"
_RECENT_SESSIONS = 100
_EXPORT_HINT = "opencode export ID > session.json, then give --transcript session.json"


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    bookmark.cursor = dict(bookmark.cursor)
    messages = _stored if records.is_database(transcript.path) else _exported
    reader = _Reader(transcript.path.parent / "tool-output", bookmark)
    return records.convert(messages(transcript, bookmark), bookmark, reader.entries)


def _exported(transcript: Transcript, bookmark: Bookmark) -> Iterator[Record]:
    for document in records.read(transcript.path, Bookmark(), '{"info"'):
        bookmark.cursor["subagent"] = "parentID" in document["info"]
        yield from document["messages"]


def _stored(transcript: Transcript, bookmark: Bookmark) -> Iterator[Record]:
    """The messages that may have changed since the bookmark, in the shape that an export gives them."""
    cursor = bookmark.cursor
    if cursor.setdefault("session", transcript.session) != transcript.session:
        cursor.clear()
        cursor["session"], bookmark.restarted = transcript.session, True
    newest = cursor.get("since", 0)
    unfinished = []
    with _database(transcript.path) as database:
        parents = database.execute("SELECT parent_id FROM session WHERE id = ?", [transcript.session])
        cursor["subagent"] = any(parent for (parent,) in parents)
        for message, created, data in database.execute(
            "SELECT id, time_created, data FROM message WHERE session_id = ? AND time_created >= ?"
            " ORDER BY time_created, id",
            [transcript.session, newest],
        ):
            info, newest = _decode(data), created
            if info.get("role") == "assistant" and "completed" not in info.get("time", ()):
                unfinished.append(created)
            yield {"info": {**info, "id": message}, "parts": _parts(database, message)}
    # A crash leaves a reply unfinished for ever, which must not hold the cursor back for ever.
    cursor["since"] = min(
        [newest, *(time for time in unfinished if time > newest - places.GONE_SECONDS * 1000)]
    )


class _Reader:
    def __init__(self, sidecars: Path, bookmark: Bookmark) -> None:
        self._sidecars = sidecars
        self._bookmark = bookmark

    def entries(self, message: Record) -> Iterator[Entry]:
        info = message["info"]
        if info["role"] == "assistant" and info.get("summary"):
            return
        yield from records.convert(message["parts"], self._bookmark, lambda part: self._part(info, part))
        if error := info.get("error"):
            stamp = _stamp(info, "error")
            if error["name"] == "MessageAbortedError":
                yield stamp.entry("interruption")
            else:
                yield stamp.text("notice", error.get("data", {}).get("message") or error["name"], failed=True)

    def _part(self, info: Record, part: Record) -> Iterator[Entry]:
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
            self._bookmark.unknown[f"part/{kind}"] += 1

    def _text(self, info: Record, part: Record) -> Iterator[Entry]:
        text, cursor = part["text"], self._bookmark.cursor
        if part.get("synthetic") and text == _SHELL:
            cursor["shell"] = info["id"]
        if part.get("synthetic") or part.get("ignored") or not text.strip():
            return
        stamp = _stamp(info, "text", text, part.get("time", {}).get("start"))
        if info["role"] == "user":
            yield stamp.text("task", text) if cursor["subagent"] else stamp.message("user", text)
        elif "completed" in info["time"] or "end" in part.get("time", ["end"]):  # Else it is still streaming.
            yield stamp.message("assistant", text)

    def _tool(self, info: Record, part: Record) -> Iterator[Entry]:
        state, name, call_id = part["state"], part["tool"], part["callID"]
        if state["status"] == "pending":  # Its arguments are still streaming.
            return
        stamp = _stamp(info, name, call_id)
        typed = name == "bash" and info.get("parentID", "") == self._bookmark.cursor.get("shell")
        if typed:
            yield stamp.text("shell_command", state["input"]["command"])
        else:
            yield stamp.call(call_id, name, state["input"])
        if state["status"] == "running":
            return
        metadata = state.get("metadata") or {}
        failed = state["status"] == "error" or bool(metadata.get("exit"))
        output = state["error"] if state["status"] == "error" else state["output"]
        if "outputPath" in metadata:
            output = sidecar(self._sidecars, metadata["outputPath"]) or output
        images = [placeholder(file.get("mime")) for file in state.get("attachments") or ()]
        output = "\n".join([without(output, ["system-reminder"]), *images])
        ended = state.get("time", {}).get("end")
        stamp = Stamp(f"{stamp.key}:result", iso(ended) if ended else stamp.timestamp)
        if typed:
            yield stamp.text("shell_output", output, failed=failed)
        else:
            yield stamp.result(
                call_id, name, SKILL if name == "skill" and not failed else output, failed=failed
            )


def _stamp(info: Record, *identity: object) -> Stamp:
    """A fork gives every row a new id, but keeps its time and content."""
    created = info["time"]["created"]
    return Stamp(digest(created, info["role"], *identity), iso(created))


def recognise(path: Path, record: Record) -> Transcript | None:
    info = record.get("info")
    if "type" in record or not isinstance(info, dict) or not isinstance(record.get("messages"), list):
        return None
    return Transcript(AGENT, str(info.get("id", path.stem)), path)


def in_database(path: Path, process: Process) -> Transcript:
    """The Session that someone who names a whole database means."""
    with _database(path) as database:
        sessions = database.execute("SELECT id, directory FROM session WHERE parent_id IS NULL").fetchall()
    if process.env.get("OPENCODE") and (found := calls.within_reach(_running(path), process)):
        return calls.choose(found, process, "OpenCode").transcript
    if len(sessions) > 1:
        sessions = [row for row in sessions if places.related(process.cwd, row[1])]
    if len(sessions) != 1:
        raise calls.unsure(f"{path} holds {len(sessions)} OpenCode Sessions for this directory", _EXPORT_HINT)
    return Transcript(AGENT, sessions[0][0], path)


def past(env: Mapping[str, str], directories: Sequence[Path]) -> Iterator[tuple[str, Transcript]]:
    for path in _databases(env):
        try:
            with _database(path) as database:
                sessions = database.execute("SELECT id, directory, time_created FROM session").fetchall()
        except PointError:
            yield "", Transcript(AGENT, "", path)  # Reading it will say what is wrong.
            continue
        for session, directory, created in sessions:
            if places.belongs(directory, directories):
                yield iso(created), Transcript(AGENT, session, path)


def running(process: Process, settle: bool) -> Call:
    found = [call for path in _databases(process.env) for call in _running(path)]
    return calls.choose(calls.within_reach(found, process), process, "OpenCode")


def _running(path: Path) -> list[Call]:
    """The unfinished shell calls in the last reply of each recent Session."""
    found = []
    with _database(path) as database:
        for session, directory in database.execute(
            "SELECT id, directory FROM session ORDER BY time_updated DESC LIMIT ?", [_RECENT_SESSIONS]
        ):
            # Prompts may be queued after the reply.
            messages = database.execute(
                "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC",
                [session],
            )
            infos = ((message, _decode(data)) for message, data in messages)
            reply, info = next((each for each in infos if each[1].get("role") == "assistant"), ("", {}))
            if "completed" in info.get("time", ()):
                continue
            for part in _parts(database, reply):
                state = part.get("state", {})
                if part.get("tool") == "bash" and state.get("status") == "running":
                    arguments, started = state["input"], iso(state["time"]["start"])
                    where = places.resolve(directory, arguments.get("workdir"))
                    found.append(
                        Call(Transcript(AGENT, session, path), arguments.get("command", ""), started, where)
                    )
    return found


def _parts(database: sqlite3.Connection, message: str) -> list[Record]:
    rows = database.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", [message])
    return [_decode(data) for (data,) in rows]


def _decode(data: str) -> Record:
    """A damaged row is an empty record, which the reader then counts."""
    return next(iter(records.split(data)[0]), {})


def _databases(env: Mapping[str, str]) -> list[Path]:
    data = Path(env.get("XDG_DATA_HOME") or places.home(env) / ".local" / "share") / "opencode"
    # Each release channel has a file of its own.
    paths = [data / env["OPENCODE_DB"]] if env.get("OPENCODE_DB") else sorted(data.glob("opencode*.db"))
    return [path for path in paths if path.is_file()]


@contextmanager
def _database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = lambda data: data.decode("utf-8", "replace")
            database.execute("BEGIN")  # One snapshot, while OpenCode goes on writing.
            yield database
    except sqlite3.Error as error:
        raise PointError(
            "input", f"cannot read {path} as OpenCode's database: {error}", _EXPORT_HINT
        ) from None
