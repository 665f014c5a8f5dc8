"""Remove unpublished Points: all of a Session's and its sub-agents', or single ones.

A Session's unsaved events are given up too, and no hook or import saves any of them again. It refuses if a
Point that you did not name builds on them. The runtime's own transcript is left alone.
"""

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.operations.drop import drop
from pointgit.render import sessions


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "targets", nargs="+", metavar="SESSION|REV", help="a prefix of a Session's id, or a Point"
    )


def run(args: Namespace, context: Context) -> None:
    result = drop(context.project, args.targets)
    context.terminal.report(result._asdict(), sessions.dropped(result))
    context.terminal.notes(sessions.dropped_notes(result))
