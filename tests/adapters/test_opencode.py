import json
import sqlite3
from contextlib import closing

import pytest

from pointgit.adapters import detect
from pointgit.model.errors import PointError
from transcripts import Follower, append, events, install, outline


def execute(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement, values)


def add(follower, id, created, role, *parts, **more):
    path, info = follower.transcript.path, {"role": role, "time": {"created": created}, **more}
    execute(
        path,
        "INSERT INTO message VALUES (?, ?, ?, ?)",
        id,
        follower.transcript.session,
        created,
        json.dumps(info),
    )
    for index, part in enumerate(parts):
        execute(path, "INSERT INTO part VALUES (?, ?, ?)", f"{id}{index}", id, json.dumps(part))


LATER = 1798890000000


@pytest.mark.parametrize("version", ["opencode", "opencode2"])
def test_an_export_gives_the_databases_events(home, tmp_path, version):
    (path,) = install(version, "basic", home, tmp_path)
    assert events(path.with_name("export.json")) == events(path)


def test_an_export_may_start_with_a_blank_line(home, tmp_path):
    (path,) = install("opencode", "basic", home, tmp_path)
    export = path.with_name("export.json")
    export.write_text("\n" + json.dumps(json.loads(export.read_bytes()), indent=2))
    assert events(export) == events(path)


def test_a_running_call_gets_its_result_later_even_behind_a_queued_prompt(home, tmp_path):
    follower = Follower(*install("opencode", "in-flight", home, tmp_path))
    add(follower, "queued", LATER, "user", {"type": "text", "text": "And then"})
    assert outline(follower.new())[-2:] == [("tool_call", "bash"), ("user", "And then")]
    finish = "json_set(data, '$.state.status', 'completed', '$.state.output', 'done')"
    execute(follower.transcript.path, f"UPDATE part SET data = {finish} WHERE data LIKE '%running%'")
    assert outline(follower.new()) == [("tool_result", "done")]


def test_text_and_arguments_that_are_still_streaming_wait(home, tmp_path):
    follower = Follower(*install("opencode", "basic", home, tmp_path))
    follower.new()
    pending = {"type": "tool", "tool": "bash", "callID": "c", "state": {"status": "pending", "input": {}}}
    add(follower, "m", LATER, "assistant", {"type": "text", "text": "Hal", "time": {"start": 1}}, pending)
    assert follower.new() == []
    whole = {"type": "text", "text": "Half and half", "time": {"start": 1, "end": 2}}
    execute(follower.transcript.path, "UPDATE part SET data = ? WHERE id = 'm0'", json.dumps(whole))
    assert outline(follower.new()) == [("assistant", "Half and half")]


def test_work_after_an_undo_is_read_and_finished_messages_are_not(home, tmp_path):
    follower = Follower(*install("opencode", "basic", home, tmp_path))
    follower.new()
    since = follower.bookmark.cursor["since"]
    execute(follower.transcript.path, "DELETE FROM message WHERE time_created >= ?", since)
    execute(follower.transcript.path, "UPDATE part SET data = 'would be counted as damaged'")
    add(follower, "m", LATER, "user", {"type": "text", "text": "Instead"}, {"type": "novel"})
    add(follower, "n", LATER + 1, "assistant", error={"name": "MessageAbortedError"})
    assert outline(follower.new()) == [("user", "Instead"), ("interruption", None)]
    assert follower.bookmark.unknown == {"part/novel": 1}


def test_a_database_is_named_only_where_it_means_one_session(home, tmp_path):
    (path,) = install("opencode", "basic", home, tmp_path / "a")
    install("opencode", "lifecycle", home, tmp_path / "b")
    assert "Keep retries" in events(detect.named(path, {}, tmp_path / "a/sub"))[0]["content"]
    with pytest.raises(PointError, match="holds 2 OpenCode Sessions") as error:
        detect.named(path, {}, tmp_path / "b")
    assert "opencode export" in error.value.hint


@pytest.mark.parametrize("name", ["other.db", "pipeline.db"])
def test_another_programs_database_is_refused(tmp_path, name):
    execute(tmp_path / name, "CREATE TABLE t (x)")
    with pytest.raises(PointError, match="no such table"):
        detect.named(tmp_path / name, {}, tmp_path)


@pytest.mark.parametrize("banner", ["Exporting session: ses_one", "Exporting session: ses_one\r\n"])
def test_an_export_may_follow_its_banner_but_not_be_cut_short(home, tmp_path, banner):
    (path,) = install("opencode", "basic", home, tmp_path)
    export = path.with_name("export.json")
    text = json.dumps(json.loads(export.read_bytes()), indent=2)
    export.write_text(banner + text)
    assert events(export) == events(path)
    export.write_text(text[:3000])
    with pytest.raises(PointError, match="cut short"):
        events(export)


def test_the_files_of_early_versions_are_read_unless_the_database_has_their_session(home, tmp_path):
    (path,) = install("opencode", "basic", home, tmp_path)
    expected, document = events(path), json.loads(path.with_name("export.json").read_bytes())
    session, storage = document["info"]["id"], path.parent / "storage"
    append(
        storage / f"session/p/{session}.json",
        {"id": session, "directory": str(tmp_path), "time": {"created": 1}},
    )
    for message in document["messages"]:
        name = message["info"]["id"]
        append(storage / f"message/{session}/{name}.json", message["info"])
        for index, part in enumerate(message["parts"]):
            append(storage / f"part/{name}/{index}.json", part)
    assert [each.path for each in detect.past({"HOME": str(home)}, [tmp_path])] == [path]
    path.unlink()
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    assert events(found) == expected


def test_a_reply_is_counted_once_it_is_finished_and_an_editors_note_is_left_out(home, tmp_path):
    follower = Follower(*install("opencode", "basic", home, tmp_path))
    follower.new()
    note = '<system-reminder>Note: The user opened the file "pay.txt".</system-reminder>\n'
    add(follower, "m", LATER, "user", {"type": "text", "text": f"{note}Go"})
    tokens = {"input": 3, "output": 4, "reasoning": 1, "cache": {"read": 50, "write": 20}}
    time = {"created": LATER + 1, "completed": LATER + 2}
    add(
        follower,
        "n",
        LATER + 1,
        "assistant",
        {"type": "text", "text": "Ok"},
        tokens=tokens,
        time=time,
        modelID="m",
    )
    assert outline(follower.new()) == [("user", "Go"), ("assistant", "Ok")]
    assert follower.new() == []
    assert (follower.usage, follower.models) == ({"input": 23, "cached": 50, "output": 5}, {"m"})


def test_an_upgrade_keeps_the_keys_of_a_session_that_both_versions_hold(home, tmp_path):
    (path,) = install("opencode2", "upgraded", home, tmp_path)
    old, new = detect.past({"HOME": str(home)}, [tmp_path])
    assert "Keep retries" in events(new)[0]["content"]
    more = json.dumps({"text": "Go on", "time": {"created": 2 * LATER}})
    execute(
        path, "INSERT INTO session_message VALUES ('m', ?, 'user', 9, ?, ?)", old.session, 2 * LATER, more
    )
    *before, last = events(old)
    execute(path, "DROP TABLE session_v2")
    assert (before, last["content"]) == (events(old), "Go on")


def test_version_2_may_keep_a_replys_content_in_rows_of_its_own(home, tmp_path):
    (path,) = install("opencode2", "in-flight", home, tmp_path)
    expected = events(path)
    replies = "FROM session_message m, json_each(data, '$.content') WHERE m.type = 'assistant'"
    execute(path, f"INSERT INTO session_part SELECT m.id, key, value {replies}")
    execute(path, "UPDATE session_message SET data = json_replace(data, '$.content', json('[]'))")
    assert events(path) == expected


def test_a_fork_in_version_2_repeats_nothing_of_a_session_from_version_1(home, repo):
    (path,) = install("opencode2", "upgraded", home, repo.path)
    old, _ = detect.past({"HOME": str(home)}, [repo.path])
    repo.point("import")
    execute(path, "INSERT INTO session_v2 VALUES ('fork', NULL, ?, ?, ?)", str(repo.path), LATER, LATER)
    copies = "SELECT 'f' || id, 'fork', type, seq, time_created, data FROM session_message"
    execute(path, f"INSERT INTO session_message {copies} WHERE session_id = ?", old.session)
    assert json.loads(repo.point("import", "--json").stdout)["points"] == []


def test_a_reply_in_version_2_may_say_the_same_twice(home, tmp_path):
    (path,) = install("opencode2", "basic", home, tmp_path)
    (found,) = detect.past({"HOME": str(home)}, [tmp_path])
    reply = {
        "content": [{"type": "text", "text": "Again."}] * 2,
        "time": {"created": LATER, "completed": LATER},
    }
    insert = "INSERT INTO session_message VALUES ('m', ?, 'assistant', 99, ?, ?)"
    execute(path, insert, found.session, LATER, json.dumps(reply))
    assert outline(events(found)[-2:]) == [("assistant", "Again.")] * 2
