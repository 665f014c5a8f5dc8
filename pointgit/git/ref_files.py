"""Refs as they lie on disk. dulwich passes over a broken one in silence, and fails on a bad packed-refs."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from pointgit.model.errors import PointError


class RefFile(NamedTuple):
    content: str
    loose: Path | None
    """None for a packed ref."""


def survey(common_dir: Path, prefix: str) -> dict[str, RefFile]:
    """All that is below `prefix`, by full name, except locks."""
    found = {}
    for path in (common_dir / prefix).rglob("*"):
        if path.suffix != ".lock":
            try:
                content = path.read_bytes()[:1000].decode(errors="replace").strip()
            except OSError as error:
                if path.is_dir() or isinstance(error, FileNotFoundError):  # `git pack-refs` has taken it
                    continue
                content = ""
            found[path.relative_to(common_dir).as_posix()] = RefFile(content, path)
    packed = common_dir / "packed-refs"  # read last, since refs move into it
    for number, line in enumerate(packed.read_bytes().splitlines() if packed.exists() else (), 1):
        entry = re.fullmatch(rb"([0-9a-f]{40,64}) (\S+)|[#^].*", line)
        if entry is None:
            raise PointError("damaged", f"line {number} of {packed} is no ref", "correct or delete that line")
        if (name := os.fsdecode(entry[2] or b"")).startswith(prefix):
            found.setdefault(name, RefFile(entry[1].decode(), None))
    return dict(sorted(found.items()))
