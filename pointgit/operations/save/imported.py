"""What `point import` has saved, which no Session may save again.

The import cannot know which Session will go on with a transcript, or under what name. So it keeps a ledger
of its own, and each Session looks there when it reads.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pointgit.model.point import Point
from pointgit.operations.project import Project
from pointgit.operations.save.identity import Caller
from pointgit.operations.save.session import Standing
from pointgit.sessions.ledger import key_for
from pointgit.sessions.state import Record


def import_record(project: Project) -> Record:
    return Record(project.git, project.git.state_dir / "import")


def imported_keys(project: Project, cursor: Mapping[str, Any]) -> tuple[set[str], dict[str, int]]:
    """The imported events that may lie past a transcript's cursor, and what its next cursor should note.

    The ledger can be large, so a cursor notes its size, and it is read again only once it has grown.
    """
    record = import_record(project)
    if not record.directory.exists():
        return set(), {}
    importer = Standing(project, Caller(None, None, None, None), record)
    # An import that was killed may have a Point that its ledger lacks.
    landed = importer.landed_intent()
    keys = {key for id in landed.saved.points for key in keys_in(project.load(id))} if landed else set()
    ledger = record.ledger(importer.state)
    size = ledger.path.stat().st_size if ledger.path.exists() else 0
    if cursor.get("imported") != size:
        keys.update(ledger)
    return keys, {"imported": size}


def keys_in(point: Point) -> list[str]:
    """An adapter gives each event its key as its id."""
    return [key_for(id) for event in point.events if isinstance(id := event.get("id"), str)]
