"""Set up automatic capture, the Git hooks and the Agent Skill, in a new repository if there is none here.

Each runtime that is on the PATH, or has its folder here or in your home, then records its Sessions as local
drafts. Existing hooks and settings are kept. Every other command works without this.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.model.errors import PointError
from pointgit.operations import setup
from pointgit.render import reports


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--manual", action="store_true", help="record nothing unless asked to")
    parser.add_argument(
        "--runtime", action="extend", nargs="+", default=[], metavar="NAME", help="set up these, found or not"
    )
    parser.add_argument("--mcp", action="store_true", help="also register the MCP server with the runtimes")
    parser.add_argument(
        "-g", "--global", dest="everywhere", action="store_true", help="only the Skill, for all projects"
    )


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    if args.everywhere and (args.runtime or args.mcp):
        raise PointError("usage", "capture and MCP are set up for one repository at a time", "leave out -g")
    if args.everywhere:
        result = setup.set_global_skill(context.env, True)
    else:
        setup.runtimes_named(args.runtime, args.manual)  # a wrong name must not leave a new repository
        if args.mcp:
            setup.require_mcp()
        if setup.ensure_repository(context.directory, context.env):
            terminal.note("made a new Git repository here")
        result = setup.init(context.project, manual=args.manual, runtimes=args.runtime, mcp=args.mcp)
    terminal.report(
        {**result._asdict(), "runtimes": [r._asdict() for r in result.runtimes]},
        reports.setup(result, context.directory.resolve()),
    )
    for title in setup.needing_agents_line(None if args.everywhere else context.project, result):
        terminal.note(
            f"for {title}, which sees only the names of skills, add this to AGENTS.md:\n{setup.AGENTS_LINE}"
        )
