"""Real git makes the pushes."""

import io
import os
import shutil
import sys
from pathlib import Path

import pytest

from hooked import Hooked, messages
from pointgit.cli import hook
from support import OUTER_ENV, message

LFS = shutil.which("git-lfs", path=OUTER_ENV.get("PATH"))


@pytest.fixture
def work(repo, remote, api):
    """A private chat, and a commit with a draft behind it."""
    api.init(runtimes=["claude-code"])
    repo.git("fetch", "-q")
    Hooked(repo, "chat").hear("Private").answer()
    Hooked(repo, "work").hear("Add a").edit("a.py", "a = 1\n").call("git add a.py; git commit -m A").answer()


def push(repo, *args, **options):
    return repo.run_git("push", "-q", "origin", *args, **options)


def test_a_push_says_in_one_line_that_its_commits_have_unpublished_context(repo, remote, api, work):
    assert push(repo, "main~:refs/heads/older").stderr == ""
    (line,) = push(repo, "main").stderr.splitlines()
    assert "point push" in line and not remote.refs()
    repo.commit("By hand", {"b.txt": "b\n"})
    assert push(repo, "main").stderr == ""


def test_it_says_so_for_an_explicit_commit_point_too(repo, remote, api):
    api.init()
    api.session("s").commit("Add", paths=[repo.write("a.py", "a\n")], events=[message("why")])
    assert "point push" in push(repo, "main").stderr
    api.push()
    assert push(repo, "main:other").stderr == ""


def test_auto_push_publishes_the_context_of_the_pushed_commits_alone(repo, remote, work):
    repo.git("config", "point.autoPush", "true")
    repo.git("checkout", "-qb", "later")
    Hooked(repo, "later").hear("Not yet").call("git commit --allow-empty -m Later").answer()
    push(repo, "--dry-run", "main"), push(repo, "-nf", "main")
    assert not remote.refs()
    assert "work" in push(repo, "main").stderr
    assert messages(remote) == ["Add a", "Done."] and remote.refs("refs/heads/") == {
        "main": repo.refs("refs/heads/")["main"]
    }


def test_auto_push_publishes_nothing_where_it_cannot_tell_a_dry_run(repo, remote, work, monkeypatch, capsys):
    repo.git("config", "point.autoPush", "true")
    update = f"refs/heads/main {repo.git('rev-parse', 'main')} refs/heads/main {'0' * 40}\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(update.encode())))
    monkeypatch.setattr("pointgit.system.ancestry", lambda: iter(()))
    monkeypatch.chdir(repo.path)
    assert hook.pre_push("origin", os.environ) == 0
    assert not remote.refs() and "dry run. Run: point push" in capsys.readouterr().err


def test_the_code_goes_even_if_its_context_is_refused(repo, remote, work):
    repo.git("config", "point.autoPush", "true")
    remote.write("hooks/update", "#!/bin/sh\ncase $1 in refs/points/*) exit 1;; esac\n").chmod(0o755)
    assert "not published" in push(repo, "main").stderr
    assert remote.git("rev-parse", "main") == repo.git("rev-parse", "main") and not remote.refs()


def test_a_push_that_carries_drafts_is_stopped_under_any_name(repo, remote, work, tmp_path):
    draft = repo.points()[0]
    repo.git("tag", "-a", "-m", "Tag", "tagged", draft)
    side = repo.worktree(tmp_path / "side")
    for args in (
        ["--mirror"],
        ["refs/points/*:refs/points/*"],
        [f"{draft}:refs/heads/x"],
        ["main", "tagged"],
    ):
        done = push(side, *args, check=False)
        assert done.returncode and "drafts" in done.stderr
    assert list(remote.refs("refs/")) == ["heads/main"] and draft not in remote.git(
        "cat-file", "--batch-all-objects", "--batch-check"
    )


def test_no_other_push_is_stopped(repo, remote, api):
    api.init()
    repo.stash("On master")
    push(repo, "--mirror")
    push(repo, "main:gone"), push(repo, ":gone")
    launcher = repo.path / ".git/point/hooks/pre-push"
    for number, damage in enumerate([("from pointgit", "from gone"), (sys.executable, "/gone/python")]):
        launcher.write_text(launcher.read_text().replace(*damage))
        assert "point init" in push(repo, f"main:b{number}").stderr


def test_an_earlier_hook_gets_the_input_and_its_refusal_publishes_nothing(repo, remote, api):
    repo.write(".git/hooks/pre-push", '#!/bin/sh\n{ echo "$1"; cat; } >../seen; exit 1\n').chmod(0o755)
    api.init()
    repo.git("config", "point.autoPush", "true")
    old, new = repo.git("rev-parse", "HEAD"), repo.commit()
    repo.stash("On master")
    assert push(repo, "main", check=False).returncode and not remote.refs()
    assert (repo.path / "../seen").read_text() == f"origin\nrefs/heads/main {new} refs/heads/main {old}\n"


@pytest.mark.skipif(not LFS, reason="needs git-lfs")
@pytest.mark.parametrize("point_first", [True, False])
def test_git_lfs_still_uploads_its_files(repo, remote, api, point_first):
    env = {"PATH": f"{Path(LFS).parent}:{os.defpath}"}
    repo.git("remote", "set-url", "origin", remote.path.as_uri())
    if point_first:
        api.init()
    repo.git("lfs", "install", "--local", env=env, check=not point_first)
    api.init()
    repo.git("lfs", "track", "*.bin", env=env, check=not point_first)
    repo.write("big.bin", "large\n")
    repo.git("add", "big.bin", ".gitattributes", env=env)
    repo.commit(env=env)
    push(repo, "main", env=env)
    assert [path.read_text() for path in remote.path.glob("lfs/objects/*/*/*")] == ["large\n"]


@pytest.mark.parametrize("branch", ["main", "other"])
def test_the_users_own_guard_works_with_no_programs_on_the_path(repo, remote, branch):
    guard = '#!/bin/sh\nwhile read -r _ _ ref _; do [ "$ref" != refs/heads/main ] || exit 1; done\n'
    repo.write(".git/hooks/pre-push", guard).chmod(0o755)
    repo.point("init", "--manual")
    commit = repo.commit("New")
    repo.point("push", "--code-branch", branch, env={"PATH": "/nonexistent"}, check=False)
    assert (commit in remote.refs("refs/heads/").values()) == (branch == "other")
