"""Describe what a code commit changed, in the form by which it is recognised after a rebase or a squash."""

from typing import NamedTuple

from pointgit.git.history import Difference, differences
from pointgit.git.objects.reading import GITLINK, CommitRecord
from pointgit.git.objects.store import MissingObject, Objects
from pointgit.git.repository import GitRepository
from pointgit.model.links.change import Change, CodeCommit, Digests, FileChange, digest_file, hash_title


class _Limits(NamedTuple):
    files: int
    content: int
    """Once this many bytes are read, the remaining files get no patch."""


MAX_FILES = 200
MAX_FILE_BYTES = 2**20
_STORED = _Limits(MAX_FILES, 4 * 2**20)
# A squash holds many commits, and no hook is waiting.
_EXAMINED = _Limits(25 * MAX_FILES, 64 * 2**20)
_UNMEASURED = Digests(None, frozenset())


def describe(git: GitRepository, commit: CommitRecord) -> Change:
    """Return the `change` of a Commit Point's manifest."""
    return _survey(git.objects, commit, _STORED).change


def examine(git: GitRepository, commit: CommitRecord) -> CodeCommit:
    """Return what `model.links` needs to know of the commit whose Points are wanted."""
    return _survey(git.objects, commit, _EXAMINED)


def _survey(objects: Objects, commit: CommitRecord, limits: _Limits) -> CodeCommit:
    found, truncated = _changed_files(objects, commit, limits.files)
    files, marks, spent = [], {}, 0
    for difference in found:
        edit = _UNMEASURED
        if spent < limits.content and (contents := _contents(objects, difference)):
            spent += sum(map(len, contents))
            edit = digest_file(*contents)
        path = difference.path.decode("utf-8", "backslashreplace")
        old, new = (entry.id if entry else None for entry in (difference.old, difference.new))
        files.append(FileChange(path=path, old=old, new=new, patch=edit.patch, sample=edit.sample))
        marks[path] = edit.marks
    change = Change(
        author=commit.author.line.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace"),
        title=hash_title(commit.message),
        parents=list(commit.parents),
        truncated=truncated,
        files=files,
    )
    return CodeCommit(commit.id, commit.message, change, marks)


def _changed_files(objects: Objects, commit: CommitRecord, limit: int) -> tuple[list[Difference], bool]:
    """Return the first `limit` changed files, and whether any may be left out."""
    found: list[Difference] = []
    try:
        base = objects.commit(commit.parents[0]).tree if commit.parents else None
        for difference in differences(objects, base, commit.tree):
            if len(found) == limit:
                return found, True
            found.append(difference)
    except MissingObject:  # a shallow or partial clone
        return found, True
    return found, False


def _contents(objects: Objects, difference: Difference) -> list[bytes] | None:
    entries = (difference.old, difference.new)
    if any(entry and entry.mode == GITLINK for entry in entries):
        return None
    try:
        if any(entry and objects.size(entry.id) > MAX_FILE_BYTES for entry in entries):
            return None
        return [objects.blob(entry.id) if entry else b"" for entry in entries]
    except MissingObject:  # a partial clone
        return None
