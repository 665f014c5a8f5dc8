"""What refs hold.

dulwich parses all of packed-refs to answer for one name, which with many tags is most of a command's time,
and it takes a ref that it cannot read for an absent one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pointgit.model.errors import PointError

_PER_WORKTREE = ("refs/bisect/", "refs/worktree/", "refs/rewritten/")
_FORBIDDEN = r"[\0- \x7f~^:?*\[\\]|/[./]|\.\.|\.lock/|@\{"
_MAX_SYMBOLIC = 6


class RefReader:
    """Loose files are read before packed-refs, so a `git pack-refs` in between hides nothing."""

    def __init__(self, common_dir: Path, git_dir: Path) -> None:
        self._common_dir = common_dir
        self._git_dir = git_dir

    def follow(self, name: str) -> tuple[str, str | None]:
        """The name that `name` leads to through symbolic refs, and what that holds."""
        for _ in range(_MAX_SYMBOLIC):
            if name != "HEAD" and not is_valid_name(name):
                return name, None
            content = self._loose(name)
            if content is None:
                content = dict(self.packed(name + "\n")).get("")
            if not content or not content.startswith("ref:"):
                return name, content
            name = content.removeprefix("ref:").strip()
        raise PointError("damaged", f"{name} is part of a loop of symbolic refs", "point doctor")

    def below(self, prefix: str) -> dict[str, str | None]:
        """What each ref below a prefix holds, by the rest of its name."""
        found: dict[str, str | None] = {}
        top = f"{self._common_dir}/{prefix}"
        for directory, _, files in os.walk(top):
            for file in files:
                rest = os.path.join(directory, file)[len(top) :].replace(os.sep, "/")
                if is_valid_name(prefix + rest) and (content := self._loose(prefix + rest)):
                    found[rest] = self.follow(prefix + rest)[1] if content.startswith("ref:") else content
        return {**dict(self.packed(prefix)), **found}

    def packed(self, start: str) -> Iterator[tuple[str, str]]:
        """(the rest of the name, id) for each packed ref that starts so. A line end asks for a whole name."""
        content, needle = _read(f"{self._common_dir}/packed-refs") or b"", b" " + os.fsencode(start)
        at = content.find(needle)
        while at >= 0:
            end = content.find(b"\n", at)
            id = content[content.rfind(b"\n", 0, at) + 1 : at]
            yield os.fsdecode(content[at + len(needle) : end]), id.decode("latin-1")
            at = content.find(needle, end)

    def _loose(self, name: str) -> str | None:
        """An empty file is a damaged ref, not an absent one: a save must not start a new root over it."""
        own = name == "HEAD" or name.startswith(_PER_WORKTREE)
        content = _read(f"{self._git_dir if own else self._common_dir}/{name}")
        return None if content is None else os.fsdecode(content.strip())


def is_valid_name(name: str) -> bool:
    """By the rules of `git check-ref-format`, for a name below refs/."""
    return (
        name.startswith("refs/")
        and not name.endswith(("/", ".", ".lock"))
        and not re.search(_FORBIDDEN, name)
    )


def is_object_id(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef")


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        if isinstance(error, (FileNotFoundError, NotADirectoryError)) or not os.path.isfile(path):
            return None
        raise
