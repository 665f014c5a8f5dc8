"""Print the history of a branch or of Points, oldest first, and make them the parents of the next save.

A branch name attaches the Session to that branch. An id, or several revisions, resume detached
unless --branch is given. The worktree, the Git branch and every Point stay as they are.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pointgit.cli import pages
from pointgit.cli.context import Context, add_format, add_transcript, natural
from pointgit.cli.pages import add_page, options, page_wanted, stream
from pointgit.model.dag import short
from pointgit.model.errors import PointError
from pointgit.model.recall.selection import Prices
from pointgit.operations.resume import (
    Budget,
    Resumed,
    budget_of,
    forget_deliveries,
    last_reading,
    reread,
    resume,
)
from pointgit.operations.save.session import Identity
from pointgit.render import recall, reports
from pointgit.sessions import state

_Budgeting = Callable[[int | None, str | None], Budget | None]

# Every page ends with a command, and a budget sets only so much aside for that.
_SHORT_COMMAND = 120
_ONLY_READ = "--page N only re-reads, and this Session's last resume was not of these Points"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "revisions", nargs="*", metavar="REV", help="a branch, remote/branch or id; default: master"
    )
    parser.add_argument(
        "--branch", metavar="NAME", help="save on this branch from now on, creating it if need be"
    )
    parser.add_argument(
        "--join",
        action="store_true",
        help="also select diverged and fetched tips, and drafts whose code is here",
    )
    parser.add_argument(
        "--new", action="store_true", help="leave out Points that this Session has had or saved"
    )
    parser.add_argument("--discard", action="store_true", help="do not keep unsaved events as a draft")
    parser.add_argument(
        "--budget", type=natural, metavar="TOKENS", help="print at most this much, keeping what matters most"
    )
    parser.add_argument("--focus", metavar="TEXT", help="spend the budget on the Points that match")
    add_transcript(parser)
    add_format(parser)
    add_page(parser, "N only re-reads a page of a resume, and changes no parents; all: no pages")


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    format: recall.Format = "json" if terminal.json else args.format
    reserve = pages.TOKEN_SHARE if page_wanted(args, context) else 0

    def prices(resumed: Resumed) -> Prices:
        return recall.prices(format, resumed)._replace(reserve=reserve)

    def budget(tokens: int | None, focus: str | None) -> Budget | None:
        return budget_of(tokens, focus, prices, terminal.steady_progress)

    resumed, again, notes = (_reread if isinstance(args.page, int) else _resume)(args, context, budget)
    again = ["resume", *again, *options(transcript=args.transcript)]
    try:
        stream(recall.output(resumed, format, terminal.style), args, context, again, notes)
    except (OSError, PointError, KeyboardInterrupt):
        if not isinstance(args.page, int):
            forget_deliveries(context.project, Identity(), args.transcript)
        raise


class _Read(NamedTuple):
    resumed: Resumed
    again: list[str]
    """The arguments for another page of it."""
    notes: list[str]


def _resume(args: Namespace, context: Context, budget: _Budgeting) -> _Read:
    project = context.project
    options = {key: getattr(args, key) for key in ("branch", "join", "new", "discard", "transcript")}
    resumed = resume(project, Identity(), args.revisions, budget=budget(args.budget, args.focus), **options)
    has_remote = any(project.git.config.section("remote"))
    again = [] if args.new else _spelled_out(resumed.tips, args.budget, args.focus)
    return _Read(resumed, again, [*reports.resumed_notes(resumed, has_remote), *recall.notes(resumed)])


def _reread(args: Namespace, context: Context, budget: _Budgeting) -> _Read:
    if args.branch is not None:
        raise PointError(
            "usage",
            "--page N only re-reads, so it cannot set a branch",
            "leave out --page to resume, or --branch to read a page",
        )
    session, last = last_reading(context.project, Identity(), args.revisions, args.join, args.transcript)
    tokens, focus = args.budget or last.budget, args.focus or last.focus
    resumed = reread(session, last, budget(tokens, focus))
    again = _spelled_out(resumed.tips, tokens, focus) if last.had is None else []
    as_given = [*args.revisions, *options(join=args.join, budget=args.budget, focus=args.focus)]
    is_own = state.read(session.record).tips == resumed.tips
    return _Read(resumed, again or as_given, [] if is_own else [_ONLY_READ])


def _spelled_out(tips: Sequence[str], tokens: int | None, focus: str | None) -> list[str]:
    """Return arguments that give the same history in any Session, or none if they would be long."""
    words = [*map(short, tips), *options(budget=tokens, focus=focus)]
    line = " ".join(words)
    return words if line.isprintable() and len(line.encode()) <= _SHORT_COMMAND else []
