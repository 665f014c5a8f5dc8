"""Show each line of a file with its commit, and with the Session, Point and event that wrote it.

The commits are those of `git blame`. The rest is inferred from the edits in any Point, drafts and
imported ones too. `point why PATH:LINE` gives the conversation behind a line.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.cli.pages import add_page, stream
from pointgit.operations.query.why import blame
from pointgit.render.why import blame_json, blame_text


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    add_page(parser)


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    found = blame(context.project, args.path, terminal.progress)
    if terminal.json:
        terminal.report(blame_json(found), [])
        terminal.notes(found.caveats)
    else:
        lines = blame_text(found, terminal.style)
        stream(lines, args, context, ["blame", args.path], found.caveats, framed=False)
