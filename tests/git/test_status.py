import hashlib
import os
import random
import re
import shutil

import pytest

from pointgit.git.worktree.index import read_index
from pointgit.git.worktree.status import Checkout, is_dirty
from pointgit.model.errors import PointError
from random_worktrees import disturb, populate
from support import Repo

SEEDS = range(12)


def dirty(repo):
    """Point's answer, once git has confirmed it."""
    with repo.open() as git:
        answer = is_dirty(git)
    listed = repo.git("--no-optional-locks", "status", "--porcelain")
    assert answer == bool(listed), listed
    return answer


@pytest.mark.parametrize("seed", SEEDS)
def test_random_worktrees_agree_with_git(tmp_path, seed):
    rng = random.Random(seed)
    repo = populate(tmp_path, rng)
    changed = dirty(repo)
    for _ in range(12):
        if changed:
            repo.git("add", "-A", check=False)
            repo.commit()
            dirty(repo)
        disturb(repo, rng)
        changed = dirty(repo)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_patterns_ignore_what_git_ignores(tmp_path, seed):
    rng = random.Random(seed)
    repo = Repo.init(tmp_path)
    for directory in ("", "a/", "a/b/", "b/", "b/a/a/"):
        for name in ("ab", "ba", "a b", "c ", "[", "]", "-", "*", "!c", "#", "A1", "c"):
            repo.write(directory + name, "")
    tokens = [
        *"aabbc//**?[]!-# ",
        "**/",
        "/**",
        "[a-c]",
        "[!a]",
        "[]a]",
        "[[:upper:]]",
        "[c-a]",
        "\\*",
        "\\ ",
        "\\",
    ]
    for _ in range(25):
        for place in (".gitignore", "a/.gitignore"):
            lines = ("".join(rng.choices(tokens, k=rng.randint(1, 4))) for _ in range(4))
            # Against its manual, older Git takes `a**/b` for `a` and then `**/b`.
            repo.write(place, "\ufeff" + re.sub(r"(?<=[^/*\n])\*+", "*", "\n".join(lines)))
        git = repo.open()
        found = sorted(Checkout(git, repo.path, read_index(git)).untracked())
        assert found == repo.run_git("ls-files", "-oz", "--exclude-standard").raw.split(b"\0")[:-1]


def test_a_pattern_with_many_stars_does_not_backtrack(repo):
    repo.write(".git/info/exclude", "*a" * 30 + "*b?")
    repo.write("a" * 200, "")
    assert is_dirty(repo.open())


def test_ignore_case_covers_tracked_names(repo):
    repo.write("readme.MD", "")
    assert dirty(repo)
    repo.git("config", "core.ignoreCase", "true")
    assert not dirty(repo)


def test_attribute_macros_and_precedence(repo):
    repo.write(".git/info/attributes", "[attr]doc text eol=crlf\nb !eol")
    repo.write(".gitattributes", "[attr]doc -text\n* doc ident\nd/** -ident\n*.png binary")
    repo.write("d/.gitattributes", "[attr]doc ident\n/a eol=lf\nc -doc")
    git = repo.open()
    rules = Checkout(git, repo.path, read_index(git)).rules
    words = {True: "set", False: "unset", None: "unspecified"}
    for path in ("a", "b", "x.png", "d/a", "d/c", "d/e/a"):
        found = [rules.attributes(path.encode()).get(name) for name in (b"text", b"eol", b"ident")]
        expected = repo.git("check-attr", "text", "eol", "ident", "--", path).split()[2::3]
        assert [words.get(value) or value.decode() for value in found] == expected


def test_bare_and_unborn(tmp_path):
    assert not is_dirty(Repo.init(tmp_path / "bare", "--bare").open())
    assert not dirty(Repo.init(tmp_path / "unborn"))


def test_a_change_within_the_tick_of_the_index_is_seen(repo):
    repo.git("config", "core.trustCtime", "false")
    file = repo.path / "README.md"
    moment = file.stat().st_mtime_ns
    file.write_text("HELLO\n")
    for path in (file, repo.path / ".git/index"):
        os.utime(path, ns=(moment, moment))
    assert dirty(repo)


def test_stale_stat_data_is_clean_and_stays_stale(repo, tmp_path):
    copy = Repo(shutil.copytree(repo.path, tmp_path / "copy", copy_function=shutil.copy))
    before = {path: path.stat().st_mtime_ns for path in copy.path.rglob("*")}
    assert not dirty(copy)
    assert {path: path.stat().st_mtime_ns for path in copy.path.rglob("*")} == before


def test_a_directory_replaced_by_a_link_to_its_copy(repo, tmp_path):
    repo.commit("More", {"d/a": "a"})
    repo.git("config", "status.showUntrackedFiles", "no")
    (repo.path / "d").rename(tmp_path / "moved")
    (repo.path / "d").symlink_to(tmp_path / "moved")
    assert dirty(repo)


def test_personal_and_shared_excludes_in_a_linked_worktree(repo, home, tmp_path):
    linked = repo.worktree(tmp_path / "linked")
    repo.write(".git/info/exclude", "one")
    Repo(home).write(".config/git/ignore", "two")
    linked.write("one", "")
    linked.write("two", "")
    assert not dirty(linked)
    repo.git("config", "core.excludesFile", "~/other")
    assert dirty(linked)
    Repo(home).write("other", "two")
    assert not dirty(linked)


def test_a_nested_repository_counts_but_an_empty_dot_git_or_a_pipe_does_not(repo):
    (repo.path / "d/.git").mkdir(parents=True)
    os.mkfifo(repo.path / "pipe")
    assert not dirty(repo)
    Repo.init(repo.path / "d")
    assert dirty(repo)


def test_a_submodule_that_cannot_be_opened_is_named(repo):
    inner = Repo.init(repo.path / "inner")
    inner.commit()
    repo.git("add", "inner")
    repo.git("commit", "-m", "Add it")
    inner.git("config", "core.repositoryFormatVersion", "2")
    with pytest.raises(PointError, match=r"inner: .*format version 2"):
        is_dirty(repo.open())


def test_a_commit_with_an_empty_directory_and_an_old_mode_is_clean(repo):
    blob, empty = bytes.fromhex(repo.git("rev-parse", "HEAD:README.md")), bytes.fromhex(repo.git("mktree"))
    content = b"100664 README.md\0" + blob + b"40000 empty\0" + empty
    tree = repo.git("hash-object", "-w", "--literally", "-t", "tree", "--stdin", input=content)
    repo.git("update-ref", "HEAD", repo.git("commit-tree", "-m", "Odd", tree))
    assert not dirty(repo)


def test_lfs_files_are_compared_with_their_pointers_and_no_filter_runs(repo, home):
    oid = hashlib.sha256(b"big").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 3\n"
    Repo(home).write("pointer", pointer)
    repo.git("config", "filter.lfs.clean", "cat >~/ran; cat ~/pointer")
    repo.commit("Large", {".gitattributes": "*.bin filter=lfs -text", "a.bin": "big"})
    (home / "ran").unlink()
    os.utime(repo.path / "a.bin", (1, 1))
    assert not is_dirty(repo.open())
    repo.write("a.bin", "BIG")
    assert is_dirty(repo.open())
    assert not (home / "ran").exists()


def test_a_working_tree_encoding(repo):
    repo.commit("Wide", {".gitattributes": '"a b" working-tree-encoding=UTF-16', "a b": "é".encode("utf-16")})
    os.utime(repo.path / "a b", (1, 1))
    assert not dirty(repo)
    repo.write("a b", "è".encode("utf-16"))
    assert dirty(repo)


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_partial_clone(repo, tmp_path, index):
    repo.commit("More", {"in/a": "a", "out/deep/b": "b", "out/c": "c"})
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = repo.clone(tmp_path / "clone", "--filter=blob:none", "--sparse")
    clone.git("sparse-checkout", "set", index, "in")
    assert not dirty(clone)
    clone.write("out/deep/b", "b")
    assert not dirty(clone)
    clone.write("out/deep/b", "B")
    assert dirty(clone)


@pytest.mark.parametrize("change", ["nothing", "untracked", "edit", "commit", "staged", "deinit", "remove"])
def test_submodules_and_their_ignore_settings(repo, tmp_path, change):
    outer = Repo.init(tmp_path / "outer")
    outer.git("submodule", "add", "-q", "--name", "lib", repo.path, "sub")
    outer.commit()
    inner = Repo(outer.path / "sub")
    if change in ("untracked", "edit"):
        inner.write("README.md" if change == "edit" else "new", "x")
    elif change in ("commit", "staged"):
        inner.commit()
        if change == "staged":
            outer.git("add", "sub")
    elif change == "deinit":
        outer.git("submodule", "deinit", "-q", "sub")
    elif change == "remove":
        shutil.rmtree(inner.path)
    assert dirty(outer) == (change not in ("nothing", "deinit"))
    outer.git("update-index", "--assume-unchanged", ".gitmodules")
    for shown in ("normal", "no"):
        outer.git("config", "status.showUntrackedFiles", shown)
        for file, key in [
            (".git/config", "diff.ignoreSubmodules"),
            (".git/config", "submodule.lib.ignore"),
            (".gitmodules", "submodule.lib.ignore"),
        ]:
            for value in ("none", "untracked", "dirty", "all"):
                outer.git("config", "-f", file, key, value)
                dirty(outer)
            outer.git("config", "-f", file, "--unset", key)


def test_a_clean_worktree_needs_no_rules(repo, monkeypatch):
    for name in (".gitignore", "README.md", "src/deep/a.py"):
        os.utime(repo.write(name, "build/\n"), (1, 1))
    repo.git("add", "-A")
    repo.commit()
    monkeypatch.delattr(Checkout, "rules")
    assert not dirty(repo)


def test_a_new_file_in_an_ignored_directory_is_ignored_beside_a_tracked_one(repo):
    repo.git("add", repo.write("build/deep/kept", ""))
    repo.commit(files={".gitignore": "/build/\n!new\n"})
    repo.write("build/deep/new", "")
    assert not dirty(repo)
