import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pointgit.git.worktree.index import STAGE, read_index, staged_tree
from pointgit.model.errors import PointError
from support import Repo

NAMES = st.sampled_from([b"a", b"a.b", b"a0", b"a-", b"\xff\xfe", b"sp ace\n", b"L" * 127, b"M" * 200])
PATHS = st.lists(NAMES, min_size=1, max_size=4).map(b"/".join)
MODES = st.sampled_from([b"100644", b"100755", b"120000", b"160000", b"0"])
BATCHES = st.lists(st.lists(st.tuples(MODES, PATHS), max_size=12), min_size=1, max_size=3)


def assert_agrees(repo):
    with repo.open() as git:
        before = git.index_file.read_bytes()
        entries, tree = read_index(git).entries, staged_tree(git)
        assert git.index_file.read_bytes() == before
    listed = b"".join(
        b"%06o %s %d\t%s\0" % (e.mode, e.id.encode(), (e.flags & STAGE) >> 12, e.path) for e in entries
    )
    assert listed == repo.run_git("ls-files", "--sparse", "-sz").raw
    assert tree == repo.git("write-tree")


@pytest.mark.parametrize("format", ["sha1", "sha256"])
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(batches=BATCHES, version=st.sampled_from("234"), split=st.booleans())
def test_any_index_reads_as_git_reads_it(tmp_path_factory, format, batches, version, split):
    repo = Repo.init(tmp_path_factory.mktemp("index"), f"--object-format={format}", "--template=")
    repo.git("config", "splitIndex.maxPercentChange", "100")
    blob = repo.git("hash-object", "-w", "--stdin", input="x").encode()
    for number, batch in enumerate(batches):
        lines = b"".join(b"%s %s\t%s\0" % (mode, blob, path) for mode, path in batch)
        options = ["--split-index"] if split and not number else []
        repo.git("update-index", "--index-version", version, *options, "-z", "--index-info", input=lines)
        assert_agrees(repo)


def test_a_split_index_with_long_runs_of_changes(repo):
    repo.git("config", "splitIndex.maxPercentChange", "100")
    files = [repo.write(f"d/{number:03}", "old") for number in range(400)]
    repo.git("add", ".")
    repo.git("update-index", "--split-index")
    for file in files[:200]:
        file.write_text("newer")
    for file in files[230:390]:
        file.unlink()
    repo.git("add", ".")
    assert_agrees(repo)


def test_a_sparse_index(repo):
    repo.commit("More", {"in/a": "a", "out/deep/b": "b", "out.txt": "c"})
    repo.git("sparse-checkout", "set", "--sparse-index", "in")
    repo.write("in/a", "changed")
    repo.git("add", "in")
    assert b"out/" in [entry.path for entry in read_index(repo.open()).entries]
    assert_agrees(repo)


def test_intent_to_add_stays_out_of_the_tree(repo):
    repo.write("new/deep/a", "a")
    repo.git("add", "-N", "new")
    assert_agrees(repo)
    assert staged_tree(repo.open()) == repo.git("rev-parse", "HEAD^{tree}")


def test_no_index_is_the_empty_tree_and_nothing_is_written(tmp_path):
    repo = Repo.init(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    tree = staged_tree(repo.open())
    assert sorted(tmp_path.rglob("*")) == before
    assert tree == repo.git("write-tree")


def test_an_index_without_a_checksum(repo):
    index = repo.path / ".git/index"
    index.write_bytes(index.read_bytes()[:-20] + bytes(20))
    assert_agrees(repo)


def test_a_conflict_has_no_tree(repo):
    blob = repo.git("rev-parse", "HEAD:README.md")
    repo.git("update-index", "--index-info", input=f"100644 {blob} 2\tx/y\n100644 {blob} 3\tx/y\n")
    with pytest.raises(PointError, match=r"x/y.*conflict") as raised:
        staged_tree(repo.open())
    assert raised.value.kind == "commit"


def test_any_damage_is_named(repo):
    git = repo.open()
    intact = git.index_file.read_bytes()
    for at in range(len(intact)):
        flipped = intact[:at] + bytes([intact[at] ^ 0x55]) + intact[at + 1 :]
        for damaged in (intact[:at], flipped):
            git.index_file.write_bytes(damaged)
            with pytest.raises(PointError, match="cannot read the index"):
                staged_tree(git)


def test_a_lost_shared_index_is_named(repo):
    repo.git("update-index", "--split-index")
    for shared in repo.path.glob(".git/sharedindex.*"):
        os.unlink(shared)
    with pytest.raises(PointError, match="sharedindex"):
        staged_tree(repo.open())
