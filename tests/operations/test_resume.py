import random

import pytest

import pointgit
from pointgit import PointError
from support import chain, forge, message


def said(resumed):
    return [event["content"] for point in resumed for event in point.events]


def stash(session, text):
    return session.stash([message(text)])


@pytest.mark.parametrize("seed", range(8))
def test_any_dag_resumes_each_point_once_with_parents_first(repo, api, seed):
    rng = random.Random(seed)
    graph = {n: rng.sample(range(n), min(n, rng.choice([0, 1, 1, 1, 2, 3]))) for n in range(60)}
    graph["tip"] = rng.sample(range(40, 60), 5)
    forge(repo, graph, edit=lambda name, files: 1_800_000_000 - rng.choice([0, 0, rng.randrange(10**6)]))
    points = list(api.session().resume())
    order = [point.id for point in points]
    assert sorted(order) == sorted(repo.points())
    assert all(order.index(parent) < order.index(point.id) for point in points for parent in point.parents)
    assert points == sorted(points, key=lambda point: (point.generation, point.id))


def test_a_chain_of_ten_thousand_resumes_in_order(repo):
    forge(repo, chain(10_000))
    for _ in ("cold cache", "warm cache"):
        with pointgit.open(repo.path) as opened:
            assert said(opened.session().resume()) == [str(number) for number in range(10_000)]


def test_master_with_no_points_resumes_as_empty(api):
    resumed = api.session().resume()
    assert (list(resumed), resumed.tips, resumed.branch) == ([], [], "master")


def test_an_id_resumes_detached_and_its_saves_survive_gc(repo, api):
    old, tip = (stash(api.session(), text).point for text in ("old", "new"))
    session = api.session("s")
    assert said(session.resume(old[:8])) == ["old"]
    saves = [stash(session, text) for text in ("aside", "further")]
    assert (saves[0].branch, saves[0].parents, saves[1].parents) == (None, [old], [saves[0].point])
    session.resume()
    repo.git("gc", "-q", "--prune=now")
    assert repo.refs("refs/points/heads/") == {"master": tip}
    assert list(repo.refs("refs/points/sessions/").values()) == [saves[1].point]
    assert sorted(repo.contents()) == ["aside", "further", "new", "old"]
    repo.fsck()


def test_a_pin_goes_once_a_branch_contains_it(repo, api):
    session = api.session("s")
    session.resume(stash(session, "root").point)
    aside = stash(session, "aside").point
    api.create_branch("idea", aside)
    assert set(repo.refs()) == {"heads/master", "heads/idea"}


def test_several_revisions_become_parents_in_the_order_given(repo, api):
    ids = forge(repo, {"root": [], "a": ["root"], "b": ["root"], "both": ["a", "b"]})
    for order in (["a", "b"], ["b", "a"]):
        assert sorted(said(api.session("s").resume(*(ids[name] for name in order)))) == ["a", "b", "root"]
        saved = stash(api.session("s"), "decision")
        assert (saved.parents, saved.branch) == ([ids[name] for name in order], None)
        assert repo.contents("-1", saved.point) == ["decision"]


def test_branch_creates_a_direction_and_leaves_master_alone(repo, api):
    old, tip = (stash(api.session(), text).point for text in ("old", "new"))
    api.session("s").resume(old, branch="idea")
    assert repo.refs() == {"heads/master": tip, "heads/idea": old}
    saved = stash(api.session("s"), "other way")
    assert repo.refs() == {"heads/master": tip, "heads/idea": saved.point}
    assert said(api.session("t").resume("idea")) == ["old", "other way"]
    assert stash(api.session("t"), "more").branch == "idea"


def test_branch_refuses_a_selection_without_its_tip_and_the_hint_works(repo, api):
    ids = forge(repo, {"root": [], "a": ["root"], "b": ["root"], "tip": ["root"]})
    with pytest.raises(PointError, match="master holds Points") as raised:
        api.session().resume(ids["a"], ids["b"], branch="master")
    assert not api.session().status().resumed
    repo.point(*raised.value.hint.split()[1:])
    saved = stash(api.session(), "join")
    assert (saved.parents, saved.diverged) == ([ids["tip"], ids["a"], ids["b"]], False)


def test_new_leaves_out_only_what_the_session_was_given_or_saved(api):
    mine, other = api.session("mine"), api.session("other")
    stash(other, "unseen")
    stash(mine, "my own")
    assert said(mine.resume(new=True)) == ["unseen"]
    stash(other, "later")
    assert said(mine.resume(new=True)) == ["later"]
    assert said(mine.resume(new=True)) == []
    assert said(mine.resume()) == ["unseen", "my own", "later"]


def test_join_selects_tracking_and_diverged_tips_less_those_contained(repo, api):
    ids = forge(
        repo, {"root": [], "remote": ["root"], "theirs": ["root"], "other": ["root"], "tip": ["root"]}
    )
    for ref, name in [
        ("remotes/origin/master", "remote"),
        ("remotes/backup/master", "root"),
        (f"remotes/origin/diverged/master/{ids['theirs'][:12]}", "theirs"),
        ("remotes/origin/idea", "other"),
    ]:
        repo.git("update-ref", f"refs/points/{ref}", ids[name])
    assert set(api.session().resume().unjoined.values()) == {ids["remote"], ids["theirs"]}
    joined = api.session().resume(join=True)
    assert joined.tips[0] == ids["tip"] and set(joined.tips[1:]) == {ids["remote"], ids["theirs"]}
    assert (joined.branch, joined.unjoined) == ("master", {})
    assert repo.refs()["heads/master"] == ids["tip"]


def test_a_diverged_tip_resumes_on_behalf_of_its_branch(repo, api):
    api.session("late").resume()
    stash(api.session(), "first")
    name = stash(api.session("late"), "second").ref.removeprefix("refs/points/heads/")
    assert api.session("next").resume(name).branch == "master"
    assert stash(api.session("next"), "third").ref == f"refs/points/heads/{name}"
