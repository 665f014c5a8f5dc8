"""How the post-commit hook finds Python.

The hook scripts name no path, so they are the same on every machine and can be shared. Each capture
leaves a launcher beside itself, for the Python that prepared it.
"""

from __future__ import annotations

import sys
from pathlib import Path

import pointgit
from pointgit.git.files import Files

HOOKS_OFF = {"POINT_HOOKS": "0"}
EARLIER_HOOKS = "hooks.before-point"
SIGNATURE = b"# Installed by `point init`"

_GONE = "point: not installed any more, so this commit has no Point"
# -I keeps the worktree and PYTHONPATH off the import path, so Point's own directories are added by name.
_PROGRAM = f"""import sys
sys.path += sys.argv[1:]
try: from pointgit.cli.main import run_hook
except ImportError: sys.exit({_GONE!r})
run_hook()"""


def write_launcher(files: Files, directory: Path) -> None:
    packages = (sys.modules[name].__file__ for name in (pointgit.__name__, "dulwich"))
    homes = dict.fromkeys(str(Path(file).parent.parent) for file in packages if file)
    python, program, *arguments = map(_quoted, (sys.executable, _PROGRAM, *homes))
    script = (
        'if [ "${POINT_HOOKS-}" = 0 ]; then :\n'
        f"elif [ -x {python} ]; then {python} -I -c {program} {' '.join(arguments)} </dev/null\n"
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
