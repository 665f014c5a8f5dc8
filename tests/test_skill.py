"""Each command in SKILL.md, run from the file's own text by a simulated Claude Code."""

import json
import os
import re

import pytest

from hooked import Hooked
from skill_text import SECTIONS, SKILL, blocks
from support import Repo, run
from transcripts import append, claude_call, claude_result, claude_row

((SAVE,),) = blocks("Save")
SCENARIOS = {}


class Agent:
    def __init__(self, home, repo):
        self.repo, self.ran, self.rows = repo, set(), 0
        self.transcript = home / ".claude/projects/p/s1.jsonl"
        self.env = {
            "CLAUDECODE": "1",
            "CLAUDE_CODE_SESSION_ID": "s1",
            "PATH": f"{os.environ['PATH']}:{os.defpath}",
        }

    def hear(self, prompt):
        """End the last turn, and start the next."""
        if self.rows:
            self._write(claude_row(f"r{self.rows}", "assistant", "Done."))
        self._write(claude_row(f"r{self.rows}", "user", prompt))

    def do(self, command, fails=False, env=None, **placeholders):
        self.ran.add(command)
        for name, value in placeholders.items():
            command = command.replace(name, value)
        call = f"r{self.rows}"
        self._write(claude_call(call, command))
        done = run(["sh", "-c", command], self.repo.path, {**self.env, **(env or {})}, check=not fails)
        assert bool(done.returncode) == fails, done.stdout
        self._write(claude_result(call, done.stdout + done.stderr))
        return done.stdout + done.stderr

    def _write(self, row):
        self.rows += 1
        append(self.transcript, {**row, "cwd": str(self.repo.path)})


@pytest.fixture
def agent(home, repo):
    repo.point("init")
    return Agent(home, repo)


def scenario(heading):
    return lambda function: SCENARIOS.setdefault(heading, function)


@pytest.mark.parametrize("heading", [heading for heading in SECTIONS if blocks(heading)])
def test_every_command_does_what_the_skill_says(agent, tmp_path, heading):
    agent.hear("Bound the retries.")
    SCENARIOS[heading](agent, agent.repo, tmp_path)
    assert agent.ran >= {command for block in blocks(heading) for command in block}


def test_no_command_hides_in_the_prose():
    assert not re.findall(r"`(?:point|git) [^`]*`", SKILL.read_text("utf-8"))


@pytest.mark.parametrize(
    ("heading", "phrases"),
    [
        ("Report", ["Point's id", "branch that advanced", "linked commit", "local or published"]),
        ("Publish", ["Only when the user asks", "get the user's yes"]),
        ("Other agents", ["in order", "resume or successful save", "hidden reasoning", "Point restored"]),
    ],
)
def test_the_skill_states_the_duties_that_no_command_can_enforce(heading, phrases):
    text = " ".join(SECTIONS[heading].split())
    assert [phrase for phrase in phrases if phrase not in text] == []


def on_branch(repo, branch, text, start="master"):
    """A Point that another Session saved."""
    repo.point("resume", start, "--branch", branch, session=text)
    return repo.stash(text, session=text)["point"]


def with_remote(repo, tmp_path):
    remote = Repo.init(tmp_path / "remote.git", "--bare")
    repo.git("remote", "add", "origin", remote.path)
    return remote


@scenario("Save")
def save(agent, repo, _):
    assert re.search(r"Saved Stash Point \w+ on master: .* local", agent.do(SAVE))
    assert repo.git("log", "--format=%b", "refs/points/heads/master").startswith("Decided: ")
    assert repo.contents() == ["Bound the retries."]


@scenario("Resume the project context")
def resume(agent, repo, tmp_path):
    (fetch, join), (catch_up,) = blocks("Resume")
    assert "no remote" in agent.do(fetch, fails=True)
    assert "no Points yet" in agent.do(join)

    with_remote(repo, tmp_path).stash("a teammate's work")
    agent.do(SAVE)
    agent.do("echo unsaved work")
    agent.hear("Resume the project context.")
    agent.do(fetch)
    agent.do(join)
    assert "unsaved work" in str(repo.contents("--glob=refs/points/sessions/*"))
    assert "a teammate's work" in agent.do(f'{join} --focus "teammate"')
    agent.do(SAVE)
    assert len(repo.manifest()["parents"]) == 2

    on_branch(repo, "retry-idea", "a newer idea")
    agent.hear("Catch up with retry-idea.")
    news = agent.do(catch_up)
    assert "a newer idea" in news and "a teammate's work" not in news
    assert "on retry-idea" in agent.do(SAVE)
    stored = json.dumps(repo.contents())
    assert (stored.count("a teammate's work"), stored.count("a newer idea")) == (1, 1)


@scenario("Continue from given Points")
def continue_from_points(agent, repo, _):
    ((log, both),) = blocks("Continue")
    repo.stash("root")
    one, two = on_branch(repo, "one", "first way"), on_branch(repo, "two", "second way")
    listed = agent.do(log)
    assert one[:12] in listed and two[:12] in listed
    restored = agent.do(both, POINT_A=one[:12], POINT_B=two[:12])
    assert "first way" in restored and "second way" in restored
    agent.do(SAVE)
    joined = repo.refs()["heads/master"]
    assert repo.manifest()["parents"] == [one, two]

    three = on_branch(repo, "one", "third way", start="one")
    agent.hear("Continue from these two Points on master.")
    assert "master holds Points" in agent.do(both, fails=True, POINT_A=three, POINT_B=two)
    agent.do(both, POINT_A=f"master {three}", POINT_B=two)
    agent.do(SAVE)
    assert repo.manifest()["parents"] == [joined, three, two]


@scenario("Start another direction")
def another_direction(agent, repo, _):
    ((status, branch),) = blocks("Start")
    repo.stash("root")
    agent.do("point resume --branch feature")
    agent.do("echo work on the feature")
    agent.hear("Start another direction.")
    agent.do(SAVE)
    before = repo.refs()
    restored = agent.do(branch, POINT_A=re.search(r"After: +(\w+)", agent.do(status))[1])
    assert "work on the feature" not in restored
    assert "on retry-idea" in agent.do(SAVE)
    assert repo.manifest("refs/points/heads/retry-idea")["parents"] == [before["heads/feature"]]
    assert repo.refs().items() > before.items()


@scenario("Commit with the Session")
def commit(agent, repo, _):
    (add, prepare, git_commit, finish), (cancel,), (link,), (without_git,) = blocks("Commit")

    def begin(change, pre_commit):
        repo.write("retry.py", change)
        repo.write(".git/hooks/pre-commit", f"#!/bin/sh\n{pre_commit}\n").chmod(0o755)
        agent.do(add)
        agent.do(prepare)

    def is_linked():
        return repo.manifest()["git"]["commit"] == repo.git("rev-parse", "HEAD")

    begin("retries = 1\n", "exit 1")
    agent.do(git_commit, fails=True)
    agent.do(cancel)
    assert not repo.points()

    begin("retries = 2\n", "true")
    agent.do(git_commit)
    report = agent.do(finish)
    point, head = repo.git("rev-parse", "refs/points/heads/master", "HEAD").split()
    assert re.search(rf"Commit Point {point[:12]} on master: .*commit {head[:12]}, local", report)
    assert is_linked() and repo.contents()[0] == "Bound the retries."

    begin("retries=3\n", "echo 'retries = 3' > retry.py; git add retry.py")
    agent.do(git_commit)
    agent.do(finish, fails=True)
    agent.do(link)
    assert is_linked()

    repo.write("retry.py", "retries = 4\n")
    (repo.path / ".git/hooks/pre-commit").unlink()
    agent.do(without_git, env={"PATH": os.environ["PATH"]})
    assert is_linked() and repo.git("show", "HEAD:retry.py") == "retries = 4"
    ids = [event["id"] for point in repo.points() for event in repo.events(point)]
    assert (len(repo.points()), len(ids)) == (3, len(set(ids)))


@scenario("Publish")
def publish(agent, repo, tmp_path):
    (status, rehearse, push), (redact,) = blocks("Publish")
    remote = with_remote(repo, tmp_path)
    repo.stash("the code name is BLUEBIRD", session="other")
    agent.do(SAVE)
    own = re.search(r"Session: +(\S+)", agent.do(status))[1]
    assert re.findall(r"\[Session (\S+),", agent.do(rehearse)) == ["other", own]
    repo.git("config", "point.secretPattern", "BLUEBIRD")
    assert redact in agent.do(push, fails=True)
    assert not remote.refs("refs/")
    agent.do(redact)
    assert "Published 2 Points" in agent.do(push)
    assert remote.git("rev-parse", "main") == repo.git("rev-parse", "HEAD")
    assert "BLUEBIRD" not in json.dumps(remote.contents())
    assert re.search(r"State: +published", agent.do(status))


@scenario("Recall")
def recall(agent, repo, _):
    repo.write("retry.py", "retries = 3\n")
    agent.do(blocks("Commit")[-1][0])
    (point,) = repo.points()
    for command in blocks("Recall")[0]:
        assert point[:12] in agent.do(command, POINT_A=point[:12])


@scenario("Share or drop a Session")
def share_or_drop(agent, repo, _):
    ((listing, accept, drop),) = blocks("Share")
    Hooked(repo, "shared").hear("Worth keeping.").answer()
    Hooked(repo, "dropped").hear("Best forgotten.").answer()
    assert "Worth keeping." in agent.do(listing)
    agent.do(accept, SESSION_A="shared")
    agent.do(drop, SESSION_B="dropped")
    assert repo.contents() == repo.contents("refs/points/heads/master") == ["Worth keeping.", "Done."]


@scenario("Import past Sessions")
def import_past(agent, repo, _):
    past = claude_row("old", "user", "Last week's task.", sessionId="s0", cwd=str(repo.path))
    append(agent.transcript.with_name("s0.jsonl"), past)
    agent.do(blocks("Import")[0][0])
    assert repo.contents() == ["Last week's task."]


@scenario("Other agents")
def other_agent(agent, repo, _):
    (lines,) = blocks("Other", "json")
    repo.write("events.jsonl", "\n".join(lines))
    repo.point("resume", "--branch", "another-agents-idea")
    (variable,) = re.findall(r"set `(\w+)`", SECTIONS["Other agents"])
    agent.do(blocks("Other")[0][0], env={"CLAUDECODE": None, "CLAUDE_CODE_SESSION_ID": None, variable: "own"})
    assert repo.events() == [json.loads(line) for line in lines]
    assert list(repo.refs()) == ["heads/master"]
