"""Write the shell scripts through which hooks start Python.

A hook names no path, so it is the same on every machine and can be committed. It runs a launcher in the
Git directory, which names the Python that wrote it. Where there is no launcher, the hook does nothing.
"""

from __future__ import annotations

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

HOOKS_OFF = {"POINT_HOOKS": "0"}
EARLIER_HOOKS = "hooks.before-point"
SIGNATURE = b"# Installed by `point init`"

_GONE = "point: not installed any more, so this commit has no Point"
_PROGRAM = """import sys
sys.path += {homes!r}
try: from pointgit.cli.main import run_hook
except ImportError: sys.exit({gone!r})
run_hook({arguments})"""


def for_post_commit() -> bytes:
    return _script(f"{_python('', _GONE)} </dev/null", f"echo {shlex.quote(_GONE)} >&2")


def is_points(script: Path) -> bool:
    """Tell whether `point init` wrote this Git hook."""
    if not script.is_file():
        return False
    with script.open("rb") as file:
        return SIGNATURE in file.read(100)


def is_only_points(script: Path) -> bool:
    """Tell whether running this Git hook would run nothing of the user's."""
    return is_points(script) and not (script.parent.parent / EARLIER_HOOKS / script.name).exists()


def _script(command: str, without_python: str) -> bytes:
    return (
        'if [ "${POINT_HOOKS-}" = 0 ]; then :\n'
        f"elif [ -x {shlex.quote(sys.executable)} ]; then {command}\n"
        f"else {without_python}; fi\n"
    ).encode("utf-8", "surrogateescape")


def _python(arguments: str, gone: str | None) -> str:
    """Make the command that calls `run_hook(arguments)`, or says `gone` if Point has been removed.

    -I keeps the worktree and PYTHONPATH off the import path, and -S saves the time that `site` takes.
    So the directories that hold Point and what dulwich needs are added by name.
    """
    found = (find_spec(name) for name in ("pointgit", "dulwich", "typing_extensions"))
    files = (Path(spec.origin) for spec in found if spec and spec.origin)
    homes = list(dict.fromkeys(str(file.parents[file.stem == "__init__"]) for file in files))
    program = _PROGRAM.format(homes=homes, gone=gone, arguments=arguments)
    return shlex.join([sys.executable, "-I", "-S", "-c", program])
