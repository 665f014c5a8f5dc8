"""Check every Session's state, and every capture and receipt in every worktree."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from pointgit.git.refs import is_object_id
from pointgit.git.repository import GitRepository
from pointgit.model.dag import is_readable, short
from pointgit.model.errors import PointError
from pointgit.model.events import parse_event
from pointgit.operations.commit.capture import keep_given
from pointgit.operations.commit.link import link
from pointgit.operations.doctor import Problem, quoted
from pointgit.operations.doctor.points import PointChecks
from pointgit.operations.project import Project
from pointgit.operations.save import session
from pointgit.operations.save.session import Intent, Saved, caller_of, holding
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import Record, State, all_records
from pointgit.store.branches import PINS

_IDLE_DAYS = 30
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)
"""What comes of using JSON that has the wrong shape."""


def is_in_use(git: GitRepository, record: Record) -> bool:
    """Tell whether a living command is changing a Session."""
    return git.files.is_locked(record.directory / "guard")


def session_problems(project: Project, reached: set[str], points: PointChecks) -> Iterator[Problem]:
    """Check each Session that is not in use. `reached` are the Points that a ref keeps."""
    for record in all_records(project.git):
        if is_in_use(project.git, record):
            continue
        try:
            state = _checked_state(record)
        except PointError as error:
            if error.kind == "unsupported":
                yield Problem("session", error.message, "upgrade pointgit")
            else:
                yield Problem("session", error.message, damage=True, repair=partial(_reset, project, record))
            continue
        if state.intent:
            message = f"{_name(record)} was cut short in a save"
            yield Problem("session", message, repair=partial(_settle, project, record))
            continue
        for tip in sorted(set(state.tips or ()) - reached):
            yield from _unreached_problems(project, record, tip, points)
        if _is_idle(record):
            yield from _idle_problems(project, record, state)


def _checked_state(record: Record) -> State:
    """Read a Session's state, and raise if a value in it has the wrong shape."""
    state = record.read()
    try:
        for intent in filter(None, (state.intent, state.unreported)):
            Intent.from_json(intent)
        sound = (
            all(map(is_object_id, [*(state.tips or ()), *state.delivered, *state.drafts, *state.brief]))
            and all(isinstance(name, str | None) for name in (state.branch, state.origin))
            and all(isinstance(cursor, dict) for cursor in state.cursors.values())
        )
    except _MALFORMED:
        sound = False
    if not sound:
        raise PointError("damaged", f"cannot read {record.directory / 'state.json'}: a value is malformed")
    return state


def _unreached_problems(project: Project, record: Record, tip: str, points: PointChecks) -> Iterator[Problem]:
    stands = f"{_name(record)} stands on {short(tip)}"
    if tip not in project.git.objects or not points.is_sound(tip):
        repair = partial(_forget_tip, project, record, tip)
        yield Problem("session", f"{stands}, which is gone or damaged", damage=True, repair=repair)
    elif tip not in project.branches.everything().values():  # or a save has landed during the check
        message = f"{stands}, which no ref keeps from git gc"
        yield Problem("session", message, damage=True, repair=partial(_pin, project, record, tip))


def _idle_problems(project: Project, record: Record, state: State) -> Iterator[Problem]:
    idle = f"{_name(record)} has been idle for {_IDLE_DAYS} days"
    pins = sorted(project.git.refs.under(f"{PINS}{record.key}/").values())
    for tip in (
        short(id) for id in pins if not (is_readable(project.load, id) and project.load(id).is_draft)
    ):
        yield Problem("session", f"{idle}, and only it keeps {tip}", f"point branch rescued-{tip} {tip}")
    if not pins and _can_retire(project, record, state):
        yield Problem("session", idle, repair=partial(_retire, project, record))


def _name(record: Record) -> str:
    return f"the Session in {record.directory}"


def _settle(project: Project, record: Record) -> None:
    """Complete or drop the save, by taking the Session's lock."""
    with session.holding_record(project, record):
        pass


def _pin(project: Project, record: Record, tip: str) -> None:
    with session.holding_record(project, record) as held:
        if tip in (held.state.tips or ()):
            project.branches.pin(record.key, [tip], project.branches.local().values())


def _forget_tip(project: Project, record: Record, tip: str) -> str:
    with session.holding_record(project, record) as held:
        tips = [id for id in held.state.tips or () if id != tip]
        held.write(held.state._replace(tips=tips or None))
    return "if that Session goes on, choose its parents with point resume"


def _reset(project: Project, record: Record) -> str:
    """Set a Session's state aside. Its ledger and pins stay, and with them its boundary and Points."""
    with record.lock():
        aside = captures.set_aside(project.git, record.directory / "state.json")
    return f"it is now {aside}. That Session follows master until it runs point resume"


def _is_idle(record: Record) -> bool:
    files = [path for path in record.directory.glob("*") if path.name != "guard"]
    return time.time() - max((path.stat().st_mtime for path in files), default=0) > _IDLE_DAYS * 86400


def _can_retire(project: Project, record: Record, state: State) -> bool:
    """Tell whether a Session's state can shrink: not if it is detached, or has a save or capture open."""
    busy = state.unreported or any(slot.path for slot in captures.slots_of(project.git, record.key).values())
    return bool(state.branch) and not busy and (state != _retired(state) or record.saves().path.exists())


def _retired(state: State) -> State:
    """Keep only the branch and the boundary, since a runtime can go on with a transcript of any age."""
    return State(branch=state.branch, cursors=state.cursors, origin=state.origin)


def _retire(project: Project, record: Record) -> None:
    with session.holding_record(project, record) as held:
        if _is_idle(record) and _can_retire(project, record, held.state):
            held.write(_retired(held.state))
            record.saves().path.unlink(missing_ok=True)
            (record.directory / "reading.json").unlink(missing_ok=True)


def capture_problems(project: Project) -> Iterator[Problem]:
    """Check the captures and receipts of each Session that is not in use, and list cancelled captures."""
    git = project.git
    owners = {record.key: record for record in all_records(git)}
    for git_dir, slot in captures.all_slots(git):
        owner = owners.get(slot.key)
        if owner and is_in_use(git, owner):
            continue
        if not _has_sound_receipt(slot):
            yield _unreadable(project, owner, captures.directory_of(git_dir) / f"{slot.key}.receipt")
        yield from _waiting_problems(project, git_dir, slot, owner)
    for path in sorted(captures.kept_dir(git).glob("*.jsonl")):
        yield Problem("capture", f"{path} holds the events of a cancelled capture", _saving_hint(path))


def _has_sound_receipt(slot: Slot) -> bool:
    """Tell whether a receipt can be read, or there is none."""
    try:
        if (receipt := slot.receipt()) is None:
            return True
        Saved(**receipt["saved"])
    except (PointError, *_MALFORMED):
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
    except (PointError, OSError, IndexError, *_MALFORMED):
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
            aside = captures.set_aside(project.git, path)
        return f"it is now {aside}" + _salvage(project, aside)

    return Problem("capture", f"cannot read {path}", damage=True, repair=set_aside)


def _end(project: Project, git_dir: Path, slot: Slot, capture: Capture) -> None:
    """Make the Point of a claimed capture, or else cancel it."""
    with session.project_in(project, git_dir) as there, holding(there, caller_of(capture)) as held:
        if (current := slot.read()) is None or current.id != capture.id:
            return
        if (commit := slot.claimed_commit) and commit in there.git.objects:
            link(held, capture)
            return
        keep_given(held)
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
    return f"\nif its events came from a file or stdin, and not a transcript: {_saving_hint(path)}"


def _saving_hint(path: Path) -> str:
    return f"point stash {quoted(path)} && rm {quoted(path)}"
