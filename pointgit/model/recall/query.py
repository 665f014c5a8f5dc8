"""Parse a query, and turn events into the text that the search index holds.

The index splits text at everything but letters and digits. So it only proposes: a term with punctuation
is then looked for, as written, in the text itself.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from pointgit.model.events import Event, as_spoken, strings, without_roles

MAX_TERMS = 64

_NOT_TEXT = {"type", "role", "id", "call_id", "timestamp", "content"}
_NOT_TEXT_OR_NAME = {*_NOT_TEXT, "name"}
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where words have no spaces or take endings without one.
_UNSPACED = "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u9fff\uac00-\ud7af\U00020000-\U0003ffff])"
# Tables for `bytes.translate`. Each makes a space of what is no part of a word.
_ALPHANUMERIC = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_LOWER_CASE = bytes(byte if byte > 127 else _ALPHANUMERIC[byte] for byte in range(256)).lower()
_CASES = bytes(ord("A" if chr(byte).isupper() else " " if byte == 32 else "a") for byte in _ALPHANUMERIC)
_HUMP = re.compile("[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z0-9]+")
_ENDING = r"(?<=\w{3})(?:ations?|ions?|ments?|i?(?:e[sdr]?|ers)|ings?|ly|y|s)$"
_CONTRACTION = "([A-Za-z][a-z]*)['’](?:s|t|d|m|re|ve|ll)"
# What sets an identifier, a path, an option or an id apart from a word with a hyphen or a bracket.
_NAME = r"_|\w\w[./]\w|\w[./]\w\w|::|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|^--\w|^[0-9a-f]{7,}$"
_LONGEST_NAME = 60
_SNIPPET = 200
_STOP_WORDS = frozenset(
    b"""a about also an and any are aren as at be been but by can could couldn d did didn do does doesn don
    for from had has hasn have haven how i if in into is isn it its just ll m me my of on or our re s should
    shouldn so some t than that the their them then there these they this those to us ve was wasn we were
    weren what when where which who why will with won would wouldn you your""".split()
)


class Term(NamedTuple):
    text: str
    expression: str
    """In FTS5 syntax. Empty if the term has no letter or digit."""
    literal: str
    """Folded text that a hit must contain. Empty if the index is enough."""
    pattern: str
    """A regular expression that finds it in a hit."""
    quoted: bool = False
    root: str = ""
    """For an ordinary word, what its other forms start with. Empty for an identifier, a path or a phrase."""

    def is_in(self, folded: str) -> bool:
        """Tell whether a folded text holds the term, or another form of an ordinary word."""
        return (self.root or self.literal or fold(self.text)) in folded


class Query(NamedTuple):
    terms: Sequence[Term]
    loose: bool = False
    """If so, a hit needs only one term, and every quoted one."""

    @property
    def has_words(self) -> bool:
        """Tell whether it has an ordinary word, and so is more than identifiers, paths and phrases."""
        return any(term.root for term in self.loosened().terms)

    @property
    def expression(self) -> str:
        """Return the query in FTS5 syntax. It is empty if every text is a candidate."""
        needed = [term.expression for term in self._needed if term.expression]
        if self.loose:
            forms = [term.expression for term in self.terms if term.expression]
            forms += [f'"{term.root}"*' for term in self.terms if len(term.root) > 3 and term.root.isascii()]
            needed.append(f"({' OR '.join(forms)})")
        return " AND ".join(needed)

    @property
    def pattern(self) -> re.Pattern[str]:
        """Return a pattern that finds the terms in a hit."""
        roots = [term.root for term in self.terms if self.loose and term.root.isascii() and term.root]
        starts = [rf"(?<![a-z]){root}[a-z]{{0,7}}" for root in roots if len(root) > 2]
        return re.compile("|".join([*starts, *(t.pattern for t in self.terms)]) or "(?!)", re.IGNORECASE)

    def loosened(self) -> Query:
        """Return the query without its stop words, and such that a hit needs only some of its terms."""
        return Query([term for term in self.terms if not term.root or telling_words(term.text)], loose=True)

    def for_each_name(self) -> list[Query]:
        """Return a form of a loose query for each identifier or path in it, in which a hit needs that one."""
        return [
            self._replace(terms=[term._replace(quoted=True) if term is name else term for term in self.terms])
            for name in self.terms
            if not name.root and re.search(_NAME, name.text) and telling_words(name.text)
        ]

    def confirms(self, text: str) -> bool:
        """Tell whether a text that the index proposed is a hit."""
        literals = [term.literal for term in self._needed if term.literal]
        folded = fold(text) if literals else ""
        return all(literal in folded for literal in literals)

    @property
    def _needed(self) -> list[Term]:
        return [term for term in self.terms if term.quoted or not self.loose]


def parse(text: str) -> Query:
    """Read words, `"phrases"` and `prefixes*`. Anything else is text to find, so nothing is an error."""
    terms = [
        _term(phrase, exact=True)._replace(quoted=True) if phrase else _word(word)
        for phrase, word in re.findall(r'(?<!\S)"([^"]*[^"\s][^"]*)"(?!\S)|(\S+)', text.replace("\0", " "))
    ]
    return Query(list({(term.expression, term.literal): term for term in terms}.values()))


def _word(word: str) -> Term:
    """Make a term of a word, less the marks that belong to the sentence around it."""
    bare = word.lstrip("\"'`“「").rstrip("\"'`”」.,;?!。、，？")
    if not any(map(str.isalnum, bare)):
        return _term(word)
    # Ids are abbreviated as often as not.
    if bare.endswith("*") or re.fullmatch("(?=.*[0-9])(?=.*[a-f])[0-9a-f]{7,}", bare):
        term = _term(bare.rstrip("*"), exact=True)
        return term._replace(expression=term.expression and term.expression + "*")
    term = _term(bare[:-1] if bare.endswith("()") else bare)
    if shortened := re.fullmatch(_CONTRACTION, bare):
        return term._replace(root=_root(shortened[1]))
    is_ordinary = term.expression and not term.literal and len(humps(bare)) == 1
    return term._replace(root=_root(bare)) if is_ordinary else term


def _root(word: str) -> str:
    """Take a word's English ending off, and a consonant that was doubled before it, as in "stopped"."""
    return re.sub(r"(?<=\w\w)([bdgmnpt])\1$", r"\1", re.sub(_ENDING, "", fold(word)))


def _term(text: str, exact: bool = False) -> Term:
    """Make a term of any text. Unless `exact`, a word also matches its plural, and a name its parts."""
    words = re.findall(r"[^\W_]+", _spaced(text))
    plain = unicodedata.normalize("NFKC", text).replace(" ", "").isalnum()
    forms = [" ".join(words)] if words else []
    patterns = [r"\s+".join(map(re.escape, text.split()))]
    if not exact and text.isascii() and text.isalnum():
        inflected = _inflections(text.lower())
        forms += [*inflected, " ".join(humps(text))]
        patterns += inflected
    expression = " OR ".join(dict.fromkeys(f'"{form.lower() if form.isascii() else form}"' for form in forms))
    return Term(
        text,
        f"({expression})" if " OR " in expression else expression,
        "" if plain and words else fold(text),
        "|".join(sorted(patterns, key=len, reverse=True)),
    )


def _inflections(word: str) -> list[str]:
    """Give an English word's singular or plural. A stemmer would break searches for a prefix."""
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
    """Return all that an event says, whatever its shape, but for the `name` of the types in `nameless`."""
    hidden = _NOT_TEXT_OR_NAME if event.get("type") in nameless else _NOT_TEXT
    content = event.get("content")
    if type(content) is str and event.keys() <= hidden:
        return content  # as most events are
    said = [value for key, value in without_roles(event).items() if key not in hidden]
    if isinstance(content, list):
        content = [b["text"] if isinstance(b, dict) and b.keys() == {"type", "text"} else b for b in content]
    elif isinstance(content, dict) and content.keys() == {"type", "text"}:
        content = content["text"]
    return "\n".join(strings(said if content is None else [content, *said]))


def quotable(event: Event) -> str:
    """Return the text for a snippet, whose label names the tool already."""
    return searchable(as_spoken(event), ("tool_call", "tool_result")) or searchable(event)


def speaker(event: Event | None) -> tuple[str, object]:
    """Return the role and the tool that filters know an event by. None stands for a Point's message."""
    if event is None:
        return "title", None
    if event.get("type") in ("tool_call", "tool_result"):
        return "tool", event.get("name")
    return str(event.get("role") or event.get("type")).lower(), None


def snippet(text: str, pattern: re.Pattern[str]) -> str:
    """Cut one line from the part of a text that has the most different terms, whole words before parts."""
    found = list(islice(pattern.finditer(text), 200))
    words = [(match.end(), match[0].lower(), _is_whole_word(match)) for match in found]

    def worth(index: int) -> tuple[int, int]:
        """Count the whole words, and then all the matches, of a snippet that starts with this match."""
        reach = found[index].start() + _SNIPPET * 2 // 3
        close = [(word, whole) for end, word, whole in words[index : index + 20] if end < reach]
        return len({word for word, whole in close if whole}), len({word for word, _ in close})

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


def indexed(text: str) -> str:
    """Prepare a text for the index, by adding the parts of each camelCase name to it."""
    text = (text if text.isascii() else _spaced(text)).replace("\0", " ")
    data = text.encode()
    # Searching a copy that shows only the case of each letter takes half as long as any pattern.
    cases = data.translate(_CASES).replace(b"AAa", b"aAa") + b" "
    names, end = set(), 0
    while (hump := cases.find(b"aA", end)) >= 0:
        start, end = cases.rfind(b" ", 0, hump) + 1, cases.find(b" ", hump)
        name = data[start:end]
        if not (name.isupper() or name.istitle() or len(name) > _LONGEST_NAME):
            names.add(name)
    return " ".join([text, *humps(b" ".join(sorted(names)).decode())]) if names else text


def telling_words(text: str) -> str:
    """Return a text's words in lower case, less the stop words."""
    words = (text if text.isascii() else _spaced(text)).encode().translate(_LOWER_CASE).split()
    return b" ".join(filterfalse(_STOP_WORDS.__contains__, words)).decode()


def humps(name: str) -> list[str]:
    """Split a name where its case changes."""
    return _HUMP.findall(name) if name.isascii() else [name]


def fold(text: str) -> str:
    """Make texts alike that differ only in case, spacing or the form of their characters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _spaced(text: str) -> str:
    """Make a word of each character of an unspaced script, so that any run of them is a phrase."""
    if text.isascii():
        return text
    # SQLite takes a symbol that is newer than its tables for a letter.
    text = re.sub(r"[^\x00-\x7f\w]", " ", unicodedata.normalize("NFKC", text))
    return " ".join(re.split(_UNSPACED, text))
