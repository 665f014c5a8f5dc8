"""Each of the other runtimes works, is captured with nobody asking, and is resumed by the next."""

import json
import time
from collections import Counter

import pytest

from hooked import linked
from runtimes.model import Reply
from runtimes.more_programs import MORE_PROGRAMS
from skill_text import SKILL

NAMES = list(MORE_PROGRAMS)
THOUGHT = "A thought that nobody is to see."
SKILL_BODY = SKILL.read_text("utf-8").partition("# Point\n\n")[2][:40]
OLD, NEW = "attempts = unbounded(upload)", "attempts = bounded(upload, limit=3)"


@pytest.fixture
def set_up(project, tmp_path):
    def set_up(name):
        runtime = MORE_PROGRAMS[name](tmp_path / name)
        models.append(runtime.model)
        project.point("init", "--runtime", runtime.agent, env={"HOME": runtime.home.path})
        project.git("add", ".")
        project.commit(f"Set up {name}", {"retry.py": f"# {name}\n{OLD}\n"})
        return runtime

    models = []
    yield set_up
    for model in models:
        model.__exit__()


def said(repo, last):
    """Count the stored messages, once the last is there: some runtimes exit before their hook has ended."""
    deadline = time.monotonic() + 20
    while True:
        events = [event for point in repo.points() for event in repo.events(point)]
        texts = Counter(
            e["content"].strip('"').partition(" (script")[0] for e in events if e["type"] == "message"
        )
        if texts[last] or time.monotonic() > deadline:
            assert len({event["id"] for event in events}) == len(events)
            assert THOUGHT not in json.dumps(events) and SKILL_BODY not in json.dumps(events)
            return texts
        time.sleep(0.2)


@pytest.mark.parametrize(("first", "second"), list(zip(NAMES, [*NAMES[1:], NAMES[0]], strict=True)))
def test_work_is_captured_unasked_and_another_runtime_resumes_it(set_up, project, first, second):
    successor, author, path = set_up(second), set_up(first), str(project.path / "retry.py")

    def work():
        yield Reply("I will look.", THOUGHT, shell="cat retry.py")
        if hasattr(author, "read_call"):
            yield Reply(tool=author.read_call(path))
        yield Reply(tool=author.edit_call(path, OLD, NEW))
        return Reply("Three is enough.")

    author.ask(project, "Bound the retries.", work())
    assert said(project, "Three is enough.") == Counter(
        ["Bound the retries.", "I will look.", "Three is enough."]
    )
    sources = [project.manifest(point)["source"] for point in project.points()]
    assert all(
        each["automatic"] and each["agent"] == author.agent and "unknown" not in each for each in sources
    )
    assert sum(each.get("usage", {}).get("output", 0) for each in sources) == 10 * (
        3 + hasattr(author, "read_call")
    )
    project.git("commit", "-am", "My own words")
    assert "Bound the retries." in project.point("why", "retry.py:2").stdout
    project.point("push", "--code")

    def go_on():
        if successor.agent != "cline":  # Its start hook shows the model nothing.
            assert "Bound the retries" in json.dumps(successor.model.requests[-1]), "the brief"
        yield successor.load_skill()
        assert SKILL_BODY in json.dumps(successor.model.requests[-1])
        assert "Three is enough." in (yield "point resume")
        assert "Saved Stash Point" in (yield Reply("I have read it.", shell="point stash"))
        return Reply("It is saved.")

    published = project.points()
    successor.ask(project, "Go on.", go_on())
    assert (
        set(said(project, "It is saved.").values()) == {1} and said(project, "It is saved.")["It is saved."]
    )
    saved = project.manifest(project.git("rev-parse", "refs/points/heads/master"))
    assert (saved["source"]["agent"], saved["parents"]) == (successor.agent, published[-1:])
    assert not project.json("status", env={"HOME": (author if first == "kimi" else successor).home.path})[
        "failures"
    ]


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(MORE_PROGRAMS[name], "delegate")])
def test_a_subagent_is_known_to_its_commands_and_captured(set_up, project, name):
    runtime, sessions = set_up(name), []

    def help_out():
        sessions.append((yield Reply("I am helping.", shell="point status")))
        yield "echo 'helped = True' > helper.py && git add helper.py && git commit -m Help"
        return Reply("The helper has committed.")

    def lead():
        yield from runtime.delegate(f"Write it. {runtime.model.marker(help_out())}")
        return Reply("All done.")

    runtime.ask(project, "Get help.", lead())
    assert said(project, "All done.") == Counter(
        ["Get help.", "I am helping.", "The helper has committed.", "All done."]
    )
    (session,) = {
        each["session"]
        for point in project.points()
        if "parent" in (each := project.manifest(point)["source"])
    }
    assert session in sessions[0] or name == "cline"  # It writes a sub-agent's messages when that ends.
    assert list(linked(project)) == [project.git("rev-parse", "HEAD")]
