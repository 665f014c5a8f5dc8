import pytest

from support import GIT, jsonl, snapshot


@pytest.fixture
def log(repo):
    repo.write("retry.py", "retries = 3\n")
    return repo.write("../log.jsonl", jsonl("Bound them."))


@pytest.mark.parametrize("source", ["--events", "--transcript"])
def test_the_commit_and_its_point_come_from_one_command(repo, log, source):
    repo.point("init")
    base = repo.git("rev-parse", "HEAD")
    saved = repo.json(
        "commit", "-m", "Bound retries", "-m", "Body", "retry.py", source, log, "--summary", "Why"
    )
    assert saved["commit"] == repo.git("rev-parse", "HEAD") == repo.manifest()["git"]["commit"]
    assert repo.points() == [saved["point"]] and repo.contents() == ["Bound them."]
    assert repo.manifest()["git"]["head"] == base
    assert repo.git("log", "-1", "--format=%B") == "Bound retries\n\nBody"
    assert repo.git("log", "-1", "--format=%B", saved["point"]) == "Bound retries\n\nWhy"
    assert repo.git("show", "HEAD:retry.py") == "retries = 3"
    repo.fsck()


def test_the_capture_follows_a_formatter_and_other_hooks_still_run(repo, log):
    repo.write(".git/hooks/pre-commit", f"#!/bin/sh\necho tidy > retry.py; {GIT} add retry.py\n").chmod(0o755)
    repo.write(".git/hooks/post-commit", "#!/bin/sh\necho theirs ran\n").chmod(0o755)
    repo.point("init")
    repo.git("add", "retry.py")
    done = repo.point("commit", "-m", "Bound retries", "--events", log)
    assert "theirs ran" in done.stderr and len(repo.points()) == 1
    assert repo.manifest()["change"]["files"][0]["new"] == repo.git("hash-object", "--stdin", input="tidy\n")


def test_with_no_session_it_commits_makes_no_point_and_says_so(repo, log):
    done = repo.point("commit", "-m", "Bound retries", "retry.py")
    assert "no Point" in done.stdout and repo.refs() == {}
    assert repo.git("log", "-1", "--format=%s") == "Bound retries"


def test_a_waiting_capture_is_taken_along(repo, log):
    repo.point("capture", "prepare", log)
    assert repo.json("commit", "-m", "Bound retries", "retry.py")["events"] == 1


@pytest.mark.parametrize("cause", ["bad events", "hook"])
def test_a_refusal_changes_nothing(repo, log, cause):
    if cause == "hook":
        repo.write(".git/hooks/commit-msg", "#!/bin/sh\necho too short; exit 1\n").chmod(0o755)
    before = snapshot(repo)
    error = repo.error(
        "commit", "-m", "x", "retry.py", "--events", "-", input=jsonl("ok") + "{" * (cause != "hook")
    )
    assert ("too short" if cause == "hook" else "line 2") in error["message"]
    assert snapshot(repo) == before and repo.refs() == {}
    assert not repo.json("status")["capture"]
