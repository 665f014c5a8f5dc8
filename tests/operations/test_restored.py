"""What Point printed comes back in a transcript, cut and wrapped as runtimes do, and is not stored again."""

import json
import re

import pytest

from pointgit.model.point import short
from pointgit.render import conversation, streams
from support import jsonl, message

TEXTS = [
    "".join(
        f'STORED {point}.{line} says "é" with a \\n and enough words to be telling STORED\n'
        for line in range(30)
    )
    for point in range(3)
]
FORMATS = {
    "text": lambda points: "".join(conversation.history(points, conversation.Layout())),
    "colour": lambda points: "".join(
        conversation.history(points, conversation.Layout(style=conversation.Style(True)))
    ),
    "markdown": lambda points: "".join(conversation.history(points, conversation.Layout(markdown=True))),
    "jsonl": lambda points: b"".join(streams.jsonl(points)).decode(),
    "json": lambda points: b"".join(streams.json_history(points, {"branch": "master"})).decode(),
    "show jsonl": lambda points: b"".join(point.segment for point in points).decode(),
}


def after(text, word):
    """A cut just inside a stored line."""
    return text[text.index(word) + 3 :]


def numbered(pattern):
    return lambda text: "".join(pattern.format(n, line) for n, line in enumerate(text.splitlines(True), 1))


HANDLING = {
    "whole": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "head": lambda text: text[:2000] + "\n...\n",
    "tail": lambda text: "...output truncated...\n\n" + after(text, "STORED 1.20"),
    "middle": lambda text: (
        f"{text[:900]}\n\n... [4000 characters truncated] ...\n\n{after(text, 'STORED 2.9')}"
    ),
    "middle, in one line": lambda text: f"{text[:900]}…1000 tokens truncated…{after(text, 'STORED 2.9')}",
    "read by claude": numbered("{:6}→{}"),
    "read by opencode": numbered("{}: {}"),
    "grep": lambda text: "".join(
        f"/tmp/out.txt:{n}:{line}\n" for n, line in enumerate(text.split("\n")) if "1.2" in line
    ),
}


@pytest.fixture
def points(api):
    for text in TEXTS:
        api.session("earlier").stash(
            [message("Go on."), {"type": "tool_result", "content": text}], message="Work"
        )
    return api.session("later").resume().points


def saved_as(repo, api, output):
    log = repo.write("../log.jsonl", jsonl({"type": "tool_result", "content": output}))
    api.session("later").stash(transcript=log)
    return repo.events()[0]["content"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("handling", HANDLING)
def test_restored_text_becomes_a_reference_and_the_rest_is_kept(repo, api, points, format, handling):
    content = saved_as(repo, api, "$ run\n" + HANDLING[handling](FORMATS[format](points)) + "3 passed\n")
    assert "STORED" not in content and len(content) < 400
    assert content.startswith("$ run\n") and content.endswith("\n3 passed\n")
    assert any(short(point.id) in content for point in points)


def test_a_whole_resume_names_its_points(repo, api, points):
    names = ", ".join(short(point.id) for point in points)
    assert (
        saved_as(repo, api, "no line end" + FORMATS["text"](points))
        == f"no line end\n[restored from Points {names}]\n"
    )


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.parametrize("format", ["text", "markdown"])
def test_a_frame_inside_a_json_string_is_found(repo, api, points, format, ascii):
    wrapped = json.dumps({"output": FORMATS[format](points) + "3 passed", "exit_code": 0}, ensure_ascii=ascii)
    output = json.loads(saved_as(repo, api, wrapped))["output"]
    assert "STORED" not in output and output.endswith("3 passed")


def test_text_that_only_looks_restored_is_kept_byte_for_byte(repo, api, points):
    elsewhere = re.sub("[0-9a-f]{7,}", lambda found: "0" * len(found[0]), FORMATS["text"](points))
    for output in (
        elsewhere,
        "╎ a tree drawn by another tool\n╎ and more\n",
        TEXTS[0],
        jsonl("never stored before"),
    ):
        assert saved_as(repo, api, output) == output


def test_after_ten_cycles_every_event_exists_once(repo, api):
    for cycle in range(10):
        session, format = api.session(f"s{cycle}"), list(FORMATS)[cycle % len(FORMATS)]
        restored = FORMATS[format](session.resume().points)
        events = {"type": "tool_result", "content": restored}, message(f"The work of cycle {cycle}.")
        session.stash(transcript=repo.write(f"../{cycle}.jsonl", jsonl(*events)), message="Work")
    stored = "\n".join(repo.contents())
    assert [stored.count(f"The work of cycle {cycle}.") for cycle in range(10)] == [1] * 10


def test_asking_for_json_puts_no_other_output_at_risk(repo, api, points):
    call = {
        "type": "tool_call",
        "arguments": {"command": "point show --format jsonl | tail -c 500; cat notes"},
    }
    others = [{"type": "tool_result", "content": TEXTS[0] + '{"a":"b"}'}, message(TEXTS[1])]
    cut = {"type": "tool_result", "content": FORMATS["show jsonl"](points)[-500:]}
    api.session("later").stash(transcript=repo.write("../log.jsonl", jsonl(call, cut, *others)))
    assert repo.events() == [
        call,
        {**cut, "content": f"[restored from Point {short(points[2].id)}]\n"},
        *others,
    ]
