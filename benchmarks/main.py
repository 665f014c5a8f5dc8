"""Measure Point as a user installs it, and print a Markdown table. Needs git, and PyPI to install from.

The exit status is 1 if a row missed its target or failed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scratch import PEER, environment

HERE = Path(__file__).resolve().parent


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--scale", action="store_true", help="time each command at 10 to 100,000 Points")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="a name's start, or a glob")
    parser.add_argument("--runs", type=int, default=7, metavar="N", help="timed runs of each command (7)")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep data and installs here, for reuse")
    parser.add_argument("--python", type=Path, metavar="PATH", help="one that has pointgit[test] installed")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    with tempfile.TemporaryDirectory(prefix="point-benchmark-") as temporary:
        work = (options.work or Path(temporary)).resolve()
        python = options.python.absolute() if options.python else install_point(work, Path(temporary))
        if not options.scale:
            install_peer(work)
        table = HERE / ("scale.py" if options.scale else "targets.py")
        command = [python, table, work, str(options.runs), *options.only]
        return subprocess.run(command, cwd=temporary, env=environment(work)).returncode


def install_point(work, temporary):
    """From a wheel, which pip compiles to bytecode. It is built from a copy, so nothing stale gets in."""
    source = temporary / "source"
    shutil.copytree(
        HERE.parent, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", work.name)
    )
    python = make_venv(work / "point")
    pip(python, "wheel", "--no-deps", "--wheel-dir", temporary, source)
    [wheel] = temporary.glob("*.whl")
    pip(python, "install", "--force-reinstall", "--no-deps", wheel)
    pip(python, "install", f"{wheel}[view]", "pytest")  # tests/servers.py imports pytest
    return python


def install_peer(work):
    if not (work / "peer" / "bin" / PEER.partition("==")[0]).exists():
        try:
            pip(make_venv(work / "peer"), "install", PEER)
        except subprocess.CalledProcessError:
            print(f"{PEER} could not be installed, so the rows that need it will fail", file=sys.stderr)


def make_venv(path):
    python = path / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", path], check=True)
    return python


def pip(python, *arguments):
    print("pip", arguments[0], Path(arguments[-1]).name, file=sys.stderr)
    quiet = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([python, "-m", "pip", *arguments, *quiet], stdout=sys.stderr, check=True)


if __name__ == "__main__":
    sys.exit(main())
