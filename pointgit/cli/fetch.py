"""Get a remote's Points, and create or fast-forward the local Point Branches. No code is fetched.

Every new Point is checked first. A bad branch is refused by name, and the others still come in.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, Show
from pointgit.operations.remote.fetch import Access, Fetched, fetch
from pointgit.render import sharing


def configure(parser: ArgumentParser) -> None:
    add_remote(parser, "default: all of them")


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal

    def report(result: Fetched, show: Show) -> None:
        show(result._asdict(), sharing.fetched(result, terminal.style))

    context.report_outcome(lambda: fetch(context.project, access(args, context), args.branches), report)


def add_remote(parser: ArgumentParser, branch_help: str) -> None:
    parser.add_argument(
        "remote", nargs="?", metavar="REMOTE", help="a name, a URL or FILE.bundle; default: as for git"
    )
    parser.add_argument("branches", nargs="*", metavar="BRANCH", help=branch_help)


def access(args: Namespace, context: Context) -> Access:
    terminal = context.terminal
    return Access(args.remote, None, terminal.interactive, terminal.progress if terminal.attended else None)
