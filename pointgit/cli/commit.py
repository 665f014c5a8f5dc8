"""Make a code commit and its Commit Point, with no git binary.

It commits what is staged, or stages first with -a or PATHs (new files too), and runs the repository's
hooks as git would. With no Session to save, it still commits.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, add_message, add_transcript, message_of
from pointgit.model.dag import short
from pointgit.operations.commit.commit import commit
from pointgit.operations.save.session import Identity, Saved


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="stage and commit only these")
    add_message(parser, "the commit's message; each -m is a paragraph", required=True)
    parser.add_argument("-a", "--all", action="store_true", help="stage every change to a tracked file")
    parser.add_argument("--events", metavar="FILE", help="exactly the new events, as JSONL; - for stdin")
    add_transcript(parser)
    parser.add_argument("--summary", metavar="TEXT", help="a summary for the Point, kept out of the commit")


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    made = commit(
        context.project,
        Identity(),
        message_of(args) or "",
        all=args.all,
        paths=args.paths,
        events=context.segment(args.events),
        transcript=args.transcript,
        summary=args.summary,
    )
    terminal.relay(made.hook_output)
    if made.saved:
        context.report_save(made.saved)
    else:
        nothing = {**dict.fromkeys(Saved._fields), "commit": made.commit, "events": 0, "reason": made.reason}
        terminal.report(nothing, [f"Committed {short(made.commit)}, with no Point"])
        terminal.note(f"no Point was made: {made.reason}")
        terminal.note("point why still finds any recorded Session whose edits this commit holds")
