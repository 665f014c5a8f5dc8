"""Find the edits behind one commit's change to one file.

`model.links.matching` compares their text. This module knows the repository: which file a path from another
machine means, whether an edit came before the commit, and whether an earlier commit already had it.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from posixpath import basename
from typing import NamedTuple

from pointgit.cache.links import LinkIndex
from pointgit.git.blame.blame import FileHistory, FileRevision
from pointgit.git.objects.parsing import CommitRecord
from pointgit.model.links.actions import MAX_TEXT, TELLING, Action, Place, fingerprint, fingerprints
from pointgit.model.links.links import is_revert
from pointgit.model.links.matching import Match, Versions, Work, line_writers, match_edits, may_match

CLOCK_ERROR = 30
"""An edit may seem this many seconds later than its commit, if two clocks are involved."""
# A small edit is not believed once this many commits have gone by without it.
_MAX_WAIT = 300
# An edit of a file with another name has to be large and nearly whole, or else whole.
_RENAMED_SHARE, _RENAMED_WEIGHT = 0.75, 10


class Sources(NamedTuple):
    """Hold what a search reads."""

    links: LinkIndex
    files: FileHistory
    favour: Callable[[str | None, Place], int]
    """Rates how likely a commit is to come from the Session of an edit, whatever its text."""


class EditSearch:
    def __init__(self, sources: Sources, revision: FileRevision, commit: CommitRecord | None) -> None:
        """`commit` is that of `revision`, and None for the worktree."""
        self._index, self._files, self._graph = sources.links, sources.files, sources.files.graph
        self._revision, self._record, self._commit = revision, commit, revision.new.commit
        self._parents = self._files.parents(self._commit)
        self._paths = list(dict.fromkeys(os.fsdecode(each.path) for each in (revision.new, *revision.old)))
        self._old = b"\n".join(old.content for old in revision.old)
        self._favour = partial(sources.favour, self._commit)
        self._home = cache(self._find_home)
        # Git's dates are whole seconds, so these are the ends of those seconds.
        self._committed = self._graph.header(commit.id).time + 1 if commit else float("inf")
        self._authored = min(commit.author.time + 1, self._committed) if commit else float("inf")

    def edits(self) -> list[Match]:
        """Return the edits that made a part of the change. Text that it only moved here is not theirs."""
        if self._revision.old and not self._revision.new.content:
            return self._deletions()
        return [
            match
            for match in self._matches[1]
            if self._is_this_file(match.edit.path) or not any(self._holds(p, match) for p in self._parents)
        ]

    def writers(self) -> dict[int, Match]:
        """Return the edit behind each of the lines asked about, by their index in the new version."""
        wanted = {at for at, _ in self._revision.lines}
        file, matches = self._matches
        found = line_writers(file, matches) if file else {}
        # A line that the change only indented, wrapped or moved is still the work of whoever wrote it.
        carried = {
            at
            for at in wanted - found.keys()
            if file
            and len(line := file.lines[at]) >= TELLING
            and (at not in file.changed or line in file.lost_text)
        }
        if carried:
            lines = enumerate(self._revision.new.content.split(b"\n"))
            file, matches = self._match(b"\n".join(line for at, line in lines if at not in carried))
            found = (line_writers(file, matches) if file else {}) | found
        return {at: match for at, match in found.items() if at in wanted}

    @cached_property
    def _matches(self) -> tuple[Versions | None, list[Match]]:
        file, matches = self._match(self._old)
        return file, [match for match in matches if file and not self._is_spent(match, file)]

    def _match(self, old: bytes) -> tuple[Versions | None, list[Match]]:
        """Match the edits of this file, then give what is left to those of a file that was renamed since."""
        new, index = self._revision.new.content, self._index
        if index.first_edit_time() is None or max(len(old), len(new)) > MAX_TEXT or b"\0" in new[:8000]:
            return None, []
        named = [edit for name in set(map(basename, self._paths)) for edit in self._earlier(name)]
        fresh = set(new.split(b"\n")).difference(old.split(b"\n"))
        alike = index.files_with(fingerprint(_decoded(line)) for line in fresh)
        if not named and not alike:
            return None, []
        file = Versions(_lines(old), _lines(new), is_merge=len(self._revision.old) > 1)
        likely = {edit.place.session for edit in named if may_match(file, edit)}
        named = [edit for edit in named if edit.place.session in likely and self._is_this_file(edit.path)]
        own = self._works(named, self._paths)
        others = [
            work
            for session, path in sorted(alike)
            if not self._is_this_file(path)
            for work in self._works(_of_file(self._earlier(basename(path)), session, path), [path])
        ]
        matches = match_edits(file, own, self._authored, self._favour)
        return file, matches + [
            match
            for match in match_edits(file, others, self._authored, self._favour, matches)
            if self._was_renamed(match, file)
        ]

    def _was_renamed(self, match: Match, file: Versions) -> bool:
        """Tell whether an edit of another file is behind these lines. If it has them, they are a copy."""
        after = "".join(match.edit.after)
        is_whole = len(after) >= _RENAMED_WEIGHT and file.gains(after) and not self._home(match.edit.path)
        return is_whole or (
            match.is_strong and match.share >= _RENAMED_SHARE and not self._holds(self._commit, match)
        )

    def _works(self, edits: Iterable[Action], paths: Sequence[str]) -> list[Work]:
        """Sort a file's edits by Session, each with what that Session did to undo them."""
        sessions: dict[str, list[Action]] = defaultdict(list)
        for edit in edits:
            if edit.kind not in ("delete", "discard"):
                sessions[edit.place.session].append(edit)
        works = []
        for session, own in sessions.items():
            undoings = [
                undoing
                for undoing in self._index.undoings(session)
                if undoing.place.time < self._committed and any(_covers(undoing.path, p) for p in paths)
            ]
            doubtful = _doubtful_paths({edit.path for edit in own}, paths)
            for path in (None, *doubtful):
                chosen = [edit for edit in own if (edit.path == path if path else edit.path not in doubtful)]
                ordered = sorted([*chosen, *undoings], key=lambda edit: edit.place)
                works.append(Work(ordered, self._index.commits_of(session), is_plain=not path))
        return works

    def _deletions(self) -> list[Match]:
        """Return the newest call that deleted the file, or a directory above it."""
        path = self._paths[0]
        calls = [
            edit
            for name in path.split("/")
            for edit in self._earlier(name)
            if edit.kind == "delete" and _covers(edit.path, path)
            if self._home(edit.path) in (path, None)
        ]
        edit = max(calls, key=lambda edit: edit.place, default=None)
        if not edit or self._read(self._commit, path) is not None:
            return []
        since = list(self._versions_since(edit))
        removed = {fingerprint(path), *_lines(self._old[:MAX_TEXT])}
        return [] if None in since or len(since) > _MAX_WAIT else [Match(edit, {}, removed, 1, True)]

    def _earlier(self, name: str) -> list[Action]:
        """Return the edits of files with this name that came before the commit."""
        edits, limit = self._index.edits_named(name), self._committed + CLOCK_ERROR
        return [edit for edit in edits if edit.place.time < limit or edit.precedes == self._commit]

    def _is_spent(self, match: Match, file: Versions) -> bool:
        """Tell whether an earlier commit already had an edit, so that this one only repeats it."""
        if match.is_strong and not (self._record and is_revert(self._record.message)):
            return False
        before, after = "".join(match.edit.before), "".join(match.edit.after)
        anchors = [line for line in match.lines.values() if line in file.anchors]
        for waited, content in enumerate(self._versions_since(match.edit)):
            text = _text(content)
            if anchors:
                had_it = all(line in text for line in anchors)
            else:
                had_it = after in text and (after not in before if match.lines else before not in text)
            if (had_it and content is not None) or waited == _MAX_WAIT:
                return True
        return False

    def _versions_since(self, edit: Action) -> Iterator[bytes | None]:
        """Yield the file as each first parent has it that is newer than an edit."""
        parents = self._parents
        for _ in range(_MAX_WAIT + 1):
            if not parents or self._graph.header(parents[0]).time <= edit.place.time:
                return
            yield self._read(parents[0], self._paths[-1])
            parents = self._graph.header(parents[0]).parents

    def _holds(self, commit: str | None, match: Match) -> bool:
        """Tell whether a commit has most of a match's lines in the file that its edit names."""
        home = self._home(match.edit.path)
        text = _text(self._read(commit, home) if home else None)
        return 2 * sum(line in text for line in match.lines.values()) > len(match.lines)

    def _is_this_file(self, named: str) -> bool:
        """Tell whether a path in a call means this file. A relative one may start in any directory."""
        home = self._home(named)
        return home in self._paths if home else any(f"/{path}".endswith(f"/{named}") for path in self._paths)

    def _find_home(self, named: str) -> str | None:
        """Find the file that a path from any machine means: the longest ending of it that the commit has."""
        parts = named.split("/")
        for start in range(len(parts)):
            path = "/".join(parts[start:])
            if path in self._paths:
                return path
            if parts[start] not in ("", "..") and any(
                self._has(c, path) for c in (self._commit, *self._parents)
            ):
                return path
        return None

    def _has(self, commit: str | None, path: str) -> bool:
        return self._files.has(commit, path.encode(errors="backslashreplace"))

    def _read(self, commit: str | None, path: str) -> bytes | None:
        version = self._files.at(commit, path.encode(errors="backslashreplace"))
        return version.content if version else None


def _of_file(edits: Iterable[Action], session: str, path: str) -> list[Action]:
    return [edit for edit in edits if edit.path == path and edit.place.session == session]


def _decoded(content: bytes) -> str:
    return content.decode(errors="replace")


def _lines(content: bytes) -> list[str]:
    return fingerprints(_decoded(content))


def _text(content: bytes | None) -> str:
    return "".join(_lines((content or b"")[:MAX_TEXT]))


def _covers(named: str, path: str) -> bool:
    """Tell whether a path in a command is this file, or a directory above it."""
    if named == "." or f"/{path}".endswith(f"/{named}"):
        return True
    parts = path.split("/")
    return any(f"/{named}".endswith("/" + "/".join(parts[:end])) for end in range(1, len(parts) + 1))


def _doubtful_paths(named: set[str], paths: Sequence[str]) -> list[str]:
    """Pick out the paths that start deeper than others: /top/build/conf.py beside /top/conf.py."""
    tops = {each: each.removesuffix(path) for each in named for path in paths if each.endswith(f"/{path}")}

    def is_deeper(top: str) -> bool:
        is_rooted = top.startswith(("/", "../", "~")) or top[1:3] == ":/"
        return not is_rooted or any(top != other and top.startswith(other) for other in tops.values())

    return sorted(each for each, top in tops.items() if is_deeper(top))
