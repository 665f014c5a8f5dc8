import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from pointgit.adapters import claude, detect, records
from pointgit.model.errors import PointError
from support import run
from transcripts import (
    AGENTS,
    FIXTURES,
    RUNTIMES,
    append,
    claude_call,
    claude_result,
    claude_row,
    events,
    having,
    install,
)

# As the runtimes set them for the `in-flight` scenarios.
MARKERS = {
    "claude": {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "cecec5d4-3fe6-426f-bea2-ad90bfebd368"},
    "codex": {"CODEX_THREAD_ID": "01a2d5ae-b145-7a31-8cb8-bbc1936881b2"},
    "gemini": {"GEMINI_CLI": "1"},
    "opencode": {"OPENCODE": "1"},
    "opencode2": {"OPENCODE": "1", "OPENCODE_SESSION_ID": "ses_d28c49713ffeTuR0vud3InFTpl"},
    "kilo": {"KILO": "1", "OPENCODE": "1"},
    "copilot": {"COPILOT_AGENT_SESSION_ID": "e5e01420-2786-4031-881c-6f17e4174620"},
    "pi": {"PI_SESSION_ID": "01a2d73b-ce2a-76a3-9ee7-abeeb87c27bc"},
    "qwen": {"QWEN_CODE_SESSION_ID": "3cdda623-3cf0-4fa6-a819-8b1c3343aec7"},
    "droid": {"GIT_TERMINAL_PROMPT": "0"},
    "cline": {"CLINE_CONNECTOR_CLI_LAUNCH": "{}"},
    "kimi": {"GIT_TERMINAL_PROMPT": "0"},
}
BY_VARIABLE = [runtime for runtime in having("in-flight") if runtime not in ("droid", "kimi")]
needs_ancestry = pytest.mark.skipif(not os.path.exists("/proc/self/stat"), reason="needs /proc")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/sub").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def running(home, project, monkeypatch):
    """Detection on a system that does not show ancestors."""
    monkeypatch.setattr(detect, "ancestry", lambda: iter(()))

    def running(env, cwd=project, command="point stash"):
        monkeypatch.setattr(sys, "orig_argv", ["python", *f"/bin/{command}".split()])
        return detect.running({"HOME": str(home), **env}, cwd, settle=True)

    return running


@pytest.fixture
def sleeps(monkeypatch):
    """A clock on which waiting takes no time. `then` is done after the third wait."""

    class Clock:
        count, then = 0, None

        def monotonic(self):
            return self.count / 10

        def sleep(self, _):
            self.count += 1
            if self.count == 3 and self.then:
                self.then()

    monkeypatch.setattr(claude, "time", Clock())
    monkeypatch.setattr("pointgit.adapters.runtime._LAG_SECONDS", 0.01)
    return claude.time


@pytest.fixture
def under(home, project, tmp_path):
    """Run a command in a shell below processes named like runtimes. Gives what `point` then detects."""
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in AGENTS:
        (tools / name).symlink_to(shutil.which("bash"))
    (tools / "point").write_text(f"""#!{sys.executable}
import os, pathlib
from pointgit.adapters import detect
from pointgit.model.errors import PointError
try:
    print(detect.running(os.environ, pathlib.Path.cwd(), settle=True).session)
except PointError as error:
    print(error)
""")
    (tools / "save").write_text(f"#!/bin/sh\ncd {tmp_path}\npoint stash\n")
    for name in ("point", "save"):
        (tools / name).chmod(0o755)

    def under(runtimes, command, env):
        line = 'bash -c "$COMMAND"; true'
        for runtime in runtimes[:0:-1]:
            line = f"{runtime} -c '{line}'; true"
        env = {**env, "COMMAND": command, "PATH": f"{tools}:{os.environ['PATH']}"}
        return run([runtimes[0], "-c", line], project, env).stdout.strip()

    return under


def gemini_session(home, root, session, command, started="2027-01-02T10:00:00.000Z"):
    folder = home / ".gemini/tmp" / root.name
    use = {
        "name": "run_shell_command",
        "args": {"command": command},
        "status": "scheduled",
        "timestamp": started,
    }
    header = {"sessionId": session, "projectHash": "h"}
    append(folder / f"chats/session-{session}.jsonl", header, {"type": "gemini", "toolCalls": [use]})
    (folder / ".project_root").write_text(str(root))


def claude_session(home, *rows, agent=None):
    name = f"s1/subagents/agent-{agent}.jsonl" if agent else "s1.jsonl"
    return append(home / ".claude/projects/p" / name, *rows)


CLAUDE = {"CLAUDE_CODE_SESSION_ID": "s1"}


def test_only_the_runtime_that_is_needed_is_loaded(project):
    code = """import sys, pathlib
from pointgit.adapters import detect
assert detect.running({}, pathlib.Path()) is None and detect.runtime({"CLAUDECODE": ""}) is None
detect.load("codex")
print(*(module.RUNTIME.agent for module in list(sys.modules.values()) if hasattr(module, "RUNTIME")))"""
    assert run([sys.executable, "-c", code], project).stdout.split() == ["codex"]


@pytest.mark.parametrize("runtime", BY_VARIABLE)
def test_the_running_session_is_found_among_finished_ones(running, home, project, runtime):
    install(runtime, "skills", home, project)
    (path,) = install(runtime, "in-flight", home, project)
    found = running(MARKERS[runtime], project / "sub")
    assert (found.agent, found.path) == (AGENTS[runtime], path)
    assert detect.runtime(MARKERS[runtime]) == AGENTS[runtime]
    assert detect.named(path, MARKERS[runtime], project) == found


@pytest.mark.parametrize("runtime", BY_VARIABLE)
def test_another_session_is_never_taken_for_a_missing_one(running, home, project, runtime, sleeps):
    install(runtime, "skills", home, project)
    with pytest.raises(PointError) as error:
        running(MARKERS[runtime])
    assert error.value.kind == "session"
    assert "--transcript" in error.value.hint


@pytest.mark.parametrize(
    ("runtime", "variable", "folder"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude"),
        ("codex", "CODEX_HOME", ".codex"),
        ("gemini", "GEMINI_CLI_HOME", ""),
        ("opencode", "XDG_DATA_HOME", ".local/share"),
        ("opencode", "OPENCODE_DB", ".local/share/opencode/opencode.db"),
    ],
)
def test_a_runtime_may_keep_its_files_elsewhere(running, tmp_path, project, runtime, variable, folder):
    (path,) = install(runtime, "in-flight", tmp_path / "else where", project)
    assert running({**MARKERS[runtime], variable: str(tmp_path / "else where" / folder)}).path == path


def test_a_call_in_another_project_counts_only_if_it_changes_directory(running, home, project, tmp_path):
    gemini_session(home, tmp_path / "other", "stays", "point stash")
    with pytest.raises(PointError, match="no Gemini CLI Session"):
        running(MARKERS["gemini"])
    gemini_session(home, tmp_path / "other", "moves", f"cd {project} && point stash")
    assert running(MARKERS["gemini"]).session == "moves"


def test_sessions_are_told_apart_by_their_commands_or_not_at_all(running, home, project):
    gemini_session(home, project, "a", "point stash")
    gemini_session(home, project, "b", "make && point stash -m 'Bound retries'")
    gemini_session(home, project, "c", "npm test")
    assert running(MARKERS["gemini"], command="point stash -m Bound retries").session == "b"
    with pytest.raises(PointError, match=r"2 Gemini CLI Sessions .*: a, b"):
        running(MARKERS["gemini"])


def test_a_call_left_by_an_old_crash_does_not_stand_in_the_way(running, home, project):
    gemini_session(home, project, "crashed", "point stash", started="2020-01-01T00:00:00.000Z")
    gemini_session(home, project, "live", "point stash", started="2999-01-01T00:00:00.000Z")
    assert running(MARKERS["gemini"]).session == "live"


def test_without_ancestry_the_call_that_started_last_is_innermost(running, home, project):
    install("codex", "in-flight", home, project)
    claude_session(home, claude_call("a", "./delegate.sh", timestamp="2027-01-02T09:00:00.000Z"))
    assert running({**CLAUDE, **MARKERS["codex"]}).agent == "codex"
    claude_session(home, claude_result("a", ""), claude_call("b", "./save.sh"))
    assert running({**CLAUDE, **MARKERS["codex"]}).agent == "claude-code"


def test_an_outer_runtime_does_not_stand_in_for_an_inner_one_with_no_transcript(running, home):
    claude_session(home, claude_call("a", "codex exec --ephemeral 'run point stash'"))
    with pytest.raises(PointError, match="Codex has written no transcript"):
        running({**CLAUDE, **MARKERS["codex"]})


@needs_ancestry
def test_the_nearest_ancestor_is_innermost(under, home, project):
    claude_session(home, claude_call("a", "point stash"))
    gemini_session(home, project, "g", "point stash")
    env = {**CLAUDE, **MARKERS["gemini"]}
    assert under(["claude", "gemini"], "point stash", env) == "g"
    assert under(["gemini", "claude"], "point stash", env) == "s1"


@needs_ancestry
def test_a_runtime_under_another_name_is_known_by_its_process_id(under, home, project):
    claude_session(home, claude_call("a", "point stash"))
    gemini_session(home, project, "g", "point stash")
    command = "CLAUDE_PID=$$ point stash; true"
    assert under(["gemini"], command, {**CLAUDE, **MARKERS["gemini"]}) == "s1"


@needs_ancestry
def test_ancestry_shows_whose_command_this_is(under, home, project):
    commands = {"a": "point stash", "b": "save", "c": "cd sub && point stash -m x", "d": "point $HOME; true"}
    for session, command in commands.items():
        gemini_session(home, project, session, command)
    for session in "bcd":
        assert under(["gemini"], commands[session], MARKERS["gemini"]) == session


@needs_ancestry
def test_a_persons_command_is_not_given_to_a_session_that_runs_something_else(under, home, project):
    gemini_session(home, project, "busy", "npm test")
    assert (
        under(["gemini"], "point stash", MARKERS["gemini"]) == "no Gemini CLI Session is running this command"
    )


def test_claude_is_not_waited_for_when_the_call_is_written(running, home, sleeps):
    call = claude_call("a", "point stash")
    started = {
        "type": "call-started",
        "toolUseId": "toolu-a",
        "name": "Bash",
        "input": {"command": "point stash"},
    }
    claude_session(home, call, started)
    assert running(CLAUDE).session == "s1"
    assert sleeps.count == 0


def test_claude_is_waited_for_until_an_announced_call_is_written(running, home, project, sleeps):
    (path,) = install("claude", "in-flight-lagging", home, project)
    call = claude_call("a", "bash ../probe.sh third")
    call["message"]["content"][0]["id"] = "toolu_6_0"
    sleeps.then = lambda: append(path, call)
    assert running({"CLAUDE_CODE_SESSION_ID": path.stem}).path == path
    assert sleeps.count == 3


def test_the_wait_over_a_finished_transcript_is_short(running, home, project, sleeps):
    (path,) = install("claude", "basic", home, project)
    assert running(MARKERS["claude"]).path == path
    assert sleeps.monotonic() < 0.5


def test_a_sub_agent_is_told_from_its_parent_by_whose_call_is_running(running, home, project, sleeps):
    claude_session(home, claude_call("a", "npm test"))
    claude_session(home, claude_row("b", "user", "Look"), agent="x")
    sleeps.then = lambda: claude_session(home, claude_call("c", "point stash"), agent="x")
    assert running({**CLAUDE, "CLAUDE_PID": "1"}).session == "s1.x"


def test_sub_agents_that_run_the_same_command_are_told_apart_by_worktree(running, home, project):
    claude_session(home, claude_call("a", "point stash", cwd=str(project)))
    for agent in "xy":
        claude_session(home, claude_call(agent, "point stash", cwd=str(project / agent)), agent=agent)
    assert [running(CLAUDE, project / name).session for name in ("x", "y", "sub")] == ["s1.x", "s1.y", "s1"]


def test_with_no_running_call_the_parent_is_taken_only_when_no_sub_agent_is_at_work(running, home, sleeps):
    claude_session(home, claude_row("a", "assistant", "Launched"))
    claude_session(home, claude_call("b", "point stash &"), claude_result("b", ""), agent="x")
    with pytest.raises(PointError, match="a sub-agent is at work"):
        running(CLAUDE)
    claude_session(home, claude_row("c", "assistant", "Done"), agent="x")
    assert running(CLAUDE).session == "s1"


def test_an_earlier_claude_that_gives_no_id_is_found_by_its_call(running, home, project):
    install("claude", "skills", home, project)
    (path,) = install("claude", "in-flight", home, project)
    assert running({"CLAUDECODE": "1"}, project / "sub").path == path


@pytest.mark.parametrize("runtime", ["claude", "codex", "gemini", "copilot", "qwen"])
def test_a_native_file_is_recognised_whichever_record_it_starts_with(tmp_path, runtime):
    lines = next((FIXTURES / runtime / "basic").rglob("*.jsonl")).read_bytes().splitlines(keepends=True)
    for start in range(len(lines)):
        (tmp_path / "log").write_bytes(b'{"type":"novel"}\n' * 10 + b"".join(lines[start:]))
        assert detect.named(Path("log"), {}, tmp_path).agent == AGENTS[runtime]


def test_point_jsonl_may_use_the_same_words(tmp_path):
    path = append(
        tmp_path / "log.jsonl",
        {"type": "user", "uuid": "1", "sessionId": "s", "message": "hello"},
        {"type": "summary", "sessionId": "s", "summary": "x"},
        {"type": "progress", "snapshot": {}, "info": {}, "messages": []},
        {"type": "note", "timestamp": "t", "payload": {"type": "message"}, "thoughts": []},
        {"type": "tool_result", "content": json.dumps(claude_row("a", "user", "quoted"))},
    )
    assert detect.named(path, {}, tmp_path) is None


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        ({"session_id": "s", "hook_event_name": "Stop"}, "hook calls"),
        ({"type": "system", "subtype": "init", "uuid": "1", "session_id": "s"}, "stream-json"),
        ({"type": "thread.started", "thread_id": "t"}, "codex exec --json"),
        ({"type": "reasoning", "sessionID": "s", "part": {}}, "opencode run"),
    ],
)
def test_a_runtimes_other_logs_are_refused_by_name(tmp_path, record, kind):
    with pytest.raises(PointError, match=kind):
        detect.named(append(tmp_path / "log", record), {}, tmp_path)


def test_past_sessions_are_this_repositorys_oldest_first(home, project, tmp_path):
    for runtime in RUNTIMES:
        install(runtime, "basic", home, project / "sub")
        install(runtime, "skills", home, tmp_path / "project-sub")
    install("codex", "interactive", home, tmp_path / "worktree")
    (tmp_path / "link").symlink_to(project)
    found = detect.past({"HOME": str(home)}, [tmp_path / "link", tmp_path / "worktree"])
    assert [each.agent for each in found] == ["claude-code", "gemini-cli", "codex", "codex", "opencode"]
    assert "_" in found[2].path.name
    assert detect.past({}, [project]) == []


def test_other_projects_transcripts_are_not_parsed_and_hide_none(home, project, tmp_path, monkeypatch):
    def sessions(folder, *directories):
        for number, cwd in enumerate(directories):
            row = claude_row("u", "user", "Hi", cwd=str(cwd), sessionId=f"{cwd.name}{number}")
            append(home / ".claude/projects" / claude._slug(folder) / f"{number}.jsonl", row)

    (tmp_path / "link").symlink_to(project)
    sessions(tmp_path / "other", *[tmp_path / "other"] * 3, project, *[tmp_path / "other"] * 2, project)
    sessions(tmp_path / "link", *[tmp_path / "link"] * 2)
    sessions("misnamed", tmp_path / "other", project, tmp_path / "other")
    opened, first = set(), records.first
    monkeypatch.setattr(records, "first", lambda path: opened.add(path) or first(path))
    found = detect.past({"HOME": str(home)}, [project])
    assert sorted(each.session for each in found) == ["link0", "link1", "project1", "project3", "project6"]
    assert len(opened) == 7
    assert detect.vanished({"HOME": str(home)}, [project]) == {str(tmp_path / "other"): 7}


def test_sessions_of_a_checkout_that_is_gone_are_counted_and_can_be_named(home, project, tmp_path):
    for runtime in RUNTIMES:
        install(runtime, "basic", home, tmp_path / "old")
        install(runtime, "skills", home, project / "removed")
    env = {"HOME": str(home)}
    assert detect.vanished(env, [project]) == {str(tmp_path / "old"): len(RUNTIMES)}
    assert len(detect.past(env, [tmp_path / "old"])) == len(RUNTIMES)


@needs_ancestry
@pytest.mark.parametrize("runtime", ["droid", "kimi", "kilo"])
def test_a_runtime_with_no_variable_of_its_own_or_anothers_is_known_by_its_process(
    under, home, project, runtime
):
    install("opencode", "in-flight", home, project)
    install(runtime, "skills", home, project)
    (path,) = install(runtime, "in-flight", home, project)
    session = under([runtime], "point stash; : bash ../probe.sh first", MARKERS[runtime])
    found = detect.load(AGENTS[runtime]).locate(session, {"HOME": str(home)}, project)
    assert found.path == path and "Keep retries" in events(found)[0]["content"]


def test_a_variable_that_any_script_may_set_marks_no_runtime(running):
    assert running({"GIT_TERMINAL_PROMPT": "0"}) is None


def test_an_array_of_records_is_not_read_as_an_empty_transcript(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps([claude_row("a", "user", "Hi")] * 2, indent=2))
    assert detect.named(Path("log.json"), {}, tmp_path) is None


def test_gemini_in_its_macos_sandbox_is_found_under_the_cache(running, home, project):
    (path,) = install("gemini", "in-flight", home / ".cache", project)
    assert detect.past({"HOME": str(home)}, [project]) == [running(MARKERS["gemini"])]
    assert running(MARKERS["gemini"]).path == path


@needs_ancestry
def test_with_no_proc_the_same_ancestors_come_from_ps(monkeypatch):
    shown = [(pid, " ".join(arguments).split()[:1]) for pid, arguments in detect.ancestry()]
    monkeypatch.setattr("pointgit.system._PROC", "/nonexistent")
    assert [(pid, arguments[:1]) for pid, arguments in detect.ancestry()] == shown
    assert shown[1][0] == str(os.getppid())
