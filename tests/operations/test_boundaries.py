import json
import shutil

import pytest

import pointgit
from pointgit import PointError
from support import Repo, jsonl, message
from transcripts import claude_row

REPLY = message("Done.", "assistant")


def call(command, id="c1"):
    return {"type": "tool_call", "call_id": id, "name": "Bash", "arguments": {"command": command}}


def result(content, id="c1"):
    return {"type": "tool_result", "call_id": id, "name": "Bash", "content": content}


@pytest.fixture
def log(repo):
    return repo.write("log.jsonl", "")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_a_growing_log_stores_each_event_once_even_when_events_repeat(repo, api, log):
    for texts in (["go", "go"], ["go"], ["stop"]):
        append(log, jsonl(*texts))
        assert api.session().stash(transcript=log).events == len(texts)
    with pytest.raises(PointError, match="no new events"):
        api.session().stash(transcript=log)
    assert repo.contents() == ["go", "go", "go", "stop"]


@pytest.mark.parametrize("cut", [1, 20, -1])
def test_a_last_line_still_being_written_is_saved_once_it_is_whole(repo, api, log, cut):
    append(log, jsonl("one") + jsonl("two")[:cut])
    api.session().stash(transcript=log)
    append(log, jsonl("two")[cut:] + jsonl("three"))
    api.session().stash(transcript=log)
    assert repo.contents() == ["one", "two", "three"]


def test_a_line_may_be_caught_at_any_byte(api, log):
    line = r' {"type":"x","a":[true,null,-1.5e3,{"b":{}}],"c":"}\"é\u00e9\ud83d\ude00}"}'.encode()
    for size in range(len(line)):
        log.write_bytes(line[:size])
        with pytest.raises(PointError, match="no new events"):
            api.session().stash(transcript=log)


@pytest.mark.parametrize("last", ['{"type":"y",}', "not json"])
def test_a_last_line_that_can_never_become_an_event_is_named(api, log, last):
    append(log, jsonl("one") + last)
    with pytest.raises(PointError, match="line 2: invalid JSON"):
        api.session().stash(transcript=log)


def test_two_records_on_one_line_are_two_events(repo, api, log):
    both = jsonl("a}{b").strip() + jsonl("two")
    append(log, both[:-9])
    api.session().stash(transcript=log)
    append(log, both[-9:])
    api.session().stash(transcript=log)
    assert repo.contents() == ["a}{b", "two"]


@pytest.mark.parametrize(
    ("rewritten", "new"),
    [
        (jsonl(*(message(n, id=n) for n in "abc")).replace("\n", "\r\n"), ["c"]),
        (jsonl(*(message(n, id=n) for n in "bc")), ["c"]),
        (jsonl("another", "log"), ["another", "log"]),
    ],
)
def test_a_rewritten_log_loses_and_repeats_nothing(repo, api, log, rewritten, new):
    append(log, jsonl(*(message(n, id=n) for n in "ab")))
    api.session().stash(transcript=log)
    log.write_bytes(rewritten.encode())
    api.session().stash(transcript=log)
    assert repo.contents() == ["a", "b", *new]


def test_each_log_and_each_session_has_its_own_boundary(repo, api, log):
    append(log, jsonl("hi"))
    other = repo.write("other.jsonl", jsonl("hi"))
    for session, path in [("a", log), ("a", other), ("b", log)]:
        assert api.session(session).stash(transcript=path).events == 1


def test_the_boundary_survives_a_move_of_the_repository(repo, api, log, tmp_path):
    append(log, jsonl("one"))
    api.session().stash(transcript=log)
    moved = Repo(shutil.move(repo.path, tmp_path / "moved"))
    append(moved.path / "log.jsonl", jsonl("two"))
    with pointgit.open(moved.path) as reopened:
        reopened.session().stash(transcript="log.jsonl")
    assert moved.contents() == ["one", "two"]


@pytest.mark.parametrize(
    "before",
    [
        ["Never add this library.", message("Understood.", "assistant")],
        [result("Saved Stash Point 3f2a1c9"), REPLY],
        ["Test it.", call("pytest"), result("passed"), REPLY],
    ],
)
@pytest.mark.parametrize("discard", [False, True])
def test_a_resume_keeps_earlier_events_as_a_draft_unless_told_not_to(repo, api, log, before, discard):
    append(log, jsonl(*before, "Resume, then fix it.", call("point resume", "c2")))
    resumed = api.session().resume(transcript=log, discard=discard)
    append(log, jsonl(REPLY))
    assert api.session().stash(transcript=log).parents == []
    assert repo.events() == [message("Resume, then fix it."), call("point resume", "c2"), REPLY]
    if discard:
        assert (resumed.left_behind, resumed.draft, len(repo.points())) == (len(before), None, 1)
    else:
        assert list(repo.refs("refs/points/sessions/").values()) == [resumed.draft]
        assert (resumed.left_behind, jsonl(*repo.events(resumed.draft))) == (0, jsonl(*before))


def test_a_resume_that_fails_makes_no_draft(repo, api, log):
    append(log, jsonl("Hi", REPLY, "Resume."))
    with pytest.raises(PointError):
        api.session().resume("missing", transcript=log)
    assert repo.refs() == {}


def with_ids(*names):
    return jsonl(*(message(name, id=name) for name in names))


@pytest.mark.parametrize("lines", [jsonl, with_ids])
def test_a_renamed_log_keeps_its_boundary(repo, api, log, lines):
    append(log, lines("a", "b"))
    api.session("s").stash(transcript=log)
    for name in "cd":
        old, log = log, log.rename(log.with_name(f"{name}.jsonl"))
        old.write_text(lines("the next log of that name"))
        append(log, lines(name))
        api.session("s").stash(transcript=log)
    log.write_bytes(lines(*"abcde").replace("\n", "\r\n").encode())
    api.session("s").stash(transcript=log)
    assert repo.contents() == list("abcde")


@pytest.mark.parametrize("lines", [jsonl, with_ids])
def test_a_rotated_log_may_be_saved_after_its_successor(repo, api, log, lines):
    append(log, lines("a"))
    api.session("s").stash(transcript=log)
    append(log, lines("b"))
    rotated = log.rename(log.with_suffix(".1"))
    append(log, lines("c"))
    for path in (log, rotated):
        api.session("s").stash(transcript=path)
    assert repo.contents() == list("acb")


def test_a_copied_log_is_known_by_its_ids(repo, api, log):
    append(log, with_ids("a"))
    api.session().stash(transcript=log)
    api.session().stash(transcript=repo.write("copy.jsonl", with_ids("a", "b")))
    assert repo.contents() == ["a", "b"]


@pytest.mark.parametrize("given", [["a", "b"], ["a", "b", "c"]])
@pytest.mark.parametrize("session", [None, "s"])
def test_a_segment_prepared_in_one_worktree_and_stashed_in_another_is_stored_once(
    repo, api, tmp_path, session, given
):
    api.session(session).prepare([message("a"), message("b")])
    with pointgit.open(repo.worktree(tmp_path / "linked").path) as linked:
        linked.session(session).stash(map(message, given))
    api.session(session).stash([message("last")])
    assert repo.contents() == [*given, "last"]


def claude_rows(session, *texts):
    rows = (
        {
            "type": "user",
            "uuid": f"uuid-{text}",
            "parentUuid": None,
            "sessionId": session,
            "timestamp": "2027-01-02T09:00:00.000Z",
            "message": {"role": "user", "content": text},
        }
        for text in texts
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_a_native_transcript_names_its_session(repo, api):
    path = repo.write("../s1.jsonl", claude_rows("s1", "one") + '{"type":"novelty","sessionId":"s1"}\n')
    assert api.session().stash(transcript=path).unknown == {"novelty": 1}
    source = repo.manifest()["source"]
    assert (source["agent"], source["session"], source["unknown"]) == ("claude-code", "s1", {"novelty": 1})


def test_a_fork_goes_on_from_where_its_origin_stands(repo, api):
    origin = repo.write("../s1.jsonl", claude_rows("s1", "one"))
    api.session().resume(branch="idea", transcript=origin)
    api.session().stash(transcript=origin)
    append(origin, claude_rows("s1", "shared", "origin only"))
    fork = repo.write("../s2.jsonl", claude_rows("s2", "one", "shared", "fork only"))
    assert api.session().stash(transcript=fork).branch == "idea"
    api.session().stash(transcript=origin)
    assert sorted(repo.contents()) == ["fork only", "one", "origin only", "shared"]


def test_a_native_transcript_given_as_a_segment_is_refused(repo):
    error = repo.error("stash", "-", input=claude_rows("s1", "one"))
    assert "hidden" in error["message"] and "--transcript" in error["hint"] and repo.refs() == {}


def test_so_is_one_whose_records_have_no_type(repo):
    error = repo.error("stash", "-", input=jsonl({"sessionId": "s1", "projectHash": "0" * 64}))
    assert "gemini-cli" in error["message"] and "--transcript" in error["hint"]


def test_a_runtime_whose_session_is_in_doubt_gets_no_guess(repo):
    env = {"GEMINI_CLI": "1"}
    error = repo.error("stash", env=env)
    assert error["kind"] == "session" and "POINT_SESSION" in error["hint"]
    repo.point("resume", env=env, session="named")
    assert repo.error("stash", env=env, session="named")["message"] == error["message"]
    assert repo.stash("exported", env=env, session="named")["events"] == 1


def test_status_works_while_the_session_is_in_doubt_and_says_so(repo):
    tip = repo.stash("one")["point"]
    repo.point("resume", "--branch", "anonymous-only")
    status = repo.json("status", env={"GEMINI_CLI": "1"})
    assert (status["session"], status["branch"], status["tips"]) == (None, "master", [tip])
    assert status["doubt"] == repo.error("stash", env={"GEMINI_CLI": "1"})["message"]
    assert repo.json("status")["doubt"] is None


def test_a_fork_does_not_descend_from_what_its_origin_saved_after_they_parted(repo, api):
    origin = repo.write("../s1.jsonl", claude_rows("s1", "one").replace("2027", "2020"))
    api.session().resume(transcript=origin)
    shared = api.session().stash(transcript=origin)
    append(origin, claude_rows("s1", "origin only"))
    api.session().stash(transcript=origin)
    fork = repo.write("../s2.jsonl", claude_rows("s2", "one", "fork only").replace("2027", "2020"))
    saved = api.session().stash(transcript=fork)
    assert (saved.parents, saved.diverged, saved.events) == ([shared.point], True, 1)


def test_a_fork_made_before_any_save_keeps_its_origins_branch(repo, api):
    api.session().resume(branch="idea", transcript=repo.write("../s1.jsonl", claude_rows("s1", "one")))
    saved = api.session().stash(transcript=repo.write("../s2.jsonl", claude_rows("s2", "one", "two")))
    assert (saved.branch, saved.events) == ("idea", 2)


@pytest.mark.parametrize("session", [None, "s"])
def test_a_log_has_one_boundary_from_every_worktree(repo, log, tmp_path, session):
    for text, where in (("one", repo), ("two", repo.worktree(tmp_path / "linked"))):
        append(log, jsonl(text))
        where.point("stash", "--transcript", log, session=session)
    assert repo.contents() == ["one", "two"]


def test_a_request_is_kept_when_the_call_that_resumes_is_not_written_yet(repo, home):
    rows = (
        claude_row("u", "user", "Resume, then fix it."),
        claude_row("a", "assistant", "I will resume first."),
    )
    repo.write(home / ".claude/projects/repo/s1.jsonl", jsonl(*rows))
    repo.point("resume", env={"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "s1"})
    assert repo.refs() == {}
