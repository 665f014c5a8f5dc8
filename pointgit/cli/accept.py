"""Put Sessions' drafts on a Point Branch, so that the next push publishes them.

No Point is changed or made. Drafts that do not continue the branch go to one of its diverged refs.
"""

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.operations.sessions import accept
from pointgit.render import sessions


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sessions", nargs="*", metavar="SESSION", help="a unique prefix of a Session's id")
    parser.add_argument("--all", action="store_true", help="every draft, imported ones too")
    parser.add_argument("--branch", metavar="NAME", help="default: the Session's own, usually master")


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    found = accept(context.project, args.sessions, all=args.all, branch=args.branch)
    lines = sessions.accepted(found, terminal.style)
    terminal.report({"accepted": [each._asdict() for each in found]}, lines)
    terminal.notes(sessions.accepted_notes(found))
