"""What other programs rely on: the format, the refs, the JSON keys and the exit statuses."""

import json
import os
import re
import time

import pytest

import pointgit
from pointgit.cli.main import COMMANDS
from support import Repo, chain, forge, jsonl, message
from transcripts import append, claude_row

SAVE_KEYS = {"point", "type", "parents", "branch", "diverged", "commit", "events", "redactions", "published"}


def test_the_generation_follows_the_highest_parent_wherever_it_stands(repo):
    ids = forge(repo, {**chain(3), "low": [], "lower": []})
    repo.point("resume", ids["low"], ids[2], ids["lower"])
    assert repo.manifest(repo.stash("join")["point"])["generation"] == 4


def test_a_diverged_point_names_the_branch_that_it_was_meant_for_and_a_detached_one_none(repo, api):
    root = api.session().stash([message("root")]).point
    api.session("late").resume(branch="team/idea")
    api.session("early").resume("team/idea")
    api.session("early").stash([message("first")])
    point = repo.stash("second", session="late")["point"]
    assert repo.refs("refs/points/heads/diverged/") == {f"team/idea/{point[:12]}": point}
    assert repo.manifest(point)["branch"] == "team/idea"
    api.session("late").resume(root)
    assert repo.manifest(repo.stash("aside", session="late")["point"])["branch"] is None


def test_the_time_of_a_point_is_in_utc(repo):
    repo.stash("one", env={"TZ": "XXX-9"})
    seconds = int(repo.git("log", "-1", "--format=%at", "refs/points/heads/master"))
    assert repo.manifest()["created"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def test_a_later_version_is_refused_with_a_hint_to_upgrade(repo):
    forge(repo, chain(1), edit=lambda _, files: files["manifest.json"].update(version=2))
    assert "upgrade" in repo.error("resume")["hint"]


def test_unknown_manifest_keys_survive_a_fetch_and_a_resume(repo, remote):
    def edit(_, files):
        for part in (files["manifest.json"], files["manifest.json"]["git"], files["manifest.json"]["source"]):
            part["later"] = [1]

    forge(remote, chain(1), edit=edit)
    repo.point("fetch")
    header = repo.point("resume", "--format", "jsonl").stdout.partition("\n")[0]
    assert json.loads(header)["manifest"] == remote.manifest()


def test_a_session_that_resumed_an_empty_master_is_pinned_to_no_parent(repo):
    assert repo.point("resume", session="early").stdout == ""
    other = repo.stash("first", session="other")["point"]
    saved = repo.stash("second", session="early")
    assert (saved["parents"], saved["diverged"]) == ([], True)
    assert repo.refs("refs/points/heads/")["master"] == other


def test_a_named_session_stays_pinned_after_it_advanced_its_branch(repo, api):
    api.session("mine").resume()
    own = repo.stash("one", session="mine")["point"]
    api.session("other").stash([message("moved")])
    saved = repo.stash("two", session="mine")
    assert (saved["parents"], saved["diverged"]) == ([own], True)


def test_the_anonymous_session_stays_pinned_while_it_diverges(repo, api):
    api.session().resume()
    api.session("other").stash([message("moved")])
    first, second = repo.stash("one"), repo.stash("two")
    assert (second["parents"], second["diverged"]) == ([first["point"]], True)


def test_several_branch_names_resume_detached(repo):
    ids = forge(repo, {"idea": [], "master": []})
    repo.git("update-ref", "refs/points/heads/idea", ids["idea"])
    repo.point("resume", "master", "idea")
    assert repo.stash("both")["branch"] is None
    assert repo.refs("refs/points/heads/") == ids


def test_point_session_outranks_the_session_of_a_transcript(repo, home):
    log = append(home / "s1.jsonl", claude_row("u", "user", "hi"))
    repo.point("stash", "--transcript", log, session="named")
    source = repo.manifest()["source"]
    assert (source["session"], source["agent"]) == ("named", "claude-code")


def test_a_named_session_is_the_same_in_every_worktree(repo, tmp_path):
    repo.point("resume", "--branch", "idea", session="s")
    assert repo.worktree(tmp_path / "linked").stash("there", session="s")["branch"] == "idea"


def test_resume_and_status_mention_a_diverged_tip(repo):
    ids = forge(repo, {"aside": [], "tip": []})
    repo.git("update-ref", f"refs/points/heads/diverged/master/{ids['aside'][:12]}", ids["aside"])
    resumed = repo.point("resume")
    assert "aside" not in resumed.stdout and "point resume --join" in resumed.stderr
    assert "point resume --join" in repo.point("status").stdout


def test_a_fetch_deletes_the_diverged_ref_that_the_branch_comes_to_contain(repo, remote):
    graph = {"aside": [], "tip": []}
    ids = forge(repo, graph)
    repo.git("update-ref", f"refs/points/heads/diverged/master/{ids['aside'][:12]}", ids["aside"])
    joined = forge(remote, {**graph, "join": ["tip", "aside"]})["join"]
    repo.point("fetch")
    assert repo.refs() == {"heads/master": joined, "remotes/origin/master": joined}


def test_pushing_everything_leaves_detached_saves_at_home(repo, remote, api):
    root = api.session().stash([message("root")]).point
    api.session("s").resume(root)
    aside = api.session("s").stash([message("aside")]).point
    repo.point("push", "--all")
    assert remote.refs() == {"heads/master": root}
    assert remote.run_git("cat-file", "-e", aside, check=False).returncode


def test_a_bare_url_keeps_one_tracking_name(repo, tmp_path):
    url = Repo.init(tmp_path / "elsewhere.git", "--bare").path.as_uri()
    for text in ("one", "two"):
        tip = repo.stash(text)["point"]
        repo.point("push", url)
    repo.point("fetch", url)
    assert list(repo.refs("refs/points/remotes/").values()) == [tip]


def test_a_capture_gets_its_parents_when_the_point_is_made(repo, api):
    repo.point("init")
    repo.point("capture", "prepare", "-", input=jsonl("why"))
    meanwhile = api.session("other").stash([message("meanwhile")]).point
    commit = repo.commit()
    assert (repo.manifest()["parents"], repo.manifest()["git"]["commit"]) == ([meanwhile], commit)


def test_a_capture_is_good_for_most_of_an_hour(repo):
    repo.point("capture", "prepare", "-", input=jsonl("why"))
    (pending,) = repo.path.glob(".git/point/captures/*.pending")
    os.utime(pending, (time.time() - 55 * 60,) * 2)
    assert repo.commit() == repo.json("capture", "finish")["commit"]


def test_a_capture_is_validated_and_redacted_before_it_is_written(repo):
    assert "line 2" in repo.error("capture", "prepare", "-", input=jsonl("fine") + "{}\n")["message"]
    assert not repo.json("status")["capture"]
    secret = "gh" + "p_" + "a1B2c3D4e5F6" * 3
    repo.point("capture", "prepare", "-", "-m", f"Rotate {secret}", input=jsonl(f"use {secret}"))
    state = b"".join(path.read_bytes() for path in repo.path.glob(".git/point/**/*") if path.is_file())
    assert b"Rotate" in state and b"use " in state and secret.encode() not in state
    repo.commit()
    assert repo.json("capture", "finish")["redactions"] == 2


def test_every_way_to_save_gives_the_same_keys(repo):
    events = repo.write("../events.jsonl", jsonl("one", "two"))
    stashed = repo.json("stash", events)
    repo.point("capture", "prepare", events)
    first = repo.commit()
    finished = repo.json("capture", "finish")
    committed = repo.json("commit", "-m", "Add", repo.write("new.txt", "x"), "--events", events)
    commits = [None, first, repo.git("rev-parse", "HEAD")]
    for saved, point, commit in zip((stashed, finished, committed), repo.points(), commits, strict=True):
        assert {key: saved[key] for key in SAVE_KEYS} == {
            "point": point,
            "type": "commit" if commit else "stash",
            "parents": repo.git("rev-parse", f"{point}^@").split(),
            "branch": "master",
            "diverged": False,
            "commit": commit,
            "events": 2,
            "redactions": 0,
            "published": False,
        }


def test_every_command_prints_one_json_object_and_all_but_three_keep_to_points_own_files(repo, remote):
    def outside():
        own = (".git/objects/", ".git/refs/points/", ".git/point/")
        files = (path for path in repo.path.rglob("*") if path.is_file())
        names = {path.relative_to(repo.path).as_posix(): path for path in files}
        return {name: path.read_bytes() for name, path in names.items() if not name.startswith(own)}

    repo.write("events.jsonl", jsonl("hello"))
    writing = ["init", "commit -m Add events.jsonl --events events.jsonl", "uninstall"]
    others = ["stash events.jsonl", "capture prepare events.jsonl", "capture cancel", "resume", "status"]
    others += ["log", "show", "branch idea", "push", "fetch", "search hello", "why HEAD", "view"]
    others += ["blame README.md"]
    others += ["sessions", "accept --all", "drop gone"]
    others += ["import", "redact", "doctor --fix"]
    assert {command.split()[0] for command in writing + others} == set(COMMANDS) - {"mcp"}
    for command in writing:
        assert isinstance(repo.json(*command.split()), dict)
    repo.point("resume", "--branch", "aside", session="gone")
    before = outside()
    for command in others:
        assert isinstance(repo.json(*command.split()), dict)
        assert outside() == before, command


@pytest.mark.parametrize(
    ("words", "status"), [("resume nope", 1), ("stash nope.jsonl", 1), ("push", 1), ("log --nope", 2)]
)
def test_a_failure_is_json_on_stdout_and_words_on_stderr(repo, words, status):
    done = repo.point(*words.split(), "--json", check=False)
    error = json.loads(done.stdout)["error"]
    assert done.returncode == status and all(error[key] for key in ("kind", "message", "hint"))
    assert re.fullmatch(f"error: {re.escape(error['message'])}\nhint: .+\n", done.stderr)


def test_an_agent_loop_joins_commits_and_publishes_only_its_context(repo, remote):
    ids = forge(remote, {"aside": [], "accepted": []})
    remote.git("update-ref", f"refs/points/heads/diverged/master/{ids['aside'][:12]}", ids["aside"])
    code = remote.refs("refs/heads/")
    repo.write("retry.py", "retries = 3\n")
    with pointgit.open(repo.path) as opened:
        opened.fetch(token="unused-for-a-path")
        session = opened.session("worker-17", agent="my-loop")
        prompt = [event["content"] for point in session.resume(join=True) for event in point.events]
        saved = session.commit("Bound retries", events=[message("done")], paths=["retry.py"])
        opened.push(token="unused-for-a-path")
    assert sorted(prompt) == ["accepted", "aside"]
    assert remote.refs() == {"heads/master": saved.point} and remote.refs("refs/heads/") == code
    manifest = remote.manifest()
    assert manifest["parents"] == [ids["accepted"], ids["aside"]]
    assert manifest["git"]["commit"] == saved.commit == repo.git("rev-parse", "HEAD")
    assert (manifest["source"]["session"], manifest["source"]["agent"]) == ("worker-17", "my-loop")
