"""List this repository's Sessions, saved or not, newest first.

A Session is `unsaved` until it has a Point. Then its newest Point is a private `draft`, is on a `local`
branch, or is `published`.
"""

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.operations.sessions import list_sessions
from pointgit.render import sessions

_NEWEST = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--all", action="store_true", help=f"not only the newest {_NEWEST}; implied by --json"
    )


def run(args: Namespace, context: Context) -> None:
    terminal, found = context.terminal, list_sessions(context.project)
    shown = found if args.all or terminal.json else found[:_NEWEST]
    lines = sessions.listing(shown, [each.id for each in found], terminal.style)
    terminal.report({"sessions": [each._asdict() for each in found]}, lines)
    terminal.notes(sessions.listing_notes(found, len(shown)))
