"""`--page`: a runtime cuts long output, so there it comes a page at a time."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from typing import cast

from pointgit.adapters import detect
from pointgit.cli.context import Context
from pointgit.model.errors import PointError
from pointgit.render import pages
from pointgit.render.conversation import Layout


def add_page(parser: ArgumentParser, help: str = "in an agent's shell, long output comes in pages") -> None:
    parser.add_argument("--page", type=_page, metavar="N|all", help=help)


def is_text(args: Namespace, context: Context) -> bool:
    return not context.terminal.json and getattr(args, "format", "text") != "jsonl"


def page_wanted(args: Namespace, context: Context) -> int | None:
    """None for the whole stream."""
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
    """The words that give these options again."""
    flags = ((f"--{name.replace('_', '-')}", value) for name, value in values.items())
    return [flag if value is True else f"{flag}={value}" for flag, value in flags if value]


def _page(text: str) -> int | str:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"{text!r} is neither a page number nor `all`")
    return text if text == "all" else int(text)
