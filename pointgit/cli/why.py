"""Find the conversations behind a commit, a range of commits, a file or some of its lines.

It shows what the user asked, what the agent said, and the edit. Links come from Commit Points, or are
inferred from the edits in any Point, and they hold through amend, rebase, cherry-pick and squash.
For A..B or a merge it tells what each Session did, as a reviewer needs it.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.cli.pages import add_page, stream
from pointgit.operations.query.why import why
from pointgit.render import why as render


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="COMMIT, A..B, PATH, PATH:LINE or PATH:FROM-TO")
    parser.add_argument(
        "--format",
        choices=["text", "markdown"],
        default="text",
        help="markdown fits in a pull request's description",
    )
    add_page(parser)


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    answer = why(context.project, args.target, terminal.progress)
    if terminal.json:
        terminal.report(render.as_json(answer), [])
        terminal.notes(render.notes(answer))
    elif args.format == "markdown":
        # It goes into a file or a form, which one page would leave incomplete.
        args.page = args.page or "all"
        stream(render.markdown(answer), args, context, ["why", args.target], render.notes(answer))
    else:
        stream(render.text(answer, terminal.style), args, context, ["why", args.target], render.notes(answer))
