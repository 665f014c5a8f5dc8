"""Hold all that differs between Linux, macOS and Windows: files, locks, processes and where Git is installed.

This lies below every layer, and imports nothing of Point's.
"""

from __future__ import annotations

import errno
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_IS_WINDOWS, _IS_MACOS = sys.platform == "win32", sys.platform == "darwin"

HAS_FORK = HAS_SH = not _IS_WINDOWS
HAS_SYMLINKS = not _IS_WINDOWS
"""On Windows, making one takes a privilege."""
HAS_INODES = not _IS_WINDOWS
"""Git for Windows records no inode, and Python there gives the time of creation as ctime."""
DELETES_OPEN_FILES = not _IS_WINDOWS
"""Windows deletes no name of a file while the file is open, even under another name."""
DECOMPOSES_NAMES = _IS_MACOS
"""macOS may list `é` as a letter and an accent."""

_SHARING_PAUSES = (0.001, 0.002, 0.005, *[0.02] * 100)
_PROC = "/proc"
_MAX_ANCESTORS = 64
_APPLE_PREFIXES = (
    "/Applications/Xcode.app/Contents/Developer/usr",
    "/Library/Developer/CommandLineTools/usr",
)

if sys.platform == "win32":
    import msvcrt

    ENDING_SIGNALS: tuple[signal.Signals, ...] = (signal.SIGTERM, signal.SIGBREAK)
    DETACHED: dict[str, Any] = {"creationflags": 0x08000200}  # CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP
    _TERMINAL = ("CONIN$", "CONOUT$")

    def kill(pid: int, *, detached: bool) -> None:
        with suppress(OSError):  # it has ended
            os.kill(pid, signal.SIGTERM)

    def try_lock(descriptor: int, shared: bool = False) -> bool:
        try:
            _lock_far_byte(descriptor, msvcrt.LK_NBLCK)
        except OSError as error:
            if error.errno not in (errno.EACCES, 0):  # Wine gives no number
                raise
            return False
        return True

    def unlock(descriptor: int) -> None:
        _lock_far_byte(descriptor, msvcrt.LK_UNLCK)

    def _lock_far_byte(descriptor: int, mode: int) -> None:
        """Lock one fixed byte past the end, since Windows lets nobody else read a locked byte."""
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, 2**30, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, mode, 1)
        finally:
            os.lseek(descriptor, position, os.SEEK_SET)

    def sync_directory(path: Path) -> None:
        """Do nothing: Windows cannot open a directory, and needs no such step."""

    def is_users(path: Path, env: Mapping[str, str]) -> bool:
        """Say yes, since Python does not show a file's owner on Windows."""
        return True

    def is_readable_soon(descriptor: int, seconds: float) -> bool:
        """Say yes only for a file, since Python cannot wait for a pipe on Windows."""
        return os.path.isfile(descriptor)

    def run_detached(work: Callable[[], object], seconds: float) -> None:
        """Do `work` in this process, however long it takes."""
        work()

else:
    import fcntl
    import select

    ENDING_SIGNALS: tuple[signal.Signals, ...] = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    DETACHED: dict[str, Any] = {"start_new_session": True}
    """Keywords for `subprocess`, which leave a child no terminal to prompt on."""
    _TERMINAL = ("/dev/tty", "/dev/tty")

    def kill(pid: int, *, detached: bool) -> None:
        """Kill a child, and if it was started with DETACHED, all that it has started."""
        with suppress(ProcessLookupError):
            (os.killpg if detached else os.kill)(pid, signal.SIGKILL)

    def try_lock(descriptor: int, shared: bool = False) -> bool:
        """Lock an open file until `unlock` or the end of the process. Return False if another holds it."""
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def sync_directory(path: Path) -> None:
        """Make the renames into `path` survive a power cut."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def is_users(path: Path, env: Mapping[str, str]) -> bool:
        """Tell whether a file belongs to this user, or to the one who became root through sudo."""
        owner, user = path.lstat().st_uid, os.geteuid()
        return owner == user or (user == 0 and str(owner) == env.get("SUDO_UID"))

    def is_readable_soon(descriptor: int, seconds: float) -> bool:
        """Wait briefly for input or its end, and tell whether either came."""
        return bool(select.select([descriptor], [], [], seconds)[0])

    def run_detached(work: Callable[[], object], seconds: float) -> None:
        """Do `work` in a process of its own, and pass on its output for at most `seconds`.

        That process finishes even if its caller exits or the terminal closes.
        """
        pipes = {stream: os.pipe() for stream in (1, 2)}
        if not os.fork():
            os.setsid()
            for stream, (source, sink) in pipes.items():
                os.dup2(sink, stream)
                os.close(source)
                os.close(sink)
            work()
            os.close(1)  # or the caller would wait while this process is taken apart
            os.close(2)
            os._exit(0)
        streams = {source: stream for stream, (source, _) in pipes.items()}
        for _, sink in pipes.values():
            os.close(sink)
        deadline = time.monotonic() + seconds
        while streams and (ready := select.select(streams, [], [], max(0, deadline - time.monotonic()))[0]):
            if output := os.read(ready[0], 65536):
                os.write(streams[ready[0]], output)
            else:
                del streams[ready[0]]


def patiently(action: Callable[[], T]) -> T:
    """Do something to a file. Windows refuses while another process has it open, so there try for a while."""
    for pause in _SHARING_PAUSES if _IS_WINDOWS else ():
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def ask_terminal(prompt: str) -> str:
    """Read one echoed line from the user's terminal, whatever stdin is. Raise OSError if there is none."""
    with open(_TERMINAL[0], "rb", buffering=0) as keys, open(_TERMINAL[1], "wb", buffering=0) as screen:
        screen.write(os.fsencode(prompt))
        return os.fsdecode(keys.readline()).strip()


def after_fork(action: Callable[[], object]) -> None:
    """Have each fork of this process call `action` first."""
    if HAS_FORK:
        os.register_at_fork(after_in_child=action)


def ancestry() -> Iterator[tuple[str, list[str]]]:
    """Yield the id and arguments of this process and its ancestors. Windows and some sandboxes show none."""
    if _IS_WINDOWS:
        return
    pid, describe = str(os.getpid()), _from_proc if os.path.exists(_PROC + "/self") else _from_ps().get
    for _ in range(_MAX_ANCESTORS):
        if not (found := describe(pid)):
            return
        parent, arguments = found
        yield pid, arguments
        pid = parent


def _from_proc(pid: str) -> tuple[str, list[str]] | None:
    """Return a process's parent and arguments, as Linux shows them."""
    try:
        with open(f"{_PROC}/{pid}/cmdline", "rb") as cmdline, open(f"{_PROC}/{pid}/stat", "rb") as stat:
            parent = stat.read().rpartition(b")")[2].split()[1].decode()
            return parent, os.fsdecode(cmdline.read()).rstrip("\0").split("\0")
    except (OSError, IndexError):
        return None


def _from_ps() -> dict[str, tuple[str, list[str]]]:
    """Return each process's parent and words, as macOS shows them. A sandbox may forbid that."""
    import subprocess

    command = ["/bin/ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args="]
    try:
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    except OSError:
        return {}
    rows = (os.fsdecode(line).split() for line in listing.splitlines())
    return {row[0]: (row[1], row[2:]) for row in rows if len(row) > 2}


def find_program(name: str, env: Mapping[str, str], also_in: Sequence[Path] = ()) -> str | None:
    """Look for a program in `also_in`, then on the PATH. `shutil.which` would try the current directory."""
    endings = env.get("PATHEXT", ".EXE;.CMD;.BAT").lower().split(";") if _IS_WINDOWS else [""]
    for directory in filter(os.path.isabs, [*map(str, also_in), *env.get("PATH", "").split(os.pathsep)]):
        for ending in [""] if os.path.splitext(name)[1].lower() in endings else endings:
            if os.path.isfile(path := os.path.join(directory, name + ending)) and os.access(path, os.X_OK):
                return path
    return None


def script_command(script: Path, env: Mapping[str, str]) -> list[str]:
    """Return the arguments that run a hook's file. On Windows, `#!` names a program on the PATH."""
    if not _IS_WINDOWS:
        return [str(script)]
    with script.open("rb") as file:
        line = os.fsdecode(file.readline(200))
    words = [word.rpartition("/")[2] for word in line[2:].split()] if line.startswith("#!") else []
    name = next((word for word in words if word != "env" and not word.startswith("-")), None)
    if name is None:
        return [str(script)]
    return [find_program(name, env, _shell_directories(env)) or name, script.as_posix()]


def through_shell(command: str, args: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Return the arguments that run a line of shell as Git does. With no shell, only split it into words."""
    shell = "/bin/sh" if HAS_SH else find_program("sh", env, _shell_directories(env))
    if shell is None:
        return [*shlex.split(command), *args]
    return [shell, "-c", command + ' "$@"' * bool(args), command, *args]


def _shell_directories(env: Mapping[str, str]) -> list[Path]:
    """Return where Git for Windows keeps its sh, which is seldom on the PATH."""
    return [git_prefix(env) / "bin", git_prefix(env) / "usr/bin"]


def git_exec_paths(env: Mapping[str, str]) -> list[Path]:
    """Return the directories in which the user's Git may keep its helpers, such as git-credential-*."""
    prefixes = [*_git_prefixes(env), *map(Path, _APPLE_PREFIXES if _IS_MACOS else ())]
    below = ("libexec/git-core", "lib/git-core", "libexec/git", "mingw64/libexec/git-core", "mingw64/bin")
    named = [Path(path) for path in [env.get("GIT_EXEC_PATH")] if path]
    return named or [path for prefix in prefixes for rest in below if (path := prefix / rest).is_dir()]


def git_prefix(env: Mapping[str, str]) -> Path:
    """Return the directory under which the user's Git is installed, without running it."""
    return next(_git_prefixes(env), Path("/usr"))


def git_system_files(name: str, env: Mapping[str, str]) -> list[Path]:
    """Return where the user's Git keeps its system-wide `gitconfig` or `gitattributes`, weakest first."""
    for prefix in _git_prefixes(env):
        if prefix == Path("/usr"):
            break
        if (file := prefix / "etc" / name).is_file():
            return [file]
    # Apple's Git reads a file of its own before the usual one.
    apples = (Path(prefix, "share/git-core", name) for prefix in _APPLE_PREFIXES if _IS_MACOS)
    return [*[file for file in apples if file.is_file()][:1], Path("/etc", name)]


def _git_prefixes(env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the prefix of the first `git` on the PATH: where its link leads, then its own (Homebrew)."""
    found = find_program("git", env)
    for program in (Path(found).resolve(), Path(found)) if found else ():
        # Git puts libexec/git-core at the front of a hook's PATH.
        prefix = program.parent.parent.parent if program.parent.name == "git-core" else program.parent.parent
        yield prefix.parent if prefix.name in ("mingw64", "mingw32", "clangarm64", "ucrt64") else prefix
