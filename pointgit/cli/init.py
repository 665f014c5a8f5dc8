"""Install the Git hooks and the Agent Skill, in a new repository if there is none here.

Existing hooks keep running. Only the hooks and the Skill need this: every command works without it.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.operations import setup
from pointgit.render import outcomes


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-g", "--global", dest="everywhere", action="store_true", help="only the Skill, for all projects"
    )


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    if args.everywhere:
        result = setup.set_global_skill(context.env, True)
    else:
        if setup.ensure_repository(context.directory, context.env):
            terminal.note("made a new Git repository here")
        result = setup.init(context.project)
    terminal.report(result._asdict(), outcomes.setup(result))
    if args.everywhere or setup.lacks_agents_line(context.project):
        terminal.note(
            f"for Codex, which sees only the names of skills, add this to AGENTS.md:\n{setup.AGENTS_LINE}"
        )
