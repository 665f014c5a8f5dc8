"""Beside real husky, lefthook and pre-commit, before and after they install their own hooks."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import GIT, ROOT, jsonl, run

NODE = shutil.which("node")
TOOLS = ROOT / ".venv/node"
HOOKS = ("prepare-commit-msg", "post-commit")
THEIRS = "touch ../theirs-ran"


@pytest.fixture(scope="session")
def path():
    """A PATH with the managers. `scripts/test` installs the two that come from npm."""
    if not (NODE and TOOLS.exists()):
        pytest.skip("needs Node.js, and scripts/test to install husky and lefthook")
    places = TOOLS / "node_modules/.bin", Path(GIT).parent, Path(NODE).parent, os.defpath
    return os.pathsep.join(map(str, places))


def husky(repo, env):
    run(["husky"], repo.path, env)
    if not (repo.path / ".husky/post-commit").exists():
        repo.write(".husky/post-commit", THEIRS)


def lefthook(repo, env):
    repo.write(
        "lefthook.yml", "".join(f"{name}:\n  commands:\n    x:\n      run: {THEIRS}\n" for name in HOOKS)
    )
    run(["lefthook", "install", "--force"], repo.path, env)


def pre_commit(repo, env):
    entry = f"{{id: x, name: x, language: system, entry: {THEIRS}, always_run: true, pass_filenames: false}}"
    repo.write(".pre-commit-config.yaml", f"repos: [{{repo: local, hooks: [{entry}]}}]\n")
    repo.git("add", ".pre-commit-config.yaml")
    run([sys.executable, "-m", "pre_commit", "install", "-t", HOOKS[0], "-t", HOOKS[1]], repo.path, env)


def init(repo):
    """Run init, and do what it prints."""
    lines = [instruction.partition("\n")[2] for instruction in repo.json("init")["instructions"]]
    if lines:
        repo.write("lefthook-local.yml", "\n".join(lines) + "\n")


def commit(repo, env):
    """Whether the hook made the Point. Either way there is one after `finish`."""
    (repo.path / "../theirs-ran").unlink(missing_ok=True)
    repo.write("work.txt", os.urandom(8).hex())
    repo.git("add", "work.txt")
    repo.point("capture", "prepare", "-", input=jsonl("why"))
    before = len(repo.points())
    id = repo.commit(env=env)
    by_hook = len(repo.points()) > before
    assert repo.json("capture", "finish")["commit"] == id and len(repo.points()) == before + 1
    assert (repo.path / "../theirs-ran").exists()
    return by_hook


@pytest.mark.parametrize("manager", [husky, lefthook, pre_commit])
def test_point_installed_after_a_manager_survives_its_reinstall(repo, path, manager):
    env = {"PATH": path}
    manager(repo, env)
    init(repo)
    assert commit(repo, env)
    manager(repo, env)
    assert repo.json("status")["hooks"] == "installed"
    assert commit(repo, env)
    if not repo.json("uninstall")["instructions"]:
        assert not commit(repo, env)
    assert manager is not husky or (repo.path / ".husky/post-commit").read_text() == THEIRS


@pytest.mark.parametrize("manager", [husky, lefthook, pre_commit])
def test_a_manager_installed_after_point_loses_no_link(repo, path, manager):
    env = {"PATH": path}
    init(repo)
    manager(repo, env)
    assert commit(repo, env) == (repo.json("status")["hooks"] == "installed") == (manager is pre_commit)
    init(repo)
    assert commit(repo, env)
