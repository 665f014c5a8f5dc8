"""Take secrets out of the events that wait in files: captures, kept segments and what was set aside."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pointgit.git.repository import GitRepository
from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.segment import Line
from pointgit.operations.save import session
from pointgit.sessions import captures
from pointgit.sessions.captures import Capture, Slot


class Scrubber:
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
        for directory in (captures.kept_dir(self._git), session.set_aside_dir(self._git)):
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
