"""Find, open and create Git repositories by Git's rules.

dulwich's `Repo` ignores GIT_DIR and GIT_WORK_TREE, fails on config that Git accepts, and trusts other users'
repositories. So the parts of a repository are opened one by one.
"""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dulwich.file import SharedPerm
from dulwich.object_format import SHA1, SHA256
from dulwich.refs import HEADREF, Ref

from pointgit import system
from pointgit.git import config as git_config
from pointgit.git.config import Config
from pointgit.git.files import Files, Locks
from pointgit.git.objects.store import Objects
from pointgit.git.refs import RefFiles, Refs
from pointgit.model.errors import PointError

_OBJECT_FORMATS, _REF_FORMATS = ("sha1", "sha256"), ("files", "reftable")
_HARMLESS_EXTENSIONS = {
    "noop",
    "noop-v1",
    "objectformat",
    "partialclone",
    "preciousobjects",
    "refstorage",
    "relativeworktrees",
    "submodulepathconfig",
    "worktreeconfig",
}

# These describe one repository, so they must not reach a submodule or a remote on the same disk.
LOCAL_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_WORK_TREE",
    }
)


class Location(NamedTuple):
    git_dir: Path
    """This worktree's own directory: HEAD, the index, HEAD's reflog."""
    common_dir: Path
    """What all worktrees share: objects, refs, config."""
    top: Path | None
    """The work tree, unless the config says otherwise. None when started inside a Git directory."""


class NoRepository(PointError):
    """Say that no repository is there, as against one that cannot be used."""


def locate(start: Path, env: Mapping[str, str]) -> Location:
    """Find the repository that GIT_DIR names, or else the nearest one at or above `start`."""
    if named := env.get("GIT_DIR"):
        git_dir = _git_dir_at(start / named)
        if git_dir is None:
            raise PointError("repository", f"GIT_DIR is not a Git repository: {named}", "unset GIT_DIR")
        return _location(git_dir, start, env)
    for directory in _upwards(start, env):
        if git_dir := _git_dir_at(directory / ".git"):
            return _location(git_dir, directory, env)
        if _is_git_dir(directory):
            return _location(directory, None, env)
    raise NoRepository("repository", f"not in a Git repository: {start}", "point init")


def _location(git_dir: Path, top: Path | None, env: Mapping[str, str]) -> Location:
    named = env.get("GIT_COMMON_DIR")
    return Location(git_dir, Path(named).resolve() if named else _common_dir(git_dir), top)


def _upwards(start: Path, env: Mapping[str, str]) -> Iterator[Path]:
    listed = env.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    ceilings = {Path(path).resolve() for path in listed if os.path.isabs(path)}
    yield start
    for directory in start.parents:
        if directory in ceilings:
            return
        yield directory


def _git_dir_at(path: Path) -> Path | None:
    """Return the Git directory that `path` is, or that it names as a `.git` file."""
    if not path.is_file():
        return path.resolve() if _is_git_dir(path) else None
    target = (path.parent / _read_path(path).removeprefix("gitdir: ")).resolve()
    if not _is_git_dir(target):
        raise PointError("repository", f"{path} names no Git repository: {target}", "git worktree repair")
    return target


def _is_git_dir(path: Path) -> bool:
    return (path / "HEAD").is_file() and (_common_dir(path) / "refs").is_dir()


def _common_dir(git_dir: Path) -> Path:
    pointer = git_dir / "commondir"
    return (git_dir / _read_path(pointer)).resolve() if pointer.is_file() else git_dir


def _read_path(file: Path) -> str:
    return os.fsdecode(file.read_bytes().rstrip(b"\r\n"))


class GitRepository:
    """Open the repository that Git would use if it were started in `start` with `env`."""

    def __init__(self, start: Path, env: Mapping[str, str], *, named: bool = False) -> None:
        """Open a repository. It may be bare if `named` says that the user or Git chose this directory."""
        if not start.is_dir():
            raise PointError("repository", f"no such directory: {start}", "check the path")
        self.start = start = start.resolve()
        self.env = env
        location = locate(start, env)
        self.git_dir, self.common_dir = location.git_dir, location.common_dir
        layout = git_config.load_layout(self.git_dir, self.common_dir)
        _check_format(layout.only("local"))
        self.worktree = _worktree(location, start, layout, env)
        self.index_file = (self.worktree or start) / env.get("GIT_INDEX_FILE", self.git_dir / "index")
        self.state_dir = self.common_dir / "point"
        """For the caller's own files, shared by all worktrees."""
        self.files = Files(None)
        self.locks = Locks(self.files, self.state_dir / "held")
        format = SHA256 if layout.only("local").get("extensions.objectFormat") == "sha256" else SHA1
        self._id_bytes = format.oid_length
        self._has_tables = layout.only("local").get("extensions.refStorage") == "reftable"
        self.refs = self._refs_in(self.git_dir)
        self.config = self.read_config()
        _check_owner(location, self.config, env)
        if not named:
            _check_bare(location, self.config, env)
        self.files.shared = _shared_permissions(self.config)
        self.objects = Objects(
            start / env.get("GIT_OBJECT_DIRECTORY", self.common_dir / "objects"),
            format,
            self.files,
            list(filter(None, env.get("GIT_ALTERNATE_OBJECT_DIRECTORIES", "").split(os.pathsep))),
        )

    def read_config(self) -> Config:
        """Read the settings as they are now."""

        def branch() -> str | None:
            target = self.refs.target("HEAD") or ""
            return target.removeprefix("refs/heads/") if target.startswith("refs/heads/") else None

        # Git also tries the directory as the shell spells it, which may lead through a symbolic link.
        spelled = Path(self.env.get("PWD", ""), self.env.get("GIT_DIR") or ".git")
        is_same = spelled.is_absolute() and spelled.resolve() == self.git_dir
        paths = [self.git_dir, spelled] if is_same else [self.git_dir]
        return git_config.load(self.env, git_config.Place(paths, self.common_dir, self.worktree, branch))

    def is_replaying(self) -> bool:
        """Tell whether a rebase, a cherry-pick or a revert is under way."""
        is_rebasing = any((self.git_dir / name).exists() for name in ("rebase-merge", "rebase-apply"))
        return is_rebasing or any(map(self.refs.is_set, ("CHERRY_PICK_HEAD", "REVERT_HEAD")))

    def checked_out(self) -> set[str]:
        """Return the full names of the branches that HEAD names in any worktree."""
        is_bare = self.config.only("local").boolean("core.bare", self.common_dir.name != ".git")
        with_files = git_dirs(self)[1:] if is_bare else git_dirs(self)
        return set(filter(None, (self._refs_in(git_dir).target("HEAD") for git_dir in with_files)))

    def _refs_in(self, git_dir: Path) -> Refs:
        parts = self.common_dir, git_dir, self.files, self.locks
        guard = self.state_dir / "refs.guard"
        if not self._has_tables:
            return Refs(RefFiles(*parts), self.files, self.locks, guard)
        from pointgit.git.reftable_refs import RefTables

        tables = RefTables(*parts, self._id_bytes, lambda: self.config.integer("reftable.blockSize", 0))
        return Refs(tables, self.files, self.locks, guard)

    def open_other(self, path: Path) -> "GitRepository":
        """Open a submodule, or a remote on the same disk."""
        env = {name: self.env[name] for name in self.env.keys() - LOCAL_VARIABLES}
        return GitRepository(path, env, named=True)

    def close(self) -> None:
        self.objects.close()

    def __enter__(self) -> "GitRepository":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _worktree(location: Location, start: Path, config: Config, env: Mapping[str, str]) -> Path | None:
    if named := env.get("GIT_WORK_TREE"):
        return (start / named).resolve()
    # In the shared file, core.bare and core.worktree describe the main worktree alone.
    own = (
        config.only("local", "worktree")
        if location.git_dir == location.common_dir
        else config.only("worktree")
    )
    if own.boolean("core.bare"):
        return None
    if named := own.get("core.worktree"):
        return (location.git_dir / named).resolve()
    return location.top


def _check_owner(location: Location, config: Config, env: Mapping[str, str]) -> None:
    """Refuse another user's repository unless `safe.directory` lists it, since it can run programs."""
    if env.get("GIT_DIR"):
        return
    directory = location.top or location.git_dir
    paths = [directory, location.git_dir, *([location.top / ".git"] if location.top else [])]
    if all(system.is_users(path, env) for path in paths):
        return
    safe = False
    for entry in config.only("system", "global", "command").values("safe.directory"):
        listed = Path(git_config.expand_home(entry.removesuffix("/*"), env)).resolve()
        covers = directory.is_relative_to(listed) if entry.endswith("/*") else directory == listed
        safe = bool(entry) and (safe or entry == "*" or covers)
    if not safe:
        raise PointError(
            "repository",
            f"{directory} belongs to another user, and safe.directory does not list it",
            f"if you trust it: git config --global --add safe.directory {shlex.quote(str(directory))}\n"
            "with no git, add `directory = <that path>` under [safe] in ~/.gitconfig",
        )


def _check_bare(location: Location, config: Config, env: Mapping[str, str]) -> None:
    """Refuse a bare repository that was not named, if a project contains it or the user's config says so.

    A clone can bring one along as ordinary files, and with it config that runs programs.
    """
    git_dir = location.git_dir
    if location.top or env.get("GIT_DIR") or ".git" in git_dir.parts:  # Git checks out no such name
        return
    allowed = config.only("system", "global", "command").get("safe.bareRepository")
    outer = next((top for top in git_dir.parents if os.path.lexists(top / ".git")), None)
    if outer and (own := _git_dir_at(outer / ".git")) and git_dir.is_relative_to(_common_dir(own)):
        outer = None  # the worktree around it is its own
    if allowed == "explicit" or (outer and allowed != "all"):
        cause = f"inside the project {outer}" if outer else "and safe.bareRepository is explicit"
        raise PointError(
            "repository",
            f"{git_dir} is a bare repository {cause}, so it is used only when it is named",
            f"leave that directory, or if you trust it, set GIT_DIR={shlex.quote(str(git_dir))}",
        )


def _check_format(local: Config) -> None:
    """Refuse a repository with a version or an extension that Point could damage."""
    version = local.integer("core.repositoryFormatVersion", 0)
    unknown = sorted({name for _, name, _ in local.section("extensions")} - _HARMLESS_EXTENSIONS)
    for name, known in (("objectFormat", _OBJECT_FORMATS), ("refStorage", _REF_FORMATS)):
        if (value := local.get(f"extensions.{name}")) not in (None, *known):
            unknown.append(f"{name} = {value}")
    if version > 1 or (version == 1 and unknown):
        cause = f"format version {version}" if version > 1 else f"extensions.{unknown[0]}"
        raise PointError(
            "unsupported",
            f"this repository uses {cause}, which Point does not know",
            "upgrade Point, or work in a clone made without it",
        )


def _shared_permissions(config: Config) -> SharedPerm | None:
    value = config.get("core.sharedRepository")
    if value is None:
        return None
    from dulwich.repo import parse_shared_repository

    return parse_shared_repository({"yes": "true", "on": "true"}.get(value.lower(), value))


def create(path: Path, env: Mapping[str, str]) -> None:
    """Make a repository with the branch name and the formats that `git init` would choose."""
    from dulwich.config import StackedConfig
    from dulwich.repo import Repo

    config = git_config.load(env)

    def chosen(variable: str, key: str, known: tuple[str, str], newer: bool = False) -> str:
        value = env.get(variable) or config.get(key) or known[newer]
        if value not in known:
            name = variable if env.get(variable) else key
            raise PointError("config", f"bad value for {name}: {value!r}", f"use {' or '.join(known)}")
        return value

    object_format = chosen("GIT_DEFAULT_HASH", "init.defaultObjectFormat", _OBJECT_FORMATS)
    newer = config.boolean("feature.experimental")
    has_tables = chosen("GIT_DEFAULT_REF_FORMAT", "init.defaultRefFormat", _REF_FORMATS, newer) == "reftable"
    branch = os.fsencode(config.get("init.defaultBranch") or "master")
    with Repo.init(
        path,
        config=StackedConfig([]),  # with the user's own, dulwich would trip over values that Git accepts
        default_branch=branch,
        symlinks=system.HAS_SYMLINKS,
        format=1 if has_tables else None,
        object_format=object_format,
    ) as made:
        if has_tables:
            _start_reftable(path / ".git", branch, made.object_format.oid_length)
            settings = made.get_config()
            settings.set("extensions", "refstorage", "reftable")
            settings.write_to_path()


def _start_reftable(git_dir: Path, branch: bytes, id_bytes: int) -> None:
    """Put HEAD into a first table, and leave the files by which an older Git knows a repository."""
    import shutil

    from pointgit.git.reftable_refs import RefTables, Stack

    files = Files(None)
    files.replace(Stack(git_dir).list_file, b"")
    refs = RefTables(git_dir, git_dir, files, Locks(files, git_dir / "point" / "held"), id_bytes)
    refs.set_symbolic_ref(HEADREF, Ref(b"refs/heads/" + branch))
    shutil.rmtree(git_dir / "refs")
    files.replace(git_dir / "refs/heads", b"this repository uses the reftable format\n")
    files.replace(git_dir / "HEAD", b"ref: refs/heads/.invalid\n")


def git_dirs(git: GitRepository) -> list[Path]:
    """Return each worktree's own Git directory, the main one's first."""
    return [git.common_dir, *(file.parent for file in sorted(git.common_dir.glob("worktrees/*/gitdir")))]


def tops(git: GitRepository) -> list[Path]:
    """Return each worktree's top directory, also if that has been deleted and not yet pruned."""
    with git.open_other(git.common_dir) as main:
        found = [main.worktree or git.common_dir.parent]
    for directory in git_dirs(git)[1:]:
        found.append((directory / _read_path(directory / "gitdir")).parent)
    ours = [top.resolve() for top in found if _is_ours(git, top)]
    return list(dict.fromkeys([*filter(None, [git.worktree]), *ours]))


def _is_ours(git: GitRepository, top: Path) -> bool:
    """Tell a worktree from a bare repository's parent, or another repository that took its place."""
    if not (top / ".git").exists():
        return not top.exists()
    try:
        with git.open_other(top) as other:
            return other.common_dir == git.common_dir
    except PointError:
        return False
