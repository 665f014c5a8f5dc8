import pytest

from pointgit import PointError
from support import chain, forge, message


@pytest.fixture
def ids(repo):
    return forge(repo, chain(3))


def test_branches_are_created_moved_and_deleted(repo, api, ids):
    api.create_branch("idea")
    with pytest.raises(PointError, match="exists"):
        api.create_branch("idea", "master~2")
    api.create_branch("idea", "master~2", force=True)
    assert [tuple(branch) for branch in api.branches()] == [
        ("idea", ids[0], "0", False),
        ("master", ids[2], "2", True),
    ]
    api.delete_branch("idea")
    assert repo.refs() == {"heads/master": ids[2]}
    assert list(repo.refs("refs/heads/")) == ["main"]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "name",
    ["", "a b", "a..b", "-x", "HEAD", "x.lock", "../up", "diverged", "diverged/x", "master/x", "a/b", "c"],
)
def test_a_bad_name_is_refused_everywhere(repo, api, ids, name, packed):
    api.create_branch("a")
    api.create_branch("c/d")
    if packed:
        repo.git("pack-refs", "--all")
    before = repo.refs()
    for attempt in (lambda: api.create_branch(name), lambda: api.session().resume(branch=name)):
        with pytest.raises(PointError) as raised:
            attempt()
        assert raised.value.kind == "name"
    assert repo.refs() == before


def test_deleting_the_only_way_to_a_point_needs_force(api, ids):
    with pytest.raises(PointError, match="no other branch"):
        api.delete_branch("master")
    api.delete_branch("master", force=True)
    assert api.branches() == []


def test_a_session_keeps_its_parents_when_their_branch_is_deleted(repo, api, ids):
    api.session("s").resume()
    api.delete_branch("master", force=True)
    repo.git("gc", "-q", "--prune=now")
    assert api.session("s").stash([message("on")]).parents == [ids[2]]
    assert list(repo.refs()) == ["heads/master"]
    repo.fsck()
