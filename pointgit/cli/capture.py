"""Link the Session to a commit that git makes.

git add ... && point capture prepare    record the new events, HEAD and the staged tree
git commit -m ...                       the hook makes the Commit Point, if the commit matches
point capture finish                    report that Point, or make it if no hook ran
point capture cancel                    after a failed commit; no event is lost
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, add_message, add_transcript, message_of
from pointgit.model.errors import PointError
from pointgit.operations.commit.capture import cancel, finish, prepare
from pointgit.operations.save.session import Identity
from pointgit.render import reports


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("step", choices=["prepare", "finish", "cancel"])
    parser.add_argument("file", nargs="?", metavar="FILE", help="for prepare: the new events; - for stdin")
    add_transcript(parser)
    add_message(parser, "for prepare: the Point's title, by default the commit's; a second -m is the summary")


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    if args.step == "prepare":
        events = context.segment(args.file)
        prepared = prepare(project, Identity(), events, args.transcript, message_of(args))
        kept = prepared.kept and str(prepared.kept)
        terminal.report({**prepared._asdict(), "kept": kept}, [reports.prepared(prepared)])
        if kept:
            terminal.note(f"this replaces an earlier capture, whose events are kept in {kept}")
    elif args.file or args.message:
        raise PointError("usage", f"{args.step} takes no FILE and no message", "point capture --help")
    elif args.step == "finish":
        context.report_save(finish(project, Identity(), args.transcript))
    else:
        cancelled = cancel(project, Identity(), args.transcript)
        kept = cancelled.kept and str(cancelled.kept)
        terminal.report({"cancelled": cancelled.cancelled, "kept": kept}, [reports.cancelled(cancelled)])
