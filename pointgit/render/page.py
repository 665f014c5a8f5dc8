"""A history as one HTML file.

The page's script draws the list from an index, a screenful at a time. Each conversation is HTML that is
kept as inert text until its Point is opened, so a long history costs the browser little.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, NamedTuple

from pointgit.model.errors import PointError, Progress
from pointgit.model.point import Point, short
from pointgit.render import lanes
from pointgit.render.article import Article, level
from pointgit.render.markup import Prose, clipped, escape
from pointgit.render.style import count

if TYPE_CHECKING:
    from pointgit.operations.query.log import Listed
    from pointgit.operations.query.view import History

ROOM = 16_000_000
"""Characters of events on one page."""
# Past either of these, older Points are listed without their conversations.
MAX_CONVERSATIONS = 10_000
MAX_READ_BYTES = 200_000_000

_POLICY = (
    "default-src 'none'; script-src {script}; style-src {style}; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types article"
)


class Page(NamedTuple):
    html: bytes
    points: int
    trimmed: int
    """Points of which some events, or all, are missing."""
    markdown: bool
    """Whether the Markdown library is installed."""
    notes: list[str]
    """What the page lacks, and how to see it."""


def render(history: History, progress: Progress | None = None) -> Page:
    points = [listed.point for listed in history.points]
    sizes = list(_sizes(points))
    room, prose = level(sizes, ROOM), Prose()
    articles: list[str] = []
    damage: list[str] = []
    cut = 0
    for point in points[: len(sizes)]:
        if progress:
            progress(f"Writing conversations: {len(articles):,} of {len(sizes):,}")
        try:
            article = Article(point, room, prose)
        except PointError as error:
            damage.append(error.message)
            articles.append(f'<p class="gap">{escape(error.message)}. Run <code>point doctor</code>.</p>')
        else:
            cut += article.trimmed
            articles.append(article.html)
    unread = points[len(sizes) :]
    notes = list(_notes(history, cut, unread, damage, prose))
    html = _document(history, articles, notes)
    return Page(html, len(points), cut + len(unread) + len(damage), prose.available, notes)


def _sizes(points: Sequence[Point]) -> Iterator[int]:
    """The bytes of events in each of the Points whose conversations go on the page."""
    total = 0
    for point in points[:MAX_CONVERSATIONS]:
        if total >= MAX_READ_BYTES:
            return
        try:
            size = len(point.segment)
        except PointError:
            size = 0  # Its article reports the damage.
        total += size
        yield size


def _notes(
    history: History, cut: int, unread: Sequence[Point], damage: Sequence[str], prose: Prose
) -> Iterator[str]:
    if history.skipped:
        yield f"Left out, because their history is damaged: {', '.join(history.skipped)}. Run `point doctor`."
    if not history.complete:
        yield f"the page stops at {count(len(history.points), 'Point')}: `point view` without -n lists all"
    if cut:
        yield f"long text is trimmed in {count(cut, 'Point')}: `point show ID` prints a Point whole"
    if unread:
        yield (
            f"conversations are left out for the oldest {count(len(unread), 'Point')}: "
            f"`point view {short(unread[0].id)}` goes on from there"
        )
    if damage:
        yield f"{count(len(damage), 'Point')} could not be read: run `point doctor`. {damage[0]}"
    if prose.left_plain:
        yield (
            f"Markdown is left as plain text in {count(prose.left_plain, 'long or old message')}: "
            "`point view ID` starts a page at an older Point"
        )
    if not prose.available:
        yield "messages are plain text: `pip install markdown-it-py` adds Markdown"


def _document(history: History, articles: Sequence[str], notes: Sequence[str]) -> bytes:
    rows = {listed.point.id: row for row, listed in enumerate(history.points)}
    places = lanes.on_a_page([listed.point for listed in history.points])
    index = {
        "commitUrl": history.commit_url,
        "points": [(*_entry(listed, rows), *next(places)) for listed in history.points],
    }
    script, style = _asset("page.js"), _asset("page.css")
    page = Template(_asset("page.html")).substitute(
        policy=_POLICY.format(script=_source(script), style=_source(style)),
        name=escape(clipped(history.name)),
        notes="".join(f"<li>{_with_code(note)}</li>" for note in notes),
        index=json.dumps(index, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        # Stored text has no `<` left in it, so it cannot end the element.
        articles="".join(f'<script type="text/plain">{article}</script>\n' for article in articles),
        script=script,
        style=style,
    )
    return page.encode()


def _entry(listed: Listed, rows: dict[str, int]) -> tuple[object, ...]:
    """In the order in which page.js reads it. A parent is its row, or its id if it is not on the page."""
    point, manifest = listed.point, listed.point.manifest
    git, agent = manifest["git"], manifest["source"].get("agent")
    texts = point.title, point.author.partition(" <")[0], manifest.get("created"), agent
    return (
        point.id,
        *(clipped(text) if text else "" for text in (*texts, git.get("branch"), git.get("commit"))),
        [clipped(ref) for ref in listed.refs],
        [rows.get(parent, parent) for parent in point.parents],
        point.event_count,
        int(listed.published),
    )


def _with_code(note: str) -> str:
    parts = escape(note[0].upper() + note[1:]).split("`")
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))


def _asset(name: str) -> str:
    return (files("pointgit.render") / "assets" / name).read_text(encoding="utf-8")


def _source(content: str) -> str:
    """How a Content-Security-Policy allows exactly this script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
