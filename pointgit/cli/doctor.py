"""Check every Point, ref, Session, capture, hook, Skill and cache, and say how to mend each problem.

Without --fix nothing is written. The exit status is 1 only while there is damage.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context
from pointgit.model.errors import PointError
from pointgit.operations.doctor.doctor import doctor
from pointgit.render import reports
from pointgit.render.reports import count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="do the repairs that lose no Point and no event")


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    result = doctor(context.project, fix=args.fix, progress=terminal.progress)
    show = terminal.report_part if result.damage else terminal.report
    show(reports.checkup_json(result), reports.checkup(result, terminal.style))
    if result.damage:
        message = f"found damage in {count(len(result.damage), 'place')}"
        raise PointError("damaged", message, "mend each as it says, then run point doctor again")
