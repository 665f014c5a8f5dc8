"""Find out which Session a command belongs to."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pointgit.adapters import detect
from pointgit.adapters.given import Given
from pointgit.adapters.interface import POINT_JSONL, Transcript
from pointgit.model.errors import PointError
from pointgit.operations.project import Project
from pointgit.sessions.captures import Capture

PathLike = str | os.PathLike[str]


class Identity(NamedTuple):
    """Hold what the caller said about itself. The environment supplies the rest."""

    session: str | None = None
    agent: str | None = None
    author: str | None = None
    """`Name <address>`, in place of the Git identity."""


class Caller(NamedTuple):
    session: str | None
    """None for the worktree's anonymous Session, and with a `doubt` for an unknown one."""
    agent: str | None
    author: str | None
    transcript: Transcript | None
    doubt: PointError | None = None
    """Why there is no transcript, although a runtime is running the command."""


def identify(
    project: Project, identity: Identity, transcript: PathLike | None = None, *, reading: bool = False
) -> Caller:
    """Return the Session that was named, else POINT_SESSION, else the runtime's, else the anonymous one.

    With `reading`, the running runtime's transcript is wanted even if the Session is known.
    """
    env = project.env
    session = identity.session or env.get("POINT_SESSION") or None
    agent = identity.agent or env.get("POINT_AGENT") or None
    if transcript is not None:
        source = _named(project, project.git.start / transcript)
    elif identity.session or (session and not reading):
        # A program that names its Sessions is not the runtime that happened to start it.
        source = None
    else:
        try:
            source = detect.running(env, project.git.start, settle=reading)
        except PointError as error:
            if error.kind == "session" and session:
                return Caller(session, agent, identity.author, None, doubt=error)
            hint = f"{error.hint}\nor give this Session a name in POINT_SESSION, and its events as JSONL"
            raise PointError(error.kind, error.message, hint) from None
    if source and source.is_native:
        return Caller(session or source.session, agent or source.agent, identity.author, source)
    if source and not session:
        return identify(project, identity)._replace(transcript=source)
    return Caller(session, agent, identity.author, source)


def identify_if_possible(
    project: Project, identity: Identity, transcript: PathLike | None = None, *, reading: bool = False
) -> Caller:
    """Identify the caller. If its runtime's Session is in doubt, return no Session and that doubt."""
    try:
        return identify(project, identity, transcript, reading=reading)
    except PointError as error:
        if error.kind != "session":
            raise
        return Caller(None, None, identity.author, None, doubt=error)


def identify_source(
    project: Project, identity: Identity, events: Given | None, transcript: PathLike | None
) -> Caller:
    """Identify the caller of a save, with its transcript unless it gives its events."""
    if events is not None and transcript is not None:
        raise PointError("usage", "both a segment and a transcript were given", "give one of them")
    return identify(project, identity, transcript, reading=events is None)


def caller_of(capture: Capture) -> Caller:
    return Caller(capture.session, capture.agent, capture.author, None)


def shell_sessions(project: Project, caller: Caller) -> list[str]:
    """List the names that a Git hook may see for the caller: POINT_SESSION, and the runtime's."""
    found = [project.env.get("POINT_SESSION")]
    if not (caller.transcript and caller.transcript.session == caller.session):
        with suppress(PointError):  # the hook will be in the same doubt
            running = detect.running(project.env, project.git.start)
            found.append(running.session if running else None)
    return list(filter(None, found))


def _named(project: Project, path: Path) -> Transcript:
    if not path.is_file():
        raise PointError(
            "input", f"the transcript {path} is not a file", "check the path; for a stream: point stash -"
        )
    if native := detect.named(path, project.env, project.git.start):
        return native
    # The name is the same from every worktree, and inside the main one it survives a move of the repository.
    common = project.git.common_dir
    path, top = path.resolve(), common.parent if common.name == ".git" else common
    name = path.relative_to(top) if path.is_relative_to(top) else path
    return Transcript(POINT_JSONL, name.as_posix(), path)
