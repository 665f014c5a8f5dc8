import os
import shutil
import time
from contextlib import closing

import pytest

from claude_sessions import Claude
from pointgit import PointError
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import catch_up, note_brief
from pointgit.operations.sessions import accept_points, choose_session, draft_lines
from support import message
from transcripts import append, claude_row

MASTER = "refs/points/heads/master"


@pytest.fixture
def project(repo):
    with closing(Project(repo.path, dict(os.environ))) as opened:
        yield opened


@pytest.fixture
def drafted(home, repo, project):
    """`drafted("s1", "a", "b")` gives a Session these turns, as its hooks would save them."""

    def drafted(name, *turns):
        agent = Claude(home, repo, name)
        for turn in turns:
            agent.turn(turn)
        return catch_up(project, agent.transcript)

    return drafted


def test_sessions_are_listed_in_every_state(home, repo, remote, api, drafted):
    published = api.session("out").stash([message("one")]).point
    api.push()
    local = api.session("here").stash([message("two")]).point
    draft = drafted("private", "a", "b").point
    Claude(home, repo, "private").turn("c")
    reply = claude_row("r", "assistant", "Yes.")
    reply["message"] |= {"model": "m", "usage": {"input_tokens": 3, "output_tokens": 4}}
    Claude(home, repo, "new").add(claude_row("u", "user", "Use ghp_" + "aB3dE6gH9jK2" * 3), reply)

    def listed():
        keys = "state", "title", "tip", "points", "unsaved"
        return {each["id"]: [each[key] for key in keys] for each in repo.json("sessions")["sessions"]}

    found = listed()
    assert found.pop("new")[::2] == ["unsaved", None, 2]
    assert found == {
        "out": ["published", "one", published, 1, 0],
        "here": ["local", "two", local, 1, 0],
        "private": ["draft", "a", draft, 2, 2],
    }
    assert "ghp_" not in repo.point("sessions").stdout
    status = repo.point("status").stdout
    assert "2 private drafts" in status and "2 Sessions with unsaved events" in status
    before = {each.id: each.usage for each in api.sessions()}
    api.import_sessions()
    assert {each.id: each.usage for each in api.sessions()} == before and before["new"]["output"] == 4
    assert api.session().status().unsaved_sessions == 0
    (point,) = api.log(session="ne")
    assert point.point.manifest["source"]["models"] == ["m"]
    assert [each["title"] for each in repo.json("log", "--session", "priv")["points"]] == ["c", "b", "a"]


def test_a_prefix_must_name_one_session():
    ids = ["s1", "s10", "abc", "abc.helper", "abd"]
    assert [choose_session(prefix, ids) for prefix in ("s1", "abc.", "abd")] == ["s1", "abc.helper", "abd"]
    assert choose_session("a", ids[:4]) == "abc"
    for prefix in ("ab", "x", ""):
        with pytest.raises(PointError):
            choose_session(prefix, ids)


def test_accepting_follows_the_divergence_rule_and_makes_no_point(home, repo, api, project, drafted):
    root = api.session().stash([message("root")]).point
    for name in ("one", "two"):
        note_brief(project, Claude(home, repo, name).transcript, [root])
    one, two, three = drafted("one", "a", "b"), drafted("two", "c"), drafted("three", "d")
    before = set(repo.points())
    (first,), (second,) = repo.json("accept", "on")["accepted"], api.accept("two")
    assert (first["points"], first["diverged"], second.diverged) == (one.points, False, True)
    assert [each.point for each in api.accept(all=True, branch="idea")] == [three.point]
    assert repo.refs() == {
        "heads/master": one.point,
        f"heads/diverged/master/{two.point[:12]}": two.point,
        "heads/idea": three.point,
    }
    assert set(repo.points()) == before and api.accept("one") == []
    assert drafted("one", "later").parents == [one.point]


def test_accepting_part_of_a_line_leaves_the_rest_private(repo, project, drafted):
    work, chat = drafted("s1", "work", "chat").points
    assert accept_points(project, [work])[0].points == [work]
    assert [[point.id for point in line.points] for line in draft_lines(project)] == [[chat]]
    assert repo.contents(MASTER) == ["work", "re-work"]


def test_a_dropped_session_never_comes_back(home, repo, api, drafted):
    drafted("kept", "fine")
    chat = drafted("chat", "a", "b")
    Claude(home, repo, "chat").turn("c")
    assert repo.json("drop", "ch") == {"points": chat.points, "unsaved": 2, "branches": {}, "published": 0}
    repo.git("gc", "-q", "--prune=now")
    assert api.import_sessions().points == [] and not api.search("re-a").hits
    assert [each.id for each in api.sessions()] == ["kept"]
    assert drafted("chat", "later").parents == []
    assert sorted(repo.contents()) == ["fine", "later", "re-fine", "re-later"] and not api.doctor().damage


def test_a_session_goes_on_from_below_a_dropped_point(repo, api, drafted):
    first, second = drafted("s1", "a", "b").points
    api.session("reader").resume(second)
    assert api.drop(second).points == [second]
    assert drafted("s1", "c").parents == api.session("reader").stash([message("x")]).parents == [first]


def test_dropping_a_save_moves_its_branch_back_and_makes_its_drafts_private_again(home, repo, api, drafted):
    draft = drafted("s1", "a").point
    for root in (None, "root"):
        root = root and api.session().stash([message(root)]).point
        saved = api.session().stash(transcript=Claude(home, repo).turn(f"on {root}").path)
        assert api.drop(saved.point).branches == {"master": root}
        assert list(repo.refs("refs/points/sessions/").values()) == [draft]


def test_dropping_a_join_keeps_what_it_joined(repo, api):
    api.session("late").resume()
    tips = [api.session(name).stash([message(name)]).point for name in ("first", "late")]
    before = repo.refs()
    api.session("join").resume(join=True)
    api.session("join").stash([message("join")])
    api.drop("join")
    assert repo.refs() == before and set(repo.points()) == set(tips)


def test_drop_refuses_published_points_and_those_that_others_build_on(repo, remote, api):
    published = api.session("a").stash([message("one")]).point
    api.push()
    api.session("b").stash([message("two")])
    api.session("c").stash([message("three")])
    before = repo.refs()
    for target, cause in ((published, "published"), ("a", "published"), ("b", "three"), ("z", "no Session")):
        with pytest.raises(PointError, match=cause):
            api.drop(target)
    assert repo.refs() == before
    assert api.drop("b", "c").branches == {"master": published}


def test_after_a_persons_resume_later_points_show_and_are_not_called_diverged(repo, api):
    first = repo.stash("first")["point"]
    repo.point("resume")
    later = repo.stash("later", session="agent")["point"]
    assert [each["id"] for each in repo.json("log")["points"]] == [later, first]
    status = repo.json("status")
    assert (status["unjoined"], status["behind"], status["unpublished"]) == ({}, 1, 2)
    text = repo.point("status").stdout
    assert "Diverged" not in text and "1 later Point" in text


def test_the_count_of_unsaved_sessions_follows_their_transcripts_and_saves(home, repo, api, drafted):
    def counted():
        os.utime(Claude(home, repo).path, (0, 0))  # or it would be too new for the cache
        (count,) = {api.session().status().unsaved_sessions for _ in range(2)}
        return count

    Claude(home, repo, "s1").turn("a")
    assert counted() == 1
    drafted("s1")
    assert counted() == 0
    Claude(home, repo, "s1").turn("b")
    assert counted() == 1
    drafted("s1")
    assert counted() == 0
    shutil.rmtree(repo.path / ".git/point/sessions")
    api.session("s1").stash([message("other")])
    assert counted() == 1
    drafted("s1")
    assert counted() == 0
    assert b"saved" in (repo.path / ".git/point/cache/unsaved").read_bytes()
    for damage in ("", "0 ", '7 {"a": 1'):
        repo.write(".git/point/cache/unsaved", damage)
        assert counted() == 0


def test_a_transcript_that_changes_within_a_tick_of_the_clock_is_read_again(home, repo, api, drafted):
    drafted("s1", "a")
    path = Claude(home, repo).path
    os.utime(path, (tick := time.time() + 60, tick))
    assert api.session().status().unsaved_sessions == 0
    path.write_text(path.read_text().replace('"a"', '"b"'))
    os.utime(path, (tick, tick))
    assert api.session().status().unsaved_sessions == 1


def test_a_remote_that_was_behind_is_unjoined_once_the_branch_leaves_it(repo, api):
    root, seen, _ = (api.session().stash([message(text)]).point for text in ("root", "seen", "later"))
    repo.git("update-ref", "refs/points/remotes/origin/master", seen)
    assert [api.session("new").status().unjoined for _ in range(2)] == [{}, {}]
    repo.git("update-ref", MASTER, root)
    assert api.session("new").status().unjoined == {"origin/master": seen}


def test_the_time_of_an_unsaved_session_is_in_utc(home, repo, api):
    row = claude_row("u", "user", "Hi", cwd=str(repo.path), timestamp="2026-03-01T15:30:00+05:30")
    append(Claude(home, repo).path, row)
    assert [each.updated for each in api.sessions()] == ["2026-03-01T10:00:00Z"]


def test_an_unsaved_session_is_titled_by_the_words_after_a_command(home, repo, api):
    typed = "<command-name>/fix</command-name>\n<command-args>the exporter drops rows</command-args>"
    rows = (
        claude_row(id, "user", text, cwd=str(repo.path)) for id, text in [("a", typed), ("b", "commit this")]
    )
    append(Claude(home, repo).path, *rows)
    assert [each.title for each in api.sessions()] == ["/fix the exporter drops rows"]
