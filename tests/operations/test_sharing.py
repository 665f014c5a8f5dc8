"""Push and fetch, against real servers, with no git on the client's PATH."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import pointgit
from pointgit import Incomplete, PointError
from pointgit.operations.project import Project
from servers import NETWORK, PASSWORD, TRANSPORTS, install_hook, serve
from support import Repo, chain, forge, jsonl, message, run, snapshot
from transcripts import claude_row

MASTER = "refs/points/heads/master"


@pytest.fixture
def clone(remote, tmp_path):
    return lambda name, *options: remote.clone(tmp_path / name, *options)


def call(repo, method, *args, env=None, **options):
    with pointgit.open(repo.path, env={**os.environ, **(env or {})}) as opened:
        return getattr(opened, method)(*args, **options)


def save(repo, text, **resume):
    with pointgit.open(repo.path) as opened:
        if resume:
            opened.session().resume(**resume)
        return opened.session().stash([message(text)]).point


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_round_trip_keeps_ids_and_plain_git_interoperates(repo, remote, clone, transport):
    first, other, plain = save(repo, "one"), clone("other"), clone("plain")
    repo.commit("Private"), repo.git("tag", "private"), call(repo, "create_branch", "private")
    before = remote.refs("refs/")
    with serve(transport, remote) as server:
        pushed = repo.json("push", server.url, env=server.env)
        assert ([point["id"] for point in pushed["points"]], pushed["published"]) == ([first], True)
        assert remote.refs("refs/") == before | {"points/heads/master": first}
        plain.git("fetch", "-q", "origin", "refs/points/heads/*:refs/points/heads/*")
        second = save(plain, "two")
        plain.git("push", "-q", "origin", "refs/points/heads/*")
        untouched = snapshot(other)
        assert other.json("fetch", server.url, env=server.env)["branches"] == {"master": "created"}
    assert [point["id"] for point in other.json("resume")["points"]] == [first, second]
    assert other.json("status")["published"] and snapshot(other) == untouched
    assert PASSWORD not in str(other.refs()) + str(pushed)
    remote.fsck(), other.fsck()


def test_a_point_is_local_until_the_remote_accepts_it(repo, remote):
    save(repo, "one")
    install_hook(remote, "pre-receive", "echo 'Closed on Sundays'; exit 1")
    error = repo.error("push")
    assert error["kind"] == "rejected" and "Closed on Sundays" in error["message"]
    assert not call(repo, "show").published and remote.refs() == {}
    (remote.path / "hooks/pre-receive").unlink()
    assert "Published 1 Point to origin" in repo.point("push").stdout
    assert call(repo, "show").published
    assert "every Point already" in repo.point("push").stdout


def test_in_a_fresh_clone_resume_hints_at_fetch(clone):
    assert "point fetch" in clone("fresh").point("resume").stderr


def test_a_dry_run_lists_what_would_leave_and_moves_nothing(repo, remote):
    save(repo, "old"), call(repo, "push")
    repo.point("stash", "-", "-m", "New idea", input=jsonl("x"), session="worker")
    before = remote.refs(), repo.refs()
    output = repo.point("push", "--dry-run").stdout
    assert "New idea [Session worker, Git branch main]" in output and "old" not in output
    assert (remote.refs(), repo.refs()) == before


def test_push_sends_the_sessions_branch_and_never_falls_back_to_master(repo, remote):
    root = save(repo, "root")
    call(repo, "create_branch", "imported")
    with pointgit.open(repo.path) as opened:
        session = opened.session("s")
        session.resume(root)
        session.stash([message("aside")])
        with pytest.raises(PointError, match="detached") as raised:
            opened.push()
        repo.point(
            *raised.value.hint.split(": point ")[1].split(",")[0].replace("NAME", "idea").split(), session="s"
        )
        opened.push()
        assert list(remote.refs()) == ["heads/idea"]
        opened.push(all=True)
        assert list(remote.refs()) == ["heads/idea", "heads/master"]
        opened.push("origin", "imported")
        assert len(remote.refs()) == 3


def test_two_clones_diverge_publish_join_and_converge(repo, remote, clone):
    save(repo, "root"), call(repo, "push")
    a, b, stale = clone("a"), clone("b"), clone("stale")
    for each in (a, b):
        call(each, "fetch")
    tips = [save(a, "from a"), save(b, "from b")]
    call(a, "push")
    diverged = f"diverged/master/{tips[1][:12]}"
    assert call(b, "push").branches == {"master": diverged}
    further = save(b, "more from b")
    assert "point resume --join" in b.point("push").stdout
    assert remote.refs() == {"heads/master": tips[0], f"heads/{diverged}": further}
    assert call(a, "fetch").unjoined == ["master"]
    call(stale, "fetch")
    stale.git("update-ref", f"refs/points/heads/{diverged}", further)
    joined = save(a, "join", join=True)
    assert call(a, "push").removed == [diverged]
    call(stale, "push")
    assert remote.refs() == {"heads/master": joined}
    for each in (a, b, stale):
        call(each, "fetch")
        assert each.refs() == {"heads/master": joined, "remotes/origin/master": joined}


def test_a_refused_join_removes_no_diverged_ref(repo, remote, clone):
    other = clone("other")
    save(repo, "a"), save(other, "b"), call(other, "push"), call(repo, "push")
    save(repo, "join", join=True)
    install_hook(remote, "update", f'test "$1" != {MASTER}')
    with pytest.raises(Incomplete):
        call(repo, "push")
    assert sorted(remote.contents()) == ["a", "b"]


@pytest.mark.parametrize("transport", ["path", "http"])
def test_eight_clones_pushing_at_once_lose_nothing(remote, clone, transport):
    clones = [clone(f"c{n}") for n in range(8)]
    tips = [save(each, each.path.name) for each in clones]
    with serve(transport, remote) as server, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: each.point("push", server.url, env=server.env), clones))
    assert sorted(remote.refs().values()) == sorted(tips) and "heads/master" in remote.refs()
    remote.fsck()


def test_each_of_a_second_wave_of_fifty_resumes_all_of_the_first(remote, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a hundred clones share one disk here

    def start(name):
        opened = pointgit.open(Repo.init(tmp_path / name).path)
        opened.fetch(str(remote.path))
        session = opened.session(name)
        return opened, session, {point.events[0]["content"] for point in session.resume(join=True)}

    for wave, expected in (("first", set()), ("second", {f"first{n}" for n in range(50)})):
        started = {name: start(name) for name in (f"{wave}{n}" for n in range(50))}
        assert all(seen == expected for _, _, seen in started.values())
        for name, (opened, session, _) in started.items():
            with opened:
                session.stash([message(name)])
                session.push(str(remote.path))
    assert len(remote.points()) == 100 and len(remote.refs()) == 50


MALFORMED = {
    "not exactly": lambda files: files.update(extra="x"),
    "parents": lambda files: files["manifest.json"].update(parents=[]),
    "generation": lambda files: files["manifest.json"].update(generation=7),
    "holds 1 events": lambda files: files["manifest.json"].update(events=2),
    "'type' must meet enum": lambda files: files["manifest.json"].update(type="draft"),
    "version 2": lambda files: files["manifest.json"].update(version=2),
    "line 1: not an event": lambda files: files.update({"session.jsonl": "{}\n"}),
    "200 levels": lambda files: files.update({"session.jsonl": "[" * 10**6 + "\n"}),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_point_is_refused_by_name_and_holds_nothing_else_back(repo, remote, cause):
    forge(
        remote,
        chain(3),
        "refs/points/heads/bad",
        lambda name, files: name == 1 and MALFORMED[cause](files) and 0,
    )
    good = forge(remote, {"good": []})["good"]
    for _ in range(2):
        with pytest.raises(Incomplete, match=f"refused bad: .*{cause}"):
            call(repo, "fetch")
        assert repo.refs() == {"heads/master": good, "remotes/origin/master": good}
    repo.fsck()


@pytest.mark.parametrize("transport", ["path", "http"])
def test_a_branch_that_lacks_an_object_holds_no_other_back(repo, remote, transport):
    tip = forge(remote, chain(2), "refs/points/heads/bad")[1]
    good = forge(remote, {"good": []})["good"]
    blob = remote.git("rev-parse", f"{tip}:session.jsonl")
    (remote.path / "objects" / blob[:2] / blob[2:]).unlink()
    with serve(transport, remote) as server, pytest.raises(Incomplete, match="refused bad"):
        call(repo, "fetch", server.url)
    assert set(repo.refs().values()) == {good}


@pytest.mark.parametrize(("transport", "left"), [("http", None), ("ssh", b"garbled")])
def test_a_branch_whose_tip_is_lost_holds_no_other_back(repo, remote, transport, left):
    tip = forge(remote, chain(2), "refs/points/heads/bad")[1]
    good = forge(remote, {"good": []})["good"]
    (file := remote.path / "objects" / tip[:2] / tip[2:]).unlink()
    if left:
        file.write_bytes(left)
    with serve(transport, remote) as server, pytest.raises(Incomplete, match="refused bad"):
        call(repo, "fetch", server.url, env=server.env)
    assert set(repo.refs().values()) == {good}


def test_a_cut_connection_is_no_bad_branch_whatever_the_remote_is_called(repo, tmp_path):
    remote = Repo.init(tmp_path / "corrupt.git", "--bare")
    forge(remote, chain(1), edit=lambda _, files: files.update(noise=os.urandom(50_000).hex()))
    with serve("git", remote) as server, pytest.raises(PointError, match="ended early") as raised:
        server.cut_after = 20_000
        call(repo, "fetch", server.url)
    assert raised.value.kind == "transport" and not isinstance(raised.value, Incomplete)


def test_a_segment_that_did_not_come_with_the_fetch_is_measured_too(repo, remote, monkeypatch):
    forge(remote, {"same": []}), call(repo, "fetch")
    forge(
        remote, {"same": [], "child": ["same"]}, edit=lambda _, f: f.update({"session.jsonl": jsonl("same")})
    )
    monkeypatch.setattr("pointgit.model.events.MAX_OBJECT_BYTES", 10)
    with pytest.raises(Incomplete, match="its segment is over"):
        call(repo, "fetch")


def test_a_container_can_publish_past_a_malformed_remote_branch(repo, remote):
    remote.git("update-ref", MASTER, "HEAD")
    tip = save(repo, "result")
    call(repo, "push")
    assert remote.refs() == {
        "heads/master": remote.git("rev-parse", "HEAD"),
        f"heads/diverged/master/{tip[:12]}": tip,
    }


def test_fetch_prunes_and_never_rewinds_a_local_branch(repo, remote):
    ids = forge(remote, chain(2))
    remote.git("update-ref", "refs/points/heads/a", ids[0])
    call(repo, "fetch")
    remote.git("update-ref", "-d", "refs/points/heads/a")
    remote.git("update-ref", "refs/points/heads/a/b", ids[0])
    remote.git("update-ref", MASTER, ids[0])
    with pytest.raises(Incomplete, match="a/b cannot exist beside") as raised:
        call(repo, "fetch")
    assert raised.value.result.branches == {"master": "ahead"}
    assert repo.refs("refs/points/remotes/origin/") == {"a/b": ids[0], "master": ids[0]}
    assert repo.refs("refs/points/heads/") == {"a": ids[0], "master": ids[1]}


def test_fetch_takes_only_the_branches_named(repo, remote):
    remote.git("update-ref", "refs/points/heads/idea", forge(remote, chain(2))[0])
    assert call(repo, "fetch", "origin", "idea").points == 1
    assert "no such branch" in repo.error("fetch", "origin", "nope")["message"]


@pytest.mark.parametrize("transport", NETWORK)
@pytest.mark.parametrize("fault", ["cut_after", "stall_after"])
def test_a_broken_connection_leaves_both_sides_valid(repo, remote, clone, transport, fault):
    save(repo, os.urandom(150_000).hex())
    other = clone("other")
    for each in (repo, other):
        each.git("config", "point.timeout", "1" if fault == "stall_after" else "60")
    with serve(transport, remote) as server:
        for side, step, changed in ((repo, "push", remote), (other, "fetch", other)):
            setattr(server, fault, 60_000)
            with pytest.raises(PointError):
                call(side, step, server.url, env=server.env)
            assert changed.refs() == {} and not side.refs("refs/points/remotes/")
            changed.fsck()
            setattr(server, fault, None)
            side.git("config", "point.timeout", "60")
            call(side, step, server.url, env=server.env)
    assert other.points() == repo.points()


def test_a_token_serves_a_container_from_clone_to_publishing(remote, tmp_path):
    box = Repo(tmp_path / "box")
    with serve("http", remote) as server:
        run([sys.executable, "-m", "dulwich", "clone", server.url, box.path], tmp_path)
        box.git("remote", "set-url", "origin", server.plain_url)
        assert box.error("fetch", env={"POINT_TOKEN": "wrong"})["kind"] == "auth"
        env = {"POINT_TOKEN": PASSWORD}
        box.point("fetch", env=env), box.point("resume", "--join")
        box.write("retry.py", "retries = 3\n")
        saved = box.json("commit", "-m", "Bound retries", "retry.py", "--events", "-", input=jsonl("why"))
        box.point("push", "--code", "--code-branch", "retries", env=env)
    assert remote.git("rev-parse", "retries", MASTER).split() == [saved["commit"], saved["point"]]
    remote.fsck()


@pytest.mark.parametrize("transport", ["path", "http"])
def test_a_shallow_clones_linked_worktree_works(repo, remote, clone, tmp_path, transport):
    repo.commit("Second"), save(repo, "one"), call(repo, "push", code=True)
    shallow = clone("shallow", "--depth=1")
    before = (shallow.path / ".git/shallow").read_bytes()
    linked = shallow.worktree(tmp_path / "linked")
    with serve(transport, remote) as server:
        call(linked, "fetch", server.url)
        linked.commit("Third"), save(linked, "two")
        call(linked, "push", server.url, code=True)
    assert remote.contents() == ["one", "two"] and remote.git("log", "-1", "--format=%s", "linked") == "Third"
    assert (shallow.path / ".git/shallow").read_bytes() == before
    remote.fsck()


def test_code_goes_first_and_after_the_pre_push_hook(repo, remote):
    old, new = repo.git("rev-parse", "HEAD"), repo.commit("New")
    save(repo, "why")
    repo.write(".git/hooks/pre-push", '#!/bin/sh\necho "$@"; cat\n').chmod(0o755)
    install_hook(remote, "update", 'echo "$1" >> order')
    done = repo.point("push", "--code")
    assert done.stderr == f"origin {remote.path}\nrefs/heads/main {new} refs/heads/main {old}\n"
    assert (remote.path / "order").read_text().split() == ["refs/heads/main", MASTER]
    assert repo.git("rev-parse", "origin/main") == remote.git("rev-parse", "main") == new


@pytest.mark.parametrize("cause", ["fast-forward", "pre-push"])
def test_refused_code_is_named_and_the_context_is_still_published(repo, remote, cause):
    theirs = remote.git("rev-parse", "main")
    if cause == "pre-push":
        repo.commit("New")
        repo.write(".git/hooks/pre-push", "#!/bin/sh\nexit 1\n").chmod(0o755)
    else:
        repo.git("commit", "-q", "--amend", "-m", "Rewritten")
    tip = save(repo, "why")
    error = repo.error("push", "--code")
    assert cause in error["message"] and repo.git("rev-parse", "HEAD")[:12] in error["message"]
    assert remote.git("rev-parse", "main", MASTER).split() == [theirs, tip]


@pytest.mark.parametrize("flags", [[], ["--code"], ["--dry-run"]])
def test_a_secret_saved_under_older_rules_stops_the_push(repo, remote, flags):
    repo.commit("New")
    tip = save(repo, "the door code is ACME-4711-XYZZY")
    repo.git("config", "point.secretPattern", r"ACME-\d+-\w+")
    before = remote.refs("refs/")
    error = repo.error("push", *flags)
    assert error["kind"] == "secret" and tip[:12] in error["message"] and "XYZZY" not in str(error)
    assert remote.refs("refs/") == before and "point redact" in error["hint"]


def test_points_that_are_scanned_together_answer_for_themselves(repo, remote):
    def edit(name, files):
        if name == 1:
            files["session.jsonl"] = '{"type":"left open'
        if name == 2:
            files["session.jsonl"] = jsonl("ACME-1")
        if name == 4:
            files["manifest.json"]["source"]["session"] = "ACME-2"

    ids = forge(repo, {**chain(6), "ACME-3": [5]}, edit=edit)
    repo.git("config", "point.secretPattern", r"ACME-\d+")
    named = re.findall("[0-9a-f]{12}", repo.error("push")["message"])
    assert named == [ids[name][:12] for name in (2, 4, "ACME-3")]


@pytest.mark.parametrize("change", ["url", "pushurl", "lost"])
def test_tracking_refs_do_not_excuse_a_point_from_the_scan_or_the_list(repo, remote, tmp_path, change):
    tip = save(repo, "the door code is ACME-4711")
    call(repo, "push")
    if change == "lost":
        remote.git("update-ref", "-d", MASTER)
    else:
        remote = Repo.init(tmp_path / "public.git", "--bare")
        repo.git("config", f"remote.origin.{change}", remote.path)
    repo.git("config", "point.secretPattern", r"ACME-\d+")
    assert repo.error("push")["kind"] == "secret" and not remote.refs()
    repo.git("config", "--unset", "point.secretPattern")
    assert [point.id for point in call(repo, "push").points] == [tip]


def test_history_that_a_moved_remote_branch_holds_is_not_new(repo, remote, clone):
    save(repo, "root"), call(repo, "push")
    other = clone("other")
    call(other, "fetch"), save(other, "further"), call(other, "push")
    call(repo, "create_branch", "idea")
    tip = save(repo, "aside", branch="idea")
    assert [point.id for point in call(repo, "push").points] == [tip]


@pytest.fixture
def mirror(repo, remote, clone):
    mirror = clone("mirror.git", "--bare")
    repo.git("config", "--add", "remote.origin.url", mirror.path)
    return mirror


@pytest.mark.parametrize("refuser", [0, 1])
def test_each_push_url_answers_for_itself(repo, remote, mirror, refuser):
    tip = save(repo, "one")
    closed, open_ = [remote, mirror] if refuser == 0 else [mirror, remote]
    install_hook(closed, "pre-receive", "exit 1")
    with pytest.raises(Incomplete, match=f"{closed.path} refused master") as raised:
        call(repo, "push")
    assert raised.value.result.branches == {} and open_.refs() == {"heads/master": tip}
    assert repo.refs("refs/points/remotes/origin/") == remote.refs("refs/points/heads/")
    (closed.path / "hooks/pre-receive").unlink()
    assert [point.id for point in call(repo, "push").points] == [tip]


def test_a_push_url_that_has_moved_is_tracked_apart_and_can_be_joined(repo, remote, mirror):
    theirs, ours = forge(mirror, chain(1))[0], save(repo, "ours")
    assert call(repo, "push").branches == {"master": f"diverged/master/{ours[:12]}"}
    assert repo.refs("refs/points/remotes/origin/") == {"master": ours}
    joined = save(repo, "join", join=True)
    call(repo, "push")
    assert remote.refs() == mirror.refs() == {"heads/master": joined} and theirs in remote.points()


@pytest.mark.parametrize("side", ["remote", "local"])
def test_a_diverged_name_that_is_taken_is_never_moved_backwards(repo, remote, side):
    ids = forge(repo, {"ours": [], "other": [], "theirs": []}, "refs/scratch")
    forge(repo, {"ours": []}), forge(repo, {"other": []}, "refs/other")
    holder = remote if side == "remote" else repo
    taken = f"refs/points/heads/diverged/master/{ids['ours'][:12]}"
    repo.git("push", "-qf", holder.path, f"{ids['theirs']}:{MASTER}", f"{ids['other']}:{taken}")
    if side == "remote":
        name = call(repo, "push").branches["master"]
        assert sorted(remote.refs().values()) == sorted(ids.values())
    else:
        with closing(Project(repo.path, dict(os.environ))) as project:
            name, old = project.branches.destination("master", ids["ours"])
        assert old is None
    assert re.fullmatch("diverged/master/[0-9a-f]{12}", name) and not taken.endswith(name)


@pytest.mark.parametrize("command", ["push", "fetch"])
def test_a_repository_is_not_its_own_remote(repo, tmp_path, command):
    save(repo, "one")
    for path in (".", repo.worktree(tmp_path / "linked").path):
        assert "this same repository" in repo.error(command, path)["message"]
    assert list(repo.refs()) == ["heads/master"]


@pytest.mark.parametrize("command", ["push", "fetch"])
def test_a_url_in_a_branchs_place_does_not_show_its_token(repo, remote, command):
    assert "hush" not in str(
        repo.point(command, "origin", "http://u:hush@host.test/r.git", check=False).stderr
    )


@pytest.mark.parametrize(("stale", "name"), [("w/a", "w"), ("w", "w/a")])
def test_a_stale_tracking_ref_gives_way(repo, remote, stale, name):
    tip = save(repo, "one", branch=name)
    repo.git("update-ref", f"refs/points/remotes/origin/{stale}", tip)
    call(repo, "push")
    assert repo.refs("refs/points/remotes/origin/") == {name: tip}


def test_a_secret_in_a_branchs_name_stops_the_push(repo, remote):
    save(repo, "one"), call(repo, "create_branch", "ACME-4711")
    repo.git("config", "point.secretPattern", r"ACME-\d+")
    error = repo.error("push", "--all")
    assert error["kind"] == "secret" and "4711" not in str(error) and not remote.refs()


def test_a_dry_run_knows_that_the_code_would_be_refused(repo, remote):
    repo.git("commit", "-q", "--amend", "-m", "Rewritten")
    before = repo.refs("refs/"), remote.refs("refs/")
    done = repo.point("push", "--code", "--dry-run", check=False)
    assert done.returncode == 1 and "fast-forward" in done.stderr and "Would push" not in done.stdout
    assert "Would push" in repo.point("push", "--code-branch", "other", "--dry-run").stdout
    assert (repo.refs("refs/"), remote.refs("refs/")) == before


def test_a_code_branch_may_be_a_full_name(repo, remote):
    call(repo, "push", code_branch="refs/heads/y")
    assert list(remote.refs("refs/heads/")) == ["main", "y"]
    assert repo.error("push", "--code-branch", "refs/tags/y")["kind"] == "name"


def test_the_limit_on_fetched_objects_does_not_hold_for_pushed_code(repo, remote, monkeypatch):
    monkeypatch.setattr("pointgit.git.transport.incoming.MAX_OBJECT_BYTES", 1000)
    commit = repo.commit("Big", {"big": bytes(2000)})
    call(repo, "push", code=True)
    assert remote.git("rev-parse", "main") == commit


def test_a_push_downloads_a_diverged_tip_only_if_that_may_hold_its_own(repo, remote, clone):
    other, third = clone("other"), clone("third")
    forge(remote, chain(1)), save(other, "sibling"), call(other, "push")
    ours = save(repo, "ours")
    name = call(repo, "push").branches["master"]
    assert repo.contents() in (["0", "ours"], ["ours", "0"])
    third.git("fetch", "-q", "origin", f"refs/points/heads/{name}:{MASTER}")
    further = save(third, "further")
    assert call(third, "push").branches == {"master": name}
    again = call(repo, "push")
    assert (again.points, again.branches) == ([], {"master": name})
    assert remote.refs()[f"heads/{name}"] == further and ours not in remote.refs().values()


@pytest.mark.parametrize("command", ["push", "fetch"])
def test_a_mistaken_argument_is_answered_with_the_right_ones(repo, remote, command):
    save(repo, "one"), call(repo, "push")
    assert f"point {command} origin BRANCH" in repo.error(command, "master")["hint"]
    assert "no remote named ''" in repo.error(command, "")["message"]
    assert "does not exist" in repo.error(command, "example.test/team/shop.git")["message"]
    error = repo.error(command, "origin", "main")
    assert error["kind"] == "revision" and error["hint"].endswith("not Git branches; name one of: master")


def test_with_nothing_to_move_neither_command_claims_that_something_did(repo, remote):
    assert "point stash" in repo.error("push")["hint"]
    assert repo.point("fetch").stdout == "origin has no Point Branches yet\n"
    commit = repo.git("rev-parse", "HEAD")[:12]
    assert repo.point("push", "--code").stdout.splitlines() == [
        f"origin has commit {commit} on main already",
        "There are no Points to publish",
    ]
    save(repo, "one"), call(repo, "push")
    assert repo.point("fetch").stdout == "No new Points on origin\n"


def test_a_dry_run_does_not_say_that_a_diverged_tip_is_there_to_join(repo, remote):
    forge(remote, chain(1))
    tip = save(repo, "ours")
    last = repo.point("push", "--dry-run").stdout.splitlines()[-1]
    assert f"would be published as diverged/master/{tip[:12]}" in last and "--join" not in last


@pytest.mark.parametrize("transport", ["path", "git"])
def test_code_that_a_shallow_clone_cannot_send_is_mended_by_the_hint(repo, tmp_path, transport):
    repo.commit("Second")
    shallow, empty = repo.clone(tmp_path / "shallow", "--depth=1"), Repo.init(tmp_path / "new.git", "--bare")
    with serve(transport, empty) as server:
        hint = shallow.error("push", server.url, "--code")["hint"]
        assert "context is published" not in hint
        shallow.git(*hint.rpartition(": git ")[2].split())
        call(shallow, "push", server.url, code=True)
    assert empty.git("rev-parse", "main") == repo.git("rev-parse", "HEAD")


def test_the_session_of_a_named_transcript_publishes_its_own_branch(repo, remote):
    repo.stash("on master")
    source = ["--transcript", repo.write("../s1.jsonl", jsonl(claude_row("u", "user", "Try this.")))]
    repo.point("resume", "--branch", "idea", *source)
    repo.point("stash", *source)
    assert repo.json("push", *source)["branches"] == {"idea": "idea"}
    pushed = call(repo, "push")
    assert (pushed.branches, pushed.published, pushed.diverged) == ({"master": "master"}, True, False)


@pytest.mark.parametrize("command", ["fetch", "push"])
@pytest.mark.parametrize("loss", ["emptied", "rewound", "replaced"])
def test_points_that_a_remote_has_lost_stay_here_and_go_back(repo, remote, clone, command, loss):
    root = save(repo, "root")
    call(repo, "push")
    other = clone("other")
    call(other, "fetch"), save(other, "theirs"), call(other, "push")
    save(repo, "ours"), call(repo, "fetch")
    remote.git("update-ref", "-d", MASTER)
    if loss != "emptied":
        remote.git("update-ref", MASTER, root if loss == "rewound" else forge(remote, chain(1))[0])
    output = repo.point(command).stdout
    assert ("no longer has" in output) == (command == "fetch")
    repo.git("gc", "-q", "--prune=now"), remote.git("gc", "-q", "--prune=now")
    call(repo, "push")
    assert {"root", "ours", "theirs"} <= set(remote.contents())


def test_a_point_that_fails_the_schema_is_not_pushed(repo, remote):
    ids = forge(
        repo, chain(3), edit=lambda name, files: name == 1 and files["manifest.json"].update(type="x")
    )
    error = repo.error("push")
    assert error["kind"] == "damaged" and ids[1] in error["message"] and not remote.refs()


def test_a_remote_with_a_slash_in_its_name_gives_revisions(repo, remote):
    repo.git("remote", "rename", "origin", "team/x")
    ids = forge(remote, chain(2))
    call(repo, "fetch")
    assert call(repo, "show", "team/x/master~1").point.id == ids[0]
    assert repo.error("show", "team/x/other")["kind"] == "revision"


@pytest.mark.parametrize(
    "settings",
    [
        {"remote.origin.push": "HEAD:refs/for/main"},
        {"remote.origin.push": "refs/heads/*:refs/for/*"},
        {"remote.origin.push": "+main:refs/for/main%topic=retries"},
        {"remote.origin.push": "refs/heads/m*n:refs/heads/review/*"},
        {"remote.origin.push": "main:review"},
        {"remote.origin.push": "HEAD"},
        {"remote.origin.push": ":"},
        {"push.default": "upstream", "branch.main.remote": "origin", "branch.main.merge": "refs/heads/trunk"},
    ],
    ids=lambda settings: next(iter(settings.values())),
)
def test_code_goes_where_git_would_send_it(repo, remote, settings):
    before, commit = remote.refs("refs/"), repo.commit("New")
    for key, value in settings.items():
        repo.git("config", key, value)
    by_git = repo.git("push", "--dry-run", "--porcelain").splitlines()[1].split("\t")[1].partition(":")[2]
    call(repo, "push", code=True)
    assert remote.refs("refs/") == before | {by_git.removeprefix("refs/"): commit}


@pytest.mark.parametrize("refspecs", [["refs/heads/dev:refs/for/dev"], ["refs/heads/*", "^refs/heads/main"]])
def test_code_that_the_push_settings_leave_out_needs_a_name(repo, remote, refspecs):
    before, _ = remote.refs("refs/"), repo.commit("New")
    for refspec in refspecs:
        repo.git("config", "--add", "remote.origin.push", refspec)
    with pytest.raises(PointError, match="does not say where main goes"):
        call(repo, "push", code=True)
    assert remote.refs("refs/") == before


@pytest.mark.parametrize("failure", ["refused", "unreachable"])
def test_when_only_the_context_fails_the_error_says_that_the_code_went(repo, remote, failure):
    commit, _ = repo.commit("New"), save(repo, "why")
    if failure == "refused":
        install_hook(remote, "update", "case $1 in refs/points/*) exit 1;; esac")
    else:
        install_hook(remote, "post-receive", "mv HEAD away")
    with serve("git", remote) as server, pytest.raises(Incomplete) as raised:
        call(repo, "push", server.url, code=True)
    assert f"commit {commit[:12]} was pushed to main" in raised.value.message
    assert not raised.value.result.published and raised.value.result.code.refused is None


def test_a_push_lists_the_sessions_and_titles_that_it_published(repo, remote):
    for session, title in [("a", "One"), ("b", "Two"), ("a", "Three")]:
        repo.point("stash", "-", "-m", title, input=jsonl(title), session=session)
    listed = {each["id"]: each["titles"] for each in repo.json("push", "--dry-run")["sessions"]}
    assert listed == {"a": ["One", "Three"], "b": ["Two"]}
    assert "Two [Session b," in repo.point("push").stdout


@pytest.mark.parametrize("how", ["all", "bundle", "checked out", "merged"])
def test_no_push_carries_a_draft(repo, remote, tmp_path, how):
    root = forge(repo, {"root": []})["root"]
    draft = forge(repo, {"root": [], "private": ["root"]}, "refs/scratch")["private"]
    repo.git("update-ref", f"refs/points/sessions/key/{draft}", draft)
    repo.git("gc", "-q")
    if how == "bundle":
        call(repo, "push", str(tmp_path / "all.bundle"), all=True, code=True)
        remote.git("fetch", "-q", tmp_path / "all.bundle", "refs/*:refs/*")
    elif how == "all":
        call(repo, "push", all=True, code=True)
    else:
        merge = repo.git("commit-tree", "-m", "Merge", "-p", "HEAD", "-p", draft, "HEAD^{tree}")
        repo.git("checkout", "-q", "-b", "odd", draft if how == "checked out" else merge)
        with pytest.raises(Incomplete, match="includes Points"):
            call(repo, "push", code=True)
    assert remote.refs() == {"heads/master": root}
    assert remote.run_git("cat-file", "-e", draft, check=False).returncode


@pytest.mark.parametrize("transport", ["path", "http"])
def test_deleting_a_published_branch_orphans_nothing_unless_forced(repo, remote, clone, transport):
    root = save(repo, "root")
    call(repo, "create_branch", "merged"), call(repo, "create_branch", "idea"), call(repo, "push", all=True)
    other = clone("other")
    call(other, "fetch")
    for each in (repo, other):
        save(each, each.path.name, branch="idea"), call(each, "push", "origin", "idea")
    with serve(transport, remote) as server:
        repo.git("remote", "set-url", "origin", server.url)
        before = remote.refs()
        error = repo.error("push", "--delete", "idea")
        assert error["kind"] == "conflict" and call(repo, "push", delete="merged", dry_run=True).deleted
        assert repo.json("push", "--delete", "origin", "merged", "--dry-run")["deleted"] == ["merged"]
        assert remote.refs() == before and len(before) == 4
        assert "Deleted merged on origin" in repo.point("push", "origin", "--delete", "merged").stdout
        repo.point(*error["hint"].partition(": point ")[2].split())
        with pytest.raises(PointError, match="has no branch idea"):
            call(repo, "push", delete="idea")
    assert remote.refs() == {"heads/master": root}
    assert repo.refs("refs/points/remotes/origin/") == {"master": root}
    assert list(repo.refs("refs/points/heads/")) == ["idea", "master", "merged"]


def test_a_delete_that_the_remote_refuses_changes_nothing(repo, remote):
    save(repo, "one"), call(repo, "push")
    install_hook(remote, "update", "echo Protected; exit 1")
    before = repo.refs()
    with pytest.raises(Incomplete, match="Protected"):
        call(repo, "push", delete="master", force=True)
    assert repo.refs() == before and remote.refs()
    for flags in (["-f"], ["--all", "--delete", "master"]):
        assert repo.point("push", *flags, check=False).returncode == 2


def test_fetch_brings_a_deleted_branch_back_only_if_it_has_moved_or_is_named(repo, remote, clone):
    other = clone("other")
    save(other, "root"), call(other, "push"), save(other, "one", branch="idea"), call(other, "push", all=True)
    call(repo, "fetch"), call(repo, "delete_branch", "idea")
    assert call(repo, "fetch").branches == {"idea": "deleted", "master": "current"}
    assert call(repo, "fetch", "origin", "idea").branches == {"idea": "created"}
    call(repo, "delete_branch", "idea")
    save(other, "two"), call(other, "push", all=True)
    assert call(repo, "fetch").branches["idea"] == "created"
    call(repo, "delete_branch", "idea"), call(other, "push", delete="idea", force=True), call(repo, "fetch")
    assert list(repo.refs()) == ["heads/master", "remotes/origin/master"]
