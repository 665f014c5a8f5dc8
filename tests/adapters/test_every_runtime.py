"""What holds for every adapter, on every recorded scenario."""

import json
import re
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pointgit.adapters import detect
from pointgit.adapters.dialects import Stamp
from pointgit.adapters.interface import Bookmark
from pointgit.adapters.runtime import Moment
from pointgit.model.errors import PointError
from pointgit.model.events import encode, is_declined
from pointgit.model.links.edits import commands_of, edits_of
from transcripts import (
    AGENTS,
    DATABASES,
    FIXTURES,
    RUNTIMES,
    Follower,
    append,
    events,
    having,
    install,
    outline,
)

SCENARIOS = [(path.parent.name, path.name) for path in sorted(FIXTURES.glob("*/*")) if path.is_dir()]
LOGS = [scenario for scenario in SCENARIOS if scenario[0] not in (*DATABASES, "cline")]
HIDDEN = [
    "REASONING",
    "SKILL-BODY",
    "HOOK-CONTEXT",
    "Mock summary",
    "system-reminder",
    "_context>",
    "Got it.",
]


@pytest.fixture
def sessions(home, tmp_path):
    def sessions(runtime, scenario):
        install(runtime, scenario, home, tmp_path)
        found = detect.past({"HOME": str(home)}, [tmp_path])
        assert found
        return found

    return sessions


def test_every_runtime_has_recordings():
    assert {AGENTS[runtime] for runtime in having("basic")} == {each.agent for each in detect.runtimes()}


@pytest.mark.parametrize("runtime", AGENTS)
def test_the_same_work_gives_the_same_story(sessions, runtime, tmp_path):
    (session,) = sessions(runtime, "basic")
    found = events(session)
    assert [(role, text.strip('"')) for role, text in outline(found) if role in ("user", "assistant")] == [
        ("user", "Keep retries bounded. [[first]]"),
        ("assistant", "I will inspect the environment."),
        ("assistant", "Now the edit."),
        ("assistant", "Retries are now bounded at 3."),
        ("user", "Check it again. [[second]]"),
        ("assistant", "Checking again."),
        ("assistant", "Still 3."),
    ]
    calls = {event["call_id"]: event for event in found if event["type"] == "tool_call"}
    results = [event for event in found if event["type"] == "tool_result"]
    (edit,) = (edit for call in calls.values() for edit in edits_of(call))
    assert (edit.path.rpartition("/")[2], edit.old.strip(), edit.new.strip()) == (
        "config.py",
        "retries = 0",
        "retries = 3",
    )
    assert "bash ../probe.sh second" in [command for event in found for command in commands_of(event)]
    assert (session.agent, detect.named(session.path, {}, tmp_path)) == (AGENTS[runtime], session)
    if runtime == "cursor":
        assert not results
        return
    assert sorted((each["call_id"], each["name"]) for each in results) == sorted(
        (each["call_id"], each["name"]) for each in calls.values()
    )
    (failure,) = (result for result in results if result.get("is_error"))
    assert "oops" in failure["content"]
    assert "exit 3" in json.dumps(calls[failure["call_id"]]["arguments"])
    assert results[-1]["content"].strip() == "probe second done"


@pytest.mark.parametrize("known", detect.runtimes(), ids=lambda known: known.agent)
def test_each_edit_tool_is_read_by_someone_who_does_not_know_the_runtime(known, monkeypatch):
    patch = "*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch"
    values = {"path": "a.py", "old": "w\n", "new": "x\n", "whole": "x\n", "patch": patch}
    calls = []
    for tool, roles in known.edit_tools.items():
        arguments = {name: values[role] for role, name in roles.items() if role in values}
        if "parts" in roles:
            arguments = {roles["path"]: arguments.pop(roles["path"]), roles["parts"]: [arguments]}
        calls += [Stamp(tool, "").call(tool, tool, arguments)] * bool(arguments)
    monkeypatch.setattr(known, "reader", lambda *_: calls)
    stored = [json.loads(encode(entry.event)) for entry in known.read(None, Bookmark())]
    assert stored and all([(e.path, e.new) for e in edits_of(call)] == [("a.py", "x\n")] for call in stored)
    for call in stored:
        assert edits_of(call) == edits_of({**call, "roles": known.edit_tools[call["name"]]})
        is_unusual = "notebook" in call["name"].lower() or "changes" in call["arguments"]
        assert ("roles" in call) == is_unusual


def test_kimis_write_may_append(home, tmp_path):
    call = {"type": "tool.call", "toolCallId": "c", "name": "Write"}
    call["args"] = {"path": "a.py", "content": "x", "mode": "append"}
    path = append(tmp_path / "wire.jsonl", {"type": "context.append_loop_event", "time": 1, "event": call})
    assert edits_of(*events(path)) == [("a.py", "", "x", "replace")]


@pytest.mark.parametrize(("runtime", "scenario"), SCENARIOS)
def test_events_are_well_formed_and_hold_nothing_hidden(sessions, runtime, scenario):
    for session in sessions(runtime, scenario):
        follower = Follower(session)
        assert follower.new()
        assert not follower.bookmark.unknown
        for key, event in follower.seen.items():
            assert event["id"] == key
            assert re.fullmatch(r"2027-01-02T[\d:.]+Z", event["timestamp"])
            assert isinstance(event.get("content", ""), str)
            assert isinstance(event.get("arguments", {}), dict)
            text = encode(event).decode()
            if (runtime, event.get("name")) == ("qwen", "read_file"):
                text = text.partition("HOOK-CONTEXT")[0]  # Nothing marks where the file ends.
            assert not [marker for marker in HIDDEN if marker in text]
            assert "vendor text" not in text
        assert follower.new() == []


@pytest.mark.parametrize(("runtime", "scenario"), LOGS)
def test_reading_while_the_file_grows_changes_nothing(sessions, runtime, scenario):
    for session in sessions(runtime, scenario):
        whole, lines = events(session), session.path.read_bytes().splitlines(keepends=True)
        follower, found = Follower(session), []
        with session.path.open("wb", buffering=0) as file:
            for line in lines:
                for piece in (line[:40], line[40:-1], line[-1:])[: 3 if len(line) > 40 else 1]:
                    file.write(piece)
                    found += follower.new()
                    assert not follower.bookmark.unknown
                    assert not follower.bookmark.restarted
        assert found == whole


@pytest.mark.parametrize(
    ("runtime", "scenario"),
    [
        ("claude", "interactive"),
        *((r, "lifecycle") for r in having("lifecycle") if r not in ("claude", "gemini")),
    ],
)
def test_a_fork_shares_its_origins_keys(sessions, runtime, scenario):
    origin, fork = sorted(
        map(events, sessions(runtime, scenario)),
        key=lambda found: "ked." in str(found) or "ched." in str(found),
    )
    assert fork[:5] == origin[:5]
    assert fork[-1] not in origin or runtime == "cline"  # Its recording ends at the fork.


def test_sessions_share_no_key_although_the_scripted_model_repeats_its_ids(sessions):
    for scenario in ("basic", "skills", "subagent"):
        for runtime in having(scenario):
            found = sessions(runtime, scenario)
    keys = [event["id"] for session in found for event in events(session)]
    assert len(found) == len(having("basic")) + len(having("skills")) + 2 * len(having("subagent"))
    assert len(keys) == len(set(keys))


@pytest.mark.parametrize("runtime", having("subagent"))
def test_a_sub_agent_is_a_session_whose_report_reaches_the_parent(sessions, runtime):
    parent, child = sorted(sessions(runtime, "subagent"), key=lambda each: bool(detect.parent(each)))
    assert (detect.subagents(parent), detect.subagents(child)) == ([child], [])
    assert (detect.parent(parent), detect.parent(child)) == (None, parent.session)
    assert events(child)[0]["type"] == "task"
    assert "probe child done" in str(events(child))
    assert "probe child done" not in str(events(parent))
    assert str(events(parent)).count("Child report.") == 1


@pytest.mark.parametrize("runtime", having("interactive"))
def test_the_persons_own_command_is_no_message(sessions, runtime):
    found = [
        (kind, (text or "").strip()) for kind, text in outline(events(sessions(runtime, "interactive")[0]))
    ]
    assert [each for each in found if "from-user" in each[1]] == [
        ("shell_command", "echo from-user"),
        ("shell_output", "from-user"),
    ]


@pytest.mark.parametrize(
    ("runtime", "scenario"),
    [
        ("claude", "lifecycle"),
        ("codex", "lifecycle"),
        ("gemini", "interactive"),
        ("opencode", "lifecycle"),
        ("opencode2", "interactive"),
        ("copilot", "compacted"),
        ("pi", "lifecycle"),
        ("kimi", "interactive"),
    ],
)
def test_compaction_leaves_a_marker_and_repeats_nothing(sessions, runtime, scenario):
    found = outline(events(sessions(runtime, scenario)[0]))
    talk = [each for each in found if each[0] in ("user", "assistant")]
    assert found.count(("compaction", None)) == 1
    assert re.search(r"One\.|Keep retries", talk[0][1])
    assert len(talk) == len(set(talk))


@pytest.mark.parametrize("runtime", ["claude", "gemini", "opencode"])
def test_output_is_restored_only_from_a_plain_file_in_the_runtimes_own_directory(sessions, home, runtime):
    (session,) = sessions(runtime, "large")
    (sidecar,) = (path for path in home.rglob("*") if path.is_file() and "/tool-" in path.as_posix())

    def output():
        return next(event["content"] for event in events(session) if event["type"] == "tool_result")

    sidecar.write_text("the whole output")
    assert output() == "the whole output"
    sidecar.write_bytes(b"\0" * 6_000_000)  # Six times the size once escaped.
    assert sidecar.name in output()
    sidecar.unlink()
    assert sidecar.name in output()
    (home / "private").write_text("private")
    sidecar.symlink_to(home / "private")
    assert sidecar.name in output()


def damage(value, data):
    """`value` with one part of it replaced."""
    if isinstance(value, (dict, list)) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = damage(value[key], data)
        return value
    return data.draw(st.sampled_from([None, 7, "", [], {}, [None], float("nan"), "\ud800"]))


@pytest.mark.parametrize("runtime", sorted({runtime for runtime, _ in LOGS}))
@settings(max_examples=15)
@given(data=st.data())
def test_no_misshapen_record_stops_a_read(tmp_path_factory, runtime, data):
    scenario = "interactive" if runtime in having("interactive") else "basic"
    source = sorted((FIXTURES / runtime / scenario).rglob("*.jsonl"))[0]
    rows = [json.loads(line) for line in source.read_bytes().splitlines()]
    for index in data.draw(
        st.sets(st.integers(0, len(rows) - 1), min_size=(count := min(8, len(rows) // 3)), max_size=count)
    ):
        rows[index] = damage(rows[index], data)
    path = tmp_path_factory.getbasetemp() / "misshapen.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = events(detect.named(source, {}, source.parent)._replace(path=path))
    assert found
    for event in found:
        assert isinstance(json.loads(encode(event))["id"], str)


@pytest.mark.parametrize("runtime", [each for each in having("subagent") if each not in RUNTIMES])
def test_each_request_is_counted_once_and_towards_the_agent_that_made_it(sessions, runtime):
    for session in sessions(runtime, "subagent"):
        follower = Follower(session)
        follower.new(), follower.new()
        assert follower.usage == {"input": 200, "cached": 0, "output": 20}


@pytest.mark.parametrize("runtime", AGENTS)
def test_hooks_are_set_up_for_a_start_and_a_turn_and_find_their_session(sessions, runtime, home, tmp_path):
    (session,) = sessions(runtime, "basic")
    known, name = detect.load(session.agent), session.session
    files = known.hook_files({moment: f"run-{moment}" for moment in get_args(Moment)})
    assert "run-start" in str(files) and "run-turn" in str(files)
    payload = {
        "copilot": {"sessionId": name},
        "cline": {"sessionContext": {"rootSessionId": name}, "turn": {"outputText": "Still 3."}},
        "cursor": {"conversation_id": name, "transcript_path": None, "workspace_roots": [str(tmp_path)]},
        **{each: {"session_id": name} for each in (*DATABASES, "kimi")},
    }.get(runtime, {"session_id": name, "transcript_path": str(session.path)})
    assert known.hooked(payload, {"HOME": str(home)}) == session
    assert known.answered(session, payload)
    # Several runtimes run the hooks in Claude Code's settings too.
    posed = {"session_id": session.path.stem, "transcript_path": str(session.path)}
    assert runtime == "claude" or detect.load("claude-code").hooked(posed, {"HOME": str(home)}) is None


@pytest.mark.parametrize("runtime", ["codex", "copilot", "pi", "qwen", "droid"])
def test_a_damaged_store_is_named_and_an_empty_one_is_not(home, tmp_path, runtime):
    (path,) = install(runtime, "basic", home, tmp_path)
    path.write_bytes(b"")
    assert not detect.past({"HOME": str(home)}, [tmp_path])
    path.write_bytes(b"\x01 not a transcript\n")
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    with pytest.raises(PointError, match="damaged"):
        events(found)


@pytest.mark.parametrize("runtime", ["cline", "kimi"])
def test_a_session_whose_project_is_unknown_is_imported_into_none(home, repo, tmp_path, runtime):
    (path,) = install(runtime, "basic", home, tmp_path / "elsewhere")
    (
        path.parents[2] / "state.json" if runtime == "kimi" else path.with_name(f"{path.parent.name}.json")
    ).unlink()
    done = repo.point("import", check=False)
    assert done.returncode == 1 and f"--transcript {path}" in done.stderr
    assert "1 transcript could not be read" in done.stdout and not repo.git("for-each-ref", "refs/points")
    assert json.loads(repo.point("sessions", "--json").stdout)["sessions"] == []


def test_what_a_hook_added_to_qwens_shell_output_is_removed_from_its_other_results(home, tmp_path):
    (path,) = install("qwen", "basic", home, tmp_path)
    expected, rows = events(path), list(map(json.loads, path.read_text().splitlines()))
    for row in rows:
        if row["type"] == "tool_result":
            response = row["message"]["parts"][0]["functionResponse"]["response"]
            for key, text in response.items():
                response[key] = text.partition("\n\nHOOK")[0] + "\n\nHOOK-CONTEXT\nlint passed"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert events(path) == expected


def test_a_transcript_of_only_unknown_records_does_not_pass_in_silence(home, repo):
    (path,) = install("pi", "basic", home, repo.path)
    path.write_text(path.read_text().replace('"type":"message"', '"type":"novel"'))
    assert "novel" in repo.error("stash", "--transcript", path)["message"]
    assert "novel" in repo.point("import").stderr


def test_cursors_context_is_left_out_of_a_prompt_with_no_words(tmp_path):
    text = "<attached_files>hidden</attached_files>\n<user_query>\n\n</user_query>"
    assert events(append(tmp_path / "t.jsonl", {"role": "user", "message": {"content": text}})) == []


def test_a_dot_in_the_name_of_a_copilot_file_loses_nothing(home, tmp_path):
    (path,) = install("copilot", "basic", home, tmp_path)
    (tmp_path / "events.old.jsonl").write_bytes(path.read_bytes().partition(b"\n")[2])
    assert events(tmp_path / "events.old.jsonl") == events(path)


@pytest.mark.parametrize(("reason", "said"), [("", []), (" Reason: Keep it.", [("user", "Keep it.")])])
def test_a_refusal_in_a_runtimes_own_words_is_known_to_any_reader(tmp_path, reason, said):
    output = f'Tool "Bash" was not run because the user rejected the approval request.{reason}'
    step = {"type": "tool.result", "toolCallId": "c", "result": {"output": output, "isError": True}}
    path = append(tmp_path / "wire.jsonl", {"type": "context.append_loop_event", "time": 1, "event": step})
    result, *rest = events(path)
    assert is_declined(result) and outline(rest) == said
