"""Print one Point with its events. No lineage changes. `--format jsonl` prints the stored bytes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from pointgit.cli.context import Context, add_format
from pointgit.operations.caller import Identity
from pointgit.operations.history import Listed, show
from pointgit.render import conversation, log, streams


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "revision", nargs="?", metavar="REV", help="default: the Point that the Session stands on"
    )
    add_format(parser)


def run(args: Namespace, context: Context) -> None:
    listed = show(context.project, Identity(), args.revision)
    context.terminal.stream(_output(listed, args.format, context), context.project.git.config)


def _output(listed: Listed, format: str, context: Context) -> Iterable[str | bytes]:
    if context.terminal.json:
        facts = {key: value for key, value in log.as_json(listed).items() if key != "manifest"}
        return [streams.json_point(listed.point, facts), b"\n"]
    if format == "jsonl":
        return [listed.point.segment]
    layout = conversation.Layout(format == "markdown", context.terminal.style)
    return conversation.framed([conversation.whole(listed.point, layout, listed.published)], layout)
