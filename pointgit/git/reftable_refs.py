"""Keep refs in a stack of reftables, behind dulwich's refs interface.

dulwich's own container takes no lock, so it loses updates, and gives a linked worktree the main one's HEAD.
Git waits only 100 ms for `tables.list.lock`, so nothing slow happens here while that is held.
"""

from __future__ import annotations

import heapq
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import groupby, takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any

from dulwich.objects import ZERO_SHA, ObjectID
from dulwich.refs import HEADREF, SYMREF, Ref, RefsContainer, is_per_worktree_ref

from pointgit.git import reftable
from pointgit.git.files import Files, Locked, Locks, attempts, rename, sync_directory
from pointgit.git.objects.reading import Signature
from pointgit.git.reftable import DELETED, ID, LOGS, REFS, SYMBOLIC, LogEntry, Record, Table
from pointgit.model.errors import PointError
from pointgit.system import patiently

# One lock guards all refs, and Git holds it while a reference-transaction hook runs.
_LOCK_SECONDS = 10.0
_MISSING_TABLE_SECONDS = 1.0
# Merging costs as many syncs as an update, so it waits until there is some to do.
_UNMERGED_TABLES = 6


class Stack:
    """Read the tables that one `tables.list` names, of which the newest has the last word."""

    def __init__(self, git_dir: Path) -> None:
        self.directory = git_dir / "reftable"
        self.list_file = self.directory / "tables.list"
        self._open: dict[str, Table] = {}

    def tables(self) -> dict[str, Table]:
        """Return the tables as they are now, by name and oldest first."""
        for _ in attempts(_MISSING_TABLE_SECONDS):
            with suppress(FileNotFoundError):  # a table was merged into another since the list was read
                names = os.fsdecode(patiently(self.list_file.read_bytes)).split()
                self._open = found = {
                    name: self._open.get(name) or Table(self.directory / name) for name in names
                }
                return found
        message = f"{self.list_file} is missing, or names a missing table"
        raise PointError("damaged", message, "restore it from a backup")

    def records(self, section: bytes, prefix: bytes) -> Iterator[Record]:
        """Yield the records whose keys start so, in order."""
        found = _merged(list(self.tables().values()), section, prefix)
        return (record for record in found if record.type != DELETED)

    def log(self, name: bytes) -> Iterator[LogEntry]:
        """Yield a ref's log, newest first. An entry with two zero ids only says that the log exists."""
        id_bytes = next((table.id_bytes for table in self.tables().values()), 0)
        return (reftable.log_entry(record, id_bytes) for record in self.records(LOGS, name + b"\0"))


class RefTables(RefsContainer):
    """Read and change the refs that all worktrees share, and those of one worktree, such as HEAD."""

    def __init__(
        self,
        common_dir: Path,
        git_dir: Path,
        files: Files,
        locks: Locks,
        id_bytes: int,
        block_bytes: Callable[[], int] = lambda: 0,
    ) -> None:
        """`block_bytes` gives `reftable.blockSize`, or 0 for the usual. Settings are read after HEAD."""
        super().__init__()
        self._block_bytes = block_bytes
        self._shared = Stack(common_dir)
        self._own = self._shared if git_dir == common_dir else Stack(git_dir)
        self._files, self._locks, self._id_bytes = files, locks, id_bytes
        self._names: list[bytes] = []
        self._start_logs = False

    @contextmanager
    def locked(self, *names: str, break_stale: bool = False, start_logs: bool = False) -> Iterator[RefTables]:
        """Yield a container that moves some refs together: a branch, and HEAD if that names it.

        The lock is taken only for the move, which compares again. It guards all refs, so it is never broken.
        """
        held = copy(self)
        held._names, held._start_logs = list(dict.fromkeys(map(os.fsencode, names))), start_logs
        yield held

    def listed(self, prefix: str, *, broken: bool = False) -> dict[str, bytes]:
        """Return what each shared ref below a prefix holds."""
        records = self._shared.records(REFS, os.fsencode(prefix))
        return {os.fsdecode(record.key): self._content(record) for record in records}

    def file(self, name: str) -> None:
        """Return nothing, since no ref has a file of its own."""

    def allkeys(self) -> set[Ref]:
        stacks = (self._shared, self._own)
        return {
            Ref(key) for stack in stacks for key, *_ in stack.records(REFS, b"") if self._stack(key) is stack
        }

    def get_packed_refs(self) -> dict[Ref, ObjectID]:
        return {}

    def read_loose_ref(self, name: Ref) -> bytes | None:
        for table in reversed(self._stack(name).tables().values()):
            if record := table.find(REFS, name):
                return None if record.type == DELETED else self._content(record)
        return None

    def set_symbolic_ref(self, name: Ref, other: Ref, *_: Any, **__: Any) -> None:
        with self._changing([name]) as changes:
            change = changes[self._stack(name)]
            change.refs.append(reftable.symbolic_record(name, other, change.update))

    def set_if_equals(
        self,
        name: Ref,
        old_ref: ObjectID | None,
        new_ref: ObjectID,
        committer: bytes | None = None,
        timestamp: int | None = None,
        timezone: int | None = None,
        message: bytes | None = None,
    ) -> bool:
        names, new = self._names or [name], bytes.fromhex(new_ref.decode())
        with self._changing(names) as changes:
            followed = [self.follow(Ref(each)) for each in names]
            old = followed[0][1]
            if any(chain[-1] != name for chain, _ in followed) or old_ref not in (None, old or ZERO_SHA):
                return False
            change = changes[self._stack(name)]
            change.refs.append(Record(name, ID, new, change.update))
            ids = bytes.fromhex((old or b"").decode()).rjust(len(new), b"\0") + new
            who = Signature(os.fsdecode(committer or b""), timestamp or 0, timezone or 0)
            for each in names:
                change = changes[stack := self._stack(each)]
                if message is not None and (self._start_logs or any(stack.log(each))):
                    entry = reftable.log_record(each, change.update, ids, who, message, self._block_bytes())
                    change.logs.append(entry)
        return True

    def remove_if_equals(self, name: Ref, old_ref: ObjectID | None, *_: Any, **__: Any) -> bool:
        with self._changing([name]) as changes:
            if old_ref not in (None, self.follow(name)[1]):
                return False
            change = changes[self._stack(name)]
            change.refs.append(Record(name, DELETED, number=change.update))
            change.logs += self._log_deletions(name)
        return True

    def discard(self, name: str) -> None:
        """Delete a ref such as REVERT_HEAD, if it is there."""
        if self.read_loose_ref(ref := Ref(os.fsencode(name))):
            self.remove_if_equals(ref, None)

    def delete_log(self, name: str) -> None:
        with self._changing([ref := os.fsencode(name)]) as changes:
            changes[self._stack(ref)].logs += self._log_deletions(ref)

    def _log_deletions(self, name: bytes) -> list[Record]:
        return [Record(record.key, DELETED) for record in self._stack(name).records(LOGS, name + b"\0")]

    def _stack(self, name: bytes) -> Stack:
        return self._own if is_per_worktree_ref(name) else self._shared

    def _content(self, record: Record) -> bytes:
        if record.type == SYMBOLIC:
            return SYMREF + reftable.symbolic_target(record)
        return record.value[: self._id_bytes].hex().encode()

    @contextmanager
    def _changing(self, names: Sequence[bytes]) -> Iterator[dict[Stack, _Change]]:
        """Lock the stacks of some refs, and add a table to each with what the block has put down for it."""
        stacks = dict.fromkeys(self._stack(name) for name in sorted(names, key=lambda name: name != HEADREF))
        block_bytes = self._block_bytes()
        with ExitStack() as held:
            temporaries = [
                held.enter_context(self._locks.hold(each.list_file, _LOCK_SECONDS)) for each in stacks
            ]
            changes = {stack: _Change(stack.tables()) for stack in stacks}
            yield changes
            records = (record for each in changes.values() for record in each.refs + each.logs)
            if any(record.room_left(block_bytes) < 0 for record in records):
                message = "the name of this ref or of its committer is too long for a reftable"
                raise PointError("name", message, "choose a shorter one")
            for (stack, change), temporary in zip(changes.items(), temporaries, strict=True):
                if change.refs or change.logs:
                    updates = change.update, change.update
                    content = reftable.serialize(change.refs, sorted(change.logs), updates, self._id_bytes)
                    self._install(stack, temporary, content, updates, before=list(change.tables), after=[])
        for stack in stacks:
            sync_directory(stack.directory)
            with suppress(OSError, Locked):  # the update has been made, and the next one can merge
                self._merge(stack)

    def _install(
        self,
        stack: Stack,
        temporary: Path,
        content: bytes,
        updates: tuple[int, int],
        before: list[str],
        after: list[str],
    ) -> None:
        """Add a table between two parts of the list. The caller holds the lock."""
        name = f"0x{updates[0]:012x}-0x{updates[1]:012x}-{os.urandom(4).hex()}.ref"
        names = os.fsencode("".join(f"{each}\n" for each in [*before, name, *after]))
        for path, data in ((stack.directory / name, content), (stack.list_file, names)):
            self._files.create(temporary, data)
            rename(temporary, path)

    def _merge(self, stack: Stack) -> None:
        """Merge the newest tables until the one below is twice their size, so that they stay few."""
        tables = stack.tables()
        names, found = list(tables), list(tables.values())
        start, total = len(found), 0
        while start and (not total or found[start - 1].size < 2 * total):
            start, total = start - 1, total + found[start - 1].size
        chosen, older, parts = names[start:], found[:start], found[start:]
        if len(names) <= _UNMERGED_TABLES or len(chosen) < 2:
            return
        refs, logs = (list(_still_needed(parts, older, section)) for section in (REFS, LOGS))
        updates = parts[0].first_update, parts[-1].last_update
        content = reftable.serialize(refs, logs, updates, self._id_bytes)
        with self._locks.hold(stack.list_file, 0) as temporary:
            now, present = list(stack.tables()), os.listdir(stack.directory)
            # Git locks the tables that it is merging, and does so only while it holds the list's lock.
            if now[: len(names)] != names or any(f"{name}.lock" in present for name in chosen):
                return
            self._install(stack, temporary, content, updates, before=names[:start], after=now[len(names) :])
        sync_directory(stack.directory)
        # Other unlisted tables are left to `git gc`. If the list was damaged, they are the only copy.
        for name in chosen:
            (stack.directory / name).unlink(missing_ok=True)


class _Change:
    """Collect the records of the next table of a stack."""

    def __init__(self, tables: dict[str, Table]) -> None:
        self.tables = tables
        self.update = max((table.last_update for table in tables.values()), default=0) + 1
        self.refs: list[Record] = []
        self.logs: list[Record] = []


def _still_needed(tables: list[Table], older: list[Table], section: bytes) -> Iterator[Record]:
    """Yield the newest record for each key, but a deletion only while it hides a record of an older table.

    Each draft deletes the ref of the one before. Kept, those deletions would slow every listing.
    """
    for record in _merged(tables, section, b""):
        if record.type != DELETED or any(table.find(section, record.key) for table in older):
            yield record


def _merged(tables: list[Table], section: bytes, prefix: bytes) -> Iterator[Record]:
    """Yield the newest record for each key that starts so, deletions included."""
    key = attrgetter("key")
    found = heapq.merge(*(table.records(section, prefix) for table in reversed(tables)), key=key)
    return (
        next(same) for _, same in groupby(takewhile(lambda record: record.key.startswith(prefix), found), key)
    )
