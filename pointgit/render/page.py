"""Set a history as one HTML file.

The page's script draws the list from an index, a screenful at a time. Each conversation is HTML that stays
compressed until its Session is opened, so a long history costs the browser little.
"""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, NamedTuple

from pointgit.model.dag import Point, short
from pointgit.model.errors import PointError, Progress
from pointgit.model.segment import totals
from pointgit.render import log
from pointgit.render.article import Article, Limits, Prose, Roots, clipped, escape, rank
from pointgit.render.reports import count

if TYPE_CHECKING:
    from pointgit.operations.query.view import Contents, Shown

ROOM = 200_000_000
"""Bytes of events that one page holds whole."""
# Past either of these, older Points are listed without their conversations.
MAX_CONVERSATIONS = 50_000
MAX_READ_BYTES = 1_000_000_000

_MIN_TEXT = 240
_SCRIPTS = ("history.js", "filter.js", "list.js", "reader.js", "moving.js")
_POLICY = (
    "default-src 'none'; script-src {script}; style-src {style}; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types article"
)


class Page(NamedTuple):
    html: bytes
    points: int
    drafts: int
    """How many of the Points are drafts, which are private."""
    trimmed: int
    """Points of which some events, or all, are missing."""
    markdown: bool
    """Whether the Markdown library is installed."""
    notes: list[str]
    """What the page lacks, and how to see it."""


class _Packed(NamedTuple):
    text: str
    characters: int


def render(history: Contents, progress: Progress | None = None) -> Page:
    points = [listed.point for listed in history.points]
    sizes = list(_sizes(points))
    shown, unread = points[: len(sizes)], points[len(sizes) :]
    limits = Limits() if sum(sizes) <= ROOM else _limits(shown)
    prose, roots = Prose(), Roots(history.files)
    articles: list[_Packed] = []
    damage: list[str] = []
    cut = 0
    for point in shown:
        if progress:
            progress(f"Writing conversations: {len(articles):,} of {len(shown):,}")
        try:
            article = Article(point, limits, prose, roots)
        except PointError as error:
            damage.append(error.message)
            articles.append(
                _pack(f'<p class="gap">{escape(error.message)}. Run <code>point doctor</code>.</p>')
            )
        else:
            cut += article.trimmed
            articles.append(_pack(article.html))
    drafts = sum(listed.state == "draft" for listed in history.points)
    notes = list(_notes(history, drafts, cut, unread, damage, prose))
    html = _document(history, articles, notes)
    return Page(html, len(points), drafts, cut + len(unread) + len(damage), prose.available, notes)


def _pack(html: str) -> _Packed:
    return _Packed(base64.b64encode(zlib.compress(html.encode())).decode(), len(html))


def _sizes(points: Sequence[Point]) -> Iterator[int]:
    """Yield the bytes of events in each of the Points whose conversations go on the page."""
    total = 0
    for point in points[:MAX_CONVERSATIONS]:
        if total >= MAX_READ_BYTES:
            return
        size = 0
        with suppress(PointError):  # Its article reports the damage.
            size = len(point.segment)
        total += size
        yield size


def _limits(points: Sequence[Point]) -> Limits:
    """Share out the room: each kind of event takes what it needs of what the kinds before it left."""
    sizes: list[list[int]] = [[] for _ in Limits._fields]
    for point in points:
        with suppress(PointError):  # Its article reports the damage.
            for event, line in zip(point.events, point.lines, strict=True):
                sizes[rank(event)].append(len(line))
    limits, room = [], ROOM
    for own in sizes:
        limits.append(max(_level(own, room), _MIN_TEXT))
        room = max(room - sum(own), 0)
    return Limits(*limits)


def _level(sizes: Sequence[int], room: int) -> int:
    """Return the largest size to which `sizes` can be cut so that they fit. Small ones stay whole."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return ROOM


def _notes(
    history: Contents, drafts: int, cut: int, unread: Sequence[Point], damage: Sequence[str], prose: Prose
) -> Iterator[str]:
    if drafts:
        yield f"the page holds {count(drafts, 'private draft')}. To share one without: `point view -o FILE`"
    if history.withheld:
        yield f"the page holds no drafts. To put in {count(history.withheld, 'private draft')}: `--drafts`"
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


def _document(history: Contents, articles: Sequence[_Packed], notes: Sequence[str]) -> bytes:
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    index = json.dumps(_index(history, articles), ensure_ascii=False, separators=(",", ":"))
    page = Template(_asset("page.html")).substitute(
        policy=_POLICY.format(script=_source(script), style=_source(style)),
        name=escape(clipped(history.name)),
        notes="".join(f"<li>{_with_code(note)}</li>" for note in notes),
        index=index.replace("<", "\\u003c"),
        articles="".join(f'<script type="text/plain">{article.text}</script>\n' for article in articles),
        script=script,
        style=style,
    )
    return page.encode()


def _index(history: Contents, articles: Sequence[_Packed]) -> dict[str, object]:
    """Describe the Points, Sessions and commits, in the order in which history.js reads them."""
    points = [listed.point for listed in history.points]
    rows = {point.id: row for row, point in enumerate(points)}
    sessions = _sessions(points)
    session_of = {point.id: number for number, own in enumerate(sessions) for point in own}
    places = log.on_a_page([p._replace(parents=tuple(filter(rows.__contains__, p.parents))) for p in points])
    sizes = (article.characters for article in articles)
    return {
        "commitUrl": history.commit_url,
        "points": [
            (*_entry(listed, rows), session_of[listed.point.id], next(sizes, 0), *next(places))
            for listed in history.points
        ],
        "sessions": [_session_entry(own) for own in sessions],
        "commits": [
            (clipped(commit.id), clipped(commit.title), own)
            for commit in history.commits
            if (own := [(rows[point], kind) for point, kind in commit.links if point in rows])
        ],
    }


def _sessions(points: Sequence[Point]) -> list[list[Point]]:
    """Group Points by Session. One with no Session stands alone, or joins its parent if it says nothing."""
    groups: dict[str, list[Point]] = {}
    keys: dict[str, str] = {}
    for point in reversed(points):
        session = point.session
        parents = [] if point.event_count else [keys[parent] for parent in point.parents if parent in keys]
        keys[point.id] = f"of {session}" if session else next(iter(parents), point.id)
        groups.setdefault(keys[point.id], []).append(point)
    return list(groups.values())


def _session_entry(points: Sequence[Point]) -> tuple[object, ...]:
    """Describe a Session: its id, its models and its tokens."""
    models, usage = totals(point.manifest["source"] for point in points)
    return points[0].session and clipped(points[0].session), list(map(clipped, models)), usage


def _entry(listed: Shown, rows: Mapping[str, int]) -> tuple[object, ...]:
    """Describe a Point. A parent is its row, or its id if it is not on the page."""
    point, manifest = listed.point, listed.point.manifest
    agent, branch = manifest["source"].get("agent"), manifest["git"].get("branch")
    texts = point.title, point.author.partition(" <")[0], manifest.get("created"), agent, branch
    return (
        point.id,
        *(clipped(text) if text else "" for text in texts),
        [clipped(ref) for ref in listed.refs],
        [rows.get(parent, parent) for parent in point.parents],
        point.event_count,
        listed.state,
    )


def _with_code(note: str) -> str:
    parts = escape(note[0].upper() + note[1:]).split("`")
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))


def _asset(name: str) -> str:
    return (files("pointgit.render") / "assets" / name).read_text(encoding="utf-8")


def _source(content: str) -> str:
    """Return the Content-Security-Policy source that allows exactly this script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
