"""Push to a Git bundle and fetch from one, for a machine that cannot reach the remote."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from dulwich.bundle import Bundle, write_bundle
from dulwich.client import BundleClient
from dulwich.object_format import SHA1
from dulwich.objects import ObjectID, valid_hexsha
from dulwich.pack import UnpackedObject
from dulwich.refs import Ref

from pointgit.git.files import Files
from pointgit.git.history import shallow
from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport.connection import (
    Choose,
    Connection,
    Options,
    Plan,
    Refusal,
    check_format,
    file_errors,
)
from pointgit.git.transport.outgoing import ObjectWalk, pack_records
from pointgit.model.errors import PointError

_SIGNATURES = (b"# v2 git bundle\n", b"# v3 git bundle\n")
_CHUNK = 2**20


class BundleFile(Connection):
    """Treat a bundle as a remote. A push writes it anew, with all that this connection has pushed."""

    def __init__(self, git: GitRepository, options: Options, path: Path) -> None:
        super().__init__(git, options)
        self._path = path
        self._pushed: dict[str, str] = {}

    @file_errors()
    def fetch(
        self, prefix: str, choose: Choose, haves: Iterable[str], shared: Iterable[str] = ()
    ) -> dict[str, str]:
        bundle, refs = self._read_header()
        self.lacking = [id.decode() for id, _ in bundle.prerequisites if id.decode() not in self._git.objects]
        self.code = [name.removeprefix("refs/heads/") for name in refs if name.startswith("refs/heads/")]
        refs = {name: id for name, id in refs.items() if name.startswith(prefix)}
        if list(choose(dict(refs))):
            # dulwich's own fetch would hold the whole pack in memory.
            with self._path.open("rb") as file:
                BundleClient._skip_to_pack_data(file, bundle.version or 2)
                self._inbox.receive(iter(partial(file.read, _CHUNK), b""))
        return refs

    @file_errors()
    def push(self, plan: Plan, *, haves_prefix: str) -> dict[str, Refusal | None]:
        self._check_replaceable()
        updates = {ref: id for ref, id in plan(dict(self._pushed)).items() if id}
        if not updates:
            return {}
        refs, walk = self._pushed | updates, ObjectWalk(self._git)
        commits = walk.new_commits(list(refs.values()), self.assumed)
        if shallow(self._git).intersection(commits):
            reason = "missing necessary objects: a shallow clone lacks the history below"
            return dict.fromkeys(updates, Refusal(reason))
        below = {*refs.values(), *(parent for id in commits for parent in walk.parents(id))}
        self._write(refs, sorted(below.difference(commits)), walk.missing(refs.values(), self.assumed))
        self._pushed = refs
        return dict.fromkeys(updates)

    def _write(self, refs: dict[str, str], prerequisites: list[str], ids: list[str]) -> None:
        objects = self._git.objects
        with closing(Bundle()) as bundle, Files(None).replacing(self._path) as file:
            bundle.version = None
            bundle.capabilities = {} if objects.format is SHA1 else {"object-format": objects.format.name}
            bundle.prerequisites = [(ObjectID(id.encode()), b"") for id in prerequisites]
            bundle.references = {Ref(os.fsencode(name)): ObjectID(id.encode()) for name, id in refs.items()}
            bundle.pack_data = _Contents(self._git, ids, self._options)
            write_bundle(file, bundle)

    def _check_replaceable(self) -> None:
        """Refuse to write over a file that may be the only copy of something."""
        tips = self._read_header()[1].values() if self._path.exists() and self._path.stat().st_size else ()
        if not all(map(ObjectWalk(self._git).holds, tips)):
            message = f"{self.where} holds commits that this repository lacks"
            raise PointError("conflict", message, "give the new bundle another name")

    def _read_header(self) -> tuple[Bundle, dict[str, str]]:
        """Return what the bundle says of itself, and its refs."""
        if not self._path.exists():
            raise PointError("transport", f"{self.where} does not exist", "check the bundle's path")
        try:
            with self._path.open("rb") as file:
                if file.read(len(_SIGNATURES[0])) not in _SIGNATURES:
                    raise ValueError("it does not start like one")
            bundle = BundleClient._open_bundle(str(self._path))
            if not all(map(valid_hexsha, [*bundle.references.values(), *dict(bundle.prerequisites)])):
                raise ValueError("an id in it is garbled")
        except ValueError:
            message = f"{self.where} is no Git bundle, or its first lines are damaged"
            raise PointError(
                "input", message, "check the name; a bundle must be copied as a binary file"
            ) from None
        check_format(self._git, bundle.capabilities.get("object-format") or "sha1", self.where)
        refs = {os.fsdecode(name): id.decode() for name, id in bundle.references.items()}
        return bundle, {name: id for name, id in refs.items() if is_valid_name(name)}


class _Contents:
    """Give dulwich a bundle's objects one at a time. Its own builder holds them all, and knows only SHA-1."""

    def __init__(self, git: GitRepository, ids: list[str], options: Options) -> None:
        self.object_format = git.objects.format
        self._count = len(ids)
        self._records = pack_records(git.objects, ids, options.progress)

    def __len__(self) -> int:
        return self._count

    def iter_unpacked(self) -> Iterator[UnpackedObject]:
        return self._records

    def close(self) -> None:
        """Release nothing, since nothing is held."""
