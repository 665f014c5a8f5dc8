"""Print one Point with its events. No lineage changes. `--format jsonl` prints the stored bytes.

REV:N prints event N with the events around it, and REV:N-M a run of events.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from pointgit.cli.context import Context, add_format, natural
from pointgit.cli.pages import add_page, stream
from pointgit.model.dag import short
from pointgit.operations.query.log import Listed, show
from pointgit.operations.save.session import Identity
from pointgit.render import conversation, log
from pointgit.render.conversation import Layout


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "revision", nargs="?", metavar="REV[:N[-M]]", help="default: the Point that the Session stands on"
    )
    parser.add_argument(
        "--around", type=natural, metavar="K", help="events on each side; default: 3 for :N, 0 for :N-M"
    )
    add_format(parser)
    add_page(parser)


def run(args: Namespace, context: Context) -> None:
    revision, wanted, reach = conversation.parse_passage(args.revision or "", args.around)
    listed = show(context.project, Identity(), args.revision if wanted is None else revision or None)
    output, again = _output(listed, wanted, reach, args.format, context), [short(listed.point.id)]
    if wanted:
        again = [f"{again[0]}:{wanted[0]}-{wanted[-1]}", f"--around={reach}"]
    stream(output, args, context, ["show", *again])


def _output(
    listed: Listed, wanted: range | None, reach: int, format: str, context: Context
) -> Iterable[str | bytes]:
    point = listed.point
    shown = None if wanted is None else conversation.numbers_around(point, wanted, reach)
    if context.terminal.json and shown:
        return [conversation.passage_json(point, log.as_json(listed), shown)]
    if context.terminal.json:
        facts = {key: value for key, value in log.as_json(listed).items() if key != "manifest"}
        return [conversation.json_point(point, facts), b"\n"]
    if format == "jsonl":
        return conversation.passage_jsonl(point, shown) if shown else [point.segment]
    return conversation.passage_text(
        point, listed.published, wanted, reach, Layout(format == "markdown", context.terminal.style)
    )
