import pytest

from pointgit.model.events import as_spoken, encode, is_request, stands_alone
from pointgit.model.segment import Line, suggested_title
from support import message

CLAUDE = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file "
    "edit, the new_string was NOT written to the file). "
)


def result(content):
    return {"type": "tool_result", "name": "Edit", "content": content, "is_error": True}


@pytest.mark.parametrize(
    "content",
    [
        CLAUDE + "To tell you how to proceed, the user said:\nkeep the old name",
        CLAUDE
        + "To tell you how to proceed, the user said:\nkeep the old name\n\nNote: The user's next message",
        "The user rejected permission to use this tool call with the following feedback: keep the old name",
        "Plan rejected. User feedback: keep the old name\n\nThe plan is stored at: /tmp/plan.md",
    ],
)
def test_words_typed_on_declining_a_call_are_the_users(content):
    assert as_spoken(result(content)) == message("keep the old name")
    assert is_request(result(content))


def test_words_after_a_slash_command_are_the_users():
    assert as_spoken({"type": "command", "content": "/review the retries"}) == message("/review the retries")


@pytest.mark.parametrize(
    "content",
    [
        "User has answered your questions: {}. You can now continue with the user's answers in mind.",
        "Your questions have been answered: {}. You can now continue with these answers in mind.",
        "The user answered: {}. Read the answers carefully — they may request clarification.",
    ],
)
def test_answers_to_an_agents_questions_are_the_users(content):
    answers = '"Which store?"="The pelican bucket. Never S3", "Retry?"="Yes"'
    event = {"type": "tool_result", "name": "AskUserQuestion", "content": content.format(answers)}
    assert as_spoken(event) == message(answers)
    assert not is_request({**event, "name": "Bash"})


@pytest.mark.parametrize(
    ("first", "title"),
    [("/fix the exporter", "/fix the exporter"), ("/model opus", "commit this"), ("/clear", "commit this")],
)
def test_a_commands_words_are_a_title_unless_they_are_a_setting(first, title):
    call = {"type": "tool_call", "arguments": {"command": "ls"}}
    later = {"type": "command", "content": "/review it all"}
    events = [call, {"type": "command", "content": first}, message("commit this"), later]
    assert suggested_title(Line(encode(event)) for event in events) == title


@pytest.mark.parametrize(
    "event",
    [
        {"type": "command", "content": "/model opus"},
        {"type": "command", "content": "/clear"},
        result(CLAUDE + "STOP what you are doing and wait for the user."),
        result(CLAUDE + "To tell you how to proceed, the user said:\n"),
        result("notes.txt:3: and then the user said:\nno"),
        result(CLAUDE + "To tell you how, the user said:\nThe user wants to clarify these questions."),
        result(["not text"]),
    ],
)
def test_other_events_stay_as_they_are(event):
    assert as_spoken(event) is event and not is_request(event)


def test_a_prompt_that_only_points_at_earlier_talk_does_not_stand_alone():
    leaning = ["yes", "do 1,2 and 5", "commit this", "Let's go with option B.", "ok, fix them all", "👍", "2"]
    leaning += ["no, use sqlite", "do 1 and 3, skip the docs", "好的", "Looks good, please commit and push"]
    standing = ["fix the lint", "Keep retries bounded.", "why is CI red?", "请把重试次数限制为三次"]
    standing += [
        "no, never write to the vendor folder from a test",
        "retry with 30 second timeouts in the client",
    ]
    assert [prompt for prompt in leaning if stands_alone(prompt)] == []
    assert [prompt for prompt in standing if not stands_alone(prompt)] == []
