"""Find text in the events, titles and summaries of all local and fetched Points, best hits first.

A hit has all the words. "Two words" in double quotes is a phrase, word* is a prefix, and punctuation
is found as written. `point show ID:N` opens a hit with the events around it.
"""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, natural
from pointgit.operations.search import search
from pointgit.render import search as render

_FILTERS = {
    "role": ("ROLE", "user, assistant, tool, title, or another type of event"),
    "tool": ("NAME", "calls and results of this tool"),
    "agent": ("NAME", "Points saved by this agent, such as claude-code"),
    "file": ("PATH", "Points that changed this file, or one in this directory"),
    "branch": ("REV", "the history of this Point Branch or Point"),
    "git_branch": ("NAME", "Points saved while this Git branch was checked out"),
    "since": ("DATE", "Points saved on or after this day, such as 2027-01-02, in UTC"),
    "until": ("DATE", "Points saved on or before this day"),
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT")
    for name, (metavar, help) in _FILTERS.items():
        parser.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=help)
    parser.add_argument("-n", "--limit", type=natural, default=20, metavar="N", help="default: 20 hits")
    # People search for `->` and `--force`. argparse lets an unknown option be text only if it is a number.
    parser._negative_number_matcher = re.compile("-")


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    filters = {name: getattr(args, name) for name in _FILTERS}
    found = search(project, " ".join(args.text), limit=args.limit, progress=terminal.progress, **filters)
    if terminal.json:
        terminal.report(render.as_json(found), [])
    else:
        terminal.stream(render.text(found, terminal.style), project.git.config)
    terminal.notes(render.notes(found))
