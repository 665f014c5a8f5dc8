import os

import pytest

from pointgit.git.objects.reading import FILE, Signature, TreeEntry
from pointgit.git.objects.store import MissingObject
from pointgit.model.errors import PointError
from support import Repo


@pytest.mark.parametrize("format", ["sha1", "sha256"])
@pytest.mark.parametrize("packed", [False, True])
def test_objects_round_trip_through_git(tmp_path, format, packed):
    repo = Repo.init(tmp_path / "repo", f"--object-format={format}")
    who = Signature("Zoë <z@example.com>", 1700000000, -3600)
    with repo.open() as git:
        entry = TreeEntry(b"a", FILE, git.objects.write_blob(b"text"))
        tree = git.objects.write_tree([entry])
        commit = git.objects.write_commit(tree, [], who, "Title\n")
        git.refs.swap("refs/heads/main", None, commit)
        if packed:
            repo.git("gc", "-q")
        assert git.objects.commit(commit) == (commit, tree, (), who, "Title\n")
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


@pytest.mark.parametrize(
    ("kind", "content"),
    [("commit", ""), ("commit", f"tree {'../' * 13}x\nauthor A <a> 1 +0000\n"), ("tree", "100644 a\0short")],
)
def test_a_malformed_object_is_named(repo, kind, content):
    id = repo.git("hash-object", "-w", "--literally", "-t", kind, "--stdin", input=content)
    with repo.open() as git, pytest.raises(PointError, match=f"{id} is malformed"):
        getattr(git.objects, kind)(id)


@pytest.mark.parametrize("suffix", ["pack", "idx"])
def test_a_pack_that_is_cut_short_gives_a_clear_error(repo, suffix):
    head = repo.git("rev-parse", "HEAD")
    repo.git("gc", "-q")
    (path,) = repo.path.glob(f".git/objects/pack/*.{suffix}")
    os.truncate(path, 100)
    with repo.open() as git, pytest.raises(PointError, match="corrupt"):
        git.objects.read(head)
