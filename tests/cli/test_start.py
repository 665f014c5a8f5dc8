"""What a process loads, which is most of what it costs."""

import re

import pytest

from support import jsonl
from transcripts import claude_row

HEAVY = {"jsonschema", "sqlite3", "urllib3", "dulwich.client", "markdown_it"}


@pytest.fixture
def loaded_by(repo, home):
    repo.write(home / ".claude/projects/repo/s1.jsonl", jsonl(claude_row("u", "user", "Bound retries.")))
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1", "PYTHONPROFILEIMPORTTIME": "1"}
    return lambda *args: set(re.findall(r"(?m)^import time:.*\| +(\S+)$", repo.point(*args, env=env).stderr))


def test_a_commit_with_its_session_loads_no_heavy_module(repo, loaded_by):
    repo.write("retry.py", "RETRIES = 3\n")
    loaded = loaded_by("commit", "-m", "Bound retries", "retry.py")
    assert "dulwich.objects" in loaded and not loaded & HEAVY


def test_the_handshake_loads_no_heavy_module(repo, loaded_by):
    repo.point("init")
    repo.write("retry.py", "RETRIES = 3\n")
    repo.git("add", "retry.py")
    prepared = loaded_by("capture", "prepare")
    repo.git("commit", "-m", "Bound retries")
    assert prepared and not (prepared | loaded_by("capture", "finish")) & HEAVY


def test_a_command_that_only_reads_loads_no_code_that_writes_objects(repo, loaded_by):
    loaded_by("stash")
    for command in (["log"], ["show"], ["branch"], ["search", "retries"]):
        assert "dulwich.object_store" not in loaded_by(*command), command
