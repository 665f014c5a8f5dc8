"""Reading refs, and moving them by compare-and-swap.

dulwich's writes leave locks that nobody can tell from a live process's, and it deletes a loose ref before
the packed one, which uncovers an older value. So refs are written here, by Git's own protocol. Each lock
is a hard link to one draft, made behind a guard that the system frees when its holder dies. Whoever has
the guard may therefore remove any lock that is the same file as the draft.

What refs hold.

dulwich parses all of packed-refs to answer for one name, which with many tags is most of a command's time,
and it takes a ref that it cannot read for an absent one.

Refs as they lie on disk. dulwich passes over a broken one in silence, and fails on a bad packed-refs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pointgit.git.files import Files, attempts, lock_of, remove_if_older, sync_directory
from pointgit.model.errors import PointError

_PER_WORKTREE = ("refs/bisect/", "refs/worktree/", "refs/rewritten/")
_FORBIDDEN = r"[\0- \x7f~^:?*\[\\]|/[./]|\.\.|\.lock/|@\{"
_MAX_SYMBOLIC = 6


class RefReader:
    """Loose files are read before packed-refs, so a `git pack-refs` in between hides nothing."""

    def __init__(self, common_dir: Path, git_dir: Path) -> None:
        self._common_dir = common_dir
        self._git_dir = git_dir

    def follow(self, name: str) -> tuple[str, str | None]:
        """The name that `name` leads to through symbolic refs, and what that holds."""
        for _ in range(_MAX_SYMBOLIC):
            if name != "HEAD" and not is_valid_name(name):
                return name, None
            content = self._loose(name)
            if content is None:
                content = dict(self.packed(name + "\n")).get("")
            if not content or not content.startswith("ref:"):
                return name, content
            name = content.removeprefix("ref:").strip()
        raise PointError("damaged", f"{name} is part of a loop of symbolic refs", "point doctor")

    def below(self, prefix: str) -> dict[str, str | None]:
        """What each ref below a prefix holds, by the rest of its name."""
        found: dict[str, str | None] = {}
        top = f"{self._common_dir}/{prefix}"
        for directory, _, files in os.walk(top):
            for file in files:
                rest = os.path.join(directory, file)[len(top) :].replace(os.sep, "/")
                if is_valid_name(prefix + rest) and (content := self._loose(prefix + rest)):
                    found[rest] = self.follow(prefix + rest)[1] if content.startswith("ref:") else content
        return {**dict(self.packed(prefix)), **found}

    def packed(self, start: str) -> Iterator[tuple[str, str]]:
        """(the rest of the name, id) for each packed ref that starts so. A line end asks for a whole name."""
        content, needle = _read(f"{self._common_dir}/packed-refs") or b"", b" " + os.fsencode(start)
        at = content.find(needle)
        while at >= 0:
            end = content.find(b"\n", at)
            id = content[content.rfind(b"\n", 0, at) + 1 : at]
            yield os.fsdecode(content[at + len(needle) : end]), id.decode("latin-1")
            at = content.find(needle, end)

    def _loose(self, name: str) -> str | None:
        """An empty file is a damaged ref, not an absent one: a save must not start a new root over it."""
        own = name == "HEAD" or name.startswith(_PER_WORKTREE)
        content = _read(f"{self._git_dir if own else self._common_dir}/{name}")
        return None if content is None else os.fsdecode(content.strip())


def is_valid_name(name: str) -> bool:
    """By the rules of `git check-ref-format`, for a name below refs/."""
    return (
        name.startswith("refs/")
        and not name.endswith(("/", ".", ".lock"))
        and not re.search(_FORBIDDEN, name)
    )


def is_object_id(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef")


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        if isinstance(error, (FileNotFoundError, NotADirectoryError)) or not os.path.isfile(path):
            return None
        raise


# Git holds a ref's lock for milliseconds.
_STALE_LOCK_SECONDS = 4.0
_PATIENCE_SECONDS = 2.0
_DELETING = b"Held by Point while it deletes a ref. If that has died, its next save removes this file.\n"


class Head(NamedTuple):
    branch: str | None
    """None when detached."""
    commit: str | None
    """None when unborn."""


class Refs:
    def __init__(self, common_dir: Path, git_dir: Path, files: Files, guard: Path) -> None:
        self._common_dir = common_dir
        self._reader = RefReader(common_dir, git_dir)
        self._files = files
        self._guard = guard
        self._draft = guard.with_suffix(".draft")
        self._packed = common_dir / "packed-refs"

    def head(self) -> Head:
        name, commit = self._reader.follow("HEAD")
        return Head(None if name == "HEAD" else name.removeprefix("refs/heads/"), _checked(name, commit))

    def get(self, name: str) -> str | None:
        return _checked(*self._reader.follow(name))

    def under(self, prefix: str) -> dict[str, str]:
        """The refs below a prefix that ends in a slash, by the rest of their names, sorted."""
        return {
            name: id for name, id in sorted(self._reader.below(prefix).items()) if id and is_object_id(id)
        }

    def clash(self, name: str) -> str | None:
        """The ref, if any, that makes `name` impossible: `a` beside `a/b`."""
        parts = name.split("/")
        above = ("/".join(parts[:length]) for length in range(2, len(parts)))
        below = (f"{name}/{rest}" for rest in self.under(name + "/"))
        return next(filter(self.get, above), None) or next(below, None)

    def swap(self, name: str, old: str | None, new: str | None, *, break_stale_lock: bool = False) -> bool:
        """Move a ref from `old` to `new`, where None is absent. False if it does not hold `old`.

        `break_stale_lock` is for a namespace where nothing holds a lock for long.
        """
        if not is_valid_name(name):
            raise PointError("name", f"{name!r} is not a valid ref name", "choose another name")
        with self._files.lock(self._guard):
            self._clear_abandoned()
            if new is not None:
                name = self._reader.follow(name)[0]
            if old is None and (other := self.clash(name)):
                raise PointError("name", f"{name} cannot exist beside {other}", "choose another name")
            path = self._common_dir / name
            # The ref's own directory, and the parent of each that is about to be made.
            changed = path.parents[: 1 + sum(not parent.is_dir() for parent in path.parents)]
            try:
                self._files.create(self._draft, f"{new}\n".encode() if new else _DELETING)
                with self._locked(path, break_stale_lock) as lock:
                    if self.get(name) != old:
                        return False
                    if new:
                        self._set(path, lock, changed, created=old is None)
                    elif old:
                        self._delete(name)
            finally:
                self._draft.unlink(missing_ok=True)
            if new is None:
                self._remove_empty_parents(name)
            return True

    def recover(self) -> None:
        """Remove the locks of a Point that was killed, which would be in Git's way."""
        if self._draft.exists():
            with self._files.lock(self._guard):
                self._clear_abandoned()

    def _clear_abandoned(self) -> None:
        if not self._draft.exists():
            return
        self._release(lock_of(self._packed))
        for directory, _, names in os.walk(self._common_dir / "refs"):
            for name in names:
                if name.endswith(".lock"):
                    self._release(Path(directory, name))
        self._draft.unlink()

    def _release(self, lock: Path) -> None:
        with suppress(FileNotFoundError):
            if lock.samefile(self._draft):
                lock.unlink()

    @contextmanager
    def _locked(self, path: Path, break_stale: bool) -> Iterator[Path]:
        lock = lock_of(path)
        for _ in attempts(_PATIENCE_SECONDS + _STALE_LOCK_SECONDS * break_stale):
            try:
                self._files.make_directory(path.parent)
                self._files.link(self._draft, lock)
                break
            except FileExistsError:
                if break_stale:
                    remove_if_older(lock, _STALE_LOCK_SECONDS)
            except FileNotFoundError:
                continue  # `git pack-refs` removed the directory while it was empty
        else:
            raise PointError("busy", f"{lock} exists", "if no git command is running, delete that file")
        identity = lock.stat()
        try:
            yield lock
        finally:
            with suppress(FileNotFoundError):  # once it has become the ref, the name is free for others
                if os.path.samestat(lock.stat(), identity):
                    lock.unlink()

    def _set(self, path: Path, lock: Path, changed: Sequence[Path], created: bool) -> None:
        if created:
            for directory, _, _ in os.walk(path, topdown=False):  # empty, or there would be a clash
                with suppress(FileNotFoundError):
                    os.rmdir(directory)
        lock.replace(path)
        for parent in changed:
            with suppress(FileNotFoundError):  # `git pack-refs` has taken the ref over
                sync_directory(parent)

    def _delete(self, name: str) -> None:
        """The lock on packed-refs also keeps a `git pack-refs` from bringing a loose ref back."""
        with self._locked(self._packed, break_stale=False):
            if any(self._reader.packed(name + "\n")):
                entry = rb"(?m)^[0-9a-f]+ %s\n(\^.*\n)?" % re.escape(os.fsencode(name))
                draft = self._guard.with_suffix(".packed")
                draft.unlink(missing_ok=True)
                self._files.create(draft, re.sub(entry, b"", self._packed.read_bytes()))
                draft.replace(self._packed)
            (self._common_dir / name).unlink(missing_ok=True)

    def _remove_empty_parents(self, name: str) -> None:
        with suppress(OSError):  # the first that still holds something ends it
            for parent in Path(name).parents[:-3]:
                (self._common_dir / parent).rmdir()


def _checked(name: str, value: str | None) -> str | None:
    if value is not None and not is_object_id(value):
        raise PointError("damaged", f"{name} holds no object id", "point doctor")
    return value


class RefFile(NamedTuple):
    content: str
    loose: Path | None
    """None for a packed ref."""


def survey(common_dir: Path, prefix: str) -> dict[str, RefFile]:
    """All that is below `prefix`, by full name, except locks."""
    found = {}
    for path in (common_dir / prefix).rglob("*"):
        if path.suffix != ".lock":
            try:
                content = path.read_bytes()[:1000].decode(errors="replace").strip()
            except OSError as error:
                if path.is_dir() or isinstance(error, FileNotFoundError):  # `git pack-refs` has taken it
                    continue
                content = ""
            found[path.relative_to(common_dir).as_posix()] = RefFile(content, path)
    packed = common_dir / "packed-refs"  # read last, since refs move into it
    for number, line in enumerate(packed.read_bytes().splitlines() if packed.exists() else (), 1):
        entry = re.fullmatch(rb"([0-9a-f]{40,64}) (\S+)|[#^].*", line)
        if entry is None:
            raise PointError("damaged", f"line {number} of {packed} is no ref", "correct or delete that line")
        if (name := os.fsdecode(entry[2] or b"")).startswith(prefix):
            found.setdefault(name, RefFile(entry[1].decode(), None))
    return dict(sorted(found.items()))
