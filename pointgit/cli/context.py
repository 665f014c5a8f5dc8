"""What a command is given, and the arguments that several commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

from pointgit.cli.terminal import Terminal
from pointgit.model.errors import Incomplete
from pointgit.operations.project import Project
from pointgit.render import outcomes

if TYPE_CHECKING:
    from pointgit.operations.standing import Saved

T = TypeVar("T")
Show = Callable[[Mapping[str, object], Iterable[str]], None]
"""Prints a result: the mapping under --json, and otherwise the lines."""


class Context:
    def __init__(self, directory: Path, env: Mapping[str, str], terminal: Terminal) -> None:
        self.directory = directory
        """Where the command runs, after -C."""
        self.env = env
        self.terminal = terminal

    @cached_property
    def project(self) -> Project:
        return Project(self.directory, self.env)

    def segment(self, file: str | None) -> Path | IO[bytes] | None:
        """The events that a FILE argument names."""
        return None if file is None else sys.stdin.buffer if file == "-" else self.directory / file

    def report_save(self, saved: Saved) -> None:
        self.terminal.report(saved._asdict(), [outcomes.saved(saved, self.terminal.style)])
        self.terminal.notes(outcomes.saved_notes(saved))

    def report_outcome(self, operation: Callable[[], T], report: Callable[[T, Show], None]) -> None:
        """Run an operation and report its result, also the part that succeeded before an `Incomplete`."""
        try:
            result = operation()
        except Incomplete as error:
            report(error.result, self.terminal.report_part)
            raise
        report(result, self.terminal.report)

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *_: object) -> None:
        if "project" in self.__dict__:
            self.project.close()


def add_transcript(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transcript",
        metavar="FILE",
        help="a growing log, native or Point JSONL, whose boundary Point tracks",
    )


def add_message(parser: argparse.ArgumentParser, help: str, required: bool = False) -> None:
    parser.add_argument("-m", "--message", action="append", metavar="MSG", help=help, required=required)


def message_of(args: argparse.Namespace) -> str | None:
    """As in Git, each -m is a paragraph."""
    return "\n\n".join(args.message) if args.message else None


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=["text", "markdown", "jsonl"], default="text", help="default: text"
    )


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return min(int(text), sys.maxsize)
