"""Point's own locks beside forks, and Git's `.lock` files after a kill."""

import os
import signal
import sys

import pytest

from pointgit.model.errors import PointError
from support import run

FORKING = """
import os, pathlib, signal, sys, time
from pointgit.git.repository import GitRepository

git = GitRepository(pathlib.Path.cwd(), os.environ)
started, tell = os.pipe()
with git.files.lock(git.state_dir / "save.guard"), git.locks.hold(git.index_file):
    if not (worker := os.fork()):
        os.closerange(0, 3)
        os.write(tell, b"!")
        time.sleep(30)
        os._exit(0)
    os.read(started, 1)
    print(worker, flush=True)
    if sys.argv[1] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if sys.argv[1] == "worker ends":
        os.kill(worker, signal.SIGTERM)
        os.waitpid(worker, 0)
        assert git.index_file.with_suffix(".lock").exists()
        assert git.files.is_locked(git.state_dir / "save.guard")
"""


@pytest.mark.parametrize("parent", ["ends", "killed"])
def test_a_fork_during_a_save_keeps_no_lock(repo, parent):
    worker = int(run([sys.executable, "-c", FORKING, parent], repo.path, check=False).stdout)
    try:
        with repo.open() as git, git.files.lock(git.state_dir / "save.guard", patience=0):
            git.locks.recover()
        assert not list(repo.path.rglob("*.lock"))
    finally:
        os.kill(worker, signal.SIGKILL)


def test_a_fork_that_ends_frees_none_of_its_parents_locks(repo):
    run([sys.executable, "-c", FORKING, "worker ends"], repo.path)


def test_a_lock_that_git_took_after_a_kill_is_not_ours_to_remove(repo):
    worker = int(run([sys.executable, "-c", FORKING, "killed"], repo.path, check=False).stdout)
    os.kill(worker, signal.SIGKILL)
    lock = repo.path / ".git/index.lock"
    with repo.open() as git:
        assert git.locks.abandoned() == [lock]
        lock.unlink()
        lock.touch()
        git.locks.recover()
    assert lock.exists() and not list(repo.path.glob(".git/point/held/*"))


def test_a_living_holder_keeps_its_lock(repo):
    with repo.open() as git, git.locks.hold(git.index_file):
        assert git.locks.abandoned() == []
        with (
            pytest.raises(PointError, match=r"index\.lock exists"),
            git.locks.hold(git.index_file, patience=0),
        ):
            pass
        assert repo.run_git("add", ".", check=False).returncode


def test_a_programs_own_signal_handler_stays(repo):
    before = signal.signal(signal.SIGTERM, handler := lambda *_: None)
    try:
        with repo.open() as git, git.locks.hold(git.index_file):
            assert signal.getsignal(signal.SIGTERM) is handler
        assert signal.getsignal(signal.SIGHUP) in (signal.SIG_DFL, signal.SIG_IGN)
    finally:
        signal.signal(signal.SIGTERM, before)
