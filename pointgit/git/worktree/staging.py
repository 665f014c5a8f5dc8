"""Stage files as `git commit -a` and `git add` do. Blobs are written; the index changes in memory only."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from shlex import quote
from typing import BinaryIO

from pointgit import system
from pointgit.git import hooks
from pointgit.git.objects.reading import DIRECTORY, EXECUTABLE, FILE, GITLINK, SYMLINK, canonical_mode
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import (
    ASSUME_UNCHANGED,
    INTENT_TO_ADD,
    NO_STAT,
    SKIP_WORKTREE,
    STAGE,
    Entry,
    Index,
    updated,
)
from pointgit.git.worktree.status import Checkout, stat_bytes
from pointgit.model.errors import PointError

_Changes = dict[bytes, Entry | None]


def stage_all(git: GitRepository, top: Path, index: Index) -> Index:
    checkout = Checkout(git, top, index)
    changed = {entry.path for entry, _ in checkout.suspects(_unignored(checkout, checkout.index.entries))}
    return _applied(
        checkout, {path: _restaged(checkout, path) for path in changed if checkout.is_wanted(path)}
    )


def stage_paths(
    git: GitRepository, top: Path, index: Index, paths: Sequence[str | os.PathLike[str]], base: str | None
) -> tuple[Index, Index]:
    """Return the index with the paths staged, and one that differs from commit `base` in those alone."""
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


def _unignored(
    checkout: Checkout, entries: Iterable[Entry], named: Collection[bytes] = ()
) -> Iterator[Entry]:
    """Leave out the submodules with `ignore = all`, unless one is named itself or is in conflict."""
    for entry in entries:
        can_hide = entry.mode == GITLINK and not entry.flags & STAGE and entry.path not in named
        if not (can_hide and checkout.submodule_ignores(entry.path) == "all"):
            yield entry


def _restaged(checkout: Checkout, path: bytes) -> Entry | None:
    # In a conflict, our side decides the mode and the line ends.
    return _entry(checkout, path, checkout.index.find(path, stage=2) or checkout.index.find(path))


def _added(checkout: Checkout, paths: Collection[bytes]) -> _Changes:
    """Return what `git add` changes. As for `git commit`, naming a file overrides assume-unchanged."""
    tracked: Iterator[Entry] = (
        e._replace(flags=e.flags & ~ASSUME_UNCHANGED) for e in _within(checkout.index, paths)
    )
    tracked = _unignored(checkout, tracked, named=paths)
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
    """Return how the commit differs from its parent."""
    changes: _Changes = {}
    for path in {entry.path for index in (committed, whole) for entry in _within(index, paths)}:
        old, staged, new = committed.find(path), checkout.index.find(path), whole.find(path)
        if new is None and (stat := checkout.stat(path)) and checkout.mode(stat, None) != DIRECTORY:
            # Git would put the file back, with whatever it holds now.
            raise _refusal(path, "is staged for removal, but still exists", "commit without naming paths")
        if new and new.flags & SKIP_WORKTREE:
            continue
        if (
            new and staged != old and new.mode != GITLINK
        ):  # what is staged has no say in the mode and the line ends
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
    """Yield a tree's entries, the index's own where it agrees, so that hooks see no false changes."""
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
    """Apply changes, and mark the files that the old index was too young to vouch for."""
    index = checkout.index
    doubtful = {entry.path for entry, _ in checkout.suspects(checkout.racy_entries())}
    entries = [e._replace(stat=NO_STAT) if e.path in doubtful else e for e in index.entries]
    return updated(index._replace(entries=entries), changes)


def _entry(checkout: Checkout, path: bytes, old: Entry | None) -> Entry | None:
    """Make the entry for what is at a path, or None if that is nothing Git can store."""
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
    """Store a file. Only the blob that is staged already is safe from `git gc` without being written."""
    objects, is_link = checkout.git.objects, canonical_mode(stat.st_mode) == SYMLINK
    if not is_link and not os.access(checkout.top / os.fsdecode(path), os.R_OK):
        raise _refusal(path, "cannot be read", "mend that, and commit again")
    staged = checkout.index.find(path)
    if checkout.is_large_and_plain(path, stat):
        if staged and not staged.flags and checkout.holds(staged, stat):
            return staged.id
        try:
            return objects.write_large_blob(stat.st_size, checkout.blocks(path))
        except ValueError:
            raise _refusal(path, "changed while it was read", "commit again") from None
    content = checkout.read(path, stat) if is_link else _converted(checkout, path, old)
    if staged and not staged.flags and objects.hash("blob", content) == staged.id and staged.id in objects:
        return staged.id
    return objects.write("blob", content, reuse_packed=True)


def _converted(checkout: Checkout, path: bytes, old: Entry | None) -> bytes:
    conversion = checkout.conversion(path)
    with checkout.open(path) as file:
        content = _cleaned(checkout.git, conversion.filter, path, file) if conversion.filter else file.read()
    return conversion.apply(content, lambda: checkout.staged(old), storing=os.fsdecode(path))


def _cleaned(git: GitRepository, driver: str, path: bytes, file: BinaryIO) -> bytes:
    """Run a clean filter, which must succeed. Git may store the file as it is, which for git-crypt leaks."""
    command = git.config.get(f"filter.{driver}.clean")
    # Git prefers the long-running form. For LFS both are known to give the same pointer.
    if not command or (git.config.get(f"filter.{driver}.process") and driver != "lfs"):
        raise _refusal(path, f"needs the filter {driver!r}, which only git can run", "stage it with git add")
    command = "%".join(part.replace("%f", quote(os.fsdecode(path))) for part in command.split("%%"))
    done = hooks.run_program(git, system.through_shell(command, (), git.env), file)
    if done.status:
        raise _refusal(
            path, f"was refused by the filter {driver!r}\n{done.stderr}".rstrip(), "mend the filter"
        )
    return done.stdout


def _is_reserved(path: bytes, mode: int) -> bool:
    """Tell whether some file system takes a name for `.git`, so that `git fsck` rejects it."""
    names = [name.partition(b":")[0].rstrip(b". ") for name in path.lower().replace(b"\\", b"/").split(b"/")]
    return b".git" in names or b"git~1" in names or (mode == SYMLINK and names[-1] == b".gitmodules")


def _unmatched(checkout: Checkout, path: bytes, given: str) -> PointError:
    stat = checkout.stat(path)
    if stat and checkout.rules.ignores(path, canonical_mode(stat.st_mode) == DIRECTORY):
        return PointError("commit", f"{given!r} is ignored", "to commit it anyway, stage it with git add -f")
    return PointError(
        "commit", f"{given!r} matches no file of this repository", "name files or directories, not patterns"
    )


def _refusal(path: bytes, problem: str, hint: str) -> PointError:
    return PointError("commit", f"{os.fsdecode(path)!r} {problem}", hint)
