"""Mend dulwich's object store, which writes every loose object."""

from __future__ import annotations

import os
from functools import cached_property, partial
from pathlib import Path

from dulwich.object_format import ObjectFormat
from dulwich.object_store import DiskObjectStore
from dulwich.objects import Blob, ObjectID, ShaFile

from pointgit.git.files import DetourPath, Files, aborting_on_failure, attempts
from pointgit.git.objects.packs import KIND_NUMBERS
from pointgit.git.system import patiently
from pointgit.model.errors import PointError

# Higher levels take twice as long on transcripts, for a few percent. Git uses this level too.
_COMPRESSION = 1
_PATIENCE_SECONDS = 10.0


class DiskStore(DiskObjectStore):
    def __init__(self, path: Path, format: ObjectFormat, files: Files, alternates: list[str]) -> None:
        super().__init__(
            path,
            object_format=format,
            alternates=alternates,
            shared_perm=files.shared,
            fsync_object_files=True,
            loose_compression_level=_COMPRESSION,
        )

    def add_object(self, obj: ShaFile) -> None:
        """Write a loose object, and start again if `git gc` removes the temporary file or directory."""
        for _ in attempts(_PATIENCE_SECONDS):
            try:
                with aborting_on_failure():
                    return patiently(partial(super().add_object, obj))
            except FileNotFoundError:
                continue
        raise PointError("busy", f"{self.path} keeps losing files", "try again when `git gc` has ended")

    def unparsed(self, id: str, kind: str, content: bytes | bytearray, *, compress: bool = True) -> Unparsed:
        return Unparsed(id, kind, content, _COMPRESSION * compress)

    def _get_shafile_path(self, sha: ObjectID) -> str:
        """Give each writer a temporary file of its own, under a name that `git gc` clears after a crash."""
        path = super()._get_shafile_path(sha)
        return DetourPath(path, os.path.join(os.path.dirname(path), f"tmp_obj_{os.urandom(4).hex()}"))


class Unparsed(Blob):
    """Hold an object of any kind as bytes, since a malformed one that was fetched is not ours to judge."""

    def __init__(self, id: str, kind: str, content: bytes | bytearray, level: int) -> None:
        super().__init__()
        self.type_num = KIND_NUMBERS[kind]
        self.chunked = [bytes(content)]
        self._level = level
        self._id = ObjectID(id.encode())

    @cached_property
    def deflated(self) -> bytes:
        """Return the content of the object's loose file."""
        return super().as_legacy_object(self._level)

    def as_legacy_object(self, compression_level: int = -1) -> bytes:
        return self.deflated

    def get_id(self, object_format: ObjectFormat | None = None) -> ObjectID:
        return self._id
