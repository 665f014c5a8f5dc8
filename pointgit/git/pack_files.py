"""Packs as they lie on disk. dulwich fails on a cut one without naming it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pointgit.git.objects import Objects


def mismatched(objects: Objects) -> Iterator[Path]:
    """The packs that do not end in the checksum which their index gives for them."""
    length = objects.format.oid_length
    for index in sorted(objects.path.glob("pack/*.idx")):
        pack = index.with_suffix(".pack")
        with suppress(FileNotFoundError):  # `git gc` is replacing it
            if not (expected := _tail(index, 2 * length)[:length]) or _tail(pack, length) != expected:
                yield pack


def _tail(path: Path, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - length))
        return file.read()
