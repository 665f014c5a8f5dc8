"""Print one Point with its events. No lineage changes. `--format jsonl` prints the stored bytes.

REV:N prints event N with the events around it, and REV:N-M a run of events.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from pointgit.cli.context import Context, add_format, add_page, natural, stream
from pointgit.model.point import short
from pointgit.operations.query.log import Listed, show
from pointgit.operations.save.identity import Identity
from pointgit.render import log, passage, streams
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
    revision, wanted, reach = passage.parse(args.revision or "", args.around)
    listed = show(context.project, Identity(), args.revision if wanted is None else revision or None)
    output, again = _output(listed, wanted, reach, args.format, context), [short(listed.point.id)]
    if wanted:
        again = [f"{again[0]}:{wanted[0]}-{wanted[-1]}", f"--around={reach}"]
    stream(output, args, context, ["show", *again])


def _output(
    listed: Listed, wanted: range | None, reach: int, format: str, context: Context
) -> Iterable[str | bytes]:
    point = listed.point
    shown = None if wanted is None else passage.around(point, wanted, reach)
    if context.terminal.json and shown:
        return [passage.as_json(point, log.as_json(listed), shown)]
    if context.terminal.json:
        facts = {key: value for key, value in log.as_json(listed).items() if key != "manifest"}
        return [streams.json_point(point, facts), b"\n"]
    if format == "jsonl":
        return passage.jsonl(point, shown) if shown else [point.segment]
    return passage.text(
        point, listed.published, wanted, reach, Layout(format == "markdown", context.terminal.style)
    )
