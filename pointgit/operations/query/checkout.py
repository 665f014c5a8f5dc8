"""Tell whether the code that some Points wrote is in this checkout, so that a resume can mark the rest.

Git's own state settles most Points. The lines of the others are looked for in the files, and then in the
commits since, because work that was merged may have been renamed or rewritten. A false mark is worse than
none, so work in doubt gets no answer.
"""

import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path
from posixpath import basename, splitext
from typing import NamedTuple
from zlib import crc32

from pointgit.cache import last_answers
from pointgit.git.history import Difference, History, differences
from pointgit.git.repository import GitRepository
from pointgit.model.dag import Point
from pointgit.model.errors import PointError
from pointgit.model.links.actions import MAX_TEXT, TELLING, endings, fingerprints, read_actions
from pointgit.model.links.edits import committed_files
from pointgit.model.segment import parse_time
from pointgit.operations.project import Project

# Change this number when the answer for a piece of work would change.
_VERSION = 1
# Work beyond these is left in doubt, and so unmarked.
_MAX_COMMITS, _MAX_OWN_COMMITS, _RECENT_COMMITS, _MAX_PIECES_OF_WORK, _MAX_FILES = 1000, 20, 50, 100, 5
# Work is present or absent if this share of the lines that it wrote are in their files.
_PRESENT, _ABSENT = 0.5, 0.1
# Lines that were moved before they were committed are looked for in the next files to change, and to appear.
_NEXT_FILES = 20
_CLOCK_ERROR = 3600


class _Work(NamedTuple):
    """Hold the Points of one Session on one Git branch that Git's state does not settle, newest first."""

    points: Sequence[Point]
    is_away: bool
    """Whether Git places it outside HEAD's history. If not, it takes more to show that it is absent."""


class _Written(NamedTuple):
    """Hold what one Point wrote."""

    point: Point
    start: float
    edited: Sequence[str]
    """Every path, including those of edits that show no lines."""
    files: Mapping[str, Sequence[str]]
    """The fingerprints of the telling lines, by the path that the Point gives."""


def code_in_checkout(project: Project, points: Iterable[Point]) -> dict[str, bool]:
    """Map Points to whether their code is here. Those with no code, and those in doubt, are left out."""
    git, head = project.git, project.git.refs.head()
    if not head.commit or not git.worktree:
        return {}
    search = _Search(git, git.worktree, head.commit)
    found, pieces = _settle(search.history, head.commit, head.branch, points)
    with last_answers(project.points.cache_dir / "checkout", git.files) as (known, kept):
        for work in pieces[:_MAX_PIECES_OF_WORK]:
            found |= search.answer(work, known, kept)
        # Another budget asks about other work.
        others = [(key, answer) for key, answer in known.items() if key not in kept]
        kept.update(others[:_MAX_PIECES_OF_WORK])
    return found


def path_here(top: Path | None, named: str) -> str:
    """Shorten a path from any machine's root to the file that it means here, if there is one."""
    if top is None or not re.match(r"/|\w:/", named):
        return named
    return _longest_ending(top, named) or named.removeprefix(f"{top.as_posix()}/")


def _longest_ending(top: Path, named: str) -> str | None:
    """Find the file that a path from any machine means: its longest ending that is a file here."""
    return next((each for each in endings(named) if os.path.isfile(os.path.join(top, each))), None)


def _settle(
    history: History, head: str, branch: str | None, points: Iterable[Point]
) -> tuple[dict[str, bool], list[_Work]]:
    """Return the Points whose commits are here, and the work that has to be looked for, newest first."""
    manifests = {point: point.manifest for point in sorted(points, key=lambda point: -point.generation)}
    states = {point: manifest["git"] for point, manifest in manifests.items()}
    commits = {point: str(state["commit"]) for point, state in states.items() if state.get("commit")}
    elsewhere = {point for point, state in states.items() if state.get("branch") not in (branch, None)}
    # An old commit on this very branch is hardly ever gone, so it counts as present without a long walk.
    doubtful = {*islice(commits, _MAX_OWN_COMMITS), *elsewhere}
    reached = _history_as_far_as(history, head, {commits[point] for point in doubtful if point in commits})
    found = {
        point.id: True for point, commit in commits.items() if commit in reached or point not in doubtful
    }
    last = next(islice(history.newest_first([head]), _RECENT_COMMITS, None), None)
    recent = history.header(last).time if last else 0
    pieces: dict[tuple[tuple[str, str], bool], list[Point]] = defaultdict(list)
    finished = set()
    for point, state in states.items():
        line = str(manifests[point]["source"].get("session") or point.author), str(state.get("branch"))
        is_away = point in doubtful
        if point.id in found or (not is_away and state.get("head") and not state.get("dirty")):
            finished.add(line)  # It left none of the Session's earlier edits waiting for a commit.
        elif line in finished and point not in commits:
            continue
        elif is_away or (parse_time(manifests[point].get("created")) or 0) >= recent:
            pieces[line, is_away].append(point)
    return found, [_Work(own, is_away) for (_, is_away), own in pieces.items()]


def _history_as_far_as(history: History, head: str, commits: set[str]) -> set[str]:
    """Collect the ancestors of `head`, newest first, until all of `commits` have been seen."""
    reached = set()
    for commit in islice(history.newest_first([head]), _MAX_COMMITS):
        reached.add(commit)
        commits.discard(commit)
        if not commits:
            break
    return reached


class _Search:
    """Look for work in the worktree and in HEAD's history, and read each file and commit only once."""

    def __init__(self, git: GitRepository, top: Path, head: str) -> None:
        self._git, self._top, self._head, self.history = git, top, head, History(git)
        self._content, self._changes = cache(self._read_file), cache(self._read_changes)
        self._blob, self._text = cache(self._read_blob), cache(_text)
        self._is_dirty = cache(self._find_dirt)

    def answer(self, work: _Work, known: Mapping[str, str], kept: dict[str, str]) -> dict[str, bool]:
        """Answer for a piece of work. An earlier answer stands while all that it rests on is the same."""
        ids = "".join(point.id for point in work.points).encode()
        key = f"{_VERSION} {work.points[0].id} {crc32(ids)} {work.is_away}"
        paths, head, state, found = json.loads(known.get(key, '[[], null, "", {}]'))
        if head not in (None, self._head) or state != self._state(work, paths):
            paths, head, found = self._look_for(work)
            state = self._state(work, paths)
        kept[key] = json.dumps([paths, head, state, found])
        return {} if False in found.values() and self._may_be_in_progress(work) else found

    def _state(self, work: _Work, paths: Iterable[str]) -> str:
        """Sum up the files that some work wrote, and which of its commits this clone has."""
        sums = [None if content is None else crc32(content) for content in map(self._content, paths)]
        commits = [bool(self._commit_of(point)) for point in work.points if work.is_away]
        return str(crc32(repr((self._top, sums, commits)).encode()))

    def _may_be_in_progress(self, work: _Work) -> bool:
        """Tell whether uncommitted changes may be this work, after it was moved or rewritten."""
        head = work.points[0].manifest["git"].get("head")
        return not work.is_away and head in (self._head, None) and self._is_dirty()

    def _find_dirt(self) -> bool:
        from pointgit.git.worktree.status import is_dirty  # which few resumes need

        return is_dirty(self._git)

    def _look_for(self, work: _Work) -> tuple[list[str], str | None, dict[str, bool]]:
        """Return the paths and the HEAD that the answer rests on, and the answer.

        If one Point is here, the Session's work is, since later turns often rewrite earlier ones.
        """
        paths: dict[str, None] = {}
        missing = []
        for written in map(self._written, work.points):
            paths |= dict.fromkeys(written.files)
            if written.files and _share(written, lambda path, _: [self._file(path)]) >= _PRESENT:
                return list(paths), None, {written.point.id: True}
            missing.append(written)
        if not paths or not (work.is_away or all(self._is_inside(p) for w in missing for p in w.edited)):
            return list(paths), None, {}
        with suppress(PointError):  # a partial clone need not have old files
            return list(paths), self._head, self._look_in_history(missing, work.is_away)
        return list(paths), self._head, {}

    def _look_in_history(self, missing: Sequence[_Written], is_away: bool) -> dict[str, bool]:
        """Answer for the Points of a piece of work that the files do not have."""
        absent, is_doubted = dict[str, bool](), False
        for written in (each for each in missing if each.edited or each.files):
            commits = self._commits_since(written.start - _CLOCK_ERROR)
            if commits is None or (not is_away and self._was_touched(written, commits)):
                return {}
            if written.files:
                changes = [change for commit in reversed(commits) for change in self._changes(commit)]
                if (share := _share(written, partial(self._versions, changes))) >= _PRESENT:
                    return {written.point.id: True}
                absent |= {written.point.id: False} if share <= _ABSENT else {}
                is_doubted |= share > _ABSENT and not is_away
        return {} if is_doubted else absent

    def _commits_since(self, time: float) -> list[str] | None:
        """List HEAD's history back to a time, newest first, unless it is too long or this clone lacks it."""
        walk = islice(self.history.newest_first([self._head]), _MAX_COMMITS)
        commits = list(takewhile(lambda id: self.history.header(id).time >= time, walk))
        return commits if len(commits) < _MAX_COMMITS and self.history.shallow.isdisjoint(commits) else None

    def _was_touched(self, written: _Written, commits: Iterable[str]) -> bool:
        """Tell whether a later commit changed a Point's files, and so may hold its work in other words."""
        head, names = written.point.manifest["git"].get("head"), set(map(basename, written.edited))
        later = takewhile(lambda id: id != head and self.history.header(id).time >= written.start, commits)
        return any(_name(change) in names for commit in later for change in self._changes(commit))

    def _versions(self, changes: Sequence[Difference], path: str, lines: Sequence[str]) -> list[str]:
        """List the texts that a file has had, and those of other files that have most of these lines."""
        name, kind = basename(path), splitext(path)[1].encode("utf-8", "replace")
        alike = [change for change in changes if change.new and change.path.endswith(kind)]
        near = [*alike[:_NEXT_FILES], *islice((each for each in alike if not each.old), _NEXT_FILES)]
        files = [file for each in near for file in (each.new, self.history.file(self._head, each.path))]
        others = (self._text(self._blob(file.id)) for file in files if file)
        return [
            self._file(path),
            *(self._text(self._blob(each.new.id)) for each in alike if each.new and _name(each) == name),
            *(text for text in others if _count(lines, text) >= _PRESENT * len(lines)),
        ]

    def _written(self, point: Point) -> _Written:
        """Read the lines of a Point's edits, less those of files that it deleted, or else of its commit."""
        actions = read_actions(point, list)
        edits = [edit for edit in actions.edits if edit.kind != "script"]
        deleted = {basename(edit.path) for edit in edits if edit.kind == "delete"}
        kept = [(edit.path, edit.written) for edit in edits if basename(edit.path) not in deleted]
        files: dict[str, list[str]] = defaultdict(list)
        for path, lines in kept or self._added_by_commit(point):
            files[path] += [line for line in lines if len(line) >= TELLING]
        told = {path: lines for path, lines in files.items() if lines}
        return _Written(point, actions.start, [edit.path for edit in actions.edits], told)

    def _added_by_commit(self, point: Point) -> Iterator[tuple[str, Sequence[str]]]:
        """Yield the first files of a Point's commit, each with the fingerprints of the lines that it got."""

        def lines(commits: Iterable[str], path: str) -> set[str]:
            files = filter(None, (self.history.file(id, path.encode("utf-8", "replace")) for id in commits))
            texts = (self._blob(file.id).decode("utf-8", "replace") for file in files)
            return {line for text in texts for line in fingerprints(text)}

        if commit := self._commit_of(point):
            with suppress(PointError):  # a partial clone need not have its files
                parents = self.history.header(commit).parents
                for path in committed_files(point.manifest)[:_MAX_FILES]:
                    yield path, list(lines([commit], path) - lines(parents, path))

    def _commit_of(self, point: Point) -> str | None:
        """Return a Point's commit, if this clone has it."""
        commit = str(point.manifest["git"].get("commit"))
        is_id = re.fullmatch(f"[0-9a-f]{{{len(self._head)}}}", commit)
        return commit if is_id and commit in self._git.objects else None

    def _is_inside(self, path: str) -> bool:
        """Tell whether a path is surely this worktree's. Plans and scratch files are kept elsewhere."""
        return path.startswith(f"{self._top.as_posix()}/") or not re.match(r"[/~$]|\.\./|\w:", path)

    def _file(self, named: str) -> str:
        return self._text(self._content(named) or b"")

    def _read_file(self, named: str) -> bytes | None:
        if (ending := _longest_ending(self._top, named)) is None:
            return None
        with (self._top / ending).open("rb") as file:
            return file.read(MAX_TEXT)

    def _read_blob(self, id: str) -> bytes:
        return self._git.objects.blob(id) if self._git.objects.size(id) <= MAX_TEXT else b""

    def _read_changes(self, commit: str) -> list[Difference]:
        """List the files that differ from a commit's first parent, without submodules."""
        tree, parents, _ = self.history.header(commit)
        found = differences(
            self._git.objects, self.history.header(parents[0]).tree if parents else None, tree
        )
        return [change for change in found if not change.new or stat.S_ISREG(change.new.mode)]


def _share(written: _Written, texts: Callable[[str, Sequence[str]], Iterable[str]]) -> float:
    """Return the share of a Point's lines that are in the best of each file's texts."""
    files = written.files.items()
    held = sum(max(_count(lines, text) for text in texts(path, lines)) for path, lines in files)
    return held / sum(len(lines) for _, lines in files)


def _count(lines: Iterable[str], text: str) -> int:
    return sum(line in text for line in lines)


def _name(change: Difference) -> str:
    return basename(os.fsdecode(change.path))


def _text(content: bytes) -> str:
    """Return the fingerprint of a whole file."""
    return "".join(fingerprints(content.decode("utf-8", "replace")))
