"""Print the history of a branch or of Points, oldest first, and make them the parents of the next save.

A branch name attaches the Session to that branch. An id, or several revisions, resume detached
unless --branch is given. The worktree, the Git branch and every Point stay as they are.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from pointgit.cli.context import Context, add_format, add_transcript
from pointgit.operations.caller import Identity
from pointgit.operations.resume import Resumed, resume
from pointgit.render import conversation, outcomes, streams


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
    add_transcript(parser)
    add_format(parser)


def run(args: Namespace, context: Context) -> None:
    project, terminal = context.project, context.terminal
    resumed = resume(
        project,
        Identity(),
        args.revisions,
        branch=args.branch,
        join=args.join,
        new=args.new,
        discard=args.discard,
        transcript=args.transcript,
    )
    terminal.stream(_output(resumed, args.format, context), project.git.config)
    terminal.notes(outcomes.resumed_notes(resumed, has_remote=any(project.git.config.section("remote"))))


def _output(resumed: Resumed, format: str, context: Context) -> Iterator[str] | Iterator[bytes]:
    if context.terminal.json:
        facts = {key: getattr(resumed, key) for key in ("branch", "tips", "unjoined", "left_behind")}
        return streams.json_history(resumed, facts)
    if format == "jsonl":
        return streams.jsonl(resumed)
    return conversation.history(
        resumed.points, conversation.Layout(format == "markdown", context.terminal.style)
    )
