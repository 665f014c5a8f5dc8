"""Refs and reflogs in reftables. Most of these need git 2.45 as their oracle: see scripts/test-newest-git.

With POINT_TEST_REFS=reftable, that script runs every other test on reftables too.
"""

import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pointgit
from pointgit.git import reflog, reftable
from pointgit.git.commit import commit
from pointgit.git.objects.reading import Signature
from pointgit.git.reftable import ID, LOGS, REFS, Record, Table
from pointgit.model.errors import PointError
from support import GIT, GIT_VERSION, Repo, message, needs_reftable

FORMATS = ["sha1", "sha256"]


@pytest.fixture(params=FORMATS)
def repo(request, tmp_path):
    repo = Repo.init(tmp_path / "repo", "--ref-format=reftable", f"--object-format={request.param}")
    repo.commit("First", {"README.md": "hello\n"})
    return repo


def tables(repo):
    return (repo.path / ".git/reftable/tables.list").read_text().split()


@pytest.mark.parametrize("count", [0, 1, 40, 3000])
def test_a_table_gives_back_its_records_from_any_key(tmp_path, monkeypatch, count):
    monkeypatch.setattr(reftable, "_BLOCK_BYTES", 256)
    rng, who = random.Random(count), Signature("A <a@example.com>", 1700000000, -12600)
    names = sorted({b"refs/" + b"x" * rng.randrange(60) + b"%d" % rng.getrandbits(30) for _ in range(count)})
    refs = [Record(name, ID, rng.randbytes(20), rng.randrange(5, 500)) for name in names]
    logs = [reftable.log_record(name, 7, rng.randbytes(40), who, b"why") for name in names]
    for written in ((refs, logs), (refs, []), ([], logs)):
        (tmp_path / "table").write_bytes(reftable.serialize(*written, (5, 500), 20))
        table = Table(tmp_path / "table")
        for section, records in zip((REFS, LOGS), written, strict=True):
            assert list(table.records(section)) == records
            for start in [*rng.sample(names, min(count, 30)), b"z"]:
                assert next(table.records(section, start), None) == next(
                    (r for r in records if r.key >= start), None
                )


@pytest.mark.parametrize("format", FORMATS)
def test_init_honours_the_default_formats_and_needs_no_git(tmp_path, home, format):
    with (home / ".gitconfig").open("a") as file:
        file.write(
            f"[init]\ndefaultRefFormat = reftable\ndefaultObjectFormat = {format}\ndefaultBranch = trunk\n"
        )
    repo = Repo(tmp_path)
    repo.point("init")
    repo.write("a", "a")
    with pointgit.open(repo.path) as api:
        made = api.session("s").commit("Add a", paths=["a"], events=[message("one")])
        for number in range(12):
            api.session("s").stash([message(str(number))])
        assert len(api.session("t").resume().points) == 13 and not api.doctor().damage
    assert len(made.commit) == {"sha1": 40, "sha256": 64}[format]
    assert len(tables(repo)) == len(list(repo.path.glob(".git/reftable/*.ref"))) <= 7
    assert [entry.message for entry in reflog.latest(repo.path / ".git")] == ["commit (initial): Add a"]
    if GIT_VERSION >= (2, 45):
        assert repo.git("rev-parse", "--show-ref-format", "trunk").split() == ["reftable", made.commit]
        repo.fsck()


def test_init_names_a_format_that_it_does_not_know(tmp_path):
    assert "GIT_DEFAULT_HASH" in Repo(tmp_path).error("init", env={"GIT_DEFAULT_HASH": "md5"})["message"]
    assert not (tmp_path / ".git").exists()


@needs_reftable
@pytest.mark.parametrize("block_size", ["4096", "300"])
def test_what_git_wrote_is_read_and_survives_our_merging(repo, monkeypatch, block_size):
    repo.git("config", "reftable.blockSize", block_size)
    repo.git("config", "core.logAllRefUpdates", "always")
    first, second = repo.git("rev-parse", "HEAD"), repo.commit("Second")
    names = [f"refs/x/{number}/é" for number in range(400)]
    repo.git("update-ref", "--stdin", input="".join(f"create {name} {first}\n" for name in names))
    repo.git("tag", "-m", "Annotated", "v1")
    repo.git("symbolic-ref", "refs/x/link", "refs/heads/main")
    repo.git("update-ref", "-d", names.pop())
    repo.git("reflog", "delete", "HEAD@{1}")

    def everything():
        return repo.git("show-ref", "--dereference"), repo.git(
            "log", "-g", "--all", "--date=raw", "--format=%gD %gn %H %gs"
        )

    before = everything()
    with repo.open() as git:
        assert git.refs.under("refs/") == repo.refs("refs/")
        assert {git.refs.get(name) for name in names} == {first} and git.refs.get("refs/x/399/é") is None
        monkeypatch.setattr("pointgit.git.reftable_refs._UNMERGED_TABLES", 0)
        monkeypatch.setattr(Table, "size", property(lambda _: 1, lambda *_: None), raising=False)
        assert git.refs.swap("refs/y/a", None, second) and git.refs.swap("refs/y/a", second, None)
    assert len(tables(repo)) == 1 and everything() == before
    assert repo.git("rev-parse", *names[::50], "refs/x/70/é@{0}").split() == [first] * 9
    repo.git("gc", "-q")
    assert everything() == before
    repo.fsck()


@needs_reftable
def test_a_swap_compares_and_a_deletion_takes_the_log_along(repo):
    first, second = repo.git("rev-parse", "HEAD"), repo.commit("Second")
    repo.git("update-ref", "--create-reflog", "refs/x/a", first)
    refs = repo.open().refs
    assert not refs.swap("refs/x/a", None, second) and not refs.swap("refs/x/a", second, None)
    with pytest.raises(PointError, match="cannot exist beside"):
        refs.swap("refs/x/a/b", None, first)
    assert refs.swap("refs/x/a", first, None)
    assert repo.refs("refs/x/") == {} and repo.run_git("reflog", "exists", "refs/x/a", check=False).returncode


@needs_reftable
@pytest.mark.parametrize("options", [["-b", "side"], ["--detach"]])
def test_a_commit_in_a_linked_worktree_is_logged_as_git_logs_it(repo, tmp_path, monkeypatch, options):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "1700000000 -0330")
    main, linked = repo.git("rev-parse", "HEAD"), repo.worktree(tmp_path / "linked", *options)
    position = reflog.position(linked.open())
    linked.commit("Same", {"a": "by git"})
    linked.write("a", "by point")
    made = commit(linked.open(), "Same", all=True)
    assert (linked.git("rev-parse", "HEAD"), repo.git("rev-parse", "HEAD")) == (made.id, main)
    for ref in {"HEAD", made.branch or "HEAD"}:
        ours, theirs = linked.git(
            "log", "-g", "-2", "--date=raw", "--format=%gd %gn %ge %gs", ref
        ).splitlines()
        assert ours == theirs
    gained = reflog.entries_since(linked.open(), position)
    assert [entry[:2] for entry in gained] == [(main, made.base), (made.base, made.id)]
    assert "Same" not in repo.git("reflog")


@needs_reftable
def test_unfinished_operations_are_found_among_the_refs(repo):
    repo.commit("Second", {"README.md": "changed\n"})
    repo.git("revert", "--no-commit", "HEAD")
    commit(repo.open(), "Revert")
    assert repo.run_git("rev-parse", "--verify", "REVERT_HEAD", check=False).returncode
    repo.git("update-ref", "CHERRY_PICK_HEAD", "HEAD")
    with pytest.raises(PointError, match="cherry-pick"):
        commit(repo.open(), "Pick")


@needs_reftable
def test_no_update_is_lost_while_git_writes_and_compacts(repo):
    repo.git("config", "reftable.lockTimeout", "10000")
    finished, tip = threading.Event(), repo.git("rev-parse", "HEAD")

    def by_git():
        number = 0
        while not finished.is_set():
            repo.git("update-ref", f"refs/git/{number}", tip)
            if (number := number + 1) % 5 == 0:
                repo.git("pack-refs", check=False)
        return number

    def by_point(name):
        with repo.open() as git:
            return all(git.refs.swap(f"refs/point/{name}{number}", None, tip) for number in range(60))

    with ThreadPoolExecutor(3) as pool:
        counting = pool.submit(by_git)
        try:
            assert all(pool.map(by_point, "ab"))
        finally:
            finished.set()
    assert (len(repo.refs("refs/point/")), len(repo.refs("refs/git/"))) == (120, counting.result())
    repo.fsck()


@needs_reftable
def test_the_lock_of_a_running_git_is_waited_for_and_never_broken(repo, monkeypatch):
    monkeypatch.setattr("pointgit.git.reftable_refs._LOCK_SECONDS", 0.05)
    monkeypatch.setattr("pointgit.git.files.STALE_SECONDS", 0)
    tip, pipes = repo.git("rev-parse", "HEAD"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([GIT, "update-ref", "--stdin"], cwd=repo.path, text=True, **pipes) as git:
        print(f"start\ncreate refs/x/a {tip}\nprepare", file=git.stdin, flush=True)
        assert [git.stdout.readline() for _ in range(2)][1] == "prepare: ok\n"
        with pytest.raises(PointError, match=r"tables\.list\.lock exists"):
            repo.open().refs.swap("refs/x/b", None, tip, break_stale_lock=True)
        git.communicate("commit\n")
    assert repo.refs("refs/x/") == {"a": tip}


@needs_reftable
def test_a_damaged_table_is_named(repo):
    path = repo.path / ".git/reftable" / tables(repo)[-1]
    path.write_bytes(path.read_bytes()[:-1])
    assert path.name in repo.error("stash", "-", input='{"type":"x"}')["message"]
    assert path.name in repo.point("doctor", check=False).stdout


@needs_reftable
def test_git_can_still_write_after_a_long_title_or_name(repo):
    repo.write("README.md", "changed\n")
    made = commit(repo.open(), "word " * 2000, all=True)
    with pytest.raises(PointError, match="too long"):
        repo.open().refs.swap("refs/x/" + "n" * 4090, None, made.id)
    assert repo.open().refs.swap("refs/x/" + "n" * 3900, None, made.id)
    repo.git("pack-refs")
    assert repo.git("log", "-g", "-1", "--format=%H %gs").startswith(f"{made.id} commit: word word")
    repo.commit("Third")


@needs_reftable
def test_merging_keeps_only_the_deletions_that_hide_something(repo):
    tip = repo.git("rev-parse", "HEAD")
    repo.git("update-ref", "--stdin", input="".join(f"create refs/old/{n} {tip}\n" for n in range(2000)))
    with repo.open() as git:
        assert git.refs.swap("refs/old/7", tip, None)
        for number in range(20):
            assert git.refs.swap(f"refs/x/{number}", None, tip) and git.refs.swap(
                f"refs/x/{number}", tip, None
            )
    newer = [Table(repo.path / ".git/reftable" / name) for name in tables(repo)[1:]]
    assert b"refs/x/0" not in [record.key for table in newer for record in table.records(REFS)]
    assert repo.refs("refs/x/") == {} and len(repo.refs("refs/old/")) == 1999


@needs_reftable
@pytest.mark.parametrize("block_size", [256, 1024])
def test_a_long_title_is_cut_to_the_configured_block(repo, block_size):
    repo.git("config", "reftable.blockSize", block_size)
    repo.write("README.md", "changed\n")
    commit(repo.open(), "word " * 400, all=True)
    repo.git("pack-refs")
    assert repo.git("log", "-g", "-1", "--format=%gs").startswith("commit: word word")
    repo.commit("Third")


@needs_reftable
def test_a_damaged_list_is_reported_and_costs_no_table(repo):
    listed, tip, refs = (
        repo.path / ".git/reftable/tables.list",
        repo.git("rev-parse", "HEAD"),
        repo.refs("refs/"),
    )
    sound = listed.read_bytes()
    listed.unlink()
    assert "tables.list is missing" in repo.error("log")["message"]
    listed.write_bytes(b"")
    assert "HEAD is missing" in repo.error("stash", "-", input='{"type":"x"}')["message"]
    checked = repo.point("doctor", check=False)
    assert checked.returncode and "HEAD is missing" in checked.stdout + checked.stderr
    with repo.open() as git:
        assert all(git.refs.swap(f"refs/x/{number}", None, tip) for number in range(20))
    listed.write_bytes(sound)
    assert repo.refs("refs/") == refs


def test_init_takes_reftable_as_an_experimental_feature(tmp_path, home):
    (home / ".gitconfig").write_text("[feature]\nexperimental = true\n")
    Repo(tmp_path).point("init", "--manual")
    assert tables(Repo(tmp_path))
