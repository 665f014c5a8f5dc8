"""Staging files as `git commit -a` and `git add` do. Blobs are written; the index changes in memory only."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from pointgit.git import programs
from pointgit.git.objects.parsing import DIRECTORY, EXECUTABLE, FILE, GITLINK, SYMLINK, canonical_mode
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.checkout import Checkout, stat_bytes
from pointgit.git.worktree.index import (
    ASSUME_UNCHANGED,
    INTENT_TO_ADD,
    NO_STAT,
    SKIP_WORKTREE,
    STAGE,
    Entry,
    Index,
    prefixes,
)
from pointgit.git.worktree.writing import updated
from pointgit.model.errors import PointError

_Changes = dict[bytes, Entry | None]


def stage_all(git: GitRepository, top: Path, index: Index) -> Index:
    checkout = Checkout(git, top, index)
    changed = {entry.path for entry, _ in checkout.suspects(checkout.index.entries)}
    return _applied(
        checkout, {path: _restaged(checkout, path) for path in changed if checkout.is_wanted(path)}
    )


def stage_paths(
    git: GitRepository, top: Path, index: Index, paths: Sequence[str | os.PathLike[str]], base: str | None
) -> tuple[Index, Index]:
    """The index with the paths staged, and one that differs from the commit `base` in those paths alone."""
    checkout = Checkout(git, top, index)
    named = {_from_top(git, top, os.fspath(path)): os.fspath(path) for path in paths}
    whole = _applied(checkout, _added(checkout, named))
    committed = Index([], {}, index.version)
    if base:
        committed.entries.extend(_committed(checkout, git.objects.commit(base).tree, b"", committed.trees))
    for path, given in named.items():
        if not any(any(_within(known, [path])) for known in (whole, checkout.index, committed)):
            raise _unmatched(checkout, path, given)
    return whole, updated(committed, _chosen(checkout, named, whole, committed))


def _restaged(checkout: Checkout, path: bytes) -> Entry | None:
    # In a conflict, our side decides the mode and the line ends.
    return _entry(checkout, path, checkout.index.find(path, stage=2) or checkout.index.find(path))


def _added(checkout: Checkout, paths: Collection[bytes]) -> _Changes:
    """What `git add` changes. As for `git commit`, naming a file overrides assume-unchanged."""
    tracked = (e._replace(flags=e.flags & ~ASSUME_UNCHANGED) for e in _within(checkout.index, paths))
    changes = {entry.path: _restaged(checkout, entry.path) for entry, _ in checkout.suspects(tracked)}
    for path in checkout.untracked(paths):
        spelled = checkout.spelled_as_tracked(path)
        if not (entry := _entry(checkout, path, None)):
            raise _refusal(path, "is a repository with no commit", "commit in it, or ignore it")
        changes[spelled] = entry._replace(path=spelled)
    for path in changes:
        if not checkout.is_wanted(path):
            raise _refusal(path, "lies outside the sparse checkout", "git sparse-checkout add DIRECTORY")
    return changes


def _chosen(checkout: Checkout, paths: Collection[bytes], whole: Index, committed: Index) -> _Changes:
    """How the commit differs from its parent."""
    changes: _Changes = {}
    for path in {entry.path for index in (committed, whole) for entry in _within(index, paths)}:
        old, staged, new = committed.find(path), checkout.index.find(path), whole.find(path)
        if new is None and (stat := checkout.stat(path)) and checkout.mode(stat, None) != DIRECTORY:
            # Git would put the file back, with whatever it holds now.
            raise _refusal(path, "is staged for removal, but still exists", "commit without naming paths")
        if new and new.flags & SKIP_WORKTREE:
            continue
        if new and staged != old:  # what is staged has no say in the mode and the line ends
            new = _entry(checkout, path, old) or new
        if new != old:
            changes[path] = new
    return changes


def _from_top(git: GitRepository, top: Path, given: str) -> bytes:
    path = Path(os.path.normpath(git.start / given))
    for candidate in (path, path.parent.resolve() / path.name, path.resolve()):
        if given and candidate.is_relative_to(top):
            return os.fsencode("/".join(candidate.relative_to(top).parts))
    raise PointError("commit", f"{given!r} is not in the worktree", f"name a path in {top}")


def _within(index: Index, paths: Iterable[bytes]) -> Iterator[Entry]:
    for path in paths:
        if entry := index.find(path):
            yield entry
        yield from (index.entries[at] for at in index.span(path and path + b"/"))


def _committed(checkout: Checkout, tree: str, prefix: bytes, trees: dict[bytes, str]) -> Iterator[Entry]:
    """A tree's entries. Where the index agrees they are its own, so that hooks see no false changes."""
    index = checkout.index
    span = index.span(prefix)
    if index.trees.get(prefix) == tree or ((whole := index.find(prefix)) and whole.id == tree):
        trees[prefix] = tree
        yield from index.entries[span.start : span.stop]
        return
    for name, mode, id in checkout.git.objects.tree(tree):
        path, mode = prefix + name, canonical_mode(mode)
        if mode == DIRECTORY:
            yield from _committed(checkout, id, path + b"/", trees)
        elif (own := index.find(path)) and (own.mode, own.id) == (mode, id):
            yield own._replace(flags=own.flags & ~(STAGE | INTENT_TO_ADD))
        else:
            yield Entry(path, 0 if checkout.is_wanted(path) else SKIP_WORKTREE, mode, id, NO_STAT)


def _applied(checkout: Checkout, changes: _Changes) -> Index:
    """The new index has a later time, so it would vouch for files that the old one was too young to judge."""
    index = checkout.index
    doubtful = {entry.path for entry, _ in checkout.suspects(checkout.racy_entries())}
    entries = [e._replace(stat=NO_STAT) if e.path in doubtful else e for e in index.entries]
    return updated(index._replace(entries=entries), changes)


def _entry(checkout: Checkout, path: bytes, old: Entry | None) -> Entry | None:
    """The entry for what is at a path, or None if that is nothing Git can store."""
    stat = checkout.stat(path)
    if stat is None:
        return None
    mode = checkout.mode(stat, old)
    if mode == DIRECTORY:
        id = _checked_out_commit(checkout, path) or (old.id if old and old.mode == GITLINK else None)
        return Entry(path, 0, GITLINK, id, stat_bytes(stat)) if id else None
    if mode not in (FILE, EXECUTABLE, SYMLINK):
        raise _refusal(path, "is neither a file nor a symbolic link", "remove it")
    if _is_reserved(path, mode):
        raise _refusal(path, "has a name that Git does not allow", "rename it")
    id = _write_blob(checkout, path, stat, old)
    kept = old.flags & ASSUME_UNCHANGED if old and old.id == id else 0
    return Entry(path, kept, mode, id, stat_bytes(stat))


def _checked_out_commit(checkout: Checkout, path: bytes) -> str | None:
    nested = checkout.nested(path)
    if nested is None:
        return None
    with nested:
        if nested.objects.format is not checkout.git.objects.format:
            raise _refusal(path, "is a repository with another object format", "ignore it")
        return nested.refs.head().commit


def _write_blob(checkout: Checkout, path: bytes, stat: os.stat_result, old: Entry | None) -> str:
    try:
        content = checkout.read(path, stat)
    except OSError as error:
        raise _refusal(path, f"cannot be read: {error.strerror}", "mend that, and commit again") from None
    if canonical_mode(stat.st_mode) != SYMLINK:
        conversion = checkout.conversion(path)
        if conversion.filter:
            content = _cleaned(checkout.git, conversion.filter, path, content)
        content = conversion.apply(content, lambda: checkout.staged(old), storing=os.fsdecode(path))
    objects = checkout.git.objects
    id = objects.hash("blob", content)
    return id if objects.is_packed(id) else objects.write_blob(content)


def _cleaned(git: GitRepository, driver: str, path: bytes, content: bytes) -> bytes:
    """Where an optional filter fails Git stores the file as it is, which for git-crypt is a leak."""
    from shlex import quote

    command = git.config.get(f"filter.{driver}.clean")
    # Git prefers the long-running form. For LFS both are known to give the same pointer.
    if not command or (git.config.get(f"filter.{driver}.process") and driver != "lfs"):
        raise _refusal(path, f"needs the filter {driver!r}, which only git can run", "stage it with git add")
    command = "%".join(part.replace("%f", quote(os.fsdecode(path))) for part in command.split("%%"))
    done = programs.run(git, programs.through_shell(command), content)
    if done.status:
        raise _refusal(
            path, f"was refused by the filter {driver!r}\n{done.stderr}".rstrip(), "mend the filter"
        )
    return done.stdout


def _is_reserved(path: bytes, mode: int) -> bool:
    """Names that some file system takes for `.git`, and that `git fsck` therefore rejects."""
    names = [name.partition(b":")[0].rstrip(b". ") for name in path.lower().replace(b"\\", b"/").split(b"/")]
    return b".git" in names or b"git~1" in names or (mode == SYMLINK and names[-1] == b".gitmodules")


def _unmatched(checkout: Checkout, path: bytes, given: str) -> PointError:
    stat = checkout.stat(path)
    is_directory = bool(stat and canonical_mode(stat.st_mode) == DIRECTORY)
    above = (prefix[:-1] for prefix in prefixes(path) if prefix)
    if stat and (
        checkout.rules.ignores(path, is_directory) or any(checkout.rules.ignores(d, True) for d in above)
    ):
        return PointError("commit", f"{given!r} is ignored", "to commit it anyway, stage it with git add -f")
    return PointError(
        "commit", f"{given!r} matches no file of this repository", "name files or directories, not patterns"
    )


def _refusal(path: bytes, problem: str, hint: str) -> PointError:
    return PointError("commit", f"{os.fsdecode(path)!r} {problem}", hint)
