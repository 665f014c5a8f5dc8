import os
import sys
from contextlib import closing

import pytest

from pointgit.operations.project import Project
from pointgit.operations.query import view
from pointgit.render import page
from support import chain, forge, jsonl, message


def rendered(repo):
    with closing(Project(repo.path, dict(os.environ))) as project:
        return page.render(view.gather(project))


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
    assert b"x" * 90_000 in result.html
    assert (result.points, result.trimmed, result.notes) == (20, 0, [])


def test_tool_output_is_trimmed_before_talk_and_keeps_both_ends(repo, monkeypatch):
    monkeypatch.setattr(page, "ROOM", 30_000)
    request = "please " * 700
    ids = forge(repo, chain(3), edit=holding(request, *exchange("FIRST\n" + "line\n" * 50_000 + "LAST")))
    result = rendered(repo)
    html = result.html.decode()
    assert [html.count(text) for text in (request, "FIRST", "LAST")] == [3, 3, 3]
    assert html.count("line\n") * 5 < 30_000
    assert all(f"characters trimmed: <code>point show {id[:12]}</code>" in html for id in ids.values())
    assert result.trimmed == 3
    assert "`point show ID`" in result.notes[0]


def test_of_too_many_events_talk_stays_and_the_rest_are_counted(repo):
    calls = [event for number in range(2000) for event in exchange("ok", number)]
    forge(repo, chain(1), edit=holding("the request", *calls, message("the answer", "assistant")))
    html = rendered(repo).html.decode()
    assert html.index("the request") < html.index("1,002 events trimmed") < html.index("the answer")


@pytest.mark.parametrize(("limit", "value"), [("MAX_CONVERSATIONS", 2), ("MAX_READ_BYTES", 60)])
def test_the_oldest_points_of_a_vast_history_are_only_listed(repo, monkeypatch, limit, value):
    monkeypatch.setattr(page, limit, value)
    ids = forge(repo, chain(5))
    result = rendered(repo)
    assert (result.points, result.trimmed, result.html.count(b'class="say')) == (5, 3, 2)
    assert f"`point view {ids[2][:12]}`" in result.notes[0]


@pytest.mark.parametrize("segment", ["not JSON\n", "{}\n{}\n"])
def test_a_damaged_point_is_reported_and_the_others_are_shown(repo, segment):
    ids = forge(
        repo, chain(3), edit=lambda name, files: name == 1 and files.update({"session.jsonl": segment})
    )
    result = rendered(repo)
    assert result.html.count(b'class="say') == 2
    assert ids[1] in result.notes[0]
    assert "point doctor" in result.notes[0]


def test_without_the_markdown_library_text_is_plain_and_a_note_says_so(repo, monkeypatch):
    monkeypatch.setitem(sys.modules, "markdown_it", None)
    forge(repo, chain(1), edit=holding("**bold** <i>"))
    result = rendered(repo)
    assert b"**bold** &lt;i&gt;" in result.html
    assert not result.markdown
    assert "markdown-it-py" in result.notes[0]


def test_results_go_with_their_calls_and_other_events_stay_in_order(repo):
    (first, first_result), (second, second_result) = exchange("one", "a"), exchange("two", "b")
    others = [{"type": "compaction"}, {"type": "my_own", "score": 7}, exchange("stray", "z")[1]]
    forge(repo, chain(1), edit=holding(first, second, second_result, first_result, *others))
    html = rendered(repo).html.decode()
    places = [html.index(text) for text in (">one\n", ">two\n", ">compaction<", ">score: 7\n", ">stray\n")]
    assert places == sorted(places)
