"""Bring a clone in line with replaced Points: its branches, its Sessions, and events that wait in files.

A round moves each Session under its own lock, and then the branches. Saves go on meanwhile and may build on
an old Point, so rounds repeat until one moves nothing. Some ref reaches each old Point for as long as
anything stands on it, so a run that was killed needs no journal: the next one finds the same work.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pointgit.git.repository import GitRepository
from pointgit.model import dag, events
from pointgit.model.errors import PointError
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.segment import Line
from pointgit.operations.project import Project
from pointgit.operations.rewrite import scan
from pointgit.operations.rewrite.points import Replacements, Unchecked, WithAuthor
from pointgit.operations.save import session
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot
from pointgit.sessions.state import Record, all_records, read, write
from pointgit.store.branches import HEADS, PINS, meant_for, pin_ref


def give_author(project: Project, person: str) -> bool:
    """Replace the unpublished Points that have no author, and all above them. Tell whether there were any."""
    with scan.guard(project):
        points = WithAuthor(project, person)
        Relocation(project, points, Scrubber(project.git, project.redactor, False), Unchecked()).run()
    return bool(points.replaced)


class Relocation:
    """Move refs and state. A method that returns a bool tells whether anything was on an old Point."""

    def __init__(
        self, project: Project, points: Replacements, scrubber: Scrubber, unchecked: Unchecked
    ) -> None:
        self._project, self._git, self._branches = project, project.git, project.branches
        self._points, self._scrubber, self._unchecked = points, scrubber, unchecked
        self._moved_branches: set[str] = set()

    def run(self) -> set[str]:
        """Move everything, and return the branches that moved."""
        while self._round():
            pass
        return self._moved_branches

    def _round(self) -> bool:
        moved, keys = False, set()
        for record in all_records(self._git):
            keys.add(record.key)
            with self._unchecked.noting(), session.holding_record(self._project, record):
                moved |= self._move_session(record)
        for key in self._stray_keys() - keys:
            moved |= self._move_pins(key)
            self._clean_slots(key)
        moved |= self._move_branches()
        return moved or keys != self._session_keys()

    def _session_keys(self) -> set[str]:
        return {record.key for record in all_records(self._git)}

    def _stray_keys(self) -> set[str]:
        """Find the pins and captures whose Session's record was deleted by hand."""
        keys = {name.partition("/")[0] for name in self._branches.pins()}
        keys |= {slot.key for _, slot in captures.all_slots(self._git)}
        return keys - self._session_keys()

    def _move_session(self, record: Record) -> bool:
        state = record.read()
        self._points.scan(tip for tip in state.points if tip in self._git.objects)
        tips = state.tips and self._points.ids_for(state.tips)
        drafts = state.drafts and self._points.ids_for(state.drafts)
        self._clean_slots(record.key)
        for tip in {*(tips or ()), *drafts}.difference(state.points):
            self._pin(record.key, tip)
        self._move_saves(record)
        self._move_reading(record)
        new = state._replace(
            tips=tips,
            drafts=drafts,
            brief=state.brief and self._points.ids_for(state.brief),
            delivered=state.delivered and self._points.ids_for(state.delivered),
            cursors=self._scrubber.cursors(state.cursors),
            unreported=state.unreported and self._moved_save(state.unreported),
        )
        if new != state:
            record.write(new)
        return self._move_pins(record.key) or tips != state.tips

    def _move_saves(self, record: Record) -> None:
        """Add the replacements to a Session's list of saves, in order, since a resume looks at the last."""
        saves = record.saves()
        saves.add(id for id in self._points.ids_for(list(saves)) if id not in saves)

    def _move_reading(self, record: Record) -> None:
        """Update the record of what a Session last read."""
        last = read(record)
        moved = last._replace(
            revisions=last.revisions and list(map(self._scrubber.text, last.revisions)),
            tips=last.tips and self._points.ids_for(last.tips),
            had=last.had and self._points.ids_for(last.had),
            focus=last.focus and self._scrubber.text(last.focus),
            outlined=last.outlined and self._points.ids_for(last.outlined),
        )
        if moved != last:
            write(record, self._git.files, moved)

    def _move_pins(self, key: str) -> bool:
        moved = False
        for name, old in self._git.refs.under(f"{PINS}{key}/").items():
            self._points.scan([old])
            if old in self._points.replaced:
                self._pin(key, self._points.id_for(old))
                self._branches.move(f"{PINS}{key}/{name}", old, None)
                moved = True
        return moved

    def _move_branches(self) -> bool:
        with self._branches.guard():
            old = self._branches.local()
            self._points.scan(old.values())
            new = {name: self._points.id_for(tip) for name, tip in old.items()}
            if new == old:
                return False
            self._moved_branches.update(name for name in old if new[name] != old[name])
            self._pin_latecomers()
            for name, tip in _rejoined(self._project.load, old, new).items():
                if tip != old[name]:
                    # With core.logAllRefUpdates=always, it would keep the old Points from being pruned.
                    self._git.refs.delete_log(HEADS + name)
                    self._branches.move(HEADS + name, old[name], tip)
        return True

    def _pin_latecomers(self) -> None:
        """Pin the old Points on which a Session has resumed or saved since it was moved in this round."""
        for record in all_records(self._git):
            with self._unchecked.noting():
                state = record.read()
                saving = [state.intent["saved"]["point"]] if state.intent else []
                for tip in self._points.replaced.keys() & {*state.points, *saving}:
                    self._pin(record.key, tip)

    def _clean_slots(self, key: str) -> None:
        """Clean a Session's captures, and update their receipts."""
        for slot in captures.slots_of(self._git, key).values():
            with self._unchecked.noting():
                self._scrubber.capture(slot)
                if (receipt := slot.receipt()) and (moved := self._moved_save(receipt)) != receipt:
                    slot.write_receipt(moved)

    def _moved_save(self, holder: Mapping[str, Any]) -> dict[str, Any]:
        """Return a receipt or an unreported save, with the replacements of the Points that it names."""
        saved = dict(holder["saved"])
        if replaced := self._points.replaced.get(saved["point"]):
            saved |= {
                "point": replaced.new,
                "title": replaced.title,
                "ref": saved["ref"].replace(replaced.old, replaced.new),
                "parents": self._points.ids_for(saved["parents"]),
                "points": self._points.ids_for(saved["points"]),
                "redactions": saved["redactions"] + len(replaced.kinds),
            }
        return {**holder, "saved": {**saved, "title": self._scrubber.text(saved["title"])}}

    def _pin(self, key: str, tip: str) -> None:
        self._branches.move(pin_ref(key, tip), None, tip)


def _rejoined(load: dag.Load, old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Advance each branch in `new` to any tip that diverged only by being saved during a redact."""
    tips = dict(new)
    for name in old:
        branch = meant_for(name)
        if branch == name or branch not in old or not dag.is_readable(load, old[branch]):
            continue
        if not dag.contains(load, [old[name]], old[branch]) and dag.contains(
            load, [tips[name]], tips[branch]
        ):
            tips[branch] = tips[name]
    return tips


class Scrubber:
    """Take secrets out of what is kept outside Points. A dry run only counts them."""

    def __init__(self, git: GitRepository, redactor: Redactor, dry_run: bool) -> None:
        self._git, self._redactor, self._dry_run = git, redactor, dry_run
        self.found: dict[Path, int] = {}
        """How many secrets each file held."""

    def text(self, text: str) -> str:
        return self._redactor.text(text)[0]

    def cursors(self, cursors: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
        """Drop each cursor that quotes a secret. A cursor is only a shortcut."""
        scan = self._redactor.lines
        return {name: cursor for name, cursor in cursors.items() if not scan(events.encode(dict(cursor)))[1]}

    def capture(self, slot: Slot) -> None:
        """Clean a capture, under its Session's lock."""
        path, capture = slot.path, slot.read()
        if path is None or capture is None:
            return
        cleaned, in_details = self._details(capture)
        try:
            in_lines = sum(len(self._redactor.lines(line.data)[1]) for line in slot.lines())
        except ValueError:
            raise PointError("damaged", f"cannot read the events in {path}") from None
        if in_details or in_lines:
            self.found[path] = in_details + in_lines
        if self._dry_run:
            return
        if path.suffix != ".lapsed":  # a crash of release 0.1.0 could leave one behind its successor
            path.with_suffix(".lapsed").unlink(missing_ok=True)
        if in_lines or cleaned != capture:
            slot.write(map(self._line, slot.lines()), lambda: cleaned)

    def segments(self) -> None:
        """Clean the files that were kept for a later `point stash`, or set aside as damaged."""
        for directory in (captures.kept_dir(self._git), captures.set_aside_dir(self._git)):
            for path in sorted(directory.glob("*")):
                if path.suffix != ".tmp":
                    self._file(path)

    def _details(self, capture: Capture) -> tuple[Capture, int]:
        """Clean all of a capture but its events, and count the secrets."""
        message, in_message = self._redactor.text(capture.message or "")
        git, in_git = self._redactor.manifest(dict(capture.git))
        cleaned = capture._replace(
            message=message or None,
            message_redactions=capture.message_redactions + len(in_message),
            git=git,
            cursors=self.cursors(capture.cursors),
        )
        return cleaned, len(in_message) + len(in_git)

    def _line(self, line: Line) -> Line:
        data, kinds = self._redactor.lines(line.data)
        return Line(data, line.keys, line.redactions + len(kinds))

    def _file(self, path: Path) -> None:
        if count := sum(len(kinds) for _, kinds in self._rows(path)):
            self.found[path] = count
            if not self._dry_run:
                with self._git.files.replacing(path) as file:
                    file.writelines(row for row, _ in self._rows(path))

    def _rows(self, path: Path) -> Iterator[tuple[bytes, list[str]]]:
        """Clean a file line by line, since one that was set aside or edited need not be JSON."""
        with path.open("rb") as file:
            for row in file:
                try:
                    events.decode(row, path.name)
                except PointError:
                    text, kinds = self._redactor.text(row.decode("utf-8", "replace"))
                    yield text.encode(), kinds
                else:
                    yield self._redactor.lines(row)
