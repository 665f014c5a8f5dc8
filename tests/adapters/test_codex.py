import json
import sqlite3
from contextlib import closing

import pytest

from pointgit.adapters import detect
from pointgit.adapters.dialects import digest
from pointgit.adapters.interface import Bookmark
from pointgit.model.errors import PointError
from transcripts import Follower, append, events, install, outline


def row(ordinal, stream, minute=0, **payload):
    return {
        "timestamp": f"2027-01-02T10:{minute:02}:00.000Z",
        "ordinal": ordinal,
        "type": stream,
        "payload": payload,
    }


def item(ordinal, **item):
    return row(ordinal, "event_msg", type="item_completed", item=item)


def prompt(ordinal, text):
    return item(ordinal, type="UserMessage", id=text, content=[{"type": "text", "text": text}])


def script(ordinal, call_id, source):
    return row(ordinal, "response_item", type="custom_tool_call", call_id=call_id, name="exec", input=source)


def ran(ordinal, command, output):
    fields = {"command": ["bash", "-lc", command], "aggregated_output": output, "status": "completed"}
    return item(ordinal, type="CommandExecution", id=f"exec-{ordinal}", **fields)


def printed(ordinal, call_id, *texts):
    output = [{"type": "input_text", "text": text} for text in texts]
    return row(ordinal, "response_item", type="custom_tool_call_output", call_id=call_id, output=output)


@pytest.fixture
def path(tmp_path):
    return append(tmp_path / "rollout-1-t.jsonl", row(0, "session_meta", id="t"))


def test_a_rewind_continues_in_a_new_file_without_the_abandoned_turn(home, tmp_path):
    old, new = install("codex", "interactive", home, tmp_path)
    follower = Follower(old)
    follower.new()
    follower.transcript = detect.running(
        {"HOME": str(home), "CODEX_THREAD_ID": follower.transcript.session}, tmp_path
    )
    assert follower.transcript.path == new
    assert outline(follower.new())[0] == ("user", "Instead. [[fourth]]")
    assert "Two." not in str(events(new))


@pytest.mark.parametrize("named", ["t", "s1"])
def test_history_is_followed_through_several_files(path, named):
    def continued(name, minute, origin, end, text):
        base = {"thread_id": origin, "end_ordinal_exclusive": end}
        header = row(end, "session_meta", minute, id="t", history_base=base)
        return append(path.with_name(name), header, prompt(end + 1, text), prompt(end + 2, f"after {text}"))

    append(path, prompt(1, "a"), prompt(2, "after a"))
    continued("rollout-2-t_s1.jsonl", 1, "t", 2, "b")
    last = continued("rollout-3-t_s2.jsonl", 2, named, 4, "c")
    assert [event["content"] for event in events(last)] == ["a", "b", "c", "after c"]


def test_a_missing_origin_is_reported(home, tmp_path):
    origin, fork = install("codex", "lifecycle", home, tmp_path)
    origin.unlink()
    follower = Follower(fork)
    assert follower.new()[0]["content"] == "Forked. [[fourth]]"
    assert follower.bookmark.unknown == {"history in a missing rollout": 1}


def test_a_sub_agent_does_not_repeat_the_history_it_was_given(tmp_path):
    header = row(0, "session_meta", id="child", subagent_history_start_ordinal=3)
    path = append(tmp_path / "child.jsonl", header, row(1, "session_meta", id="parent"))
    follower = Follower(path)
    follower.new()
    append(path, script(2, "parents", "1"), script(3, "own", "2"))
    assert follower.transcript.session == "child"
    assert [event["call_id"] for event in follower.new()] == ["own"]


def test_commands_are_matched_to_the_scripts_that_ran_them(path):
    append(path, script(1, "slow", "run('make all'); run('pytest')"), script(2, "fast", "run('ls src')"))
    follower = Follower(path)
    follower.new()
    assert "pytest" not in json.dumps(follower.bookmark.cursor)
    append(path, ran(3, "ls src", "a.py"), ran(4, "make all", "made"), ran(5, "pytest", "passed"))
    append(
        path,
        printed(6, "fast", "Script completed\n", "a.py"),
        printed(7, "slow", "Script failed\n", "made", "TypeError"),
    )
    assert [(each["call_id"], each["content"], "is_error" in each) for each in follower.new()] == [
        ("fast", "a.py", False),
        ("slow", "made", False),
        ("slow", "passed", False),
        ("slow", "TypeError", True),
    ]


def test_the_output_so_far_of_a_long_command_is_plain_text(path):
    append(
        path,
        script(1, "c", "run('serve')"),
        printed(2, "c", json.dumps({"chunk_id": "1", "output": 'a\n"b"'})),
    )
    assert events(path)[-1]["content"] == 'a\n"b"'


def test_an_earlier_rollout_has_no_items(path):
    append(
        path,
        row(None, "response_item", type="message", role="user", content=[{"text": "<environment_context>"}]),
        row(None, "event_msg", type="user_message", message="Fix it"),
        row(None, "event_msg", type="agent_reasoning", text="hidden"),
        row(
            None,
            "response_item",
            type="function_call",
            name="shell",
            call_id="c",
            arguments='{"command":["ls"]}',
        ),
        row(
            None,
            "response_item",
            type="function_call_output",
            call_id="c",
            output='{"output":"no","metadata":{"exit_code":2}}',
        ),
        row(None, "event_msg", type="turn_aborted"),
        row(None, "event_msg", type="agent_message", message="Done"),
        row(None, "event_msg", type="novel"),
    )
    follower = Follower(path)
    found = follower.new()
    assert outline(found) == [
        ("user", "Fix it"),
        ("tool_call", "shell"),
        ("tool_result", "no"),
        ("interruption", None),
        ("assistant", "Done"),
    ]
    assert found[2]["is_error"]
    assert follower.bookmark.unknown == {"event_msg/novel": 1}


def said(text, minute=0):
    return row(None, "event_msg", minute, type="user_message", message=text)


def tokens(total, last, minute=0):
    usage = {"input_tokens": last, "cached_input_tokens": 30, "output_tokens": 5}
    info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": usage}
    return row(None, "event_msg", minute, type="token_count", info=info)


@pytest.mark.parametrize("turn_ids", [True, False])
def test_a_fork_that_copies_its_origin_under_new_times_shares_its_keys_and_its_tokens(tmp_path, turn_ids):
    def turn(name, text, minute, total):
        context = row(None, "turn_context", minute, model="gpt", turn_id=name if turn_ids else None)
        return [context, said(text, minute), tokens(total, 100, minute), tokens(total, 100, minute)]

    def copied(minute):
        return [
            row(None, "session_meta", minute, id="a"),
            *turn("1", "yes", minute, 100),
            *turn("2", "yes", minute + 1, 200),
        ]

    follower = Follower(append(tmp_path / "a.jsonl", *copied(0)))
    assert len(follower.new()) == 2
    header = row(None, "session_meta", 9, id="f", forked_from_id="a")
    fork = append(tmp_path / "f.jsonl", header, *copied(9), *turn("3", "again", 11, 300))
    follower.transcript = detect.named(fork, {}, tmp_path)
    assert outline(follower.new()) == [("user", "again")]
    assert (follower.usage, follower.models) == ({"input": 210, "cached": 90, "output": 15}, {"gpt"})


def test_an_event_is_still_known_by_the_key_that_the_first_release_gave_it(tmp_path):
    path = append(tmp_path / "a.jsonl", row(None, "session_meta", id="a"), said("Go"))
    (entry,) = detect.read(detect.named(path, {}, tmp_path), Bookmark())
    assert entry.alias == digest("2027-01-02T10:00:00.000Z", None, "user_message", "Go")


@pytest.mark.parametrize(
    "context",
    [
        "# Context from my IDE setup:\n\n## Active selection of the file:\npay\n## My request for Codex:\n",
        "# Files mentioned by the user:\n\n## pay: /pay\n\n## My request:\n",
        "<in-app-browser-context>pay</in-app-browser-context>\n## My request for Codex:\n",
    ],
)
def test_the_editors_context_is_left_out(path, context):
    append(path, said(f"{context}Rename it.\n"), prompt(2, f"{context}Rename it.\n"))
    assert outline(events(path)) == [("user", "Rename it.")] * 2


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Chunk ID: 0a\nWall time: 0.01 seconds\nProcess exited with code 1\nOutput:\nno such file\n", True),
        ("Exit code: 127\nWall time: 0 seconds\nOutput:\n", True),
        ("apply_patch verification failed: no such line", True),
        ("Exit code: 0\nWall time: 0 seconds\nOutput:\nExit code: 1", False),
    ],
)
def test_a_failed_command_is_marked(path, output, failed):
    append(path, row(None, "response_item", type="function_call_output", call_id="c", output=output))
    assert events(path)[0].get("is_error", False) == failed


def test_a_sub_agents_prompt_is_a_task_and_the_approval_reviewer_is_no_session(home, tmp_path):
    for name, role in [("a", {"thread_spawn": {"parent_thread_id": "p"}}), ("b", {"other": "guardian"})]:
        header = row(None, "session_meta", id=name, cwd=str(tmp_path), source={"subagent": role})
        append(home / f".codex/sessions/rollout-{name}.jsonl", header, said("Judge this."))
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    assert (outline(events(found)), detect.parent(found)) == ([("task", "Judge this.")], "p")


def test_a_rollout_of_the_first_versions_is_found_and_read(home, tmp_path):
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    append(
        home / ".codex/sessions/rollout-a.jsonl",
        {"id": "a", "timestamp": "2027-01-02T10:00:00.000Z", "instructions": "hidden"},
        {"record_type": "state"},
        message("user", f"<environment_context>\n  <cwd>{tmp_path}</cwd>\n</environment_context>"),
        message("user", "Weigh it."),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hidden"}]},
        message("assistant", "Twelve kilos."),
    )
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    assert outline(events(found)) == [("user", "Weigh it."), ("assistant", "Twelve kilos.")]


def test_a_compressed_rollout_is_named_with_its_remedy(home, tmp_path):
    (home / ".codex/sessions").mkdir(parents=True)
    (home / ".codex/sessions/rollout-a.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd\x04")
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    with pytest.raises(PointError, match="is compressed") as error:
        events(found)
    assert f"zstd -d {found.path}" in error.value.hint


def test_a_compressed_rollout_counts_only_for_the_project_that_the_index_names(home, tmp_path):
    (path,) = install("codex", "basic", home, tmp_path)
    path.rename(path.with_suffix(".jsonl.zst")).write_bytes(b"\x28\xb5\x2f\xfd\x04")
    with closing(sqlite3.connect(home / ".codex/state_5.sqlite")) as index, index:
        index.execute("CREATE TABLE threads (id, cwd)")
        index.execute("INSERT INTO threads VALUES (?, ?)", [path.stem[-36:], str(tmp_path / "shop")])
    assert not detect.past({"HOME": str(home)}, [tmp_path / "other"])
    (found,) = detect.past({"HOME": str(home)}, [tmp_path / "shop"])
    with pytest.raises(PointError, match="is compressed"):
        events(found)
