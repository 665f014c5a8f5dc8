"""Remove all of Point's hooks and the Agent Skill, and put back the hooks that were there. Points stay."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.operations import setup
from pointgit.render import reports


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-g", "--global", dest="everywhere", action="store_true", help="what is in your home directory"
    )


def run(args: Namespace, context: Context) -> None:
    result = (
        setup.set_global_skill(context.env, False) if args.everywhere else setup.uninstall(context.project)
    )
    context.terminal.report(
        result._asdict(), reports.setup(result, context.directory.resolve(), removing=True)
    )
