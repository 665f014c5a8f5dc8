import os

import pytest

from pointgit.git.objects import FILE_MODE, MissingObject, Signature, TreeEntry
from pointgit.model.errors import PointError
from support import Repo


@pytest.mark.parametrize("format", ["sha1", "sha256"])
@pytest.mark.parametrize("packed", [False, True])
def test_objects_round_trip_through_git(tmp_path, format, packed):
    repo = Repo.init(tmp_path / "repo", f"--object-format={format}")
    who = Signature("Zoë <z@example.com>", 1700000000, -3600)
    with repo.open() as git:
        entry = TreeEntry(b"a", FILE_MODE, git.objects.write_blob(b"text"))
        tree = git.objects.write_tree([entry])
        commit = git.objects.write_commit(tree, [], who, who, "Title\n")
        git.refs.swap("refs/heads/main", None, commit)
        if packed:
            repo.git("gc", "-q")
        assert git.objects.commit(commit) == (commit, tree, (), who, who, "Title\n")
        assert git.objects.tree(tree) == [entry]
        assert git.objects.starting_with(commit[:9]) == [commit]
    assert repo.git("show", "main:a") == "text"
    repo.fsck()


@pytest.mark.parametrize("suffix", ["", ".lock"])
def test_what_a_crash_left_does_not_block_an_object(repo, suffix):
    id = repo.git("hash-object", "--stdin", input="text")
    os.utime(repo.write(f".git/objects/{id[:2]}/{id[2:]}{suffix}", ""), (0, 0))
    with repo.open() as git:
        git.objects.write_blob(b"text")
    assert repo.git("cat-file", "blob", id) == "text"


def test_missing_and_corrupt_objects_are_named(repo):
    repo.write(".git/objects/bb/" + "b" * 38, "not zlib")
    with repo.open() as git:
        with pytest.raises(MissingObject, match="a" * 40):
            git.objects.read("a" * 40)
        with pytest.raises(PointError, match="b" * 40 + " is corrupt"):
            git.objects.read("b" * 40)
