"""What Point printed comes back in a transcript, cut and wrapped as runtimes do, and is not stored again."""

import json
import re
from functools import partial

import pytest

from pointgit.cli import pages
from pointgit.model.dag import short
from pointgit.model.restored.references import without_restored
from pointgit.operations.resume import Resumed
from pointgit.render import conversation, recall
from pointgit.store import lookup
from support import jsonl, message

TEXTS = [
    "".join(
        f'STORED {point}.{line} says "é" with a \\n and enough words to be telling STORED\n'
        for line in range(30)
    )
    for point in range(3)
]


def printed(points, format, colour=False):
    chunks = recall.output(Resumed(points, [], "master", {}, 0), format, conversation.Style(colour))
    return "".join(chunk if isinstance(chunk, str) else chunk.decode() for chunk in chunks)


FORMATS = {
    **{format: partial(printed, format=format) for format in ("text", "markdown", "jsonl", "json")},
    "colour": partial(printed, format="text", colour=True),
    "show jsonl": lambda points: b"".join(point.segment for point in points).decode(),
}


def after(text, word):
    """A cut just inside a stored line."""
    return text[text.index(word) + 3 :]


def numbered(pattern):
    return lambda text: "".join(pattern.format(n, line) for n, line in enumerate(text.splitlines(True), 1))


def grepped(path):
    return lambda text: "".join(
        f"{path}:{n}:{line}\n" for n, line in enumerate(text.split("\n")) if "1.2" in line
    )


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
    "grep": grepped("/tmp/out.txt"),
    "grep, with a space in the path": grepped("my files/my out.txt"),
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


def ran(command, output, id="c"):
    return [
        {"type": "tool_call", "call_id": id, "arguments": {"command": command}},
        {"type": "tool_result", "call_id": id, "content": output},
    ]


def saved(repo, api, *events):
    api.session("later").stash(transcript=repo.write("../log.jsonl", jsonl(*events)))
    return repo.events()


def test_source_code_that_starts_like_an_event_is_kept(repo, api, points):
    stored = points[0].lines[0].decode()
    source = f"EVENTS = [\n    {stored[: stored.index(',') + 1]}\n    # omitted\n    {stored[:-1]},\n]\n"
    write = {"type": "tool_call", "arguments": {"file_path": "events.jsonl", "content": stored}}
    events = [*ran("cat events.py", source), write]
    assert saved(repo, api, *events) == events


def test_a_request_for_json_covers_its_own_result_and_reads_of_it(repo, api):
    note = {"type": "note", "content": "A custom type of event."}
    settings = '{"name": "demo", "retries": 3, "mode": "fast"}\n'
    point = api.session("earlier").stash([note, *ran("cat c.json", settings)]).point
    line = repo.point("show", f"{point}:1-1", "--format", "jsonl").stdout
    reference = f"[restored from Point {short(point)}]\n"
    commands = {
        "point -C . show master:1-1 --format jsonl | tee /tmp/shown.txt": (line, reference),
        "cat c.json": (settings, settings),
        "cat notes.txt": (line, line),
        "cat /tmp/shown.txt": (line, reference),
        "cat ~/.claude/projects/p/s/tool-results/1.txt": (line, reference),
        "point search demo --json >/dev/null; cat c.json": (settings, settings),
    }
    events = [event for command, (output, _) in commands.items() for event in ran(command, output, command)]
    results = [event["content"] for event in saved(repo, api, *events)[1::2]]
    assert results == [expected for _, expected in commands.values()]


@pytest.mark.parametrize("options", [[], ["--budget", "1500"]])
def test_a_header_does_not_vouch_for_the_line_after_it(repo, api, points, options):
    header = repo.point("resume", "--format", "jsonl", *options).stdout.partition("\n")[0]
    others = '\n{"type": "tests", "passed": 3}\n{"tests": "passed"}\n'
    assert saved_as(repo, api, header + others) == f"[restored from Point {short(points[0].id)}]{others}"


@pytest.mark.parametrize("format", FORMATS)
def test_what_follows_a_cut_in_mid_line_is_kept_if_it_is_not_stored(repo, api, points, format):
    text = FORMATS[format](points)
    content = saved_as(repo, api, text[: text.index("STORED 0.9")] + "…90 tokens truncated…3 passed")
    assert "STORED" not in content and content.endswith("3 passed")


def test_numbers_between_two_frames_are_kept(repo, api, points):
    assert "]\n42\n12:30\n[" in saved_as(repo, api, "42\n12:30\n".join([FORMATS["text"](points)] * 2))


def test_a_drawing_with_the_gutter_is_no_frame(repo, api, points):
    drawing = message(f"tree:\n╎· src has two files\n╎ {TEXTS[0][:60]}\nend")
    assert saved(repo, api, drawing) == [drawing]


def test_a_page_with_no_id_is_known_by_any_of_points_remarks(repo, api):
    layout = conversation.Layout()
    page = pages.page(["╎ x\n" * 5000], 2, "point show", layout).splitlines(True)
    parts = page[:-1], page[1:], [*page[1:-1], layout.remark(conversation.CLOSING)]
    events = saved(repo, api, *(message("".join(part)) for part in parts))
    assert [event["content"] for event in events] == ["[restored from Points]\n"] * 3


@pytest.mark.parametrize("command", ["resume", "show", "search STORED"])
def test_json_that_a_formatter_laid_out_is_found(repo, api, points, command):
    other = json.dumps({"id": points[0].id, "passed": 3}, indent=2)
    output = f"{json.dumps(repo.json(*command.split()), indent=4)}\n{other}"
    content = saved(repo, api, *ran(f"point {command} --json | python -m json.tool", output))[1]["content"]
    assert re.fullmatch(rf"\[restored from Point.*\]\n{re.escape(other)}", content)


@pytest.mark.parametrize("format", ["text", "jsonl", "json"])
def test_output_that_names_a_redacted_point_leads_to_its_last_replacement(repo, api, format):
    api.session("earlier").stash([message("SECRET one, then SECRET two")])
    output = FORMATS[format]([api.show("master").point])
    api.redact("SECRET one")
    new = api.redact("SECRET two").replaced[0].new
    with (repo.path / ".git/point/replaced").open("a") as record:
        record.write(f"{new} 12")  # a torn write
    content = saved_as(repo, api, output)
    assert "SECRET" not in content and f"[restored from Point {short(new)}]" in content


def test_a_redacted_secret_does_not_come_back_with_an_earlier_resume(repo, api):
    api.session("earlier").stash([message("The codename is BLUEBIRD-SEVEN.")], message="Work")
    output = repo.point("resume").stdout
    new = repo.json("redact", "--stdin", input="BLUEBIRD-SEVEN")["replaced"][0]["new"]
    repo.git("gc", "-q", "--prune=now")
    repo.point("stash", "--transcript", repo.write("../log.jsonl", jsonl(message(output))))
    assert repo.events() == [message(f"[restored from Point {short(new)}]\n")]


CODENAME = "BLUEBIRD-SEVEN"
TOLD = {
    "in a sentence": message(f"The codename is {CODENAME}, so keep it to yourself."),
    "in a short line": message(f"One\nis {CODENAME}\nTwo"),
    "alone": message(CODENAME),
    "in an argument": {"type": "tool_call", "arguments": {"command": f"ssh {CODENAME}"}},
    "in a list": {"type": "tool_call", "arguments": {"todos": [{"do": f'say "{CODENAME}"', "done": False}]}},
    "twice": message(f"é {CODENAME} é\n{CODENAME}" + " and so on" * 20),
}


def printed_before_redact(repo, api, event, secret=CODENAME):
    """Each format's output for a Point, whose objects are gone by the time that this returns."""
    api.session("earlier").stash([event], message="Work")
    outputs = {name: format([api.show().point]) for name, format in FORMATS.items()}
    api.redact(secret)
    repo.git("gc", "-q", "--prune=now")
    return outputs


def laid_out(output, indent=2):
    values = [json.loads(output)] if output.endswith("]}\n") else map(json.loads, output.splitlines())
    return "".join(json.dumps(value, indent=indent) + "\n" for value in values)


def results(repo, api, command, outputs):
    events = [event for id, output in enumerate(outputs) for event in ran(command, output, str(id))]
    return [event["content"] for event in saved(repo, api, *events)[1::2]]


@pytest.mark.parametrize("event", TOLD.values(), ids=TOLD)
def test_a_redacted_secret_does_not_come_back_in_lines_that_have_lost_their_ids(repo, api, event):
    outputs = printed_before_redact(repo, api, event)
    found = [line for output in outputs.values() for line in output.splitlines(True) if CODENAME in line]
    found += [f"╎· 2 Points left out here.\n{found[0]}", *map(numbered("{}: {}"), found)]
    contents = [event["content"] for event in saved(repo, api, *map(message, found))]
    assert set(contents) == {f"[restored from Point {short(repo.points()[0])}]\n"}


@pytest.mark.parametrize("event", TOLD.values(), ids=TOLD)
def test_a_redacted_secret_does_not_come_back_wherever_the_output_is_cut(repo, api, event):
    outputs = printed_before_redact(repo, api, event)
    lines = outputs["show jsonl"]
    wholes = outputs["text"], lines, laid_out(lines)
    cuts = [part for text in wholes for at in range(len(text)) for part in (text[:at], text[at:])]
    contents = results(repo, api, "point show --format jsonl | cut", cuts)
    assert [content for content in contents if "BLUE" in content or "SEVEN" in content] == []


def test_a_redacted_secret_of_several_lines_does_not_come_back(repo, api):
    secret = "first of three lines\nsecond of three lines\nthird of three lines"
    text = printed_before_redact(repo, api, message(f"Here is the key: {secret}."), secret)["text"]
    assert "three" not in saved_as(repo, api, "".join(text.splitlines(True)[-4:-1]))


def test_a_redaction_puts_no_other_output_at_risk(repo, api):
    printed_before_redact(repo, api, TOLD["in a sentence"])
    other = message("The codename is not something that I know.")
    outputs = [
        "╎ a tree drawn by another tool\n",
        jsonl(other),
        laid_out(jsonl(other)),
        other["content"][:15],
    ]
    assert results(repo, api, "point show --json >/dev/null; cat other", outputs) == outputs


def test_a_line_that_ends_in_a_quote_is_not_taken_for_the_end_of_a_redacted_secret(repo, api):
    printed_before_redact(repo, api, TOLD["alone"])
    shown = repo.point("show", "--format", "jsonl").stdout
    lines = [
        'version = "1.0"\n',
        'on 5" disks\n',
        'name: "demo"\n',
        'Switched to branch "main"\n',
        'print({"a": b}) # "c"\n',
    ]
    contents = results(repo, api, "cat notes; point show --format jsonl", [line + shown for line in lines])
    assert contents == [f"{line}[restored from Point {short(repo.points()[0])}]\n" for line in lines]


def test_output_before_a_part_of_a_frame_is_kept_although_a_point_has_the_same_line(repo, api):
    status = "nothing to commit, working tree clean\n"
    point = api.session("earlier").stash([*ran("git status", status), message(TEXTS[0])]).point
    tail = "".join(repo.point("show").stdout.splitlines(True)[-3:])
    lines = [status, repo.git("rev-parse", "HEAD") + "\n"]
    contents = results(repo, api, "git something; point show | tail -3", [line + tail for line in lines])
    assert contents == [f"{line}[restored from Point {short(point)}]\n" for line in lines]


@pytest.mark.parametrize("handling", HANDLING)
@pytest.mark.parametrize("format", ["jsonl", "json", "show jsonl"])
def test_json_that_was_laid_out_and_then_cut_is_found(repo, api, points, format, handling):
    output = HANDLING[handling](laid_out(FORMATS[format](points))) + "3 passed\n"
    (content,) = results(repo, api, "point resume --json | jq .", [output])
    assert "STORED" not in content and len(content) < 400 and content.endswith("\n3 passed\n")


@pytest.mark.parametrize("command", ["resume", "resume --budget 1500", "search STORED"])
def test_any_run_of_laid_out_lines_is_found_and_other_json_after_it_is_kept(repo, api, points, command):
    lines = (json.dumps(repo.json(*command.split()), indent=2) + "\n").splitlines(True)
    other = json.dumps({"name": "a package that was never stored", "passed": 3}, indent=2)
    cuts = ["".join(part) + other for at in range(len(lines)) for part in (lines[:at], lines[at:])]
    for content in results(repo, api, f"point {command} --json | jq . | cut", cuts):
        assert "STORED" not in content and content.endswith(other)


@pytest.mark.parametrize("indent", [None, 2])
def test_other_json_is_kept_although_its_strings_are_stored(repo, api, indent):
    path = "/home/dev/app/src/retry.py"
    api.session("earlier").stash([{"type": "tool_call", "arguments": {"file_path": path}}])
    reports = (
        {"file": path, "line": 3},
        {"results": [{"path": path, "snippet": "eval(y)", "rule": "no eval"}]},
    )
    outputs = [json.dumps(report, indent=indent) for report in reports]
    assert results(repo, api, "point search retry --json >/dev/null; lint --json", outputs) == outputs


def test_trimmed_events_are_found_without_their_header(repo, api):
    api.session("earlier").stash([message(text) for text in TEXTS], message="Work")
    output = repo.point("resume", "--format", "jsonl", "--budget", "1500").stdout
    trimmed = [line for line in output.splitlines(True) if line.endswith('"trimmed":true}\n')]
    unknown = trimmed[0].replace("STORED", "NEVER SEEN")
    contents = [event["content"] for event in saved(repo, api, *map(message, [*trimmed, unknown]))]
    assert {content[:21] for content in contents[:-1]} == {"[restored from Point "}
    assert contents[-1] == unknown


def test_searches_that_find_nothing_stop_at_a_limit_for_the_save(repo, api, points, monkeypatch):
    monkeypatch.setattr(lookup, "_SAVE_BYTES", 100_000)
    unknown = "".join(f"╎ row number {n} of some table\nplain\n" for n in range(10))
    bare = f"╎ {TEXTS[0][:60]}"
    events = saved(repo, api, *map(message, (bare, unknown, bare, FORMATS["text"](points))))
    assert [event["content"].startswith("[restored") for event in events] == [True, False, False, True]


class NoHistory:
    def named(self, *_, **__):
        return None

    with_event = holding = redacted = named


@pytest.mark.parametrize(
    "start", ["╎ x\n", '  "a": "', " ", "╎ ", "x\\n╎ a", '{"type":"message"', '{"branch": 1, "tips": ']
)
def test_long_repetitive_text_is_passed_over(start):
    """At this length, a pattern that backtracks would take minutes."""
    for unit in (" ", "\\n╎", "## ", "\\n", "1-", "…1", "╎·", "a.a:", "\x1b[1", "... (", '"points": ['):
        text = start + unit * 30_000 + "x"
        assert without_restored(text, NoHistory(), "asked") == text


def exchange(number):
    return [message(f"request {number}"), message(f"answer {number}", "assistant")]


@pytest.mark.parametrize("form", ["events", "messages", "text", "jsonl"])
def test_history_that_a_program_hands_back_does_not_snowball(repo, api, form):
    for number in range(3):
        session = api.session(str(number))
        history = [event for point in session.resume() for event in point.events]
        if form == "messages":
            history = [event for event in history if event["type"] == "message"]
        elif form == "text" and history:
            history = [message(session.resume(budget=9000).text)]
        elif form == "jsonl":
            history = list(map(json.loads, repo.point("resume", "--format=jsonl").stdout.splitlines()))
        session.stash([*history, *exchange(number), {"type": "note"}])
    said = [text for text in repo.contents() if not text.startswith("[restored from")]
    assert said == [event["content"] for number in range(3) for event in exchange(number)]


def test_a_short_exchange_that_happens_again_after_a_resume_is_kept(repo, api):
    again = [message("Go on."), message("Done.", "assistant")]
    api.session("a").stash([message("Start."), *again])
    for events in ([*again, message("More.")], again, again):
        api.session("b").resume()
        assert api.session("b").stash(events).events == len(events)


def test_an_event_that_repeats_a_history_of_one_event_is_kept(api):
    api.session("a").stash([message("Run the tests.")])
    api.session("b").resume()
    assert api.session("b").stash([message("Run the tests."), message("They pass.", "assistant")]).events == 2
