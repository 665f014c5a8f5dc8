"""Tell whose code is in this checkout, quickly enough for every resume.

Git's own state settles most Points. Only work that it places outside HEAD's history is looked for in the
files, since a squash, a rebase or a change of branch may have brought it here all the same.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path

from pointgit.git.history import History
from pointgit.model.links.actions import MAX_TEXT, TELLING, fingerprints, read_actions, session_of
from pointgit.model.point import Point
from pointgit.operations.project import Project

# Older work is left in doubt.
_MAX_COMMITS, _MAX_PIECES_OF_WORK = 1000, 20
_PRESENT, _ABSENT = 0.5, 0.1


def code_in_checkout(project: Project, points: Iterable[Point]) -> dict[str, bool]:
    """Map Points to whether their code is here. Those with no code, and those in doubt, are left out."""
    git, head = project.git, project.git.refs.head()
    states = [(point, point.manifest["git"]) for point in points]
    wanted = {str(id) for _, state in states if (id := state.get("commit") or state.get("head"))}
    if not head.commit or not git.worktree or not wanted:
        return {}
    history, found = set(), {}
    for commit in islice(History(git).newest_first([head.commit]), _MAX_COMMITS):
        history.add(commit)
        wanted.discard(commit)
        if not wanted:
            break
    away: dict[tuple[str, str], list[Point]] = defaultdict(list)
    for point, state in sorted(states, key=lambda pair: -pair[0].generation):
        commit, branch = state.get("commit"), state.get("branch")
        if str(commit) in history:
            found[point.id] = True
        elif (commit and len(history) < _MAX_COMMITS) or (branch and branch != head.branch):
            away[session_of(point), str(branch)].append(point)
    text = cache(partial(_file_text, git.worktree))
    for own in islice(away.values(), _MAX_PIECES_OF_WORK):
        found |= _look_for(own, text)
    return found


def _look_for(points: Sequence[Point], text: Callable[[str], str]) -> dict[str, bool]:
    """Judge one Session's work on one branch, newest first. If a part is here, the rest led to it."""
    absent = {}
    for point in points:
        edits = (edit for edit in read_actions(point, list).edits if edit.kind != "script")
        lines = [line in text(edit.path) for edit in edits for line in edit.written if len(line) >= TELLING]
        if lines and sum(lines) >= _PRESENT * len(lines):
            return {point.id: True}
        if lines and sum(lines) <= _ABSENT * len(lines):
            absent[point.id] = False
    return absent


def _file_text(top: Path, named: str) -> str:
    """Return the fingerprint of the file that a path from any machine means: its longest ending here."""
    parts = named.split("/")
    for start in range(len(parts)):
        if ".." not in parts[start:] and os.path.isfile(file := top.joinpath(*parts[start:])):
            with file.open(encoding="utf-8", errors="replace", newline="") as opened:
                return "".join(fingerprints(opened.read(MAX_TEXT)))
    return ""
