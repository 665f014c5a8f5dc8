"""The concepts that Point stands on, as a user sees them through the command and real git."""

import json
import re

import pytest

from skill_text import SKILL
from support import Repo, forge, jsonl, message, snapshot
from transcripts import append


@pytest.fixture
def remote(repo, tmp_path):
    remote = Repo.init(tmp_path / "remote.git", "--bare")
    repo.git("remote", "add", "origin", remote.path)
    return remote


def commit_with_session(repo, *source, **options):
    """Run the handshake around a commit of one new file, and give what `finish` reports."""
    repo.write("retry.py", "retries = 3\n")
    repo.git("add", "retry.py")
    repo.point("capture", "prepare", *source, **options)
    repo.commit("Bound retries")
    return repo.json("capture", "finish")


def objects(repo):
    return set(repo.git("cat-file", "--batch-all-objects", "--batch-check").splitlines())


def test_events_of_any_type_keep_their_fields_and_order_in_every_view(repo):
    events = [
        {"type": "whiteboard", "id": "z", "strokes": [[0, 1], [2, 3]], "content": "first sketch"},
        message("second thought", "reviewer", id="a", mood={"sure": False}),
        {"type": "third-kind"},
    ]
    repo.stash(*events)
    for format in ("text", "markdown"):
        shown = repo.point("resume", "--format", format).stdout
        assert re.search("first sketch.*second thought.*third-kind", shown, re.S)
    assert repo.point("show", "--format", "jsonl").stdout == jsonl(*events)


def test_a_point_belongs_to_no_session_and_many_can_continue_from_it(repo, api):
    shared = api.session("author", agent="one").stash([message("shared")]).point
    readers = {agent: api.session(f"reader-{agent}", agent=agent) for agent in ("two", "three")}
    for agent, reader in readers.items():
        assert [point.id for point in reader.resume(shared, branch=agent)] == [shared]
    for agent, reader in readers.items():
        saved = reader.stash([message(agent)])
        assert saved.parents == [shared]
        assert repo.contents(saved.point) == ["shared", agent]
        assert repo.manifest(saved.point)["source"]["agent"] == agent


def test_a_stash_a_commit_and_a_resume_each_start_a_new_segment(repo, home):
    repo.point("init")
    log = home / "log.jsonl"
    append(log, message("from the start"))
    repo.point("stash", "--transcript", log)
    append(log, message("after the stash"))
    commit_with_session(repo, "--transcript", log)
    append(log, message("after the commit"))
    repo.point("stash", "--transcript", log)
    append(log, message("Thanks."), message("Welcome.", "assistant"))
    repo.point("resume", "--transcript", log)
    append(log, message("after the resume"))
    repo.point("stash", "--transcript", log)
    assert [repo.contents("-1", point) for point in repo.points("refs/points/heads/master")] == [
        ["from the start"],
        ["after the stash"],
        ["after the commit"],
        ["after the resume"],
    ]


def test_point_branches_and_git_branches_of_one_name_ignore_each_other(repo):
    root = repo.stash("on main")["point"]
    repo.git("switch", "-q", "-c", "idea")
    assert repo.stash("on the Git branch")["branch"] == "master"
    repo.point("resume", root, "--branch", "idea")
    repo.git("switch", "-q", "main")
    repo.git("branch", "-D", "idea")
    code = snapshot(repo)
    assert repo.stash("on the Point Branch")["branch"] == "idea"
    assert repo.contents("refs/points/heads/idea") == ["on main", "on the Point Branch"]
    assert snapshot(repo) == code


def test_moving_a_branch_writes_no_object_and_leaves_its_points_readable(repo):
    old, new = (repo.stash(text)["point"] for text in ("old", "new"))
    repo.point("branch", "kept", new)
    before = objects(repo)
    repo.point("branch", "-f", "master", old)
    assert repo.refs("refs/points/heads/") == {"master": old, "kept": new}
    assert objects(repo) == before
    assert repo.point("show", new, "--format", "jsonl").stdout == jsonl("new")


def test_a_resume_changes_only_the_parents_of_the_next_save(repo, remote):
    repo.git("switch", "-q", "-c", "feature/login")
    repo.commit("Log in", {"login.py": "pass\n"})
    old, new = (repo.stash(text)["point"] for text in ("old", "new"))
    repo.git("switch", "-q", "main")
    repo.write("README.md", "not committed\n")
    before = snapshot(repo), objects(repo)
    for arguments in ([], ["--join"], [new, old], [old]):
        repo.point("resume", *arguments)
        assert (snapshot(repo), objects(repo)) == before
        assert repo.refs("refs/points/heads/") == {"master": new}
        assert remote.refs("refs/") == {}
    assert repo.stash("next")["parents"] == [old]


def test_a_commit_point_is_a_stash_point_that_also_names_a_commit(repo):
    repo.point("init")
    stash = repo.stash("plan")["point"]
    linked = commit_with_session(repo, "-", input=jsonl("do it"))["point"]
    assert len({repo.git("ls-tree", "--name-only", point) for point in (stash, linked)}) == 1
    first, second = repo.manifest(stash), repo.manifest(linked)
    assert first.keys() == second.keys() - {"change"}
    assert (first["type"], first["git"]["commit"]) == ("stash", None)
    base, head = repo.git("rev-parse", "HEAD^", "HEAD").split()
    assert second["type"] == "commit"
    assert second["git"] == {"branch": "main", "head": base, "dirty": True, "commit": head}


def test_context_history_and_code_history_share_no_commit(repo, remote):
    repo.point("init")
    stash = repo.stash("plan")["point"]
    saved = commit_with_session(repo, "-", input=jsonl("do it"))
    assert repo.points() == [stash, saved["point"]]
    assert repo.git("log", "--format=%B").split() == ["Bound", "retries", "First"]
    repo.point("push")
    assert remote.run_git("cat-file", "-e", saved["commit"], check=False).returncode
    assert saved["commit"] in remote.point("resume", "--format", "jsonl").stdout
    remote.fsck()


def test_only_a_push_publishes_and_it_makes_no_new_point(repo, remote):
    repo.point("init")
    repo.stash("plan")
    saved = commit_with_session(repo, "-", input=jsonl("do it"))
    repo.git("push", "-q", "origin", "main")
    assert not saved["published"] and remote.refs() == {}
    before = objects(repo)
    repo.point("push")
    assert objects(repo) == before == objects(remote)
    assert remote.refs() == {"heads/master": saved["point"]}
    assert json.loads(repo.point("status", "--json").stdout)["published"]


def test_a_point_with_two_parents_records_both_twice_and_merges_nothing(repo):
    ids = forge(repo, {"one": [], "two": []})
    for parents in ([ids["one"], ids["two"]], [ids["two"], ids["one"]]):
        restored = repo.json("resume", *parents)["points"]
        assert sorted(point["events"][0]["content"] for point in restored) == ["one", "two"]
        point = repo.stash("the decision")["point"]
        assert repo.git("rev-parse", f"{point}^@").split() == repo.manifest(point)["parents"] == parents
        assert repo.events(point) == [message("the decision")]


@pytest.mark.parametrize(
    "disagree",
    [list.reverse, list.pop, lambda parents: parents.append(parents[0])],
    ids=["order", "one missing", "one too many"],
)
def test_a_point_whose_two_lists_of_parents_disagree_is_rejected_below_a_sound_tip(repo, remote, disagree):
    def edit(name, files):
        if name == "joined":
            disagree(files["manifest.json"]["parents"])

    graph = {"one": [], "two": [], "joined": ["one", "two"], "tip": ["joined"]}
    bad = forge(remote, graph, edit=edit)["joined"]
    for error in (remote.error("resume"), remote.error("show", bad), repo.error("fetch")):
        assert re.search(f"{bad[:12]}.*parents", error["message"])
    assert repo.refs() == {}


def test_with_no_argument_a_resume_goes_back_to_master(repo):
    root = repo.stash("accepted")["point"]
    repo.point("resume", "--branch", "experiment", session="s")
    repo.stash("tried", session="s")
    assert [point["id"] for point in repo.json("resume", session="s")["points"]] == [root]
    saved = repo.stash("next", session="s")
    assert (saved["branch"], saved["parents"]) == ("master", [root])


def test_an_id_resumes_detached_even_when_it_is_the_tip_of_master(repo):
    tip = repo.stash("accepted")["point"]
    repo.point("resume", tip)
    saves = [repo.stash(text) for text in ("a look", "another")]
    assert repo.points(saves[1]["point"]) == [tip, *(saved["point"] for saved in saves)]
    assert repo.refs("refs/points/heads/") == {"master": tip}


def test_the_git_relation_is_the_state_at_the_capture_and_not_at_the_commit(repo):
    repo.point("init")
    repo.git("switch", "-q", "-c", "feature/login")
    repo.git("add", "--all")  # the copies of the Skill
    base = repo.git("rev-parse", "HEAD")
    repo.point("capture", "prepare", "-", input=jsonl("do it"))
    repo.git("switch", "-q", "-c", "later")
    commit = repo.commit()
    assert repo.git("status", "--porcelain") == ""
    assert repo.manifest()["git"] == {
        "branch": "feature/login",
        "head": base,
        "dirty": True,
        "commit": commit,
    }


@pytest.mark.parametrize("differs", ["base", "tree"])
def test_the_hook_alone_links_nothing_unless_both_base_and_tree_match(repo, differs):
    repo.point("init")
    repo.commit("Second")
    repo.point("capture", "prepare", "-", input=jsonl("stale"))
    if differs == "base":
        repo.git("reset", "-q", "--soft", "HEAD^")
    repo.commit(files={"other.txt": "x"} if differs == "tree" else None)
    assert repo.refs() == {}


def test_a_cancelled_capture_reaches_neither_the_same_commit_nor_the_next_capture(repo):
    repo.point("init")
    repo.point("capture", "prepare", "-", input=jsonl("given up"))
    repo.point("capture", "cancel")
    repo.commit("The same base and tree")
    assert repo.refs() == {}
    commit_with_session(repo, "-", input=jsonl("do it"))
    assert repo.contents() == ["do it"]


def test_with_no_session_at_hand_no_command_makes_a_placeholder(repo):
    repo.point("init")
    for command in ("stash", "stash --commit HEAD", "capture prepare"):
        assert repo.error(*command.split())["kind"] == "session"
    repo.commit()
    assert repo.error("capture", "finish")["kind"] == "capture"
    assert repo.refs() == {}


@pytest.mark.parametrize("intent", ["save", "resume", "continue", "another direction", "commit", "publish"])
def test_the_description_that_selects_the_skill_names_each_intent(intent):
    description = re.search(r"^description: .*Use when (.*)", SKILL.read_text("utf-8"), re.M)[1]
    assert intent in description
