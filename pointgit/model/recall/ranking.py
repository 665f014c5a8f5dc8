"""Split Points into turns, and rank the turns for a sentence.

A turn is indexed as two documents, its talk and its tool calls, so that a large edit does not drown what was
said. Tool results are left out, and so are the lines that an edit leaves alone: both mostly repeat files and
logs that the turn is not about. A turn that spans Points has documents in each.

Any word of the query, in any form, makes a turn a match. Two words that stand together as in the query add to
its score. The weights were set with benchmarks/recall.py, where words that are merely near gained nothing.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.events import Event, as_spoken, is_reply, is_request, repeats
from pointgit.model.links.edits import changed_files, edits_of
from pointgit.model.recall.query import (
    Query,
    Term,
    humps,
    indexed,
    quotable,
    searchable,
    speaker,
    telling_words,
)

# FTS5 multiplies a word's count by this, and BM25 then levels off after a count of about two. A larger
# one cannot tell a turn about a word from one that mentions it.
COUNT_WEIGHT = 0.6
DOCUMENT_WEIGHTS = {"talk": 1.0, "calls": 0.6}
LEAST_RARITY = 1e-6
"""What FTS5 multiplies the score of a word by, if half the rows have it."""

_PAIR_WEIGHT = 0.55
# A question is about a piece of work, whose words are spread over the turns of its Session.
_SESSION_SHARE = 0.3
_EDITING_WEIGHT = 1.2
_REPEAT_WEIGHT, _HITS_A_SESSION = 0.4, 3
# Talk tells a reader more than a call that has as many of the terms.
_CALL_SHOWN = 0.6
_MAX_CLAUSES = 200
_MAX_FILES = 100
# A file shares its directories and its extension with too many others.
_AROUND_A_FILE_NAME = r"^(?:.*/)?([^/]+)\.[a-z]{1,4}(?::\d+)?$"
_TALKERS = ("user", "assistant", "task")
_OUTPUT = ("tool_result", "shell_output", "command_output", "message")


# These are plain tuples, since a long history has half a million.
Text = tuple[int, str, str, str, object, int | None]
"""An event's number, or 0 for the Point's message; its indexed text; its role; the role that it was stored
with, which differs if a result or a command holds the user's words; its tool; and its turn, if it counts."""
Turn = tuple[int, str, str, bool]
"""The number of a turn's first text, the words of its talk and of its calls, and whether it edited a file."""


class Split(NamedTuple):
    """Hold what the index keeps of a Point."""

    facts: tuple[object, ...]
    """Its time, agent, Session, Git branch and changed files."""
    texts: list[Text]
    turns: list[Turn]


class Clause(NamedTuple):
    """Hold one thing to look for in the turns."""

    expression: str
    weight: float
    term: Term | None = None
    """The term that it stands for, unless it is a part of one or a pair."""


class Candidate(NamedTuple):
    """Hold an event or a turn that the index proposes."""

    score: float
    generation: int
    point: str
    number: int
    session: str
    """The Point's id, if it names no Session."""
    row: int


def split_points(points: Sequence[Point]) -> list[Split | str]:
    """Read and split each Point's events, or say what is wrong with them.

    Taking many Points through each step is a fifth faster than taking each through all the steps.
    """
    events: dict[str, list[Event]] = {}
    found: dict[str, Split | str] = {}
    for point in points:
        try:
            events[point.id] = point.events
        except PointError as error:
            found[point.id] = error.message
    sound = [(point, point.manifest) for point in points if point.id in events]
    changed = [changed_files(manifest, events[point.id]) for point, manifest in sound]
    for (point, manifest), files in zip(sound, changed, strict=True):
        source, branch = manifest["source"], manifest["git"].get("branch")
        listed = "".join([f"/{path}/\n" for path in files])
        facts = manifest.get("created"), source.get("agent"), source.get("session"), branch, listed
        found[point.id] = Split(facts, *_split(point, events[point.id], files))
    return [found[point.id] for point in points]


def _split(point: Point, events: Sequence[Event], files: Sequence[str]) -> tuple[list[Text], list[Turn]]:
    """Return a Point's texts and turns. `files` are those that it changed."""
    texts, parts = _gather(events, has_edits=bool(files))
    turns: list[Turn] = []
    if not _is_titled_by_its_request(point, events):
        texts.insert(0, (0, words := indexed(point.message), "title", "title", None, 0))
        turns.append((0, telling_words(words), "", not parts and bool(files)))
    for at, (start, talk, calls) in enumerate(parts, 1):
        edited = files  # What was committed is the work of the last turn, whatever tool wrote it.
        if files and at < len(parts):
            edited = changed_files({}, events[start - 1 : parts[at][0] - 1])
        calls += map(indexed, edited[:_MAX_FILES])
        turns.append((start, telling_words(" ".join(talk)), telling_words(" ".join(calls)), bool(edited)))
    return texts, turns


def _gather(
    events: Sequence[Event], has_edits: bool
) -> tuple[list[Text], list[tuple[int, list[str], list[str]]]]:
    """Return the events' texts, and for each turn the number of its first event, its talk and its calls."""
    texts: list[Text] = []
    turns: list[tuple[int, list[str], list[str]]] = []
    answered = True
    for number, event in enumerate(events, 1):
        words, (stored_role, tool) = indexed(searchable(event)), speaker(event)
        role, said = stored_role, None
        if role in _TALKERS and (type(event.get("content")) is str or is_request(event) or is_reply(event)):
            said = words
        elif (spoken := as_spoken(event)) is not event:
            role, said = "user", indexed(spoken["content"])
        elif event.get("type") in _OUTPUT:
            texts.append((number, words, role, role, tool, None))
            continue
        asks = said is not None and role != "assistant"
        # Words typed on declining a call steer the turn that is running.
        if not turns or (asks and answered and stored_role != "tool"):
            turns.append((number, [], []))
        (start, talk, calls), answered = turns[-1], not asks
        if said is not None:
            talk.append(said)
        else:
            calls.append((has_edits and indexed(_changed_lines(event))) or words)
        texts.append((number, words, role, stored_role, tool, start))
    return texts, turns


def _changed_lines(call: Event) -> str:
    """Return the paths that a call edits, and the lines that it adds or removes."""
    lines = []
    for edit in edits_of(call):
        old, new = edit.old.split("\n"), edit.new.split("\n")
        kept = set(old).intersection(new)
        lines += [edit.path, *(line for line in old + new if line not in kept)]
    return "\n".join(lines)


def _is_titled_by_its_request(point: Point, events: Sequence[Event]) -> bool:
    """Tell whether a Point's message is only the start of its first request, and so would be a second hit."""
    for event in events:
        if event.get("role") == "user" and (request := searchable(event)):
            return repeats(point.title, request) and not point.summary
    return False


def clauses(wanted: Query) -> list[Clause]:
    """List what to look for: each term, each word of a longer term, and each two neighbouring words."""
    found: dict[str, Clause] = {}
    words: list[str] = []
    singles: list[str] = []
    for term in wanted.terms:
        pieces, own = telling_words(term.text).split(), _parts(term.text)
        forms = dict.fromkeys(f'"{" ".join(form)}"' for form in (pieces, own) if form)
        expression = " OR ".join(form + "*" * term.expression.endswith("*") for form in forms)
        if expression:
            found[expression] = Clause(expression, 1, term)
        words += own
        singles += own if term.root else _parts(re.sub(_AROUND_A_FILE_NAME, r"\1", term.text))
    for word in singles:
        found.setdefault(f'"{word}"', Clause(f'"{word}"', 1))
    for pair in map(" ".join, pairwise(words)):
        found.setdefault(f'"{pair}"', Clause(f'"{pair}"', _PAIR_WEIGHT))
    return list(found.values())[:_MAX_CLAUSES]


def _parts(text: str) -> list[str]:
    return telling_words(" ".join(humps(text))).split()


def weigh(
    clause: Clause, matches: Mapping[str, Mapping[int, float]], sizes: Mapping[str, int]
) -> dict[int, float]:
    """Score the turns that match a clause.

    For each kind of document, `matches` has FTS5's BM25 by row, and `sizes` how many documents there are.
    FTS5 gives no weight at all to a word that half the rows have, so its measure of rarity is replaced.
    """
    scores = dict.fromkeys(chain(*matches.values()), 0.0)
    rarity = math.log(1 + _odds(len(scores), max(len(scores), *sizes.values())))
    for kind, found in matches.items():
        odds = _odds(len(found), sizes[kind])
        fts5_rarity = math.log(odds) if odds > 1 else LEAST_RARITY
        factor = clause.weight * DOCUMENT_WEIGHTS[kind] * rarity / fts5_rarity
        for row, score in found.items():
            scores[row] += score * factor
    return scores


def _odds(matching: int, documents: int) -> float:
    return (documents - matching + 0.5) / (matching + 0.5)


def by_session(
    turns: Sequence[tuple[Candidate, bool]], scores: Sequence[Mapping[int, float]]
) -> Iterator[Candidate]:
    """Score turns, each with whether it edited a file, by their own matches and their Session's best."""
    sessions = {turn.row: turn.session for turn, _ in turns}
    totals: dict[str, float] = defaultdict(float)
    for of_clause in scores:
        rows = sorted(sessions.keys() & of_clause.keys(), key=of_clause.__getitem__)
        for session, best in {sessions[row]: of_clause[row] for row in rows}.items():
            totals[session] += best
    for turn, edited in turns:
        score = turn.score + _SESSION_SHARE * (totals[turn.session] - turn.score)
        yield Candidate(score * (_EDITING_WEIGHT if edited else 1), *turn[1:])


def spread(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Order candidates so that no Session fills a page: each further one of a Session counts for less."""
    seen: dict[str, int] = defaultdict(int)
    ranked = []
    for each in sorted(candidates, reverse=True):
        earlier = min(seen[each.session], _HITS_A_SESSION)
        seen[each.session] += 1
        ranked.append((earlier < _HITS_A_SESSION, each.score * _REPEAT_WEIGHT**earlier, each[1:]))
    return (Candidate(score, *rest) for _, score, rest in sorted(ranked, reverse=True))


def best_event(
    events: Mapping[int, Event], wanted: Query, weights: Mapping[Term, float], message: str
) -> tuple[int, int]:
    """Pick the event that holds most of a turn's score, and count the terms that the turn has.

    `weights` has the terms that the index found, which ignores punctuation. With no events, the turn is the
    Point's `message`.
    """
    texts = {number: quotable(event).casefold() for number, event in events.items()}
    texts = texts or {0: message.casefold()}

    def worth(number: int) -> float:
        held = [weight for term, weight in weights.items() if term.is_in(texts[number])]
        talks = not number or is_request(events[number]) or is_reply(events[number])
        return sum(held) * (1 if talks or len(held) == len(wanted.terms) else _CALL_SHOWN) + 0.01 * talks

    held = (any(map(t.is_in, texts.values())) if t.literal else t in weights for t in wanted.terms)
    return max(texts, key=worth), sum(held)
