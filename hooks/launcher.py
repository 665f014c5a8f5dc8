"""Write the shell scripts through which hooks start Python.

A hook names no path, so it is the same on every machine and can be committed. It runs a launcher in the
Git directory, which names the Python that wrote it. Where there is no launcher, the hook does nothing.
Windows has no sh for the runtimes. There their hooks run `point run-hook`, which looks for the launcher.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from pointgit.git.repository import GitRepository

HOOKS_OFF = {"POINT_HOOKS": "0"}
EARLIER_HOOKS = "hooks.before-point"
SIGNATURE = b"# Installed by `point init`"
MARK = "/point/hooks/"
"""Part of every command that runs one of the launchers that `point init` writes."""
RUN_HOOK = "run-hook"
PRE_PUSH = "pre-push"

_PROGRAM = """import sys
sys.path += {homes!r}
try: from pointgit.cli.main import run_hook
except ImportError: sys.exit({gone!r})
run_hook(*sys.argv[1:])"""

# Codex asks for a new review whenever this changes. Gemini CLI fills in any `$NAME` that its environment
# has. `-O` passes over another user's repository, and `cat` spares the runtime a broken pipe.
_FIND_AND_RUN = (
    "until [ -e .git ] || [ . -ef .. ]; do cd -P .. || break; done; "
    "point_git=.git; [ ! -f .git ] || read -r point_key point_git <.git; "
    '[ ! -f "$point_git/commondir" ] || point_git=$point_git/../..; '
    f"point_hook=$point_git{MARK}%s; "
    'if [ -O "$point_hook" ]; then . "$point_hook"; else cat >/dev/null; fi; exit 0'
)

# At the top of a main worktree, the shell can see that capture is off. Anywhere else `point` has to look.
_ON_WINDOWS = {
    "powershell": (
        "if ((Test-Path {launcher}) -or (-not (Test-Path .git/HEAD) -and "
        "(Get-Command point -CommandType Application -ErrorAction Ignore))) {{ {run} }} "
        "else {{ [void][Console]::In.ReadToEnd(); exit 0 }}"
    ),
    # Without that variable, cmd would take a project's own point.js for the program.
    "cmd": (
        '(if exist ".git/HEAD" if not exist "{launcher}" exit 0) & '
        "set NoDefaultCurrentDirectoryInExePath=1& {run}"
    ),
}


def runtime_command(agent: str, moment: str, project_variable: str = "") -> str:
    """Make the command for a runtime's settings. The user's shell runs it, and that may be fish."""
    enter = f'cd "${{{project_variable}:-.}}"; ' if project_variable else ""
    return shlex.join(["sh", "-c", enter + _FIND_AND_RUN % agent, "point", moment])


def windows_command(agent: str, moment: str, shell: str) -> str:
    """Make that command for Windows. If the shell may be bash, PowerShell or cmd, it is only plain words."""
    launcher = f".git{MARK}{agent}"
    run = f"point {RUN_HOOK} {launcher} {moment}"
    return _ON_WINDOWS[shell].format(launcher=launcher, run=run) if shell else run


def for_post_commit() -> bytes:
    """Make the launcher that lies beside a waiting capture."""
    gone = "point: not installed any more, so this commit has no Point"
    return _script(f"{_python(gone)} </dev/null", f"echo {shlex.quote(gone)} >&2")


def for_pre_push() -> bytes:
    """Make a launcher that fails only when Point refuses the push, whatever else goes wrong."""
    gone = "point: its Python is gone, so this push was not checked for drafts. Run: point init"
    python = _python(gone, site=True)
    return _script(f'{python} {PRE_PUSH} "$@"; [ $? != 3 ]', f"echo {shlex.quote(gone)} >&2")


def for_runtime(agent: str) -> bytes:
    """Make a launcher that the command of `runtime_command` reads in, with the moment in `$1`."""
    skip = 'set -- "$1" "${point_hook%/*}"/../watched/*.owed; [ "$1" = prompt ] && [ ! -e "$2" ]'
    python = f'{_python(None)} "$1" {shlex.quote(agent)}'
    return _script(f"if {skip}; then cat >/dev/null; else {python}; fi", ":")


def install(git: GitRepository, name: str, script: bytes) -> None:
    """Write the launcher of a runtime or of pre-push. It serves every worktree."""
    git.files.replace(_directory(git) / name, script)


def uninstall(git: GitRepository, name: str) -> None:
    (_directory(git) / name).unlink(missing_ok=True)
    with suppress(OSError):  # not empty
        _directory(git).rmdir()
        git.state_dir.rmdir()


def runtimes(git: GitRepository) -> list[str]:
    """List the runtimes for which automatic capture is on."""
    names = (path.name for path in _directory(git).glob("*") if path.suffix != ".tmp")
    return sorted(name for name in names if name != PRE_PUSH)


def works(git: GitRepository, name: str) -> bool:
    """Tell whether a launcher is there, and so is the Python that it names."""
    path = _directory(git) / name
    found = path.is_file() and re.search(rb"elif \[ -x (.*?) \]; then", path.read_bytes(), re.DOTALL)
    return os.access(shlex.split(os.fsdecode(found[1]))[0], os.X_OK) if found else False


def is_points(script: Path) -> bool:
    """Tell whether `point init` wrote this Git hook."""
    if not script.is_file():
        return False
    with script.open("rb") as file:
        return SIGNATURE in file.read(100)


def is_only_points(script: Path) -> bool:
    """Tell whether running this Git hook would run nothing of the user's."""
    return is_points(script) and not (script.parent.parent / EARLIER_HOOKS / script.name).exists()


def _directory(git: GitRepository) -> Path:
    return git.state_dir / "hooks"


def _script(command: str, without_python: str) -> bytes:
    return (
        'if [ "${POINT_HOOKS-}" = 0 ]; then :\n'
        f"elif [ -x {shlex.quote(sys.executable)} ]; then {command}\n"
        f"else {without_python}; fi\n"
    ).encode("utf-8", "surrogateescape")


def _python(gone: str | None, site: bool = False) -> str:
    """Make the command that gives its arguments to `run_hook`, or says `gone` if Point has been removed.

    -I keeps the worktree and PYTHONPATH off the import path, and -S saves the time that `site` takes.
    So the directories that hold Point and what dulwich needs are added by name.
    """
    found = (find_spec(name) for name in ("pointgit", "dulwich", "typing_extensions"))
    files = (Path(spec.origin) for spec in found if spec and spec.origin)
    homes = list(dict.fromkeys(str(file.parents[file.stem == "__init__"]) for file in files))
    program = _PROGRAM.format(homes=homes, gone=gone)
    return shlex.join([sys.executable, "-I" if site else "-IS", "-c", program])
