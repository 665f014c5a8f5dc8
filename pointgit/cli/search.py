"""Find text in the events, titles and summaries of all local and fetched Points, best hits first.

Ask in a sentence, and the turns that match it best come first. Identifiers, paths and "quoted phrases"
are found as written, in tool results too, and word* is a prefix.
`point show ID:N` opens a hit with the events around it.
"""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from pointgit.cli.context import Context, natural
from pointgit.cli.pages import add_page, options, stream
from pointgit.operations.query.search import search
from pointgit.render import search as render

# With more, they would wait for the one process that walks the history and writes the index.
_MAX_WORKERS = 2
_FILTERS = {
    "role": ("ROLE", "user, assistant, tool, title, or another type of event"),
    "tool": ("NAME", "calls and results of this tool"),
    "agent": ("NAME", "Points saved by this agent, such as claude-code"),
    "session": ("SESSION", "Points of this Session; the start of its id will do"),
    "file": ("PATH", "Points that changed this file, or one in this directory"),
    "branch": ("REV", "the history of this Point Branch or Point"),
    "git_branch": ("NAME", "Points saved while this Git branch was checked out"),
    "since": ("DATE", "Points saved on or after this day, such as 2027-01-02, in UTC"),
    "until": ("DATE", "Points saved on or before this day"),
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT")
    parser.add_argument("--all-terms", action="store_true", help="only events that hold every term")
    for name, (metavar, help) in _FILTERS.items():
        parser.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=help)
    parser.add_argument("-n", "--limit", type=natural, default=20, metavar="N", help="default: 20 hits")
    add_page(parser)
    # People search for `->` and `--force`. argparse lets an unknown option be text only if it is a number.
    parser._negative_number_matcher = re.compile("-")


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    filters = {name: getattr(args, name) for name in (*_FILTERS, "all_terms")}
    text = " ".join(args.text)
    workers = min(os.cpu_count() or 1, _MAX_WORKERS)
    found = search(
        project, text, limit=args.limit, progress=terminal.steady_progress, workers=workers, **filters
    )
    notes = [*_not_options(args.text, any(not hit.partial for hit in found)), *render.notes(found)]
    if terminal.json:
        terminal.report(render.as_json(found), [])
        terminal.notes(notes)
    else:
        # After a space, no text can be taken for an option.
        again = ["search", " " * text.startswith("-") + text, *options(limit=args.limit, **filters)]
        stream(render.text(found, terminal.style), args, context, again, notes)


def _not_options(words: list[str], has_hits: bool) -> Iterator[str]:
    """Say when an unknown option was taken for text, since that would hide a slip of the finger."""
    names = [name.replace("_", "-") for name in (*_FILTERS, "all_terms", "limit", "page", "json")]
    for given in (found[1] for word in words if (found := re.match(r"--([a-z][\w-]{0,30})", word))):
        from difflib import get_close_matches  # It is slow to load.

        meant = get_close_matches(given, names, 1, 0.75)
        if given not in names and (meant or not has_hits):
            advice = f"did you mean --{meant[0]}?" if meant else "point search --help lists the options"
            yield f"--{given} is no option, so it was searched for as text; {advice}"
