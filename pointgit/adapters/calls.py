"""Work out which of the running calls started this process."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pointgit.adapters.interface import Call, Process, iso
from pointgit.model.errors import PointError

# A runtime that crashed leaves its call running for ever.
_STALE_SECONDS = 3600


def ours(calls: Sequence[Call], process: Process) -> list[Call]:
    """Return the calls that could have started this process, best evidence only."""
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


def choose(calls: Sequence[Call], process: Process, runtime: str) -> Call:
    """Return the one Session's call that started this process."""
    recent = iso((time.time() - _STALE_SECONDS) * 1000)
    found = _best(ours(calls, process), lambda call: call.started > recent)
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
    """Keep, of calls from every project, those that could have led to this directory."""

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
    return bool(path and directory) and Path(os.path.realpath(path)).is_relative_to(
        os.path.realpath(directory)
    )


def _moves(call: Call) -> bool:
    return not {"cd", "pushd", "-C"}.isdisjoint(re.split(r"[\s;&|(]+", call.command))


def unsure(message: str, hint: str = "name the transcript with --transcript FILE") -> PointError:
    return PointError("session", message, hint)


def runs_point(call: Call) -> bool:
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
