"""Define the manifest's `change`, by which a code commit is recognised after it is rewritten.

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
`sample`     The 8 lowest distinct *marks*, in order and joined by spaces. With ASCII white space taken from
             the ends of all lines, each new line of 8 bytes or more that is not among the old lines has a
             mark: the first 6 hex digits of its digest.

Unchanged lines cancel out of `patch`, so it depends on no context and no diff algorithm, and the patches of
successive commits add up to the patch of their squash. A patch of zero (lines reordered, a new mode) says
nothing about a change. `sample` recognises a change that was mixed with others, and tells a trivial one.

No text is stored. Like an object id, a digest can only confirm a guess.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict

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


class Digests(NamedTuple):
    patch: str | None
    marks: frozenset[str]

    @property
    def sample(self) -> str:
        return " ".join(sorted(self.marks)[:_SAMPLE_SIZE])


class CodeCommit(NamedTuple):
    """Describe a commit that is at hand, of which more is known than a manifest holds."""

    id: str
    message: str
    change: Change
    marks: dict[str, frozenset[str]]
    """All of each path's marks."""


def read_change(stored: dict[str, Any]) -> Change:
    """Read a manifest's `change`. Another program may leave out keys, or hash its patches otherwise."""
    files = [
        FileChange(
            path=file["path"],
            old=file.get("old"),
            new=file.get("new"),
            patch=file["patch"] if re.fullmatch("[0-9a-f]{32}", file.get("patch") or "") else None,
            sample=file["sample"] if isinstance(file.get("sample"), str) else "",
        )
        for file in stored["files"]
    ]
    title = str(stored.get("title", ""))
    return Change(
        author=stored["author"],
        title=title,
        parents=stored["parents"],
        truncated=stored["truncated"],
        files=files,
    )


def digest_file(old: bytes, new: bytes) -> Digests:
    before, after = Counter(old.splitlines()), Counter(new.splitlines())
    changed = {line for line, _ in before.items() ^ after.items()}
    total = sum((after[line] - before[line]) * int(_digest(line), 16) for line in changed)
    novel = set(map(bytes.strip, changed)).difference(map(bytes.strip, before))
    marks = frozenset(_digest(line)[:6] for line in novel if len(line) >= _SHORTEST_MARKED_LINE)
    return Digests(_patch(total), marks)


def add_patches(patches: Iterable[str]) -> str:
    return _patch(sum(int(patch, 16) for patch in patches))


def hash_title(message: str) -> str:
    return _digest(message.partition("\n")[0].encode("utf-8", "surrogateescape").strip())[:8]


def _patch(total: int) -> str:
    return f"{total % _MODULUS:032x}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
