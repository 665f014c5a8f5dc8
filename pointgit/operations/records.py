"""Other Sessions' records and captures, for the commands that look after all of them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pointgit.git.checkouts import git_dirs
from pointgit.git.repository import LOCAL_VARIABLES, GitRepository
from pointgit.operations.caller import Caller
from pointgit.operations.project import Project
from pointgit.operations.standing import Standing, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Slot
from pointgit.sessions.state import Record, all_records


def all_slots(git: GitRepository) -> list[tuple[Path, Slot]]:
    """Every slot in use, with the Git directory of its worktree."""
    return [(git_dir, slot) for git_dir in git_dirs(git) for slot in captures.slots(git, git_dir)]


def slots_of(git: GitRepository, key: str) -> dict[Path, Slot]:
    """A Session's slot in each worktree."""
    return {git_dir: Slot(git, captures.directory_of(git_dir), key) for git_dir in git_dirs(git)}


def set_aside_dir(git: GitRepository) -> Path:
    """Where `point doctor --fix` puts the files that it cannot read."""
    return git.state_dir / "damaged"


def set_aside(git: GitRepository, path: Path) -> Path:
    git.files.make_directory(set_aside_dir(git))
    return path.rename(set_aside_dir(git) / f"{os.urandom(4).hex()}-{path.name}")


def drafts(git: GitRepository) -> list[Path]:
    """Files in the making. Each is written under a Session's lock, and is litter once that has been free."""
    places = [record.directory for record in all_records(git)]
    places += [*map(captures.directory_of, git_dirs(git)), captures.kept_dir(git), set_aside_dir(git)]
    return [path for place in places for path in place.glob("*.tmp")]


@contextmanager
def project_in(project: Project, git_dir: Path) -> Iterator[Project]:
    """The repository as seen from the worktree that owns `git_dir`."""
    if git_dir == project.git.git_dir:
        yield project
        return
    env = {name: value for name, value in project.env.items() if name not in LOCAL_VARIABLES}
    with closing(Project(git_dir, {**env, "GIT_DIR": str(git_dir)})) as there:
        yield there


@contextmanager
def holding_record(project: Project, record: Record) -> Iterator[Standing]:
    """`holding`, from the worktree of the Session's claimed capture, which completing its save must clear."""
    caller = Caller(None if record.is_anonymous else record.key, None, None, None)
    claims = (git_dir for git_dir, slot in slots_of(project.git, record.key).items() if slot.claimed_commit)
    with (
        project_in(project, next(claims, project.git.git_dir)) as there,
        holding(there, caller, record) as held,
    ):
        yield held
