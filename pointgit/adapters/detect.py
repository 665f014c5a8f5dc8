"""Find the runtime behind a command or a file, and hand over to its module."""

import importlib
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from pointgit.adapters import records
from pointgit.adapters.interface import Bookmark, Call, Entry, Env, Process, Record, Transcript
from pointgit.adapters.runtime import Runtime, runs_point, unsure, words
from pointgit.model.errors import PointError
from pointgit.system import ancestry


class _Listed(NamedTuple):
    """Say when to load a runtime's module, so that a save loads no other."""

    module: str
    markers: str
    """Variables that the runtime sets for the commands that it runs."""
    keys: str
    """One of these is in any record that the module recognises."""
    programs: str = ""
    """For a runtime with no variable of its own: a marker counts only below one of these programs."""
    poses: str = ""
    """Another runtime's marker that it sets too."""
    database: bool = False
    """It keeps Sessions in SQLite. A file with no such runtime's name is taken for the last one's."""


_RUNTIMES = {
    "claude-code": _Listed(
        "claude", "CLAUDE_CODE_SESSION_ID CLAUDECODE", "sessionId parentUuid leafUuid snapshot session_id"
    ),
    "codex": _Listed("codex", "CODEX_THREAD_ID CODEX_VERSION", "payload instructions record_type thread_id"),
    "gemini-cli": _Listed("gemini", "GEMINI_CLI", "projectHash $set thoughts"),
    "kilo": _Listed("kilo", "KILO", "", poses="OPENCODE", database=True),
    "opencode": _Listed(
        "opencode", "OPENCODE OPENCODE_PID OPENCODE_SESSION_ID", "info projectID sessionID", database=True
    ),
    "copilot-cli": _Listed("copilot", "COPILOT_AGENT_SESSION_ID", "parentId"),
    "pi": _Listed("pi", "PI_SESSION_ID", "cwd parentId"),
    "qwen-code": _Listed("qwen", "QWEN_CODE_SESSION_ID", "parentUuid"),
    "droid": _Listed("droid", "GIT_TERMINAL_PROMPT", "owner parentId", "droid"),
    "cline": _Listed("cline", "CLINE_CONNECTOR_CLI_LAUNCH", "updated_at messages_path"),
    "kimi-code": _Listed("kimi", "GIT_TERMINAL_PROMPT", "protocol_version time", "kimi kimi-code"),
    "cursor": _Listed("cursor", "CURSOR_CONVERSATION_ID", "message"),
}
_KEYS = {agent: frozenset(listed.keys.split()) for agent, listed in _RUNTIMES.items()}
_EVENT_TYPES = ("message", "tool_call", "tool_result")
# These variables may have SESSION in their names, but are no plug-in's.
_OTHER_VARIABLES = ("POINT_", "XDG_", "DBUS_", "DESKTOP_", "TERM_", "ITERM_", "SESSION_MANAGER")


def load(agent: str) -> Runtime:
    """Return the runtime that has this name in `source.agent`."""
    if agent not in _RUNTIMES:
        if found := next((each for each in _plugins() if each.agent == agent), None):
            return found
        names = ", ".join(each.agent for each in runtimes())
        raise PointError("usage", f"unknown runtime: {agent}", f"use one of {names}")
    return cast(Runtime, importlib.import_module(f"pointgit.adapters.{_RUNTIMES[agent].module}").RUNTIME)


def runtimes() -> list[Runtime]:
    """Load every runtime."""
    return [*map(load, _RUNTIMES), *_plugins()]


def runtime(env: Env) -> str | None:
    """Name a runtime whose variables are set in this environment, if there is one."""
    return next(iter(_marked(env)), None)


def explain(error: PointError, env: Env) -> PointError:
    """Restate an error that the sandbox of a surrounding runtime caused."""
    return next(filter(None, (load(agent).explain(error, env) for agent in _marked(env))), error)


def running(env: Env, cwd: Path, *, settle: bool = False) -> Transcript | None:
    """Return the transcript of the innermost runtime that runs this command, or None outside them all.

    With `settle`, wait briefly for a runtime that writes its transcript late.
    """
    agents = _marked(env)
    suspects = (name for name in env if "SESSION" in name and not name.startswith(_OTHER_VARIABLES))
    if not agents and settle and any(suspects):
        agents = [each.agent for each in _plugins() if env.get(each.session_variable)]
    if not agents:
        return None
    process, nearest = _trace(env, cwd, agents)
    if nearest or len(agents) == 1:
        return load(nearest or agents[0]).running(process, settle).transcript
    return _innermost(agents, process).transcript


def named(path: Path, env: Env, cwd: Path) -> Transcript | None:
    """Return the transcript at `path`, or None if no runtime wrote it."""
    path = cwd / path
    if records.is_database(path):
        agents = [agent for agent, listed in _RUNTIMES.items() if listed.database]
        agent = next(filter(path.name.startswith, agents), agents[-1])
        return load(agent).in_database(path, _trace(env, cwd, [agent])[0])
    is_point_log = False
    for record in records.first(path):
        if found := _recognise(path, record, _likely(record)):
            return found
        if kind := _other_log(record):
            raise PointError(
                "input",
                f"{path} is {kind}, which Point does not read",
                "give the runtime's own transcript, or run `point import` to have it found",
            )
        if record.get("type") in _EVENT_TYPES and record.keys() & {"content", "arguments"}:
            is_point_log = True
        elif not is_point_log and (found := _recognise(path, record, _plugins())):
            return found
    return None


def refuse_native(record: Record) -> None:
    """Refuse a runtime's own record as an event: it has a `type` too, but hidden ones would come along."""
    if (found := _recognise(Path(os.devnull), record, _likely(record))) or _other_log(record):
        raise PointError(
            "input",
            f"this is {found.agent if found else 'a runtime'}'s own log, which holds hidden records too",
            "name its transcript with --transcript FILE, and Point takes only the visible events",
        )


def past(env: Env, directories: Sequence[Path]) -> list[Transcript]:
    """Return the Sessions that were started in or below these directories, oldest first.

    A store that does not show its project is among them with no `session`. Reading it reports why.
    """
    tops = {Path(os.path.realpath(directory)) for directory in directories}
    belongs = cache(lambda directory: _belongs(directory, tops))
    found = []
    started = (each for known in runtimes() for each in known.sessions(env, directories))
    for time, transcript, directory in started:
        if directory is None and not _is_empty(transcript.path):
            found.append((time, transcript._replace(session="")))
        elif directory and belongs(directory):
            found.append((time, transcript))
    return [transcript for _, transcript in sorted(found)]


def vanished(env: Env, directories: Sequence[Path] = ()) -> dict[str, int]:
    """Count the Sessions in each directory that no longer exists, outside `directories`."""
    tops = {Path(os.path.realpath(directory)) for directory in directories}
    found = Counter(each.directory or "" for known in runtimes() for each in known.sessions(env, ()))
    gone = (path for path, _ in found.most_common() if path and not os.path.isdir(path))
    return {path: found[path] for path in gone if not _belongs(path, tops)}


def subagents(transcript: Transcript) -> list[Transcript]:
    """Return the transcripts of a Session's sub-agents."""
    return load(transcript.agent).subagents(transcript) if transcript.is_native else []


def parent(transcript: Transcript) -> str | None:
    """Name the Session that started this one as its sub-agent."""
    return load(transcript.agent).parent(transcript) if transcript.is_native else None


def read(transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
    """Give the visible events after the bookmark, in order. One may come again, under the same key."""
    if not transcript.session:
        raise _unknown_project(transcript)
    if transcript.is_native:
        return load(transcript.agent).read(transcript, bookmark)
    from pointgit.adapters.given import read_log  # That module imports this one.

    return read_log(transcript, bookmark)


def _unknown_project(transcript: Transcript) -> PointError:
    """Say why a store does not show its project. Its events may be another's, so none is given."""
    try:
        if not any(load(transcript.agent).read(transcript, Bookmark())):
            return PointError("input", "it is damaged, or not a transcript")
    except PointError as error:
        return error
    hint = f"if it ran in this one: point stash --transcript {transcript.path}"
    return PointError("input", "the record of which project it ran in is missing or damaged", hint)


def _is_empty(path: Path) -> bool:
    """Tell whether a store has nothing in it yet."""
    return os.path.isfile(path) and not os.path.getsize(path)


@cache
def _plugins() -> list[Runtime]:
    """Load the runtimes of other packages. Only a command that no listed runtime can serve comes here."""
    from importlib.metadata import entry_points  # Slow to load.

    found = []
    for point in entry_points(group="pointgit.runtimes"):
        try:
            found.append(point.load())
        except (ImportError, AttributeError, SyntaxError) as error:
            message = f"cannot load the adapter {point.name} ({point.value}): {error}"
            raise PointError("config", message, "upgrade or uninstall its package") from error
    return found


def _belongs(directory: str, tops: set[Path]) -> bool:
    """Tell whether a directory is in one of these projects, and not in another that is checked out there."""
    real = Path(os.path.realpath(directory))
    nearest = next((up for up in (real, *real.parents) if up in tops or os.path.lexists(up / ".git")), None)
    return bool(directory) and nearest in tops


def _likely(record: Record) -> Iterator[Runtime]:
    """Load the runtimes whose records have one of this record's keys."""
    return (load(agent) for agent, keys in _KEYS.items() if not keys.isdisjoint(record))


def _recognise(path: Path, record: Record, candidates: Iterable[Runtime]) -> Transcript | None:
    return next(filter(None, (known.recognise(path, record) for known in candidates)), None)


def _other_log(record: Record) -> str | None:
    """Describe a runtime's file that is no transcript. As Point JSONL, its reasoning would be stored."""
    keys = record.keys()
    if "type" not in keys and (keys & {"hook_event_name", "hookName", "stdin"} or keys >= {"hook", "input"}):
        return "a log of hook calls"
    return next(filter(None, (known.other_log(record) for known in _likely(record))), None)


def _marked(env: Env) -> list[str]:
    """Name the runtimes whose variables are set in this environment."""
    markers = {agent: set(filter(env.get, listed.markers.split())) for agent, listed in _RUNTIMES.items()}
    posed = {listed.poses for agent, listed in _RUNTIMES.items() if markers[agent]}
    found = {agent: listed for agent, listed in _RUNTIMES.items() if markers[agent] - posed}
    shared = any(listed.programs for listed in found.values())
    above = {_program(arguments) for _, arguments in ancestry()} if shared else set()
    return [
        agent
        for agent, listed in found.items()
        if not listed.programs or above & set(listed.programs.split())
    ]


def _trace(env: Env, cwd: Path, agents: list[str]) -> tuple[Process, str | None]:
    """Describe this process and its ancestors, and name the nearest of these runtimes among them."""
    commands: list[list[str]] = []
    for pid, arguments in ancestry():
        for agent in agents if commands else ():
            known = load(agent)
            if pid == env.get(known.pid_variable) or _program(arguments) in known.programs:
                return Process(env, cwd, commands, traced=True), agent
        commands.append(arguments)
    return Process(env, cwd, commands or [sys.orig_argv]), None


def _program(arguments: list[str]) -> str:
    """Return the bare name of a process's program, or of the script that it runs."""
    program = arguments[0]
    if os.path.basename(program) in ("node", "bun"):
        program = next((argument for argument in arguments[1:] if not argument.startswith("-")), "")
    return os.path.basename(program).lstrip(".").partition(".")[0]


def _innermost(agents: list[str], process: Process) -> Call:
    """Return the call that started last: an outer runtime's began before the inner runtime did."""
    found, errors = [], []
    for agent in agents:
        try:
            found.append(load(agent).running(process, True))
        except PointError as error:
            errors.append(error)

    def starts_another(call: Call) -> bool:
        others = (name for agent in agents if agent != call.transcript.agent for name in load(agent).programs)
        return not set(others).isdisjoint(words(call.command))

    found = [call for call in found if call.command]
    if errors:  # The runtime that could not be read may be the inner one.
        found = [call for call in found if runs_point(call) and not starts_another(call)]
    if found:
        return max(found, key=lambda call: (runs_point(call), call.started))
    raise errors[0] if errors else unsure(f"cannot tell which of {', '.join(agents)} runs this command")
