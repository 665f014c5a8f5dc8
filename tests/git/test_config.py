import os
import random

import pytest

from pointgit.git.config import read_file
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from support import GIT_VERSION


@pytest.mark.parametrize("word", ["yes", "on", "1", "True", "no", "off", "0", "", "2k"])
def test_booleans_are_read_as_git_reads_them(repo, word):
    repo.git("config", "core.commitGraph", word)
    expected = repo.git("config", "--type=bool", "core.commitGraph") == "true"
    assert repo.open().config.boolean("core.commitgraph", not expected) is expected


def test_sizes_take_units(repo):
    repo.git("config", "core.bigFileThreshold", "512m")
    assert repo.open().config.integer("core.bigFileThreshold", 0) == 512 * 2**20


def test_a_bad_value_names_its_key(repo):
    repo.git("config", "point.flag", "perhaps")
    with pytest.raises(PointError, match=r"point\.flag"):
        repo.open().config.boolean("point.flag")


@pytest.mark.parametrize(
    "condition",
    [
        "gitdir:repo/",
        "gitdir:other/",
        "gitdir:{parent}/",
        "gitdir:{parent}/r?po/.git",
        "gitdir:REPO/",
        "gitdir/i:REPO/",
        "gitdir:~/",
        "gitdir:./",
        "onbranch:ma*",
        "onbranch:feature/",
        "hasconfig:remote.*.url:https://example.com/**",
        "hasconfig:remote.*.url:https://example.org/**",
    ],
)
def test_a_global_conditional_include_applies_when_it_does_for_git(repo, home, condition):
    repo.git("remote", "add", "origin", "https://example.com/team/project")
    (home / "work").write_text("[user]\nemail = work@example.com\n")
    with (home / ".gitconfig").open("a") as file:
        file.write(f'[includeIf "{condition.format(parent=repo.path.parent)}"]\npath = ~/work\n')
    assert repo.open().config.get("user.email") == repo.git("config", "user.email")


def include_if(home, condition):
    (home / "work").write_text("[user]\nemail = work@example.com\n")
    with (home / ".gitconfig").open("a") as file:
        file.write(f'[includeIf "{condition}"]\npath = ~/work\n')


@pytest.mark.parametrize("variable", ["PWD", "GIT_DIR"])
def test_gitdir_matches_the_path_through_a_symbolic_link(repo, home, tmp_path, monkeypatch, variable):
    (home / "link").symlink_to(tmp_path)
    include_if(home, "gitdir:~/link/")
    monkeypatch.setenv(variable, str(home / "link/repo" / ".git"[: 4 * (variable == "GIT_DIR")]))
    assert repo.open().config.get("user.email") == repo.git("config", "user.email") == "work@example.com"


@pytest.mark.parametrize("condition", ["worktree:linked", "worktree/i:{parent}/LINK*", "worktree:repo/"])
def test_worktree_matches_where_the_files_are(repo, home, tmp_path, condition):
    linked = repo.worktree(tmp_path / "linked")
    include_if(home, condition.format(parent=tmp_path))
    found = [each.open().config.get("user.email") for each in (repo, linked)]
    assert found == ["dev@example.com", "dev@example.com" if "repo" in condition else "work@example.com"]
    if GIT_VERSION >= (2, 56):
        assert found == [each.git("config", "user.email") for each in (repo, linked)]


def test_hasconfig_sees_a_remote_in_any_later_file(repo, home):
    include_if(home, "hasconfig:remote.*.url:https://example.com/**")
    repo.git("config", "--global", "remote.later.url", "https://example.com/a")
    assert repo.open().config.get("user.email") == repo.git("config", "user.email") == "work@example.com"


def test_an_optional_path_counts_only_if_it_is_there(repo, home):
    repo.git("config", "core.excludesFile", ":(optional)~/ignore")
    assert repo.open().config.path("core.excludesFile") is None
    (home / "ignore").touch()
    assert repo.open().config.path("core.excludesFile") == str(home / "ignore")


@pytest.mark.parametrize("on_path", ["prefix/bin", "prefix/libexec/git-core", "links"])
def test_the_system_file_is_that_of_the_git_on_the_path(repo, tmp_path, on_path):
    repo.write(tmp_path / "prefix/etc/gitconfig", "[core]\nattributesFile = %(prefix)/share/attributes\n")
    repo.write(tmp_path / "prefix/libexec/git-core/git", "").chmod(0o755)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/git").symlink_to(repo.write(tmp_path / "prefix/bin/git", ""))
    (tmp_path / "links/git").chmod(0o755)
    config = GitRepository(repo.path, {"PATH": f"{tmp_path / on_path}:{os.defpath}"}).config
    assert config.path("core.attributesFile") == str(tmp_path / "prefix/share/attributes")


def test_the_command_line_can_include_a_file(repo, home):
    (home / "more").write_text("[point]\nsecretPattern = tok_[a-z]+\n")
    env = {**os.environ, "GIT_CONFIG_PARAMETERS": f"'include.path'='{home}/more'"}
    assert GitRepository(repo.path, env).config.get("point.secretPattern") == "tok_[a-z]+"


def test_the_worktree_file_outranks_the_shared_one(repo):
    repo.git("config", "extensions.worktreeConfig", "true")
    repo.git("config", "--worktree", "user.name", "Near")
    repo.git("config", "user.name", "Far")
    assert repo.open().config.get("user.name") == "Near"


def test_overrides_in_the_environment_come_last(repo):
    passed = repo.git("-c", "a.B.c=it's", "-c", "a.flag", "-c", "a.empty=", "-c", "alias.e=!env", "e")
    env = {
        **os.environ,
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "user.name",
        "GIT_CONFIG_VALUE_0": "Env",
    }
    env.update(line.split("=", 1) for line in passed.splitlines() if line.startswith("GIT_CONFIG_PARAMETERS"))
    config = GitRepository(repo.path, env).config
    assert [config.get(key) for key in ["user.name", "A.B.C", "a.flag", "a.empty"]] == [
        "Env",
        "it's",
        "true",
        "",
    ]


PIECES = [
    "[a]\n",
    '[A "S\\"x"]',
    "[a.B]",
    "k",
    "K-2",
    " = ",
    "=",
    "v",
    " ",
    '"',
    '" # "',
    "\\n",
    "\\q",
    "\\\n",
    ";c",
    "\n",
    "\r\n",
]


def test_any_file_is_parsed_or_refused_as_git_does_it(repo):
    rng = random.Random(1)
    for _ in range(250):
        text = "[s]\nk = " * rng.randrange(2) + "".join(rng.choices(PIECES, k=rng.randrange(1, 9)))
        path = repo.write("file", "\ufeff" * rng.randrange(2) + "[top]\n" + text)
        listed = repo.run_git("config", "--file", path, "--list", "-z", check=False)
        if listed.returncode:
            with pytest.raises(PointError, match="line"):
                read_file(path)
        else:
            items = (item.partition("\n") for item in listed.stdout.split("\0")[:-1])
            assert read_file(path) == [(key, value if has else "true") for key, has, value in items], text
