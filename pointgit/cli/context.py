"""Give a command what it works with: its repository, its terminal, and the arguments that commands share."""

from __future__ import annotations

import json
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, NoReturn, TypeVar

from pointgit.adapters import detect
from pointgit.model.errors import Incomplete, PointError
from pointgit.operations.project import Project
from pointgit.render import reports
from pointgit.render.reports import Style, one_line, printable

if TYPE_CHECKING:
    from pointgit.git.config import Config
    from pointgit.operations.save.session import Saved

T = TypeVar("T")
Show = Callable[[Mapping[str, object], Iterable[str]], None]
"""Prints a result: the mapping under --json, and otherwise the lines."""


class Terminal:
    """Print results to stdout, and notes and progress to stderr. Both are always UTF-8."""

    def __init__(self, env: Mapping[str, str], json: bool = False) -> None:
        self.json = json
        self._env = env
        # Some runtimes give their shell a terminal, but no person is there to scroll or answer.
        self.attended = (sys.stdout.isatty() or sys.stderr.isatty()) and not detect.runtime(env)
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
    """Escape the control characters that JSON lets a string hold raw."""
    text = chunk.decode("utf-8", "replace")
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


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


class Parser(ArgumentParser):
    """Parse one command's arguments, and raise a mistake in them like any other error."""

    def __init__(self, command: str, description: str | None) -> None:
        # With a width of its own, argparse does not import shutil to measure the terminal.
        layout = partial(RawDescriptionHelpFormatter, width=100)
        super().__init__(
            f"point {command}", description=description, formatter_class=layout, allow_abbrev=False
        )

    def error(self, message: str) -> NoReturn:
        raise PointError("usage", message, f"{self.prog} --help")


def add_transcript(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--transcript",
        metavar="FILE",
        help="a runtime's transcript or a JSONL log; only its unsaved events are taken",
    )


def add_message(parser: ArgumentParser, help: str, required: bool = False) -> None:
    parser.add_argument("-m", "--message", action="append", metavar="MSG", help=help, required=required)


def message_of(args: Namespace) -> str | None:
    """Join the -m arguments. As in Git, each is a paragraph."""
    return "\n\n".join(args.message) if args.message else None


def add_format(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=["text", "markdown", "jsonl"], default="text", help="default: text"
    )


def natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return min(int(text), sys.maxsize)
