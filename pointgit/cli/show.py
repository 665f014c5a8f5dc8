"""Print one Point with its events. No lineage changes. `--format jsonl` prints the stored bytes.

REV:N prints event N with the events around it, and REV:N-M a run of events.
"""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from pointgit.cli.context import Context, add_format, add_page, natural, stream
from pointgit.model.errors import PointError
from pointgit.model.point import short
from pointgit.operations.query.log import Listed, show
from pointgit.operations.save.identity import Identity
from pointgit.render import conversation, log, passage, streams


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
    place = re.fullmatch(r"(.*):([0-9]{1,18})(?:-([0-9]{1,18}))?", args.revision or "")
    if args.around is not None and not place:
        raise PointError("usage", "--around needs an event", "point show ID:N --around 5")
    listed = show(context.project, Identity(), (place[1] or None) if place else args.revision)
    if place:
        wanted = range(int(place[2]), int(place[3] or place[2]) + 1)
        reach = args.around if args.around is not None else 0 if place[3] else 3
        output = _passage(listed, wanted, passage.around(listed.point, wanted, reach), args.format, context)
        again = [f"{short(listed.point.id)}:{wanted[0]}-{wanted[-1]}", f"--around={reach}"]
    else:
        output, again = _output(listed, args.format, context), [short(listed.point.id)]
    stream(output, args, context, ["show", *again])


def _passage(
    listed: Listed, wanted: range, shown: range, format: str, context: Context
) -> Iterable[str | bytes]:
    if context.terminal.json:
        return [passage.as_json(listed.point, log.as_json(listed), shown)]
    if format == "jsonl":
        return passage.jsonl(listed.point, shown)
    layout = conversation.Layout(format == "markdown", context.terminal.style)
    return conversation.framed(passage.text(listed.point, listed.published, wanted, shown, layout), layout)


def _output(listed: Listed, format: str, context: Context) -> Iterable[str | bytes]:
    if context.terminal.json:
        facts = {key: value for key, value in log.as_json(listed).items() if key != "manifest"}
        return [streams.json_point(listed.point, facts), b"\n"]
    if format == "jsonl":
        return [listed.point.segment]
    layout = conversation.Layout(format == "markdown", context.terminal.style)
    return conversation.framed([conversation.whole(listed.point, layout, listed.published)], layout)
