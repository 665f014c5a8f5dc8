"""Read, change and serialize the index, and build the tree that it stands for.

dulwich misreads long paths in version 4, rejects split and sparse indexes, ignores the cache-tree
and commits an intent-to-add entry as an empty file.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dulwich.object_format import ObjectFormat

from pointgit.git.objects.reading import DIRECTORY, canonical_mode, pack_varint, read_varint
from pointgit.git.objects.store import Objects
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

# An entry's flags, with its extended flags in the upper half.
NAME_LENGTH, STAGE, EXTENDED, ASSUME_UNCHANGED = 0x0FFF, 0x3000, 0x4000, 0x8000
INTENT_TO_ADD, SKIP_WORKTREE = 0x2000 << 16, 0x4000 << 16
_KEPT_FLAGS = ~(NAME_LENGTH | EXTENDED)

NO_STAT = bytes(40)


class Entry(NamedTuple):
    path: bytes
    """Ends in a slash where a sparse index holds a whole directory."""
    flags: int
    mode: int
    id: str
    stat: bytes
    """As stored. Most entries are never compared with a file, so it is decoded on demand."""


class Index(NamedTuple):
    entries: list[Entry]
    """Sorted by path, then stage."""
    trees: dict[bytes, str]
    """The cache-tree: the ids of unchanged directories, by prefix (`a/b/`, and empty for the top)."""
    version: int = 2
    written: int = 0
    """The file's modification time, in nanoseconds."""

    def span(self, prefix: bytes) -> range:
        """Return the positions of the entries in a directory."""
        end = bisect_left(self.entries, (prefix[:-1] + b"0",)) if prefix else len(self.entries)
        return range(bisect_left(self.entries, (prefix,)), end)

    def find(self, path: bytes, stage: int = 0) -> Entry | None:
        """Return the path's first entry at this stage of a conflict or a later one."""
        at = bisect_left(self.entries, (path, stage << 12))
        return self.entries[at] if at < len(self.entries) and self.entries[at].path == path else None


def read_index(git: GitRepository, path: Path | None = None) -> Index:
    """Read the worktree's index, or the one at `path`. A missing file is an empty index."""
    path = path or git.index_file
    try:
        with path.open("rb") as file:
            written, data = os.fstat(file.fileno()).st_mtime_ns, file.read()
    except FileNotFoundError:
        return Index([], {})
    format = git.objects.format
    try:
        version, entries, extensions = _parse(data, format)
        if link := extensions.get(b"link"):
            entries = _join_split(entries, link, git)
        return Index(entries, _cache_tree(extensions.get(b"TREE", b""), format.oid_length), version, written)
    except (ValueError, IndexError, struct.error, FileNotFoundError) as error:
        raise PointError(
            "damaged",
            f"cannot read the index {path}: {error}",
            "delete it and run `git reset`, which keeps your files and unstages their changes",
        ) from None


def staged_tree(git: GitRepository) -> str:
    """Return the id that `git write-tree` would print. Nothing is written."""
    return build_trees(read_index(git), lambda content: git.objects.hash("tree", content))[b""]


def build_trees(index: Index, store: Callable[[bytes], str]) -> dict[bytes, str]:
    """Complete the cache-tree. Each changed directory's tree goes to `store`, which gives its id."""
    trees = dict(index.trees)

    def content(prefix: bytes) -> bytes:
        lines = []
        span = index.span(prefix)
        at = span.start
        while at < span.stop:
            path, flags, mode, id, _ = index.entries[at]
            name, slash, rest = path[len(prefix) :].partition(b"/")
            if rest:
                child = prefix + name + slash
                at = index.span(child).stop
                if child not in trees and (below := content(child)):
                    trees[child] = store(below)
                if child in trees:
                    lines.append(b"40000 %s\0%s" % (name, bytes.fromhex(trees[child])))
                continue
            at += 1
            if flags & STAGE:
                raise PointError(
                    "commit", f"{os.fsdecode(path)!r} has an unresolved conflict", "resolve it, and stage it"
                )
            if slash:
                trees[path] = id
            if not flags & INTENT_TO_ADD:
                lines.append(b"%o %s\0%s" % (mode, name, bytes.fromhex(id)))
        return b"".join(lines)

    if b"" not in trees:
        trees[b""] = store(content(b""))
    return trees


def parent(path: bytes) -> bytes:
    """Return the prefix of the directory that holds a file or a directory."""
    return path[: path.rfind(b"/", 0, -1) + 1]


def prefixes(path: bytes) -> Iterator[bytes]:
    """Yield the prefix of each directory on the way to a path, the top's first."""
    end = 0
    yield b""
    while end := path.find(b"/", end) + 1:
        yield path[:end]


def tree_entries(objects: Objects, tree: str, prefix: bytes, flags: int = 0) -> Iterator[Entry]:
    """Yield entries for all the files of a tree that lies at `prefix`."""
    for name, mode, id in objects.tree(tree):
        if mode == DIRECTORY:
            yield from tree_entries(objects, id, prefix + name + b"/", flags)
        else:
            yield Entry(prefix + name, flags, canonical_mode(mode), id, NO_STAT)


def updated(index: Index, changes: Mapping[bytes, Entry | None]) -> Index:
    """Apply changes. None removes a path, and an entry displaces any file above it and all below it."""
    added = [entry for entry in changes.values() if entry]
    gone = set(changes)
    for entry in added:
        gone.update(prefix[:-1] for prefix in prefixes(entry.path))
        gone.update(index.entries[at].path for at in index.span(entry.path + b"/"))
    touched = {prefix for path in gone for prefix in prefixes(path)}
    return index._replace(
        entries=sorted([entry for entry in index.entries if entry.path not in gone] + added),
        trees={prefix: id for prefix, id in index.trees.items() if prefix not in touched},
    )


def with_trees(git: GitRepository, index: Index) -> Index:
    """Write the trees of the changed directories, and note their ids."""
    return index._replace(trees=build_trees(index, partial(git.objects.write, "tree", reuse_packed=True)))


def serialized(git: GitRepository, index: Index) -> bytes:
    """Return the bytes of one whole index file. Git splits it and rebuilds its other caches if need be."""
    extended = any(entry.flags >> 16 for entry in index.entries)
    version = max(index.version, 3 if extended else 2)
    parts = [
        struct.pack(">4sII", b"DIRC", version, len(index.entries)),
        *_packed_entries(index.entries, version),
    ]
    cache_tree = b"".join(_packed_cache_tree(index))
    parts += [b"TREE", struct.pack(">I", len(cache_tree)), cache_tree]
    if any(entry.mode == DIRECTORY for entry in index.entries):
        parts.append(b"sdir\0\0\0\0")
    content = b"".join(parts)
    return content + git.objects.format.hash_object(content)


def _parse(data: bytes, format: ObjectFormat) -> tuple[int, list[Entry], dict[bytes, bytes]]:
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("it is no index of version 2, 3 or 4")
    end = len(data) - format.oid_length
    # With index.skipHash the checksum is all zeros.
    if any(data[end:]) and format.hash_object(data[:end]) != data[end:]:
        raise ValueError("its checksum is wrong")
    entries, at = _entries(data, version, count, format.oid_length)
    extensions = {}
    while at < end:
        name, size = struct.unpack_from(">4sI", data, at)
        if not name[:1].isupper() and name not in (b"link", b"sdir"):
            raise PointError("unsupported", f"the index needs the extension {name!r}", "upgrade Point")
        extensions[name] = data[at + 8 : at + 8 + size]
        at += 8 + size
    if at != end:
        raise ValueError("it is cut short")
    return version, entries, extensions


def _entries(data: bytes, version: int, count: int, id_size: int) -> tuple[list[Entry], int]:
    fixed = struct.Struct(f">24xI12x{id_size}sH")
    entries = []
    at, path = 12, b""
    for _ in range(count):
        start = at
        mode, id, flags = fixed.unpack_from(data, at)
        at += fixed.size
        if flags & EXTENDED:
            flags |= data[at] << 24 | data[at + 1] << 16
            at += 2
        if version == 4:
            dropped, at = read_varint(data, at)
            end = data.index(0, at)
            path, at = path[: len(path) - dropped] + data[at:end], end + 1
        else:
            end = data.index(0, at)
            path, at = data[at:end], start + ((end - start + 8) & ~7)
        fields = path, flags & _KEPT_FLAGS, mode, id.hex(), data[start : start + 40]
        entries.append(tuple.__new__(Entry, fields))  # a third of the time to read would go to Entry()
    return entries, at


def _cache_tree(data: bytes, id_size: int) -> dict[bytes, str]:
    trees = {}
    parents = [b""]  # one item for each directory that is still to come
    at = 0
    while at < len(data):
        name_end = data.index(0, at)
        line_end = data.index(b"\n", name_end)
        prefix = parents.pop() + data[at:name_end] + (b"/" if at else b"")
        entries, children = map(int, data[name_end + 1 : line_end].split())
        if children > len(data):
            raise ValueError("its cache-tree is malformed")
        parents += [prefix] * children
        at = line_end + 1
        if entries >= 0:
            trees[prefix] = data[at : at + id_size].hex()
            at += id_size
    return trees


def _join_split(own: list[Entry], link: bytes, git: GitRepository) -> list[Entry]:
    """Apply a split index to its shared one: replacements, which have no paths, and then additions."""
    format = git.objects.format
    shared_id = link[: format.oid_length]
    if not any(shared_id):
        return own
    _, shared, _ = _parse((git.git_dir / f"sharedindex.{shared_id.hex()}").read_bytes(), format)
    deleted, rest = _bitmap(link[format.oid_length :], len(shared))
    replaced, _ = _bitmap(rest, len(shared))
    for position, entry in zip(replaced, own[: len(replaced)], strict=True):
        shared[position] = entry._replace(path=shared[position].path)
    gone = set(deleted)
    kept = [entry for position, entry in enumerate(shared) if position not in gone]
    joined = {(entry.path, entry.flags & STAGE): entry for entry in kept + own[len(replaced) :]}
    return [joined[key] for key in sorted(joined)]


def _bitmap(data: bytes, limit: int) -> tuple[list[int], bytes]:
    """Return the set positions of an EWAH bitmap, and the bytes after it."""
    if not data:
        return [], data
    (count,) = struct.unpack_from(">4xI", data)
    words = struct.unpack_from(f">{count}Q", data, 8)
    positions: list[int] = []
    at = position = 0
    while at < count:
        repeated, run, literals = words[at] & 1, 64 * (words[at] >> 1 & 0xFFFFFFFF), words[at] >> 33
        if repeated:
            positions += range(position, min(position + run, limit))
        position += run
        for word in words[at + 1 : at + 1 + literals]:
            positions += (position + bit for bit in range(64) if word >> bit & 1)
            position += 64
        at += 1 + literals
    return positions, data[12 + 8 * count :]


def _packed_entries(entries: list[Entry], version: int) -> Iterator[bytes]:
    previous = b""
    for path, flags, mode, id, stat in entries:
        short = flags & 0xFFFF | min(len(path), NAME_LENGTH)
        packed = (
            struct.pack(">HH", short | EXTENDED, flags >> 16) if flags >> 16 else struct.pack(">H", short)
        )
        fixed = stat[:24] + mode.to_bytes(4, "big") + stat[28:] + bytes.fromhex(id) + packed
        if version == 4:
            directory = path[: path.rfind(b"/") + 1]
            shared = len(directory) if previous.startswith(directory) else 0
            yield fixed + pack_varint(len(previous) - shared) + path[shared:] + b"\0"
            previous = path
        else:
            yield fixed + path + bytes(8 - (len(fixed) + len(path)) % 8)


def _packed_cache_tree(index: Index) -> Iterator[bytes]:
    # Git counts on a directory with an intent-to-add entry being marked as changed.
    unsure = {p for entry in index.entries if entry.flags & INTENT_TO_ADD for p in prefixes(entry.path)}
    directories = {entry.path[: entry.path.rfind(b"/") + 1] for entry in index.entries}
    children: dict[bytes, list[bytes]] = {}
    for prefix in sorted({b""}.union(*map(prefixes, directories))):
        children[prefix] = []
        if prefix:
            children[parent(prefix)].append(prefix)
    for prefix, below in children.items():  # sorted, so each comes right before what it holds
        id = None if prefix in unsure else index.trees.get(prefix)
        name, count = prefix[len(parent(prefix)) : -1], len(index.span(prefix)) if id else -1
        yield b"%s\0%d %d\n%s" % (name, count, len(below), bytes.fromhex(id or ""))
