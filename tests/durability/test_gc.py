"""`git gc --prune=now` and `git pack-refs` beside saves and reads. POINT_TEST_STEPS=all makes it long."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pointgit
from support import OUTER_ENV, jsonl, message

SAVES = 300 if OUTER_ENV.get("POINT_TEST_STEPS") == "all" else 12
COMMANDS = {
    "stash": ("stash", "../log.jsonl"),
    "commit": ("commit", "-m", "Add", "src/a.py", "--events", "../log.jsonl"),
}


@pytest.fixture(params=COMMANDS)
def command(request, repo):
    repo.write("../log.jsonl", jsonl("one"))
    repo.write("src/a.py", "a\n")
    return COMMANDS[request.param]


def moves_ref(step, path):
    return step == "rename" and ("/refs/" in path or path.endswith("tables.list"))


@pytest.mark.parametrize("when", ["objects", "intent", "lock", "move"])
@pytest.mark.parametrize("spilled", [False, True])
def test_objects_pruned_before_their_ref_moves_are_written_again(
    repo, forked, command, monkeypatch, when, spilled
):
    if spilled:
        monkeypatch.setattr("pointgit.git.objects.disk._MEMORY_BYTES", 0)
    moment = {
        "objects": lambda step, path: step == "rename" and "/objects/" in path and "/pack/" not in path,
        "intent": lambda step, path: step == "rename" and path.endswith("state.json"),
        "lock": lambda step, path: step == "link" and ("/refs/" in path or "/reftable/" in path),
        "move": moves_ref,
    }[when]
    turns = itertools.count()

    def prune(step, path):
        if moment(step, path) and (when != "objects" or next(turns) % 2):
            repo.git("prune", "--expire=now")

    done = forked(repo, *command, before=prune)
    assert done.status == 0, done.stderr
    repo.fsck()
    assert repo.contents() == ["one"]
    assert not list(repo.path.rglob("*.keep"))


@pytest.mark.parametrize("started", ["earlier", "as the ref moves"])
def test_a_gc_that_read_the_refs_too_early_deletes_nothing_that_is_needed(repo, forked, command, started):
    """It goes on to delete every new loose object after the command has ended."""
    objects = repo.path / ".git/objects"
    old = set(objects.glob("??/*"))
    if started == "earlier":
        repo.write(".git/gc.pid", "1 elsewhere")

    def start(step, path):
        if moves_ref(step, path) and (command[0] == "stash" or "refs/points" not in path):
            repo.write(".git/gc.pid", "1 elsewhere")

    assert forked(repo, *command, before=start).status == 0
    for path in set(objects.glob("??/*")) - old:
        path.unlink()
    repo.fsck()
    assert repo.contents() == ["one"]


@pytest.mark.parametrize("dead_gc", [False, True])
def test_with_no_gc_running_a_save_makes_no_pack(repo, api, dead_gc):
    if dead_gc:
        os.utime(repo.write(".git/gc.pid", "1 elsewhere"), (0, 0))
    api.session().stash([message("one")])
    assert not list(repo.path.glob(".git/objects/pack/*"))


def test_a_pin_outlasts_a_running_gc_and_goes_with_the_next_save(repo, api):
    session = api.session("s")
    session.resume(session.stash([message("root")]).point)
    first = session.stash([message("one")]).point
    running = repo.write(".git/gc.pid", "1 elsewhere")
    second = session.stash([message("two")]).point
    assert set(repo.refs("refs/points/sessions/").values()) == {first, second}
    running.unlink()
    third = session.stash([message("three")]).point
    assert list(repo.refs("refs/points/sessions/").values()) == [third]


def test_saves_packing_and_reads_go_on_beside_gc_and_pack_refs(repo, monkeypatch):
    monkeypatch.setattr("pointgit.git.objects.packer._DUE_FILES", -1000)
    finished = threading.Event()

    def tidy(*args):
        while not finished.is_set():
            repo.git(*args, check=False)  # the two often find each other's locks

    def work(name):
        with pointgit.open(repo.path) as api:
            session = api.session(name)
            for number in range(SAVES):
                saved = session.stash([message(f"{name} {number}")])
                with pointgit.open(repo.path) as reader:
                    assert reader.show(saved.point).point.events == [message(f"{name} {number}")]
                if name != "following" and number % 3 == 0:
                    assert all(point.events for point in session.resume(saved.point).points[-5:])

    with ThreadPoolExecutor(4) as pool:
        tidiers = [pool.submit(tidy, "gc", "--prune=now"), pool.submit(tidy, "pack-refs", "--all", "--prune")]
        try:
            list(pool.map(work, ["following", "detached"]))
        finally:
            finished.set()
    assert [tidier.result() for tidier in tidiers] == [None, None]
    repo.fsck()
    expected = [f"{name} {number}" for name in ("following", "detached") for number in range(SAVES)]
    assert sorted(repo.contents()) == sorted(expected)
