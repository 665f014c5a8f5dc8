"""What `point init` does to the runtimes' own files."""

import json
import os
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hooked import Hooked, messages
from pointgit import PointError
from pointgit.adapters import detect
from pointgit.hooks import launcher, settings
from support import Repo, run

CLAUDE, GEMINI = ".claude/settings.local.json", ".gemini/settings.json"
THEIRS = {"hooks": [{"type": "command", "command": "make lint // not a comment"}]}
OURS = {"hooks": [{"type": "command", "command": launcher.runtime_command("x", "turn")}]}
PLAIN = json.dumps({"model": "é", "hooks": {"AfterAgent": [THEIRS]}}, indent=2, ensure_ascii=False) + "\n"


def agents(result):
    return [each.agent for each in result.runtimes]


def test_init_sets_up_the_runtimes_that_it_finds(repo, api, home, tmp_path):
    assert agents(api.init()) == agents(api.init()) == []
    (home / ".codex").mkdir()
    repo.write(".gemini/GEMINI.md", "")
    Repo(tmp_path).write("bin/opencode", "#!/bin/sh\n").chmod(0o755)
    said = repo.point("init", env={"PATH": tmp_path / "bin"}).stdout
    assert repo.json("status")["automatic"] == ["codex", "gemini-cli", "opencode"]
    assert "stay local" in said and ".codex/hooks.json" in said and "review of the hooks" in said
    assert not (repo.path / CLAUDE).exists()


def test_manual_sets_up_none_and_turns_capture_off(repo, api, home):
    (home / ".claude").mkdir()
    assert agents(api.init(manual=True)) == [] and not (repo.path / CLAUDE).exists()
    api.init(), api.init(manual=True)
    Hooked(repo, "s", shell=True).hear("Hello").answer()
    assert repo.refs() == {}


def test_a_wrong_name_changes_nothing(tmp_path, api):
    done = Repo(tmp_path).point("init", "--runtime", "claude", "clod", check=False)
    assert done.returncode == 2 and "claude-code" in done.stderr and not (tmp_path / ".git").exists()
    with pytest.raises(PointError, match="--manual"):
        api.init(manual=True, runtimes=["codex"])


def test_uninstall_leaves_no_trace_of_any_runtime(repo, api, home):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in repo.path.rglob("*")}

    before = files()
    assert not api.init(runtimes=[runtime.agent for runtime in detect.runtimes()]).instructions
    installed = files()
    api.init()
    assert files() == installed and repo.git("check-ignore", CLAUDE, GEMINI) == CLAUDE
    api.uninstall()
    assert files() == before
    repo.point("uninstall", "-g")
    assert [path.name for path in home.iterdir()] == [".gitconfig"]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n"),
        "\ufeff" + PLAIN,
        PLAIN.replace("  ", "\t").rstrip(),
        json.dumps(json.loads(PLAIN)),
        '// mine\n{\n  /* "hooks": { */ "model": "x" // last, }\n}\n',
        '{"hooks": {"AfterAgent": [\n  {"hooks": []} // off\n]}}',
    ],
)
def test_the_rest_of_a_settings_file_stays_byte_for_byte(repo, api, text):
    path = repo.write(GEMINI, text)
    path.chmod(0o600)
    assert not api.init(runtimes=["gemini"]).instructions
    changed = path.read_bytes().decode()
    remaining = iter(changed)
    assert all(letter in remaining for letter in text) and path.stat().st_mode & 0o777 == 0o600
    assert changed.count("\r\n") in (0, changed.count("\n"))
    assert "/point/hooks/" in settings._parse(changed)["hooks"]["AfterAgent"][-1]["hooks"][0]["command"]
    api.uninstall()
    assert path.read_bytes().decode() == text


JSON = st.recursive(
    st.text(max_size=4) | st.integers(), lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4
)


@given(st.dictionaries(st.text(max_size=3), JSON, min_size=1), st.sampled_from([None, 1, "\t"]))
def test_any_settings_keep_their_values(tmp_path_factory, values, indent):
    path, text = tmp_path_factory.mktemp("any") / "settings.json", json.dumps(values, indent=indent)
    path.write_text(text)
    wanted = {"hooks": {"Stop": [OURS]}}
    settings.install(path, wanted)
    assert json.loads(path.read_text()) == values | wanted
    settings.uninstall(path, wanted)
    assert path.read_text() == text


def test_a_handler_that_the_user_put_beside_points_stays(tmp_path):
    path = tmp_path / "settings.json"
    path.write_text(json.dumps({"hooks": {"Stop": [{"hooks": OURS["hooks"] + THEIRS["hooks"]}]}}))
    settings.uninstall(path, {})
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [THEIRS]}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (GEMINI, '{"a": 1,}'),
        (GEMINI, "[]"),
        (GEMINI, '{"hooks": {"AfterAgent": "make"}}'),
        (GEMINI, "{}".encode("utf-16")),
        (".opencode/plugins/point.js", "export const Mine = 1\n"),
    ],
)
def test_a_file_that_cannot_take_the_hooks_is_named_and_left(repo, api, name, content):
    before = repo.write(name, content).read_bytes()
    result = api.init(runtimes=["gemini", "opencode"])
    assert len(result.runtimes) == 1 and [name in each for each in result.instructions] == [True]
    assert name in repo.json("status")["failures"][0]
    api.uninstall()
    assert (repo.path / name).read_bytes() == before


def test_a_link_in_a_cloned_project_leads_no_write_out_of_it(repo, api, home):
    (repo.path / ".gemini").symlink_to(home)
    assert "link" in api.init().instructions[0] and not (home / "settings.json").exists()


def test_a_block_is_added_to_toml_once_and_taken_out(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(b'model = "m"\r\n')
    for lines in ("[[hooks]]\nold = 1", "[[hooks]]\nnew = 1", "[[hooks]]\nnew = 1"):
        settings.install(path, lines)
    assert path.read_bytes() == b'model = "m"\r\n# >>> point\r\n[[hooks]]\r\nnew = 1\r\n# <<< point\r\n'
    settings.uninstall(path, "")
    assert path.read_bytes() == b'model = "m"\r\n'


@pytest.mark.parametrize("cause", ["no init", "no python", "no package"])
def test_a_committed_hook_does_nothing_where_point_is_not_set_up(repo, api, tmp_path, cause):
    api.init(runtimes=["claude"])
    repo.git("add", "-f", CLAUDE)
    repo.commit()
    script = repo.path / ".git/point/hooks/claude-code"
    if cause == "no init":
        repo = repo.clone(tmp_path / "clone")
    elif cause == "no python":
        script.write_text(script.read_text().replace(sys.executable, "/gone/python"))
        assert "point init" in repo.json("status")["failures"][0]
    else:
        script.write_text(script.read_text().replace("from pointgit", "from gone"))
    assert Hooked(repo, "s", shell=True).start().hear("Hello").answer().brief == ""
    assert repo.refs() == {} and (cause != "no init" or not (repo.path / ".git/point").exists())


def test_a_hook_finds_its_repository_from_a_subdirectory_of_a_linked_worktree(repo, tmp_path):
    side = repo.worktree(tmp_path / "it's a $side", "-b", "side")
    side.point("init", "--runtime", "claude")
    assert not repo.json("status")["failures"]
    agent = Hooked(side, "s").hear("Hello")
    for name in ("json.py", "pointgit/__init__.py"):
        side.write(name, "raise SystemExit(1)\n")
    deep = side.write("a/b/c", "").parent
    run(
        ["sh", "-c", agent.command("Stop")],
        deep,
        {"PATH": os.path.dirname(shutil.which("sh"))},
        agent.payload(),
    )
    assert messages(repo) == ["Hello"] and repo.manifest(repo.points()[0])["git"]["branch"] == "side"


@pytest.mark.parametrize(
    ("runtime", "file", "key"),
    [("codex", ".codex/hooks.json", "commandWindows"), ("copilot", ".github/hooks/point.json", "powershell")],
)
def test_a_file_that_takes_a_second_command_suits_windows_too(repo, api, runtime, file, key):
    api.init(runtimes=[runtime])
    text = (repo.path / file).read_text()
    assert text.count(f'"{key}": "if (') == text.count("sh -c") >= 3
