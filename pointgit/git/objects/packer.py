"""Pack the loose objects below some refs, for a repository in which `git gc` never runs.

dulwich's `pack_loose_objects` and `repack` take every object of the user's, hold them all in memory, and
delete before their pack is synced. Here an object's file goes only once a durable pack holds the object, and
a pack only once another holds all of it. So a kill, a reader or a `git gc` can come at any step.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from pointgit.git.files import remove_temporary_files
from pointgit.git.objects.disk import MERGEABLE
from pointgit.git.objects.reading import DIRECTORY, GITLINK
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

# Ids spread evenly, so these 4 directories of 256 gain 8 files for about 500 objects.
_SAMPLED, _DUE_FILES = ("17", "5a", "9c", "e3"), 8
_DUE_PACKS = 16
# A larger file wastes little of its disk blocks, and would only be slow to compress again.
_LARGEST_FILE = 2**16
# These bound the memory, and what a kill undoes.
_BATCH_OBJECTS, _BATCH_BYTES, _MERGED_BYTES = 8000, 2**24, 2**26
# There are no deltas: Points have little in common, so Git's own packs of them are no smaller.
_COMPRESSION = 6


class _State(NamedTuple):
    files: int = 0
    """In the sampled directories after the last run. They are mostly the user's, and stay."""
    packs: list[str] = []  # noqa: RUF012 (never changed)
    """Those that were there by then, below whose commits nothing is left to pack."""
    error: str | None = None


class _Loose(NamedTuple):
    id: str
    kind: str
    content: bytes


def pack_if_due(git: GitRepository, prefix: str) -> None:
    """Pack if enough has been written, which takes under a millisecond to find out.

    A failure must not stop the caller's own work, so it is not raised but kept for `last_failure`.
    """
    state = _read_state(git)
    try:
        git.objects.sweep()
        files = _sampled_files(git)
        if files >= state.files + _DUE_FILES:
            pack_loose(git, prefix)
        elif files < state.files:  # `git gc` has been here
            _write_state(git, state._replace(files=files))
        elif len(_mergeable(git, more_than=_DUE_PACKS)) > _DUE_PACKS and _may_pack(git):
            with git.files.lock(git.state_dir / "pack.guard", patience=0):
                _merge_packs(git)
    except (PointError, OSError, MemoryError) as error:
        if not (isinstance(error, PointError) and error.kind == "busy"):  # or another command is at it
            with suppress(OSError):  # with no room for this either, the next save tries again
                _write_state(git, _State(_sampled_files(git), state.packs, str(error) or "out of memory"))


def pack_loose(git: GitRepository, prefix: str) -> None:
    """Pack the small loose objects that the refs below `prefix` reach, unless Git is packing."""
    if not _may_pack(git):
        return
    with git.files.lock(git.state_dir / "pack.guard", patience=0):
        remove_temporary_files(git.state_dir, "packing.json")
        earlier = _pack_names(git)
        found = _loose_objects(git, git.refs.under(prefix).values(), set(_read_state(git).packs))
        for batch in _batches(found):
            _pack_batch(git, batch)
        _merge_packs(git)
        known = [name for name in _pack_names(git) if name in earlier or name.startswith(MERGEABLE)]
        _write_state(git, _State(_sampled_files(git), known))


def last_failure(git: GitRepository) -> str | None:
    return _read_state(git).error


def _may_pack(git: GitRepository) -> bool:
    objects = git.objects
    is_busy = objects.gc_is_running() or objects.maintenance_is_running()
    return not (is_busy or git.config.boolean("extensions.preciousObjects"))


def _loose_objects(git: GitRepository, tips: Iterable[str], known: set[str]) -> Iterator[list[_Loose]]:
    """Yield each loose commit, newest first, with the loose objects of its tree before it."""
    objects, waiting = git.objects, list(dict.fromkeys(tips))
    seen = set(waiting)

    def below(id: str, is_tree: bool) -> Iterator[_Loose]:
        if id not in seen:
            seen.add(id)
            for entry in objects.tree(id) if is_tree else ():
                if entry.mode != GITLINK:
                    yield from below(entry.id, entry.mode == DIRECTORY)
            yield from loose(id)

    def loose(id: str) -> Iterator[_Loose]:
        if 0 < objects.loose_size(id) <= _LARGEST_FILE and objects.hash(*(found := objects.read(id))) == id:
            yield _Loose(id, *found)

    while waiting:
        id = waiting.pop()
        is_loose = objects.is_loose(id)
        holders = set() if is_loose else {Path(path).stem for path in objects.packs_holding(id)}
        if not is_loose and (holders & known or not holders):  # done before, or borrowed from an alternate
            continue
        with suppress(PointError):  # damage stays as it is, for `point doctor` to name
            commit = objects.commit(id)
            waiting += [parent for parent in commit.parents if parent not in seen]
            seen.update(commit.parents)
            if is_loose:
                yield [*below(commit.tree, is_tree=True), *loose(id)]


def _batches(commits: Iterable[list[_Loose]]) -> Iterator[list[_Loose]]:
    batch: list[_Loose] = []
    size = 0
    for objects in commits:
        batch += objects
        size += sum(len(each.content) for each in objects)
        if len(batch) >= _BATCH_OBJECTS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _pack_batch(git: GitRepository, batch: list[_Loose]) -> None:
    """Pack some objects and delete their files. A commit goes last, so a repeat finds the rest."""
    objects = git.objects
    with objects.store.kept_pack(mergeable=True) as kept:
        kept.fill(objects.format, len(batch), batch, _COMPRESSION)
        for each in batch:
            objects.delete_loose(each.id)
    for start in {each.id[:2] for each in batch}:
        with suppress(OSError):  # it still holds something
            (objects.path / start).rmdir()


def _merge_packs(git: GitRepository) -> None:
    """Merge the smallest packs until each is twice all those below it, so no object is copied often."""
    objects, sizes = git.objects, _mergeable(git)
    paths = sorted(sizes, key=sizes.__getitem__)
    totals = [total for total in accumulate(map(sizes.__getitem__, paths)) if total <= _MERGED_BYTES]
    count = max((at + 1 for at in range(1, len(totals)) if sizes[paths[at]] < 2 * totals[at - 1]), default=0)
    if count:
        with objects.store.kept_pack(mergeable=True) as kept:
            kept.fill_from_packs(objects.format, paths[:count])
        objects.close_packs()
    for path in paths[:count]:
        with suppress(PermissionError):  # on Windows a reader has it open, so a later merge takes it again
            path.with_suffix(".idx").unlink(missing_ok=True)
    for path in objects.path.glob(f"pack/{MERGEABLE}*"):  # also what a kill left of an earlier merge
        stem = path.name.partition(".")[0]
        if not any(path.with_name(stem + suffix).exists() for suffix in (".keep", ".idx")):
            with suppress(PermissionError):
                path.unlink(missing_ok=True)


def _mergeable(git: GitRepository, more_than: int = 0) -> dict[Path, int]:
    """Return the sizes of our small packs that nothing else refers to, if there may be enough of them."""
    directory, names = git.objects.path / "pack", [n for n in _pack_names(git) if n.startswith(MERGEABLE)]
    if len(names) <= more_than:
        return {}
    # `git fsck` fails if a pack is gone that a multi-pack-index lists.
    listed_until = max((path.stat().st_mtime for path in directory.glob("multi-pack-index*")), default=0)
    sizes = {}
    for path in (directory / f"{name}.pack" for name in names):
        with suppress(FileNotFoundError):  # `git gc` has taken it over
            is_free = not any(path.with_suffix(suffix).exists() for suffix in (".keep", ".promisor"))
            if is_free and path.with_suffix(".idx").stat().st_mtime > listed_until:
                sizes[path] = path.stat().st_size
    return {path: size for path, size in sizes.items() if size < _MERGED_BYTES // 2}


def _pack_names(git: GitRepository) -> list[str]:
    return [name.removesuffix(".idx") for name in _listed(git.objects.path / "pack") if name.endswith(".idx")]


def _sampled_files(git: GitRepository) -> int:
    return sum(len(_listed(git.objects.path / start)) for start in _SAMPLED)


def _listed(directory: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(directory)
    return []


def _read_state(git: GitRepository) -> _State:
    """Read what the last run noted. Without that, the next one only looks further."""
    with suppress(OSError, ValueError, TypeError):
        files, packs, error = json.loads((git.state_dir / "packing.json").read_bytes())
        return _State(int(files), list(map(str, packs)), error and str(error))
    return _State()


def _write_state(git: GitRepository, state: _State) -> None:
    git.files.replace(git.state_dir / "packing.json", json.dumps(state).encode())
