import os
import random
import re
from pathlib import Path

import pytest

from pointgit.git.blame import FileHistory
from pointgit.git.history import History
from pointgit.model.errors import PointError
from support import Repo

LINES = Path(random.__file__).read_text().splitlines(keepends=True)[100:170]
TEXT = "".join(f"line number {n}\n" for n in range(12))


def assert_agrees(repo, path):
    output = repo.git("-c", "core.quotePath=false", "blame", "--line-porcelain", "--", path)
    records = re.findall(r"^(\w{40,}) (\d+) \d+.*?^filename (.*?)\n\t(.*?)\r?$", output, re.M | re.S)
    assert records
    with repo.open() as git:
        found = blame(git, path, range(len(records)))
    for line, (commit, origin, name, _) in enumerate(records):
        version, index = found[line]
        assert (version.commit or "0" * len(commit)) == commit
        assert not version.commit or (version.path.decode(), index + 1) == (name, int(origin))


def blame(git, path, lines):
    history = FileHistory(git, History(git))
    revisions = history.revisions(history.current(path), lines)
    return {line: (each.new, index) for each in revisions for index, line in each.lines}


@pytest.mark.parametrize(("seed", "format"), [(1, "sha1"), (2, "sha1"), (3, "sha256")])
def test_random_edits_renames_and_merges_agree_with_git(tmp_path, seed, format):
    rng, repo = random.Random(seed), Repo.init(tmp_path / "repo", f"--object-format={format}")
    path = "src/a/file.py"
    repo.commit(files={path: "".join(LINES)})

    def edit():
        lines = (repo.path / path).read_text().splitlines(keepends=True)
        at, source = rng.randrange(len(lines)), rng.randrange(len(LINES))
        lines[at : at + rng.randrange(3)] = LINES[source : source + rng.randint(1, 5)]
        repo.commit(files={path: "".join(lines)})

    for round in range(4):
        repo.git("checkout", "-qB", "side")
        edit()
        repo.git("checkout", "-q", "main")
        repo.commit(files={"src/a/other file.py": str(round)})
        if round % 2:
            repo.git("mv", path, path := f"src/a/moved {round}.py")
        edit()
        repo.git("merge", "-q", "-Xtheirs", "side")
    repo.git("gc", "-q")
    assert_agrees(repo, path)


def test_a_change_and_its_revert_count(repo):
    for text in [TEXT, TEXT.replace("number 3", "three"), TEXT]:
        repo.commit(files={"f": text})
    assert_agrees(repo, "f")


@pytest.mark.parametrize("kept", [12, 9, 2])
def test_the_source_of_a_rename_is_chosen_as_in_git(repo, kept):
    repo.commit(files={"a/other": TEXT})
    repo.commit(files={"b/name": TEXT.replace("number 1\n", "one\n")})
    repo.git("rm", "-qr", "a", "b")
    repo.commit(files={"c/name": "".join(TEXT.splitlines(keepends=True)[:kept])})
    assert_agrees(repo, "c/name")


def test_the_worktree_is_what_is_blamed(repo):
    repo.commit(files={"f": TEXT})
    repo.git("config", "core.autocrlf", "true")
    repo.write("f", ("new\n" + TEXT).replace("\n", "\r\n"))
    assert_agrees(repo, "f")
    repo.git("mv", "f", "g")
    assert_agrees(repo, "g")
    os.symlink("g", repo.path / "link")
    repo.git("add", "link")
    repo.commit()
    assert_agrees(repo, "link")


@pytest.mark.parametrize("option", ["--bare", "--depth=2"])
def test_bare_and_shallow_clones_agree_with_git(repo, tmp_path, option):
    for n in range(4):
        repo.commit(files={"f": TEXT + "more\n" * n})
    assert_agrees(repo.clone(tmp_path / "clone", option), "f")


def test_a_partial_clone_says_how_to_fetch_what_it_lacks(repo, tmp_path):
    repo.commit(files={"README.md": "hello\nagain\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp_path / "clone", "--filter=blob:none")
    with clone.open() as git, pytest.raises(PointError, match="partial clone"):
        blame(git, "README.md", [0])
    assert_agrees(clone, "README.md")


def test_a_bad_path_is_named(repo):
    bad = ["nope", ".", "../x", ".git/HEAD"]
    with repo.open() as git:
        for path in bad:
            with pytest.raises(PointError, match=re.escape(path)) as raised:
                blame(git, path, [0])
            assert raised.value.kind == "input"
