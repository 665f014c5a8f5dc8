"""Find the edits behind one commit's change to one file.

`model.links.matching` compares the texts. This module knows the repository: which file a path from another
machine means, whether an edit came before the commit, and whether an earlier commit had it already.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from posixpath import basename
from typing import TYPE_CHECKING

from pointgit.git.blame import FileRevision
from pointgit.model.links.actions import (
    MAX_TEXT,
    TELLING,
    Action,
    endings,
    ends_with,
    fingerprint,
    fingerprints,
)
from pointgit.model.links.matching import Match, Versions, Work, line_writers, match_edits, may_match
from pointgit.model.links.rewrites import is_revert
from pointgit.model.links.shell import ANY_FILE

if TYPE_CHECKING:
    from pointgit.operations.query.tracer import Tracer

CLOCK_ERROR = 30
"""With two clocks, an edit may seem this many seconds later than the commit that it went into."""
# A small edit is not believed once this many commits have gone by without it.
_MAX_WAIT = 300
# An edit of a file with another name has to be large and nearly whole, or else whole.
_RENAMED_SHARE, _RENAMED_WEIGHT = 0.75, 10


class EditSearch:
    """Search one `FileRevision`, whose commit is None for a change in the worktree."""

    def __init__(self, tracer: Tracer, revision: FileRevision) -> None:
        self._tracer, self._index, self._files, self._graph = tracer, tracer.index, tracer.files, tracer.graph
        self._revision, self._commit = revision, revision.new.commit
        self._parents = self._files.parents(self._commit)
        self._paths = list(dict.fromkeys(os.fsdecode(each.path) for each in (revision.new, *revision.old)))
        self._old = b"\n".join(old.content for old in revision.old)
        self._favour = partial(tracer.favour, self._commit)
        self._file_meant = cache(self._find_file)
        self._committed = self._authored = float("inf")
        if self._commit:
            # Git's dates are whole seconds, so these are the ends of those seconds.
            self._committed = self._graph.header(self._commit).time + 1
            self._authored = min(tracer.record(self._commit).author.time + 1, self._committed)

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
        file, matches = self._matches
        if not file:
            return {}
        wanted, found = {at for at, _ in self._revision.lines}, line_writers(file, matches)
        # A line that the change only indented, wrapped or moved is still the work of whoever wrote it.
        carried = {
            at
            for at in wanted - found.keys()
            if len(file.lines[at]) >= TELLING and (at not in file.changed or file.lines[at] in file.lost_text)
        }
        if carried:
            lines = enumerate(self._revision.new.content.split(b"\n"))
            file, matches = self._match(b"\n".join(line for at, line in lines if at not in carried))
            found = (line_writers(file, matches) if file else {}) | found
        return {at: match for at, match in found.items() if at in wanted}

    @cached_property
    def _matches(self) -> tuple[Versions | None, list[Match]]:
        """Return the file's versions, or None if no edit can match them, and the edits that do."""
        file, matches = self._match(self._old)
        return file, [match for match in matches if file and not self._is_repeat(match, file)]

    def _match(self, old: bytes) -> tuple[Versions | None, list[Match]]:
        """Match the edits of this file, then give what is left to those of a file that was renamed since."""
        new, index = self._revision.new.content, self._index
        if index.first_edit_time() is None or max(len(old), len(new)) > MAX_TEXT or b"\0" in new[:8000]:
            return None, []
        named = [edit for name in {ANY_FILE, *map(basename, self._paths)} for edit in self._earlier(name)]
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
        """Tell whether the file that an edit names became this one. If both exist, this is only a copy."""
        text = match.edit.new_text
        if len(text) >= _RENAMED_WEIGHT and file.gains(text) and not self._file_meant(match.edit.path):
            return True
        return match.is_strong and match.share >= _RENAMED_SHARE and not self._holds(self._commit, match)

    def _works(self, edits: Iterable[Action], paths: Sequence[str]) -> list[Work]:
        """Sort a file's edits by Session, each with what that Session did to undo them."""
        sessions: dict[str, list[Action]] = defaultdict(list)
        for edit in edits:
            if edit.kind not in ("delete", "discard"):
                sessions[edit.place.session].append(edit)
        works = []
        for session, own in sessions.items():
            names = {*paths, *(edit.path for edit in own)}
            undoings = [
                undoing
                for undoing in self._index.undoings(session)
                if undoing.place.time < self._committed and any(_covers(undoing.path, p) for p in names)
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
            if edit.kind == "delete" and (self._is_this_file(edit.path) or path.startswith(f"{edit.path}/"))
        ]
        edit = max(calls, key=lambda edit: edit.place, default=None)
        if not edit or self._read(self._commit, path) is not None:
            return []
        since = list(self._versions_since(edit))
        removed = {fingerprint(path), *_lines(self._old[:MAX_TEXT])}
        return [] if None in since or len(since) > _MAX_WAIT else [Match(edit, {}, removed, 1, True)]

    def _earlier(self, name: str) -> list[Action]:
        """Return the edits of files with this name that came before the commit."""
        edits, second = self._index.edits_named(name), self._committed - 1
        return [edit for edit in edits if edit.place.time < second or self._is_shown_earlier(edit)]

    def _is_shown_earlier(self, edit: Action) -> bool:
        """Tell whether an edit came before the commit, judging by HEAD at its save and not by the clock."""
        if edit.precedes == self._commit or edit.place.time >= self._committed + CLOCK_ERROR:
            return edit.precedes == self._commit
        git = self._tracer.load(edit.place.point).manifest["git"]
        head = git.get("head")
        if edit.place.time >= self._committed:
            return head in self._parents
        # In the same second, it came later if the commit was there by the save and changes were left over.
        if not isinstance(head, str) or not self._tracer.is_ancestor(str(self._commit), head):
            return True
        return (head == self._commit and not git.get("dirty")) or self._favour(edit.place) > 0

    def _is_repeat(self, match: Match, file: Versions) -> bool:
        """Tell whether an earlier commit already had an edit's text, so that this commit only repeats it."""
        reverts = self._commit and is_revert(self._tracer.record(self._commit).message)
        if match.is_strong and match.edit.kind != "script" and not reverts:
            return False
        before, after = match.edit.old_text, match.edit.new_text
        anchors = [line for line in match.lines.values() if line in file.anchors]
        for waited, content in enumerate(self._versions_since(match.edit)):
            text = _text(content)
            if anchors:
                had_it = all(line in text for line in anchors)
            elif match.edit.kind == "write" and not match.lines:
                had_it = text == after
            else:
                had_it = after in text and (after not in before if match.lines else before not in text)
            # A pattern cannot have meant a file that was not there yet.
            if (ANY_FILE in match.edit.path if content is None else had_it) or waited == _MAX_WAIT:
                return True
        return False

    def _versions_since(self, edit: Action) -> Iterator[bytes | None]:
        """Yield the file as each first parent has it that is newer than an edit.

        A script, a write or a pattern does not show what was there before, so for those the version that the
        edit met comes too, last.
        """
        parents, is_loose = self._parents, edit.kind in ("script", "write") or ANY_FILE in edit.path
        for _ in range(_MAX_WAIT + 1):
            if not parents:
                return
            header = self._graph.header(parents[0])
            if header.time > edit.place.time or is_loose:
                yield self._read(parents[0], self._paths[-1])
            parents = header.parents if header.time > edit.place.time else []

    def _holds(self, commit: str | None, match: Match) -> bool:
        """Tell whether a commit has most of a match's lines in the file that its edit names."""
        meant = self._file_meant(match.edit.path)
        text = _text(self._read(commit, meant) if meant else None)
        return 2 * sum(line in text for line in match.lines.values()) > len(match.lines)

    def _is_this_file(self, named: str) -> bool:
        """Tell whether a path in a call means this file. A relative one may start in any directory."""
        if ANY_FILE in named:
            return any(_fits(named, path) for path in self._paths)
        meant = self._file_meant(named)
        return meant in self._paths if meant else any(ends_with(path, named) for path in self._paths)

    def _find_file(self, named: str) -> str | None:
        """Find the file that a path from any machine means: the longest ending of it that the commit has."""
        commits = self._commit, *self._parents
        for path in endings(named):
            if path in self._paths or any(self._has(commit, path) for commit in commits):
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
    """Return the fingerprint of a whole file."""
    return "".join(_lines((content or b"")[:MAX_TEXT]))


def _covers(named: str, path: str) -> bool:
    """Tell whether a path in a command is this file, or a directory above it."""
    return named == "." or ends_with(path, named) or path.startswith(f"{named}/")


def _fits(pattern: str, path: str) -> bool:
    """Tell whether a shell's pattern, which may start in any directory, takes in this file."""
    parts = pattern.rpartition("**/")[2].split("/")[::-1]
    return parts[0] == ANY_FILE or all(map(fnmatchcase, path.split("/")[::-1], parts))


def _doubtful_paths(named: set[str], paths: Sequence[str]) -> list[str]:
    """Pick out the paths that start deeper than others: /top/build/conf.py beside /top/conf.py."""
    tops = {each: each.removesuffix(path) for each in named for path in paths if each.endswith(f"/{path}")}

    def is_deeper(top: str) -> bool:
        is_rooted = top.startswith(("/", "../", "~")) or top[1:3] == ":/"
        return not is_rooted or any(top != other and top.startswith(other) for other in tops.values())

    return sorted(each for each, top in tops.items() if is_deeper(top))
