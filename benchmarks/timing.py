"""Timing whole processes. A *subject* is a function that prepares, times and checks one run, in seconds."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from statistics import median

import pointgit
from repositories import repository
from scratch import Failed, Repo, environment, expect

POINT = Path(sys.executable).with_name("point")
PATIENCE = 120

# A child's peak counts its parent's memory at the fork, so the parent has to be a small one.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Bench(ExitStack):
    """One row's scratch directory, servers and repeats."""

    def __init__(self, work, runs):
        super().__init__()
        self.work, self.runs = Path(work), runs
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir=work, prefix="row-")))
        self.env = environment(self.directory)

    def path(self):
        return Path(tempfile.mkdtemp(dir=self.directory), "repo")

    def copy(self, name, bare=False):
        return self.original(name).copy(self.path(), bare)

    def original(self, name):
        return Repo(repository(self.work, name).path, self.env)

    def medians(self, *subjects, repeat=1):
        """They take turns, each way round, so that noise falls on all alike. The first only warms up."""
        times = {subject: [] for subject in subjects}
        for turn in range(1 + self.runs * repeat):
            for subject in subjects[:: -1 if turn % 2 else 1]:
                times[subject].append(subject())
        return [median(found[1:]) for found in times.values()]

    def cold(self, repo, subject):
        """The time with no cache, or None where the runs so far have made none."""
        times = []
        while len(times) < max(1, self.runs // 3) and drop_cache(repo):
            times.append(subject())
        return median(times) if times else None


def cache_of(repo):
    return repo.path / ".git" / "point" / "cache"


def drop_cache(repo):
    found = cache_of(repo).exists()
    if found:
        shutil.rmtree(cache_of(repo))
    return found


def timed(repo, *command, env=None):
    """The seconds that a command takes, and its output. That goes to a file, so no reader slows it."""
    command, env = list(map(str, command)), {**repo.env, **(env or {})}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=repo.path, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        # `wait` with a timeout polls, which would round the time up.
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        process.wait()
        seconds = time.perf_counter() - start
        watchdog.cancel()
        output.seek(0)
        errors.seek(0)
        name = " ".join([Path(command[0]).name, *command[1:2]])
        expect(seconds < PATIENCE, f"`{name}` took over {PATIENCE} s")
        expect(process.returncode == 0, f"`{name}`: {errors.read().decode().strip()[-400:]}")
        return seconds, output.read()


def peak_memory(repo, *command):
    return int(repo.run(sys.executable, "-c", _PEAK, *command))


def duration(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.1)}f} ms"


def failure(name, error):
    """Say all of it on stderr, and return its last line for the table."""
    whole = str(error) if isinstance(error, Failed) else "".join(traceback.format_exception(error))
    print(f"{name}: {whole}", file=sys.stderr)
    lines = [line for line in whole.splitlines() if not line.startswith("hint:")]
    return f"**failed**: {lines[-1][:100]}"


def selected(rows, patterns):
    for pattern in patterns:
        if not any(fnmatch(row.name, pattern + "*") for row in rows):
            sys.exit(f"no row matches {pattern}. The rows are: {' '.join(row.name for row in rows)}")
    return [row for row in rows if any(fnmatch(row.name, pattern + "*") for pattern in patterns or [""])]


def print_head(method, *columns):
    git = subprocess.check_output(["git", "--version"], text=True).split()[2]
    install = "a wheel" if Path(pointgit.__file__).is_relative_to(sys.prefix) else "an editable install"
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. "
        f"Python {platform.python_version()}, git {git}, dulwich {version('dulwich')}, "
        f"pointgit {pointgit.__version__} from {install}. {method}\n"
    )
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|", flush=True)
