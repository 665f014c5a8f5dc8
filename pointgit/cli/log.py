"""List Points, newest first, each marked local or published."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from itertools import chain, islice

from pointgit.cli.context import Context, natural
from pointgit.cli.pages import add_page, stream
from pointgit.operations.query import log as history
from pointgit.operations.save.session import Identity
from pointgit.render import log

_EMPTY = "no Points here yet; point stash saves one, and point fetch brings in published ones"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("revisions", nargs="*", metavar="REV", help="default: where the Session stands")
    parser.add_argument("--all", action="store_true", help="every branch, fetched tip and detached save")
    parser.add_argument("--session", metavar="SESSION", help="only this Session's Points, drafts included")
    parser.add_argument("--graph", action="store_true", help="draw the lineage")
    parser.add_argument("-n", type=natural, dest="limit", metavar="N", help="at most N Points; also -N")
    add_page(parser)


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    # argparse takes Git's `-5` for an argument.
    counts = [word for word in args.revisions if re.fullmatch("-[0-9]{1,18}", word)]
    revisions = [word for word in args.revisions if word not in counts]
    limit = -int(counts[-1]) if counts else args.limit
    listing = history.log(project, Identity(), revisions, args.all, limit, args.session)
    if terminal.json:
        terminal.report({"points": [log.as_json(listed) for listed in listing]}, [])
    else:
        flags = ["--all"] * args.all + ["--graph"] * args.graph + [f"-n{limit}"] * bool(limit)
        flags += [f"--session={args.session}"] * bool(args.session)
        newest = list(islice(listing, 1))
        lines = log.lines(chain(newest, listing), terminal.style, args.graph)
        notes = [] if newest or limit == 0 else [_EMPTY]
        stream(lines, args, context, ["log", *revisions, *flags], notes, framed=False)
