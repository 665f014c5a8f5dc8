"""List, create, move or delete Point Branches. They are independent of Git branches.

To save on a branch, resume it: point resume NAME, or point resume --branch NAME for a new one.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.model.dag import short
from pointgit.model.errors import PointError
from pointgit.operations import branch
from pointgit.operations.save.session import Identity
from pointgit.render.reports import one_line


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the branch to create or delete")
    parser.add_argument(
        "revision", nargs="?", metavar="REV", help="its tip; default: where the Session stands"
    )
    parser.add_argument("-d", dest="delete", action="store_true", help="delete it if no Point would be lost")
    parser.add_argument("-D", dest="destroy", action="store_true", help="delete it whatever it holds")
    parser.add_argument("-f", dest="force", action="store_true", help="move it if it exists")


def run(args: Namespace, context: Context) -> None:
    deleting = args.delete or args.destroy
    if (args.name is None and (deleting or args.force)) or (deleting and args.revision):
        raise PointError("usage", "name one branch", "point branch --help")
    if args.name is None:
        return _list(context)
    if deleting:
        moved = branch.delete(context.project, args.name, args.destroy or args.force)
    else:
        moved = branch.create(context.project, Identity(), args.name, args.revision, args.force)
    text = f"{moved.branch} is at {short(moved.new)}" if moved.new else f"Deleted {moved.branch}"
    return context.terminal.report(
        moved._asdict(), [one_line(text + (f" (was {short(moved.old)})" if moved.old else ""))]
    )


def _list(context: Context) -> None:
    style, found = context.terminal.style, branch.listing(context.project, Identity())
    width = max((len(each.name) for each in found), default=0)
    lines = (
        f"{'*' if each.current else ' '} {style('ref', one_line(each.name.ljust(width)))} "
        f"{style('id', short(each.tip))} {one_line(each.title)}"
        for each in found
    )
    context.terminal.report({"branches": [each._asdict() for each in found]}, lines)
