"""Turn this repository's past Sessions into Points on the branch `imported`, oldest first.

It reads what Claude Code, Codex, Gemini CLI and OpenCode have kept for any worktree. Events that are
already saved are skipped, so running it again adds only what is new. `imported` is pushed only by name.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, Show
from pointgit.operations.save.importing import Imported, import_sessions
from pointgit.render import importing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="list the Points that it would make, and save nothing"
    )


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal

    def report(result: Imported, show: Show) -> None:
        show(importing.as_json(result), importing.lines(result, terminal.style))
        terminal.notes(importing.notes(result))

    context.report_outcome(
        lambda: import_sessions(context.project, dry_run=args.dry_run, progress=terminal.progress), report
    )
