import os
import stat

import pytest
from dulwich.object_store import DiskObjectStore
from dulwich.refs import DiskRefsContainer

from pointgit.git.refs import is_valid_name
from pointgit.model.errors import PointError
from support import message, needs_ref_files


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


@pytest.mark.parametrize("debris", ["a.lock", "a/b/"])
def test_what_a_crash_left_does_not_block_a_ref(repo, ids, debris):
    path = repo.path / ".git/refs/x" / debris
    path.mkdir(parents=True) if debris.endswith("/") else repo.write(path, "")
    os.utime(path, (0, 0))
    assert repo.open().refs.swap("refs/x/a", None, ids[0], break_stale_lock=True)
    assert repo.refs("refs/x/") == {"a": ids[0]}


@needs_ref_files
def test_refs_in_a_shared_repository_are_writable_by_the_group(repo, ids):
    repo.git("config", "core.sharedRepository", "group")
    repo.open().refs.swap("refs/x/a", None, ids[0])
    assert all((repo.path / ".git" / name).stat().st_mode & stat.S_IWGRP for name in ["refs/x", "refs/x/a"])


@pytest.mark.parametrize(
    "name",
    [
        "a",
        "é/b",
        "-x",
        "@",
        "a.b",
        "a..b",
        ".a",
        "a/.b",
        "a.",
        "a/",
        "a//b",
        "a.lock",
        "a.lock/b",
        "a@{b",
        *" \t\x7f~^:?*[\\",
    ],
)
def test_names_are_valid_when_they_are_for_git(repo, name):
    refused = repo.run_git("check-ref-format", f"refs/x/{name}", check=False).returncode
    assert is_valid_name(f"refs/x/{name}") == (not refused)


def test_loose_packed_and_symbolic_refs_are_listed_as_git_lists_them(repo, ids):
    for name in ("x/a", "x/ab", "x/deep/b", "xy/c"):
        repo.git("update-ref", f"refs/{name}", ids[0])
    repo.git("tag", "-a", "-m", "Annotated", "v1")
    repo.git("pack-refs", "--all")
    repo.git("update-ref", "refs/x/ab", ids[1])
    repo.git("symbolic-ref", "refs/x/link", "refs/x/a")
    repo.write(".git/refs/x/a.lock", ids[1])
    refs = repo.open().refs
    assert refs.under("refs/") == repo.refs("refs/") and refs.under("refs/x/") == repo.refs("refs/x/")
    assert [refs.get(f"refs/x/{name}") for name in ("a", "ab", "link", "deep", "../x/a")] == [
        *ids,
        ids[0],
        None,
        None,
    ]


@pytest.mark.parametrize("page", [1, 97, 1000])
def test_every_packed_ref_is_found_by_bisection(repo, ids, monkeypatch, page):
    monkeypatch.setattr("pointgit.git.refs._PAGE_BYTES", page)
    repo.git("tag", "-m", "Annotated", "v1")
    targets = [*ids, repo.git("rev-parse", "v1")]
    wanted = {f"{n % 7}{'-.x'[n % 3]}y/{n}": targets[n % 3] for n in range(150)}
    repo.git("update-ref", "--stdin", input="".join(f"create refs/x/{n} {id}\n" for n, id in wanted.items()))
    repo.git("pack-refs", "--all")
    refs = repo.open().refs
    assert {name: refs.get(f"refs/x/{name}") for name in wanted} == wanted
    for prefix in ("refs/", "refs/a/", "refs/heads/", "refs/x/", "refs/x/0-y/", "refs/x/6xy/", "refs/z/"):
        assert refs.under(prefix) == repo.refs(prefix)


@needs_ref_files
def test_dulwich_stores_every_object_and_moves_every_ref(repo, api, monkeypatch):
    stored, moved = set(), set()
    add, move = DiskObjectStore.add_object, DiskRefsContainer.set_if_equals
    monkeypatch.setattr(DiskObjectStore, "add_object", lambda *a: stored.add(a[1].get_id()) or add(*a))
    monkeypatch.setattr(DiskRefsContainer, "set_if_equals", lambda *a: moved.add(a[1]) or move(*a))
    base = repo.git("rev-parse", "HEAD")
    repo.write("README.md", "changed")
    api.session("s").commit("Change", all=True, events=[message("one")])
    assert stored == set(
        repo.run_git("rev-list", "--objects", "--no-object-names", "--all", f"^{base}").raw.split()
    )
    assert moved == {b"refs/heads/main", b"refs/points/heads/master"}
