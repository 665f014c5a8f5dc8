import base64
import os
import re
import sys
import zlib
from contextlib import closing

import pytest

from pointgit.operations.project import Project
from pointgit.operations.query import view
from pointgit.render import page
from support import chain, forge, jsonl, message


def rendered(repo):
    with closing(Project(repo.path, dict(os.environ))) as project:
        return page.render(view.gather(project))


def unpacked(result):
    """The conversations on a page, as one text."""
    packed = re.findall(rb'<script type="text/plain">(.*)</script>', result.html)
    return "".join(zlib.decompress(base64.b64decode(each)).decode() for each in packed)


def holding(*events):
    def edit(name, files):
        files["session.jsonl"], files["manifest.json"]["events"] = jsonl(*events), len(events)

    return edit


def exchange(output, id="c"):
    call = {"type": "tool_call", "call_id": id, "name": "Bash", "arguments": {"command": "make"}}
    return call, {"type": "tool_result", "call_id": id, "name": "Bash", "content": output}


def test_a_history_that_fits_is_whole_however_unevenly_it_is_spread(repo, monkeypatch):
    monkeypatch.setattr(page, "ROOM", 100_000)
    forge(
        repo, chain(20), edit=lambda name, files: name == 7 and holding(*exchange("x" * 90_000))(name, files)
    )
    result = rendered(repo)
    assert "x" * 90_000 in unpacked(result)
    assert (result.points, result.trimmed, result.notes) == (20, 0, [])


def test_tool_output_is_trimmed_before_talk_and_keeps_both_ends(repo, monkeypatch):
    monkeypatch.setattr(page, "ROOM", 30_000)
    request = "please " * 700
    ids = forge(repo, chain(3), edit=holding(request, *exchange("FIRST\n" + "line\n" * 50_000 + "LAST")))
    result = rendered(repo)
    html = unpacked(result)
    assert [html.count(text) for text in (request, "FIRST", "LAST")] == [3, 3, 3]
    assert html.count("line\n") * 5 < 30_000
    assert all(f"characters trimmed: <code>point show {id[:12]}</code>" in html for id in ids.values())
    assert result.trimmed == 3
    assert "`point show ID`" in result.notes[0]


def test_past_the_limit_diffs_and_failures_stay_whole_while_output_and_calls_are_cut(repo, monkeypatch):
    monkeypatch.setattr(page, "ROOM", 40_000)
    old, new, error = "before\n" * 1000, "after\n" * 1000, "Traceback\n" * 1000
    edit = {"type": "tool_call", "name": "Edit", "arguments": {"path": "a", "old_str": old, "new_str": new}}
    call, failure = exchange(error, "f")
    script = {"type": "tool_call", "name": "Bash", "arguments": {"command": "step\n" * 10_000}}
    forge(
        repo,
        chain(1),
        edit=holding(edit, call, {**failure, "is_error": True}, script, *exchange("ok\n" * 9000)),
    )
    html = unpacked(rendered(repo))
    assert [html.count(text) for text in ("<del>before", "<ins>after", error)] == [1000, 1000, 1]
    assert html.count("ok\n") < 100 < 1000 < html.count("step\n") < 10_000


def test_thousands_of_events_and_a_long_one_are_all_on_the_page(repo):
    calls = [event for number in range(2000) for event in exchange("ok", number)]
    forge(repo, chain(1), edit=holding("please " * 50_000, *calls, message("the answer", "assistant")))
    html = unpacked(result := rendered(repo))
    assert (html.count("please "), html.count(">ok\n"), result.trimmed) == (50_000, 2000, 0)


def test_words_typed_on_declining_or_after_a_command_are_shown_as_the_users(repo):
    declined = "The user doesn't want to proceed. To tell you how to proceed, the user said:\nUse the queue"
    call, result = exchange(declined)
    command = {"type": "command", "content": "/review mind the locks"}
    forge(repo, chain(1), edit=holding(call, {**result, "is_error": True}, command))
    html = unpacked(rendered(repo))
    assert re.findall(r'say user.*?"plain">(.*?)<', html) == ["Use the queue", "/review mind the locks"]
    assert ">declined<" in html and ">failed<" not in html


def test_paths_are_shown_from_the_root_of_the_repository_wherever_that_was(repo):
    repo.commit("Add", {"src/retry.py": "a\n"})
    paths = [
        "/Users/a/app/src/retry.py",
        "/Users/a/app/new.py",
        "C:\\app\\src\\retry.py",
        "/opt/other/README.md",
    ]
    calls = [{"type": "tool_call", "name": "Read", "arguments": {"file_path": path}} for path in paths]
    forge(repo, chain(1), edit=holding(*calls))
    shown = re.findall(r'"folder">(.*?)</span><span class="file">(.*?)<', unpacked(rendered(repo)))
    assert list(map("".join, shown)) == ["src/retry.py", "new.py", "src/retry.py", "/opt/other/README.md"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_CONVERSATIONS", 2), ("MAX_READ_BYTES", 60)])
def test_the_oldest_points_of_a_vast_history_are_only_listed(repo, monkeypatch, limit, value):
    monkeypatch.setattr(page, limit, value)
    ids = forge(repo, chain(5))
    result = rendered(repo)
    assert (result.points, result.trimmed, unpacked(result).count('class="say')) == (5, 3, 2)
    assert f"`point view {ids[2][:12]}`" in result.notes[0]


@pytest.mark.parametrize("segment", ["not JSON\n", "{}\n{}\n"])
def test_a_damaged_point_is_reported_and_the_others_are_shown(repo, segment):
    ids = forge(
        repo, chain(3), edit=lambda name, files: name == 1 and files.update({"session.jsonl": segment})
    )
    result = rendered(repo)
    assert unpacked(result).count('class="say') == 2
    assert ids[1] in result.notes[0]
    assert "point doctor" in result.notes[0]


def test_without_the_markdown_library_text_is_plain_and_a_note_says_so(repo, monkeypatch):
    monkeypatch.setitem(sys.modules, "markdown_it", None)
    forge(repo, chain(1), edit=holding("**bold** <i>"))
    result = rendered(repo)
    assert "**bold** &lt;i&gt;" in unpacked(result)
    assert not result.markdown
    assert "markdown-it-py" in result.notes[0]


def test_results_go_with_their_calls_and_other_events_stay_in_order(repo):
    (first, first_result), (second, second_result) = exchange("one", "a"), exchange("two", "b")
    others = [{"type": "compaction"}, {"type": "my_own", "score": 7}, exchange("stray", "z")[1]]
    forge(repo, chain(1), edit=holding(first, second, second_result, first_result, *others))
    html = unpacked(rendered(repo))
    places = [html.index(text) for text in (">one\n", ">two\n", ">compaction<", ">score: 7\n", ">stray\n")]
    assert places == sorted(places)
