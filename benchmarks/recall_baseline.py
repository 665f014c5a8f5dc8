"""Rank turns by plain FTS5, as a baseline that shares no code with Point's search.

On one real team's history this finds the Session of a commit's title 76% of the time. It has one document
for each turn, Porter stemming, identifiers split at case changes, no stop words and no tool results. Any term
or adjacent pair matches, and talk weighs three times as much as tool arguments.
"""

import json
import re
import sqlite3
from itertools import pairwise

_STOP_WORDS = frozenset(
    """a an and are as at be but by did do does for from has have how i if in into is it its no not of on or
    so that the their then there these they this to was we were what when where which who why will with
    you""".split()  # noqa: SIM905
)


class Baseline:
    def __init__(self, repo):
        points = repo.git("rev-list", "--reverse", "--glob=refs/points").split()
        manifests = {point: json.loads(repo.git("show", f"{point}:manifest.json")) for point in points}
        self.session_of = {point: manifest["source"]["session"] for point, manifest in manifests.items()}
        self._index = sqlite3.connect(":memory:")
        columns = "session UNINDEXED, talk, calls, tokenize = 'porter unicode61'"
        self._index.execute(f"CREATE VIRTUAL TABLE turns USING fts5 ({columns})")
        for point, session in self.session_of.items():
            for turn in _turns(repo.git("show", f"{point}:session.jsonl")):
                talk, calls = (" ".join(_words(" ".join(texts))) for texts in turn)
                self._index.execute("INSERT INTO turns VALUES (?, ?, ?)", (session, talk, calls))

    def sessions(self, query):
        """List the Session of each matching turn, best first."""
        words = _words(query)
        expression = " OR ".join(f'"{each}"' for each in (*words, *map(" ".join, pairwise(words))))
        select = "SELECT session FROM turns WHERE turns MATCH ? ORDER BY bm25(turns, 0, 3, 1)"
        return [session for (session,) in self._index.execute(select, (expression,))]


def _words(text):
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower())
    return [word for word in words if word not in _STOP_WORDS]


def _turns(segment):
    """List the talk and the tool arguments of each turn."""
    turns = []
    for event in map(json.loads, segment.split("\n")):
        if not turns or event.get("role") == "user":
            turns.append(([], []))
        if event["type"] == "tool_call":
            turns[-1][1].extend(event["arguments"].values())
        elif event["type"] != "tool_result":
            turns[-1][0].append(event["content"])
    return turns
