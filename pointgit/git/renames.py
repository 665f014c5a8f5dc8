"""Which deleted file a new one was renamed from, by the rules of `git blame`."""

from __future__ import annotations

import re
import stat
from collections import Counter
from collections.abc import Iterable
from posixpath import basename

from pointgit.git.objects import Objects
from pointgit.git.parsing import TreeEntry

_SIMILAR = 0.5
# The only candidate with the same file name wins at this similarity, even if another is closer.
_SIMILAR_NAMESAKE = 0.75


def rename_source(
    objects: Objects, path: bytes, content: bytes, deleted: Iterable[tuple[bytes, TreeEntry]]
) -> tuple[bytes, TreeEntry] | None:
    candidates = sorted(deleted, key=lambda candidate: basename(candidate[0]) != basename(path))
    id = objects.hash("blob", content)
    if identical := [candidate for candidate in candidates if candidate[1].id == id]:
        return identical[0]
    files = [candidate for candidate in candidates if stat.S_ISREG(candidate[1].mode)]
    pieces = _pieces(content)

    def similarity(candidate: tuple[bytes, TreeEntry]) -> float:
        source = objects.blob(candidate[1].id)
        smaller, larger = sorted((len(source), len(content)))
        if not smaller or smaller < larger * _SIMILAR:
            return 0
        return sum(len(piece) * n for piece, n in (_pieces(source) & pieces).items()) / larger

    namesakes = [file for file in files if basename(file[0]) == basename(path)]
    if len(namesakes) == 1 and similarity(namesakes[0]) >= _SIMILAR_NAMESAKE:
        return namesakes[0]
    best = max(files, key=similarity, default=None)
    return best if best and similarity(best) >= _SIMILAR else None


def _pieces(content: bytes) -> Counter[bytes]:
    """Lines, cut at 64 bytes."""
    if b"\0" not in content[:8000]:
        content = content.replace(b"\r\n", b"\n")
    return Counter(re.findall(rb"[^\n]{0,63}\n|[^\n]{1,64}", content))
