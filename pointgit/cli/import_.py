"""Save this repository's past Sessions as private drafts.

It reads what the supported runtimes have kept for any worktree. Events that are already saved are skipped,
so running it again adds only what is new. A Session is published only after `point accept` names it.
"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, Show
from pointgit.operations.save.importing import Imported, import_sessions
from pointgit.render import sessions

_MAX_WORKERS = 8


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="moved_from",
        action="append",
        default=[],
        metavar="DIR",
        help="also take the Sessions that ran in DIR, where this repository used to be",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="list the Points that it would make, and save nothing"
    )


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal

    def report(result: Imported, show: Show) -> None:
        show(sessions.import_json(result), sessions.imported(result))
        terminal.notes(sessions.import_notes(result))

    # Twice the cores, because a worker spends about half its time waiting for the disk or for its turn.
    workers = min(2 * (os.cpu_count() or 1), _MAX_WORKERS)
    options = {"moved_from": args.moved_from, "dry_run": args.dry_run, "workers": workers}
    context.report_outcome(
        lambda: import_sessions(context.project, progress=terminal.progress, **options), report
    )
