"""Saving and resuming in every kind of repository, through the command, with no git on its PATH."""

import os

import pytest

from support import Repo, jsonl, snapshot


def linked(repo, tmp):
    return repo.worktree(tmp / "linked", "-b", "side")


def submodule(repo, tmp):
    outer = Repo.init(tmp / "outer")
    outer.git("submodule", "add", "-q", repo.path, "inner")
    return Repo(outer.path / "inner")


def worktree_of_submodule(repo, tmp):
    return linked(submodule(repo, tmp), tmp)


def bare(repo, tmp):
    return repo.clone(tmp / "bare.git", "--bare")


def worktree_of_bare(repo, tmp):
    return linked(bare(repo, tmp), tmp)


def unborn(repo, tmp):
    return Repo.init(tmp / "unborn")


def detached(repo, tmp):
    repo.git("checkout", "-q", "--detach")
    return repo


def shallow(repo, tmp):
    repo.commit("Second")
    return repo.clone(tmp / "shallow", "--depth=1")


def partial(repo, tmp):
    repo.commit("Second", {"README.md": "changed\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp / "partial", "--filter=blob:none")
    clone.git("config", "extensions.partialClone", "origin")
    return clone


def sha256(repo, tmp):
    made = Repo.init(tmp / "sha256", "--object-format=sha256")
    made.commit("First", {"a": "a"})
    made.git("gc", "-q")
    return made


def unusual_config(repo, tmp):
    for key, value in {
        "core.commitGraph": "yes",
        "core.bigFileThreshold": "512m",
        "feature.manyFiles": "1",
    }.items():
        repo.git("config", key, value)
    repo.write("untracked", "x")
    return repo


def spaces_and_accents(repo, tmp):
    return repo.clone(tmp / "mon dépôt")


def subdirectory(repo, tmp):
    repo.commit("More", {"deep/er/file": "x"})
    return Repo(repo.path / "deep/er")


KINDS = [linked, submodule, worktree_of_submodule, bare, worktree_of_bare, unborn, detached, shallow, partial]


@pytest.mark.parametrize("make", [*KINDS, sha256, unusual_config, spaces_and_accents, subdirectory])
def test_points_are_saved_and_resumed(repo, tmp_path, make):
    repo = make(repo, tmp_path)
    first = repo.stash("one")["point"]
    repo.stash("two")
    repo.git("gc", "-q", "--prune=now")
    assert [point["events"][0]["content"] for point in repo.json("resume")["points"]] == ["one", "two"]
    assert repo.json("show", first[:10])["id"] == first
    assert repo.manifest()["git"] == {
        "branch": repo.git("symbolic-ref", "-q", "--short", "HEAD", check=False) or None,
        "head": repo.git("rev-parse", "-q", "--verify", "HEAD", check=False) or None,
        "dirty": bool(repo.git("status", "--porcelain", check=False)),
        "commit": None,
    }
    repo.fsck()


def test_no_command_touches_head_the_index_the_config_or_the_worktree(repo):
    repo.write("staged", "x")
    repo.git("add", "staged")
    os.utime(repo.path / "README.md", (1, 1))
    before = snapshot(repo)
    repo.stash("one")
    for command in [
        "resume --branch idea",
        "resume --join",
        "log --graph",
        "show",
        "status",
        "branch -D idea",
    ]:
        repo.point(*command.split())
    assert snapshot(repo) == before


def test_git_dir_and_dash_c_choose_the_repository(repo, home):
    Repo(home).stash("one", env={"GIT_DIR": repo.path / ".git", "GIT_WORK_TREE": repo.path})
    assert repo.manifest()["git"]["dirty"] is False
    repo.write("events.jsonl", jsonl("two"))
    Repo(home).point("-C", repo.path.parent, "-C", "repo", "stash", "events.jsonl")
    assert repo.contents() == ["one", "two"]


def test_each_worktree_has_its_own_anonymous_session(repo, tmp_path):
    other = linked(repo, tmp_path)
    repo.point("resume", "--branch", "idea")
    assert (repo.stash("here")["branch"], other.stash("there")["branch"]) == ("idea", "master")


def test_outside_a_repository_the_hint_is_init(home):
    assert Repo(home).error("status")["hint"] == "point init"


def test_a_bare_repository_that_a_project_contains_is_used_only_when_named(repo, home):
    inner = repo.clone(repo.path / "docs/inner", "--bare")
    inner.git("config", "core.sshCommand", f"touch {home}/ran;:")
    inner.git("config", "safe.bareRepository", "all")
    inner.git("config", "remote.origin.url", "ssh://localhost/x")
    for place in (inner, Repo(inner.path / "refs")):
        assert "GIT_DIR" in place.error("fetch")["hint"]
    assert not (home / "ran").exists()
    assert inner.stash("one", env={"GIT_DIR": "."})["events"] == 1
    repo.point("fetch", "docs/inner")
    repo.git("config", "--global", "safe.bareRepository", "all")
    assert inner.stash("two")["events"] == 1


def test_safe_bare_repository_is_honoured_anywhere(repo, tmp_path):
    hub = bare(repo, tmp_path)
    repo.git("config", "--global", "safe.bareRepository", "explicit")
    assert "safe.bareRepository" in hub.error("status")["message"]
    assert Repo(repo.path / ".git").stash("one")["events"] == 1


def test_a_git_directory_inside_its_own_worktree_is_no_stranger(repo):
    (repo.path / ".git").rename(repo.path / ".store")
    repo.write(".git", "gitdir: .store\n")
    assert Repo(repo.path / ".store").stash("one")["events"] == 1


def test_an_unknown_ref_format_is_refused(repo):
    repo.git("config", "core.repositoryFormatVersion", "1")
    repo.git("config", "extensions.refStorage", "future")
    assert "refStorage = future" in repo.error("stash", "-", input=jsonl("one"))["message"]
    assert not (repo.path / ".git/point").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
def test_another_users_repository_needs_safe_directory(repo, home):
    repo.git("config", "safe.directory", "*")
    os.chown(repo.path, 12345, 12345)
    assert f"safe.directory {repo.path}" in repo.error("status")["hint"]
    Repo(home).git("config", "--global", "safe.directory", repo.path)
    assert repo.stash("one")["events"] == 1
