"""Every capture and receipt, in every worktree."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from pointgit.model.errors import PointError
from pointgit.model.point import short
from pointgit.model.validation import parse_event
from pointgit.operations import records
from pointgit.operations.caller import caller_of
from pointgit.operations.capture import keep_given
from pointgit.operations.checks.findings import MALFORMED, Problem, is_in_use, quoted
from pointgit.operations.linking import link
from pointgit.operations.project import Project
from pointgit.operations.standing import Saved, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import Record, all_records


def capture_problems(project: Project) -> Iterator[Problem]:
    git = project.git
    owners = {record.key: record for record in all_records(git)}
    for git_dir, slot in records.all_slots(git):
        owner = owners.get(slot.key)
        if owner and is_in_use(git.files, owner):
            continue
        if not _has_sound_receipt(slot):
            yield _unreadable(project, owner, captures.directory_of(git_dir) / f"{slot.key}.receipt")
        yield from _waiting_problems(project, git_dir, slot, owner)
    for path in sorted(captures.kept_dir(git).glob("*.jsonl")):
        yield Problem("capture", f"{path} holds the events of a cancelled capture", _saving(path))


def _has_sound_receipt(slot: Slot) -> bool:
    """Or none at all."""
    try:
        if (receipt := slot.receipt()) is None:
            return True
        Saved(**receipt["saved"])
    except (PointError, *MALFORMED):
        return False
    return "preparer" in receipt and "reported" in receipt


def _waiting_problems(project: Project, git_dir: Path, slot: Slot, owner: Record | None) -> Iterator[Problem]:
    if (path := slot.path) is None:
        return
    try:
        capture = slot.read()
        for line in slot.lines():
            parse_event(line.data, f"event {line.keys[0]}")
    except FileNotFoundError:
        return  # a commit has just taken it
    except (PointError, OSError, IndexError, *MALFORMED):
        yield _unreadable(project, owner, path)
        return
    if capture is None:
        return
    end = partial(_end, project, git_dir, slot, capture)
    if (commit := slot.claimed_commit) and commit in project.git.objects:
        message = f"{path} matched commit {short(commit)}, but its Point was never made"
        yield Problem("capture", message, repair=end)
    elif captures.is_expired(capture):
        yield Problem("capture", f"{path} has waited for a commit for over an hour", repair=end)


def _unreadable(project: Project, owner: Record | None, path: Path) -> Problem:
    def set_aside() -> str:
        with owner.lock() if owner else nullcontext():
            aside = records.set_aside(project.git, path)
        return f"it is now {aside}" + _salvage(project, aside)

    return Problem("capture", f"cannot read {path}", damage=True, repair=set_aside)


def _end(project: Project, git_dir: Path, slot: Slot, capture: Capture) -> None:
    """Make the Point of a claimed capture, or else cancel it."""
    with records.project_in(project, git_dir) as there, holding(there, caller_of(capture)) as standing:
        if (current := slot.read()) is None or current.id != capture.id:
            return
        if (commit := slot.claimed_commit) and commit in there.git.objects:
            link(standing, capture)
            return
        keep_given(standing)
        slot.remove()


def _salvage(project: Project, aside: Path) -> str:
    """Write out the events that can still be read from a damaged capture."""
    events = []
    for row in aside.read_bytes().split(b"\n") if aside.is_file() else ():
        data = row.split(b"\t", 2)[-1]
        try:
            parse_event(data, aside.name)
        except PointError:
            continue
        events.append(data + b"\n")
    if not events:
        return ""
    path = aside.with_suffix(".jsonl")
    project.git.files.replace(path, b"".join(events))
    return f"\nif its events came from a file or stdin, and not a transcript: {_saving(path)}"


def _saving(path: Path) -> str:
    return f"point stash {quoted(path)} && rm {quoted(path)}"
