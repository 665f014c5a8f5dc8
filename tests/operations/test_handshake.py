"""Real git makes the commits."""

import os
import shlex

import pytest

import pointgit
from pointgit import PointError
from pointgit.hooks import installer
from pointgit.operations.commit import capture
from pointgit.operations.commit import capture as finish
from pointgit.operations.project import Project
from pointgit.operations.save.session import Identity
from support import REF_FORMAT, Repo, jsonl, message

NO_HOOKS = ["-c", "core.hooksPath=/dev/null"]


class Agent:
    """A Session with a growing log. Its steps run in this process, and only the hooks start another."""

    def __init__(self, repo, name="agent"):
        self.repo, self.name, self.log = repo, name, repo.path.parent / f"{name}.jsonl"
        self.log.touch()
        self.do(lambda project, _: installer.install(project.git))

    def do(self, operation, *args, **options):
        project = Project(self.repo.path, dict(os.environ))
        try:
            return operation(project, Identity(self.name), *args, **options)
        finally:
            project.close()

    def say(self, text):
        with self.log.open("a") as file:
            file.write(jsonl(text))

    def prepare(self, text="why", stage="work"):
        if stage:
            self.repo.write(f"{stage}.txt", f"{stage}\n")
            self.repo.git("add", f"{stage}.txt")
        self.say(text)
        return self.do(capture.prepare, transcript=self.log)

    def git(self, *args, **options):
        return self.repo.run_git(*args, env={"POINT_SESSION": self.name, "GIT_EDITOR": "true"}, **options)

    def commit(self, *args, before=(), **options):
        self.git(*before, "commit", "-m", "Do the work", *args, **options)
        return self.repo.git("rev-parse", "HEAD")

    def finish(self):
        return self.do(finish.finish)

    def stash(self, events=None):
        with pointgit.open(self.repo.path) as opened:
            return opened.session(self.name).stash(events, transcript=None if events else self.log)


def links(repo):
    return [repo.manifest(point)["git"]["commit"] for point in repo.points()]


def hook(repo, name, script):
    repo.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def side_branch(repo, name="side.txt"):
    repo.git("checkout", "-q", "-b", "side")
    id = repo.commit("Side", {name: "side\n"})
    repo.git("checkout", "-q", "main")
    return id


def submodule(repo, tmp):
    outer = Repo.init(tmp / "outer")
    outer.git("submodule", "add", "-q", repo.path, "inner")
    return Repo(outer.path / "inner")


def merging(repo, tmp):
    side_branch(repo)
    repo.git("merge", "-q", "--no-ff", "--no-commit", "side")
    return repo


def without_reflog(repo, tmp):
    repo.git("config", "core.logAllRefUpdates", "false")
    if REF_FORMAT == "files":
        (repo.path / ".git/logs/HEAD").unlink()
    else:
        repo.git("reflog", "drop", "HEAD")
    return repo


PLACES = {
    "plain": lambda repo, tmp: repo,
    "first commit": lambda repo, tmp: Repo.init(tmp / "new"),
    "sha-256": lambda repo, tmp: Repo.init(tmp / "new", "--object-format=sha256"),
    "merge": merging,
    "detached": lambda repo, tmp: repo.git("checkout", "-q", "--detach") or repo,
    "linked worktree": lambda repo, tmp: repo.worktree(tmp / "linked dir", "-b", "side"),
    "submodule": submodule,
    "no reflog": without_reflog,
}


@pytest.mark.parametrize("hooks", [True, False])
@pytest.mark.parametrize(
    ("place", "flags"),
    [
        *((place, []) for place in PLACES),
        ("plain", ["--no-verify"]),
        ("plain", ["--amend"]),
        ("no reflog", ["--amend"]),
    ],
)
def test_the_commit_gets_exactly_one_point(repo, tmp_path, place, flags, hooks):
    repo = PLACES[place](repo, tmp_path)
    agent = Agent(repo)
    base = agent.prepare().base
    commit = agent.commit(*flags, before=() if hooks else NO_HOOKS)
    assert links(repo) == [commit] * hooks
    saved = agent.finish()
    assert (saved.commit, saved.title, saved.type) == (commit, "Do the work", "commit")
    assert agent.finish() == saved
    assert links(repo) == [commit] and repo.contents() == ["why"]
    manifest = repo.manifest()
    assert (manifest["git"]["head"], manifest["parents"]) == (base, [])
    assert "work.txt" in [file["path"] for file in manifest["change"]["files"]]
    assert repo.git("log", "-1", "--format=%B") == "Do the work"


def test_finish_finds_the_commit_one_commit_late(repo):
    agent = Agent(repo)
    agent.prepare()
    commit = agent.commit(before=NO_HOOKS)
    agent.commit("--allow-empty", before=NO_HOOKS)
    assert agent.finish().commit == commit


def test_the_next_prepare_links_a_commit_that_was_never_finished(repo):
    agent, commits = Agent(repo), []
    for text in ("one", "two"):
        agent.prepare(text, stage=text)
        commits.append(agent.commit(before=NO_HOOKS))
    agent.finish()
    assert (links(repo), repo.contents()) == (commits, ["one", "two"])


def moved_base(agent, git):
    agent.repo.git("stash", "-q")
    git("commit", "--allow-empty", "-m", "Other")
    agent.repo.git("stash", "pop", "-q", "--index")
    git("commit", "-m", "Same tree")


def with_dash_a(agent, git):
    agent.repo.write("README.md", "edited\n")
    git("commit", "-a", "-m", "More")


def with_a_path(agent, git):
    agent.repo.write("README.md", "edited\n")
    git("commit", "-m", "Other", "README.md")


def formatter(agent, git):
    hook(agent.repo, "pre-commit", "echo formatted > work.txt; git add work.txt")
    agent.repo.write("work.txt", "formatted\n"), agent.repo.git("add", "work.txt")
    git("commit", "-m", "Formatted")


def failed_then_unrelated(agent, git):
    assert git("commit", "-m", "", check=False).returncode
    agent.repo.git("reset", "-q")
    git("commit", "--allow-empty", "-m", "Unrelated")


def expired(agent, git):
    for path in agent.repo.path.glob(".git/point/captures/*.pending"):
        os.utime(path, (path.stat().st_mtime - 3601,) * 2)
    git("commit", "-m", "Late")


def never_committed(agent, git):
    pass


@pytest.mark.parametrize("hooks", [True, False])
@pytest.mark.parametrize(
    "then", [moved_base, with_dash_a, with_a_path, formatter, failed_then_unrelated, expired, never_committed]
)
def test_another_commit_gets_no_point_and_no_event_is_lost(repo, then, hooks):
    agent = Agent(repo)
    agent.prepare()
    then(agent, lambda *args, **options: agent.git(*(() if hooks else NO_HOOKS), *args, **options))
    with pytest.raises(PointError, match="no Commit Point"):
        agent.finish()
    assert repo.refs() == {}
    assert agent.stash().commit is None
    assert repo.contents() == ["why"]


@pytest.mark.parametrize("mode", ["hooks", "no hooks", "no reflog"])
@pytest.mark.parametrize("replay", ["cherry-pick", "rebase", "revert"])
def test_a_replay_that_makes_the_captured_tree_from_the_base_gets_no_point(repo, replay, mode):
    if replay == "revert":
        repo.commit("Add", {"work.txt": "work\n"})
        repo.git("rm", "-q", "work.txt")
        repo.commit("Remove")
    else:
        repo.git("checkout", "-q", "-b", "side")
        repo.commit("Side", {"work.txt": "work\n"})
        repo.git("checkout", "-q", "main")
        repo.commit("Main", {"main.txt": "main\n"})
    if mode == "no reflog":
        without_reflog(repo, None)
    agent = Agent(repo)
    tree = agent.prepare().tree
    repo.git("reset", "-q", "--hard")
    command = {"cherry-pick": ["side"], "rebase": ["main", "side"], "revert": ["--no-edit", "HEAD"]}[replay]
    agent.git(*(NO_HOOKS if mode == "no hooks" else ()), replay, *command)
    assert repo.git("rev-parse", "HEAD^{tree}") == tree
    with pytest.raises(PointError, match="no Commit Point"):
        agent.finish()
    assert repo.refs() == {}


def test_with_no_capture_python_does_not_start(repo):
    agent = Agent(repo)
    agent.prepare()
    agent.do(finish.cancel)
    repo.write(".git/point/captures/launch", "touch started\n")
    agent.commit()
    assert repo.refs() == {} and not (repo.path / "started").exists()


def test_abandoned_captures_start_python_once_and_lose_no_event(repo):
    agents = [Agent(repo, name) for name in "ab"]
    for agent in agents:
        agent.prepare(f"from {agent.name}")
    launcher = repo.path / ".git/point/captures/launch"
    launcher.write_text("echo >>../starts\n" + launcher.read_text())
    for number in range(3):
        repo.commit(files={"other.txt": str(number)})
    assert (repo.path / "../starts").read_text() == "\n" and repo.refs() == {}
    agents[0].stash()
    agents[1].prepare("again", stage="more")
    commit = agents[1].commit()
    assert (links(repo), repo.contents()) == ([None, commit], ["from a", "from b", "again"])


@pytest.mark.parametrize("committer", ["b", "stranger", None])
def test_two_sessions_in_one_worktree_never_get_each_others_commit(repo, committer):
    a, b = Agent(repo, "a"), Agent(repo, "b")
    a.prepare("from a"), b.prepare("from b")
    commit = repo.commit(env={"POINT_SESSION": committer})
    for agent in (a, b):
        if agent.name == committer:
            assert agent.finish().commit == commit
        else:
            with pytest.raises(PointError, match="another Session"):
                agent.finish()
    assert repo.contents() == ["from b"] * (committer == "b")


def test_with_hooks_off_a_commit_that_two_captures_match_goes_to_neither(repo):
    a, b = Agent(repo, "a"), Agent(repo, "b")
    a.prepare("from a"), b.prepare("from b")
    b.commit(before=NO_HOOKS)
    for agent in (a, b):
        with pytest.raises(PointError, match="another Session"):
            agent.finish()


def test_an_unknown_committer_links_the_only_capture_that_matches(repo):
    a, b = Agent(repo, "a"), Agent(repo, "b")
    a.prepare("from a", stage="a"), b.prepare("from b", stage="b")
    assert links(repo) == [] and [repo.commit()] == links(repo)
    assert repo.contents() == ["from b"]


def test_two_sessions_in_two_worktrees_each_get_their_own(repo, tmp_path):
    a, b = Agent(repo, "a"), Agent(repo.worktree(tmp_path / "other"), "b")
    a.prepare("from a"), b.prepare("from b")
    commits = [b.repo.commit("B"), a.repo.commit("A")]
    assert (links(repo), repo.contents()) == (commits, ["from b", "from a"])


def test_a_stash_between_prepare_and_commit_absorbs_the_capture(repo):
    agent = Agent(repo)
    agent.prepare("one")
    agent.say("two")
    agent.stash()
    commit = agent.commit()
    agent.say("three")
    agent.stash()
    assert (links(repo), repo.contents()) == ([None, commit, None], ["one", "two", "three"])


@pytest.mark.parametrize("stashed", [["one", "two"], ["two"]])
def test_a_stash_absorbs_given_events_whether_or_not_it_repeats_them(repo, stashed):
    agent = Agent(repo)
    agent.do(capture.prepare, [message("one")])
    agent.stash([message(text) for text in stashed])
    commit = agent.commit("--allow-empty")
    assert (links(repo), repo.contents()) == ([None, commit], ["one", "two"])


def test_stash_commit_links_the_commit_that_a_formatter_changed(repo):
    agent = Agent(repo)
    agent.prepare()
    formatter(agent, agent.git)
    saved = repo.json("stash", "--commit", "HEAD", session="agent")
    assert agent.finish().point == saved["point"]
    assert (links(repo), repo.contents()) == ([repo.git("rev-parse", "HEAD")], ["why"])


@pytest.mark.parametrize("step", ["cancel", "finish"])
def test_cancelling_keeps_events_from_stdin_at_the_path_it_names(repo, step):
    repo.point("capture", "prepare", "-", input=jsonl("precious"))
    done = repo.point("capture", step, check=False)
    assert done.returncode == (step == "finish")
    repo.point(
        "stash", next(word for word in shlex.split(done.stdout + done.stderr) if word.endswith(".jsonl"))
    )
    assert repo.contents() == ["precious"]


def test_a_native_transcript_needs_naming_only_at_prepare(repo):
    repo.point("init")
    row = {"type": "user", "uuid": "u1", "sessionId": "s1", "parentUuid": None, "message": message("why")}
    repo.point("capture", "prepare", "--transcript", repo.write("../s1.jsonl", jsonl(row)), "-m", "Own title")
    commit = repo.commit()
    saved = repo.json("capture", "finish")
    assert (saved["commit"], saved["title"], repo.manifest()["source"]["session"]) == (
        commit,
        "Own title",
        "s1",
    )
    repo.commit("Later")
    assert repo.error("capture", "finish")["kind"] == "capture"


def test_an_empty_segment_prepares_no_placeholder(repo):
    with pytest.raises(PointError, match="no new events"):
        (agent := Agent(repo)).do(capture.prepare, transcript=agent.log)
    agent.commit("--allow-empty")
    assert repo.refs() == {}


def test_point_commit_keeps_another_sessions_capture_off_its_commit(repo):
    agent = Agent(repo, "a")
    agent.prepare()
    repo.point("commit", "-m", "Theirs", session="b")
    with pytest.raises(PointError, match="another Session"):
        agent.finish()


@pytest.mark.parametrize("how", ["handshake", "point commit", "stash --commit"])
def test_a_commit_is_linked_even_when_its_session_has_saved_everything(repo, how):
    agent = Agent(repo)
    agent.say("why")
    saved = agent.stash()
    source = ["--transcript", agent.log]
    if how == "point commit":
        repo.point("commit", "-m", "Work", repo.write("new", "x"), *source, session="agent")
    elif how == "handshake":
        agent.do(capture.prepare, transcript=agent.log)
        agent.commit("--allow-empty")
    else:
        repo.point("stash", "--commit", "HEAD", *source, session="agent")
        assert repo.error("stash", "--commit", "HEAD", *source, session="agent")["kind"] == "empty"
    assert links(repo) == [None, repo.git("rev-parse", "HEAD")]
    assert (repo.manifest()["parents"], repo.events()) == ([saved.point], [])


def test_a_given_event_that_only_resembles_a_captured_one_is_kept(repo):
    agent = Agent(repo)
    agent.do(capture.prepare, [message("test"), message("continue")])
    agent.stash([message("continue"), message("done")])
    assert repo.contents() == ["test", "continue", "continue", "done"]


def test_a_second_segment_replaces_the_first_and_loses_nothing(repo):
    def prepare(*texts):
        return repo.json("capture", "prepare", "-", input=jsonl(*texts))["kept"]

    assert [prepare("one"), prepare("one", "draft")] == [None, None]
    repo.error("capture", "prepare", "-", input="{")
    assert not list((repo.path / ".git/point/kept").iterdir())
    kept = prepare("one", "corrected")
    repo.commit()
    repo.point("capture", "finish")
    assert repo.contents() == ["one", "corrected"]
    repo.point("stash", kept)
    assert repo.contents()[2:] == ["one", "draft"]


def test_a_session_named_by_a_program_is_known_to_the_hook_that_its_commit_starts(repo, monkeypatch):
    monkeypatch.setenv("POINT_SESSION", "outer")
    agent = Agent(repo, "inner")
    agent.prepare()
    assert [repo.commit()] == links(repo)


def test_a_commit_made_before_a_resume_is_linked_where_the_session_stood(repo, api):
    agent = Agent(repo)
    agent.do(capture.prepare, [message("why")])
    agent.commit("--allow-empty", before=NO_HOOKS)
    api.session("agent").resume(branch="idea")
    assert agent.finish().branch == "master"


def test_bad_input_to_stash_commit_does_not_claim_the_capture(repo):
    agent = Agent(repo)
    agent.prepare()
    agent.commit("--allow-empty", "--only")
    repo.error("stash", "--commit", "HEAD", "-", input="{", session="agent")
    with pytest.raises(PointError, match="no Commit Point"):
        agent.finish()


def test_cancelling_keeps_only_what_no_transcript_holds_and_the_hint_names_the_transcript(repo):
    agent = Agent(repo)
    agent.prepare("logged")
    with pytest.raises(PointError) as raised:
        agent.finish()
    assert f"point stash --transcript {agent.log}" in raised.value.hint
    agent.do(capture.prepare, transcript=agent.log), agent.do(capture.prepare, [message("given")])
    assert agent.do(finish.cancel).kept.read_text().count("\n") == 1


@pytest.mark.parametrize("hooks", [True, False])
def test_a_revert_concluded_after_a_conflict_gets_no_point(repo, hooks):
    middle = repo.commit("Two", {"README.md": "two\n"})
    repo.commit("Three", {"README.md": "three\n"})
    repo.run_git("revert", middle, check=False)
    repo.write("README.md", "mended\n"), repo.git("add", "README.md")
    agent = Agent(repo)
    agent.prepare()
    agent.git(*(() if hooks else NO_HOOKS), "revert", "--continue")
    with pytest.raises(PointError, match="revert"):
        agent.finish()


def test_a_long_commit_title_is_redacted_before_it_is_cut(repo, api):
    secret = "gh" + "p_" + "a1B2c3D4e5F6" * 3
    session = api.session("s")
    session.prepare([message("why")])
    repo.commit("x" * 985 + f" {secret}")
    title = session.finish().title
    assert secret[:12] not in title and len(title) <= 1000


def test_a_point_cannot_be_the_commit_of_a_commit_point(repo):
    point = repo.stash("one")["point"]
    done = repo.point("stash", "--commit", point, "-", input=jsonl("two"), check=False)
    assert "not a code commit" in done.stderr and repo.points() == [point]
