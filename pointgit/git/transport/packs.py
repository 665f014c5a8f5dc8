"""Storing the packs that arrive."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from pointgit.git.objects.gc_safety import kept_pack
from pointgit.git.objects.store import MissingObject
from pointgit.git.repository import GitRepository
from pointgit.git.transport.indexing import index_pack

# Past this much content, compressing each object again costs more than one more pack does.
_UNPACK_BYTES = 2**23


class Inbox:
    """Takes packs into a repository, and shields them from `git gc` until it is closed.

    dulwich syncs nothing, and leaves the pack open to pruning.
    """

    def __init__(self, git: GitRepository, *, limited: bool = True) -> None:
        """Only the user's own push is not `limited` in the size of an object."""
        self.arrived: set[str] = set()
        self._git = git
        self._limited = limited
        self._held = ExitStack()
        self._small: dict[Path, list[str]] = {}

    def receive(self, chunks: Iterable[bytes]) -> None:
        objects, config = self._git.objects, self._git.config
        kept = self._held.enter_context(kept_pack(objects.path / "pack", objects.format, self._git.files))
        with kept.draft.open("x+b") as file:
            file.writelines(chunks)
            file.flush()
            entries, checksum, size = index_pack(objects, file, self._limited)
            if not entries:
                return
            kept.install(file, entries, checksum)
        ids = [id.hex() for id, _, _ in entries]
        self.arrived.update(ids)
        limit = config.integer("fetch.unpackLimit", config.integer("transfer.unpackLimit", 100))
        if len(ids) < limit and size < _UNPACK_BYTES:
            self._small[kept.keep] = ids

    def sweep(self) -> None:
        """Clear up after commands that were killed."""
        self._git.objects.sweep()
        self._git.refs.recover()

    def close(self) -> None:
        self._held.close()
        while self._small:
            with suppress(MissingObject):  # no ref came to name it, and `git gc` has pruned it already
                self._unpack(*self._small.popitem())

    def _unpack(self, keep: Path, ids: list[str]) -> None:
        """Turn a small pack into loose objects. Not earlier, since nothing shields those from pruning."""
        objects = self._git.objects
        for id in ids:
            objects.loosen(id)
        objects.sync()
        # A `git gc` that began while the pack was kept counts on it, and drops the loose copies.
        if not objects.gc_is_running() and all(map(objects.is_loose, ids)):
            objects.close_packs()
            for suffix in (".idx", ".pack"):
                keep.with_suffix(suffix).unlink(missing_ok=True)
