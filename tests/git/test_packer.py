"""Packing Points where `git gc` never runs. The kill tests are in tests/durability."""

import errno
import os
from contextlib import nullcontext

import pytest

import pointgit
from pointgit.git.objects import packer
from support import Repo, message

ROOT = "refs/points/"


def save(repo, count, bulk=False):
    with pointgit.open(repo.path) as api:
        for _ in range(count):
            with api._project.git.objects.in_bulk() if bulk else nullcontext():
                api.session("s").stash([message(os.urandom(8).hex())])


def pack(repo):
    with repo.open() as git:
        packer.pack_loose(git, ROOT)


def loose(repo):
    return {path.parent.name + path.name for path in repo.path.glob(".git/objects/??/*")}


def packs(repo):
    return sorted(repo.path.glob(".git/objects/pack/*.pack"))


@pytest.fixture(autouse=True)
def never_due(monkeypatch):
    monkeypatch.setattr(packer, "_DUE_FILES", 10**6)


@pytest.mark.parametrize("format", ["sha1", "sha256"])
def test_points_are_packed_and_merged_and_the_users_objects_stay(tmp_path, monkeypatch, format):
    monkeypatch.setattr(packer, "_BATCH_OBJECTS", 12)
    repo = Repo.init(tmp_path / "repo", f"--object-format={format}")
    repo.commit("First", {"a": "a"})
    code = loose(repo)
    for _ in range(4):
        save(repo, 5)
        pack(repo)
        assert loose(repo) == code and len(packs(repo)) <= 3
    repo.fsck()
    for path in packs(repo):
        repo.git("index-pack", "--strict", "-o", tmp_path / "checked.idx", path)
        assert (tmp_path / "checked.idx").read_bytes() == path.with_suffix(".idx").read_bytes()
    assert len(repo.json("resume")["points"]) == 20
    assert {path.suffix for path in repo.path.glob(".git/objects/pack/*")} == {".pack", ".idx"}


def test_a_save_packs_when_enough_has_gathered_but_a_commit_never_does(repo, api, monkeypatch):
    code = loose(repo)
    monkeypatch.setattr(packer, "_SAMPLED", [f"{number:02x}" for number in range(256)])
    monkeypatch.setattr(packer, "_DUE_FILES", 12)
    save(repo, 1)
    repo.write("README.md", "changed")
    api.session("s").commit("Change", all=True, events=[message("one")])
    assert not packs(repo)
    save(repo, 1)
    assert len(packs(repo)) == 1 and len(loose(repo) - code) == 3 + 4
    save(repo, 1)
    assert len(packs(repo)) == 1 and len(loose(repo) - code) == 3 + 8


def test_a_point_that_several_refs_reach_is_packed_once(repo):
    code = loose(repo)
    save(repo, 3)
    for name, tip in {"a": "master", "b": "master", "c": "master~"}.items():
        repo.git("update-ref", f"{ROOT}remotes/origin/{name}", f"{ROOT}heads/{tip}")
    pack(repo)
    assert loose(repo) == code and "in-pack: 12" in repo.git("count-objects", "-v")
    repo.fsck()


def test_a_pack_that_would_hold_an_object_twice_is_never_installed(repo, monkeypatch):
    save(repo, 1)
    before, batches = loose(repo), packer._batches
    monkeypatch.setattr(packer, "_batches", lambda found: [batch * 2 for batch in batches(found)])
    with pytest.raises(pointgit.PointError, match="twice"):
        pack(repo)
    assert loose(repo) == before and not packs(repo)


def test_loose_points_below_a_fetched_pack_are_found(repo):
    code = loose(repo)
    pack(repo)
    save(repo, 3)
    repo.git(
        "pack-objects",
        "--revs",
        ".git/objects/pack/pack",
        input=f"{ROOT}heads/master\n^{ROOT}heads/master~\n",
    )
    repo.git("prune-packed")
    pack(repo)
    assert loose(repo) == code


def test_packs_that_overlap_merge_into_one_without_doubles(repo):
    save(repo, 3)
    pack(repo)
    (first,) = packs(repo)
    for suffix in (".pack", ".idx"):
        first.with_name(first.stem[:-8] + "0" * 8 + suffix).write_bytes(
            first.with_suffix(suffix).read_bytes()
        )
    pack(repo)
    assert len(packs(repo)) == 1 and "in-pack: 12" in repo.git("count-objects", "-v")
    repo.fsck()


def test_bulk_writes_make_no_loose_object_and_their_packs_stay_few(repo, monkeypatch):
    monkeypatch.setattr(packer, "_DUE_PACKS", 3)
    code = loose(repo)
    save(repo, 12, bulk=True)
    assert loose(repo) == code and len(packs(repo)) <= 4 and len(repo.points()) == 12
    repo.fsck()


@pytest.mark.parametrize("sign", ["gc.pid", "objects/maintenance.lock"])
def test_nothing_is_packed_while_git_is_at_it(repo, sign):
    save(repo, 1)
    repo.write(f".git/{sign}", "")
    pack(repo)
    assert not packs(repo)


def test_a_pack_that_a_multi_pack_index_lists_is_not_merged(repo):
    save(repo, 2)
    pack(repo)
    repo.git("multi-pack-index", "write")
    save(repo, 2)
    pack(repo)
    assert len(packs(repo)) == 2
    repo.fsck()


@pytest.mark.parametrize("gc", ["gc -q --prune=now", "repack -adq"])
def test_a_whole_gc_can_come_between_any_two_steps(repo, monkeypatch, gc):
    for name in ("replace", "remove"):
        save(repo, 2)
        pack(repo)
        save(repo, 2)
        expected, step = repo.points(), getattr(os, name)
        with monkeypatch.context() as patch:
            patch.setattr(os, name, lambda *paths, step=step: (repo.git(*gc.split()), step(*paths)))
            pack(repo)
        assert repo.points() == expected
        repo.fsck()


def test_a_damaged_object_is_left_for_the_doctor(repo):
    save(repo, 3)
    blob = repo.git("rev-parse", f"{ROOT}heads/master~:session.jsonl")
    repo.write(f".git/objects/{blob[:2]}/{blob[2:]}.new", "junk").replace(
        repo.path / ".git/objects" / blob[:2] / blob[2:]
    )
    pack(repo)
    assert blob in loose(repo) and repo.git("rev-parse", f"{ROOT}heads/master~2") not in loose(repo)


def test_a_failure_spares_the_save_and_shows_in_the_doctor(repo, api, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(repo, 1)
    with monkeypatch.context() as patch:
        patch.setattr(packer, "_DUE_FILES", -1000)
        patch.setattr("dulwich.pack.write_pack_data", full)
        save(repo, 1)
    assert len(repo.points()) == 2 and not list(repo.path.glob(".git/objects/pack/*"))
    assert [each.fixed for each in api.doctor(fix=True).findings if "No space" in each.message] == [True]
    assert packs(repo) and not [each for each in api.doctor().findings if each.area == "file"]
