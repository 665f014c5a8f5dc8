"""A secret that was recognised once stays out of every Point."""

import json
import os
import random
from contextlib import closing

import pytest

from claude_sessions import Claude
from pointgit.operations.project import Project
from pointgit.operations.rewrite import points
from pointgit.operations.save import clean
from pointgit.operations.save.drafts import catch_up
from secret_samples import fill
from support import message

VALUE = fill("<a16>", random.Random(1))
TELLING = {"type": "tool_result", "name": "Bash", "content": f"DB_PASSWORD={VALUE}\n"}
USING = {"type": "tool_call", "name": "Bash", "arguments": {"command": f"grep -rn {VALUE} ."}}
SAYING = message(f"I found `{VALUE}` hard-coded in two files.", "assistant")


def assert_nowhere(repo, text=VALUE):
    assert text not in repo.git("cat-file", "--batch-all-objects", "--batch")
    files = [path for path in (repo.path / ".git").rglob("*") if path.is_file()]
    assert not [path for path in files if text[:6].encode() in path.read_bytes()]


@pytest.mark.parametrize("batch_bytes", [1, 2**20])
@pytest.mark.parametrize("events", [[TELLING, USING, SAYING], [SAYING, USING, TELLING]])
def test_it_leaves_all_of_its_save_and_the_title(repo, api, monkeypatch, events, batch_bytes):
    monkeypatch.setattr(clean, "_SCAN_BYTES", batch_bytes)
    saved = api.session("a").stash(events)
    assert (saved.title, saved.redactions) == ("I found `[REDACTED:password]` hard-coded in two files.", 3)
    assert_nowhere(repo)


def test_the_message_and_the_events_teach_each_other(repo, api):
    other = VALUE[::-1]
    api.session("a").stash([TELLING, message(f"try {other}")], message=f"Drop {VALUE}, API_TOKEN={other}")
    assert_nowhere(repo)
    assert_nowhere(repo, other)


def test_it_leaves_later_saves_captures_and_commit_titles(repo):
    repo.commit()
    repo.stash(TELLING, session="a")
    repo.stash(USING, session="a")
    repo.write("a", "new")
    repo.git("add", "a")
    repo.point("capture", "prepare", "-", session="a", input=json.dumps(SAYING))
    assert_nowhere(repo)
    repo.git("commit", "-qm", f"Remove {VALUE}")
    repo.point("capture", "finish", session="a")
    assert repo.git("log", "-1", "--format=%s", "refs/points/heads/master") == "Remove [REDACTED:password]"


def test_push_and_redact_know_it_in_earlier_points(repo, remote, api):
    api.session("a").stash([SAYING])
    api.session("a").stash([TELLING])
    assert repo.error("push")["kind"] == "secret"
    assert repo.json("redact")["redactions"] == 1
    repo.point("push")
    repo.git("gc", "-q", "--prune=now")
    assert_nowhere(repo)
    assert VALUE not in remote.git("cat-file", "--batch-all-objects", "--batch")


def test_redact_takes_what_a_late_point_reveals_out_of_an_early_one(repo, api, monkeypatch):
    monkeypatch.setattr(points, "_BATCH", 1)
    repo.git("config", "point.secretAllow", VALUE)
    api.session("a").stash([USING])
    api.session("a").stash([TELLING])
    repo.git("config", "--unset", "point.secretAllow")
    assert api.redact().redactions == 2


@pytest.mark.parametrize("secret", ["bluebird", "two\nlines of it"])
def test_a_redacted_string_does_not_come_back_from_old_output(repo, api, secret):
    api.session("a").stash([message(f"It is {secret}.")])
    api.redact(secret)
    api.session("b").stash([{"type": "tool_result", "content": secret}])
    assert repo.events()[0]["content"] == "[REDACTED:literal]"


def test_a_call_in_one_save_makes_its_result_in_the_next_a_secret(repo, api):
    key, digest = fill("<h32> <h32>", random.Random(2)).split()
    command = {"command": "cat config/master.key"}
    api.session("a").stash([{"type": "tool_call", "call_id": "t1", "arguments": command}])
    api.session("b").stash([{"type": "tool_result", "call_id": "t1", "content": digest}])
    assert repo.events()[0]["content"] == digest
    api.session("a").stash([{"type": "tool_result", "call_id": "t1", "content": key}])
    assert_nowhere(repo, key)


@pytest.mark.parametrize("path", [".env", "apps/web/.env.local", "deploy/prod.env"])
@pytest.mark.parametrize(
    "form", ["A=1\nDB_PASSWORD={}\n", '\ufeffexport API_KEY="{}"\r\n', "DB=pg://a:{}@db"]
)
def test_the_secrets_of_ignored_env_files_are_known(repo, api, path, form):
    repo.commit(files={".gitignore": ".env*\ndeploy/\n"})
    repo.write(path, form.format(VALUE))
    api.session("a").stash([USING])
    assert_nowhere(repo)


def test_a_tracked_env_file_and_a_pipe_teach_nothing(repo, api):
    repo.commit(files={".env.test": f"DB_PASSWORD={VALUE}\n"})
    os.mkfifo(repo.path / ".env")
    assert api.session("a").stash([USING]).redactions == 0


def test_redact_cleans_the_drafts_that_used_a_secret_before_it_was_known(home, repo, api):
    agent = Claude(home, repo)
    for turn, reply in [("a", f"trying {VALUE}"), ("b", f"it is DB_PASSWORD={VALUE}"), ("c", VALUE)]:
        with closing(Project(repo.path, dict(os.environ))) as project:
            catch_up(project, agent.turn(turn, reply).transcript)
    assert api.redact(dry_run=True).redactions == api.redact().redactions == 1
    [tip] = repo.refs().values()  # they are still drafts
    assert not repo.refs("refs/points/heads/") and repo.manifest(tip)["source"]["automatic"]
    with closing(Project(repo.path, dict(os.environ))) as project:
        assert catch_up(project, agent.turn("d").transcript).parents == [tip]
    repo.git("gc", "-q", "--prune=now")
    assert_nowhere(repo)
