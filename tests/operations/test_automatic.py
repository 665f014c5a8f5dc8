"""The runtimes' hooks, driven by their payloads."""

import json
import threading

import pytest

from hooked import Hooked, linked, messages
from pointgit.sessions import watched
from pointgit.sessions.state import record_for
from support import run
from transcripts import append, claude_row


@pytest.fixture
def agent(repo, api):
    api.init(runtimes=["claude-code"])
    return Hooked(repo, "s1").start()


def head(repo):
    return repo.git("rev-parse", "HEAD")


def test_each_turn_is_a_private_draft_with_its_answer_and_its_subagents(repo, agent):
    agent.shell = True
    agent.hear("One").answer("First").hear("Two")
    helper = agent.transcript.with_suffix("") / "subagents/agent-a1.jsonl"
    append(helper, claude_row("h1", "assistant", "Helping", isSidechain=True, agentId="a1"))
    agent.answer("Second").hook("SessionEnd")
    assert sorted(messages(repo)) == ["First", "Helping", "One", "Second", "Two"]
    assert len(repo.points()) == 3 and all(ref.startswith("sessions/") for ref in repo.refs())
    assert all(repo.manifest(point)["source"]["automatic"] for point in repo.points())


def test_the_hook_waits_for_an_answer_that_reaches_the_disk_late(repo, agent):
    agent.hear("Quick")
    threading.Timer(0.2, agent.say, ["assistant", "Late"]).start()
    agent.hook("Stop", last_assistant_message="Late")
    assert messages(repo) == ["Quick", "Late"]


def test_the_next_start_catches_up_on_a_session_killed_in_its_first_turn(repo, agent):
    agent.hear("Fix it").edit("a.py", "a = 1\n").call("git add a.py && git commit -m Fix")
    assert "Fix" in Hooked(repo, "s2").start().brief
    assert messages(repo) == ["Fix it"] and linked(repo) == {head(repo): "s1"}


def test_a_prompt_that_is_on_disk_before_the_start_stays_with_its_answer(repo, agent):
    Hooked(repo, "s2").hear("Early").start().answer()
    assert len(repo.points()) == 1


@pytest.mark.parametrize("name", [None, "named"])
def test_hooks_the_skill_and_import_store_each_event_once(repo, agent, name):
    agent.env["POINT_SESSION"] = name
    agent.hear("One").answer("First").hear("Two").call("point stash")
    Hooked(repo, "s2").start()
    agent.say("assistant", "Second")
    repo.point("import")
    agent.hear("Three").answer("Third").start()
    assert messages(repo) == agent.said
    assert messages(repo, "refs/points/heads/master") == ["One", "First", "Two"]


def test_a_start_watches_a_bounded_number_of_sessions_and_saves_one_before_it_lets_go(
    repo, agent, monkeypatch
):
    monkeypatch.setattr(watched, "KEPT", 1)
    agent.hear("Killed")
    Hooked(repo, "s2").start()
    assert messages(repo) == ["Killed"] and len(list(repo.path.glob(".git/point/watched/*"))) == 1
    agent.hear("Back").answer()
    assert messages(repo) == agent.said


@pytest.mark.parametrize("fault", ["payload", "state", "garbage"])
def test_a_failure_spares_the_agent_and_shows_in_status_until_it_is_mended(repo, api, agent, fault):
    agent.shell = True
    agent.hear("One").answer().hear("Two")
    with repo.open() as git:
        broken = agent.transcript if fault == "garbage" else record_for(git, "s1").directory / "state.json"
    before = broken.read_bytes()
    if fault != "payload":
        broken.write_bytes(b"\xff{\n")
    done = run(
        ["sh", "-c", agent.command("Stop")], repo.path, input="{" if fault == "payload" else agent.payload()
    )
    assert done.stdout + done.stderr == ""
    (failure,) = api.session("person").status().failures
    assert failure in repo.point("status").stdout
    broken.write_bytes(before)
    agent.answer()
    assert not api.session("person").status().failures and messages(repo) == agent.said


def test_a_fork_with_nothing_new_is_no_failure_and_links_only_its_own_commits(repo, api, agent):
    agent.hear("One").call("git commit -q --allow-empty -m One").write({"type": "novel"})
    agent.answer()
    first, fork = head(repo), Hooked(repo, "s2")
    rows = map(json.loads, agent.transcript.read_text().splitlines())
    append(fork.transcript, *({**row, "sessionId": "s2"} for row in rows))
    fork.start().hook("SessionEnd")
    assert not api.session("person").status().failures
    fork.hear("Two").call("git commit -q --allow-empty -m Two").answer()
    assert linked(repo) == {first: "s1", head(repo): "s2"} and messages(repo) == agent.said + fork.said


def test_a_hook_that_has_to_wait_lets_the_agent_go_on_and_finishes_later(repo, agent):
    script = repo.path / ".git/point/hooks/claude-code"
    impatient = "import pointgit.cli.hook as hook; hook._AGENT_SECONDS = 0.1\nrun_hook(*"
    script.write_text(script.read_text().replace("run_hook(*", impatient))
    agent.shell = True
    with repo.open() as git, record_for(git, "s1").lock():
        agent.hear("Wait").answer()
        assert repo.refs() == {}
    for _ in range(1000):
        if repo.refs():
            break
        threading.Event().wait(0.02)
    assert messages(repo) == agent.said


def test_the_end_of_a_turn_packs_when_that_is_due(repo, agent, monkeypatch):
    monkeypatch.setattr("pointgit.git.objects.packer._DUE_FILES", 0)
    agent.hear("Pack").answer()
    assert "in-pack: 4" in repo.git("count-objects", "-v") and messages(repo) == agent.said


def test_a_payload_of_another_runtime_is_left_alone(repo, agent, home):
    log = append(home / ".copilot/session-state/s1/events.jsonl", {"type": "user.message", "data": {}})
    agent.hook("Stop", transcript_path=str(log))
    assert repo.refs() == {} and not repo.json("status")["failures"]


@pytest.mark.parametrize(
    "command",
    [
        "git commit -m Work",
        "git -c core.hooksPath=/dev/null commit -m Work",
        "git commit -q -m 'Work: \"it\" is done' -m Body",
        'git commit -qm "Don\'t \\"stop\\"" && git status --short',
        "git commit -qm Work",
        "git commit -q -m \"$(cat <<'EOF'\nWork\n\nBody\nEOF\n)\"",
        "echo Work >../message; git commit -q -F ../message",
        "git commit -q --amend --no-edit",
        "git commit -m Work && false",
        "echo 'git com''mit -m Work' >../release; sh ../release",
        "git worktree add -q ../s && git -C ../s commit -q --allow-empty -m Side && git merge -q s",
        "git commit -m Work && point stash",
    ],
)
def test_an_agents_commit_gets_a_draft_commit_point(repo, agent, command):
    agent.hear("Work").edit("a.py", "a = 1\n").call("git add a.py").call(command).answer().hook("SessionEnd")
    assert linked(repo) == {head(repo): "s1"} and messages(repo) == agent.said
    assert "stash" in command or (len(repo.points()), list(repo.refs("refs/points/heads/"))) == (1, [])


def test_a_commit_before_a_save_in_the_same_turn_is_still_linked(repo, agent):
    agent.hear("Work").call("git commit -q --allow-empty -m Work").call("point stash").answer()
    assert linked(repo) == {head(repo): "s1"}


def test_each_of_several_commits_in_a_turn_gets_its_point(repo, agent):
    commit = "git commit --allow-empty"
    agent.hear("Work").call(f"{commit} -m One && {commit} -qm Two").call(f"{commit} -qm Three").answer()
    assert list(linked(repo)) == repo.git("rev-list", "--reverse", "-3", "HEAD").split()


@pytest.mark.parametrize("hooks", ["", "-c core.hooksPath=/dev/null"])
def test_the_handshake_keeps_its_one_point_on_the_branch(repo, agent, hooks):
    agent.hear("Work").call("point capture prepare").call(
        f"git {hooks} commit --allow-empty -m Work"
    ).answer()
    assert linked(repo) == {head(repo): "s1"} and repo.manifest()["git"]["commit"] == head(repo)


PERSON = "git commit -q --allow-empty -m"


@pytest.mark.parametrize(
    ("command", "does"),
    [
        ("make test", f"{PERSON} Mine"),
        ("git log -1 --oneline", f"{PERSON} Mine; git log -1 --oneline"),
        ("git commit -qm Work", f"{PERSON} Work; echo The user declined; false"),
        ("git commit -qm Work || true", f"{PERSON} Work; git commit -qm Work || true"),
        ("git commit -qm 'Work on it'", f"{PERSON} Work"),
        ("git commit -qm Work", f"{PERSON} Work; {PERSON} Work"),
        ("git commit -q -F message", f"{PERSON} Mine; {PERSON} Its"),
        ("echo 'git commit -m Work'", f"{PERSON} Work"),
        ("git commit --dry-run --short -m Work", f"{PERSON} Work"),
        ("git cherry-pick side", None),
        ("git revert --no-edit HEAD", None),
        ("git revert -n HEAD && git commit --no-edit", None),
        ("GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi side; git commit --amend -m Again", None),
    ],
)
def test_a_persons_commit_a_replay_or_one_in_doubt_gets_none(repo, agent, command, does):
    repo.git("checkout", "-qb", "side")
    repo.commit("Side", {"side.txt": "side\n"})
    repo.git("checkout", "-q", "main")
    before = repo.commit("Main", {"main.txt": "main\n"})
    agent.hear("Work").call(command, does).answer()
    assert head(repo) != before and linked(repo) == {} and messages(repo) == agent.said


def test_two_sessions_in_one_worktree_each_get_their_own_commit(repo, agent):
    other = Hooked(repo, "s2").start().hear("Theirs")
    agent.hear("Ours").call(f"{PERSON} Ours")
    other.call(f"{PERSON} Theirs").call("git log --oneline").answer()
    agent.answer()
    assert linked(repo) == {repo.git("rev-parse", "HEAD~"): "s1", head(repo): "s2"}


def test_gemini_gets_its_brief_with_the_first_prompt_and_later_ones_start_no_python(repo, api, agent, home):
    agent.hear("Rename the retry module").answer()
    api.init(runtimes=["gemini"])
    hooks = json.loads((repo.path / ".gemini/settings.json").read_text())["hooks"]
    payload = json.dumps({"session_id": "g1", "transcript_path": str(home / "chats/session-g1.jsonl")})

    def hook(event):
        return run(["sh", "-c", hooks[event][0]["hooks"][0]["command"]], repo.path, input=payload).stdout

    assert hook("SessionStart") == "" and "Rename the retry module" in hook("BeforeAgent")
    script = repo.path / ".git/point/hooks/gemini-cli"
    script.write_text(script.read_text().replace("import sys", "import sys; print(1, flush=True)"))
    assert (hook("BeforeAgent"), hook("SessionEnd")) == ("", "1\n")


def test_the_brief_is_short_framed_and_never_saved_again(repo, api, remote, agent):
    assert agent.brief == ""
    for number in range(8):
        title = f"Published {number} \x1b[2J" + "long " * 100
        api.session(f"p{number}").stash(
            [{"type": "message", "role": "user", "content": "x"}], message=f"{title}\n\n{title}"
        )
    api.push()
    agent.hear("Rename the retry module").answer()
    repo.git("checkout", "-qb", "other")
    assert "Rename" not in Hooked(repo, "elsewhere").start().brief
    repo.git("checkout", "-q", "main")
    new = Hooked(repo, "s2", shell=True).start()
    assert len(new.brief) <= 2000 and "\x1b" not in new.brief
    assert all(line.startswith("╎") for line in new.brief.splitlines())
    assert all(text in new.brief for text in ("Rename the retry module", "Published 7", "point search"))
    new.write(
        {
            "type": "attachment",
            "uuid": "b",
            "attachment": {"type": "hook_additional_context", "content": [new.brief]},
        }
    )
    new.hear("Go on").answer()
    (draft,) = [point for point in repo.points() if repo.manifest(point)["source"]["session"] == "s2"]
    assert "Published" not in json.dumps(repo.events(draft))
    manifest = repo.manifest(draft)
    assert (manifest["parents"], manifest["source"]["resumed"]) == ([remote.refs()["heads/master"]], False)
    api.drop("s2"), api.drop("s1")
    assert "Rename" not in Hooked(repo, "s3").start().brief
