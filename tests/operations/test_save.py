import json
import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from claude_sessions import Claude
from pointgit import PointError
from pointgit.cli.main import dispatch
from pointgit.model import segment
from pointgit.model.events import manifest_problem
from pointgit.operations.project import Project
from pointgit.operations.save.save import stash
from pointgit.operations.save.session import Identity
from support import GIT, chain, forge, jsonl, message, needs_ref_files


def test_a_point_is_a_commit_of_exactly_a_manifest_and_a_segment(repo, api):
    saved = api.session("s", agent="loop").stash([message("hi", id="e1"), {"type": "x", "id": "e2"}])
    assert repo.git("ls-tree", "--name-only", saved.point).split() == ["manifest.json", "session.jsonl"]
    assert repo.refs() == {"heads/master": saved.point}
    manifest = repo.manifest()
    assert manifest_problem(manifest) is None
    assert manifest.pop("created").endswith("Z")
    assert manifest == {
        "version": 1,
        "type": "stash",
        "parents": [],
        "generation": 1,
        "branch": "master",
        "source": {"agent": "loop", "session": "s", "resumed": False, "range": ["e1", "e2"]},
        "events": 2,
        "redactions": 0,
        "git": {"branch": "main", "head": repo.git("rev-parse", "HEAD"), "dirty": False, "commit": None},
    }
    repo.fsck()


def test_a_child_holds_only_new_events_and_names_its_parents_twice(repo, api):
    first = api.session("a").stash([message("one")])
    second = api.session("b").stash([message("two")])
    assert repo.events() == [message("two")]
    assert repo.manifest()["parents"] == repo.git("rev-parse", f"{second.point}^@").split() == [first.point]
    assert repo.manifest()["generation"] == 2


def test_the_git_relation_records_a_dirty_worktree(repo, api):
    repo.write("new.txt", "x")
    api.session().stash([message("hi")])
    assert repo.manifest()["git"]["dirty"] is True


@pytest.mark.parametrize(
    ("given", "title", "summary"),
    [(None, "Keep retries bounded.", ""), ("Title\nWhy\0\r\nmore\n", "Title", "Why\nmore")],
)
def test_the_message_is_a_title_and_a_summary(repo, api, given, title, summary):
    saved = api.session().stash(
        [message("Hello", "assistant"), message("Keep  retries\nbounded.")], message=given
    )
    point = api.show().point
    assert (point.title, point.summary) == (title, summary)
    assert repo.git("log", "-1", "--format=%s", saved.point) == title
    repo.fsck()


def test_the_author_is_the_git_identity_or_the_one_given(repo, api):
    api.session().stash([message("one")])
    api.session(author="Bot <bot@example.com>").stash([message("two")])
    authors = repo.git("log", "--format=%an <%ae>", "refs/points/heads/master").splitlines()
    assert authors == ["Bot <bot@example.com>", "Dev <dev@example.com>"]


def test_nothing_of_the_machine_is_stored(repo, home):
    (home / ".gitconfig").unlink()
    log = home / "private-name.jsonl"
    log.write_text(jsonl("hi"))
    point = repo.json("stash", "--transcript", log)["point"]
    stored = repo.git("cat-file", "commit", point) + json.dumps(repo.manifest())
    assert "Point <point@point.invalid>" in stored
    assert not any(private in stored for private in (str(home), "private-name", f"@{socket.gethostname()}"))


def test_secrets_are_removed_from_events_and_titles(repo, api):
    secret = "gh" + "p_" + "a1B2c3D4e5F6" * 3
    saved = api.session().stash([message("fine"), message(f"use {secret}")], message=f"Rotate {secret}")
    assert saved.redactions == repo.manifest()["redactions"] == 2
    assert secret not in repo.git("cat-file", "--batch-all-objects", "--batch")


def test_a_long_segment_becomes_a_chain_cut_between_events(repo, api, monkeypatch):
    monkeypatch.setattr(segment.batches, "__defaults__", (300,))
    texts = [f"event {number} " + "x" * 50 for number in range(7)]
    saved = api.session().stash([message(text) for text in texts], commit="HEAD")
    assert saved.points == repo.points()
    assert repo.contents() == texts
    manifests = [repo.manifest(point) for point in saved.points]
    assert [manifest["type"] for manifest in manifests] == ["stash"] * 3 + ["commit"]
    assert [manifest["git"]["commit"] for manifest in manifests] == [None] * 3 + [
        repo.git("rev-parse", "HEAD")
    ]


def test_a_session_that_resumed_diverges_when_its_branch_has_moved(repo, api):
    root = api.session("other").stash([message("root")]).point
    session = api.session("mine")
    session.resume()
    moved = api.session("other").stash([message("moved")]).point
    first = session.stash([message("one")])
    second = session.stash([message("two")])
    assert (first.diverged, first.branch, first.parents) == (True, "master", [root])
    assert repo.refs() == {"heads/master": moved, f"heads/diverged/master/{first.point[:12]}": second.point}
    assert repo.manifest(second.point)["source"]["resumed"] is True


def test_the_anonymous_session_follows_its_branch_again_after_advancing_it(api):
    api.session().resume()
    api.session().stash([message("one")])
    moved = api.session("other").stash([message("two")])
    saved = api.session().stash([message("three")])
    assert (saved.parents, saved.diverged) == ([moved.point], False)


def test_sixteen_processes_that_never_resumed_make_one_chain(repo):
    with ThreadPoolExecutor(16) as pool:
        saves = list(pool.map(lambda n: repo.stash(f"event {n}", session=f"s{n}"), range(16)))
    assert list(repo.refs()) == ["heads/master"]
    assert sorted(repo.points()) == sorted(saved["point"] for saved in saves)
    assert repo.manifest()["generation"] == 16
    repo.fsck()


def test_sixteen_processes_that_resumed_one_tip_diverge_and_then_join(repo, api):
    api.session().stash([message("root")])
    for n in range(16):
        api.session(f"s{n}").resume()
    with ThreadPoolExecutor(16) as pool:
        saves = list(pool.map(lambda n: repo.stash(f"event {n}", session=f"s{n}"), range(16)))
    assert sum(saved["diverged"] for saved in saves) == 15
    assert len(api.session().resume(join=True)) == 17
    joined = api.session().stash([message("join")])
    assert sorted(joined.parents) == sorted(saved["point"] for saved in saves)
    assert repo.refs() == {"heads/master": joined.point}
    repo.fsck()


def test_threads_can_share_a_repository(repo, api):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: api.session(f"s{n % 4}").stash([message(str(n))]), range(24)))
    assert sorted(repo.contents()) == sorted(map(str, range(24)))


@pytest.mark.parametrize("step", range(1, 5))
def test_a_save_that_fails_at_any_rename_can_be_repeated(repo, api, monkeypatch, step):
    """The renames that matter are the last four: the commit, the intent, the ref and the state."""
    session, rename, renames = api.session("s"), Path.replace, []
    monkeypatch.setattr(Path, "replace", lambda *paths: (renames.append(paths), rename(*paths)))
    session.stash([message("one")])
    allowed = iter(range(len(renames) - step))

    def failing(*paths):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        rename(*paths)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        session.stash([message("two")])
    monkeypatch.setattr(Path, "replace", rename)
    assert session.stash([message("two")]).point == repo.refs()["heads/master"]
    assert repo.contents() == ["one", "two"]


def test_saving_the_same_events_again_on_purpose_stores_them_again(repo, api):
    for _ in range(2):
        api.session().stash([message("again")])
    assert repo.contents() == ["again", "again"]


def test_with_no_source_of_events_there_is_no_placeholder(repo, api):
    with pytest.raises(PointError, match="no events were given"):
        api.session().stash()
    assert repo.refs() == {}


@needs_ref_files
def test_an_emptied_ref_is_not_taken_for_a_branch_with_no_points(repo, api):
    api.session().stash([message("one")])
    repo.write(".git/refs/points/heads/master", "")
    with pytest.raises(PointError, match="holds no object id"):
        api.session().stash([message("two")])


def test_a_title_made_from_an_event_is_scanned_as_it_will_stand(repo):
    repo.git("config", "point.secretPattern", "door code [0-9]+")
    assert "4711" not in repo.stash("The door code\n\n4711")["title"]


def test_secrets_are_removed_from_the_manifest(repo):
    repo.git("config", "point.secretPattern", "acme_[0-9a-f]+")
    repo.git("checkout", "-q", "-b", "fix-acme_01ab")
    assert repo.stash("fine", session="w-acme_23cd")["redactions"] == 2
    assert "acme_" not in json.dumps(repo.manifest())


def test_a_session_that_has_diverged_does_not_read_the_branch_on_each_save(repo):
    ids = forge(repo, chain(50))
    repo.git("update-ref", "refs/points/heads/master", ids[0])
    repo.point("resume", session="slow")
    repo.git("update-ref", "refs/points/heads/master", ids[49])
    first = repo.stash("one", session="slow")
    read = []
    with closing(Project(repo.path, os.environ)) as project:
        reading = project.points.read
        project.points.read = lambda id: read.append(id) or reading(id)
        second = stash(project, Identity("slow"), [message("two")])
    assert (second.ref, second.parents, second.diverged) == (first["ref"], [first["point"]], True)
    assert len(read) < 5


def test_points_saved_with_no_identity_get_one_once_a_strict_host_has_refused_them(repo, remote, home):
    check = (
        f"read old new ref\n! {GIT} log --format=%ce $new | {shutil.which('grep', path=os.defpath)} invalid"
    )
    remote.write("hooks/pre-receive", f"#!/bin/sh\n{check}\n").chmod(0o755)
    settings = (home / ".gitconfig").read_text()
    (home / ".gitconfig").unlink()
    repo.stash("one")
    assert "git config user.name" in repo.error("push")["hint"]
    (home / ".gitconfig").write_text(settings)
    repo.point("resume", session="s")
    repo.stash("two", session="s")
    assert len(repo.json("push")["points"]) == 2
    assert remote.git("log", "--format=%s %ae", "refs/points/heads/master").split("\n") == [
        "two dev@example.com",
        "one dev@example.com",
    ]
    saved = repo.stash("three", session="s")
    assert (saved["parents"], saved["diverged"]) == ([remote.refs()["heads/master"]], False)
    repo.fsck()


def test_a_stash_calls_into_fewer_than_forty_modules(repo, home):
    """Loading a module is not counted, since it says nothing of what a reader must follow."""
    agent, called = Claude(home, repo).turn("a"), set()
    env = {**os.environ, **agent.env}

    def note(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("pointgit."):
            called.add(frame.f_globals["__name__"])

    assert dispatch(["-C", str(repo.path), "stash"], env) == 0
    agent.turn("b")
    sys.setprofile(note)
    try:
        assert dispatch(["-C", str(repo.path), "stash"], env) == 0
    finally:
        sys.setprofile(None)
    assert len(called) < 40, " ".join(sorted(called))
