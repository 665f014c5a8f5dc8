"""Point on Windows' Python under Wine, which enforces the rules for open files. See scripts/test-windows.

Linux git is the oracle, on the same directories. There is no Git for Windows here. MSYS2's sh, which that
ships, runs under Wine as long as it does not fork.
"""

import json
import os
import re
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pip._vendor import distlib

import servers
from support import OUTER_ENV, Repo, jsonl, run
from transcripts import claude_row

PYTHON = Path(OUTER_ENV.get("POINT_TEST_WINDOWS", "/nowhere"), "python/python.exe")
SH = PYTHON.parent / "Library/usr/bin/sh.exe"
POWERSHELL = PYTHON.parent.with_name("powershell") / "bin/pwsh"
WINE = shutil.which("wine", path=OUTER_ENV.get("PATH"))
pytestmark = pytest.mark.skipif(not (WINE and PYTHON.exists()), reason="run scripts/test-windows")


def windows(path):
    return "Z:" + str(path).replace("/", "\\")


def wine_env():
    return {
        "PATH": os.defpath,
        "WINEPREFIX": PYTHON.parent.with_name("wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=",
        "WINEHOME": windows(os.environ["HOME"]),
        **on_path(),
    }


def on_path(*directories):
    return {"WINEPATH": ";".join(map(windows, [*directories, PYTHON.parent, PYTHON.parent / "Library/bin"]))}


def make_program(path, source):
    """Make an .exe that runs some Python, as pip makes one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    starter = Path(distlib.__file__).with_name("t64.exe").read_bytes()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__main__.py", source)
    path.write_bytes(starter + f'#!"{windows(PYTHON)}"\n'.encode() + path.read_bytes())
    return path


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
    with subprocess.Popen(
        [WINE, PYTHON, "-uc", "print('up'); open(0).read()"], env=env, cwd=home, **pipes
    ) as idle:
        assert idle.stdout.readline().strip() == b"up"
        yield


@pytest.fixture
def point_exe(tmp_path):
    return make_program(tmp_path / "Scripts/point.exe", "from pointgit.cli.main import run; run()")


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
    hub = repo.clone(tmp_path / "hub.git", "--bare")
    with servers.serve(transport, hub) as server:
        if transport == "http":
            repo.write(home / ".git-credentials", server.url + "\r\n")
            repo.git("config", "--global", "credential.helper", "store")
        push_and_fetch(repo, hub, windows(hub.path) if transport == "path" else server.plain_url)


def test_a_credential_helper_is_found_where_git_for_windows_keeps_it(repo, tmp_path):
    hub, git = repo.clone(tmp_path / "hub.git", "--bare"), tmp_path / "Program Files/Git"
    make_program(git / "cmd/git.exe", "raise SystemExit('Point runs no git')")
    answer = f"username={servers.USER}\npassword={servers.PASSWORD}"
    make_program(git / "mingw64/bin/git-credential-manager.exe", f"input(); print({answer!r})")
    repo.write(git / "etc/gitconfig", "[credential]\r\n\thelper = manager\r\n")
    with servers.serve("http", hub) as server:
        push_and_fetch(repo, hub, server.plain_url, {**on_path(git / "cmd"), "GIT_CONFIG_NOSYSTEM": None})


SSH = """
import os, shlex, socket, sys, threading
service, path = shlex.split(sys.argv[-1])
assert sys.argv[-2] == "me@forge" and "BatchMode=yes" in sys.argv
server = socket.create_connection(("127.0.0.1", int(sys.argv[sys.argv.index("-p") + 1])))
request = f"{service} {path}\\0host=forge\\0".encode()
server.sendall(b"%04x" % (len(request) + 4) + request)

def send():
    while data := os.read(0, 65536):
        server.sendall(data)

threading.Thread(target=send, daemon=True).start()
while data := server.recv(65536):
    os.write(1, data)
os._exit(0)
"""


def test_ssh_exe_carries_a_push_and_a_fetch(repo, tmp_path):
    """This ssh.exe passes its streams on to a git daemon, since OpenSSH for Windows is not at hand."""
    hub, program = (
        repo.clone(tmp_path / "hub.git", "--bare"),
        make_program(tmp_path / "Open SSH/ssh.exe", SSH),
    )
    with servers.serve("git", hub) as server:
        push_and_fetch(
            repo, hub, server.url.replace("git://127.0.0.1", "ssh://me@forge"), on_path(program.parent)
        )


def push_and_fetch(repo, hub, url, env=None):
    other, tip = Windows.init(hub.path.with_name("other")), repo.stash("one")["point"]
    repo.point("push", url, env=env)
    other.point("fetch", url, env=env)
    assert other.refs()["heads/master"] == tip
    for each in (repo, Windows(hub.path), other):
        each.assert_sound()


def test_a_runtimes_hook_is_plain_words_and_makes_a_draft_and_import_finds_the_rest(repo, home, point_exe):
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
    run([WINE, point_exe, *words], repo.path, {**wine_env(), **env}, payload)
    assert repo.contents() == ["A live request."]
    repo.point("import", env=env)
    assert sorted(repo.contents()) == ["A live request.", "A past request."]
    repo.point("uninstall", env=env)
    assert not (repo.path / ".claude/settings.local.json").exists()
    repo.write(folder / "live.jsonl", jsonl(claude_row("v", "user", "More.") | {"sessionId": "live"}))
    assert not repo.point(*words, input=payload, env=env).stderr and len(repo.points()) == 2
    repo.assert_sound()


def test_init_and_doctor_say_when_the_hooks_cannot_find_point(repo, point_exe):
    assert "PATH" in repo.json("init", "--runtime", "pi")["instructions"][0]
    assert "PATH" in repo.point("doctor").stdout
    assert "PATH" not in repo.point("doctor", env=on_path(point_exe.parent)).stdout


def test_a_hook_in_cmd_starts_point_only_where_capture_is_on(repo, tmp_path):
    env = on_path(make_program(tmp_path / "bin/point.exe", "import sys; print(sys.argv[-1], input())").parent)
    repo.point("init", "--runtime", "pi")
    command = json.loads(re.search('"turn": (".*")', (repo.path / ".pi/extensions/point.ts").read_text())[1])
    start = "import subprocess, sys; subprocess.run(sys.argv[1], shell=True, check=True, input=b'payload')"
    assert repo.python("-c", start, command, env=env).stdout.split() == ["turn", "payload"]
    repo.point("init", "--manual")
    assert not repo.python("-c", start, command, env=env).stdout


@pytest.mark.parametrize(
    ("runtime", "file", "key"),
    [
        ("gemini", ".gemini/settings.json", "command"),
        ("codex", ".codex/hooks.json", "commandWindows"),
        ("copilot", ".github/hooks/point.json", "powershell"),
    ],
)
def test_a_hook_in_powershell_is_silent_where_capture_is_off(repo, tmp_path, runtime, file, key):
    """Linux's PowerShell runs the command that was written on Windows, as Windows' does not start in Wine."""
    repo.point("init", "--runtime", runtime)
    command = json.loads(re.search(f'"{key}": (".* turn .*")', (repo.path / file).read_text())[1])
    repo.write(tmp_path / "bin/point", '#!/bin/sh\necho "$3" "$(cat)"\n').chmod(0o755)
    (below := repo.path / "src").mkdir()

    def output(cwd, installed=True):
        path = f"{tmp_path / 'bin'}:" * installed + os.defpath
        env = {"PATH": path, "POWERSHELL_TELEMETRY_OPTOUT": 1, "POWERSHELL_UPDATECHECK": "Off"}
        done = run([POWERSHELL, "-NoProfile", "-NonInteractive", "-Command", command], cwd, env, "payload")
        return done.stdout + done.stderr

    assert output(repo.path) == output(below) == "turn payload\n"
    repo.point("init", "--manual")
    assert output(repo.path) == output(below, installed=False) == ""


def test_the_git_hooks_make_a_commit_point_in_the_shell_of_git_for_windows(repo):
    repo.point("init", "--manual")
    repo.git("add", repo.write("a.py", "a\r\n"))
    repo.point("capture", "prepare", "-", input=jsonl("one"))
    run([WINE, SH, ".git/hooks/prepare-commit-msg"], repo.path, wine_env())
    assert (repo.path / ".git/point/captures/note").read_text() == "commit\n"
    repo.git("-c", f"core.hooksPath={os.devnull}", "commit", "-qm", "Add a")
    launcher = repo.path / ".git/point/captures/launch"
    launcher.write_text(launcher.read_text().replace("; then '", "; then exec '"))  # it cannot fork in Wine
    assert "Saved Commit Point" in run([WINE, SH, ".git/hooks/post-commit"], repo.path, wine_env()).stderr
    assert repo.manifest()["git"]["commit"] == repo.git("rev-parse", "HEAD")


def test_a_users_shell_hook_runs_in_the_shell_beside_git(repo, tmp_path):
    git = make_program(tmp_path / "Git/cmd/git.exe", "raise SystemExit('Point runs no git')")
    (tmp_path / "Git/usr").symlink_to(SH.parent.parent)
    repo.write("README.md", "changed\r\n")
    repo.write(".git/hooks/commit-msg", '#!/bin/sh\nread -r title <"$1"\necho "Checked: $title" >"$1"\n')
    repo.point("commit", "-am", "Change", "--events", "-", input=jsonl("one"), env=on_path(git.parent))
    assert repo.git("log", "-1", "--format=%s") == "Checked: Change"
