import random
from itertools import product

import pytest

from pointgit.git.history import History, is_ancestor, shallow
from pointgit.git.objects.reading import Signature


def write_history(git, parents, times):
    ids = []
    tree = git.objects.write_tree([])
    for number, (own, time) in enumerate(zip(parents, times, strict=True)):
        who = Signature("Dev <dev@example.com>", time, 0)
        ids.append(git.objects.write_commit(tree, [ids[p] for p in own], who, f"{number}\n"))
    return ids


@pytest.mark.parametrize("spread", [1, 3, 1000])
def test_ancestry_agrees_with_git_under_any_clock(repo, spread):
    rng = random.Random(spread)
    parents = [rng.sample(range(n), min(n, rng.choice([0, 1, 1, 1, 2, 2, 3]))) for n in range(30)]
    with repo.open() as git:
        ids = write_history(git, parents, [rng.randrange(spread) for _ in parents])
        for tip in ids:
            assert {id for id in ids if is_ancestor(git, id, tip)} == set(repo.git("rev-list", tip).split())


@pytest.mark.parametrize("times", [range(52), [5] * 52])
def test_near_commits_are_compared_without_reading_old_history(repo, times):
    with repo.open() as git:
        ids = write_history(git, [[], *([n] for n in range(50)), [49]], times)
        (git.objects.path / ids[40][:2] / ids[40][2:]).unlink()
        assert not is_ancestor(git, ids[50], ids[51])
        assert not is_ancestor(git, ids[50], ids[47])
        assert is_ancestor(git, ids[47], ids[51])


def test_a_shallow_clone_ends_at_its_boundary(repo, tmp_path):
    old, boundary, tip = repo.commit("Old"), repo.commit("Boundary"), repo.commit("Tip")
    with repo.clone(tmp_path / "clone", "--depth=2").worktree(tmp_path / "linked").open() as git:
        assert shallow(git) == {boundary}
        assert is_ancestor(git, boundary, tip)
        assert not is_ancestor(git, tip, boundary)
        assert not is_ancestor(git, old, tip)


@pytest.mark.parametrize("spread", [1, 3, 1000])
def test_a_range_agrees_with_git_under_a_wrong_clock(repo, spread):
    rng = random.Random(spread)
    parents = [rng.sample(range(n), min(n, rng.choice([0, 1, 1, 1, 2]))) for n in range(16)]
    with repo.open() as git:
        ids = write_history(git, parents, [rng.randrange(spread) for _ in parents])
        reach = {id: set(repo.git("rev-list", id).split()) for id in ids}
        for base, tip in product(ids, ids):
            assert set(History(git).between([tip], [base])) == reach[tip] - reach[base]
