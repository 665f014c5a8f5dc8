"""Write Points, their graph and their conversations as one HTML page that works offline.

The default page is private, and holds your drafts. One written with -o is for sharing, and holds none.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from pointgit.cli.context import Context, natural
from pointgit.model.errors import PointError
from pointgit.operations.query import view
from pointgit.render.page import render
from pointgit.render.reports import one_line


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "revisions",
        nargs="*",
        metavar="REV",
        help="Points, or A..B for the Sessions behind those commits; default: all",
    )
    parser.add_argument("--session", metavar="SESSION", help="only this Session")
    parser.add_argument("--drafts", action="store_true", help="put private drafts in the page of -o too")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="- for stdout; default: a private file in the Git directory"
    )
    parser.add_argument("-n", type=natural, dest="limit", metavar="N", help="only the newest N Points")
    parser.add_argument("--open", action="store_true", help="open the page in a browser")


def run(args: Namespace, context: Context) -> None:
    terminal = context.terminal
    if args.output == "-" and (args.open or terminal.json):
        flag = "--open" if args.open else "--json"
        raise PointError("usage", f"{flag} needs the page in a file, not on stdout", f"point view {flag}")
    project = context.project
    drafts = args.drafts or not args.output
    contents = view.gather(
        project, args.revisions, args.limit, session=args.session, drafts=drafts, progress=terminal.progress
    )
    page = render(contents, terminal.progress)
    is_unsaid = args.output and not (page.drafts or contents.withheld)
    notes = ["the page holds no drafts", *page.notes] if is_unsaid else page.notes
    if args.output == "-":
        terminal.stream([page.html], project.git.config)
        terminal.notes(notes)
        return
    path = view.write(project, page.html, context.directory / args.output if args.output else None)
    facts = {key: value for key, value in page._asdict().items() if key != "html"}
    terminal.report({"path": str(path), "bytes": len(page.html), **facts}, [one_line(path)])
    terminal.notes(notes)
    if args.open:
        import webbrowser

        if not webbrowser.open(path.as_uri()):
            terminal.note(f"found no browser to start: open {path.as_uri()} in one, or set BROWSER")
