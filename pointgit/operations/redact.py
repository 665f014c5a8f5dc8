"""Taking secrets out of the unpublished history, and out of everything that could bring them back.

A round moves each Session under its own lock, and then the branches. Saves go on meanwhile and may build on
an old Point, so rounds repeat until one moves nothing. Some ref reaches each old Point for as long as
anything stands on it, so a run that was killed needs no journal: the next one finds the same work.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from pointgit.git.checkouts import git_dirs
from pointgit.model import dag, events
from pointgit.model.errors import Incomplete, Kind, PointError
from pointgit.model.point import short
from pointgit.model.secrets.manifests import redacted_manifest
from pointgit.model.segment import Line
from pointgit.operations import leaks, records
from pointgit.operations.project import Project
from pointgit.operations.replacing import Replaced, Replacements, parents_first
from pointgit.sessions import captures, reading
from pointgit.sessions.captures import Slot
from pointgit.sessions.state import Record, State, all_records
from pointgit.store.branches import HEADS, PINS, meant_for, pin_ref

MIN_LITERAL, MAX_LITERAL = 4, 100_000
_SHOWN = 5


class Exposed(NamedTuple):
    """A Point that keeps its secrets, because others may have it."""

    point: str
    kinds: Sequence[str]
    published: bool
    """False if a push tried to send it, and no remote is known to hold it."""


class Redacted(NamedTuple):
    dry_run: bool
    replaced: Sequence[Replaced]
    """Parents first."""
    redactions: int
    """Secrets removed from Points and from files."""
    branches: Sequence[str]
    """The Point Branches that moved."""
    files: Sequence[str]
    """The captures and kept segments that held secrets."""
    exposed: Sequence[Exposed]
    unchecked: Sequence[str]
    """What is wrong with each Point or file that could not be read."""


def redact(
    project: Project,
    literal: str | None = None,
    *,
    dry_run: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Redacted:
    """Raises `Incomplete` if a secret may remain, once all the others are gone."""
    literals = _forms_of(literal)
    with nullcontext() if dry_run else leaks.guard(project):
        published = set(parents_first(project, project.branches.tracking().values(), set()))
        frozen = published | set(parents_first(project, leaks.sent(project), set()))
        run = _Run(project, Replacements(project, literals, frozen, dry_run, progress), dry_run)
        run.finish()
    found = run.replacements
    result = Redacted(
        dry_run=dry_run,
        replaced=list(found.replaced.values()),
        redactions=sum(len(each.kinds) for each in found.replaced.values()) + sum(run.files.values()),
        branches=[found.redactor.text(name)[0] for name in sorted(run.branches)],
        files=list(map(str, run.files)),
        exposed=[Exposed(id, kinds, id in published) for id, kinds in found.exposed.items()],
        unchecked=[*found.unreadable.values(), *run.unreadable],
    )
    named = [marked for name in project.branches.local() if (marked := found.redactor.text(name)[0]) != name]
    _refuse_remains(result, named)
    return result


class _Run:
    def __init__(self, project: Project, replacements: Replacements, dry_run: bool) -> None:
        self._project, self._git, self._dry_run = project, project.git, dry_run
        self.replacements = replacements
        self.branches: set[str] = set()
        self.files: dict[Path, int] = {}
        self.unreadable: dict[str, None] = {}

    def finish(self) -> None:
        for tip in self._project.branches.everything().values():
            self.replacements.of(tip)  # the long part, during which no save has to wait
        drafts = records.drafts(self._git)
        while self._round() and not self._dry_run:
            pass
        for directory in (captures.kept_dir(self._git), records.set_aside_dir(self._git)):
            for path in sorted(directory.glob("*")):
                if path.suffix != ".tmp":
                    self._clean_file(path)
        if self._dry_run:
            return
        for draft in drafts:
            draft.unlink(missing_ok=True)
        self._git.objects.sweep()  # a pack that a killed command was keeping would outlast the prune
        for name in self._project.branches.local():
            with self._noting_damage():
                self._project.branches.tidy(name)
        self._project.points.close()  # or it would write the old Points to a new cache
        if self._project.points.cache_dir.exists():
            shutil.rmtree(self._project.points.cache_dir)

    def _round(self) -> bool:
        """Whether anything was still on an old Point."""
        moved, keys = False, set()
        for record in all_records(self._git):
            keys.add(record.key)
            with (
                self._noting_damage(),
                nullcontext() if self._dry_run else records.holding_record(self._project, record),
            ):
                moved |= self._move_session(record)
        # A record can be deleted by hand, and leave its pins and captures behind.
        strays = {name.partition("/")[0] for name in self._project.branches.pins()}
        strays |= {slot.key for top in git_dirs(self._git) for slot in captures.slots(self._git, top)}
        for key in strays - keys - {record.key for record in all_records(self._git)}:
            moved |= self._move_pins(key)
            self._clean_slots(key)
        return self._move_branches() or moved or keys != {record.key for record in all_records(self._git)}

    def _move_session(self, record: Record) -> bool:
        found, state = self.replacements, record.read()
        tips = state.tips and [found.of(tip) if tip in self._git.objects else tip for tip in state.tips]
        self._clean_slots(record.key)
        if self._dry_run:
            return False
        for tip in set(tips or ()) - set(state.tips or ()):
            self._project.branches.move(pin_ref(record.key, tip), None, tip)
        saves = set(record.saves())
        record.saves().add({found.known(id) for id in saves} - saves)
        self._move_reading(record)
        new = state._replace(
            tips=tips and list(dict.fromkeys(tips)),
            delivered=list(map(found.known, state.delivered)) or state.delivered,
            cursors=self._clean_cursors(state.cursors),
            unreported=state.unreported and self._moved_save(state.unreported),
        )
        if new != state:
            record.write(new)
        return self._move_pins(record.key) or new.tips != state.tips

    def _move_reading(self, record: Record) -> None:
        found, last = self.replacements, reading.read(record)
        moved = last._replace(
            revisions=last.revisions and [found.redactor.text(name)[0] for name in last.revisions],
            tips=last.tips and list(map(found.known, last.tips)),
            had=last.had and list(map(found.known, last.had)),
            focus=last.focus and found.redactor.text(last.focus)[0],
            outlined=last.outlined and list(map(found.known, last.outlined)),
        )
        if moved != last:
            reading.write(record, self._git.files, moved)

    def _move_pins(self, key: str) -> bool:
        moved = False
        for name, old in self._git.refs.under(f"{PINS}{key}/").items():
            if (new := self.replacements.of(old)) != old:
                self._project.branches.move(pin_ref(key, new), None, new)
                self._project.branches.move(f"{PINS}{key}/{name}", old, None)
                moved = True
        return moved

    def _move_branches(self) -> bool:
        branches, found = self._project.branches, self.replacements
        with nullcontext() if self._dry_run else branches.guard():
            old = branches.local()
            new = {name: found.of(tip) for name, tip in old.items()}
            self.branches.update(name for name, tip in old.items() if tip in found.replaced)
            if new == old:
                return False
            self._pin_latecomers()
            for name in filter(lambda name: name != meant_for(name) and meant_for(name) in old, old):
                # A save on one side of the change diverged from a branch that was still on the other.
                branch, load = meant_for(name), self._project.load
                if dag.is_readable(load, old[branch]) and not dag.contains(load, [old[name]], old[branch]):
                    new[branch] = new[name] if dag.contains(load, [new[name]], new[branch]) else new[branch]
            for name, tip in new.items():
                if tip != old[name]:
                    # With core.logAllRefUpdates=always, it would keep the old Points from being pruned.
                    (self._git.common_dir / "logs" / HEADS / name).unlink(missing_ok=True)
                    branches.move(HEADS + name, old[name], tip)
        return True

    def _pin_latecomers(self) -> None:
        """Hold on to the old Points of a Session that resumed or saved after its turn, until its next."""
        for record in all_records(self._git):
            state = State()
            with self._noting_damage():
                state = record.read()
            for tip in [*(state.tips or ()), *([state.intent["saved"]["point"]] if state.intent else ())]:
                if tip in self.replacements.replaced:
                    self._project.branches.move(pin_ref(record.key, tip), None, tip)

    def _clean_slots(self, key: str) -> None:
        for slot in records.slots_of(self._git, key).values():
            with self._noting_damage():
                self._clean_capture(slot)
                receipt = None if self._dry_run else slot.receipt()
                if receipt and (moved := self._moved_save(receipt)) != receipt:
                    slot.write_receipt(moved)

    def _clean_capture(self, slot: Slot) -> None:
        redactor, path, capture = self.replacements.redactor, slot.path, slot.read()
        if path is None or capture is None:
            return
        message, kinds = redactor.text(capture.message or "")
        git, in_git = redacted_manifest(redactor, dict(capture.git))
        cleaned = capture._replace(
            message=message or None,
            message_redactions=capture.message_redactions + len(kinds),
            git=git,
            cursors=self._clean_cursors(capture.cursors),
        )

        def lines() -> Iterator[Line]:
            for line in slot.lines():
                data, found = redactor.lines(line.data)
                yield Line(data, line.keys, line.redactions + len(found))

        try:
            in_lines = sum(len(redactor.lines(line.data)[1]) for line in slot.lines())
        except ValueError:
            raise PointError("damaged", f"cannot read the events in {path}") from None
        if count := len(kinds) + len(in_git) + in_lines:
            self.files[path] = count
        if self._dry_run:
            return
        if path.suffix != ".lapsed":  # a crash can leave one behind the capture that took its place
            path.with_suffix(".lapsed").unlink(missing_ok=True)
        if in_lines or cleaned != capture:
            if path.suffix == ".lapsed":
                path.rename(path.with_suffix(".pending"))
            slot.write(lines(), lambda: cleaned)
            if path.suffix == ".lapsed":
                slot.lapse()

    def _clean_file(self, path: Path) -> None:
        """Line by line, since a file that was set aside or edited need not be JSON."""
        redactor = self.replacements.redactor

        def rows() -> Iterator[tuple[bytes, list[str]]]:
            with path.open("rb") as file:
                for row in file:
                    try:
                        events.decode(row, path.name)
                    except PointError:
                        text, kinds = redactor.text(row.decode("utf-8", "replace"))
                        yield text.encode(), kinds
                    else:
                        yield redactor.lines(row)

        if count := sum(len(kinds) for _, kinds in rows()):
            self.files[path] = count
            if not self._dry_run:
                with self._git.files.replacing(path) as cleaned:
                    cleaned.writelines(row for row, _ in rows())

    def _clean_cursors(self, cursors: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
        """A cursor is only a shortcut, so one that quotes a secret is dropped."""
        lines = self.replacements.redactor.lines
        return {name: cursor for name, cursor in cursors.items() if not lines(events.encode(dict(cursor)))[1]}

    def _moved_save(self, holder: Mapping[str, Any]) -> dict[str, Any]:
        """A receipt or an unreported save, with the replacements of the Points that it names."""
        found, saved = self.replacements, dict(holder["saved"])
        if replaced := found.replaced.get(saved["point"]):
            saved |= {
                "point": replaced.new,
                "title": replaced.title,
                "ref": saved["ref"].replace(replaced.old, replaced.new),
                "parents": list(map(found.known, saved["parents"])),
                "points": list(map(found.known, saved["points"])),
                "redactions": saved["redactions"] + len(replaced.kinds),
            }
        return {**holder, "saved": {**saved, "title": found.redactor.text(saved["title"])[0]}}

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        """One damaged file must not keep the secrets in all the others."""
        try:
            yield
        except PointError as error:
            if error.kind not in ("damaged", "unsupported"):
                raise
            self.unreadable[error.message] = None


def _forms_of(literal: str | None) -> list[str]:
    if literal is None:
        return []
    if not MIN_LITERAL <= len(literal.strip()) <= MAX_LITERAL:
        message = f"the string to remove must have from {MIN_LITERAL} to {MAX_LITERAL:,} characters"
        raise PointError("input", message, "give the whole secret, and nothing else")
    plain = literal.strip().replace("\r\n", "\n")
    return list(dict.fromkeys((plain, plain.replace("\n", "\r\n"))))


def _refuse_remains(result: Redacted, named: Sequence[str]) -> None:
    problems, hints = [], []
    for published, state in ((True, "is published"), (False, "may have been sent by a push")):
        points = [each for each in result.exposed if each.published == published]
        problems += [
            f"{short(each.point)} {state}, so it keeps its secrets ({', '.join(sorted(set(each.kinds)))})"
            for each in points[:_SHOWN]
        ]
        problems += [f"and {len(points) - _SHOWN} more like that"] * (len(points) > _SHOWN)
    if result.exposed:
        hints.append(leaks.ROTATE)
    if named:
        problems += [f"the branch {name} has a secret in its name" for name in named]
        hints.append(leaks.RENAME)
    if result.unchecked:
        problems += [f"not checked: {cause}" for cause in result.unchecked[:_SHOWN]]
        hints.append("point doctor, then run point redact again")
    if problems:
        kind: Kind = "secret" if result.exposed or named else "damaged"
        raise Incomplete(kind, "\n".join(problems), "\n".join(hints), result)
