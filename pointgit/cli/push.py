"""Publish the Session's branch, or those named, with their diverged tips. No other ref leaves.

Drafts whose code is in HEAD's history are accepted first; all others stay private.
Nothing on the remote is overwritten: if its branch has moved, yours is published as a diverged tip.
A published Point cannot be taken back, so each is scanned for secrets first.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, Show
from pointgit.cli.fetch import access, add_remote
from pointgit.git.transport import remotes
from pointgit.operations.remote.push import Pushed, push
from pointgit.operations.save.session import Identity
from pointgit.render import sharing


def configure(parser: ArgumentParser) -> None:
    add_remote(parser, "default: the Session's branch")
    parser.add_argument("--all", action="store_true", help="every branch, except what release 0.1.0 imported")
    parser.add_argument("--dry-run", action="store_true", help="list what would leave, and send nothing")
    parser.add_argument("--code", action="store_true", help="first push the Git branch, fast-forward only")
    parser.add_argument("--code-branch", metavar="NAME", help="push the code under this name")
    parser.add_argument("--delete", metavar="BRANCH", help="remove a branch from the remote instead")
    parser.add_argument("-f", "--force", action="store_true", help="delete it even if that orphans Points")
    parser.add_argument(
        "--transcript", metavar="FILE", help="publish the branch of this transcript's Session"
    )


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    if args.delete and args.remote:
        known = remotes.names(context.project.git)
        if args.delete in known and args.remote not in known:  # Git's order: --delete REMOTE BRANCH
            args.remote, args.delete = args.delete, args.remote

    def report(result: Pushed, show: Show) -> None:
        terminal.relay(result.code.hook_output if result.code else "")
        show(sharing.pushed_json(result), sharing.pushed(result, terminal.style))
        if not (args.delete or result.branches or result.refused) and context.project.branches.pins():
            terminal.note(
                "drafts stay private: point sessions lists them, and point accept SESSION takes one"
            )

    def publish() -> Pushed:
        return push(
            context.project,
            [Identity()],
            access(args, context),
            args.branches,
            all=args.all,
            dry_run=args.dry_run,
            code=args.code,
            code_branch=args.code_branch,
            transcript=args.transcript,
            delete=args.delete,
            force=args.force,
        )

    context.report_outcome(publish, report)
