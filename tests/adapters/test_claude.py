import json

import pytest

from pointgit.model.events import encode
from transcripts import Follower, append, claude_call, claude_result, claude_row, events, outline


@pytest.fixture
def path(tmp_path):
    return tmp_path / "transcript.jsonl"


def line(uuid, text):
    return json.dumps(claude_row(uuid, "user", text), separators=(",", ":"))


def test_two_records_on_one_line_are_both_read(path):
    path.write_text('{"type":"summary","summary":"x","leafUuid":"a"}' + line("a", "one") + line("b", "two"))
    assert outline(events(path)) == [("user", "one"), ("user", "two")]


def test_a_record_cut_short_by_a_crash_is_counted_and_the_next_is_kept(path):
    path.write_text(
        f"{line('a', 'one')}\n{line('b', 'lost')[:90]}{line('c', 'two')}\n\0\0\0\n{line('d', 'three')}\n"
    )
    follower = Follower(path)
    assert outline(follower.new()) == [("user", "one"), ("user", "two"), ("user", "three")]
    assert follower.bookmark.unknown == {"damaged record": 2}
    assert follower.new() == []
    assert not follower.bookmark.unknown


def test_values_that_json_lacks_can_be_stored(path):
    row = json.dumps(claude_call("a", "NUMBERS")).replace('"NUMBERS"', '[NaN,1e999,1.5,"\\ud800"]')
    path.write_bytes(row.encode() + b"\n" + line("b", "caf?").encode().replace(b"?", b"\xe9"))
    call, message = (json.loads(encode(event)) for event in events(path))
    assert call["arguments"] == {"command": ["NaN", "1e999", 1.5, "\ud800"]}
    assert message["content"] == "caf\ufffd"


def test_unknown_records_and_blocks_are_counted_and_left_out(path):
    append(
        path,
        {"type": "new-kind", "text": "hidden"},
        claude_row("a", "assistant", [{"type": "musing", "text": "hidden"}, {"type": "text", "text": "Hi"}]),
        {"type": "system", "subtype": "novel", "content": "hidden"},
        {"type": "progress", "data": {"message": claude_row("b", "user", "hidden")}},
    )
    follower = Follower(path)
    assert outline(follower.new()) == [("assistant", "Hi")]
    assert follower.bookmark.unknown == {"new-kind": 1, "block/musing": 1, "system/novel": 1}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "<command-name>/model</command-name>\n<command-args>opus</command-args>",
            [("command", "/model opus")],
        ),
        (
            "<bash-stdout>&lt;a&gt; &amp;lt;</bash-stdout><bash-stderr></bash-stderr>",
            [("shell_output", "<a> &lt;")],
        ),
        ("<task-notification><result>a &lt; b</result></task-notification>", [("report", "a < b")]),
        ("<local-command-stdout>Set</local-command-stdout>", [("command_output", "Set")]),
        ([{"type": "text", "text": "[Request interrupted by user for tool use]"}], [("interruption", None)]),
        (
            "<system-reminder>a</system-reminder>\n<system-reminder>b</system-reminder>\nFix",
            [("user", "Fix")],
        ),
        ([{"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}], []),
        (
            "Why <system-reminder>x</system-reminder> here?",
            [("user", "Why <system-reminder>x</system-reminder> here?")],
        ),
        (
            [
                {"type": "image", "source": {"media_type": "image/png", "data": "AAAA"}},
                {"type": "text", "text": "See"},
            ],
            [("attachment", "[image/png]"), ("user", "See")],
        ),
    ],
)
def test_only_what_the_person_typed_is_a_message(path, content, expected):
    assert outline(events(append(path, claude_row("a", "user", content)))) == expected


def test_a_prompt_typed_during_a_turn_is_kept(path):
    queued = {"type": "queued_command", "prompt": "Also the docs", "commandMode": "prompt"}
    append(path, claude_call("a", "make"), {"type": "attachment", "uuid": "b", "attachment": queued})
    assert outline(events(path))[1:] == [("user", "Also the docs")]


def test_a_result_in_a_later_read_names_its_tool_and_loses_its_reminder(path):
    follower = Follower(append(path, claude_call("a", "make")))
    follower.new()
    append(path, claude_result("a", "built\n\n<system-reminder>\nBe careful.\n</system-reminder>\n"))
    (result,) = follower.new()
    assert (result["name"], result["content"]) == ("Bash", "built")


def test_long_output_of_the_persons_own_command_is_restored(path, tmp_path):
    (tmp_path / "transcript/tool-results").mkdir(parents=True)
    (tmp_path / "transcript/tool-results/b1.txt").write_text("whole &amp;")
    preview = "<bash-stdout><persisted-output>\nFull output saved to: /old/home/b1.txt\n</bash-stdout>"
    assert outline(events(append(path, claude_row("a", "user", preview)))) == [
        ("shell_output", "whole &amp;")
    ]


def test_a_command_cannot_have_another_file_read_in(path, tmp_path):
    (tmp_path / "key").write_text("private")
    printed = f"<persisted-output>\nFull output saved to: {tmp_path}/transcript/tool-results/../../key\n"
    (tmp_path / "transcript/tool-results").mkdir(parents=True)
    assert events(append(path, claude_result("a", printed)))[0]["content"] == printed


def test_an_indented_copy_reads_the_same(path):
    rows = [claude_row("a", "user", "one"), claude_call("b", "make")]
    path.write_text("\n".join(json.dumps(row, indent=2) for row in rows))
    assert events(path) == events(append(path.with_name("plain.jsonl"), *rows))


def queue(operation, content=None, **more):
    row = {"type": "queue-operation", "operation": operation, "timestamp": "2027-01-02T10:00:01.000Z"}
    return {**row, "sessionId": "s1", **({"content": content} if content else {}), **more}


def shown(prompt):
    return {"type": "attachment", "uuid": prompt, "attachment": {"type": "queued_command", "prompt": prompt}}


DONE = "<task-notification><result>built</result></task-notification>"
REPLY = claude_row("r", "assistant", "Noted.")


@pytest.mark.parametrize("stepwise", [False, True])
@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            [queue("enqueue", "one"), queue("enqueue", "two"), queue("remove"), queue("remove")],
            ["one", "two"],
        ),
        ([queue("enqueue", "one"), queue("remove"), shown("one")], ["one"]),
        ([queue("enqueue", "one"), shown("one"), queue("remove", "one")], ["one"]),
        ([queue("enqueue", "one"), queue("enqueue", "two"), queue("remove", "two")], ["two"]),
        ([queue("enqueue", "one"), queue("enqueue", "two"), queue("popAll", "one"), queue("remove")], []),
        ([queue("enqueue", "one"), queue("remove", reason="cancelled")], []),
        ([queue("enqueue", DONE), queue("remove")], []),
        ([queue("enqueue", "one"), queue("dequeue"), claude_row("u", "user", "one")], ["one"]),
        (  # A prompt goes before a notification that came first.
            [
                queue("enqueue", DONE),
                queue("enqueue", "one"),
                queue("dequeue"),
                claude_row("u", "user", "one"),
                queue("remove"),
            ],
            ["one"],
        ),
        (  # The process died with a prompt waiting.
            [
                queue("enqueue", "lost"),
                claude_row("u", "user", "one"),
                queue("enqueue", "two"),
                queue("remove"),
            ],
            ["one", "two"],
        ),
    ],
)
def test_a_queued_prompt_is_stored_once_if_the_model_got_it(path, rows, said, stepwise):
    follower = Follower(append(path, claude_call("a", "make")))
    for row in [*rows, claude_result("a", "ok"), REPLY]:
        append(path, row)
        if stepwise:
            follower.new()
            assert "one" not in json.dumps(follower.bookmark.cursor)
    follower.new()
    found = outline(follower.seen.values())
    assert [text for role, text in found if role == "user"] == said
    assert found[-1] == ("assistant", "Noted.")


def test_a_queued_prompt_whose_text_was_not_written_is_counted(path):
    follower = Follower(append(path, queue("enqueue"), queue("remove"), REPLY))
    follower.new()
    assert follower.bookmark.unknown == {"queued prompt with no text": 1}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('<teammate-message teammate_id="qa">Tests pass</teammate-message>', "report"),
        (
            "Another Claude session sent a message:\n<cross-session-message>Hi</cross-session-message>",
            "report",
        ),
        ("Stop hook feedback:\n[lint]: failed", "notice"),
        ("Unknown skill: deploy", "notice"),
        ("pre-commit hook feedback: lint fails, so fix it", "user"),
        ("Unknown skill: deploy\nWhy?", "user"),
        ("Why is <teammate-message> in the log?", "user"),
    ],
)
def test_words_of_another_agent_or_a_hook_are_not_the_persons(path, text, kind):
    assert outline(events(append(path, claude_row("a", "user", text))))[0][0] == kind


def test_the_runtimes_own_words_are_not_the_models(path):
    rows = [claude_row(text, "assistant", text) for text in ("No response requested.", "Limit reached")]
    for row in rows:
        row["message"]["model"] = "<synthetic>"
    follower = Follower(append(path, *rows))
    assert outline(follower.new()) == [("notice", "Limit reached")]
    assert not follower.models


def test_words_typed_when_declining_a_call_are_the_persons(path):
    refusal = (
        "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:"
    )
    result = claude_result(
        "a", f"{refusal}\nKeep the name.\n\nNote: The user's next message may correct you."
    )
    result["message"]["content"][0]["is_error"] = True
    append(path, claude_call("a", "mv a b"), result, claude_result("b", f"{refusal}\nprinted by a command"))
    assert outline(events(path))[1:3] == [("tool_result", refusal), ("user", "Keep the name.")]
    assert len(events(path)) == 4


@pytest.mark.parametrize("stepwise", [False, True])
def test_a_reply_is_counted_once_although_each_of_its_rows_repeats_the_usage(path, stepwise):
    follower = Follower(append(path, claude_row("u", "user", "Go")))
    blocks = [{"type": "thinking"}, {"type": "text", "text": "Hi"}, {"type": "text", "text": "Bye"}]
    for index, block in enumerate(blocks):
        if stepwise:
            follower.new()
        row = claude_row(f"a{index}", "assistant", [block])
        usage = {"input_tokens": 3, "cache_creation_input_tokens": 40, "cache_read_input_tokens": 500}
        row["message"].update(id="reply", model="opus", usage={**usage, "output_tokens": 4 * index})
        append(path, row, row)
    follower.new()
    assert (follower.usage, follower.models) == ({"input": 43, "cached": 500, "output": 8}, {"opus"})


@pytest.mark.parametrize(
    "text",
    [
        "<ide_opened_file>a.py</ide_opened_file> <ide_selection>x = 1</ide_selection>\r\nSort it.",
        "\n<system-reminder>one</system-reminder>\n\nSort it.\n<system-reminder>two</system-reminder> ",
        "<system_instruction>You work in a workspace.</system_instruction>\n\nSort it.",
    ],
)
def test_context_is_left_out_however_it_is_spaced(tmp_path, text):
    summary = (
        "This session is being continued from a previous conversation that ran out of context. We sorted."
    )
    path = append(tmp_path / "t.jsonl", claude_row("a", "user", summary), claude_row("b", "user", text))
    assert outline(events(path)) == [("user", "Sort it.")]


@pytest.mark.parametrize(
    ("agent", "prompt"),
    [("acompact-3f9a1c", "Summarise."), ("aprompt_suggestion-8d2e4b", "Suggest."), ("a1b2c3d", "Warmup")],
)
def test_a_sub_agent_that_claude_runs_for_itself_gives_nothing(tmp_path, agent, prompt):
    path = append(
        tmp_path / f"s1/subagents/agent-{agent}.jsonl", claude_row("a", "user", prompt, isSidechain=True)
    )
    follower = Follower(path)
    follower.new()
    append(path, claude_row("b", "assistant", "<summary>", isSidechain=True, parentUuid="a"))
    assert not follower.new() and not follower.seen


def test_a_warmup_in_the_main_transcript_hides_nothing_else(path):
    rows = [("a", "Warmup", True), ("b", "Warmup", False), ("c", "Look around.", True)]
    append(path, *(claude_row(id, "user", text, isSidechain=side) for id, text, side in rows))
    assert outline(events(path)) == [("user", "Warmup"), ("task", "Look around.")]
