"""How the post-commit hook finds Python.

The hook scripts name no path, so they are the same on every machine and can be shared. Each capture
leaves a launcher beside itself, for the Python that prepared it.
"""

from __future__ import annotations

import sys
from importlib.util import find_spec
from pathlib import Path

from pointgit.git.files import Files

HOOKS_OFF = {"POINT_HOOKS": "0"}
EARLIER_HOOKS = "hooks.before-point"
SIGNATURE = b"# Installed by `point init`"

_GONE = "point: not installed any more, so this commit has no Point"
# -I keeps the worktree and PYTHONPATH off the import path, and -S saves the time that `site` takes.
# So the directories that hold Point and what dulwich needs are added by name.
_PROGRAM = f"""import sys
sys.path += sys.argv[1:]
try: from pointgit.cli.main import run_hook
except ImportError: sys.exit({_GONE!r})
run_hook()"""


def write_launcher(files: Files, directory: Path) -> None:
    found = (find_spec(name) for name in ("pointgit", "dulwich", "typing_extensions"))
    files_there = (Path(spec.origin) for spec in found if spec and spec.origin)
    homes = dict.fromkeys(str(file.parents[file.stem == "__init__"]) for file in files_there)
    python, program, *arguments = map(_quoted, (sys.executable, _PROGRAM, *homes))
    script = (
        'if [ "${POINT_HOOKS-}" = 0 ]; then :\n'
        f"elif [ -x {python} ]; then {python} -I -S -c {program} {' '.join(arguments)} </dev/null\n"
        f"else echo {_quoted(_GONE)} >&2; fi\n"
    ).encode("utf-8", "surrogateescape")
    path = directory / "launch"
    if not path.exists() or path.read_bytes() != script:
        files.replace(path, script)


def is_points(script: Path) -> bool:
    if not script.is_file():
        return False
    with script.open("rb") as file:
        return SIGNATURE in file.read(100)


def is_only_points(script: Path) -> bool:
    """Whether running this hook would run nothing of the user's."""
    return is_points(script) and not (script.parent.parent / EARLIER_HOOKS / script.name).exists()


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"
