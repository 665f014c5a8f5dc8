import itertools

import pytest

import pointgit
from pointgit import PointError
from support import chain, forge, message

DAMAGE = {
    "parents": lambda files: files["manifest.json"].update(parents=[]),
    "not exactly": lambda files: files.update(extra="x"),
    "not valid JSON": lambda files: files.update({"manifest.json": "{"}),
    "no version": lambda files: files["manifest.json"].pop("version"),
    "version 2": lambda files: files["manifest.json"].update(version=2),
}


def spoil(repo, change, ref="refs/points/heads/master"):
    return forge(repo, chain(2), ref, edit=lambda name, files: name and change(files) and None)


@pytest.mark.parametrize("cause", DAMAGE)
def test_every_read_rejects_a_malformed_point(repo, api, cause):
    spoil(repo, DAMAGE[cause])
    session = api.session()
    for read in (session.resume, session.status, api.show, api.log, lambda: session.stash([message("x")])):
        with pytest.raises(PointError, match=cause):
            list(read())


@pytest.mark.parametrize(("key", "value"), [("generation", 1), ("events", 0)])
def test_a_resume_rejects_a_wrong_generation_or_count(repo, api, key, value):
    spoil(repo, lambda files: files["manifest.json"].update({key: value}))
    with pytest.raises(PointError, match=key):
        [point.events for point in api.session().resume()]


def test_unknown_keys_are_kept_and_ignored(repo, api):
    spoil(repo, lambda files: files["manifest.json"].update(later={"a": 1}))
    assert api.show().point.manifest["later"] == {"a": 1}


@pytest.mark.parametrize(
    "ref", ["heads/other", "heads/diverged/master/0123456789ab", "remotes/origin/master"]
)
def test_damage_elsewhere_does_not_stop_work(repo, api, ref):
    spoil(repo, DAMAGE["parents"], f"refs/points/{ref}")
    session = api.session("s")
    session.resume()
    session.stash([message("fine")])
    assert len(session.resume()) == len(list(api.log())) == session.status().unpublished == 1


def test_revisions_are_branches_remote_branches_or_unique_prefixes(repo, api):
    ids = forge(repo, chain(700))
    repo.git("update-ref", "refs/points/remotes/origin/master", ids[5])
    for text, name in {"master": 699, "origin/master": 5, ids[7][:10].upper(): 7, "master~2^": 696}.items():
        assert api.show(text).point.id == ids[name]
    shared = next(a[:4] for a, b in itertools.pairwise(sorted(ids.values())) if a[:4] == b[:4])
    code = repo.git("rev-parse", "HEAD")
    causes = {shared: "ambiguous", "nope": "unknown", code: "not a Point", "master^2": "past"}
    for text, cause in causes.items():
        with pytest.raises(PointError, match=cause):
            api.show(text)


def flip_bytes(path):
    path.write_bytes(path.read_bytes().replace(b'"forge"', b'"forgE"'))


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b"rubbish" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        lambda path: (path.unlink(), path.mkdir()),
        flip_bytes,
    ],
)
def test_harm_to_the_cache_changes_no_answer(repo, harm):
    def answer():
        with pointgit.open(repo.path) as opened:
            return [(point[:-1], point.segment) for point in opened.session().resume()]

    forge(repo, chain(400))
    expected = answer()
    assert answer() == expected
    harm(repo.path / ".git/point/cache/graph.sqlite")
    assert answer() == answer() == expected
