"""Saving the messages of model APIs, as a Python agent holds them."""

import json
import re
import sys
from importlib.util import find_spec

import pytest

import pointgit
from support import ROOT, run
from transcripts import outline

ARGUMENTS = {"path": "retry.py"}
CHAT = [
    {"role": "system", "content": "hidden"},
    {
        "role": "user",
        "content": [
            {"type": "text", "text": "Read it."},
            {"type": "image_url", "image_url": {"url": "hidden"}},
        ],
    },
    {
        "role": "assistant",
        "content": None,
        "reasoning_content": "hidden",
        "tool_calls": [
            {"id": "c", "type": "function", "function": {"name": "read", "arguments": json.dumps(ARGUMENTS)}}
        ],
    },
    {"role": "tool", "tool_call_id": "c", "content": "3"},
    {"role": "assistant", "content": "Three.", "tool_calls": None, "function_call": None},
]
RESPONSES = [
    {"role": "developer", "content": "hidden"},
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": "Read it."},
            {"type": "input_image", "image_url": "hidden"},
        ],
    },
    {
        "type": "reasoning",
        "summary": [{"type": "summary_text", "text": "hidden"}],
        "encrypted_content": "hidden",
    },
    {"type": "function_call", "call_id": "c", "name": "read", "arguments": json.dumps(ARGUMENTS)},
    {"type": "function_call_output", "call_id": "c", "output": "3"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Three."}]},
]
ANTHROPIC = [
    {
        "role": "user",
        "content": [{"type": "text", "text": "Read it."}, {"type": "image", "source": {"data": "hidden"}}],
    },
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "hidden", "signature": "hidden"},
            {"type": "tool_use", "id": "c", "name": "read", "input": ARGUMENTS},
        ],
    },
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "3"}]}],
    },
    {"role": "assistant", "content": "Three."},
]
STORY = [
    ("user", "Read it."),
    ("attachment", "[image]"),
    ("tool_call", "read"),
    ("tool_result", "3"),
    ("assistant", "Three."),
]


@pytest.fixture
def session(repo):
    with pointgit.open(repo.path) as opened:
        yield opened.session("chat")


def stored(repo):
    return [event for point in repo.points() for event in repo.events(point)]


def talk(letters):
    return [{"role": "user" if letter.isupper() else "assistant", "content": letter} for letter in letters]


@pytest.mark.parametrize("messages", [CHAT, RESPONSES, ANTHROPIC])
def test_every_dialect_gives_the_same_events_once_as_the_list_grows(repo, session, messages):
    for end in range(2, len(messages) + 1):
        session.stash(messages=messages[:end])
    found = stored(repo)
    assert outline(found) == STORY and "hidden" not in json.dumps(found)
    assert (found[2]["arguments"], found[3]["name"]) == (ARGUMENTS, "read")


def test_geminis_parts_are_read_as_its_python_sdk_spells_them(repo, session):
    call = {"function_call": {"name": "read", "args": ARGUMENTS}}
    result = {"function_response": {"name": "read", "response": {"output": "3"}}}
    parts = {"model": [{"text": "hidden", "thought": True}, call], "user": [result]}
    session.stash(messages=[{"role": role, "parts": each} for role, each in parts.items()])
    assert outline(stored(repo)) == [("tool_call", "read"), ("tool_result", "3")]


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        (["Aa", "AaAa", "AaAaAa"], "AaAaAa"),  # The person repeats themselves.
        (["AaBb", "BbCc", "CcDd"], "AaBbCcDd"),  # A window on the end.
        (["Ya", "Bb", "Yb"], "YaBbYb"),  # Only what is new.
        (["AaBbCc", "SbCcDd", "SbCcDdEe"], "AaBbCcDdEe"),  # The start is summarised.
        (["AaBb", "AaCc", "AaCcDd"], "AaBbCcDd"),  # A turn is taken back.
        (["AaBb", "Aa", "AaBb", "AaBbCc"], "AaBbCc"),  # Late retries.
        (["Aa", "Bb", "AaCc", "BbDd"], "AaBbCcDd"),  # Two conversations take turns.
        (["Aa", "Bb", "AaBbCc"], "AaBbCc"),  # Pieces, and then the whole.
        (["Y", "a", "Y", "b", "Ya"], "YaYbYa"),
    ],
)
def test_only_what_the_session_has_not_had_is_stored(repo, session, lists, expected):
    for letters in lists:
        session.stash(messages=talk(letters))
    assert "".join(event["content"] for event in stored(repo)) == expected


def test_a_retry_names_the_point_that_holds_the_messages(session):
    first = session.stash(messages=CHAT)
    assert session.stash(messages=CHAT) == first._replace(events=0, points=[], parents=())


def test_a_commit_takes_messages_and_one_that_failed_keeps_them(repo, session):
    with pytest.raises(pointgit.PointError):
        session.commit("Nothing to commit", messages=talk("Aa"))
    for number, count in enumerate([4, 0]):
        repo.write("retry.py", f"RETRIES = {number}\n")
        committed = session.commit("Bound retries", messages=talk("AaBb"), paths="retry.py")
        assert (committed.events, repo.manifest(committed.point)["git"]["commit"]) == (
            count,
            committed.commit,
        )


def test_restored_history_in_the_prompt_is_not_stored_again(repo, session):
    session.stash(messages=CHAT)
    with pointgit.open(repo.path) as opened:
        later = opened.session("later")
        restored = [event for point in later.resume() for event in point.events if event["type"] == "message"]
        for letters in ("Aa", "AaBb"):
            assert later.stash(messages=restored + talk(letters)).events == 2


@pytest.mark.parametrize(("message", "title"), [(None, "Read it."), ("Retries", "Retries")])
def test_a_stash_takes_a_summary(repo, session, message, title):
    saved = session.stash(messages=CHAT, message=message, summary="Three is enough.")
    assert repo.git("log", "-1", "--format=%s|%b", saved.point) == f"{title}|Three is enough."


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"messages": CHAT[1]}, "not a list"),
        ({"messages": [CHAT[1], {"type": "human", "content": "Hi"}]}, "message 2 is no"),
        ({"messages": CHAT, "events": []}, "both"),
        ({"events": RESPONSES[2:]}, "hidden reasoning"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(repo, session, arguments, words):
    with pytest.raises(pointgit.PointError, match=words):
        session.stash(**arguments)
    assert not repo.points()


def test_an_unknown_item_is_counted(session):
    assert session.stash(messages=[*CHAT, {"type": "novel"}]).unknown == {"novel": 1}


@pytest.mark.parametrize(
    ("example", "package"),
    [("openai_agents", "agents"), ("pydantic_agent", "pydantic_ai"), ("langchain_agent", "langchain")],
)
def test_a_frameworks_example_needs_no_git(repo, example, package):
    if not find_spec(package):
        pytest.skip("scripts/test-runtimes installs the frameworks")
    run([sys.executable, ROOT / f"examples/{example}.py"], repo.path, {"PATH": ""})
    turn = [("tool_call", "count_retries"), ("tool_result", "3"), ("assistant", "Three.")]
    assert outline(stored(repo)) == [("user", "How many retries?"), *turn, ("user", "Are you sure?"), *turn]


@pytest.mark.parametrize("format", ["text", "markdown"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_text_of_a_resume_in_a_prompt_is_not_stored_again(repo, session, format, newline):
    session.stash(messages=[*CHAT, {"role": "user", "content": "One.\n\nTwo."}])
    with pointgit.open(repo.path) as opened:
        later = opened.session("later")
        prompt = f"{later.resume(budget=2000, format=format).text}\nNow the docs.".replace("\n", newline)
        (event,) = repo.events(later.stash(messages=[{"role": "user", "content": prompt}]).point)
    assert re.fullmatch(r"\[restored from Point \w+\]\s+Now the docs\.", event["content"])


def test_a_result_that_was_shortened_in_place_repeats_nothing(repo, session):
    session.stash(messages=CHAT)
    session.stash(messages=[*CHAT[:3], {**CHAT[3], "content": "[cleared]"}, CHAT[4], *talk("A")])
    assert outline(stored(repo)) == [*STORY, ("user", "A")]


@pytest.mark.parametrize("value", [0, [1, 2], {"type": "apple", "count": 3}])
def test_a_tools_own_value_is_kept(repo, session, value):
    session.stash(messages=[CHAT[2], {**CHAT[3], "content": value}])
    assert stored(repo)[-1]["content"] in (json.dumps(value), "1\n2")


def test_geminis_contents_are_read_too(repo, session):
    reply = {"role": "model", "parts": [{"text": "hidden", "thought": True}, {"text": "Three."}]}
    session.stash(messages=[{"role": "user", "parts": [{"text": "Read it."}]}, reply])
    assert outline(stored(repo)) == [STORY[0], STORY[-1]]
