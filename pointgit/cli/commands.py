"""Find the command, run it, and turn a failure into a message and an exit status.

A command is a module here with `configure(parser)` and `run(args, context)`. Its docstring is its help.

Turn a refusal by the file system or a runtime's sandbox into an error with a remedy.
"""

from __future__ import annotations

import argparse
import errno
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

import pointgit
from pointgit.adapters import detect
from pointgit.cli.context import Context, Terminal
from pointgit.model.errors import PointError

_GROUPS = {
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
    "Set up and look after": {
        "init": "install the hooks and the Skill",
        "uninstall": "remove the hooks and the Skill",
        "redact": "remove secrets from unpublished Points",
        "doctor": "check everything, and mend what is safe to mend",
    },
}
COMMANDS = [name for group in _GROUPS.values() for name in group]
_TERMS = """\
-C DIR runs the command as if in DIR.
A Session is one conversation with an agent, and a Point is a saved part of one. In a supported
agent's shell, Point finds the Session itself. Elsewhere, name it in the variable POINT_SESSION."""
_MODULES = {"import": "import_"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PointError("usage", message, f"{self.prog} --help")


def dispatch(argv: Sequence[str], env: Mapping[str, str]) -> int:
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
    # With a width of its own, argparse does not import shutil to measure the terminal.
    layout = partial(argparse.RawDescriptionHelpFormatter, width=100)
    parser = _Parser(
        prog=f"point {name}", description=command.__doc__, formatter_class=layout, allow_abbrev=False
    )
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


_FORBIDDEN = (errno.EROFS, errno.EACCES, errno.EPERM)


def explain(error: PointError | OSError, env: Mapping[str, str]) -> PointError:
    """Return the error as it should be reported in this environment."""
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
