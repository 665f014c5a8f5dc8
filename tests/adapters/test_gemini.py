import hashlib
import json

import pytest

from pointgit.adapters import detect
from transcripts import Follower, append, events, outline

HEADER = {"sessionId": "s1", "projectHash": "h", "startTime": "2026-01-15T20:00:00.000Z"}
TOUCH = {"$set": {"lastUpdated": "now"}}


def message(id, kind, content, **more):
    return {"id": id, "timestamp": "2026-01-15T20:00:01.000Z", "type": kind, "content": content, **more}


def reply(id, text, output=None):
    result = [{"functionResponse": {"id": "c", "response": {"output": output}}}]
    uses = [{"id": "c", "name": "read_file", "args": {}, "status": "success", "result": result}]
    return message(
        id, "gemini", text, model="m", thoughts=[{"subject": "hidden"}], toolCalls=uses if output else []
    )


@pytest.fixture
def path(tmp_path):
    return append(tmp_path / "chat.jsonl", HEADER)


def test_an_earlier_single_document_is_found_and_read(home, tmp_path):
    path = home / ".gemini/tmp" / hashlib.sha256(bytes(tmp_path)).hexdigest() / "chats/session-1.json"
    path.parent.mkdir(parents=True)
    messages = [
        message("a", "user", "Read it"),
        reply("b", "Reading", "text"),
        message("c", "error", "Quota"),
    ]
    path.write_text(json.dumps({**HEADER, "messages": messages}, indent=2))
    assert detect.past({"HOME": str(home)}, [tmp_path]) == [("gemini-cli", "s1", path)]
    assert outline(events(path)) == [
        ("user", "Read it"),
        ("assistant", "Reading"),
        ("tool_call", "read_file"),
        ("tool_result", "text"),
        ("notice", "Quota"),
    ]
    assert events(append(path.with_suffix(".jsonl"), HEADER, *messages)) == events(path)
    assert len(detect.past({"HOME": str(home)}, [tmp_path])) == 1


def test_a_history_that_is_replaced_message_by_message_is_not_repeated(path):
    append(
        path,
        message("a", "user", "one"),
        TOUCH,
        reply("b", "two"),
        TOUCH,
        message("c", "user", "three"),
        TOUCH,
    )
    for id, kind, text in [("d", "user", "summary"), ("e", "gemini", "Got it."), ("f", "user", "three")]:
        append(path, message(id, kind, [{"text": text}]), TOUCH)
    append(path, {"$patch": {"removeIds": ["a", "b", "c"]}})
    assert outline(events(path)) == [
        ("user", "one"),
        ("assistant", "two"),
        ("user", "three"),
        ("compaction", None),
    ]


def test_prompts_before_a_failed_turn_is_rolled_back_are_kept(path):
    append(path, message("a", "user", "one"), message("b", "user", "two"), {"$patch": {"removeIds": ["b"]}})
    assert outline(events(path)) == [("user", "one"), ("user", "two")]


def test_injected_context_is_left_out(path):
    context = "\n\n--- Newly Discovered Project Context ---\nhidden\n--- End Project Context ---"
    append(
        path,
        message("a", "user", [{"text": "Here is the user's editor context as a JSON object. hidden"}]),
        message(
            "b", "user", [{"text": "See @a.py"}, {"text": "\n--- Content from referenced files ---\nhidden"}]
        ),
        message("c", "user", [{"text": "hidden template"}], displayContent=[{"text": "/review"}]),
        reply(
            "d",
            [{"text": "hidden", "thought": True}],
            f"text{context}\n\n<hook_context>hidden</hook_context>",
        ),
    )
    assert [text for _, text in outline(events(path))] == ["See @a.py", "/review", "read_file", "text"]


def test_a_sub_agent_in_an_earlier_versions_document_is_found_with_its_tokens(home, tmp_path):
    chats = home / ".gemini/tmp/shop/chats"
    reply = {"id": "r", "timestamp": "t", "type": "gemini", "content": "Nine.", "model": "pro"}
    reply["tokens"] = {"input": 100, "cached": 60, "output": 5, "thoughts": 2}
    header = {"sessionId": "child", "projectHash": "h", "kind": "subagent"}
    append(chats / "parent/child.json", {**header, "messages": [reply, reply]})
    (chats.parent / ".project_root").write_text(str(tmp_path))
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    follower = Follower(found)
    assert outline(follower.new()) == [("assistant", "Nine.")]
    assert (follower.usage, follower.models) == ({"input": 40, "cached": 60, "output": 7}, {"pro"})


def test_a_sub_agents_task_is_stored_without_the_projects_instructions(tmp_path):
    rules = "\n<loaded_context>\n<project_context>\nhidden\n</project_context>\n</loaded_context>"
    task = message("a", "user", [{"text": rules}, {"text": "Look around."}])
    path = append(tmp_path / "child.jsonl", {**HEADER, "kind": "subagent"}, task)
    assert outline(events(path)) == [("task", "Look around.")]


def test_words_typed_during_a_turn_are_kept_once_and_without_their_wrapping(path):
    def hint(words):
        return {"text": f"User steering update:\n<user_input>\n{words}\n</user_input>\nhidden"}

    with_result = [hint("Use tabs."), {"functionResponse": {"id": "c", "response": {"output": "text"}}}]
    append(path, message("a", "user", with_result), message("copy", "user", with_result))
    append(path, message("b", "user", [hint("Stop.")]))
    assert outline(events(path)) == [("user", "Use tabs."), ("user", "Stop.")]
