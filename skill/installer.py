"""Put the Skill where the runtimes look for it."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Literal

from pointgit.git.files import Files

# Beside each copy, a digest of it: a copy that no longer matches has been edited, and is the user's.
_DIGEST_FILE = ".installed"

State = Literal["current", "outdated", "edited", "missing"]


def state(place: Path) -> State:
    file, digest = place / "SKILL.md", place / _DIGEST_FILE
    if not file.is_file():
        return "missing"
    content = file.read_bytes().replace(b"\r\n", b"\n")
    if content == _skill():
        return "current"
    return "outdated" if digest.is_file() and digest.read_bytes().strip() == _digest(content) else "edited"


def install(place: Path) -> None:
    if state(place) in ("missing", "outdated"):
        # Replacing writes through no link, and a cloned project chooses where its links lead.
        Files(None).replace(place / "SKILL.md", _skill())
        Files(None).replace(place / _DIGEST_FILE, _digest(_skill()) + b"\n")


def uninstall(place: Path) -> None:
    """Remove a copy that the user has not edited, and the directories that held nothing else."""
    if place.is_symlink():
        place.unlink()
    elif state(place) in ("current", "outdated"):
        (place / "SKILL.md").unlink()
        (place / _DIGEST_FILE).unlink(missing_ok=True)
    else:
        return
    for directory in (place, *place.parents[:2]):
        if directory.is_dir() and not directory.is_symlink() and not any(directory.iterdir()):
            directory.rmdir()


def _skill() -> bytes:
    return (Path(__file__).parent / "point" / "SKILL.md").read_bytes().replace(b"\r\n", b"\n")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
