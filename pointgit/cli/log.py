"""List Points, newest first, each marked local or published."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli import paging
from pointgit.cli.context import Context, natural
from pointgit.operations import history
from pointgit.operations.caller import Identity
from pointgit.render import log


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("revisions", nargs="*", metavar="REV", help="default: where the Session stands")
    parser.add_argument("--all", action="store_true", help="every branch, fetched tip and detached save")
    parser.add_argument("--graph", action="store_true", help="draw the lineage")
    parser.add_argument("-n", type=natural, dest="limit", metavar="N", help="at most N Points")
    paging.add_page(parser)


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    listing = history.log(project, Identity(), args.revisions, args.all, args.limit)
    if terminal.json:
        terminal.report({"points": [log.as_json(listed) for listed in listing]}, [])
    else:
        flags = ["--all"] * args.all + ["--graph"] * args.graph + [f"-n{args.limit}"] * bool(args.limit)
        lines = log.lines(listing, terminal.style, args.graph)
        paging.stream(lines, args, context, ["log", *args.revisions, *flags], framed=False)
