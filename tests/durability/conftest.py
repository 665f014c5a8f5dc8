"""Runs a command in a fork of this process, so that something can happen at its Nth change to a file."""

import importlib
import os
import pkgutil
import sys
import traceback
from typing import NamedTuple

import pytest

import pointgit
from pointgit.cli.hook import post_commit, runtime_hook
from pointgit.cli.main import dispatch
from pointgit.model.events import manifest_problem, parse_event
from pointgit.model.secrets.redactor import Redactor

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.utime", "os.truncate"}


class Outcome(NamedTuple):
    status: int
    """Negative for a signal."""
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def warm():
    for module in pkgutil.walk_packages(pointgit.__path__, "pointgit."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    parse_event(b'{"type":"message"}', "warm")
    manifest_problem({})
    Redactor(env={}).lines(b'{"type":"message"}\n')


@pytest.fixture
def forked(warm, tmp_path):
    """`forked(repo, "stash", "-")`, where `hook` is the post-commit hook, and `hook turn` a runtime's.

    `before(step, path)` is called ahead of each change. Opening a file to write is two steps, `open` and
    `opened`, so that the file is also seen empty.
    """

    def forked(repo, *args, input="", session="s", before=None):
        streams = [tmp_path / name for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(input)
        if not (pid := os.fork()):
            try:
                sys.stdin, sys.stdout, sys.stderr = map(open, streams, "rww")
                os.chdir(repo.path)
                watch(before or (lambda step, path: None))
                env = {**os.environ, "POINT_SESSION": session}
                if args[0] == "hook":
                    os._exit(runtime_hook(args[1], "claude-code", env) if args[1:] else post_commit(env))
                os._exit(dispatch(list(map(str, args)), env))
            finally:
                traceback.print_exc()
                sys.stderr.flush()
                os._exit(99)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return Outcome(status, streams[1].read_text(), streams[2].read_text())

    return forked


def watch(before):
    busy = False

    def audit(event, args):
        nonlocal busy
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(args[0], int)
        if busy or not (writes or event in CHANGES or event == "fsync"):
            return
        busy = True
        try:
            path = str(args[1] if event in ("os.rename", "os.link") else args[0])
            before(event.removeprefix("os."), path)
            if writes and args[2] & os.O_CREAT and not os.path.lexists(path):
                os.close(os.open(path, args[2]))
                try:
                    before("opened", path)
                finally:
                    if os.path.lexists(path):
                        os.unlink(path)  # the command's own call is still to come
        finally:
            busy = False

    sys.dont_write_bytecode = True
    sys.addaudithook(audit)
    # A kill loses nothing that the kernel has, so waiting for the disk would only slow the tests.
    os.fsync = lambda descriptor: sys.audit("fsync", descriptor)
