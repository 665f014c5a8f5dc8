import errno
import os

import pytest

from pointgit.cli.main import explain
from pointgit.model.errors import PointError

CODEX = {"CODEX_THREAD_ID": "t", "CODEX_SANDBOX_NETWORK_DISABLED": "1"}
GEMINI = {"GEMINI_CLI": "1"}


def failure(code):
    return OSError(code, os.strerror(code), "/repo/.git/point")


@pytest.mark.parametrize(
    ("error", "env", "remedy"),
    [
        (failure(errno.EROFS), CODEX, 'prefix_rule(pattern=["point"]'),
        (failure(errno.EPERM), CODEX, "approve running this one command"),
        (failure(errno.EROFS), {}, "make the Git directory writable"),
        (failure(errno.ENOSPC), CODEX, "free some space"),
        (PointError("io", f"cannot read log: {os.strerror(errno.EACCES)}", "its own"), CODEX, "its own"),
        (PointError("transport", "no route", "its own"), CODEX, "outside the sandbox"),
        (PointError("transport", "no route", "its own"), {"CODEX_THREAD_ID": "t"}, "its own"),
        (PointError("auth", "who?", "its own"), GEMINI, "a terminal of their own"),
        (PointError("auth", "who?", "its own"), CODEX, "its own"),
    ],
)
def test_a_sandbox_is_blamed_only_for_what_it_does(error, env, remedy):
    assert remedy in explain(error, env).hint
