"""Split Points into turns, and rank the turns for a sentence.

A turn is indexed as one document: its talk, and at a third of that weight its tool calls. Tool results are
left out, since they mostly repeat files and logs that the turn is not about. A turn that spans Points is
a document in each. Any word of the query, in any form, or any two neighbouring words make it a match.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event, as_spoken, is_reply, is_request, repeats
from pointgit.model.links.edits import changed_files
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

# FTS5 multiplies a word's count by these, and BM25 then levels off after a count of about two. So larger
# weights, though in the same ratio, cannot tell a turn about a word from one that mentions it.
TALK_WEIGHT, CALL_WEIGHT = 1.0, 0.35

_PAIR_WEIGHT = 0.55
# A question is about a piece of work, whose words are spread over the turns of its Session.
_SESSION_SHARE = 0.3
_EDITING_WEIGHT = 1.1
_REPEAT_WEIGHT, _HITS_A_SESSION = 0.5, 3
_MAX_CLAUSES = 200
_TALKERS = ("user", "assistant", "task")
_OUTPUT = ("tool_result", "shell_output", "command_output", "message")


# These are plain tuples, since a long history has half a million.
Text = tuple[int, str, str, str, object, int | None]
"""An event's number, or 0 for the Point's message; its indexed text; its role; the role that it was stored
with, which differs if a result or a command holds the user's words; its tool; and its turn, if it counts."""
Turn = tuple[int, str, str, bool]
"""The number of a turn's first text, the words of its talk and of its calls, and whether it edited a file."""


class Clause(NamedTuple):
    """Hold one thing to look for in the turns."""

    expression: str
    weight: float
    term: Term | None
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


def split(point: Point, events: Sequence[Event], files: Sequence[str]) -> tuple[list[Text], list[Turn]]:
    """Return a Point's texts and turns. `files` are those that it changed."""
    texts: list[Text] = []
    parts: list[tuple[int, list[str], list[str]]] = []
    answered, asked = True, ""
    for number, event in enumerate(events, 1):
        words, (role, tool) = indexed(searchable(event)), speaker(event)
        spoken = event if role == "user" or role == "assistant" else as_spoken(event)
        talks = role in _TALKERS and (
            type(event.get("content")) is str or is_request(event) or is_reply(event)
        )
        if not talks and spoken.get("type") in _OUTPUT and spoken is event:
            texts.append((number, words, role, role, tool, None))
            continue
        asks = spoken is not event or (talks and role != "assistant")
        # Words typed on declining a call steer the turn that is running.
        if not parts or (asks and answered and role != "tool"):
            parts.append((number, [], []))
        (start, talk, calls), answered = parts[-1], not asks
        (talk if talks or asks else calls).append(words if spoken is event else indexed(spoken["content"]))
        texts.append((number, words, role if spoken is event else "user", role, tool, start))
        asked = asked or (searchable(event) if role == "user" else "")
    turns: list[Turn] = []
    if not asked or point.summary or not repeats(point.title, asked):
        texts.insert(0, (0, words := indexed(point.message), "title", "title", None, 0))
        turns.append((0, telling_words(words), "", not parts and bool(files)))
    for at, (start, talk, calls) in enumerate(parts, 1):
        # What was committed is the work of the last turn, whatever tool wrote it.
        edited = (
            changed_files({}, events[start - 1 : parts[at][0] - 1]) if files and at < len(parts) else files
        )
        calls += map(indexed, edited[:100])
        turns.append((start, telling_words(" ".join(talk)), telling_words(" ".join(calls)), bool(edited)))
    return texts, turns


def clauses(wanted: Query) -> list[Clause]:
    """List what to look for: each term, each word of a longer term, and each two neighbouring words."""
    found: dict[str, Clause] = {}
    words: list[str] = []
    for term in wanted.terms:
        pieces = telling_words(term.text).split()
        own = telling_words(" ".join(humps(term.text))).split()
        forms = dict.fromkeys(f'"{" ".join(form)}"' for form in (pieces, own) if form)
        expression = " OR ".join(form + "*" * term.expression.endswith("*") for form in forms)
        if expression:
            found[expression] = Clause(expression, 1, term)
        words += own
    for word in words:
        found.setdefault(f'"{word}"', Clause(f'"{word}"', 1, None))
    for pair in map(" ".join, pairwise(words)):
        found.setdefault(f'"{pair}"', Clause(f'"{pair}"', _PAIR_WEIGHT, None))
    return list(found.values())[:_MAX_CLAUSES]


def weigh(clause: Clause, matches: Sequence[tuple[int, float]], turns: int) -> dict[int, float]:
    """Score the rows that match a clause, given FTS5's BM25 for each.

    FTS5 gives no weight at all to a word that half the rows have, so its measure of rarity is replaced.
    """
    odds = (turns - len(matches) + 0.5) / (len(matches) + 0.5)
    given, rarity = math.log(odds) if odds > 1 else 1e-6, clause.weight * math.log(1 + odds)
    return {row: score * rarity / given for row, score in matches}


def by_session(
    turns: Sequence[tuple[Candidate, bool]], scores: Sequence[Mapping[int, float]]
) -> list[Candidate]:
    """Score turns, each with whether it edited a file, by their own matches and their Session's best."""
    sessions = {turn.row: turn.session for turn, _ in turns}
    totals: dict[str, float] = defaultdict(float)
    for of_clause in scores:
        rows = sorted(sessions.keys() & of_clause.keys(), key=of_clause.__getitem__)
        for session, best in {sessions[row]: of_clause[row] for row in rows}.items():
            totals[session] += best
    blended = (
        (turn, edited, turn.score + _SESSION_SHARE * (totals[turn.session] - turn.score))
        for turn, edited in turns
    )
    return [
        turn._replace(score=score * (_EDITING_WEIGHT if edited else 1)) for turn, edited, score in blended
    ]


def spread(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Order candidates so that no Session fills a page: each further one of a Session counts for less."""
    seen: Counter[str] = Counter()
    ranked = []
    for each in sorted(candidates, reverse=True):
        repeat = min(seen[each.session], _HITS_A_SESSION)
        seen[each.session] += 1
        ranked.append((repeat < _HITS_A_SESSION, each._replace(score=each.score * _REPEAT_WEIGHT**repeat)))
    return [each for _, each in sorted(ranked, reverse=True)]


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
        talks = not number or is_request(events[number]) or is_reply(events[number])
        held = [weight for term, weight in weights.items() if term.is_in(texts[number])]
        return sum(held) * (1 if talks or len(held) == len(wanted.terms) else 0.6) + 0.01 * talks

    held = (any(map(t.is_in, texts.values())) if t.literal else t in weights for t in wanted.terms)
    return max(texts, key=worth), sum(held)
