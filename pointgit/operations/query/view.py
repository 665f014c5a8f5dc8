"""What goes on the page that `point view` writes, and where the page is kept."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pointgit.git.transport import remotes
from pointgit.model import dag
from pointgit.model.errors import PointError, Progress
from pointgit.operations.project import Project
from pointgit.operations.query import log

_COMMIT_PAGES = {
    "github.com": "commit",
    "gitlab.com": "-/commit",
    "bitbucket.org": "commits",
    "codeberg.org": "commit",
    "git.sr.ht": "commit",
}


class History(NamedTuple):
    name: str
    """The repository's."""
    points: list[log.Listed]
    """Newest first."""
    complete: bool
    """False if a limit left older Points out."""
    commit_url: str | None
    """With a code commit's id after it, that commit's page on the forge."""
    skipped: Sequence[str] = ()
    """The refs that were left out because their history is damaged."""


def gather(
    project: Project,
    revisions: Sequence[str] = (),
    limit: int | None = None,
    progress: Progress | None = None,
) -> History:
    """The history of `revisions`, or with none, every Point."""
    tips = [project.resolve(revision).id for revision in revisions]
    tips, skipped = (tips, []) if tips else _sound_tips(project)
    listing = log.listing(project, tips)
    points = []
    for listed in islice(listing, limit):
        points.append(listed)
        if progress:
            progress(f"Listing Points: {len(points):,}")
    directory = project.git.common_dir
    name = directory.parent.name if directory.name == ".git" else directory.name.removesuffix(".git")
    return History(name, points, next(listing, None) is None, _commit_url(project), skipped)


def write(project: Project, page: bytes, path: Path | None = None) -> Path:
    """Write the page, by default into the cache. It holds conversations, so only its owner may read it."""
    if path:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(page)
        return path.absolute()
    path = project.points.cache_dir / "view.html"
    try:
        project.git.files.make_directory(path.parent)
        # `Files.replace` would open the page to everyone whom the repository is shared with.
        descriptor, draft = tempfile.mkstemp(".tmp", "view.", path.parent)
    except OSError as error:
        raise PointError("io", f"cannot write {path}: {error.strerror}", "point view -o FILE") from None
    try:
        with open(descriptor, "wb") as file:
            file.write(page)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    return path


def _sound_tips(project: Project) -> tuple[list[str], list[str]]:
    sound, skipped = list[str](), []
    for name, tip in project.branches.everything().items():
        try:
            dag.oldest_first(project.load, [tip], without=sound)
            sound.append(tip)
        except PointError:
            skipped.append(name.partition("/")[2])
    return sound, skipped


def _commit_url(project: Project) -> str | None:
    """Made of nothing but the default remote's host and path, if it is a forge whose pages are known."""
    try:
        address = remotes.parse(remotes.resolve(project.git, None, "fetch").urls[0])
    except PointError:
        return None  # With no one usable remote, commits are shown without links.
    host, path = address.host.lower(), address.path.strip("/").removesuffix(".git")
    if host in _COMMIT_PAGES and re.fullmatch(r"[\w.~-]+(/[\w.~-]+)+", path, re.ASCII):
        return f"https://{host}/{path}/{_COMMIT_PAGES[host]}/"
    return None
