"""Describe an agent runtime, and find its running Session. Each has a subclass in a module of its own."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pointgit.adapters import records
from pointgit.adapters.dialects import Found, Reader, Stamp, iso, with_usage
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
from pointgit.model.errors import PointError
from pointgit.model.events import Event, has_usual_names, is_declined, strings

GONE_SECONDS = 86400
"""A Session that has written nothing for this long is not running."""

Moment = Literal["start", "prompt", "turn", "end"]
"""`start`: a Session begins or is resumed. `turn`: a turn ends or is interrupted. `end`: the Session ends.

`prompt`: the user has sent one. That is only for a runtime that cannot take its brief at the start.
"""

Commands = Mapping[Moment, str]
"""The one-line shell command to run at each moment. It takes the payload, a JSON object, on stdin."""

HOOK_SECONDS = 60

_USUAL_EVENTS: Mapping[str, Moment] = {"SessionStart": "start", "Stop": "turn", "SessionEnd": "end"}
_LAG_SECONDS = 1.5  # A call may reach the disk after its command has started.
_STALE_SECONDS = 3600  # A runtime that crashed leaves its call running for ever.


class McpSettings(NamedTuple):
    """Say where a runtime lists its MCP servers, and how."""

    file: str
    """From the worktree's top. JSON, or TOML if it ends so."""
    key: str
    """Of the object that has a member for each server."""
    server: Record
    preamble: str = ""
    """TOML for the top of a file that has no settings yet."""


class Runtime:
    """Hold all that Point knows of one runtime. The defaults suit one with a JSONL file for each Session."""

    agent: str
    """Its name in `source.agent`."""
    title: str
    programs: tuple[str, ...]
    """The names of its executable."""
    folder: str
    """Where it keeps its files, in the home directory and in a project."""
    transcripts: tuple[str, ...] = ()
    """Glob patterns for its transcripts, below `home`."""
    reader: type[Reader]
    home_variable = ""
    """The variable that moves `folder` out of the home directory."""
    session_variable = ""
    """The variable that names the Session in a command's environment. A plug-in's must contain `SESSION`."""
    pid_variable = ""
    """The variable that holds its process id, which finds it under any name."""
    shell_tools: tuple[str, ...] = ()
    edit_tools: Mapping[str, Mapping[str, str]] = {}
    """The `Roles` of each one's arguments. A shell tool belongs here if its command is not in `command`."""
    skill_folder = ".agents/skills"
    hides_skill_descriptions = False
    """It shows its model only the names of skills, so AGENTS.md has to point to Point's."""
    declined = ""
    """A pattern for the result of a call that the user refused. Its group holds the words that they typed."""
    trust = ""
    """The prompt that the user must accept before its hooks run, to follow "Expect"."""
    brief_moment: Moment = "start"
    """The hook that prints the brief: `start`, or the first `prompt` after it."""
    personal = False
    """Its hook files are one person's, so Git should ignore them."""
    project_variable = ""
    """The variable that names the project, where hooks start in whatever directory the agent moved to."""
    windows_shell = ""
    """What runs its hooks on Windows, if that is always `powershell` or always `cmd`."""
    windows_key = ""
    """The key under which a hook takes a second command, for Windows."""

    def home(self, env: Env) -> Path:
        """Return the folder of the user's own settings and Sessions."""
        return Path(env.get(self.home_variable) or user_home(env) / self.folder)

    def user_skill_folder(self, env: Env) -> Path:
        """Return where it finds the skills that serve every project."""
        return user_home(env) / self.skill_folder

    def installed(self, env: Env, top: Path) -> bool:
        """Tell whether it is on the PATH, or has its folder in the home directory or the project at `top`."""
        import shutil

        on_path = any(shutil.which(program, path=env.get("PATH", "")) for program in self.programs)
        folders = filter(Path.is_dir, (self.home(env), top / self.folder))
        # Point makes a folder for its Skill whether or not the runtime is there.
        held = (
            [path.name for pattern in ("*", "skills/*") for path in each.glob(pattern)] for each in folders
        )
        return on_path or any(names != ["skills", "point"] for names in held)

    def explain(self, error: PointError, env: Env) -> PointError | None:
        """Restate an error that its sandbox caused, with the narrowest remedy."""
        return None

    def recognise(self, path: Path, record: Record) -> Transcript | None:
        """Return the transcript at `path`, if only this runtime would have written `record` into it."""
        raise NotImplementedError

    def other_log(self, record: Record) -> str | None:
        """Describe the file that `record` is from, if the runtime wrote it but it is no transcript."""
        return None

    def in_database(self, path: Path, process: Process) -> Transcript:
        """Choose the Session to save from a database that holds many."""
        raise NotImplementedError

    def started(self, path: Path) -> Started | None:
        """Read from a transcript's first records whose it is, or return None if it holds no Session."""
        raise NotImplementedError

    def sessions(self, env: Env, directories: Sequence[Path]) -> Iterator[Started]:
        """Give at least the Sessions that began in or below `directories`, or with none, all of them."""
        return self.starts(self.files(env))

    def starts(self, paths: Iterable[Path]) -> Iterator[Started]:
        """Read whose each transcript is. A damaged one is given with no directory, so that it is reported."""
        for path in paths:
            try:
                found = self.started(path)
                is_damaged = not found and bool(path.stat().st_size) and not any(records.first(path))
            except (PointError, OSError, *records.MISSHAPEN):
                found, is_damaged = None, True
            if found or is_damaged:
                yield found or Started("", Transcript(self.agent, path.stem, path), None)

    def files(self, env: Env) -> list[Path]:
        """List the transcripts of every project."""
        return [path for pattern in self.transcripts for path in self.home(env).glob(pattern)]

    def locate(self, session: str, env: Env, cwd: Path) -> Transcript | None:
        """Find a Session's transcript by its id."""
        found = self.starts(path for path in self.files(env) if session in str(path))
        return next((each.transcript for each in found if each.transcript.session == session), None)

    def subagents(self, transcript: Transcript) -> list[Transcript]:
        """Return the transcripts of the sub-agents that a Session started, and of theirs."""
        return []

    def parent(self, transcript: Transcript) -> str | None:
        """Name the Session that started this one as its sub-agent. Most are named `PARENT.AGENT`."""
        return transcript.session.partition(".")[0] if "." in transcript.session else None

    def running(self, process: Process, settle: bool) -> Call:
        """Return the call that started this process. With `settle`, wait until it has been written."""
        session, deadline = process.env.get(self.session_variable), time.monotonic() + _LAG_SECONDS
        while True:
            main = self.locate(session, process.env, process.cwd) if session else None
            found = likely_calls(self.unanswered(main, "") if main else self.calls_in_reach(process), process)
            if found or (main and not settle) or time.monotonic() > deadline:
                return Call(main) if main and not found else choose_call(found, process, self.title)
            time.sleep(0.02)

    def calls_in_reach(self, process: Process) -> list[Call]:
        """Return the running calls that could be this process's, where no variable names a transcript."""
        if process.env.get(self.session_variable):
            return []  # Another Session must not stand in for one that has written nothing.
        recent = [each for each in self.starts(filter(is_recent, self.files(process.env))) if each.directory]
        found = [call for each in recent for call in self.unanswered(each.transcript, each.directory or "")]
        return within_reach(found, process)

    def unanswered(self, transcript: Transcript, directory: str) -> list[Call]:
        """Return the shell calls of the last turn that have no result yet."""
        waiting: dict[str, Call] = {}
        for found in self.reader(transcript, Bookmark()).latest():
            event = found.event if isinstance(found, Entry) else {}
            if event.get("type") == "tool_call" and event["name"] in self.shell_tools:
                command = event["arguments"].get("command") or " ".join(strings(event["arguments"]))
                started = event.get("timestamp", "")
                waiting[event["call_id"]] = Call(transcript, str(command), started, directory)
            elif event.get("type") == "tool_result":
                waiting.pop(event["call_id"], None)
            elif event.get("type") == "interruption" or event.get("role") == "user":
                waiting.clear()
        return list(waiting.values())

    def hook_files(self, commands: Commands) -> Mapping[str, Record | str]:
        """Return what sets up its hooks, by path from the worktree's top, or from the home after `~/`.

        A mapping is merged into that JSON file: each list under its `hooks` is added to the user's, and any
        other key is set if it is missing. Text for a `.toml` file is appended to it as a marked block. Any
        other text is a whole file of Point's, which is executable if it starts with `#!`.
        """
        return {}

    def mcp_settings(self, command: Sequence[str]) -> McpSettings | None:
        """Return what makes it start `command` as the MCP server `point`, in this project."""
        return None

    def hooked(self, payload: Record, env: Env) -> Transcript | None:
        """Find the Session of a hook's payload, or None if it has no transcript or is another runtime's."""
        session, named = payload.get("session_id"), payload.get("transcript_path")
        if session and named:  # At a start the file may not exist yet.
            return Transcript(self.agent, str(session), Path(named))
        return self.locate(str(session), env, Path(payload.get("cwd") or "")) if session else None

    def answered(self, transcript: Transcript, payload: Record) -> bool:
        """Tell whether the turn of a payload is whole on disk. The hook waits a few seconds for that."""
        return True

    def brief(self, text: str) -> str:
        """Return what the start hook prints to show `text` to the model."""
        return json.dumps(
            {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
        )

    def read(self, transcript: Transcript, bookmark: Bookmark) -> Iterator[Entry]:
        """Give the visible events after the bookmark, in order. It may repeat an earlier read's."""
        return with_usage(self._completed(self.reader(transcript, bookmark)), bookmark)

    def roles(self, call: Event) -> Mapping[str, str] | None:
        """Say what the arguments of a call hold, if it is to one of `edit_tools`."""
        return self.edit_tools.get(str(call.get("name")))

    def _completed(self, found: Iterable[Entry | Spent]) -> Found:
        """Add what a reader of the Point, who may not know this runtime, could not tell from its events."""
        for entry in found:
            event = entry.event if isinstance(entry, Entry) else {}
            roles = self.roles(event) if event.get("type") == "tool_call" else None
            if roles and not has_usual_names(event["name"], roles):
                event["roles"] = dict(roles)
            yield from [entry, *self._refusal(event)] if event.get("is_error") else [entry]

    def _refusal(self, result: Event) -> Found:
        """Mark the result of a call that the user refused, and move the words they typed to a message."""
        is_result = self.declined and result["type"] == "tool_result"
        if not (is_result and (said := re.match(self.declined, result["content"], re.S))):
            return
        if not is_declined(result):
            result["declined"] = True
        if words := (said[1] or "").strip():
            result["content"] = result["content"][: said.start(1)].rstrip()
            yield Stamp(result["id"], result.get("timestamp", "")).part("said").message("user", words)


def hook_settings(
    commands: Commands, events: Mapping[str, Moment] = _USUAL_EVENTS, timeout: int | None = HOOK_SECONDS
) -> Record:
    """Make settings in Claude Code's shape, which several runtimes follow. `timeout` is in their own unit."""
    handler = {"type": "command", **({"timeout": timeout} if timeout else {})}
    return {
        "hooks": {event: [{"hooks": [{**handler, "command": commands[at]}]}] for event, at in events.items()}
    }


def user_home(env: Env) -> Path:
    """Return the home directory, or with none a path that holds nothing."""
    return Path(env.get("HOME") or env.get("USERPROFILE") or os.devnull)


def is_recent(path: Path) -> bool:
    return age(path) < GONE_SECONDS


def age(path: Path) -> float:
    """Return the seconds since a transcript was written to. Its runtime may have just deleted it."""
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return float("inf")


# Which of the running calls started this process.


def likely_calls(calls: Sequence[Call], process: Process) -> list[Call]:
    """Return the calls whose commands look most like the one that started this process."""
    if seen := [call for call in calls if _likeness(call, process)]:
        return _best(seen, lambda call: _likeness(call, process))
    if process.traced:
        # The arguments differ where the shell expanded a variable, but the program is the same.
        programs = {line[0] for line in _programs(process)}
        return [call for call in calls if programs.intersection(words(call.command))]
    return [call for call in calls if runs_point(call)] or list(calls)


def _likeness(call: Call, process: Process) -> int:
    """Count the words of a call that show in this process or its ancestors."""
    command = words(call.command)
    # Below the runtime's own child is what a script ran, which another Session may be running too.
    lines = process.commands[-1:] if process.traced else process.commands
    if any(_within(command, words(" ".join(arguments))) for arguments in lines):
        return len(command)
    return max((len(line) for line in _programs(process) if _within(line, command)), default=0)


def _programs(process: Process) -> list[list[str]]:
    """Return the program that the runtime's shell became, with and without its interpreter."""
    arguments = process.commands[-1 if process.traced else 0]
    if "-c" in arguments[1:3] and arguments[0].endswith("sh"):
        return []
    starts = (0, 1) if "/" in "".join(arguments[1:2]) else (0,)
    lines = (words(" ".join([os.path.basename(arguments[at]), *arguments[at + 1 :]])) for at in starts)
    return [line for line in lines if line]


def choose_call(calls: Sequence[Call], process: Process, runtime: str) -> Call:
    """Return the call that started this process, or raise unless just one Session has such a call."""
    recent = iso((time.time() - _STALE_SECONDS) * 1000)
    found = _best(likely_calls(calls, process), lambda call: call.started > recent)
    if not any(map(_moves, found)):
        found = _best(found, lambda call: len(call.directory) if _inside(process.cwd, call.directory) else 0)
    sessions = sorted({call.transcript.session for call in found})
    if len(sessions) == 1:
        return found[0]
    if sessions:
        raise unsure(
            f"{len(sessions)} {runtime} Sessions are running a command like this one: {', '.join(sessions)}",
            "run it again, or name the transcript with --transcript FILE",
        )
    raise unsure(f"no {runtime} Session is running this command")


def within_reach(calls: Sequence[Call], process: Process) -> list[Call]:
    """Keep the calls that run in this directory, above it or below it, or that may have moved here."""

    def could_move(call: Call) -> bool:
        # A script may go anywhere, so it has to be seen among the ancestors.
        return _moves(call) if runs_point(call) else process.traced

    return [call for call in calls if related(process.cwd, call.directory) or could_move(call)]


def related(cwd: Path, directory: str) -> bool:
    """Tell whether one of the two lies in the other."""
    return _inside(cwd, directory) or _inside(directory, cwd)


def resolve(directory: str, argument: object) -> str:
    """Return where a call runs that was given `argument` as its working directory."""
    return os.path.join(directory, argument) if isinstance(argument, str) else directory


def _inside(path: str | Path, directory: str | Path) -> bool:
    real = Path(os.path.realpath(path))
    return bool(path and directory) and real.is_relative_to(os.path.realpath(directory))


def _moves(call: Call) -> bool:
    """Tell whether a command changes its directory."""
    return not {"cd", "pushd", "-C"}.isdisjoint(re.split(r"[\s;&|(]+", call.command))


def unsure(message: str, hint: str = "name the transcript with --transcript FILE") -> PointError:
    """Make the error for a command whose Session cannot be told."""
    return PointError("session", message, hint)


def runs_point(call: Call) -> bool:
    """Tell whether a command may start Point, by name or through a commit's hook."""
    return not {"point", "pointgit", "commit"}.isdisjoint(words(call.command))


def words(command: str) -> list[str]:
    """Return the words of a command, which are the same however a runtime quotes it."""
    return re.findall(r"\w+", command)


def _within(command: list[str], line: list[str]) -> bool:
    """Tell whether the words come in this order. Runtimes wrap a command, and add redirections inside it."""
    remaining = iter(line)
    return bool(command) and all(word in remaining for word in command)


def _best(calls: list[Call], score: Callable[[Call], int]) -> list[Call]:
    if len(calls) < 2:
        return calls
    top = max(map(score, calls))
    return [call for call in calls if score(call) == top]
