import os
import stat

import pytest

from pointgit.model.errors import PointError


@pytest.fixture
def ids(repo):
    return repo.git("rev-parse", "HEAD"), repo.commit("Second")


def test_a_swap_needs_the_expected_value(repo, ids):
    refs = repo.open().refs
    assert refs.swap("refs/x/a", None, ids[0])
    assert not refs.swap("refs/x/a", None, ids[1])
    assert not refs.swap("refs/x/a", ids[1], None)
    assert refs.swap("refs/x/a", ids[0], ids[1])
    assert repo.refs("refs/x/") == {"a": ids[1]}


@pytest.mark.parametrize(("first", "second"), [("a", "a/b"), ("a/b", "a")])
def test_a_name_cannot_nest_with_a_packed_one(repo, ids, first, second):
    repo.git("update-ref", f"refs/x/{first}", ids[0])
    repo.git("pack-refs", "--all")
    with pytest.raises(PointError, match="cannot exist beside"):
        repo.open().refs.swap(f"refs/x/{second}", None, ids[0])


def test_deleting_removes_the_packed_value_too(repo, ids):
    repo.git("update-ref", "refs/x/a", ids[0])
    repo.git("pack-refs", "--all")
    repo.git("update-ref", "refs/x/a", ids[1])
    assert repo.open().refs.swap("refs/x/a", ids[1], None)
    assert repo.refs("refs/x/") == {}


@pytest.mark.parametrize("debris", ["a.lock", "a", "a/b/"])
def test_what_a_crash_left_does_not_block_a_ref(repo, ids, debris):
    path = repo.path / ".git/refs/x" / debris
    path.mkdir(parents=True) if debris.endswith("/") else repo.write(path, "")
    os.utime(path, (0, 0))
    assert repo.open().refs.swap("refs/x/a", None, ids[0], break_stale_lock=True)
    assert repo.refs("refs/x/") == {"a": ids[0]}


def test_refs_in_a_shared_repository_are_writable_by_the_group(repo, ids):
    repo.git("config", "core.sharedRepository", "group")
    repo.open().refs.swap("refs/x/a", None, ids[0])
    assert all((repo.path / ".git" / name).stat().st_mode & stat.S_IWGRP for name in ["refs/x", "refs/x/a"])
