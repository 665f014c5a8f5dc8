"""The manifest's `change`: what lets a code commit be recognised after it is rewritten.

This is a stored format. A *digest* is the first 16 bytes of a SHA-256, read as a big-endian number.

`author`     The commit's author line: `Name <address> seconds +zone`.
`title`      The first 8 of the 32 hex digits of the digest of the message's first line, in UTF-8,
             without white space at its ends.
`parents`    The commit's parents.
`truncated`  Whether `files` is incomplete: the commit has more, or the clone lacked a tree.
`files`      What differs from the first parent, in Git's order. A rename is two files.

For each file, `old` and `new` are object ids, null where it is absent. Bytes of `path` or `author`
that are not UTF-8 are written as `\\xNN`. A file's *lines* end at LF, CRLF or CR, which is no part of them.

`patch`      The sum of the digests of the new lines, less that of the old lines, modulo 2**128, as 32 hex
             digits. Null for a submodule, and where the content was too large or not in the clone.
`sample`     The 8 lowest distinct *marks*, in order and joined by spaces. Each line that is more frequent in
             the new file than in the old, and has 8 bytes or more without the white space at its ends, has a
             mark: the first 6 hex digits of the digest of those bytes.

Unchanged lines cancel out of `patch`, so it depends on no context and no diff algorithm, and the patches of
successive commits add up to the patch of their squash. A patch of zero (lines reordered, a new mode) says
nothing about a change. `sample` recognises a change that was mixed with others, and tells a trivial one.

No text is stored. Like an object id, a digest can only confirm a guess.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

_MODULUS = 2**128
_SAMPLE_SIZE = 8
_SHORTEST_MARKED_LINE = 8


class FileChange(TypedDict):
    path: str
    old: str | None
    new: str | None
    patch: str | None
    sample: str


class Change(TypedDict):
    author: str
    title: str
    parents: list[str]
    truncated: bool
    files: list[FileChange]


class Edit(NamedTuple):
    patch: str | None
    marks: frozenset[str]

    @property
    def sample(self) -> str:
        return " ".join(sorted(self.marks)[:_SAMPLE_SIZE])


class CodeCommit(NamedTuple):
    """A commit that is at hand, so more is known of it than a manifest holds."""

    id: str
    message: str
    change: Change
    marks: dict[str, frozenset[str]]
    """All of each path's marks."""


def measure_edit(old: bytes, new: bytes) -> Edit:
    before, after = Counter(old.splitlines()), Counter(new.splitlines())
    total, marks = 0, set()
    for line in {line for line, _ in before.items() ^ after.items()}:
        gained = after[line] - before[line]
        total += gained * int(_digest(line), 16)
        if gained > 0 and len(line.strip()) >= _SHORTEST_MARKED_LINE:
            marks.add(_digest(line.strip())[:6])
    return Edit(_patch(total), frozenset(marks))


def add_patches(patches: Iterable[str]) -> str:
    return _patch(sum(int(patch, 16) for patch in patches))


def hash_title(message: str) -> str:
    return _digest(message.partition("\n")[0].encode("utf-8", "surrogateescape").strip())[:8]


def _patch(total: int) -> str:
    return f"{total % _MODULUS:032x}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
