"""The adapter in `examples/adapter`, as if it were installed."""

import json
import re
import sys
import time

import pytest

import pointgit
from hooked import Hooked
from pointgit.adapters import detect
from pointgit.adapters.dialects import iso
from support import ROOT, jsonl, run
from transcripts import append, claude_row

QUILL = {"QUILL_SESSION": "s1"}


@pytest.fixture
def point(repo, tmp_path):
    """Run `point` with the example's entry point on the path."""
    declared = (ROOT / "examples/adapter/pyproject.toml").read_text().partition("entry-points.")[2]
    group, entry = declared.replace('"', "").splitlines()[:2]
    repo.write(tmp_path / "site/point_quill-1.0.dist-info/METADATA", "Name: point-quill\nVersion: 1.0\n")
    repo.write(tmp_path / "site/point_quill-1.0.dist-info/entry_points.txt", f"[{group}\n{entry}\n")
    path = {"PYTHONPATH": f"{tmp_path / 'site'}:{ROOT / 'examples/adapter'}", "PYTHONDONTWRITEBYTECODE": "1"}
    return lambda *args, env={}: repo.point(*args, env={**path, **env})


@pytest.mark.parametrize("how", ["running", "named", "import"])
def test_another_packages_runtime_is_detected_recognised_and_imported(repo, home, point, how):
    call = {"id": "c", "function": {"name": "shell", "arguments": '{"command": "point stash"}'}}
    chats = [
        {"role": "system", "content": "hidden"},
        {"role": "user", "content": "Bound the retries."},
        {"role": "assistant", "tool_calls": [call]},
    ]
    at = "2027-01-02T10:00:00Z"
    header = {"quill": 1, "id": "s1", "cwd": str(repo.path), "at": at}
    path = append(
        home / ".quill/s1.jsonl", header, *({"n": n, "at": at, "chat": chat} for n, chat in enumerate(chats))
    )
    point(
        *{"running": ["stash"], "named": ["stash", "--transcript", path], "import": ["import"]}[how],
        env=QUILL if how == "running" else {},
    )
    with pointgit.open(repo.path) as opened:
        (saved,) = (each.point for each in opened.log(all=True))
        assert (saved.manifest["source"]["agent"], saved.title, saved.event_count) == (
            "quill",
            "Bound the retries.",
            2,
        )


def test_its_edits_are_linked_where_the_package_is_not_installed(repo, home, point):
    old, new = "retries = 0", "retries = min(attempts_left, MAX_RETRIES)"
    repo.write("retry.py", f"{old}\n")
    repo.git("add", "retry.py")
    repo.git("commit", "-m", "Start")
    amend = {"name": "amend", "arguments": json.dumps({"page": "retry.py", "was": old, "now": new})}
    chats = [
        {"role": "user", "content": "Bound the retries."},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": amend}]},
    ]
    at = iso(time.time() * 1000 - 2000)
    header = {"quill": 1, "id": "s1", "cwd": str(repo.path), "at": at}
    rows = ({"n": n, "at": at, "chat": chat} for n, chat in enumerate(chats))
    point("stash", "--transcript", append(home / ".quill/s1.jsonl", header, *rows))
    repo.write("retry.py", f"{new}\n")
    repo.git("commit", "-am", "In a person's own words")
    done = repo.point("why", "retry.py:1", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Bound the retries." in done.stdout and f"+{new}" in done.stdout
    assert "importlib.metadata" not in done.stderr


def test_a_hook_and_a_save_load_one_runtime_and_why_loads_none(repo):
    repo.point("init", "--runtime", "claude-code")
    agent, verbose = Hooked(repo, "s1").hear("Bound the retries."), {"PYTHONVERBOSE": "1"}
    agent.call("", ":", {"name": "Write", "input": {"file_path": "retry.py", "content": "RETRIES = 3"}})
    repo.commit("Bound retries", {"retry.py": "RETRIES = 3"})
    modules = {type(each).__module__ for each in detect.runtimes()}

    def loaded(done):
        return modules.intersection(re.findall(r"import '(\S+)'", done.stderr))

    code = "import os, pointgit.cli.hook as hook; hook.run(['turn', 'claude-code'], os.environ)"
    hook = run([sys.executable, "-c", code], repo.path, verbose, input=agent.payload())
    assert repo.points()
    stash = repo.point("stash", "--transcript", agent.hear("Thanks.").transcript, env=verbose)
    assert loaded(hook) == loaded(stash) == {"pointgit.adapters.claude"}
    assert not loaded(repo.point("why", "HEAD", env=verbose))


def test_a_save_that_does_not_need_it_does_not_look_for_it(repo, home, point, tmp_path):
    repo.write(home / ".claude/projects/repo/s2.jsonl", jsonl(claude_row("u", "user", "Bound retries.")))
    log = append(tmp_path / "log.jsonl", {"type": "message", "role": "user", "content": "Hello"})
    assert "importlib.metadata" not in point("resume", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    for args, env in [([], {"CLAUDE_CODE_SESSION_ID": "s2"}), (["--transcript", log], {}), ([log], {})]:
        loaded = point("stash", *args, env={**env, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "importlib.metadata" not in loaded
