"""Cut long output into pages that every supported runtime passes to its model whole."""

from __future__ import annotations

import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from pointgit.adapters import detect
from pointgit.cli.context import Context
from pointgit.model.errors import PointError
from pointgit.render import frames
from pointgit.render.conversation import OPENING, Layout
from pointgit.render.reports import one_line

# With the lines that open and close a page, these stay under 25 KB and 2,000 lines.
_PAGE_BYTES = 23_000
_PAGE_LINES = 1_950
_LINE_CHARACTERS = 4_000
TOKEN_SHARE = 0.03
"""How much of a budget the lines that open and close its pages may take."""
_FENCE = "```\n"


def add_page(parser: ArgumentParser, help: str = "in an agent's shell, long output comes in pages") -> None:
    parser.add_argument("--page", type=_page_number, metavar="N|all", help=help)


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
        format = getattr(args, "format", "text")
        place = ["-C", str(context.directory)] if context.directory.parts else []
        command = shlex.join(["point", *place, *again, *(["--format", format] if format != "text" else [])])
        layout = Layout(markdown=format == "markdown") if framed else None
        chunks = [page(cast("Iterable[str]", chunks), number, command, layout)]
        # A runtime shows both streams as one, and a page has to end with the command for the next.
        context.terminal.notes(notes)
        notes = ()
    context.terminal.stream(chunks, context.project.git.config)
    context.terminal.notes(notes)


def options(**values: object) -> list[str]:
    """Return the words that give these options again."""
    flags = ((f"--{name.replace('_', '-')}", value) for name, value in values.items())
    return [flag if value is True else f"{flag}={value}" for flag, value in flags if value]


def _page_number(text: str) -> int | str:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"{text!r} is neither a page number nor `all`")
    return text if text == "all" else int(text)


def page(chunks: Iterable[str], number: int, command: str | None, layout: Layout | None) -> str:
    """Return one page, from 1. `layout` is that of a frame.

    All but the last end with `command` for the next, or with no command, with how to call a tool for it.
    """
    last = 1
    for last, (lines, has_more) in enumerate(_pages(_lines(chunks)), 1):
        if last == number:
            top = layout.remark(f"Page {number}. {OPENING}") if layout and number > 1 else ""
            bottom = _next(command, number + 1, layout) if has_more else ""
            return "".join([top, *lines, bottom])
    raise PointError(
        "usage",
        f"there is no page {number}: the last is {last}",
        f"use --page {last}" if command else f"use page={last}",
    )


def _pages(lines: Iterable[str]) -> Iterator[tuple[list[str], bool]]:
    """Yield each page's lines, and whether another follows. A fence is closed and reopened at a cut."""
    page: list[str] = []
    size, count, fenced = 0, 0, False
    for line in lines:
        # One runtime measures its limit after escaping the text as JSON.
        cost = len(line.encode("utf-8", "backslashreplace")) + sum(map(line.count, '"\\\t'))
        if (size + cost > _PAGE_BYTES or count == _PAGE_LINES) and not (fenced and line == _FENCE):
            yield page + [_FENCE + "\n"] * fenced, True
            page, size, count = [_FENCE] * fenced, 0, 0
        page.append(line)
        size, count, fenced = size + cost, count + 1, fenced ^ (line == _FENCE)
    yield page, False


def _next(command: str | None, number: int, layout: Layout | None) -> str:
    """Say how to get the next page. It is outside any fence, so that it is the last thing on this one."""
    how = f"run: {command} --page {number}" if command else f"call the tool again with page={number}"
    text = f"There is more. For the next page, {how}"
    return (frames.remark(text) if layout else one_line(text)) + "\n"


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    for chunk in chunks:
        for line in chunk.split("\n")[:-1]:
            yield line[:_LINE_CHARACTERS] + "\n"
            for start in range(_LINE_CHARACTERS, len(line), _LINE_CHARACTERS):
                rest = line[start : start + _LINE_CHARACTERS]
                # A budget prints the user's words after "user:", so stored text may start no line like that.
                yield f"{frames.GUTTER} {'…' * bool(re.match('[A-Za-z]{1,9}:', rest))}{rest}\n"
