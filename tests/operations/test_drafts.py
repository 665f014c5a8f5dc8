import os
from collections import Counter
from contextlib import closing

import pytest

from claude_sessions import Claude
from pointgit.model.events import manifest_problem
from pointgit.operations.project import Project
from pointgit.operations.save.drafts import catch_up, newest_point, note_brief, published_tips
from support import chain, forge, message
from transcripts import claude_call, claude_result, claude_row

MASTER = "refs/points/heads/master"


@pytest.fixture
def project(repo):
    with closing(Project(repo.path, dict(os.environ))) as opened:
        yield opened


@pytest.fixture
def agent(home, repo):
    return Claude(home, repo)


def pins(repo):
    return list(repo.refs("refs/points/sessions/").values())


def test_each_missed_turn_is_a_draft_that_only_the_sessions_ref_keeps(repo, api, project, agent):
    private = api.session().stash([message("unpublished")]).point
    first = catch_up(project, agent.turn("a").transcript)
    later = catch_up(project, agent.turn("b").turn("c").transcript)
    assert catch_up(project, agent.transcript) is None
    assert (repo.refs("refs/points/heads/"), pins(repo)) == ({"master": private}, [later.point])
    assert repo.points(later.point) == [first.point, *later.points]
    assert [repo.contents("-1", id) for id in later.points] == [["b", "re-b"], ["c", "re-c"]]
    manifest = repo.manifest(later.point)
    assert (manifest["source"]["automatic"], manifest["source"]["resumed"]) == (True, False)
    assert manifest["git"]["branch"] == "main" and manifest_problem(manifest) is None
    assert newest_point(project, "s1").id == later.point
    repo.git("gc", "-q", "--prune=now")
    repo.fsck()


def test_the_first_draft_builds_on_the_published_tips_of_its_brief(repo, api, project, agent):
    ids = forge(repo, {"root": [], "theirs": ["root"], "published": ["root"], "local": ["published"]})
    repo.git("update-ref", "refs/points/remotes/origin/master", ids["published"])
    repo.git("update-ref", "refs/points/remotes/origin/diverged/master/0123456789ab", ids["theirs"])
    note_brief(project, agent.transcript, published_tips(project, agent.transcript))
    draft = catch_up(project, agent.turn("a").transcript)
    assert draft.parents == [ids["published"], ids["theirs"]]
    note_brief(project, agent.transcript, [ids["root"]])
    assert catch_up(project, agent.turn("b").transcript).parents == [draft.point]


def test_an_explicit_save_builds_on_the_drafts_and_the_branch(repo, api, project, agent):
    draft = catch_up(project, agent.turn("a").transcript)
    other = api.session("other").stash([message("other")])
    saved = api.session().stash(transcript=agent.turn("b").path)
    assert (saved.parents, saved.events) == ([other.point, draft.point], 2)
    assert repo.refs() == {"heads/master": saved.point}
    api.session("other").stash([message("not read")])
    assert catch_up(project, agent.turn("c").transcript).parents == [saved.point]


def test_a_stash_with_nothing_new_puts_the_drafts_on_the_branch(repo, api, project, agent):
    catch_up(project, agent.turn("a").transcript)
    saved = api.session().stash(transcript=agent.path)
    assert (saved.events, saved.title, repo.contents(MASTER)) == (0, "a", ["a", "re-a"])


def test_a_resume_starts_a_new_line_and_the_old_one_stays_private(repo, api, project, agent):
    root = api.session().stash([message("root")]).point
    chat = catch_up(project, agent.turn("chat").transcript)
    api.session().resume(transcript=agent.path)
    draft = catch_up(project, agent.turn("work").transcript)
    assert draft.parents == [root] and repo.manifest(draft.point)["source"]["resumed"] is True
    assert api.session().stash(transcript=agent.turn("save").path).parents == [draft.point]
    assert pins(repo) == [chat.point] and "chat" not in repo.contents(MASTER)


def test_a_draft_does_not_bring_back_a_deleted_point(repo, api, project, agent):
    api.session().stash(transcript=agent.turn("a").path)
    api.delete_branch("master", force=True)
    assert catch_up(project, agent.turn("b").transcript).parents == []


def test_each_commit_gets_one_draft_commit_point(repo, project, agent):
    base, one, two = repo.git("rev-parse", "HEAD"), repo.commit("One"), repo.commit("Two")
    agent.turn("chat").add(claude_row("u", "user", "Commit both."))
    agent.add(*(row for n in "12" for row in (claude_call(n, "git commit"), claude_result(n, "ok"))))
    commits = [("1-result", one), ("2-result", two)]
    saved = catch_up(
        project, agent.add(claude_row("end", "assistant", "Done.")).transcript, commits=lambda _: commits
    )
    points = [project.load(id) for id in saved.points]
    assert [(p.title, p.event_count, p.manifest["git"]["commit"]) for p in points] == [
        ("chat", 2, None),
        ("One", 3, one),
        ("Two", 3, two),
    ]
    assert points[1].manifest["git"]["head"] == base and "change" in points[1].manifest
    assert catch_up(project, agent.transcript, commits=lambda _: commits) is None
    late = catch_up(project, agent.transcript, commits=lambda _: [("2-result", repo.commit("Three"))])
    assert (late.type, late.events, late.parents) == ("commit", 0, [saved.point])


def test_a_commit_that_the_handshake_linked_gets_no_second_point(repo, api, project, agent):
    api.session().prepare(transcript=agent.add(claude_call("c", "git commit")).path)
    commit = repo.commit()
    saved = catch_up(
        project, agent.add(claude_result("c", "ok")).transcript, commits=lambda _: [("c-result", commit)]
    )
    assert (saved.type, saved.events, repo.manifest(MASTER)["git"]["commit"]) == ("stash", 1, commit)


def test_a_capture_that_outlives_its_turn_builds_on_the_draft(repo, api, project, agent):
    api.session().prepare(transcript=agent.turn("a").path)
    draft = catch_up(project, agent.transcript)
    repo.commit()
    assert api.session().finish().parents == [draft.point]
    assert repo.contents(MASTER) == ["a", "re-a"]


@pytest.mark.parametrize("name", [None, "named"])
@pytest.mark.parametrize("order", ["hsih", "shih", "ishs", "hrhs", "hsuh"])
def test_hooks_the_skill_and_import_store_each_event_once(repo, api, project, agent, name, order):
    steps = {
        "h": lambda: catch_up(project, agent.transcript),
        "s": lambda: api.session(name).stash(transcript=agent.path),
        "u": lambda: api.session().stash(transcript=agent.path),
        "r": lambda: api.session(name).resume(transcript=agent.path),
        "i": api.import_sessions,
    }
    for number, step in enumerate(order):
        agent.turn(str(number))
        steps[step]()
    assert list(Counter(repo.contents()).values()) == [1] * 8
    api.session(name).stash(transcript=agent.turn("last").path)
    assert "r" in order or len(repo.contents(MASTER)) == 10


def test_a_fork_goes_on_from_the_draft_that_it_shares(home, repo, project, agent):
    shared = catch_up(project, agent.turn("a").transcript)
    catch_up(project, agent.turn("origin only").transcript)
    saved = catch_up(project, Claude(home, repo, "s2").turn("a").turn("fork").transcript)
    assert (saved.parents, saved.events) == ([shared.point], 2)


def test_a_session_goes_on_from_its_redacted_draft(repo, api, project, agent):
    catch_up(project, agent.turn("a", "marmalade").transcript)
    api.redact("marmalade")
    api.session().stash(transcript=agent.turn("b").path)
    assert len(repo.contents(MASTER)) == 4 and "marmalade" not in repo.contents()


def test_neither_a_draft_nor_a_save_after_it_reads_the_history(repo, api, project, agent):
    catch_up(project, agent.turn("before the resume").transcript)
    forge(repo, chain(100))
    api.session().resume(transcript=agent.path)
    read, reading = [], project.points.read
    project.points.close()
    project.points.read = lambda id: read.append(id) or reading(id)
    for text in "ab":
        catch_up(project, agent.turn(text).transcript)
    assert len(read) < 6
