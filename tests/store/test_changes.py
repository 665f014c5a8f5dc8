import hashlib
import json
import os

from pointgit.model.links.change import add_patches, read_change
from pointgit.store.changes import MAX_FILE_BYTES, MAX_FILES, describe


def change(repo, revision="HEAD"):
    with repo.open() as git:
        return describe(git, git.objects.commit(repo.git("rev-parse", revision)))


def patches(repo, revision="HEAD"):
    return [file["patch"] for file in change(repo, revision)["files"]]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def test_the_stored_format(repo):
    date = {"GIT_AUTHOR_DATE": "1700000000 -0330"}
    repo.commit("Greet\n\nBody", {"README.md": "  good morning\nhi\nhi\n"}, env=date)
    patch = int(digest("  good morning"), 16) + 2 * int(digest("hi"), 16) - int(digest("hello"), 16)
    assert change(repo) == {
        "author": "Dev <dev@example.com> 1700000000 -0330",
        "title": digest("Greet")[:8],
        "parents": [repo.git("rev-parse", "HEAD~")],
        "truncated": False,
        "files": [
            {
                "path": "README.md",
                "old": repo.git("rev-parse", "HEAD~:README.md"),
                "new": repo.git("rev-parse", "HEAD:README.md"),
                "patch": f"{patch % 2**128:032x}",
                "sample": digest("good morning")[:6],
            }
        ],
    }


def test_files_are_those_that_git_lists(repo):
    repo.commit(files={"a/b/c": "1", "a.txt": "2", "d": "3", "e/f": "4", "same/g": "5", "run": "6"})
    repo.git("rm", "-qr", "d", "e")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    repo.git("update-index", "--chmod=+x", "run")
    repo.commit(files={"a/b/c": "7", "a.txt": "8", "d/x": "9", "e": "0"})
    for revision in ["HEAD", "HEAD~2"]:
        listed = repo.git("diff-tree", "-r", "--root", "--no-commit-id", revision).splitlines()
        assert [
            [f["old"] or "0" * 40, f["new"] or "0" * 40, f["path"]] for f in change(repo, revision)["files"]
        ] == [[*line.split()[2:4], line.split()[5]] for line in listed]
    assert patches(repo)[-2:] == [None, "0" * 32]


def test_patches_ignore_context_and_line_ends_and_add_up(repo):
    repo.commit(files={"f": "a\nb\nc\n", "g": "x\r\nb"})
    repo.commit(files={"f": "a\nB\nc\n", "g": "x\r\nB"})
    first = patches(repo)
    assert first[0] == first[1]
    repo.commit(files={"f": "a\nBB\nc\nd\n"})
    both = add_patches([first[0], *patches(repo)])
    repo.git("reset", "--soft", "HEAD~2")
    repo.commit()
    assert patches(repo)[0] == both


def test_large_commits_are_bounded(repo):
    repo.write("big", b"x" * (MAX_FILE_BYTES + 1))
    for number in range(MAX_FILES):
        repo.write(f"many/{number}", "text")
    repo.git("add", ".")
    repo.commit()
    found = change(repo)
    assert found["truncated"] and len(found["files"]) == MAX_FILES
    assert [file["path"] for file in found["files"] if not file["patch"]] == ["big"]


def test_a_path_that_is_not_utf8_is_escaped(repo):
    blob = repo.git("rev-parse", "HEAD:README.md")
    repo.git("update-index", "--add", "--cacheinfo", "100644", blob, os.fsdecode(b"caf\xe9"))
    repo.commit()
    assert rb'"caf\\xe9"' in json.dumps(change(repo), ensure_ascii=False).encode()


def test_objects_that_a_clone_lacks_are_left_out(repo, tmp_path):
    repo.commit(files={"README.md": "changed\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    cut = change(repo.clone(tmp_path / "shallow", "--depth=1"))
    assert cut == {**change(repo), "files": [], "truncated": True}
    assert patches(repo.clone(tmp_path / "partial", "--filter=blob:none")) == [None]


def test_a_change_written_by_another_program_is_completed(repo):
    own = change(repo)
    assert read_change(own) == own
    foreign = {
        "author": "A",
        "parents": [],
        "truncated": False,
        "files": [{"path": "f", "patch": "x", "sample": 1}],
    }
    bare = {"path": "f", "old": None, "new": None, "patch": None, "sample": ""}
    assert read_change(foreign) == {**foreign, "title": "", "files": [bare]}
