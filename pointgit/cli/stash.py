"""Save the Session's new events as a Point.

In the shell of a supported agent runtime, Point finds the transcript itself.
Elsewhere, give the new events as JSONL, or name a growing log with --transcript.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, add_message, add_transcript, message_of
from pointgit.operations.save.save import stash
from pointgit.operations.save.session import Identity


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="exactly the new events, as JSONL; - for stdin"
    )
    add_transcript(parser)
    add_message(parser, "a title; a second -m is the summary")
    parser.add_argument("--commit", metavar="REV", help="make it the Commit Point of this code commit")


def run(args: Namespace, context: Context) -> None:
    events = context.segment(args.file)
    stash(
        context.project,
        Identity(),
        events,
        args.transcript,
        message_of(args),
        args.commit,
        context.report_save,
    )
