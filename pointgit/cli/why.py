"""Find the Points behind a code commit, or behind one line of a file.

It shows what the user asked, what the agent said, and for a line the edit that wrote it. Links are
found through amend, rebase, cherry-pick and squash.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, add_page, stream
from pointgit.operations.query.why import why
from pointgit.render import why as render


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="COMMIT|PATH:LINE")
    add_page(parser)


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    answer = why(context.project, args.target, terminal.progress)
    if terminal.json:
        terminal.report(render.as_json(answer), [])
        terminal.notes(render.notes(answer))
    else:
        text = render.text(answer, terminal.style)
        stream(text, args, context, ["why", args.target], render.notes(answer))
