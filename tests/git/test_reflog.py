import json

import pytest

from pointgit.git import reflog
from support import Repo, needs_ref_files

LONG_AGO = {"GIT_COMMITTER_DATE": "2001-01-01T00:00:00Z"}


def gained(repo, position):
    return [entry.message for entry in reflog.entries_since(repo.open(), json.loads(json.dumps(position)))]


def test_entries_are_those_after_the_position(repo):
    base, position = repo.git("rev-parse", "HEAD"), reflog.position(repo.open())
    assert gained(repo, position) == []
    new = repo.commit("Second", env=LONG_AGO)
    assert reflog.entries_since(repo.open(), position) == [(base, new, 978307200, "commit: Second")]


def test_an_unborn_head_has_no_position_and_no_old_commit(tmp_path):
    repo = Repo.init(tmp_path, "--object-format=sha256")
    assert reflog.position(repo.open()) is None
    assert gained(repo, None) == []
    new = repo.commit()
    assert [entry[:2] for entry in reflog.entries_since(repo.open(), None)] == [(None, new)]


def test_each_worktree_has_its_own(repo, tmp_path):
    linked = repo.worktree(tmp_path / "linked")
    position = reflog.position(linked.open())
    repo.commit("Here")
    linked.commit("There")
    assert gained(linked, position) == ["commit: There"]


@pytest.mark.parametrize("last_expires", [False, True])
def test_a_position_outlives_expiry(tmp_path, last_expires):
    repo = Repo.init(tmp_path)
    repo.commit("Old", env=LONG_AGO)
    repo.commit("Last " + "long " * 200, env=LONG_AGO if last_expires else {})
    position = reflog.position(repo.open())
    repo.commit("New")
    repo.commit("Newer")
    repo.git("gc", "-q")
    assert "Old" not in repo.git("reflog")
    assert gained(repo, position) == ["commit: New", "commit: Newer"]


@needs_ref_files
def test_torn_lines_are_passed_over(repo):
    position = reflog.position(repo.open())
    with (repo.path / ".git/logs/HEAD").open("a") as log:
        log.write("torn\n")
        log.flush()
        repo.commit("Whole")
        log.write("1 2 A <a> 3 +0000\tcommit: still being writ")
    assert gained(repo, position) == ["commit: Whole"]


@needs_ref_files
def test_the_latest_entries_are_whole_lines_from_the_end(repo, monkeypatch):
    assert reflog.latest(repo.path) == []
    ids = [repo.commit(f"Change {number}") for number in range(3)]
    assert [entry.new for entry in reflog.latest(repo.path / ".git")[1:]] == ids
    monkeypatch.setattr(reflog, "_LATEST_BYTES", 400)
    assert [entry.new for entry in reflog.latest(repo.path / ".git")] == ids[1:]
