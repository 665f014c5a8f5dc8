"""What a process loads, which is most of what it costs."""

import re
import sys

import pytest

from support import jsonl, run
from transcripts import claude_row

HEAVY = {"jsonschema", "sqlite3", "urllib3", "subprocess", "logging", "dulwich.object_store"}


@pytest.fixture
def loaded_by(repo, home):
    repo.write(home / ".claude/projects/repo/s1.jsonl", jsonl(claude_row("u", "user", "Bound retries.")))
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1", "PYTHONPROFILEIMPORTTIME": "1"}
    return lambda *args: set(re.findall(r"(?m)^import time:.*\| +(\S+)$", repo.point(*args, env=env).stderr))


def test_a_commit_with_its_session_loads_no_heavy_module(repo, loaded_by):
    repo.write("retry.py", "RETRIES = 3\n")
    loaded = loaded_by("commit", "-m", "Bound retries", "retry.py")
    assert "dulwich.objects" in loaded and not loaded & HEAVY


def test_only_the_step_of_the_handshake_that_makes_the_point_loads_what_that_takes(repo, loaded_by):
    repo.point("init")
    repo.write("retry.py", "RETRIES = 3\n")
    repo.git("add", "retry.py")
    prepared = loaded_by("capture", "prepare")
    repo.git("commit", "-m", "Bound retries")
    finished = loaded_by("capture", "finish")
    assert "pointgit.operations.commit.capture" in finished
    assert not (prepared | finished) & {*HEAVY, "dulwich.objects", "pointgit.operations.save.save"}


def test_a_deferred_module_works_in_every_form_of_import(repo):
    script = """
from pointgit.cli.main import _start_lightly
_start_lightly()
import inspect
from copy import deepcopy
print(deepcopy([[1]]), inspect.signature(lambda a: a), inspect.isclass(int))
"""
    assert run([sys.executable, "-c", script], repo.path).stdout == "[[1]] (a) True\n"
