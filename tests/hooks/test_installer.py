import os
import shutil
import sys

import pytest

from pointgit.hooks.installer import NAMES
from support import Repo, jsonl

SPY = """import os, sys
here, name = os.path.split(sys.argv[0])
with open("../calls", "a") as log:
    print(name, *sys.argv[2:], open(os.path.join(here, "neighbour")).read(), file=log)
sys.exit(int(os.environ.get("STATUS", 0)))
"""


def files(path):
    return {
        file.relative_to(path): (file.lstat().st_mode, file.is_file() and file.read_bytes())
        for file in path.rglob("*")
    }


def prepare(repo):
    repo.point("capture", "prepare", "-", input=jsonl("why"))


def test_init_and_uninstall_are_idempotent_and_leave_no_trace(repo):
    repo.write(".git/hooks/post-commit", b"#!/bin/sh\r\n\xff no last newline").chmod(0o750)
    (repo.path / ".git/hooks/prepare-commit-msg").symlink_to("../../README.md")
    repo.write(".git/hooks/neighbour", "x")
    before = files(repo.path)
    assert repo.json("init")["hooks"] == repo.json("status")["hooks"] == "installed"
    installed = files(repo.path)
    repo.point("init")
    assert files(repo.path) == installed
    for _ in range(2):
        assert repo.json("uninstall")["hooks"] == "missing"
        assert files(repo.path) == before


def test_existing_hooks_keep_their_name_neighbours_arguments_and_status(repo):
    repo.write(".git/hooks/neighbour", "near")
    for name in ("prepare-commit-msg", "post-commit"):
        repo.write(f".git/hooks/{name}", f"#!{sys.executable}\n{SPY}").chmod(0o755)
    repo.point("init")
    prepare(repo)
    assert repo.run_git("commit", "--allow-empty", "-m", "x", env={"STATUS": 3}, check=False).returncode
    assert repo.commit() == repo.manifest()["git"]["commit"]
    calls = (repo.path / "../calls").read_text().splitlines()
    assert calls == ["prepare-commit-msg message near"] * 2 + ["post-commit near"]


def test_status_says_when_the_hooks_are_gone_and_init_keeps_their_replacement(repo):
    repo.point("init")
    repo.write(".git/hooks/post-commit", "#!/bin/sh\necho newcomer\n").chmod(0o755)
    assert "Hooks:     missing" in repo.point("status").stdout
    repo.point("init")
    assert "newcomer" in repo.run_git("commit", "--allow-empty", "-m", "x").stderr
    off = {"GIT_CONFIG_COUNT": 1, "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": ""}
    assert repo.json("status", env=off)["hooks"] == "off"


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_a_hooks_path_is_left_alone_and_the_printed_lines_work(repo, home, scope):
    shared = home / "hooks"
    shared.mkdir()
    repo.git("config", scope, "core.hooksPath", shared)
    result = repo.json("init")
    assert result["hooks"] == "missing" and not any(shared.iterdir())
    for name, instruction in zip(NAMES, result["instructions"], strict=True):
        repo.write(shared / name, instruction.partition("\n")[2] + "\n").chmod(0o755)
    prepare(repo)
    assert repo.commit() == repo.manifest()["git"]["commit"]
    assert repo.json("status")["hooks"] == "installed"


def test_the_hook_imports_nothing_from_the_worktree(repo):
    repo.point("init")
    for name in ("json.py", "dulwich/__init__.py", "pointgit/__init__.py", "sitecustomize.py"):
        repo.write(name, "open('imported', 'w')\n")
    prepare(repo)
    assert repo.commit(env={"PYTHONPATH": "."}) == repo.manifest()["git"]["commit"]
    assert not (repo.path / "imported").exists()


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("launch", lambda text: text.replace(sys.executable, "/gone/python")),
        ("launch", lambda text: text.replace("from pointgit", "from gone")),
        ("*.pending", lambda text: "rubbish"),
    ],
    ids=["no python", "no package", "damaged capture"],
)
def test_a_hook_that_cannot_work_says_so_in_one_line_and_blocks_nothing(repo, file, change):
    repo.point("init")
    prepare(repo)
    (path,) = repo.path.glob(f".git/point/captures/{file}")
    path.write_text(change(path.read_text()))
    (line,) = repo.run_git("commit", "-q", "--allow-empty", "-m", "x").stderr.splitlines()
    assert line.startswith("point: ") and "no Point" in line


def test_init_makes_a_repository_where_there_is_none(tmp_path, home):
    new = Repo(tmp_path)
    new.git("config", "--global", "init.defaultBranch", "trunk")
    new.git("config", "--global", "core.ignoreCase", "no")
    new.point("init")
    assert new.git("symbolic-ref", "HEAD") == "refs/heads/trunk"
    prepare(new)
    assert new.commit() == new.manifest()["git"]["commit"]


def test_the_skill_goes_where_each_runtime_looks_and_an_edited_copy_stays(repo, home):
    assert "AGENTS.md" in repo.point("init").stderr
    Repo(home).point("init", "-g")
    assert not (home / ".git").exists()
    copies = [
        top / f"{runtime}/skills/point/SKILL.md"
        for top in (repo.path, home)
        for runtime in (".agents", ".claude")
    ]
    assert all(copy.read_text().startswith("---\nname: point\n") for copy in copies)
    copies[0].write_text("mine")
    repo.point("init"), repo.point("uninstall"), repo.point("uninstall", "-g")
    assert [copy.exists() for copy in copies] == [True, False, False, False]
    assert copies[0].read_text() == "mine"


def test_the_hooks_survive_a_move_of_the_repository(repo, tmp_path):
    repo.point("init")
    moved = Repo(shutil.move(repo.path, tmp_path / "elsewhere"))
    prepare(moved)
    assert moved.commit(env={"PATH": os.devnull}) == moved.manifest()["git"]["commit"]


@pytest.mark.parametrize("name", ["SKILL.md", ".installed"])
def test_a_link_in_a_cloned_skill_folder_leads_no_write_out_of_it(repo, api, home, name):
    (place := repo.path / ".agents/skills/point").mkdir(parents=True)
    (place / name).symlink_to(home / "elsewhere")
    assert set(api.init().skills.values()) == {"current"} and not (home / "elsewhere").exists()


def test_a_husky_hook_that_was_checked_out_with_crlf_keeps_one_block(repo):
    repo.write(".husky/_/h", "")
    repo.git("config", "core.hooksPath", ".husky/_")
    hook = repo.write(".husky/post-commit", "npm test\n")
    for command, blocks in (("init", 1), ("init", 1), ("uninstall", 0)):
        repo.point(command)
        assert hook.read_text().count("# >>> point") == blocks
        hook.write_bytes(hook.read_text().replace("\n", "\r\n").encode())
    assert hook.read_bytes() == b"npm test\r\n"
