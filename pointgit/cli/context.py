"""Give a command its repository and terminal, and define the arguments that several commands share.

`--page`: a runtime cuts long output, so there it comes a page at a time.

Print results to stdout, and notes and progress to stderr. Both are always UTF-8.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, TypeVar, cast

from pointgit.adapters import detect
from pointgit.model.errors import Incomplete, PointError
from pointgit.model.frames import one_line, printable
from pointgit.operations.project import Project
from pointgit.render import pages, reports
from pointgit.render.conversation import Layout
from pointgit.render.reports import Style

if TYPE_CHECKING:
    from pointgit.git.config import Config
    from pointgit.operations.save.session import Saved


class Terminal:
    def __init__(self, env: Mapping[str, str], json: bool = False) -> None:
        self.json = json
        self._env = env
        # Some runtimes give their shell a terminal, but no person is there to scroll or answer.
        self.attended = (sys.stdout.isatty() or sys.stderr.isatty()) and not _runtime(env)
        colour = self.attended and not env.get("NO_COLOR") and env.get("TERM") != "dumb"
        self.style = Style(colour and sys.stdout.isatty())
        self._note_style = Style(colour and sys.stderr.isatty())
        self._progress_at = time.monotonic()
        self._progress_shown = False
        self._partial: Mapping[str, object] = {}

    @property
    def interactive(self) -> bool:
        """Tell whether a person can be asked something."""
        return self.attended and sys.stdin.isatty() and sys.stderr.isatty()

    def report(self, result: object, lines: Iterable[str]) -> None:
        """Print `result` under --json, and otherwise `lines`, in which stored text is already escaped."""
        text = json.dumps(result) + "\n" if self.json else "".join(line + "\n" for line in lines)
        self._clear_progress()
        _write(sys.stdout.buffer, [text])

    def report_part(self, result: Mapping[str, object], lines: Iterable[str]) -> None:
        """Report what was done before a failure. Under --json it goes out in one object with the error."""
        if self.json:
            self._partial = result
        else:
            self.report(result, lines)

    def stream(self, chunks: Iterable[str | bytes], config: Config) -> None:
        """Print long output: text as for `report`, or JSON as bytes. A person gets a pager."""
        self._clear_progress()
        if not sys.stdout.isatty():
            return _write(sys.stdout.buffer, chunks)
        safe = (_escaped_json(chunk) if isinstance(chunk, bytes) else chunk for chunk in chunks)
        pager = self._pager(config) if self.attended else None
        if not pager:
            return _write(sys.stdout.buffer, safe)
        import subprocess

        process = subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env={"LESS": "FRX", **self._env})
        try:
            with suppress(BrokenPipeError), process.stdin or sys.stdout.buffer as pipe:  # the reader may quit
                _write(pipe, safe)  # type: ignore[arg-type]
        finally:
            process.wait()

    def note(self, text: str) -> None:
        self._say(self._note_style("faint", "note:"), text)

    def notes(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.note(text)

    def relay(self, output: str) -> None:
        """Pass on what a hook or a server said."""
        if output.strip():
            self._clear_progress()
            _write(sys.stderr.buffer, [printable(output).rstrip("\n") + "\n"])

    def error(self, kind: str, message: str, hint: str | None) -> None:
        if self.json:
            self.report({**self._partial, "error": {"kind": kind, "message": message, "hint": hint}}, [])
        self._say(self._note_style("bad", "error:"), message)
        for line in hint.split("\n") if hint else ():
            self._say(self._note_style("id", "hint:"), line)

    def progress(self, text: str) -> None:
        """Show one line that keeps being replaced, once the work has proved long."""
        if self.attended and sys.stderr.isatty() and time.monotonic() - self._progress_at > 0.2:
            self._progress_at, self._progress_shown = time.monotonic(), True
            _write(sys.stderr.buffer, [f"\r{one_line(text.strip())[:78]}\x1b[K"])

    def steady_progress(self, text: str) -> None:
        """Show progress to a pipe or an agent too, as a note every few seconds."""
        self.progress(text)
        if time.monotonic() - self._progress_at > 3:
            self._progress_at = time.monotonic()
            self.note(text)

    def _say(self, prefix: str, text: str) -> None:
        self._clear_progress()
        _write(sys.stderr.buffer, [f"{prefix} " + printable(text).rstrip("\n").replace("\n", "\n  ") + "\n"])

    def _clear_progress(self) -> None:
        if self._progress_shown:
            self._progress_shown = False
            _write(sys.stderr.buffer, ["\r\x1b[K"])

    def _pager(self, config: Config) -> str | None:
        import shutil

        choices = self._env.get("GIT_PAGER"), config.get("core.pager"), self._env.get("PAGER")
        pager = next((choice for choice in choices if choice is not None), shutil.which("less") and "less")
        return None if pager == "cat" else pager


def _write(file: BinaryIO, chunks: Iterable[str | bytes]) -> None:
    try:
        for chunk in chunks:
            file.write(chunk if isinstance(chunk, bytes) else chunk.encode("utf-8", "backslashreplace"))
    finally:
        file.flush()  # the process ends without doing so, and what came before an error should be whole


def _escaped_json(chunk: bytes) -> str:
    """JSON lets a string hold some control characters raw. Their escapes mean the same."""
    import re

    text = chunk.decode("utf-8", "replace")
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _runtime(env: Mapping[str, str]) -> str | None:
    from pointgit.adapters import detect

    return detect.runtime(env)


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
        self.terminal.report(saved._asdict(), [reports.saved(saved, self.terminal.style)])
        self.terminal.notes(reports.saved_notes(saved))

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
