"""Every Session's record."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

from pointgit.model.errors import PointError
from pointgit.model.point import short
from pointgit.operations import records
from pointgit.operations.checks.findings import MALFORMED, UPGRADE, Problem, is_id, is_in_use
from pointgit.operations.checks.points import PointChecks
from pointgit.operations.project import Project
from pointgit.operations.standing import Intent
from pointgit.sessions.state import Record, State, all_records
from pointgit.store.branches import PINS

_IDLE_DAYS = 30


def session_problems(project: Project, reached: set[str], points: PointChecks) -> Iterator[Problem]:
    """`reached` are the Points that a ref keeps."""
    for record in all_records(project.git):
        if is_in_use(project.git.files, record):
            continue
        try:
            state = _checked_state(record)
        except PointError as error:
            if error.kind == "unsupported":
                yield Problem("session", error.message, UPGRADE)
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
    state = record.read()
    try:
        for intent in filter(None, (state.intent, state.unreported)):
            Intent.from_json(intent)
        sound = (
            all(map(is_id, [*(state.tips or ()), *state.delivered]))
            and all(isinstance(name, str | None) for name in (state.branch, state.origin))
            and all(isinstance(cursor, dict) for cursor in state.cursors.values())
        )
    except MALFORMED:
        sound = False
    if not sound:
        raise PointError("damaged", f"cannot read {record.directory / 'state.json'}: a value is malformed")
    return state


def _unreached_problems(project: Project, record: Record, tip: str, points: PointChecks) -> Iterator[Problem]:
    stands = f"{_name(record)} stands on {short(tip)}"
    if tip not in project.git.objects or not points.is_sound(tip):
        repair = partial(_step_off, project, record, tip)
        yield Problem("session", f"{stands}, which is gone or damaged", damage=True, repair=repair)
    elif tip not in project.branches.everything().values():  # or a save has landed during the check
        message = f"{stands}, which no ref keeps from git gc"
        yield Problem("session", message, damage=True, repair=partial(_pin, project, record, tip))


def _idle_problems(project: Project, record: Record, state: State) -> Iterator[Problem]:
    idle = f"{_name(record)} has been idle for {_IDLE_DAYS} days"
    pins = sorted(project.git.refs.under(f"{PINS}{record.key}/").values())
    for tip in map(short, pins):
        yield Problem("session", f"{idle}, and only it keeps {tip}", f"point branch rescued-{tip} {tip}")
    if not pins and _can_retire(project, record, state):
        yield Problem("session", idle, repair=partial(_retire, project, record))


def _name(record: Record) -> str:
    return f"the Session in {record.directory}"


def _settle(project: Project, record: Record) -> None:
    """Taking the lock completes or drops the save."""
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
        aside = records.set_aside(project.git, record.directory / "state.json")
    return f"it is now {aside}. That Session follows master until it runs point resume"


def _is_idle(record: Record) -> bool:
    files = [path for path in record.directory.glob("*") if path.name != "guard"]
    return time.time() - max((path.stat().st_mtime for path in files), default=0) > _IDLE_DAYS * 86400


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
