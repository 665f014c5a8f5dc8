"""Replace the unpublished Points that hold secrets, and move branches, Sessions and captures along.

It removes what today's rules find, and any string on stdin, where it waits one second unless you add --stdin.
A Point that is published, or that a push may have sent, is never changed: rotate that secret.
"""

from __future__ import annotations

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from getpass import getpass

from pointgit.cli.context import Context, Show
from pointgit.model.errors import PointError
from pointgit.operations.rewrite.redact import MAX_LITERAL, Redacted, redact
from pointgit.render import reports
from pointgit.system import is_readable_soon

# An agent's shell may pass on a pipe that nobody closes.
_PIPE_PATIENCE_SECONDS = 1.0
_MAX_BYTES = 4 * MAX_LITERAL


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="list what would change, and write nothing")
    parser.add_argument(
        "--stdin", action="store_true", help="wait for a string on stdin; on a terminal, ask for it"
    )
    # Taken only to be refused in words that do not repeat it.
    parser.add_argument("string", nargs="*", help=SUPPRESS)


def run(args: Namespace, context: Context) -> None:
    terminal, project = context.terminal, context.project
    if args.string:
        message = "the string is read from stdin, since other programs and transcripts can see an argument"
        raise PointError("usage", message, "point redact --stdin")
    literal = _literal(args.stdin, context)

    def report(result: Redacted, show: Show) -> None:
        show(reports.redacted_json(result), reports.redacted(result, terminal.style))
        terminal.notes(reports.redacted_notes(result, literal is not None))

    context.report_outcome(
        lambda: redact(project, literal, dry_run=args.dry_run, progress=terminal.progress), report
    )


def _literal(wanted: bool, context: Context) -> str | None:
    """Read the string. With --stdin, no input is an empty one, which the operation refuses."""
    if sys.stdin is None:
        text = ""
    elif sys.stdin.isatty():
        text = _typed() if wanted else ""
    else:
        text = _piped(wanted, context)
    return text if text or wanted else None


def _typed() -> str:
    try:
        return getpass("String to remove (not shown): ")
    except EOFError:
        return ""


def _piped(wait: bool, context: Context) -> str:
    data = b""
    while len(data) <= _MAX_BYTES:
        if not (wait or is_readable_soon(sys.stdin.fileno(), _PIPE_PATIENCE_SECONDS)):
            if not data:
                context.terminal.note(
                    "stdin stayed silent, so no string was read. To wait for one, add --stdin"
                )
            break
        if not (chunk := os.read(sys.stdin.fileno(), 65536)):
            break
        data += chunk
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PointError("input", "the string on stdin is not UTF-8", "give it as UTF-8") from None
