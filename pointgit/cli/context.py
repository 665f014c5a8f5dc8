"""Give a command its repository and terminal, and define the arguments that several commands share.

`--page`: a runtime cuts long output, so there it comes a page at a time.
"""

from __future__ import annotations

import argparse
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar, cast

from pointgit.adapters import detect
from pointgit.cli.terminal import Terminal
from pointgit.model.errors import Incomplete, PointError
from pointgit.operations.project import Project
from pointgit.render import outcomes, pages
from pointgit.render.conversation import Layout

if TYPE_CHECKING:
    from pointgit.operations.save.session import Saved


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
        """Return the file or stream that a FILE argument names."""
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
    """Join the -m arguments. As in Git, each is a paragraph."""
    return "\n\n".join(args.message) if args.message else None


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=["text", "markdown", "jsonl"], default="text", help="default: text"
    )


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return min(int(text), sys.maxsize)


def add_page(parser: ArgumentParser, help: str = "in an agent's shell, long output comes in pages") -> None:
    parser.add_argument("--page", type=_page, metavar="N|all", help=help)


def is_text(args: Namespace, context: Context) -> bool:
    return not context.terminal.json and getattr(args, "format", "text") != "jsonl"


def page_wanted(args: Namespace, context: Context) -> int | None:
    """Return the number of the page to print, or None for the whole stream."""
    if isinstance(args.page, int) and not is_text(args, context):
        raise PointError("usage", "JSON and JSONL do not come in pages", "leave out --page")
    if args.page is None:
        return 1 if is_text(args, context) and detect.runtime(context.env) else None
    return None if args.page == "all" else int(args.page)


def stream(
    chunks: Iterable[str | bytes],
    args: Namespace,
    context: Context,
    again: Sequence[str],
    notes: Iterable[str] = (),
    framed: bool = True,
) -> None:
    """Print all of `chunks`, or one page. `again` is the command line that gives the same output."""
    if number := page_wanted(args, context):
        import shlex

        format = getattr(args, "format", "text")
        place = ["-C", str(context.directory)] if context.directory.parts else []
        command = shlex.join(["point", *place, *again, *(["--format", format] if format != "text" else [])])
        layout = Layout(markdown=format == "markdown") if framed else None
        chunks = [pages.page(cast("Iterable[str]", chunks), number, command, layout)]
        # A runtime shows both streams as one, and a page has to end with the command for the next.
        context.terminal.notes(notes)
        notes = ()
    context.terminal.stream(chunks, context.project.git.config)
    context.terminal.notes(notes)


def options(**values: object) -> list[str]:
    """Return the words that give these options again."""
    flags = ((f"--{name.replace('_', '-')}", value) for name, value in values.items())
    return [flag if value is True else f"{flag}={value}" for flag, value in flags if value]


def _page(text: str) -> int | str:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"{text!r} is neither a page number nor `all`")
    return text if text == "all" else int(text)
