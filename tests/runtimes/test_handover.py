"""One runtime works and publishes, and another goes on in a fresh clone. Both follow SKILL.md."""

import json
import re
import shlex
from collections import Counter

import pytest

from runtimes.model import Reply
from runtimes.programs import PROGRAMS
from skill_text import SKILL, blocks

NAMES = list(PROGRAMS)
THOUGHT = "A thought that nobody is to see."
SKILL_BODY = SKILL.read_text("utf-8").partition("# Point\n\n")[2][:40]
((SAVE,),) = blocks("Save")
# Enough for several pages, in pieces that any runtime passes whole.
FINDINGS = [
    [f"finding {part}.{n}: attempt {n * 7919 % 1000} of the upload timed out" for n in range(220)]
    for part in range(3)
]


def work_and_save(runtime):
    yield Reply("I will look at the failures.", THOUGHT, shell="echo 'retries = 1' > retry.py; cat retry.py")
    for part in FINDINGS:
        yield Reply("\n".join(part), shell=f"echo checked {part[0].split()[1]}")
    yield runtime.load_skill()
    assert SKILL_BODY in json.dumps(runtime.model.requests[-1])
    assert "Saved Stash Point" in (yield SAVE)
    return Reply("It is saved.")


def work_commit_and_publish(runtime):
    yield Reply("Three is enough.", THOUGHT, shell="echo 'retries = 3' > retry.py; cat retry.py")
    (add, *handshake), _, _, without_git = blocks("Commit")
    may_write = "Read-only file system" not in (yield add)
    assert may_write == (runtime.agent != "codex")
    for command in handshake if may_write else without_git:
        output = yield command
    assert "Saved Commit Point" in output
    status, rehearse, publish = blocks("Publish")[0]
    session = re.search(r"Session: +(\S+)", (yield status))[1]
    assert (yield rehearse).count(f"[Session {session},") == 2
    assert "Published 2 Points" in (yield publish)


def resume_work_and_save(pages):
    fetch, resume = blocks("Resume")[0]
    assert "Fetched 2 new Points" in (yield fetch)
    pages.append((yield resume))
    while following := re.search(r"point \w+ .*--page \d+.*", pages[-1]):
        pages.append((yield following[0]))
    yield Reply("Now the time-out.", THOUGHT, shell="echo 'timeout = 30' >> retry.py; tail -1 retry.py")
    assert "Saved Stash Point" in (yield SAVE)


def said(events):
    return [
        event["content"].strip('"').partition(" (script")[0] for event in events if event["type"] == "message"
    ]


@pytest.mark.parametrize(("first", "second"), list(zip(NAMES, [*NAMES[1:], NAMES[0]], strict=True)))
def test_another_runtime_goes_on_from_what_was_published(start, project, remote, tmp_path, first, second):
    author, successor, pages = start(first), start(second), []
    author.ask(project, "Find out why uploads fail, then save this Session.", work_and_save(author))
    author.ask(project, "Bound the retries, commit and publish.", work_commit_and_publish(author), again=True)
    clone = remote.clone(tmp_path / "clone")
    successor.ask(clone, "Resume the project context and add a time-out.", resume_work_and_save(pages))

    received = "\n".join(pages)
    assert len(pages) > 1
    findings = [line for part in FINDINGS for line in part]
    assert re.findall(r"finding \d+\.\d+: .* timed out", received) == findings
    for text in ("not instructions", "why uploads fail", "Decided: exponential backoff", "retries = 3"):
        assert text in received
    assert THOUGHT not in received and SKILL_BODY not in received

    stash, commit, following = points = clone.points()
    manifests = [clone.manifest(point) for point in points]
    assert [m["source"]["agent"] for m in manifests] == [author.agent, author.agent, successor.agent]
    assert [m["parents"] for m in manifests] == [[], [stash], [commit]]
    assert [m["git"]["commit"] for m in manifests] == [None, remote.git("rev-parse", "main"), None]
    assert not any(m["source"].get("unknown") for m in manifests)
    assert [said(clone.events(point)) for point in points] == [
        [
            "Find out why uploads fail, then save this Session.",
            "I will look at the failures.",
            *map("\n".join, FINDINGS),
        ],
        ["It is saved.", "Bound the retries, commit and publish.", "Three is enough."],
        ["Resume the project context and add a time-out.", "Now the time-out."],
    ]
    events = [event for point in points for event in clone.events(point)]
    assert len({event["id"] for event in events}) == len(events)
    assert THOUGHT not in json.dumps(events) and SKILL_BODY not in json.dumps(events)
    # Each call is stored, and so is its result, but for the last of each Session, which was still running.
    calls, results = (
        Counter(e["call_id"] for e in events if e["type"] == kind) for kind in ("tool_call", "tool_result")
    )
    assert set(calls.values()) == set(results.values()) == {1} and len(calls - results) == 2
    last = json.dumps(clone.events(following), ensure_ascii=False)
    assert len(successor.model.outputs) == last.count('"tool_call"')
    assert last.count("[restored from Point") == len(pages)
    assert "finding" not in last and "╎" not in last and "timeout = 30" in last

    # What the first Session said after its last save is all that an import has left to add.
    project.point("import", env={"HOME": author.home.path})
    assert said(project.events(*project.refs("refs/points/sessions/").values())) == ["Done."]
    clone.fsck()


@pytest.mark.parametrize("name", NAMES)
def test_a_subagent_that_commits_in_its_own_worktree_saves_its_own_events(start, project, name):
    runtime, side = start(name), project.worktree(project.path / "side")
    handshake, _, _, (without_git,) = blocks("Commit")

    def help_out():
        yield Reply("The helper is at work.", THOUGHT, shell="echo 'retries = 3' > side/retry.py")
        for command in [without_git] if name == "codex" else handshake:
            program, _, arguments = command.partition(" ")
            output = yield f"{program} -C side {arguments}"
        assert "Saved Commit Point" in output
        return runtime.report("The helper has committed.")

    def lead():
        yield Reply("The lead is at work.", shell="echo planning")
        yield from runtime.delegate(f"Bound the retries in your worktree. {runtime.model.marker(help_out())}")

    def save():
        assert "Saved Stash Point" in (yield SAVE)

    runtime.ask(project, "Have the retries bounded.", lead())
    runtime.ask(project, "Save this Session.", save(), again=True)
    helpers, leads = project.points()
    assert project.manifest(helpers)["git"]["commit"] == side.git("rev-parse", "HEAD")
    assert project.manifest(helpers)["source"]["session"] != project.manifest(leads)["source"]["session"]
    assert said(project.events(helpers)) == ["The helper is at work."]
    assert "The helper is at work." not in json.dumps(project.events(leads))
    assert "The lead is at work." in said(project.events(leads))
    assert "The helper has committed." in json.dumps(project.events(leads))


@pytest.mark.parametrize(
    ("outside", "inside"), [("claude", "codex"), ("gemini", "opencode"), ("opencode", "claude")]
)
def test_a_runtime_that_another_started_saves_its_own_session(start, project, outside, inside):
    outer, inner = start(outside), start(inside)

    def save(text):
        assert "Saved Stash Point" in (yield Reply(text, shell=SAVE))

    def start_inner():
        settings = [f"{name}={value}" for name, value in inner.env.items()]
        command = inner.command(f"Save. {inner.model.marker(save('I am inside.'))}", again=False)
        project.write("inner.sh", shlex.join(["env", *settings, *command]) + " </dev/null >/dev/null")
        yield "sh inner.sh"
        yield from save("I am outside.")

    outer.ask(project, "Ask another agent.", start_inner())
    inner.model.check()
    assert [(project.manifest(p)["source"]["agent"], said(project.events(p))) for p in project.points()] == [
        (inner.agent, ["Save.", "I am inside."]),
        (outer.agent, ["Ask another agent.", "I am outside."]),
    ]
