import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import pointgit
from support import REF_FORMAT, Repo

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def path_without_git(tmp_path_factory):
    """A PATH with Point and the tools of a small container."""
    tools = tmp_path_factory.mktemp("bin")
    for name in ["sh", "bash", "env", "cat", "rm", "mv", "sleep", "touch", "sed", "dirname", "basename"]:
        (tools / name).symlink_to(shutil.which(name, path=os.defpath))
    return f"{Path(sys.executable).parent}{os.pathsep}{tools}"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, path_without_git):
    """Every test runs in an environment built from nothing, with a scratch HOME."""
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text(
        '[user]\n\tname = Dev\n\temail = dev@example.com\n[protocol "file"]\n\tallow = always\n'
        "[maintenance]\n\tauto = false\n"  # or a newer git goes on working in the background
    )
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    scratch = {"HOME": home, "PATH": path_without_git, "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": 1}
    if REF_FORMAT != "files":
        scratch["GIT_DEFAULT_REF_FORMAT"] = REF_FORMAT
    for name, value in scratch.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def repo(tmp_path):
    """A repository on `main` with one commit, of README.md."""
    repo = Repo.init(tmp_path / "repo")
    repo.commit("First", {"README.md": "hello\n"})
    return repo


@pytest.fixture
def remote(repo, tmp_path):
    """A bare clone of it, as its `origin`."""
    remote = repo.clone(tmp_path / "remote.git", "--bare")
    repo.git("remote", "add", "origin", remote.path)
    return remote


@pytest.fixture
def api(repo):
    """The same repository, through the Python API."""
    with pointgit.open(repo.path) as opened:
        yield opened
