"""Point on Windows' Python under Wine, which enforces the rules for open files. See scripts/test-windows.

Linux git is the oracle, on the same directories. There is no Git for Windows here, and so no `sh`.
"""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import servers
from support import OUTER_ENV, Repo, jsonl, run
from transcripts import claude_row

PYTHON = Path(OUTER_ENV.get("POINT_TEST_WINDOWS", "/nowhere"), "python.exe")
WINE = shutil.which("wine", path=OUTER_ENV.get("PATH"))
pytestmark = pytest.mark.skipif(not (WINE and PYTHON.exists()), reason="run scripts/test-windows")


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


def wine_env():
    return {
        "PATH": os.defpath,
        "WINEPREFIX": PYTHON.with_name("wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=",
        "WINEPATH": f"{windows(PYTHON.parent)};{windows(PYTHON.parent / 'Library/bin')}",
        "WINEHOME": windows(os.environ["HOME"]),
    }


class Windows(Repo):
    def python(self, *args, env=None, **options):
        return run([WINE, PYTHON, *args], self.path, {**wine_env(), **(env or {})}, **options)

    def point(self, *args, session=None, env=None, **options):
        return self.python("-m", "pointgit", *args, env={"POINT_SESSION": session, **(env or {})}, **options)

    def assert_sound(self):
        self.fsck()
        assert not [path for path in self.path.rglob("*") if path.suffix in (".lock", ".keep", ".tmp")]


@pytest.fixture(scope="module", autouse=True)
def wine_stays_up(tmp_path_factory):
    """Wine's services inherit the pipes of whatever starts them, so an idle program does that."""
    home = str(tmp_path_factory.mktemp("wine"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", home)
        env = {"HOME": home, **{name: str(value) for name, value in wine_env().items()}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([WINE, PYTHON, "-uc", "print('up'); open(0).read()"], env=env, **pipes) as idle:
        assert idle.stdout.readline().strip() == b"up"
        yield


@pytest.fixture
def repo(tmp_path):
    repo = Windows.init(tmp_path / "mon dépôt")
    for key, value in {"fileMode": "false", "symlinks": "false", "autocrlf": "true"}.items():
        repo.git("config", f"core.{key}", value)
    repo.commit("First", {"README.md": "hello\r\n"})
    return repo


def test_a_day_of_saving_committing_and_recalling(repo):
    repo.write("../log.jsonl", "\ufeff" + jsonl("Bound the retries, señor.").replace("\n", "\r\n"))
    first = repo.stash("Why three? ☃", session="s")
    assert repo.manifest()["git"]["dirty"] is False
    repo.write("src/retry.py", "RETRIES = 3\r\n")
    made = repo.json("commit", "-m", "Bound", "src\\retry.py", "--events", "..\\log.jsonl", session="s")
    assert made["commit"] == repo.git("rev-parse", "HEAD") and made["parents"] == [first["point"]]
    assert repo.run_git("show", "HEAD:src/retry.py").raw == b"RETRIES = 3\n"
    assert repo.git("status", "--porcelain") == ""
    assert [point["id"] for point in repo.json("why", "src\\retry.py:1")["points"]] == [made["point"]]
    assert "☃" in repo.point("search", "three").stdout
    assert "señor" in repo.point("resume", session="t").stdout
    assert repo.json("blame", "src/retry.py")["lines"][0]["commit"] == made["commit"]
    repo.point("view", "-o", "..\\page.html")
    assert repo.json("doctor")["ok"]
    repo.assert_sound()


def test_the_handshake_works_without_hooks(repo):
    repo.git("add", repo.write("a.py", "a\r\n"))
    repo.point("capture", "prepare", "-", input=jsonl("one"))
    commit = repo.commit("Add a")
    repo.point("capture", "finish")
    assert repo.manifest()["git"]["commit"] == commit
    repo.assert_sound()


@pytest.mark.parametrize("format", ["files", "reftable"])
def test_saves_reads_and_packing_go_on_at_once(tmp_path, format):
    repo = Windows(tmp_path)
    repo.point("init", "--manual", env={"GIT_DEFAULT_REF_FORMAT": format})
    script = """
import sys, pointgit
from pointgit.git.objects import packer
packer._DUE_FILES = -1000
for number in range(8):
    with pointgit.open(".") as api:
        api.session(sys.argv[1]).stash([{"type": "message", "content": f"{sys.argv[1]}{number}"}])
        for _ in range(20):
            api.log(limit=2)
"""
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: repo.python("-c", script, name), "abc"))
    assert len(repo.json("log", "--all")["points"]) == 24
    assert [each for each in repo.json("doctor")["findings"] if each["area"] not in ("hooks", "skill")] == []
    if format == "files":
        repo.assert_sound()


def test_the_locks_of_a_killed_commit_go_with_the_next_save(repo):
    script = """
import os, pathlib
from pointgit.git.commit import commit
from pointgit.git.repository import GitRepository
commit(GitRepository(pathlib.Path(), os.environ), "Change", all=True, before_write=lambda *_: os._exit(0))
"""
    repo.write("README.md", "changed\r\n")
    repo.python("-c", script)
    assert len(list(repo.path.rglob("*.lock"))) == 3
    repo.stash("one")
    repo.assert_sound()


def test_a_hook_runs_with_the_interpreter_that_it_names(repo):
    repo.write("README.md", "changed\r\n")
    repo.write(".git/hooks/pre-commit", "#!/usr/bin/env python\nraise SystemExit('not today')\n")
    assert "not today" in repo.error("commit", "-am", "Change")["message"]
    repo.point("init", "--manual")
    repo.point("uninstall")
    assert "not today" in (repo.path / ".git/hooks/pre-commit").read_text()


def test_redact_replaces_a_point(repo):
    repo.stash("the word is marmalade")
    repo.point("search", "word")
    repo.point("redact", "--stdin", input="marmalade\r\n")
    assert "marmalade" not in repo.contents()[0]
    repo.assert_sound()


@pytest.mark.parametrize("transport", ["path", "http"])
def test_points_travel(repo, tmp_path, home, transport):
    hub, other = repo.clone(tmp_path / "hub.git", "--bare"), Windows.init(tmp_path / "other")
    tip = repo.stash("one")["point"]
    with servers.serve(transport, hub) as server:
        url = windows(hub.path) if transport == "path" else server.plain_url
        if transport == "http":
            repo.write(home / ".git-credentials", server.url + "\r\n")
            repo.git("config", "--global", "credential.helper", "store")
        repo.point("push", url)
        other.point("fetch", url)
    assert other.refs()["heads/master"] == tip
    for each in (repo, Windows(hub.path), other):
        each.assert_sound()


def test_a_runtimes_hook_is_plain_words_and_makes_a_draft_and_import_finds_the_rest(repo, home):
    env = {"CLAUDE_CONFIG_DIR": windows(home / ".claude")}
    folder = (
        home
        / ".claude/projects"
        / "".join(c if c.isascii() and c.isalnum() else "-" for c in windows(repo.path))
    )
    for name in ("live", "past"):
        row = claude_row(name, "user", f"A {name} request.") | {"sessionId": name, "cwd": windows(repo.path)}
        os.utime(repo.write(folder / f"{name}.jsonl", jsonl(row)), (10**9, 10**9))
    repo.point("init", "--runtime", "claude-code", env=env)
    (stop,) = json.loads((repo.path / ".claude/settings.local.json").read_text())["hooks"]["Stop"]
    program, *words = stop["hooks"][0]["command"].split()
    assert program == "point" and not set("".join(words)) & set("\"'$%\\;&|")
    payload = json.dumps({"session_id": "live", "transcript_path": windows(folder / "live.jsonl")})
    repo.point(*words, input=payload, env={**env, "POINT_HOOKS": "0"})
    assert not repo.refs()
    repo.point(*words, input=payload, env=env)
    assert repo.contents() == ["A live request."]
    repo.point("import", env=env)
    assert sorted(repo.contents()) == ["A live request.", "A past request."]
    repo.point("uninstall", env=env)
    assert not (repo.path / ".claude/settings.local.json").exists()
    repo.write(folder / "live.jsonl", jsonl(claude_row("v", "user", "More.") | {"sessionId": "live"}))
    assert not repo.point(*words, input=payload, env=env).stderr and len(repo.points()) == 2
    repo.assert_sound()
