"""A day in each real runtime, in which nobody says "save"."""

import json
import os
import signal
import threading
from collections import Counter

import pytest

from hooked import linked
from runtimes.model import Reply
from runtimes.programs import PROGRAMS
from runtimes.terminal import Terminal


def source(name):
    return f"def {name}(attempts):\n    return bounded_{name}(attempts, limit={len(name)})\n"


def write(name):
    return Reply(
        f"I am writing {name}.", "A hidden thought.", shell=f"cat > {name}.py <<'EOF'\n{source(name)}EOF"
    )


def talk(answer):
    yield from ()
    return Reply(answer)


def work(name, *commands):
    yield write(name)
    for command in commands:  # noqa: UP028 (a tuple cannot be sent the output)
        yield command
    return Reply(f"Finished {name}.")


def stored(repo):
    events = [event for point in repo.points() for event in repo.events(point)]
    assert set(Counter(event["id"] for event in events).values()) <= {1}
    return events


def said(repo):
    return Counter(
        e["content"].strip('"').partition(" (script")[0] for e in stored(repo) if e["type"] == "message"
    )


@pytest.fixture
def set_up(start, project):
    def set_up(name):
        runtime = start(name)
        runtime.trust(project)
        project.point("init", "--runtime", name, env={"HOME": runtime.home.path})
        project.git("add", ".")
        project.commit("Add the hooks")
        return runtime

    return set_up


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_headless_day(set_up, project, remote, tmp_path, name):
    runtime = set_up(name)
    runtime.ask(project, "PRIVATE: how do I ask for a raise?", talk("PRIVATE: politely."))
    project.git("checkout", "-qb", "queue")
    runtime.ask(
        project, "ABANDONED: try a queue.", work("ABANDONED", "git add ABANDONED.py", "git commit -m Queue")
    )
    project.git("checkout", "-q", "main")

    runtime.ask(project, "Bound the retries.", work("retry"))
    assert "how do I ask for a raise" in json.dumps(runtime.model.requests[-1]), "the brief"
    runtime.ask(project, "PRIVATE: my manager is wrong.", talk("PRIVATE: perhaps."), again=True)
    assert "Bound the retries. (" in json.dumps(runtime.model.requests[-1]), "the brief cost it a prompt"
    project.commit("My own words", {"retry.py": source("retry")})

    both, turn = threading.Barrier(2, timeout=120), threading.Lock()

    def beside_another(file, flag):
        yield write(file)
        both.wait()
        with turn:
            yield f"git add {file}.py && git commit {flag} -m 'Add {file}'"
        return Reply(f"Finished {file}.")

    runtime.ask_at_once(
        project,
        {"Add a deadline.": beside_another("deadline", ""), "Add jitter.": beside_another("jitter", "-q")},
    )

    reached = threading.Event()

    def until_killed():
        yield write("log")
        yield "sleep 1"
        reached.set()
        yield "sleep 60"

    with runtime.launch(project, "Log each attempt.", until_killed()) as process:
        assert reached.wait(120)
        os.killpg(process.pid, signal.SIGKILL)
    runtime.model.forget()
    runtime.ask(project, "PRIVATE: what was I doing?", talk("PRIVATE: logging."))
    project.commit("Logging", {"log.py": source("log")})

    prompts = {
        "retry": "Bound the retries.",
        "deadline": "Add a deadline.",
        "jitter": "Add jitter.",
        "log": "Log each attempt.",
    }
    texts = said(project)
    assert set(texts.values()) == {1} and len(texts) == 6 + 3 * 5 - 1
    assert texts.keys() >= {*prompts.values(), "Finished jitter.", "I am writing log.", "PRIVATE: logging."}
    assert "hidden thought" not in json.dumps(stored(project)) and "Earlier work" not in json.dumps(
        stored(project)
    )
    titles = {project.git("log", "-1", "--format=%s", commit) for commit in linked(project)}
    assert titles == {"Queue", "Add deadline", "Add jitter"} and not project.json("status")["failures"]

    project.point("push", "--code")
    everything = remote.run_git("cat-file", "--batch-all-objects", "--batch").raw
    assert b"PRIVATE" not in everything and b"ABANDONED" not in everything
    teammate = remote.clone(tmp_path / "teammate")
    teammate.point("fetch")
    for file, prompt in prompts.items():
        assert prompt in teammate.point("why", f"{file}.py:2").stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_subagents_turn_and_commit_are_recorded(set_up, project, name):
    runtime = set_up(name)

    def help_out():
        yield write("helper")
        yield "git add helper.py && git commit -q -m Help"
        return runtime.report("The helper has committed.")

    runtime.ask(project, "Get help.", runtime.delegate(f"Write it. {runtime.model.marker(help_out())}"))
    assert said(project)["I am writing helper."] == said(project)["Get help."] == 1
    assert list(linked(project)) == [project.git("rev-parse", "HEAD")]


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_a_session_in_a_terminal_with_a_compaction_and_a_kill(set_up, project, name):
    runtime, expected = set_up(name), []

    def turn(prompt, script, answer):
        terminal.type(f"{prompt} {runtime.model.marker(script)}")
        terminal.wait(lambda: said(project)[answer])
        expected.extend([prompt, answer])

    with Terminal(runtime, project) as terminal:
        for number in range(3):
            turn(f"Question {number}.", talk(f"Answer {number}."), f"Answer {number}.")
        terminal.compact()
        turn(
            "Bound the retries.", work("retry", "git add retry.py && git commit -qm Bound"), "Finished retry."
        )
        terminal.type(
            f"Log each attempt. {runtime.model.marker(work('log', 'sleep 1', 'touch reached; sleep 60'))}"
        )
        terminal.wait((project.path / "reached").exists)
        terminal.kill()
    runtime.model.forget()
    runtime.ask(project, "Hello.", talk("Hi."))
    rest = ["I am writing retry.", "Log each attempt.", "I am writing log.", "Hello.", "Hi."]
    assert said(project) == Counter(expected + rest)
    assert list(linked(project)) == [project.git("rev-parse", "HEAD")]
    assert "compaction" in {event["type"] for event in stored(project)}
