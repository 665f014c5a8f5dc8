"""Changing an index in memory, and turning it into trees and into a file's bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping

from pointgit.git.objects.parsing import DIRECTORY
from pointgit.git.repository import GitRepository
from pointgit.git.worktree.index import (
    EXTENDED,
    INTENT_TO_ADD,
    NAME_LENGTH,
    Entry,
    Index,
    build_trees,
    parent,
    prefixes,
)


def updated(index: Index, changes: Mapping[bytes, Entry | None]) -> Index:
    """None removes a path. An entry displaces any file above it and all files below it."""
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
    objects = git.objects

    def store(content: bytes) -> str:
        id = objects.hash("tree", content)
        return id if objects.is_packed(id) else objects.write("tree", content)

    return index._replace(trees=build_trees(index, store))


def serialized(git: GitRepository, index: Index) -> bytes:
    """One whole file. Git splits it again, and rebuilds its other caches, where its settings say so."""
    extended = any(entry.flags >> 16 for entry in index.entries)
    version = max(index.version, 3 if extended else 2)
    parts = [struct.pack(">4sII", b"DIRC", version, len(index.entries)), *_entries(index.entries, version)]
    cache_tree = b"".join(_cache_tree(index))
    parts += [b"TREE", struct.pack(">I", len(cache_tree)), cache_tree]
    if any(entry.mode == DIRECTORY for entry in index.entries):
        parts.append(b"sdir\0\0\0\0")
    content = b"".join(parts)
    return content + git.objects.format.hash_object(content)


def _entries(entries: list[Entry], version: int) -> Iterator[bytes]:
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
            yield fixed + _offset(len(previous) - shared) + path[shared:] + b"\0"
            previous = path
        else:
            yield fixed + path + bytes(8 - (len(fixed) + len(path)) % 8)


def _offset(value: int) -> bytes:
    encoded = [value & 0x7F]
    while value := value >> 7:
        value -= 1
        encoded.append(0x80 | value & 0x7F)
    return bytes(reversed(encoded))


def _cache_tree(index: Index) -> Iterator[bytes]:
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
