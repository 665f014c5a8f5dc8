"""Text as the search index holds it, and what a user's query means.

The index splits text at everything but letters and digits. So it only proposes: a term with punctuation
is then looked for, as written, in the text itself.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from pointgit.model.events import Event, repeats, strings
from pointgit.model.point import Point
from pointgit.model.segment import text_of

MAX_TERMS = 64

_NOT_TEXT = {"type", "role", "id", "call_id", "timestamp"}
_NOT_TEXT_OR_NAME = {*_NOT_TEXT, "name"}
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where words have no spaces or take endings without one.
_UNSPACED = "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u9fff\uac00-\ud7af\U00020000-\U0003ffff])"
_ALPHANUMERIC = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_LONGEST_NAME = 60
_SNIPPET = 200
_COMMON = frozenset(
    "a an and are as at be but by did do does for from how i in is it of on or that the this to was we "  # noqa: SIM905
    "were what when where which who why with".split()
)


class Term(NamedTuple):
    expression: str
    """In FTS5 syntax. Empty if the term has no letter or digit."""
    literal: str
    """Folded text that a hit must contain. Empty if the index is enough."""
    pattern: str


class Query(NamedTuple):
    terms: Sequence[Term]
    any: bool = False
    """Whether one term is enough."""

    @property
    def expression(self) -> str:
        """Empty if the index cannot help, and every text is a candidate."""
        parts = [term.expression for term in self.terms]
        if self.any:
            return " OR ".join(parts) if all(parts) else ""
        return " AND ".join(filter(None, parts))

    @property
    def pattern(self) -> re.Pattern[str]:
        """Finds the terms in a hit."""
        return re.compile("|".join(term.pattern for term in self.terms) or "(?!)", re.IGNORECASE)

    def confirms(self, text: str) -> bool:
        """Whether a text that the index proposed is a hit."""
        if not any(term.literal for term in self.terms):
            return True
        if self.any:
            return bool(self.pattern.search(text))
        folded = _fold(text)
        return all(term.literal in folded for term in self.terms)


def parse(text: str) -> Query:
    """Words, `"phrases"` and `prefixes*`. Anything else is text to find, so nothing is a syntax error."""
    terms = [
        _term(phrase, exact=True) if phrase else _word(word)
        for phrase, word in re.findall(r'(?<!\S)"([^"]*[^"\s][^"]*)"(?!\S)|(\S+)', text.replace("\0", " "))
    ]
    return Query(list(dict.fromkeys(terms)))


def loosened(text: str) -> Query:
    """Any of the telling words of a text."""
    words = [word for word in text.replace('"', " ").split() if word.lower() not in _COMMON]
    return Query([term for term in parse(" ".join(words)).terms if term.expression][:MAX_TERMS], any=True)


def _word(word: str) -> Term:
    """Marks that belong to the sentence around a word are no part of it."""
    bare = word.lstrip("\"'`“「").rstrip("\"'`”」.,;?!。、，？")
    if not any(map(str.isalnum, bare)):
        return _term(word)
    # Ids are abbreviated as often as not.
    if bare.endswith("*") or re.fullmatch("(?=.*[0-9])(?=.*[a-f])[0-9a-f]{7,}", bare):
        term = _term(bare.rstrip("*"), exact=True)
        return term._replace(expression=term.expression and term.expression + "*")
    return _term(bare[:-1] if bare.endswith("()") else bare)


def _term(text: str, exact: bool = False) -> Term:
    words = re.findall(r"[^\W_]+", _spaced(text))
    plain = unicodedata.normalize("NFKC", text).replace(" ", "").isalnum()
    forms = [" ".join(words)] if words else []
    patterns = [r"\s+".join(map(re.escape, text.split()))]
    if not exact and text.isascii() and text.isalnum():
        inflected = _inflections(text.lower())
        forms += [*inflected, " ".join(_humps(text))]
        patterns += inflected
    expression = " OR ".join(dict.fromkeys(f'"{form.lower() if form.isascii() else form}"' for form in forms))
    return Term(
        f"({expression})" if " OR " in expression else expression,
        "" if plain and words else _fold(text),
        "|".join(sorted(patterns, key=len, reverse=True)),
    )


def _inflections(word: str) -> list[str]:
    """English singular and plural. FTS5's stemmer would break searches for a prefix."""
    if len(word) < 4 or not word.isalpha():
        return []
    if word.endswith("ies"):
        return [word[:-3] + "y", word[:-1]]
    if word.endswith(("sses", "xes", "ches", "shes")):
        return [word[:-2], word[:-1]]
    if word.endswith(("ss", "us", "x", "ch", "sh")):
        return [word + "es"]
    if word.endswith("s"):
        return [word[:-1]]
    return [word[:-1] + "ies" if word[-1] == "y" and word[-2] not in "aeou" else word + "s"]


def searchable(event: Event, nameless: Container[object] = ("tool_result",)) -> str:
    """All that an event says, whatever its shape, but for the `name` of the types in `nameless`."""
    hidden = _NOT_TEXT_OR_NAME if event.get("type") in nameless else _NOT_TEXT
    rest = [value for key, value in event.items() if key not in hidden and key != "content"]
    content = event.get("content")
    if isinstance(content, str) and not rest:
        return content  # as most events are
    blocks = content if isinstance(content, list) else [content]
    said = [b["text"] if isinstance(b, dict) and b.keys() == {"type", "text"} else b for b in blocks]
    return "\n".join(strings([said, rest]))


def quotable(event: Event) -> str:
    """The text for a snippet, whose label names the tool already."""
    return searchable(event, ("tool_call", "tool_result")) or searchable(event)


def speaker(event: Event | None) -> tuple[object, object]:
    """The role and the tool that filters know an event by. None stands for a Point's message."""
    if event is None:
        return "title", None
    if event.get("type") in ("tool_call", "tool_result"):
        return "tool", event.get("name")
    return str(event.get("role") or event.get("type")).lower(), None


def snippet(text: str, pattern: re.Pattern[str]) -> str:
    """One line from the part of a text that has the most different terms, whole words before parts."""
    found = list(islice(pattern.finditer(text), 200))

    def worth(index: int) -> tuple[int, int]:
        reach = found[index].start() + _SNIPPET * 2 // 3
        close = [match for match in found[index : index + 20] if match.end() < reach]
        return len({m[0].lower() for m in close if _is_whole_word(m)}), len({m[0].lower() for m in close})

    start = found[max(range(len(found)), key=worth)].start() if found else 0
    # The bar keeps the space, if there is one, that comes before the match.
    before = " ".join((text[max(0, start - _SNIPPET) : start] + "|").split())[:-1]
    after = " ".join(text[start : start + 8 * _SNIPPET].split())
    lead = max(_SNIPPET // 3, _SNIPPET - len(after))
    if len(before) > lead or start > _SNIPPET:
        before = "…" + before[-lead:]
    line = before + after
    return line[:_SNIPPET] + "…" * (len(line) > _SNIPPET or len(text) > start + 8 * _SNIPPET)


def _is_whole_word(match: re.Match[str]) -> bool:
    text, (start, end) = match.string, match.span()
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def texts(point: Point, events: Sequence[Event]) -> Iterator[tuple[int, str]]:
    """A Point's texts by event number. Its message is number 0, unless it only repeats a request."""
    first = next((text_of(event) for event in events if event.get("role") == "user"), "")
    if point.summary or not first or not repeats(point.title, first):
        yield 0, point.message
    for number, event in enumerate(events, 1):
        yield number, searchable(event)


def indexed(text: str) -> str:
    """What the index is given for a text. The parts of each camelCase name follow it."""
    text = _spaced(text)
    words = set(filterfalse(bytes.islower, text.encode().translate(_ALPHANUMERIC).split()))
    mixed = (word for word in words if not (word.isupper() or word.istitle() or word.isdigit()))
    names = sorted(word.decode() for word in mixed if len(word) <= _LONGEST_NAME)
    return " ".join([text.replace("\0", " "), *(part for name in names for part in _humps(name))])


def _humps(name: str) -> list[str]:
    return re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+", name)


def _spaced(text: str) -> str:
    """Each character of an unspaced script becomes a word, so that any run of them is a phrase."""
    if text.isascii():
        return text
    # SQLite takes a symbol that is newer than its tables for a letter.
    text = re.sub(r"[^\x00-\x7f\w]", " ", unicodedata.normalize("NFKC", text))
    return " ".join(re.split(_UNSPACED, text))


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
