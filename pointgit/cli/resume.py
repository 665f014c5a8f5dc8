"""Print the history of a branch or of Points, oldest first, and make them the parents of the next save.

A branch name attaches the Session to that branch. An id, or several revisions, resume detached
unless --branch is given. The worktree, the Git branch and every Point stay as they are.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial

from pointgit.cli import paging
from pointgit.cli.context import Context, add_format, add_transcript, natural
from pointgit.operations.caller import Identity
from pointgit.operations.resume import budget_of, last_reading, reread, resume
from pointgit.render import outcomes, pages, recall


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "revisions", nargs="*", metavar="REV", help="a branch, remote/branch or id; default: master"
    )
    parser.add_argument(
        "--branch", metavar="NAME", help="save on this branch from now on, creating it if need be"
    )
    parser.add_argument(
        "--join", action="store_true", help="also select the branch's diverged and fetched tips"
    )
    parser.add_argument(
        "--new", action="store_true", help="leave out Points that this Session has had or saved"
    )
    parser.add_argument("--discard", action="store_true", help="leave unsaved work behind")
    parser.add_argument(
        "--budget", type=natural, metavar="TOKENS", help="print at most this much, keeping what matters most"
    )
    parser.add_argument("--focus", metavar="TEXT", help="spend the budget on the Points that match")
    add_transcript(parser)
    add_format(parser)
    paging.add_page(parser)


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    format: recall.Format = "json" if terminal.json else args.format
    paged = paging.page_wanted(args, context) is not None
    budget = partial(
        budget_of,
        prices=partial(recall.prices, format),
        progress=terminal.progress,
        reserve=pages.TOKEN_SHARE * paged,
    )
    if isinstance(args.page, int):
        standing, last = last_reading(project, Identity(), args.revisions, args.join, args.transcript)
        resumed = reread(standing, last, budget(args.budget or last.budget, args.focus or last.focus))
        again, notes = ["resume", *args.revisions, *_given(args, "join", "budget", "focus", "transcript")], []
    else:
        options = {key: getattr(args, key) for key in ("branch", "join", "new", "discard", "transcript")}
        resumed = resume(
            project, Identity(), args.revisions, budget=budget(args.budget, args.focus), **options
        )
        has_remote = any(project.git.config.section("remote"))
        again = ["resume", *_given(args, "transcript")]
        notes = [*outcomes.resumed_notes(resumed, has_remote), *recall.notes(resumed)]
    # A runtime shows both streams as one, and a page has to end with the command for the next.
    terminal.notes(notes * paged)
    paging.stream(recall.output(resumed, format, terminal.style), args, context, again)
    terminal.notes(notes * (not paged))


def _given(args: Namespace, *names: str) -> list[str]:
    values = ((name, getattr(args, name)) for name in names)
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in values if value]
