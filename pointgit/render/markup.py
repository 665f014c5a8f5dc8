"""Turn stored text into HTML that can neither run nor load anything."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pointgit.model.frames import printable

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
