"""Set one Point's summary and conversation as HTML, where stored text can neither run nor load anything."""

from __future__ import annotations

import html
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from pointgit.model.dag import Point, short
from pointgit.model.events import Event, as_spoken, is_declined, is_request
from pointgit.model.links.edits import Diff, call_results, committed_files, diffs_of, edits_of, path_of
from pointgit.model.segment import text_of
from pointgit.render import conversation
from pointgit.render.reports import count, printable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


# The parser takes about a second a megabyte, and far longer over a bracket than over a letter.
MAX_MARKDOWN = 10_000_000
_MAX_MESSAGE = 50_000
_BRACKET_COST = 20
_MAX_NESTING = 20
_MAX_URL = 2000
# Empty table cells can turn a short message into a huge one.
_MAX_GROWTH = 30
_MARKS = r"[`*\[|]|~~|\b_|<http|^ *(?:[-+>#=]|\d+[.)] )"
_COLOURS = r"\x1b\[[0-9;]{0,30}m"


def escape(text: str) -> str:
    """Escape text for the content of an element."""
    return html.escape(_visible(text), quote=False)


def clipped(value: object, width: int = 200) -> str:
    """Return the start of any value, on one line."""
    text = printable(" ".join(str(value)[: 4 * width].split()))
    return text if len(text) <= width else text[: width - 1] + "…"


class Prose:
    """Set messages as Markdown, until that has taken as long as one page may."""

    def __init__(self) -> None:
        self._parser = _parser()
        self._room = MAX_MARKDOWN
        self.available = self._parser is not None
        self.left_plain = 0
        """Messages that were too long or too deep for Markdown, or came after its room was used."""

    def __call__(self, text: str) -> str:
        if self._parser and re.search(_MARKS, text, re.MULTILINE):
            if markup := self._markdown(self._parser, text):
                return markup
            self.left_plain += 1
        return f'<p class="plain">{escape(text).strip(chr(10))}</p>'

    def _markdown(self, parser: MarkdownIt, text: str) -> str | None:
        cost = len(text) + _BRACKET_COST * text.count("[")
        if len(text) > _MAX_MESSAGE or cost > self._room:
            return None
        self._room -= cost
        tokens = parser.parse(_visible(text))
        if any(token.level >= _MAX_NESTING - 1 for token in tokens):
            return None  # The parser has dropped whatever lay deeper.
        # An entity can spell a character that the text itself does not hold.
        markup = printable(parser.renderer.render(tokens, parser.options, {}))
        return markup if len(markup) <= 1000 + _MAX_GROWTH * len(text) else None


def _visible(text: str) -> str:
    """Drop a terminal's colour codes, and spell out other control characters."""
    return printable(re.sub(_COLOURS, "", text) if "\x1b" in text else text)


def _parser() -> MarkdownIt | None:
    try:
        from markdown_it import MarkdownIt
    except ImportError:
        return None  # The page says how to get it.
    parser = MarkdownIt("js-default", {"html": False, "breaks": True, "maxNesting": _MAX_NESTING})
    # As the definition of a link, a line such as `[ERROR]: timeout` would vanish.
    parser.disable("reference")
    rules = {"link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell}
    rules |= {"strong_open": _strong, "strong_close": _strong}
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def _link(_renderer: object, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Open a link that can be followed only if it is a web address. A file's path is only shown."""
    url = str(tokens[index].attrs["href"])
    quoted = html.escape(url[:_MAX_URL])
    if len(url) <= _MAX_URL and url.lower().startswith(("https://", "http://")):
        return f'<a href="{quoted}" title="{quoted}" target="_blank" rel="noopener noreferrer">'
    return f'<a title="{quoted}">'


def _image(_renderer: object, tokens: Sequence[Token], index: int, *_: Any) -> str:
    image = tokens[index]
    return f'<span class="image">[image: {escape(image.content or clipped(image.attrs["src"]))}]</span>'


def _strong(_renderer: object, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Keep double underscores, since in talk about code `__init__.py` is a name."""
    token = tokens[index]
    return "__" if token.markup == "__" else "<strong>" if token.nesting > 0 else "</strong>"


def _cell(_renderer: object, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Align a column by a class, since the page's policy allows no `style` attribute."""
    cell = tokens[index]
    side = str(cell.attrs.get("style", "")).removeprefix("text-align:")
    return f'<{cell.tag} class="{side}">' if side else f"<{cell.tag}>"


_TALK = ("message", "task", "report")
_SUBJECTS = ("command", "cmd", "pattern", "query")
_LESSER_SUBJECTS = ("url", "description", "input")
_LINE_TAGS = {"+": "ins", "-": "del", " ": "span", "@": "i"}
_MAX_OPEN_DIFF = 40


class Limits(NamedTuple):
    """Say how many characters an event may show. The kinds stand in the order in which they get room."""

    essential: int = sys.maxsize
    """Messages, diffs and failures."""
    calls: int = sys.maxsize
    output: int = sys.maxsize


def rank(event: Event) -> int:
    """Return the place of an event's kind in `Limits`."""
    if as_spoken(event).get("type") in _TALK or event.get("is_error"):
        return 0
    if event.get("type") == "tool_call":
        return 0 if edits_of(event) else 1
    return 2


class Roots:
    """Show paths from the repository's root, which differs between machines and worktrees."""

    def __init__(self, files: Collection[str]) -> None:
        self._files = files
        self._roots: set[str] = set()

    def learn(self, events: Iterable[Event]) -> None:
        """Take for a root whatever stands before one of the repository's files in a call's path."""
        for event in events:
            if event.get("type") != "tool_call":
                continue
            edited = [edit.path for edit in edits_of(event)]
            for path in edited or [path_of(event)]:
                root, rest = next((cut for cut in _cuts(path) if cut[1] in self._files), ("", ""))
                # Any folder may hold a README.md, so a bare name counts only if the agent changed it.
                if root and (edited or "/" in rest):
                    self._roots.add(root)

    def shortened(self, path: str) -> str:
        return next((rest for root, rest in reversed(_cuts(path)) if root in self._roots), path)


def _cuts(path: str) -> list[tuple[str, str]]:
    """Return each way to cut a path into a folder and the rest, the longest rest first."""
    parts = path.replace("\\", "/").split("/") if len(path) <= 1000 else []
    return [("/".join(parts[:at]), "/".join(parts[at:])) for at in range(len(parts))]


class Article:
    """Hold a Point's `html`, and in `trimmed` whether the limits cut anything from it."""

    def __init__(self, point: Point, limits: Limits, prose: Prose, roots: Roots) -> None:
        self._limits, self._prose, self._roots = limits, prose, roots
        self._command = f"<code>point show {short(point.id)}</code>"
        self.trimmed = False
        events = point.events
        roots.learn(events)
        parts = [f'<div class="summary prose">{prose(point.summary)}</div>'] if point.summary else []
        if paths := committed_files(manifest := point.manifest):
            listed = " ".join(f"<code>{escape(clipped(path))}</code>" for path in paths)
            more = " and more" if manifest["change"].get("truncated") else ""
            parts.append(f'<p class="files">Committed {listed}{more}</p>')
        for is_tool, run in groupby(self._blocks(events), lambda block: block.startswith("<details")):
            blocks = "\n".join(run)
            parts.append(f'<div class="tools">{blocks}</div>' if is_tool else blocks)
        self.html = "\n".join(parts)

    def _blocks(self, events: Sequence[Event]) -> Iterator[str]:
        results: dict[int, list[Event]] = defaultdict(list)
        answers = set()
        for call, at in call_results(events):
            results[call].append(events[at])
            answers.add(at)
        speaker = None
        for index, event in enumerate(events):
            if event.get("type") == "tool_call":
                yield self._call(event, results[index])
                continue
            spoken = as_spoken(event)
            talks = spoken.get("type") in _TALK
            if index not in answers and not talks:
                yield self._other(event)
            if talks:
                yield self._message(spoken, named=conversation.label(spoken) != speaker)
                speaker = conversation.label(spoken)

    def _message(self, event: Event, named: bool) -> str:
        asks, who = is_request(event), escape(clipped(conversation.label(event)))
        label = f'<div class="who">{who} </div>' if named or asks else ""
        body = self._fitted(text_of(event) or conversation.body(event), self._limits.essential, self._prose)
        return f'<div class="say{" user" * asks}">{label}<div class="prose">{body}</div></div>'

    def _call(self, event: Event, results: Sequence[Event]) -> str:
        name, arguments = clipped(event.get("name", "tool"), 60), event.get("arguments")
        edits: list[Diff] = []
        if isinstance(arguments, dict):
            edits, arguments = diffs_of(event)
        rest, outcome = conversation.body({**event, "arguments": arguments}), _outcome(results)
        body = self._diffs(edits) + self._block(rest, self._limits[0 if outcome else 1])
        body += "".join(self._block(conversation.body(r), self._limits[rank(r)], "out") for r in results)
        if edits:
            signs = [line[:1] for edit in edits for line in edit.lines]
            tally = (
                f'<span class="tally"><ins>+{signs.count("+")}</ins> <del>−{signs.count("-")}</del></span>'
            )
            others = f" and {len(edits) - 1} more" if len(edits) > 1 else ""
            subject = f"{self._path(edits[0].path, others)} {tally}"
            return _folded(name, subject, body, outcome, opened=not outcome and len(signs) <= _MAX_OPEN_DIFF)
        about = _subject(arguments, _SUBJECTS) or path_of(event) or _subject(arguments, _LESSER_SUBJECTS)
        is_path = about and about == path_of(event)
        return _folded(name, self._path(about) if is_path else _brief(about or rest), body, outcome)

    def _path(self, path: str, after: str = "") -> str:
        """Set a path so that a narrow row cuts its folder, and not the file's name."""
        folder, slash, name = self._roots.shortened(path).rpartition("/")
        spans = f'<span class="folder">{escape(folder)}</span>'
        spans += f'<span class="file">{slash}{escape(name)}{after}</span>'
        return f'<code class="path" title="{html.escape(clipped(path, 1000))}">{spans}</code>'

    def _diffs(self, edits: Sequence[Diff]) -> str:
        lines: list[str] = []
        for edit in edits:
            lines += [f"@{self._roots.shortened(edit.path)}", *edit.lines] if len(edits) > 1 else edit.lines
        return self._fitted("\n".join(lines), self._limits.essential, _diff) if lines else ""

    def _other(self, event: Event) -> str:
        label, body = clipped(conversation.label(event).replace("_", " "), 60), conversation.body(event)
        if not body:
            return f'<p class="aside">{escape(label)}</p>'
        block = self._block(body, self._limits[rank(event)])
        return _folded(label.removesuffix(" (failed)"), _brief(body), block, _outcome([event]))

    def _block(self, text: str, limit: int, kind: str = "in") -> str:
        text = text.rstrip("\n")
        return text and self._fitted(text, limit, lambda part: f'<pre class="{kind}">{escape(part)}\n</pre>')

    def _fitted(self, text: str, limit: int, markup: Callable[[str], str]) -> str:
        """Set a text whole, or else its first and last lines around a mark."""
        if len(text) <= limit:
            return markup(text)
        self.trimmed = True
        head, tail = text[: limit * 2 // 3], text[len(text) - limit // 3 :].partition("\n")[2]
        head = head.rpartition("\n")[0] or head
        missing = count(len(text) - len(head) - len(tail), "character")
        return f'{markup(head)}<p class="gap">{missing} trimmed: {self._command}</p>{tail and markup(tail)}'


def _outcome(results: Sequence[Event]) -> str:
    if any(map(is_declined, results)):
        return "declined"
    return "failed" if any(result.get("is_error") for result in results) else ""


def _subject(arguments: object, keys: Sequence[str]) -> str:
    """Return the first of these arguments that a call has."""
    if not isinstance(arguments, Mapping):
        return ""
    value = next((arguments[key] for key in keys if arguments.get(key)), "")
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _brief(text: str) -> str:
    return f"<code>{escape(clipped(text[:400], 100))}</code>"


def _diff(text: str) -> str:
    lines = escape(text).split("\n")
    rows = (f"<{(tag := _LINE_TAGS.get(line[:1], 'span'))}>{line[1:]}\n</{tag}>" for line in lines)
    return f'<pre class="diff">{"".join(rows)}</pre>'


def _folded(name: str, subject: str, body: str, outcome: str, opened: bool = False) -> str:
    mark = f' <span class="{outcome}">{outcome}</span>' if outcome else ""
    summary = f"<summary><b>{escape(name)}</b> {subject}{mark} </summary>"
    return f"<details{' open' * opened}>{summary}{body}</details>"
