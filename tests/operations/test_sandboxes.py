"""Sharing from a machine that cannot push to refs/points/."""

import shlex

import pytest

from operations.test_sharing import MASTER, call, save
from pointgit import Incomplete, PointError
from servers import install_hook, serve
from support import GIT, POINT, Repo, chain, forge, run

PREFIX = "refs/heads/points/"


@pytest.fixture
def other(remote, tmp_path):
    return remote.clone(tmp_path / "other")


@pytest.fixture
def bundle(tmp_path):
    return str(tmp_path / "out.bundle")


@pytest.mark.parametrize("guard", ["proxy", "hook"])
def test_a_refusal_names_the_ways_out_and_takes_none(repo, remote, guard):
    tip, before = save(repo, "one"), remote.refs("refs/")
    with serve("http", remote) as server:
        repo.git("remote", "set-url", "origin", server.url)
        if guard == "proxy":
            server.allowed_refs = "refs/heads/"
        else:
            install_hook(remote, "update", "case $1 in refs/points/*) exit 1;; esac")
        error = repo.error("push")
        assert error["kind"] == "rejected" and remote.refs("refs/") == before
        assert "POINT_REFS" in error["hint"] and ".bundle" in error["hint"]
        repo.git(*shlex.split(error["hint"].partition("git ")[2].partition(",")[0]))
        assert repo.json("push")["published"]
    assert remote.refs("refs/") == before | {"heads/points/master": tip}
    assert call(repo, "show").published


def test_branches_under_a_prefix_diverge_join_and_are_deleted_as_usual(repo, remote, other):
    repo.git("config", "remote.origin.pointRefs", PREFIX.rstrip("/"))
    env = {"POINT_REFS": PREFIX}
    ours, theirs = save(repo, "ours"), save(other, "theirs")
    call(repo, "push"), call(other, "push", env=env)
    assert remote.refs(PREFIX) == {"master": ours, f"diverged/master/{theirs[:12]}": theirs}
    assert call(repo, "fetch").unjoined == ["master"]
    joined = save(repo, "join", join=True)
    call(repo, "push")
    assert remote.refs(PREFIX) == {"master": joined} and not remote.refs()
    assert call(other, "fetch", env=env).branches == {"master": "advanced"}
    call(repo, "push", delete="master", force=True)
    assert list(remote.refs("refs/")) == ["heads/main"]


def test_code_and_points_do_not_take_each_others_branches(repo, remote):
    env, code = {"POINT_REFS": PREFIX}, remote.git("rev-parse", "main")
    with pytest.raises(Incomplete, match="is for Point Branches"):
        call(repo, "push", code_branch="points/master", env=env)
    remote.git("update-ref", PREFIX + "master", code)
    save(repo, "one"), call(repo, "push", env=env)
    with pytest.raises(PointError, match="may be code"):
        call(repo, "push", delete="master", force=True, env=env)
    assert remote.refs(PREFIX)["master"] == code


@pytest.mark.parametrize("value", ["refs/heads/", "refs/heads", "refs/tags/p/", "points", "refs/heads/a..b"])
def test_a_prefix_must_be_a_directory_of_branches(repo, remote, value):
    with pytest.raises(PointError, match="bad value for POINT_REFS"):
        call(repo, "fetch", env={"POINT_REFS": value})


@pytest.mark.parametrize("format", ["sha1", "sha256"])
def test_a_bundle_carries_points_and_code_to_point_and_to_git(tmp_path, format):
    box, home, plain = (Repo.init(tmp_path / name, f"--object-format={format}") for name in "abc")
    commit, tip = box.commit(files={"a": "1"}), save(box, "one")
    assert box.json("push", "out.bundle", "--dry-run")["points"] and not (box.path / "out.bundle").exists()
    said = box.point("push", "out.bundle", "--code").stdout
    assert "Wrote 1 Point to out.bundle" in said and "point fetch out.bundle; point push" in said
    assert not call(box, "show").published
    plain.git("fetch", "-q", box.path / "out.bundle", "refs/points/*:refs/points/*", "main:theirs")
    assert plain.refs("refs/") == {"heads/theirs": commit, "points/heads/master": tip}
    assert home.json("fetch", "../a/out.bundle")["branches"] == {"master": "created"}
    assert home.refs("refs/") == {"points/heads/master": tip}
    plain.fsck(), home.fsck()


def test_bundles_from_several_containers_all_reach_the_remote(repo, remote, tmp_path, bundle):
    for name in ("first", "second"):
        box = remote.clone(tmp_path / name)
        save(box, name), call(box, "push", f"{name}.bundle")
        (box.path / f"{name}.bundle").replace(bundle)
        assert call(repo, "fetch", bundle).points == 1 and call(repo, "fetch", bundle).points == 0
    call(repo, "push")
    assert sorted(remote.contents()) == ["first", "second"]


def test_a_bundle_leaves_out_what_the_remote_holds_and_says_when_that_is_needed(repo, remote, other, bundle):
    root = save(repo, "root")
    call(repo, "push")
    first, commit = save(repo, "one"), repo.commit("New")
    call(repo, "push", bundle)
    tip = save(repo, "two")
    assert [point.id for point in call(repo, "push", bundle, code=True).points] == [first, tip]
    assert root in repo.git("bundle", "verify", bundle)
    with pytest.raises(Incomplete, match=f"builds on {root[:12]}"):
        call(other, "fetch", bundle)
    assert other.refs() == {}
    call(other, "fetch")
    assert call(other, "fetch", bundle).branches == {"master": "advanced"}
    other.git("pull", "-q", bundle, "main")
    assert other.git("rev-parse", "HEAD", MASTER).split() == [commit, tip]


def test_a_bundle_is_scanned_on_its_way_out_and_checked_on_its_way_in(repo, other, bundle, tmp_path):
    save(repo, "the door code is ACME-4711")
    repo.git("config", "point.secretPattern", r"ACME-\d+")
    assert repo.error("push", bundle, "--code")["kind"] == "secret" and not list(tmp_path.glob("*.bundle*"))
    forge(other, chain(1), "refs/points/heads/bad", lambda _, files: files["manifest.json"].update(events=2))
    good = forge(other, {"good": []}, "refs/points/heads/good")["good"]
    other.git("bundle", "create", "-q", bundle, "--all")
    with pytest.raises(Incomplete, match="refused bad") as raised:
        call(repo, "fetch", bundle)
    assert raised.value.result.branches == {"good": "created"} and repo.refs()["heads/good"] == good


def test_a_file_that_may_be_an_only_copy_is_not_written_over(repo, other, bundle):
    save(repo, "ours"), save(other, "theirs"), call(other, "push", bundle)
    with pytest.raises(PointError, match="commits that this repository lacks"):
        call(repo, "push", bundle)
    notes = repo.write("notes.bundle", "Notes\n")
    with pytest.raises(PointError, match="no Git bundle"):
        call(repo, "push", "notes.bundle")
    assert notes.read_text() == "Notes\n" and call(repo, "fetch", bundle).points == 1


def test_a_damaged_bundle_is_refused_with_a_cause(repo, other, bundle, tmp_path):
    with pytest.raises(PointError, match="does not exist"):
        call(repo, "fetch", bundle)
    save(other, "theirs"), call(other, "push", bundle)
    data = (tmp_path / "out.bundle").read_bytes()
    cut = [data[:at] for at in range(0, len(data), 13)]
    for bad in [*cut, data.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + data, data[:20] + b"/" + data[21:]]:
        (tmp_path / "out.bundle").write_bytes(bad)
        with pytest.raises(PointError, match=r"no Git bundle|corrupt|missing") as raised:
            call(repo, "fetch", bundle)
        assert "binary file" in raised.value.hint
    assert repo.refs() == {}


def test_a_shallow_clone_bundles_code_only_on_top_of_its_remote(repo, remote, tmp_path, bundle):
    repo.commit("Second"), repo.git("push", "-q", "origin", "main")
    box = remote.clone(tmp_path / "box", "--depth=1")
    commit, _ = box.commit("Third"), save(box, "why")
    call(box, "push", bundle, code=True)
    repo.git("pull", "-q", bundle, "main")
    assert repo.git("rev-parse", "HEAD") == commit
    box.git("remote", "remove", "origin")
    with pytest.raises(Incomplete, match="shallow clone"):
        call(box, "push", bundle, code=True)


def test_a_bundle_is_known_by_its_suffix_in_either_case(repo, other, tmp_path):
    save(repo, "one"), call(repo, "push", "../OUT.BUNDLE")
    assert call(other, "fetch", "../OUT.BUNDLE").points == 1
    (tmp_path / "OUT.BUNDLE").rename(tmp_path / "artifact")
    with pytest.raises(PointError) as raised:
        call(other, "fetch", "../artifact")
    assert "ends in .bundle" in raised.value.hint


def test_a_push_never_replaces_the_bundle_that_a_clone_was_made_from(repo, bundle, tmp_path):
    tip = save(repo, "one")
    repo.git("bundle", "create", "-q", bundle, "--all")
    repo.git("clone", "-q", bundle, tmp_path / "box")
    box, before = Repo(tmp_path / "box"), repo.git("bundle", "list-heads", bundle)
    assert call(box, "fetch").points == 1 and box.refs()["heads/master"] == tip
    save(box, "two")
    for arguments in ([], [bundle]):
        with pytest.raises(PointError, match="origin is a bundle"):
            call(box, "push", *arguments)
    assert repo.git("bundle", "list-heads", bundle) == before
    assert call(box, "push", "points.bundle").points


def test_a_bundle_holds_a_deleted_branch_that_git_still_tracks(repo, remote, other, bundle):
    env, tip = {"POINT_REFS": PREFIX}, save(repo, "one")
    call(repo, "push", env=env), repo.git("fetch", "-q")
    call(repo, "push", delete="master", force=True, env=env)
    call(repo, "push", bundle, env=env)
    assert call(other, "fetch", bundle).points == 1 and other.refs()["heads/master"] == tip


def test_a_fetch_says_where_else_points_are(repo, remote, other):
    env, tip = {"POINT_REFS": PREFIX}, save(repo, "one")
    assert f"under {PREFIX}" in other.point("fetch", env=env).stdout
    call(repo, "push", env=env), other.git("fetch", "-q")
    programs = f'git() {{ "{GIT}" "$@"; }}; point() {{ "{POINT}" "$@"; }}'
    run(["sh", "-ec", programs + other.point("fetch").stdout.partition("To get them:")[2]], other.path)
    assert other.refs()["heads/master"] == tip and call(other, "fetch").elsewhere is None


def test_a_fetch_says_how_to_get_a_bundles_code(repo, remote, other, bundle):
    commit, _ = repo.commit("New"), save(repo, "one")
    call(repo, "push", bundle, code=True)
    other.git(*shlex.split(other.point("fetch", bundle).stdout.partition("To get it: git")[2]))
    assert other.git("rev-parse", "HEAD") == commit
