"""Tell whether the code that some Points wrote is in this checkout, so that a resume can mark the rest."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path

from pointgit.git.history import History
from pointgit.git.repository import GitRepository
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.links.actions import MAX_TEXT, TELLING, endings, fingerprints, read_actions
from pointgit.model.links.edits import committed_files
from pointgit.operations.project import Project

# Work beyond these is left in doubt, and so unmarked.
_MAX_COMMITS, _MAX_OWN_COMMITS, _MAX_PIECES_OF_WORK, _MAX_FILES = 1000, 20, 20, 5
# Work is present or absent if this share of the lines that it wrote are in their files.
_PRESENT, _ABSENT = 0.5, 0.1


def code_in_checkout(project: Project, points: Iterable[Point]) -> dict[str, bool]:
    """Map Points to whether their code is here. Those with no code, and those in doubt, are left out.

    Git's own state settles most Points. Only work that it places outside HEAD's history is looked for in the
    files, since a squash, a rebase or a change of branch may have brought it here all the same.
    """
    git, head = project.git, project.git.refs.head()
    if not head.commit or not git.worktree:
        return {}
    states = {point: point.manifest["git"] for point in sorted(points, key=lambda point: -point.generation)}
    commits = {point: str(state["commit"]) for point, state in states.items() if state.get("commit")}
    elsewhere = {point for point, state in states.items() if state.get("branch") not in (head.branch, None)}
    # An old commit on this very branch is hardly ever gone, so it counts as present without a long walk.
    doubtful = {*islice(commits, _MAX_OWN_COMMITS), *elsewhere}
    history = _history_as_far_as(git, head.commit, {commits[point] for point in doubtful if point in commits})
    found = {
        point.id: True for point, commit in commits.items() if commit in history or point not in doubtful
    }
    away: dict[tuple[str, str], list[Point]] = defaultdict(list)
    for point, state in states.items():
        if point in doubtful and point.id not in found:
            away[point.session or point.author, str(state.get("branch"))].append(point)
    text = cache(partial(_file_text, git.worktree))
    for own in islice(away.values(), _MAX_PIECES_OF_WORK):
        found |= _look_for(git, own, text)
    return found


def _history_as_far_as(git: GitRepository, head: str, commits: set[str]) -> set[str]:
    """Collect the ancestors of `head`, newest first, until all of `commits` have been seen."""
    history = set()
    for commit in islice(History(git).newest_first([head]), _MAX_COMMITS):
        history.add(commit)
        commits.discard(commit)
        if not commits:
            break
    return history


def _look_for(git: GitRepository, points: Sequence[Point], text: Callable[[str], str]) -> dict[str, bool]:
    """Look in the worktree for the lines that these Points wrote, newest first. Stop at one that is here."""
    absent = {}
    for point in points:
        edits = [
            (edit.path, edit.written) for edit in read_actions(point, list).edits if edit.kind != "script"
        ]
        written = edits or _added_by_commit(git, point)
        lines = [line in text(path) for path, lines in written for line in lines if len(line) >= TELLING]
        if lines and sum(lines) >= _PRESENT * len(lines):
            return {point.id: True}
        if lines and sum(lines) <= _ABSENT * len(lines):
            absent[point.id] = False
    return absent


def _added_by_commit(git: GitRepository, point: Point) -> list[tuple[str, Sequence[str]]]:
    """List the first files of a Point's commit, with the fingerprints of the lines that it added to each."""
    history, commit = History(git), str(point.manifest["git"].get("commit"))
    if not re.fullmatch("[0-9a-f]{40,64}", commit):
        return []

    def lines(commits: Iterable[str], path: str) -> set[str]:
        files = filter(None, (history.file(id, path.encode("utf-8", "replace")) for id in commits))
        texts = (git.objects.blob(file.id) for file in files if git.objects.size(file.id) <= MAX_TEXT)
        return {line for text in texts for line in fingerprints(text.decode("utf-8", "replace"))}

    try:
        parents, paths = history.header(commit).parents, committed_files(point.manifest)[:_MAX_FILES]
        return [(path, list(lines([commit], path) - lines(parents, path))) for path in paths]
    except PointError:  # this clone need not have the commit
        return []


def _file_text(top: Path, named: str) -> str:
    """Return the fingerprint of the file that a path from any machine means: its longest ending here."""
    for file in map(top.joinpath, endings(named)):
        if os.path.isfile(file):
            with file.open(encoding="utf-8", errors="replace", newline="") as opened:
                return "".join(fingerprints(opened.read(MAX_TEXT)))
    return ""
