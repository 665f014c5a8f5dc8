"""These tests start the real runtimes, so only scripts/test-runtimes collects them."""

import socket
from contextlib import ExitStack

import pytest

from runtimes.programs import PROGRAMS
from support import OUTER_ENV, Repo

collect_ignore_glob = [] if "POINT_TEST_AGENTS" in OUTER_ENV else ["test_*"]


@pytest.fixture(autouse=True)
def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through scripts/test-runtimes"


@pytest.fixture
def start(tmp_path):
    """Set a runtime up. Codex gets the rule that Point's hint names, unless it is to be `strict`."""
    with ExitStack() as stack:

        def start(name, strict=False):
            runtime = PROGRAMS[name](tmp_path / name)
            stack.enter_context(runtime.model)
            if name == "codex" and not strict:
                runtime.home.write(
                    ".codex/rules/point.rules", 'prefix_rule(pattern=["point"], decision="allow")'
                )
            return runtime

        yield start


@pytest.fixture
def remote(tmp_path):
    return Repo.init(tmp_path / "remote.git", "--bare")


@pytest.fixture
def project(repo, remote):
    """A repository after `point init`, with the Skill committed and pushed."""
    repo.point("init", "--manual")
    repo.git("add", ".")
    repo.commit("Add the Skill")
    repo.git("remote", "add", "origin", remote.path)
    repo.git("push", "-qu", "origin", "main")
    return repo
