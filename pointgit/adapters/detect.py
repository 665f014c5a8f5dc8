"""Finds the runtime behind a command or a file, and hands over to its adapter."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from pointgit.adapters.interface import Adapter, Bookmark, Call, Entry, Process, Record, Transcript
from pointgit.model.errors import PointError


class _Runtime(NamedTuple):
    program: str
    """The name of its executable, and of its adapter's module."""
    markers: tuple[str, ...]
    """Variables that it sets for the commands it runs."""
    keys: tuple[str, ...]
    """One of these is in any record that its adapter recognises, so other logs load no adapter."""
    pid: str = ""
    """The variable that holds its process id, which finds it under any name."""


_RUNTIMES = {
    "claude-code": _Runtime(
        "claude",
        ("CLAUDE_CODE_SESSION_ID", "CLAUDECODE"),
        ("sessionId", "parentUuid", "leafUuid", "snapshot"),
        "CLAUDE_PID",
    ),
    "codex": _Runtime("codex", ("CODEX_THREAD_ID", "CODEX_VERSION"), ("payload",)),
    "gemini-cli": _Runtime("gemini", ("GEMINI_CLI",), ("projectHash", "$set", "thoughts")),
    "opencode": _Runtime("opencode", ("OPENCODE",), ("info",), "OPENCODE_PID"),
}
_MAX_ANCESTORS = 64


def runtime(env: Mapping[str, str]) -> str | None:
    """A runtime that has marked this environment, if any has."""
    return next(iter(_marked(env)), None)


def running(env: Mapping[str, str], cwd: Path, *, settle: bool = False) -> Transcript | None:
    """The transcript of the innermost runtime that is running this command, or None outside all of them.

    With `settle`, wait briefly for a runtime that writes its transcript late.
    """
    agents = _marked(env)
    if not agents:
        return None
    process, nearest = _trace(env, cwd, agents)
    if nearest or len(agents) == 1:
        return _adapter(nearest or agents[0]).running(process, settle).transcript
    return _innermost(agents, process).transcript


def named(path: Path, env: Mapping[str, str], cwd: Path) -> Transcript | None:
    """The transcript at `path`, or None if no runtime wrote it."""
    from pointgit.adapters import records

    path = cwd / path
    if records.is_database(path):
        from pointgit.adapters import opencode

        return opencode.in_database(path, _trace(env, cwd, [opencode.AGENT])[0])
    for record in records.first(path):
        if found := _recognise(path, record):
            return found
        if kind := _other_log(record):
            raise PointError(
                "input",
                f"{path} is {kind}, which Point does not read",
                "give the runtime's own transcript, or run `point import` to have it found",
            )
    return None


def refuse_native(record: Record) -> None:
    """A runtime's own records have a `type` too. Stored as events, they would bring its hidden ones along."""
    if (found := _recognise(Path(os.devnull), record)) or _other_log(record):
        raise PointError(
            "input",
            f"this is {found.agent if found else 'a runtime'}'s own log, which holds hidden records too",
            "name its transcript with --transcript FILE, and Point takes only the visible events",
        )


def past(env: Mapping[str, str], directories: Sequence[Path]) -> list[Transcript]:
    """The Sessions that were started in or below these directories, oldest first."""
    found = sorted(each for agent in _RUNTIMES for each in _adapter(agent).past(env, directories))
    return [transcript for _, transcript in found]


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    """The visible events after the bookmark, in order. One may come twice, under the same key."""
    if transcript.is_native:
        return _adapter(transcript.agent).read(transcript, bookmark)
    from pointgit.adapters import point_log

    return point_log.read(transcript, bookmark)


def _recognise(path: Path, record: Record) -> Transcript | None:
    likely = (agent for agent, known in _RUNTIMES.items() if any(key in record for key in known.keys))
    return next(filter(None, (_adapter(agent).recognise(path, record) for agent in likely)), None)


def _other_log(record: Record) -> str | None:
    """What else the runtimes write. Taken for Point JSONL, its reasoning and context would be stored."""
    kind, keys = record.get("type"), record.keys()
    if kind is None and ("hook_event_name" in keys or "stdin" in keys or keys >= {"hook", "input"}):
        return "a log of hook calls"
    if keys >= {"uuid", "session_id"} and ("parent_tool_use_id" in keys or record.get("subtype") == "init"):
        return "Claude Code's stream-json output"
    if kind == "thread.started" and "thread_id" in keys:
        return "the output of `codex exec --json`"
    if kind is None and ("record_type" in keys or keys >= {"id", "timestamp", "instructions"}):
        return "a rollout from an early version of Codex"
    if keys >= {"sessionID", "part"}:
        return "the output of `opencode run --format json`"
    return None


def _adapter(agent: str) -> Adapter:
    return cast(Adapter, importlib.import_module(f"pointgit.adapters.{_RUNTIMES[agent].program}"))


def _marked(env: Mapping[str, str]) -> list[str]:
    return [agent for agent, known in _RUNTIMES.items() if any(map(env.get, known.markers))]


def _trace(env: Mapping[str, str], cwd: Path, agents: list[str]) -> tuple[Process, str | None]:
    """This process's line of descent, and the first of these runtimes in it."""
    commands: list[list[str]] = []
    for pid, arguments in _ancestry():
        for agent in agents if commands else ():
            known = _RUNTIMES[agent]
            if pid == env.get(known.pid) or _program(arguments) == known.program:
                return Process(env, cwd, commands, traced=True), agent
        commands.append(arguments)
    return Process(env, cwd, commands or [sys.orig_argv]), None


def _ancestry() -> Iterator[tuple[str, list[str]]]:
    """The id and arguments of this process and of each ancestor, as far as the system shows them."""
    pid = str(os.getpid())
    for _ in range(_MAX_ANCESTORS):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as cmdline, open(f"/proc/{pid}/stat", "rb") as stat:
                arguments = os.fsdecode(cmdline.read()).rstrip("\0").split("\0")
                parent = stat.read().rpartition(b")")[2].split()[1].decode()
        except (OSError, IndexError):
            return  # The top of the tree, the edge of a sandbox, or a system with no /proc.
        yield pid, arguments
        pid = parent


def _program(arguments: list[str]) -> str:
    program = arguments[0]
    if os.path.basename(program) in ("node", "bun"):
        program = next((argument for argument in arguments[1:] if not argument.startswith("-")), "")
    name = os.path.basename(program).lstrip(".").partition(".")[0]
    # In Codex's sandbox the tree ends at a helper.
    return name.removesuffix("-linux-sandbox")


def _innermost(agents: list[str], process: Process) -> Call:
    """Without ancestry, the call that started last: an outer runtime's began before the inner runtime did."""
    from pointgit.adapters import calls

    found, errors = [], []
    for agent in agents:
        try:
            found.append(_adapter(agent).running(process, True))
        except PointError as error:
            errors.append(error)

    def starts_another(call: Call) -> bool:
        others = (_RUNTIMES[agent].program for agent in agents if agent != call.transcript.agent)
        return not set(others).isdisjoint(calls.words(call.command))

    found = [call for call in found if call.command]
    if errors:  # The runtime that could not be read may be the inner one.
        found = [call for call in found if calls.runs_point(call) and not starts_another(call)]
    if found:
        return max(found, key=lambda call: (calls.runs_point(call), call.started))
    raise errors[0] if errors else calls.unsure(f"cannot tell which of {', '.join(agents)} runs this command")
