"""Read refs, and move them by compare-and-swap, through dulwich's refs containers."""

from __future__ import annotations

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from dulwich.errors import RefFormatError
from dulwich.objects import ZERO_SHA, ObjectID
from dulwich.refs import HEADREF, SYMREF, DiskRefsContainer, Ref, SymrefLoop, check_ref_format

from pointgit.git.files import DetourPath, Files, Locks, aborting_on_failure, rename, sync_directory
from pointgit.git.objects.reading import Signature
from pointgit.model.errors import PointError
from pointgit.system import patiently

if TYPE_CHECKING:
    from pointgit.git.reftable_refs import RefTables

# Stands for a ref file with nothing in it. No id or symbolic ref looks like this.
_EMPTY = b"\0"
_PAGE_BYTES = 2**15


class Head(NamedTuple):
    branch: str | None
    """None when detached."""
    commit: str | None
    """None when unborn."""


class StoredRef(NamedTuple):
    content: str
    """An id, `ref: NAME`, or whatever damage has left."""
    file: Path | None
    """None unless the ref is a file of its own."""


class Refs:
    def __init__(self, container: RefFiles | RefTables, files: Files, locks: Locks, guard: Path) -> None:
        self.container = container
        self._files = files
        self._locks = locks
        self._guard = guard

    def head(self) -> Head:
        name, commit = self._resolve("HEAD")
        if commit is None:
            self.require_head()
        return Head(None if name == "HEAD" else name.removeprefix("refs/heads/"), commit)

    def require_head(self) -> None:
        """Refuse to go on without HEAD, as when a reftable's list has been emptied."""
        if not self.is_set("HEAD"):
            raise PointError("damaged", "HEAD is missing, so refs are lost", "restore them from a backup")

    def get(self, name: str) -> str | None:
        return self._resolve(name)[1]

    def target(self, name: str) -> str | None:
        """Return the ref that a symbolic ref names directly."""
        content = self.container.read_ref(_ref(name)) or b""
        return os.fsdecode(content.removeprefix(SYMREF)) if content.startswith(SYMREF) else None

    def under(self, prefix: str) -> dict[str, str]:
        """Return the refs below a prefix that ends in a slash, by the rest of their names, sorted."""
        found = {}
        for name, content in sorted(self.container.listed(prefix).items()):
            id = self._follow(name)[1] if content.startswith(SYMREF) else os.fsdecode(content)
            if id and is_object_id(id):
                found[name[len(prefix) :]] = id
        return found

    def survey(self, prefix: str) -> dict[str, StoredRef]:
        """Return all that is stored below a prefix, by full name, with the broken refs that `under` omits."""
        return {
            name: StoredRef(content.strip(_EMPTY)[:1000].decode(errors="replace"), self.container.file(name))
            for name, content in sorted(self.container.listed(prefix, broken=True).items())
        }

    def clash(self, name: str) -> str | None:
        """Return the ref, if any, that makes `name` impossible: `a` beside `a/b`."""
        parts = name.split("/")
        above = ("/".join(parts[:length]) for length in range(2, len(parts)))
        return next(filter(self.get, above), None) or min(self.container.listed(name + "/"), default=None)

    def swap(self, name: str, old: str | None, new: str | None, *, break_stale_lock: bool = False) -> bool:
        """Move a ref from `old` to `new`, where None is absent. Return False if it does not hold `old`.

        `break_stale_lock` is for a namespace where nothing holds a lock for long.
        """
        if not is_valid_name(name):
            raise PointError("name", f"{name!r} is not a valid ref name", "choose another name")
        with self._files.lock(self._guard):
            self.recover()
            if new is not None:
                name = self._follow(name)[0]
            if old is None and (other := self.clash(name)):
                raise PointError("name", f"{name} cannot exist beside {other}", "choose another name")
            with self.container.locked(name, break_stale=break_stale_lock) as held:
                if self.get(name) != old:  # dulwich would take a damaged ref for one that has moved
                    return False
                if new is None:
                    return old is None or held.remove_if_equals(_ref(name), _id(old))
                return held.set_if_equals(_ref(name), _id(old), _id(new))

    @contextmanager
    def holding_head(self, ref: str, *, start_logs: bool) -> Iterator[HeldHead]:
        """Get ready to move `ref`, which is HEAD's branch or HEAD itself. As files, both are locked now."""
        with self.container.locked("HEAD", ref, start_logs=start_logs) as held:
            yield HeldHead(held, ref)

    def is_set(self, name: str) -> bool:
        """Tell whether Git has marked an unfinished operation by a name such as REVERT_HEAD."""
        return bool(self.container.read_ref(_ref(name)))

    def unset(self, name: str) -> None:
        self.container.discard(name)

    def delete_log(self, name: str) -> None:
        self.container.delete_log(name)

    def recover(self) -> None:
        """Remove the locks of a Point that was killed, which would be in Git's way."""
        self._locks.recover()

    def _resolve(self, name: str) -> tuple[str, str | None]:
        name, content = self._follow(name)
        if content is not None and not is_object_id(content):
            raise PointError("damaged", f"{name} holds no object id", "point doctor")
        return name, content

    def _follow(self, name: str) -> tuple[str, str | None]:
        """Return the name that `name` leads to through symbolic refs, and what that holds."""
        try:
            names, content = self.container.follow(_ref(name))
        except SymrefLoop:
            raise PointError(
                "damaged", f"{name} is part of a loop of symbolic refs", "point doctor"
            ) from None
        return os.fsdecode(names[-1]), None if content is None else os.fsdecode(content)


class HeldHead(NamedTuple):
    container: RefFiles | RefTables
    ref: str

    def move(self, old: str | None, new: str, committer: Signature, reason: str) -> bool:
        """Move the ref, and log that for it and for HEAD."""
        person, words = os.fsencode(committer.person), b" ".join(os.fsencode(reason).split())
        when = committer.time, committer.offset
        return self.container.set_if_equals(_ref(self.ref), _id(old), _id(new), person, *when, words)


class RefFiles(DiskRefsContainer):
    """Mend dulwich's container for refs that are kept as files. It writes only what `locked` has yielded."""

    def __init__(self, common_dir: Path, git_dir: Path, files: Files, locks: Locks) -> None:
        super().__init__(common_dir, git_dir)
        self._common_dir, self._git_dir, self._files, self._locks = common_dir, git_dir, files, locks
        self._temporaries: dict[bytes, Path] = {}
        self._logged: set[bytes] = set()
        self._start_logs = False

    @contextmanager
    def locked(self, *names: str, break_stale: bool = False, start_logs: bool = False) -> Iterator[RefFiles]:
        """Take Git's locks on some refs, and yield a container that may change them."""
        held = copy(self)
        held._temporaries, held._logged, held._start_logs = {}, set(), start_logs
        with ExitStack() as locks:
            for name in dict.fromkeys(names):
                locks.callback(self._remove_empty_parents, name)
                lock = self._locks.hold(self._path(_ref(name)), break_stale=break_stale)
                held._temporaries[_ref(name)] = locks.enter_context(lock)
            yield held

    def listed(self, prefix: str, *, broken: bool = False) -> dict[str, bytes]:
        """Return what each ref below a prefix holds. `broken` adds those that cannot be named or read.

        Files are read before packed-refs, so a `git pack-refs` in between hides nothing.
        """
        found, skipped = {}, len(str(self._common_dir)) + 1
        for directory, _, files in os.walk(f"{self._common_dir}/{prefix}"):
            for name in (os.path.join(directory, file)[skipped:].replace(os.sep, "/") for file in files):
                if is_valid_name(name) or (broken and not name.endswith(".lock")):
                    try:
                        content = self._read_loose_ref_file(_ref(name))
                    except OSError:
                        if not broken:
                            raise
                        content = _EMPTY
                    if content:
                        found[name] = content
        packed = _PackedRefs(self._common_dir / "packed-refs")
        if broken:
            packed.check()
        return {os.fsdecode(name): id for name, id in packed.starting(os.fsencode(prefix))} | found

    def file(self, name: str) -> Path | None:
        path = self._path(_ref(name))
        return path if os.path.lexists(path) else None

    def discard(self, name: str) -> None:
        """Delete a ref such as REVERT_HEAD, if it is there."""
        self._path(_ref(name)).unlink(missing_ok=True)

    def delete_log(self, name: str) -> None:
        (self._common_dir / "logs" / name).unlink(missing_ok=True)

    def refpath(self, name: bytes) -> bytes:
        path = super().refpath(name)
        if temporary := self._temporaries.get(name):
            return cast(bytes, DetourPath(os.fsdecode(path), str(temporary)))
        return path

    def get_packed_refs(self) -> dict[Ref, ObjectID]:
        return cast("dict[Ref, ObjectID]", _PackedRefs(self._common_dir / "packed-refs"))

    def read_ref(self, refname: Ref) -> bytes | None:
        return super().read_ref(refname) if _is_readable_name(os.fsdecode(refname)) else None

    def set_if_equals(
        self, name: Ref, old_ref: ObjectID | None, new_ref: ObjectID, *log: Any, **named: Any
    ) -> bool:
        """Move a ref durably, also where an empty directory has its name."""
        path = self._path(name)
        for directory, _, _ in os.walk(path, topdown=False):  # empty, or there would be a clash
            with suppress(FileNotFoundError):
                os.rmdir(directory)
        # A new file may lie in directories that were made for it.
        changed = path.parents[: 1 if path.exists() else name.count(b"/")]
        with aborting_on_failure():
            moved = patiently(partial(super().set_if_equals, name, old_ref, new_ref, *log, **named))
        for parent in changed:
            with suppress(FileNotFoundError):  # `git pack-refs` has taken the ref over
                sync_directory(parent)
        return moved

    def remove_if_equals(self, name: Ref, old_ref: ObjectID | None, *log: Any, **named: Any) -> bool:
        """Delete the packed value first. dulwich deletes it last, so a failure uncovers an older value.

        The lock on packed-refs also keeps a `git pack-refs` from bringing the ref back.
        """
        path = self._common_dir / "packed-refs"
        with self._locks.hold(path) as temporary:
            if old_ref not in (None, self.follow(name)[1]):
                return False
            if name in (packed := _PackedRefs(path)):
                self._files.create(temporary, packed.without(name))
                rename(temporary, path)
            return patiently(partial(super().remove_if_equals, name, None, *log, **named))

    def _check_refname(self, name: Ref) -> None:
        """Accept `refs/name`, as Git does."""
        if not _is_readable_name(os.fsdecode(name)):
            raise RefFormatError(name)

    def _read_loose_ref_file(self, name: Ref) -> bytes | None:
        """Tell an empty or unreadable ref from an absent one, or a save would start a new root over it."""
        if (content := patiently(partial(_read_if_file, self.refpath(name)))) is None:
            return None
        return SYMREF + content[4:].lstrip() if content.startswith(b"ref:") else content or _EMPTY

    def _log(
        self,
        ref: bytes,
        old_sha: bytes | None,
        new_sha: bytes | None,
        committer: bytes | None = None,
        timestamp: int | None = None,
        timezone: int | None = None,
        message: bytes | None = None,
    ) -> None:
        """Share the new file and write the reflogs. dulwich calls this just before the ref moves."""
        if new_sha is None:
            return
        self._files.share(self._temporaries[ref])
        if message is None or ref in self._logged:  # a move that Windows refused is tried again
            return
        self._logged.add(ref)
        old = old_sha if old_sha and old_sha != ZERO_SHA else b"0" * len(new_sha)
        who = Signature(os.fsdecode(committer or b""), timestamp or 0, timezone or 0)
        for name in self._temporaries:
            log = (self._git_dir if name == HEADREF else self._common_dir) / "logs" / os.fsdecode(name)
            if self._start_logs or log.is_file():
                with self._files.open(log) as file:
                    file.write(b"%s %s %s\t%s\n" % (old, new_sha, os.fsencode(who.line), message))

    def _path(self, name: Ref) -> Path:
        return Path(os.fsdecode(super().refpath(name)))

    def _remove_empty_parents(self, name: str) -> None:
        with suppress(OSError):  # the first that still holds something ends it
            for parent in Path(name).parents[:-3]:
                (self._common_dir / parent).rmdir()


class _PackedRefs(Mapping[bytes, bytes]):
    """Search packed-refs for a name. dulwich parses all of it, which with many refs is most of a command."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def starting(self, start: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Yield the name and id of each ref that starts so. A line end asks for a whole name."""
        content, end = self._lines_around(start.rstrip(b"\n")), 0
        while (at := content.find(b" " + start, end)) >= 0 and (end := content.find(b"\n", at)) >= 0:
            yield content[at + 1 : end], content[content.rfind(b"\n", 0, at) + 1 : at]

    def _lines_around(self, start: bytes) -> bytes:
        """Read the part of the file in which such names can lie: all of it, unless it is sorted."""
        with suppress(FileNotFoundError), patiently(lambda: self._path.open("rb")) as file:
            if not re.match(rb"# pack-refs with:.* sorted\b", header := file.readline()):
                return header + file.read()

            def line_after(offset: int) -> int:
                return file.seek(offset) + len(file.readline())

            def name_after(offset: int) -> bytes:
                line_after(offset)
                return next((line.partition(b" ")[2] for line in file if b" " in line), b"\xff")

            size = file.seek(0, os.SEEK_END)
            pages = range(0, size, _PAGE_BYTES)
            first = max(bisect_left(pages, start, key=name_after) - 1, 0)
            last = bisect_right(pages, start, first, key=lambda offset: name_after(offset)[: len(start)])
            low, high = line_after(first * _PAGE_BYTES), line_after(min(last * _PAGE_BYTES, size))
            return file.read(high - file.seek(low))
        return b""

    def without(self, name: bytes) -> bytes:
        return re.sub(rb"(?m)^[0-9a-f]+ %s\n(\^.*\n)?" % re.escape(name), b"", self._path.read_bytes())

    def check(self) -> None:
        for number, line in enumerate(self._path.read_bytes().splitlines() if self._path.exists() else (), 1):
            if not re.fullmatch(rb"[0-9a-f]{40,64} \S+|[#^].*", line):
                message = f"line {number} of {self._path} is no ref"
                raise PointError("damaged", message, "correct or delete that line")

    def __getitem__(self, name: bytes) -> bytes:
        for _, id in self.starting(name + b"\n"):
            return id
        raise KeyError(name)

    def __iter__(self) -> Iterator[bytes]:
        return (name for name, _ in self.starting(b"refs/"))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def is_valid_name(name: str) -> bool:
    """Tell whether `git check-ref-format` accepts a name, and it lies below refs/."""
    return name.startswith("refs/") and check_ref_format(_ref(name))


def is_object_id(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef")


def _read_if_file(path: bytes) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().strip()
    except OSError as error:
        is_refused = isinstance(error, PermissionError) and not os.path.isdir(path)
        if is_refused or (not isinstance(error, FileNotFoundError) and os.path.isfile(path)):
            raise
        return None


def _is_readable_name(name: str) -> bool:
    return is_valid_name(name) or bool(re.fullmatch("[A-Z_]+", name))


def _ref(name: str) -> Ref:
    return Ref(os.fsencode(name))


def _id(id: str | None) -> ObjectID:
    """Convert an id for dulwich, whose "absent" is 40 zeros in every object format."""
    return ObjectID(id.encode()) if id else ZERO_SHA
