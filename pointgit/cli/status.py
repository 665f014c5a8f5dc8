"""Show where the Session stands: its branch, the parents of its next save, and what is unpublished."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, add_transcript
from pointgit.operations.query.status import status
from pointgit.operations.save.session import Identity
from pointgit.render import reports


def configure(parser: ArgumentParser) -> None:
    add_transcript(parser)


def run(args: Namespace, context: Context) -> None:
    result = status(context.project, Identity(), args.transcript)
    facts = {**result._asdict(), "tips": [tip.id for tip in result.tips], "published": result.published}
    context.terminal.report(facts, reports.status(result, context.terminal.style))
