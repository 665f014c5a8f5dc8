"""Every Session's record, and every capture."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from pointgit.git.checkouts import git_dirs
from pointgit.model.errors import PointError
from pointgit.model.point import short
from pointgit.model.validation import parse_event
from pointgit.operations import records
from pointgit.operations.caller import caller_of
from pointgit.operations.checks.findings import Problem, is_held, quoted
from pointgit.operations.checks.history import History
from pointgit.operations.linking import link
from pointgit.operations.project import Project
from pointgit.operations.standing import Intent, Saved, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import Record, State, all_records
from pointgit.store.branches import PINS

IDLE_DAYS = 30
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)


def session_problems(project: Project, history: History) -> Iterator[Problem]:
    for record in all_records(project.git):
        if is_held(project.git.files, record.directory / "guard"):
            continue  # a command is changing it
        try:
            state = _checked_state(record)
        except PointError as error:
            if error.kind == "unsupported":
                yield Problem("session", error.message, "upgrade pointgit")
            else:
                yield Problem("session", error.message, damage=True, repair=partial(_reset, project, record))
        else:
            yield from _standing_problems(project, history, record, state)


def capture_problems(project: Project) -> Iterator[Problem]:
    git = project.git
    owners = {record.key: record for record in all_records(git)}
    for git_dir in git_dirs(git):
        for slot in captures.slots(git, git_dir):
            owner = owners.get(slot.key)
            if not owner or not is_held(git.files, owner.directory / "guard"):
                yield from _slot_problems(project, git_dir, slot, owner)
    for path in sorted(captures.kept_dir(git).glob("*.jsonl")):
        yield Problem("capture", f"{path} holds the events of a cancelled capture", _saving(path))


def _checked_state(record: Record) -> State:
    state = record.read()
    try:
        for intent in filter(None, (state.intent, state.unreported)):
            Intent.from_json(intent)
        sound = (
            all(re.fullmatch("[0-9a-f]{40,64}", id) for id in [*(state.tips or ()), *state.delivered])
            and all(isinstance(name, str | None) for name in (state.branch, state.origin))
            and all(isinstance(cursor, dict) for cursor in state.cursors.values())
        )
    except _MALFORMED:
        sound = False
    if not sound:
        raise PointError("damaged", f"cannot read {record.directory / 'state.json'}: a value is malformed")
    return state


def _standing_problems(project: Project, history: History, record: Record, state: State) -> Iterator[Problem]:
    name = f"the Session in {record.directory}"
    if state.intent:
        message = f"{name} was cut short in a save"
        yield Problem("session", message, repair=partial(_settle, project, record))
        return
    for tip in sorted(set(state.tips or ()) - history.reached):
        if tip not in project.git.objects or not history.is_sound(tip):
            message = f"{name} stands on {short(tip)}, which is gone or damaged"
            yield Problem("session", message, damage=True, repair=partial(_step_off, project, record, tip))
        elif tip not in project.branches.everything().values():  # or a save has landed during the check
            message = f"{name} stands on {short(tip)}, which no ref keeps from git gc"
            yield Problem("session", message, damage=True, repair=partial(_pin, project, record, tip))
    if _is_idle(record):
        pins = sorted(project.git.refs.under(f"{PINS}{record.key}/").values())
        for tip in map(short, pins):
            message = f"{name} has been idle for {IDLE_DAYS} days, and only it keeps {tip}"
            yield Problem("session", message, f"point branch rescued-{tip} {tip}")
        if not pins and _can_retire(project, record, state):
            message = f"{name} has been idle for {IDLE_DAYS} days"
            yield Problem("session", message, repair=partial(_retire, project, record))


def _settle(project: Project, record: Record) -> None:
    with records.holding_record(project, record):
        pass


def _pin(project: Project, record: Record, tip: str) -> None:
    with records.holding_record(project, record) as standing:
        if tip in (standing.state.tips or ()):
            project.branches.pin(record.key, [tip], project.branches.local().values())


def _step_off(project: Project, record: Record, tip: str) -> str:
    with records.holding_record(project, record) as standing:
        tips = [id for id in standing.state.tips or () if id != tip]
        standing.write(standing.state._replace(tips=tips or None))
    return "if that Session goes on, choose its parents with point resume"


def _reset(project: Project, record: Record) -> str:
    """Its ledger and pins stay, so its boundary holds and its Points are kept."""
    with record.lock():
        aside = _set_aside(project, record.directory / "state.json")
    return f"it is now {aside}. That Session follows master until it runs point resume"


def _is_idle(record: Record) -> bool:
    files = [path for path in record.directory.glob("*") if path.name != "guard"]
    return time.time() - max((path.stat().st_mtime for path in files), default=0) > IDLE_DAYS * 86400


def _can_retire(project: Project, record: Record, state: State) -> bool:
    """A detached Session would start to save on a branch, and a capture or a repeat needs its state."""
    busy = state.unreported or any(slot.path for slot in records.slots_of(project.git, record.key).values())
    return bool(state.branch) and not busy and (state != _retired(state) or record.saves().path.exists())


def _retired(state: State) -> State:
    """The boundary stays for good: a runtime can go on with a transcript of any age."""
    return State(branch=state.branch, cursors=state.cursors, origin=state.origin)


def _retire(project: Project, record: Record) -> None:
    with records.holding_record(project, record) as standing:
        if _is_idle(record) and _can_retire(project, record, standing.state):
            standing.write(_retired(standing.state))
            record.saves().path.unlink(missing_ok=True)
            (record.directory / "reading.json").unlink(missing_ok=True)


def _slot_problems(project: Project, git_dir: Path, slot: Slot, owner: Record | None) -> Iterator[Problem]:
    def set_aside(path: Path) -> str:
        with owner.lock() if owner else nullcontext():
            aside = _set_aside(project, path)
        return f"it is now {aside}" + _salvage(project, aside)

    receipt_path = captures.directory_of(git_dir) / f"{slot.key}.receipt"
    try:
        if (receipt := slot.receipt()) is not None:
            Saved(**receipt["saved"]), receipt["preparer"], receipt["reported"]
    except (PointError, *_MALFORMED):
        message = f"cannot read {receipt_path}"
        yield Problem("capture", message, damage=True, repair=partial(set_aside, receipt_path))
    if (path := slot.path) is None:
        return
    try:
        capture = slot.read()
        for line in slot.lines():
            parse_event(line.data, f"event {line.keys[0]}")
    except FileNotFoundError:
        return  # a commit has just taken it
    except (PointError, OSError, IndexError, *_MALFORMED):
        yield Problem("capture", f"cannot read {path}", damage=True, repair=partial(set_aside, path))
        return
    if capture and (commit := slot.claimed_commit) and commit in project.git.objects:
        message = f"{path} matched commit {short(commit)}, but its Point was never made"
        yield Problem("capture", message, repair=partial(_end, project, git_dir, slot, capture))
    elif capture and captures.is_expired(capture):
        message = f"{path} has waited for a commit for over an hour"
        yield Problem("capture", message, repair=partial(_end, project, git_dir, slot, capture))


def _end(project: Project, git_dir: Path, slot: Slot, capture: Capture) -> str | None:
    """Make the Point of a claimed capture, or else cancel it."""
    with records.project_in(project, git_dir) as there, holding(there, caller_of(capture)) as standing:
        if (current := slot.read()) is None or current.id != capture.id:
            return None
        if (commit := slot.claimed_commit) and commit in there.git.objects:
            link(standing, capture)
            return None
        ledger = standing.record.ledger(standing.state)
        unsaved = [line for line in slot.lines() if line.keys[0] not in ledger] if capture.given else []
        if unsaved:
            slot.keep(capture, unsaved)
        slot.remove()
    return None


def _set_aside(project: Project, path: Path) -> Path:
    directory = records.set_aside_dir(project.git)
    project.git.files.make_directory(directory)
    return path.rename(directory / f"{os.urandom(4).hex()}-{path.name}")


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
