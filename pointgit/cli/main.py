"""Start the process, run the command or hook that it names, and turn a failure into a message.

A command is a module here with `configure(parser)` and `run(args, context)`. Its docstring is its help.
A hook starts here too, so what only commands need is imported where it is used.
"""

from __future__ import annotations

import errno
import gc
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pointgit
from pointgit.model.errors import PointError

if TYPE_CHECKING:
    from pointgit.cli.context import Terminal

_GROUPS = {
    "Set up": {
        "init": "record this repository's Sessions from now on",
        "uninstall": "remove the hooks and the Skill",
    },
    "Save and continue": {
        "stash": "save the Session's new events as a Point",
        "resume": "print the history and continue from it",
        "status": "show where the Session stands",
        "branch": "list, create or delete Point Branches",
    },
    "Drafts": {
        "sessions": "list this repository's Sessions, saved or not",
        "accept": "put a Session's drafts on a branch, to be published",
        "drop": "remove unpublished Points",
        "import": "save this repository's past Sessions as drafts",
    },
    "Commit with the Session": {
        "commit": "make a code commit and its Commit Point",
        "capture": "link the Session to a commit that git makes",
    },
    "Share": {
        "push": "publish Points to a remote",
        "fetch": "get a remote's Points",
    },
    "Recall": {
        "log": "list Points",
        "show": "print one Point",
        "search": "find text in all Points",
        "why": "find the conversations behind a commit, a range, a file or a line",
        "blame": "show the commit and the Session behind each line of a file",
        "mcp": "serve these to an agent that has no shell",
        "view": "write the history as one HTML page",
    },
    "Look after": {
        "redact": "remove secrets from unpublished Points",
        "doctor": "check everything, and mend what is safe to mend",
    },
}
COMMANDS = [name for group in _GROUPS.values() for name in group]
_TERMS = """\
-C DIR runs the command as if in DIR.
A Session is one conversation with an agent, and a Point is a saved part of one. A draft is a Point
that was recorded automatically and is still private. In a supported agent's shell, Point finds the
Session itself. Elsewhere, name it in the variable POINT_SESSION."""
_MODULES = {"import": "import_"}
_FORBIDDEN = (errno.EROFS, errno.EACCES, errno.EPERM)
# Looking for cycles while modules load would add a tenth to a save.
_ALLOCATIONS_PER_COLLECTION = 200_000


def run() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if len(sys.argv) == 4 and sys.argv[1] == "run-hook":
        run_hook(*sys.argv[1:])
    os._exit(dispatch(sys.argv[1:], dict(os.environ)))  # the output is flushed, and modules need no teardown


def run_hook(*arguments: str) -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from pointgit.cli import hook

    os._exit(hook.run(arguments, dict(os.environ)))


def dispatch(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a command line, and return its exit status."""
    from pointgit.cli.context import Terminal

    terminal = Terminal(env, json="--json" in argv)
    try:
        return _run(list(argv), env, terminal)
    except BrokenPipeError:
        return 0  # the reader has all that it wanted
    except (PointError, OSError) as cause:
        error = explain(cause, env)
        terminal.error(error.kind, error.message, error.hint)
        return 2 if error.kind == "usage" else 1
    except MemoryError:
        terminal.error("io", "out of memory", None)
        return 1
    except KeyboardInterrupt:
        return 130


def _run(argv: list[str], env: Mapping[str, str], terminal: Terminal) -> int:
    from pointgit.cli.context import Context, Parser

    directory = Path()
    while argv[:1] == ["--json"] or (argv[:1] == ["-C"] and len(argv) > 1):
        if argv.pop(0) == "-C":
            directory /= argv.pop(0)
    name, *rest = argv or ["--help"]
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in ("--help", "-h", "help", "--version"):
        print(f"point {pointgit.__version__}" if name == "--version" else _overview(), flush=True)
        return 0 if argv else 2
    if name not in COMMANDS:
        from difflib import get_close_matches

        near = get_close_matches(name, COMMANDS, 1)
        raise PointError("usage", f"unknown command: {name}", f"point {near[0] if near else '--help'}")
    command = importlib.import_module(f"pointgit.cli.{_MODULES.get(name, name)}")
    parser = Parser(name, command.__doc__)
    command.configure(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    try:
        # Only the intermixed form takes `a --flag b`, and before Python 3.13 only the plain one takes `--`.
        args = parser.parse_args(rest) if "--" in rest else parser.parse_intermixed_args(rest)
    except SystemExit:
        sys.stdout.flush()
        return 0
    with Context(directory, env, terminal) as context:
        return command.run(args, context) or 0


def _overview() -> str:
    lines = ["usage: point [-C DIR] COMMAND [--json] [--help]", "       point --version"]
    lines += ["", str(pointgit.__doc__).partition("\n")[0]]
    for title, commands in _GROUPS.items():
        lines += ["", title, *(f"  {name:<10} {summary}" for name, summary in commands.items())]
    return "\n".join([*lines, "", _TERMS])


def explain(error: PointError | OSError, env: Mapping[str, str]) -> PointError:
    """Return the error as it should be reported in this environment."""
    from pointgit.adapters import detect

    return detect.explain(_from_system(error) if isinstance(error, OSError) else error, env)


def _from_system(error: OSError) -> PointError:
    name = os.fsdecode(error.filename) if isinstance(error.filename, (str, bytes)) else None
    message = ": ".join(str(part) for part in (name, error.strerror or error) if part)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return PointError("io", message, "free some space, then run the command again")
    if error.errno in _FORBIDDEN:
        return PointError("io", message, "make the Git directory writable, then run the command again")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
        return PointError("io", message, "check the path; if it lies in the Git directory: point doctor")
    return PointError("io", message, "point doctor")
