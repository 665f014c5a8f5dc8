import json
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

import pointgit
from claude_sessions import Claude
from pointgit.adapters import detect
from pointgit.sessions.state import key_for
from support import Repo
from transcripts import RUNTIMES, claude_call, claude_result, claude_row, events, install

DRAFTS = "--glob=refs/points/sessions/*"
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def ids(repo):
    return [event["id"] for point in repo.points() for event in repo.events(point)]


def files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_every_runtimes_sessions_are_imported_once_with_their_forks(home, repo):
    for runtime in RUNTIMES:
        for scenario in ("basic", "lifecycle", "subagent"):
            install(runtime, scenario, home, repo.path)
    visible = {e["id"] for each in detect.past({"HOME": str(home)}, [repo.path]) for e in events(each)}
    before = files(repo.path)
    planned = repo.json("import", "--dry-run")
    assert files(repo.path) == before

    result = repo.json("import")
    assert [{**point, "id": None} for point in result["points"]] == planned["points"]
    assert sorted(point["id"] for point in result["points"]) == sorted(repo.points())
    assert Counter(ids(repo)) == Counter(visible)
    assert result["events"] == len(visible)
    assert len(repo.refs("refs/points/sessions/")) == len(repo.refs()) == result["sessions"]
    manifests = [repo.manifest(point) for point in repo.points()]
    assert {m["source"]["agent"] for m in manifests} == {"claude-code", "codex", "gemini-cli", "opencode"}
    assert all(m["git"] == {"branch": None, "head": None, "dirty": False, "commit": None} for m in manifests)
    assert all(m["source"]["imported"] is True and "automatic" not in m["source"] for m in manifests)
    repo.fsck()

    assert "nothing new" in repo.point("import").stdout
    assert len(repo.points()) == len(manifests)


def test_each_session_is_one_line_of_drafts_cut_between_turns(home, repo):
    repo.stash("root")
    long = Claude(home, repo).turn("a").turn("b", "x" * 100_000).turn("c", at="2026-03-01T10:30")
    long.turn("e", at="2026-03-09T08:00")
    Claude(home, repo, "s2").turn("d", at="2026-03-05T08:00")
    assert "Imported 2 Sessions as 4 drafts [10 events, private]" in repo.point("import").stdout
    tips = repo.refs("refs/points/sessions/").values()
    assert sorted(repo.git("log", "--reverse", "--format=%s %at", tip).split("\n") for tip in tips) == [
        ["a 1772359200", "c 1772361000", "e 1773043200"],
        ["d 1772697600"],
    ]
    assert "2026-03-09T08:00:00Z" in [repo.manifest(tip)["created"] for tip in tips]


def test_a_session_that_goes_on_keeps_its_lineage_and_all_its_events(home, repo):
    root = repo.stash("root")["point"]
    session = Claude(home, repo).turn("hello")
    session.point("resume", "--branch", "idea")
    first = session.turn("saved").point("stash")
    session.turn("between")
    (draft,) = repo.json("import")["points"]
    second = session.turn("later").point("stash")
    assert (first["parents"], second["parents"], second["branch"]) == ([root], [draft["id"]], "idea")
    assert repo.contents("refs/points/heads/idea")[1::2] == ["saved", "between", "later"]
    assert repo.json("import")["points"] == []


def test_an_imported_fork_still_goes_on_from_its_origin(home, repo):
    repo.stash("root")
    origin = Claude(home, repo).add(claude_row("task", "user", "task"))
    origin.point("resume", "--branch", "idea")
    tip = origin.turn("shared").point("stash")["point"]
    fork = Claude(home, repo, "s2").add(claude_row("task", "user", "task")).turn("shared").turn("own")
    (draft,) = repo.json("import")["points"]
    assert repo.contents(f"{tip}..{draft['id']}") == ["own", "re-own"]
    saved = fork.turn("later").point("stash")
    assert (saved["branch"], saved["parents"], saved["events"]) == ("idea", [draft["id"]], 2)


def test_the_running_session_is_left_out_and_does_not_repeat_what_its_fork_brought(home, repo):
    running = Claude(home, repo).turn("shared").turn("mine").add(claude_call("c", "point import"))
    Claude(home, repo, "s2").turn("shared").turn("fork")
    assert repo.json("import", env=running.env)["busy"] == ["s1"]
    assert repo.contents(DRAFTS) == ["shared", "re-shared", "fork", "re-fork"]
    running.point("stash")
    assert repo.contents("refs/points/heads/master") == ["mine", "re-mine"]


def test_a_waiting_capture_keeps_its_events(home, repo, tmp_path):
    linked = repo.worktree(tmp_path / "linked")
    session = Claude(home, linked).turn("work")
    linked.write("new", "text")
    linked.git("add", "new")
    session.point("capture", "prepare")
    result = repo.json("import")
    assert (result["busy"], result["points"]) == (["s1"], [])


def test_events_in_fetched_points_are_skipped(home, repo, tmp_path):
    session = Claude(home, repo).turn("published")
    other = repo.clone(tmp_path / "other")
    other.point("stash", "--transcript", session.path)
    repo.point("fetch", other.path)
    repo.point("import", "--dry-run")
    session.turn("new")
    repo.point("import")
    assert repo.contents(DRAFTS) == ["new", "re-new"]
    assert session.turn("later").point("stash")["events"] == 2


def test_an_event_whose_id_was_redacted_is_not_imported_again(home, repo, api):
    Claude(home, repo).turn("marmalade")
    api.import_sessions()
    api.redact("marmalade")
    assert "marmalade" not in str(ids(repo))
    assert api.import_sessions().points == []


def test_what_the_first_release_imported_is_not_saved_again(home, repo, api):
    session = Claude(home, repo).turn("old")
    repo.write(".git/point/import/ledger", f"\n{key_for('old')}\n{key_for('re-old')}\n")
    assert api.import_sessions().points == []
    api.session("named").stash(transcript=session.turn("new").path)
    assert repo.contents() == ["new", "re-new"]


def test_nor_is_what_it_imported_after_the_sessions_last_save(home, repo, api):
    session = Claude(home, repo).turn("saved")
    api.session().stash(transcript=session.path)
    (state,) = repo.path.glob(".git/point/sessions/*/state.json")
    state.write_text(state.read_text().replace('"imported": true', '"imported": 0'))
    repo.write(".git/point/import/ledger", f"\n{key_for('old')}\n{key_for('re-old')}\n")
    assert api.session().stash(transcript=session.turn("old").turn("new").path).events == 2


def test_the_sessions_of_a_moved_checkout_are_imported_by_its_old_path(home, repo, tmp_path):
    Claude(home, Repo(tmp_path / "old")).turn("a")
    assert f"point import --from {tmp_path / 'old'}" in repo.point("import").stderr
    assert repo.json("import", "--from", "../old")["events"] == 2


def test_secrets_and_restored_text_stay_out(home, repo):
    point = repo.stash("We decided on exponential backoff.")["point"]
    printed = repo.point("resume").stdout
    Claude(home, repo).turn("go", f"use {TOKEN}").add(
        claude_call("c", "point resume"), claude_result("c", printed)
    )
    assert repo.json("import")["redactions"] == 1
    stored = json.dumps(repo.contents(DRAFTS))
    assert TOKEN not in stored and "backoff" not in stored and point[:12] in stored


def test_all_worktrees_count_but_no_other_repository(home, repo, tmp_path):
    linked = repo.worktree(tmp_path / "linked")
    places = {
        "main": repo.path / "deleted/sub",
        "linked": linked.path,
        "inner": repo.worktree(repo.path / ".claude/worktrees/inner").path,
        "nested": Repo.init(repo.path / "vendor/library").path / "src",
        "replaced": repo.worktree(tmp_path / "replaced").path,
        "beside": tmp_path / "repo-2",
    }
    (places["replaced"] / ".git").unlink()
    Repo.init(places["replaced"])
    for name, place in places.items():
        Claude(home, Repo(place), name).turn(name)
    assert {point["session"] for point in linked.json("import")["points"]} == {"main", "linked", "inner"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_unreadable_transcript_is_reported_and_the_rest_imported(home, repo, runtime):
    Claude(home, repo).turn("a")
    (path,) = install(runtime, "basic", home, repo.path)
    if runtime == "codex":  # Only its content says which project a rollout is of.
        path.unlink()
        path.symlink_to("gone")
    else:
        path.write_bytes(b"\x01 not a transcript\n")
    done = repo.point("import", "--json", check=False)
    result = json.loads(done.stdout)
    assert (done.returncode, list(result["unreadable"])) == (1, [str(path)])
    assert str(path) in done.stderr
    assert repo.contents() == ["a", "re-a"]


def test_a_session_with_an_event_past_the_limits_is_skipped_whole(home, repo):
    deep = claude_call("c", "make")
    deep["message"]["content"][0]["input"] = {"x": json.loads("[" * 300 + "]" * 300)}
    Claude(home, repo).turn("shared").add(deep)
    Claude(home, repo, "s2").turn("shared")
    assert "levels deep" in repo.error("import")["message"]
    assert repo.contents() == ["shared", "re-shared"]


@pytest.mark.parametrize("saved_before", [False, True])
def test_a_named_session_does_not_repeat_what_was_imported(home, repo, api, saved_before):
    session = Claude(home, repo).turn("a")
    if saved_before:
        api.session("named").stash(transcript=session.path)
    for imported, later in ("bc", "de"):
        session.turn(imported)
        api.import_sessions()
        assert api.session("named").stash(transcript=session.turn(later).path).events == 2
    assert max(Counter(ids(repo)).values()) == 1


def test_what_a_named_session_left_behind_or_has_captured_is_not_imported(home, repo, api):
    api.session("first").resume(transcript=Claude(home, repo).turn("dropped").path, discard=True)
    api.session("second").prepare(transcript=Claude(home, repo, "s2").turn("waiting").path)
    result = api.import_sessions()
    assert (result.busy, result.points) == (["s2"], [])


def test_an_expired_capture_gives_up_the_events_that_were_imported(home, repo, api):
    session = Claude(home, repo).turn("a")
    api.session("named").prepare(transcript=session.path)
    os.utime(next(repo.path.glob(".git/point/captures/*.pending")), (0, 0))
    api.import_sessions()
    api.session("named").stash(transcript=session.turn("b").path)
    assert sorted(repo.contents()) == ["a", "b", "re-a", "re-b"]


def test_a_named_session_that_saves_during_an_import_stores_nothing_twice(home, repo, api):
    session = Claude(home, repo)
    with ThreadPoolExecutor(2) as pool:
        for number in range(6):
            session.turn(str(number))
            importing = pool.submit(api.import_sessions)
            api.session("named").stash(transcript=session.turn(f"{number}+").path)
            importing.result()
    assert set(Counter(ids(repo)).values()) == {1} and len(ids(repo)) == 24


def test_workers_store_each_event_once_and_report_as_one_process_would(home, repo):
    for number in range(20):
        session = Claude(home, repo, f"s{number:02}")
        if number % 5 == 1:  # a fork of the one before, as it stands after a compaction
            session.turn(f"{number - 1} second", at="2026-03-02T10:00")
        session.turn(f"{number} first", at="2026-03-02T10:00").turn(f"{number} second", at="2026-03-02T10:00")
    Claude(home, repo, "s07").path.write_bytes(b"\x01 not a transcript\n")
    planned, result = repo.json("import", "--dry-run"), repo.json("import")
    assert [{**point, "id": None} for point in result["points"]] == planned["points"]
    assert list(Counter(repo.contents()).values()) == [1] * 76
    assert repo.json("import")["points"] == []
    repo.fsck()


def test_a_later_fork_of_an_imported_session_goes_on_from_it(home, repo):
    repo.stash("root")
    origin = Claude(home, repo).turn("old")
    repo.point("import")
    origin.point("resume", "--branch", "idea")
    saved = Claude(home, repo, "s2").turn("old").turn("own").point("stash")
    assert (saved["branch"], saved["events"]) == ("idea", 2)


class Killed(BaseException):
    pass


def test_a_session_can_save_after_an_import_that_was_killed_at_any_step(home, repo, monkeypatch):
    real = os.fsync

    def stopping(descriptor):
        if next(steps) >= stop:
            raise Killed
        real(descriptor)

    for stop in count():
        shutil.rmtree(home / ".claude", ignore_errors=True)
        copy, steps = Repo(shutil.copytree(repo.path, repo.path.with_name(str(stop)))), count()
        session = Claude(home, copy).turn("a")
        with monkeypatch.context() as patch, pointgit.open(copy.path) as opened, suppress(Killed):
            patch.setattr(os, "fsync", stopping)
            opened.import_sessions()
            break
        with pointgit.open(copy.path) as opened:
            opened.session().stash(transcript=session.turn("b").path)
            opened.import_sessions()
        assert sorted(copy.contents()) == ["a", "b", "re-a", "re-b"]
    assert stop > 5
