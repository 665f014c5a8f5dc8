"""Print the history of a branch or of Points, oldest first, and make them the parents of the next save.

A branch name attaches the Session to that branch. An id, or several revisions, resume detached
unless --branch is given. The worktree, the Git branch and every Point stay as they are.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial

from pointgit.cli.context import Context, add_format, add_transcript, natural
from pointgit.operations.caller import Identity
from pointgit.operations.resume import budget_of, resume
from pointgit.render import outcomes, recall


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


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    format: recall.Format = "json" if terminal.json else args.format
    resumed = resume(
        project,
        Identity(),
        args.revisions,
        branch=args.branch,
        join=args.join,
        new=args.new,
        discard=args.discard,
        transcript=args.transcript,
        budget=budget_of(args.budget, args.focus, partial(recall.prices, format), terminal.progress),
    )
    terminal.stream(recall.output(resumed, format, terminal.style), project.git.config)
    terminal.notes(outcomes.resumed_notes(resumed, has_remote=any(project.git.config.section("remote"))))
    terminal.notes(recall.notes(resumed))
