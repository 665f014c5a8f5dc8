"""Which of the calls that are running started this process."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from pointgit.adapters.entries import iso
from pointgit.adapters.interface import Call, Caller
from pointgit.model.errors import PointError

# A runtime that crashed leaves its call running for ever.
_STALE_SECONDS = 3600
GONE_SECONDS = 86400


def ours(calls: Sequence[Call], caller: Caller) -> list[Call]:
    """The calls that could have started this process, best evidence only."""
    lines = [words(" ".join(arguments)) for arguments in caller.commands]
    seen = [call for call in calls if any(_within(words(call.command), line) for line in lines)]
    if seen:
        return _best(seen, lambda call: len(words(call.command)))
    if caller.traced:
        # A shell that has one program to run becomes that program, with its variables expanded.
        top = caller.commands[-1]
        programs = {os.path.basename(argument) for argument in top[:2]} if "-c" not in top[:3] else set()
        return [call for call in calls if programs.intersection(re.split(r"[\s/;&|()'\"]+", call.command))]
    return [call for call in calls if runs_point(call)] or list(calls)


def choose(calls: Sequence[Call], caller: Caller, runtime: str) -> Call:
    """The one Session's call that started this process."""
    recent = iso((time.time() - _STALE_SECONDS) * 1000)
    found = _best(ours(calls, caller), lambda call: call.started > recent)
    found = _best(found, lambda call: len(call.directory) if inside(caller.cwd, [call.directory]) else 0)
    sessions = sorted({call.transcript.session for call in found})
    if len(sessions) == 1:
        return found[0]
    if sessions:
        raise unsure(
            f"{len(sessions)} {runtime} Sessions are running a command like this one: {', '.join(sessions)}",
            "run it again, or name the transcript with --transcript FILE",
        )
    raise unsure(f"no {runtime} Session is running this command")


def within_reach(calls: Sequence[Call], caller: Caller) -> list[Call]:
    """Of calls from every project, those that could have led to this directory."""

    def could_move(call: Call) -> bool:
        if runs_point(call):
            return not {"cd", "pushd", "-C"}.isdisjoint(re.split(r"[\s;&|(]+", call.command))
        return caller.traced  # A script may go anywhere, so it has to be seen among the ancestors.

    return [call for call in calls if related(caller.cwd, call.directory) or could_move(call)]


def unsure(message: str, hint: str = "name the transcript with --transcript FILE") -> PointError:
    return PointError("session", message, hint)


def runs_point(call: Call) -> bool:
    return not {"point", "pointgit", "commit"}.isdisjoint(words(call.command))


def words(command: str) -> list[str]:
    """What is left of a command however a runtime quotes it."""
    return re.findall(r"\w+", command)


def inside(path: str | Path, directories: Iterable[str | Path]) -> bool:
    """Whether `path` is in or below one of `directories`."""
    if not path:
        return False
    real = Path(os.path.realpath(path))
    return any(directory and real.is_relative_to(os.path.realpath(directory)) for directory in directories)


def related(cwd: Path, directory: str) -> bool:
    return inside(cwd, [directory]) or inside(directory, [cwd])


def resolve(directory: str, argument: object) -> str:
    """Where a call runs that was given `argument` as its working directory."""
    return os.path.join(directory, argument) if isinstance(argument, str) else directory


def home(env: Mapping[str, str]) -> Path:
    """The home directory, or with none a path that holds nothing."""
    return Path(env.get("HOME") or env.get("USERPROFILE") or os.devnull)


def _within(command: list[str], line: list[str]) -> bool:
    """Whether the words come in this order. Runtimes wrap a command, and add redirections inside it."""
    remaining = iter(line)
    return bool(command) and all(word in remaining for word in command)


def _best(calls: list[Call], score: Callable[[Call], int]) -> list[Call]:
    if len(calls) < 2:
        return calls
    top = max(map(score, calls))
    return [call for call in calls if score(call) == top]
