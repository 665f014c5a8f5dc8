"""People who run `point init` once, and never say "save" or "resume". test_week.py has their usual days."""

import random
import time

import pytest

import pointgit
from hooked import Hooked, linked, messages, source


def test_over_a_month_master_keeps_advancing_and_diverged_refs_stay_few(repo, remote, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # waiting for the disk would only slow this
    chance, people = random.Random(1), [remote.clone(tmp_path / name) for name in ("a", "b", "c")]
    for person in people:
        with pointgit.open(person.path) as api:
            api.init(runtimes=["claude-code"])
    masters, diverged, prompts = [], [], []
    for day in range(20):
        working = chance.sample(people, chance.choice([1, 2, 2, 3]))
        for person in working:  # They all start before any of them has pushed.
            name = f"{person.path.name}{day}"
            agent = Hooked(person, name).start().hear(f"Write {name}").edit(f"{name}.py", source(name))
            prompts.append(f"Write {name}")
            if chance.random() < 0.5:
                agent.call(f"git add {name}.py && git commit -m {name}").answer()
            else:
                agent.answer(), person.commit("Mine", {f"{name}.py": source(name)})
        for person in working:
            person.git("pull", "-q", "--rebase")
            person.git("push", "-q", "--no-verify")
            with pointgit.open(person.path) as api:
                api.push()
        masters.append((refs := remote.refs("refs/points/heads/")).pop("master"))
        diverged.append(len(refs))
    assert all(len(set(masters[week : week + 5])) > 2 for week in range(0, 20, 5)) and max(diverged) <= 2
    stored = remote.git("log", "--glob=refs/points/*", "-p", "--cc", "--format=", "--", "session.jsonl")
    assert all(f'"{prompt}"' in stored for prompt in prompts)


@pytest.fixture
def agent(repo, remote, api):
    api.init(runtimes=["claude-code"])
    return Hooked(repo, "s1").start()


@pytest.mark.parametrize("push", ["point push", "git -c point.autoPush=true push origin main"])
def test_a_turn_that_commits_and_pushes_publishes_its_context(repo, remote, agent, push):
    agent.hear("Ship it").edit("retry.py", source("retry")).call(f"git add *.py; git commit -m Retry; {push}")
    assert messages(remote) == ["Ship it"]
    agent.answer("Shipped.").hear("PRIVATE").answer()
    assert messages(repo) == agent.said and list(linked(repo)) == [repo.git("rev-parse", "HEAD")]
    repo.point("push")
    assert messages(remote) == ["Ship it", "Shipped."]


def test_a_push_before_the_answer_leaves_the_rest_of_the_turn_to_the_next(repo, remote, api, agent):
    agent.hear("Ship it").edit("retry.py", source("retry"))
    repo.commit("Mine", {"retry.py": source("retry")})
    api.push()
    agent.answer("Shipped.").hear("PRIVATE").answer()
    assert [len(each.points) for each in api.push().accepted] == [1]
    assert messages(remote) == ["Ship it", "Shipped."]


def test_an_agent_that_lists_the_sessions_publishes_none_of_their_titles(repo, remote, api, agent):
    Hooked(repo, "chat").start().hear('PRIVATE: a "raise" [soon]').answer()
    Hooked(repo, "past").hear("PRIVATE: an old one")
    lists = ["sessions", "log --all --graph", "import --dry-run"]
    commands = [f"point {each}" for each in lists] + [
        f"point {each} --json".replace(" --graph", "") for each in lists
    ]
    agent.hear("Look around").call("; ".join([*commands, "git log --oneline"]))
    assert agent.transcript.read_text().count("PRIVATE") >= 8
    agent.edit("retry.py", source("retry")).answer()
    repo.commit("Mine", {"retry.py": source("retry")})
    api.push()
    stored = "".join(remote.contents())
    assert "PRIVATE" not in stored and "chat draft" in stored and "First" in stored


@pytest.mark.parametrize("first", ["nothing", "import", "accept", "git push"])
def test_a_killed_turn_follows_its_code_with_no_start_in_between(repo, remote, api, agent, first):
    agent.hear("Bound the retries").edit("retry.py", source("retry"))
    repo.commit("Mine", {"retry.py": source("retry")})
    if first == "import":
        assert [point.session for point in api.import_sessions().points] == ["s1"]
    elif first == "accept":
        repo.point("accept", "s1")
    elif first == "git push":
        assert "unpublished context" in repo.run_git("push", "origin", "main").stderr
    assert len(api.push(dry_run=True).points) == len(api.push().points) == 1
    assert messages(remote) == agent.said


def test_a_push_records_nothing_once_capture_is_off(repo, api, agent):
    agent.hear("One").answer()
    api.init(manual=True)
    agent.hear("Two")
    api.push()
    assert messages(repo) == ["One", "Done."]


@pytest.mark.parametrize("way", ["killed", "killed earlier", "goes back itself"])
def test_an_abandoned_turn_is_not_filed_under_the_branch_that_came_next(repo, remote, api, agent, way):
    repo.commit("Settings", {"conf.py": "retries = 3\n"})
    change = {
        "file_path": str(repo.path / "conf.py"),
        "old_string": "3\n",
        "new_string": "3\ntimeout_seconds = 300\n",
    }
    files = {"conf.py": "retries = 3\ntimeout_seconds = 300\n"}
    agent.hear("PRIVATE").call("git checkout -qb trial")
    agent.call("", "echo timeout_seconds = 300 >>conf.py", {"name": "Edit", "input": change})
    if way == "goes back itself":
        agent.call("git add conf.py && git commit -m Trial && git checkout -q main").answer()
    else:
        repo.commit("Trial", files)
        when = int(time.time()) + 60 * (way == "killed earlier")
        repo.git("checkout", "-q", "main", env={"GIT_COMMITTER_DATE": f"{when} +0000"})
        Hooked(repo, "s2").start()
    assert [repo.manifest(point)["git"]["branch"] for point in repo.points()] in (["trial"], [None])
    repo.commit("Mine", files, env={"GIT_AUTHOR_DATE": f"{int(time.time()) + 120} +0000"})
    api.push()
    assert not remote.refs()


@pytest.mark.parametrize("ended", [True, False])
def test_dropping_a_session_drops_its_subagents(repo, remote, api, agent, ended):
    helper = Hooked(repo, "helper")
    helper.transcript = agent.transcript.with_suffix("") / "subagents/agent-a1.jsonl"
    agent.hear("PRIVATE: get help")
    helper.hear("PRIVATE: the task").edit("retry.py", source("retry"))
    if ended:
        agent.answer()
        helper.transcript.unlink()
    repo.point("drop", "s1")
    repo.commit("Mine", {"retry.py": source("retry")})
    Hooked(repo, "s2").start()
    assert not repo.points()
