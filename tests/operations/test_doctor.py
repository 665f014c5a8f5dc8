"""point doctor. Each hint is run as it is printed."""

import json
import os
import time
import zlib
from contextlib import closing

import pytest

import pointgit
from pointgit.operations.doctor.doctor import doctor
from pointgit.operations.project import Project
from support import GIT_PATH, chain, forge, jsonl, message, needs_ref_files, run

MASTER = "refs/points/heads/master"


def check(repo, fix=False):
    with closing(Project(repo.path, dict(os.environ))) as project:
        findings = doctor(project, fix=fix).findings
    return [finding for finding in findings if finding.area not in ("hooks", "skill")]


def follow(repo, hint):
    """Run the command at the end of a line of a hint."""
    path = f"{os.environ['PATH']}{os.pathsep}{GIT_PATH}"
    run(["sh", "-c", hint.rpartition(": ")[2]], repo.path, {"PATH": path})


def save(repo, text, session=None, *revisions):
    with pointgit.open(repo.path) as opened:
        if revisions:
            opened.session(session).resume(*revisions)
        return opened.session(session).stash([message(text)]).point


def age(seconds, *paths):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


def spoil(repo, revision, content):
    id = repo.git("rev-parse", revision)
    path = repo.path / ".git/objects" / id[:2] / id[2:]
    path.unlink()
    if content is not None:
        path.write_bytes(content)


def only(repo, pattern):
    (path,) = (repo.path / ".git").glob(pattern)
    return path


def test_a_sound_repository_passes_and_missing_hooks_are_only_advice(repo):
    save(repo, "one")
    result = repo.json("doctor")
    assert result["ok"] and [finding["area"] for finding in result["findings"]] == ["hooks", "skill"]
    follow(repo, result["findings"][0]["hint"])
    assert repo.point("doctor").stdout == "Checked 1 Point and 1 ref: no damage\n"


def test_without_fix_nothing_is_written(repo):
    forge(repo, chain(300))
    repo.point("capture", "prepare", "-", input=jsonl("waiting"))
    age(7200, only(repo, "point/captures/*.pending"), repo.write(f".git/{MASTER}.lock", ""))
    repo.write(".git/point/cache/search.sqlite", "junk" * 100)
    repo.write(".git/point/anonymous/state.json", "{")

    def contents():
        return {path: path.stat().st_mtime_ns for path in repo.path.rglob("*")}

    before = contents()
    done = repo.point("doctor", "--json", check=False)
    areas = [finding["area"] for finding in json.loads(done.stdout)["findings"]]
    assert done.returncode == 1 and areas[:4] == ["lock", "cache", "session", "capture"]
    assert contents() == before


@pytest.mark.parametrize(("place", "part"), [(2, ""), (1, "^{tree}"), (1, ":session.jsonl")])
@pytest.mark.parametrize(
    "content", [None, b"", zlib.compress(b"blob 3\0{}\n")], ids=["gone", "empty", "other"]
)
def test_a_damaged_object_is_found_and_comes_back_from_the_remote(repo, tmp_path, part, content, place):
    ids = [save(repo, text) for text in "abc"]
    repo.git("remote", "add", "origin", repo.clone(tmp_path / "remote.git", "--bare").path)
    with pointgit.open(repo.path) as opened:
        opened.push()
    spoil(repo, ids[place] + part, content)
    (finding,) = check(repo, fix=True)
    assert finding.damage and not finding.fixed and ids[place] in finding.message
    follow(repo, finding.hint.split("\n")[0])
    assert not check(repo) and repo.contents() == ["a", "b", "c"]


def test_the_cache_does_not_vouch_for_a_point_that_is_gone(repo):
    forge(repo, chain(200))
    lost = save(repo, "lost")
    for number in range(3):
        save(repo, str(number))
    repo.point("log")
    spoil(repo, f"{lost}:manifest.json", None)
    (finding,) = check(repo)
    assert lost in finding.message


@pytest.mark.parametrize(
    "files", [{"session.jsonl": "[]\n"}, {"manifest.json": "{}"}, {"extra": ""}], ids=str
)
def test_a_malformed_point_can_be_given_up(repo, files):
    ids = forge(repo, chain(3), edit=lambda name, held: held.update(files if name == 1 else {}))
    (finding,) = check(repo)
    follow(repo, finding.hint)
    assert not check(repo) and repo.refs() == {"heads/master": ids[0]}


@pytest.mark.parametrize(("suffix", "way", "left"), [("idx", 0, []), ("pack", 1, ["point"])])
def test_a_cut_pack_or_index_is_named(repo, suffix, way, left):
    forge(repo, chain(200))
    path = only(repo, f"objects/pack/*.{suffix}")
    content = path.read_bytes()
    path.unlink()
    path.write_bytes(content[:500])
    (finding,) = check(repo)
    follow(repo, finding.hint.split("\n")[way])
    assert finding.damage and [each.area for each in check(repo)] == left


@needs_ref_files
@pytest.mark.parametrize("content", ["", "junk\n", "HEAD", "HEAD:README.md"])
def test_a_broken_branch_is_put_back_at_its_last_save(repo, content):
    tip = [save(repo, text) for text in "ab"][-1]
    repo.write(f".git/{MASTER}", repo.git("rev-parse", content) if "HEAD" in content else content)
    (finding,) = check(repo)
    assert finding.damage and finding.area == "ref"
    follow(repo, finding.hint)
    assert not check(repo) and repo.refs() == {"heads/master": tip}


@needs_ref_files
@pytest.mark.parametrize("name", ["heads/two words", "heads/diverged", "heads/-x", "stray"])
def test_a_ref_with_a_bad_name_is_renamed_and_keeps_its_point(repo, name):
    tip = save(repo, "a")
    repo.write(f".git/refs/points/{name}", tip + "\n")
    (finding,) = check(repo)
    follow(repo, finding.hint)
    assert not check(repo) and repo.refs()[f"heads/rescued-{tip[:12]}"] == tip


@needs_ref_files
def test_a_bad_line_in_packed_refs_is_named(repo):
    repo.write(".git/packed-refs", "junk\n")
    (finding,) = check(repo)
    assert finding.damage and "line 1" in finding.message


def test_fix_clears_litter(repo):
    first, tip = save(repo, "a"), save(repo, "b")
    repo.git("update-ref", f"refs/points/heads/diverged/master/{first[:12]}", first)
    repo.git("update-ref", f"refs/points/sessions/gone/{first}", first)
    litter = [
        f"{MASTER}.lock",
        "objects/ab/cd.lock",
        "point/anonymous/state.json.1.tmp",
        "point/cache/a.sqlite",
    ]
    paths = [repo.write(f".git/{name}", "junk" * 100) for name in litter]
    paths.append(repo.write(".git/objects/pack/pack-1.keep", "point: in transit\n"))
    foreign = repo.write(".git/index.lock", "")
    age(60, foreign, *paths)
    assert [(finding.damage, finding.fixed) for finding in check(repo, fix=True)] == [(False, True)] * 7
    assert not check(repo) and repo.refs() == {"heads/master": tip}
    assert foreign.exists() and not any(path.exists() for path in paths)


@pytest.mark.parametrize("content", ["", '{"version":1,"tips":[3]}', '{"version":1,"intent":{"a":1}}'])
def test_a_damaged_record_is_set_aside_and_its_boundary_and_points_stay(repo, content):
    log = repo.write("log.jsonl", jsonl("once"))
    repo.point("resume", save(repo, "root"), session="s")
    repo.point("stash", "--transcript", log, session="s")
    only(repo, "point/sessions/*/state.json").write_text(content)
    assert [(finding.damage, finding.fixed) for finding in check(repo, fix=True)] == [(True, True)]
    log.write_text(jsonl("once", "more"))
    repo.point("stash", "--transcript", log, session="s")
    assert sorted(repo.contents()) == ["more", "once", "root"]
    assert only(repo, "point/damaged/*").read_text() == content


@pytest.mark.parametrize("pruned", [False, True])
def test_a_session_whose_pin_was_deleted_can_go_on(repo, pruned):
    tip = save(repo, "detached", "s", save(repo, "root"))
    repo.git("update-ref", "-d", "refs/points/" + next(ref for ref in repo.refs() if "sessions/" in ref))
    if pruned:
        spoil(repo, tip, None)
    assert [finding.fixed for finding in check(repo, fix=True)] == [True]
    save(repo, "next", "s")
    assert sorted(repo.contents()) == [*["detached"] * (not pruned), "next", "root"] and not check(repo)


def test_idle_sessions_are_retired_with_no_point_lost_and_no_event_stored_twice(repo):
    log = repo.write("log.jsonl", jsonl("once"))
    repo.point("resume", session="attached")
    root = repo.json("stash", "--transcript", log, session="attached")["point"]
    save(repo, "detached", "detached", root)
    age(40 * 86400, *(repo.path / ".git/point/sessions").glob("*/*"))
    pinned, retired = sorted(check(repo, fix=True), key=lambda finding: finding.fixed)
    assert retired.fixed and not pinned.fixed
    follow(repo, pinned.hint)
    assert repo.error("stash", "--transcript", log, session="attached")["kind"] == "empty"
    assert not check(repo) and repo.contents() == ["once", "detached"]


def test_an_expired_capture_in_another_worktree_keeps_its_given_events(repo, tmp_path):
    repo.worktree(tmp_path / "other").point("capture", "prepare", "-", input=jsonl("waiting"))
    assert not check(repo)
    age(7200, only(repo, "worktrees/*/point/captures/*.pending"))
    cancelled, kept = check(repo, fix=True)
    follow(repo, kept.hint)
    assert cancelled.fixed and not check(repo) and repo.contents() == ["waiting"]


def test_a_claimed_capture_gets_its_point(repo):
    repo.point("capture", "prepare", "-", input=jsonl("why"))
    commit, path = repo.commit(), only(repo, "point/captures/*.pending")
    path.rename(path.with_suffix(f".claimed-{commit}"))
    assert [finding.fixed for finding in check(repo, fix=True)] == [True]
    assert repo.manifest()["git"]["commit"] == commit and not check(repo)


def test_the_readable_events_of_a_damaged_capture_are_salvaged(repo):
    repo.point("capture", "prepare", "-", input=jsonl("one", "two"))
    path = only(repo, "point/captures/*.pending")
    path.write_bytes(path.read_bytes()[:-20])
    repo.write(".git/point/captures/0.receipt", "[]")
    receipt, capture = check(repo, fix=True)
    follow(repo, capture.hint)
    assert receipt.fixed and not check(repo) and repo.contents() == ["one", "two"]


def test_fix_updates_an_outdated_skill_and_leaves_an_edited_one(repo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pointgit.skill.installer._skill", lambda: b"old\n")
        pointgit.skill.installer.install(repo.path / ".agents/skills/point")
    edited = repo.write(".claude/skills/point/SKILL.md", "mine\n")
    _, outdated, kept = repo.json("doctor", "--fix")["findings"]
    assert outdated["fixed"] and edited.read_text() == "mine\n"
    follow(repo, kept["hint"])
    assert repo.json("doctor")["findings"] == []
